//! Shapes as values, and the operations that rearrange elements. An axis may count from the end.

use std::sync::Arc;

use super::Term;
use crate::error::{Result, ensure, err};
use crate::ops::compare::Comparison;
use crate::ops::movement::{
    BroadcastTo, Concat, ExpandDims, Fill, Gather, Measure, Range, Reshape, Reverse, Split, Squeeze, StridedSlice,
    Transpose,
};
use crate::ops::onnx::Derived;
use crate::tensor::DType;

/// Resolves an axis of `shape`.
pub(crate) fn position(axis: i64, shape: &[i64]) -> Result<usize> {
    let resolved = usize::try_from(if axis < 0 { axis + shape.len() as i64 } else { axis }).ok();
    let resolved = resolved.filter(|&resolved| resolved < shape.len());
    resolved.ok_or_else(|| err!(InvalidValue, "axis {axis} is out of range for a tensor of rank {}", shape.len()))
}

/// The entries of a shape, or of another list, that must have `N`.
pub(crate) fn sizes<const N: usize>(list: &[i64]) -> Result<[i64; N]> {
    list.try_into().map_err(|_| err!(ShapeMismatch, "wants {N} sizes, got {list:?}"))
}

fn in_order(shape: &[i64]) -> Vec<i64> {
    (0..shape.len() as i64).collect()
}

