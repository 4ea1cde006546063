//! The strides, dilation and padding that convolutions and pools share.

use crate::error::{Result, ensure};
use crate::kernels::Slide;
use crate::tensor::MAX_ELEMENTS;

/// The padding on one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Padding {
    /// As much as makes the output the input's size over the stride; the odd element goes at the end.
    Same,
    Explicit {
        before: usize,
        after: usize,
    },
}

impl Padding {
    pub const VALID: Self = Self::Explicit { before: 0, after: 0 };
}

/// How a window moves along one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Stepping {
    pub stride: usize,
    pub dilation: usize,
    pub padding: Padding,
}

impl Stepping {
    pub const UNIT: Self = Self { stride: 1, dilation: 1, padding: Padding::VALID };

    /// The path of a window of `kernel` taps over `input` elements. Positions on it cannot overflow.
    pub fn slide(self, input: usize, kernel: usize) -> Result<Slide> {
        let Self { stride, dilation, padding } = self;
        let positive = kernel > 0 && stride > 0 && dilation > 0;
        ensure!(positive, InvalidModel, "window {kernel}, stride {stride} and dilation {dilation} must be positive");
        let extent = (kernel - 1).saturating_mul(dilation).saturating_add(1);
        let (before, after) = match padding {
            Padding::Explicit { before, after } => (before, after),
            Padding::Same => {
                let total = (input.saturating_sub(1) / stride * stride).saturating_add(extent).saturating_sub(input);
                if input == 0 { (0, 0) } else { (total / 2, total - total / 2) }
            }
        };
        let padded = input.saturating_add(before).saturating_add(after);
        let fits = padded.max(extent).max(stride) <= MAX_ELEMENTS;
        ensure!(fits, LimitExceeded, "a window or its padding is past the limit of {MAX_ELEMENTS} elements");
        let output = padded.checked_sub(extent).map_or(0, |room| room / stride + 1);
        Ok(Slide { input, output, kernel, stride, dilation, before })
    }
}
