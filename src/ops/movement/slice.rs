//! Reads or replaces a box of a tensor.
//!
//! Where only the box's place is computed at run time, as in a loop over a sequence, its shape stays static.

use super::carrier::Carrier;
use super::indices::{self, IndexInput, position};
use super::moves::{Moves, Region};
use crate::error::{Result, ensure, err};
use crate::graph::{Io, Operator, Prepare, Prepared};
use crate::tensor::Shape;

/// Inputs: the data, the box's first corner, and its sizes, where -1 reaches to the end.
pub(crate) struct Slice;

impl Operator for Slice {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(3..=3, 1)?;
        let input = cx.input(0)?.shape.clone();
        let (sizes, strides) = (indices::exactly(cx, 2, input.rank())?, input.strides());
        let is_moving = cx.constant(1).is_none() && !sizes.contains(&-1);
        let begin = if is_moving { vec![0; input.rank()] } else { indices::exactly(cx, 1, input.rank())? };
        let size = |axis: usize| match sizes[axis] {
            -1 => (input[axis] as i64).saturating_sub(begin[axis]),
            size => size,
        };
        let shape = Shape::from_signed(&(0..input.rank()).map(size).collect::<Vec<_>>())?;
        let from = corner(&input, &shape, &|axis| begin[axis])?;
        let region = Region { from, ..Region::between(&shape, &strides, &shape.strides()) };
        if !is_moving {
            return Moves::single(cx, &shape, &|| region.clone());
        }
        let (begin, sizes) = (IndexInput::with_len(cx, 1, input.rank())?, shape.clone());
        read_moving(cx, shape, &region, move |io| corner(&input, &sizes, &|axis| begin.read(io).get(axis)))
    }
}

/// The position of a box's first element, if the box lies within the input.
fn corner(input: &Shape, sizes: &Shape, begin: &dyn Fn(usize) -> i64) -> Result<usize> {
    (0..input.rank()).try_fold(0, |outer, axis| {
        let (begin, size) = (begin(axis), sizes[axis]);
        let fits = (0..=input[axis] as i64 - size as i64).contains(&begin);
        ensure!(fits, InvalidValue, "{size} elements from {begin} are out of range for axis {axis} of shape {input}");
        Ok(outer * input[axis] + if size == 0 { 0 } else { begin as usize })
    })
}

/// Reads a region of input 0 that each run shifts by `offset` elements.
fn read_moving(
    cx: &Prepare<'_>,
    shape: Shape,
    region: &Region,
    offset: impl Fn(&Io<'_>) -> Result<usize> + Send + 'static,
) -> Result<Prepared> {
    let carrier = Carrier::of(cx, 0)?;
    let copy = region.copy(cx, carrier);
    carrier.prepare(
        cx,
        vec![shape],
        Box::new(move |inputs, _, output| {
            let offset = offset(inputs.io)?;
            if !output.is_empty() {
                copy.run(inputs.io.pool(), &inputs.get(0)[offset * carrier.size..], output);
            }
            Ok(())
        }),
    )
}

/// NumPy's basic indexing. Inputs: the data, then `begin`, `end` and `strides`, with one entry for each index.
/// Bit `n` of a mask speaks of index `n`.
#[derive(Clone, Copy, Default)]
pub(crate) struct StridedSlice {
    /// The index has no begin, as in `:3`.
    pub begin_mask: u32,
    pub end_mask: u32,
    pub ellipsis_mask: u32,
    pub new_axis_mask: u32,
    /// The index is one number, and its dimension goes.
    pub shrink_axis_mask: u32,
    /// Each end counts from its begin.
    pub offset: bool,
}

impl Operator for StridedSlice {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(4..=4, 1)?;
        let (input, steps) = (&cx.input(0)?.shape, cx.ints(3)?);
        let (count, strides) = (steps.len(), input.strides());
        ensure!(count < 32, LimitExceeded, "{count} indices are past the limit of 31");
        let given = (1u32 << count) - 1;
        let ellipsis = self.ellipsis_mask & given;
        ensure!(ellipsis.count_ones() <= 1, InvalidModel, "has more than one ellipsis");
        let new_axes = self.new_axis_mask & given & !ellipsis;
        let indexing = given & !ellipsis & !new_axes;
        let spare = input.rank().checked_sub(indexing.count_ones() as usize);
        let spare = spare.ok_or_else(|| err!(ShapeMismatch, "has too many indices for shape {input}"))?;

        let whole = self.begin_mask & self.end_mask;
        let is_moving = cx.constant(1).is_none() && indexing & !self.shrink_axis_mask & !whole == 0;
        let bounds = |input| if is_moving { Ok(vec![0; count]) } else { indices::exactly(cx, input, count) };
        let (begin, end) = (bounds(1)?, bounds(2)?);

        let (mut shape, mut loops, mut from, mut axis) = (Shape::scalar(), Vec::new(), 0, 0);
        // The index, the size and the stride of each dimension that a run picks one element of.
        let mut picked = Vec::new();
        // Indices that stop short end in an ellipsis.
        for index in 0..count + usize::from(ellipsis == 0) {
            let has = |mask: u32| mask >> index & 1 != 0;
            if has(new_axes) {
                shape.push(1);
            } else if !has(indexing) {
                shape.extend_from_slice(&input[axis..][..spare]);
                loops.extend((axis..axis + spare).map(|axis| (input[axis], strides[axis] as isize)));
                axis += spare;
            } else {
                let (size, stride, step) = (input[axis], strides[axis], steps[index]);
                ensure!(step != 0, InvalidValue, "the stride of index {index} is zero");
                if !has(self.shrink_axis_mask) {
                    let (start, len) = self.range(index, size, begin[index], end[index], step);
                    shape.push(len);
                    loops.push((len, if len > 1 { step as isize * stride as isize } else { 0 }));
                    from += start * stride;
                } else if has(self.begin_mask) {
                    from += wrapped(if step > 0 { 0 } else { -1 }, size)? * stride;
                } else if is_moving {
                    picked.push((index, size, stride));
                } else {
                    from += wrapped(begin[index], size)? * stride;
                }
                axis += 1;
            }
        }
        let region = Region::read(from, &loops);
        if picked.is_empty() {
            return Moves::single(cx, &shape, &|| region.clone());
        }
        let begin = IndexInput::with_len(cx, 1, count)?;
        read_moving(cx, shape, &region, move |io| {
            picked.iter().map(|&(index, size, stride)| Ok(wrapped(begin.read(io).get(index), size)? * stride)).sum()
        })
    }
}

