//! A depthwise convolution with the dense layer before it and the pointwise layer after it, run depth-first.
//!
//! The image is computed in bands of rows. For each panel of channels, the first layer (or a copy, if there is none)
//! tops up a ring of padded rows and the depthwise layer reads them back; then the last layer takes the whole band.
//! The wide tensors in between never leave the cache, and threads do not wait for each other between the layers.

use std::ops::Range;

use super::{Addend, Buffers, Dense, Depthwise, Geometry, Parameters, Trio, lines};
use crate::error::Result;
use crate::kernels::dot::{Word, unroll};
use crate::kernels::epilogue::{Residual, Target};
use crate::kernels::gemm::{Packer, split_vectors};
use crate::kernels::simd::{Simd, dispatch};
use crate::kernels::walk::Walk;
use crate::tensor::try_collect;
use crate::threads::{Disjoint, Pool, Stop, part};

/// The output pixels in a band: enough to fill the matrix kernels' tiles, and to be worth fetching the weights for.
const BAND_PIXELS: usize = 96;
/// Weights past this size do not stay in the second-level cache from one band to the next, so bands grow.
const CACHED_WEIGHTS: usize = 384 << 10;
const LARGE_BAND_PIXELS: usize = 256;
/// A task recomputes the rows that its windows share with its neighbours'. It has this many rows for each of those.
const ROWS_PER_SHARED_ROW: usize = 5;
const WIDEST_PANEL: usize = 4;

pub(crate) struct Block {
    expand: Option<Dense>,
    depthwise: Depthwise,
    project: Option<Dense>,
    panels: Vec<Range<usize>>,
    /// The size of a pixel, and of a row, in a ring.
    pixel_bytes: usize,
    row_bytes: usize,
    band_rows: usize,
    ring_rows: usize,
    row_tasks: usize,
    panel_tasks: usize,
    /// The size of each part of a thread's scratch, in the order of [`Workspace`].
    parts: [usize; 7],
}

/// A thread's working memory.
struct Workspace<'a> {
    rings: *mut u8,
    padding_row: &'a mut [u8],
    row_table: &'a mut [u8],
    expand: &'a mut [u8],
    depthwise: &'a mut [u8],
    band: &'a mut [u8],
    project: &'a mut [u8],
}

/// What the tasks of one run share.
struct Run<'a> {
    expand: Option<(&'a Dense, Parameters<'a>)>,
    depthwise: Parameters<'a>,
    /// Absent too if the projection runs afterwards.
    project: Option<(&'a Dense, Parameters<'a>)>,
    residual: Addend<'a>,
    output: Disjoint<'a, u8>,
    stop: &'a Stop<'a>,
}

