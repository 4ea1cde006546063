//! Which instructions this CPU has.

use once_cell::sync::Lazy;

use crate::error::{Result, err};

/// Instructions that kernels are written for, beyond what every CPU of the architecture has. On arm64, that is NEON.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Feature {
    /// AVX2, FMA and F16C.
    #[cfg(target_arch = "x86_64")]
    Avx2,
    /// The 256-bit dot products, and AVX2.
    #[cfg(target_arch = "x86_64")]
    AvxVnni,
    /// AVX-512 F, BW, DQ and VL, and AVX2.
    #[cfg(target_arch = "x86_64")]
    Avx512,
    /// The 512-bit dot products, and AVX-512.
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni,
    /// Arithmetic on vectors of halves.
    #[cfg(target_arch = "aarch64")]
    Fp16,
    #[cfg(target_arch = "aarch64")]
    DotProd,
    /// `smmla`, and the dot products.
    #[cfg(target_arch = "aarch64")]
    I8mm,
    /// SME2 with outer products of floats, halves and bytes, and the dot products. It implies no SVE.
    #[cfg(target_arch = "aarch64")]
    Sme2,
}

impl Feature {
    const fn bit(self) -> u8 {
        1 << self as u8
    }

    #[cfg(target_arch = "x86_64")]
    fn is_present(self) -> bool {
        use std::arch::is_x86_feature_detected as has;
        match self {
            Self::Avx2 => has!("avx2") && has!("fma") && has!("f16c"),
            Self::AvxVnni => Self::Avx2.is_present() && has!("avxvnni"),
            Self::Avx512 => {
                Self::Avx2.is_present() && has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl")
            }
            Self::Avx512Vnni => Self::Avx512.is_present() && has!("avx512vnni"),
        }
    }

    // The standard library asks `getauxval` on Android and Linux, and `sysctl` on Apple systems.
    #[cfg(target_arch = "aarch64")]
    fn is_present(self) -> bool {
        use std::arch::is_aarch64_feature_detected as has;
        match self {
            Self::Fp16 => has!("fp16"),
            Self::DotProd => has!("dotprod"),
            Self::I8mm => has!("dotprod") && has!("i8mm"),
            Self::Sme2 => has!("dotprod") && super::arm_cpu::has_sme2(),
        }
    }

    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    fn is_present(self) -> bool {
        match self {}
    }
}

/// A set of [`Feature`]s that this CPU is known to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Isa(u8);

/// The names that cap the set. Each allows its own feature and those of the names before it, and a CPU may lack any.
const CAPS: &[(&str, Option<Feature>)] = &[
    #[cfg(any(target_arch = "aarch64", arm32_neon))]
    ("neon", None),
    ("scalar", None),
    #[cfg(target_arch = "x86_64")]
    ("sse4", None),
    #[cfg(target_arch = "x86_64")]
    ("avx2", Some(Feature::Avx2)),
    #[cfg(target_arch = "x86_64")]
    ("avxvnni", Some(Feature::AvxVnni)),
    #[cfg(target_arch = "x86_64")]
    ("avx512bw", Some(Feature::Avx512)),
    #[cfg(target_arch = "x86_64")]
    ("avx512", Some(Feature::Avx512Vnni)),
    #[cfg(target_arch = "aarch64")]
    ("fp16", Some(Feature::Fp16)),
    #[cfg(target_arch = "aarch64")]
    ("dotprod", Some(Feature::DotProd)),
    #[cfg(target_arch = "aarch64")]
    ("i8mm", Some(Feature::I8mm)),
    #[cfg(target_arch = "aarch64")]
    ("sme2", Some(Feature::Sme2)),
];

/// What each of [`CAPS`] leaves of this CPU's features.
static CAPPED: Lazy<[Isa; CAPS.len()]> = Lazy::new(|| {
    let mut bits = 0;
    std::array::from_fn(|cap| {
        bits |= CAPS[cap].1.filter(|feature| feature.is_present()).map_or(0, Feature::bit);
        Isa(bits)
    })
});

impl Isa {
    pub const BASELINE: Self = Self(0);

    /// Every set that a cap can give on this CPU, the largest last.
    #[cfg(test)]
    pub fn supported() -> &'static [Self] {
        static DISTINCT: Lazy<Vec<Isa>> = Lazy::new(|| CAPPED.chunk_by(Isa::eq).map(|same| same[0]).collect());
        &DISTINCT
    }

    pub fn best() -> Self {
        CAPPED[CAPS.len() - 1]
    }

    /// The features that `cap` allows, a name such as `avx2`.
    pub fn capped(cap: &str) -> Result<Self> {
        let position = CAPS.iter().position(|(name, _)| name.eq_ignore_ascii_case(cap)).ok_or_else(|| {
            let names: Vec<&str> = CAPS.iter().map(|(name, _)| *name).collect();
            err!(InvalidArgument, "unknown instruction set '{}'; choose from {}", cap.escape_debug(), names.join(", "))
        })?;
        Ok(CAPPED[position])
    }

    /// The features that the `SERIN_ISA` variable allows.
    pub fn from_environment() -> Result<Self> {
        match std::env::var("SERIN_ISA") {
            Ok(cap) if !cap.is_empty() => Self::capped(&cap).map_err(|error| error.within(&"SERIN_ISA")),
            _ => Ok(Self::best()),
        }
    }

    #[inline]
    #[cfg_attr(target_arch = "arm", allow(dead_code, reason = "there is no feature to ask for"))]
    pub fn has(self, feature: Feature) -> bool {
        self.0 & feature.bit() != 0
    }

    /// This set, or a smaller one whose vectors are narrower and still have `lanes` lanes: for short rows.
    #[inline]
    pub fn narrowed_to(self, lanes: usize) -> Self {
        #[cfg(target_arch = "x86_64")]
        if self.has(Feature::Avx512) && lanes <= Self(Feature::Avx2.bit()).lanes() {
            return Self(Feature::Avx2.bit());
        }
        let _ = lanes;
        self
    }

    /// The lowest cap that gives this set.
    pub fn name(self) -> &'static str {
        CAPS[CAPPED.iter().position(|&capped| capped == self).unwrap_or(0)].0
    }
}
