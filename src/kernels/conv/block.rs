//! A depthwise convolution with the dense layer before it and the pointwise layer after it, run depth-first.
//!
//! The image is computed in bands of rows. For each panel of channels, the first layer (or a copy, if there is none)
//! tops up a ring of padded rows and the depthwise layer reads them back; then the last layer takes the whole band.
//! The wide tensors in between never leave the cache, and threads do not wait for each other between the layers.

use std::ops::Range;

use super::repeat::Repetition;
use super::schedule::{BlockSchedule, BlockWork};
use super::{Buffers, Dense, Depthwise, Geometry, Parameters, SharedResidual, Trio, row_table};
use crate::error::Result;
use crate::kernels::cache::whole_cache_lines;
use crate::kernels::dot::depthwise::Output;
use crate::kernels::epilogue::{Residual, Target};
use crate::kernels::gemm::{Packer, split_vectors};
use crate::kernels::simd::{Simd, dispatch};
use crate::kernels::unroll::unroll;
use crate::kernels::walk::Walk;
use crate::tensor::try_collect;
use crate::threads::{Disjoint, Pool, Stop};

/// In vectors, where no dense layer decides the panels.
const WIDEST_PANEL: usize = 4;

pub(crate) struct FusedBlock {
    expand: Option<Dense>,
    depthwise: Depthwise,
    project: Option<Dense>,
    /// The channels of each.
    panels: Vec<Range<usize>>,
    schedule: BlockSchedule,
    ring: Ring,
    workspace_sizes: Workspace<usize>,
}

/// The sizes of a ring: padded rows of one panel's input to the depthwise layer, of which the newest replace the
/// oldest.
#[derive(Clone, Copy)]
struct Ring {
    rows: usize,
    row_bytes: usize,
    /// Enough for whole depthwise tiles of the widest panel.
    pixel_bytes: usize,
    /// From one panel's ring to the next. Zero if no rows outlive their band, so that the panels take turns with one.
    panel_step: usize,
}

/// A thread's working memory, or the size of each part of it.
struct Workspace<T> {
    rings: T,
    /// Stands for each row above and below the image.
    padding_row: T,
    /// The address of each row under a band's windows.
    row_table: T,
    expand: T,
    depthwise: T,
    /// The depthwise layer's results for a band, if a projection follows.
    band: T,
    project: T,
}

/// What the tasks of one run share.
struct Run<'a> {
    expand: Option<(&'a Dense, Parameters<'a>)>,
    depthwise: Parameters<'a>,
    /// Absent too if the projection runs afterwards.
    project: Option<(&'a Dense, Parameters<'a>)>,
    residual: SharedResidual<'a>,
    output: Disjoint<'a, u8>,
    stop: &'a Stop<'a>,
}

/// The rows that one band reads.
struct BandRows {
    /// Under its windows, counted from the top of the padding.
    padded: Range<usize>,
    /// Those of them that are on the input, counted from its top.
    needed: Range<usize>,
    /// Those of them that the rings lack.
    fresh: Range<usize>,
    /// The input row that went to the start of the rings first.
    origin: usize,
}

/// The channels of each panel: those of the layer that fills the rings, if there is one.
fn panels(expand: Option<&Dense>, depthwise: &Depthwise) -> Result<Vec<Range<usize>>> {
    if let Some(expand) = expand {
        return try_collect(
            expand.packing.panels.iter().map(|panel| panel.first_channel..panel.first_channel + panel.channels),
        );
    }
    let channels = depthwise.geometry.out_channels;
    let lanes = depthwise.family.lanes();
    let mut end = 0;
    try_collect(split_vectors(channels.div_ceil(lanes), WIDEST_PANEL).map(|vectors| {
        let start = end;
        end = (start + vectors * lanes).min(channels);
        start..end
    }))
}

