use serde_json::{Value, json};

use super::{byte_level_file, cut, decode, decode_with, fails, load, numbered, spell};
use crate::error::ErrorKind::{InvalidValue, LimitExceeded, Unsupported};
use crate::text::{Decoder, Tokenizer};

#[test]
fn byte_level_text_comes_back_whole() {
    let tokenizer = load(&byte_level_file());
    assert_eq!(cut(&tokenizer, "hi  hi<s>aaaaaaa"), "hi¦Ġ¦Ġhi¦<s>¦aaaa¦aa¦a");
    assert_eq!(tokenizer.vocabulary_size(), 303);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let text: String =
            (0..random.usize(..12)).map(|_| random.char(..=random.clone().choice(['z', 'я', '😀']).unwrap())).collect();
        assert_eq!(decode(&tokenizer, &tokenizer.encode(&text).unwrap()), text);
    }
}

#[test]
fn the_stream_holds_whole_characters_and_no_special_tokens() {
    let tokenizer = load(&byte_level_file());
    let ids = tokenizer.encode("€<s>").unwrap();
    let mut decoder = Decoder::new(false);
    let steps = [ids[0], ids[1], 299, ids[2], ids[3], u32::MAX].map(|id| {
        let mut out = String::new();
        decoder.push(&tokenizer, id, &mut out);
        out
    });
    assert_eq!(steps, ["", "", "", "€", "", ""]);
    assert_eq!(decode(&tokenizer, &[ids[2], ids[0], ids[0], ids[1]]), "\u{fffd}\u{fffd}\u{fffd}");
}

#[test]
fn files_as_users_save_them_give_the_same_ids() {
    let mut file = byte_level_file();
    let wanted = cut(&load(&file), "a hi aaaa");
    file["model"]["merges"] = json!(["#version: 0.2", "a a", "h i", "Ġ hi", "aa aa"]);
    file["model"].as_object_mut().unwrap().remove("type");
    let saved = format!("\u{feff}\n{file:#}\n").replace('\n', "\r\n").replace('Ġ', "\\u0120");
    assert_eq!(cut(&Tokenizer::from_bytes(saved.as_bytes()).unwrap(), "a hi aaaa"), wanted);
}

#[test]
fn one_very_long_word_is_cut() {
    let tokenizer = load(&byte_level_file());
    let ids = tokenizer.encode(&"a".repeat(1 << 18)).unwrap();
    assert_eq!(ids, vec![tokenizer.id_of("aaaa").unwrap(); 1 << 16]);
}

#[test]
fn bpe_has_affixes_whole_words_and_unknown_characters() {
    let mut file = json!({
        "pre_tokenizer": {"type": "Whitespace"},
        "decoder": {"type": "BPEDecoder", "suffix": "$"},
        "model": {
            "vocab": numbered(["?", "a", "a$", "+a", "+b$", "ab$", "+ab$", "aab"]),
            "merges": ["a +b$", "+a +b$"],
            "unk_token": "?", "continuing_subword_prefix": "+", "end_of_word_suffix": "$",
        },
    });
    let tokenizer = load(&file);
    assert_eq!(cut(&tokenizer, "ab aab xx"), "ab$¦a¦+ab$¦?¦?");
    assert_eq!(decode(&tokenizer, &tokenizer.encode("ab a").unwrap()), "ab a");
    file["model"]["ignore_merges"] = true.into();
    file["model"]["fuse_unk"] = true.into();
    assert_eq!(cut(&load(&file), "aab xx"), "aab¦?");
}

#[test]
fn byte_fallback_and_the_leading_space_follow_llama() {
    let replace = |from, to| json!({"type": "Replace", "pattern": {"String": from}, "content": to});
    let strip = json!({"type": "Strip", "content": " ", "start": 1, "stop": 0});
    let tokenizer = load(&json!({
        "normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, replace(" ", "▁")]},
        "decoder": {"type": "Sequence", "decoders": [replace("▁", " "), {"type": "ByteFallback"}, {"type": "Fuse"}, strip]},
        "model": {"vocab": numbered(["▁", "a", "▁a", "<0xC3>", "<0xA9>"]), "merges": ["▁ a"], "byte_fallback": true},
    }));
    let ids = tokenizer.encode(" aé").unwrap();
    assert_eq!(spell(&tokenizer, &ids), "▁¦▁a¦<0xC3>¦<0xA9>");
    assert_eq!(decode(&tokenizer, &ids), " aé");
    assert_eq!(decode_with(Decoder::new(true), &tokenizer, &ids), "  aé");
}

