//! Integers of two or four bits, of which several share a byte, the first in its low bits.

use super::Isa;
use super::simd::dispatch;
use crate::tensor::DType;

/// The values of a signed or unsigned type, from element `first` on.
pub(crate) fn unpack(isa: Isa, dtype: DType, from: &[u8], first: usize, to: &mut [i8]) {
    // Inverting the sign bit and then subtracting it extends the sign.
    let sign_bit = if dtype == DType::U4 { 0 } else { 1 << (dtype.bits() - 1) };
    match dtype.bits() {
        4 => dispatch!(isa, |_s| unpack_groups::<2>(sign_bit, from, first, to)),
        _ => dispatch!(isa, |_s| unpack_groups::<4>(sign_bit, from, first, to)),
    }
}

/// `N` values share a byte.
#[inline(always)]
fn unpack_groups<const N: usize>(sign_bit: u8, from: &[u8], first: usize, to: &mut [i8]) {
    let bits = 8 / N;
    let value = |byte: u8, place: usize| {
        let stored = byte >> (place * bits) & ((1 << bits) - 1);
        (stored ^ sign_bit).wrapping_sub(sign_bit) as i8
    };
    let (head, rest) = to.split_at_mut((first.wrapping_neg() % N).min(to.len()));
    let (groups, tail) = rest.as_chunks_mut::<N>();
    let first_whole = first.div_ceil(N);
    for (group, &byte) in groups.iter_mut().zip(&from[first_whole..]) {
        for (place, to) in group.iter_mut().enumerate() {
            *to = value(byte, place);
        }
    }
    for (part, start) in [(head, first), (tail, (first_whole + groups.len()) * N)] {
        for (to, index) in part.iter_mut().take(N - 1).zip(start..) {
            *to = value(from[index / N], index % N);
        }
    }
}

/// The inverse of [`unpack`], from the first element on. It keeps the low bits of each value.
pub(crate) fn pack(isa: Isa, dtype: DType, from: &[i8], to: &mut [u8]) {
    match dtype.bits() {
        4 => dispatch!(isa, |_s| pack_groups::<2>(from, to)),
        _ => dispatch!(isa, |_s| pack_groups::<4>(from, to)),
    }
}

#[inline(always)]
fn pack_groups<const N: usize>(from: &[i8], to: &mut [u8]) {
    let bits = 8 / N;
    let byte = |values: &[i8]| values.iter().rfold(0, |byte, &value| byte << bits | value as u8 & ((1 << bits) - 1));
    let (groups, tail) = from.as_chunks::<N>();
    for (to, group) in to.iter_mut().zip(groups) {
        *to = byte(group);
    }
    if !tail.is_empty() {
        to[groups.len()] = byte(tail);
    }
}
