//! What arm64 has of its own: the steps on half-precision sums, and the writing of whole and partial tiles.

use std::arch::aarch64::*;

use bytemuck::cast;
use half::f16;

use super::in_registers::each;
use super::{Activation, Epilogue, Finish, Residual, Table, Target};
use crate::kernels::Clamp;
use crate::kernels::halves::{Halves, LANES, V};
use crate::kernels::lanes::inlined;
use crate::kernels::unroll::unroll;

const VECTOR_BYTES: usize = size_of::<V>();

impl Epilogue {
    /// As [`Self::write_floats`], for [`Finish::Half`].
    ///
    /// # Safety
    /// `target` is valid for `pixels`.
    #[inline(always)]
    pub(in crate::kernels) unsafe fn write_halves<const ROWS: usize, const VECTORS: usize>(
        &self,
        h: Halves,
        mut sums: [[V; VECTORS]; ROWS],
        pixels: usize,
        target: &mut Target,
    ) {
        // SAFETY: the caller guarantees the target and its residual. `Epilogue::new` gave `Prelu` a table of slopes,
        // padded to whole vectors.
        unsafe {
            if target.residual.channels > target.first_channel {
                sums = add_residual(h, sums, pixels, target.residual, target.first_channel);
                target.residual = target.residual.skip(pixels);
            }
            let zero = vdupq_n_f32(0.0);
            match self.finish {
                Finish::Half(Activation::Clamp(Clamp { min, max })) => {
                    // Each bound on its own, since a ReLU has only one.
                    if min > f32::MIN {
                        let min = h.splat(min);
                        each!(sums, |sum, vector| h.max(min, sum));
                    }
                    if max < f32::MAX {
                        let max = h.splat(max);
                        each!(sums, |sum, vector| h.min(max, sum));
                    }
                }
                Finish::Half(Activation::Prelu) => {
                    let slopes = self.table_of::<f16>(Table::Slope, target.first_channel).cast::<V>();
                    each!(sums, |sum, vector| {
                        h.mul_add(h.min(zero, sum), slopes.add(vector).read_unaligned(), h.max(zero, sum))
                    });
                }
                Finish::Half(Activation::HardSwish) => {
                    let [three, six, sixth] = [h.splat(3.0), h.splat(6.0), h.splat(1.0 / 6.0)];
                    each!(sums, |sum, vector| h.mul(sum, h.mul(h.clamp(h.add(sum, three), zero, six), sixth)));
                }
                _ => {}
            }
            let bytes = target.channels * size_of::<f16>();
            write_vectors::<ROWS, VECTORS, { size_of::<f16>() }>(sums, target.pixels.take::<ROWS>(pixels), bytes);
        }
    }
}

/// # Safety
/// The residual has `pixels` readable pixels of halves, and more channels than `first_channel`.
#[inline(always)]
unsafe fn add_residual<const ROWS: usize, const VECTORS: usize>(
    h: Halves,
    mut sums: [[V; VECTORS]; ROWS],
    pixels: usize,
    residual: Residual,
    first_channel: usize,
) -> [[V; VECTORS]; ROWS] {
    let rows = residual.rows::<f16, ROWS>(pixels, first_channel);
    let channels = residual.channels - first_channel;
    let whole = channels / LANES;
    // SAFETY: the caller guarantees `pixels` pixels, and the spare rows repeat the last. Whole vectors are read only
    // where the residual has their channels, and `read_bytes` takes just those that are left.
    unsafe {
        unroll!(vector in 0..VECTORS, at most 5 => if vector < whole {
            unroll!(row in 0..ROWS => {
                sums[row][vector] = h.add(sums[row][vector], rows[row].cast::<V>().add(vector).read_unaligned());
            });
        });
        if whole < VECTORS && channels > whole * LANES {
            let rest = read_bytes(rows, whole * VECTOR_BYTES, channels % LANES * size_of::<f16>());
            unroll!(vector in 0..VECTORS, at most 5 => if vector == whole {
                unroll!(row in 0..ROWS => sums[row][vector] = h.add(sums[row][vector], rest[row]));
            });
        }
    }
    sums
}

/// Reads an even number of bytes, fewer than a vector has, from `at` in each row. The other lanes are zero.
///
/// # Safety
/// Those bytes are readable.
#[inline(always)]
unsafe fn read_bytes<const ROWS: usize>(rows: [*const f16; ROWS], at: usize, bytes: usize) -> [V; ROWS] {
    // SAFETY: the pieces are the bits of `bytes`, from the last to the first, so they lie within those that the caller
    // guarantees.
    unsafe {
        let mut vectors = [vdupq_n_u8(0); ROWS];
        macro_rules! piece {
            ($size:literal, $type:ty, $splat:ident) => {
                if bytes & $size != 0 {
                    let start = at + (bytes & !(2 * $size - 1));
                    unroll!(row in 0..ROWS => {
                        let piece = $splat(rows[row].byte_add(start).cast::<$type>().read_unaligned());
                        vectors[row] = vextq_u8::<{ 16 - $size }>(cast(piece), vectors[row]);
                    });
                }
            };
        }
        piece!(2, u16, vdupq_n_u16);
        piece!(4, u32, vdupq_n_u32);
        piece!(8, u64, vdupq_n_u64);
        std::mem::transmute_copy(&vectors)
    }
}

