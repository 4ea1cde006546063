use std::io::Write;

use serde_json::{Value, json};
use serin::DType::{self, F32, I32, U8};
use serin::ErrorKind::{InvalidArgument, NotFound, SizeMismatch};
use serin::TensorView;
use serin::pipeline::{Audio, Frame, Pipeline, PixelFormat};

use super::detectors::{grey_frame, ssd_graph};
use super::{assert_near, echo_graph, floats, labels, pipeline};
use crate::support::builder::{Field, File, Graph, Table, serialize, text};
use crate::support::{fails, load};

/// The file followed by a zip archive.
pub fn append(mut file: Vec<u8>, files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = rawzip::ZipArchiveWriter::builder().with_offset(file.len() as u64).build(&mut file);
    for (name, contents) in files {
        let (mut entry, config) = archive.new_file(*name).start().unwrap();
        let mut writer = config.wrap(&mut entry);
        writer.write_all(contents.as_bytes()).unwrap();
        let descriptor = writer.finish().unwrap().1;
        entry.finish(descriptor).unwrap();
    }
    archive.finish().unwrap();
    file
}

fn model(tensors: &[(&str, DType, &[i32])], subgraph: Table, files: &[(&str, &str)]) -> Vec<u8> {
    with_metadata(echo_graph(tensors), subgraph, files)
}

fn union(kind: i8, options: Table) -> Table {
    vec![(0, Field::I8(kind)), (1, Field::Table(options))]
}

fn file(name: &str, kind: i8) -> Table {
    vec![(0, text(name)), (2, Field::I8(kind))]
}

fn tensor(name: &str, content: Table, units: Vec<Table>, files: Vec<Table>) -> Table {
    vec![(0, text(name)), (3, Field::Table(content)), (4, Field::Tables(units)), (6, Field::Tables(files))]
}

fn subgraph(inputs: Vec<Table>, outputs: Vec<Table>) -> Table {
    vec![(2, Field::Tables(inputs)), (3, Field::Tables(outputs))]
}

fn described(file: Vec<u8>) -> Value {
    serde_json::from_str(Pipeline::new(&load(file)).unwrap().description()).unwrap()
}

/// Names the strongest channel of a picture of one pixel.
pub fn classifier(files: &[(&str, &str)]) -> Vec<u8> {
    let normalization = union(1, vec![(0, Field::F32s(vec![100.0])), (1, Field::F32s(vec![100.0]))]);
    let input = tensor("photo", union(2, vec![]), vec![normalization], vec![]);
    let output = tensor(
        "scores",
        vec![],
        vec![union(3, vec![(0, Field::F32(0.1))])],
        vec![file("en.txt", 2), file("fr.txt", 2)],
    );
    model(&[("x", F32, &[1, 1, 1, 3])], subgraph(vec![input], vec![output]), files)
}

/// With metadata that says only that its input is a picture from 0 to 1.
pub fn with_picture_range(graph: Graph) -> Vec<u8> {
    let normalization = union(1, vec![(0, Field::F32s(vec![0.0])), (1, Field::F32s(vec![255.0]))]);
    with_metadata(graph, subgraph(vec![tensor("image", union(2, vec![]), vec![normalization], vec![])], vec![]), &[])
}

pub const COLOURS: &[(&str, &str)] = &[("en.txt", "red\r\ngreen\r\nblue\r\n"), ("fr.txt", "rouge\nvert\nbleu")];

#[test]
fn a_classifier_needs_no_configuration_and_takes_overrides() {
    let (model, frame) = (load(classifier(COLOURS)), Frame::new(PixelFormat::Rgb, 1, 1, &[150, 100, 200]));
    let answer = Pipeline::new(&model).unwrap().run_named(&[("photo", (&frame).into())]).unwrap();
    assert_eq!(labels(&answer), ["blue", "red"]);
    assert_near(&[answer.findings()[1].score()], &[0.5], 1e-5);
    let mut french = pipeline(&model, json!({"inputs": {"mean": 0}, "outputs": {"labels": "fr.txt"}}));
    assert_eq!(labels(&french.run(&frame).unwrap()), ["bleu", "rouge", "vert"]);
}

#[test]
fn labels_that_fail_their_checksum_are_refused() {
    let mut file = classifier(&[("en.txt", "red\ngreen\nblue")]);
    let green = file.windows(5).position(|bytes| bytes == b"green").unwrap();
    file[green] = b'p';
    fails(Pipeline::new(&load(file)), serin::ErrorKind::InvalidModel, &["'en.txt'", "checksum"]);
}

#[test]
fn a_model_names_only_files_that_it_holds() {
    fails(
        Pipeline::new(&load(classifier(&[("en.txt", "a\nb")]))),
        SizeMismatch,
        &["'en.txt'", "2 entries", "3 classes"],
    );
    let output = tensor("scores", vec![], vec![], vec![file(super::DIGITS_PIPELINE, 2)]);
    let file = model(&[("x", F32, &[1, 4])], subgraph(vec![], vec![output]), &[]);
    fails(Pipeline::new(&load(file)), NotFound, &["does not hold it"]);
}

