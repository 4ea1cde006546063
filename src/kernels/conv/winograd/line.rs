//! Float convolution along one axis, as in models of speech, with about half the multiplications.
//!
//! A patch takes eight inputs, a dilation apart, to eight points. A filter of three, four or five taps then gives six,
//! five or four outputs. A longer filter is cut into *sections* that start four taps apart, so that each section meets
//! the points of a later patch, and one product at each point sums them all.

use super::BATCH_BYTES;
use crate::error::Result;
use crate::kernels::Isa;
use crate::kernels::cache::{staggered_stride, whole_cache_lines};
use crate::kernels::conv::{Buffers, Geometry, Parameters, SharedResidual};
use crate::kernels::dot::{Family, WORD};
use crate::kernels::epilogue::{Activation, Epilogue, Finish, Residual, Table, Target};
use crate::kernels::gemm::{Input, Packed, Packer, PackerKind, Packing, PackingKey, Panels, WHOLE_TILES, WeightMatrix};
use crate::kernels::simd::{Simd, dispatch};
use crate::kernels::unroll::unroll;
use crate::kernels::walk::Walk;
use crate::tensor::{cast, cast_mut, try_collect};
use crate::threads::{Disjoint, Pool};

/// Where the transforms evaluate. The last point is at infinity.
const FINITE_POINTS: [f32; POINTS - 1] = [0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5];
const POINTS: usize = 8;
const FEWEST_TAPS: usize = 3;
const MOST_SECTION_TAPS: usize = 5;
const MOST_OUTPUTS: usize = POINTS + 1 - FEWEST_TAPS;
/// With fewer channels than this, the transforms cost more than they save.
const FEWEST_CHANNELS: usize = 32;
/// With fewer patches than this, fetching the larger weights does.
const FEWEST_PATCHES: usize = 32;

/// A layer's images as independent lines of pixels.
#[derive(Clone, Copy)]
struct Lines {
    count: usize,
    /// The pixels in a line, before and after the layer.
    input: usize,
    output: usize,
    padding_before: usize,
    taps: usize,
    dilation: usize,
}

impl Lines {
    fn of(Geometry { batch, rows, columns, .. }: Geometry) -> Option<Self> {
        // The rows of an image make one line, in which a column's taps lie a row apart.
        let (count, axis, width) = match () {
            () if columns.is_identity() => (batch, rows, columns.input),
            () if rows.is_identity() => (batch * rows.input, columns, 1),
            () => return None,
        };
        Some(Self {
            count,
            input: axis.input * width,
            output: axis.output * width,
            padding_before: axis.before.checked_mul(width)?,
            taps: axis.kernel,
            dilation: axis.dilation.checked_mul(width)?,
        })
        .filter(|lines| axis.stride == 1 && lines.taps >= FEWEST_TAPS && lines.dilation <= lines.output)
    }

    fn section_taps(self) -> usize {
        self.taps.min(MOST_SECTION_TAPS)
    }

    /// Those of a patch.
    fn outputs(self) -> usize {
        POINTS + 1 - self.section_taps()
    }

    fn sections(self) -> usize {
        1 + (self.taps - self.section_taps()).div_ceil(self.outputs())
    }

    /// In a line. Patches come in sets of one for each step of the dilation, whose pixels interleave.
    fn patches(self) -> usize {
        self.output.div_ceil(self.outputs() * self.dilation) * self.dilation
    }

    /// A patch's first output in its line, which is also its first input in the padded line.
    #[inline]
    fn first_pixel(self, patch: usize) -> usize {
        patch / self.dilation * self.outputs() * self.dilation + patch % self.dilation
    }
}

pub(crate) struct LineWinograd {
    lines: Lines,
    in_channels: usize,
    /// Of the product at one point, with a segment for each section.
    packing: Packing,
    /// Leaves those products as they are.
    plain: Epilogue,
    /// The most patches that are computed together.
    batch_len: usize,
    /// For each section, the bytes from a patch's point to the one that the section meets.
    segments: Vec<usize>,
    /// The floats that a patch takes at one point, before and after the product: whole vectors.
    widths: [usize; 2],
}

