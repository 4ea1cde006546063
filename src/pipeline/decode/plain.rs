//! The decoders of plain tensors and of class labels.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Decoded, Decoder, Setup, Workspace, bytes_of, serialized};
use crate::error::{Result, bail, ensure, err};
use crate::pipeline::description::{missing, text_of};
use crate::pipeline::spec::Spec;
use crate::pipeline::{Input, tensors};
use crate::tensor::{Bytes, DType, Quantization, Shape, Tensor, TensorType};

struct TensorDecoder {
    spec: Spec,
    quantization: Option<Arc<Quantization>>,
}

pub(super) fn tensor(setup: &Setup<'_>) -> Result<Box<dyn Decoder>> {
    Ok(Box::new(TensorDecoder { spec: setup.wanted.clone(), quantization: setup.quantization.cloned() }))
}

impl Decoder for TensorDecoder {
    fn forms(&self) -> [Spec; 2] {
        [self.spec.clone(), self.spec.clone()]
    }

    fn decode(&self, input: Input<'_>, workspace: &mut Workspace) -> Result<Decoded> {
        let dtype = self.spec.dtype;
        let tensor = match bytes_of(input) {
            Some(raw) if dtype.size() > 0 => {
                Tensor::new(TensorType::new(dtype, [raw.len() / dtype.size()]), Bytes::copy_of(raw)?)?
            }
            _ => serialized(input, workspace)?,
        };
        let shape = self.spec.fit(&tensor.ty.shape)?;
        Ok(tensors::convert(tensors::reshaped(tensor, shape), dtype, self.quantization.as_ref())?.into())
    }
}

struct LabelDecoder {
    source: String,
    count: usize,
    numbers: HashMap<Arc<str>, i64>,
    dtype: DType,
}

pub(super) fn label(setup: &Setup<'_>) -> Result<Box<dyn Decoder>> {
    let labels = setup.context.files.lines(setup.fields, "labels")?.ok_or_else(|| missing("labels"))?;
    let count = labels.lines.len();
    // Backwards, so that the first of two equal labels wins.
    let numbers = labels.lines.into_iter().enumerate().rev().map(|(number, label)| (label, number as i64)).collect();
    Ok(Box::new(LabelDecoder { source: labels.source, count, numbers, dtype: setup.wanted.dtype }))
}

impl Decoder for LabelDecoder {
    fn forms(&self) -> [Spec; 2] {
        [Spec::new(DType::String, &[]), Spec::new(self.dtype, &[])]
    }

    fn decode(&self, input: Input<'_>, _: &mut Workspace) -> Result<Decoded> {
        let number = match (bytes_of(input), input) {
            (Some(bytes), _) => {
                let label = text_of(bytes)?.trim_ascii();
                *self
                    .numbers
                    .get(label)
                    .ok_or_else(|| err!(InvalidValue, "'{}' is not in {}", label.escape_debug(), self.source))?
            }
            (_, Input::Tensor(tensor)) if tensor.element_count() == 1 => tensor.to_buf()?.0.view().to_i64s()?[0],
            _ => bail!(TypeMismatch, "wants a label or its number, got {input:?}"),
        };
        ensure!((0..self.count as i64).contains(&number), InvalidValue, "{} has no label {number}", self.source);
        Ok(tensors::convert(Tensor::from_slice(Shape::scalar(), &[number])?, self.dtype, None)?.into())
    }
}
