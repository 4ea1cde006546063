//! Products of quantised rows with weights that stay narrower than the kernels' elements, to save memory traffic.
//!
//! A packed word has eight 4-bit weights of a channel, or four bytes where the CPU multiplies only 16-bit integers. A
//! shift and a mask bring them, a word's worth at a time, to the tops of its elements, which multiplies them by a power
//! of two. After each *run* of words come the run's scales, and there the integer sums become floats. So the weights
//! may have a scale for each block.

use super::tile::read_vectors;
use super::{Packed, Packer, WeightSource};
use crate::kernels::conv::{Buffers, Parameters, lines};
use crate::kernels::dot::{Dot, Family, Float, WORD, Word, unroll};
use crate::kernels::epilogue::{Epilogue, Residual, RowScale, Table, Target};
use crate::kernels::simd::{Simd, dispatch};
use crate::kernels::walk::Walk;
use crate::tensor::cast_mut;
use crate::threads::{Disjoint, Pool, part};

/// A run is a multiple of this many weights, which fill whole words.
const UNIT: usize = 8;
const VECTORS: usize = 2;
const ROWS: usize = 4;
/// No sum of this many products overflows.
const LONGEST_RUN: usize = 256;
/// The rows that meet all the weights before the next ones do.
const BAND_ROWS: usize = 64;
/// Up to this many rows, fetching widened bytes costs more than widening them.
const FEW_ROWS: usize = 2;

/// One panel applied to some rows.
pub(in crate::kernels) struct Job<'a> {
    input: *const u8,
    scales: &'a [RowScale],
    /// In packed words of one channel.
    run_words: usize,
    runs: usize,
    weights: *const f32,
    epilogue: &'a Epilogue,
    target: Target,
}

