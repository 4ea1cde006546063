//! The tables of inner loops, and the choice among them for a CPU.

#[cfg(target_arch = "aarch64")]
use super::arm;
use super::compact::CompactKernels;
use super::depthwise::DepthwiseKernels;
#[cfg(not(target_arch = "aarch64"))]
use super::plain;
use super::skipping::SkippingKernels;
use super::tile::TileKernels;
#[cfg(target_arch = "x86_64")]
use super::x86;
use super::{Arrangement, Word};
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use crate::kernels::Feature;
use crate::kernels::Isa;
use crate::kernels::matrix_unit::MatrixUnit;

/// The inner loops of one [`Dot`](super::Dot).
pub(in crate::kernels) struct Kernels {
    pub word: Word,
    pub arrangement: Arrangement,
    /// The channels in a vector of sums.
    pub lanes: usize,
    /// For panels of one vector, two vectors, and so on.
    pub tiles: &'static [TileKernels],
    /// The same for paired panels, or none.
    pub paired_tiles: &'static [TileKernels],
    pub depthwise: DepthwiseKernels,
    pub compact: CompactKernels,
    /// Absent if the arithmetic cannot take 8-bit weights in a file's order.
    #[cfg(feature = "language")]
    pub unpacked: Option<super::unpacked::Kernel>,
}

/// `kernels!(Dot, rows x vectors, ...)` lists the tile that suits each width of panel. After it may come
/// `; paired rows x vectors, ...`, or `; depthwise Dot` for an instruction that suits only the tiles.
macro_rules! kernels {
    ($dot:ty, $($rows:literal x $vectors:literal),* $(; paired $($paired_rows:literal x $paired_vectors:literal),*)?) => {
        kernels!($dot, $($rows x $vectors),* $(; paired $($paired_rows x $paired_vectors),*)?; depthwise $dot)
    };
    (
        $dot:ty, $($rows:literal x $vectors:literal),* $(; paired $($paired_rows:literal x $paired_vectors:literal),*)?;
        depthwise $depthwise:ty
    ) => {{
        use $crate::kernels::dot::{Dot, Kernels, compact::CompactKernels, depthwise::DepthwiseKernels, tile::TileKernels};
        &Kernels {
            arrangement: <$dot as Dot>::ARRANGEMENT,
            word: <$dot as Dot>::WORD,
            lanes: <$dot as Dot>::CHANNELS,
            tiles: const { &[$(TileKernels::new::<$dot, $rows, { $rows / 2 }, $vectors, $vectors, false>()),*] },
            paired_tiles: const { &[$($(
                TileKernels::new::<$dot, $paired_rows, { $paired_rows / 2 }, $paired_vectors, { 2 * $paired_vectors - 1 }, true>()
            ),*)?] },
            depthwise: DepthwiseKernels::new::<$depthwise>(),
            compact: CompactKernels::new::<$depthwise>(),
            #[cfg(feature = "language")]
            unpacked: $crate::kernels::dot::unpacked::kernel::<$depthwise>(),
        }
    }};
}
pub(super) use kernels;

/// Inner loops that this CPU can run. Each constructor picks them by an [`Isa`], which exists only if the CPU has it,
/// so holding a family proves that its instructions are there.
#[derive(Clone, Copy)]
pub(crate) struct Family {
    pub(in crate::kernels) kernels: &'static Kernels,
    isa: Isa,
    /// Whether a sum must take its terms in their order, and so be the same on every CPU.
    pub(in crate::kernels) in_order: bool,
    pub(in crate::kernels) matrix_unit: Option<MatrixUnit>,
}

impl Family {
    fn new(kernels: &'static Kernels, isa: Isa) -> Self {
        Self { kernels, isa, in_order: false, matrix_unit: None }
    }

    pub fn float(isa: Isa) -> Self {
        let kernels = match () {
            #[cfg(target_arch = "x86_64")]
            () if isa.has(Feature::Avx512) => x86::FLOAT_AVX512,
            #[cfg(target_arch = "x86_64")]
            () if isa.has(Feature::Avx2) => x86::FLOAT_AVX2,
            #[cfg(target_arch = "aarch64")]
            () => arm::FLOAT,
            #[cfg(not(target_arch = "aarch64"))]
            () => plain::FLOAT,
        };
        Self::new(kernels, isa)
    }

    /// For tensors of halves, if the CPU computes on them.
    pub fn half(isa: Isa) -> Option<Self> {
        #[cfg(target_arch = "aarch64")]
        if crate::kernels::HAS_HALVES && isa.has(Feature::Fp16) {
            return Some(Self::new(arm::HALF, isa));
        }
        let _ = isa;
        None
    }

    /// Float kernels for sums that become integers.
    pub fn float_in_order(isa: Isa) -> Self {
        Self { in_order: true, ..Self::float(isa) }
    }

