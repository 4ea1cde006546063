//! The seeds that need no Python.

use serde_json::{Value, json};
use serin::DType::{self, F32, I8, I32, U8};

use crate::mutate::zip::{self, message, pack};
use crate::support::builder::Field::{self, F32s, I32s, Tables};
use crate::support::builder::{File, Graph, Table, serialize, text};
use crate::support::{DIGITS, graphs, models};

pub const PNG: &[u8] = include_bytes!("../../../examples/digits/seven.png");
const JPEGS: [&[u8]; 2] = [
    include_bytes!("../../../tests/pipeline/samples/quarters.jpg"),
    include_bytes!("../../../tests/pipeline/samples/quarters-progressive.jpg"),
];
pub const BUNDLE: &[u8] = include_bytes!("../../../tests/pipeline/samples/bundle-1.tflite");
const CHAIN: &[u8] = include_bytes!("../../../tests/pipeline/samples/chain-1.tflite");

/// The type and the shape of each of some tensors.
type Ports<'a> = &'a [(DType, &'a [i32])];

const IMAGE: Ports<'_> = &[(F32, &[1, 4, 4, 3])];
const TOKENS: Ports<'_> = &[(I32, &[1, 8]), (I32, &[1, 8]), (I32, &[1, 8])];
const SCORES: Ports<'_> = &[(F32, &[1, 3])];
const DETECTED: Ports<'_> = &[(F32, &[1, 4]), (F32, &[1, 4, 4]), (F32, &[1]), (F32, &[1, 4])];
const RAW_BOXES: Ports<'_> = &[(F32, &[1, 4, 3]), (F32, &[1, 4, 8])];

/// A model with constant outputs, which holds labels, vocabularies and a calibration.
fn stub(inputs: Ports<'_>, outputs: Ports<'_>, metadata: Option<Table>) -> Vec<u8> {
    let mut graph = Graph::default();
    for (index, &(dtype, shape)) in inputs.iter().enumerate() {
        let input = graph.input(&format!("x{index}"), dtype, shape);
        if matches!(dtype, I8 | U8) {
            graph.quantize(input, &[0.5], &[1], 0);
        }
    }
    for (index, &(dtype, shape)) in outputs.iter().enumerate() {
        let name = format!("y{index}");
        let levels = (0..shape.iter().product()).map(|at: i32| (at * 7 + 2) % 3);
        let output = match dtype {
            F32 => graph.constant(&name, shape, &levels.map(|level| level as f32).collect::<Vec<_>>()),
            U8 => graph.constant(&name, shape, &levels.map(|level| level as u8).collect::<Vec<_>>()),
            _ => graph.constant(&name, shape, &levels.collect::<Vec<_>>()),
        };
        if dtype == U8 {
            graph.quantize(output, &[0.5], &[0], 0);
        }
        graph.add_output(output);
    }
    let mut file = File::new([graph]);
    if let Some(subgraph) = metadata {
        let mut blob = serialize(&vec![(3, Tables(vec![subgraph]))]);
        blob[4..8].copy_from_slice(b"M001");
        file = file.metadata("TFLITE_METADATA", &blob);
    }
    pack(&[
        (zip::PREFIX, &file.build()[..]),
        ("labels", b"a\ntwo\n1\n"),
        ("words", b"<PAD> 0\n<START> 1\n<UNKNOWN> 2\ntwo 3\n"),
        ("wordpieces", b"[PAD]\n[UNK]\n[CLS]\n[SEP]\na\n##a\ntwo\n"),
        ("calibration", b"1,2,3,0.1\n\n1,1,0\n"),
        ("unigram", &sentencepiece(1)),
        ("pairs", &sentencepiece(2)),
    ])
}

pub const TOKENIZER: &str = "tokenizer";

/// A model that takes token ids, and holds `file` under the name [`TOKENIZER`].
pub fn with_tokenizer(file: &[u8]) -> Vec<u8> {
    let mut graph = Graph::default();
    let ids = graph.input("ids", I32, &[1, 8]);
    graph.add_output(ids);
    pack(&[(zip::PREFIX, &File::new([graph]).build()[..]), (TOKENIZER, file)])
}

pub fn sentencepiece(algorithm: u8) -> Vec<u8> {
    let pieces = [("<unk>", 2), ("</s>", 3), ("\u{2581}", 1), ("a", 1), ("aa", 1), ("two", 4), ("<0x62>", 6)];
    let piece = |(text, kind): (&str, u8)| {
        message(&[(0x0a, &message(&[(0x0a, text.as_bytes()), (0x15, &(-1f32).to_le_bytes()), (0x18, &[kind])]))])
    };
    // A trie that replaces a tab with a space.
    let mut trie = [0u32; 10];
    trie[9] = 9 | 1 << 8 | 1 << 10;
    trie[8] = 1 << 31;
    let rules = [&40u32.to_le_bytes(), bytemuck::cast_slice(&trie), b" \0"].concat();
    let training = message(&[(0x18, &[algorithm]), (35 << 3, &[algorithm - 1])]);
    [pieces.map(piece).concat(), message(&[(0x12, &training), (0x1a, &message(&[(0x12, &rules)]))])].concat()
}

/// A `tf.Example` with a picture, floats and integers.
pub fn example() -> Vec<u8> {
    let entry = |key: &str, kind: u64, list: &[u8]| {
        let feature = message(&[(kind << 3 | 2, &message(&[(0x0a, list)]))]);
        message(&[(0x0a, &message(&[(0x0a, key.as_bytes()), (0x12, &feature)]))])
    };
    message(&[(0x0a, &[entry("image/encoded", 1, PNG), entry("x0", 2, &[0; 12]), entry("x1", 3, &[1, 2])].concat())])
}

fn wav(format: u16, bits: u16) -> Vec<u8> {
    let bytes = bits / 4;
    let data: Vec<u8> = (0..240).collect();
    let layout = [format, 2, 8000, 0, 8000 * bytes, 0, bytes, bits].map(u16::to_le_bytes).concat();
    [&b"RIFF\x14\x01\0\0WAVEfmt \x10\0\0\0"[..], &layout, b"data\xf0\0\0\0", &data].concat()
}

pub fn tflite() -> Vec<Vec<u8>> {
    models::all().into_iter().map(|model| model.1).chain([DIGITS.to_vec()]).collect()
}

pub fn with_metadata() -> Vec<Vec<u8>> {
    let union = |kind, options: Table| vec![(0, Field::I8(kind)), (1, Field::Table(options))];
    let files = |name, kind| Tables(vec![vec![(0, text(name)), (2, Field::I8(kind))]]);
    let tensor = |name, content: Table, units: Vec<Table>, files: Field| {
        vec![(0, text(name)), (3, Field::Table(content)), (4, Tables(units)), (6, files)]
    };
    let plain = |name, content| tensor(name, content, vec![], Tables(vec![]));
    let ends = |inputs, outputs| vec![(2, Tables(inputs)), (3, Tables(outputs))];
    let floats = |first: u16, values: [f32; 4]| (first..).zip(values.map(Field::F32)).collect::<Table>();

    let normalization = union(1, vec![(0, F32s(vec![100.0])), (1, F32s(vec![50.0; 3]))]);
    let photo =
        || vec![tensor("photo", union(2, vec![(0, Field::I8(1))]), vec![normalization.clone()], Tables(vec![]))];
    let scores = || vec![tensor("scores", vec![], vec![union(3, floats(0, [0.1; 4]))], files("labels", 2))];
    let calibration = union(2, vec![(0, Field::I8(1)), (1, Field::F32(0.2))]);
    let calibrated = vec![tensor("scores", vec![], vec![calibration], files("calibration", 4))];
    let regex = union(6, vec![(0, text("[^\\w']+")), (1, files("words", 5))]);
    let words = vec![tensor("words", vec![], vec![regex], Tables(vec![]))];
    let bert = |unit| {
        let inputs = ["ids", "mask", "segment_ids"].map(|name| plain(name, vec![]));
        [ends(inputs.into(), scores()), vec![(5, Tables(vec![unit]))]].concat()
    };
    let sound = vec![plain("clip", union(4, vec![(0, Field::I32(8000)), (1, Field::I32(2))]))];
    let boxes = plain("location", union(3, vec![(0, I32s(vec![1, 0, 3, 2])), (1, Field::I8(1)), (2, Field::I8(0))]));
    let category = tensor("category", vec![], vec![], files("labels", 3));
    let detected = vec![plain("score", vec![]), boxes.clone(), plain("number of detections", vec![]), category];
    let anchors = vec![(0, Field::Table(vec![(0, Tables(vec![floats(0, [0.5, 0.25, 1.0, 2.0]); 4]))]))];
    let counts = (0..).zip([3, 4, 8, 4, 2, 2].map(Field::I32)).collect();
    let decoding = [counts, floats(6, [1.0, 2.0, 3.0, 4.0]), vec![(10, Field::I8(1)), (11, Field::I8(1))]].concat();
    let detector = serialize(&vec![(1, Field::Table(anchors)), (2, Field::Table(decoding))]);
    let custom = vec![(9, Tables(vec![vec![(0, text("DETECTOR_METADATA")), (1, Field::Bytes(detector))]]))];
    let masks = vec![tensor("masks", union(2, vec![]), vec![], files("labels", 2))];
    let cases: [(Ports<'_>, Ports<'_>, Table); 9] = [
        (IMAGE, SCORES, ends(photo(), scores())),
        (&[(U8, &[1, 4, 4, 3])], &[(U8, &[1, 3])], ends(photo(), calibrated)),
        (&TOKENS[..1], SCORES, ends(words, vec![])),
        (TOKENS, SCORES, bert(union(4, vec![(0, files("wordpieces", 5))]))),
        (TOKENS, SCORES, bert(union(5, vec![(0, files("unigram", 5))]))),
        (&[(F32, &[1, 64])], SCORES, ends(sound, scores())),
        (IMAGE, DETECTED, ends(photo(), detected)),
        (IMAGE, RAW_BOXES, [ends(photo(), vec![plain("score", vec![]), boxes]), custom].concat()),
        (IMAGE, IMAGE, ends(photo(), masks)),
    ];
    let described = cases.into_iter().map(|(inputs, outputs, metadata)| stub(inputs, outputs, Some(metadata)));
    let detector = stub(IMAGE, &[(F32, &[1, 8, 18]), (F32, &[1, 8, 1])], Some(ends(photo(), vec![])));
    let hand: Ports<'_> = &[(F32, &[1, 63]), (F32, &[1, 1]), (F32, &[1, 1]), (F32, &[1, 63])];
    let landmarks = stub(IMAGE, hand, Some(ends(photo(), vec![])));
    let task = pack(&[("hand_detector.tflite", detector), ("hand_landmarks_detector.tflite", landmarks)]);
    described.chain([task]).chain(ultralytics_exports()).collect()
}

fn ultralytics_exports() -> [Vec<u8>; 3] {
    let export = |outputs, name: &str, properties: &str| {
        let mut files = zip::unpack(&stub(IMAGE, outputs, None)).unwrap();
        files.push((name.into(), properties.into()));
        pack(&files)
    };
    let properties = |task| json!({"author": "Ultralytics", "task": task, "names": {"0": "a"}}).to_string();
    let python = "{'stride': 32, 'task': 'pose', 'names': {0: 'a\\xe9'}, 'kpt_shape': (1, 3), 'end2end': False}";
    [
        export(&[(F32, &[1, 8, 4]), IMAGE[0]], "metadata.json", &properties("segment")),
        export(&[(F32, &[1, 6, 4])], "metadata.json", &properties("obb")),
        export(&[(F32, &[1, 8, 4])], "temp_meta.txt", python),
    ]
}

/// Each model with a pipeline file, and perhaps a file to decode.
fn described() -> Vec<(Vec<u8>, Value, Option<Vec<u8>>)> {
    let case = |inputs, outputs, file, input: Option<&[u8]>| (stub(inputs, outputs, None), file, input.map(Vec::from));
    let image =
        |more: Value| json!({"inputs": more, "outputs": {"labels": "labels", "top_k": 2, "activation": "softmax"}});
    let after = |output: Value| json!({"inputs": {"type": "image", "resize": "letterbox"}, "outputs": [output]});
    let tokens = |tokenizer, vocabulary| {
        let mut input = json!({"type": "text", "tokenizer": tokenizer, "vocabulary": vocabulary, "lowercase": true,
            "max_tokens": 6, "tensor": 0, "mask_tensor": 1, "segments_tensor": 2});
        if tokenizer == "regex" {
            input["pattern"] = r"[^\w']+".into();
        }
        json!({"inputs": [input], "outputs": {"type": "embedding"}})
    };
    let sound = json!({"inputs": {"type": "audio", "sample_rate": 16000, "channels": 1, "window": 64, "hop": 32,
        "scale": 2.0, "pcm_rate": 8000, "pcm_channels": 1}, "outputs": {"top_k": 2, "average": true, "exclude": [0]}});
    let padded = json!({"type": "image", "resize": "letterbox", "pad": [1, 2, 3], "mean": 1.5, "std": [1, 2, 3]});
    let planar = json!({"type": "image", "resize": "center_crop", "filter": "antialias", "layout": "nchw", "channel_order": "bgr"});
    let anchored = json!({"type": "detections", "boxes": 1, "scores": 0, "anchors": [{"stride": 2, "count": 1}],
        "box_scale": [1, 2, 3, 4], "exponential_size": true, "keypoints": 2, "keypoint_column": 4, "keypoint_step": 2,
        "box_order": ["center_x", "center_y", "width", "height"], "activation": "sigmoid", "iou_threshold": 0.3});
    let yolo = json!({"type": "detections", "boxes": 0, "transposed": true, "score_column": 5, "objectness_column": 4,
        "box_units": "pixels", "suppress_across_classes": true, "threshold": 0.1, "top_k": 3, "labels": ["a", "b", "c"]});
    let features = json!([{"name": "x0", "default": [1, 2, 3], "serialized": {"dtype": "float32", "shape": [-1]}},
        {"name": "x1", "type": "label", "labels": "labels", "sequence": true, "default": "a"}]);
    let own = json!({"stage": "own", "arguments": {"step": 1}});
    let staged = json!({"version": 1, "parameters": {"a": 1}, "preprocess": own, "inference": own, "postprocess": own,
        "inputs": {"decoder": own, "dtype": "float32", "shape": [1, 3], "default": 1},
        "signatures": {"same": "default", "cut": {"feeds": ["x0"], "fetches": ["y0"], "inputs": {"decoder": "skip"}}}});
    let calibrated =
        json!({"calibration": "calibration", "calibration_transform": "log", "calibration_default": 0.1, "top_k": 3});
    let points = json!({"type": "keypoints", "tensor": 0, "keypoint_order": ["x", "y", "z", "score"], "auxiliary": 1,
        "keypoint_units": "pixels", "refine": 1, "world": 2, "mask": 3, "presence": 4, "skeleton": [[0, 1]]});
    let landmarks: Ports<'_> = &[(F32, &[3, 4]), IMAGE[0], (F32, &[3, 3]), (F32, &[1, 2, 2, 1]), (F32, &[1])];
    let heatmaps = json!({"type": "keypoints", "heatmaps": 0, "offsets": 1, "keypoint_names": "labels"});
    let mixed: Ports<'_> = &[(F32, &[3]), (I32, &[-1])];
    vec![
        case(IMAGE, SCORES, image(padded.clone()), Some(PNG)),
        case(&[(I8, &[1, -1, -1, 1])], SCORES, image(json!({"type": "image", "shape": [1, 5, 3, 1]})), Some(JPEGS[0])),
        case(&[(U8, &[1, 3, 4, 4])], SCORES, image(planar.clone()), Some(JPEGS[1])),
        case(&[(F32, &[1, 3, 4, 4])], SCORES, image(planar), None),
        case(&[(I8, &[1, -1, -1, 3])], SCORES, image(padded), None),
        case(&[(F32, &[1, 64])], SCORES, sound.clone(), Some(&wav(1, 16))),
        case(&[(F32, &[-1])], SCORES, sound.clone(), Some(&wav(3, 32))),
        case(&[(F32, &[1, 64])], SCORES, sound, None),
        case(TOKENS, SCORES, tokens("regex", "words"), Some(b"two words, and more")),
        case(TOKENS, SCORES, tokens("wordpiece", "wordpieces"), None),
        case(TOKENS, SCORES, tokens("sentencepiece", "unigram"), Some(b"two\taaa b")),
        case(TOKENS, SCORES, tokens("sentencepiece", "pairs"), None),
        case(IMAGE, RAW_BOXES, after(anchored), None),
        case(IMAGE, landmarks, after(points), None),
        case(IMAGE, &[IMAGE[0], (F32, &[1, 4, 4, 6])], after(heatmaps), None),
        case(IMAGE, IMAGE, after(json!({"type": "peaks", "activation": "softmax", "top_k": 3})), None),
        case(IMAGE, &[(F32, &[1, 8, 4])], after(yolo), None),
        case(
            IMAGE,
            DETECTED,
            after(json!({"type": "detections", "scores": 0, "boxes": 1, "count": 2, "classes": 3})),
            None,
        ),
        case(
            IMAGE,
            IMAGE,
            after(json!({"type": "mask", "confidence": true, "activation": "softmax", "layout": "nhwc"})),
            None,
        ),
        case(IMAGE, &[(I32, &[1, 4, 4])], after(json!({"type": "mask", "labels": "labels"})), None),
        case(IMAGE, &[(U8, &[1, 3])], after(calibrated), None),
        case(mixed, SCORES, json!({"inputs": features}), None),
        case(mixed, SCORES, json!({"example": true, "inputs": features}), Some(&example())),
        case(SCORES, SCORES, staged, None),
    ]
}

pub fn pipelines() -> Vec<Vec<u8>> {
    let archive = |(model, file, input): (Vec<u8>, Value, Option<Vec<u8>>)| {
        let files = [("model", model), ("pipeline.json", file.to_string().into())];
        pack(&files.into_iter().chain(input.map(|input| ("input", input))).collect::<Vec<_>>())
    };
    described().into_iter().map(archive).collect()
}

pub fn bundles() -> Vec<Vec<u8>> {
    let exported = |(model, file, _): (Vec<u8>, Value, _)| {
        let folder = tempfile::tempdir().unwrap();
        let model = serin::Model::from_buffer(model).unwrap();
        let path = folder.path().join("bundle");
        let result = serin::pipeline::PipelineOptions::new().json(&file.to_string()).export(&model, &path);
        result.unwrap_or_else(|error| panic!("{file}: {error}"));
        std::fs::read(path).unwrap()
    };
    described().into_iter().map(exported).chain([BUNDLE.to_vec(), CHAIN.to_vec()]).chain(with_manifests()).collect()
}

pub fn graphs() -> Vec<Vec<u8>> {
    let attr = |name: &str, value: &[u8]| message(&[(0x2a, &message(&[(0x0a, name.as_bytes()), (0x12, value)]))]);
    let node = |name: &str, op: &str, rest: &[u8]| {
        message(&[(0x0a, &[&message(&[(0x0a, name.as_bytes()), (0x12, op.as_bytes())]), rest].concat())])
    };
    let shape = message(&[(0x12, &[0x08, 2]), (0x12, &[0x08, 2])]);
    let tensor = message(&[(0x08, &[1]), (0x12, &shape), (0x22, &[0x3f; 16])]);
    let binary = [
        node("x", "Placeholder", &[attr("dtype", &[0x30, 1]), attr("shape", &message(&[(0x3a, &shape)]))].concat()),
        node("w", "Const", &attr("value", &message(&[(0x42, &tensor)]))),
        node("y", "MatMul", &message(&[(0x1a, b"x"), (0x1a, b"w")])),
    ];
    let constant = |name, value| json!({"name": name, "op": "Const", "attr": {"value": {"tensor": {"dtype": "DT_INT32", "intVal": [value]}}}});
    let plain = "enter Enter zero; merge Merge enter next; go Less merge four; cond LoopCond go; \
        switch Switch merge cond; sum Add switch:1 one; next NextIteration sum; exit Exit switch; \
        one Enter step; four Enter limit";
    let nodes = plain.split("; ").map(|spec| {
        let words: Vec<&str> = spec.split(' ').collect();
        let attrs = json!({"frame_name": {"s": "bG9vcA=="}, "is_constant": {"b": words[0] != "enter"}});
        json!({"name": words[0], "op": words[1], "input": words[2..], "attr": attrs})
    });
    let nodes: Vec<_> = nodes.chain([constant("zero", 0), constant("step", 1), constant("limit", 4)]).collect();
    vec![binary.concat(), json!({"modelTopology": {"node": nodes}}).to_string().into()]
}

fn sequential(shape: Value, layers: Value) -> Value {
    let input = json!(["InputLayer", {"batch_input_shape": shape}]);
    let layers = [&input].into_iter().chain(layers.as_array().unwrap()).enumerate().map(|(index, layer)| {
        let mut config = layer[1].clone();
        config["name"] = format!("layer{index}").into();
        json!({"class_name": layer[0], "config": config})
    });
    json!({"class_name": "Sequential", "config": {"name": "model", "layers": layers.collect::<Vec<_>>()}})
}

pub fn keras() -> Vec<Vec<u8>> {
    let layers = json!([["ZeroPadding2D", {"padding": [[1, 1], [0, 2]]}], ["MaxPooling2D", {"pool_size": [2, 2], "strides": [1, 2]}],
        ["UpSampling2D", {"size": [2, 1]}], ["Cropping2D", {"cropping": [[1, 0], [0, 1]]}], ["Permute", {"dims": [2, 1, 3]}],
        ["Reshape", {"target_shape": [-1, 2]}], ["Softmax", {"axis": -1}], ["Flatten", {}], ["RepeatVector", {"n": 2}]]);
    let config = sequential(json!([null, 4, 4, 2]), layers).to_string();
    vec![pack(&[("config.json", &config)]), config.into()]
}

/// TF.js models with their shards, as bundles.
pub fn with_manifests() -> Vec<Vec<u8>> {
    let bundle = |model: &[u8], shards: [&[u8]; 2]| {
        let listing = json!({"version": 1, "signatures": {}, "shards": ["shard1.bin", "shard2.bin"]}).to_string();
        let names = ["serin/bundle.json", "serin/model", "serin/shards/0", "serin/shards/1"];
        pack(&names.into_iter().zip([listing.as_bytes(), model, shards[0], shards[1]]).collect::<Vec<_>>())
    };
    let weights = json!([
        {"name": "layer1/kernel", "shape": [2, 2], "dtype": "float32", "quantization": {"dtype": "uint8", "scale": 0.5, "min": -1}},
        {"name": "layer1/bias", "shape": [2], "dtype": "float32", "quantization": {"dtype": "float16"}}]);
    let topology = sequential(json!([null, 2]), json!([["Dense", {"units": 2, "activation": "relu"}]]));
    let layers = json!({"modelTopology": topology, "weightsManifest": [{"paths": ["shard1.bin", "shard2.bin"], "weights": weights}]});
    let graph = graphs::sharded();
    let mut kinds: Value = serde_json::from_slice(&graph[0].1).unwrap();
    let others =
        ["string", "int32", "bool", "complex64"].map(|dtype| json!({"name": dtype, "shape": [1], "dtype": dtype}));
    kinds["weightsManifest"][0]["weights"].as_array_mut().unwrap().extend(others);
    vec![
        bundle(&graph[0].1, [&graph[1].1, &graph[2].1]),
        bundle(kinds.to_string().as_bytes(), [&[0; 16], &[&[1, 0, 0, 0][..], &[0; 14]].concat()]),
        bundle(layers.to_string().as_bytes(), [&[1; 5], &[2; 3]]),
    ]
}
