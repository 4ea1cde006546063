//! Any function from a byte to a byte, by table, with the CPU's byte shuffles.

use super::Isa;
use super::simd::dispatch;
#[cfg(target_arch = "x86_64")]
use super::{Feature, byte_lines::Lines};

/// Fewer bytes than this fill no vector.
const NARROWEST_VECTOR: usize = 16;

#[derive(Clone, Debug)]
pub(crate) struct ByteTable {
    entries: [u8; 256],
    /// Set if the function only adds this, as a change between int8 and uint8 does.
    offset: Option<u8>,
    #[cfg(target_arch = "x86_64")]
    lines: Option<Lines>,
}

impl ByteTable {
    pub fn new(entries: [u8; 256]) -> Self {
        let adds = entries.iter().zip(0..=255u8).all(|(entry, byte)| *entry == byte.wrapping_add(entries[0]));
        Self {
            entries,
            offset: adds.then_some(entries[0]),
            #[cfg(target_arch = "x86_64")]
            lines: None,
        }
    }

    /// Looks for a quicker way, if the function is straight on both sides of the byte `knee`. Inverting the bits of
    /// `flip` makes the bytes sort as unsigned.
    #[cfg(target_arch = "x86_64")]
    pub fn bending_at(self, isa: Isa, flip: u8, knee: u8) -> Self {
        let has_slow_tables = isa.has(Feature::Avx2) && !isa.has(Feature::Avx512);
        Self { lines: has_slow_tables.then(|| Lines::fit(&self.entries, flip, knee)).flatten(), ..self }
    }

    pub fn is_identity(&self) -> bool {
        self.offset == Some(0)
    }

    pub fn apply(&self, isa: Isa, from: &[u8], to: &mut [u8]) {
        let from = &from[..to.len()];
        if let Some(offset) = self.offset {
            return dispatch!(isa, |_s| add(from, offset, to));
        }
        let done = if to.len() < NARROWEST_VECTOR { 0 } else { self.apply_to_vectors(isa, from, to) };
        to[done..].iter_mut().zip(&from[done..]).for_each(|(to, &from)| *to = self.entries[usize::from(from)]);
    }

    /// Returns how many bytes filled whole vectors.
    fn apply_to_vectors(&self, isa: Isa, from: &[u8], to: &mut [u8]) -> usize {
        #[cfg(target_arch = "x86_64")]
        if let Some(lines) = self.lines {
            // SAFETY: `bending_at` sets lines only where the CPU has AVX2.
            return unsafe { lines.apply(from, to) };
        }
        shuffle(isa, &self.entries, from, to)
    }
}

#[inline(always)]
fn add(from: &[u8], offset: u8, to: &mut [u8]) {
    for (to, from) in to.iter_mut().zip(from) {
        *to = from.wrapping_add(offset);
    }
}

