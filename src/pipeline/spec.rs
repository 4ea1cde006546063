//! An element type and a shape with free dimensions.

use std::fmt;

use serde_json::{Value, json};

use super::description::Fields;
use crate::error::{Result, ensure, err};
use crate::tensor::{DType, MAX_ELEMENTS, MAX_RANK, Shape};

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
        let named = |value: &Value| (0..64).filter_map(DType::from_code).find(|dtype| value == dtype.name());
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

    /// The number of elements in one item of a batch, if it is fixed.
    pub fn item_size(&self) -> Option<usize> {
        let sizes = match self.shape.as_deref()? {
            [Self::FREE, sizes @ ..] if !sizes.is_empty() => sizes,
            sizes => sizes,
        };
        sizes.iter().try_fold(1_usize, |count, &size| count.checked_mul(size.try_into().ok()?))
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
        let mut fitted: Shape = sizes.iter().map(|&size| size.unsigned_abs() as usize).collect();
        let fixed = fitted.checked_elements()?;
        if let Some(free) = sizes.iter().rposition(|&size| size == Self::FREE) {
            fitted[free] = shape.elements() / fixed.max(1);
        }
        let squeezed = |shape: &Shape| shape.iter().copied().filter(|&size| size != 1).collect::<Shape>();
        let (from, to) = (squeezed(shape), squeezed(&fitted));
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