impl Term<'_> {
    /// The sizes, as `int64`.
    pub fn shape(self) -> Self {
        self.apply_as(DType::I64, Measure::Shape, &[]).of_rank(Some(1))
    }

    /// A list of integers that follows from the shape.
    pub fn by_shape(self, rule: impl Fn(&[i64]) -> Result<Vec<i64>> + Send + Sync + 'static) -> Self {
        self.sheet.derive([self.shape()], move |[shape]| rule(shape))
    }

    /// The size of one axis, as a scalar.
    pub fn size(self, axis: i64) -> Self {
        self.by_shape(move |shape| Ok(vec![shape[position(axis, shape)?]])).scalar()
    }

    /// This axis and all after it.
    pub fn axes_from(self, first: i64) -> Self {
        self.by_shape(move |shape| Ok(in_order(shape).split_off(position(first, shape)?)))
    }

    /// One of the sizes may be -1.
    pub fn reshape(self, sizes: Self) -> Self {
        self.apply(Reshape, &[sizes]).of_rank(sizes.stored_shape().map(|list| list.elements()))
    }

    pub fn reshape_to(self, sizes: &[i64]) -> Self {
        self.reshape(self.sheet.ints(sizes))
    }

    /// In the shape that `rule` makes of the present one.
    pub fn reshaped(self, rule: impl Fn(&[i64]) -> Result<Vec<i64>> + Send + Sync + 'static) -> Self {
        self.reshape(self.by_shape(rule))
    }

    pub fn reshape_like(self, other: Self) -> Self {
        self.reshape(other.shape()).of_rank(other.rank())
    }

    /// The one element.
    pub fn scalar(self) -> Self {
        self.reshape_to(&[])
    }

    pub fn flat(self) -> Self {
        self.reshape_to(&[-1])
    }

    /// Makes two axes of one, of which the first has `count` entries.
    pub fn split_axis(self, axis: i64, count: i64) -> Self {
        self.reshaped(move |shape| {
            let at = position(axis, shape)?;
            let divides = count > 0 && shape[at] % count == 0;
            ensure!(divides, ShapeMismatch, "axis {axis} of shape {shape:?} does not divide into {count} parts");
            Ok([&shape[..at], &[count, shape[at] / count], &shape[at + 1..]].concat())
        })
    }

    /// Makes one axis of this and the next.
    pub fn merge_axes(self, axis: i64) -> Self {
        self.reshaped(move |shape| {
            let at = position(axis, shape)?;
            let next = position(at as i64 + 1, shape)?;
            Ok([&shape[..at], &[shape[at] * shape[next]], &shape[next + 1..]].concat())
        })
    }

    /// Inserts a size of one, at this axis of the result.
    pub fn expand(self, axis: i64) -> Self {
        self.apply(ExpandDims, &[self.sheet.int(axis)]).of_rank(self.rank().map(|rank| rank + 1))
    }

    pub fn squeeze(self, axis: i64) -> Self {
        self.apply(Squeeze { axes: vec![axis] }, &[]).of_rank(self.rank().and_then(|rank| rank.checked_sub(1)))
    }

    pub fn transpose(self, order: &[i64]) -> Self {
        self.apply(Transpose, &[self.sheet.ints(order)]).of_rank(Some(order.len()))
    }

    /// With the axes in the order that `rule` makes of their present one.
    pub fn reordered(self, rule: impl Fn(&mut Vec<i64>) -> Result<()> + Send + Sync + 'static) -> Self {
        self.reordered_by(Box::new(move |shape| {
            let mut order = in_order(shape);
            rule(&mut order).map(|()| order)
        }))
    }

    #[allow(clippy::type_complexity)]
    fn reordered_by(self, order_for: Box<dyn Fn(&[i64]) -> Result<Vec<i64>> + Send + Sync>) -> Self {
        // The passes that run before shapes are known can follow only a constant order.
        match self.rank().and_then(|rank| order_for(&vec![1; rank]).ok()) {
            Some(order) => self.transpose(&order),
            None => self.apply(Transpose, &[self.by_shape(order_for)]),
        }
    }

    pub fn move_axis(self, from: i64, to: i64) -> Self {
        if from == to {
            return self;
        }
        self.reordered(move |order| {
            let target = position(to, order)?;
            let moved = order.remove(position(from, order)?);
            order.insert(target, moved);
            Ok(())
        })
    }

    /// Moves axis 1 to the end.
    pub fn channels_last(self) -> Self {
        self.move_axis(1, -1)
    }

    /// The inverse of [`Self::channels_last`].
    pub fn channels_first(self) -> Self {
        self.move_axis(-1, 1)
    }

    pub fn reverse(self, axes: &[i64]) -> Self {
        self.apply(Reverse, &[self.sheet.ints(axes)]).of_rank(self.rank())
    }

    pub fn concat(self, others: &[Self], axis: i64) -> Self {
        if others.is_empty() { self } else { self.apply(Concat { axis }, others) }
    }

    /// Equal parts.
    pub fn split(self, axis: i64, count: usize) -> Vec<Self> {
        self.sheet.emit(Arc::new(Split), &[self, self.sheet.int(axis)], &vec![self.dtype(); count])
    }

    /// No index may be negative.
    pub fn gather(self, indices: Self, axis: i64) -> Self {
        let rank = self.rank().zip(indices.rank()).and_then(|(own, added)| (own + added).checked_sub(1));
        self.apply(Gather { axis, batch_dims: 0 }, &[indices]).of_rank(rank)
    }

    /// One entry of the first axis.
    pub fn row(self, index: i64) -> Self {
        self.gather(self.sheet.int(index), 0)
    }

    /// These indices, with those that count from the end of `size` resolved.
    pub fn wrapped(self, size: Self) -> Self {
        self.is(Comparison::Less, 0.0).select(self + size.cast(self.dtype()), self).of_rank(self.rank())
    }

    /// NumPy's `start:stop:step` along each of some axes. Empty lists stand for the first axes, and for steps of one.
    pub fn slice(self, [starts, stops, axes, steps]: [Self; 4]) -> Self {
        let rule = Derived::lists(Box::new(|lists| slice_of_all_axes(&lists[0], [1, 2, 3, 4].map(|at| &*lists[at]))));
        let bounds = self.sheet.emit(rule, &[self.shape(), starts, stops, axes, steps], &[DType::I64; 3]);
        self.apply(StridedSlice::default(), &bounds)
    }

    /// `start:stop` along one axis.
    pub fn between(self, axis: i64, start: Self, stop: Self) -> Self {
        self.slice([start, stop, self.sheet.int(axis), self.sheet.int(1)])
    }

    /// [`Self::between`], for constant bounds.
    pub fn part(self, axis: i64, start: i64, stop: i64) -> Self {
        self.between(axis, self.sheet.int(start), self.sheet.int(stop))
    }

    pub fn broadcast_to(self, sizes: Self) -> Self {
        self.apply(BroadcastTo, &[sizes])
    }

    /// This one value, in each element of a shape.
    pub fn fill(self, sizes: Self) -> Self {
        sizes.apply_as(self.dtype(), Fill, &[self])
    }

    /// The numbers from zero up to this scalar.
    pub fn range(self) -> Self {
        self.number(0.0).apply(Range, &[self, self.number(1.0)]).of_rank(Some(1))
    }
}

/// The starts, the stops and the steps, with an entry for each axis.
fn slice_of_all_axes(shape: &[i64], [starts, stops, axes, steps]: [&[i64]; 4]) -> Result<Vec<Vec<i64>>> {
    let count = starts.len();
    let agree = stops.len() == count && [axes, steps].iter().all(|list| list.is_empty() || list.len() == count);
    ensure!(agree, ShapeMismatch, "the starts, ends, axes and steps of a slice differ in length");
    let mut bounds = vec![vec![0; shape.len()], shape.to_vec(), vec![1; shape.len()]];
    for index in 0..count {
        let axis = position(axes.get(index).copied().unwrap_or(index as i64), shape)?;
        // A start before the first element is the first, even for a slice that runs backwards.
        bounds[0][axis] = starts[index].max(-shape[axis]);
        bounds[1][axis] = stops[index];
        bounds[2][axis] = steps.get(index).copied().unwrap_or(1);
    }
    Ok(bounds)
}
