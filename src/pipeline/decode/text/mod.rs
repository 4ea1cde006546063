//! Text to token ids.

mod tokenizer;
mod wordpiece;

use tokenizer::Tokenizer;

use super::{Companion, Decoded, Decoder, Forms, Setup, Workspace, bytes_of};
use crate::error::{Result, ensure, err};
use crate::pipeline::description::text_of;
use crate::pipeline::ports::TensorKey;
use crate::pipeline::spec::Spec;
use crate::pipeline::{Input, tensors};
use crate::tensor::{DType, Tensor, try_filled};
use crate::text::MAX_TEXT;

pub(super) const KEYS: &[&str] = &[
    "tokenizer",
    "vocabulary",
    "pattern",
    "lowercase",
    "start",
    "end",
    "pad",
    "unknown",
    "max_tokens",
    "mask_tensor",
    "segments_tensor",
];

const MASK: &str = "_mask";
const SEGMENTS: &str = "_segments";

struct TextDecoder {
    tokenizer: Tokenizer,
    dtype: DType,
    /// The length that the ids are padded to, unless the model takes any.
    padded_len: Option<usize>,
    max_tokens: usize,
    companions: Vec<Companion>,
    companion_dtypes: Vec<DType>,
}

pub(super) fn build(setup: &Setup<'_>) -> Result<Box<dyn Decoder>> {
    let Setup { fields, context, wanted, .. } = *setup;
    let dtype = wanted.dtype;
    ensure!(dtype.size() > 0, TypeMismatch, "the model takes {dtype}, not token ids; its input needs no 'type'");
    ensure!(
        !context.feeds_model || wanted.long_axes().len() <= 1,
        ShapeMismatch,
        "{wanted} is a grid, not a list of token ids; if it does take them in rows, give the input a flat 'shape'"
    );
    let mut companions = Vec::new();
    for (key, ending) in [("mask_tensor", MASK), ("segments_tensor", SEGMENTS)] {
        if let Some(key) = TensorKey::read(fields, key)? {
            companions.push(Companion { ending, input: key.find(context.ports)? });
        }
    }
    let padded_len = wanted.item_size();
    let asked_for = fields.count("max_tokens", 1..=MAX_TEXT)?;
    let max_tokens = asked_for.into_iter().chain(padded_len).min().unwrap_or(usize::MAX);
    ensure!(max_tokens > 0, ShapeMismatch, "{wanted} has no room for a token");
    Ok(Box::new(TextDecoder {
        tokenizer: Tokenizer::new(fields, context.files)?,
        companion_dtypes: companions.iter().map(|companion| context.ports[companion.input].spec.dtype).collect(),
        companions,
        dtype,
        padded_len,
        max_tokens,
    }))
}

impl Decoder for TextDecoder {
    fn forms(&self) -> Forms {
        Forms::from_bytes(Spec::new(self.dtype, &[self.padded_len.map_or(Spec::FREE, |len| len as i64)]))
    }

    fn decode(&self, input: Input<'_>, _: &mut Workspace) -> Result<Decoded> {
        let bytes = bytes_of(input).ok_or_else(|| err!(TypeMismatch, "wants a text, got {input:?}"))?;
        let size = bytes.len();
        ensure!(size <= MAX_TEXT, LimitExceeded, "the text has {size} bytes, past the limit of {MAX_TEXT}");
        let ids = self.tokenizer.encode(text_of(bytes)?, self.max_tokens)?;
        let len = self.padded_len.unwrap_or(ids.len());
        let tensor = |dtype: DType, token: &dyn Fn(u32) -> u32, padding: u32| {
            let mut values = try_filled(len, i64::from(padding))?;
            values.iter_mut().zip(&ids).for_each(|(value, &id)| *value = token(id).into());
            tensors::convert(Tensor::from_slice([len], &values)?, dtype, None)
        };
        let mut tensors = vec![tensor(self.dtype, &|id| id, self.tokenizer.pad)?];
        for (companion, &dtype) in self.companions.iter().zip(&self.companion_dtypes) {
            // Every token is in the mask, and in segment 0.
            let value = u32::from(companion.ending == MASK);
            tensors.push(tensor(dtype, &|_| value, 0)?);
        }
        Ok(Decoded { tensors, geometry: None, token_count: Some(ids.len()) })
    }

    fn companions(&self) -> &[Companion] {
        &self.companions
    }
}