#[test]
fn tokenisers_and_sound_are_described() {
    let regex = union(6, vec![(0, text(" +")), (1, Field::Tables(vec![file("v.txt", 5)]))]);
    let inputs = vec![tensor("words", vec![], vec![regex], vec![])];
    let description = described(model(&[("x", I32, &[1, 8])], subgraph(inputs, vec![]), &[("v.txt", "<UNKNOWN> 0")]));
    assert_eq!(
        (&description["inputs"][0]["pattern"], &description["outputs"][0]["type"]),
        (&json!(" +"), &json!("embedding"))
    );

    let mut bert = subgraph(["mask", "ids", "segment_ids"].map(|name| vec![(0, text(name))]).into(), vec![]);
    bert.push((5, Field::Tables(vec![union(4, vec![(0, Field::Tables(vec![file("v.txt", 5)]))])])));
    let ports = ["a", "b", "c"].map(|name| (name, I32, &[1, 8][..]));
    let text = &described(model(&ports, bert, &[("v.txt", "[UNK]")]))["inputs"][0];
    assert_eq!(["tensor", "mask_tensor", "segments_tensor"].map(|key| &text[key]), [1, 0, 2]);

    let sound = vec![tensor("clip", union(4, vec![(0, Field::I32(22050)), (1, Field::I32(2))]), vec![], vec![])];
    let audio = &described(model(&[("x", F32, &[1, 8])], subgraph(sound, vec![]), &[]))["inputs"][0];
    assert_eq!(["sample_rate", "channels"].map(|key| &audio[key]), [22050, 2]);
}

#[test]
fn detectors_and_segmenters_are_described() {
    let named = |name| vec![(0, text(name))];
    let boxes =
        tensor("location", union(3, vec![(0, Field::I32s(vec![1, 0, 3, 2])), (1, Field::I8(1))]), vec![], vec![]);
    let outputs = vec![
        named("score"),
        boxes.clone(),
        named("number of detections"),
        tensor("category", vec![], vec![], vec![file("l.txt", 3)]),
    ];
    let ports = [("a", F32, &[1, 2][..]), ("b", F32, &[1, 2, 4]), ("c", F32, &[1]), ("d", F32, &[1, 2])];
    let output = &described(model(&ports, subgraph(vec![], outputs), &[("l.txt", "cat")]))["outputs"][0];
    assert_eq!(["scores", "boxes", "count", "classes"].map(|key| &output[key]), [0, 1, 2, 3]);
    assert_eq!(
        (&output["box_order"], &output["labels"]),
        (&json!(["top", "left", "bottom", "right"]), &json!("l.txt"))
    );

    let floats = |first: u16, values: [f32; 4]| (first..).zip(values.map(Field::F32)).collect::<Table>();
    let anchors = vec![(0, Field::Table(vec![(0, Field::Tables(vec![floats(0, [0.5, 0.25, 1.0, 2.0])]))]))];
    let detector = serialize(&vec![
        (1, Field::Table(anchors)),
        (2, Field::Table([floats(6, [1.0, 2.0, 3.0, 4.0]), vec![(11, Field::I8(1))]].concat())),
    ]);
    let mut raw = subgraph(vec![], vec![named("score"), boxes]);
    raw.push((9, Field::Tables(vec![vec![(0, text("DETECTOR_METADATA")), (1, Field::Bytes(detector))]])));
    let output = &described(model(&[("a", F32, &[1, 1, 3]), ("b", F32, &[1, 1, 4])], raw, &[]))["outputs"][0];
    assert_eq!(
        ["anchors", "box_scale", "activation"].map(|key| &output[key]),
        [&json!([[0.5, 0.25, 1.0, 2.0]]), &json!([1.0, 2.0, 3.0, 4.0]), &json!("sigmoid")]
    );

    let masks = vec![tensor("masks", union(2, vec![]), vec![], vec![file("en.txt", 2)])];
    assert_eq!(
        described(model(&[("x", U8, &[1, 2, 2, 3])], subgraph(vec![], masks), COLOURS))["outputs"][0]["type"],
        "mask"
    );
}

fn with_metadata(graph: Graph, subgraph: Table, files: &[(&str, &str)]) -> Vec<u8> {
    let mut metadata = serialize(&vec![(3, Field::Tables(vec![subgraph]))]);
    metadata[4..8].copy_from_slice(b"M001");
    append(File::new([graph]).metadata("TFLITE_METADATA", &metadata).build(), files)
}

