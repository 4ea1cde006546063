//! Packed panels on the matrix unit.

use super::{Input, Packing, Panel};
use crate::kernels::dot::WORD;
use crate::kernels::epilogue::{Epilogue, Target};
use crate::kernels::matrix_unit::{MatrixUnit, Strip};

impl Packing {
    /// The room that [`Self::turn`] needs for `pixels`, in whole cache lines.
    pub fn turned_bytes(&self, pixels: usize) -> usize {
        self.family.matrix_unit.map_or(0, |unit| {
            pixels.next_multiple_of(unit.pixels_at_once()).saturating_mul(self.segments * self.segment_words * WORD)
        })
    }

    /// Turns the input for the matrix unit, and gives the start of `to`. If this thread is to use its tiles instead, it
    /// gives null.
    ///
    /// # Safety
    /// Each of the input's pixels has readable segments.
    #[inline]
    pub unsafe fn turn(&self, input: Input<'_>, to: &mut [u8]) -> *const u8 {
        let unit =
            self.family.matrix_unit.filter(|unit| input.count > 0 && unit.serves_this_thread(self.family.word()));
        let Some(unit) = unit else { return std::ptr::null() };
        let to = to[..self.turned_bytes(input.count)].as_mut_ptr();
        // SAFETY: the unit serves this thread, `to` was cut to its size, and the caller guarantees the segments.
        unsafe {
            unit.turn(input.pixels, input.count, &input.segments[..self.segments], self.segment_words * WORD, to)
        };
        to
    }

    /// [`Self::multiply`], for an input that this thread has turned and a panel whose weights are at `weights`.
    ///
    /// # Safety
    /// As for [`Self::multiply`].
    pub(super) unsafe fn multiply_on_unit(
        &self,
        unit: MatrixUnit,
        weights: *const u8,
        panel: &Panel,
        input: Input<'_>,
        epilogue: &Epilogue,
        target: Target,
    ) {
        for first in (0..target.channels).step_by(unit.lanes()) {
            let strip = Strip {
                word: self.family.word(),
                turned: input.turned,
                pixels: input.count,
                terms: input.terms,
                words: self.segments * self.segment_words,
                weights: weights.wrapping_add(first * WORD),
                weights_step: panel.vectors * self.family.lanes() * WORD,
                epilogue,
                target: Target {
                    pixels: target.pixels.offset(first * epilogue.element_size()),
                    first_channel: target.first_channel + first,
                    channels: (target.channels - first).min(unit.lanes()),
                    residual: target.residual,
                },
            };
            // SAFETY: `turn` found that the unit serves this thread. The strip is a part of the panel and of the target
            // that the caller guarantees.
            unsafe { unit.multiply(&strip) };
        }
    }
}
