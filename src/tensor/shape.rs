//! Shapes, and the limits on them.

use std::fmt;
use std::ops::{Deref, DerefMut};

use smallvec::SmallVec;

use crate::error::{Result, ensure, err};
use crate::limits::Limit;

/// The most dimensions that a tensor may have.
pub(crate) const MAX_RANK: usize = Limit::Rank.ceiling() as usize;

/// The most elements that a tensor may have. Empty dimensions count as one, so that no product of some of a
/// checked shape's dimensions can overflow.
pub(crate) const MAX_ELEMENTS: usize = Limit::Elements.ceiling() as usize;

/// One number for each dimension; on the stack for the usual ranks.
pub(crate) type Dims = SmallVec<[usize; 6]>;

/// The size of each dimension, outermost first.
#[derive(Default, PartialEq, Eq, Hash)]
pub(crate) struct Shape(Dims);

impl Shape {
    pub fn scalar() -> Self {
        Self::default()
    }

    /// A shape from sizes that a model or a caller gave, checked against the limits.
    pub fn from_signed(sizes: &[i64]) -> Result<Self> {
        Limit::Rank.check(sizes.len() as u64)?;
        ensure!(sizes.iter().all(|&size| size >= 0), ShapeMismatch, "shape {sizes:?} has a negative size");
        let shape: Self = sizes.iter().map(|&size| usize::try_from(size).unwrap_or(usize::MAX)).collect();
        shape.checked_elements()?;
        Ok(shape)
    }

    /// The sizes in `parts`, end to end.
    pub fn joined(parts: &[&[usize]]) -> Self {
        let mut shape = Self::scalar();
        parts.iter().for_each(|part| shape.0.extend_from_slice(part));
        shape
    }

    pub fn rank(&self) -> usize {
        self.0.len()
    }

    /// The element count of a shape that has passed [`Self::checked_elements`], as every operator's inputs have.
    pub fn elements(&self) -> usize {
        self.0.iter().product()
    }

    pub fn checked_elements(&self) -> Result<usize> {
        Limit::Rank.check(self.rank() as u64)?;
        let bound = self.0.iter().fold(1u64, |product, &size| product.saturating_mul(size.max(1) as u64));
        self.elements_within(bound).map_err(|error| error.within(&format_args!("shape {self}")))
    }

    fn elements_within(&self, bound: u64) -> Result<usize> {
        Limit::Elements.check(bound)?;
        if self.elements() == 0 {
            // It takes no memory, but a kernel may still loop over its other dimensions.
            Limit::MemoryBytes.check(bound)?;
        }
        Ok(self.elements())
    }

    /// Resolves an axis that may count from the end.
    pub fn axis(&self, axis: i64) -> Result<usize> {
        let resolved = if axis < 0 { axis + self.rank() as i64 } else { axis };
        usize::try_from(resolved)
            .ok()
            .filter(|&resolved| resolved < self.rank())
            .ok_or_else(|| err!(InvalidValue, "axis {axis} is out of range for shape {self}"))
    }

    /// The elements before `axis`, along it, and after it.
    pub fn split_at_axis(&self, axis: usize) -> (usize, usize, usize) {
        (self[..axis].iter().product(), self[axis], self[axis + 1..].iter().product())
    }

    /// Row-major strides, in elements.
    pub fn strides(&self) -> Dims {
        let mut strides: Dims = SmallVec::from_elem(1, self.rank());
        for axis in (1..self.rank()).rev() {
            strides[axis - 1] = strides[axis] * self[axis];
        }
        strides
    }

    /// The shape that both broadcast to, by NumPy's rule.
    pub fn broadcast(&self, other: &Self) -> Result<Self> {
        let rank = self.rank().max(other.rank());
        let sizes = self.padded_to(rank).0.into_iter().zip(other.padded_to(rank).0).map(|sizes| match sizes {
            (1, size) | (size, 1) => Ok(size),
            (left, right) if left == right => Ok(left),
            _ => Err(err!(ShapeMismatch, "shapes {self} and {other} do not broadcast")),
        });
        let shape = sizes.collect::<Result<Self>>()?;
        shape.checked_elements()?;
        Ok(shape)
    }

    /// This shape with leading ones, so that it has at least `rank` dimensions.
    pub fn padded_to(&self, rank: usize) -> Self {
        std::iter::repeat_n(1, rank.saturating_sub(self.rank())).chain(self.iter().copied()).collect()
    }

    /// The sizes of a shape that must have exactly `N` dimensions.
    pub fn fixed<const N: usize>(&self) -> Result<[usize; N]> {
        self[..].try_into().map_err(|_| err!(ShapeMismatch, "wants a tensor of rank {N}, got shape {self}"))
    }
}

/// The derived one would push the sizes one by one.
impl Clone for Shape {
    fn clone(&self) -> Self {
        self[..].into()
    }
}

impl Deref for Shape {
    type Target = Dims;

    fn deref(&self) -> &Dims {
        &self.0
    }
}

impl DerefMut for Shape {
    fn deref_mut(&mut self) -> &mut Dims {
        &mut self.0
    }
}

impl From<&[usize]> for Shape {
    fn from(sizes: &[usize]) -> Self {
        Self(SmallVec::from_slice(sizes))
    }
}

impl<const N: usize> From<[usize; N]> for Shape {
    fn from(sizes: [usize; N]) -> Self {
        sizes[..].into()
    }
}

impl From<&Shape> for Shape {
    fn from(shape: &Shape) -> Self {
        shape[..].into()
    }
}

impl FromIterator<usize> for Shape {
    fn from_iter<I: IntoIterator<Item = usize>>(sizes: I) -> Self {
        let mut shape = Self::scalar();
        sizes.into_iter().for_each(|size| shape.0.push(size));
        shape
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[")?;
        for (axis, size) in self.iter().enumerate() {
            write!(f, "{}{size}", if axis == 0 { "" } else { "," })?;
        }
        f.write_str("]")
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
