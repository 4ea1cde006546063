//! Ordinary and grouped convolutions, and with them matrix products on fixed weights.

use std::ops::Range;

use super::schedule::{DenseSchedule, DenseWork};
use super::{Buffers, ByteInput, Geometry, Parameters, SharedResidual};
use crate::error::Result;
use crate::kernels::cache::whole_cache_lines;
use crate::kernels::dot::{Family, WORD, Word};
use crate::kernels::epilogue::{Epilogue, Finish, RowScale, SECOND_PASS_CHANNELS, Target};
use crate::kernels::gemm::{Input, MarkedBand, Packer, Packing, Panel, Panels, Skipping};
use crate::kernels::simd::dispatch;
use crate::kernels::walk::Walk;
use crate::tensor::{self, try_collect};
use crate::threads::{Disjoint, Pool, Stop};

pub(crate) struct Dense {
    pub(super) geometry: Geometry,
    pub(super) packing: Packing,
    byte_input: ByteInput,
    /// Whether the input is copied before it is read, to pad it or to convert it.
    is_staged: bool,
    /// The bytes from one pixel, and from one row, of what the kernels read to the next.
    pixel_bytes: usize,
    row_bytes: usize,
    /// Where each segment of a window lies, in bytes from its first pixel.
    segments: Vec<usize>,
    /// Present if the weights' zero point needs a product of its own.
    plain_sums: Option<Epilogue>,
    skipping: Option<Skipping>,
    schedule: DenseSchedule,
}

/// A band of a layer's input, ready for the kernels.
pub(super) struct Band {
    start: *const u8,
    rows: usize,
    /// Null, or what the weights' zero point adds for each pixel.
    terms: *const i32,
    /// For each of the band's two pieces: null, or its pixels as the matrix unit wants them.
    turned: [*const u8; 2],
    marked: Option<MarkedBand>,
}

impl Dense {
    /// `weight_zero_point` is counted as for `i8`, and must be zero if there are several groups.
    pub fn new(
        family: Family,
        geometry: Geometry,
        byte_input: ByteInput,
        weight_zero_point: i32,
        pool: &Pool,
    ) -> Result<Self> {
        let Geometry { rows, columns, in_channels, out_channels, groups, .. } = geometry;
        let word = family.word();
        // A row of the window is one segment if its taps lie side by side, and otherwise one for each tap.
        let taps_adjoin = groups == 1 && (columns.dilation == 1 || columns.kernel == 1);
        let segments_across = if taps_adjoin { 1 } else { columns.kernel };
        let segment_len = if taps_adjoin { columns.kernel * in_channels } else { in_channels / groups };

        let needs_converting = word == Word::Pair || byte_input.flip != word.flip();
        let needs_padding = rows.is_padded() || columns.is_padded();
        let would_read_past_end = !segment_len.is_multiple_of(word.depth());
        let is_staged = needs_converting || needs_padding || would_read_past_end;
        let pixel_bytes = in_channels.saturating_mul(WORD / word.depth());
        let row_bytes = pixel_bytes.saturating_mul(if is_staged { columns.span() } else { columns.input });

        let offset = |segment: usize| {
            let row = segment / segments_across * rows.dilation;
            let column = segment % segments_across * columns.dilation;
            row.wrapping_mul(row_bytes).wrapping_add(column.wrapping_mul(pixel_bytes))
        };
        let segments = try_collect((0..rows.kernel * segments_across).map(offset))?;
        let packing = Packing::new(family, out_channels, groups, segments.len(), segment_len)?
            .with_zero_point(weight_zero_point)
            .with_result_pixels(geometry.out_pixels());
        let plain_sums = packing.has_zero_point().then(|| Epilogue::new(Finish::Sums, 1)).transpose()?;
        let input_row_bytes = row_bytes.saturating_mul(rows.stride);
        let schedule = DenseWork { geometry, packing: &packing, input_row_bytes, is_staged }.schedule(pool);
        let skipping = Skipping::new(&packing, groups);
        Ok(Self {
            geometry,
            packing,
            byte_input,
            is_staged,
            pixel_bytes,
            row_bytes,
            segments,
            plain_sums,
            skipping,
            schedule,
        })
    }

    /// The same layer, for a block, where its results go to buffers that stay in cache.
    pub(super) fn into_rings(self) -> Self {
        Self { packing: self.packing.with_result_pixels(0), ..self }
    }

