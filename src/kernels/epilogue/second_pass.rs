//! The costly steps, which run on results that have just been written and are still in the first-level cache.

use super::{Activation, Epilogue, Finish, RowScale, Table, Target, prelu};
use crate::kernels::simd::{Simd, dispatch};
use crate::kernels::{Clamp, Isa, vector_math};

impl Epilogue {
    /// Whether the tiles leave work for [`Self::second_pass`].
    #[inline]
    pub(in crate::kernels) fn has_second_pass(&self) -> bool {
        match self.finish {
            Finish::Float(activation) => !activation.runs_in_tiles(),
            Finish::Real(_) => true,
            Finish::Bytes(_) | Finish::Sums => false,
        }
    }

    /// Completes what the tiles wrote to the target's first `pixels`. [`Finish::Real`] needs a scale for each, or one
    /// for all.
    ///
    /// # Safety
    /// `target` is valid for those pixels.
    pub(in crate::kernels) unsafe fn second_pass(&self, isa: Isa, target: Target, pixels: usize, scales: &[RowScale]) {
        let (Finish::Float(activation) | Finish::Real(activation)) = self.finish else { return };
        if let Finish::Real(_) = self.finish {
            // SAFETY: the caller guarantees the target, and the line above checks the finish.
            dispatch!(isa, |s| unsafe { self.make_real(s, target, pixels, scales) });
        }
        if activation != Activation::NONE {
            // SAFETY: the caller guarantees the target, and the activation was taken from the finish.
            dispatch!(isa, |s| unsafe { self.activate(s, activation, target, pixels) });
        }
    }

    /// Turns integer sums into the real results, with their bias and residual.
    ///
    /// # Safety
    /// `target` is valid for `pixels`, and the finish is [`Finish::Real`].
    #[inline(always)]
    unsafe fn make_real<S: Simd>(&self, s: S, mut target: Target, pixels: usize, scales: &[RowScale]) {
        for pixel in 0..pixels {
            let RowScale { scale, zero_point } = scales[pixel.min(scales.len() - 1)];
            let to = target.pixels.advance().cast::<f32>();
            let residual = target.residual.skip(pixel);
            for at in (0..target.channels).step_by(S::LANES) {
                let count = (target.channels - at).min(S::LANES);
                let channel = target.first_channel + at;
                // SAFETY: the caller guarantees the target and its residual, and each count is cut to their channels.
                // `Epilogue::new` gave this finish every table, padded to whole vectors.
                unsafe {
                    let weight_sum = s.to_bits(s.read(self.table(Table::WeightSum, channel), S::LANES));
                    let zero_point_term = s.mul_int(weight_sum, s.splat_int(zero_point));
                    let sum = s.sub_int(s.to_bits(s.read(to.add(at), count)), zero_point_term);
                    let factor = s.mul(s.read(self.table(Table::Factor, channel), S::LANES), s.splat(scale));
                    let bias = s.read(self.table(Table::RealBias, channel), S::LANES);
                    let mut real = s.mul_add(s.to_float(sum), factor, bias);
                    if residual.channels > channel {
                        let count = (residual.channels - channel).min(S::LANES);
                        real = s.add(real, s.read(residual.start.add(channel), count));
                    }
                    s.write(to.add(at), count, real);
                }
            }
        }
    }

    /// # Safety
    /// `target` is valid for `pixels`, and `activation` is that of the finish.
    #[inline(always)]
    unsafe fn activate<S: Simd>(&self, s: S, activation: Activation, mut target: Target, pixels: usize) {
        macro_rules! each {
            (|$x:ident, $at:pat_param| $value:expr) => {
                for _ in 0..pixels {
                    let to = target.pixels.advance().cast::<f32>();
                    for at in (0..target.channels).step_by(S::LANES) {
                        let count = (target.channels - at).min(S::LANES);
                        let $at = at;
                        // SAFETY: the caller guarantees the target, and `count` is cut to its channels. `Epilogue::new`
                        // gave `Prelu` a table of slopes, padded to whole vectors.
                        unsafe {
                            let $x = s.read(to.add(at), count);
                            s.write(to.add(at), count, $value);
                        }
                    }
                }
            };
        }
        match activation {
            Activation::Clamp(Clamp { min, max }) => each!(|x, _| s.clamp(x, s.splat(min), s.splat(max))),
            Activation::Prelu => {
                each!(|x, at| prelu(s, x, s.read(self.table(Table::Slope, target.first_channel + at), S::LANES)))
            }
            Activation::HardSwish => each!(|x, _| vector_math::hard_swish(s, x)),
            Activation::Sigmoid => each!(|x, _| vector_math::sigmoid(s, x)),
            Activation::Swish => each!(|x, _| vector_math::swish(s, x)),
            Activation::Tanh => each!(|x, _| vector_math::tanh(s, x)),
            Activation::Gelu => each!(|x, _| vector_math::gelu(s, x)),
            Activation::GeluTanh => each!(|x, _| vector_math::gelu_tanh(s, x)),
        }
    }
}
