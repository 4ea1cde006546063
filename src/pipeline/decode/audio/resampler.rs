//! Changes the rate of a sound as it arrives. The result does not depend on how the sound was divided.

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Async, FixedAsync, Resampler as _, SincInterpolationParameters, SincInterpolationType, WindowFunction};

use super::source::Format;
use crate::error::{Error, Result, err};
use crate::tensor::{make_room, try_filled, try_resize};

/// The filter's length, in samples of the lower rate.
const TAPS: f64 = 96.0;
/// The filter grows no longer for a smaller ratio of the rates.
const LEAST_RATIO: f64 = 1.0 / 64.0;
/// The share of the lower rate's band that passes.
const CUTOFF: f32 = 0.95;
/// The ratio never changes, so it may stray from itself by a factor of one.
const MOST_DRIFT: f64 = 1.0;
/// The frames in one step, at the higher rate. Live sound waits for a step to fill.
const STEP_FRAMES: f64 = 256.0;

pub(super) struct Resampler {
    filter: Async<f32>,
    from: Format,
    rate: usize,
    /// The samples that have arrived, of which the filter has had the first `taken`.
    waiting: Vec<f32>,
    taken: usize,
    /// Room for the result of one step.
    result: Vec<f32>,
    frames_in: u64,
    /// This counts the filter's delay, which is dropped.
    frames_out: u64,
}

fn failed(error: impl std::fmt::Display) -> Error {
    err!(InvalidValue, "cannot resample the sound: {error}")
}

impl Resampler {
    pub fn new(from: Format, rate: usize) -> Result<Self> {
        let ratio = rate as f64 / from.rate as f64;
        let taps = (TAPS / ratio.clamp(LEAST_RATIO, 1.0)) as usize;
        let mut sinc = SincInterpolationParameters::new(taps, WindowFunction::Blackman2);
        sinc.interpolation = SincInterpolationType::Linear;
        sinc.f_cutoff = Some(CUTOFF);
        let step = (STEP_FRAMES / ratio.max(1.0)).ceil() as usize;
        let filter =
            Async::new_sinc(ratio, MOST_DRIFT, &sinc, step, from.channels, FixedAsync::Input).map_err(failed)?;
        let result = try_filled(filter.output_frames_max() * from.channels, 0.0)?;
        Ok(Self { filter, from, rate, waiting: Vec::new(), taken: 0, result, frames_in: 0, frames_out: 0 })
    }

    /// Takes whole frames.
    pub fn push(&mut self, samples: &[f32]) -> Result<()> {
        self.waiting.drain(..self.taken);
        self.taken = 0;
        make_room(&mut self.waiting, samples.len())?;
        self.waiting.extend_from_slice(samples);
        self.frames_in += (samples.len() / self.from.channels) as u64;
        Ok(())
    }

    /// The next few frames at the new rate, or nothing if more must arrive first.
    pub fn step(&mut self) -> Result<Option<&[f32]>> {
        let channels = self.from.channels;
        let frames = self.filter.input_frames_next();
        let Some(samples) = self.waiting[self.taken..].get(..frames * channels) else { return Ok(None) };
        let from = InterleavedSlice::new(samples, channels, frames).map_err(failed)?;
        let room = self.result.len() / channels;
        let mut to = InterleavedSlice::new_mut(&mut self.result, channels, room).map_err(failed)?;
        let (_, written) = self.filter.process_into_buffer(&from, &mut to, None).map_err(failed)?;
        self.taken += samples.len();

        let in_result = |frame: u64| frame.saturating_sub(self.frames_out).min(written as u64) as usize * channels;
        let wanted = in_result(self.filter.output_delay() as u64)..in_result(self.end());
        self.frames_out += written as u64;
        Ok(Some(&self.result[wanted]))
    }

    /// As [`Self::step`], once the sound has ended: silence pushes its last frames through the filter.
    pub fn drain(&mut self) -> Result<Option<&[f32]>> {
        if self.frames_out >= self.end() {
            return Ok(None);
        }
        let len = self.waiting.len().max(self.taken + self.filter.input_frames_next() * self.from.channels);
        try_resize(&mut self.waiting, len, 0.0)?;
        self.step()
    }

    /// Where the sound so far ends in the filter's output.
    fn end(&self) -> u64 {
        self.filter.output_delay() as u64 + (self.frames_in * self.rate as u64).div_ceil(self.from.rate as u64)
    }
}
