//! The bounds that a fused ReLU puts on a result.

/// A closed range of real numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Clamp {
    pub min: f32,
    pub max: f32,
}

impl std::hash::Hash for Clamp {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        [self.min, self.max].map(f32::to_bits).hash(state);
    }
}

impl Clamp {
    pub const NONE: Self = Self { min: f32::NEG_INFINITY, max: f32::INFINITY };
    pub const RELU: Self = Self { min: 0.0, max: f32::INFINITY };
    pub const RELU6: Self = Self { min: 0.0, max: 6.0 };

    /// NaN passes through.
    #[inline(always)]
    pub fn apply(self, value: f32) -> f32 {
        let value = if value < self.min { self.min } else { value };
        if value > self.max { self.max } else { value }
    }

    /// The one clamp that equals this one followed by `next`.
    pub fn then(self, next: Self) -> Self {
        Self { min: next.apply(self.min), max: next.apply(self.max) }
    }

    /// The bounds as stored integers, within the `(lowest, highest)` of their type.
    pub fn quantized(self, scale: f32, zero_point: i32, (lowest, highest): (i32, i32)) -> (i32, i32) {
        let stored = |real: f32| (libm::roundf(real / scale) as i32).saturating_add(zero_point).clamp(lowest, highest);
        (stored(self.min), stored(self.max))
    }
}
