//! Measures how fast one core can multiply, for profiles.

use std::time::{Duration, Instant};

use super::{Input, Packing, Panels, WHOLE_TILES};
use crate::error::Result;
use crate::kernels::dot::{Family, WORD};
use crate::kernels::epilogue::{Epilogue, Finish, Residual, Target};
use crate::kernels::walk::Walk;
use crate::tensor::Block;

/// The words of each pixel: enough to hide a tile's start and end, and few enough for the first-level cache.
const WORDS: usize = 96;
const PIXELS: usize = 20 * WHOLE_TILES;
const DURATION: Duration = Duration::from_millis(10);

/// The multiply-accumulates in a second, of the widest tile on operands that stay in cache.
pub(crate) fn peak_rate(family: Family) -> Result<f64> {
    let channels = family.kernels.tiles.len() * family.lanes();
    let packing = Packing::new(family, channels, 1, 1, WORDS * family.word().depth())?;
    let panel = &packing.panels[0];
    let epilogue = Epilogue::new(Finish::Sums, channels)?;
    let weights = Block::zeroed(packing.packed_bytes())?;
    let row = Block::zeroed(WORDS * WORD)?;
    let results = Block::zeroed(channels * WORD)?;
    // Every pixel is the same one.
    let input = Input::rows(row.start().cast(), 0, PIXELS);
    let pixels = Walk::flat(results.start(), 0);
    let target = Target { pixels, first_channel: 0, channels: panel.channels, residual: Residual::NONE };

    let mut quickest = Duration::MAX;
    let started = Instant::now();
    while quickest == Duration::MAX || started.elapsed() < DURATION {
        let before = Instant::now();
        // SAFETY: the blocks above have the packing's size, a pixel's words and a pixel's results.
        unsafe { packing.multiply(Panels::new(&weights), panel, input, &epilogue, target) };
        quickest = quickest.min(before.elapsed());
    }
    Ok((PIXELS * panel.channels * packing.depth()) as f64 / quickest.as_secs_f64())
}
