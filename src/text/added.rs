//! Tokens that are found in a text as they are spelt, before a model sees it.

use std::ops::Range;

use super::Allowed;
use super::pattern::is_word_character;

#[derive(Clone, Default)]
pub(super) struct AddedToken {
    pub text: Box<str>,
    pub id: u32,
    /// It does not count inside a word.
    pub single_word: bool,
    pub takes_space_before: bool,
    pub takes_space_after: bool,
}

/// A token, and the bytes of a text that spell it.
pub(super) struct Found<'a> {
    pub token: &'a AddedToken,
    pub bytes: Range<usize>,
}

/// A part of a text that was cut at its added tokens.
pub(super) enum Part {
    Token(u32),
    Text(Range<usize>),
}

pub(super) struct AddedTokens {
    /// Sorted by text, so that those with a common start are neighbours.
    tokens: Vec<AddedToken>,
    is_first_byte: [bool; 256],
}

impl AddedTokens {
    pub fn new(mut tokens: Vec<AddedToken>) -> Self {
        tokens.retain(|token| !token.text.is_empty());
        tokens.sort_by(|a, b| a.text.cmp(&b.text));
        tokens.dedup_by(|a, b| a.text == b.text);
        let mut is_first_byte = [false; 256];
        for token in &tokens {
            is_first_byte[usize::from(token.text.as_bytes()[0])] = true;
        }
        Self { tokens, is_first_byte }
    }

    /// The longest token that `text` starts with.
    pub fn longest_at(&self, text: &[u8], allowed: Allowed<'_>) -> Option<&AddedToken> {
        if !self.is_first_byte[usize::from(*text.first()?)] {
            return None;
        }
        let mut candidates = &self.tokens[..];
        let mut longest = None;
        for (index, byte) in text.iter().enumerate() {
            let start = candidates.partition_point(|token| token.text.as_bytes().get(index) < Some(byte));
            let end = candidates.partition_point(|token| token.text.as_bytes().get(index) <= Some(byte));
            candidates = &candidates[start..end];
            let Some(shortest) = candidates.first() else { break };
            if shortest.text.len() == index + 1 && allowed(shortest.id) {
                longest = Some(shortest);
            }
        }
        longest
    }

    /// The tokens in `text`, from left to right. `allowed` takes a token's position and its id.
    pub fn find(&self, text: &str, allowed: &dyn Fn(usize, u32) -> bool) -> Vec<Found<'_>> {
        let mut found = Vec::new();
        let mut start = 0;
        while start < text.len() {
            let Some(token) = self.longest_at(&text.as_bytes()[start..], &|id| allowed(start, id)) else {
                start += 1;
                continue;
            };
            let end = start + token.text.len();
            let touches_word = text[..start].ends_with(is_word_character) || text[end..].starts_with(is_word_character);
            if !(token.single_word && touches_word) {
                found.push(Found { token, bytes: start..end });
            }
            start = end;
        }
        found
    }

    /// Cuts `text` at its tokens. No part is empty.
    pub fn cut(&self, text: &str, allowed: &dyn Fn(usize, u32) -> bool) -> Vec<Part> {
        let mut parts = Vec::new();
        let mut taken = 0;
        for Found { token, bytes } in self.find(text, allowed) {
            let mut before = text.get(taken..bytes.start).unwrap_or_default();
            if token.takes_space_before {
                before = before.trim_end();
            }
            if !before.is_empty() {
                parts.push(Part::Text(taken..taken + before.len()));
            }
            parts.push(Part::Token(token.id));
            taken = taken.max(bytes.end);
            if token.takes_space_after {
                taken = text.len() - text[taken..].trim_start().len();
            }
        }
        if taken < text.len() {
            parts.push(Part::Text(taken..text.len()));
        }
        parts
    }
}
