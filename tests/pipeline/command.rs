use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use serin::DType::{F32, U8};
use tempfile::TempDir;

use super::{DIGITS_PIPELINE, SEVEN_PNG, echo_graph};
use crate::support::DIGITS;

fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let white = super::images::png([100, 100], png::ColorType::Grayscale, png::BitDepth::Eight, &[255; 10000], None);
    let files: [(_, &[u8]); 7] = [
        ("digits", DIGITS),
        ("bundle", include_bytes!("samples/bundle-1.tflite")),
        ("chain", include_bytes!("samples/chain-1.tflite")),
        ("echo", &echo_graph(&[("x", F32, &[1, 1, 5, 1])]).build()),
        ("SEVEN.PNG", SEVEN_PNG),
        ("white.png", &white),
        ("cut.png", &SEVEN_PNG[..99]),
    ];
    files.into_iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    folder
}

/// Checks the exit code, and returns stdout and stderr.
#[track_caller]
fn serin(folder: &TempDir, arguments: &str, code: i32) -> [String; 2] {
    let arguments =
        arguments.split(' ').map(|argument| if argument == "PIPELINE" { DIGITS_PIPELINE } else { argument });
    let output = Command::new(env!("CARGO_BIN_EXE_serin")).args(arguments).current_dir(folder).output().unwrap();
    let texts = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(code), "{texts:?}");
    texts
}

#[test]
fn run_prints_labels_and_scores_from_a_pipeline_file_or_its_export() {
    let folder = folder();
    let wanted = ["  0.994  seven\n", ""];
    assert_eq!(serin(&folder, "run digits --pipeline PIPELINE SEVEN.PNG --top-k 1", 0), wanted);
    serin(&folder, "export digits --pipeline PIPELINE -o out", 0);
    assert_eq!(serin(&folder, "run out --with image=SEVEN.PNG --threshold 0.5 --signature serving_default", 0), wanted);
    assert!(serin(&folder, "run bundle --signature words --text seven", 0)[0].contains("7 0 0"));
    assert!(serin(&folder, "run digits SEVEN.PNG", 1)[1].contains("pipeline file"));
    assert!(serin(&folder, "run out SEVEN.PNG --labels PIPELINE", 1)[1].contains("does not pair a label"));
    serin(&folder, "run out --json", 2);
}

#[test]
fn a_bad_file_among_many_is_reported_and_the_rest_are_answered() {
    let [stdout, stderr] = serin(&folder(), "run bundle --json --threads 2 absent SEVEN.PNG cut.png SEVEN.PNG", 1);
    let answers: Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!([1, 3].map(|index| &answers[index]["findings"][0]["label"]), ["seven"; 2]);
    assert!(answers[2]["input"] == "cut.png" && answers[2]["error"].as_str().unwrap().contains("PNG"));
    assert!(
        stderr.contains("absent") && stderr.contains("cut.png: input 'image'") && stderr.contains("2 of 4"),
        "{stderr}"
    );
}

#[test]
fn draw_tints_a_mask_and_outlines_a_box() {
    let folder = folder();
    let is_white = |pixels: &[f32], x: usize, y: usize| pixels[(y * 100 + x) * 3..][..3] == [255.0; 3];
    let drawn = |output: Value| {
        let file = json!({"inputs": {"type": "image", "std": 255}, "outputs": output});
        fs::write(folder.path().join("p.json"), file.to_string()).unwrap();
        serin(&folder, "run echo white.png --pipeline p.json --draw out.png", 0);
        super::decode(U8, &[1, 100, 100, 3], json!({}), &fs::read(folder.path().join("out.png")).unwrap())
    };
    assert!(!is_white(&drawn(json!({"type": "mask"})), 50, 50));
    assert!(is_white(&drawn(json!({"type": "mask", "threshold": 2})), 50, 50), "the background is left alone");
    let order = ["left", "top", "width", "height"];
    let boxed = drawn(json!({"type": "detections", "transposed": true, "box_order": order, "box_scale": [4, 4, 2, 2]}));
    assert_eq!(
        [(10, 50), (25, 50), (50, 50), (50, 74)].map(|(x, y)| is_white(&boxed, x, y)),
        [true, false, true, false]
    );
    serin(&folder, "run echo white.png white.png --draw out.png", 2);
}

#[test]
fn a_chain_is_printed_with_all_that_it_finds() {
    let folder = folder();
    let finding = |options: &str| {
        let [stdout, _] = serin(&folder, &format!("run chain SEVEN.PNG --json{options}"), 0);
        serde_json::from_str::<Value>(&stdout).unwrap()[0]["findings"].clone()
    };
    let [text, _] = serin(&folder, "run chain SEVEN.PNG", 0);
    assert!(text.contains("2 points\n  0.750    oak"), "{text}");
    let findings = finding("");
    assert_eq!((&findings[0]["keypoint_depths"], &findings[1]["parent"]), (&json!([8.0, -8.0]), &json!(0)));
    let boxed = &finding(" --signature boxes")[0];
    assert_eq!((&boxed["turned_box"]["angle"], &boxed["mask"]["runs"]), (&json!(0.5), &json!([0, 8])));
}

