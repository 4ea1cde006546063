//! Ordinary and grouped convolutions, and with them matrix products on fixed weights.

use std::ops::Range;

use super::{Addend, Buffers, ByteInput, Geometry, Parameters, lines};
use crate::error::Result;
use crate::kernels::dot::{Family, WORD, Word, round_to_halves};
use crate::kernels::epilogue::{Epilogue, Finish, RowScale, Target};
use crate::kernels::gemm::{Input, Layout, Packer, Panel};
use crate::kernels::simd::dispatch;
use crate::kernels::walk::Walk;
use crate::tensor;
use crate::tensor::try_collect;
use crate::threads::{Disjoint, Pool, part};

/// Weights up to this size stay in the first-level cache, and then so should a band's input.
const SMALL_WEIGHTS: usize = 24 << 10;
const SMALL_BAND: usize = 24 << 10;
/// The input and output of a band, when it is the second-level cache that holds them.
const LARGE_BAND: usize = 256 << 10;
/// The most pixels times depth in a band, so that a cancel need not wait long for one.
const BAND_DEPTH: usize = 1 << 22;
/// The fewest pixels that make it worth fetching a panel.
const FEWEST_PIXELS: usize = 96;

pub(crate) struct Dense {
    pub(super) geometry: Geometry,
    pub(super) layout: Layout,
    stored: ByteInput,
    /// Whether the input is copied before it is read, to pad it or to convert it.
    staged: bool,
    /// The bytes from one pixel, and from one row, of what the kernels read to the next.
    pixel_bytes: usize,
    row_bytes: usize,
    segments: Vec<usize>,
    /// Present if the weights' zero point needs a product of its own.
    plain_sums: Option<Epilogue>,
}

/// A band of a layer's input, ready for the kernels.
#[derive(Clone, Copy)]
pub(super) struct Band {
    start: *const u8,
    terms: *const i32,
}

/// How a run is cut up.
struct Schedule {
    band_rows: usize,
    row_tasks: usize,
    panel_tasks: usize,
}

impl Dense {
    /// `weight_zero_point` is counted as for `i8`, and must be zero if there are several groups.
    pub fn new(family: Family, geometry: Geometry, stored: ByteInput, weight_zero_point: i32) -> Result<Self> {
        let Geometry { rows, columns, in_channels, out_channels, groups, .. } = geometry;
        let (word, element) = (family.word(), WORD / family.word().depth());
        let taps_adjoin = groups == 1 && (columns.dilation == 1 || columns.kernel == 1);
        let (across, segment_len) =
            if taps_adjoin { (1, columns.kernel * in_channels) } else { (columns.kernel, in_channels / groups) };
        let converts = word.depth() == 2 || stored.flip != word.flip();
        let staged = converts || rows.is_padded() || columns.is_padded() || segment_len % word.depth() != 0;
        let pixel_bytes = in_channels.saturating_mul(element);
        let row_bytes = pixel_bytes.saturating_mul(if staged { columns.span() } else { columns.input });
        let offset = |segment: usize| {
            let (row, column) = (segment / across * rows.dilation, segment % across * columns.dilation);
            row.wrapping_mul(row_bytes).wrapping_add(column.wrapping_mul(pixel_bytes))
        };
        let segments = try_collect((0..rows.kernel * across).map(offset))?;
        let layout = Layout::new(family, out_channels, groups, segments.len(), segment_len)?
            .with_zero_point(weight_zero_point)
            .with_result_size(geometry.out_pixels().saturating_mul(out_channels * size_of::<f32>()));
        let plain_sums = (layout.zero_point() != 0).then(|| Epilogue::new(Finish::Sums, 1)).transpose()?;
        Ok(Self { geometry, layout, stored, staged, pixel_bytes, row_bytes, segments, plain_sums })
    }

