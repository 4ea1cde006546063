//! The `serin` command.
#![cfg(feature = "cli")]

use std::fs;
use std::io::Write;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::builder::{File, Graph};
use crate::support::models;
use tempfile::TempDir;

/// A folder with the shared models in it.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        models::all().into_iter().for_each(|(name, file)| folder.write(name, &file));
        folder
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        fs::write(self.0.path().join(name), bytes).unwrap();
    }

    fn write_inputs(&self, arrays: &[(&str, Vec<u8>)]) {
        let mut archive = rawzip::ZipArchiveWriter::new(Vec::new());
        for (name, array) in arrays {
            let (mut entry, config) = archive.new_file(format!("{name}.npy").as_str()).start().unwrap();
            let mut writer = config.wrap(&mut entry);
            writer.write_all(array).unwrap();
            let descriptor = writer.finish().unwrap().1;
            entry.finish(descriptor).unwrap();
        }
        self.write("in.npz", &archive.finish().unwrap());
    }

    /// Checks the exit code, and returns stdout on success and stderr on failure.
    #[track_caller]
    fn serin(&self, arguments: &str, code: i32) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_serin"));
        let output = command.args(arguments.split_whitespace()).current_dir(&self.0).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(code), "{stderr}");
        if code == 0 { stdout } else { stderr }
    }

    #[track_caller]
    fn prints(&self, arguments: &str, code: i32, words: &[&str]) {
        let text = self.serin(arguments, code);
        words.iter().for_each(|word| assert!(text.contains(word), "{word:?} is not in {text}"));
    }

    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.serin(arguments, 0)).unwrap()
    }
}

