//! MediaPipe's attention operators, which crop a feature map around landmarks and map refined landmarks back.
//!
//! They pass a 4 by 4 matrix that takes `(x, y, 0, 1)` in the crop to the image. Only its first two rows matter.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::simd::dispatch;
use crate::tensor::DType;

/// A landmark's x, y and depth.
const COORDINATES: usize = 3;

const MATRIX_SIDE: usize = 4;

/// The matrix of the upright box around some of the landmarks `[1, count, 3]`.
#[derive(Clone)]
pub(crate) struct LandmarksToMatrix {
    pub subset: Vec<usize>,
    /// The two landmarks whose direction is turned to `angle`.
    pub axis: [usize; 2],
    pub angle: f32,
    /// How much larger than the box the crop is, in x and y.
    pub scale: [f32; 2],
    /// The crop's width and height.
    pub size: [f32; 2],
}

impl Operator for LandmarksToMatrix {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        cx.expect_output(0, DType::F32)?;
        let input = cx.input_of(0, &[DType::F32])?;
        let count = input.shape.elements() / COORDINATES;
        let exist = !self.subset.is_empty() && self.subset.iter().chain(&self.axis).all(|&index| index < count);
        ensure!(
            exist && input.shape.elements() == COORDINATES * count,
            InvalidModel,
            "the chosen landmarks are not in {input}"
        );
        let positive = self.scale.iter().chain(&self.size).all(|&factor| factor > 0.0);
        ensure!(positive, InvalidModel, "the crop's scale and size must be positive");
        Ok(Inferred::one([1, MATRIX_SIDE, MATRIX_SIDE]))
    }

    fn prepare(&self, _: &Prepare<'_>) -> Result<Prepared> {
        let Self { subset, axis, angle, scale, size } = self.clone();
        Ok(Prepared::new(move |io| {
            let landmarks = io.input::<[f32; COORDINATES]>(0);
            let [from, to] = axis.map(|index| landmarks[index]);
            let (sine, cosine) = libm::sincosf(angle - libm::atan2f(to[1] - from[1], to[0] - from[0]));
            // The crop's two axes in the image, each with the box's middle and the crop's pixel size along it.
            let axes = [[cosine, -sine], [sine, cosine]];
            let [(middle_x, step_x), (middle_y, step_y)] = [0, 1].map(|axis| {
                let along =
                    subset.iter().map(|&at| axes[axis][0] * landmarks[at][0] + axes[axis][1] * landmarks[at][1]);
                let (low, high) = along.fold((f32::MAX, f32::MIN), |(low, high), at| (low.min(at), high.max(at)));
                ((low + high) / 2.0, scale[axis] * (high - low) / size[axis])
            });
            let left = middle_x - step_x * size[0] / 2.0;
            let top = middle_y - step_y * size[1] / 2.0;
            let row =
                |at: usize| [axes[0][at] * step_x, axes[1][at] * step_y, 0.0, axes[0][at] * left + axes[1][at] * top];
            io.output(0).copy_from_slice(&[row(0), row(1), [0.0, 0.0, 1.0, 0.0], [0.0, 0.0, 0.0, 1.0]]);
            Ok(())
        }))
    }
}

/// Inputs: landmarks `[1, count, 2 or 3]` and a matrix. Depth is kept.
pub(crate) struct TransformLandmarks;