    /// The same layer, for a block, where its results go to buffers that stay in cache.
    pub(super) fn into_rings(self) -> Self {
        Self { layout: self.layout.with_result_size(0), ..self }
    }

    pub fn packer(&self) -> &dyn Packer {
        &self.layout
    }

    pub fn scratch_bytes(&self, pool: &Pool) -> usize {
        self.band_scratch(self.schedule(pool).band_rows).saturating_mul(pool.threads())
    }

    pub fn run(&self, parameters: Parameters<'_>, buffers: Buffers<'_>, pool: &Pool) {
        let Geometry { batch, rows, columns, out_channels, .. } = self.geometry;
        let (pixels, element) = (self.geometry.out_pixels(), parameters.epilogue.element_size());
        let image_bytes = self.geometry.image_len() * self.layout.family.element_size();
        let Buffers { input, residual, scales, output, scratch, stop } = buffers;
        assert!(input.len() == batch * image_bytes && output.len() == pixels * out_channels * element);
        if output.is_empty() {
            return;
        }
        let Schedule { band_rows, row_tasks, panel_tasks } = self.schedule(pool);
        let (output, residual) = (Disjoint::new(output), Addend::new(residual, pixels));
        let pixels_per_scale = pixels / scales.len().max(1);
        pool.run_with(row_tasks * panel_tasks, scratch, &|task, scratch| {
            let panels = &self.layout.panels[part(self.layout.panels.len(), panel_tasks, task / row_tasks)];
            let Range { start: mut row, end } = self.task_rows(row_tasks, task % row_tasks);
            while row < end && !stop.is_due() {
                let (image, first) = (row / rows.output, row % rows.output);
                let mut count = band_rows.min(end - row).min(rows.output - first);
                if pixels_per_scale > 1 && !scales.is_empty() {
                    // Images that were merged into one matrix still have a scale each.
                    let rows_per_scale = pixels_per_scale / columns.output;
                    count = count.min(rows_per_scale - row % rows_per_scale);
                }
                let pixel = row * columns.output;
                let scales = match pixels_per_scale {
                    _ if scales.is_empty() => scales,
                    1 => &scales[pixel..][..count * columns.output],
                    _ => &scales[pixel / pixels_per_scale..][..1],
                };
                let zero_point = scales.first().map_or(0, |scale| scale.zero_point);
                let image = &input[image * image_bytes..][..image_bytes];
                let band = self.band(parameters, image, first..first + count, zero_point, scratch);
                for panel in panels.iter().take_while(|_| !stop.is_due()) {
                    let start = output.as_ptr().wrapping_add((pixel * out_channels + panel.first_channel) * element);
                    let target = Target {
                        pixels: Walk::flat(start, out_channels * element),
                        first_channel: panel.first_channel,
                        channels: panel.channels,
                        residual: residual.at(pixel),
                    };
                    // SAFETY: the sizes are checked above, and no other task has these rows and this panel.
                    unsafe { self.multiply(parameters, band, 0..count, panel, target, scales) };
                }
                row += count;
            }
        });
    }

    /// The working memory for a band of `count` output rows.
    pub(super) fn band_scratch(&self, count: usize) -> usize {
        let terms = if self.plain_sums.is_some() { count * self.geometry.columns.output } else { 0 };
        self.staged_bytes(count).saturating_add(lines(terms.saturating_mul(size_of::<i32>())))
    }

