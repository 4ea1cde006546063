//! Reads channels-last images between their pixels, at places that are data.

use smallvec::SmallVec;

use super::edges::Repeat;
use super::interpolate::Filter;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::ops::movement::IndexInput;
use crate::tensor::{DType, Shape};

/// The positions along one axis that a sample is made of, and their weights.
type Taps = SmallVec<[(usize, f32); 4]>;

const MOST_AXES: usize = 3;

/// Adds to a `pixel` the sum over all the combinations of `taps`. The image has these `sizes`, and then the channels.
fn accumulate(image: &[f32], sizes: &[usize], taps: &[Taps], weight: f32, pixel: &mut [f32]) {
    let Some((own, inner)) = taps.split_first() else {
        return pixel.iter_mut().zip(image).for_each(|(sum, value)| *sum += weight * value);
    };
    let stride = image.len() / sizes[0];
    for &(at, share) in own {
        accumulate(&image[at * stride..][..stride], &sizes[1..], inner, weight * share, pixel);
    }
}

/// What lies past an image's edges.
#[derive(Clone, Copy)]
pub(crate) enum Beyond {
    Zeros,
    Border,
    Reflection,
}

/// Inputs: the images, and a grid of places for each. A place has a coordinate from -1 to 1 for each axis, last first.
#[derive(Clone, Copy)]
pub(crate) struct GridSample {
    pub filter: Filter,
    pub beyond: Beyond,
    /// Whether -1 and 1 are the centres of the outermost pixels, or else their outer edges.
    pub aligns_corners: bool,
}

impl GridSample {
    fn taps(&self, coordinate: f32, size: usize) -> Taps {
        let position = match self.aligns_corners {
            true => (coordinate + 1.0) / 2.0 * (size - 1) as f32,
            false => ((coordinate + 1.0) * size as f32 - 1.0) / 2.0,
        };
        let position = position.clamp(i32::MIN as f32, i32::MAX as f32);
        let size = size as i64;
        let source = |at: i64| match self.beyond {
            Beyond::Zeros => (0..size).contains(&at).then_some(at),
            Beyond::Border => Some(Repeat::Edge.source(at, size)),
            Beyond::Reflection if self.aligns_corners => Some(Repeat::Reflect.source(at, size)),
            Beyond::Reflection => Some(at.rem_euclid(2 * size).min((-1 - at).rem_euclid(2 * size))),
        };
        let tap = |at: i64, weight: f32| Some((source(at)? as usize, weight));
        if let Filter::Nearest(rounding) = self.filter {
            return tap(rounding.apply(position) as i64, 1.0).into_iter().collect();
        }
        let radius = self.filter.radius() as i64;
        let low = position.floor();
        let offsets = 1 - radius..=radius;
        offsets
            .filter_map(|offset| tap(low as i64 + offset, self.filter.weight(offset as f32 - (position - low))))
            .collect()
    }
}

impl Operator for GridSample {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        cx.expect_output(0, DType::F32)?;
        let images = &cx.input_of(0, &[DType::F32])?.shape;
        let grid = &cx.input_of(1, &[DType::F32])?.shape;
        let axes = images.rank().saturating_sub(2);
        ensure!((1..=MOST_AXES).contains(&axes), Unsupported, "cannot sample images of shape {images}");
        let fits = grid.rank() == images.rank() && grid[0] == images[0] && grid[axes + 1] == axes;
        ensure!(
            fits && !images[1..=axes].contains(&0),
            ShapeMismatch,
            "the grid {grid} does not fit the images {images}"
        );
        Ok(Inferred::one(Shape::joined(&[&grid[..=axes], &images[axes + 1..]])))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        /// The work for one place, in additions, but for that of its channels.
        const PLACE_COST: usize = 64;
        let op = *self;
        let shape = cx.input(0)?.shape.clone();
        let axes = shape.rank() - 2;
        let channels = shape[axes + 1];
        let image_len: usize = shape[1..].iter().product();
        let places: usize = cx.output_shape(0)[1..=axes].iter().product();
        Ok(Prepared::new(move |io| {
            let [images, grid] = [0, 1].map(|index| io.input::<f32>(index));
            io.pool().for_rows(io.output::<f32>(0), channels, PLACE_COST + (channels << axes), &|first, pixels| {
                for (place, pixel) in (first..).zip(pixels.chunks_exact_mut(channels)) {
                    let coordinates = grid[place * axes..][..axes].iter().rev().zip(&shape[1..]);
                    let taps: SmallVec<[Taps; MOST_AXES]> = coordinates.map(|(&at, &size)| op.taps(at, size)).collect();
                    pixel.fill(0.0);
                    accumulate(&images[place / places * image_len..][..image_len], &shape[1..], &taps, 1.0, pixel);
                }
            });
            Ok(())
        }))
    }
}

