//! [`Narrow`] from the operations that all vectors have.

use super::Narrow;
use crate::kernels::simd::{Baseline, Simd};

impl Narrow for Baseline {
    #[inline(always)]
    fn narrow(self, scaled: [Self::F; 4], zero_point: i16) -> Self::I {
        let bound = |stored: i8| self.splat((i16::from(stored) - zero_point).into());
        let mut stored = [self.splat_int(zero_point.into()); 4];
        for (stored, scaled) in stored.iter_mut().zip(scaled) {
            *stored = self.add_int(*stored, self.to_int(self.clamp(scaled, bound(i8::MIN), bound(i8::MAX))));
        }
        self.pack_i8(stored)
    }
}
