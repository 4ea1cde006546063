//! StableHLO's gather and scatter: boxes of a tensor, at corners that another tensor lists.

use super::carrier::Carrier;
use super::indices::{self, IndexInput, advance, axis_set, offset};
use super::moves::{Region, infer_moved};
use super::scatter::combining;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::combine::Combine;
use crate::tensor::{Dims, MAX_RANK, Shape};

// The positions of the inputs.
const DATA: usize = 0;
const CORNERS: usize = 1;
const UPDATES: usize = 2;

/// A corner is held to this distance from the origin: far enough outside to stay there, and near enough to add to.
const FAR: i64 = 1 << 40;

/// How the data (input 0), the corners (input 1) and the tensor of all the boxes relate.
pub(crate) struct WindowIndexing {
    /// The dimensions of the boxes' tensor that run within a box. The others run over the corners.
    pub window_axes: Vec<i64>,
    /// The dimensions of the data along which a box has size one, and no dimension of its own.
    pub collapsed_axes: Vec<i64>,
    /// The dimension of the data that each number of a corner is along.
    pub corner_axes: Vec<i64>,
    /// The dimension of input 1 that runs along a corner; its rank, if a corner is one number.
    pub vector_axis: i64,
}

/// A [`WindowIndexing`], checked against shapes.
struct WindowAxes {
    corners: IndexInput,
    /// The sizes and the strides of the dimensions of input 1 that run over the corners.
    list: Shape,
    list_strides: Dims,
    /// For each number of a corner: its dimension of the data, and its distance from the first in input 1.
    numbers: Vec<(usize, usize)>,
    /// The dimensions of the boxes' tensor that run over the corners.
    list_axes: Vec<usize>,
    /// Each of its other dimensions, and the dimension of the data that it runs along.
    window: Vec<(usize, usize)>,
}

impl WindowIndexing {
    fn axes(&self, cx: &Operands<'_>) -> Result<WindowAxes> {
        let data = &cx.input(DATA)?.shape;
        let mut list = cx.input(CORNERS)?.shape.clone();
        if self.vector_axis == list.rank() as i64 {
            list.push(1);
        }
        let vector_axis = indices::position(self.vector_axis, list.rank())?;
        let mut list_strides = list.strides();
        let len = list.remove(vector_axis);
        let step = list_strides.remove(vector_axis);
        axis_set(&self.corner_axes, data.rank())?;
        let is_window = axis_set(&self.window_axes, list.rank() + self.window_axes.len())?;
        let is_collapsed = axis_set(&self.collapsed_axes, data.rank())?;
        let fits = len == self.corner_axes.len() && self.window_axes.len() + self.collapsed_axes.len() == data.rank();
        ensure!(fits, ShapeMismatch, "the dimension numbers do not fit shape {data} and corners of {len} numbers");
        let axes = |set: &[bool], wanted: bool| (0..set.len()).filter(|&axis| set[axis] == wanted).collect::<Vec<_>>();
        Ok(WindowAxes {
            corners: IndexInput::new(cx, CORNERS)?,
            list,
            list_strides,
            numbers: self.corner_axes.iter().enumerate().map(|(index, &axis)| (axis as usize, index * step)).collect(),
            list_axes: axes(&is_window, false),
            window: axes(&is_window, true).into_iter().zip(axes(&is_collapsed, false)).collect(),
        })
    }
}

/// Reads boxes of `sizes`. A corner is moved so that its box fits. Inputs: the data and the corners.
pub(crate) struct GatherWindows {
    pub indexing: WindowIndexing,
    pub sizes: Vec<i64>,
}

