//! What stands for the resampler in a build without one.

use super::source::Format;
use crate::error::{Result, bail};

pub(super) enum Resampler {}

impl Resampler {
    pub fn new(from: Format, rate: usize) -> Result<Self> {
        bail!(Unsupported, "this build does not resample from {} to {rate} Hz: it lacks the feature 'audio'", from.rate)
    }

    pub fn push(&mut self, _: &[f32]) -> Result<()> {
        match *self {}
    }

    pub fn step(&mut self) -> Result<Option<&[f32]>> {
        match *self {}
    }

    pub fn drain(&mut self) -> Result<Option<&[f32]>> {
        match *self {}
    }
}
