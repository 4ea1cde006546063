//! Shapes as values, and the operations that rearrange elements.

use std::ops::Range;
use std::sync::Arc;

use super::dims::Dim;
use super::rules::Trials;
use super::symbol::{Symbol, narrow};
use crate::error::{Result, ensure, err};
use crate::ops::movement::{
    self, BroadcastTo, Concat, ExpandDims, Gather, Identity, Measure, MirrorPad, Pack, Pad, Reshape, Reverse, Split,
    Squeeze, Tile, Transpose,
};
use crate::ops::top_k::TopK;
use crate::tensor::{DType, MAX_RANK, Quantization, try_filled};

impl Symbol {
    /// A new value with the same contents, which can have a name of its own.
    pub fn alias(&self) -> Result<Self> {
        self.apply(Identity, &[])
    }

    /// The same bytes, marked as quantised numbers that stand for themselves, which the integer layers take.
    pub fn with_unit_scale(&self) -> Result<Self> {
        let marked = self.alias()?;
        let id = self.builder().value_of(&marked)?;
        self.builder().with_graph(|graph| graph[id].quantization = Some(Arc::new(Quantization::per_tensor(1.0, 0))));
        Ok(marked)
    }

    /// The shape, as a vector that is measured for each plan, so that the graph holds for any size of input.
    pub fn measure(&self) -> Result<Self> {
        let ints = self.shape.iter().map(|size| size.map(|size| size as i64)).collect();
        Ok(self.apply_as(DType::I32, Measure::Shape, &[])?.knowing(Some(ints)))
    }

    /// The size of each dimension, as scalars.
    pub fn sizes(&self) -> Result<Vec<Self>> {
        let shape = self.measure()?;
        (0..self.rank()).map(|axis| shape.gather(&self.builder().int(axis as i64)?, 0)).collect()
    }

    pub fn size(&self, axis: usize) -> Result<Self> {
        self.measure()?.gather(&self.builder().int(axis as i64)?, 0)
    }

    /// The dimensions that this vector of sizes describes. One that is unknown or negative is free.
    pub fn as_shape(&self) -> Result<Vec<Dim>> {
        let rank =
            self.shape.first().map_or(Some(1), |&rank| rank).filter(|&rank| rank <= MAX_RANK && self.rank() <= 1);
        let rank = rank.ok_or_else(|| err!(Unsupported, "wants a shape of known rank, got {self}"))?;
        let size = |axis: usize| usize::try_from((*self.ints.as_ref()?.get(axis)?)?).ok();
        Ok((0..rank).map(size).collect())
    }

    /// Scalars as one vector.
    pub fn vector(&self, scalars: &[Self]) -> Result<Self> {
        if scalars.is_empty() { self.builder().ints(&[]) } else { Self::stack(scalars, 0) }
    }

    /// The numbers from zero up to this scalar.
    pub fn range(&self) -> Result<Self> {
        self.number(0.0)?.apply_stating(self.dtype, self.as_shape()?, movement::Range, &[self, &self.number(1.0)?])
    }

    /// One of the sizes may be -1.
    pub fn reshape_to(&self, sizes: &Self) -> Result<Self> {
        self.apply_stating(self.dtype, sizes.as_shape()?, Reshape, &[sizes])
    }

    pub fn reshape(&self, sizes: &[i64]) -> Result<Self> {
        self.reshape_to(&self.builder().ints(sizes)?)
    }

    /// Puts dimensions of these sizes in place of `axes`.
    pub fn replace_axes(&self, axes: Range<usize>, sizes: &[Self]) -> Result<Self> {
        let mut all = self.sizes()?;
        all.splice(axes, sizes.iter().cloned());
        self.reshape_to(&self.vector(&all)?)
    }

    /// Joins `axes` into one dimension.
    pub fn merge(&self, axes: Range<usize>) -> Result<Self> {
        if axes.len() == 1 {
            return Ok(self.clone());
        }
        let size =
            self.sizes()?[axes.clone()].iter().try_fold(self.builder().int(1)?, |product, size| product.mul(size))?;
        self.replace_axes(axes, &[size])
    }

    pub fn expand(&self, axis: usize) -> Result<Self> {
        ensure!(axis <= self.rank(), ShapeMismatch, "cannot insert axis {axis} in {self}");
        let ints = self.ints.clone().filter(|_| self.rank() == 0);
        Ok(self.apply(ExpandDims, &[&self.builder().int(axis as i64)?])?.knowing(ints))
    }

