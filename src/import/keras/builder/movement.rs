//! Shapes as values, and the operations that rearrange elements.

use std::ops::Range;
use std::sync::Arc;

use super::arithmetic::broadcast;
use super::{Dim, Symbol, agree};
use crate::error::{Result, ensure, err};
use crate::ops::movement::{
    self, BroadcastTo, Concat, ExpandDims, Gather, Identity, Measure, Pack, Pad, Reshape, Reverse, Split, Squeeze,
    Tile, Transpose,
};
use crate::tensor::{DType, MAX_RANK, try_filled};

fn product(sizes: &[Dim]) -> Dim {
    sizes.iter().try_fold(1usize, |product, &size| product.checked_mul(size?))
}

impl Symbol {
    /// A new value with the same contents, which can have a name of its own.
    pub fn alias(&self) -> Result<Self> {
        self.apply(Identity, &[], self.dtype, self.shape.clone())
    }

    /// The shape, as a vector that is measured for each plan, so that the graph holds for any size of input.
    pub fn measure(&self) -> Result<Self> {
        let ints = self.shape.iter().map(|size| size.map(|size| size as i64)).collect();
        Ok(self.apply(Measure::Shape, &[], DType::I32, vec![Some(self.rank())])?.knowing(Some(ints)))
    }

    /// The size of each dimension, as scalars.
    pub fn sizes(&self) -> Result<Vec<Self>> {
        let shape = self.measure()?;
        (0..self.rank()).map(|axis| shape.gather(&self.builder().int(axis as i64)?, 0)).collect()
    }

    pub fn size(&self, axis: usize) -> Result<Self> {
        self.measure()?.gather(&self.builder().int(axis as i64)?, 0)
    }