impl Block {
    /// Each layer must take the images of the one before; `expand` has one group, and `project` is pointwise.
    pub fn new(expand: Option<Dense>, depthwise: Depthwise, project: Option<Dense>, pool: &Pool) -> Result<Self> {
        let expand = expand.map(Dense::into_rings);
        let (family, geometry) = (depthwise.family, depthwise.geometry);
        let Geometry { batch, rows, columns, out_channels, .. } = geometry;
        let panels = match &expand {
            Some(expand) => try_collect(
                expand.layout.panels.iter().map(|panel| panel.first_channel..panel.first_channel + panel.channels),
            ),
            None => try_collect(split_vectors(out_channels.div_ceil(family.lanes()), WIDEST_PANEL).scan(
                0,
                |start, vectors| {
                    let end = (*start + vectors * family.lanes()).min(out_channels);
                    Some(std::mem::replace(start, end)..end)
                },
            )),
        }?;
        let pixel_bytes =
            panels.first().map_or(0, Range::len).next_multiple_of(depthwise.lanes()) * family.element_size();

        let dense = || expand.iter().chain(&project);
        let macs =
            dense().fold(geometry.macs().saturating_mul(2), |macs, layer| macs.saturating_add(layer.geometry.macs()));
        let tasks = pool.tasks_for(family.cost(macs).saturating_add(geometry.out_pixels() * out_channels));
        let shared_rows =
            if expand.is_some() { rows.extent().saturating_sub(rows.stride).div_ceil(rows.stride) } else { 0 };
        let fewest_rows = (shared_rows * ROWS_PER_SHARED_ROW).max((BAND_PIXELS / 2).div_ceil(columns.output.max(1)));
        let (threads, all_rows) = (tasks.min(pool.threads()), (batch * rows.output).max(1));
        let (row_tasks, panel_tasks) = match all_rows / fewest_rows / threads {
            0 if panels.len() >= threads => (1, if panels.len() < 2 * tasks { threads } else { tasks }),
            each => ((each.max(1) * threads).min(tasks).min(all_rows), 1),
        };

        let weights = dense().fold(0usize, |sum, layer| sum.saturating_add(layer.layout.packed_bytes()));
        let wanted =
            if weights > CACHED_WEIGHTS { LARGE_BAND_PIXELS } else { BAND_PIXELS }.div_ceil(columns.output.max(1));
        let task_rows = all_rows.div_ceil(row_tasks).min(rows.output).max(1);
        let band_rows = task_rows.div_ceil(task_rows.div_ceil(wanted));
        let window_rows = (band_rows - 1) * rows.stride + rows.extent();
        let ring_rows = window_rows.min(rows.input).max(1);

        let row_bytes = depthwise.row_bytes(pixel_bytes);
        let rings = if band_rows == task_rows { 1 } else { panels.len() };
        let fused = project.as_ref().filter(|_| panel_tasks == 1);
        let parts = [
            row_bytes.saturating_mul(ring_rows).saturating_mul(rings),
            row_bytes,
            lines(window_rows.saturating_mul(size_of::<usize>())),
            expand.as_ref().map_or(0, |expand| expand.band_scratch(ring_rows)),
            depthwise.scratch_bytes(pixel_bytes),
            fused.map_or(0, |_| lines(band_rows * columns.output * out_channels * family.element_size())),
            fused.map_or(0, |project| project.band_scratch(band_rows)),
        ];
        Ok(Self {
            expand,
            depthwise,
            project,
            panels,
            pixel_bytes,
            row_bytes,
            band_rows,
            ring_rows,
            row_tasks,
            panel_tasks,
            parts,
        })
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
        self.threads_scratch(pool).max(later).saturating_add(self.intermediate_bytes())
    }

