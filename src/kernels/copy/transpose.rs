//! Transposes a plane in tiles. Its rows are adjacent in the source, and its columns in the destination.

use super::{Axis, Plane, PlaneKernel, runs};
use crate::kernels::HAS_ROOM;
use crate::kernels::lanes::inlined;
use crate::kernels::simd::{MAX_LANES, Simd, dispatch};

/// How many bytes of the destination's rows are finished together, so that the lines read for them stay cached.
const STRIP: usize = 256;
/// More lines than this would push each other out of the cache, where they are a power of two apart.
const MOST_LINES_READ: usize = 64;
/// The bytes along a side of a narrow tile.
pub(super) const TILE_BYTES: usize = 16;
/// The most elements along a side of a tile.
pub(super) const LARGEST_SIDE: usize = 16;
/// A thinner or a smaller plane is not worth padding to whole tiles.
const LEAST_PADDED_SIDE: usize = 4;
const LEAST_PADDED_ELEMENTS: usize = LARGEST_SIDE * LARGEST_SIDE;

pub(super) fn kernel(size: usize) -> Option<PlaneKernel> {
    match size {
        1 => Some(transpose::<1, 16>),
        2 => Some(transpose::<2, 8>),
        4 => Some(transpose::<4, 4>),
        8 => Some(transpose::<8, 2>),
        _ => None,
    }
}

/// `SIDE` elements of `SIZE` bytes make 16 bytes.
///
/// # Safety
/// As [`PlaneKernel`]. The same goes for each function below.
unsafe fn transpose<const SIZE: usize, const SIDE: usize>(plane: &Plane, from: *const u8, to: *mut u8) {
    let Plane { rows, columns, isa, .. } = *plane;
    let side = rows.len.min(columns.len);
    // SAFETY: the caller guarantees the plane. Each test below finds the shape that its function needs.
    unsafe {
        if SIZE == 4 && side >= isa.lanes() {
            dispatch!(isa, |s| wide_tiles(s, plane, from, to));
        } else if side >= SIDE {
            let tile = inlined!(|from, to| narrow_tile::<SIZE, SIDE>(plane, from, to));
            dispatch!(isa, |_s| for_tiles(plane, SIDE, from, to, tile));
        } else if let Some(kernel) = few_planes::<SIZE>(plane) {
            kernel(plane, from, to);
        } else if HAS_ROOM && side >= LEAST_PADDED_SIDE && rows.len * columns.len >= LEAST_PADDED_ELEMENTS {
            padded(plane, SIDE, transpose::<SIZE, SIDE>, from, to);
        } else {
            runs::copy_plainly(plane, from, to);
        }
    }
}

/// The kernel that joins two, three or four planes into pixels or takes them apart, if that is all that a plane asks.
#[inline(always)]
fn few_planes<const SIZE: usize>(&Plane { rows, columns, .. }: &Plane) -> Option<PlaneKernel> {
    let joins = |count: usize| columns.len == count && rows.to == count * SIZE;
    let splits = |count: usize| rows.len == count && columns.from == (count * SIZE) as isize;
    Some(match SIZE {
        1 | 4 if joins(3) => interleave::<SIZE, 3>,
        1 | 4 if splits(3) => deinterleave::<SIZE, 3>,
        _ if !HAS_ROOM => return None,
        1 | 2 | 4 if joins(2) => interleave::<SIZE, 2>,
        1 | 2 | 4 if splits(2) => deinterleave::<SIZE, 2>,
        1 | 2 if joins(4) => interleave::<SIZE, 4>,
        1 | 2 if splits(4) => deinterleave::<SIZE, 4>,
        _ => return None,
    })
}

