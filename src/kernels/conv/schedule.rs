//! How a layer's work is cut into tasks for the threads, and into bands for the caches. None of it changes a result.

use std::ops::Range;

use super::Geometry;
use crate::kernels::dot::Family;
use crate::kernels::gemm::{Packing, WHOLE_TILES};
use crate::kernels::matrix_unit::MatrixUnit;
use crate::threads::{Pool, part};

/// The pixels that fill the tiles well, and make it worth fetching a panel.
const WORTHWHILE_PIXELS: usize = 96;
/// The pixels that make it worth switching to the matrix unit and back, as each panel does.
const WORTHWHILE_PIXELS_ON_UNIT: usize = 256;

/// Each task takes one part of the rows, and one part of the panels.
#[derive(Clone, Copy)]
pub(super) struct Split {
    pub row_parts: usize,
    pub panel_parts: usize,
}

impl Split {
    /// Gives each task all the rows.
    fn by_panels(panels: usize, tasks: usize, threads: usize) -> Self {
        // More tasks than threads even out slow cores, but with under two panels each they are too unequal.
        Self { row_parts: 1, panel_parts: if panels < 2 * tasks { tasks.min(threads) } else { tasks } }
    }

    pub fn tasks(self) -> usize {
        self.row_parts * self.panel_parts
    }

    /// A task's share of `rows`.
    pub fn rows(self, rows: usize, task: usize) -> Range<usize> {
        part(rows, self.row_parts, task % self.row_parts)
    }

    /// A task's share of `panels`.
    pub fn panels(self, panels: usize, task: usize) -> Range<usize> {
        part(panels, self.panel_parts, task / self.row_parts)
    }
}

/// The length of the fewest equal pieces of `total` that have at most `most`.
fn equal_piece(total: usize, most: usize) -> usize {
    total.div_ceil(total.div_ceil(most))
}

/// The schedule of a dense layer.
pub(super) struct DenseSchedule {
    pub split: Split,
    pub band_rows: usize,
    /// Tasks start on a multiple of this many rows, which makes whole tiles where rows are single pixels.
    row_unit: usize,
    /// Counted through all the images.
    all_rows: usize,
}

/// What a dense layer's schedule goes by.
pub(super) struct DenseWork<'a> {
    pub geometry: Geometry,
    pub packing: &'a Packing,
    /// The input that each output row takes up, as the kernels read it.
    pub input_row_bytes: usize,
    pub is_staged: bool,
}

impl DenseWork<'_> {
    pub fn schedule(&self, pool: &Pool) -> DenseSchedule {
        let Geometry { batch, rows, columns, .. } = self.geometry;
        let all_rows = batch * rows.output;
        let whole_tiles = self.packing.family.matrix_unit.map_or(WHOLE_TILES, MatrixUnit::pixels_at_once);
        let row_unit = if columns.output == 1 { whole_tiles } else { 1 };
        let units = all_rows.div_ceil(row_unit).max(1);
        let tasks = pool.tasks_for(self.cost());
        let panels = self.packing.panels.len();
        let threads = pool.threads();
        // Each thread reads the whole of whatever is not divided, so divide the larger of the two.
        let split = if self.weights_dominate() && panels >= threads {
            // Each task stages the whole input, so there should be no more of them than need be.
            Split::by_panels(panels, if self.is_staged { tasks.min(threads) } else { tasks }, threads)
        } else {
            self.split_by_rows(units, tasks, threads)
        };
        let task_rows = (units.div_ceil(split.row_parts) * row_unit).min(rows.output).max(1);
        let band_rows = equal_piece(task_rows, self.most_band_rows()).next_multiple_of(row_unit).min(task_rows);
        DenseSchedule { split, band_rows, row_unit, all_rows }
    }

    /// In the pool's units: the arithmetic, or fetching the weights if that takes longer.
    fn cost(&self) -> usize {
        const BYTES_FETCHED_PER_OPERATION: usize = 8;
        let results = self.geometry.out_pixels() * self.geometry.out_channels;
        let arithmetic = self.packing.family.cost(self.geometry.macs()).saturating_add(results);
        arithmetic.max(self.packing.packed_bytes() / BYTES_FETCHED_PER_OPERATION)
    }

    /// Whether the weights are over twice as large as the input.
    fn weights_dominate(&self) -> bool {
        let input_bytes = self.input_row_bytes.saturating_mul(self.geometry.batch * self.geometry.rows.output);
        self.packing.packed_bytes() / 2 > input_bytes
    }

    /// Threads that are left with no rows share the panels.
    fn split_by_rows(&self, units: usize, tasks: usize, threads: usize) -> Split {
        let worthwhile_tasks = (self.geometry.out_pixels() / WORTHWHILE_PIXELS / threads).max(1) * threads;
        let row_parts = tasks.min(worthwhile_tasks).min(units);
        Split { row_parts, panel_parts: (tasks.min(threads) / row_parts).clamp(1, self.packing.panels.len().max(1)) }
    }

    fn most_band_rows(&self) -> usize {
        /// Weights up to this size stay in the first-level cache, and then so should a band's input and output.
        const FIRST_LEVEL_BYTES: usize = 24 << 10;
        /// A band's input and output, when it is the second-level cache that holds them.
        const SECOND_LEVEL_BYTES: usize = 256 << 10;
        /// The most pixels times depth in a band, so that a cancel need not wait long for one.
        const MOST_UNSTOPPED_WORK: usize = 1 << 22;
        let width = self.geometry.columns.output.max(1);
        let output_row_bytes = width * self.geometry.out_channels * self.packing.family.element_size();
        let room =
            if self.packing.packed_bytes() <= FIRST_LEVEL_BYTES { FIRST_LEVEL_BYTES } else { SECOND_LEVEL_BYTES };
        let rows_in_cache = room / self.input_row_bytes.saturating_add(output_row_bytes).max(1);
        let rows_between_stops = MOST_UNSTOPPED_WORK / self.packing.depth().max(1) / width;
        let worthwhile =
            if self.packing.family.has_matrix_unit() { WORTHWHILE_PIXELS_ON_UNIT } else { WORTHWHILE_PIXELS };
        rows_in_cache.min(rows_between_stops).max(worthwhile.div_ceil(width))
    }
}

