//! SentencePiece model files, of the unigram and the byte-pair kind.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use prost::Message;

use crate::error::{Result, ensure, err};
use crate::kernels::sentencepiece::{CharMap, DoubleArray, Piece, best_pieces};

/// What stands for a space in the pieces.
const SPACE: &[u8] = "\u{2581}".as_bytes();

#[derive(Message)]
struct ModelFile {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<Entry>,
    #[prost(message, required, tag = "2")]
    training: Training,
    #[prost(message, required, tag = "3")]
    normalizer: Normalizer,
}

#[derive(Message)]
struct Entry {
    #[prost(bytes = "vec", tag = "1")]
    text: Vec<u8>,
    #[prost(float, tag = "2")]
    score: f32,
    #[prost(int32, optional, tag = "3", default = "1")]
    kind: Option<i32>,
}

const NORMAL: i32 = 1;
const UNKNOWN: i32 = 2;
const USER_DEFINED: i32 = 4;

#[derive(Message)]
struct Training {
    #[prost(int32, optional, tag = "3", default = "1")]
    algorithm: Option<i32>,
    #[prost(bool, tag = "24")]
    space_as_suffix: bool,
    #[prost(bool, tag = "35")]
    byte_fallback: bool,
}

const UNIGRAM: i32 = 1;
const BYTE_PAIR: i32 = 2;

#[derive(Message)]
struct Normalizer {
    /// The size of a trie, the trie, and the replacements.
    #[prost(bytes = "vec", tag = "2")]
    char_map: Vec<u8>,
    #[prost(bool, optional, tag = "3", default = "true")]
    add_space: Option<bool>,
    #[prost(bool, optional, tag = "4", default = "true")]
    squeeze_spaces: Option<bool>,
    #[prost(bool, optional, tag = "5", default = "true")]
    escape_spaces: Option<bool>,
}

pub(super) struct SentencePiece {
    file: ModelFile,
    ids: HashMap<Vec<u8>, u32>,
    /// In bytes.
    longest_piece: usize,
    longest_user_piece: usize,
    /// Of the normal pieces, and 0.
    lowest_score: f32,
    highest_score: f32,
    unknown: u32,
    trie: Vec<u32>,
}