impl LineWinograd {
    /// `None` if the direct method suits the layer better.
    pub fn new(isa: Isa, geometry: Geometry, pool: &Pool) -> Result<Option<Self>> {
        let Geometry { in_channels, out_channels, groups, .. } = geometry;
        let is_wide = groups == 1 && in_channels.min(out_channels) >= FEWEST_CHANNELS;
        let Some(lines) = Lines::of(geometry).filter(|lines| is_wide && lines.count > 0) else { return Ok(None) };
        let patches = lines.patches();
        let products = patches.saturating_mul(POINTS * lines.sections());
        let saves_a_third = products <= lines.output.saturating_mul(lines.taps) / 3 * 2;
        if patches < FEWEST_PATCHES || !saves_a_third {
            return Ok(None);
        }

        let family = Family::float(isa);
        let widths = [in_channels, out_channels].map(|channels| channels.next_multiple_of(family.lanes()));
        // The other half of the room is for the weights and the tensors.
        let patches_in_cache = BATCH_BYTES / 2 / WORD / POINTS / (widths[0] + widths[1]);
        let fewest_batches = (patches / patches_in_cache.max(2 * WHOLE_TILES)).max(1);
        let batches = fewest_batches.next_multiple_of(pool.threads().div_ceil(lines.count));
        let batch_len = patches.div_ceil(batches);
        let section_bytes = lines.dilation.min(batch_len) * widths[0] * WORD;
        Ok(Some(Self {
            lines,
            in_channels,
            packing: Packing::new(family, out_channels, 1, lines.sections(), in_channels)?,
            plain: Epilogue::new(Finish::Float(Activation::NONE), out_channels)?,
            batch_len,
            segments: try_collect((0..lines.sections()).map(|section| section * section_bytes))?,
            widths,
        }))
    }

    pub fn scratch_bytes(&self, pool: &Pool) -> usize {
        let [before, after] = self.point_steps();
        (before + after).saturating_mul(POINTS * WORD * pool.threads())
    }

    pub fn run(&self, Parameters { weights, epilogue }: Parameters<'_>, buffers: Buffers<'_>, pool: &Pool) {
        let Buffers { input, residual, output, scratch, stop, .. } = buffers;
        let lines = self.lines;
        let out_channels = self.packing.channels;
        let line_len = lines.input * self.in_channels;
        let input: &[f32] = cast(input);
        let pixels = lines.count * lines.output;
        assert!(input.len() == lines.count * line_len && output.len() == pixels * out_channels * WORD);
        assert!(weights.words.len() == self.packed_bytes() && epilogue.suits(false, false, out_channels));
        let output = Disjoint::new(output);
        let residual = SharedResidual::new(residual, pixels, WORD);
        let isa = self.packing.family.isa();
        let [before, after] = self.point_steps();
        let batches = lines.patches().div_ceil(self.batch_len);
        pool.run_with(lines.count * batches, scratch, &|task, scratch| {
            if stop.is_due() {
                return;
            }
            let line = task / batches;
            let first = task % batches * self.batch_len;
            let count = self.batch_len.min(lines.patches() - first);
            let (spread, products) = cast_mut(scratch)[..POINTS * (before + after)].split_at_mut(POINTS * before);
            dispatch!(isa, |s| self.spread(s, &input[line * line_len..][..line_len], first, spread));
            self.multiply(weights, spread, count, products);
            for slot in 0..count {
                let in_line = lines.first_pixel(first + slot);
                let outputs = lines.output.saturating_sub(in_line).div_ceil(lines.dilation).min(lines.outputs());
                if outputs == 0 {
                    continue;
                }
                let pixel = line * lines.output + in_line;
                let start = output.as_ptr().wrapping_add(pixel * out_channels * WORD);
                let added = residual.at(pixel);
                let target = Target {
                    pixels: Walk::flat(start, lines.dilation * out_channels * WORD),
                    first_channel: 0,
                    channels: out_channels,
                    residual: Residual { step: lines.dilation * added.step, ..added },
                };
                let points = products[slot * self.widths[1]..].as_ptr();
                // SAFETY: `multiply` wrote this slot at every point. The output's size is asserted above, `outputs` is
                // cut to the line, and no other patch has these pixels.
                unsafe {
                    dispatch!(isa, |s| self.gather(s, points, after, epilogue, outputs, target));
                    if epilogue.has_second_pass() {
                        epilogue.second_pass(isa, target, outputs, &[]);
                    }
                }
            }
        });
    }

    fn point_bytes(&self) -> usize {
        whole_cache_lines(self.packing.packed_bytes())
    }

    /// The patches that a batch reads. Sections share most of them, unless the dilation is longer than a batch.
    fn slots(&self) -> usize {
        self.batch_len + (self.segments.len() - 1) * self.lines.dilation.min(self.batch_len)
    }

