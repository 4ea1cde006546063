//! The size and the scale that each axis is to be resized to, from the several ways in which a model can ask.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::{DType, Shape};

/// What is wanted of one axis: its size, its scale, and the start and end of the part to crop, as shares of it.
pub(super) type Target = [f64; 4];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AspectRatio {
    Stretch,
    NotLarger,
    NotSmaller,
}

/// Gives the `float64` targets of an [`Interpolate`](super::Interpolate), end to end. Inputs: the shape, then the scales, the sizes and the
/// starts and ends to crop, each of which may be empty.
#[derive(Clone)]
pub(crate) struct ResizeTargets {
    /// Those that the inputs speak of; empty for all.
    pub axes: Vec<i64>,
    pub aspect_ratio: AspectRatio,
}

impl Operator for ResizeTargets {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(4..=4, 1)?;
        cx.expect_output(0, DType::F64)?;
        for (index, dtype) in [DType::I64, DType::F64, DType::I64, DType::F64].into_iter().enumerate() {
            cx.input_of(index, &[dtype])?;
        }
        Ok(Inferred::one([cx.input(0)?.shape.elements().saturating_mul(Target::default().len())]))
    }

    fn prepare(&self, _: &Prepare<'_>) -> Result<Prepared> {
        let op = self.clone();
        Ok(Prepared::new(move |io| op.write(io.input(0), io.input(1), io.input(2), io.input(3), io.output(0))))
    }
}

impl ResizeTargets {
    fn write(&self, shape: &[i64], scales: &[f64], sizes: &[i64], crop: &[f64], targets: &mut [Target]) -> Result<()> {
        let whole = Shape::from_signed(shape)?;
        let count = if self.axes.is_empty() { shape.len() } else { self.axes.len() };
        let given = if sizes.is_empty() { scales.len() } else { sizes.len() };
        ensure!(given == count, ShapeMismatch, "wants {count} scales or sizes, got {given}");
        ensure!(crop.is_empty() || crop.len() == 2 * count, ShapeMismatch, "wants {} bounds to crop", 2 * count);
        let axis = |index: usize| whole.axis(self.axes.get(index).copied().unwrap_or(index as i64));
        let mut shared: Option<f32> = None;
        for (index, &size) in sizes.iter().enumerate() {
            let own = size as f32 / shape[axis(index)?] as f32;
            shared = match self.aspect_ratio {
                AspectRatio::Stretch => None,
                AspectRatio::NotLarger => Some(shared.map_or(own, |other| other.min(own))),
                AspectRatio::NotSmaller => Some(shared.map_or(own, |other| other.max(own))),
            };
        }
        targets.iter_mut().zip(shape).for_each(|(target, &size)| *target = [size as f64, 1.0, 0.0, 1.0]);
        for index in 0..count {
            let target = &mut targets[axis(index)?];
            // In single precision, as ONNX Runtime has it, a scale of 0.7 takes 10 to 7 and not to 6.
            let old = target[0] as f32;
            [target[0], target[1]] = match (shared, sizes.get(index)) {
                (Some(scale), _) => [(scale * old).round().into(), scale.into()],
                (None, Some(&size)) => [size as f64, (size as f32 / old).into()],
                (None, None) if scales[index] == 1.0 => continue,
                (None, None) => [(scales[index] as f32 * old).floor().into(), scales[index]],
            };
        }
        for (index, (&start, &end)) in crop.iter().zip(crop.iter().skip(count)).enumerate() {
            targets[axis(index)?][2..].copy_from_slice(&[start, end]);
        }
        Ok(())
    }
}
