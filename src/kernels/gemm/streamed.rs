//! A float layer whose weights are read where they lie in each run, and so are kept in no second copy.
//!
//! A few rows are multiplied by them as they are. For more, each thread packs one panel at a time, which then stays in
//! its cache.

use super::one_row::{self, FEW_ROWS, ROWS_PER_READ, STRIP_CHANNELS};
use super::{Input, Packing, Panel, Panels, Stored, WHOLE_TILES};
use crate::error::Result;
use crate::kernels::dot::{Family, WORD};
use crate::kernels::epilogue::{Epilogue, Residual, Target};
use crate::kernels::walk::Walk;
use crate::kernels::{Isa, whole_cache_lines};
use crate::tensor::cast_mut;
use crate::threads::{Disjoint, Pool, Stop, part};

/// The rows between two looks at the cancel flag.
const BAND_ROWS: usize = 8 * WHOLE_TILES;

pub(crate) struct StreamedProduct {
    family: Family,
    /// Absent for a few rows.
    packing: Option<Packing>,
    rows: usize,
    depth: usize,
    channels: usize,
}

/// The operands of one run.
pub(crate) struct Streams<'a> {
    pub input: &'a [f32],
    /// Floats or halves.
    pub weights: Stored<'a>,
    /// Empty, or floats to add to the result, which may have fewer channels.
    pub residual: &'a [f32],
    pub epilogue: &'a Epilogue,
    pub stop: &'a Stop<'a>,
}

impl StreamedProduct {
    /// No size may be zero.
    pub fn new(isa: Isa, [rows, depth, channels]: [usize; 3]) -> Result<Self> {
        let family = Family::float(isa);
        let packing = (rows > FEW_ROWS).then(|| Packing::new(family, channels, 1, 1, depth)).transpose()?;
        Ok(Self { family, packing, rows, depth, channels })
    }

    pub fn scratch_bytes(&self, pool: &Pool) -> usize {
        let widest = self.packing.as_ref().map_or(0, |packing| packing.panel_bytes(&packing.panels[0]));
        whole_cache_lines(widest).saturating_mul(pool.threads())
    }

    pub fn run(&self, streams: &Streams<'_>, output: &mut [f32], scratch: &mut [u8], pool: &Pool) {
        let Self { family, rows, depth, channels, .. } = *self;
        assert!(streams.input.len() == rows * depth && output.len() == rows * channels);
        assert!(streams.epilogue.suits(false, false, channels));
        let output = Disjoint::new(output);
        let pieces = self.packing.as_ref().map_or(channels.div_ceil(STRIP_CHANNELS), |packing| packing.panels.len());
        let tasks = pool.tasks_for(family.cost((rows + ROWS_PER_READ).saturating_mul(depth * channels))).min(pieces);
        pool.run_with(tasks, &mut scratch[..self.scratch_bytes(pool)], &|task, scratch| {
            for piece in part(pieces, tasks, task).take_while(|_| !streams.stop.is_due()) {
                // SAFETY: the assertions above cover the operands, and `part` gives each piece's channels to one task.
                unsafe {
                    match &self.packing {
                        Some(packing) => {
                            self.multiply_panel(streams, packing, &packing.panels[piece], &output, scratch)
                        }
                        None => self.multiply_strip(streams, piece * STRIP_CHANNELS, &output),
                    }
                }
            }
        });
    }

    /// # Safety
    /// The operands have this product's sizes, and no other thread writes the strip's channels.
    unsafe fn multiply_strip(&self, streams: &Streams<'_>, first_channel: usize, output: &Disjoint<'_, f32>) {
        let isa = self.family.isa();
        let channels = (self.channels - first_channel).min(STRIP_CHANNELS);
        let weights = streams.weights.skip_channels(first_channel);
        for (row, input) in streams.input.chunks_exact(self.depth).enumerate() {
            // SAFETY: the caller guarantees these channels of each row.
            unsafe {
                one_row::multiply(isa, input, weights, output.slice(row * self.channels + first_channel, channels));
                streams.epilogue.finish_pixel(isa, self.target(streams, output, row, first_channel, channels));
            }
        }
    }

    /// # Safety
    /// The operands have this product's sizes, and no other thread writes the panel's channels.
    unsafe fn multiply_panel(
        &self,
        streams: &Streams<'_>,
        packing: &Packing,
        panel: &Panel,
        output: &Disjoint<'_, f32>,
        scratch: &mut [u8],
    ) {
        let words = &mut scratch[..packing.panel_bytes(panel)];
        packing.pack_float_panel(streams.weights, panel, cast_mut(words));
        let alone = panel.on_its_own();
        for first in (0..self.rows).step_by(BAND_ROWS).take_while(|_| !streams.stop.is_due()) {
            let start = streams.input[first * self.depth..].as_ptr();
            let input = Input::rows(start, self.depth, BAND_ROWS.min(self.rows - first));
            let target = self.target(streams, output, first, panel.first_channel, panel.channels);
            // SAFETY: the panel was packed just above, and the caller guarantees the rows and the output.
            unsafe {
                packing.multiply(Panels::new(words), &alone, input, streams.epilogue, target);
                streams.epilogue.second_pass(self.family.isa(), target, input.count, &[]);
            }
        }
    }

    fn target(
        &self,
        streams: &Streams<'_>,
        output: &Disjoint<'_, f32>,
        row: usize,
        first_channel: usize,
        channels: usize,
    ) -> Target {
        let start = output.as_ptr().wrapping_add(row * self.channels + first_channel);
        let added = streams.residual.len() / self.rows;
        let residual =
            Residual { start: streams.residual.as_ptr().cast(), channels: added, step: added * size_of::<f32>() };
        let pixels = Walk::flat(start.cast(), self.channels * WORD);
        Target { pixels, first_channel, channels, residual: residual.skip(row) }
    }
}