/// `backwards!(row => statement)`. The spare rows of a tile have the last pixel's address, so that pixel's own row must
/// be written after them.
macro_rules! backwards {
    ($row:ident => $body:expr) => {
        unroll!(from_last in 0..ROWS => {
            let $row = ROWS.wrapping_sub(from_last + 1);
            $body
        })
    };
}

/// Writes the first `bytes` of each row, which reach into its last vector unless there are just two.
///
/// # Safety
/// That many bytes are writable at each address, and they are whole elements.
#[inline(always)]
pub(super) unsafe fn write_vectors<const ROWS: usize, const VECTORS: usize, const ELEMENT: usize>(
    rows: [[V; VECTORS]; ROWS],
    to: [*mut u8; ROWS],
    bytes: usize,
) {
    // SAFETY: the caller guarantees `bytes` at each address, and a whole vector is written only where they have it.
    unsafe {
        let write =
            inlined!(|row: usize, vector: usize| to[row].cast::<V>().add(vector).write_unaligned(rows[row][vector]));
        if bytes == VECTORS * VECTOR_BYTES {
            return backwards!(row => unroll!(vector in 0..VECTORS, at most 5 => write(row, vector)));
        }
        let mut last = [rows[0][0]; ROWS];
        if VECTORS == 2 && bytes < VECTOR_BYTES {
            unroll!(row in 0..ROWS => last[row] = rows[row][0]);
        } else {
            backwards!(row => unroll!(vector in 0..VECTORS - 1, at most 5 => write(row, vector)));
            unroll!(row in 0..ROWS => last[row] = rows[row][VECTORS - 1]);
        }
        write_pieces::<ROWS, ELEMENT, VECTOR_BYTES>(last, to, bytes / VECTOR_BYTES * VECTOR_BYTES, bytes);
    }
}

/// Writes the first `bytes` of each row of a tile of bytes, in which a row takes `QUARTERS` quarters of a vector.
///
/// # Safety
/// That many bytes are writable at each address.
#[inline(always)]
pub(super) unsafe fn write_quarters<const ROWS: usize, const QUARTERS: usize>(
    groups: [int32x4_t; ROWS],
    to: [*mut u8; ROWS],
    bytes: usize,
) {
    let rows_in_group = 4 / QUARTERS;
    // SAFETY: the caller guarantees `bytes` at each address, and a whole row is written only if it has just those.
    unsafe {
        if bytes == QUARTERS * 4 {
            return backwards!(row => {
                let group = groups[row / rows_in_group];
                let from = (&raw const group).cast::<u8>().add(row % rows_in_group * QUARTERS * 4);
                to[row].copy_from_nonoverlapping(from, QUARTERS * 4)
            });
        }
        let mut rows = [cast(groups[0]); ROWS];
        unroll!(row in 0..ROWS => {
            let group = cast(groups[row / rows_in_group]);
            rows[row] = match row % rows_in_group * QUARTERS {
                0 => group,
                1 => vextq_f32::<1>(group, group),
                2 => vextq_f32::<2>(group, group),
                _ => vextq_f32::<3>(group, group),
            };
        });
        match QUARTERS {
            1 => write_pieces::<ROWS, 1, 4>(rows, to, 0, bytes),
            2 => write_pieces::<ROWS, 1, 8>(rows, to, 0, bytes),
            _ => write_pieces::<ROWS, 1, VECTOR_BYTES>(rows, to, 0, bytes),
        }
    }
}

/// Writes the first `bytes % BELOW` of each vector, from `at` on.
///
/// # Safety
/// Those bytes are writable, and they are whole elements.
#[inline(always)]
unsafe fn write_pieces<const ROWS: usize, const ELEMENT: usize, const BELOW: usize>(
    mut rows: [V; ROWS],
    to: [*mut u8; ROWS],
    mut at: usize,
    bytes: usize,
) {
    macro_rules! piece {
        ($size:literal, $type:ty) => {
            if const { $size >= ELEMENT && $size < BELOW } && bytes & $size != 0 {
                // SAFETY: the pieces are bits of `bytes`, so they end within those that the caller guarantees.
                backwards!(row => unsafe {
                    let pieces: [$type; 16 / $size] = cast(rows[row]);
                    to[row].add(at).cast::<$type>().write_unaligned(pieces[0]);
                    rows[row] = cast(vextq_u8::<$size>(cast(rows[row]), cast(rows[row])));
                });
                at += $size;
            }
        };
    }
    piece!(8, f64);
    piece!(4, f32);
    piece!(2, u16);
    piece!(1, u8);
    let _ = (at, rows);
}
