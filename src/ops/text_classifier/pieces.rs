//! SentencePiece models in the forms that mobile operators embed.

use std::sync::Arc;

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::sentencepiece::{CharMap, DoubleArray, best_pieces};
use crate::tensor::{DType, Tensor, try_extend, try_push};

/// The longest text, before and after it is normalised. Finding the best pieces takes many times its size.
const MAX_TEXT_BYTES: usize = 4 << 20;

/// What SentencePiece writes for a space.
const SPACE_MARK: &[u8] = "\u{2581}".as_bytes();

pub(crate) enum Vocabulary {
    Trie(Vec<u32>),
    /// Zero-terminated pieces, and where each starts, in sorted order.
    Sorted {
        text: Vec<u8>,
        starts: Vec<u32>,
    },
}

impl Vocabulary {
    /// Calls `found(length, number)` for each piece that `text` starts with.
    fn prefixes(&self, text: &[u8], found: &mut dyn FnMut(usize, u32)) {
        let (pieces, starts) = match self {
            Self::Trie(units) => return DoubleArray(units).prefixes(text, found),
            Self::Sorted { text, starts } => (text, starts),
        };
        let byte = |start: u32, depth: usize| pieces.get(depth.saturating_add(start as usize)).copied().unwrap_or(0);
        // The pieces that agree with the text so far.
        let mut range = 0..starts.len();
        for (depth, &wanted) in text.iter().enumerate() {
            let first = range.start;
            let rest = &starts[range];
            let below = rest.partition_point(|&start| byte(start, depth) < wanted);
            let equal = rest[below..].partition_point(|&start| byte(start, depth) == wanted);
            if equal == 0 || wanted == 0 {
                return;
            }
            range = first + below..first + below + equal;
            if byte(rest[below], depth + 1) == 0 {
                found(depth + 1, range.start as u32);
            }
        }
    }
}

pub(crate) struct PieceModel {
    pub vocabulary: Vocabulary,
    pub scores: Vec<f32>,
    /// What is added to a piece's number to give its code.
    pub offset: i32,
    pub start: i32,
    pub end: i32,
    /// The code and the score of a byte that no piece covers.
    pub unknown: Option<(i32, f32)>,
    /// The two parts of a [`CharMap`].
    pub rules: Vec<u32>,
    pub replacements: Vec<u8>,
    pub prefix_space: bool,
    pub squeeze_spaces: bool,
    pub mark_spaces: bool,
}

impl PieceModel {
    /// Appends the codes of normalised text. A run of unknown bytes gets one code.
    pub(super) fn encode(&self, text: &[u8], codes: &mut Vec<i32>) -> Result<()> {
        const UNKNOWN: u32 = u32::MAX;
        let pieces = best_pieces(text.len(), &mut |start, offer| {
            self.unknown.into_iter().for_each(|(_, score)| offer(1, UNKNOWN, score));
            self.vocabulary.prefixes(&text[start..], &mut |length, id| {
                self.scores.get(id as usize).into_iter().for_each(|&score| offer(length, id, score));
            });
        });
        let mut pieces = pieces.unwrap_or_default();
        pieces.dedup_by(|next, last| next.id == UNKNOWN && last.id == UNKNOWN);
        try_extend(
            codes,
            pieces.iter().map(|piece| match self.unknown {
                Some((code, _)) if piece.id == UNKNOWN => code,
                _ => self.offset.wrapping_add_unsigned(piece.id),
            }),
        )
    }

    /// Normalises as SentencePiece itself does.
    pub(super) fn normalize(&self, text: &[u8]) -> Result<Vec<u8>> {
        let mut text = self.replace(String::from_utf8_lossy(text).as_bytes())?;
        if self.squeeze_spaces {
            text = text.split(|&byte| byte == b' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(&b' ');
        }
        if self.prefix_space && !text.is_empty() {
            text.insert(0, b' ');
        }
        let mut text = self.mark(text, |byte| byte == b' ');
        while self.squeeze_spaces && self.mark_spaces && text.ends_with(SPACE_MARK) {
            text.truncate(text.len() - SPACE_MARK.len());
        }
        Ok(text)
    }

    /// Normalises as the TensorFlow Lite tokeniser does: tabs and line ends are spaces too, and one may lead.
    fn normalize_lightly(&self, text: &[u8]) -> Result<Vec<u8>> {
        let is_space = |byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n');
        let prefix: &[u8] = if self.prefix_space && !text.is_empty() { b" " } else { b"" };
        let mut text = self.replace(&[prefix, text].concat())?;
        if self.squeeze_spaces {
            let runs = text.chunk_by(|&last, &next| is_space(last) && is_space(next));
            text = runs.map(|run| if run.len() > 1 { b' ' } else { run[0] }).collect();
            text.pop_if(|last| is_space(*last));
        }
        Ok(self.mark(text, is_space))
    }

    fn replace(&self, mut text: &[u8]) -> Result<Vec<u8>> {
        let map = CharMap { trie: DoubleArray(&self.rules), replacements: &self.replacements };
        let mut replaced = Vec::new();
        while !text.is_empty() {
            let fits = text.len().max(replaced.len()) <= MAX_TEXT_BYTES;
            ensure!(fits, LimitExceeded, "a text is past the limit of {MAX_TEXT_BYTES} bytes");
            let (length, replacement) = map.longest_match(text).unwrap_or((1, &text[..1]));
            replaced.extend_from_slice(replacement);
            text = &text[length..];
        }
        Ok(replaced)
    }

    fn mark(&self, text: Vec<u8>, is_space: fn(u8) -> bool) -> Vec<u8> {
        if self.mark_spaces { text.split(|&byte| is_space(byte)).collect::<Vec<_>>().join(SPACE_MARK) } else { text }
    }
}

/// Inputs: strings, and whether to add the start code, to add the end code, and to reverse each string's codes.
///
/// Outputs: all the codes, and where each string's begin and end.
pub(crate) struct TokenizePieces(pub Arc<PieceModel>);

impl TokenizePieces {
    /// The positions of the inputs that say whether to add the start code, to add the end code, and to reverse.
    const FLAGS: [usize; 3] = [1, 2, 3];
}

impl Operator for TokenizePieces {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(4..=4, 2)?;
        cx.input_of(0, &[DType::String])?;
        Self::FLAGS.into_iter().try_for_each(|index| cx.input_of(index, &[DType::Bool]).map(drop))?;
        Ok(Inferred::AtRunTime)
    }

    fn prepare(&self, _: &Prepare<'_>) -> Result<Prepared> {
        let model = self.0.clone();
        Ok(Prepared::dynamic(move |io| {
            let [add_start, add_end, reverse] =
                Self::FLAGS.map(|index| io.input::<u8>(index).iter().any(|&set| set != 0));
            let mut codes = Vec::new();
            let mut splits = vec![0];
            for text in io.strings(0)?.iter() {
                io.host().check_cancelled()?;
                let first = codes.len();
                try_extend(&mut codes, add_start.then_some(model.start))?;
                model.encode(&model.normalize_lightly(text)?, &mut codes)?;
                try_extend(&mut codes, add_end.then_some(model.end))?;
                if reverse {
                    codes[first..].reverse();
                }
                try_push(&mut splits, codes.len() as i32)?;
            }
            io.set_output(0, Tensor::from_slice([codes.len()], &codes)?)?;
            io.set_output(1, Tensor::from_slice([splits.len()], &splits)?)
        }))
    }
}
