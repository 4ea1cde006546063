//! Suggests replies to a conversation, with the English Actions model of Android's text classifier.
//!
//! `cargo run --release --example suggest_replies -- MODEL.tflite "Do you want to get dinner tonight?"`

use std::error::Error;

use serin::{Interpreter, Model};

// The model's tensors have no names.
const SPEAKERS: usize = 0;
const MESSAGES: usize = 1;
const MESSAGE_COUNT: usize = 2;
const REPLY_COUNT: usize = 3;
const REPLIES: usize = 0;
const SCORES: usize = 1;

/// The model reads this many messages, padded with empty ones.
const CONTEXT: usize = 10;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let Some((path, conversation)) = arguments.split_first().filter(|(_, messages)| !messages.is_empty()) else {
        return Err("usage: suggest_replies MODEL.tflite MESSAGE...".into());
    };
    let mut messages = conversation[conversation.len().saturating_sub(CONTEXT)..].to_vec();
    let count = messages.len();
    messages.resize(CONTEXT, String::new());
    // Two people take turns. Speaker 0 is the user, and the other one wrote last.
    let speakers: Vec<i32> = (0..CONTEXT).map(|index| (count.saturating_sub(index) % 2) as i32).collect();

    let mut interpreter = Interpreter::new(&Model::from_file(path)?)?;
    interpreter.set_input_values(SPEAKERS, &speakers)?;
    interpreter.set_input_strings(MESSAGES, &messages)?;
    interpreter.set_input_values(MESSAGE_COUNT, &[count as i32])?;
    interpreter.set_input_values(REPLY_COUNT, &[3])?;
    interpreter.invoke()?;

    let replies = interpreter.output(REPLIES)?;
    let scores = interpreter.output(SCORES)?;
    for (reply, score) in replies.strings()?.zip(scores.to_floats()?) {
        println!("{score:.3}  {}", String::from_utf8_lossy(reply));
    }
    Ok(())
}