impl Operator for GatherWindows {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        let data = &cx.input(DATA)?.shape;
        let sizes = Shape::from_signed(&self.sizes)?;
        let WindowAxes { list, list_axes, window, .. } = self.indexing.axes(cx)?;
        let is_within = sizes.rank() == data.rank() && sizes.iter().zip(data.iter()).all(|(part, whole)| part <= whole);
        let fits = is_within && self.indexing.collapsed_axes.iter().all(|&axis| sizes[axis as usize] == 1);
        ensure!(fits, ShapeMismatch, "cannot take slices of {sizes} from shape {data}");
        let mut shape: Shape = std::iter::repeat_n(0, list_axes.len() + window.len()).collect();
        list_axes.iter().zip(list.iter()).for_each(|(&axis, &size)| shape[axis] = size);
        window.iter().for_each(|&(axis, along)| shape[axis] = sizes[along]);
        infer_moved(cx, shape)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let carrier = Carrier::of(cx, DATA)?;
        let data = cx.input(DATA)?.shape.clone();
        let sizes = Shape::from_signed(&self.sizes)?;
        let WindowAxes { corners, list, list_strides, numbers, list_axes, window } = self.indexing.axes(cx)?;
        let shape = cx.output_shape(0);
        carrier.check(shape)?;
        let from = data.strides();
        let to = shape.strides();
        let mut region = Region::between(&sizes, &from, &vec![0; sizes.rank()]);
        window.iter().for_each(|&(axis, along)| region.axes[along].to = to[axis]);
        if shape.elements() == 0 {
            region = Region::whole(shape);
        }
        let copy = region.copy(cx, carrier);
        let to: Shape = list_axes.iter().map(|&axis| to[axis]).collect();
        carrier.prepare(
            cx,
            Box::new(move |inputs, _, output| {
                let corners = corners.read(inputs.io);
                let mut entry = Dims::from_elem(0, list.rank());
                let mut has_next = !output.is_empty();
                while has_next {
                    let first = offset(&entry, &list_strides);
                    let start = |&(axis, at): &(usize, usize)| {
                        corners.get(first + at).clamp(0, (data[axis] - sizes[axis]) as i64) as usize * from[axis]
                    };
                    let source = &inputs.get(DATA)[numbers.iter().map(start).sum::<usize>() * carrier.size..];
                    copy.run(inputs.io.pool(), source, &mut output[offset(&entry, &to) * carrier.size..]);
                    has_next = advance(&mut entry, &list);
                }
                Ok(())
            }),
        )
    }
}

/// Folds boxes into the data, but for elements that fall outside it. Inputs: the data, the corners, the boxes.
pub(crate) struct ScatterWindows {
    pub indexing: WindowIndexing,
    pub combine: Combine,
}

impl Operator for ScatterWindows {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 1)?;
        let carrier = combining(cx, self.combine)?;
        let data = &cx.input(DATA)?.shape;
        let WindowAxes { list, list_axes, window, .. } = self.indexing.axes(cx)?;
        let rows = &carrier.input(cx, UPDATES)?.shape;
        let fits = rows.rank() == list_axes.len() + window.len()
            && list_axes.iter().zip(list.iter()).all(|(&axis, &size)| rows[axis] == size);
        ensure!(fits, ShapeMismatch, "updates of shape {rows} are not {list} slices of shape {data}");
        Ok(Inferred::one(data))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let carrier = Carrier::of(cx, DATA)?;
        let data = cx.output_shape(0).clone();
        let WindowAxes { corners, list_strides, numbers, list_axes, window, .. } = self.indexing.axes(cx)?;
        let mut rows = cx.input(UPDATES)?.shape.clone();
        let combine = self.combine;
        let isa = cx.isa();
        // Where both tensors end in the same dimension of a box, its elements go as one run.
        let run = match window.last() {
            Some(&(axis, along)) if axis + 1 == rows.rank() && along + 1 == data.rank() => {
                std::mem::replace(&mut rows[axis], 1)
            }
            _ => 1,
        };
        let keep = Region::whole(&data).copy(cx, carrier);
        let size = carrier.size;
        let prepared = Prepared::new(move |io| {
            let corners = corners.read(io);
            let output = io.output::<u8>(0);
            if !io.is_overwritten(DATA) {
                keep.run(io.pool(), io.input(DATA), output);
            }
            let mut index = Dims::from_elem(0, rows.rank());
            let sizes = data.padded_to(1);
            let last = sizes.rank() - 1;
            for update in io.input::<u8>(UPDATES).chunks_exact((run * size).max(1)) {
                let first: usize = list_axes.iter().zip(&list_strides).map(|(&axis, step)| index[axis] * step).sum();
                let mut place = [0i64; MAX_RANK];
                numbers.iter().for_each(|&(axis, at)| place[axis] = corners.get(first + at).clamp(-FAR, FAR));
                window.iter().for_each(|&(axis, along)| place[along] += index[axis] as i64);
                advance(&mut index, &rows);
                let row = (0..last).try_fold(0, |row, axis| {
                    (0..sizes[axis] as i64).contains(&place[axis]).then(|| row * sizes[axis] + place[axis] as usize)
                });
                let start = place[last].max(0);
                let end = (place[last] + run as i64).min(sizes[last] as i64);
                if let Some(row) = row.filter(|_| start < end) {
                    let to =
                        &mut output[(row * sizes[last] + start as usize) * size..][..(end - start) as usize * size];
                    combine.apply(isa, carrier.dtype, to, &update[(start - place[last]) as usize * size..][..to.len()]);
                }
            }
            Ok(())
        });
        Ok(prepared.overwriting(DATA))
    }
}