impl FusedBlock {
    /// Each layer must take the images of the one before; `expand` has one group, and `project` is pointwise.
    pub fn new(expand: Option<Dense>, depthwise: Depthwise, project: Option<Dense>, pool: &Pool) -> Result<Self> {
        let expand = expand.map(Dense::into_rings);
        let Depthwise { family, geometry, .. } = depthwise;
        let Geometry { rows, columns, out_channels, .. } = geometry;
        let panels = panels(expand.as_ref(), &depthwise)?;
        let dense = || expand.iter().chain(&project);
        let work = BlockWork {
            family,
            geometry,
            panels: panels.len(),
            has_expand: expand.is_some(),
            has_matrix_unit: dense().any(|layer| layer.packing.family.has_matrix_unit()),
            dense_macs: dense().map(|layer| layer.geometry.macs()).fold(0, usize::saturating_add),
            dense_weight_bytes: dense().map(|layer| layer.packing.packed_bytes()).fold(0, usize::saturating_add),
        };
        let schedule = work.schedule(pool);

        let window_rows = (schedule.band_rows - 1) * rows.stride + rows.extent();
        let widest_panel = panels.first().map_or(0, Range::len);
        let pixel_bytes = widest_panel.next_multiple_of(depthwise.tile_channels()) * family.element_size();
        let row_bytes = depthwise.row_bytes(pixel_bytes);
        let ring_rows = window_rows.min(rows.input).max(1);
        let ring_bytes = row_bytes.saturating_mul(ring_rows);
        let ring_count = if schedule.has_several_bands { panels.len() } else { 1 };
        let ring =
            Ring { rows: ring_rows, row_bytes, pixel_bytes, panel_step: if ring_count > 1 { ring_bytes } else { 0 } };

        let project_in_bands = project.as_ref().filter(|_| schedule.split.panel_parts == 1);
        let band_len = schedule.band_rows * columns.output * out_channels;
        let workspace_sizes = Workspace {
            rings: ring_bytes.saturating_mul(ring_count),
            padding_row: row_bytes,
            row_table: whole_cache_lines(window_rows.saturating_mul(size_of::<usize>())),
            expand: expand.as_ref().map_or(0, |expand| expand.band_scratch(ring_rows)),
            depthwise: depthwise.scratch_bytes(pixel_bytes),
            band: project_in_bands.map_or(0, |_| whole_cache_lines(band_len * family.element_size())),
            project: project_in_bands.map_or(0, |project| project.band_scratch(schedule.band_rows)),
        };
        Ok(Self { expand, depthwise, project, panels, schedule, ring, workspace_sizes })
    }

    pub fn packers(&self) -> Trio<&dyn Packer> {
        Trio {
            expand: self.expand.as_ref().map(Dense::packer),
            main: &self.depthwise,
            project: self.project.as_ref().map(Dense::packer),
        }
    }

    pub fn scratch_bytes(&self, pool: &Pool) -> usize {
        let later = self.later_projection().map_or(0, |project| project.scratch_bytes(pool));
        self.workspaces_bytes(pool).max(later).saturating_add(self.intermediate_bytes())
    }

