//! Products of quantised rows with 4-bit weights, which stay 4 bits wide and may have a scale for each block.
//!
//! A packed word has eight weights of a channel. A shift and a mask bring them, a word's worth at a time, to the tops of
//! its elements, which multiplies them by a power of two. After each *run* of words come the run's scales, and there
//! the integer sums become floats.

use super::tile::read_vectors;
use super::{Packed, Packer, WeightSource};
use crate::kernels::conv::{Buffers, Parameters, lines};
use crate::kernels::dot::{Dot, Family, Float, WORD, Word, unroll};
use crate::kernels::epilogue::{Epilogue, Residual, RowScale, Table, Target};
use crate::kernels::simd::{Simd, dispatch};
use crate::kernels::walk::Walk;
use crate::tensor::cast_mut;
use crate::threads::{Disjoint, Pool, part};

const NIBBLES: usize = 8;
const VECTORS: usize = 2;
const ROWS: usize = 4;
/// No sum of this many products overflows.
const LONGEST_RUN: usize = 256;
/// The rows that meet all the weights before the next ones do.
const BAND_ROWS: usize = 64;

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

pub(crate) struct Nibbles {
    family: Family,
    rows: usize,
    depth: usize,
    channels: usize,
    run_len: usize,
}

impl Nibbles {
    /// Whether blocks of this many weights fill their words.
    pub fn suits(block_len: usize) -> bool {
        block_len > 0 && block_len.is_multiple_of(NIBBLES)
    }

    /// `block_len` [`Self::suits`], and divides `depth`.
    pub fn new(family: Family, rows: usize, depth: usize, channels: usize, block_len: usize) -> Self {
        let mut lengths = (1..=LONGEST_RUN / NIBBLES).rev().map(|words| words * NIBBLES);
        let run_len = lengths.find(|&len| block_len.is_multiple_of(len)).unwrap_or(NIBBLES);
        Self { family, rows, depth, channels, run_len }
    }

    pub fn scratch_bytes(&self) -> usize {
        lines(self.rows.saturating_mul(self.row_bytes()))
    }

