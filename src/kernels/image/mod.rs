//! Turns a picture's planes into a model's input in one pass: crop, resize, colour, normalise, quantise and rotate.
//!
//! Each line of the result is made from only the source rows that it samples. Colour is converted after the
//! resampling, which is linear, so a camera frame costs one conversion for each pixel of the small result. A quarter
//! turn is only a choice of strides for the stores, and [`warp`] takes any other angle. [`resize_rounded`] gives the
//! very bytes of two other libraries.
//! No sum depends on the vector width, so every CPU gives the same bits.

mod rounded;
mod taps;
#[cfg(test)]
mod tests;
mod warp;

pub(crate) use rounded::{LevelTable, Library, RoundedJob, RoundedScratch, StridedSpan, resize_rounded};
pub(crate) use taps::Span;
use taps::{Tap, Taps};
pub(crate) use warp::{WarpJob, WarpScratch, warp};

use super::Isa;
use super::simd::dispatch;
use crate::error::Result;
use crate::tensor::try_resize;

/// Rows of samples. The caller has checked that the data covers every pixel.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Plane<'a> {
    pub data: &'a [u8],
    pub row_stride: usize,
    pub pixel_stride: usize,
    /// Whether one sample serves two by two pixels.
    pub halved: bool,
    /// How many channels it holds, side by side at the start of each pixel.
    pub channels: usize,
}

impl Plane<'_> {
    /// `len` bytes from `start` of the row that a tap names.
    #[inline(always)]
    fn row(&self, tap: &Tap, start: usize, len: usize) -> &[u8] {
        &self.data[(tap.at as usize >> u8::from(self.halved)) * self.row_stride + start..][..len]
    }
}

/// Four bytes, or as many as there are. One load brings all of a pixel's channels.
#[inline(always)]
fn word_at(data: &[u8], start: usize) -> u32 {
    #[cold]
    fn short_word(bytes: &[u8]) -> u32 {
        bytes.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte))
    }
    let bytes = &data[start..];
    bytes.first_chunk().map_or_else(|| short_word(bytes), |word| u32::from_le_bytes(*word))
}

/// What to compute.
pub(crate) struct Job<'a> {
    /// They hold one or three channels in all.
    pub planes: &'a [Plane<'a>],
    pub columns: Span,
    pub rows: Span,
    /// Whether a reduction averages all the pixels that it covers, not just the nearest four.
    pub antialias: bool,
    /// One for each channel of the result.
    pub mixes: &'a [Mix],
    pub placement: Placement,
}

/// One channel of the result: `clamp(weights · channels + offset, 0, 255) * scale + bias`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mix {
    pub weights: [f32; 3],
    pub offset: f32,
    pub scale: f32,
    pub bias: f32,
}

/// Where the samples go, in elements: the first, and the steps along a source row, down the rows, and between channels.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Placement {
    pub origin: usize,
    pub column_step: isize,
    pub row_step: isize,
    pub channel_step: usize,
}

pub(crate) enum Output<'a> {
    Floats(&'a mut [f32]),
    /// Rounded, and held to this range: that of `u8` or of `i8`.
    Bytes(&'a mut [u8], [f32; 2]),
}

impl Output<'_> {
    /// The float whose bits hold what is stored for this value.
    pub fn prepare(&self, value: f32) -> f32 {
        match self {
            Self::Floats(_) => value,
            Self::Bytes(_, [low, high]) => value.clamp(*low, *high) + ROUNDING,
        }
    }

    /// Gives every pixel these values, one for each channel, `channel_step` elements apart.
    pub fn fill(&mut self, values: &[f32], channel_step: usize) {
        fn fill<T: Copy>(output: &mut [T], pixel: &[T], channel_step: usize) {
            match channel_step {
                1 => output
                    .chunks_exact_mut(pixel.len())
                    .for_each(|to| to.iter_mut().zip(pixel).for_each(|(to, from)| *to = *from)),
                _ => output.chunks_exact_mut(channel_step).zip(pixel).for_each(|(plane, &value)| plane.fill(value)),
            }
        }
        let bytes = [0, 1, 2].map(|channel| self.prepare(values[channel % values.len()]).to_bits() as u8);
        match self {
            Self::Floats(output) => fill(output, values, channel_step),
            Self::Bytes(output, _) => fill(output, &bytes[..values.len()], channel_step),
        }
    }
}

/// Working memory. It allocates only to grow.
#[derive(Default)]
pub(crate) struct Scratch {
    row_taps: Taps,
    column_taps: [Taps; 3],
    blended: Vec<f32>,
    sampled: Vec<f32>,
    mixed: Vec<f32>,
}

/// Adding this leaves a small float's nearest integer in the low bits.
const ROUNDING: f32 = 12_582_912.0;