    /// Only a projection takes a residual.
    pub fn run(&self, parameters: Trio<Parameters<'_>>, buffers: Buffers<'_>, pool: &Pool) {
        let Buffers { input, residual, scales, output, scratch, stop } = buffers;
        let Trio { expand, main: depthwise, project } = parameters;
        let middle = self.depthwise.geometry;
        let first = self.expand.as_ref().map_or(middle, |expand| expand.geometry);
        let last = self.project.as_ref().map_or(middle, |project| project.geometry);
        let element = self.depthwise.family.element_size();
        let image_bytes = first.image_len() * element;
        let pixels = middle.out_pixels();
        let result_size = project.unwrap_or(depthwise).epilogue.element_size();
        assert!(input.len() == middle.batch * image_bytes && output.len() == pixels * last.out_channels * result_size);
        let is_alone = expand.is_none() && project.is_none();
        assert!(is_alone || parameters.into_iter().all(|layer| layer.epilogue.element_size() == element));
        assert!(expand.is_some() == self.expand.is_some() && project.is_some() == self.project.is_some());
        if output.is_empty() {
            return;
        }

        let (intermediate, scratch) = scratch.split_at_mut(self.intermediate_bytes());
        let later = self.later_projection().zip(project);
        let run = Run {
            expand: self.expand.as_ref().zip(expand),
            depthwise,
            project: self.project.as_ref().zip(project).filter(|_| later.is_none()),
            residual: SharedResidual::new(residual, pixels, result_size),
            output: Disjoint::new(if later.is_some() { &mut *intermediate } else { &mut *output }),
            stop,
        };
        let split = self.schedule.split;
        let height = middle.rows.output;
        pool.run_with(split.tasks(), &mut scratch[..self.workspaces_bytes(pool)], &|task, scratch| {
            let panels = split.panels(self.panels.len(), task);
            let Range { start: mut row, end } = split.rows(middle.batch * height, task);
            let mut workspace = self.workspace(scratch, scales.first().map_or(0, |scale| scale.zero_point));
            while row < end && !stop.is_due() {
                let index = row / height;
                let first = row % height;
                let count = (end - row).min(height - first);
                let image = &input[index * image_bytes..][..image_bytes];
                self.run_rows(&run, image, index, first..first + count, panels.clone(), &mut workspace);
                row += count;
            }
        });
        if let Some((project, parameters)) = later {
            let input = &intermediate[..pixels * middle.out_channels * element];
            let scratch = &mut scratch[..project.scratch_bytes(pool)];
            project.run(parameters, Buffers { input, residual, scales: &[], output, scratch, stop }, pool);
        }
    }

    /// The projection, if threads divide the channels between them, and so it must wait for them all.
    fn later_projection(&self) -> Option<&Dense> {
        self.project.as_ref().filter(|_| self.schedule.split.panel_parts > 1)
    }

    /// The depthwise layer's whole result, if the projection waits for it.
    fn intermediate_bytes(&self) -> usize {
        let Depthwise { geometry, family, .. } = &self.depthwise;
        self.later_projection()
            .map_or(0, |_| whole_cache_lines(geometry.out_pixels() * geometry.out_channels * family.element_size()))
    }

    /// The workspaces of all the threads.
    fn workspaces_bytes(&self, pool: &Pool) -> usize {
        let Workspace { rings, padding_row, row_table, expand, depthwise, band, project } = self.workspace_sizes;
        let parts = [rings, padding_row, row_table, expand, depthwise, band, project];
        parts.into_iter().fold(0, usize::saturating_add).saturating_mul(pool.threads())
    }

