//! Features of a text that need no vocabulary: a locality-sensitive hash of its skip-grams.

use std::borrow::Cow;
use std::collections::BTreeMap;

use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};

use super::{characters, decode, features_of_strings, infer_features};
use crate::error::Result;
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::farmhash::fingerprint64;
use crate::ops::skip_gram::SkipGram;

/// What a feature's sum is divided by before its tanh.
const SUM_SCALE: f64 = (1u64 << 31) as f64;

/// The most characters in a unit whose repeats are shortened.
const LONGEST_PERIOD: usize = 3;

/// A unit that comes more often than this in a row is cut to this many.
const KEPT_REPEATS: usize = 2;

/// Gives each string one feature for each seed.
#[derive(Clone)]
pub(crate) struct StringProjection {
    pub tokenizer: Tokenizer,
    pub grams: SkipGram,
    pub seeds: Vec<f32>,
    /// Whether a feature is only the sign of its sum, as zero or one.
    pub binary: bool,
}

impl Operator for StringProjection {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        infer_features(cx, self.seeds.len())
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let projection = self.clone();
        features_of_strings(cx, self.seeds.len(), Box::new(move |text, row| projection.project(text, row)))
    }
}

impl StringProjection {
    fn project(&self, text: &[u8], features: &mut [f32]) -> Result<()> {
        let text = self.tokenizer.normalize(text);
        let tokens = self.tokenizer.tokens(&text);
        let words = [&b"<S>"[..]].into_iter().chain(tokens.iter().map(AsRef::as_ref)).chain([&b"<E>"[..]]);
        // Each distinct gram counts once, weighted by its size.
        let mut weights = BTreeMap::new();
        self.grams.for_each(&words.collect::<Vec<_>>(), &mut |gram, size| {
            if !matches!(gram, b"<S>" | b"<E>" | b"<S> <E>") {
                weights.insert(fingerprint64(gram), size as f64);
            }
            Ok(())
        })?;
        for (feature, seed) in features.iter_mut().zip(&self.seeds) {
            let hash = |gram: u64| fingerprint64(&(gram << 32 | u64::from(seed.to_bits())).to_le_bytes()) as i64;
            let sum: f64 = weights.iter().map(|(&gram, weight)| weight * hash(gram) as f64).sum();
            *feature = if self.binary { f32::from(sum > 0.0) } else { libm::tanh(sum / SUM_SCALE) as f32 };
        }
        Ok(())
    }
}

/// How a text is cut into the words of its grams.
#[derive(Clone)]
pub(crate) struct Tokenizer {
    /// The rest of a text is ignored.
    pub max_bytes: usize,
    /// Whether `sooooo` becomes `soo`, and `hahaha` becomes `haha`.
    pub shorten_repeats: bool,
    /// Bytes that are set apart as words.
    pub separators: Vec<u8>,
    pub by_character: bool,
    pub lower_case: bool,
    /// Whether a word loses the punctuation at its end, unless it is nothing else.
    pub trim_punctuation: bool,
}

impl Tokenizer {
    pub(super) fn normalize(&self, text: &[u8]) -> Vec<u8> {
        let mut text = text[..text.len().min(self.max_bytes)].to_vec();
        if self.shorten_repeats {
            text = (1..=LONGEST_PERIOD).fold(text, shorten_repeats);
        }
        let mut spaced = Vec::with_capacity(text.len());
        for (index, &byte) in text.iter().enumerate() {
            let separates = byte != b' ' && self.separators.contains(&byte);
            spaced.extend((separates && spaced.last().is_some_and(|&last| last != b' ')).then_some(b' '));
            spaced.push(byte);
            // An apostrophe stays with what follows it.
            let before_word = byte != b'\'' && text.get(index + 1).is_some_and(|&next| next != b' ');
            spaced.extend((separates && before_word).then_some(b' '));
        }
        spaced
    }

    pub(super) fn tokens<'a>(&self, text: &'a [u8]) -> Vec<Cow<'a, [u8]>> {
        let fold = |token: &'a [u8]| {
            let last = token.iter().rposition(|byte| !(self.trim_punctuation && byte.is_ascii_punctuation()));
            last.filter(|_| self.lower_case).map_or(token.into(), |last| token[..=last].to_ascii_lowercase().into())
        };
        if self.by_character {
            return characters(text).take(self.max_bytes).map(fold).collect();
        }
        let words = text[..text.len().min(self.max_bytes)].split(|&byte| byte == b' ');
        words.filter(|word| !word.is_empty()).map(fold).collect()
    }
}

/// Cuts three or more repeats of `period` characters to two, unless they hold a space or start with a digit.
fn shorten_repeats(text: Vec<u8>, period: usize) -> Vec<u8> {
    if text.len() < (KEPT_REPEATS + 1) * period {
        return text;
    }
    let all: Vec<&[u8]> = characters(&text).collect();
    let is_digit = |digit: char| digit.general_category() == GeneralCategory::DecimalNumber;
    let mut rest = &all[..];
    let mut shortened = Vec::new();
    while !rest.is_empty() {
        let unit =
            rest.get(..period).filter(|unit| !unit.contains(&&b" "[..]) && !decode(unit[0]).is_some_and(is_digit));
        let repeats = rest.chunks_exact(period).take_while(|&next| Some(next) == unit).count();
        let (kept, used) = if repeats > KEPT_REPEATS { (KEPT_REPEATS * period, repeats * period) } else { (1, 1) };
        shortened.extend(rest[..kept].iter().copied().flatten());
        rest = &rest[used..];
    }
    shortened
}
