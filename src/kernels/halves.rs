//! Arithmetic on vectors of eight half-precision floats, on arm64. The intrinsics are not yet stable, and so each
//! instruction is written as assembly.

use std::arch::aarch64::float32x4_t;

use half::f16;

use super::binary::BinaryFunction;
use super::lanes::inlined;
use super::simd::{Baseline, Simd, dispatch};
use super::unroll::unroll;
use super::{Clamp, Feature, Isa};

/// The halves in a vector.
pub(super) const LANES: usize = 8;

/// Eight halves travel as the bits of four floats.
pub(super) type V = float32x4_t;

/// One instruction of the `fp16` extension, from registers to a register.
macro_rules! fp16 {
    ($instruction:expr, $($operands:tt)*) => {
        std::arch::asm!(
            ".arch_extension fp16",
            $instruction,
            $($operands)*,
            options(pure, nomem, nostack, preserves_flags)
        )
    };
}
pub(super) use fp16;

/// Holding a value proves that the CPU has [`Feature::Fp16`].
#[derive(Clone, Copy)]
pub(crate) struct Halves(());

macro_rules! binary_instructions {
    ($($name:ident = $mnemonic:literal;)*) => {
        $(
            #[inline(always)]
            pub(super) fn $name(self, a: V, b: V) -> V {
                let result;
                // SAFETY: holding `self` proves that the CPU has the instruction, and it touches only registers.
                unsafe {
                    fp16!(concat!($mnemonic, " {0:v}.8h, {1:v}.8h, {2:v}.8h"), lateout(vreg) result, in(vreg) a, in(vreg) b)
                };
                result
            }
        )*
    };
}

impl Halves {
    pub fn new(isa: Isa) -> Option<Self> {
        isa.has(Feature::Fp16).then_some(Self(()))
    }

    /// # Safety
    /// The CPU has [`Feature::Fp16`].
    #[inline(always)]
    pub(super) unsafe fn assumed() -> Self {
        Self(())
    }

    binary_instructions! {
        add = "fadd";
        mul = "fmul";
        min = "fmin";
        max = "fmax";
    }

    /// `a * b + sums`, fused.
    #[inline(always)]
    pub(super) fn mul_add(self, a: V, b: V, mut sums: V) -> V {
        // SAFETY: holding `self` proves that the CPU has the instruction, and it touches only registers.
        unsafe { fp16!("fmla {0:v}.8h, {1:v}.8h, {2:v}.8h", inout(vreg) sums, in(vreg) a, in(vreg) b) };
        sums
    }

    /// Rounds to the nearest half.
    #[inline(always)]
    pub(super) fn splat(self, value: f32) -> V {
        let mut halves = Baseline {}.splat(value);
        // SAFETY: every arm64 CPU has the instructions, and they touch only registers.
        unsafe { fp16!("fcvt {0:h}, {0:s}\n dup {0:v}.8h, {0:v}.h[0]", inout(vreg) halves) };
        halves
    }

    /// NaN passes through.
    #[inline(always)]
    pub(super) fn clamp(self, a: V, min: V, max: V) -> V {
        self.min(max, self.max(min, a))
    }

    /// Whether [`Self::combine`] has this function.
    pub fn has(function: BinaryFunction) -> bool {
        matches!(function, BinaryFunction::Add | BinaryFunction::Mul)
    }

