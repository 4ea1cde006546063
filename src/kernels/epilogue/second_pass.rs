//! The costly steps, which run on results that have just been written and are still in cache.

use half::f16;

use super::{Activation, Epilogue, Finish, RowScale, Table, Target, prelu};
use crate::kernels::encoding::Encoding;
use crate::kernels::interleave::{Interleaved, WAYS};
use crate::kernels::lanes::{for_vectors, inlined};
use crate::kernels::simd::{Simd, dispatch};
use crate::kernels::unroll::unroll;
use crate::kernels::walk::Walk;
use crate::kernels::{Clamp, HAS_HALVES, Isa, vector_math};

/// The most channels that a second pass takes at once.
pub(in crate::kernels) const SECOND_PASS_CHANNELS: usize = 256;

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
        let [weight_sums, factors, biases] =
            [Table::WeightSum, Table::Factor, Table::RealBias].map(|table| self.table(table, target.first_channel));
        let residual_channels = target.residual.channels.saturating_sub(target.first_channel);
        let mut walk = target.pixels;
        for pixel in 0..pixels {
            let to = walk.advance().cast::<f32>();
            let residual = target.residual.skip(pixel).start.cast::<f32>().wrapping_add(target.first_channel);
            let RowScale { scale, zero_point } = scales[pixel * scale_step];
            // SAFETY: the caller guarantees the target and its residual, and each count is cut to their channels.
            // `Epilogue::new` gave this finish every table, padded to whole vectors.
            unsafe {
                let real_at = inlined!(|at: usize, count: usize| {
                    let of_channels = inlined!(|table: *const f32| s.read(table.add(at), S::LANES));
                    let from_zero_point = s.mul_int(s.to_bits(of_channels(weight_sums)), s.splat_int(zero_point));
                    let sums = s.sub_int(s.to_bits(s.read(to.add(at), count)), from_zero_point);
                    s.mul_add(s.to_float(sums), s.mul(of_channels(factors), s.splat(scale)), of_channels(biases))
                });
                // Most layers of a transformer need nothing more.
                if is_plain && residual_channels == 0 {
                    for_vectors::<S>(
                        target.channels,
                        inlined!(|at, count| s.write(to.add(at), count, real_at(at, count))),
                    );
                    continue;
                }
                let finish = inlined!(|at: usize, count: usize| {
                    let mut real = real_at(at, count);
                    if at < residual_channels {
                        real = s.add(real, s.read(residual.add(at), (residual_channels - at).min(S::LANES)));
                    }
                    real = match activation {
                        _ if is_plain => real,
                        Activation::Clamp(Clamp { min, max }) => s.clamp(real, s.splat(min), s.splat(max)),
                        Activation::Prelu => {
                            prelu(s, real, s.read(self.table(Table::Slope, target.first_channel + at), S::LANES))
                        }
                        _ => vector_math::hard_swish(s, real),
                    };
                    s.write(to.add(at), count, real);
                });
                for_vectors::<S>(target.channels, finish);
            }
        }
    }
}

/// Applies an activation that does not run in the tiles.
///
/// # Safety
/// `target` is valid for `pixels`.
#[inline(never)]
unsafe fn activate_floats(isa: Isa, activation: Activation, target: Target, pixels: usize) {
    // SAFETY: the caller guarantees the target, and each call below keeps to its pixels' channels.
    let run = |walk, pixels, channels| dispatch!(isa, |s| unsafe { activate(s, activation, walk, pixels, channels) });
    if pixels > 1 && !target.pixels.is_dense(target.channels * size_of::<f32>()) {
        return run(target.pixels, pixels, target.channels);
    }
    // One run of floats is cut into equal pieces of whole vectors, and then single vectors, and then what is left.
    let lanes = isa.lanes();
    let mut start = target.pixels.at;
    let mut left = pixels * target.channels;
    for len in [left / (WAYS * lanes) * lanes, lanes, left % lanes] {
        let pieces = left.checked_div(len).unwrap_or(0).min(WAYS);
        if pieces > 0 {
            run(Walk::flat(start, len * size_of::<f32>()), pieces, len);
            start = start.wrapping_add(pieces * len * size_of::<f32>());
            left -= pieces * len;
        }
    }
}

/// The same for halves, which are widened a few pixels at a time.
///
/// # Safety
/// `target` is valid for `pixels`, with elements of 16 bits and at most [`SECOND_PASS_CHANNELS`].
unsafe fn activate_halves(isa: Isa, activation: Activation, mut target: Target, mut pixels: usize) {
    const ROOM: usize = 2 * SECOND_PASS_CHANNELS;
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

/// Takes a vector from each of several pixels at a time.
///
/// # Safety
/// Each of `pixels` has `channels` floats that this thread alone may write.
#[inline(always)]
unsafe fn activate<S: Simd>(s: S, activation: Activation, mut walk: Walk, mut pixels: usize, channels: usize) {
    let several = Interleaved(s);
    while pixels > 0 {
        // A pixel that is repeated is read before it is written, and so gets the same result again.
        let places = walk.take::<WAYS>(pixels.min(WAYS)).map(<*mut u8>::cast::<f32>);
        pixels -= pixels.min(WAYS);
        for at in (0..channels).step_by(S::LANES) {
            let count = channels - at;
            let mut values = several.splat(0.0);
            // SAFETY: the caller guarantees the pixels, and each vector is cut to their channels.
            unsafe {
                if count >= S::LANES {
                    unroll!(way in 0..WAYS, at most 5 => values[way] = s.read(places[way].add(at), S::LANES));
                } else {
                    unroll!(way in 0..WAYS, at most 5 => values[way] = s.read(places[way].add(at), count));
                }
                values = match activation {
                    Activation::Sigmoid => vector_math::sigmoid(several, values),
                    Activation::Swish => vector_math::swish(several, values),
                    Activation::Tanh => vector_math::tanh(several, values),
                    Activation::Gelu => vector_math::gelu(several, values),
                    Activation::GeluTanh => vector_math::gelu_tanh(several, values),
                    Activation::Clamp(_) | Activation::Prelu | Activation::HardSwish => values,
                };
                if count >= S::LANES {
                    unroll!(way in 0..WAYS, at most 5 => s.write(places[way].add(at), S::LANES, values[way]));
                } else {
                    unroll!(way in 0..WAYS, at most 5 => s.write(places[way].add(at), count, values[way]));
                }
            }
        }
    }
}
