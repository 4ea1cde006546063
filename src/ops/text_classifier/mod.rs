//! The operators of Android's text classifier, whose Actions models suggest replies in a conversation, and those
//! of MediaPipe's language detector.
//!
//! Those that read strings allocate as they run. Android's still have outputs of static shapes, so that the network
//! after them is planned once.

mod blacklist;
mod conversation;
mod diversify;
mod kmeans;
mod ngram_hash;
mod pieces;
mod projection;
mod ragged;
#[cfg(test)]
mod tests;

pub(crate) use blacklist::{Blacklist, Phrases};
pub(crate) use conversation::{Coding, EncodeConversation};
pub(crate) use diversify::Diversify;
pub(crate) use kmeans::KmeansEmbedding;
pub(crate) use ngram_hash::{Gram, NGramHash};
pub(crate) use pieces::{PieceModel, TokenizePieces, Vocabulary};
pub(crate) use projection::{StringProjection, Tokenizer};
pub(crate) use ragged::{Partition, RaggedRange, RaggedToDense};

use crate::error::Result;
use crate::graph::{Inferred, Operands, Prepare, Prepared};
use crate::ops::quantized::Affine;
use crate::tensor::{DType, Shape, cast_mut, try_filled};

/// The most bytes that UTF-8 gives a character.
const LONGEST_CHARACTER: u32 = 4;

/// Fills a row from a text.
type Features = Box<dyn Fn(&[u8], &mut [f32]) -> Result<()> + Send>;

/// The rule of an operator that gives `width` features, as floats or quantised, for each string of its one input.
fn infer_features(cx: &Operands<'_>, width: usize) -> Result<Inferred> {
    cx.expect_arity(1..=1, 1)?;
    let strings = cx.input_of(0, &[DType::String])?;
    feature_quantization(cx)?;
    Ok(Inferred::one(Shape::joined(&[&strings.shape, &[width]])))
}

/// `None` if the features are floats.
fn feature_quantization(cx: &Operands<'_>) -> Result<Option<Affine>> {
    match cx.output(0)? {
        output if output.dtype == DType::U8 => Affine::of_output(output).map(Some),
        _ => cx.expect_output(0, DType::F32).map(|_| None),
    }
}

/// The kernel that goes with [`infer_features`].
fn features_of_strings(cx: &Prepare<'_>, width: usize, features: Features) -> Result<Prepared> {
    let affine = feature_quantization(cx)?;
    let row_bytes = cx.output(0)?.dtype.byte_size(width)?;
    let mut row = try_filled(width, 0.0)?;
    Ok(Prepared::new(move |io| {
        for (text, output) in io.strings(0)?.iter().zip(io.output::<u8>(0).chunks_exact_mut(row_bytes.max(1))) {
            io.host().check_cancelled()?;
            features(text, &mut row)?;
            match affine {
                Some(affine) => output.iter_mut().zip(&row).for_each(|(to, &real)| *to = affine.stored(real) as u8),
                None => cast_mut(output).copy_from_slice(&row),
            }
        }
        Ok(())
    }))
}

/// Cuts text by the lengths that UTF-8's leading bytes state, valid or not, and leaves out an unfinished last character.
fn characters(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = text.first()?.leading_ones().clamp(1, LONGEST_CHARACTER) as usize;
        let (character, rest) = text.split_at_checked(len)?;
        text = rest;
        Some(character)
    })
}

fn decode(character: &[u8]) -> Option<char> {
    str::from_utf8(character).ok()?.chars().next()
}
