//! Chains of models that give their input back, so that a red, a green and a blue dot are an object's keypoints.

use std::fs;
use std::io::Write;

use serde_json::{Value, json};
use serin::DType::{F32, U8};
use serin::ErrorKind::{IndexOutOfRange, InvalidArgument, InvalidModel, NotFound, Unsupported};
use serin::Model;
use serin::pipeline::{Answer, Frame, Pipeline, PipelineOptions, PixelFormat};
use tempfile::TempDir;

use super::metadata::{append, with_picture_range};
use super::{SEVEN_PNG, assert_near, echo, echo_graph, floats, labels, saying};
use crate::support::{fails, load};

const SIDE: usize = 96;

/// Written from `samples/chain-1.json`. It must open in every later release, so it never changes.
const VERSION_1: &[u8] = include_bytes!("samples/chain-1.tflite");

/// A black picture with a soft dot of each colour.
fn dots(centers: [[f32; 2]; 3]) -> Vec<u8> {
    let level = |at: usize| {
        let [x, y] = centers[at % 3];
        let distance = ((at / 3 % SIDE) as f32 + 0.5 - x).hypot((at / 3 / SIDE) as f32 + 0.5 - y);
        (255.0 - 30.0 * distance) as u8
    };
    (0..SIDE * SIDE * 3).map(level).collect()
}

fn frame(pixels: &[u8]) -> Frame<'_> {
    Frame::new(PixelFormat::Rgb, SIDE, SIDE, pixels)
}

struct Bench {
    folder: TempDir,
    coarse: Model,
}

impl Bench {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("fine"), echo_graph(&[("x", F32, &[1, 48, 48, 3])]).build()).unwrap();
        fs::write(folder.path().join("points"), echo_graph(&[("x", F32, &[1, 2, 2])]).build()).unwrap();
        Self { folder, coarse: echo(&[("x", F32, &[1, 12, 12, 3])]) }
    }

    /// The coarse model's tensor `searched` is in an answer only if that model ran.
    fn options(&self, changes: Value) -> PipelineOptions {
        let picture = json!({"type": "image", "std": 255});
        let keypoints = json!({"type": "keypoints", "heatmaps": 0, "layout": "nhwc"});
        let mut first = keypoints.clone();
        first["labels"] = json!(["dots"]);
        let region = json!({"around": "circle", "turn": [0, 1], "scale": 1.75});
        let file = json!({
            "inputs": picture,
            "outputs": [first, {"name": "searched", "tensor": 0}],
            "chain": [{"model": "fine", "region": region, "inputs": picture, "outputs": [keypoints, {"name": "seen", "tensor": 0}]}],
        });
        let mut options = PipelineOptions::new();
        for (name, file) in [("chain.json", file), ("changes.json", changes)] {
            fs::write(self.folder.path().join(name), file.to_string()).unwrap();
            options.file(self.folder.path().join(name));
        }
        options
    }

    fn create(&self, changes: Value) -> serin::Result<Pipeline> {
        self.options(changes).create(&self.coarse)
    }
}

fn tracking(more: Value) -> Value {
    let mut link = json!({"track": {"around": "circle", "turn": [0, 1], "scale": 1.75}});
    link.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    json!({"chain": link})
}

#[track_caller]
fn assert_finds(answer: &Answer, centers: [[f32; 2]; 3]) {
    assert_eq!(labels(answer), ["dots"]);
    assert_near(answer.findings()[0].keypoints().as_flattened(), centers.as_flattened(), 1.2);
}

#[test]
fn a_region_turns_with_its_object_and_reaches_past_the_edge() {
    let mut chain = Bench::new().create(json!({})).unwrap();
    for degrees in [0.0_f32, 45.0, 100.0, -60.0] {
        let (sin, cos) = degrees.to_radians().sin_cos();
        let centers = [[12.0, 44.0], [12.0 + 20.0 * cos, 44.0 + 20.0 * sin], [12.0 - 8.0 * sin, 44.0 + 8.0 * cos]];
        let answer = chain.run(&frame(&dots(centers))).unwrap();
        assert_finds(&answer, centers);
        let seen = floats(&answer, "seen/0");
        let greenest = (0..48 * 48).max_by(|a, b| seen[a * 3 + 1].total_cmp(&seen[b * 3 + 1])).unwrap();
        assert!(greenest % 48 > 32 && (greenest / 48).abs_diff(24) < 5, "green lies to the right at {degrees}°");
    }
}