#[test]
fn wordpiece_follows_bert() {
    let tokenizer = load(&json!({
        "normalizer": {"type": "BertNormalizer"},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "decoder": {"type": "WordPiece"},
        "model": {"type": "WordPiece", "unk_token": "?", "vocab": numbered(["?", "[CLS]", "[SEP]", "ca", "##fe", ",", "中"])},
    }));
    assert_eq!(cut(&tokenizer, "CA\u{200b}FÉ,中cax"), "ca¦##fe¦,¦中¦?");
    assert_eq!(decode(&tokenizer, &[3, 4, 5, 6]), "cafe, 中");
    assert_eq!([tokenizer.start_tokens(), tokenizer.closing_tokens()], [[1], [2]]);
}

#[test]
fn unigram_takes_the_likeliest_pieces() {
    let metaspace = json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"});
    let tokenizer = load(&json!({
        "added_tokens": [{"id": 6, "content": "<s>", "special": true}],
        "pre_tokenizer": metaspace,
        "decoder": metaspace,
        "model": {"unk_id": 0, "vocab": [["?", 0], ["▁", -1], ["a", -3], ["c", -9], ["ab", -2], ["bc", -4]]},
    }));
    assert_eq!(cut(&tokenizer, "abc xyab<s>a"), "▁¦a¦bc¦▁¦?¦ab¦<s>¦a");
    assert_eq!(decode(&tokenizer, &[1, 2, 1, 4]), "a ab");
}

#[test]
fn added_tokens_take_spaces_and_respect_words() {
    let mut file = byte_level_file();
    file["normalizer"] = json!({"type": "Lowercase"});
    file["added_tokens"] = json!([
        {"id": 300, "content": "<m>", "lstrip": true, "rstrip": true, "normalized": false},
        {"id": 301, "content": "<m>!", "normalized": false},
        {"id": 302, "content": "Yo", "single_word": true},
    ]);
    assert_eq!(cut(&load(&file), "a <m> <m>  a<m>!<M>YO yoa"), "a¦<m>¦<m>¦a¦<m>!¦<¦m¦>¦Yo¦Ġ¦y¦o¦a");
    assert_eq!(decode(&load(&file), &[302]), "yo");
}

#[test]
fn bad_files_are_refused_by_name() {
    let changed = |pointer: &str, key: &str, value: Value| {
        let mut file = byte_level_file();
        file.pointer_mut(pointer).unwrap()[key] = value;
        Tokenizer::from_bytes(file.to_string().as_bytes())
    };
    for stage in ["normalizer", "pre_tokenizer", "post_processor", "decoder"] {
        fails(changed("", stage, json!({"type": "Novel"})), Unsupported, &format!("{stage} 'Novel'"));
    }
    fails(changed("/model", "type", json!("WordLevel")), Unsupported, "'WordLevel'");
    fails(changed("/model", "dropout", json!(0.1)), Unsupported, "dropout");
    fails(changed("/model", "merges", json!(["x y"])), InvalidValue, "lacks the token 'xy'");
    fails(changed("/model", "merges", json!([["x"]])), InvalidValue, "a merge of two pieces");
    fails(changed("/model/vocab", "far", json!(4_000_000_000u32)), LimitExceeded, "4000000000");
    fails(Tokenizer::from_bytes(b"{}"), InvalidValue, "no 'model'");
    fails(Tokenizer::from_bytes(&byte_level_file().to_string().as_bytes()[..50]), InvalidValue, "EOF");
    fails(Tokenizer::from_bytes(b""), InvalidValue, "not a SentencePiece model");

    let double = json!({"type": "Replace", "pattern": {"String": "a"}, "content": "aa"});
    let doubling = changed("", "normalizer", json!({"type": "Sequence", "normalizers": vec![double; 60]}));
    fails(doubling.unwrap().encode("a"), LimitExceeded, "grow");
}

#[test]
fn damaged_files_are_refused_or_work() {
    let file = byte_level_file().to_string().into_bytes();
    let mut random = fastrand::Rng::with_seed(2);
    let mut loaded = 0;
    for _ in 0..300 {
        let mut damaged = file.clone();
        damaged[random.usize(..file.len())] = file[random.usize(..file.len())];
        let Ok(tokenizer) = Tokenizer::from_bytes(&damaged) else { continue };
        let ids = tokenizer.encode("hi aaa <s> é€\n").unwrap();
        assert!(ids.iter().all(|&id| (id as usize) < tokenizer.vocabulary_size()));
        decode(&tokenizer, &ids);
        loaded += 1;
    }
    assert!(loaded > 0);
}
