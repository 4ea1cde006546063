//! SentencePiece model files, of the unigram and the byte-pair kind.

use prost::Message;
use prost::bytes::Bytes;

use super::Allowed;
use super::added::{AddedToken, AddedTokens};
use super::decode::Step;
use super::model::byte_pair::{Merge, merge_all};
use super::model::character_len;
use super::model::unigram::{Scored, UNKNOWN_PENALTY, likeliest};
use super::normalize::{Room, Rules};
use super::vocabulary::Vocabulary;
use crate::error::{Error, Result, ensure, err};
use crate::kernels::sentencepiece::Piece;

/// What stands for a space in the pieces.
const SPACE: &str = "\u{2581}";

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
    #[prost(bytes = "bytes", tag = "1")]
    text: Bytes,
    #[prost(float, tag = "2")]
    score: f32,
    #[prost(int32, optional, tag = "3", default = "1")]
    kind: Option<i32>,
}

const NORMAL: i32 = 1;
const UNKNOWN: i32 = 2;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;

#[derive(Message)]
struct Training {
    #[prost(int32, optional, tag = "3", default = "1")]
    algorithm: Option<i32>,
    #[prost(bool, tag = "24")]
    space_as_suffix: bool,
    #[prost(bool, tag = "35")]
    byte_fallback: bool,
    #[prost(string, optional, tag = "46", default = "<s>")]
    start_piece: Option<String>,
    #[prost(string, optional, tag = "47", default = "</s>")]
    end_piece: Option<String>,
}

const UNIGRAM: i32 = 1;
const BYTE_PAIR: i32 = 2;

#[derive(Message)]
struct Normalizer {
    #[prost(bytes = "vec", tag = "2")]
    rules: Vec<u8>,
    #[prost(bool, optional, tag = "3", default = "true")]
    add_space: Option<bool>,
    #[prost(bool, optional, tag = "4", default = "true")]
    squeeze_spaces: Option<bool>,
    #[prost(bool, optional, tag = "5", default = "true")]
    escape_spaces: Option<bool>,
}

#[derive(Clone, Copy)]
struct Traits {
    score: f32,
    kind: i32,
}

pub(crate) struct SentencePiece {
    pub pieces: Vocabulary,
    /// By id.
    traits: Vec<Traits>,
    /// These are never changed or cut.
    user_defined: AddedTokens,
    training: Training,
    normalizer: Normalizer,
    rules: Rules,
    /// Of the normal pieces, and 0.
    lowest_score: f32,
    highest_score: f32,
    unknown: u32,
}

fn invalid(why: &dyn std::fmt::Display) -> Error {
    err!(InvalidValue, "this is not a SentencePiece model: {why}")
}

impl SentencePiece {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        // The pieces share this one copy.
        let file = ModelFile::decode(Bytes::copy_from_slice(bytes)).map_err(|error| invalid(&error))?;
        let ModelFile { pieces: entries, training, mut normalizer } = file;
        let unknown = entries.iter().position(|entry| entry.kind() == UNKNOWN);
        let unknown = unknown.ok_or_else(|| invalid(&"it has no piece for unknown text"))? as u32;
        let known_kind = matches!(training.algorithm(), UNIGRAM | BYTE_PAIR);
        ensure!(known_kind, Unsupported, "Serin reads unigram and BPE models, not word or character ones");
        let rules = Rules::parse(&std::mem::take(&mut normalizer.rules)).map_err(|error| invalid(&error))?;