impl StridedSlice {
    /// The first position and the number of positions that an index takes from a dimension.
    fn range(&self, index: usize, size: usize, begin: i64, end: i64, step: i64) -> (usize, usize) {
        let size = size as i64;
        let (first, past) = if step > 0 { (0, size) } else { (size - 1, -1) };
        let resolve = |at: i64| (if at < 0 { at + size } else { at }).clamp(first.min(past), first.max(past));
        let start = if self.begin_mask >> index & 1 != 0 { first } else { resolve(begin) };
        let stop = match self.end_mask >> index & 1 {
            0 if self.offset => start.saturating_add(end).clamp(first.min(past), first.max(past)),
            0 => resolve(end),
            _ => past,
        };
        match ((stop - start) * step.signum()).max(0).unsigned_abs().div_ceil(step.unsigned_abs()) {
            0 => (0, 0),
            len => (start as usize, len as usize),
        }
    }
}

fn wrapped(index: i64, size: usize) -> Result<usize> {
    position(if (-(size as i64)..0).contains(&index) { index + size as i64 } else { index }, size)
}

/// Inputs: the data, a box to write over part of it, and the box's first corner, which is moved so that it fits.
pub(crate) struct DynamicUpdateSlice;

impl Operator for DynamicUpdateSlice {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(3..=3, 1)?;
        let (carrier, shape) = (Carrier::of(cx, 0)?, cx.input(0)?.shape.clone());
        let (update, strides) = (carrier.input(cx, 1)?.shape.clone(), shape.strides());
        let fits = update.rank() == shape.rank() && update.iter().zip(shape.iter()).all(|(part, whole)| part <= whole);
        ensure!(fits, ShapeMismatch, "the update {update} does not fit in {shape}");
        let begin = IndexInput::with_len(cx, 2, shape.rank())?;
        let keep = Region::whole(&shape).copy(cx, carrier);
        let replace = Region::between(&update, &update.strides(), &strides).copy(cx, carrier);
        carrier.prepare(
            cx,
            vec![shape.clone()],
            Box::new(move |inputs, _, output| {
                let (begin, pool) = (begin.read(inputs.io), inputs.io.pool());
                keep.run(pool, inputs.get(0), output);
                if update.elements() > 0 {
                    let start = |axis: usize| begin.get(axis).clamp(0, (shape[axis] - update[axis]) as i64) as usize;
                    let offset: usize = (0..shape.rank()).map(|axis| start(axis) * strides[axis]).sum();
                    replace.run(pool, inputs.get(1), &mut output[offset * carrier.size..]);
                }
                Ok(())
            }),
        )
    }
}