#[test]
fn draw_shows_skeletons_turned_boxes_and_masks() {
    let folder = folder();
    let are_marked = |options: &str, places: &[[usize; 2]]| {
        serin(&folder, &format!("run chain white.png --draw out.png{options}"), 0);
        let pixels = super::decode(U8, &[1, 100, 100, 3], json!({}), &fs::read(folder.path().join("out.png")).unwrap());
        places.iter().map(|[x, y]| pixels[(y * 100 + x) * 3..][..3] != [255.0; 3]).collect::<Vec<_>>()
    };
    assert_eq!(are_marked("", &[[50, 50], [55, 46]]), [true, false]);
    // Within the mask, a corner of the turned box, and a corner of the upright one around it.
    assert_eq!(are_marked(" --signature boxes", &[[50, 50], [66, 72], [22, 72]]), [true, true, false]);
}

#[test]
fn captions_do_not_cover_each_other() {
    let folder = folder();
    let twins =
        super::saying(U8, &[1, 2, 2, 3], &[(&[2, 6], &[0.5, 0.0, 0.9, 0.9, 0.9, 0.0, 0.5, 0.0, 0.9, 0.9, 0.0, 0.8])]);
    fs::write(folder.path().join("twins"), twins.build()).unwrap();
    fs::write(folder.path().join("p.json"), r#"{"outputs": {"type": "detections", "labels": ["a", "b"]}}"#).unwrap();
    serin(&folder, "run twins white.png --pipeline p.json --draw out.png", 0);
    let pixels = super::decode(U8, &[1, 100, 100, 3], json!({}), &fs::read(folder.path().join("out.png")).unwrap());
    // Each caption's ground shows in its class's colour, down the margin before its first letter.
    for color in [[0.0, 200.0, 83.0], [255.0, 82.0, 82.0]] {
        let rows = pixels.chunks(300).filter(|row| row[3 * 3..][..3] == color).count();
        assert!(rows >= 15, "{rows} rows of {color:?}");
    }
}

#[test]
fn inspect_prints_a_pipeline_file_that_works_once_it_is_filled_in() {
    let folder = folder();
    let [stdout, _] = serin(&folder, "inspect digits", 0);
    let (before, blanks) = stdout.split_once("First fill in").unwrap();
    assert!(["mean", "std", "labels", "Teachable Machine"].iter().all(|word| blanks.contains(word)), "{blanks}");
    let file = &before[before.find("{\n").unwrap()..];
    fs::write(folder.path().join("p.json"), file.replace(r#""labels":"FILL IN""#, r#""labels":null"#)).unwrap();
    assert!(serin(&folder, "run digits SEVEN.PNG --pipeline p.json", 1)[1].contains("'mean'"));

    let mut file: Value = serde_json::from_str(file).unwrap();
    file["inputs"][0]["mean"] = 255.into();
    file["inputs"][0]["std"] = (-255).into();
    file["outputs"][0]["labels"] = Value::Null;
    fs::write(folder.path().join("p.json"), file.to_string()).unwrap();
    assert!(serin(&folder, "run digits SEVEN.PNG --pipeline p.json --top-k 1", 0)[0].contains("class 7"));
    assert!(!serin(&folder, "inspect bundle", 0)[0].contains("FILL IN"));
}

/// Runs a command that must fail, say `words`, and leave `file` as it was.
#[track_caller]
fn spares(folder: &TempDir, file: &str, arguments: &str, words: &str) {
    let before = fs::read(folder.path().join(file)).ok();
    let [_, stderr] = serin(folder, arguments, 1);
    assert!(stderr.contains(words), "{stderr}");
    assert_eq!(fs::read(folder.path().join(file)).ok(), before);
}

#[test]
fn draw_replaces_only_a_drawing_unless_it_is_forced() {
    let folder = folder();
    spares(&folder, "white.png", "run bundle --draw white.png SEVEN.PNG", "--force");
    serin(&folder, "run bundle --draw white.png SEVEN.PNG --force", 0);
    serin(&folder, "run bundle --draw white.png SEVEN.PNG", 0);
    spares(&folder, "white.png", "run bundle --draw ./white.png white.png --force", "an input");
}

#[test]
fn no_output_replaces_an_input() {
    let folder = folder();
    fs::write(folder.path().join("names.npz"), "a\nb\nc\nd\ne\nf\ng\nh\ni\nj").unwrap();
    fs::write(folder.path().join("p.json"), r#"{"outputs": {"labels": "names.npz"}}"#).unwrap();
    for input in ["bundle", "SEVEN.PNG", "p.json", "names.npz"] {
        for option in ["--save", "--draw"] {
            spares(
                &folder,
                input,
                &format!("run bundle SEVEN.PNG --pipeline p.json {option} {input} --force"),
                "an input",
            );
        }
    }
    for input in ["p.json", "names.npz"] {
        spares(&folder, input, &format!("export bundle --pipeline p.json -o {input}"), "made from");
    }
    spares(&folder, "white.png", "run bundle --signature others --save white.png SEVEN.PNG", "--force");
    spares(&folder, "out", "run bundle --signature others SEVEN.PNG --save out --draw ./out", "the same file");
}

#[test]
#[cfg(feature = "graphdef")]
fn no_output_replaces_a_file_of_a_model_in_several() {
    let folder = folder();
    for (name, bytes) in crate::support::graphs::sharded() {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    for file in ["model.json", "shard2.bin"] {
        spares(&folder, file, &format!("run . --save {file} --force"), "an input");
        spares(&folder, file, &format!("export model.json -o {file}"), "made from");
    }
    serin(&folder, "export model.json -o packed", 0);
    serin(&folder, "export packed -o packed", 0);
}

#[test]
fn saving_nothing_is_an_error() {
    spares(&folder(), "out.npz", "run bundle SEVEN.PNG --save out.npz", "no tensor");
}

#[test]
#[cfg(unix)]
fn a_replaced_file_keeps_its_permissions() {
    use std::os::unix::fs::PermissionsExt;

    let folder = folder();
    let commands = [
        ("out.npz", "run bundle --signature others SEVEN.PNG --save"),
        ("out.png", "run bundle SEVEN.PNG --draw"),
        ("out", "export bundle -o"),
    ];
    for (file, command) in commands {
        let path = folder.path().join(file);
        serin(&folder, &format!("{command} {file}"), 0);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o610)).unwrap();
        serin(&folder, &format!("{command} {file}"), 0);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o610, "{command}");
    }
}

#[test]
fn the_background_and_the_state_have_options() {
    let folder = folder();
    let clear = super::images::png([1, 1], png::ColorType::GrayscaleAlpha, png::BitDepth::Eight, &[0, 0], None);
    fs::write(folder.path().join("clear.png"), clear).unwrap();
    fs::write(folder.path().join("counter"), crate::support::models::counter()).unwrap();
    fs::write(folder.path().join("p.json"), r#"{"inputs": {"type": "image", "shape": [1, 1, 1]}}"#).unwrap();
    let last_total = |options: &str| {
        let [stdout, _] =
            serin(&folder, &format!("run counter --pipeline p.json clear.png clear.png --json{options}"), 0);
        serde_json::from_str::<Value>(&stdout).unwrap()[1]["tensors"]["total"]["values"][0].as_f64().unwrap().round()
    };
    assert_eq!(
        ["", " --keep-state", " --background 9,9,9", " --background black"].map(last_total),
        [255.0, 510.0, 9.0, 0.0]
    );

    serin(&folder, "run bundle clear.png --background 9,9,9 --threshold 2 --draw out.png", 0);
    assert_eq!(
        super::decode(U8, &[1, 1, 1, 3], json!({}), &fs::read(folder.path().join("out.png")).unwrap()),
        [9.0; 3]
    );
}

#[test]
fn tensors_that_share_a_name_are_all_given() {
    let folder = folder();
    fs::write(folder.path().join("p.json"), r#"{"outputs": [{"type": "tensor"}, {"type": "tensor", "tensor": 0}]}"#)
        .unwrap();
    let [stdout, _] = serin(&folder, "run bundle SEVEN.PNG --pipeline p.json --json", 0);
    assert_eq!(serde_json::from_str::<Value>(&stdout).unwrap()[0]["tensors"].as_object().unwrap().len(), 2);
}

#[test]
fn listen_answers_for_each_window_while_its_input_is_still_open() {
    use std::io::{BufRead, BufReader, Write};
    use std::process::Stdio;

    let folder = folder();
    let mut command = Command::new(env!("CARGO_BIN_EXE_serin"));
    command.args("run bundle --signature sound --listen 8000,2 --json".split(' ')).current_dir(&folder);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut microphone = child.stdin.take().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut best = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()["findings"][0].take());

    let seven = crate::support::SEVEN.map(|ink| [((ink * 32767.0) as i16).to_le_bytes(); 2]);
    microphone.write_all(&[seven.as_flattened().as_flattened(), &[0]].concat()).unwrap();
    assert_eq!(best.next().unwrap()["label"], "seven");
    microphone.write_all(&[0; 63]).unwrap();
    drop(microphone);
    assert_eq!(best.map(|mut finding| finding["seconds"].take()).collect::<Vec<_>>(), [json!([0.002, 0.01])]);
    assert!(child.wait().unwrap().success());

    assert!(serin(&folder, "run bundle --signature sound --listen 5", 1)[1].contains("5 Hz"));
    assert!(serin(&folder, "run bundle --listen 8000", 1)[1].contains("'audio'"));
    serin(&folder, "run bundle --listen loud", 2);
    serin(&folder, "run bundle --listen 8000 SEVEN.PNG", 2);
}