impl Operator for TransformLandmarks {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        expect_matrix(cx)?;
        let shape = &cx.input_of(0, &[DType::F32])?.shape;
        let [_, _, dimensions] = shape.fixed()?;
        ensure!(matches!(dimensions, 2 | 3), ShapeMismatch, "a landmark has 2 or 3 coordinates, got {dimensions}");
        Ok(Inferred::one(shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let [_, _, dimensions] = cx.output_shape(0).fixed()?;
        Ok(Prepared::new(move |io| {
            let output = io.output::<f32>(0);
            output.copy_from_slice(io.input(0));
            for point in output.chunks_exact_mut(dimensions) {
                [point[0], point[1]] = transform(io.input(1), point[0], point[1]);
            }
            Ok(())
        }))
    }
}

/// Inputs: an image `[1, height, width, channels]` and a matrix. Pixels that fall outside the image are zero.
pub(crate) struct TransformBilinear {
    pub height: usize,
    pub width: usize,
}

impl Operator for TransformBilinear {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        expect_matrix(cx)?;
        let [batch, _, _, channels] = cx.input_of(0, &[DType::F32])?.shape.fixed()?;
        ensure!(batch == 1, ShapeMismatch, "wants one image, got {batch}");
        Ok(Inferred::one([1, self.height, self.width, channels]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let [_, height, width, channels] = cx.input(0)?.shape.fixed()?;
        let crop_width = self.width;
        let isa = cx.isa();
        Ok(Prepared::new(move |io| {
            let input = io.input::<f32>(0);
            let matrix = io.input(1);
            let pixel = |y: usize, x: usize| &input[(y * width + x) * channels..][..channels];
            for (index, output) in io.output::<f32>(0).chunks_exact_mut(channels.max(1)).enumerate() {
                let [x, y] = transform(matrix, (index % crop_width) as f32 + 0.5, (index / crop_width) as f32 + 0.5);
                let Some((across, down)) = Neighbours::of(x, width).zip(Neighbours::of(y, height)) else {
                    output.fill(0.0);
                    continue;
                };
                let [upper, lower] =
                    [down.before, down.after].map(|y| pixel(y, across.before).iter().zip(pixel(y, across.after)));
                let blend = |from: f32, to: f32, weight: f32| (1.0 - weight) * from + weight * to;
                dispatch!(isa, |_s| for (to, (upper, lower)) in output.iter_mut().zip(upper.zip(lower)) {
                    let upper = blend(*upper.0, *upper.1, across.weight);
                    let lower = blend(*lower.0, *lower.1, across.weight);
                    *to = blend(upper, lower, down.weight);
                });
            }
            Ok(())
        }))
    }
}

/// The two pixels on either side of a coordinate.
struct Neighbours {
    before: usize,
    after: usize,
    /// That of `after`.
    weight: f32,
}

impl Neighbours {
    /// `None` outside the centres of `size` pixels.
    fn of(coordinate: f32, size: usize) -> Option<Self> {
        let at = coordinate - 0.5;
        let last = size.checked_sub(1)?;
        let before = (at as usize).min(last);
        let is_inside = (0.0..=last as f32).contains(&at);
        is_inside.then_some(Self { before, after: last.min(before + 1), weight: at - before as f32 })
    }
}

fn expect_matrix(cx: &Operands<'_>) -> Result<()> {
    cx.expect_arity(2..=2, 1)?;
    cx.expect_output(0, DType::F32)?;
    let matrix = cx.input_of(1, &[DType::F32])?;
    ensure!(matrix.shape.elements() == MATRIX_SIDE * MATRIX_SIDE, ShapeMismatch, "wants a 4 by 4 matrix, got {matrix}");
    Ok(())
}

fn transform(matrix: &[[f32; MATRIX_SIDE]], x: f32, y: f32) -> [f32; 2] {
    [matrix[0], matrix[1]].map(|row| row[0] * x + row[1] * y + row[3])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::testing::{assert_close, output, run, tensor};

    #[test]
    fn the_matrix_takes_the_crop_to_the_box_around_the_landmarks() {
        // The axis points down the image, so the crop's x runs down it and the crop's y runs to the left.
        let landmarks = [tensor(&[1, 4, 3], &[5f32, 2.0, 9.0, 5.0, 6.0, 9.0, 4.0, 4.0, 9.0, 6.0, 3.0, 9.0])];
        let op =
            LandmarksToMatrix { subset: vec![0, 1, 2, 3], axis: [0, 1], angle: 0.0, scale: [1.0, 2.0], size: [8.0; 2] };
        let matrix = run(&op, &landmarks, &[output(DType::F32)]).unwrap().remove(0);
        let corners = tensor(&[1, 3, 3], &[0f32, 0.0, 1.0, 8.0, 0.0, 2.0, 8.0, 8.0, 3.0]);
        let mapped = run(&TransformLandmarks, &[corners, matrix], &[output(DType::F32)]).unwrap();
        assert_close(mapped[0].values(), &[7.0, 2.0, 1.0, 7.0, 6.0, 2.0, 3.0, 6.0, 3.0], 1e-6);
        assert!(run(&LandmarksToMatrix { axis: [0, 4], ..op }, &landmarks, &[output(DType::F32)]).is_err());
    }

    #[test]
    fn a_crop_blends_four_pixels() {
        let crop = |right: f32, down: f32| {
            let matrix = [[1.0, 0.0, 0.0, right], [0.0, 1.0, 0.0, down], [0.0; 4], [0.0; 4]];
            let inputs = [tensor(&[1, 2, 2, 1], &[0f32, 4.0, 8.0, 20.0]), tensor(&[1, 4, 4], matrix.as_flattened())];
            let result = run(&TransformBilinear { height: 1, width: 2 }, &inputs, &[output(DType::F32)]).unwrap();
            result[0].values::<f32>().to_vec()
        };
        assert_eq!(crop(0.25, 0.5), [6.0, 0.0]);
        assert_eq!(crop(0.0, 1.0), [8.0, 20.0]);
        assert_eq!(crop(f32::NAN, 0.0), [0.0, 0.0]);
    }
}