#[test]
fn a_region_is_the_same_however_the_frame_is_stored() {
    let mut chain = Bench::new().create(json!({"chain": {"inputs": {"filter": "warp", "pad": 99}}})).unwrap();
    let pixels = dots([[20.0, 20.0], [36.0, 36.0], [12.0, 28.0]]);
    let crop = [2, 4, 90, 80];
    let upright = floats(&chain.run(&frame(&pixels).crop(crop)).unwrap(), "seen/0");
    assert_near(&upright[..1], &[99.0 / 255.0], 1e-6);
    let last = SIDE - 1;
    for (rotation, mirrored) in [(90, false), (180, false), (270, true), (0, true)] {
        let upright_of = |x: usize, y: usize| {
            let [x, y] = [[x, y], [last - y, x], [last - x, last - y], [y, last - x]][rotation / 90];
            (y * SIDE + if mirrored { last - x } else { x }) * 3
        };
        let stored = (0..SIDE * SIDE).flat_map(|at| &pixels[upright_of(at % SIDE, at / SIDE)..][..3]);
        let stored: Vec<u8> = stored.copied().collect();
        let turned = frame(&stored).rotation(rotation as i32).mirrored(mirrored).crop(crop);
        assert_near(&floats(&chain.run(&turned).unwrap(), "seen/0"), &upright, 1e-3);
    }
}

#[test]
fn live_frames_are_searched_only_when_the_object_is_lost() {
    let mut chain = Bench::new().create(tracking(json!({}))).unwrap();
    let at = |x: f32, y: f32| [[x, y], [x + 16.0, y], [x, y + 8.0]];
    let step = |chain: &mut Pipeline, centers| {
        let answer = chain.run(&frame(&dots(centers))).unwrap();
        assert_finds(&answer, centers);
        answer.tensor("searched").is_ok()
    };
    let places = [at(20.0, 20.0), at(23.0, 21.0), at(26.0, 22.0), at(68.0, 76.0), at(66.0, 76.0)];
    assert_eq!(places.map(|centers| step(&mut chain, centers)), [true, false, false, true, false]);
    chain.reset_state();
    assert!(step(&mut chain, places[4]));
    assert!(chain.run(&frame(&[0; SIDE * SIDE * 3])).unwrap().findings().is_empty());

    let pixels = dots(places[0]);
    let frame = frame(&pixels);
    let item = [("", (&frame).into())];
    assert!(chain.run_batch(&[&item, &item]).iter().all(|answer| answer.as_ref().unwrap().tensor("searched").is_ok()));
}

#[test]
fn smoothing_steadies_a_trembling_object() {
    let tremble = |smoothing: Value| {
        let mut chain = Bench::new().create(tracking(json!({"smoothing": smoothing}))).unwrap();
        let [first, second] = [44.0, 47.0].map(|x| {
            let answer = chain.run(&frame(&dots([[x, 44.0], [x + 16.0, 44.0], [x, 52.0]]))).unwrap();
            answer.findings()[0].keypoints()[0][0]
        });
        second - first
    };
    let raw = tremble(json!(false));
    assert!(raw > 1.5, "{raw}");
    // The share of a new value at a cutoff of 1 Hz and 30 frames a second.
    assert_near(&[tremble(json!({"cutoff": 1, "beta": 0}))], &[0.1732 * raw], 1e-3);
    assert!(tremble(json!(true)) > 0.9 * raw, "a fast move is followed");
}

#[test]
fn later_links_take_numbers_and_add_to_the_object() {
    let bench = Bench::new();
    let classes = |labels: [&str; 2]| json!([{"type": "classes", "average": true, "labels": labels, "top_k": 1}]);
    let run = |void: &str| {
        let links = json!([
            {},
            {"name": "first", "model": "points", "feed": [{"only": [0, 1], "relative": true}], "outputs": [{"name": "fed"}]},
            {"model": "points", "feed": [{"link": "first"}], "outputs": classes(["wide", "tall"])},
            {"model": "points", "feed": [{"link": "first"}], "outputs": classes(["flat", "steep"]), "otherwise": [void]},
            {"model": "points", "skip": true},
        ]);
        bench
            .create(json!({"chain": links}))
            .unwrap()
            .run(&frame(&dots([[44.0, 44.0], [60.0, 52.0], [44.0, 52.0]])))
            .unwrap()
    };
    let answer = run("none");
    assert_near(&floats(&answer, "fed/0"), &[0.0, 0.0, 1.0, 0.5], 0.1);
    assert_eq!(answer.findings().iter().map(|finding| finding.parent()).collect::<Vec<_>>(), [None, Some(0)]);
    assert_eq!([labels(&answer), labels(&run("wide"))], [["dots", "wide"], ["dots", "flat"]]);
}