        let mut pieces = Vocabulary::default();
        let mut user_defined = Vec::new();
        for (id, entry) in (0..).zip(&entries) {
            let text = String::from_utf8_lossy(&entry.text);
            pieces.insert(&text, id)?;
            if entry.kind() == USER_DEFINED {
                user_defined.push(AddedToken { text: text.into(), id, ..AddedToken::default() });
            }
        }
        let scores = || entries.iter().filter(|entry| entry.kind() == NORMAL).map(|entry| entry.score);
        Ok(Self {
            traits: entries.iter().map(|entry| Traits { score: entry.score, kind: entry.kind() }).collect(),
            user_defined: AddedTokens::new(user_defined),
            lowest_score: scores().fold(0.0, f32::min),
            highest_score: scores().fold(0.0, f32::max),
            pieces,
            training,
            normalizer,
            rules,
            unknown,
        })
    }

    fn kind(&self, id: u32) -> Option<i32> {
        self.traits.get(id as usize).map(|traits| traits.kind)
    }

    pub(super) fn is_special(&self, id: u32) -> bool {
        matches!(self.kind(id), Some(CONTROL | UNKNOWN))
    }

    pub(super) fn is_user_defined(&self, id: u32) -> bool {
        self.kind(id) == Some(USER_DEFINED)
    }

    pub(super) fn start_token(&self) -> Option<u32> {
        self.pieces.id(self.training.start_piece()).filter(|&id| self.kind(id) == Some(CONTROL))
    }

    pub(super) fn end_token(&self) -> Option<u32> {
        self.pieces.id(self.training.end_piece()).filter(|&id| self.kind(id) == Some(CONTROL))
    }

    pub(super) fn decoder(&self) -> Vec<Step> {
        let mut steps = vec![Step::Replace { from: SPACE.into(), to: " ".into() }];
        if self.normalizer.add_space() || self.normalizer.squeeze_spaces() {
            steps.push(Step::DropAddedSpace { repeats: self.normalizer.squeeze_spaces() });
        }
        if self.training.byte_fallback {
            steps.push(Step::ByteFallback);
        }
        steps
    }

    /// Appends the ids of plain text: the spelling of a control piece is not that piece.
    pub fn encode(&self, text: &str, allowed: Allowed<'_>, ids: &mut Vec<u32>) -> Result<()> {
        let text = self.normalize(text, allowed)?;
        let is_unigram = self.training.algorithm() == UNIGRAM;
        let pieces = if is_unigram { self.likeliest(&text, allowed) } else { self.merged(&text, allowed) };
        let mut previous = None;
        for Piece { id, bytes } in pieces {
            if id == self.unknown && self.training.byte_fallback {
                ids.extend(text[bytes].iter().map(|&byte| self.pieces.byte_id(byte).unwrap_or(id)));
            } else if id != self.unknown || previous != Some(id) {
                ids.push(id);
            }
            previous = Some(id);
        }
        Ok(())
    }

    /// The piece that spells this text, unless it is a control piece or the like.
    fn find(&self, text: &[u8], allowed: Allowed<'_>) -> Option<Scored<f32>> {
        let id = self.pieces.id(text)?;
        let Traits { score, kind } = self.traits[id as usize];
        (matches!(kind, NORMAL | USER_DEFINED) && allowed(id)).then_some(Scored { id, score })
    }

    fn user_defined_len(&self, text: &[u8], allowed: Allowed<'_>) -> Option<usize> {
        self.user_defined.longest_at(text, allowed).map(|token| token.text.len())
    }

    fn normalize(&self, text: &str, allowed: Allowed<'_>) -> Result<Vec<u8>> {
        let options = &self.normalizer;
        let space = if options.escape_spaces() { SPACE } else { " " }.as_bytes();
        let room = Room::for_text(text);
        let mut text = text.as_bytes();
        let mut result = Vec::new();
        let mut after_space = true;
        while !text.is_empty() {
            let kept = |len: usize| (len, &text[..len]);
            let user_defined = self.user_defined_len(text, allowed).map(kept);
            let replaced = user_defined.or_else(|| self.rules.char_map().longest_match(text));
            let (len, replacement) = replaced.unwrap_or_else(|| kept(character_len(text)));
            for &byte in replacement {
                match byte {
                    b' ' if after_space && options.squeeze_spaces() => {}
                    b' ' => result.extend(space),
                    _ => result.push(byte),
                }
                after_space = byte == b' ';
            }
            room.check(result.len())?;
            text = &text[len..];
        }
        while options.squeeze_spaces() && result.ends_with(space) {
            result.truncate(result.len() - space.len());
        }
        Ok(match options.add_space() && !result.is_empty() {
            true if self.training.space_as_suffix => [&result, space].concat(),
            true => [space, &result].concat(),
            false => result,
        })
    }

    fn likeliest(&self, text: &[u8], allowed: Allowed<'_>) -> Vec<Piece> {
        const USER_PIECE_PENALTY: f32 = 0.1;
        let unknown = Scored { id: self.unknown, score: self.lowest_score - UNKNOWN_PENALTY };
        likeliest(text, self.pieces.longest_piece(), unknown, &|text| {
            let mut piece = self.find(text, allowed)?;
            if self.is_user_defined(piece.id) {
                // Such a piece beats any run of normal ones.
                piece.score = text.len() as f32 * self.highest_score - USER_PIECE_PENALTY;
            }
            Some(piece)
        })
    }

    fn merged(&self, text: &[u8], allowed: Allowed<'_>) -> Vec<Piece> {
        let mut pieces = Vec::new();
        let mut start = 0;
        while start < text.len() {
            let rest = &text[start..];
            let len = self.user_defined_len(rest, allowed).unwrap_or_else(|| character_len(rest));
            let id = self.find(&rest[..len], allowed).map_or(self.unknown, |piece| piece.id);
            pieces.push(Piece { id, bytes: start..start + len });
            start += len;
        }
        merge_all(&mut pieces, &|left, right| {
            if self.is_user_defined(left.id) || self.is_user_defined(right.id) {
                return None;
            }
            let joined = self.find(&text[left.bytes.start..right.bytes.end], allowed)?;
            Some(Merge { rank: rank_of(joined.score), id: joined.id })
        });
        pieces
    }
}

/// An integer that falls as the score rises.
fn rank_of(score: f32) -> u32 {
    const RANK_OF_ZERO: u32 = 1 << 31;
    let magnitude = score.abs().to_bits();
    if score < 0.0 { RANK_OF_ZERO + magnitude } else { RANK_OF_ZERO - magnitude }
}
