//! Resampling float images, `[batch, height, width, channels]`, at places that are data.

use super::position;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::{DType, Shape};

// The work for one element, in additions.
const CROP_COST: usize = 8;
const TRANSFORM_COST: usize = 16;

/// A projective map is a 3 by 3 matrix whose last number is one.
const MAP_NUMBERS: usize = 8;

/// One image.
#[derive(Clone, Copy)]
struct Picture<'a> {
    values: &'a [f32],
    height: usize,
    width: usize,
    channels: usize,
    /// The value of everything around it.
    outside: f32,
}

impl Picture<'_> {
    fn of(values: &[f32], [_, height, width, channels]: [usize; 4], index: usize, outside: f32) -> Picture<'_> {
        let len = height * width * channels;
        Picture { values: &values[index * len..][..len], height, width, channels, outside }
    }

    fn sample(self, y: f32, x: f32, nearest: bool, pixel: &mut [f32]) {
        pixel.fill(0.0);
        if nearest {
            return self.add(y.round(), x.round(), 1.0, pixel);
        }
        let top = y.floor();
        let left = x.floor();
        for (row, row_weight) in [(top, 1.0 - (y - top)), (top + 1.0, y - top)] {
            for (column, weight) in [(left, 1.0 - (x - left)), (left + 1.0, x - left)] {
                self.add(row, column, row_weight * weight, pixel);
            }
        }
    }

    fn add(self, y: f32, x: f32, weight: f32, pixel: &mut [f32]) {
        if y >= 0.0 && x >= 0.0 && (y as usize) < self.height && (x as usize) < self.width {
            let source = &self.values[(y as usize * self.width + x as usize) * self.channels..];
            pixel.iter_mut().zip(source).for_each(|(sum, value)| *sum += weight * value);
        } else if weight != 0.0 {
            pixel.iter_mut().for_each(|sum| *sum += weight * self.outside);
        }
    }
}

/// Inputs: images, boxes as fractions `[top, left, bottom, right]`, the image of each box, and the crops' size.
#[derive(Clone, Copy)]
pub(crate) struct CropAndResize {
    pub nearest: bool,
    pub outside: f32,
}

impl CropAndResize {
    // The positions of the inputs.
    const IMAGES: usize = 0;
    const BOXES: usize = 1;
    const OWNERS: usize = 2;
    const SIZE: usize = 3;
}