/// For a plane with one side shorter than a tile's `side`, and one that is not. A strip at a time is copied to a buffer
/// that has whole tiles, where `kernel` transposes it.
///
/// # Safety
/// As [`transpose`], of which `kernel` is the instance for the plane's runs.
#[inline(never)]
unsafe fn padded(plane: &Plane, side: usize, kernel: PlaneKernel, from: *const u8, to: *mut u8) {
    const LEN: usize = 128;
    let Plane { rows, columns, run: size, isa } = *plane;
    let [staged, turned] = &mut [[0u8; LEN * TILE_BYTES]; 2];
    let is_tall = rows.len > columns.len;
    let long = if is_tall { rows } else { columns };
    for start in (0..long.len).step_by(LEN) {
        // A last strip that is shorter than a tile overlaps the one before.
        let len = (long.len - start).clamp(side, LEN);
        let (from, to) = long.at(start.min(long.len - len), from, to);
        let [height, width] = if is_tall { [len, columns.len] } else { [rows.len, len] };
        let [staged_step, turned_step] = [height, width].map(|len| len.max(side) * size);
        let line = |columns: Axis, run: usize| Plane { rows: Axis::UNIT, columns, run, isa };
        let tiles = Plane {
            rows: Axis::new(height.max(side), size, turned_step),
            columns: Axis::new(width.max(side), staged_step, size),
            ..*plane
        };
        let gathering = line(Axis { len: width, from: columns.from, to: staged_step }, height * size);
        let scattering = line(Axis::new(height, turned_step, rows.to), width * size);
        // SAFETY: the caller guarantees the plane, within which the strip lies. Its tiles have 16 bytes one way and at
        // most `LEN` elements the other, as the buffers do.
        unsafe {
            runs::copy_plainly(&gathering, from, staged.as_mut_ptr());
            kernel(&tiles, staged.as_ptr(), turned.as_mut_ptr());
            runs::copy_plainly(&scattering, turned.as_ptr(), to);
        }
    }
}

/// Visits square tiles that cover the plane. The last of a row or a column overlaps the one before.
#[inline(always)]
fn for_tiles(plane: &Plane, side: usize, from: *const u8, to: *mut u8, tile: impl Fn(*const u8, *mut u8)) {
    let Plane { rows, columns, run, .. } = *plane;
    let strip = (STRIP / run).min(MOST_LINES_READ);
    for first in (0..columns.len).step_by(strip) {
        for row in (0..rows.len).step_by(side) {
            let (from, to) = rows.at(row.min(rows.len - side), from, to);
            for column in (first..columns.len.min(first + strip)).step_by(side) {
                let (from, to) = columns.at(column.min(columns.len - side), from, to);
                tile(from, to);
            }
        }
    }
}

/// # Safety
/// As [`transpose`].
#[inline(always)]
unsafe fn wide_tiles<S: Simd>(s: S, plane: &Plane, from: *const u8, to: *mut u8) {
    let Plane { rows, columns, .. } = *plane;
    for_tiles(
        plane,
        S::LANES,
        from,
        to,
        #[inline(always)]
        |from, to| {
            let mut tile = [s.splat(0.0); MAX_LANES];
            for (index, vector) in tile[..S::LANES].iter_mut().enumerate() {
                // SAFETY: the caller guarantees the plane, and `for_tiles` keeps the tile that is read within it.
                *vector = unsafe { s.read(columns.at(index, from, to).0.cast(), S::LANES) };
            }
            s.transpose(&mut tile);
            for (index, &vector) in tile[..S::LANES].iter().enumerate() {
                // SAFETY: the caller guarantees the plane, and `for_tiles` keeps the tile that is written within it.
                unsafe { s.write(rows.at(index, from, to).1.cast(), S::LANES, vector) };
            }
        },
    );
}

/// # Safety
/// As [`transpose`].
#[inline(always)]
unsafe fn narrow_tile<const SIZE: usize, const SIDE: usize>(plane: &Plane, from: *const u8, to: *mut u8) {
    let mut tile = [[0u8; 16]; SIDE];
    for (index, vector) in tile.iter_mut().enumerate() {
        // SAFETY: the caller guarantees that the tile that is read lies within the plane.
        *vector = unsafe { plane.columns.at(index, from, to).0.cast::<[u8; 16]>().read() };
    }
    // Each round rotates the bits of an element's position by one, and half of the bits are the row's.
    for _ in 0..SIDE.ilog2() {
        let before = tile;
        for index in 0..SIDE / 2 {
            [tile[2 * index], tile[2 * index + 1]] = zip::<SIZE>(before[index], before[index + SIDE / 2]);
        }
    }
    for (index, vector) in tile.into_iter().enumerate() {
        // SAFETY: the caller guarantees that the tile that is written lies within the plane.
        unsafe { plane.rows.at(index, from, to).1.cast::<[u8; 16]>().write(vector) };
    }
}