/// # Safety
/// The CPU has the instructions, and the job is valid for as many rows as it has scales.
pub(in crate::kernels) type Kernel = unsafe fn(&mut Job<'_>);

pub(crate) struct Compact {
    family: Family,
    bits: usize,
    rows: usize,
    depth: usize,
    channels: usize,
    run_len: usize,
}

impl Compact {
    /// Whether this is the way to multiply `rows` by signed weights of `bits`, of which `block_len` share a scale.
    pub fn suits(family: Family, rows: usize, bits: usize, block_len: usize) -> bool {
        let pays = bits <= 4 || (bits == 8 && family.word() == Word::Pair && rows <= FEW_ROWS);
        pays && block_len > 0 && block_len.is_multiple_of(UNIT)
    }

    /// For a layer that it [`Self::suits`], whose blocks divide `depth`.
    pub fn new(family: Family, [rows, depth, channels]: [usize; 3], bits: usize, block_len: usize) -> Self {
        let mut lengths = (1..=LONGEST_RUN / UNIT).rev().map(|units| units * UNIT);
        let run_len = lengths.find(|&len| block_len.is_multiple_of(len)).unwrap_or(UNIT);
        Self { family, bits: bits.max(4), rows, depth, channels, run_len }
    }

    pub fn scratch_bytes(&self) -> usize {
        lines(self.rows.saturating_mul(self.row_bytes()))
    }

    /// The input is `i8`, with a scale for each row.
    pub fn run(&self, Parameters { weights, epilogue }: Parameters<'_>, buffers: Buffers<'_>, pool: &Pool) {
        let Self { family, bits, rows, depth, channels, run_len } = *self;
        let Buffers { input, residual, scales, output, scratch, stop } = buffers;
        assert!(input.len() == rows * depth && output.len() == rows * channels * WORD && scales.len() == rows);
        assert!(weights.words.len() == self.sizes().0 && epilogue.suits(Word::Float, channels));
        let (words, flip) = (&mut scratch[..rows * self.row_bytes()], family.word().flip());
        dispatch!(family.isa(), |_s| match family.word() {
            Word::Pair =>
                cast_mut::<i16>(words).iter_mut().zip(input).for_each(|(to, &from)| *to = (from as i8).into()),
            _ => words.iter_mut().zip(input).for_each(|(to, from)| *to = from ^ flip),
        });
        let (words, output, panels) = (&*words, Disjoint::new(output), channels.div_ceil(self.width()));
        let tasks = pool.tasks_for(family.cost((rows + 1).saturating_mul(depth * channels))).min(panels);
        pool.run(tasks, &|task, _| {
            for (band, scales) in scales.chunks(BAND_ROWS).enumerate().take_while(|_| !stop.is_due()) {
                for panel in part(panels, tasks, task) {
                    let (row, first_channel) = (band * BAND_ROWS, panel * self.width());
                    let start = output.as_ptr().wrapping_add((row * channels + first_channel) * WORD);
                    let target = Target {
                        pixels: Walk::flat(start, channels * WORD),
                        first_channel,
                        channels: (channels - first_channel).min(self.width()),
                        residual: Residual { start: residual.as_ptr(), channels: residual.len() / rows }.skip(row),
                    };
                    let mut job = Job {
                        input: words[row * self.row_bytes()..].as_ptr(),
                        scales,
                        run_words: self.words(run_len),
                        runs: depth / run_len,
                        weights: weights.words[panel * self.panel_words() * WORD..].as_ptr().cast(),
                        epilogue,
                        target,
                    };
                    // SAFETY: the sizes are checked above, and no other task has this panel.
                    unsafe {
                        family.kernels.compact[usize::from(bits == 8)](&mut job);
                        if epilogue.has_second_pass() {
                            epilogue.second_pass(family.isa(), target, scales.len(), &[]);
                        }
                    }
                }
            }
        });
    }

    /// The channels in a panel.
    fn width(&self) -> usize {
        VECTORS * self.family.lanes()
    }

    /// The words that hold this many weights.
    fn words(&self, weights: usize) -> usize {
        weights / (32 / self.bits)
    }

    fn row_bytes(&self) -> usize {
        self.depth * (WORD / self.family.word().depth())
    }

    /// The runs; then each channel's sum of real weights; then what the kernel adds for an input of zeros.
    fn panel_words(&self) -> usize {
        (self.words(self.depth) + self.depth / self.run_len + 2) * self.width()
    }

    fn pack_channel<const PER_WORD: usize>(&self, source: &dyn WeightSource, channel: usize, words: &mut [u32]) {
        let (word, order, width) = (self.family.word(), self.family.kernels.depthwise.order, self.width());
        let (bits, element_bits) = (32 / PER_WORD, 32 / word.depth());
        let places: [usize; PER_WORD] =
            std::array::from_fn(|at| (at % word.depth() + 1) * element_bits - (at / word.depth() + 1) * bits);
        let (mut values, mut at, mut total, mut extra) = ([0i16; LONGEST_RUN], channel % width, 0f64, 0f64);
        for start in (0..self.depth).step_by(self.run_len) {
            source.integers(channel, start, &mut values[..self.run_len]);
            let mut sums = [0i16; PER_WORD];
            for weights in values[..self.run_len].as_chunks::<PER_WORD>().0 {
                let fields = weights.iter().zip(places).map(|(&value, place)| (value as u32 % (1 << bits)) << place);
                words[at] = fields.fold(0, |word, field| word | field);
                sums.iter_mut().zip(weights).for_each(|(sum, value)| *sum += value);
                at += width;
            }
            let scale = source.scale(channel, start);
            words[at] = (scale / (1 << (element_bits - bits)) as f32).to_bits();
            at += width;
            let extras = sums.iter().enumerate().filter(|(element, _)| order.adds_extra(*element));
            total += f64::from(scale) * f64::from(sums.iter().sum::<i16>());
            extra += f64::from(scale) * f64::from(extras.map(|(_, sum)| sum).sum::<i16>());
        }
        words[at] = (total as f32).to_bits();
        words[at + width] = ((total * f64::from(word.operand(0)) + extra) as f32).to_bits();
    }
}

impl Packer for Compact {
    fn key(&self) -> [usize; 8] {
        let (word, order) = (self.family.word(), self.family.kernels.depthwise.order as usize);
        let word = word.depth() + usize::from(word.flip());
        // No other layout has words this deep.
        [usize::MAX - self.bits, word, order, self.width(), self.depth, self.channels, self.run_len, 0]
    }

    fn sizes(&self) -> (usize, usize) {
        (self.channels.div_ceil(self.width()).saturating_mul(self.panel_words() * WORD), 0)
    }

    fn pack(&self, source: &dyn WeightSource, packed: &mut Packed, pool: &Pool) {
        let (width, panel_words) = (self.width(), self.panel_words());
        let pack_channel = if self.bits == 4 { Self::pack_channel::<8> } else { Self::pack_channel::<4> };
        pool.for_rows(packed.words.values_mut::<u32>(), panel_words, width * self.depth, &|first, panels| {
            for (panel, words) in (first..).zip(panels.chunks_exact_mut(panel_words)) {
                let channels = panel * width..((panel + 1) * width).min(self.channels);
                channels.clone().for_each(|channel| pack_channel(self, source, channel, words));
                source.done_with(channels);
                let run_words = self.words(self.run_len) * width;
                for run in words[..panel_words - 2 * width].chunks_exact_mut(run_words + width) {
                    self.family.kernels.depthwise.order.apply(bytemuck::cast_slice_mut(&mut run[..run_words]), width);
                }
            }
        });
    }
}

/// A [`Kernel`], for an integer `D` whose elements are wider than `BITS`.
pub(in crate::kernels) unsafe fn multiply<D: Dot, const BITS: usize>(job: &mut Job<'_>) {
    if const { D::INTEGER && BITS * D::WORD.depth() < 32 } {
        // SAFETY: the same contract.
        unsafe {
            D::enter(
                #[inline(always)]
                move || {
                    let (tiles, rest) = job.scales.as_chunks::<ROWS>();
                    for scales in tiles {
                        tile::<D, ROWS, BITS>(job, scales);
                    }
                    for &scale in rest {
                        tile::<D, 1, BITS>(job, &[scale]);
                    }
                },
            );
        }
    }
}

/// Computes the job's next rows.
#[inline(always)]
unsafe fn tile<D: Dot, const ROWS: usize, const BITS: usize>(job: &mut Job<'_>, scales: &[RowScale; ROWS]) {
    let (lanes, planes) = (D::Simd::LANES, 32 / BITS / D::WORD.depth());
    let row_bytes = job.runs * job.run_words * planes * WORD;
    // SAFETY: the contract of `Kernel`.
    unsafe {
        let s = D::simd();
        let tops = s.splat_int(match (D::WORD, BITS) {
            (Word::Pair, 8) => 0xff00_ff00u32,
            (Word::Pair, _) => 0xf000_f000,
            _ => 0xf0f0_f0f0,
        } as i32);
        let (mut weights, mut input, mut totals) = (job.weights, job.input, [[s.splat(0.0); VECTORS]; ROWS]);
        for _ in 0..job.runs {
            let mut sums = [[s.splat(0.0); VECTORS]; ROWS];
            for _ in 0..job.run_words {
                let packed = read_vectors::<D, VECTORS>(&mut weights);
                unroll!(plane in 0..32 / BITS / D::WORD.depth(), at most 5 => {
                    let mut plain = packed;
                    unroll!(vector in 0..VECTORS, at most 5 => {
                        plain[vector] = s.with_bits(s.and(s.shift_left(s.to_bits(packed[vector]), (BITS * plane) as u32), tops));
                    });
                    unroll!(row in 0..ROWS, at most 5 => {
                        let word = D::broadcast(input.add(row * row_bytes + plane * WORD).cast::<f32>().read_unaligned());
                        unroll!(vector in 0..VECTORS, at most 5 => sums[row][vector] = D::dot(sums[row][vector], word, plain[vector]));
                    });
                });
                input = input.add(planes * WORD);
            }
            let scales = read_vectors::<D, VECTORS>(&mut weights);
            unroll!(row in 0..ROWS, at most 5 => unroll!(vector in 0..VECTORS, at most 5 => {
                totals[row][vector] = s.mul_add(s.to_float(s.to_bits(sums[row][vector])), scales[vector], totals[row][vector]);
            }));
        }
        let (weight_sums, excess) =
            (read_vectors::<D, VECTORS>(&mut weights), read_vectors::<D, VECTORS>(&mut weights));
        for vector in 0..job.target.channels.div_ceil(lanes) {
            let (first_channel, mut results) = (job.target.first_channel + vector * lanes, [[s.splat(0.0)]; ROWS]);
            let bias = s.read(job.epilogue.table(Table::Start, first_channel), lanes);
            unroll!(row in 0..ROWS, at most 5 => {
                let offset = s.mul_add(weight_sums[vector], s.splat(scales[row].zero_point as f32), excess[vector]);
                results[row][0] = s.mul_add(s.sub(totals[row][vector], offset), s.splat(scales[row].scale), bias);
            });
            let (pixels, channels) =
                (job.target.pixels.offset(vector * lanes * WORD), job.target.channels - vector * lanes);
            let mut target = Target { pixels, first_channel, channels: channels.min(lanes), ..job.target };
            job.epilogue.write_tile::<Float<D::Simd>, ROWS, 1>(results, ROWS, &mut target);
        }
        job.target.pixels.take::<ROWS>(ROWS);
        (job.target.residual, job.input) = (job.target.residual.skip(ROWS), job.input.add(ROWS * row_bytes));
    }
}
