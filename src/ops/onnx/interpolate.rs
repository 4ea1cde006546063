//! Resizes a tensor along any of its axes, in each of the ways that frameworks place the new positions among the old.

use super::picks;
use super::targets::Target;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::resize::{Resampling, Tap};
use crate::tensor::{DType, Shape, cast_mut, try_collect, with_room};
use crate::threads::Pool;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rounding {
    Down,
    Up,
    TiesDown,
    TiesUp,
    TiesToEven,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Filter {
    Nearest(Rounding),
    Linear,
    /// Keys's, with this parameter.
    Cubic(f32),
}

impl Rounding {
    pub(super) fn apply(self, position: f32) -> f32 {
        match self {
            Self::Down => position.floor(),
            Self::Up => position.ceil(),
            Self::TiesDown => (position - 0.5).ceil(),
            Self::TiesUp => (position + 0.5).floor(),
            Self::TiesToEven => position.round_ties_even(),
        }
    }
}

impl Filter {
    /// The elements on each side that have a weight.
    pub(super) fn radius(self) -> usize {
        if let Self::Cubic(_) = self { 2 } else { 1 }
    }

    /// For a filter that blends.
    pub(super) fn weight(self, distance: f32) -> f32 {
        let x = distance.abs();
        match self {
            _ if x >= self.radius() as f32 => 0.0,
            Self::Cubic(a) if x <= 1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
            Self::Cubic(a) => a * (((x - 5.0) * x + 8.0) * x - 4.0),
            _ => 1.0 - x,
        }
    }
}

/// Where a new position lies among the old.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Coordinates {
    HalfPixel,
    /// The same, with what rounding the size has cut off shared between the two ends.
    HalfPixelSymmetric,
    /// The same, but a single element lies on the first.
    PytorchHalfPixel,
    /// Half a pixel is added, and not taken off again.
    HalfPixelForward,
    AlignCorners,
    Asymmetric,
    Crop,
}

/// Inputs: the data, and what [`ResizeTargets`](super::ResizeTargets) gives.
#[derive(Clone, Copy)]
pub(crate) struct Interpolate {
    pub filter: Filter,
    pub coordinates: Coordinates,
    /// Whether the filter widens as an axis shrinks.
    pub antialias: bool,
    /// Whether the weights past an edge go to the others, or else to the edge.
    pub excludes_outside: bool,
    /// The value where a crop reaches past the input.
    pub outside: f32,
}

/// The resizing of one axis.
#[derive(Clone, Copy)]
struct Axis {
    old: usize,
    new: usize,
    scale: f32,
    crop: [f32; 2],
}

impl Axis {
    fn changes(self) -> bool {
        self.old != self.new || self.scale != 1.0 || self.crop != [0.0, 1.0]
    }

    fn position(self, coordinates: Coordinates, index: usize) -> f32 {
        let x = index as f32;
        let old = self.old as f32;
        let new = self.new as f32;
        let centred = (x + 0.5) / self.scale - 0.5;
        let [start, end] = self.crop;
        match coordinates {
            _ if !self.changes() => x,
            Coordinates::PytorchHalfPixel | Coordinates::AlignCorners if self.new == 1 => 0.0,
            Coordinates::HalfPixel | Coordinates::PytorchHalfPixel => centred,
            Coordinates::HalfPixelSymmetric => centred + old / 2.0 * (1.0 - new / (self.scale * old)),
            Coordinates::HalfPixelForward => (x + 0.5) / self.scale,
            Coordinates::AlignCorners => x * (old - 1.0) / (new - 1.0),
            Coordinates::Asymmetric => x / self.scale,
            Coordinates::Crop if self.new == 1 => (start + end) / 2.0 * (old - 1.0),
            Coordinates::Crop => start * (old - 1.0) + x * (end - start) * (old - 1.0) / (new - 1.0),
        }
    }
}

impl Interpolate {
    /// Whether each element of the output is one of the input's.
    pub fn only_moves(&self) -> bool {
        matches!(self.filter, Filter::Nearest(_)) && self.coordinates != Coordinates::Crop
    }

