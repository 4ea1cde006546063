mod chat;
mod json;
mod patterns;
mod peers;
mod sentencepiece;

use serde_json::{Value, json};

use super::{Decoder, Tokenizer, byte_level};
use crate::error::{ErrorKind, Result};

fn load(file: &Value) -> Tokenizer {
    Tokenizer::from_bytes(file.to_string().as_bytes()).unwrap()
}

fn decode(tokenizer: &Tokenizer, ids: &[u32]) -> String {
    decode_with(Decoder::new(false), tokenizer, ids)
}

fn decode_with(mut decoder: Decoder, tokenizer: &Tokenizer, ids: &[u32]) -> String {
    let mut text = String::new();
    ids.iter().for_each(|&id| decoder.push(tokenizer, id, &mut text));
    decoder.finish(&mut text);
    text
}

/// The pieces, with a bar between them.
fn spell(tokenizer: &Tokenizer, ids: &[u32]) -> String {
    ids.iter().map(|&id| tokenizer.piece(id).unwrap()).collect::<Vec<_>>().join("¦")
}

fn cut(tokenizer: &Tokenizer, text: &str) -> String {
    spell(tokenizer, &tokenizer.encode(text).unwrap())
}

#[track_caller]
fn fails<T>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.err().expect("it succeeded");
    assert!(error.kind() == kind && error.message().contains(words), "{error:?}");
}

fn numbered<S: Into<String>>(pieces: impl IntoIterator<Item = S>) -> Value {
    pieces.into_iter().zip(0..).map(|(piece, id)| (piece.into(), json!(id))).collect::<serde_json::Map<_, _>>().into()
}

/// A byte-level tokeniser of a few merges, and the special tokens `<s>`, `</s>` and `<|user|>`.
fn byte_level_file() -> Value {
    let merges = [["a", "a"], ["h", "i"], ["Ġ", "hi"], ["aa", "aa"]];
    let alphabet = ('!'..'\u{200}').map(String::from).filter(|piece| byte_level::bytes_of(piece).is_some());
    let special =
        (300..).zip(["<s>", "</s>", "<|user|>"]).map(|(id, text)| json!({"id": id, "content": text, "special": true}));
    json!({
        "added_tokens": Vec::from_iter(special),
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
        "decoder": {"type": "ByteLevel"},
        "model": {"type": "BPE", "vocab": numbered(alphabet.chain(merges.map(|pair| pair.concat()))), "merges": merges},
    })
}

#[test]
fn threads_can_share_a_tokenizer_and_a_template() {
    let tokenizer = load(&byte_level_file());
    let template = super::ChatTemplate::new("hi", "", "").unwrap();
    let ids = std::thread::scope(|scope| scope.spawn(|| template.encode(&tokenizer, &[])).join().unwrap());
    assert_eq!(spell(&tokenizer, &ids.unwrap()), "hi");
}
