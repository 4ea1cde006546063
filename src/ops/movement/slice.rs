//! Reads or replaces a box of a tensor.
//!
//! Where only the box's place is computed at run time, as in a loop over a sequence, its shape stays static.

use smallvec::SmallVec;

use super::carrier::Carrier;
use super::indices::{self, IndexInput, position};
use super::moves::{Moves, Region, infer_moved};
use crate::error::{Result, ensure, err};
use crate::graph::{Inferred, Ints, Io, Operands, Operator, Prepare, Prepared};
use crate::tensor::Shape;

/// Inputs: the data, the box's first corner, and its sizes, where -1 reaches to the end.
#[derive(PartialEq)]
pub(crate) struct Slice;

impl Slice {
    /// The box's first corner, or `None` if each run gives its own and the box's sizes do not depend on it.
    fn fixed_begin(cx: &Operands<'_>) -> Result<Option<Ints>> {
        let rank = cx.input(0)?.shape.rank();
        if !cx.is_constant(1) && !indices::exactly(cx, 2, rank)?.contains(&-1) {
            return Ok(None);
        }
        indices::exactly(cx, 1, rank).map(Some)
    }
}

impl Operator for Slice {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 1)?;
        let input = &cx.input(0)?.shape;
        let mut sizes = indices::exactly(cx, 2, input.rank())?;
        let fixed_begin = Self::fixed_begin(cx)?;
        // A box that does not fit at the origin fits nowhere.
        let begin = |axis: usize| fixed_begin.as_ref().map_or(0, |begin| begin[axis]);
        for (axis, size) in sizes.iter_mut().enumerate().filter(|(_, size)| **size == -1) {
            *size = (input[axis] as i64).saturating_sub(begin(axis));
        }
        let shape = Shape::from_signed(&sizes)?;
        corner(input, &shape, &begin)?;
        if fixed_begin.is_none() {
            IndexInput::with_len(cx, 1, input.rank())?;
        }
        infer_moved(cx, shape)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let input = cx.input(0)?.shape.clone();
        let shape = cx.output_shape(0).clone();
        let region = Region::between(&shape, &input.strides(), &shape.strides());
        if let Some(begin) = Self::fixed_begin(cx)? {
            let from = corner(&input, &shape, &|axis| begin[axis])?;
            return Moves::single(cx, &|| Region { from, ..region.clone() });
        }
        let begin = IndexInput::new(cx, 1)?;
        read_moving(cx, &region, move |io| corner(&input, &shape, &|axis| begin.read(io).get(axis)))
    }
}

/// The position of a box's first element, if the box lies within the input.
fn corner(input: &Shape, sizes: &Shape, begin: &dyn Fn(usize) -> i64) -> Result<usize> {
    (0..input.rank()).try_fold(0, |outer, axis| {
        let begin = begin(axis);
        let size = sizes[axis];
        let fits = (0..=input[axis] as i64 - size as i64).contains(&begin);
        ensure!(fits, InvalidValue, "{size} elements from {begin} are out of range for axis {axis} of shape {input}");
        Ok(outer * input[axis] + if size == 0 { 0 } else { begin as usize })
    })
}

