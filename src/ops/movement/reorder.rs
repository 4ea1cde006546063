//! Operators that permute, reverse or repeat a tensor's dimensions.

use std::hint::select_unpredictable;

use super::carrier::Carrier;
use super::indices::{self, IndexInput};
use super::moves::{Moves, Region, infer_moved};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::HAS_ROOM;
use crate::kernels::copy::gather_runs;
use crate::tensor::{Dims, MAX_RANK, Shape};

/// Inputs: the data, and for each dimension of the output the dimension of the input that it is.
#[derive(PartialEq)]
pub(crate) struct Transpose;

impl Transpose {
    fn order(cx: &Operands<'_>) -> Result<Dims> {
        let input = &cx.input(0)?.shape;
        let wanted = indices::exactly(cx, 1, input.rank())?;
        let order = wanted.iter().map(|&axis| input.axis(axis)).collect::<Result<Dims>>()?;
        let is_whole = (0..input.rank()).all(|axis| order.contains(&axis));
        ensure!(is_whole, InvalidValue, "{wanted:?} is not a permutation");
        Ok(order)
    }
}

impl Operator for Transpose {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        let input = &cx.input(0)?.shape;
        infer_moved(cx, Self::order(cx)?.iter().map(|&axis| input[axis]).collect())
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let input = &cx.input(0)?.shape;
        let order = Self::order(cx)?;
        Moves::single(cx, &|| permuted(input, &order))
    }
}

/// Any chain of transposes and reshapes, for an input of one shape.
pub(crate) struct Permute {
    /// The `(size, stride)` of the loops that read the input, outermost first.
    pub loops: Vec<(usize, usize)>,
    pub shape: Shape,
}

impl Operator for Permute {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        infer_moved(cx, self.shape.clone())
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let loops: Vec<_> = self.loops.iter().map(|&(size, stride)| (size, stride as isize)).collect();
        Moves::single(cx, &|| Region::read(0, &loops))
    }
}

/// Reads a tensor of shape `input` with its dimensions in another order.
pub(super) fn permuted(input: &Shape, order: &[usize]) -> Region {
    let strides = input.strides();
    Region::read(0, &order.iter().map(|&axis| (input[axis], strides[axis] as isize)).collect::<Vec<_>>())
}

/// Inputs: the data, and the axes to reverse.
pub(crate) struct Reverse;

impl Reverse {
    /// Whether each axis of the data is reversed.
    fn axes(cx: &Operands<'_>) -> Result<[bool; MAX_RANK]> {
        let input = &cx.input(0)?.shape;
        let mut reversed = [false; MAX_RANK];
        for &axis in &cx.ints(1)? {
            let is_repeated = std::mem::replace(&mut reversed[input.axis(axis)?], true);
            ensure!(!is_repeated, InvalidValue, "axis {axis} is given twice");
        }
        Ok(reversed)
    }
}

impl Operator for Reverse {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        // Axes that are computed at run time have no say in the shape, and are checked when they are known.
        if cx.is_constant(1) {
            Self::axes(cx)?;
        }
        infer_moved(cx, cx.input(0)?.shape.clone())
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let input = &cx.input(0)?.shape;
        let mut region = Region::between(input, &input.strides(), &input.strides());
        for (axis, is_reversed) in region.axes.iter_mut().zip(Self::axes(cx)?) {
            if is_reversed {
                region.from += axis.len.saturating_sub(1) * axis.to;
                axis.from = -axis.from;
            }
        }
        Moves::single(cx, &|| region.clone())
    }
}

/// Reverses the start of each sequence. Inputs: the data, and how much to reverse for each entry of the batch.
pub(crate) struct ReverseSequence {
    pub sequence_axis: i64,
    pub batch_axis: i64,
}

/// How many rows are picked at a time.
const PICKS: usize = 512;

/// Gives the position along one axis of each row in turn, with no division.
struct Coordinate {
    stride: usize,
    size: usize,
    position: usize,
    /// The rows that have had this position.
    repeats: usize,
}

impl Coordinate {
    fn new(stride: usize, size: usize) -> Self {
        Self { stride, size, position: 0, repeats: 0 }
    }

    /// Gives the position, and moves on by `rows`: to the end of the dimension at most if its stride is one, and else
    /// to the next position at most.
    #[inline]
    fn take(&mut self, rows: usize) -> usize {
        let position = self.position;
        self.repeats += rows;
        if self.repeats >= self.stride {
            let next = position + if self.stride == 1 { rows } else { 1 };
            self.repeats = 0;
            self.position = if next == self.size { 0 } else { next };
        }
        position
    }
}

