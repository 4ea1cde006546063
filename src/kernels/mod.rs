//! Arithmetic on slices. Nothing here knows a graph.
#![allow(unsafe_code)]

pub(crate) mod arg_extreme;
pub(crate) mod binary;
pub(crate) mod broadcast;
pub(crate) mod byte_arithmetic;
pub(crate) mod byte_table;
mod clamp;
pub(crate) mod combine;
pub(crate) mod conv;
pub(crate) mod copy;
pub(crate) mod dot;
pub(crate) mod encoding;
pub(crate) mod epilogue;
pub(crate) mod farmhash;
pub(crate) mod fft;
pub(crate) mod fixed_point;
pub(crate) mod gemm;
#[cfg(feature = "pipeline")]
pub(crate) mod image;
pub(crate) mod interleave;
mod isa;
pub(crate) mod lanes;
pub(crate) mod normalize;
pub(crate) mod number;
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
pub(crate) mod vector_math;
mod walk;
#[cfg(any(feature = "audio", feature = "graphdef"))]
pub(crate) mod wav;
pub(crate) mod wide;
mod window;
pub(crate) mod word_table;

pub(crate) use clamp::Clamp;
pub(crate) use isa::{Isa, Level};
pub(crate) use window::Slide;
