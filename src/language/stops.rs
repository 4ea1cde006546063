//! Where a reply ends: at a token, or at a text, which may come in pieces.

use super::files::Token;
use crate::error::Result;
use crate::text::Tokenizer;

/// The ends that a model's files name.
pub(super) struct Stops {
    pub tokens: Vec<u32>,
    pub texts: Vec<String>,
}

impl Stops {
    pub fn new(named: &[Token], tokenizer: &Tokenizer) -> Result<Self> {
        let mut stops = Self { tokens: tokenizer.end_token().into_iter().collect(), texts: Vec::new() };
        for stop in named {
            let ids = stop.ids(tokenizer)?;
            // Files list their end token again with punctuation around it, which belongs to the reply.
            match (ids.iter().find(|&&id| tokenizer.is_special(id)), &ids[..]) {
                (Some(&id), _) | (None, &[id]) => stops.tokens.push(id),
                (None, []) => {}
                (None, _) => stops.texts.push(decode(&ids, tokenizer)),
            }
        }
        stops.texts.retain(|text| !text.is_empty());
        Ok(stops)
    }
}

fn decode(ids: &[u32], tokenizer: &Tokenizer) -> String {
    let mut decoder = crate::text::Decoder::new(false);
    let mut text = String::new();
    ids.iter().for_each(|&id| decoder.push(tokenizer, id, &mut text));
    decoder.finish(&mut text);
    text
}

/// What the stop sequences make of a text that is still growing.
#[derive(Debug, PartialEq)]
pub(super) enum Scan {
    /// The sequence with this index starts at `at`, and none starts earlier.
    Found { at: usize, sequence: usize },
    /// No sequence can start before this offset, whatever follows.
    ClearUntil(usize),
}

/// No sequence is empty.
pub(super) fn scan(text: &str, sequences: &[String]) -> Scan {
    let found = sequences.iter().enumerate().filter_map(|(index, sequence)| Some((text.find(sequence)?, index)));
    if let Some((at, sequence)) = found.min() {
        return Scan::Found { at, sequence };
    }
    let may_start_one = |&at: &usize| sequences.iter().any(|sequence| sequence.starts_with(&text[at..]));
    Scan::ClearUntil(text.char_indices().map(|(at, _)| at).find(may_start_one).unwrap_or(text.len()))
}

#[cfg(test)]
#[test]
fn text_is_held_back_only_while_it_may_become_a_sequence() {
    let sequences = ["éé!".to_owned(), "b".to_owned()];
    assert_eq!(scan("aéa", &sequences), Scan::ClearUntil(4));
    assert_eq!(scan("aééé", &sequences), Scan::ClearUntil(3));
    assert_eq!(scan("abéé!", &sequences), Scan::Found { at: 1, sequence: 1 });
}