#[test]
fn the_graph_outranks_metadata_in_the_wrong_order() {
    let outputs = vec![
        tensor("location", union(3, vec![]), vec![], vec![]),
        tensor("category", vec![], vec![], vec![file("en.txt", 3)]),
        vec![(0, text("score"))],
        vec![(0, text("number of detections"))],
    ];
    let model = load(with_metadata(ssd_graph(3, 2), subgraph(vec![], outputs), COLOURS));
    assert_eq!(labels(&Pipeline::new(&model).unwrap().run(&grey_frame()).unwrap()), ["blue"]);
}

#[test]
fn a_mediapipe_detector_suppresses_across_classes_from_a_small_overlap() {
    let anchor = |x: f32| (0..).zip([x, 0.5, 0.4, 0.4].map(Field::F32)).collect::<Table>();
    // The first two overlap by 0.33, and the first and the third by 0.23.
    let anchors = vec![(0, Field::Table(vec![(0, Field::Tables([0.5, 0.7, 0.25].map(anchor).into()))]))];
    let coding = (6..10).map(|field| (field, Field::F32(1.0))).collect();
    let detector = serialize(&vec![(1, Field::Table(anchors)), (2, Field::Table(coding))]);
    let mut main =
        subgraph(vec![], vec![vec![(0, text("score"))], tensor("location", union(3, vec![]), vec![], vec![])]);
    main.push((9, Field::Tables(vec![vec![(0, text("DETECTOR_METADATA")), (1, Field::Bytes(detector))]])));
    let model = load(model(&[("a", F32, &[1, 3, 2]), ("b", F32, &[1, 3, 4])], main, &[]));

    let scores = TensorView::new(&[1, 3, 2], &[0.9f32, 0.0, 0.0, 0.8, 0.7, 0.0]);
    let boxes = [[0f32, 0.0, 1.0, 1.0]; 3];
    let inputs = [("a", scores.into()), ("b", TensorView::new(&[1, 3, 4], boxes.as_flattened()).into())];
    let answer = Pipeline::new(&model).unwrap().run_named(&inputs).unwrap();
    assert_eq!(answer.findings().iter().map(|finding| finding.score()).collect::<Vec<_>>(), [0.9, 0.7]);
}

#[test]
fn what_metadata_leaves_open_is_as_in_the_libraries_that_it_was_written_for() {
    let sound = vec![tensor("clip", union(4, vec![(0, Field::I32(100))]), vec![], vec![])];
    let embedder = load(model(&[("x", F32, &[1, 8])], subgraph(sound, vec![]), &[]));
    let answer = Pipeline::new(&embedder).unwrap().run(Audio::from_f32(&[0.5; 9], 100, 1)).unwrap();
    assert_eq!(floats(&answer, "embedding"), [&[0.5; 9][..], &[0.0; 7]].concat(), "padded, and not normalised");

    let mut bert = subgraph(vec![], vec![]);
    bert.push((5, Field::Tables(vec![union(4, vec![(0, Field::Tables(vec![file("v.txt", 5)]))])])));
    let ports = ["a", "b", "c"].map(|name| (name, I32, &[1, 2][..]));
    let bert = load(model(&ports, bert, &[("v.txt", "[UNK]\nCafé\ncafe\ncafé")]));
    let answer = Pipeline::new(&bert).unwrap().run("Café").unwrap();
    assert_eq!(
        ["a", "b", "c"].map(|name| floats(&answer, name)[0]),
        [3.0, 0.0, 1.0],
        "the ids, the segments, the mask"
    );

    let boxes = tensor("location", union(3, vec![(0, Field::I32s(vec![1, 2, 3, 0]))]), vec![], vec![]);
    let detector = model(&[("a", F32, &[1, 1, 4]), ("b", F32, &[1, 1, 1])], subgraph(vec![], vec![boxes]), &[]);
    assert_eq!(described(detector)["outputs"][0]["box_order"], json!(["bottom", "left", "top", "right"]));
}

#[test]
fn a_range_that_the_metadata_leaves_out_is_not_guessed() {
    let photo = vec![tensor("photo", union(2, vec![]), vec![], vec![])];
    let model = load(model(&[("x", F32, &[1, 8, 8, 3])], subgraph(photo, vec![]), &[]));
    fails(Pipeline::new(&model), InvalidArgument, &["'x'", "'mean' and 'std'"]);
    assert_near(
        &floats(&pipeline(&model, json!({"inputs": {"std": 99}})).run(&grey_frame()).unwrap(), "x"),
        &[1.0; 192],
        1e-5,
    );
}

#[test]
fn probabilities_are_no_embedding() {
    let mut graph = Graph::default();
    let x = graph.input("x", F32, &[1, 8]);
    let y = graph.output("y", F32, &[1, 8]);
    graph.op("SOFTMAX", &[x], &[y]).options(vec![(0, Field::F32(1.0))]);
    assert_eq!(described(with_metadata(graph, subgraph(vec![], vec![]), &[]))["outputs"][0]["type"], "classes");
}
