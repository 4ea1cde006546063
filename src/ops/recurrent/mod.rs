//! Recurrent layers, in floats, with 8-bit weights on floats, and in integers.
//!
//! They are pure: each takes its state as inputs, and gives the new state as its last outputs.

mod basic_lstm;
mod float_pass;
mod integer_pass;
mod layer;
mod products;
mod state;
mod svdf;
#[cfg(test)]
mod tests;

pub(crate) use basic_lstm::BasicLstm;
pub(crate) use layer::{GateInputs, Pass, Recurrent};
pub(crate) use state::{LoadState, StoreState};
pub(crate) use svdf::Svdf;

use bytemuck::Pod;

use crate::error::{Result, ensure, err};
use crate::graph::Operands;
use crate::tensor::{DType, Element, Shape, TensorType, try_collect, try_filled};

/// How far the logarithm of a scale may be from a whole number, for the scale to count as a power of two.
const EXPONENT_TOLERANCE: f32 = 1e-3;

/// The values of input `index`, which must be `len` of type `T`.
fn vector<T: Element>(cx: &Operands<'_>, index: usize, len: usize) -> Result<Vec<T>> {
    expect_len(cx, index, T::DTYPE, len)?;
    try_collect(cx.value(index)?.values().iter().copied())
}

/// As [`vector`], of floats or of the symmetric bytes that stand for them. Empty if there is no such input.
fn floats(cx: &Operands<'_>, index: Option<usize>, len: usize) -> Result<Vec<f32>> {
    let Some(index) = index else { return Ok(Vec::new()) };
    let input = cx.input_of(index, &[DType::F32, DType::I8, DType::U8])?;
    if input.dtype == DType::F32 {
        return vector(cx, index, len);
    }
    expect_len(cx, index, input.dtype, len)?;
    let scale = scale(input)?;
    // Old converters mark signed bytes as `uint8`.
    try_collect(cx.value(index)?.values::<i8>().iter().map(|&stored| scale * f32::from(stored)))
}

fn expect_len(cx: &Operands<'_>, index: usize, dtype: DType, len: usize) -> Result<()> {
    let input = cx.input_of(index, &[dtype])?;
    ensure!(input.shape.elements() == len, ShapeMismatch, "input {index} wants {len} values, got {input}");
    Ok(())
}

/// Checks a state's type and size, and its output.
fn expect_state(cx: &Operands<'_>, input: usize, output: usize, dtype: DType, [batch, len]: [usize; 2]) -> Result<()> {
    let state = cx.input_of(input, &[dtype])?;
    let fits = batch.checked_mul(len) == Some(state.shape.elements());
    ensure!(fits, ShapeMismatch, "a batch of {batch} wants a state of [{batch},{len}], and the model has {state}");
    cx.expect_output(output, dtype).map(drop)
}

fn scale(input: &TensorType) -> Result<f32> {
    let scale = input.quantization.as_ref().and_then(|quantization| quantization.uniform());
    let scale = scale.map(|(scale, _)| scale).filter(|scale| *scale >= 0.0 && scale.is_finite());
    scale.ok_or_else(|| err!(InvalidModel, "wants one scale for its {input}"))
}

/// A buffer that a kernel owns, with the product of `sizes` elements.
fn buffer<T: Pod>(sizes: &[usize]) -> Result<Vec<T>> {
    try_filled(Shape::from(sizes).checked_elements()?, T::zeroed())
}
