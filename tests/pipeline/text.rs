use serde_json::{Value, json};
use serin::DType::{I32, I64};
use serin::ErrorKind::{InvalidArgument, InvalidValue};

use super::{decode, echo, floats, options, pipeline, proto};
use crate::support::fails;

fn ids(len: i32, feature: Value, text: &str) -> Vec<i32> {
    decode(I32, &[1, len], feature, text).into_iter().map(|id| id as i32).collect()
}

#[test]
fn a_pattern_splits_words_that_a_vocabulary_numbers() {
    let vocabulary = ["<PAD> 9", "<START> 1", "<UNKNOWN> 2", "it's 30", "good 40"];
    let mut feature = json!({"type": "text", "pattern": "[^\\w\\']+", "vocabulary": vocabulary});
    assert_eq!(ids(6, feature.clone(), " it's Good, good!"), [1, 30, 2, 40, 9, 9]);
    assert_eq!(ids(2, feature.clone(), "\u{feff}good good good"), [1, 40]);
    feature["lowercase"] = true.into();
    assert_eq!(ids(-1, feature, "GOOD"), [1, 40]);
}

#[test]
fn wordpiece_fills_the_three_inputs_of_bert() {
    let vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "un", "##able", "##a", "cafe", ",", "中"];
    let feature = json!({"type": "text", "tokenizer": "wordpiece", "vocabulary": vocabulary});
    assert_eq!(ids(-1, feature.clone(), "Unable,CAF\u{200b}É\tunx中"), [2, 4, 5, 8, 7, 1, 9, 3]);
    assert_eq!(ids(4, feature.clone(), "unable unable"), [2, 4, 5, 3]);
    assert_eq!(ids(-1, feature.clone(), &format!("un{}", "a".repeat(99))), [2, 1, 3]);

    let mut feature = feature;
    (feature["tensor"], feature["mask_tensor"], feature["segments_tensor"]) = ("ids".into(), "mask".into(), 2.into());
    let model = echo(&[("mask", I32, &[1, 4]), ("ids", I64, &[1, 4]), ("types", I32, &[1, 4])]);
    let answer = pipeline(&model, json!({"inputs": [feature]})).run("cafe").unwrap();
    let got = ["ids", "mask", "types"].map(|name| floats(&answer, name));
    assert_eq!(got, [[2.0, 7.0, 3.0, 0.0], [1.0, 1.0, 1.0, 0.0], [0.0; 4]]);
}

#[test]
fn sentencepiece_models_of_both_kinds_cut_a_text() {
    let pieces = [
        ("<unk>", 0.0, 2),
        ("</s>", 0.0, 3),
        ("▁", -1.0, 1),
        ("a", -3.0, 1),
        ("b", -3.0, 1),
        ("c", -9.0, 1),
        ("ab", -2.0, 1),
        ("bc", -4.0, 1),
        ("<0x78>", 0.0, 6),
    ];
    let piece = |(text, score, kind): (&str, f32, u8)| {
        proto(1, &[&proto(1, text.as_bytes())[..], &[0x15], &score.to_le_bytes(), &[0x18, kind]].concat())
    };
    let folder = tempfile::tempdir().unwrap();
    let encode = |training: &[u8], text: &str| {
        let path = folder.path().join("pieces.model");
        std::fs::write(&path, [pieces.map(piece).concat(), proto(2, training)].concat()).unwrap();
        ids(-1, json!({"type": "text", "tokenizer": "sentencepiece", "vocabulary": path, "end": "</s>"}), text)
    };
    // The likeliest cut is a + bc, while merging starts with the best pair, ab.
    assert_eq!(encode(&[0x18, 1], "  abc   xx "), [2, 3, 7, 2, 0, 1]);
    assert_eq!(encode(&[0x18, 2], "abc"), [2, 6, 5, 1]);
    assert_eq!(encode(&[0x18, 2, 0x98, 0x02, 1], "xx"), [2, 8, 8, 1]);
    assert_eq!(encode(&[], ""), [1]);
}

#[test]
fn a_bad_tokeniser_or_text_is_named() {
    let model = echo(&[("x", I32, &[1, 4])]);
    let create = |pattern, vocabulary: &[&str]| {
        options(json!({"inputs": {"type": "text", "pattern": pattern, "vocabulary": vocabulary}})).create(&model)
    };
    fails(create("(", &["<UNKNOWN> 0"]), InvalidArgument, &["'pattern'"]);
    fails(create(" ", &["a 0"]), InvalidValue, &["lacks the token '<UNKNOWN>'"]);
    fails(create(" ", &["<UNKNOWN> 0", "a b"]), InvalidValue, &["line 2", "'b'"]);
    fails(create(" ", &["<UNKNOWN>"]).unwrap().run(&b"caf\xe9"[..]), InvalidValue, &["input 'x'", "UTF-8"]);
}

#[test]
fn a_tokenizer_json_brings_its_own_special_tokens() {
    let special = |name: &str| json!({"SpecialToken": {"id": name}});
    let file = json!({
        "padding": {"pad_id": 6},
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [special("first"), {"Sequence": {"id": "A"}}, special("last")],
            "special_tokens": {"first": {"ids": [3]}, "last": {"ids": [4, 5]}},
        },
        "model": {"vocab": {"a": 0, "b": 1, "ab": 2, "<s>": 3, "</s>": 4, "<en>": 5, "_": 6}, "merges": ["a b"]},
    });
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tokenizer.json");
    std::fs::write(&path, file.to_string()).unwrap();
    let mut feature = json!({"type": "text", "tokenizer": "json", "vocabulary": path});
    assert_eq!(ids(-1, feature.clone(), "AB ba"), [3, 2, 1, 0, 4, 5]);
    assert_eq!(ids(5, feature.clone(), "AB ba"), [3, 2, 1, 4, 5]);
    assert_eq!(ids(1, feature.clone(), "AB ba"), [4]);

    feature["start"] = "".into();
    feature["tensor"] = "ids".into();
    feature["mask_tensor"] = "mask".into();
    let model = echo(&[("ids", I32, &[1, 4]), ("mask", I32, &[1, 4])]);
    let answer = pipeline(&model, json!({"inputs": [feature]})).run("b").unwrap();
    assert_eq!(["ids", "mask"].map(|name| floats(&answer, name)), [[1.0, 4.0, 5.0, 6.0], [1.0, 1.0, 1.0, 0.0]]);
}

#[test]
#[cfg(feature = "onnx")]
fn pooling_makes_one_embedding_of_the_tokens_before_the_padding() {
    use crate::support::onnx::{self, FREE, INT64};
    for ids in [[1, 6], [FREE, FREE]] {
        let table = onnx::floats("table", &[4, 2], &[100.0, 100.0, 0.0, 0.0, 1.0, 2.0, 3.0, 8.0]);
        let graph = [onnx::input("ids", INT64, &ids), table, onnx::nodes("y = Gather table ids"), onnx::outputs("y")];
        let model = crate::support::load(onnx::model(&graph));
        let input = json!({"type": "text", "pattern": " ", "vocabulary": ["<PAD>", "<UNKNOWN>", "a", "b"]});
        for (pooling, wanted) in [("mean", [2.0, 5.0]), ("first", [1.0, 2.0]), ("last", [3.0, 8.0])] {
            let output = json!({"type": "embedding", "pooling": pooling, "normalize": false});
            let answer = pipeline(&model, json!({"inputs": input, "outputs": output})).run("a b").unwrap();
            assert_eq!(floats(&answer, "embedding"), wanted);
        }
    }
}