impl Operator for ReverseSequence {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        let shape = &cx.input(0)?.shape;
        let time = shape.axis(self.sequence_axis)?;
        let batch = shape.axis(self.batch_axis)?;
        ensure!(time != batch, InvalidModel, "the sequence and the batch share axis {time}");
        IndexInput::with_len(cx, 1, shape[batch])?;
        infer_moved(cx, shape.clone())
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let carrier = Carrier::of(cx, 0)?;
        let shape = cx.output_shape(0);
        let time = shape.axis(self.sequence_axis)?;
        let batch = shape.axis(self.batch_axis)?;
        let steps = shape[time];
        let entries = shape[batch];
        let lengths = IndexInput::new(cx, 1)?;
        let strides = shape.strides();
        let inner = shape.split_at_axis(time.max(batch)).2.max(1);
        let time_stride = strides[time] / inner;
        let batch_stride = strides[batch] / inner;
        let are_steps_innermost = time > batch;
        let run = inner * carrier.size;
        let rows = shape.elements() / inner;
        carrier.prepare(
            cx,
            Box::new(move |inputs, _, output| {
                let input = inputs.get(0);
                let lengths = lengths.read(inputs.io);
                for length in (0..entries).map(|entry| lengths.get(entry)) {
                    let fits = (0..=steps as i64).contains(&length);
                    ensure!(fits, InvalidValue, "length {length} is out of range for sequences of {steps}");
                }
                let mut step = Coordinate::new(time_stride, steps);
                let mut entry = Coordinate::new(batch_stride, entries);
                let mut picks = [0; PICKS];
                for (part, to) in output.chunks_mut(run.saturating_mul(PICKS)).enumerate() {
                    let picks = &mut picks[..to.len() / run];
                    let mut row = part * PICKS;
                    let mut rest = &mut *picks;
                    while !rest.is_empty() {
                        // Along a run of picks, only the inner of the two coordinates moves.
                        let inner = if are_steps_innermost { &step } else { &entry };
                        let count = rest.len().min(inner.size - inner.position);
                        let step = step.take(count);
                        let entry = entry.take(count);
                        let picks = rest.split_off_mut(..count).unwrap_or_default().iter_mut().enumerate();
                        let source = |at: usize, step: usize, length: usize| {
                            let from = select_unpredictable(step < length, length.wrapping_sub(1 + step), step);
                            (row + at - step * time_stride + from * time_stride) as u32
                        };
                        if are_steps_innermost {
                            let length = lengths.get(entry) as usize;
                            picks.for_each(|(at, pick)| *pick = source(at, step + at, length));
                        } else {
                            picks.for_each(|(at, pick)| *pick = source(at, step, lengths.get(entry + at) as usize));
                        }
                        row += count;
                    }
                    gather_runs(inputs.io.pool(), input, rows, run, picks, to);
                }
                Ok(())
            }),
        )
    }
}

/// Inputs: the data, and how many times to repeat each dimension.
pub(crate) struct Tile;

impl Operator for Tile {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        let input = &cx.input(0)?.shape;
        let times = indices::sizes(&indices::exactly(cx, 1, input.rank())?)?;
        infer_moved(cx, input.iter().zip(&times).map(|(size, &times)| size.saturating_mul(times)).collect())
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let input = &cx.input(0)?.shape;
        let shape = cx.output_shape(0);
        let carrier = Carrier::of(cx, 0)?;
        let Some(middle) = tiling_step(input, shape, carrier).filter(|_| HAS_ROOM && carrier.is_direct()) else {
            return Moves::single(cx, &|| tiled(input, shape));
        };
        carrier.check(shape)?;
        let [first, second] = [tiled(input, &middle), tiled(&middle, shape)].map(|region| region.copy(cx, carrier));
        let prepared = Prepared::new(move |io| {
            let between = io.scratch();
            first.run(io.pool(), io.input(0), between);
            second.run(io.pool(), between, io.output(0));
            Ok(())
        });
        Ok(prepared.with_scratch(middle.elements() * carrier.size))
    }
}

/// Repeats a tensor of shape `input` to fill `output`, which is not empty.
fn tiled(input: &Shape, output: &Shape) -> Region {
    let strides = input.strides();
    let loops = |axis: usize| [(output[axis] / input[axis], 0), (input[axis], strides[axis] as isize)];
    Region::read(0, &(0..input.rank()).flat_map(loops).collect::<Vec<_>>())
}

/// The shape to tile to first, if the innermost repeats are short runs that the outer ones had better not copy again.
fn tiling_step(input: &Shape, output: &Shape, carrier: Carrier) -> Option<Shape> {
    const SHORT_RUN_BYTES: usize = 64;
    const LEAST_ELEMENTS: usize = 1024;
    let axis = (0..input.rank()).rposition(|axis| input[axis] != output[axis])?;
    let is_short = input[axis..].iter().product::<usize>() < SHORT_RUN_BYTES / carrier.size;
    let middle = Shape::joined(&[&input[..axis], &output[axis..]]);
    (is_short && output.elements() >= LEAST_ELEMENTS && middle != *output).then_some(middle)
}

/// Inputs: the data, and a shape that it broadcasts to.
pub(crate) struct BroadcastTo;

impl Operator for BroadcastTo {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        let input = &cx.input(0)?.shape;
        let shape = Shape::from_signed(&cx.ints(1)?)?;
        ensure!(input.broadcast(&shape)? == shape, ShapeMismatch, "cannot broadcast {input} to {shape}");
        infer_moved(cx, shape)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let shape = cx.output_shape(0);
        let input = cx.input(0)?.shape.padded_to(shape.rank());
        let steps: Shape =
            input.strides().iter().zip(input.iter()).map(|(&by, &size)| by * usize::from(size != 1)).collect();
        Moves::single(cx, &|| Region::between(shape, &steps, &shape.strides()))
    }
}
