//! Integer tiles for a CPU that has AVX2 and no dot product of bytes.
//!
//! | Arithmetic | Instructions for 32 products | Bits of a packed weight |
//! |---|--:|--:|
//! | [`Pairs`] | 4 | 16 |
//! | [`NarrowPairs`] | 4 | 8 |
//! | [`LimitedQuads`] | 3, and as many for each [`Excess`] | 8 |

use std::arch::x86_64::*;

use super::{UNSIGNED, full_tile};
use crate::kernels::dot::tile::{Sums, TileJob, products, starting_sums};
use crate::kernels::dot::{Arrangement, Dot, WORD, Word, enter_with};
use crate::kernels::simd::Avx2;
use crate::kernels::unroll::unroll;

/// Weights that one vector of a panel lacks, for one word of the input. [`crate::kernels::gemm::excess`] says why.
#[derive(Clone, Copy)]
pub(in crate::kernels) struct Excess {
    /// For each channel, its word as two pairs of bytes.
    pub pairs: [i16; Self::PAIRS],
    pub segment: u32,
    /// The word's number within its segment.
    pub word: u32,
}

impl Excess {
    pub const PAIRS: usize = size_of::<__m256>() / size_of::<i16>();
}

/// Two 16-bit numbers in each word.
pub(super) struct Pairs;

impl Dot for Pairs {
    type Simd = Avx2;
    const WORD: Word = Word::Pair;

    enter_with!("avx2,fma");

    #[inline(always)]
    unsafe fn dot(sums: __m256, activations: __m256, weights: __m256) -> __m256 {
        // SAFETY: the caller guarantees the instruction set, and the instructions touch no memory.
        unsafe {
            let products = _mm256_madd_epi16(_mm256_castps_si256(activations), _mm256_castps_si256(weights));
            _mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(sums), products))
        }
    }

    #[inline(always)]
    unsafe fn tile<const ROWS: usize, const VECTORS: usize>(
        job: &mut TileJob<'_>,
        inputs: [*mut u8; ROWS],
        pixels: usize,
    ) -> Sums<Self, ROWS, VECTORS> {
        // SAFETY: the caller guarantees the instruction set, and a job that is valid for these pixels.
        unsafe {
            let sums = starting_sums::<Self, ROWS, VECTORS>(job, pixels);
            if const { full_tile::is_full(ROWS, VECTORS) } {
                return full_tile::products::<ROWS, VECTORS, false>(job, inputs, sums);
            }
            products::<Self, ROWS, VECTORS>(job, inputs, sums)
        }
    }

    #[inline(always)]
    unsafe fn interleave(rows: [*const u8; 4], len: usize, words: *mut u8) {
        // SAFETY: the caller guarantees the instruction set and `len` bytes and words, which are whole steps of this
        // loop.
        unsafe {
            for at in (0..len).step_by(size_of::<__m128i>()) {
                let upper = _mm_loadu_si128(rows[0].add(at).cast());
                let lower = _mm_loadu_si128(rows[1].add(at).cast());
                let to = words.add(at * WORD).cast::<__m256i>();
                _mm256_storeu_si256(to, _mm256_cvtepi8_epi16(_mm_unpacklo_epi8(upper, lower)));
                _mm256_storeu_si256(to.add(1), _mm256_cvtepi8_epi16(_mm_unpackhi_epi8(upper, lower)));
            }
        }
    }
}

/// As [`Pairs`], with weights that stay bytes until they are loaded.
pub(super) struct NarrowPairs;

impl Dot for NarrowPairs {
    type Simd = Avx2;
    const WORD: Word = Word::Pair;
    const ARRANGEMENT: Arrangement = Arrangement::NarrowPairs;

    enter_with!("avx2,fma");

    #[inline(always)]
    unsafe fn dot(sums: __m256, activations: __m256, weights: __m256) -> __m256 {
        // SAFETY: the caller guarantees the instruction set.
        unsafe { Pairs::dot(sums, activations, weights) }
    }

