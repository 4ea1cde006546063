//! Where a sliding window lies on its input.

use std::ops::Range;

/// A window's path along one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Slide {
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    /// The padding before the input.
    pub before: usize,
}

impl Slide {
    /// A window of one tap that visits each of `len` positions.
    pub fn identity(len: usize) -> Self {
        Self { input: len, output: len, kernel: 1, stride: 1, dilation: 1, before: 0 }
    }

    pub fn is_identity(&self) -> bool {
        self.kernel == 1 && self.before == 0 && self.input == self.output && (self.stride == 1 || self.input == 1)
    }

    /// Whether any window reaches past the input.
    pub fn is_padded(&self) -> bool {
        self.before > 0 || self.span() > self.input
    }

    /// The length that a window covers.
    #[inline(always)]
    pub fn extent(&self) -> usize {
        (self.kernel - 1) * self.dilation + 1
    }

    /// The input position under a tap, or `None` in the padding.
    #[inline(always)]
    pub fn source(&self, output: usize, tap: usize) -> Option<usize> {
        (output * self.stride + tap * self.dilation).checked_sub(self.before).filter(|&at| at < self.input)
    }

    /// The taps that fall on the input.
    #[inline(always)]
    pub fn taps(&self, output: usize) -> Range<usize> {
        let start = output * self.stride;
        let steps = |length: usize| if self.dilation == 1 { length } else { length.div_ceil(self.dilation) };
        let end = steps((self.input + self.before).saturating_sub(start)).min(self.kernel);
        steps(self.before.saturating_sub(start)).min(end)..end
    }

    /// No fewer than the taps that lie on the input, over all the windows.
    pub fn visits(&self) -> usize {
        self.output.saturating_mul(self.kernel.min(self.input))
    }

    /// The outputs whose windows lie wholly on the input.
    pub fn interior(&self) -> Range<usize> {
        let room = (self.input + self.before).checked_sub(self.extent());
        let end = room.map_or(0, |room| room / self.stride + 1).min(self.output);
        self.before.div_ceil(self.stride).min(end)..end
    }

    /// The length of input and padding that all the windows cover.
    pub fn span(&self) -> usize {
        self.output.checked_sub(1).map_or(0, |last| last * self.stride + self.extent())
    }
}
