//! Copies and fills short runs of bytes inline, where a call to `memcpy` for each would cost more than the bytes.

use super::{Plane, PlaneKernel};
use crate::kernels::HAS_ROOM;
use crate::kernels::cache::{CAN_PREFETCH, prefetch};
use crate::kernels::simd::{MAX_LANES, Simd, dispatch};

/// The CPU does not fetch ahead for writes that are this many bytes apart.
const FAR_APART: usize = 512;

/// A shorter row would not reach the vector loop of [`reverse`].
const LEAST_REVERSED: usize = 16;

/// The bytes in a row that is quicker to reverse a word at a time.
const REVERSED_IN_WORDS: std::ops::Range<usize> = 8..128;

/// A loop of fewer turns is better the outer one, around this many rows.
const FEW_TURNS: usize = 8;
const ROWS_AT_ONCE: usize = 64;

/// A longer run goes to `memcpy`.
pub(super) const LONGEST_INLINE: usize = 256;

/// `for_run!(len, kernel)` is the instance of `kernel::<PIECE, EXACT>` whose [`copy_run`] suits runs of `len` bytes.
macro_rules! for_run {
    ($len:expr, $kernel:ident) => {
        match $len {
            1 => $kernel::<1, true>,
            2..4 => $kernel::<2, false>,
            4 => $kernel::<4, true>,
            5..8 => $kernel::<4, false>,
            8..16 => $kernel::<8, false>,
            16..32 => $kernel::<16, false>,
            32..=$crate::kernels::copy::runs::LONGEST_INLINE => $kernel::<32, false>,
            _ => $kernel::<0, false>,
        }
    };
}

pub(super) use for_run;

/// Copies `len` bytes in pieces of a fixed size, the last of which overlaps the one before.
///
/// # Safety
/// As [`std::ptr::copy_nonoverlapping`], and [`for_run`] chose the parameters for `len`.
#[inline(always)]
pub(super) unsafe fn copy_run<const PIECE: usize, const EXACT: bool>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller guarantees `len` bytes on both sides, and `for_run` chose a piece no longer than that.
    unsafe {
        if PIECE == 0 {
            return to.copy_from_nonoverlapping(from, len);
        }
        let piece = |at: usize| to.add(at).cast::<[u8; PIECE]>().write(from.add(at).cast::<[u8; PIECE]>().read());
        piece(0);
        if PIECE == 32 {
            for at in (PIECE..len - PIECE).step_by(PIECE) {
                piece(at);
            }
        }
        if !EXACT {
            piece(len - PIECE);
        }
    }
}

pub(super) fn kernel(plane: &Plane) -> PlaneKernel {
    let Plane { columns, run, .. } = *plane;
    if columns.from == 0 && columns.to == run && run.is_power_of_two() && run <= 8 {
        return fill;
    }
    if columns.from == -(run as isize) && columns.to == run {
        let is_short = HAS_ROOM && REVERSED_IN_WORDS.contains(&(columns.len * run));
        match run {
            1 if is_short => return reverse_words::<1>,
            2 if is_short => return reverse_words::<2>,
            4 if is_short => return reverse_words::<4>,
            _ if columns.len < LEAST_REVERSED => {}
            1 => return reverse::<u8>,
            2 => return reverse::<u16>,
            4 => return reverse::<u32>,
            8 => return reverse::<u64>,
            _ => {}
        }
    }
    if run == size_of::<f32>() && columns.to >= FAR_APART && CAN_PREFETCH {
        return scatter;
    }
    for_run!(run, copy)
}

/// Reverses each row, in a loop that the compiler vectorises.
///
/// # Safety
/// As [`PlaneKernel`], for runs of one `T` that are adjacent on both sides, and fall in the source.
unsafe fn reverse<T>(plane: &Plane, from: *const u8, to: *mut u8) {
    let Plane { rows, columns, isa, .. } = *plane;
    dispatch!(isa, |_s| for row in 0..rows.len {
        let (from, to) = rows.at(row, from, to);
        for column in 0..columns.len {
            // SAFETY: the caller guarantees every run of the plane, and that this is where they lie.
            unsafe { to.cast::<T>().add(column).write_unaligned(from.cast::<T>().sub(column).read_unaligned()) };
        }
    })
}

