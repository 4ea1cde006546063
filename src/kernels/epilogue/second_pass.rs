//! The costly steps, which run on results that have just been written and are still in the first-level cache.

use half::f16;

use super::{Activation, Epilogue, Finish, RowScale, Table, Target, prelu};
use crate::kernels::encoding::Encoding;
use crate::kernels::interleave::{Interleaved, WAYS};
use crate::kernels::lanes::{for_vectors, inlined};
use crate::kernels::simd::{Simd, dispatch};
use crate::kernels::unroll::unroll;
use crate::kernels::walk::Walk;
use crate::kernels::{Clamp, HAS_HALVES, Isa, vector_math};

impl Epilogue {
    /// Whether the tiles leave work for [`Self::second_pass`].
    #[inline]
    pub(in crate::kernels) fn has_second_pass(&self) -> bool {
        match self.finish {
            Finish::Float(activation) | Finish::Half(activation) => !activation.runs_in_tiles(),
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
        if HAS_HALVES && let Finish::Half(activation) = self.finish {
            // SAFETY: the caller guarantees the target, whose elements are halves for this finish.
            return unsafe { activate_halves(isa, activation, target, pixels) };
        }
        let (Finish::Float(activation) | Finish::Real(activation)) = self.finish else { return };
        if let Finish::Real(_) = self.finish {
            // SAFETY: the caller guarantees the target, and the line above checks the finish.
            dispatch!(isa, |s| unsafe { self.make_real(s, activation, target, pixels, scales) });
        }
        if !activation.runs_in_tiles() {
            // SAFETY: the caller guarantees the target.
            unsafe { activate_floats(isa, activation, target, pixels) };
        }
    }

    /// Does all of [`Finish::Float`] for a pixel whose plain products are in the target.
    ///
    /// # Safety
    /// `target` is valid for one pixel, with elements of 32 bits.
    pub(in crate::kernels) unsafe fn finish_pixel(&self, isa: Isa, target: Target) {
        // SAFETY: the caller guarantees the target, and each part is cut to its channels. `Epilogue::new` pads the bias
        // to whole vectors.
        unsafe {
            dispatch!(isa, |s| for at in (0..target.channels).step_by(isa.lanes()) {
                let mut part = Target {
                    pixels: target.pixels.offset(at * size_of::<f32>()),
                    first_channel: target.first_channel + at,
                    channels: (target.channels - at).min(isa.lanes()),
                    residual: target.residual,
                };
                let products = s.read({ part.pixels }.advance().cast(), part.channels);
                let bias = s.read(self.table(Table::Start, part.first_channel), isa.lanes());
                self.write_floats(s, [[s.add(products, bias)]], 1, &mut part);
            });
            self.second_pass(isa, target, 1, &[]);
        }
    }

    /// Turns integer sums into the real results, with their bias and residual, and the activation if it is a cheap one.
    ///
    /// # Safety
    /// `target` is valid for `pixels`, and the finish is [`Finish::Real`] with this activation.
    #[inline(always)]
    unsafe fn make_real<S: Simd>(
        &self,
        s: S,
        activation: Activation,
        target: Target,
        pixels: usize,
        scales: &[RowScale],
    ) {
        let is_plain = activation == Activation::NONE || !activation.runs_in_tiles();
        let scale_step = usize::from(scales.len() > 1);
        // SAFETY: the caller guarantees the target and its residual, and each count is cut to their channels.
        // `Epilogue::new` gave this finish every table, padded to whole vectors.
        let convert = inlined!(|at: usize, count: usize| unsafe {
            let channel = target.first_channel + at;
            let of_channels = inlined!(|table| s.read(self.table(table, channel), S::LANES));
            let weight_sums = s.to_bits(of_channels(Table::WeightSum));
            let factors = of_channels(Table::Factor);
            let biases = of_channels(Table::RealBias);
            let added = target.residual.channels.saturating_sub(channel).min(S::LANES);
            let mut walk = target.pixels;
            for pixel in 0..pixels {
                let RowScale { scale, zero_point } = scales[pixel * scale_step];
                let to = walk.advance().cast::<f32>().add(at);
                let sums = s.sub_int(s.to_bits(s.read(to, count)), s.mul_int(weight_sums, s.splat_int(zero_point)));
                let mut real = s.mul_add(s.to_float(sums), s.mul(factors, s.splat(scale)), biases);
                if added > 0 {
                    real = s.add(real, s.read(target.residual.skip(pixel).start.cast::<f32>().add(channel), added));
                }
                real = match activation {
                    _ if is_plain => real,
                    Activation::Clamp(Clamp { min, max }) => s.clamp(real, s.splat(min), s.splat(max)),
                    Activation::Prelu => prelu(s, real, of_channels(Table::Slope)),
                    _ => vector_math::hard_swish(s, real),
                };
                s.write(to, count, real);
            }
        });
        for_vectors::<S>(target.channels, convert);
    }
}

/// Applies an activation that does not run in the tiles.
///
/// # Safety
/// `target` is valid for `pixels`.
#[inline(never)]
unsafe fn activate_floats(isa: Isa, activation: Activation, target: Target, pixels: usize) {
    // SAFETY: the caller guarantees the target.
    dispatch!(isa, |s| unsafe { activate(s, activation, target, pixels) });
}

/// The same for halves, which are widened a few pixels at a time.
///
/// # Safety
/// `target` is valid for `pixels`, with elements of 16 bits and the channels of at most a panel.
unsafe fn activate_halves(isa: Isa, activation: Activation, mut target: Target, mut pixels: usize) {
    const ROOM: usize = 512;
    let mut floats = [0.0; ROOM];
    let bytes = target.channels * size_of::<f16>();
    while pixels > 0 {
        let count = pixels.min(ROOM / target.channels);
        let floats = &mut floats[..count * target.channels];
        let mut read = target.pixels;
        // SAFETY: the caller guarantees the channels of each pixel, and `floats` has `count` pixels of as many.
        unsafe {
            for floats in floats.chunks_exact_mut(target.channels) {
                Encoding::F16.decode(isa, std::slice::from_raw_parts(read.advance(), bytes), floats);
            }
            let widened = Target { pixels: Walk::flat(floats.as_mut_ptr().cast(), 2 * bytes), ..target };
            activate_floats(isa, activation, widened, count);
            for floats in floats.chunks_exact(target.channels) {
                Encoding::F16.encode(isa, floats, std::slice::from_raw_parts_mut(target.pixels.advance(), bytes));
            }
        }
        pixels -= count;
    }
}

/// # Safety
/// `target` is valid for `pixels`.
#[inline(always)]
unsafe fn activate<S: Simd>(s: S, activation: Activation, mut target: Target, mut pixels: usize) {
    let several = Interleaved(s);
    let mut channels = target.channels;
    if pixels > 1 && target.pixels.is_dense(channels * size_of::<f32>()) {
        // As one long pixel, a few channels fill their vectors.
        channels *= std::mem::replace(&mut pixels, 1);
    }
    let mut pixel = std::ptr::null_mut::<f32>();
    let mut at = channels;
    while pixels > 0 || at < channels {
        // The next vectors, of one pixel or of several. Past the last pixel, they have no lanes.
        let mut places = [(pixel, 0); WAYS];
        unroll!(way in 0..WAYS, at most 5 => {
            if at >= channels && pixels > 0 {
                pixel = target.pixels.advance().cast();
                pixels -= 1;
                at = 0;
            }
            let count = channels.saturating_sub(at).min(S::LANES);
            places[way] = (pixel.wrapping_add(if count > 0 { at } else { 0 }), count);
            at += S::LANES;
        });
        let are_whole = places.iter().all(|&(_, count)| count == S::LANES);
        let mut values = several.splat(0.0);
        // SAFETY: the caller guarantees the target, and each place is cut to its channels.
        unsafe {
            if are_whole {
                unroll!(way in 0..WAYS, at most 5 => values[way] = s.read(places[way].0, S::LANES));
            } else {
                unroll!(way in 0..WAYS, at most 5 => values[way] = s.read(places[way].0, places[way].1));
            }
            values = match activation {
                Activation::Sigmoid => vector_math::sigmoid(several, values),
                Activation::Swish => vector_math::swish(several, values),
                Activation::Tanh => vector_math::tanh(several, values),
                Activation::Gelu => vector_math::gelu(several, values),
                Activation::GeluTanh => vector_math::gelu_tanh(several, values),
                Activation::Clamp(_) | Activation::Prelu | Activation::HardSwish => values,
            };
            if are_whole {
                unroll!(way in 0..WAYS, at most 5 => s.write(places[way].0, S::LANES, values[way]));
            } else {
                unroll!(way in 0..WAYS, at most 5 => s.write(places[way].0, places[way].1, values[way]));
            }
        }
    }
}