    /// Gets the input of some output rows ready. The result points into `image` or `scratch`.
    pub(super) fn band(
        &self,
        parameters: Parameters<'_>,
        image: &[u8],
        rows: Range<usize>,
        extra_zero_point: i32,
        scratch: &mut [u8],
    ) -> Band {
        assert!(parameters.weights.words.len() == self.layout.packed_bytes());
        assert!(parameters.epilogue.suits(self.layout.family.word(), self.layout.channels));
        let (staging, terms) = scratch[..self.band_scratch(rows.len())].split_at_mut(self.staged_bytes(rows.len()));
        let first = rows.start * self.geometry.rows.stride;
        let start = if self.staged {
            self.stage(image, first, self.input_rows(rows.len()), extra_zero_point, staging);
            staging.as_ptr()
        } else {
            assert!(image.len() >= (first + self.input_rows(rows.len())) * self.row_bytes);
            image[first * self.row_bytes..].as_ptr()
        };
        let mut band = Band { start, terms: std::ptr::null() };
        if let Some(plain_sums) = &self.plain_sums {
            let (input, terms) = (self.input(band, 0..rows.len(), 0), terms.as_mut_ptr().cast());
            // SAFETY: the band has just been made for these rows, and the scratch has room for their terms.
            unsafe { self.layout.pixel_terms(&parameters.weights.words, input, plain_sums, terms) };
            band.terms = terms;
        }
        band
    }

    /// Applies a panel to some of a band's rows, which are counted from its first.
    ///
    /// # Safety
    /// What `band` was made from is unchanged, and `target` is valid for the rows' pixels.
    pub(super) unsafe fn multiply(
        &self,
        Parameters { weights, epilogue }: Parameters<'_>,
        band: Band,
        rows: Range<usize>,
        panel: &Panel,
        target: Target,
        scales: &[RowScale],
    ) {
        let input = Input { scales, ..self.input(band, rows, panel.group) };
        // SAFETY: the same contract.
        unsafe { self.layout.multiply(&weights.words, panel, input, epilogue, target) }
    }