fn npy(code: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{code}', 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

fn floats(shape: &str, values: &[f32]) -> Vec<u8> {
    npy("<f4", "False", shape, bytemuck::cast_slice(values))
}

#[test]
fn run_takes_inputs_by_position_or_name_and_in_any_layout() {
    let (folder, values) = (Folder::new(), [1., 2., 3., 4.]);
    let swapped = npy(">f4", "True", "(2, 2)", &[1., 3., 2., 4.].map(f32::to_be_bytes).concat());
    for (key, array) in [("0", floats("(2, 2)", &values)), ("x", floats("(2, 2)", &values)), ("a", swapped)] {
        folder.write_inputs(&[(key, array)]);
        let summary = "product: float32 [2,2]\n  20.0 40.0 40.0 60.0\n  min 20.0, mean 40.0, max 60.0 at index 3\n";
        assert_eq!(folder.serin("run arithmetic --inputs in.npz --threads 2", 0), summary);
    }
    folder.prints("run arithmetic --inputs in.npz --signature serving_default", 0, &["result: "]);
}

#[test]
fn what_run_saves_can_be_fed_back() {
    let folder = Folder::new();
    folder.write_inputs(&[("x", floats("(1, 2)", &[1., 2.]))]);
    assert_eq!(folder.serin("run arithmetic --inputs in.npz --fetch sum --save out.npz", 0), "");
    folder.prints("run arithmetic --inputs out.npz", 0, &["20.0 40.0"]);
}

#[test]
fn run_takes_and_saves_strings() {
    let folder = Folder::new();
    let indices = || ("indices", npy("<i4", "False", "(2,)", &[1, 0, 0, 0, 0, 0, 0, 0]));
    let wide: Vec<u8> = "ab\0é\0\0".chars().flat_map(|c| u32::from(c).to_le_bytes()).collect();
    for words in [npy("|S3", "False", "(2,)", "ab\0é\0".as_bytes()), npy("<U3", "False", "(2,)", &wide)] {
        folder.write_inputs(&[("words", words), indices()]);
        folder.serin("run strings --inputs in.npz --fetch picked --save out.npz", 0);
        folder.prints("run strings --inputs out.npz", 0, &[r#""é" "ab""#]);
    }
    #[cfg(feature = "pipeline")]
    {
        folder.write(
            "p.json",
            br#"{"inference": "none", "inputs": [{"name": "text", "dtype": "string"}], "outputs": []}"#,
        );
        folder.write("zero", b"ab\0");
        folder.prints("run strings zero --pipeline p.json --save out.npz", 1, &["ends in a zero byte"]);
    }
}

#[test]
fn a_failure_names_its_cause_and_spares_the_saved_file() {
    let folder = Folder::new();
    folder.write("out.npz", b"earlier");
    let cases = [
        ("x", npy("<f8", "False", "(1, 2)", &[0; 16]), "input 'x' wants float32 [?,2], got float64 [1,2]"),
        ("x", floats("(1, 2)", &[1.]), "8 bytes"),
        ("x", floats("(99999999999, 99999999999)", &[]), "out of range"),
        ("x", npy("|O", "False", "(1,)", &[]), "Python objects"),
        ("x", b"text".to_vec(), "array \"x\""),
        ("y", floats("(1, 2)", &[1., 2.]), "there is no input 'y': the model has 'x'"),
        ("1", floats("(1, 2)", &[1., 2.]), "there is no input 1"),
    ];
    for (key, array, message) in cases {
        folder.write_inputs(&[(key, array)]);
        folder.prints("run arithmetic --inputs in.npz --save out.npz", 1, &[message]);
    }
    folder.prints("run arithmetic --save out.npz", 1, &["input 'x' is missing"]);
    folder.prints("run arithmetic --inputs arithmetic", 1, &["not an .npz file"]);
    folder.prints("run absent", 1, &["absent"]);
    folder.prints("run counter --signature read --save absent/out.npz", 1, &["cannot write", "absent/out.npz"]);
    folder.prints("inspect arithmetic --limit nodes=1", 1, &["Nodes limit of 1"]);
    assert_eq!(fs::read(folder.0.path().join("out.npz")).unwrap(), b"earlier");
    for usage in ["", "run", "run fixed --threads many", "bench fixed --runs 0", "inspect fixed --limit other=1"] {
        folder.serin(usage, 2);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn scarce_memory_is_an_error_and_saving_needs_no_copy() {
    // The tensor takes 256 MiB, and the process may have half as much again.
    let (folder, mut graph) = (Folder::new(), Graph::default());
    let [x, y] = [graph.input("x", serin::DType::F32, &[1 << 26]), graph.output("y", serin::DType::F32, &[1])];
    let axis = graph.constant("axis", &[1], &[0]);
    graph.op("SUM", &[x, axis], &[y]);
    folder.write("reads", &graph.build());
    let mut graph = Graph::default();
    let (shape, value) = (graph.constant("shape", &[1], &[1 << 26]), graph.constant("value", &[], &[0f32]));
    let y = graph.output("y", serin::DType::F32, &[1 << 26]);
    graph.op("FILL", &[shape, value], &[y]);
    folder.write("writes", &graph.build());

    let serin = |arguments: &str| {
        let script = format!("ulimit -d {} && exec \"$0\" {arguments}", 384 << 10);
        let mut shell = Command::new("sh");
        let output = shell.args(["-c", &script, env!("CARGO_BIN_EXE_serin")]).current_dir(&folder.0).output().unwrap();
        (output.status.code(), String::from_utf8(output.stderr).unwrap())
    };
    let (code, message) = serin("bench reads");
    assert!(code == Some(1) && message.contains("noise for input 0"), "{message}");
    assert_eq!(serin("run writes --save /dev/null"), (Some(0), String::new()));
}

#[test]
fn inspect_lists_what_a_model_has_and_lacks() {
    let folder = Folder::new();
    folder.prints("inspect arithmetic --tensors", 0, &["float32 [?,2]", "'serving_default'", "bias", "can run"]);
    folder.prints("inspect missing", 0, &["2  Unheard", "FlexUnheard (node 3)"]);
    let (sound, lacking) = (folder.json("inspect arithmetic --json"), folder.json("inspect missing --json"));
    assert_eq!([&sound["inputs"][0]["shape"], &sound["problems"]], [&json!([-1, 2]), &json!([])]);
    assert_eq!(sound["signatures"][0]["outputs"][0]["name"], "result");
    assert_eq!([&lacking["operators"][2]["name"], &lacking["operators"][2]["count"]], [&json!("Unheard"), &json!(2)]);
    assert!(lacking["operators"][2]["unsupported"][0].is_string());
}

#[test]
#[cfg(feature = "onnx")]
fn inspect_gives_the_names_of_free_dimensions() {
    let folder = Folder::new();
    folder.write("named", &crate::support::onnx::dynamic_range());
    folder.prints("inspect named", 0, &["float32 [1,?,4]  size"]);
    assert_eq!(folder.json("inspect named --json")["inputs"][0]["dimension_names"], json!([null, "size", null]));
}

#[test]
fn needs_lists_the_operators_and_parts_of_every_signature() {
    let folder = Folder::new();
    folder.write("bytes", &models::byte_layers(0));
    // The byte kernels do not take this zero point.
    folder.write("widened", &models::byte_layers(-128));
    let needs = |models: &str| folder.serin(&format!("needs {models}"), 0).replace('\n', " ");
    assert_eq!(needs("bytes"), "ADD CONV_2D DEPTHWISE_CONV_2D integer-layers ");
    assert_eq!(needs("widened"), "ADD CONV_2D DEPTHWISE_CONV_2D float-layers integer-layers ");
    assert_eq!(needs("fixed arithmetic"), "ADD MUL RESHAPE float-layers float-math ");
    folder.prints("needs quantized", 1, &["no operators"]);
    folder.prints("needs fixed absent", 1, &["cannot trim to absent"]);
}

#[test]
fn a_composite_goes_by_its_name() {
    use crate::support::builder::{Field, File, text};
    let unary = |operator: &str, options| {
        let mut graph = Graph::default();
        let x = graph.input("x", serin::DType::F32, &[2]);
        let y = graph.output("y", serin::DType::F32, &[2]);
        graph.op(operator, &[x], &[y]).options(options);
        graph
    };
    let call = unary("STABLEHLO_COMPOSITE", vec![(0, text("odml.flip")), (1, Field::I32(1))]);
    let folder = Folder::new();
    folder.write("named", &File::new([call, unary("NEG", vec![])]).build());
    folder.prints("inspect named", 0, &["1  odml.flip", "1  NEG"]);
    folder.prints("bench named --runs 1 --profile", 0, &["NEG of odml.flip"]);
}

#[test]
fn names_from_a_model_stay_text() {
    let (folder, mut graph, name) = (Folder::new(), Graph::default(), "../\"x\"\n\x1b[2J");
    let constant = graph.constant(name, &[1], &[1f32]);
    graph.add_output(constant);
    folder.write("odd", &graph.build());
    assert_eq!(folder.json("inspect odd --json")["outputs"][0]["name"], name);
    assert!(!(folder.serin("inspect odd", 0) + &folder.serin("run odd", 0)).contains('\x1b'));
    folder.serin("run odd --save out.npz", 0);
    let saved = String::from_utf8_lossy(&fs::read(folder.0.path().join("out.npz")).unwrap()).into_owned();
    assert!(saved.contains("0.npy") && !saved.contains("../"));
}

#[test]
fn bench_reports_times_and_a_profile() {
    let folder = Folder::new();
    folder.write("digits", crate::support::DIGITS);
    folder.prints("bench digits --runs 2 --profile", 0, &["median", "Start-up", "GMAC/s", "% of peak", "CONV_2D"]);
    let report = folder.json("bench digits --runs 3 --profile --json");
    assert_eq!([&report["runs"], &report["nodes"][0]["macs"]], [3, 8 * 8 * 9 * 16]);
    assert!(report["invoke_ms"]["median"].as_f64() > Some(0.));
}

#[test]
fn bench_carries_outputs_and_says_what_was_not_fused() {
    let folder = Folder::new();
    folder.prints("bench running_sum --runs 2 --profile --carry total=sum", 0, &["Carry"]);
    folder.prints("bench running_sum --carry total", 1, &["OUTPUT=INPUT"]);
    folder.prints("bench running_sum --carry cache*", 1, &["no output"]);
    folder.prints("bench strings --runs 2 --profile", 0, &["Not fused", "depend on data"]);
}

#[test]
#[cfg(feature = "language")]
fn generate_answers_a_prompt_or_each_line() {
    let folder = Folder::new();
    folder.write("chat", &crate::support::language::chat());
    assert_eq!(folder.serin("generate chat --prompt Hi", 0), "Olé!\n");
    let reply = folder.json("generate chat --prompt Hi --max-tokens 2 --threads 2 --json");
    assert_eq!(reply["text"], "Ol");
    assert_eq!(reply["tokens"], json!(b"Ol"));
    assert_eq!(reply["stop_reason"], "max_tokens");
    assert_eq!(folder.json("generate chat --raw --prompt ab --max-tokens 1 --json")["prompt_tokens"], json!(b"ab"));
    folder.prints("generate fixed --prompt Hi", 1, &["needs a tokeniser"]);

    folder.write("lines", b"Hi\r\n\n/reset\nHi\nHi\n");
    let lines = fs::File::open(folder.0.path().join("lines")).unwrap();
    let mut chat = Command::new(env!("CARGO_BIN_EXE_serin"));
    let output = chat.args(["generate", "chat", "--json"]).current_dir(&folder.0).stdin(lines).output().unwrap();
    let replies = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let lengths: Vec<usize> = replies.map(|reply| reply.unwrap()["prompt_tokens"].as_array().unwrap().len()).collect();
    assert_eq!(lengths, [20, 20, 46]);
}

#[test]
fn a_model_without_outputs_saves_an_empty_archive() {
    let folder = Folder::new();
    folder.write("empty.tflite", &File::new(vec![Graph::default()]).build());
    folder.write_inputs(&[]);
    folder.serin("run empty.tflite --inputs in.npz --save out.npz", 0);
    let saved = fs::read(folder.0.path().join("out.npz")).unwrap();
    assert_eq!(rawzip::ZipArchive::from_slice(&saved).unwrap().entries_hint(), 0);
}
