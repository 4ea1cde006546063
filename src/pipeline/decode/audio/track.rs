//! The latest stretch of a sound, at the model's rate and with its channels. Positions are frames from the sound's start.

use std::ops::Range;

use super::resampler::Resampler;
use super::source::{Format, Source};
use super::{MAX_SAMPLES, check_not_cancelled};
use crate::error::{Result, ensure};
use crate::tensor::make_room;
use crate::threads::CancelToken;

/// What one call has of a sound.
pub(in crate::pipeline) struct Supply<'a> {
    pub source: &'a mut dyn Source,
    /// Whether the sound ends with it.
    pub is_last: bool,
    pub cancel: &'a CancelToken,
}

pub(in crate::pipeline) struct Track {
    frames: Frames,
    /// The samples that were just read. Between reads, those of a frame that is not yet whole.
    block: Vec<f32>,
    /// That of the latest block.
    arriving: Option<Format>,
    resampler: Option<Resampler>,
    has_ended: bool,
}

/// The frames that are kept.
struct Frames {
    format: Format,
    first: u64,
    samples: Vec<f32>,
}

impl Frames {
    fn end(&self) -> u64 {
        self.first + (self.samples.len() / self.format.channels) as u64
    }

    /// Takes frames of the model's channels, or else of one, which goes to each of the model's.
    fn append(&mut self, samples: &[f32], channels: usize) -> Result<()> {
        let copies = self.format.channels / channels;
        make_room(&mut self.samples, samples.len() * copies)?;
        if copies == 1 {
            self.samples.extend_from_slice(samples);
        } else {
            self.samples.extend(samples.iter().flat_map(|&sample| std::iter::repeat_n(sample, copies)));
        }
        Ok(())
    }

    /// Waits until half can go, so that on average no sample is moved more than once.
    fn forget_before(&mut self, frame: u64) {
        let unwanted = frame.saturating_sub(self.first) as usize * self.format.channels;
        if unwanted > 0 && unwanted >= self.samples.len() / 2 {
            self.samples.drain(..unwanted);
            self.first = frame;
        }
    }
}

impl Track {
    pub fn new(model: Format) -> Self {
        let frames = Frames { format: model, first: 0, samples: Vec::new() };
        Self { frames, block: Vec::new(), arriving: None, resampler: None, has_ended: false }
    }

    /// The length of the sound so far.
    pub fn end(&self) -> u64 {
        self.frames.end()
    }

    /// Whether [`Self::end`] is that of the whole sound.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// The samples of frames that the latest [`Self::fill`] kept.
    pub fn samples(&self, frames: Range<u64>) -> &[f32] {
        let at = |frame: u64| (frame - self.frames.first) as usize * self.frames.format.channels;
        &self.frames.samples[at(frames.start)..at(frames.end)]
    }

    /// Reads until the `wanted` frames are there, or the supply runs out. In the second case it keeps as many of the
    /// last frames instead. It may forget all earlier ones.
    pub fn fill(&mut self, wanted: Range<u64>, supply: &mut Supply<'_>) -> Result<()> {
        let len = wanted.end - wanted.start;
        while self.end() < wanted.end && !self.has_ended {
            check_not_cancelled(supply.cancel)?;
            self.frames.forget_before(self.end().saturating_sub(len));
            if self.resample()? || self.read(supply.source)? {
                continue;
            }
            if !supply.is_last {
                break;
            }
            self.close_format()?;
            self.has_ended = true;
            ensure!(self.end() > 0, InvalidValue, "the sound has no samples");
        }
        Ok(())
    }

    /// Reads all the supply, for a model or a stage that takes a sound in one piece.
    pub fn fill_whole(&mut self, supply: &mut Supply<'_>) -> Result<()> {
        let most = (MAX_SAMPLES / self.frames.format.channels) as u64;
        self.fill(0..most + 1, supply)?;
        ensure!(
            self.end() <= most,
            LimitExceeded,
            "the sound is taken in one piece, and is past the limit of {MAX_SAMPLES} samples for that: set 'window'"
        );
        Ok(())
    }

    /// The channels that sound of this format has once it is mixed.
    fn mixed_channels(&self, format: Format) -> usize {
        if format.channels == self.frames.format.channels { format.channels } else { 1 }
    }

    /// Takes one step, if the resampler has the samples for it.
    fn resample(&mut self) -> Result<bool> {
        let Some(channels) = self.arriving.map(|format| self.mixed_channels(format)) else { return Ok(false) };
        let Some(resampler) = &mut self.resampler else { return Ok(false) };
        let Some(samples) = resampler.step()? else { return Ok(false) };
        self.frames.append(samples, channels)?;
        Ok(true)
    }

    /// Takes one block, if the source has any left.
    fn read(&mut self, source: &mut dyn Source) -> Result<bool> {
        let left_over = self.block.len();
        let Some(format) = source.read(&mut self.block)? else { return Ok(false) };
        let channels = self.mixed_channels(format);
        if self.arriving != Some(format) {
            format.check()?;
            let fresh = self.block.split_off(left_over);
            self.close_format()?;
            self.block = fresh;
            let rate = self.frames.format.rate;
            let mixed = Format { channels, ..format };
            self.resampler = (format.rate != rate).then(|| Resampler::new(mixed, rate)).transpose()?;
            self.arriving = Some(format);
        }
        let frames = self.block.len() / format.channels;
        if channels != format.channels {
            mix_down(&mut self.block, format.channels);
        }
        let samples = &self.block[..frames * channels];
        match &mut self.resampler {
            Some(resampler) => resampler.push(samples)?,
            None => self.frames.append(samples, channels)?,
        }
        self.block.drain(..frames * format.channels);
        Ok(true)
    }

    /// Gives out the last frames of the format that has been arriving.
    fn close_format(&mut self) -> Result<()> {
        let Some(format) = self.arriving.take() else { return Ok(()) };
        let is_whole = self.block.is_empty();
        ensure!(is_whole, SizeMismatch, "the sound ends within a frame of {} channels", format.channels);
        let channels = self.mixed_channels(format);
        let Some(mut resampler) = self.resampler.take() else { return Ok(()) };
        while let Some(samples) = resampler.drain()? {
            self.frames.append(samples, channels)?;
        }
        Ok(())
    }
}

/// Puts the mean of each whole frame at the start of `samples`.
fn mix_down(samples: &mut [f32], channels: usize) {
    for frame in 0..samples.len() / channels {
        let sum: f32 = samples[frame * channels..][..channels].iter().sum();
        samples[frame] = sum / channels as f32;
    }
}