/// Cuts regions into bins, each of which is the mean of some samples. Inputs: the images, the left, top, right and
/// bottom of each region, and the number of its image.
#[derive(Clone, Copy)]
pub(crate) struct RegionAlign {
    /// The rows and the columns of bins.
    pub size: [usize; 2],
    /// Along each side of a bin. With none, there is about one for each pixel.
    pub samples: Option<usize>,
    /// From the regions' units to pixels, from which `shift` is then taken.
    pub scale: f32,
    pub shift: f32,
}

/// More samples than this along a side of a bin would take too long.
const MOST_SAMPLES: usize = 1 << 12;

impl RegionAlign {
    /// The taps of a bin's samples along one axis, where the region runs from `start` to `end`.
    fn samples(
        &self,
        axis: usize,
        [start, end]: [f32; 2],
        bin: usize,
        size: usize,
    ) -> Result<impl Iterator<Item = Taps>> {
        let mut length = (end - start) * self.scale;
        if self.shift == 0.0 {
            length = length.max(1.0);
        }
        let width = length / self.size[axis] as f32;
        let count = self.samples.unwrap_or(width.ceil() as usize);
        ensure!(count <= MOST_SAMPLES, LimitExceeded, "a bin has more than {MOST_SAMPLES} samples along a side");
        let first = start * self.scale - self.shift + bin as f32 * width;
        let positions = (0..count).map(move |sample| first + (sample as f32 + 0.5) * width / count as f32);
        Ok(positions.filter(move |position| (-1.0..=size as f32).contains(position)).map(move |position| {
            let low = (position as usize).min(size - 1);
            let share = (position - low as f32).clamp(0.0, 1.0);
            [(low, (1.0 - share) / count as f32), ((low + 1).min(size - 1), share / count as f32)].into_iter().collect()
        }))
    }
}

impl Operator for RegionAlign {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 1)?;
        cx.expect_output(0, DType::F32)?;
        let [_, height, width, channels] = cx.input_of(0, &[DType::F32])?.shape.fixed()?;
        let [count, sides] = cx.input_of(1, &[DType::F32])?.shape.fixed()?;
        ensure!(sides == 4 && height * width > 0, ShapeMismatch, "wants images with pixels, and regions of four sides");
        IndexInput::with_len(cx, 2, count)?;
        Ok(Inferred::one([count, self.size[0], self.size[1], channels]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let op = *self;
        let [batch, height, width, channels] = cx.input(0)?.shape.fixed()?;
        let numbers = IndexInput::new(cx, 2)?;
        let image_len = height * width * channels;
        let prepared = Prepared::new(move |io| {
            for (bin, pixel) in io.output::<f32>(0).chunks_exact_mut(channels.max(1)).enumerate() {
                io.host().check_cancelled()?;
                let row = bin / op.size[1];
                let region = row / op.size[0];
                let [left, top, right, bottom] = io.input::<[f32; 4]>(1)[region];
                let image = &io.input::<f32>(0)[numbers.read(io).below(region, batch)? * image_len..][..image_len];
                pixel.fill(0.0);
                for down in op.samples(0, [top, bottom], row % op.size[0], height)? {
                    for across in op.samples(1, [left, right], bin % op.size[1], width)? {
                        accumulate(image, &[height, width], &[down.clone(), across], 1.0, pixel);
                    }
                }
            }
            Ok(())
        });
        Ok(prepared.with_steps(&[cx.output_shape(0).elements(), MOST_SAMPLES, MOST_SAMPLES]))
    }
}