    /// For 8-bit activations and weights.
    pub fn integer(isa: Isa) -> Self {
        let kernels = match () {
            #[cfg(target_arch = "x86_64")]
            () if isa.has(Feature::Avx512Vnni) => x86::QUADS_AVX512,
            #[cfg(target_arch = "x86_64")]
            () if isa.has(Feature::Avx512) => x86::PAIRS_AVX512,
            #[cfg(target_arch = "x86_64")]
            () if isa.has(Feature::AvxVnni) => x86::QUADS_AVX2,
            #[cfg(target_arch = "x86_64")]
            () if isa.has(Feature::Avx2) => x86::PAIRS_AVX2,
            #[cfg(target_arch = "aarch64")]
            () if isa.has(Feature::I8mm) => arm::I8MM,
            #[cfg(target_arch = "aarch64")]
            () if isa.has(Feature::DotProd) => arm::DOTPROD,
            #[cfg(target_arch = "aarch64")]
            () => arm::WIDENING,
            #[cfg(arm32_neon)]
            () => super::arm32::BYTES,
            #[cfg(not(any(target_arch = "aarch64", arm32_neon)))]
            () => plain::BYTES,
        };
        Self::new(kernels, isa)
    }

    /// In place of [`Self::integer`] for dense layers: the same arithmetic, on packed weights that stay bytes.
    #[cfg(target_arch = "x86_64")]
    pub fn with_narrow_weights(self) -> Option<Self> {
        self.has_avx2_pairs().then(|| Self::new(x86::NARROW_PAIRS_AVX2, self.isa))
    }

    /// Likewise, a quicker arithmetic for constant weights that are mostly small.
    #[cfg(target_arch = "x86_64")]
    pub fn with_limited_weights(self) -> Option<Self> {
        self.has_avx2_pairs().then(|| Self::new(x86::LIMITED_QUADS_AVX2, self.isa))
    }

    pub(in crate::kernels) fn has_avx2_pairs(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        return self.word() == Word::Pair && self.isa.has(Feature::Avx2) && !self.isa.has(Feature::Avx512);
        #[cfg(not(target_arch = "x86_64"))]
        false
    }

    /// The loops that skip zeros, if this family has any.
    pub(in crate::kernels) fn skipping_kernels(self) -> Option<&'static SkippingKernels> {
        if !crate::trim::FLOAT_LAYERS.is_kept() || self.word() != Word::Float || self.has_matrix_unit() {
            return None;
        }
        match () {
            #[cfg(target_arch = "x86_64")]
            () if self.isa.has(Feature::Avx512) => Some(x86::SKIPPING_AVX512),
            #[cfg(target_arch = "x86_64")]
            () if self.isa.has(Feature::Avx2) => Some(x86::SKIPPING_AVX2),
            #[cfg(target_arch = "aarch64")]
            () => Some(arm::SKIPPING),
            #[cfg(not(target_arch = "aarch64"))]
            () => None,
        }
    }

    /// Whether dense layers have no way but to pack each byte of their weights as 16 bits.
    pub fn widens_bytes(self) -> bool {
        self.word() == Word::Pair && !self.has_avx2_pairs()
    }

    /// The family with the CPU's matrix unit, if there is one, and a dense layer of these sizes and one group gains
    /// from it.
    pub fn with_matrix_unit(self, pixels: usize, depth: usize, channels: usize) -> Self {
        let Some(unit) = MatrixUnit::for_layer(self.isa, self.word(), pixels, depth, channels) else { return self };
        // The unit shares its packed weights with the tiles, and cannot read the order that `smmla` wants.
        #[cfg(target_arch = "aarch64")]
        let kernels =
            if crate::trim::INTEGER_LAYERS.is_kept() && self.word().is_integer() { arm::DOTPROD } else { self.kernels };
        #[cfg(not(target_arch = "aarch64"))]
        let kernels = self.kernels;
        Self { kernels, matrix_unit: Some(unit), ..self }
    }

    pub fn has_matrix_unit(self) -> bool {
        self.matrix_unit.is_some()
    }

    #[inline]
    pub fn isa(self) -> Isa {
        self.isa
    }

    #[inline]
    pub fn word(self) -> Word {
        self.kernels.word
    }

    #[inline]
    pub fn lanes(self) -> usize {
        self.kernels.lanes
    }

    /// The size of an activation in a tensor.
    #[inline]
    pub fn element_size(self) -> usize {
        match self.word() {
            word if word.is_integer() => size_of::<i8>(),
            word if word.is_half() => size_of::<half::f16>(),
            _ => size_of::<f32>(),
        }
    }

    /// The cost of `macs` multiply-accumulates, in the pool's units.
    pub fn cost(self, macs: usize) -> usize {
        /// The products of words that take as long as one elementwise operation.
        const WORDS_PER_OPERATION: usize = 4;
        macs / (WORDS_PER_OPERATION * self.word().depth())
    }
}
