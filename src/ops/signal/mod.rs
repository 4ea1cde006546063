//! Fourier and Hadamard transforms, and the audio features that are built on them.

#[cfg(any(feature = "graphdef", feature = "onnx"))]
mod any_length;
mod fourier;
mod hadamard;
mod mfcc;
#[cfg(test)]
mod tests;

#[cfg(any(feature = "graphdef", feature = "onnx"))]
pub(crate) use any_length::Fourier;
pub(crate) use fourier::{AudioSpectrogram, Rfft2d};
pub(crate) use hadamard::HadamardRotation;
pub(crate) use mfcc::Mfcc;
