//! BERT's model, which takes the longest known piece again and again.

use crate::text::Allowed;
use crate::text::vocabulary::Vocabulary;

pub(crate) struct WordPiece {
    pub unknown: u32,
    /// What starts each piece of a word but the first.
    pub prefix: String,
    /// A word of more characters is unknown.
    pub longest_word: usize,
}

impl WordPiece {
    /// With BERT's own settings.
    pub fn new(unknown: u32) -> Self {
        Self { unknown, prefix: "##".into(), longest_word: 100 }
    }

    pub fn encode(&self, word: &str, pieces: &Vocabulary, allowed: Allowed<'_>, ids: &mut Vec<u32>) {
        if word.chars().count() > self.longest_word {
            return ids.push(self.unknown);
        }
        let first = ids.len();
        let mut rest = word.as_bytes();
        while !rest.is_empty() {
            let prefix = if ids.len() > first { self.prefix.as_bytes() } else { b"" };
            let most = rest.len().min(pieces.longest_piece());
            let longest = [prefix, &rest[..most]].concat();
            // A length that ends within a character spells no piece.
            let id_of = |len: usize| pieces.id(&longest[..prefix.len() + len]).filter(|&id| allowed(id));
            let Some((len, id)) = (1..=most).rev().find_map(|len| Some((len, id_of(len)?))) else {
                ids.truncate(first);
                return ids.push(self.unknown);
            };
            ids.push(id);
            rest = &rest[len..];
        }
    }
}