/// Alternates the elements of `a` and `b`.
#[inline(always)]
fn zip<const SIZE: usize>(a: [u8; 16], b: [u8; 16]) -> [[u8; 16]; 2] {
    if SIZE == 8 {
        let [a, b]: [[u64; 2]; 2] = bytemuck::cast([a, b]);
        return bytemuck::cast([[a[0], b[0]], [a[1], b[1]]]);
    }
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has SSE2.
    unsafe {
        use std::arch::x86_64::*;
        let a = bytemuck::cast(a);
        let b = bytemuck::cast(b);
        bytemuck::cast(match SIZE {
            1 => [_mm_unpacklo_epi8(a, b), _mm_unpackhi_epi8(a, b)],
            2 => [_mm_unpacklo_epi16(a, b), _mm_unpackhi_epi16(a, b)],
            _ => [_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b)],
        })
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: every arm64 CPU has NEON, and any 16 bytes are a vector.
    unsafe {
        use std::arch::aarch64::*;
        use std::mem::transmute_copy as cast;
        match SIZE {
            1 => cast(&vzipq_u8(cast(&a), cast(&b))),
            2 => cast(&vzipq_u16(cast(&a), cast(&b))),
            _ => cast(&vzipq_u32(cast(&a), cast(&b))),
        }
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    {
        let byte = |at: usize| [a, b][at / SIZE % 2][at / SIZE / 2 * SIZE + at % SIZE];
        [std::array::from_fn(byte), std::array::from_fn(|at| byte(at + 16))]
    }
}

/// Joins `N` planes into pixels, in a loop that the compiler vectorises.
///
/// # Safety
/// As [`transpose`], for `N` columns and rows that are adjacent in the destination.
unsafe fn interleave<const SIZE: usize, const N: usize>(plane: &Plane, from: *const u8, to: *mut u8) {
    let Plane { rows, columns, isa, .. } = *plane;
    let planes: [*const u8; N] = std::array::from_fn(|plane| columns.at(plane, from, to).0);
    dispatch!(isa, |_s| {
        // Copies, which no store can be thought to change.
        let len = rows.len;
        let planes = { planes };
        let to = { to };
        for index in 0..len {
            for (channel, plane) in planes.iter().enumerate() {
                // SAFETY: the caller guarantees `N` source rows of `len` elements, and room for `len` pixels.
                unsafe { to.add((N * index + channel) * SIZE).copy_from_nonoverlapping(plane.add(index * SIZE), SIZE) };
            }
        }
    })
}

/// The inverse of [`interleave`].
///
/// # Safety
/// As [`transpose`], for `N` rows and columns that are adjacent in the source.
unsafe fn deinterleave<const SIZE: usize, const N: usize>(plane: &Plane, from: *const u8, to: *mut u8) {
    let Plane { rows, columns, isa, .. } = *plane;
    let planes: [*mut u8; N] = std::array::from_fn(|plane| rows.at(plane, from, to).1);
    dispatch!(isa, |_s| {
        // Copies, as in `interleave`.
        let len = columns.len;
        let planes = { planes };
        let from = { from };
        for index in 0..len {
            for (channel, plane) in planes.iter().enumerate() {
                // SAFETY: the caller guarantees `len` source pixels, and room for `N` rows of `len` elements.
                unsafe {
                    plane.add(index * SIZE).copy_from_nonoverlapping(from.add((N * index + channel) * SIZE), SIZE)
                };
            }
        }
    })
}
