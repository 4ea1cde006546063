//! Says which positions each token of a call may see.

use half::f16;

use crate::tensor::{DType, cast_mut};
use crate::view::TensorViewMut;

/// What a mask adds to a score that it hides: the numbers that the models are exported for.
const HIDDEN: f32 = -0.7 * f32::MAX;
const HIDDEN_IN_HALF: f16 = f16::from_f32_const(-45_824.0);

/// Where in a cache each position lies, and so what a mask's columns stand for.
#[derive(Clone, Copy)]
pub(super) enum Columns {
    /// One for each of this many positions.
    Linear(usize),
    /// A ring buffer with this many slots, after the call has written its one token. A position lies at its remainder.
    Ring(usize),
    /// A ring buffer before the call writes to it, and then a column for each token of the call.
    RingThenTokens(usize),
}

/// Lets the token in each row see the `window` positions that end with its own.
pub(super) struct Mask {
    pub columns: Columns,
    pub rows: usize,
    /// The position of the first row.
    pub start: usize,
    pub window: usize,
}

impl Mask {
    pub fn width(&self) -> usize {
        match self.columns {
            Columns::Linear(count) | Columns::Ring(count) => count,
            Columns::RingThenTokens(slots) => slots + self.rows,
        }
    }

    /// The layout has checked that the input is `float32`, `float16` or `bool`.
    pub fn write(&self, input: TensorViewMut<'_>) {
        match input.dtype() {
            DType::F32 => self.fill(cast_mut(input.into_bytes()), HIDDEN, 0.0),
            DType::F16 => self.fill(cast_mut(input.into_bytes()), HIDDEN_IN_HALF, f16::ZERO),
            _ => self.fill(input.into_bytes(), u8::from(false), u8::from(true)),
        }
    }

    fn fill<T: Copy>(&self, mask: &mut [T], hidden: T, visible: T) {
        mask.fill(hidden);
        for (position, row) in (self.start..).zip(mask.chunks_exact_mut(self.width()).take(self.rows)) {
            let seen = (position + 1).saturating_sub(self.window)..position + 1;
            match self.columns {
                Columns::Linear(count) => row[seen.start.min(count)..seen.end.min(count)].fill(visible),
                Columns::Ring(slots) => seen.for_each(|other| row[other % slots] = visible),
                Columns::RingThenTokens(slots) => {
                    let column = |other: usize| other.checked_sub(self.start).map_or(other % slots, |new| slots + new);
                    seen.for_each(|other| row[column(other)] = visible);
                }
            }
        }
    }
}
