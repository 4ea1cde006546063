//! The unigram model, which takes the pieces whose scores have the highest sum.

use std::ops::Add;

use super::{byte_ids, character_len};
use crate::error::{Result, err};
use crate::kernels::sentencepiece::{Piece, best_pieces};
use crate::text::Allowed;
use crate::text::vocabulary::Vocabulary;

/// How far an unknown character scores below the least likely piece.
pub(crate) const UNKNOWN_PENALTY: f32 = 10.0;

/// Rounding decides between paths of the same pieces, so each format keeps its own type of score.
#[derive(Clone, Copy)]
pub(crate) struct Scored<Score> {
    pub id: u32,
    pub score: Score,
}

/// The best pieces for `text`, among those of up to `longest_piece` bytes that `find` knows.
pub(crate) fn likeliest<Score: Copy + Default + PartialOrd + Add<Output = Score>>(
    text: &[u8],
    longest_piece: usize,
    unknown: Scored<Score>,
    find: &dyn Fn(&[u8]) -> Option<Scored<Score>>,
) -> Vec<Piece> {
    let pieces = best_pieces(text.len(), &mut |start, offer| {
        let rest = &text[start..];
        let mut len = character_len(rest);
        let first = find(&rest[..len]).unwrap_or(unknown);
        offer(len, first.id, first.score);
        while len < rest.len().min(longest_piece) {
            len += character_len(&rest[len..]);
            if let Some(piece) = find(&rest[..len]) {
                offer(len, piece.id, piece.score);
            }
        }
    });
    pieces.unwrap_or_default()
}

/// The model as `tokenizer.json` has it.
pub(crate) struct Unigram {
    /// By id.
    scores: Vec<f64>,
    lowest_score: f64,
    unknown: Option<u32>,
    byte_fallback: bool,
}

impl Unigram {
    pub fn new(scores: Vec<f64>, unknown: Option<u32>, byte_fallback: bool) -> Self {
        Self { lowest_score: scores.iter().copied().fold(f64::INFINITY, f64::min), scores, unknown, byte_fallback }
    }

    pub fn encode(&self, word: &str, pieces: &Vocabulary, allowed: Allowed<'_>, ids: &mut Vec<u32>) -> Result<()> {
        const NO_ID: u32 = u32::MAX;
        let word = word.as_bytes();
        let unknown =
            Scored { id: self.unknown.unwrap_or(NO_ID), score: self.lowest_score - f64::from(UNKNOWN_PENALTY) };
        let find = |text: &[u8]| {
            let id = pieces.id(text).filter(|&id| allowed(id))?;
            Some(Scored { id, score: *self.scores.get(id as usize)? })
        };
        let best = likeliest(word, pieces.longest_piece(), unknown, &find);
        for run in best.chunk_by(|left, right| left.id == unknown.id && right.id == unknown.id) {
            let text = &word[run[0].bytes.start..run[run.len() - 1].bytes.end];
            if run[0].id != unknown.id {
                ids.push(run[0].id);
            } else if let Some(bytes) = self.byte_fallback.then(|| byte_ids(text, pieces)).flatten() {
                ids.extend(bytes);
            } else {
                let lacking =
                    || err!(InvalidValue, "the tokeniser has no token for {:?}", String::from_utf8_lossy(text));
                ids.push(self.unknown.ok_or_else(lacking)?);
            }
        }
        Ok(())
    }
}
