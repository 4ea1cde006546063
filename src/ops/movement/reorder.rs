//! Operators that permute, reverse or repeat a tensor's dimensions.

use super::carrier::Carrier;
use super::indices::{self, IndexInput};
use super::moves::{Moves, Region};
use crate::error::{Result, ensure};
use crate::graph::{Operator, Prepare, Prepared};
use crate::tensor::Shape;

/// Inputs: the data, and for each dimension of the output the dimension of the input that it is.
pub(crate) struct Transpose;

impl Operator for Transpose {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(2..=2, 1)?;
        let input = &cx.input(0)?.shape;
        let wanted = indices::exactly(cx, 1, input.rank())?;
        let order = wanted.iter().map(|&axis| input.axis(axis)).collect::<Result<Vec<_>>>()?;
        let is_whole = (0..input.rank()).all(|axis| order.contains(&axis));
        ensure!(is_whole, InvalidValue, "{wanted:?} is not a permutation");
        Moves::single(cx, &order.iter().map(|&axis| input[axis]).collect(), &|| permuted(input, &order))
    }
}

/// Any chain of transposes and reshapes, for an input of one shape.
pub(crate) struct Permute {
    /// The `(size, stride)` of the loops that read the input, outermost first.
    pub loops: Vec<(usize, usize)>,
    pub shape: Shape,
}

impl Operator for Permute {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let loops: Vec<_> = self.loops.iter().map(|&(size, stride)| (size, stride as isize)).collect();
        Moves::single(cx, &self.shape, &|| Region::read(0, &loops))
    }
}

/// Reads a tensor of shape `input` with its dimensions in another order.
pub(super) fn permuted(input: &Shape, order: &[usize]) -> Region {
    let strides = input.strides();
    Region::read(0, &order.iter().map(|&axis| (input[axis], strides[axis] as isize)).collect::<Vec<_>>())
}

/// Inputs: the data, and the axes to reverse.
pub(crate) struct Reverse;

impl Operator for Reverse {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(2..=2, 1)?;
        let input = &cx.input(0)?.shape;
        let mut region = Region::between(input, &input.strides(), &input.strides());
        for axis in cx.ints(1)? {
            let reversed = &mut region.axes[input.axis(axis)?];
            ensure!(reversed.from >= 0, InvalidValue, "axis {axis} is given twice");
            region.from += reversed.len.saturating_sub(1) * reversed.to;
            reversed.from = -reversed.from;
        }
        Moves::single(cx, input, &|| region.clone())
    }
}

/// Reverses the start of each sequence. Inputs: the data, and how much to reverse for each entry of the batch.
pub(crate) struct ReverseSequence {
    pub sequence_axis: i64,
    pub batch_axis: i64,
}

impl Operator for ReverseSequence {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(2..=2, 1)?;
        let (carrier, shape) = (Carrier::of(cx, 0)?, &cx.input(0)?.shape);
        let (time, batch) = (shape.axis(self.sequence_axis)?, shape.axis(self.batch_axis)?);
        ensure!(time != batch, InvalidModel, "the sequence and the batch share axis {time}");
        let (steps, entries, lengths) = (shape[time], shape[batch], IndexInput::with_len(cx, 1, shape[batch])?);
        let (strides, inner) = (shape.strides(), shape.split_at_axis(time.max(batch)).2.max(1));
        let (time_stride, batch_stride, run) = (strides[time] / inner, strides[batch] / inner, inner * carrier.size);
        carrier.prepare(
            cx,
            vec![shape.clone()],
            Box::new(move |inputs, _, output| {
                let (input, lengths) = (inputs.get(0), lengths.read(inputs.io));
                for length in (0..entries).map(|entry| lengths.get(entry)) {
                    let fits = (0..=steps as i64).contains(&length);
                    ensure!(fits, InvalidValue, "length {length} is out of range for sequences of {steps}");
                }
                for (row, to) in output.chunks_exact_mut(run).enumerate() {
                    let (step, length) =
                        (row / time_stride % steps, lengths.get(row / batch_stride % entries) as usize);
                    let from = if step < length { length - 1 - step } else { step };
                    to.copy_from_slice(&input[(row - step * time_stride + from * time_stride) * run..][..run]);
                }
                Ok(())
            }),
        )
    }
}

/// Inputs: the data, and how many times to repeat each dimension.
pub(crate) struct Tile;

impl Operator for Tile {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(2..=2, 1)?;
        let input = &cx.input(0)?.shape;
        let times = indices::sizes(&indices::exactly(cx, 1, input.rank())?)?;
        let shape = input.iter().zip(&times).map(|(size, &times)| size.saturating_mul(times)).collect();
        Moves::single(cx, &shape, &|| {
            let strides = input.strides();
            let loops = (0..input.rank()).flat_map(|axis| [(times[axis], 0), (input[axis], strides[axis] as isize)]);
            Region::read(0, &loops.collect::<Vec<_>>())
        })
    }
}

/// Inputs: the data, and a shape that it broadcasts to.
pub(crate) struct BroadcastTo;

impl Operator for BroadcastTo {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(2..=2, 1)?;
        let (input, shape) = (&cx.input(0)?.shape, Shape::from_signed(&cx.ints(1)?)?);
        ensure!(input.broadcast(&shape)? == shape, ShapeMismatch, "cannot broadcast {input} to {shape}");
        let input = input.padded_to(shape.rank());
        let steps: Shape =
            input.strides().iter().zip(input.iter()).map(|(&by, &size)| by * usize::from(size != 1)).collect();
        Moves::single(cx, &shape, &|| Region::between(&shape, &steps, &shape.strides()))
    }
}
