//! Fourier and Hadamard transforms, and the audio features that are built on them.

mod fourier;
mod hadamard;
mod mfcc;
#[cfg(test)]
mod tests;

pub(crate) use fourier::{AudioSpectrogram, Rfft2d};
pub(crate) use hadamard::HadamardRotation;
pub(crate) use mfcc::Mfcc;