    pub fn packer(&self) -> &dyn Packer {
        &self.packing
    }

    pub fn scratch_bytes(&self, pool: &Pool) -> usize {
        self.band_scratch(self.schedule.band_rows).saturating_mul(pool.threads())
    }

    pub fn run(&self, parameters: Parameters<'_>, buffers: Buffers<'_>, pool: &Pool) {
        let Geometry { batch, rows, columns, out_channels, .. } = self.geometry;
        let Buffers { input, residual, scales, output, scratch, stop } = buffers;
        let pixels = self.geometry.out_pixels();
        let result_size = parameters.epilogue.element_size();
        let image_bytes = self.geometry.image_len() * self.packing.family.element_size();
        assert!(input.len() == batch * image_bytes && output.len() == pixels * out_channels * result_size);
        if output.is_empty() {
            return;
        }
        let schedule = &self.schedule;
        let output = Disjoint::new(output);
        let residual = SharedResidual::new(residual, pixels, result_size);
        let scales = Scales { all: scales, pixels_each: pixels / scales.len().max(1), width: columns.output };
        pool.run_with(schedule.split.tasks(), scratch, &|task, scratch| {
            let panels = &self.packing.panels[schedule.split.panels(self.packing.panels.len(), task)];
            let Range { start: mut row, end } = schedule.task_rows(task);
            while row < end && !stop.is_due() {
                let image = &input[row / rows.output * image_bytes..][..image_bytes];
                let first = row % rows.output;
                let count = schedule.band_rows.min(end - row).min(rows.output - first).min(scales.rows_alike(row));
                let scales = scales.of_rows(row, count);
                let zero_point = scales.first().map_or(0, |scale| scale.zero_point);
                let mut band = self.band(parameters, image, first..first + count, count, zero_point, scratch);
                let pixel = row * columns.output;
                let target = |first_channel: usize, end: usize| {
                    let start = output.as_ptr().wrapping_add((pixel * out_channels + first_channel) * result_size);
                    let pixels = Walk::flat(start, out_channels * result_size);
                    Target { pixels, first_channel, channels: end - first_channel, residual: residual.at(pixel) }
                };
                // SAFETY: the band was just made for these rows. The assertion above covers the output, and the split
                // gives these rows of these panels to no other task.
                unsafe { self.multiply_all(parameters, &mut band, panels, target, scales, stop) };
                row += count;
            }
        });
    }

    /// Applies some panels to a whole band. `target` gives the place for a range of channels.
    ///
    /// # Safety
    /// As for [`Self::multiply`], for each of the panels.
    #[inline]
    pub(super) unsafe fn multiply_all(
        &self,
        parameters: Parameters<'_>,
        band: &mut Band,
        mut panels: &[Panel],
        target: impl Fn(usize, usize) -> Target,
        scales: &[RowScale],
        stop: &Stop<'_>,
    ) {
        let is_tiled = band.marked.is_none() && !self.packing.family.has_matrix_unit();
        let has_one_pixel = is_tiled && self.geometry.out_pixels() == 1;
        let epilogue = parameters.epilogue;
        let mut finished = panels.first().map_or(0, |panel| panel.first_channel);
        while let remaining = panels
            && let Some(panel) = &Panel::take_run(&mut panels, has_one_pixel)
            && !stop.is_due()
        {
            let end = panel.first_channel + panel.channels;
            // SAFETY: the caller guarantees the band and the targets.
            unsafe {
                self.sweep(parameters, band, remaining);
                self.multiply(parameters, band, 0..band.rows, panel, target(panel.first_channel, end));
            }
            if !epilogue.has_second_pass() {
                continue;
            }
            // One panel makes rows that are too short for a second pass to be quick.
            let can_wait = |next: &Panel| end + next.channels - finished <= SECOND_PASS_CHANNELS;
            if has_one_pixel || !panels.first().is_some_and(can_wait) {
                let pixels = band.rows * self.geometry.columns.output;
                // SAFETY: these channels of the caller's target have all been written.
                unsafe { epilogue.second_pass(self.packing.family.isa(), target(finished, end), pixels, scales) };
                finished = end;
            }
        }
    }

