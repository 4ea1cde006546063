//! The decoders of plain tensors and of class labels.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Decoded, Decoder, Forms, Setup, Workspace, bytes_of, image, serialized};
use crate::error::{Result, bail, ensure, err};
use crate::pipeline::description::{missing, text_of};
use crate::pipeline::labels::{ClassCount, Labels};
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
    fn forms(&self) -> Forms {
        Forms::unchanged(&self.spec)
    }

    fn decode(&self, input: Input<'_>, workspace: &mut Workspace) -> Result<Decoded> {
        let dtype = self.spec.dtype;
        let tensor = match bytes_of(input) {
            Some(raw) if dtype.size() > 0 => {
                Tensor::new(TensorType::new(dtype, [raw.len() / dtype.size()]), Bytes::copy_of(raw)?)?
            }
            _ => serialized(input, image::WHITE, workspace)?,
        };
        let shape = self.spec.fit(&tensor.ty.shape)?;
        Ok(tensors::convert(tensors::reshaped(tensor, shape), dtype, self.quantization.as_ref())?.into())
    }
}

struct LabelDecoder {
    source: String,
    known_numbers: HashSet<i64>,
    numbers: HashMap<Arc<str>, i64>,
    dtype: DType,
}

pub(super) fn label(setup: &Setup<'_>) -> Result<Box<dyn Decoder>> {
    let labels = Labels::read(setup.fields, setup.context.files)?.ok_or_else(|| missing("labels"))?;
    let naming = labels.naming(ClassCount::Unknown)?;
    // Backwards, so that the first of two equal labels wins.
    let entries = naming.classes().into_iter().rev().map(|(number, label)| (label, number as i64));
    Ok(Box::new(LabelDecoder {
        source: naming.source().into(),
        known_numbers: entries.clone().map(|(_, number)| number).collect(),
        numbers: entries.collect(),
        dtype: setup.wanted.dtype,
    }))
}

impl Decoder for LabelDecoder {
    fn forms(&self) -> Forms {
        Forms::from_bytes(Spec::new(self.dtype, &[]))
    }

    fn decode(&self, input: Input<'_>, _: &mut Workspace) -> Result<Decoded> {
        let number = match (bytes_of(input), input) {
            (Some(bytes), _) => {
                let label = text_of(bytes)?.trim_ascii();
                let absent = || err!(InvalidValue, "'{}' is not in {}", label.escape_debug(), self.source);
                *self.numbers.get(label).ok_or_else(absent)?
            }
            (_, Input::Tensor(tensor)) if tensor.element_count() == 1 => tensor.to_buf()?.0.view().to_i64s()?[0],
            _ => bail!(TypeMismatch, "wants a label or its number, got {input:?}"),
        };
        ensure!(self.known_numbers.contains(&number), InvalidValue, "{} has no label {number}", self.source);
        Ok(tensors::convert(Tensor::from_slice(Shape::scalar(), &[number])?, self.dtype, None)?.into())
    }
}