    /// The dimensions that this vector of sizes describes.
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
        self.number(0.0)?.apply(movement::Range, &[self, &self.number(1.0)?], self.dtype, self.as_shape()?)
    }

    /// One of the sizes may be -1.
    pub fn reshape_to(&self, sizes: &Self) -> Result<Self> {
        let mut shape = sizes.as_shape()?;
        let (total, rest) = (product(&self.shape), sizes.ints.iter().flatten().position(|&size| size == Some(-1)));
        if let Some(rest) = rest {
            shape[rest] = Some(1);
            shape[rest] = total.zip(product(&shape)).and_then(|(total, others)| total.checked_div(others));
        }
        let fits = agree(&[total], &[product(&shape)]);
        ensure!(fits, ShapeMismatch, "cannot reshape {self} to {}", super::ShapeText(&shape));
        self.apply(Reshape, &[sizes], self.dtype, shape)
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
        let shape = [&self.shape[..axis], &[Some(1)], &self.shape[axis..]].concat();
        let ints = self.ints.clone().filter(|_| self.rank() == 0);
        Ok(self.apply(ExpandDims, &[&self.builder().int(axis as i64)?], self.dtype, shape)?.knowing(ints))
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
        let shape = [&self.shape[..axis], &self.shape[axis + 1..]].concat();
        self.apply(Squeeze { axes: vec![axis as i64] }, &[], self.dtype, shape)
    }

    pub fn transpose(&self, order: &[usize]) -> Result<Self> {
        let is_order = order.len() == self.rank() && (0..self.rank()).all(|axis| order.contains(&axis));
        ensure!(is_order, ShapeMismatch, "{order:?} is not an order of the axes of {self}");
        if order.is_sorted() {
            return Ok(self.clone());
        }
        let shape = order.iter().map(|&axis| self.shape[axis]).collect();
        self.apply(Transpose, &[&self.builder().indices(order)?], self.dtype, shape)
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
        self.apply(Reverse, &[&self.builder().indices(axes)?], self.dtype, self.shape.clone())
    }

    pub fn concat(parts: &[Self], axis: i64) -> Result<Self> {
        let (first, others) = parts.split_first().ok_or_else(|| err!(InvalidModel, "wants at least one tensor"))?;
        let (axis, mut shape) = (first.axis(axis)?, first.shape.clone());
        if let Some(moved) =
            parts.iter().map(|part| part.channels_last.clone()).collect::<Option<Vec<_>>>().filter(|_| axis == 1)
        {
            return Self::concat(&moved, -1)?.channels_first();
        }
        for part in others {
            let total =
                shape[axis].zip(*part.shape.get(axis).unwrap_or(&None)).and_then(|(sum, size)| sum.checked_add(size));
            shape[axis] = None;
            ensure!(agree(&shape, &part.shape), ShapeMismatch, "cannot join {first} and {part} along axis {axis}");
            shape.iter_mut().zip(&part.shape).for_each(|(size, other)| *size = size.or(*other));
            shape[axis] = total;
        }
        let ints = parts.iter().map(|part| part.ints.clone()).collect::<Option<Vec<_>>>().map(|lists| lists.concat());
        let joined =
            first.apply(Concat { axis: axis as i64 }, &others.iter().collect::<Vec<_>>(), first.dtype, shape)?;
        Ok(joined.knowing(ints.filter(|ints| ints.len() <= MAX_RANK)))
    }

    pub fn stack(parts: &[Self], axis: usize) -> Result<Self> {
        let (first, others) = parts.split_first().ok_or_else(|| err!(InvalidModel, "wants at least one tensor"))?;
        ensure!(axis <= first.rank(), ShapeMismatch, "cannot insert axis {axis} in {first}");
        let shape = [&first.shape[..axis], &[Some(parts.len())], &first.shape[axis..]].concat();
        let ints = (first.rank() == 0).then(|| parts.iter().map(Self::known).collect());
        Ok(first
            .apply(Pack { axis: axis as i64 }, &others.iter().collect::<Vec<_>>(), first.dtype, shape)?
            .knowing(ints))
    }

    /// `N` equal parts of the last dimension.
    pub fn split<const N: usize>(&self) -> Result<[Self; N]> {
        let parts = self.split_along(self.axis(-1)?, N)?;
        Ok(std::array::from_fn(|index| parts[index].clone()))
    }

    pub fn split_along(&self, axis: usize, count: usize) -> Result<Vec<Self>> {
        /// More outputs than any model has, and few enough to allocate.
        const MOST_PARTS: usize = 1 << 16;
        let divides = (1..=MOST_PARTS).contains(&count) && self.shape[axis].is_none_or(|size| size % count == 0);
        ensure!(divides, ShapeMismatch, "cannot split axis {axis} of {self} into {count} equal parts");
        let mut shape = self.shape.clone();
        shape[axis] = shape[axis].map(|size| size / count);
        self.builder().node(
            Arc::new(Split),
            &[self, &self.builder().int(axis as i64)?],
            try_filled(count, (self.dtype, shape))?,
        )
    }

    pub fn gather(&self, indices: &Self, axis: usize) -> Result<Self> {
        let shape = [&self.shape[..axis], &indices.shape, &self.shape[axis + 1..]].concat();
        let picked = |ints: &Vec<Option<i64>>| Some(vec![*ints.get(usize::try_from(indices.known()?).ok()?)?]);
        let gathered = self.apply(Gather { axis: axis as i64, batch_dims: 0 }, &[indices], self.dtype, shape)?;
        Ok(gathered.knowing(self.ints.as_ref().and_then(picked)))
    }

    /// Pads each dimension with `[before, after]` zeros.
    pub fn pad(&self, margins: &[[usize; 2]]) -> Result<Self> {
        let paddings = self.builder().indices(margins.as_flattened())?.reshape(&[-1, 2])?;
        self.apply(Pad, &[&paddings], self.dtype, self.padded_shape(margins)?)
    }

    pub fn padded_shape(&self, margins: &[[usize; 2]]) -> Result<Vec<Dim>> {
        let sizes = self.expect_rank(margins.len())?.shape.iter().zip(margins);
        Ok(sizes.map(|(size, &[before, after])| (*size)?.checked_add(before)?.checked_add(after)).collect())
    }

    /// Repeats the whole of each dimension.
    pub fn tile(&self, counts: &Self) -> Result<Self> {
        let known = counts.as_shape()?;
        let shape =
            self.expect_rank(known.len())?.shape.iter().zip(known).map(|(&size, count)| product(&[size, count]));
        self.apply(Tile, &[counts], self.dtype, shape.collect())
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
        let shape = sizes.as_shape()?;
        broadcast(&self.shape, &shape)?;
        self.apply(BroadcastTo, &[sizes], self.dtype, shape)
    }
}