    /// `parameters` are those of the three layers. Only a projection takes a residual.
    pub fn run(&self, parameters: Trio<Parameters<'_>>, buffers: Buffers<'_>, pool: &Pool) {
        let Geometry { batch, rows, .. } = self.depthwise.geometry;
        let (element, pixels) = (self.depthwise.family.element_size(), self.depthwise.geometry.out_pixels());
        let image_bytes =
            self.expand.as_ref().map_or(self.depthwise.geometry, |expand| expand.geometry).image_len() * element;
        let last = self.project.as_ref().map_or(self.depthwise.geometry, |project| project.geometry);
        let Buffers { input, residual, scales, output, scratch, stop } = buffers;
        let Trio { expand, main: depthwise, project } = parameters;
        let result_size = project.unwrap_or(depthwise).epilogue.element_size();
        assert!(input.len() == batch * image_bytes && output.len() == pixels * last.out_channels * result_size);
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
            residual: Addend::new(residual, pixels),
            output: Disjoint::new(if later.is_some() { &mut *intermediate } else { &mut *output }),
            stop,
        };
        pool.run_with(
            self.row_tasks * self.panel_tasks,
            &mut scratch[..self.threads_scratch(pool)],
            &|task, scratch| {
                let panels = part(self.panels.len(), self.panel_tasks, task / self.row_tasks);
                let Range { start: mut row, end } = part(batch * rows.output, self.row_tasks, task % self.row_tasks);
                let mut workspace = self.workspace(scratch, scales.first().map_or(0, |scale| scale.zero_point));
                while row < end && !stop.is_due() {
                    let (image, first) = (row / rows.output, row % rows.output);
                    let count = (end - row).min(rows.output - first);
                    let pixels = &input[image * image_bytes..][..image_bytes];
                    self.run_rows(&run, pixels, image, first..first + count, panels.clone(), &mut workspace);
                    row += count;
                }
            },
        );
        if let Some((project, parameters)) = later {
            let input = &intermediate[..pixels * self.depthwise.geometry.out_channels * element];
            let scratch = &mut scratch[..project.scratch_bytes(pool)];
            project.run(parameters, Buffers { input, residual, scales: &[], output, scratch, stop }, pool);
        }
    }

    /// The projection, if threads divide the channels between them, and so it must wait for them all.
    fn later_projection(&self) -> Option<&Dense> {
        self.project.as_ref().filter(|_| self.panel_tasks > 1)
    }

    fn intermediate_bytes(&self) -> usize {
        let Depthwise { geometry, family, .. } = &self.depthwise;
        self.later_projection()
            .map_or(0, |_| lines(geometry.out_pixels() * geometry.out_channels * family.element_size()))
    }

    fn threads_scratch(&self, pool: &Pool) -> usize {
        self.parts.iter().fold(0usize, |sum, &part| sum.saturating_add(part)).saturating_mul(pool.threads())
    }

    /// Divides a thread's scratch, and writes the padding, which nothing overwrites.
    fn workspace<'a>(&self, mut scratch: &'a mut [u8], extra_zero_point: i32) -> Workspace<'a> {
        let [rings, padding_row, row_table, expand, depthwise, band, project] = self.parts.map(|size| {
            let (part, rest) = std::mem::take(&mut scratch).split_at_mut(size);
            scratch = rest;
            part
        });
        let Depthwise { family, geometry: Geometry { columns, .. }, stored, .. } = self.depthwise;
        let padding = (i32::from(stored.zero_point) + extra_zero_point) as u8 ^ family.word().flip();
        padding_row.fill(padding);
        for row in rings.chunks_exact_mut(self.row_bytes.max(1)) {
            row[..columns.before * self.pixel_bytes].fill(padding);
            row[(columns.before + columns.input) * self.pixel_bytes..].fill(padding);
        }
        Workspace { rings: rings.as_mut_ptr(), padding_row, row_table, expand, depthwise, band, project }
    }

    /// Computes some output rows of image number `index`.
    fn run_rows(
        &self,
        run: &Run<'_>,
        image: &[u8],
        index: usize,
        rows: Range<usize>,
        panels: Range<usize>,
        workspace: &mut Workspace<'_>,
    ) {
        let Geometry { rows: down, columns, out_channels, .. } = self.depthwise.geometry;
        let (element, ring_bytes) = (self.depthwise.family.element_size(), self.ring_rows * self.row_bytes);
        let ring_step = if self.parts[0] == ring_bytes { 0 } else { ring_bytes };
        let on_input = |padded: usize| padded.saturating_sub(down.before).min(down.input);
        let origin = on_input(rows.start * down.stride);
        let mut filled = origin;
        for first in rows.clone().step_by(self.band_rows).take_while(|_| !run.stop.is_due()) {
            let height = self.band_rows.min(rows.end - first);
            let window = first * down.stride..(first + height - 1) * down.stride + down.extent();
            let needed = on_input(window.start)..on_input(window.end);
            let fresh = filled.max(needed.start)..needed.end;
            filled = needed.end;
            // The new rows go to the ring's end, and then on from its start.
            let slot = (fresh.start - origin) % self.ring_rows;
            let before_wrap = fresh.len().min(self.ring_rows - slot);
            let pieces = [(slot, 0..before_wrap), (0, before_wrap..fresh.len())];
            let first_slot = (needed.start - origin) % self.ring_rows;
            let expand = run.expand.filter(|_| !fresh.is_empty());
            let band =
                expand.map(|(layer, parameters)| layer.band(parameters, image, fresh.clone(), 0, workspace.expand));

            let pixel = (index * down.output + first) * columns.output;
            let result_size = run.depthwise.epilogue.element_size();
            let pixel_step = out_channels * result_size;
            let results = match run.project {
                Some(_) => workspace.band.as_mut_ptr(),
                None => run.output.as_ptr().wrapping_add(pixel * pixel_step),
            };
            for number in panels.clone() {
                let (channels, ring) = (self.panels[number].clone(), workspace.rings.wrapping_add(number * ring_step));
                for (slot, piece) in pieces.iter().filter(|(_, piece)| !piece.is_empty()).cloned() {
                    let to = ring.wrapping_add(slot * self.row_bytes + columns.before * self.pixel_bytes);
                    let Some(((layer, parameters), band)) = expand.zip(band) else {
                        // SAFETY: the piece fits in the ring from `slot` on.
                        unsafe {
                            self.copy_rows(image, fresh.start + piece.start..fresh.start + piece.end, &channels, to)
                        };
                        continue;
                    };
                    let panel = &layer.layout.panels[number];
                    let target = Target {
                        pixels: Walk::lines(to, self.pixel_bytes, columns.input, self.row_bytes),
                        first_channel: channels.start,
                        channels: panel.vectors * self.depthwise.family.lanes(),
                        residual: Residual::NONE,
                    };
                    // SAFETY: as above, and the ring's pixels have room for whole vectors.
                    unsafe { layer.multiply(parameters, band, piece, panel, target, &[]) };
                }

                let table = row_table(workspace.row_table, window.len());
                table.fill(workspace.padding_row.as_ptr());
                let above = down.before.saturating_sub(window.start).min(window.len());
                let slots = (first_slot..self.ring_rows).chain(0..first_slot).take(needed.len());
                for (entry, slot) in table[above..].iter_mut().zip(slots) {
                    *entry = ring.wrapping_add(slot * self.row_bytes);
                }
                let output = (results.wrapping_add(channels.start * result_size), pixel_step);
                // SAFETY: the table has the padded rows, and no other task has these rows and channels.
                unsafe {
                    self.depthwise.run(
                        run.depthwise,
                        table,
                        self.pixel_bytes,
                        height,
                        channels,
                        output,
                        workspace.depthwise,
                    )
                };
            }

            let Some((layer, parameters)) = run.project else { continue };
            let band = layer.band(parameters, workspace.band, 0..height, 0, workspace.project);
            let step = layer.geometry.out_channels * element;
            for panel in &layer.layout.panels {
                let target = Target {
                    pixels: Walk::flat(
                        run.output.as_ptr().wrapping_add(pixel * step + panel.first_channel * element),
                        step,
                    ),
                    first_channel: panel.first_channel,
                    channels: panel.channels,
                    residual: run.residual.at(pixel),
                };
                // SAFETY: `run` checked the output's size, and no other task has these rows.
                unsafe { layer.multiply(parameters, band, 0..height, panel, target, &[]) };
            }
        }
    }

    /// Copies some channels of the image's rows to a ring, each input channel as often as it has outputs.
    ///
    /// # Safety
    /// `to` is the first pixel of that many consecutive rows of a ring.
    unsafe fn copy_rows(&self, image: &[u8], rows: Range<usize>, channels: &Range<usize>, to: *mut u8) {
        let Depthwise { family, geometry: Geometry { columns, in_channels, out_channels, .. }, stored, .. } =
            self.depthwise;
        let (element, multiplier) = (family.element_size(), out_channels / in_channels);
        let (step, flip) = (in_channels * element, stored.flip ^ family.word().flip());
        let from = &image[rows.start * columns.input * step..rows.end * columns.input * step];
        let mut to = Walk::lines(to, self.pixel_bytes, columns.input, self.row_bytes);
        let (start, len) = (channels.start * element, channels.len() * element);
        if multiplier == 1 && len.is_multiple_of(size_of::<f32>()) {
            // SAFETY: each pixel has `len` bytes from `start`, and a pixel of the ring has room for them.
            return dispatch!(family.isa(), |s| unsafe {
                copy_words(s, from[start..].as_ptr(), step, rows.len() * columns.input, len, flip, to, self.pixel_bytes)
            });
        }
        for from in from.chunks_exact(step) {
            // SAFETY: by the caller's word.
            let to = unsafe { std::slice::from_raw_parts_mut(to.advance(), self.pixel_bytes) };
            let (mut source, mut left) = (channels.start / multiplier, multiplier - channels.start % multiplier);
            for channel in 0..channels.len() {
                if family.word() == Word::Float {
                    to[channel * 4..][..4].copy_from_slice(&from[source * 4..][..4]);
                } else {
                    to[channel] = from[source] ^ flip;
                }
                (source, left) = if left == 1 { (source + 1, multiplier) } else { (source, left - 1) };
            }
            to[len..].fill(0);
        }
    }
}

/// Copies `len` bytes of each pixel, which are whole words of one panel. It flips bits of each byte, and fills up the
/// last vector if there is room.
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
    let (flip, size) = (s.splat_int(i32::from_ne_bytes([flip; 4])), S::LANES * size_of::<f32>());
    let (whole, rest) = (len / size * size, len % size / size_of::<f32>());
    let written = (room - whole).min(size) / size_of::<f32>();
    for _ in 0..pixels {
        let to = to.advance();
        // SAFETY: by the caller's word.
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

/// Sees the start of some scratch as `len` row addresses.
pub(super) fn row_table(scratch: &mut [u8], len: usize) -> &mut [*const u8] {
    let words: &mut [usize] = bytemuck::cast_slice_mut(&mut scratch[..len * size_of::<usize>()]);
    // SAFETY: any bits are a valid raw pointer, and it has the layout of `usize`.
    unsafe { std::slice::from_raw_parts_mut(words.as_mut_ptr().cast(), len) }
}