/// Reverses each row eight bytes at a time, the last of which overlap those before.
///
/// # Safety
/// As [`reverse`], for runs of `SIZE` bytes.
unsafe fn reverse_words<const SIZE: usize>(plane: &Plane, from: *const u8, to: *mut u8) {
    const WORD: usize = size_of::<u64>();
    const LOW_BYTES: u64 = 0x00ff_00ff_00ff_00ff;
    let Plane { rows, columns, .. } = *plane;
    let Some(last) = (columns.len * SIZE).checked_sub(WORD) else {
        // SAFETY: the caller guarantees the plane, of which a thread may have got so narrow a part.
        return unsafe { copy_plainly(plane, from, to) };
    };
    // The rows are the inner loop, since each has so few words.
    for first in (0..rows.len).step_by(ROWS_AT_ONCE) {
        for at in (0..last + WORD).step_by(WORD).map(|at| at.min(last)) {
            for row in first..rows.len.min(first + ROWS_AT_ONCE) {
                let (from, to) = rows.at(row, from, to);
                // SAFETY: the caller guarantees the row, whose source ends with the run at `from`, and no word starts
                // past `last`.
                unsafe {
                    let word = from.add(SIZE).sub(at + WORD).cast::<u64>().read_unaligned();
                    let reversed = match SIZE {
                        1 => word.swap_bytes(),
                        2 => ((word & LOW_BYTES) << 8 | word >> 8 & LOW_BYTES).swap_bytes(),
                        _ => word.rotate_left(32),
                    };
                    to.add(at).cast::<u64>().write_unaligned(reversed);
                }
            }
        }
    }
}

/// Asks for the lines before it writes to them, so that the misses overlap. A cache of values gets a column this way.
///
/// # Safety
/// As [`PlaneKernel`], for runs of four bytes.
unsafe fn scatter(plane: &Plane, from: *const u8, to: *mut u8) {
    const AHEAD: usize = 32;
    let Plane { rows, columns, .. } = *plane;
    for row in 0..rows.len {
        let (from, to) = rows.at(row, from, to);
        (0..AHEAD.min(columns.len)).for_each(|column| prefetch(columns.at(column, from, to).1));
        for column in 0..columns.len {
            prefetch(columns.at((column + AHEAD).min(columns.len - 1), from, to).1);
            let (from, to) = columns.at(column, from, to);
            // SAFETY: the caller guarantees every run of the plane, and that it has four bytes.
            unsafe { copy_run::<4, true>(from, to, 4) };
        }
    }
}

/// Copies a run at a time.
///
/// # Safety
/// As [`PlaneKernel`].
pub(super) unsafe fn copy_plainly(plane: &Plane, from: *const u8, to: *mut u8) {
    let kernel: PlaneKernel = for_run!(plane.run, copy);
    // SAFETY: the caller guarantees the plane, and `for_run` chose the kernel for its runs.
    unsafe { kernel(plane, from, to) }
}

/// # Safety
/// As [`PlaneKernel`] and [`copy_run`].
unsafe fn copy<const PIECE: usize, const EXACT: bool>(plane: &Plane, from: *const u8, to: *mut u8) {
    // SAFETY: the caller guarantees all that `copy_rows` asks for.
    unsafe {
        if PIECE == 32 {
            // Such a piece is one vector, where they are wide.
            dispatch!(plane.isa, |_s| copy_rows::<PIECE, EXACT>(plane, from, to))
        } else {
            copy_rows::<PIECE, EXACT>(plane, from, to)
        }
    }
}

