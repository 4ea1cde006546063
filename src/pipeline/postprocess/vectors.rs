//! Plain tensors and embeddings.

use std::ops::Range;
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

pub(super) const KEYS: &[&str] = &["normalize", "pooling"];

/// How the vectors of a text's tokens, or of any other sequence, become one.
#[derive(Clone, Copy, PartialEq)]
enum Pooling {
    None,
    Mean,
    First,
    Last,
}

const POOLINGS: [(&str, Pooling); 4] =
    [("none", Pooling::None), ("mean", Pooling::Mean), ("first", Pooling::First), ("last", Pooling::Last)];

impl Pooling {
    /// Those of `count` vectors that it takes the mean of.
    fn taken(self, count: usize) -> Range<usize> {
        match self {
            Self::None | Self::Mean => 0..count,
            Self::First => 0..count.min(1),
            Self::Last => count.saturating_sub(1)..count,
        }
    }
}

struct Embedding {
    name: Arc<str>,
    tensor: TensorKey,
    pooling: Pooling,
    normalize: bool,
}

pub(super) fn embedding(setup: &Setup<'_>) -> Result<Box<dyn Postprocessor>> {
    let pooling = setup.fields.choice("pooling", &POOLINGS)?;
    let normalize = setup.fields.flag("normalize")?.unwrap_or(true);
    Ok(Box::new(Embedding { name: setup.name.clone(), tensor: setup.tensor()?, pooling, normalize }))
}

impl Postprocessor for Embedding {
    fn run(&self, Call { outputs, scene, scratch, answer }: Call<'_>) -> Result<()> {
        let (_, tensor) = outputs.get(&self.tensor)?;
        let len = tensor.shape().iter().rfind(|&&size| size != 1).map_or(1, |&size| size.max(1));
        let vectors = tensor.element_count() / len;
        let is_single = (vectors == 1 && scene.windows.is_empty()) || self.pooling != Pooling::None;
        let shape: &[usize] = if is_single { &[len] } else { &[vectors, len] };
        let floats = add_floats(answer, &self.name, shape)?;
        if self.pooling == Pooling::None {
            tensor.read_floats(floats)?;
        } else {
            outputs.read(&self.tensor, &mut scratch.spare)?;
            let taken = self.pooling.taken(scene.token_count.unwrap_or(vectors).min(vectors));
            write_mean(&scratch.spare[taken.start * len..taken.end * len], floats);
        }
        for vector in floats.chunks_exact_mut(len).filter(|_| self.normalize) {
            let norm = vector.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
            if norm > 0.0 {
                vector.iter_mut().for_each(|value| *value = (f64::from(*value) / norm) as f32);
            }
        }
        Ok(())
    }
}

/// The mean of no vectors is zeros.
fn write_mean(vectors: &[f32], mean: &mut [f32]) {
    let count = (vectors.len() / mean.len()) as f32;
    mean.fill(0.0);
    for vector in vectors.chunks_exact(mean.len()) {
        mean.iter_mut().zip(vector).for_each(|(sum, value)| *sum += value / count);
    }
}