    /// Divides a thread's scratch, and writes the padding, which nothing overwrites.
    fn workspace<'a>(&self, mut scratch: &'a mut [u8], run_zero_point: i32) -> Workspace<&'a mut [u8]> {
        let mut take = |size: usize| {
            let (part, rest) = std::mem::take(&mut scratch).split_at_mut(size);
            scratch = rest;
            part
        };
        let sizes = &self.workspace_sizes;
        let workspace = Workspace {
            rings: take(sizes.rings),
            padding_row: take(sizes.padding_row),
            row_table: take(sizes.row_table),
            expand: take(sizes.expand),
            depthwise: take(sizes.depthwise),
            band: take(sizes.band),
            project: take(sizes.project),
        };
        let Depthwise { family, geometry: Geometry { columns, .. }, byte_input, .. } = self.depthwise;
        let padding = (i32::from(byte_input.zero_point) + run_zero_point) as u8 ^ family.word().flip();
        workspace.padding_row.fill(padding);
        for row in workspace.rings.chunks_exact_mut(self.ring.row_bytes.max(1)) {
            row[..columns.before * self.ring.pixel_bytes].fill(padding);
            row[(columns.before + columns.input) * self.ring.pixel_bytes..].fill(padding);
        }
        workspace
    }

    /// Computes some output rows of image number `index`, a band at a time.
    fn run_rows(
        &self,
        run: &Run<'_>,
        image: &[u8],
        index: usize,
        rows: Range<usize>,
        panels: Range<usize>,
        workspace: &mut Workspace<&mut [u8]>,
    ) {
        let Geometry { rows: down, columns, out_channels, .. } = self.depthwise.geometry;
        let result_size = run.depthwise.epilogue.element_size();
        let pixel_step = out_channels * result_size;
        let on_input = |padded: usize| padded.saturating_sub(down.before).min(down.input);
        let origin = on_input(rows.start * down.stride);
        let mut filled = origin;
        for first in rows.clone().step_by(self.schedule.band_rows).take_while(|_| !run.stop.is_due()) {
            let height = self.schedule.band_rows.min(rows.end - first);
            let padded = first * down.stride..(first + height - 1) * down.stride + down.extent();
            let needed = on_input(padded.start)..on_input(padded.end);
            let band_rows = BandRows { fresh: filled.max(needed.start)..needed.end, padded, needed, origin };
            filled = band_rows.needed.end;
            let pieces = self.fresh_pieces(&band_rows);
            let first_slot = (band_rows.needed.start - origin) % self.ring.rows;
            let mut expand = run.expand.filter(|_| !band_rows.fresh.is_empty()).map(|(layer, parameters)| {
                let fresh = band_rows.fresh.clone();
                (layer, parameters, layer.band(parameters, image, fresh, pieces[0].1.len(), 0, workspace.expand))
            });

            let pixel = (index * down.output + first) * columns.output;
            let results = match run.project {
                Some(_) => workspace.band.as_mut_ptr(),
                None => run.output.as_ptr().wrapping_add(pixel * pixel_step),
            };
            for panel in panels.clone() {
                let channels = self.panels[panel].clone();
                let ring = workspace.rings.as_mut_ptr().wrapping_add(panel * self.ring.panel_step);
                if let Some((layer, parameters, band)) = &mut expand {
                    // SAFETY: the band was made above.
                    unsafe { layer.sweep(*parameters, band, &layer.packing.panels[panel..panels.end]) };
                }
                for (slot, piece) in pieces.iter().filter(|(_, piece)| !piece.is_empty()).cloned() {
                    let to = ring.wrapping_add(slot * self.ring.row_bytes + columns.before * self.ring.pixel_bytes);
                    if let Some((layer, parameters, band)) = &expand {
                        let panel = &layer.packing.panels[panel];
                        let target = Target {
                            pixels: self.ring_pixels(to),
                            first_channel: channels.start,
                            channels: panel.vectors * self.depthwise.family.lanes(),
                            residual: Residual::NONE,
                        };
                        // SAFETY: the band was made above for the fresh rows. `fresh_pieces` fits the piece in this
                        // thread's ring from `slot` on, and `new` gave the ring's pixels room for whole vectors.
                        unsafe {
                            layer.multiply(*parameters, band, piece.clone(), panel, target);
                            if parameters.epilogue.has_second_pass() {
                                let pixels = piece.len() * columns.input;
                                parameters.epilogue.second_pass(self.depthwise.family.isa(), target, pixels, &[]);
                            }
                        }
                    } else {
                        let rows = band_rows.fresh.start + piece.start..band_rows.fresh.start + piece.end;
                        // SAFETY: `fresh_pieces` fits the piece in this thread's ring from `slot` on.
                        unsafe { self.copy_rows(image, rows, &channels, to) };
                    }
                }

                let table = row_table(workspace.row_table, band_rows.padded.len());
                table.fill(workspace.padding_row.as_ptr());
                let above = down.before.saturating_sub(band_rows.padded.start).min(table.len());
                let slots = (first_slot..self.ring.rows).chain(0..first_slot).take(band_rows.needed.len());
                for (entry, slot) in table[above..].iter_mut().zip(slots) {
                    *entry = ring.wrapping_add(slot * self.ring.row_bytes);
                }
                let output = Output { start: results.wrapping_add(channels.start * result_size), step: pixel_step };
                let pixel_bytes = self.ring.pixel_bytes;
                // SAFETY: each entry of the table is a row of the ring or the padding row, which `new` sized by
                // `row_bytes`. The results go to this thread's band, or to the output, whose size `run` checked and
                // whose rows of this panel the split gives to no other task.
                unsafe {
                    self.depthwise.run(run.depthwise, table, pixel_bytes, height, channels, output, workspace.depthwise)
                };
            }
            self.project_band(run, pixel, height, workspace);
        }
    }

    /// The fresh rows go to the ring's end, and then on from its start. Each piece is its first row of the ring, and
    /// its rows counted from the first fresh one.
    fn fresh_pieces(&self, BandRows { fresh, origin, .. }: &BandRows) -> [(usize, Range<usize>); 2] {
        let slot = (fresh.start - origin) % self.ring.rows;
        let before_wrap = fresh.len().min(self.ring.rows - slot);
        [(slot, 0..before_wrap), (0, before_wrap..fresh.len())]
    }

    /// The pixels of a ring's rows that are not padding, from the first of them in one row.
    #[inline]
    fn ring_pixels(&self, first: *mut u8) -> Walk {
        Walk::lines(first, self.ring.pixel_bytes, self.depthwise.geometry.columns.input, self.ring.row_bytes)
    }

    /// Takes the workspace's band of `height` rows through the projection, if there is one, to the output from `pixel`
    /// on.
    fn project_band(&self, run: &Run<'_>, pixel: usize, height: usize, workspace: &mut Workspace<&mut [u8]>) {
        let Some((layer, parameters)) = run.project else { return };
        let mut band = layer.band(parameters, workspace.band, 0..height, height, 0, workspace.project);
        let element = self.depthwise.family.element_size();
        let step = layer.geometry.out_channels * element;
        let target = |first_channel: usize, end: usize| {
            let start = run.output.as_ptr().wrapping_add(pixel * step + first_channel * element);
            let residual = run.residual.at(pixel);
            Target { pixels: Walk::flat(start, step), first_channel, channels: end - first_channel, residual }
        };
        // SAFETY: the band was just made for these rows. `run` checked the output's size, and the split gives these rows
        // to no other task.
        unsafe { layer.multiply_all(parameters, &mut band, &layer.packing.panels, target, &[], run.stop) };
    }

    /// Copies some channels of the image's rows to a ring, each input channel as often as it has outputs.
    ///
    /// # Safety
    /// `to` is the first pixel of that many consecutive rows of a ring, and `channels` are one of the panels.
    unsafe fn copy_rows(&self, image: &[u8], rows: Range<usize>, channels: &Range<usize>, to: *mut u8) {
        let Depthwise { family, geometry: Geometry { columns, in_channels, out_channels, .. }, byte_input, .. } =
            self.depthwise;
        let element = family.element_size();
        let multiplier = out_channels / in_channels;
        let step = in_channels * element;
        let flip = byte_input.flip ^ family.word().flip();
        let from = &image[rows.start * columns.input * step..rows.end * columns.input * step];
        let mut to = self.ring_pixels(to);
        let start = channels.start * element;
        let len = channels.len() * element;
        if multiplier == 1 && flip == 0 && step == self.ring.pixel_bytes && len == step {
            for row in from.chunks_exact((columns.input * step).max(1)) {
                // SAFETY: the caller guarantees the ring's rows, whose pixels are the size of the image's.
                unsafe { to.take_line(columns.input).0.copy_from_nonoverlapping(row.as_ptr(), row.len()) };
            }
            return;
        }
        if multiplier == 1 && len.is_multiple_of(size_of::<f32>()) {
            // SAFETY: `from` was cut to these rows, and a panel's channels lie within each pixel. The caller guarantees
            // the ring's rows, whose pixels `new` sized for the widest panel.
            return dispatch!(family.isa(), |s| unsafe {
                copy_words(
                    s,
                    from[start..].as_ptr(),
                    step,
                    rows.len() * columns.input,
                    len,
                    flip,
                    to,
                    self.ring.pixel_bytes,
                )
            });
        }
        let repetition =
            Repetition { copies: multiplier, element_size: element, flip, step, outputs: channels.clone() };
        // SAFETY: the caller guarantees the ring's rows, whose pixels `new` sized for the widest panel. What lies past its
        // channels reaches no result.
        unsafe { repetition.copy(family.isa(), from, rows.len() * columns.input, to, self.ring.pixel_bytes) };
    }
}

