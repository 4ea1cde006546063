//! The inner loop of AVX2's largest tile of 16-bit pairs. It needs all 16 registers, and the compiler would spill some.

use std::arch::asm;
use std::arch::x86_64::__m256;
use std::mem::transmute_copy;

use crate::kernels::dot::tile::TileJob;

const PIXELS: usize = 6;
const WIDTH: usize = 2;

pub(super) const fn is_full(rows: usize, vectors: usize) -> bool {
    rows == PIXELS && vectors == WIDTH
}

/// Adds the products of the loaded weights with each pixel's word, and moves on to the next word.
macro_rules! multiply_word {
    () => {
        multiply_word!(0 1 2 3 4 5)
    };
    ($($pixel:literal)*) => {
        concat!(
            $(
                "vpbroadcastd {word}, dword ptr [{input", $pixel, "} + {at}]\n",
                "vpmaddwd {products}, {word}, {left}\n",
                "vpaddd {left", $pixel, "}, {left", $pixel, "}, {products}\n",
                "vpmaddwd {products}, {word}, {right}\n",
                "vpaddd {right", $pixel, "}, {right", $pixel, "}, {products}\n",
            )*
            "add {at}, 4\n",
            "cmp {at}, {end}",
        )
    };
}

/// As [`crate::kernels::dot::tile::products`], for weights of 16 bits or for `NARROW` ones.
///
/// # Safety
/// The CPU has AVX2, the sizes are [those of a full tile](is_full), and `job` is valid for each of `inputs`.
#[inline]
#[target_feature(enable = "avx2")]
pub(super) unsafe fn products<const ROWS: usize, const VECTORS: usize, const NARROW: bool>(
    job: &mut TileJob<'_>,
    inputs: [*mut u8; ROWS],
    sums: [[__m256; VECTORS]; ROWS],
) -> [[__m256; VECTORS]; ROWS] {
    // SAFETY: the caller guarantees the sizes, so each copy is to the same type.
    let (inputs, mut sums): ([*mut u8; PIXELS], [[__m256; WIDTH]; PIXELS]) =
        unsafe { (transmute_copy(&inputs), transmute_copy(&sums)) };
    let mut weights = job.weights;
    let mut upcoming = job.upcoming.at;
    for &segment in job.segments {
        macro_rules! each_word {
            ($($body:expr),* $(,)?) => {
                asm!(
                    ".p2align 5",
                    "2:",
                    "prefetcht1 [{upcoming}]",
                    "add {upcoming}, {step}",
                    $($body,)*
                    "jne 2b",
                    "3:",
                    at = inout(reg) segment => _,
                    end = in(reg) segment + job.segment_bytes,
                    weights = inout(reg) weights,
                    upcoming = inout(reg) upcoming,
                    step = in(reg) job.upcoming.step,
                    input0 = in(reg) inputs[0],
                    input1 = in(reg) inputs[1],
                    input2 = in(reg) inputs[2],
                    input3 = in(reg) inputs[3],
                    input4 = in(reg) inputs[4],
                    input5 = in(reg) inputs[5],
                    left0 = inout(ymm_reg) sums[0][0],
                    left1 = inout(ymm_reg) sums[1][0],
                    left2 = inout(ymm_reg) sums[2][0],
                    left3 = inout(ymm_reg) sums[3][0],
                    left4 = inout(ymm_reg) sums[4][0],
                    left5 = inout(ymm_reg) sums[5][0],
                    right0 = inout(ymm_reg) sums[0][1],
                    right1 = inout(ymm_reg) sums[1][1],
                    right2 = inout(ymm_reg) sums[2][1],
                    right3 = inout(ymm_reg) sums[3][1],
                    right4 = inout(ymm_reg) sums[4][1],
                    right5 = inout(ymm_reg) sums[5][1],
                    left = out(ymm_reg) _,
                    right = out(ymm_reg) _,
                    word = out(ymm_reg) _,
                    products = out(ymm_reg) _,
                    options(readonly, nostack),
                )
            };
        }
        // SAFETY: the caller guarantees a valid job. So each word of the segment is readable for each pixel, and the
        // panel has a row of 64 bytes for each word, or if it is narrow for every two.
        unsafe {
            if NARROW {
                each_word!(
                    "vpmovsxbw {left}, xmmword ptr [{weights}]",
                    "vpmovsxbw {right}, xmmword ptr [{weights} + 32]",
                    "add {weights}, 64",
                    multiply_word!(),
                    "je 3f",
                    "vpmovsxbw {left}, xmmword ptr [{weights} - 48]",
                    "vpmovsxbw {right}, xmmword ptr [{weights} - 16]",
                    multiply_word!(),
                );
            } else {
                each_word!(
                    "vmovdqu {left}, [{weights}]",
                    "vmovdqu {right}, [{weights} + 32]",
                    "add {weights}, 64",
                    multiply_word!(),
                );
            }
        }
    }
    job.upcoming.at = upcoming;
    // SAFETY: the caller guarantees the sizes of a full tile, so the result has the type of `sums`.
    unsafe { transmute_copy(&sums) }
}
