//! Cache lines, and fetching them ahead.

/// The bytes in a cache line.
pub(super) const CACHE_LINE: usize = 64;

/// Rounds a scratch size up to whole cache lines. Absurd sizes saturate, and are refused when they are allocated.
pub(crate) fn whole_cache_lines(bytes: usize) -> usize {
    bytes.checked_next_multiple_of(CACHE_LINE).unwrap_or(usize::MAX)
}

/// Rounds a number of floats up to an odd number of cache lines. Rows that far apart fall in different sets of the
/// cache.
pub(crate) fn staggered_stride(floats: usize) -> usize {
    const FLOATS_IN_LINE: usize = CACHE_LINE / size_of::<f32>();
    (floats.div_ceil(FLOATS_IN_LINE) | 1) * FLOATS_IN_LINE
}

/// Whether [`prefetch`] does anything.
pub(super) const CAN_PREFETCH: bool = cfg!(target_arch = "x86_64");

/// Asks for a line to be brought into the second-level cache. Any address will do.
#[inline(always)]
pub(super) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction, and it faults on no address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    let _ = address;
}