    fn axes(cx: &Operands<'_>) -> Result<Vec<Axis>> {
        let input = cx.input(0)?;
        cx.input_of(1, &[DType::F64])?;
        let (targets, rest) = cx.value(1)?.values::<f64>().as_chunks();
        ensure!(
            targets.len() == input.shape.rank() && rest.is_empty(),
            ShapeMismatch,
            "its targets do not fit {input}"
        );
        let axis = |(&old, &[new, scale, start, end]): (&usize, &Target)| {
            let is_possible = new == 0.0 || (new > 0.0 && old > 0 && scale > 0.0);
            ensure!(is_possible, InvalidValue, "cannot resize an axis of {input} to {new}");
            Ok(Axis { old, new: new as usize, scale: scale as f32, crop: [start as f32, end as f32] })
        };
        input.shape.iter().zip(targets).map(axis).collect()
    }

    /// For a filter that is no wider than two elements.
    fn taps(&self, axis: Axis) -> Result<Vec<Tap>> {
        let last = axis.old as u32 - 1;
        try_collect((0..axis.new).map(|index| {
            let position = match (self.filter, axis.position(self.coordinates, index)) {
                (Filter::Nearest(rounding), position) => rounding.apply(position),
                (_, position) => position,
            };
            let low = (position as u32).min(last);
            let high = (position.ceil() as u32).min(last);
            Tap { low, high, weight: if low == high { 0.0 } else { position - low as f32 } }
        }))
    }

    /// As a batch of images whose rows are the axis `first`, and whose columns are the next.
    fn as_images(&self, cx: &Prepare<'_>, axes: &[Axis], first: usize) -> Result<Prepared> {
        let resampling = Resampling {
            dtype: cx.input(0)?.dtype,
            input: [axes[first].old, axes[first + 1].old, axes[first + 2..].iter().map(|axis| axis.old).product()],
            rows: self.taps(axes[first])?,
            columns: self.taps(axes[first + 1])?,
        };
        let blends = self.filter == Filter::Linear;
        let scratch = if blends { resampling.scratch_bytes().saturating_mul(cx.pool().threads()) } else { 0 };
        let isa = cx.isa();
        let prepared = Prepared::new(move |io| {
            let from = io.input(0);
            let row_bytes = resampling.row_bytes();
            io.pool().for_rows_with(io.output(0), row_bytes, row_bytes / 2, io.scratch(), &|first, to, scratch| {
                if blends {
                    resampling.bilinear(isa, from, first, to, cast_mut(scratch));
                } else {
                    resampling.nearest(from, first, to);
                }
            });
            Ok(())
        });
        Ok(prepared.with_scratch(scratch))
    }

    /// One axis after another.
    fn in_passes(&self, axes: &[Axis]) -> Result<Prepared> {
        let mut shape: Shape = axes.iter().map(|axis| axis.old).collect();
        let mut passes = Vec::new();
        for (index, &axis) in axes.iter().enumerate().filter(|(_, axis)| axis.changes()) {
            shape[index] = axis.new;
            passes.push(Pass::new(self, axis, shape.checked_elements()?, shape.split_at_axis(index).2)?);
        }
        let Some(last) = passes.pop() else { return Ok(Prepared::view(0)) };
        let room = passes.iter().map(|pass| pass.elements).max().unwrap_or(0);
        let steps = passes.iter().chain([&last]).map(|pass| pass.elements.saturating_mul(pass.width)).max();
        let prepared = Prepared::new(move |io| {
            let (mut current, mut next) = io.scratch::<f32>().split_at_mut(room);
            for (index, pass) in passes.iter().enumerate() {
                pass.run(io.pool(), if index == 0 { io.input(0) } else { current }, &mut next[..pass.elements]);
                std::mem::swap(&mut current, &mut next);
            }
            last.run(io.pool(), if passes.is_empty() { io.input(0) } else { current }, io.output(0));
            Ok(())
        });
        Ok(prepared.with_scratch(DType::F32.byte_size(2 * room)?).with_steps(steps.as_slice()))
    }
}

