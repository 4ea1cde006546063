//! [`Narrow`] in plain code.

use super::Narrow;
use crate::kernels::simd::{Baseline, Simd};

impl Narrow for Baseline {
    #[inline(always)]
    fn narrow(self, scaled: [Self::F; 4], zero_point: i16) -> Self::I {
        let bound = |stored: i8| self.splat((i16::from(stored) - zero_point).into());
        let mut bytes = [[0u8; 4]; 4];
        for (bytes, scaled) in bytes.iter_mut().zip(scaled) {
            let rounded = self.to_int(self.clamp(scaled, bound(i8::MIN), bound(i8::MAX)));
            *bytes = rounded.map(|lane| (lane + i32::from(zero_point)) as u8);
        }
        bytemuck::cast(bytes)
    }
}
