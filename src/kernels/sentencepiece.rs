//! The algorithms behind SentencePiece's unigram models: prefix searches, and the best path through their matches.

use std::ops::{Add, Range};

/// A trie in the double-array layout of Darts-clone. Any units are safe to search.
#[derive(Clone, Copy)]
pub(crate) struct DoubleArray<'a>(pub &'a [u32]);

impl DoubleArray<'_> {
    /// Calls `found(length, value)` for each key that `text` starts with, the shortest first.
    pub fn prefixes(self, text: &[u8], found: &mut dyn FnMut(usize, u32)) {
        const IS_VALUE: u32 = 1 << 31;
        const HAS_VALUE: u32 = 1 << 8;
        const WIDE_OFFSET: u32 = 1 << 9;
        let unit = |at: u32| self.0.get(at as usize).copied();
        let children = |at: u32, unit: u32| at ^ (unit >> 10 << if unit & WIDE_OFFSET == 0 { 0 } else { 8 });

        let Some(mut base) = unit(0).map(|root| children(0, root)) else { return };
        for (index, &byte) in text.iter().enumerate() {
            let at = base ^ u32::from(byte);
            // No key holds a zero byte, and unused units would match one.
            let Some(node) = unit(at).filter(|node| byte != 0 && node & (IS_VALUE | 0xff) == u32::from(byte)) else {
                return;
            };
            base = children(at, node);
            if let Some(leaf) = unit(base).filter(|_| node & HAS_VALUE != 0) {
                found(index + 1, leaf & !IS_VALUE);
            }
        }
    }
}

/// The rules that normalise text: a trie of byte runs, whose values are offsets of zero-terminated replacements.
#[derive(Clone, Copy)]
pub(crate) struct CharMap<'a> {
    pub trie: DoubleArray<'a>,
    pub replacements: &'a [u8],
}

impl<'a> CharMap<'a> {
    /// The length of the longest rule that `text` starts with, and what replaces those bytes.
    pub fn longest_match(self, text: &[u8]) -> Option<(usize, &'a [u8])> {
        let mut longest = None;
        self.trie.prefixes(text, &mut |length, offset| longest = Some((length, offset as usize)));
        let (length, offset) = longest?;
        Some((length, self.replacements.get(offset..)?.split(|&byte| byte == 0).next()?))
    }
}

/// A run of a text's bytes, and its number in the vocabulary.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Piece {
    pub id: u32,
    pub bytes: Range<usize>,
}

/// Takes the length, the id and the score of a piece.
pub(crate) type Offer<'a, Score> = dyn FnMut(usize, u32, Score) + 'a;

/// Cuts `len` bytes into the pieces with the highest total score, if any pieces cover them. Of equals, the first
/// offered wins.
///
/// `pieces_at(start, offer)` offers each piece that can begin at `start`, a piece for unknown text included.
pub(crate) fn best_pieces<Score: Copy + Default + PartialOrd + Add<Output = Score>>(
    len: usize,
    pieces_at: &mut dyn FnMut(usize, &mut Offer<'_, Score>),
) -> Option<Vec<Piece>> {
    #[derive(Clone, Copy)]
    struct Path<Score> {
        score: Score,
        last_start: usize,
        last_id: u32,
    }
    let mut best: Vec<Option<Path<Score>>> = vec![None; len + 1];
    best[0] = Some(Path { score: Score::default(), last_start: 0, last_id: 0 });
    for start in 0..len {
        let Some(before) = best[start] else { continue };
        pieces_at(start, &mut |length, id, score| {
            let score = before.score + score;
            if let Some(end) = best.get_mut(start.saturating_add(length)).filter(|_| length > 0)
                && end.is_none_or(|path| score > path.score)
            {
                *end = Some(Path { score, last_start: start, last_id: id });
            }
        });
    }
    let mut pieces = Vec::new();
    let mut end = len;
    while end > 0 {
        let path = best[end]?;
        pieces.push(Piece { id: path.last_id, bytes: path.last_start..end });
        end = path.last_start;
    }
    pieces.reverse();
    Some(pieces)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_total_beats_the_longest_match() {
        let vocabulary = [("ab", -1.0), ("abc", -1.5), ("cd", -1.0), ("d", -4.0)];
        let ids = |text: &str| {
            let pieces = best_pieces(text.len(), &mut |start, offer| {
                for (id, (piece, score)) in (0..).zip(vocabulary) {
                    if text[start..].starts_with(piece) {
                        offer(piece.len(), id, score);
                    }
                }
            });
            pieces.map(|pieces| pieces.iter().map(|piece| piece.id).collect::<Vec<_>>())
        };
        assert_eq!(ids("abcd"), Some(vec![0, 2]));
        assert_eq!(ids(""), Some(vec![]));
        assert_eq!(ids("abx"), None);
    }

    #[test]
    fn a_double_array_gives_every_prefix() {
        // The keys [1] and [1, 2], with the values 7 and 9.
        let mut units = [0; 16];
        units[0] = 2 << 10;
        units[3] = (3 ^ 4) << 10 | 1 << 8 | 1;
        units[4] = 1 << 31 | 7;
        units[6] = (6 ^ 8) << 10 | 1 << 8 | 2;
        units[8] = 1 << 31 | 9;
        let mut found = Vec::new();
        DoubleArray(&units).prefixes(&[1, 2, 3], &mut |length, value| found.push((length, value)));
        assert_eq!(found, [(1, 7), (2, 9)]);
    }
}
