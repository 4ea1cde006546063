//! Samples a picture along lines at any angle, for a region that is turned or that reaches past the picture's edge.

use std::ops::Range;

use super::{Mix, Output, Placement, Plane, ROUNDING, mix_channels, store, word_at};
use crate::error::Result;
use crate::kernels::Isa;
use crate::kernels::simd::dispatch;
use crate::tensor::try_resize;

/// The places from one pixel to the next at which OpenCV's warps can sample.
const OPENCV_STEPS: f32 = 32.0;

/// What to compute. Places are a column and a row of the stored picture, with whole numbers at the pixels' centres.
pub(crate) struct WarpJob<'a> {
    /// They hold one or three channels in all.
    pub planes: &'a [Plane<'a>],
    /// The columns and the rows that may be read; not empty.
    pub bounds: [Range<usize>; 2],
    /// The place of the result's first pixel.
    pub origin: [f32; 2],
    /// From one pixel of the result to the next, and from one line to the next.
    pub along: [f32; 2],
    pub down: [f32; 2],
    /// The width and the height of the result.
    pub size: [usize; 2],
    /// Each pixel of the result is the mean of a square of samples with this many a side.
    pub samples: usize,
    /// Whether places and levels are rounded as in OpenCV's warps.
    pub rounds: bool,
    /// One for each channel of the result.
    pub mixes: &'a [Mix],
    /// The level of each channel of the result outside the bounds. If absent, the pixels at the edge go on.
    pub pad: Option<[f32; 3]>,
    pub placement: Placement,
}

/// Working memory, with an entry for each pixel of one line. It allocates only to grow.
#[derive(Default)]
pub(crate) struct WarpScratch {
    /// For the columns and for the rows.
    axes: [Axis; 2],
    /// The bytes of the four pixels around each sample.
    corners: [Vec<u32>; 4],
    /// The share of each pixel that lies within the bounds.
    inside: Vec<f32>,
    sampled: Vec<f32>,
    mixed: Vec<f32>,
}

/// Where the samples of a line lie along one axis of the picture.
#[derive(Default)]
struct Axis {
    /// The pixel before each, and how far past it the sample lies.
    near: Vec<u32>,
    fraction: Vec<f32>,
    inside: Vec<f32>,
}

impl WarpScratch {
    fn fit(&mut self, width: usize) -> Result<()> {
        for axis in &mut self.axes {
            try_resize(&mut axis.near, width, 0)?;
            try_resize(&mut axis.fraction, width, 0.0)?;
            try_resize(&mut axis.inside, width, 0.0)?;
        }
        self.corners.iter_mut().try_for_each(|words| try_resize(words, width, 0))?;
        try_resize(&mut self.inside, width, 0.0)?;
        try_resize(&mut self.sampled, 3 * width, 0.0)?;
        try_resize(&mut self.mixed, 3 * width, 0.0)
    }
}

pub(crate) fn warp(isa: Isa, job: &WarpJob<'_>, scratch: &mut WarpScratch, mut output: Output<'_>) -> Result<()> {
    let [width, height] = job.size;
    scratch.fit(width)?;
    let range = if let Output::Bytes(_, range) = output { Some(range) } else { None };
    for line in 0..height {
        sample_line(isa, job, line, scratch);
        let WarpScratch { inside, sampled, mixed, .. } = scratch;
        for (channel, (mix, mixed)) in job.mixes.iter().zip(mixed.chunks_exact_mut(width)).enumerate() {
            dispatch!(isa, |_s| {
                mix_channels(&Mix { scale: 1.0, bias: 0.0, ..*mix }, None, sampled, mixed);
                if let Some(pad) = job.pad {
                    show_padding(pad[channel], inside, mixed);
                }
                normalize(mix, job.rounds, range, mixed);
            });
        }
        let mixed = &mixed[..job.mixes.len() * width];
        match &mut output {
            Output::Floats(output) => store(mixed, width, line, job.placement, output, |value| value),
            Output::Bytes(output, _) => store(mixed, width, line, job.placement, output, |value| value.to_bits() as u8),
        }
    }
    Ok(())
}

