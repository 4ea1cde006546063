//! The orders in which instructions want a panel's weights.

use super::WORD;

/// How a row of a panel, which has a word for each channel, is rearranged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "no architecture has them all")]
pub(in crate::kernels) enum Arrangement {
    /// Not at all.
    Words,
    /// Each vector has the low 16 bits of its four words, and then their high 16 bits. The kernels add each weight of
    /// the high bits once too often.
    SplitWords,
    /// The same order over two vectors: eight channels' first halves, and then their second ones.
    SplitVectors,
    /// Two rows are interleaved, so that each channel has two words side by side. Segments are padded to whole pairs.
    WordPairs,
    /// For AVX2. A packed word has four bytes, where a word of the input has two numbers. Each vector has the first two
    /// bytes of its eight words, and then their last two.
    NarrowPairs,
    /// For AVX2. The order is plain, and no two bytes add up to more than the instruction can take.
    LimitedWords,
}

/// The words in a vector of Arm.
const LANES: usize = 4;
/// The vectors in their widest panel.
const WIDEST_PANEL: usize = 4;

impl Arrangement {
    /// Rearranges rows of `width` words.
    pub fn apply(self, words: &mut [f32], width: usize) {
        match self {
            Self::Words | Self::LimitedWords => {}
            Self::SplitWords => split::<LANES>(words),
            #[cfg(target_arch = "x86_64")]
            Self::NarrowPairs => split_with_sse2(words),
            #[cfg(not(target_arch = "x86_64"))]
            Self::NarrowPairs => unreachable!("it is for AVX2"),
            Self::SplitVectors => split::<{ 2 * LANES }>(words),
            Self::WordPairs => words.as_chunks_mut().0.chunks_exact_mut(2 * width / LANES).for_each(interleave_rows),
        }
    }

    #[inline]
    pub fn is_narrow(self) -> bool {
        cfg!(target_arch = "x86_64") && self == Self::NarrowPairs
    }

    #[inline]
    pub fn is_limited(self) -> bool {
        cfg!(target_arch = "x86_64") && self == Self::LimitedWords
    }

    /// Whether the kernels add the weight of this element of a segment once too often.
    #[inline]
    pub fn adds_extra(self, element: usize) -> bool {
        self == Self::SplitWords && element % WORD >= WORD / 2
    }
}

/// Within each group of `WORDS`, puts their low halves before their high ones.
fn split<const WORDS: usize>(words: &mut [f32]) {
    for group in bytemuck::cast_slice_mut::<_, i32>(words).as_chunks_mut::<WORDS>().0 {
        let low = group.map(|word| word as i16);
        let high = group.map(|word| (word >> i16::BITS) as i16);
        bytemuck::cast_slice_mut(group).copy_from_slice([low, high].as_flattened());
    }
}

/// [`split`] for groups of eight, which the compiler would do a word at a time.
#[cfg(target_arch = "x86_64")]
fn split_with_sse2(words: &mut [f32]) {
    use std::arch::x86_64::{__m128i, _mm_packs_epi32, _mm_slli_epi32, _mm_srai_epi32};
    for group in words.as_chunks_mut::<{ 2 * LANES }>().0 {
        let [a, b]: [__m128i; 2] = bytemuck::cast(*group);
        // SAFETY: every x86-64 CPU has these instructions.
        *group = bytemuck::cast(unsafe {
            let high_halves = |a, b| _mm_packs_epi32(_mm_srai_epi32::<16>(a), _mm_srai_epi32::<16>(b));
            [high_halves(_mm_slli_epi32::<16>(a), _mm_slli_epi32::<16>(b)), high_halves(a, b)]
        });
    }
}

/// Alternates the words of two rows, which `vectors` holds one after the other.
fn interleave_rows(vectors: &mut [[f32; LANES]]) {
    let row_len = vectors.len() / 2;
    let before: [[f32; LANES]; 2 * WIDEST_PANEL] = std::array::from_fn(|vector| vectors[vector.min(vectors.len() - 1)]);
    for (vector, to) in vectors.chunks_exact_mut(2).enumerate() {
        let a = before[vector];
        let b = before[row_len + vector];
        to.copy_from_slice(&[[a[0], b[0], a[1], b[1]], [a[2], b[2], a[3], b[3]]]);
    }
}
