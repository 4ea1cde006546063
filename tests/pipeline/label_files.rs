//! Label files as people have them.

use serde_json::{Value, json};
use serin::DType::{F32, I32};
use serin::ErrorKind::{InvalidArgument, InvalidValue, SizeMismatch};
use serin::pipeline::{Answer, Pipeline};
use serin::{Model, TensorView};

use super::detectors::{grey_frame, ssd_graph};
use super::{assert_near, echo, floats, labels, options};
use crate::support::builder::Graph;
use crate::support::{fails, load};

/// `keys` is the rest of the entry of the `list` that names the file.
fn create(model: &Model, list: &str, mut keys: Value, contents: &str) -> serin::Result<Pipeline> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    keys["labels"] = json!(file.path());
    options(json!({list: keys})).create(model)
}

fn classify(scores: &[f32], keys: Value, contents: &str) -> serin::Result<Answer> {
    let model = echo(&[("x", F32, &[1, scores.len() as i32])]);
    create(&model, "outputs", keys, contents)?.run(TensorView::new(&[1, scores.len()], scores))
}

/// The labels of a classifier's three classes.
fn names(contents: &str) -> serin::Result<String> {
    Ok(labels(&classify(&[0.5, 0.3, 0.2], json!({}), contents)?).join("|"))
}

/// The label of class 2 of a detector.
fn detected(classes: usize, contents: &str) -> serin::Result<String> {
    let model = load(ssd_graph(classes, 2).build());
    Ok(labels(&create(&model, "outputs", json!({}), contents)?.run(&grey_frame())?).join("|"))
}

const LABEL_MAP: &str = r#"# Animals
item { id: 2 name: 'bee' }
item {
  name: "/m/01xq0k1"  # }
  id: 3
  display_name: "c\157w"
  keypoints { id: 0 label: "horn" }
}
item: {id: 1, name: "ant"}"#;

#[test]
fn every_form_names_the_same_classes() {
    let forms = [
        "ant\nbee\ncow",
        "ant\rbee\rcow\r",
        "ant\n\nbee\n\ncow\n",
        "???\nant\nbee\ncow",
        "__background__\r\nant\r\nbee\r\ncow\r\n",
        "\nant\nbee\ncow",
        "0 ant\n1 bee\n2 cow",
        "2\tcow\n0\tant\n\n1\tbee",
        "1. ant\n2. bee\n3. cow",
        "3:cow\n0:background\n1:ant\n2:bee",
        "???\n0  ant\n1  bee\n2  cow",
        "names:\n  0: ant\n  1: bee\n  2: cow",
        "index,mid,display_name\n0,/m/a,ant\n1,/m/b,\"bee\"\n2,/m/c,cow",
        "{0: 'ant',\n 1: 'bee',\n 2: 'cow'}",
        "[\n\"ant\", \"bee\", \"cow\"\n]",
        r#"{"0": ["n01", "ant"], "1": "bee", "2": "cow"}"#,
        r#"{"cow": 2, "ant": 0, "bee": 1}"#,
        LABEL_MAP,
    ];
    for form in forms {
        assert_eq!(names(form).unwrap(), "ant|bee|cow", "{form}");
        assert_eq!(detected(3, form).unwrap(), "cow", "{form}");
    }
}

#[test]
fn a_gap_in_the_numbers_is_a_class_without_a_name() {
    assert_eq!(names("2 cow\n0 ant").unwrap(), "ant||cow");
    assert_eq!(names("1 bee\n2 cow").unwrap(), "|bee|cow");
    assert_eq!(names("item { id: 1 name: 'bee' } item { id: 2 name: 'cow' }").unwrap(), "|bee|cow");
    assert_eq!(detected(3, "0 ant\n2 cow\n3 doe").unwrap(), "cow");
    assert_eq!(detected(9, "0 ant\n2 cow").unwrap(), "cow");
    assert_eq!(detected(4, "1 ant\n3 cow\n4 doe").unwrap(), "cow");
    assert_eq!(detected(4, "item { id: 1 name: 'ant' } item { id: 3 name: 'cow' }").unwrap(), "cow");
}

#[test]
fn numbers_that_cannot_be_the_classes_stay_in_the_labels() {
    for labels in
        ["5 dollars|10 dollars|20 dollars", "1 star|2 stars|3 stars", "1 euro|2 pounds|5 yen", "0|1|2", "1 a|1 b|2 c"]
    {
        assert_eq!(names(&labels.replace('|', "\n")).unwrap(), labels);
    }
}

#[test]
fn a_file_for_another_model_is_refused() {
    for form in
        ["ant\nbee", "ant\nbee\ncow\ndoe", "0 ant\n1 bee", "0 ant\n1 bee\n2 cow\n3 doe", "", "item { id: 1 name: 'a' }"]
    {
        fails(names(form), SizeMismatch, &["3 classes"]);
        fails(detected(3, form), SizeMismatch, &["3 classes"]);
    }
    // Either may lack a line at its start or at its end.
    fails(detected(3, "1 ant\n2 bee"), SizeMismatch, &["from 1 to 2"]);
    fails(classify(&[0.0; 4], json!({}), "0 ant\n2 cow"), SizeMismatch, &["from 0 to 2"]);
    fails(names("[\n\"ant\",\n]"), InvalidValue, &["JSON"]);
    fails(names(&LABEL_MAP.replace("id: 2", "id: 1")), InvalidValue, &["two labels have the number 1"]);
    fails(names(&LABEL_MAP.replace("id: 2", "")), InvalidValue, &["item 1", "'id'"]);
    fails(names(&LABEL_MAP[..LABEL_MAP.len() - 3]), InvalidValue, &["cut short"]);
}

#[test]
fn a_label_is_excluded_with_or_without_its_number() {
    let answer = classify(&[0.5, 0.3, 0.2], json!({"exclude": ["ant", "1 bee"]}), "0 ant\n1 bee\n2 cow").unwrap();
    assert_eq!(labels(&answer), ["cow"]);
}

#[test]
fn two_labels_share_one_sigmoid() {
    for form in ["cat\ndog", "1 dog\n0 cat"] {
        let answer = classify(&[0.1], json!({}), form).unwrap();
        assert_eq!(labels(&answer), ["cat", "dog"]);
        assert_near(&[0, 1].map(|rank| answer.findings()[rank].score()), &[0.9, 0.1], 1e-6);
    }
    assert_eq!(labels(&classify(&[0.1], json!({}), "dog").unwrap()), ["dog"]);
    fails(classify(&[-3.0], json!({}), "cat\ndog"), InvalidValue, &["logit"]);
    assert_eq!(labels(&classify(&[0.3], json!({"activation": "sigmoid"}), "cat\ndog").unwrap()), ["dog", "cat"]);

    let mut graph = Graph::default();
    let inputs = [graph.input("x", F32, &[1, 1]), graph.constant("weights", &[1, 1], &[1f32]), -1];
    let logit = graph.output("y", F32, &[1, 1]);
    graph.op("FULLY_CONNECTED", &inputs, &[logit]);
    fails(create(&load(graph.build()), "outputs", json!({}), "cat\ndog"), InvalidArgument, &["logit", "'activation'"]);
}

#[test]
fn an_input_of_labels_takes_their_numbers() {
    let model = echo(&[("x", I32, &[1])]);
    let mut pipeline = create(&model, "inputs", json!({"type": "label"}), "7 cow\n0 ant").unwrap();
    assert_eq!(floats(&pipeline.run("cow").unwrap(), "x"), [7.0]);
}
