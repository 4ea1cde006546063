//! Dense layers on SME2, whose *matrix unit* adds the outer product of two vectors to a square of sums.
//!
//! The unit reads the panels that are packed for the tiles. Its other operand is one word of many pixels, so each band
//! is first *turned*. Each call enters streaming mode and leaves it within one block of assembly: no Rust runs in that
//! mode, and so no path, a cancel or a panic included, can stay in it.
//!
//! Cores share a unit, so only a pool's first two threads use it. The others run the tiles, which give the same bits
//! for floats and bytes. Halves are summed in single precision here and not there, so every thread takes them here.

#[cfg(target_arch = "aarch64")]
mod sme;
#[cfg(all(test, target_arch = "aarch64"))]
mod tests;

use super::Isa;
use super::dot::Word;
use super::epilogue::{Epilogue, Target};
use super::walk::Walk;

/// A unit that this CPU has.
#[derive(Clone, Copy)]
pub(crate) struct MatrixUnit {
    /// In a streaming vector, when the layer was prepared.
    lanes: Lanes,
}

#[cfg(target_arch = "aarch64")]
type Lanes = std::num::NonZero<u8>;
/// No other architecture has a unit, so an `Option` of one takes no room and no time.
#[cfg(not(target_arch = "aarch64"))]
type Lanes = std::convert::Infallible;

/// At most a streaming vector of a panel's channels, and the pixels that they are applied to.
///
/// A strip is *valid* if `turned` has those pixels' `words`, the weights have as many rows, there is a term for each
/// pixel unless there are none, and the target is [valid](Target).
#[cfg_attr(not(target_arch = "aarch64"), allow(dead_code, reason = "there is no unit to read it"))]
pub(super) struct Strip<'a> {
    pub word: Word,
    pub turned: *const u8,
    /// Not none.
    pub pixels: usize,
    /// Null, or an integer for each pixel to take from all its sums.
    pub terms: *const i32,
    /// Not none.
    pub words: usize,
    pub weights: *const u8,
    /// The bytes in a row of the panel.
    pub weights_step: usize,
    pub epilogue: &'a Epilogue,
    pub target: Target,
}

/// The squares of 32-bit sums that a unit has.
const SQUARES: usize = 4;

impl MatrixUnit {
    /// The pixels that are multiplied together. Turned bands are padded to a multiple of this.
    #[inline]
    pub fn pixels_at_once(self) -> usize {
        SQUARES * self.lanes()
    }
}

#[cfg(target_arch = "aarch64")]
impl MatrixUnit {
    /// The unit, if `isa` has one and it is quicker for a layer of these sizes.
    pub(super) fn for_layer(isa: Isa, word: Word, pixels: usize, depth: usize, channels: usize) -> Option<Self> {
        /// With fewer, most of each square would be empty.
        const FEWEST_PIXELS: usize = 9;
        /// With fewer words of weights, turning a pixel and writing it take longer than the tiles do.
        const FEWEST_WEIGHTS: usize = 32;
        /// More would make a turned band too large for any cache.
        const MOST_WORDS: usize = 8192;
        let words = depth.div_ceil(word.depth());
        let gains = pixels >= FEWEST_PIXELS && words <= MOST_WORDS && words.saturating_mul(channels) >= FEWEST_WEIGHTS;
        if !(gains && isa.has(super::Feature::Sme2)) {
            return None;
        }
        // SAFETY: the line above found SME2.
        let lanes = unsafe { sme::lanes() };
        // A strip of halves starts on a whole vector of the panel.
        let fits_panels = !word.is_half() || lanes >= super::halves::LANES;
        Lanes::new(lanes as u8).filter(|_| fits_panels).map(|lanes| Self { lanes })
    }

    #[inline]
    pub fn lanes(self) -> usize {
        self.lanes.get().into()
    }

    pub(super) fn serves_this_thread(self, word: Word) -> bool {
        const THREADS: usize = 2;
        // Linux lets each thread choose its own vector length, and scratch is sized for one.
        // SAFETY: holding `self` proves SME2.
        let has_same_lanes = unsafe { sme::lanes() } == self.lanes();
        has_same_lanes && (word.is_half() || crate::threads::worker_number() < THREADS)
    }

    /// For each [`Self::pixels_at_once`] and each of their words, writes a vector for each square. Pixel `n` goes to
    /// lane `n / 4` of vector `n % 4`, so that the unit's rows are the pixels in order.
    ///
    /// # Safety
    /// The unit serves this thread. There are pixels and segments, each has readable whole words, and `to` has room.
    pub(super) unsafe fn turn(self, from: Walk, pixels: usize, segments: &[usize], segment_bytes: usize, to: *mut u8) {
        // SAFETY: holding `self` proves SME2, and the caller guarantees the rest.
        unsafe { sme::turn(from, pixels, segments, segment_bytes, to) }
    }

    /// Does all of the epilogue but its second pass.
    ///
    /// # Safety
    /// The unit serves this thread, and the strip is valid.
    pub(super) unsafe fn multiply(self, strip: &Strip<'_>) {
        // SAFETY: holding `self` proves SME2, and the caller guarantees the strip.
        unsafe { sme::multiply(strip) }
    }
}

#[cfg(not(target_arch = "aarch64"))]
impl MatrixUnit {
    pub(super) fn for_layer(_: Isa, _: Word, _pixels: usize, _depth: usize, _channels: usize) -> Option<Self> {
        None
    }

    pub fn lanes(self) -> usize {
        match self.lanes {}
    }

    pub(super) fn serves_this_thread(self, _: Word) -> bool {
        match self.lanes {}
    }

    pub(super) unsafe fn turn(self, _: Walk, _: usize, _: &[usize], _: usize, _: *mut u8) {
        match self.lanes {}
    }

    pub(super) unsafe fn multiply(self, _: &Strip<'_>) {
        match self.lanes {}
    }
}