    /// With leading dimensions of size one, up to `rank`.
    pub fn padded_to(&self, rank: usize) -> Result<Self> {
        (self.rank()..rank).try_fold(self.clone(), |padded, _| padded.expand(0))
    }

    /// With trailing dimensions of size one, up to `rank`.
    pub fn extended_to(&self, rank: usize) -> Result<Self> {
        (self.rank()..rank).try_fold(self.clone(), |extended, axis| extended.expand(axis))
    }

    /// With this symbol's dimensions at the sorted `axes` of a tensor of `rank`, ready to broadcast against it.
    pub fn along(&self, axes: &[usize], rank: usize) -> Result<Self> {
        let Some(&first) = axes.first() else { return Ok(self.clone()) };
        (first..rank)
            .filter(|axis| !axes.contains(axis))
            .try_fold(self.clone(), |spread, axis| spread.expand(axis - first))
    }

    pub fn squeeze(&self, axis: usize) -> Result<Self> {
        let fits = self.shape.get(axis).is_some_and(|size| size.is_none_or(|size| size == 1));
        ensure!(fits, ShapeMismatch, "axis {axis} of {self} must have size 1");
        self.narrowed(axis, Some(1)).apply(Squeeze { axes: vec![axis as i64] }, &[])
    }

    pub fn transpose(&self, order: &[usize]) -> Result<Self> {
        let is_order = order.len() == self.rank() && (0..self.rank()).all(|axis| order.contains(&axis));
        ensure!(is_order, ShapeMismatch, "{order:?} is not an order of the axes of {self}");
        if order.is_sorted() {
            return Ok(self.clone());
        }

        self.apply(Transpose, &[&self.builder().indices(order)?])
    }

    pub fn move_axis(&self, from: usize, to: usize) -> Result<Self> {
        ensure!(from.max(to) < self.rank(), ShapeMismatch, "{self} has no axis {}", from.max(to));
        let mut order: Vec<usize> = (0..self.rank()).filter(|&axis| axis != from).collect();
        order.insert(to, from);
        self.transpose(&order)
    }

    /// Moves axis 1 to the end.
    pub fn channels_last(&self) -> Result<Self> {
        self.channels_last.clone().map_or_else(|| self.move_axis(1, self.axis(-1)?), Ok)
    }

    /// The inverse of [`Self::channels_last`], which then costs nothing.
    pub fn channels_first(&self) -> Result<Self> {
        let source = self.changed(|facts| facts.channels_last = None);
        Ok(source.move_axis(self.axis(-1)?, 1)?.changed(|facts| facts.channels_last = Some(source)))
    }

    pub fn reverse(&self, axes: &[usize]) -> Result<Self> {
        self.apply(Reverse, &[&self.builder().indices(axes)?])
    }

    pub fn concat(parts: &[Self], axis: i64) -> Result<Self> {
        let first = parts.first().ok_or_else(|| err!(InvalidModel, "wants at least one tensor"))?;
        let axis = first.axis(axis)?;
        let all_moved = parts.iter().map(|part| part.channels_last.clone()).collect::<Option<Vec<_>>>();
        if let Some(moved) = all_moved.filter(|_| axis == 1) {
            return Self::concat(&moved, -1)?.channels_first();
        }
        let ints = parts.iter().map(|part| part.ints.clone()).collect::<Option<Vec<_>>>().map(|lists| lists.concat());
        let joined_from_last = first.rank() - 1 - axis;
        let parts = Self::narrowed_together(&Vec::from_iter(parts), &|from_last, _| from_last != joined_from_last);
        let joined = Self::apply_to_all(first.dtype, Concat { axis: axis as i64 }, &parts)?;
        Ok(joined.knowing(ints.filter(|ints| ints.len() <= MAX_RANK)))
    }

    pub fn stack(parts: &[Self], axis: usize) -> Result<Self> {
        let first = parts.first().ok_or_else(|| err!(InvalidModel, "wants at least one tensor"))?;
        ensure!(axis <= first.rank(), ShapeMismatch, "cannot insert axis {axis} in {first}");
        let ints = (first.rank() == 0).then(|| parts.iter().map(Self::known).collect());
        let parts = Self::of_one_shape(&Vec::from_iter(parts));
        Ok(Self::apply_to_all(first.dtype, Pack { axis: axis as i64 }, &parts)?.knowing(ints))
    }