/// Fills the scratch's `sampled` and `inside`.
fn sample_line(isa: Isa, job: &WarpJob<'_>, line: usize, scratch: &mut WarpScratch) {
    let WarpScratch { axes, corners, inside, sampled, .. } = scratch;
    let weight = 1.0 / (job.samples * job.samples) as f32;
    let offset = |sample: usize| (sample as f32 + 0.5) / job.samples as f32 - 0.5;
    sampled.fill(0.0);
    inside.fill(0.0);
    for sample in 0..job.samples * job.samples {
        let x = offset(sample % job.samples);
        let y = line as f32 + offset(sample / job.samples);
        for (index, axis) in axes.iter_mut().enumerate() {
            let start = job.origin[index] + x * job.along[index] + y * job.down[index];
            dispatch!(isa, |_s| axis.locate(start, job.along[index], &job.bounds[index], job.rounds));
        }
        for ((sum, across), down) in inside.iter_mut().zip(&axes[0].inside).zip(&axes[1].inside) {
            *sum += across * down * weight;
        }
        let mut channels = sampled.chunks_exact_mut(job.size[0]);
        for plane in job.planes {
            gather(plane, axes, &job.bounds, corners);
            for (byte, sums) in channels.by_ref().take(plane.channels).enumerate() {
                dispatch!(isa, |_s| add_blend(corners, byte as u32, axes, weight, sums));
            }
        }
    }
}

impl Axis {
    #[inline(always)]
    fn locate(&mut self, start: f32, step: f32, bounds: &Range<usize>, rounds: bool) {
        let lowest = bounds.start as f32;
        let highest = (bounds.end - 1) as f32;
        let entries = self.near.iter_mut().zip(&mut self.fraction).zip(&mut self.inside);
        for (index, ((near, fraction), inside)) in (0_i32..).zip(entries) {
            let at = start + index as f32 * step;
            let at = if rounds { (at * OPENCV_STEPS).round_ties_even() / OPENCV_STEPS } else { at };
            // Written so that a place which is no number comes to the lowest.
            let held = if at > lowest { at } else { lowest };
            let held = if held < highest { held } else { highest };
            let whole = held.floor();
            *near = (whole + ROUNDING).to_bits() - ROUNDING.to_bits();
            *fraction = held - whole;
            let share = 1.0 - (at - held).abs();
            *inside = if share > 0.0 { share } else { 0.0 };
        }
    }
}

/// Reads the pixels at the top left, top right, bottom left and bottom right of each sample.
fn gather(plane: &Plane<'_>, [columns, rows]: &[Axis; 2], bounds: &[Range<usize>; 2], corners: &mut [Vec<u32>; 4]) {
    let halving = u8::from(plane.halved);
    let offsets = |near: u32, axis: usize, stride: usize| {
        let far = (near as usize + 1).min(bounds[axis].end - 1);
        [(near as usize >> halving) * stride, (far >> halving) * stride]
    };
    let [top_left, top_right, bottom_left, bottom_right] = corners;
    let words = top_left.iter_mut().zip(top_right).zip(bottom_left.iter_mut().zip(bottom_right));
    for ((&column, &row), (upper, lower)) in columns.near.iter().zip(&rows.near).zip(words) {
        let [left, right] = offsets(column, 0, plane.pixel_stride);
        let [top, bottom] = offsets(row, 1, plane.row_stride);
        *upper.0 = word_at(plane.data, top + left);
        *upper.1 = word_at(plane.data, top + right);
        *lower.0 = word_at(plane.data, bottom + left);
        *lower.1 = word_at(plane.data, bottom + right);
    }
}

/// Adds the bilinear blend of one byte of the corners, times `weight`, to the sums.
#[inline(always)]
fn add_blend(corners: &[Vec<u32>; 4], byte: u32, [columns, rows]: &[Axis; 2], weight: f32, sums: &mut [f32]) {
    let len = sums.len();
    let [top_left, top_right, bottom_left, bottom_right] = corners.each_ref().map(|words| &words[..len]);
    let across = &columns.fraction[..len];
    let down = &rows.fraction[..len];
    let level = |word: u32| (word >> (8 * byte) & 0xff) as i32 as f32;
    for x in 0..len {
        let top = level(top_left[x]) + (level(top_right[x]) - level(top_left[x])) * across[x];
        let bottom = level(bottom_left[x]) + (level(bottom_right[x]) - level(bottom_left[x])) * across[x];
        sums[x] += (top + (bottom - top) * down[x]) * weight;
    }
}

/// Lets the padding show where a pixel lies outside.
#[inline(always)]
fn show_padding(pad: f32, inside: &[f32], levels: &mut [f32]) {
    for (level, inside) in levels.iter_mut().zip(inside) {
        *level = *level * inside + pad * (1.0 - inside);
    }
}

/// Takes levels to what is stored, which may be bytes of this `range`.
#[inline(always)]
fn normalize(mix: &Mix, rounds: bool, range: Option<[f32; 2]>, values: &mut [f32]) {
    for value in values.iter_mut() {
        let level = if rounds { (*value + 0.5).floor() } else { *value };
        *value = level * mix.scale + mix.bias;
    }
    if let Some([low, high]) = range {
        values.iter_mut().for_each(|value| *value = value.max(low).min(high) + ROUNDING);
    }
}
