//! Which instructions this CPU has.

use once_cell::sync::Lazy;

use crate::error::{Result, err};

/// A family of instructions that kernels are written for. A later one of an architecture is preferred.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    /// What every CPU of the architecture has; on arm64 that includes NEON.
    Baseline,
    /// AVX2, FMA and F16C.
    #[cfg(target_arch = "x86_64")]
    Avx2,
    /// AVX2 with the 256-bit dot products.
    #[cfg(target_arch = "x86_64")]
    AvxVnni,
    /// AVX-512 F, BW, DQ and VL.
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni,
    #[cfg(target_arch = "aarch64")]
    DotProd,
    #[cfg(target_arch = "aarch64")]
    I8mm,
}

/// A [`Level`] that this CPU is known to support.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Isa(Level);

/// Each name that caps the level, and the most that it allows. A level's own name is the first that gives it.
const NAMES: &[(&str, Level)] = &[
    #[cfg(target_arch = "aarch64")]
    ("neon", Level::Baseline),
    ("scalar", Level::Baseline),
    #[cfg(target_arch = "x86_64")]
    ("sse4", Level::Baseline),
    #[cfg(target_arch = "x86_64")]
    ("avx2", Level::Avx2),
    #[cfg(target_arch = "x86_64")]
    ("avxvnni", Level::AvxVnni),
    #[cfg(target_arch = "x86_64")]
    ("avx512bw", Level::Avx512),
    #[cfg(target_arch = "x86_64")]
    ("avx512", Level::Avx512Vnni),
    #[cfg(target_arch = "aarch64")]
    ("dotprod", Level::DotProd),
    #[cfg(target_arch = "aarch64")]
    ("i8mm", Level::I8mm),
];

static SUPPORTED: Lazy<Vec<Isa>> = Lazy::new(|| {
    let found = detect().into_iter().filter_map(|(level, present)| present.then_some(level));
    std::iter::once(Level::Baseline).chain(found).map(Isa).collect()
});

#[cfg(target_arch = "x86_64")]
fn detect() -> [(Level, bool); 4] {
    use std::arch::is_x86_feature_detected as has;
    let avx2 = has!("avx2") && has!("fma") && has!("f16c");
    let avx512 = avx2 && has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl");
    [
        (Level::Avx2, avx2),
        (Level::AvxVnni, avx2 && has!("avxvnni")),
        (Level::Avx512, avx512),
        (Level::Avx512Vnni, avx512 && has!("avx512vnni")),
    ]
}

// The standard library asks `getauxval` on Android and Linux, and `sysctl` on Apple systems.
#[cfg(target_arch = "aarch64")]
fn detect() -> [(Level, bool); 2] {
    use std::arch::is_aarch64_feature_detected as has;
    [(Level::DotProd, has!("dotprod")), (Level::I8mm, has!("dotprod") && has!("i8mm"))]
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn detect() -> [(Level, bool); 0] {
    []
}

impl Isa {
    pub const BASELINE: Self = Self(Level::Baseline);

    /// Every level that this CPU has, the best last.
    pub fn supported() -> &'static [Self] {
        &SUPPORTED
    }

    pub fn best() -> Self {
        Self::supported().last().copied().unwrap_or(Self::BASELINE)
    }

    /// The best level that `cap` allows, a name such as `avx2`.
    pub fn capped(cap: &str) -> Result<Self> {
        let (_, most) = NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(cap)).ok_or_else(|| {
            let names: Vec<&str> = NAMES.iter().map(|(name, _)| *name).collect();
            err!(InvalidArgument, "unknown instruction set '{}'; choose from {}", cap.escape_debug(), names.join(", "))
        })?;
        Ok(Self::supported().iter().rfind(|isa| isa.0 <= *most).copied().unwrap_or(Self::BASELINE))
    }

    /// The best level that the `SERIN_ISA` variable allows.
    pub fn from_environment() -> Result<Self> {
        match std::env::var("SERIN_ISA") {
            Ok(cap) if !cap.is_empty() => Self::capped(&cap).map_err(|error| error.within(&"SERIN_ISA")),
            _ => Ok(Self::best()),
        }
    }

    /// This level, or a lower one whose vectors are narrower and still have `lanes` lanes: for short rows.
    #[inline]
    pub fn narrowed_to(self, lanes: usize) -> Self {
        let is_narrower = |isa: &&Self| isa.0 > Level::Baseline && (lanes..self.lanes()).contains(&isa.lanes());
        Self::supported().iter().find(is_narrower).copied().unwrap_or(self)
    }

    /// Whether there is half-precision arithmetic. The first CPUs that had it also had dot products.
    #[cfg(target_arch = "aarch64")]
    pub fn has_half_precision(self) -> bool {
        self.0 >= Level::DotProd && std::arch::is_aarch64_feature_detected!("fp16")
    }

    pub fn level(self) -> Level {
        self.0
    }

    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(_, level)| *level == self.0).map_or("scalar", |(name, _)| name)
    }
}