    fn input(&self, band: Band, rows: Range<usize>, group: usize) -> Input<'_> {
        let Geometry { rows: down, columns, groups, .. } = self.geometry;
        let (step, line_step) =
            (columns.stride.wrapping_mul(self.pixel_bytes), down.stride.wrapping_mul(self.row_bytes));
        let start = band.start.wrapping_add(rows.start * line_step);
        let pixels = Walk::lines(start, step, columns.output, line_step);
        Input {
            pixels: if group == 0 { pixels } else { pixels.offset(self.pixel_bytes / groups * group) },
            count: rows.len() * columns.output,
            segments: &self.segments,
            scales: &[],
            terms: if band.terms.is_null() { band.terms } else { band.terms.wrapping_add(rows.start * columns.output) },
        }
    }

    fn input_rows(&self, count: usize) -> usize {
        count.checked_sub(1).map_or(0, |last| last * self.geometry.rows.stride + self.geometry.rows.extent())
    }

    /// With a word to spare, for a last segment that ends within one.
    fn staged_bytes(&self, count: usize) -> usize {
        if self.staged { lines(self.input_rows(count).saturating_mul(self.row_bytes).saturating_add(WORD)) } else { 0 }
    }

    /// Copies `count` rows of the padded image, from row `first`, in the form that the kernels want.
    fn stage(&self, image: &[u8], first: usize, count: usize, extra_zero_point: i32, staging: &mut [u8]) {
        let Geometry { rows, columns, in_channels, .. } = self.geometry;
        let (family, word) = (self.layout.family, self.layout.family.word());
        let zero_point = i32::from(self.stored.zero_point) + extra_zero_point;
        let pad = |to: &mut [u8]| match word {
            Word::Pair => tensor::cast_mut(to).fill(zero_point as i16),
            _ => to.fill(zero_point as u8 ^ word.flip()),
        };
        let flip = self.stored.flip ^ word.flip();
        let convert = |from: &[u8], to: &mut [u8]| match word {
            Word::Pair => dispatch!(family.isa(), |_s| {
                tensor::cast_mut::<i16>(to)
                    .iter_mut()
                    .zip(from)
                    .for_each(|(to, from)| *to = ((from ^ flip) as i8).into())
            }),
            Word::Half => round_to_halves(tensor::cast(&from[..2 * to.len()]), tensor::cast_mut(to)),
            _ if flip == 0 => to.copy_from_slice(&from[..to.len()]),
            _ => dispatch!(family.isa(), |_s| to.iter_mut().zip(from).for_each(|(to, from)| *to = from ^ flip)),
        };

        // Zero weights meet the spare word, which must then be a number.
        staging[count * self.row_bytes..][..WORD].fill(0);
        let top = rows.before.saturating_sub(first).min(count);
        let inside = (rows.before + rows.input).saturating_sub(first + top).min(count - top);
        let (above, staging) = staging[..count * self.row_bytes].split_at_mut(top * self.row_bytes);
        let (staging, below) = staging.split_at_mut(inside * self.row_bytes);
        pad(above);
        pad(below);
        if staging.is_empty() {
            return;
        }
        let image_row = columns.input * in_channels * family.element_size();
        let image = &image[(first + top - rows.before) * image_row..];
        if columns.before == 0 && columns.span() == columns.input {
            return convert(image, staging);
        }
        let left = columns.before.min(columns.span());
        let width = columns.input.min(columns.span() - left);
        for (row, to) in staging.chunks_exact_mut(self.row_bytes).enumerate() {
            let (before, to) = to.split_at_mut(left * self.pixel_bytes);
            let (to, after) = to.split_at_mut(width * self.pixel_bytes);
            pad(before);
            convert(&image[row * image_row..], to);
            pad(after);
        }
    }

    /// The rows that make whole tiles, where rows are single pixels.
    fn row_unit(&self) -> usize {
        if self.geometry.columns.output == 1 { Layout::WHOLE_TILES } else { 1 }
    }

    /// A task's rows, counted through all the images.
    fn task_rows(&self, tasks: usize, task: usize) -> Range<usize> {
        let (total, unit) = (self.geometry.batch * self.geometry.rows.output, self.row_unit());
        let Range { start, end } = part(total.div_ceil(unit), tasks, task);
        start * unit..(end * unit).min(total)
    }

    fn schedule(&self, pool: &Pool) -> Schedule {
        let Geometry { batch, rows, columns, out_channels, .. } = self.geometry;
        let (family, weights, unit) = (self.layout.family, self.layout.packed_bytes(), self.row_unit());
        let (pixels, width) = (self.geometry.out_pixels(), columns.output.max(1));
        let input_row = self.row_bytes.saturating_mul(rows.stride);
        let row_bytes = input_row.saturating_add(width * out_channels * family.element_size()).max(1);
        let fitting = if weights <= SMALL_WEIGHTS { SMALL_BAND } else { LARGE_BAND } / row_bytes;
        let most = fitting.min(BAND_DEPTH / self.layout.depth().max(1) / width).max(FEWEST_PIXELS.div_ceil(width));

        // Each thread should fetch its own share of whichever is larger, the weights or the input.
        let tasks =
            pool.tasks_for(family.cost(self.geometry.macs()).saturating_add(pixels * out_channels).max(weights / 8));
        let (panels, units) = (self.layout.panels.len(), (batch * rows.output).div_ceil(unit).max(1));
        let by_panels = panels >= pool.threads() && weights / 2 > input_row.saturating_mul(batch * rows.output);
        let (row_tasks, panel_tasks) = if by_panels {
            (1, if self.staged || panels < 2 * tasks { tasks.min(pool.threads()) } else { tasks })
        } else {
            let worthwhile = (pixels / FEWEST_PIXELS / pool.threads()).max(1) * pool.threads();
            let row_tasks = tasks.min(worthwhile).min(units);
            (row_tasks, (tasks.min(pool.threads()) / row_tasks).clamp(1, panels.max(1)))
        };
        let task_rows = (units.div_ceil(row_tasks) * unit).min(rows.output).max(1);
        let band_rows = task_rows.div_ceil(task_rows.div_ceil(most)).next_multiple_of(unit).min(task_rows);
        Schedule { band_rows, row_tasks, panel_tasks }
    }
}
