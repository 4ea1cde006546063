//! Text to token ids.

mod sentencepiece;
mod tokenizer;
mod wordpiece;

use tokenizer::Tokenizer;

use super::{Decoded, Decoder, Setup, Workspace, bytes_of};
use crate::error::{Result, ensure, err};
use crate::pipeline::description::text_of;
use crate::pipeline::ports::TensorKey;
use crate::pipeline::spec::Spec;
use crate::pipeline::{Input, tensors};
use crate::tensor::{DType, Tensor, try_filled};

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

/// The longest text, in bytes.
const MAX_TEXT: usize = 1 << 24;
const MASK: &str = "_mask";

struct TextDecoder {
    tokenizer: Tokenizer,
    /// The length that the ids are padded to, unless the model takes any.
    len: Option<usize>,
    most: usize,
    companions: Vec<(&'static str, Option<usize>)>,
    /// Of the ids, then of each companion.
    dtypes: Vec<DType>,
}

pub(super) fn build(setup: &Setup<'_>) -> Result<Box<dyn Decoder>> {
    let (fields, ports) = (setup.fields, setup.context.ports);
    let (mut companions, mut dtypes) = (Vec::new(), vec![setup.wanted.dtype]);
    ensure!(
        dtypes[0].size() > 0,
        TypeMismatch,
        "the model takes {}, not token ids; its input needs no 'type'",
        dtypes[0]
    );
    for (key, ending) in [("mask_tensor", MASK), ("segments_tensor", "_segments")] {
        if let Some(input) = TensorKey::read(fields, key)?.map(|key| key.find(ports)).transpose()? {
            companions.push((ending, Some(input)));
            dtypes.push(ports[input].spec.dtype);
        }
    }
    let len = setup.wanted.item_size();
    let most = fields.count("max_tokens", 1..=MAX_TEXT)?.unwrap_or(usize::MAX).min(len.unwrap_or(usize::MAX));
    ensure!(most > 0, ShapeMismatch, "{} has no room for a token", setup.wanted);
    Ok(Box::new(TextDecoder { tokenizer: Tokenizer::new(fields, setup.context.files)?, len, most, companions, dtypes }))
}

impl Decoder for TextDecoder {
    fn forms(&self) -> [Spec; 2] {
        [Spec::new(DType::String, &[]), Spec::new(self.dtypes[0], &[self.len.map_or(Spec::FREE, |len| len as i64)])]
    }

    fn decode(&self, input: Input<'_>, _: &mut Workspace) -> Result<Decoded> {
        let bytes = bytes_of(input).ok_or_else(|| err!(TypeMismatch, "wants a text, got {input:?}"))?;
        ensure!(
            bytes.len() <= MAX_TEXT,
            LimitExceeded,
            "the text has {} bytes, past the limit of {MAX_TEXT}",
            bytes.len()
        );
        let ids = self.tokenizer.encode(text_of(bytes)?, self.most);
        let len = self.len.unwrap_or(ids.len());
        let tensor = |dtype: DType, token: &dyn Fn(u32) -> u32, padding: u32| {
            let mut values = try_filled(len, i64::from(padding))?;
            values.iter_mut().zip(&ids).for_each(|(value, &id)| *value = token(id).into());
            tensors::convert(Tensor::from_slice([len], &values)?, dtype, None)
        };
        let mut tensors = vec![tensor(self.dtypes[0], &|id| id, self.tokenizer.pad)?];
        for (&(ending, _), &dtype) in self.companions.iter().zip(&self.dtypes[1..]) {
            tensors.push(tensor(dtype, &|_| u32::from(ending == MASK), 0)?);
        }
        Ok(Decoded { tensors, geometry: None })
    }

    fn companions(&self) -> &[(&'static str, Option<usize>)] {
        &self.companions
    }
}
