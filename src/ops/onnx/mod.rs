//! Operators that only ONNX models need: those for which no composition of the others is both exact and quick.

mod derived;
mod edges;
mod fitted;
mod interpolate;
mod loops;
mod parts;
mod picks;
mod positions;
mod sampling;
mod sequence;
mod suppression;
mod targets;
mod unique;

pub(crate) use derived::Derived;
pub(crate) use edges::{Repeat, RepeatEdges};
pub(crate) use fitted::QuantizeToFit;
pub(crate) use interpolate::{Coordinates, Filter, Interpolate, Rounding};
pub(crate) use loops::Loop;
pub(crate) use positions::{ElementOffsets, MaxPositions};
pub(crate) use sampling::{Beyond, GridSample, RegionAlign};
pub(crate) use sequence::SequenceOp;
pub(crate) use suppression::SuppressBoxes;
pub(crate) use targets::{AspectRatio, ResizeTargets};
pub(crate) use unique::Unique;

use crate::error::{Result, err};
use crate::graph::{Io, Prepare};
use crate::tensor::{Tensor, TensorType};

/// The types of all of a node's inputs, for a kernel that takes them as whole tensors.
struct WholeInputs(Vec<TensorType>);

impl WholeInputs {
    fn new(cx: &Prepare<'_>) -> Result<Self> {
        (0..cx.input_count()).map(|index| cx.input(index).cloned()).collect::<Result<_>>().map(Self)
    }

    fn take(&self, io: &Io<'_>) -> Result<Vec<Tensor>> {
        self.0.iter().enumerate().map(|(index, ty)| Ok(Tensor { ty: ty.clone(), bytes: io.shared(index)? })).collect()
    }
}

fn set_outputs(io: &Io<'_>, outputs: Vec<Tensor>) -> Result<()> {
    outputs.into_iter().enumerate().try_for_each(|(index, output)| io.set_output(index, output))
}

fn vector(values: &[i64]) -> Result<Tensor> {
    Tensor::from_slice([values.len()], values)
}

fn int(tensor: &Tensor) -> Result<i64> {
    match tensor.view().to_short_list()?[..] {
        [value] => Ok(value),
        _ => Err(err!(ShapeMismatch, "wants one integer, got {}", tensor.ty)),
    }
}
