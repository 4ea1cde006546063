//! An element type and a shape with free dimensions.

use std::fmt;

use serde_json::{Value, json};

use super::description::Fields;
use crate::error::{Result, ensure, err};
use crate::tensor::{DType, MAX_ELEMENTS, MAX_RANK, Shape};

/// No element type has a higher code, though not every lower one is a type.
const MOST_DTYPE_CODE: i32 = 63;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Spec {
    pub dtype: DType,
    /// Absent if the rank is free too.
    pub shape: Option<Vec<i64>>,
}

impl Spec {
    pub const FREE: i64 = -1;
    pub const KEYS: &[&str] = &["dtype", "shape"];

    pub fn new(dtype: DType, shape: &[i64]) -> Self {
        Self { dtype, shape: Some(shape.into()) }
    }

    /// This, with what the keys `dtype` and `shape` say in its place.
    pub fn changed_by(&self, fields: Fields<'_>) -> Result<Self> {
        let dtypes = || (0..=MOST_DTYPE_CODE).filter_map(DType::from_code);
        let named = |value: &Value| dtypes().find(|dtype| value == dtype.name());
        let size = |size: &Value| size.as_i64().filter(|size| (Self::FREE..=MAX_ELEMENTS as i64).contains(size));
        let sizes =
            |value: &Value| value.as_array().filter(|sizes| sizes.len() <= MAX_RANK)?.iter().map(size).collect();
        Ok(Self {
            dtype: fields.read("dtype", "an element type such as \"float32\"", named)?.unwrap_or(self.dtype),
            shape: fields
                .read("shape", "a list of sizes, with -1 for a free one", sizes)?
                .or_else(|| self.shape.clone()),
        })
    }

    /// The size of the last axis, if it is fixed.
    pub fn last_size(&self) -> Option<usize> {
        usize::try_from(*self.shape.as_ref()?.last()?).ok()
    }

    /// The sizes of one item of a batch. A free first axis is the batch, unless it is the only axis.
    fn item_sizes(&self) -> Option<&[i64]> {
        Some(match self.shape.as_deref()? {
            [Self::FREE, sizes @ ..] if !sizes.is_empty() => sizes,
            sizes => sizes,
        })
    }

    /// The number of elements in one item of a batch, if it is fixed.
    pub fn item_size(&self) -> Option<usize> {
        self.item_sizes()?.iter().try_fold(1_usize, |count, &size| count.checked_mul(size.try_into().ok()?))
    }

    /// The sizes of one item of a batch, other than those of 1. A list has one at most, and a grid has more.
    pub fn long_axes(&self) -> Vec<i64> {
        self.item_sizes().unwrap_or_default().iter().copied().filter(|&size| size != 1).collect()
    }

    /// The shape with 1 for each free size.
    pub fn smallest_shape(&self) -> Option<Shape> {
        Some(self.shape.as_ref()?.iter().map(|size| size.unsigned_abs() as usize).collect())
    }

    /// The shape of a batch of one, if no other size is free.
    pub fn fixed_shape(&self) -> Option<Shape> {
        self.item_size().and(self.smallest_shape())
    }

    pub fn check(&self, dtype: DType, shape: &[usize]) -> Result<()> {
        ensure!(dtype == self.dtype, TypeMismatch, "wants {self}, got {dtype} {}", Shape::from(shape));
        ensure!(self.accepts(shape), ShapeMismatch, "wants {self}, got {dtype} {}", Shape::from(shape));
        Ok(())
    }

    fn accepts(&self, shape: &[usize]) -> bool {
        self.shape.as_ref().is_none_or(|sizes| {
            sizes.len() == shape.len()
                && sizes.iter().zip(shape).all(|(&size, &got)| size == Self::FREE || size == got as i64)
        })
    }

    /// The accepted shape in which values of `shape` keep their meaning: axes of one come and go, and a flat list
    /// folds or unfolds.
    pub fn fit(&self, shape: &Shape) -> Result<Shape> {
        let Some(sizes) = &self.shape else { return Ok(shape.clone()) };
        let padded = shape.padded_to(sizes.len().max(shape.rank()));
        if self.accepts(&padded) {
            return Ok(padded);
        }
        let mut fitted = self.smallest_shape().unwrap_or_default();
        let fixed = fitted.checked_elements()?;
        if let Some(free) = sizes.iter().rposition(|&size| size == Self::FREE) {
            fitted[free] = shape.elements() / fixed.max(1);
        }
        let squeezed = |shape: &Shape| shape.iter().copied().filter(|&size| size != 1).collect::<Shape>();
        let from = squeezed(shape);
        let to = squeezed(&fitted);
        let fits = from.elements() == to.elements() && (from == to || from.rank() <= 1 || to.rank() <= 1);
        fits.then_some(fitted).ok_or_else(|| err!(ShapeMismatch, "wants {self}, got the shape {shape}"))
    }

    pub fn to_json(&self) -> Value {
        json!({"dtype": self.dtype.name(), "shape": self.shape})
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(shape) = &self.shape else { return self.dtype.fmt(f) };
        let sizes: Vec<String> =
            shape.iter().map(|&size| if size == Self::FREE { "?".into() } else { size.to_string() }).collect();
        write!(f, "{} [{}]", self.dtype, sizes.join(","))
    }
}