impl DenseSchedule {
    /// A task's rows, counted through all the images.
    pub fn task_rows(&self, task: usize) -> Range<usize> {
        let units = self.split.rows(self.all_rows.div_ceil(self.row_unit), task);
        units.start * self.row_unit..(units.end * self.row_unit).min(self.all_rows)
    }
}

/// The schedule of a block.
pub(super) struct BlockSchedule {
    pub split: Split,
    pub band_rows: usize,
    /// Whether a task has more than one band of an image.
    pub has_several_bands: bool,
}

/// What a block's schedule goes by.
pub(super) struct BlockWork {
    pub family: Family,
    /// Of the depthwise layer.
    pub geometry: Geometry,
    pub panels: usize,
    pub has_expand: bool,
    pub has_matrix_unit: bool,
    /// Of the dense layers together.
    pub dense_macs: usize,
    pub dense_weight_bytes: usize,
}

impl BlockWork {
    pub fn schedule(&self, pool: &Pool) -> BlockSchedule {
        /// Weights past this size do not stay in the second-level cache from one band to the next, so bands grow.
        const CACHED_WEIGHT_BYTES: usize = 384 << 10;
        const LARGE_BAND_PIXELS: usize = 256;
        let Geometry { batch, rows, columns, .. } = self.geometry;
        let all_rows = (batch * rows.output).max(1);
        let tasks = pool.tasks_for(self.cost());
        let threads = tasks.min(pool.threads());
        let tasks_per_thread = all_rows / self.fewest_task_rows() / threads;
        let split = if tasks_per_thread == 0 && self.panels >= threads {
            Split::by_panels(self.panels, tasks, threads)
        } else {
            Split { row_parts: (tasks_per_thread.max(1) * threads).min(tasks).min(all_rows), panel_parts: 1 }
        };
        let band_pixels = match self.dense_weight_bytes > CACHED_WEIGHT_BYTES {
            _ if self.has_matrix_unit => WORTHWHILE_PIXELS_ON_UNIT,
            true => LARGE_BAND_PIXELS,
            false => WORTHWHILE_PIXELS,
        };
        let task_rows = all_rows.div_ceil(split.row_parts).min(rows.output).max(1);
        let band_rows = equal_piece(task_rows, band_pixels.div_ceil(columns.output.max(1)));
        BlockSchedule { split, band_rows, has_several_bands: band_rows < task_rows }
    }

    /// In the pool's units.
    fn cost(&self) -> usize {
        /// A depthwise product takes as long as this many dense ones.
        const DEPTHWISE_SLOWNESS: usize = 2;
        let macs = self.geometry.macs().saturating_mul(DEPTHWISE_SLOWNESS).saturating_add(self.dense_macs);
        self.family.cost(macs).saturating_add(self.geometry.out_pixels() * self.geometry.out_channels)
    }

    fn fewest_task_rows(&self) -> usize {
        /// A task expands again the rows that its windows share with its neighbours'. It has this many for each of
        /// those.
        const ROWS_PER_SHARED_ROW: usize = 5;
        let Geometry { rows, columns, .. } = self.geometry;
        let shared_rows =
            if self.has_expand { rows.extent().saturating_sub(rows.stride).div_ceil(rows.stride) } else { 0 };
        (shared_rows * ROWS_PER_SHARED_ROW).max((WORTHWHILE_PIXELS / 2).div_ceil(columns.output.max(1)))
    }
}
