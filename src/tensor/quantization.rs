//! How integers stand for real numbers.

/// The mapping `real = scale * (stored - zero_point)`: one for the whole tensor, one for each index along an axis,
/// or one for each block of a row.
#[derive(Clone, Debug, PartialEq)]
pub struct Quantization {
    pub(crate) scales: Vec<f32>,
    /// As many as there are scales.
    pub(crate) zero_points: Vec<i32>,
    pub(crate) axis: usize,
    /// If not zero, each run of this many elements along the last axis has its own scale, in row-major order.
    pub(crate) block_size: usize,
}

impl Quantization {
    pub(crate) fn per_tensor(scale: f32, zero_point: i32) -> Self {
        Self { scales: vec![scale], zero_points: vec![zero_point], axis: 0, block_size: 0 }
    }

    /// The scales; never empty.
    pub fn scales(&self) -> &[f32] {
        &self.scales
    }

    /// One zero point for each scale.
    pub fn zero_points(&self) -> &[i32] {
        &self.zero_points
    }

    /// The axis that the scales run along, when there are several.
    pub fn axis(&self) -> usize {
        self.axis
    }

    /// If not zero, each run of this many elements along the last axis has its own scale, in row-major order.
    pub fn block_size(&self) -> usize {
        self.block_size
    }

    /// The scale and zero point, if one pair serves the whole tensor.
    pub fn uniform(&self) -> Option<(f32, i32)> {
        (self.scales.len() == 1).then(|| (self.scales[0], self.zero_points[0]))
    }
}
