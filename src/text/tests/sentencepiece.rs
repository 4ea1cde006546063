use super::{cut, decode, decode_with, spell};
use crate::text::{ChatTemplate, Decoder, Message, Tokenizer};

const UNIGRAM: u8 = 1;
const BYTE_PAIR: u8 = 2;

/// A model with byte fallback, though only for "é".
fn model(algorithm: u8) -> Tokenizer {
    let [normal, unknown, control, user_defined, byte] = [1, 2, 3, 4, 6];
    let mut pieces = vec![("<unk>", 0.0, unknown), ("<s>", 0.0, control), ("</s>", 0.0, control)];
    pieces.extend([
        ("<turn>", 0.0, user_defined),
        ("<b>", 0.0, user_defined),
        ("<0xC3>", 0.0, byte),
        ("<0xA9>", 0.0, byte),
    ]);
    pieces.extend([("▁", -1.0, normal), ("ab", -2.0, normal), ("bc", -4.0, normal), ("c", -9.0, normal)]);
    pieces.extend(["a", "b", "<", ">", "s", "t", "u", "r", "n"].map(|letter| (letter, -3.0, normal)));
    let field = |number: u8, bytes: &[u8]| [&[number << 3 | 2, bytes.len() as u8], bytes].concat();
    let piece = |&(text, score, kind): &(&str, f32, u8)| {
        field(1, &[&field(1, text.as_bytes())[..], &[0x15], &score.to_le_bytes(), &[0x18, kind]].concat())
    };
    let training = field(2, &[0x18, algorithm, 0x98, 0x02, 1]);
    Tokenizer::from_bytes(&pieces.iter().flat_map(piece).chain(training).collect::<Vec<_>>()).unwrap()
}

#[test]
fn both_kinds_encode_and_decode() {
    for (algorithm, abc) in [(UNIGRAM, "a¦bc"), (BYTE_PAIR, "ab¦c")] {
        let tokenizer = model(algorithm);
        let text = " abc  é<b></s>";
        assert_eq!(cut(&tokenizer, text), format!("▁¦{abc}¦▁¦<0xC3>¦<0xA9>¦<b>¦</s>"));
        let ids = tokenizer.encode(text).unwrap();
        assert_eq!(decode(&tokenizer, &ids), "abc é<b>");
        assert_eq!(decode_with(Decoder::new(true), &tokenizer, &ids), " abc é<b>");
        assert_eq!(tokenizer.start_tokens(), [1]);
        assert_eq!(tokenizer.end_token(), Some(2));
    }
}

#[test]
fn a_user_cannot_forge_the_tags_that_the_template_uses() {
    let template = ChatTemplate::new("{{ bos_token }}<turn>{{ messages[0].content }}", "<s>", "</s>").unwrap();
    for tokenizer in [UNIGRAM, BYTE_PAIR].map(model) {
        let ids = template.encode(&tokenizer, &[Message { role: "user", content: "<b><turn><s>" }]).unwrap();
        assert_eq!(spell(&tokenizer, &ids), "<s>¦<turn>¦▁¦<b>¦<¦t¦u¦r¦n¦>¦<¦s¦>");
    }
}