    /// `N` equal parts of the last dimension.
    pub fn split<const N: usize>(&self) -> Result<[Self; N]> {
        let parts = self.split_along(self.axis(-1)?, N)?;
        Ok(std::array::from_fn(|index| parts[index].clone()))
    }

    pub fn split_along(&self, axis: usize, count: usize) -> Result<Vec<Self>> {
        /// More outputs than any model has, and few enough to allocate.
        const MOST_PARTS: usize = 1 << 16;
        ensure!((1..=MOST_PARTS).contains(&count), ShapeMismatch, "cannot split {self} into {count} parts");
        let inputs = [self, &self.builder().int(axis as i64)?];
        let trials = Trials::default().along(axis, count, count);
        self.builder().node(Arc::new(Split), &inputs, &try_filled(count, self.dtype)?, &trials)
    }

    pub fn gather(&self, indices: &Self, axis: usize) -> Result<Self> {
        let picked = |ints: &Vec<Option<i64>>| Some(vec![*ints.get(usize::try_from(indices.known()?).ok()?)?]);
        let gathered = self.apply(Gather { axis: axis as i64, batch_dims: 0 }, &[indices])?;
        Ok(gathered.knowing(self.ints.as_ref().and_then(picked)))
    }

    /// Pads each dimension with `[before, after]` zeros.
    pub fn pad(&self, margins: &[[usize; 2]]) -> Result<Self> {
        self.apply(Pad, &[&self.paddings(margins)?])
    }

    /// [`Self::pad`], with the scalar `value` in place of zeros.
    pub fn pad_with(&self, margins: &[[usize; 2]], value: &Self) -> Result<Self> {
        self.apply(Pad, &[&self.paddings(margins)?, value])
    }

    /// Pads each dimension with `[before, after]` of its own elements, mirrored.
    pub fn mirror_pad(&self, margins: &[[usize; 2]], op: MirrorPad) -> Result<Self> {
        let mut trials = Trials::default();
        for (axis, &[before, after]) in margins.iter().enumerate() {
            let least_to_mirror = before.max(after).saturating_add(1);
            trials = trials.along(axis, least_to_mirror, 1);
        }
        self.apply_trying(&trials, op, &[&self.paddings(margins)?])
    }

    fn paddings(&self, margins: &[[usize; 2]]) -> Result<Self> {
        self.expect_rank(margins.len())?;
        let margins = margins.as_flattened().iter().map(|&margin| narrow(margin as i64));
        self.builder().array(&[self.rank(), 2], &margins.collect::<Result<Vec<i32>>>()?)
    }

    /// Repeats the whole of each dimension.
    pub fn tile(&self, counts: &Self) -> Result<Self> {
        self.expect_rank(counts.as_shape()?.len())?.apply_trying(&Trials::default().with_sizes_at(1), Tile, &[counts])
    }

    /// Puts a dimension of `count` copies at `axis`.
    pub fn copies(&self, axis: usize, count: usize) -> Result<Self> {
        let counts: Vec<usize> = (0..=self.rank()).map(|at| if at == axis { count } else { 1 }).collect();
        self.expand(axis)?.tile(&self.builder().indices(&counts)?)
    }

    /// Repeats each element along `axis`.
    pub fn repeat(&self, axis: usize, count: usize) -> Result<Self> {
        if count == 1 { Ok(self.clone()) } else { self.copies(axis + 1, count)?.merge(axis..axis + 2) }
    }

    pub fn broadcast_to(&self, sizes: &Self) -> Result<Self> {
        self.apply_stating(self.dtype, sizes.as_shape()?, BroadcastTo, &[sizes])
    }

    /// The `count` largest elements along the last axis, and their positions.
    pub fn top_k(&self, count: &Self, index_type: DType) -> Result<Vec<Self>> {
        let least_length = count.as_shape()?[0].unwrap_or(1);
        let trials = Trials::default().along(self.axis(-1)?, least_length, 1).with_sizes_at(1);
        self.builder().node(Arc::new(TopK), &[self, count], &[self.dtype, index_type], &trials)
    }
}
