//! What the standard library cannot tell of an arm64 CPU: whether it has SME2, and what kind of core runs this thread.

#[cfg(any(target_os = "linux", target_os = "android"))]
mod system {
    use std::cell::Cell;

    /// The kernel reports these only if it also saves the matrix unit's state.
    pub fn has_sme2() -> bool {
        const SME: u64 = 1 << 23;
        const BYTE_PRODUCTS: u64 = 1 << 26;
        const HALF_PRODUCTS: u64 = 1 << 27;
        const FLOAT_PRODUCTS: u64 = 1 << 29;
        const SME2: u64 = 1 << 37;
        const NEEDED: u64 = SME | BYTE_PRODUCTS | HALF_PRODUCTS | FLOAT_PRODUCTS | SME2;
        // SAFETY: the call only looks a number up.
        unsafe { libc::getauxval(libc::AT_HWCAP2) & NEEDED == NEEDED }
    }

    /// The answer may be out of date, since threads move between cores. That costs only time.
    #[inline]
    pub fn is_on_small_core() -> bool {
        /// Asking traps into the kernel, so an answer serves this many times.
        const USES_OF_AN_ANSWER: u8 = 128;
        thread_local! {
            static ANSWER: Cell<(bool, u8)> = const { Cell::new((false, 0)) };
        }
        let (is_small, uses_left) = match ANSWER.get() {
            (_, 0) => (core_id().is_some_and(super::is_small_core), USES_OF_AN_ANSWER),
            answer => answer,
        };
        ANSWER.set((is_small, uses_left - 1));
        is_small
    }

    /// The main ID register of the core that runs this thread.
    #[cold]
    fn core_id() -> Option<u64> {
        const KERNEL_ANSWERS_FOR_ID_REGISTERS: u64 = 1 << 11;
        let id;
        // SAFETY: the call only looks a number up, and the register is read only if the kernel says that it may be.
        unsafe {
            if libc::getauxval(libc::AT_HWCAP) & KERNEL_ANSWERS_FOR_ID_REGISTERS == 0 {
                return None;
            }
            std::arch::asm!("mrs {}, midr_el1", out(reg) id, options(nomem, nostack, preserves_flags));
        }
        Some(id)
    }
}

#[cfg(target_vendor = "apple")]
mod system {
    use std::ffi::CStr;

    pub fn has_sme2() -> bool {
        let needed = [
            c"hw.optional.arm.FEAT_SME2",
            c"hw.optional.arm.SME_I8I32",
            c"hw.optional.arm.SME_F16F32",
            c"hw.optional.arm.SME_F32F32",
        ];
        needed.into_iter().all(is_set)
    }

    fn is_set(name: &CStr) -> bool {
        let mut value = 0u32;
        let mut len = size_of::<u32>();
        // SAFETY: the call writes at most `len` bytes, and none if it fails.
        unsafe { libc::sysctlbyname(name.as_ptr(), (&raw mut value).cast(), &mut len, std::ptr::null_mut(), 0) };
        value != 0
    }

    /// All of Apple's cores run out of order.
    pub fn is_on_small_core() -> bool {
        false
    }
}

#[cfg(not(any(target_os = "linux", target_os = "android", target_vendor = "apple")))]
mod system {
    pub fn has_sme2() -> bool {
        false
    }

    pub fn is_on_small_core() -> bool {
        false
    }
}

pub(super) use system::{has_sme2, is_on_small_core};

/// Whether the core with this main ID register runs in order, and loads only 64 bits at a time. The Cortex-A510 and
/// its successors load whole vectors.
#[cfg(any(target_os = "linux", target_os = "android"))]
fn is_small_core(id: u64) -> bool {
    const ARM: u64 = 0x41;
    const QUALCOMM: u64 = 0x51;
    const CORTEX_A53: u64 = 0xd03;
    const CORTEX_A35: u64 = 0xd04;
    const CORTEX_A55: u64 = 0xd05;
    const KRYO_2_SILVER: u64 = 0x801;
    const KRYO_3_SILVER: u64 = 0x803;
    const KRYO_4_SILVER: u64 = 0x805;
    let maker = id >> 24 & 0xff;
    let part = id >> 4 & 0xfff;
    matches!(
        (maker, part),
        (ARM, CORTEX_A53 | CORTEX_A35 | CORTEX_A55) | (QUALCOMM, KRYO_2_SILVER | KRYO_3_SILVER | KRYO_4_SILVER)
    )
}

#[cfg(all(test, target_os = "linux"))]
#[test]
fn small_cores_are_known_by_their_ids() {
    let [a53, a55, kryo_silver] = [0x410f_d034, 0x412f_d050, 0x51df_805e];
    let [a76, a510, kryo_gold] = [0x414f_d0b1, 0x411f_d461, 0x51df_804e];
    assert!([a53, a55, kryo_silver].into_iter().all(is_small_core));
    assert!(![a76, a510, kryo_gold].into_iter().any(is_small_core));
}
