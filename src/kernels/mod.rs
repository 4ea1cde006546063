//! Arithmetic on slices. Nothing here knows a graph.
//!
//! The layers with weights are built in this order, each module on those before it: `simd` (vectors), `epilogue` (what
//! becomes of sums), `dot` (the inner loops), `gemm` (packed matrices) and `conv` (the drivers).
//!
//! # Glossary
//!
//! | Word | Meaning |
//! |---|---|
//! | lane, vector | A vector register, and each of its 32-bit parts |
//! | word | The 32 bits of operands that one lane multiplies at once: one float, two 16-bit numbers or four bytes |
//! | depth | How many elements a word has, or how many products a sum has |
//! | half | A half-precision float |
//! | plane | The high bytes, or the low bytes, of 16-bit integers. In `copy`, the two innermost loops |
//! | flip | The bits to invert in a byte, to go between `i8` and the unsigned form of a tensor or an instruction |
//! | pixel | One place of an image, with all its channels. A row of a matrix counts as one |
//! | tap | One place of a convolution's window |
//! | segment | Contiguous input that a pixel's sums take in: a row of its window, or one tap |
//! | panel | A few vectors of output channels, whose weights are packed together |
//! | tile | A few pixels by a panel: the sums that stay in registers |
//! | band | The rows of an image that meet every panel while they stay in cache |
//! | sweep, stretch | Where zeros are skipped: the panels that one pixel goes through at once, and the part of its input |
//! | staging | Copying a band, to pad it or to convert it |
//! | block | A depthwise layer that is fused with its neighbours. Of weights: those that share a scale |
//! | ring | The padded rows between a block's first two layers, of which the newest replace the oldest |
//! | patch, point | In Winograd's method, a few neighbouring pixels, and each of the values that they are transformed to |
//! | excess | What is cut from a pair of weights that AVX2 could not multiply exactly |
//! | matrix unit | What multiplies whole squares at once on a CPU with SME2 |
//! | turning | Transposing a band for the matrix unit, so that a vector has one word of many pixels |
//! | family | The inner loops of one arithmetic on one instruction set |
//! | driver | What cuts a layer into bands and panels, and shares them between threads |
//! | job | The arguments of an inner loop. Its type says when one is *valid*, and so safe to run |
//! | epilogue | What becomes of sums: a bias, a residual, an activation, requantisation |
//! | target | Where a tile's results go |
#![allow(unsafe_code)]

pub(crate) mod arg_extreme;
#[cfg(target_arch = "aarch64")]
mod arm_cpu;
pub(crate) mod binary;
pub(crate) mod broadcast;
pub(crate) mod byte_arithmetic;
#[cfg(target_arch = "x86_64")]
mod byte_lines;
pub(crate) mod byte_table;
mod cache;
pub(crate) mod cast;
mod clamp;
#[cfg(feature = "pipeline")]
pub(crate) mod codec;
pub(crate) mod combine;
pub(crate) mod compare;
pub(crate) mod conv;
pub(crate) mod copy;
pub(crate) mod dot;
pub(crate) mod encoding;
pub(crate) mod epilogue;
pub(crate) mod farmhash;
pub(crate) mod fft;
pub(crate) mod fixed_point;
pub(crate) mod gemm;
pub(crate) mod half_bits;
#[cfg(target_arch = "aarch64")]
pub(crate) mod halves;
#[cfg(feature = "pipeline")]
pub(crate) mod image;
pub(crate) mod int16_table;
pub(crate) mod integer;
pub(crate) mod interleave;
mod isa;
pub(crate) mod lanes;
mod matrix_unit;
pub(crate) mod normalize;
pub(crate) mod number;
pub(crate) mod packed;
pub(crate) mod pool;
pub(crate) mod random;
pub(crate) mod recurrent;
pub(crate) mod reduce;
pub(crate) mod rescale;
pub(crate) mod resize;
pub(crate) mod rows;
pub(crate) mod sentencepiece;
pub(crate) mod simd;
pub(crate) mod softmax;
pub(crate) mod unary;
mod unroll;
pub(crate) mod vector_math;
mod walk;
#[cfg(any(feature = "audio", feature = "graphdef"))]
pub(crate) mod wav;
pub(crate) mod wide;
mod window;

#[cfg(feature = "language")]
pub(crate) use cache::staggered_stride;
pub(crate) use cache::whole_cache_lines;
pub(crate) use clamp::Clamp;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use isa::Feature;
pub(crate) use isa::Isa;
pub(crate) use window::Slide;

/// Whether this build has kernels that compute in half precision.
pub(crate) const HAS_HALVES: bool = cfg!(target_arch = "aarch64") && crate::trim::FLOAT_LAYERS.is_kept();

/// Whether this build has room for loops that only speed up rare types and shapes. A phone's library has not.
pub(crate) const HAS_ROOM: bool = cfg!(target_arch = "x86_64");