/// Reads a region of input 0 that each run shifts by `offset` elements.
fn read_moving(
    cx: &Prepare<'_>,
    region: &Region,
    offset: impl Fn(&Io<'_>) -> Result<usize> + Send + 'static,
) -> Result<Prepared> {
    let carrier = Carrier::of(cx, 0)?;
    let copy = region.copy(cx, carrier);
    carrier.prepare(
        cx,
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
#[derive(Clone, Copy, Default, PartialEq)]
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

/// What a [`StridedSlice`] takes from its input.
struct Selection {
    shape: Shape,
    /// The first element, if every index in `picked` is zero.
    from: usize,
    /// As [`Region::read`] takes them.
    loops: SmallVec<[(usize, isize); 6]>,
    picked: Vec<Pick>,
}

/// A dimension of which each run picks one element.
struct Pick {
    /// Where in `begin` the element's position is.
    index: usize,
    size: usize,
    stride: usize,
}

impl Operator for StridedSlice {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(4..=4, 1)?;
        infer_moved(cx, self.select(cx)?.shape)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let Selection { from, loops, picked, .. } = self.select(cx)?;
        let region = Region::read(from, &loops);
        if picked.is_empty() {
            return Moves::single(cx, &|| region.clone());
        }
        let begin = IndexInput::new(cx, 1)?;
        read_moving(cx, &region, move |io| {
            picked.iter().map(|pick| Ok(wrapped(begin.read(io).get(pick.index), pick.size)? * pick.stride)).sum()
        })
    }
}

impl StridedSlice {
    fn select(&self, cx: &Operands<'_>) -> Result<Selection> {
        let input = &cx.input(0)?.shape;
        let steps = cx.ints(3)?;
        let count = steps.len();
        let strides = input.strides();
        ensure!(count < 32, LimitExceeded, "{count} indices are past the limit of 31");
        let given = (1u32 << count) - 1;
        let ellipsis = self.ellipsis_mask & given;
        ensure!(ellipsis.count_ones() <= 1, InvalidModel, "has more than one ellipsis");
        let new_axes = self.new_axis_mask & given & !ellipsis;
        let indexing = given & !ellipsis & !new_axes;
        let spare = input.rank().checked_sub(indexing.count_ones() as usize);
        let spare = spare.ok_or_else(|| err!(ShapeMismatch, "has too many indices for shape {input}"))?;

        let whole = self.begin_mask & self.end_mask;
        let is_moving = !cx.is_constant(1) && indexing & !self.shrink_axis_mask & !whole == 0;
        let bounds = |input| if is_moving { Ok(Ints::from_elem(0, count)) } else { indices::exactly(cx, input, count) };
        let begin = bounds(1)?;
        let end = bounds(2)?;

        let mut shape = Shape::scalar();
        let mut loops = SmallVec::new();
        let mut from = 0;
        let mut axis = 0;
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
                let size = input[axis];
                let stride = strides[axis];
                let step = steps[index];
                ensure!(step != 0, InvalidValue, "the stride of index {index} is zero");
                if !has(self.shrink_axis_mask) {
                    let (start, len) = self.range(index, size, begin[index], end[index], step);
                    shape.push(len);
                    loops.push((len, if len > 1 { step as isize * stride as isize } else { 0 }));
                    from += start * stride;
                } else if has(self.begin_mask) {
                    from += wrapped(if step > 0 { 0 } else { -1 }, size)? * stride;
                } else if is_moving {
                    picked.push(Pick { index, size, stride });
                } else {
                    from += wrapped(begin[index], size)? * stride;
                }
                axis += 1;
            }
        }
        if !picked.is_empty() {
            IndexInput::with_len(cx, 1, count)?;
        }
        Ok(Selection { shape, from, loops, picked })
    }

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
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 1)?;
        let shape = &cx.input(0)?.shape;
        let update = &Carrier::of(cx, 0)?.input(cx, 1)?.shape;
        let fits = update.rank() == shape.rank() && update.iter().zip(shape.iter()).all(|(part, whole)| part <= whole);
        ensure!(fits, ShapeMismatch, "the update {update} does not fit in {shape}");
        IndexInput::with_len(cx, 2, shape.rank())?;
        Ok(Inferred::one(shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let carrier = Carrier::of(cx, 0)?;
        let shape = cx.output_shape(0).clone();
        let strides = shape.strides();
        let update = cx.input(1)?.shape.clone();
        let begin = IndexInput::new(cx, 2)?;
        let keep = Region::whole(&shape).copy(cx, carrier);
        let replace = Region::between(&update, &update.strides(), &strides).copy(cx, carrier);
        let replaces_all = update == shape;
        let prepared = carrier.prepare(
            cx,
            Box::new(move |inputs, _, output| {
                let begin = begin.read(inputs.io);
                let pool = inputs.io.pool();
                if !replaces_all && !inputs.io.is_overwritten(0) {
                    keep.run(pool, inputs.get(0), output);
                }
                if update.elements() > 0 {
                    let start = |axis: usize| begin.get(axis).clamp(0, (shape[axis] - update[axis]) as i64) as usize;
                    let offset: usize = (0..shape.rank()).map(|axis| start(axis) * strides[axis]).sum();
                    replace.run(pool, inputs.get(1), &mut output[offset * carrier.size..]);
                }
                Ok(())
            }),
        )?;
        Ok(if carrier.is_direct() { prepared.overwriting(0) } else { prepared })
    }
}
