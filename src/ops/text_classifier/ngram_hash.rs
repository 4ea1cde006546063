//! The ids of a text's runs of characters, for MediaPipe's language detector.

use unicode_properties::{GeneralCategoryGroup, UnicodeGeneralCategory};

use super::LONGEST_CHARACTER;
use crate::error::{Result, ensure, err};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::{DType, Tensor, TensorType, cast_mut, make_room, try_push};

/// The tokens before and after a text, and the one that stands for each character that is no letter.
const START: char = '^';
const END: char = '$';
const GAP: char = ' ';

/// Hashes the run of characters that starts at each token of the first string. Gives `[1, grams, tokens]`.
#[derive(Clone)]
pub(crate) struct NGramHash {
    pub grams: Vec<Gram>,
    pub seed: u64,
    /// This counts the start and the end. The rest of a text is ignored.
    pub max_tokens: usize,
    pub lower_case: bool,
}

/// One row of ids.
#[derive(Clone, Copy)]
pub(crate) struct Gram {
    /// The tokens in a run, unless the text ends first.
    pub len: usize,
    /// The ids go from 1 to this, since 0 is padding.
    pub ids: usize,
}

impl Operator for NGramHash {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        cx.input_of(0, &[DType::String])?;
        cx.expect_output(0, DType::I32)?;
        ensure!(!self.grams.is_empty(), InvalidModel, "'ngram_lengths' is empty");
        ensure!(self.grams.iter().all(|gram| gram.ids > 0), InvalidModel, "'vocab_sizes' has a zero");
        ensure!(self.max_tokens > 0, InvalidModel, "'max_splits' is zero");
        Ok(Inferred::AtRunTime)
    }

    fn prepare(&self, _: &Prepare<'_>) -> Result<Prepared> {
        let op = self.clone();
        Ok(Prepared::dynamic(move |io| {
            let text = io.strings(0)?.iter().next().ok_or_else(|| err!(ShapeMismatch, "wants a string"))?;
            let tokens = op.tokens(text)?;
            let count = tokens.bounds.len() - 1;
            let mut ids = Tensor::zeros(TensorType::new(DType::I32, [1, op.grams.len(), count]))?;
            for (gram, row) in op.grams.iter().zip(cast_mut::<i32>(ids.bytes.make_mut()?).chunks_exact_mut(count)) {
                for (first, id) in row.iter_mut().enumerate() {
                    io.host().check_cancelled()?;
                    let run = &tokens.text[tokens.bounds[first]..tokens.bounds[count.min(first + gram.len)]];
                    *id = (murmur64a(run, op.seed) % gram.ids as u64) as i32 + 1;
                }
            }
            io.set_output(0, ids)
        }))
    }
}

struct Tokens {
    text: Vec<u8>,
    /// Where each token starts in the text, and where the last ends.
    bounds: Vec<usize>,
}

impl NGramHash {
    fn tokens(&self, text: &[u8]) -> Result<Tokens> {
        let most_characters = self.max_tokens.saturating_sub([START, END].len());
        let letters = characters(text).take(most_characters).map(|character| match character {
            _ if character.general_category_group() != GeneralCategoryGroup::Letter => GAP,
            // The first is the whole of the simple mapping: `İ` becomes `i`.
            _ if self.lower_case => character.to_lowercase().next().unwrap_or(character),
            _ => character,
        });

        let mut tokens = Tokens { text: Vec::new(), bounds: vec![0] };
        for token in [START].into_iter().chain(letters).chain([END]) {
            make_room(&mut tokens.text, token.len_utf8())?;
            tokens.text.extend_from_slice(token.encode_utf8(&mut [0; LONGEST_CHARACTER as usize]).as_bytes());
            try_push(&mut tokens.bounds, tokens.text.len())?;
        }
        Ok(tokens)
    }
}

/// Each byte that is not UTF-8 is one character, except that an unfinished last character is left out.
fn characters(text: &[u8]) -> impl Iterator<Item = char> {
    let mut rest = text.len();
    text.utf8_chunks().flat_map(move |chunk| {
        rest -= chunk.valid().len() + chunk.invalid().len();
        let invalid = if rest == 0 { 0 } else { chunk.invalid().len() };
        chunk.valid().chars().chain(std::iter::repeat_n(char::REPLACEMENT_CHARACTER, invalid))
    })
}

/// Austin Appleby's MurmurHash64A.
fn murmur64a(bytes: &[u8], seed: u64) -> u64 {
    const FACTOR: u64 = 0xc6a4_a793_5bd1_e995;
    const SHIFT: u32 = 47;
    let times = |value: u64| value.wrapping_mul(FACTOR);
    let folded = |value: u64| value ^ value >> SHIFT;

    let (words, tail) = bytes.as_chunks();
    let words = words.iter().map(|&word| times(folded(times(u64::from_le_bytes(word)))));
    let tail = (!tail.is_empty()).then(|| tail.iter().rfold(0, |word, &byte| word << u8::BITS | u64::from(byte)));
    let hash = words.chain(tail).fold(seed ^ times(bytes.len() as u64), |hash, word| times(hash ^ word));
    folded(times(folded(hash)))
}