    /// The floats from one point to the next, before and after the product.
    fn point_steps(&self) -> [usize; 2] {
        [self.slots() * self.widths[0], self.batch_len * self.widths[1]].map(staggered_stride)
    }

    /// Transforms what the batch from patch `first` reads of a line.
    #[inline(always)]
    fn spread<S: Simd>(&self, s: S, line: &[f32], first: usize, spread: &mut [f32]) {
        let Self { lines, in_channels, batch_len, .. } = *self;
        let [step, _] = self.point_steps();
        assert!(line.len() == lines.input * in_channels && spread.len() == POINTS * step);
        let section_step = lines.dilation.max(batch_len);
        for slot in 0..self.slots() {
            let padded = lines.first_pixel(first + slot / batch_len * section_step + slot % batch_len);
            let pixels: [usize; POINTS] =
                std::array::from_fn(|tap| (padded + tap * lines.dilation).wrapping_sub(lines.padding_before));
            for channel in (0..in_channels).step_by(S::LANES) {
                let count = (in_channels - channel).min(S::LANES);
                let mut values = [s.splat(0.0); POINTS];
                // SAFETY: each pixel that is read lies on the line, and `count` keeps to its channels. `point_steps`
                // leaves whole vectors for each slot, and the assertion above covers both slices.
                unsafe {
                    unroll!(tap in 0..POINTS => if pixels[tap] < lines.input {
                        values[tap] = s.read(line.as_ptr().add(pixels[tap] * in_channels + channel), count);
                    });
                    let points = input_transform(s, values);
                    let to = spread.as_mut_ptr().add(slot * self.widths[0] + channel);
                    unroll!(point in 0..POINTS => s.write(to.add(point * step), S::LANES, points[point]));
                }
            }
        }
    }

    /// Makes the products of a batch's first `count` patches.
    fn multiply(&self, weights: &Packed, spread: &[f32], count: usize, products: &mut [f32]) {
        let [before, after] = self.point_steps();
        let operands = spread.chunks_exact(before).zip(weights.words.chunks_exact(self.point_bytes()));
        for ((spread, weights), products) in operands.zip(products.chunks_exact_mut(after)) {
            let input = Input { segments: &self.segments, ..Input::rows(spread.as_ptr(), self.widths[0], count) };
            for panel in &self.packing.panels {
                let target = Target {
                    pixels: Walk::flat(products[panel.first_channel..].as_mut_ptr().cast(), self.widths[1] * WORD),
                    first_channel: panel.first_channel,
                    channels: panel.vectors * self.packing.family.lanes(),
                    residual: Residual::NONE,
                };
                // SAFETY: the weights are a whole point's. `point_steps` leaves a slot for each patch and section on
                // both sides, and `widths` makes each slot whole vectors.
                unsafe { self.packing.multiply(Panels::new(weights), panel, input, &self.plain, target) };
            }
        }
    }

    /// Transforms a patch's products, at points that are `step` apart, to its first `outputs`.
    ///
    /// # Safety
    /// Each point has whole vectors of the channels, and `target` is valid for `outputs`.
    #[inline(always)]
    unsafe fn gather<S: Simd>(
        &self,
        s: S,
        from: *const f32,
        step: usize,
        epilogue: &Epilogue,
        outputs: usize,
        target: Target,
    ) {
        for channel in (0..target.channels).step_by(S::LANES) {
            let mut part = Target {
                pixels: target.pixels.offset(channel * WORD),
                first_channel: channel,
                channels: (target.channels - channel).min(S::LANES),
                residual: target.residual,
            };
            // SAFETY: the caller guarantees the points and the target, of which this is a part. `Epilogue::new` pads the
            // bias to whole vectors.
            unsafe {
                let mut points = [s.splat(0.0); POINTS];
                unroll!(point in 0..POINTS => points[point] = s.read(from.add(point * step + channel), S::LANES));
                let bias = s.read(epilogue.table(Table::Start, channel), S::LANES);
                epilogue.write_floats(s, output_transform(s, points, bias, self.lines.outputs()), outputs, &mut part);
            }
        }
    }
}

