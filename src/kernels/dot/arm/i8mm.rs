//! Bytes on `smmla`, which multiplies two words of two pixels by two words of two channels.

use std::arch::aarch64::*;
use std::arch::asm;

use bytemuck::cast;

use super::*;
use crate::kernels::dot::Arrangement;

/// Each vector of sums is a square of two pixels by two channels.
pub(super) struct Squares;

impl Dot for Squares {
    type Simd = Baseline;
    const WORD: Word = Word::Quad { flip: 0 };
    const ARRANGEMENT: Arrangement = Arrangement::WordPairs;

    enter_with!("i8mm");

    /// `activations` has two pixels and `weights` two channels. The sums are the first pixel's, then the second's.
    #[inline(always)]
    unsafe fn dot(mut sums: V, activations: V, weights: V) -> V {
        // SAFETY: the caller guarantees the instruction set, and the instruction touches only registers.
        unsafe {
            asm!(
                ".arch_extension i8mm",
                "smmla {0:v}.4s, {1:v}.16b, {2:v}.16b",
                inout(vreg) sums,
                in(vreg) activations,
                in(vreg) weights,
                options(pure, nomem, nostack, preserves_flags)
            );
        }
        sums
    }

    #[inline(always)]
    unsafe fn tile<const ROWS: usize, const VECTORS: usize>(
        job: &mut TileJob<'_>,
        inputs: [*mut u8; ROWS],
        pixels: usize,
    ) -> Sums<Self, ROWS, VECTORS> {
        // A last row on its own is paired with itself.
        let partner = |row: usize| (row + 1).min(ROWS - 1);
        // SAFETY: the caller guarantees the instruction set and a valid job. Only words that a segment has are read,
        // and `Arrangement::WordPairs` pads each segment of the panel with zeros to whole pairs.
        unsafe {
            let s = Baseline {};
            let start = read_vectors::<Self, VECTORS>(&mut Self::start(job.epilogue, job.target.first_channel));
            let mut squares = [start.map(|start| zip_pairs(start, start)); ROWS];
            if let Some(terms) = job.take_terms::<ROWS>(pixels) {
                unroll!(pair in 0..ROWS.div_ceil(2), at most 5 => {
                    let terms = [2 * pair, 2 * pair, partner(2 * pair), partner(2 * pair)].map(|row| terms[row]);
                    unroll!(square in 0..2 * VECTORS => {
                        let sums = &mut squares[pair][square / 2][square % 2];
                        *sums = s.with_bits(s.sub_int(s.to_bits(*sums), cast(terms)));
                    });
                });
            }

            let mut weights = job.weights.cast::<f32>();
            macro_rules! multiply {
                ($at:expr, $count:literal) => {{
                    let mut words = [[start[0]; 2]; ROWS];
                    unroll!(pair in 0..ROWS.div_ceil(2), at most 5 => {
                        let [a, b] = [2 * pair, partner(2 * pair)].map(|row| load_words::<$count>(inputs[row].add($at)));
                        words[pair] = zip_pairs(a, b);
                    });
                    unroll!(step in 0..usize::div_ceil($count, 2), at most 5 => unroll!(vector in 0..VECTORS, at most 5 => {
                        let channels = read_vectors::<Self, 2>(&mut weights);
                        unroll!(side in 0..2, at most 5 => unroll!(pair in 0..ROWS.div_ceil(2), at most 5 => {
                            squares[pair][vector][side] =
                                Self::dot(squares[pair][vector][side], words[pair][step], channels[side]);
                        }));
                    }));
                }};
            }
            let whole = job.segment_bytes / VECTOR_BYTES * VECTOR_BYTES;
            for &segment in job.segments {
                let mut at = segment;
                while at != segment + whole {
                    multiply!(at, 4);
                    at = opaque(at + VECTOR_BYTES);
                }
                if job.segment_bytes & (2 * WORD) != 0 {
                    multiply!(at, 2);
                    at += 2 * WORD;
                }
                if job.segment_bytes & WORD != 0 {
                    multiply!(at, 1);
                }
            }

            let mut sums = [start; ROWS];
            unroll!(row in 0..ROWS => unroll!(vector in 0..VECTORS, at most 5 => {
                let [first, second] = squares[row / 2][vector];
                sums[row][vector] = zip_pairs(first, second)[row % 2];
            }));
            sums
        }
    }
}

/// The first two lanes of both vectors, and their last two.
#[inline(always)]
fn zip_pairs(a: V, b: V) -> [V; 2] {
    // SAFETY: every arm64 CPU has NEON.
    unsafe { [cast(vzip1q_u64(cast(a), cast(b))), cast(vzip2q_u64(cast(a), cast(b)))] }
}
