//! Surrounds a tensor's elements with a value, or with their mirror images.

use smallvec::SmallVec;

use super::carrier::Carrier;
use super::indices;
use super::moves::{CopySource, Moves, Region, infer_moved};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::copy::Axis;
use crate::tensor::Shape;

/// The amounts before and after each dimension.
pub(super) type Margins = SmallVec<[[usize; 2]; 6]>;

/// The margins of `rank` dimensions, from an input of shape `[rank, 2]`.
pub(super) fn margins(cx: &Operands<'_>, input: usize, rank: usize) -> Result<Margins> {
    Ok(Margins::from_slice(indices::sizes(&indices::exactly(cx, input, 2 * rank)?)?.as_chunks().0))
}

fn grown(input: &Shape, margins: &[[usize; 2]]) -> Shape {
    input.iter().zip(margins).map(|(size, [before, after])| size.saturating_add(before + after)).collect()
}

/// Inputs: the data, the `[rank, 2]` paddings, and optionally the value to pad with, which is otherwise zero.
pub(crate) struct Pad;

impl Pad {
    // The positions of the inputs.
    const DATA: usize = 0;
    const PADDINGS: usize = 1;
    const VALUE: usize = 2;
}

impl Operator for Pad {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=3, 1)?;
        let input = &cx.input(Self::DATA)?.shape;
        let carrier = Carrier::of(cx, Self::DATA)?;
        if cx.optional_input(Self::VALUE).is_some() {
            carrier.scalar(cx, Self::VALUE)?;
        }
        Ok(Inferred::one(grown(input, &margins(cx, Self::PADDINGS, input.rank())?)))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let input = &cx.input(Self::DATA)?.shape;
        let shape = cx.output_shape(0);
        let margins = margins(cx, Self::PADDINGS, input.rank())?;
        let value = if cx.optional_input(Self::VALUE).is_some() {
            CopySource::Input(Self::VALUE)
        } else {
            CopySource::zero(cx)?
        };
        let mut moves = Moves::new(cx, Self::DATA)?;
        // Each dimension in turn fills its two margins, and leaves the box between them to the next.
        let strides = shape.strides();
        let mut left = Region::between(shape, &vec![0; shape.rank()], &strides);
        for (axis, &[before, after]) in margins.iter().enumerate() {
            let start = left.to;
            left.axes[axis].len = before;
            moves.add(value, &left);
            left.axes[axis].len = after;
            left.to = start + (before + input[axis]) * strides[axis];
            moves.add(value, &left);
            left.axes[axis].len = input[axis];
            left.to = start + before * strides[axis];
        }
        let inside = Region { to: left.to, ..Region::between(input, &input.strides(), &strides) };
        moves.add(CopySource::Input(Self::DATA), &inside);
        moves.finish()
    }
}

/// Pads with mirror images. Inputs: the data and the `[rank, 2]` paddings.
pub(crate) struct MirrorPad {
    /// Whether an image starts with the edge itself.
    pub symmetric: bool,
}

impl MirrorPad {
    /// How many elements at an edge are left out of its image.
    fn skipped(&self) -> usize {
        usize::from(!self.symmetric)
    }
}

impl Operator for MirrorPad {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        let input = &cx.input(0)?.shape;
        let margins = margins(cx, 1, input.rank())?;
        for (axis, &[before, after]) in margins.iter().enumerate() {
            let fits = before.max(after) <= input[axis].saturating_sub(self.skipped());
            ensure!(fits, InvalidValue, "cannot mirror {before} and {after} elements of axis {axis} of shape {input}");
        }
        infer_moved(cx, grown(input, &margins))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let input = &cx.input(0)?.shape;
        let shape = cx.output_shape(0);
        let margins = margins(cx, 1, input.rank())?;
        let skip = self.skipped();
        let mut moves = Moves::new(cx, 0)?;
        let mut lists = Vec::new();
        for (axis, (from, to)) in input.strides().into_iter().zip(shape.strides()).enumerate() {
            let size = input[axis];
            let [before, after] = margins[axis];
            let image = |len: usize, past: usize, at: usize| {
                Region::new(past.saturating_sub(1) * from, at * to, &[Axis { len, from: -(from as isize), to }])
            };
            lists.push(vec![
                image(before, before + skip, 0),
                Region::new(0, before * to, &[Axis::new(size, from, to)]),
                image(after, size.saturating_sub(skip), before + size),
            ]);
        }
        Region::product(&lists)?.iter().for_each(|region| moves.add(CopySource::Input(0), region));
        moves.finish()
    }
}
