//! Where the pixels of a model's input lie on the stored picture, for a region at any angle.

use std::ops::Range;

use super::geometry::{Resize, extent};
use crate::kernels::image::Library;
use crate::pipeline::TurnedBox;
use crate::pipeline::frame::Picture;
use crate::pipeline::turned_box::Turn;

/// The most samples a side that antialiasing takes for one pixel.
const MOST_SAMPLES: usize = 8;

/// How the pixels of the model's input are taken from the picture.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Filter {
    Bilinear,
    Antialias,
    /// One of those two, with a library's own rounding where it resizes the bytes of the model's channels.
    Rounded(Library),
    /// As OpenCV's warps: bilinear, with the first pixel of the input on the first of the region, whatever their sizes.
    /// It also rounds as they do, since half a level moves the points of a body that is hard to see.
    Warp,
}

impl Filter {
    pub fn antialiases(self) -> bool {
        matches!(self, Self::Antialias | Self::Rounded(Library::Pillow))
    }
}

/// The fields of a [`WarpJob`](crate::kernels::image::WarpJob) that say where it samples.
pub(super) struct Sampling {
    pub bounds: [Range<usize>; 2],
    pub origin: [f32; 2],
    pub along: [f32; 2],
    pub down: [f32; 2],
    pub samples: usize,
}

/// The region with the proportions of the model's input, unless it is to be stretched.
pub(super) fn fit(region: TurnedBox, resize: Resize, input_size: [usize; 2]) -> TurnedBox {
    let [x_step, y_step] = [0, 1].map(|axis| region.size[axis] / input_size[axis] as f32);
    let step = match resize {
        Resize::Stretch => return region,
        Resize::CenterCrop | Resize::ScaleThenCrop => x_step.min(y_step),
        Resize::Letterbox => x_step.max(y_step),
    };
    TurnedBox { size: input_size.map(|side| side as f32 * step), ..region }
}

impl Sampling {
    pub fn new(picture: &Picture<'_>, region: TurnedBox, input_size: [usize; 2], filter: Filter) -> Self {
        let turn = Turn::by(region.angle);
        let step = [0, 1].map(|axis| region.size[axis] / input_size[axis] as f32);
        let along = turn.apply([step[0], 0.0]);
        let down = turn.apply([0.0, step[1]]);
        let [corner, ..] = region.corners();
        // Counted from the centre of the upright picture's first pixel.
        let first = [0, 1].map(|axis| match filter {
            Filter::Warp => corner[axis],
            _ => corner[axis] + (along[axis] + down[axis]) / 2.0 - 0.5,
        });

        // For the stored columns and the stored rows, the axis of the upright picture that they run along.
        let axes = if picture.transposed { [1, 0] } else { [0, 1] };
        let is_reversed = picture.reversed;
        let stored_step = |step: [f32; 2]| axes.map(|axis| if is_reversed[axis] { -step[axis] } else { step[axis] });
        let stored_first = |axis: usize| match is_reversed[axis] {
            true => (picture.size[axis] - 1) as f32 - first[axis],
            false => first[axis],
        };
        let stored_bounds = |axis: usize| {
            let [near, far] = extent(picture.crop, axis);
            if is_reversed[axis] { picture.size[axis] - far..picture.size[axis] - near } else { near..far }
        };
        let samples = if filter.antialiases() { step[0].max(step[1]).ceil() as usize } else { 1 };
        Self {
            bounds: axes.map(stored_bounds),
            origin: axes.map(stored_first),
            along: stored_step(along),
            down: stored_step(down),
            samples: samples.clamp(1, MOST_SAMPLES),
        }
    }
}