impl Operator for Interpolate {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        let input = cx.input(0)?;
        cx.expect_output(0, input.dtype)?;
        let is_taken = input.dtype == DType::F32 || (self.only_moves() && input.dtype.size() > 0);
        ensure!(is_taken, Unsupported, "cannot resize {input} in this way");
        Ok(Inferred::one(Self::axes(cx)?.iter().map(|axis| axis.new).collect::<Shape>()))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        if cx.output_shape(0).elements() == 0 {
            return Ok(Prepared::idle());
        }
        let axes = Self::axes(cx)?;
        let Some(last) = axes.iter().rposition(|axis| axis.changes()) else { return Ok(Prepared::view(0)) };
        let is_image = last > 0 && !axes[..last - 1].iter().any(|axis| axis.changes());
        let is_bilinear = self.filter == Filter::Linear && !self.antialias && self.coordinates != Coordinates::Crop;
        if is_image && (is_bilinear || self.only_moves()) {
            return self.as_images(cx, &axes, last - 1);
        }
        if self.only_moves() {
            let sources = |&axis: &Axis| try_collect(self.taps(axis)?.into_iter().map(|tap| tap.low));
            return picks::prepare(cx.input(0)?, axes.iter().map(sources).collect::<Result<_>>()?);
        }
        self.in_passes(&axes)
    }
}

/// Resizes the middle axis of `[outer, old, inner]`.
struct Pass {
    axis: Axis,
    inner: usize,
    /// Of the result.
    elements: usize,
    /// For each new position, `width` old ones and their weights.
    taps: Vec<(u32, f32)>,
    width: usize,
    /// What each new position starts from, which is zero unless it lies outside.
    starts: Vec<f32>,
}

impl Pass {
    fn new(op: &Interpolate, axis: Axis, elements: usize, inner: usize) -> Result<Self> {
        let is_nearest = matches!(op.filter, Filter::Nearest(_));
        let stretch = if op.antialias && !is_nearest { axis.scale.clamp(1.0 / axis.old as f32, 1.0) } else { 1.0 };
        let reach = (op.filter.radius() as f32 / stretch).ceil() as i64;
        let width = 2 * reach as usize;
        let last = axis.old as i64 - 1;
        let mut taps = with_room(axis.new.saturating_mul(width))?;
        let mut starts = with_room(axis.new)?;
        for index in 0..axis.new {
            let mut position = axis.position(op.coordinates, index);
            let is_outside = op.coordinates == Coordinates::Crop && !(0.0..=last as f32).contains(&position);
            if let Filter::Nearest(rounding) = op.filter {
                position = rounding.apply(position);
            }
            let first = (position.floor() as i64).clamp(-1, last + 1) + 1 - reach;
            let weight = |at: i64| match op.excludes_outside && !(0..=last).contains(&at) {
                true => 0.0,
                false => op.filter.weight((at as f32 - position) * stretch),
            };
            let span = first..first + width as i64;
            let total: f32 = span.clone().map(weight).sum();
            let share = |at: i64| if is_outside || total == 0.0 { 0.0 } else { weight(at) / total };
            taps.extend(span.map(|at| (at.clamp(0, last) as u32, share(at))));
            starts.push(if is_outside { op.outside } else { 0.0 });
        }
        Ok(Self { axis, inner, elements, taps, width, starts })
    }

    fn run(&self, pool: &Pool, input: &[f32], output: &mut [f32]) {
        let Self { axis: Axis { old, new, .. }, inner, width, .. } = *self;
        pool.for_rows(output, inner, inner.saturating_mul(width), &|first, rows| {
            for (row, to) in (first..).zip(rows.chunks_exact_mut(inner)) {
                let slab = &input[row / new * old * inner..];
                to.fill(self.starts[row % new]);
                for &(source, weight) in self.taps[row % new * width..][..width].iter().filter(|tap| tap.1 != 0.0) {
                    to.iter_mut().zip(&slab[source as usize * inner..]).for_each(|(sum, value)| *sum += weight * value);
                }
            }
        });
    }
}
