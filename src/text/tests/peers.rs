//! Holds the tokenisers against the cases that tests/tokenizers/cases.py writes.

use std::fs;

use serde_json::{Value, json};

use super::decode;
use crate::text::{ChatTemplate, Message, Tokenizer};

/// The case as Serin would have written it.
fn answer(tokenizer: &Tokenizer, case: &Value) -> Value {
    let text = |key: &str| case[key].as_str().unwrap();
    let mut answer = case.clone();
    if let Some(messages) = case["messages"].as_array() {
        let messages = messages.iter().map(|message| Message {
            role: message["role"].as_str().unwrap(),
            content: message["content"].as_str().unwrap(),
        });
        let template = ChatTemplate::new(text("template"), text("bos_token"), text("eos_token")).unwrap();
        answer["ids"] = template.encode(tokenizer, &Vec::from_iter(messages)).unwrap().into();
    } else if case["text"].is_string() {
        let ids = tokenizer.encode(text("text")).unwrap();
        answer["decoded"] = decode(tokenizer, &ids).into();
        answer["ids"] = ids.into();
    } else {
        let frame = [tokenizer.start_tokens(), tokenizer.closing_tokens()].concat();
        answer = json!({"frame": frame, "size": tokenizer.vocabulary_size()});
    }
    answer
}

#[test]
#[ignore = "needs downloads; .ci/slow/46-tokenizers runs it"]
fn the_peers_give_the_same_ids_and_text() {
    let folder = std::env::var_os("SERIN_TOKENIZER_CASES").expect("SERIN_TOKENIZER_CASES names the folder of cases");
    let mut checked = 0;
    let mut wrong = 0;
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.extension().is_none_or(|extension| extension != "cases") {
            continue;
        }
        let tokenizer = Tokenizer::from_bytes(&fs::read(path.with_extension("tokenizer")).unwrap()).unwrap();
        let cases = fs::read_to_string(&path).unwrap();
        let mut differing: Vec<&str> = cases.lines().collect();
        let count = differing.len();
        differing.retain(|line| {
            let case: Value = serde_json::from_str(line).unwrap();
            answer(&tokenizer, &case) != case
        });
        println!("{}: {} of {count} differ", path.file_stem().unwrap().display(), differing.len());
        if let Some(shortest) = differing.iter().min_by_key(|line| line.len()) {
            let case: Value = serde_json::from_str(shortest).unwrap();
            println!("  peer:  {case}\n  Serin: {}", answer(&tokenizer, &case));
        }
        checked += count;
        wrong += differing.len();
    }
    assert!(checked > 0, "the folder has no cases");
    assert_eq!(wrong, 0);
}
