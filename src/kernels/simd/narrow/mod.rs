//! Turns a tile's sums into bytes, and pairs of lanes into lanes.

#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(not(target_arch = "aarch64"))]
mod portable;
#[cfg(target_arch = "x86_64")]
pub(in crate::kernels) mod x86;

use super::{MAX_LANES, Simd, copy_few};

/// What the tile kernels need of an instruction set beyond [`Simd`].
pub(in crate::kernels) trait Narrow: Simd {
    /// Repeats two words through a vector.
    #[inline(always)]
    fn splat_pair(self, pair: [f32; 2]) -> Self::F {
        self.load(&[pair; MAX_LANES / 2].as_flattened()[..Self::LANES])
    }

    /// The even lanes of both vectors, and the odd ones.
    #[inline(always)]
    fn unzip(self, a: Self::F, b: Self::F) -> [Self::F; 2] {
        let mut lanes = [0.0; 2 * MAX_LANES];
        self.store(&mut lanes, a);
        self.store(&mut lanes[Self::LANES..], b);
        [0, 1].map(|first| self.load(&std::array::from_fn::<_, MAX_LANES, _>(|lane| lanes[2 * lane + first])))
    }

    /// Makes bytes of four vectors: rounds each lane to nearest even, adds the zero point and saturates.
    fn narrow(self, scaled: [Self::F; 4], zero_point: i16) -> Self::I;

    /// Writes `count` bytes, from the start of quarter `first` of the vector. They span `QUARTERS` quarters.
    ///
    /// # Safety
    /// That many bytes are writable, and the quarters are within the vector.
    #[inline(always)]
    unsafe fn write_quarters<const QUARTERS: usize>(self, to: *mut u8, count: usize, bytes: Self::I, first: usize) {
        let from = (&raw const bytes).cast::<u8>().wrapping_add(first * Self::LANES);
        // SAFETY: the caller guarantees `count` writable bytes, and that they lie within the vector from quarter
        // `first`. Each copy has a fixed size, so none becomes a call.
        unsafe {
            if count == QUARTERS * Self::LANES {
                return to.copy_from_nonoverlapping(from, QUARTERS * Self::LANES);
            }
            let whole = (QUARTERS - 1) * Self::LANES;
            to.copy_from_nonoverlapping(from, whole);
            copy_few(from.add(whole), to.add(whole), count - whole, QUARTERS * Self::LANES - whole);
        }
    }
}
