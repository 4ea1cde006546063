//! Plain tensors and embeddings.

use std::sync::Arc;

use super::{Call, Postprocessor, Setup, add_floats};
use crate::error::Result;
use crate::pipeline::ports::TensorKey;
use crate::tensor::DType;

/// A tensor, dequantised if it is quantised.
struct Plain {
    name: Arc<str>,
    tensor: TensorKey,
}

pub(super) fn tensor(setup: &Setup<'_>) -> Result<Box<dyn Postprocessor>> {
    Ok(Box::new(Plain { name: setup.name.clone(), tensor: setup.tensor()? }))
}

impl Postprocessor for Plain {
    fn run(&self, Call { outputs, answer, .. }: Call<'_>) -> Result<()> {
        let (own_name, tensor) = outputs.get(&self.tensor)?;
        let name = if self.name.is_empty() { own_name } else { &self.name };
        if tensor.quantization().is_some() || tensor.dtype() == DType::F32 {
            return tensor.read_floats(add_floats(answer, name, tensor.shape())?);
        }
        answer.tensors.push(name.clone(), tensor.to_buf()?.0);
        Ok(())
    }
}

struct Embedding {
    name: Arc<str>,
    tensor: TensorKey,
    normalize: bool,
}

pub(super) fn embedding(setup: &Setup<'_>) -> Result<Box<dyn Postprocessor>> {
    let normalize = setup.fields.flag("normalize")?.unwrap_or(true);
    Ok(Box::new(Embedding { name: setup.name.clone(), tensor: setup.tensor()?, normalize }))
}

impl Postprocessor for Embedding {
    fn run(&self, Call { outputs, scene, answer, .. }: Call<'_>) -> Result<()> {
        let (_, tensor) = outputs.get(&self.tensor)?;
        let len = tensor.shape().iter().rfind(|&&size| size != 1).map_or(1, |&size| size.max(1));
        let vectors = tensor.element_count() / len;
        let is_single = vectors == 1 && scene.windows.is_empty();
        let shape: &[usize] = if is_single { &[len] } else { &[vectors, len] };
        let floats = add_floats(answer, &self.name, shape)?;
        tensor.read_floats(floats)?;
        for vector in floats.chunks_exact_mut(len).filter(|_| self.normalize) {
            let norm = vector.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
            if norm > 0.0 {
                vector.iter_mut().for_each(|value| *value = (f64::from(*value) / norm) as f32);
            }
        }
        Ok(())
    }
}