/// # Safety
/// As [`copy`].
#[inline(always)]
unsafe fn copy_rows<const PIECE: usize, const EXACT: bool>(plane: &Plane, from: *const u8, to: *mut u8) {
    let Plane { mut rows, mut columns, run, .. } = *plane;
    // A loop of a few turns costs more than its runs. So it goes outside, around as many rows as stay in the cache.
    let is_turned = columns.len < FEW_TURNS && rows.len > columns.len && run < 32;
    let mut part = columns.len;
    if is_turned {
        (rows, columns, part) = (columns, rows, ROWS_AT_ONCE);
    }
    let mut first = 0;
    while first < columns.len {
        let end = columns.len.min(first + part);
        for row in 0..rows.len {
            let (from, to) = rows.at(row, from, to);
            for column in first..end {
                let (from, to) = columns.at(column, from, to);
                // SAFETY: the caller guarantees every run of the plane, and that the parameters suit their length.
                unsafe { copy_run::<PIECE, EXACT>(from, to, run) };
            }
        }
        first = end;
    }
}

/// Repeats one element of 1, 2, 4 or 8 bytes along each row.
///
/// # Safety
/// As [`PlaneKernel`].
unsafe fn fill(plane: &Plane, from: *const u8, to: *mut u8) {
    let Plane { rows, columns, run, isa } = *plane;
    let len = columns.len * run;
    for row in 0..rows.len {
        let (from, to) = rows.at(row, from, to);
        // SAFETY: the caller guarantees that the element is readable and the row writable. `kernel` chose this only
        // where a row is contiguous, and the `match` takes a piece that fits in it. A piece is a whole number of
        // elements.
        unsafe {
            let word = match run {
                1 => u64::from(from.read()) * 0x0101_0101_0101_0101,
                2 => u64::from(from.cast::<u16>().read_unaligned()) * 0x0001_0001_0001_0001,
                4 => u64::from(from.cast::<u32>().read_unaligned()) * 0x0000_0001_0000_0001,
                _ => from.cast::<u64>().read_unaligned(),
            };
            match len {
                0 => {}
                1 => to.write(word as u8),
                2..4 => repeat(word as u16, to, len),
                4..8 => repeat(word as u32, to, len),
                8..32 => repeat(word, to, len),
                32..=LONGEST_INLINE => repeat([word; 4], to, len),
                _ => dispatch!(isa, |s| repeat_vectors(s, word, to, len)),
            }
        }
    }
}

/// # Safety
/// `len` bytes are writable, and that is at least one piece.
#[inline(always)]
unsafe fn repeat<T: Copy>(piece: T, to: *mut u8, len: usize) {
    let last = len - size_of::<T>();
    // SAFETY: the caller guarantees `len` writable bytes and at least one piece, and no piece starts past `last`.
    unsafe {
        if size_of::<T>() < 32 {
            // Up to four pieces, with no loop.
            for at in [0, last.min(size_of::<T>()), last.min(2 * size_of::<T>())] {
                to.add(at).cast::<T>().write_unaligned(piece);
            }
        } else {
            (0..last).step_by(size_of::<T>()).for_each(|at| to.add(at).cast::<T>().write_unaligned(piece));
        }
        to.add(last).cast::<T>().write_unaligned(piece);
    }
}

/// # Safety
/// `len` bytes are writable, and that is at least one vector.
#[inline(always)]
unsafe fn repeat_vectors<S: Simd>(s: S, word: u64, to: *mut u8, len: usize) {
    const GROUP: usize = 4;
    let vector = s.load(bytemuck::cast_slice(&[word; MAX_LANES / 2]));
    let last = len - size_of::<S::F>();
    let mut at = 0;
    // SAFETY: the caller guarantees `len` writable bytes, no vector starts past `last`, and a write needs no alignment.
    unsafe {
        // With one store in a turn, the loop would be slower than the cache.
        while at + GROUP * size_of::<S::F>() <= len {
            for _ in 0..GROUP {
                s.write(to.add(at).cast(), S::LANES, vector);
                at += size_of::<S::F>();
            }
        }
        while at < last {
            s.write(to.add(at).cast(), S::LANES, vector);
            at += size_of::<S::F>();
        }
        s.write(to.add(last).cast(), S::LANES, vector);
    }
}