impl Operator for CropAndResize {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(4..=4, 1)?;
        cx.expect_output(0, DType::F32)?;
        let [_, _, _, channels] = cx.input_of(Self::IMAGES, &[DType::F32])?.shape.fixed()?;
        let boxes = cx.input_of(Self::BOXES, &[DType::F32])?;
        let [count] = cx.input_of(Self::OWNERS, &[DType::I32])?.shape.fixed()?;
        ensure!(boxes.shape.elements() / 4 == count, ShapeMismatch, "wants {count} boxes, got {boxes}");
        let [rows, columns] = Shape::from_signed(&cx.ints(Self::SIZE)?)?.fixed()?;
        Ok(Inferred::one([count, rows, columns, channels]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let Self { nearest, outside } = *self;
        let sizes @ [batch, height, width, channels] = cx.input(Self::IMAGES)?.shape.fixed()?;
        let [_, rows, columns, _] = cx.output_shape(0).fixed()?;
        Ok(Prepared::new(move |io| {
            let images = io.input::<f32>(Self::IMAGES);
            let boxes = io.input::<f32>(Self::BOXES);
            let owners = io.input::<i32>(Self::OWNERS);
            owners.iter().try_for_each(|&owner| position(owner.into(), batch).map(drop))?;
            let output = io.output::<f32>(0);
            let line = columns * channels;
            if output.is_empty() {
                return Ok(());
            }
            io.pool().for_rows(output, line, CROP_COST * line, &|first, lines| {
                for (index, line) in (first..).zip(lines.chunks_exact_mut(line)) {
                    let [top, left, bottom, right] = boxes.as_chunks().0[index / rows];
                    let picture = Picture::of(images, sizes, owners[index / rows] as usize, outside);
                    let y = place(top, bottom, height, index % rows, rows);
                    for (column, pixel) in line.chunks_exact_mut(channels).enumerate() {
                        match y.zip(place(left, right, width, column, columns)) {
                            Some((y, x)) => picture.sample(y, x, nearest, pixel),
                            None => pixel.fill(outside),
                        }
                    }
                }
            });
            Ok(())
        }))
    }
}

/// The coordinate of sample `index` of `steps` between two fractions of `size` pixels, if it is in the image.
fn place(from: f32, to: f32, size: usize, index: usize, steps: usize) -> Option<f32> {
    let last = size as f32 - 1.0;
    let at = if steps > 1 {
        let step = (to - from) * last / (steps - 1) as f32;
        from * last + index as f32 * step
    } else {
        0.5 * (from + to) * last
    };
    (0.0..=last).contains(&at).then_some(at)
}

/// What lies past the edge of an image.
#[derive(Clone, Copy)]
pub(crate) enum Border {
    Constant,
    Nearest,
    Reflect,
    Wrap,
}

impl Border {
    fn map(self, at: f32, size: usize) -> f32 {
        let size = size as f32;
        let last = size - 1.0;
        let folded = match self {
            Self::Constant => return at,
            _ if (0.0..=last).contains(&at) || last <= 0.0 => at,
            Self::Nearest => at,
            Self::Reflect => {
                let at = at.rem_euclid(2.0 * size);
                at.min(2.0 * size - 1.0 - at)
            }
            // TensorFlow counts whole turns by the last index, and then steps by the size.
            Self::Wrap if at < 0.0 => at + size * ((-at / last).trunc() + 1.0),
            Self::Wrap => at - size * (at / last).trunc(),
        };
        folded.min(last).max(0.0)
    }
}

/// Inputs: images; for each, or for all, the eight numbers of a map from output to input places; the output's size;
/// and the value past a constant border.
#[derive(Clone, Copy)]
pub(crate) struct ProjectiveTransform {
    pub nearest: bool,
    pub border: Border,
}

impl ProjectiveTransform {
    // The positions of the inputs.
    const IMAGES: usize = 0;
    const MAPS: usize = 1;
    const SIZE: usize = 2;
    const OUTSIDE: usize = 3;
}

impl Operator for ProjectiveTransform {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(4..=4, 1)?;
        cx.expect_output(0, DType::F32)?;
        let [batch, _, _, channels] = cx.input_of(Self::IMAGES, &[DType::F32])?.shape.fixed()?;
        let maps = cx.input_of(Self::MAPS, &[DType::F32])?;
        let outside = cx.input_of(Self::OUTSIDE, &[DType::F32])?;
        let suits = maps.shape[..] == [batch, MAP_NUMBERS] || maps.shape[..] == [1, MAP_NUMBERS];
        ensure!(suits, ShapeMismatch, "wants 8 numbers for each of {batch} images, got {maps}");
        ensure!(outside.shape.elements() == 1, ShapeMismatch, "wants one value to fill with, got {outside}");
        let [rows, columns] = Shape::from_signed(&cx.ints(Self::SIZE)?)?.fixed()?;
        Ok(Inferred::one([batch, rows, columns, channels]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let Self { nearest, border } = *self;
        let sizes @ [_, height, width, channels] = cx.input(Self::IMAGES)?.shape.fixed()?;
        let [_, rows, columns, _] = cx.output_shape(0).fixed()?;
        Ok(Prepared::new(move |io| {
            let images = io.input::<f32>(Self::IMAGES);
            let maps = io.input::<[f32; MAP_NUMBERS]>(Self::MAPS);
            let outside = io.input::<f32>(Self::OUTSIDE)[0];
            let output = io.output::<f32>(0);
            let line = columns * channels;
            if output.is_empty() {
                return Ok(());
            }
            io.pool().for_rows(output, line, TRANSFORM_COST * line, &|first, lines| {
                for (index, line) in (first..).zip(lines.chunks_exact_mut(line)) {
                    let map = maps[index / rows % maps.len()];
                    let y = (index % rows) as f32;
                    let picture = Picture::of(images, sizes, index / rows, outside);
                    for (column, pixel) in line.chunks_exact_mut(channels).enumerate() {
                        let x = column as f32;
                        let [xx, xy, x0, yx, yy, y0, depth_x, depth_y] = map;
                        let depth = depth_x * x + depth_y * y + 1.0;
                        if depth == 0.0 {
                            pixel.fill(outside);
                        } else {
                            let from_x = border.map((xx * x + xy * y + x0) / depth, width);
                            let from_y = border.map((yx * x + yy * y + y0) / depth, height);
                            picture.sample(from_y, from_x, nearest, pixel);
                        }
                    }
                }
            });
            Ok(())
        }))
    }
}
