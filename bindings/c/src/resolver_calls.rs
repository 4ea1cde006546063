//! What the app's operator calls while it infers shapes and while it runs.

use engine::{Error, ErrorKind, Evaluation};

use crate::arguments::{at, give, required};
use crate::node::absent;
use crate::status::*;
use crate::tensor::{Given, SerinMutableTensorView, SerinTensorView, Sizes, ViewParts};

/// The shapes of a node's inputs, and room for those of its outputs. It is valid during `output_shapes` only.
pub struct SerinShapes {
    inputs: Vec<Option<Vec<i64>>>,
    outputs: Vec<Option<Vec<usize>>>,
}

/// The inputs and outputs of one run of a node. It, and the views that it gives, are valid during `evaluate` only.
pub struct SerinEvaluation<'a, 'b> {
    pub(crate) evaluation: &'a mut Evaluation<'b>,
    /// For each input, then each output.
    pub(crate) parts: &'a mut [ViewParts],
}

impl SerinShapes {
    pub(crate) fn new(inputs: &[Option<&[usize]>], output_count: usize) -> Self {
        let signed = |shape: &Option<&[usize]>| shape.map(|shape| shape.iter().map(|&size| size as i64).collect());
        Self { inputs: inputs.iter().map(signed).collect(), outputs: vec![None; output_count] }
    }

    pub(crate) fn into_outputs(self) -> engine::Result<Option<Vec<Vec<usize>>>> {
        match self.outputs.iter().position(Option::is_none) {
            Some(index) if self.outputs.iter().any(Option::is_some) => {
                Err(Error::new(ErrorKind::Callback, format!("output {index} has no shape, though another has")))
            }
            _ => Ok(self.outputs.into_iter().collect()),
        }
    }
}

/// The shape of an input. An optional one that is absent gives `SERIN_NOT_FOUND`.
#[unsafe(no_mangle)]
pub extern "C" fn serin_shapes_input(
    shapes: Option<&SerinShapes>,
    index: usize,
    out_shape: Option<&mut *const i64>,
    out_rank: Option<&mut usize>,
) -> SerinStatus {
    guard(|| {
        let shape = at(&required(shapes, "shapes")?.inputs, index, "input")?.as_ref().ok_or_else(|| absent(index))?;
        let out_shape = required(out_shape, "out_shape")?;
        let out_rank = required(out_rank, "out_rank")?;
        *out_shape = shape.as_ptr();
        *out_rank = shape.len();
        Ok(())
    })
}

/// Sets the shape of an output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_shapes_set_output(
    shapes: Option<&mut SerinShapes>,
    index: usize,
    shape: *const i64,
    rank: usize,
) -> SerinStatus {
    guard(|| {
        let outputs = &mut required(shapes, "shapes")?.outputs;
        at(outputs, index, "output")?;
        // SAFETY: `serin.h` has the app pass `rank` sizes at `shape`.
        outputs[index] = Some(unsafe { Sizes::read(shape, rank) }?.get().to_vec());
        Ok(())
    })
}

/// An input. An optional one that is absent gives `SERIN_NOT_FOUND`.
#[unsafe(no_mangle)]
pub extern "C" fn serin_evaluation_input_view(
    evaluation: Option<&mut SerinEvaluation<'_, '_>>,
    index: usize,
    out: Option<&mut SerinTensorView>,
) -> SerinStatus {
    guard(|| {
        let SerinEvaluation { evaluation, parts } = required(evaluation, "evaluation")?;
        let input = evaluation.input(index)?;
        give(out, || parts[index].view(input))
    })
}

/// An output to fill in place, if `output_shapes` set the shapes and no output holds strings.
#[unsafe(no_mangle)]
pub extern "C" fn serin_evaluation_output_mutable_view(
    evaluation: Option<&mut SerinEvaluation<'_, '_>>,
    index: usize,
    out: Option<&mut SerinMutableTensorView>,
) -> SerinStatus {
    guard(|| {
        let SerinEvaluation { evaluation, parts } = required(evaluation, "evaluation")?;
        let first = evaluation.input_count();
        let output = evaluation.output_mut(index)?;
        give(out, || Ok(parts[first + index].view_mut(output)))
    })
}

/// Sets an output to a copy of `tensor`, which must not be that output's own view.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_evaluation_set_output(
    evaluation: Option<&mut SerinEvaluation<'_, '_>>,
    index: usize,
    tensor: Option<&SerinTensorView>,
) -> SerinStatus {
    guard(|| {
        let evaluation = &mut required(evaluation, "evaluation")?.evaluation;
        // SAFETY: `serin.h` has the app pass a view whose pointers lead to as much as it says.
        Ok(evaluation.set_output(index, unsafe { Given::read(required(tensor, "tensor")?) }?.view())?)
    })
}

/// Gives `SERIN_CANCELLED` if the invoke has been cancelled. An operator that may run for long asks now and then.
#[unsafe(no_mangle)]
pub extern "C" fn serin_evaluation_check_cancelled(evaluation: Option<&mut SerinEvaluation<'_, '_>>) -> SerinStatus {
    guard(|| Ok(required(evaluation, "evaluation")?.evaluation.check_cancelled()?))
}