    /// The working memory for a band of `count` output rows.
    pub(super) fn band_scratch(&self, count: usize) -> usize {
        // Each of the two pieces is padded to what the unit takes at once.
        let turned = self.packing.turned_bytes(count * self.geometry.columns.output);
        let turned = turned.saturating_add(self.packing.turned_bytes(1));
        let pixels = count * self.geometry.columns.output;
        let marked = self.skipping.as_ref().map_or(0, |skipping| skipping.scratch_bytes(&self.packing, pixels));
        self.staged_bytes(count).saturating_add(self.terms_bytes(count)).saturating_add(turned.max(marked))
    }

    fn terms_bytes(&self, count: usize) -> usize {
        let terms = if self.plain_sums.is_some() { count * self.geometry.columns.output } else { 0 };
        whole_cache_lines(terms.saturating_mul(size_of::<i32>()))
    }

    /// Gets the input of some output rows ready, as two pieces, of which the first has `first_piece` rows. The result
    /// points into `image` or `scratch`. `run_zero_point` is that of an input which was quantised in this run.
    pub(super) fn band(
        &self,
        parameters: Parameters<'_>,
        image: &[u8],
        rows: Range<usize>,
        first_piece: usize,
        run_zero_point: i32,
        scratch: &mut [u8],
    ) -> Band {
        assert!(parameters.weights.words.len() == self.packing.packed_bytes());
        let word = self.packing.family.word();
        assert!(parameters.epilogue.suits(word.is_integer(), word.is_half(), self.packing.channels));
        let (staging, scratch) = scratch.split_at_mut(self.staged_bytes(rows.len()));
        let (terms, scratch) = scratch.split_at_mut(self.terms_bytes(rows.len()));
        let first = rows.start * self.geometry.rows.stride;
        let start = if self.is_staged {
            self.stage(image, first, self.input_rows(rows.len()), run_zero_point, staging);
            staging.as_ptr()
        } else {
            assert!(image.len() >= (first + self.input_rows(rows.len())) * self.row_bytes);
            image[first * self.row_bytes..].as_ptr()
        };
        let mut band =
            Band { start, rows: rows.len(), terms: std::ptr::null(), turned: [std::ptr::null(); 2], marked: None };
        if let Some(plain_sums) = &self.plain_sums {
            let input = self.input(&band, 0..rows.len(), 0);
            let terms = terms.as_mut_ptr().cast();
            // SAFETY: the assertions above cover the weights and the image, or `stage` has just written the rows.
            // `terms_bytes` counts a term for each of their pixels.
            unsafe { self.packing.pixel_terms(&parameters.weights.words, input, plain_sums, terms) };
            band.terms = terms;
        }
        if self.packing.family.has_matrix_unit() {
            let pieces = [0..first_piece, first_piece..rows.len()].map(|rows| self.input(&band, rows, 0));
            let (first, second) = scratch.split_at_mut(self.packing.turned_bytes(pieces[0].count));
            // SAFETY: the assertion above covers the image, or `stage` has just written the rows.
            band.turned = unsafe { [self.packing.turn(pieces[0], first), self.packing.turn(pieces[1], second)] };
        } else if let Some(skipping) = &self.skipping {
            let input = self.input(&band, 0..band.rows, 0);
            // SAFETY: the assertion above covers the image, or `stage` has just written the rows.
            band.marked = unsafe { skipping.mark(&self.packing, parameters.weights, &input, scratch) };
        }
        band
    }

    /// Comes before [`Self::multiply`] for the first of `panels`, which are those that the band has yet to meet. Where it
    /// pays to skip zeros, it does the products of several of them.
    ///
    /// # Safety
    /// [`Self::band`] made `band` with these parameters, and what it was made from is unchanged.
    #[inline]
    pub(super) unsafe fn sweep(&self, parameters: Parameters<'_>, band: &mut Band, panels: &[Panel]) {
        let (Some(mut marked), Some(skipping)) = (band.marked, &self.skipping) else { return };
        let input = self.input(band, 0..band.rows, 0);
        // SAFETY: `Self::band` checked the parameters, and marked this input. The caller guarantees that it is unchanged.
        unsafe {
            skipping.sweep(&self.packing, (parameters.weights, parameters.epilogue), panels, &input, &mut marked)
        };
        band.marked = Some(marked);
    }