impl SentencePiece {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        const LONGEST_PIECE: usize = 8000;
        let invalid = |why: &dyn std::fmt::Display| err!(InvalidValue, "this is not a SentencePiece model: {why}");
        let file = ModelFile::decode(bytes).map_err(|error| invalid(&error))?;
        let unknown = file.pieces.iter().position(|entry| entry.kind() == UNKNOWN);
        let unknown = unknown.ok_or_else(|| invalid(&"it has no piece for unknown text"))? as u32;
        let known_kind = matches!(file.training.algorithm(), UNIGRAM | BYTE_PAIR);
        ensure!(known_kind, Unsupported, "Serin reads unigram and BPE models, not word or character ones");
        let trie = match file.normalizer.char_map.split_first_chunk() {
            Some((&size, rest)) => {
                rest.get(..u32::from_le_bytes(size) as usize).ok_or_else(|| invalid(&"its rules are cut short"))?
            }
            None => &[],
        };
        let of_kind = |kind| file.pieces.iter().filter(move |entry| entry.kind() == kind);
        let [normal, user] =
            [NORMAL, USER_DEFINED].map(|kind| of_kind(kind).map(|entry| entry.text.len()).max().unwrap_or(0));
        ensure!(normal.max(user) <= LONGEST_PIECE, LimitExceeded, "a piece is longer than {LONGEST_PIECE} bytes");
        let scores = || of_kind(NORMAL).map(|entry| entry.score);
        Ok(Self {
            ids: file.pieces.iter().map(|entry| entry.text.clone()).zip(0..).collect(),
            longest_piece: normal.max(user),
            longest_user_piece: user,
            lowest_score: scores().fold(0.0, f32::min),
            highest_score: scores().fold(0.0, f32::max),
            trie: trie.as_chunks().0.iter().map(|&unit| u32::from_le_bytes(unit)).collect(),
            unknown,
            file,
        })
    }

    pub fn id(&self, piece: &str) -> Option<u32> {
        self.ids.get(piece.as_bytes()).copied()
    }

    pub fn encode(&self, text: &str, ids: &mut Vec<u32>) {
        let text = self.normalize(text.as_bytes());
        let pieces = if self.file.training.algorithm() == UNIGRAM { self.likeliest(&text) } else { self.merged(&text) };
        let mut previous = None;
        for Piece { id, bytes } in pieces {
            if id == self.unknown && self.file.training.byte_fallback {
                ids.extend(text[bytes].iter().map(|byte| self.id(&format!("<0x{byte:02X}>")).unwrap_or(id)));
            } else if id != self.unknown || previous != Some(id) {
                ids.push(id);
            }
            previous = Some(id);
        }
    }

    /// The piece that spells this text, unless it is a control symbol or the like.
    fn find(&self, text: &[u8]) -> Option<(u32, &Entry)> {
        let id = *self.ids.get(text)?;
        Some((id, &self.file.pieces[id as usize])).filter(|(_, entry)| matches!(entry.kind(), NORMAL | USER_DEFINED))
    }

    /// The length of the longest piece of the user's that `text` starts with. Those are never changed or cut.
    fn user_defined(&self, text: &[u8]) -> Option<usize> {
        (1..=self.longest_user_piece.min(text.len()))
            .rfind(|&len| self.find(&text[..len]).is_some_and(|(_, entry)| entry.kind() == USER_DEFINED))
    }

    fn normalize(&self, mut text: &[u8]) -> Vec<u8> {
        let options = &self.file.normalizer;
        let replacements = options.char_map.get(size_of::<u32>() * (1 + self.trie.len())..).unwrap_or_default();
        let rules = CharMap { trie: DoubleArray(&self.trie), replacements };
        let space = if options.escape_spaces() { SPACE } else { b" " };
        let mut result = Vec::new();
        let mut after_space = true;
        while !text.is_empty() {
            let kept = |len: usize| (len, &text[..len]);
            let replaced = self.user_defined(text).map(kept).or_else(|| rules.longest_match(text));
            let (len, replacement) = replaced.unwrap_or_else(|| kept(character_len(text)));
            for &byte in replacement {
                match byte {
                    b' ' if after_space && options.squeeze_spaces() => {}
                    b' ' => result.extend(space),
                    _ => result.push(byte),
                }
                after_space = byte == b' ';
            }
            text = &text[len..];
        }
        while options.squeeze_spaces() && result.ends_with(space) {
            result.truncate(result.len() - space.len());
        }
        match options.add_space() && !result.is_empty() {
            true if self.file.training.space_as_suffix => [&result, space].concat(),
            true => [space, &result].concat(),
            false => result,
        }
    }

    fn likeliest(&self, text: &[u8]) -> Vec<Piece> {
        const UNKNOWN_PENALTY: f32 = 10.0;
        const USER_PIECE_PENALTY: f32 = 0.1;
        let pieces = best_pieces(text.len(), &mut |start, offer| {
            let rest = &text[start..];
            let mut len = 0;
            if self.find(&rest[..character_len(rest)]).is_none() {
                offer(character_len(rest), self.unknown, self.lowest_score - UNKNOWN_PENALTY);
            }
            while len < rest.len().min(self.longest_piece) {
                len += character_len(&rest[len..]);
                if let Some((id, entry)) = self.find(&rest[..len]) {
                    // The user's pieces are scored so that they beat any run of normal ones.
                    let user_score = len as f32 * self.highest_score - USER_PIECE_PENALTY;
                    offer(len, id, if entry.kind() == NORMAL { entry.score } else { user_score });
                }
            }
        });
        pieces.unwrap_or_default()
    }

    /// Starts from characters, and joins the neighbours whose union scores highest until none can be joined.
    fn merged(&self, text: &[u8]) -> Vec<Piece> {
        /// Kept at the position of its first byte. A symbol that was joined to the one before it has no end.
        #[derive(Clone, Copy, Default)]
        struct Symbol {
            previous: usize,
            end: usize,
            is_fixed: bool,
        }
        let mut symbols = vec![Symbol::default(); text.len() + 1];
        let mut candidates = BinaryHeap::new();
        let propose = |symbols: &[Symbol], candidates: &mut BinaryHeap<_>, left: usize, right: usize| {
            let end = symbols[right].end;
            if left < right && right < end && !symbols[left].is_fixed && !symbols[right].is_fixed {
                // An integer in the order of the score, which a heap can sort.
                let rank = |score: f32| {
                    if score < 0.0 { -i64::from((-score).to_bits()) } else { i64::from(score.abs().to_bits()) }
                };
                candidates.extend(
                    self.find(&text[left..end]).map(|(_, entry)| (rank(entry.score), Reverse(left), right, end)),
                );
            }
        };
        let mut previous = 0;
        let mut start = 0;
        while start < text.len() {
            let fixed = self.user_defined(&text[start..]);
            let end = start + fixed.unwrap_or_else(|| character_len(&text[start..]));
            symbols[start] = Symbol { previous, end, is_fixed: fixed.is_some() };
            propose(&symbols, &mut candidates, previous, start);
            previous = start;
            start = end;
        }
        while let Some((_, Reverse(left), right, end)) = candidates.pop() {
            if symbols[left].end == right && symbols[right].end == end {
                symbols[left].end = end;
                symbols[right].end = 0;
                symbols[end].previous = left;
                propose(&symbols, &mut candidates, symbols[left].previous, left);
                propose(&symbols, &mut candidates, left, end);
            }
        }
        let runs =
            symbols.iter().enumerate().map(|(start, symbol)| start..symbol.end).filter(|bytes| !bytes.is_empty());
        runs.map(|bytes| Piece { id: self.find(&text[bytes.clone()]).map_or(self.unknown, |(id, _)| id), bytes })
            .collect()
    }
}

/// The bytes in the first character of a text that is not empty.
fn character_len(text: &[u8]) -> usize {
    (text[0].leading_ones() as usize).clamp(1, text.len())
}
