//! Arithmetic on slices. Nothing here knows a graph.
#![allow(unsafe_code)]

mod clamp;
pub(crate) mod combine;
pub(crate) mod copy;
pub(crate) mod farmhash;
pub(crate) mod fft;
mod isa;
pub(crate) mod random;
pub(crate) mod sentencepiece;
pub(crate) mod simd;
mod window;

pub(crate) use clamp::Clamp;
pub(crate) use isa::{Isa, Level};
pub(crate) use window::Slide;