    /// Applies a panel to one of a band's pieces, whose rows are counted from the band's first. The epilogue's
    /// second pass is left to the caller.
    ///
    /// # Safety
    /// [`Self::band`] made `band` with these parameters, these rows are a piece, and what it was made from is unchanged.
    /// `target` is valid for the rows' pixels.
    pub(super) unsafe fn multiply(
        &self,
        Parameters { weights, epilogue }: Parameters<'_>,
        band: &Band,
        rows: Range<usize>,
        panel: &Panel,
        target: Target,
    ) {
        let first_pixel = rows.start * self.geometry.columns.output;
        let lanes = self.packing.family.lanes();
        let sums = band.marked.as_ref().map_or(std::ptr::null(), |marked| marked.sums(panel, first_pixel, lanes));
        let input = Input { sums, ..self.input(band, rows, panel.group) };
        // SAFETY: `Self::band` checked the weights, and made the segments and terms of the band's rows readable. The
        // caller guarantees that they still are, and the target.
        unsafe { self.packing.multiply(Panels::of(weights), panel, input, epilogue, target) }
    }

    fn input(&self, band: &Band, rows: Range<usize>, group: usize) -> Input<'_> {
        let Geometry { rows: down, columns, groups, .. } = self.geometry;
        let step = columns.stride.wrapping_mul(self.pixel_bytes);
        let line_step = down.stride.wrapping_mul(self.row_bytes);
        let start = band.start.wrapping_add(rows.start * line_step);
        let pixels = Walk::lines(start, step, columns.output, line_step);
        Input {
            pixels: if group == 0 { pixels } else { pixels.offset(self.pixel_bytes / groups * group) },
            count: rows.len() * columns.output,
            segments: &self.segments,
            sums: std::ptr::null(),
            turned: band.turned[usize::from(rows.start > 0)],
            terms: if band.terms.is_null() { band.terms } else { band.terms.wrapping_add(rows.start * columns.output) },
        }
    }

    fn input_rows(&self, count: usize) -> usize {
        count.checked_sub(1).map_or(0, |last| last * self.geometry.rows.stride + self.geometry.rows.extent())
    }

    /// With a word to spare, for a last segment that ends within one.
    fn staged_bytes(&self, count: usize) -> usize {
        if self.is_staged {
            whole_cache_lines(self.input_rows(count).saturating_mul(self.row_bytes).saturating_add(WORD))
        } else {
            0
        }
    }

    /// Copies `count` rows of the padded image, from row `first`, in the form that the kernels want.
    fn stage(&self, image: &[u8], first: usize, count: usize, run_zero_point: i32, staging: &mut [u8]) {
        let Geometry { rows, columns, in_channels, .. } = self.geometry;
        let family = self.packing.family;
        let word = self.packing.family.word();
        let zero_point = i32::from(self.byte_input.zero_point) + run_zero_point;
        let pad = |to: &mut [u8]| match word {
            Word::Pair => tensor::cast_mut(to).fill(zero_point as i16),
            _ => to.fill(zero_point as u8 ^ word.flip()),
        };
        let flip = self.byte_input.flip ^ word.flip();
        let convert = |from: &[u8], to: &mut [u8]| match word {
            Word::Pair => dispatch!(family.isa(), |_s| {
                tensor::cast_mut::<i16>(to)
                    .iter_mut()
                    .zip(from)
                    .for_each(|(to, from)| *to = ((from ^ flip) as i8).into())
            }),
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
}

/// The scales of an input that was quantised at run time: none, one for each pixel, or one for each image.
#[derive(Clone, Copy)]
struct Scales<'a> {
    all: &'a [RowScale],
    pixels_each: usize,
    /// The pixels in a row of the output.
    width: usize,
}

impl<'a> Scales<'a> {
    /// The most rows that a band may have from `row` on. Images that were merged into one matrix still have a scale
    /// each.
    fn rows_alike(self, row: usize) -> usize {
        if self.all.is_empty() || self.pixels_each == 1 {
            return usize::MAX;
        }
        let rows_each = self.pixels_each / self.width;
        rows_each - row % rows_each
    }

    /// Those of a band: none, one for each pixel, or one for all.
    fn of_rows(self, row: usize, count: usize) -> &'a [RowScale] {
        match self.pixels_each {
            _ if self.all.is_empty() => self.all,
            1 => &self.all[row * self.width..][..count * self.width],
            pixels_each => &self.all[row * self.width / pixels_each..][..1],
        }
    }
}