    /// Gives the bits that single precision would, once they are rounded.
    pub fn combine(self, function: BinaryFunction, clamp: Clamp, a: &[f16], b: &[f16], to: &mut [f16]) {
        const AT_ONCE: usize = 4;
        let min = self.splat(clamp.min);
        let max = self.splat(clamp.max);
        let is_clamped = clamp != Clamp::NONE;
        let step = inlined!(|a: &[f16; AT_ONCE * LANES], b: &[f16; AT_ONCE * LANES]| -> [f16; AT_ONCE * LANES] {
            let mut results: [V; AT_ONCE] = bytemuck::cast(*a);
            let b: [V; AT_ONCE] = bytemuck::cast(*b);
            if function == BinaryFunction::Add {
                unroll!(vector in 0..AT_ONCE, at most 5 => results[vector] = self.add(results[vector], b[vector]));
            } else {
                unroll!(vector in 0..AT_ONCE, at most 5 => results[vector] = self.mul(results[vector], b[vector]));
            }
            if is_clamped {
                unroll!(vector in 0..AT_ONCE, at most 5 => results[vector] = self.clamp(results[vector], min, max));
            }
            bytemuck::cast(results)
        });
        let (a, last_a) = a.as_chunks();
        let (b, last_b) = b.as_chunks();
        let (to, last) = to.as_chunks_mut();
        for ((to, a), b) in to.iter_mut().zip(a).zip(b) {
            *to = step(a, b);
        }
        if !last.is_empty() {
            last.copy_from_slice(&step(&padded(last_a), &padded(last_b))[..last.len()]);
        }
    }
}

fn padded<const N: usize>(values: &[f16]) -> [f16; N] {
    let mut whole = [f16::ZERO; N];
    whole[..values.len()].copy_from_slice(values);
    whole
}

/// The elements that a conversion takes at a time.
const CONVERTED_AT_ONCE: usize = 2 * LANES;

/// Converts all but the last few floats, and says how many. Every arm64 CPU has the instructions.
#[inline(always)]
pub(super) fn narrow_most(floats: &[f32], halves: &mut [f16]) -> usize {
    let halves = halves.as_chunks_mut::<CONVERTED_AT_ONCE>().0;
    for (halves, floats) in halves.iter_mut().zip(floats.as_chunks::<CONVERTED_AT_ONCE>().0) {
        let floats: [V; 4] = bytemuck::cast(*floats);
        let mut narrowed = [floats[0]; 2];
        // SAFETY: every arm64 CPU has the instructions, and they touch only registers.
        unroll!(vector in 0..2, at most 5 => unsafe {
            fp16!(
                "fcvtn {0:v}.4h, {1:v}.4s\n fcvtn2 {0:v}.8h, {2:v}.4s",
                out(vreg) narrowed[vector],
                in(vreg) floats[2 * vector],
                in(vreg) floats[2 * vector + 1]
            )
        });
        *halves = bytemuck::cast(narrowed);
    }
    halves.len() * CONVERTED_AT_ONCE
}

/// The inverse of [`narrow_most`].
#[inline(always)]
pub(super) fn widen_most(halves: &[f16], floats: &mut [f32]) -> usize {
    let floats = floats.as_chunks_mut::<CONVERTED_AT_ONCE>().0;
    for (floats, halves) in floats.iter_mut().zip(halves.as_chunks::<CONVERTED_AT_ONCE>().0) {
        let halves: [V; 2] = bytemuck::cast(*halves);
        let mut widened = [halves[0]; 4];
        // SAFETY: every arm64 CPU has the instructions, and they touch only registers.
        unroll!(vector in 0..2, at most 5 => unsafe {
            fp16!("fcvtl {0:v}.4s, {1:v}.4h", lateout(vreg) widened[2 * vector], in(vreg) halves[vector]);
            fp16!("fcvtl2 {0:v}.4s, {1:v}.8h", lateout(vreg) widened[2 * vector + 1], in(vreg) halves[vector]);
        });
        *floats = bytemuck::cast(widened);
    }
    floats.len() * CONVERTED_AT_ONCE
}

/// The largest magnitude among the values, which is NaN if any is.
pub(crate) fn largest_magnitude(isa: Isa, values: &[f32]) -> f32 {
    // Without their signs, floats sort as their bits do.
    f32::from_bits(dispatch!(isa, |_s| values.iter().fold(0, |largest, value| value.abs().to_bits().max(largest))))
}
