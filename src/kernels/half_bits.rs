//! Functions of half-precision floats that convert nothing: they work on the bits, or look them up.

use bytemuck::{cast_slice, cast_slice_mut, try_cast_slice, try_cast_slice_mut};
use half::f16;

use super::simd::dispatch;
use super::unary::UnaryFunction;
use super::wide::convert;
use super::{Clamp, Isa};
use crate::error::Result;
use crate::tensor::try_filled;

const SIGN: u16 = 1 << 15;
const HALVES: usize = 1 << 16;

/// A function that only compares halves, or changes their signs.
#[derive(Clone, Copy)]
pub(crate) enum BitFunction {
    /// Keeps some bits, and then inverts some.
    Sign { kept: u16, inverted: u16 },
    /// The bits of the upper bound, which is not negative, and of the lower, which is not positive.
    Clamp { max: i16, min: u16 },
}

impl BitFunction {
    pub fn new(function: UnaryFunction) -> Option<Self> {
        let bits = |bound: f32| f16::from_f32(bound).to_bits() & !SIGN;
        Some(match function {
            UnaryFunction::Abs => Self::Sign { kept: !SIGN, inverted: 0 },
            UnaryFunction::Neg => Self::Sign { kept: u16::MAX, inverted: SIGN },
            UnaryFunction::Clamp(Clamp { min, max }) if min <= 0.0 && max >= 0.0 => {
                Self::Clamp { max: bits(max) as i16, min: bits(min) | SIGN }
            }
            _ => return None,
        })
    }

    pub fn apply(self, isa: Isa, from: &[u8], to: &mut [u8]) {
        match self {
            Self::Sign { kept, inverted } => {
                dispatch!(isa, |_s| convert(from, to, move |bits: u16| bits & kept ^ inverted))
            }
            Self::Clamp { max, min } => {
                // A lower bound of zero has no sign.
                let floor = if min == SIGN { 0 } else { i16::MIN };
                dispatch!(isa, |_s| convert(from, to, move |bits: u16| {
                    // Positive halves are the greatest as signed integers, and negative ones as unsigned.
                    let clamped = (bits.min(min) as i16).min(max).max(floor);
                    let is_nan = (bits & !SIGN) as i16 > f16::INFINITY.to_bits() as i16;
                    if is_nan { bits as i16 } else { clamped }
                }))
            }
        }
    }
}

/// The results of a function for every half.
pub(crate) struct HalfTable(Vec<u16>);

impl HalfTable {
    /// Whether looking up this many elements is quicker than computing them. Wider vectors compute faster, and the
    /// small cores of a phone have too little cache.
    #[inline]
    pub fn pays(isa: Isa, function: UnaryFunction, elements: usize) -> bool {
        use UnaryFunction::*;
        const LEAST_ELEMENTS: usize = HALVES / 4;
        const MOST_LANES: usize = 8;
        let is_costly =
            matches!(function, Elu(_) | Selu | Gelu | GeluTanh | Sigmoid | Swish | Tanh | Exp | Log | Sin | Cos);
        cfg!(target_arch = "x86_64") && isa.lanes() <= MOST_LANES && is_costly && elements >= LEAST_ELEMENTS
    }

    /// The entries are the rounded results of [`UnaryFunction::apply`].
    pub fn new(isa: Isa, function: UnaryFunction) -> Result<Self> {
        use super::encoding::Encoding::F16;
        const PART: usize = 256;
        let mut entries = try_filled(HALVES, 0u16)?;
        let [floats, results] = &mut [[0.0; PART]; 2];
        for (index, part) in entries.chunks_exact_mut(PART).enumerate() {
            part.iter_mut().enumerate().for_each(|(at, bits)| *bits = (index * PART + at) as u16);
            F16.decode(isa, cast_slice(part), floats);
            function.apply(isa, floats, results);
            F16.encode(isa, results, cast_slice_mut(part));
        }
        Ok(Self(entries))
    }

    pub fn apply(&self, from: &[u16], to: &mut [u16]) {
        const PAIRS: usize = 4;
        let entries = &self.0[..HALVES];
        let entry = |bits: u32| u32::from(entries[usize::from(bits as u16)]);
        let even = to.len() & !1;
        let mut done = 0;
        // The loads and stores set the pace, so each takes two halves where they are aligned for that.
        if let (Ok(from), Ok(to)) = (try_cast_slice::<_, u32>(&from[..even]), try_cast_slice_mut(&mut to[..even])) {
            for (to, from) in to.as_chunks_mut::<PAIRS>().0.iter_mut().zip(from.as_chunks::<PAIRS>().0) {
                for (to, from) in to.iter_mut().zip(from) {
                    // SAFETY: both pointers are references. Volatile access is neither split nor made into gathers.
                    unsafe {
                        let bits = std::ptr::read_volatile(from);
                        std::ptr::write_volatile(to, entry(bits) | entry(bits >> 16) << 16);
                    }
                }
                done += 2 * PAIRS;
            }
        }
        to[done..].iter_mut().zip(&from[done..]).for_each(|(to, &bits)| *to = entries[usize::from(bits)]);
    }
}
