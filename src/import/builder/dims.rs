//! Shapes in which some sizes are free: they are known only once an app gives its inputs.

use std::fmt;

use crate::graph::DeclaredShape;

/// The size of a dimension, or `None` if it is free.
pub(crate) type Dim = Option<usize>;

/// Shows a shape with `?` for its free dimensions.
pub(crate) struct ShapeText<'a>(pub &'a [Dim]);

impl fmt::Display for ShapeText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: Vec<String> =
            self.0.iter().map(|size| size.map_or("?".to_owned(), |size| size.to_string())).collect();
        write!(f, "[{}]", sizes.join(","))
    }
}

pub(crate) fn fixed(sizes: &[usize]) -> Vec<Dim> {
    sizes.iter().copied().map(Some).collect()
}

/// As a graph holds it, with 1 as the size to start from in each free dimension.
pub(super) fn declared(shape: &[Dim]) -> DeclaredShape {
    let free = shape.iter().enumerate().map(|(axis, size)| u32::from(size.is_none()) << axis).sum();
    DeclaredShape { sizes: shape.iter().map(|size| size.unwrap_or(1)).collect(), free, names: None }
}

/// Whether two shapes can be equal.
pub(crate) fn agree(left: &[Dim], right: &[Dim]) -> bool {
    left.len() == right.len()
        && left.iter().zip(right).all(|(left, right)| left.zip(*right).is_none_or(|(a, b)| a == b))
}