/// # Safety
/// Each of `pixels` has the vectors of the widest panel to read at `from`, and room for them at `to`.
#[inline(always)]
unsafe fn copy_widest<S: Simd>(s: S, mut from: *const u8, step: usize, mut pixels: usize, mut to: Walk) {
    while pixels > 0 {
        let (mut at, count) = to.take_line(pixels);
        for _ in 0..count {
            // SAFETY: the caller guarantees both, for this one of its pixels.
            unsafe {
                let mut vectors = [s.splat(0.0); WIDEST_PANEL];
                let (from, to) = (from.cast::<f32>(), at.cast::<f32>());
                unroll!(vector in 0..WIDEST_PANEL, at most 5 => vectors[vector] = s.read(from.add(vector * S::LANES), S::LANES));
                unroll!(vector in 0..WIDEST_PANEL, at most 5 => s.write(to.add(vector * S::LANES), S::LANES, vectors[vector]));
            }
            from = from.wrapping_add(step);
            at = at.wrapping_add(to.step);
        }
        pixels -= count;
    }
}

/// Copies `len` bytes of each pixel, which are whole words of one panel. It flips bits of each byte, and fills up the
/// last vector if there is room.
///
/// # Safety
/// Each of `pixels` has `len` readable bytes at `from`, and `room` writable ones, no fewer, at `to`.
#[inline(always)]
#[allow(clippy::too_many_arguments)]
unsafe fn copy_words<S: Simd>(
    s: S,
    mut from: *const u8,
    step: usize,
    pixels: usize,
    len: usize,
    flip: u8,
    mut to: Walk,
    room: usize,
) {
    let size = S::LANES * size_of::<f32>();
    if len == WIDEST_PANEL * size && flip == 0 {
        // SAFETY: the caller guarantees `len` bytes at each pixel, which are these vectors.
        return unsafe { copy_widest(s, from, step, pixels, to) };
    }
    let flip = s.splat_byte(flip);
    let whole = len / size * size;
    let rest = len % size / size_of::<f32>();
    let written = (room - whole).min(size) / size_of::<f32>();
    for _ in 0..pixels {
        let to = to.advance();
        // SAFETY: the caller guarantees `len` bytes to read and `room` to write at each pixel, and the counts keep to
        // those.
        unsafe {
            macro_rules! flipped {
                ($at:expr, $count:expr) => {
                    s.with_bits(s.xor(s.to_bits(s.read(from.add($at).cast(), $count)), flip))
                };
            }
            if whole == WIDEST_PANEL * size {
                let mut vectors = [s.splat(0.0); WIDEST_PANEL];
                unroll!(vector in 0..WIDEST_PANEL, at most 5 => vectors[vector] = flipped!(vector * size, S::LANES));
                unroll!(vector in 0..WIDEST_PANEL, at most 5 => s.write(to.add(vector * size).cast(), S::LANES, vectors[vector]));
            } else {
                unroll!(vector in 0..WIDEST_PANEL - 1, at most 5 => if vector * size < whole {
                    s.write(to.add(vector * size).cast(), S::LANES, flipped!(vector * size, S::LANES));
                });
            }
            if rest > 0 {
                s.write(to.add(whole).cast(), written, flipped!(whole, rest));
            }
        }
        from = from.wrapping_add(step);
    }
}