pub(crate) fn convert(isa: Isa, job: &Job<'_>, scratch: &mut Scratch, mut output: Output<'_>) -> Result<()> {
    let Scratch { row_taps, column_taps, blended, sampled, mixed } = scratch;
    let width = job.columns.count;
    row_taps.build(&job.rows, job.antialias, &|row| row)?;
    let first_column = |plane: &Plane<'_>| job.columns.bounds.start >> u8::from(plane.halved);
    for (taps, plane) in column_taps.iter_mut().zip(job.planes) {
        let position = |column| ((column >> u8::from(plane.halved)) - first_column(plane)) * plane.pixel_stride;
        taps.build(&job.columns, job.antialias, &position)?;
    }
    sampled.clear();
    try_resize(sampled, 3 * width, 0.0)?;
    try_resize(mixed, 3 * width, 0.0)?;

    for (line, taps) in row_taps.groups().enumerate() {
        let mut channels = &mut sampled[..];
        for (plane, columns) in job.planes.iter().zip(&*column_taps) {
            let len = columns.last_position() + plane.channels;
            if blended.len() < len {
                try_resize(blended, len, 0.0)?;
            }
            let start = first_column(plane) * plane.pixel_stride;
            dispatch!(isa, |_s| blend_rows(plane, start, taps, &mut blended[..len]));
            let (these, rest) = channels.split_at_mut(plane.channels * width);
            match plane.channels {
                1 => sample_columns::<1>(blended, columns, these),
                2 => sample_columns::<2>(blended, columns, these),
                _ => sample_columns::<3>(blended, columns, these),
            }
            channels = rest;
        }
        let range = if let Output::Bytes(_, range) = output { Some(range) } else { None };
        for (mix, mixed) in job.mixes.iter().zip(mixed.chunks_exact_mut(width)) {
            dispatch!(isa, |_s| mix_channels(mix, range, sampled, mixed));
        }
        let mixed = &mixed[..job.mixes.len() * width];
        match &mut output {
            Output::Floats(output) => store(mixed, width, line, job.placement, output, |value| value),
            Output::Bytes(output, _) => store(mixed, width, line, job.placement, output, |value| value.to_bits() as u8),
        }
    }
    Ok(())
}

/// The weighted sum of the rows that `taps` name, from byte `start` of each.
#[inline(always)]
fn blend_rows(plane: &Plane<'_>, start: usize, taps: &[Tap], blended: &mut [f32]) {
    let len = blended.len();
    let row = |tap: &Tap| plane.row(tap, start, len);
    let first = &taps[0];
    let second = &taps[1];
    for ((sum, &a), &b) in blended.iter_mut().zip(row(first)).zip(row(second)) {
        *sum = f32::from(a) * first.weight + f32::from(b) * second.weight;
    }
    for tap in &taps[2..] {
        for (sum, &a) in blended.iter_mut().zip(row(tap)) {
            *sum += f32::from(a) * tap.weight;
        }
    }
}

/// Resamples a row of `N` interleaved channels into `N` rows.
fn sample_columns<const N: usize>(blended: &[f32], columns: &Taps, sampled: &mut [f32]) {
    let width = sampled.len() / N;
    let pixel = |tap: &Tap| &blended[tap.at as usize..tap.at as usize + N];
    if let Some(pairs) = columns.pairs() {
        for (x, [a, b]) in pairs.iter().enumerate() {
            let near = pixel(a);
            let far = pixel(b);
            for channel in 0..N {
                sampled[channel * width + x] = near[channel] * a.weight + far[channel] * b.weight;
            }
        }
        return;
    }
    for (x, taps) in columns.groups().enumerate() {
        let mut sums = [0.0; N];
        for tap in taps {
            let pixel = pixel(tap);
            for channel in 0..N {
                sums[channel] += pixel[channel] * tap.weight;
            }
        }
        for channel in 0..N {
            sampled[channel * width + x] = sums[channel];
        }
    }
}

#[inline(always)]
fn mix_channels(mix: &Mix, range: Option<[f32; 2]>, sampled: &[f32], mixed: &mut [f32]) {
    #[inline(always)]
    fn clamp(value: f32, [low, high]: [f32; 2]) -> f32 {
        let value = if value > low { value } else { low };
        if value < high { value } else { high }
    }
    let (a, rest) = sampled.split_at(mixed.len());
    let (b, c) = rest.split_at(mixed.len());
    let (range, rounding) = range.map_or(([f32::MIN, f32::MAX], 0.0), |range| (range, ROUNDING));
    for (((mixed, a), b), c) in mixed.iter_mut().zip(a).zip(b).zip(c) {
        let level = a * mix.weights[0] + b * mix.weights[1] + c * mix.weights[2] + mix.offset;
        *mixed = clamp(clamp(level, [0.0, 255.0]) * mix.scale + mix.bias, range) + rounding;
    }
}

fn store<T>(mixed: &[f32], width: usize, line: usize, to: Placement, output: &mut [T], narrow: impl Fn(f32) -> T) {
    let start = to.origin.wrapping_add_signed(line as isize * to.row_step);
    let place = |x: usize| start.wrapping_add_signed(x as isize * to.column_step);
    if mixed.len() == 3 * width && to.channel_step == 1 {
        let (a, rest) = mixed.split_at(width);
        let (b, c) = rest.split_at(width);
        for (x, ((&a, &b), &c)) in a.iter().zip(b).zip(c).enumerate() {
            let pixel = &mut output[place(x)..][..3];
            pixel[0] = narrow(a);
            pixel[1] = narrow(b);
            pixel[2] = narrow(c);
        }
        return;
    }
    for (channel, values) in mixed.chunks_exact(width).enumerate() {
        let output = &mut output[channel * to.channel_step..];
        values.iter().enumerate().for_each(|(x, &value)| output[place(x)] = narrow(value));
    }
}