#[test]
fn a_chain_that_cannot_work_says_why() {
    let bench = Bench::new();
    let link = |keys: Value| bench.create(json!({"chain": keys}));
    fails(link(json!({"name": "other", "skip": true})), NotFound, &["no link called \"other\""]);
    fails(link(json!({"region": {"scale": 0}})), InvalidArgument, &["link 0", "'scale'"]);
    fails(link(json!({"smoothing": true})), InvalidArgument, &["'track'"]);
    fails(link(json!({"model": "points"})), InvalidArgument, &["one picture"]);
    fails(link(json!({"outputs": [{"type": "mask"}]})), Unsupported, &["turns"]);
    fails(link(json!({"track": {}, "outputs": []})), InvalidArgument, &["keypoints first"]);
    let pixels = dots([[44.0; 2]; 3]);
    let mut chain = link(json!({"region": {"turn": [0, 3]}})).unwrap();
    fails(chain.run(&frame(&pixels)), IndexOutOfRange, &["link 0", "keypoint 3"]);
}

#[test]
fn a_chain_exports_as_one_bundle_in_which_each_model_keeps_its_own_files() {
    let bench = Bench::new();
    let export = r#"{"author": "Ultralytics", "task": "classify", "names": ["ant", "bee"]}"#;
    let classifier = saying(F32, &[1, 4, 4, 3], &[(&[1, 2], &[0.25, 0.75])]).build();
    let files = [("metadata.json", export), ("names.txt", "cat\ndog")];
    fs::write(bench.folder.path().join("kind"), append(classifier, &files)).unwrap();
    let kinds = [json!({"top_k": 1}), json!({"top_k": 1, "labels": "names.txt"})];
    let [by_metadata, by_file] = kinds.map(|outputs| json!({"model": "kind", "outputs": outputs}));
    let options = bench.options(json!({"chain": [{}, by_metadata, by_file]}));
    let coarse = load(append(echo_graph(&[("x", F32, &[1, 12, 12, 3])]).build(), &[("names.txt", "not\nthese")]));

    let elsewhere = tempfile::tempdir().unwrap();
    let path = elsewhere.path().join("bundle");
    options.export(&coarse, &path).unwrap();
    let pixels = dots([[44.0, 44.0], [60.0, 52.0], [44.0, 52.0]]);
    let before = options.create(&coarse).unwrap().run(&frame(&pixels)).unwrap();
    assert_eq!(labels(&before), ["dots", "bee", "dog"]);
    drop(bench);
    let bundle = Model::from_file(&path).unwrap();
    assert_eq!(Pipeline::new(&bundle).unwrap().run(&frame(&pixels)).unwrap().findings(), before.findings());
    let bytes = fs::read(&path).unwrap();
    PipelineOptions::new().export(&bundle, &path).unwrap();
    assert_eq!(fs::read(&path).unwrap(), bytes);
}

/// Every API holds the sample to these figures.
#[test]
fn the_sample_of_a_chain_opens_whole() {
    let model = Model::from_buffer(VERSION_1).unwrap();
    let answer = Pipeline::new(&model).unwrap().run(SEVEN_PNG).unwrap();
    let [stick, wood] = answer.findings() else { panic!("{answer:?}") };
    assert_eq!((stick.label(), stick.parent(), wood.label(), wood.parent()), ("stick", None, "oak", Some(0)));
    assert_near(&stick.keypoints()[1], &[32.0 + 8.0 * 0.5_f32.cos(), 32.0 + 8.0 * 0.5_f32.sin()], 1e-4);
    assert_near(&stick.world_keypoints()[1], &[0.5_f32.cos(), 0.5_f32.sin(), 3.0], 1e-6);
    assert_eq!((stick.keypoint_depths(), stick.keypoint_scores()), (&[8.0, -8.0][..], &[0.75, 0.5][..]));
    assert_eq!((&stick.keypoint_names()[1][..], stick.skeleton()), ("head", &[[0, 1]][..]));

    let boxes = PipelineOptions::new().signature("boxes").create(&model).unwrap().run(SEVEN_PNG).unwrap();
    let turned = boxes.findings()[0].turned_box().unwrap();
    assert_eq!((turned.center, turned.size, turned.angle), ([32.0; 2], [32.0, 16.0], 0.5));
    let mask = boxes.findings()[0].mask().unwrap();
    assert_eq!((mask.width(), mask.values(), mask.region()), (4, &[1; 8][..], [16.0, 24.0, 48.0, 40.0]));
}

/// A zip archive after two bytes of padding, as MediaPipe writes it.
fn task(parts: &[(&str, &[u8])]) -> Vec<u8> {
    let mut file = vec![0; 2];
    let mut archive = rawzip::ZipArchiveWriter::builder().with_offset(2).build(&mut file);
    for (name, contents) in parts {
        let (mut entry, config) = archive.new_file(*name).start().unwrap();
        let mut writer = config.wrap(&mut entry);
        writer.write_all(contents).unwrap();
        let descriptor = writer.finish().unwrap().1;
        entry.finish(descriptor).unwrap();
    }
    archive.finish().unwrap();
    file
}