/// For each point, the factors are those of the polynomial whose roots are the other finite points.
#[inline(always)]
fn input_transform<S: Simd>(s: S, d: [S::F; POINTS]) -> [S::F; POINTS] {
    let mut points = d;
    points[0] = s.mul_add(s.sub(d[2], d[4]), s.splat(5.25), s.sub(d[6], d[0]));
    points[POINTS - 1] = s.mul_add(s.sub(d[3], d[5]), s.splat(5.25), s.sub(d[7], d[1]));
    unroll!(pair in 0..3, at most 5 => {
        let [low, middle] = [[1.0, -4.25], [0.25, -1.25], [4.0, -5.0]][pair];
        let even = s.mul_add(d[2], s.splat(low), s.mul_add(d[4], s.splat(middle), d[6]));
        let odd = s.mul_add(d[1], s.splat(low), s.mul_add(d[3], s.splat(middle), d[5]));
        for point in [2 * pair + 1, 2 * pair + 2] {
            points[point] = s.mul_add(odd, s.splat(FINITE_POINTS[point]), even);
        }
    });
    points
}

/// Output `n` weighs each finite point by its `n`th power, and the last of `outputs` takes infinity too.
#[inline(always)]
fn output_transform<S: Simd>(s: S, m: [S::F; POINTS], bias: S::F, outputs: usize) -> [[S::F; 1]; MOST_OUTPUTS] {
    let even = [s.add(s.add(m[1], m[2]), bias), s.add(m[3], m[4]), s.add(m[5], m[6])];
    let odd = [s.add(s.sub(m[1], m[2]), bias), s.sub(m[3], m[4]), s.sub(m[5], m[6])];
    let mut results = [[bias]; MOST_OUTPUTS];
    unroll!(output in 0..MOST_OUTPUTS => {
        let [at_one, at_two, at_half] = if output.is_multiple_of(2) { even } else { odd };
        let power = (1 << output) as f32;
        let sum = s.mul_add(at_half, s.splat(1.0 / power), s.mul_add(at_two, s.splat(power), at_one));
        results[output][0] = match output {
            0 => s.add(sum, m[0]),
            _ if output + 1 == outputs => s.add(sum, m[POINTS - 1]),
            _ => sum,
        };
    });
    results
}

/// The transformed filters at one point, with the input channels of one section after another.
struct FiltersAt<'a> {
    point: usize,
    filters: &'a dyn WeightMatrix,
    lines: Lines,
    in_channels: usize,
}

impl FiltersAt<'_> {
    /// What a section's tap counts for.
    fn factor(&self, tap: usize) -> f32 {
        let Some(&at) = FINITE_POINTS.get(self.point) else {
            return f32::from(tap + 1 == self.lines.section_taps());
        };
        let distances = FINITE_POINTS.iter().filter(|&&other| other != at).map(|other| at - other);
        at.powi(tap as i32) / distances.product::<f32>()
    }
}

impl WeightMatrix for FiltersAt<'_> {
    fn floats(&self, row: usize, mut start: usize, mut values: &mut [f32]) {
        const CHUNK: usize = 256;
        let mut weights = [0.0; CHUNK];
        values.fill(0.0);
        while !values.is_empty() {
            let first_tap = start / self.in_channels * self.lines.outputs();
            let channel = start % self.in_channels;
            let len = values.len().min(self.in_channels - channel).min(CHUNK);
            let (part, rest) = values.split_at_mut(len);
            // A section's first tap is the last of the one before.
            let own_taps = usize::from(first_tap > 0)..self.lines.section_taps().min(self.lines.taps - first_tap);
            for tap in own_taps {
                let factor = self.factor(tap);
                self.filters.floats(row, (first_tap + tap) * self.in_channels + channel, &mut weights[..len]);
                part.iter_mut().zip(&weights).for_each(|(sum, weight)| *sum += factor * weight);
            }
            start += len;
            values = rest;
        }
    }

    fn integers(&self, _: usize, _: usize, _: &mut [i16]) {
        unreachable!("only floats are transformed along one axis");
    }
}

impl Packer for LineWinograd {
    fn key(&self) -> PackingKey {
        let mut key = self.packing.key_as(PackerKind::LineWinograd);
        key.push(self.lines.taps as u64);
        key
    }

    fn packed_bytes(&self) -> usize {
        self.point_bytes().saturating_mul(POINTS)
    }

    fn pack(&self, filters: &dyn WeightMatrix, packed: &mut Packed, pool: &Pool) {
        for (point, words) in packed.words.chunks_exact_mut(self.point_bytes()).enumerate() {
            let transformed = FiltersAt { point, filters, lines: self.lines, in_channels: self.in_channels };
            self.packing.pack_words(&transformed, words, &mut [], pool);
        }
    }
}