/// Looks up as many bytes as fill whole vectors, and returns how many that was.
#[cfg(target_arch = "x86_64")]
fn shuffle(isa: Isa, entries: &[u8; 256], from: &[u8], to: &mut [u8]) -> usize {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi")]
    fn by_bytes(entries: &[u8; 256], from: &[u8], to: &mut [u8]) -> usize {
        let [a, b, c, d]: [__m512i; 4] = cast(*entries);
        for (to, from) in to.as_chunks_mut::<64>().0.iter_mut().zip(from.as_chunks::<64>().0) {
            let index = cast(*from);
            let low = _mm512_permutex2var_epi8(a, index, b);
            let high = _mm512_permutex2var_epi8(c, index, d);
            *to = cast(_mm512_mask_blend_epi8(_mm512_movepi8_mask(index), low, high));
        }
        from.len() / 64 * 64
    }

    /// Each word of the table holds the entries for an even index and the odd one after it.
    #[target_feature(enable = "avx512f,avx512bw")]
    fn by_words(entries: &[u8; 256], from: &[u8], to: &mut [u8]) -> usize {
        let [a, b, c, d]: [__m512i; 4] = cast(*entries);
        let pairs = |index: __m512i, upper_half: __mmask32| {
            let low = _mm512_permutex2var_epi16(a, index, b);
            let high = _mm512_permutex2var_epi16(c, index, d);
            _mm512_mask_blend_epi16(upper_half, low, high)
        };
        let odd_bytes = 0xaaaa_aaaa_aaaa_aaaa;
        for (to, from) in to.as_chunks_mut::<64>().0.iter_mut().zip(from.as_chunks::<64>().0) {
            let index: __m512i = cast(*from);
            let even = pairs(_mm512_srli_epi16::<1>(index), _mm512_test_epi16_mask(index, _mm512_set1_epi16(0x80)));
            let odd = pairs(_mm512_srli_epi16::<9>(index), _mm512_movepi16_mask(index));
            let firsts = _mm512_mask_blend_epi8(odd_bytes, even, _mm512_slli_epi16::<8>(odd));
            let seconds = _mm512_mask_blend_epi8(odd_bytes, _mm512_srli_epi16::<8>(even), odd);
            *to = cast(_mm512_mask_blend_epi8(_mm512_test_epi8_mask(index, _mm512_set1_epi8(1)), firsts, seconds));
        }
        from.len() / 64 * 64
    }

    /// A shuffle gives zero for a negative index. So as an index counts down by sixteens it picks up one byte from
    /// each row up to its own, and rows that hold differences add up to the entry.
    #[target_feature(enable = "avx2")]
    fn by_rows(entries: &[u8; 256], from: &[u8], to: &mut [u8]) -> usize {
        let rows: [__m128i; 16] = cast(*entries);
        let mut differences = [_mm256_setzero_si256(); 16];
        for (row, difference) in differences.iter_mut().enumerate() {
            let previous = if row % 8 == 0 { _mm_setzero_si128() } else { rows[row - 1] };
            *difference = _mm256_broadcastsi128_si256(_mm_xor_si128(rows[row], previous));
        }
        for (to, from) in to.as_chunks_mut::<32>().0.iter_mut().zip(from.as_chunks::<32>().0) {
            let bytes: __m256i = cast(*from);
            let mut index = _mm256_and_si256(bytes, _mm256_set1_epi8(0x7f));
            let mut low = _mm256_setzero_si256();
            let mut high = _mm256_setzero_si256();
            for row in 0..8 {
                low = _mm256_xor_si256(low, _mm256_shuffle_epi8(differences[row], index));
                high = _mm256_xor_si256(high, _mm256_shuffle_epi8(differences[row + 8], index));
                index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
            }
            *to = cast(_mm256_blendv_epi8(low, high, bytes));
        }
        from.len() / 32 * 32
    }

    // SAFETY: an `Isa` has only features that the CPU has, and the conditions cover those of each function.
    unsafe {
        if isa.has(Feature::Avx512Vnni) && is_x86_feature_detected!("avx512vbmi") {
            by_bytes(entries, from, to)
        } else if isa.has(Feature::Avx512) {
            by_words(entries, from, to)
        } else if isa.has(Feature::Avx2) {
            by_rows(entries, from, to)
        } else {
            0
        }
    }
}

#[cfg(target_arch = "aarch64")]
fn shuffle(_: Isa, entries: &[u8; 256], from: &[u8], to: &mut [u8]) -> usize {
    use std::arch::aarch64::*;

    use bytemuck::cast;

    // SAFETY: every arm64 CPU has NEON, and each load reads a quarter of the table.
    unsafe {
        let quarters = [0, 64, 128, 192].map(|start| vld1q_u8_x4(entries.as_ptr().add(start)));
        for (to, from) in to.as_chunks_mut::<16>().0.iter_mut().zip(from.as_chunks::<16>().0) {
            let mut index: uint8x16_t = cast(*from);
            let mut found = vqtbl4q_u8(quarters[0], index);
            for &quarter in &quarters[1..] {
                index = vsubq_u8(index, vdupq_n_u8(64));
                found = vqtbx4q_u8(found, quarter, index);
            }
            *to = cast(found);
        }
    }
    from.len() / 16 * 16
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn shuffle(_: Isa, _: &[u8; 256], _: &[u8], _: &mut [u8]) -> usize {
    0
}