/// It finds a palm of 4 pixels at its first anchor, whose fingers point up.
fn palm_detector() -> Vec<u8> {
    let mut boxes = [0.0; 14 * 18];
    boxes[2..10].copy_from_slice(&[4.0, 4.0, 0.0, 2.0, 0.0, 0.0, 0.0, -2.0]);
    let mut scores = [-9.0; 14];
    scores[0] = 9.0;
    with_picture_range(saying(F32, &[1, 16, 16, 3], &[(&[1, 14, 18], &boxes), (&[1, 14, 1], &scores)]))
}

#[test]
fn a_bare_detector_needs_no_file_if_its_range_is_known() {
    let answer = Pipeline::new(&load(palm_detector())).unwrap().run(SEVEN_PNG).unwrap();
    assert_eq!((labels(&answer), answer.findings()[0].bounds()), (vec!["palm"], Some([8.0, 8.0, 24.0, 24.0])));
    let silent = saying(F32, &[1, 16, 16, 3], &[(&[1, 14, 18], &[0.0; 252]), (&[1, 14, 1], &[0.0; 14])]);
    assert!(!Pipeline::new(&load(silent.build())).unwrap().description().contains("detections"));
}

#[test]
fn a_task_opens_as_a_chain() {
    let points: Vec<f32> = (0..21).flat_map(|point| [4.0, 4.0 - point as f32 / 8.0, 0.0]).collect();
    let outputs: [(&[i32], &[f32]); 4] =
        [(&[1, 63], &points), (&[1, 1], &[0.9]), (&[1, 1], &[0.2]), (&[1, 63], &points)];
    let landmarks = with_picture_range(saying(F32, &[1, 8, 8, 3], &outputs));
    let hands = task(&[("hand_detector.tflite", &palm_detector()), ("hand_landmarks_detector.tflite", &landmarks)]);
    let embedder =
        echo_graph(&[("hand", F32, &[1, 21, 3]), ("side", F32, &[1, 1]), ("world", F32, &[1, 21, 3])]).build();
    let canned = saying(F32, &[1, 63], &[(&[1, 8], &[0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0])]).build();
    let gestures = task(&[("gesture_embedder.tflite", &embedder), ("canned_gesture_classifier.tflite", &canned)]);
    let file = task(&[("hand_landmarker.task", &hands), ("hand_gesture_recognizer.task", &gestures)]);

    let folder = tempfile::tempdir().unwrap();
    let [path, bundle] = ["gestures.task", "bundle"].map(|name| folder.path().join(name));
    fs::write(&path, &file).unwrap();
    let model = Model::from_file(&path).unwrap();
    fails(PipelineOptions::new().export(&model, &path), InvalidArgument, &["made from"]);
    PipelineOptions::new().export(&model, &bundle).unwrap();
    for model in [model, Model::from_file(bundle).unwrap()] {
        let answer = Pipeline::new(&model).unwrap().run(SEVEN_PNG).unwrap();
        assert_eq!(labels(&answer), ["hand", "Left", "Victory"]);
        // The region's centre: half a palm from the palm's, 26.6 degrees to the right of its fingers.
        assert_near(&answer.findings()[0].keypoints()[0], &[19.585, 8.848], 1e-2);
    }

    fails(Model::from_bytes(&file[..file.len() / 4]), InvalidModel, &["zip"]);
    fails(Model::from_bytes(&gestures), Unsupported, &["none of the tasks"]);
    let lacking = load(task(&[("hand_detector.tflite", &palm_detector())]));
    fails(Pipeline::new(&lacking), NotFound, &["hand_landmarks_detector.tflite"]);
}

#[test]
fn bytes_and_antialiasing_hold_for_regions_too() {
    let bench = Bench::new();
    fs::write(bench.folder.path().join("small"), echo_graph(&[("x", U8, &[1, 2, 2, 3])]).build()).unwrap();
    let stripes: Vec<u8> = (0..SIDE * SIDE * 3).map(|at| if (at / 3).is_multiple_of(4) { 200 } else { 0 }).collect();
    let seen = |filter: &str| {
        let link = json!({"model": "small", "inputs": {"filter": filter}, "outputs": [{"name": "seen"}]});
        let file = json!({"outputs": [{"type": "peaks", "threshold": 0, "top_k": 1}], "chain": [link]});
        let mut options = bench.options(file);
        floats(
            &options
                .json(r#"{"chain": {"region": null}}"#)
                .create(&bench.coarse)
                .unwrap()
                .run(&frame(&stripes))
                .unwrap(),
            "seen/0",
        )
    };
    assert_eq!([seen("bilinear"), seen("antialias")], [[0.0; 12], [50.0; 12]]);
}
