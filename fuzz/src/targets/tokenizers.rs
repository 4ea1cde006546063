//! The input is a `tokenizer.json` or a SentencePiece model, which a pipeline reads and encodes a text with.

use serde_json::{Value, json};
use serin::pipeline::PipelineOptions;

use super::samples;
use crate::exercise::Trial;

const TEXT: &str = " A  two's a\t<s> aaaa 12, e\u{301}\u{130}\u{4e2d}\u{1f600}\r\n</s>b";

pub fn run(file: &[u8], trial: &mut Trial) {
    let Some(model) = trial.load(&samples::with_tokenizer(file)) else { return };
    let kind = if file.starts_with(b"{") { "json" } else { "sentencepiece" };
    let description = json!({"inputs": [{"type": "text", "tokenizer": kind, "vocabulary": samples::TOKENIZER}]});
    trial.pipeline(&model, PipelineOptions::new().json(&description.to_string()).clone(), Some(TEXT.as_bytes()));
}

/// A stage that runs these steps in turn.
fn sequence(key: &str, steps: Value) -> Value {
    json!({"type": "Sequence", key: steps})
}

pub fn seeds() -> Vec<Vec<u8>> {
    let added = json!([{"id": 5, "content": "<s>", "special": true, "lstrip": true, "rstrip": true},
        {"id": 6, "content": "two", "single_word": true, "normalized": true}]);
    let vocabulary = json!({"?": 0, "a": 1, "aa": 2, "##a": 3, "<0x62>": 4});
    let words = json!({"Regex": r"(?i:'s)|[^\r\n\p{L}]?\p{L}++|\d{1,3}|^[\x41-\u005a]$|(\W\t)*\s+(?!\S)|\s+"});
    let replace = json!({"type": "Replace", "pattern": {"String": " "}, "content": "\u{2581}"});
    let metaspace = json!({"type": "Metaspace", "replacement": "\u{2581}", "prepend_scheme": "first"});
    let byte_pair = json!({
        "added_tokens": added,
        "normalizer": sequence("normalizers", json!([{"type": "NFC"}, {"type": "Prepend", "prepend": " "}, replace])),
        "pre_tokenizer": sequence("pretokenizers", json!([{"type": "Split", "pattern": words, "invert": false},
            {"type": "Digits", "individual_digits": true}, {"type": "ByteLevel", "use_regex": true}])),
        "post_processor": {"type": "TemplateProcessing", "special_tokens": {"s": {"ids": [5]}},
            "single": [{"SpecialToken": {"id": "s"}}, {"Sequence": {"id": "A"}}]},
        "decoder": sequence("decoders", json!([replace, {"type": "ByteFallback"}, {"type": "Fuse"},
            {"type": "Strip", "content": " ", "start": 1, "stop": 0}])),
        "model": {"type": "BPE", "vocab": vocabulary, "merges": ["a a", ["a", "a"]], "unk_token": "?",
            "byte_fallback": true, "fuse_unk": true, "ignore_merges": false, "end_of_word_suffix": ""},
    });
    let wordpiece = json!({
        "added_tokens": added,
        "padding": {"pad_id": 0},
        "normalizer": {"type": "BertNormalizer", "lowercase": true},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["<s>", 5], "sep": ["<s>", 5]},
        "decoder": {"type": "WordPiece"},
        "model": {"vocab": vocabulary, "unk_token": "?", "continuing_subword_prefix": "##", "max_input_chars_per_word": 9},
    });
    // A trie that replaces a tab with a space.
    let rules = "KAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAgAkFAAAgAA==";
    let unigram = json!({
        "normalizer": sequence("normalizers", json!([{"type": "Precompiled", "precompiled_charsmap": rules},
            {"type": "NFKD"}, {"type": "StripAccents"}, {"type": "Lowercase"}, {"type": "Strip"}])),
        "pre_tokenizer": sequence("pretokenizers", json!([{"type": "Whitespace"}, metaspace,
            {"type": "Punctuation", "behavior": "Contiguous"}])),
        "decoder": metaspace,
        "model": {"vocab": [["?", 0], ["a", -1], ["aa", -1.5], ["<0x62>", 0]], "unk_id": 0, "byte_fallback": true},
    });
    let files = [byte_pair, wordpiece, unigram].map(|file| file.to_string().into_bytes());
    files.into_iter().chain([1, 2].map(samples::sentencepiece)).collect()
}
