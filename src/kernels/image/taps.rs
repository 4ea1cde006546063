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
    /// Samples a triangle filter at pixel centres. `position` turns a source pixel into a tap's `at`.
    pub fn build(&mut self, span: &Span, antialias: bool, position: &dyn Fn(usize) -> usize) -> Result<()> {
        let step = (span.window.end - span.window.start) / span.count as f64;
        let radius = if antialias { step.max(1.0) } else { 1.0 };
        let lowest = span.bounds.start as f64;
        let highest = (span.bounds.end - 1) as f64;
        self.group = (2.0 * radius).ceil() as usize;
        self.taps.clear();
        make_room(&mut self.taps, span.count.saturating_mul(self.group))?;
        for index in 0..span.count {
            let center = (span.window.start + (index as f64 + 0.5) * step - 0.5).clamp(lowest, highest);
            let first = (center - radius).floor() + 1.0;
            let pixels = (0..self.group).map(|tap| first + tap as f64);
            let weight = |pixel: f64| {
                if (lowest..=highest).contains(&pixel) { (radius - (pixel - center).abs()).max(0.0) } else { 0.0 }
            };
            let scale = 1.0 / pixels.clone().map(weight).sum::<f64>();
            self.taps.extend(pixels.map(|pixel| Tap {
                at: position(pixel.clamp(lowest, highest) as usize) as u32,
                weight: (weight(pixel) * scale) as f32,
            }));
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
