//! BERT's tokeniser, from a plain list of pieces.

use std::sync::Arc;

use crate::error::Result;
use crate::text::model::WordPiece;
use crate::text::normalize::BertNormalizer;
use crate::text::split::{BERT, split};
use crate::text::vocabulary::Vocabulary;

pub(super) struct Bert {
    pub pieces: Vocabulary,
    pub model: WordPiece,
    /// Whether the vocabulary was made from text in lower case.
    pub is_uncased: bool,
}

pub(super) fn is_uncased(pieces: &[Arc<str>]) -> bool {
    pieces.iter().all(|piece| piece.starts_with(['[', '<']) || !piece.bytes().any(|byte| byte.is_ascii_uppercase()))
}

impl Bert {
    /// Appends ids until the text ends or there are `enough`.
    pub fn encode(&self, text: &str, strips_accents: bool, enough: usize, ids: &mut Vec<u32>) -> Result<()> {
        let normalizer = BertNormalizer { cleans: true, separates_ideographs: true, strips_accents, lowercases: false };
        for chunk in text.split([' ', '\n']) {
            if ids.len() >= enough {
                break;
            }
            split(&BERT, &normalizer.apply(chunk), true, &mut |word| {
                if ids.len() < enough {
                    self.model.encode(word, &self.pieces, &|_| true, ids);
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
