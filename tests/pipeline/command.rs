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
    let files: [(_, &[u8]); 6] = [
        ("digits", DIGITS),
        ("bundle", include_bytes!("samples/bundle-1.tflite")),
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
    assert!(serin(&folder, "run out SEVEN.PNG --labels PIPELINE", 1)[1].contains("10 classes"));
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