    /// Each packed row meets two words of the input, or one at the end of a segment.
    #[inline(always)]
    unsafe fn tile<const ROWS: usize, const VECTORS: usize>(
        job: &mut TileJob<'_>,
        inputs: [*mut u8; ROWS],
        pixels: usize,
    ) -> Sums<Self, ROWS, VECTORS> {
        // SAFETY: the caller guarantees the instruction set and a valid job. So each word that is read lies within a
        // segment, and the panel has a row for every two.
        unsafe {
            let mut sums = starting_sums::<Self, ROWS, VECTORS>(job, pixels);
            if const { full_tile::is_full(ROWS, VECTORS) } {
                return full_tile::products::<ROWS, VECTORS, true>(job, inputs, sums);
            }
            let mut row = job.weights.cast::<[__m128i; 2]>();
            macro_rules! accumulate {
                ($half:literal, $at:expr) => {{
                    let mut weights = [_mm256_setzero_ps(); VECTORS];
                    unroll!(vector in 0..VECTORS, at most 5 => {
                        let bytes = _mm_loadu_si128(&raw const (*row.add(vector))[$half]);
                        weights[vector] = _mm256_castsi256_ps(_mm256_cvtepi8_epi16(bytes));
                    });
                    unroll!(pixel in 0..ROWS => {
                        let word = Self::broadcast(inputs[pixel].add($at).cast::<f32>().read_unaligned());
                        unroll!(vector in 0..VECTORS, at most 5 => {
                            sums[pixel][vector] = Self::dot(sums[pixel][vector], word, weights[vector]);
                        });
                    });
                }};
            }
            for &segment in job.segments {
                let mut at = segment;
                let end_of_whole_rows = segment + job.segment_bytes / (2 * WORD) * (2 * WORD);
                while at != end_of_whole_rows {
                    accumulate!(0, at);
                    accumulate!(1, at + WORD);
                    at += 2 * WORD;
                    row = row.add(VECTORS);
                }
                if !job.segment_bytes.is_multiple_of(2 * WORD) {
                    accumulate!(0, at);
                    row = row.add(VECTORS);
                }
            }
            sums
        }
    }
}

/// Four bytes in each word. `vpmaddubsw` adds two products in 16 bits, so the weights are limited to what fits there.
pub(super) struct LimitedQuads;

impl Dot for LimitedQuads {
    type Simd = Avx2;
    const WORD: Word = UNSIGNED;
    const ARRANGEMENT: Arrangement = Arrangement::LimitedWords;

    enter_with!("avx2,fma");

    #[inline(always)]
    unsafe fn dot(sums: __m256, activations: __m256, weights: __m256) -> __m256 {
        // SAFETY: the caller guarantees the instruction set, and the instructions touch no memory.
        unsafe {
            let pairs = _mm256_maddubs_epi16(_mm256_castps_si256(activations), _mm256_castps_si256(weights));
            Pairs::dot(sums, _mm256_castsi256_ps(pairs), _mm256_castsi256_ps(_mm256_set1_epi16(1)))
        }
    }

    #[inline(always)]
    unsafe fn tile<const ROWS: usize, const VECTORS: usize>(
        job: &mut TileJob<'_>,
        inputs: [*mut u8; ROWS],
        pixels: usize,
    ) -> Sums<Self, ROWS, VECTORS> {
        // SAFETY: the caller guarantees the instruction set and a valid job, whose excess names words of its segments.
        unsafe {
            let starts = starting_sums::<Self, ROWS, VECTORS>(job, pixels);
            let mut sums = products::<Self, ROWS, VECTORS>(job, inputs, starts);
            unroll!(vector in 0..VECTORS, at most 5 => for excess in job.excess.get_unchecked(vector) {
                let at = job.segments.get_unchecked(excess.segment as usize) + excess.word as usize * WORD;
                let weights = bytemuck::cast(excess.pairs);
                unroll!(pixel in 0..ROWS => {
                    let word = Self::broadcast(inputs[pixel].add(at).cast::<f32>().read_unaligned());
                    sums[pixel][vector] = Self::dot(sums[pixel][vector], word, weights);
                });
            });
            sums
        }
    }
}
