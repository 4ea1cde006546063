//! The orders in which instructions want a panel's weights.

use super::WORD;

/// How a row of a panel, which has a word for each channel, is rearranged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(target_arch = "aarch64"), allow(dead_code, reason = "only the Arm kernels rearrange"))]
pub(in crate::kernels) enum Order {
    /// Not at all.
    Words,
    /// Each vector has the first halves of its four words, and then the second halves. The kernels add each weight of
    /// a second half once too often.
    SplitWords,
    /// The same over two vectors. A last vector on its own stays as it is.
    SplitVectors,
    /// Two rows are interleaved, so that each channel has two words side by side. Segments are padded to whole pairs.
    WordPairs,
}

impl Order {
    /// Rearranges rows of `width` words.
    pub fn apply(self, words: &mut [f32], width: usize) {
        fn split<const HALVES: usize>(words: &mut [f32]) {
            for group in bytemuck::cast_slice_mut::<_, u16>(words).as_chunks_mut::<HALVES>().0 {
                *group = std::array::from_fn(|half| group[half % (HALVES / 2) * 2 + half / (HALVES / 2)]);
            }
        }
        match self {
            Self::Words => {}
            Self::SplitWords => split::<{ 2 * WORD }>(words),
            Self::SplitVectors => words.chunks_exact_mut(width).for_each(split::<{ 4 * WORD }>),
            Self::WordPairs => {
                for pair in words.as_chunks_mut::<4>().0.chunks_exact_mut(width / 2) {
                    let rows: [[f32; 4]; 8] = std::array::from_fn(|vector| pair[vector.min(pair.len() - 1)]);
                    for (vector, to) in pair.chunks_exact_mut(2).enumerate() {
                        let (a, b) = (rows[vector], rows[width / 4 + vector]);
                        to.copy_from_slice(&[[a[0], b[0], a[1], b[1]], [a[2], b[2], a[3], b[3]]]);
                    }
                }
            }
        }
    }

    /// Whether the kernels add the weight of this element of a segment once too often.
    #[inline]
    pub fn adds_extra(self, element: usize) -> bool {
        self == Self::SplitWords && element % WORD >= WORD / 2
    }
}
