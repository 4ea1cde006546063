//! The values at which code tends to go wrong.

use fastrand::Rng;
use serin::DType;

pub const TEXTS: &[&[u8]] = &[
    b"",
    b"a",
    b"1",
    b" a  b ",
    b"two words, and THEN more!",
    "\u{feff}\u{130}\u{e9}t\u{e9} \u{2581}\u{4e2d}\u{1f600}".as_bytes(),
    b"\xff\xc3\0a\xe2\x96",
    b"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
];

pub fn pick<T: Copy>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())]
}

/// A number near `old`, a small one, or one at the edge of a type.
pub fn int(random: &mut Rng, old: i64) -> i64 {
    match random.u8(..10) {
        0 => 0,
        1 | 2 => old.wrapping_add(pick(random, &[-2, -1, 1, 2])),
        3 => old.wrapping_mul(pick(random, &[-1, 2, 3, 16])),
        4..=6 => random.i64(-3..10),
        7 => random.i64(-70..300),
        _ => {
            let edge = 1i64 << pick(random, &[7, 8, 12, 15, 16, 20, 24, 28, 30, 31, 31, 31, 32, 62, 63, 63]);
            edge.wrapping_mul(pick(random, &[1, 1, -1])).wrapping_add(pick(random, &[-1, -1, 0, 0, 1]))
        }
    }
}

/// The size of a dimension.
pub fn size(random: &mut Rng, old: i64) -> i64 {
    match random.u8(..10) {
        0 | 1 => 0,
        2 => 1,
        3 | 4 => random.i64(1..9),
        5 | 6 => pick(random, &[8, 16, 32, 64]) + random.i64(-1..=1),
        _ => int(random, old),
    }
}

pub fn float(random: &mut Rng, old: f32) -> f32 {
    let edges = [0.0, 1.0, 0.5, f32::NAN, f32::INFINITY, f32::MAX, f32::MIN_POSITIVE, 1e-45, 2147483648.0, 1e19];
    match random.u8(..4) {
        0 => old * 2f32.powi(random.i32(-40..40)),
        1 => 2f32.powi(random.i32(-20..20)),
        _ => pick(random, &edges) * pick(random, &[1.0, 1.0, -1.0]),
    }
}

/// The signed number in the first `width` bytes, or in as many as there are.
pub fn word(bytes: &[u8], width: usize) -> i64 {
    let mut word = [0; 8];
    word.iter_mut().zip(bytes).take(width).for_each(|(to, from)| *to = *from);
    i64::from_le_bytes(word) << (64 - 8 * width) >> (64 - 8 * width)
}

fn put(bytes: &mut [u8], value: &[u8]) {
    bytes.iter_mut().zip(value).for_each(|(to, from)| *to = *from);
}

/// Changes a number of unknown type.
pub fn change_word(random: &mut Rng, bytes: &mut [u8], width: usize) {
    let old = word(bytes, width);
    let is_float =
        width >= 4 && random.u8(..16) < if (0x3000_0000..0x5000_0000).contains(&(old & 0x7fff_ffff)) { 14 } else { 1 };
    let new = if is_float { float(random, f32::from_bits(old as u32)).to_bits().into() } else { int(random, old) };
    put(bytes, &new.to_le_bytes()[..width]);
}

fn width(dtype: DType) -> usize {
    if dtype == DType::Complex64 { 4 } else { (dtype.bits() / 8).clamp(1, 8) }
}

fn put_float(bytes: &mut [u8], dtype: DType, value: f32) -> bool {
    match dtype {
        DType::F32 | DType::Complex64 => put(bytes, &value.to_le_bytes()),
        DType::F64 | DType::Complex128 => put(bytes, &f64::from(value).to_le_bytes()),
        DType::F16 => put(bytes, &serin::half::f16::from_f32(value).to_le_bytes()),
        DType::BF16 => put(bytes, &serin::half::bf16::from_f32(value).to_le_bytes()),
        _ => return false,
    }
    true
}

/// Changes one element of a tensor.
pub fn change_element(random: &mut Rng, dtype: DType, bytes: &mut [u8]) {
    let width = width(dtype);
    let at = random.usize(..(bytes.len() / width).max(1)) * width;
    if !put_float(&mut bytes[at..], dtype, float(random, 1.0)) {
        let new = int(random, word(&bytes[at..], width));
        put(&mut bytes[at..], &new.to_le_bytes()[..width]);
    }
}

/// Fills a tensor with small numbers, one extreme, a mixture, or noise.
pub fn fill(random: &mut Rng, dtype: DType, bytes: &mut [u8]) {
    let width = width(dtype);
    let kind = random.u8(..8);
    let period = bytes.len().min(width * if kind == 0 { 1 } else { 61 });
    for element in bytes[..period].chunks_mut(width) {
        match kind {
            0 | 1 => change_element(random, dtype, element),
            2 => random.fill(element),
            _ if put_float(element, dtype, random.f32() * 4.0 - 2.0) => {}
            _ => put(element, &random.u64(..u64::from(kind) - 1).to_le_bytes()),
        }
    }
    repeat(bytes, period);
}

/// Repeats the first `period` bytes to the end.
pub fn repeat(bytes: &mut [u8], mut period: usize) {
    while period > 0 && period < bytes.len() {
        bytes.copy_within(..period.min(bytes.len() - period), period);
        period *= 2;
    }
}

/// Drops, repeats, swaps or borrows items.
pub fn change_list<T: Clone>(random: &mut Rng, list: &mut Vec<T>, spare: T) {
    let [at, other] = [(); 2].map(|()| random.usize(..list.len().max(1)));
    match random.u8(..8) {
        _ if list.is_empty() => list.push(spare),
        0 => list.truncate(at),
        1 | 2 => drop(list.remove(at)),
        3 => list.insert(at, list[other].clone()),
        4 => list.insert(at + usize::from(random.bool()), spare),
        5 => list[at] = list[other].clone(),
        6 => list[at] = spare,
        _ => list.swap(at, other),
    }
}
