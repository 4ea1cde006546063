//! Which source pixels make each pixel of a resized axis.

use crate::error::Result;
use crate::tensor::make_room;
use std::ops::Range;
use std::slice::ChunksExact;

/// The part of one source axis that is resampled.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    /// The pixels that may be read; not empty.
    pub bounds: Range<usize>,
    /// The stretch within the bounds that the result covers, in pixels.
    pub window: Range<f64>,
    /// The length of the result; not zero.
    pub count: usize,
}

impl Span {
    fn step(&self) -> f64 {
        (self.window.end - self.window.start) / self.count as f64
    }

    fn radius(&self, antialias: bool) -> f64 {
        if antialias { self.step().max(1.0) } else { 1.0 }
    }

    /// How many source pixels make each of the result; two at least.
    pub(super) fn tap_count(&self, antialias: bool) -> usize {
        (2.0 * self.radius(antialias)).ceil() as usize
    }

    /// Where a pixel of the result lies, with whole numbers at the source pixels' centres.
    pub(super) fn center(&self, index: usize) -> f64 {
        self.window.start + (index as f64 + 0.5) * self.step() - 0.5
    }

    /// The source pixels that make one of the result, and their weights under a triangle filter.
    pub(super) fn weights(&self, index: usize, antialias: bool) -> impl Iterator<Item = (usize, f64)> {
        let radius = self.radius(antialias);
        let lowest = self.bounds.start as f64;
        let highest = (self.bounds.end - 1) as f64;
        let center = self.center(index).clamp(lowest, highest);
        let first = (center - radius).floor() + 1.0;
        let pixels = (0..self.tap_count(antialias)).map(move |tap| first + tap as f64);
        let weight = move |pixel: f64| {
            if (lowest..=highest).contains(&pixel) { (radius - (pixel - center).abs()).max(0.0) } else { 0.0 }
        };
        let scale = 1.0 / pixels.clone().map(weight).sum::<f64>();
        pixels.map(move |pixel| (pixel.clamp(lowest, highest) as usize, weight(pixel) * scale))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Tap {
    pub at: u32,
    pub weight: f32,
}

/// Equally many taps, two at least, for each pixel of the result.
#[derive(Default)]
pub(super) struct Taps {
    taps: Vec<Tap>,
    group: usize,
}

impl Taps {
    /// `position` turns a source pixel into a tap's `at`.
    pub fn build(&mut self, span: &Span, antialias: bool, position: &dyn Fn(usize) -> usize) -> Result<()> {
        self.group = span.tap_count(antialias);
        self.taps.clear();
        make_room(&mut self.taps, span.count.saturating_mul(self.group))?;
        for index in 0..span.count {
            let tap = |(pixel, weight): (usize, f64)| Tap { at: position(pixel) as u32, weight: weight as f32 };
            self.taps.extend(span.weights(index, antialias).map(tap));
        }
        Ok(())
    }

    pub fn groups(&self) -> ChunksExact<'_, Tap> {
        self.taps.chunks_exact(self.group)
    }

    /// The groups, if they are those of bilinear filtering.
    pub fn pairs(&self) -> Option<&[[Tap; 2]]> {
        (self.group == 2).then(|| self.taps.as_chunks().0)
    }

    /// The highest `at`.
    pub fn last_position(&self) -> usize {
        self.taps.last().map_or(0, |tap| tap.at as usize)
    }
}
