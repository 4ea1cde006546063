//! The three ways to cut a word into pieces.

pub(super) mod byte_pair;
pub(super) mod unigram;
mod wordpiece;

use byte_pair::BytePair;
use unigram::Unigram;
pub(crate) use wordpiece::WordPiece;

use super::Allowed;
use super::vocabulary::Vocabulary;
use crate::error::Result;

pub(super) enum Model {
    BytePair(BytePair),
    Unigram(Unigram),
    WordPiece(WordPiece),
}

impl Model {
    pub fn encode(&self, word: &str, pieces: &Vocabulary, allowed: Allowed<'_>, ids: &mut Vec<u32>) -> Result<()> {
        match self {
            Self::BytePair(model) => model.encode(word, pieces, allowed, ids),
            Self::Unigram(model) => model.encode(word, pieces, allowed, ids)?,
            Self::WordPiece(model) => model.encode(word, pieces, allowed, ids),
        }
        Ok(())
    }
}

/// The pieces that spell `text` byte by byte, if the vocabulary has them all.
fn byte_ids(text: &[u8], pieces: &Vocabulary) -> Option<Vec<u32>> {
    text.iter().map(|&byte| pieces.byte_id(byte)).collect()
}

/// The bytes in the first character of a text that is not empty.
pub(super) fn character_len(text: &[u8]) -> usize {
    (text[0].leading_ones() as usize).clamp(1, text.len())
}