    /// The input is `i8`, with a scale for each row.
    pub fn run(&self, Parameters { weights, epilogue }: Parameters<'_>, buffers: Buffers<'_>, pool: &Pool) {
        let Self { family, rows, depth, channels, run_len } = *self;
        let Buffers { input, residual, scales, output, scratch } = buffers;
        assert!(input.len() == rows * depth && output.len() == rows * channels * WORD && scales.len() == rows);
        assert!(weights.words.len() == self.sizes().0);
        let (words, flip) = (&mut scratch[..rows * self.row_bytes()], family.word().flip());
        dispatch!(family.isa(), |_s| match family.word() {
            Word::Pair =>
                cast_mut::<i16>(words).iter_mut().zip(input).for_each(|(to, &from)| *to = (from as i8).into()),
            _ => words.iter_mut().zip(input).for_each(|(to, from)| *to = from ^ flip),
        });
        let (words, output, panels) = (&*words, Disjoint::new(output), channels.div_ceil(self.width()));
        let tasks = pool.tasks_for(family.cost((rows + 1).saturating_mul(depth * channels))).min(panels);
        pool.run(tasks, &|task, _| {
            for (band, scales) in scales.chunks(BAND_ROWS).enumerate() {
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
                        run_words: run_len / NIBBLES,
                        runs: depth / run_len,
                        weights: weights.words[panel * self.panel_words() * WORD..].as_ptr().cast(),
                        epilogue,
                        target,
                    };
                    // SAFETY: the sizes are checked above, and no other task has this panel.
                    unsafe {
                        (family.kernels.nibbles)(&mut job);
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

    fn row_bytes(&self) -> usize {
        self.depth * (WORD / self.family.word().depth())
    }

    /// The runs; then each channel's sum of real weights; then what the kernel adds for an input of zeros.
    fn panel_words(&self) -> usize {
        (self.depth / NIBBLES + self.depth / self.run_len + 2) * self.width()
    }

    fn pack_channel(&self, source: &dyn WeightSource, channel: usize, words: &mut [u32]) {
        let (word, order, width) = (self.family.word(), self.family.kernels.depthwise.order, self.width());
        let (mut values, mut at, mut total, mut extra) = ([0i16; LONGEST_RUN], channel % width, 0f64, 0f64);
        for start in (0..self.depth).step_by(self.run_len) {
            source.integers(channel, start, &mut values[..self.run_len]);
            let mut sums = [0i16; NIBBLES];
            for eight in values[..self.run_len].as_chunks::<NIBBLES>().0 {
                let places: [u32; NIBBLES] =
                    if word == Word::Pair { [12, 28, 8, 24, 4, 20, 0, 16] } else { [4, 12, 20, 28, 0, 8, 16, 24] };
                words[at] =
                    eight.iter().zip(places).fold(0, |word, (&value, place)| word | (value as u32 & 15) << place);
                sums.iter_mut().zip(eight).for_each(|(sum, value)| *sum += value);
                at += width;
            }
            let scale = source.scale(channel, start);
            words[at] = (scale / if word == Word::Pair { 4096.0 } else { 16.0 }).to_bits();
            at += width;
            let extras = sums.iter().enumerate().filter(|(element, _)| order.adds_extra(*element));
            total += f64::from(scale) * f64::from(sums.iter().sum::<i16>());
            extra += f64::from(scale) * f64::from(extras.map(|(_, sum)| sum).sum::<i16>());
        }
        words[at] = (total as f32).to_bits();
        words[at + width] = ((total * f64::from(word.operand(0)) + extra) as f32).to_bits();
    }
}

impl Packer for Nibbles {
    fn key(&self) -> [usize; 7] {
        let (word, order) = (self.family.word(), self.family.kernels.depthwise.order as usize);
        // No other layout has words this deep.
        [
            usize::MAX,
            word.depth() + usize::from(word.flip()),
            order,
            self.width(),
            self.depth,
            self.channels,
            self.run_len,
        ]
    }

    fn sizes(&self) -> (usize, usize) {
        (self.channels.div_ceil(self.width()).saturating_mul(self.panel_words() * WORD), 0)
    }

    fn pack(&self, source: &dyn WeightSource, packed: &mut Packed, pool: &Pool) {
        let (width, panel_words) = (self.width(), self.panel_words());
        pool.for_rows(packed.words.values_mut::<u32>(), panel_words, width * self.depth, &|first, panels| {
            for (panel, words) in (first..).zip(panels.chunks_exact_mut(panel_words)) {
                let channels = panel * width..((panel + 1) * width).min(self.channels);
                channels.clone().for_each(|channel| self.pack_channel(source, channel, words));
                source.done_with(channels);
                let run_words = self.run_len / NIBBLES * width;
                for run in words[..panel_words - 2 * width].chunks_exact_mut(run_words + width) {
                    self.family.kernels.depthwise.order.apply(bytemuck::cast_slice_mut(&mut run[..run_words]), width);
                }
            }
        });
    }
}

/// A [`Kernel`], for an integer `D`.
pub(in crate::kernels) unsafe fn multiply<D: Dot>(job: &mut Job<'_>) {
    if D::INTEGER {
        // SAFETY: the same contract.
        unsafe {
            D::enter(
                #[inline(always)]
                move || {
                    let (tiles, rest) = job.scales.as_chunks::<ROWS>();
                    for scales in tiles {
                        tile::<D, ROWS>(job, scales);
                    }
                    for &scale in rest {
                        tile::<D, 1>(job, &[scale]);
                    }
                },
            );
        }
    }
}

/// Computes the job's next rows.
#[inline(always)]
unsafe fn tile<D: Dot, const ROWS: usize>(job: &mut Job<'_>, scales: &[RowScale; ROWS]) {
    let (lanes, planes) = (D::Simd::LANES, NIBBLES / D::WORD.depth());
    let row_bytes = job.runs * job.run_words * planes * WORD;
    // SAFETY: the contract of `Kernel`.
    unsafe {
        let s = D::simd();
        let tops = s.splat_int(if D::WORD == Word::Pair { 0xf000_f000u32 } else { 0xf0f0_f0f0 } as i32);
        let (mut weights, mut input, mut totals) = (job.weights, job.input, [[s.splat(0.0); VECTORS]; ROWS]);
        for _ in 0..job.runs {
            let mut sums = [[s.splat(0.0); VECTORS]; ROWS];
            for _ in 0..job.run_words {
                let packed = read_vectors::<D, VECTORS>(&mut weights);
                unroll!(plane in 0..NIBBLES / D::WORD.depth(), at most 5 => {
                    let mut plain = packed;
                    unroll!(vector in 0..VECTORS, at most 5 => {
                        plain[vector] = s.with_bits(s.and(s.shift_left(s.to_bits(packed[vector]), 4 * plane as u32), tops));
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
