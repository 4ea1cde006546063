//! Treats floats too small to be normal as zero, as LiteRT does. Some CPUs take a hundred times longer over them.
#![allow(unsafe_code)]

/// Flushes on this thread while it lives.
pub(crate) struct FlushDenormals {
    previous: usize,
}

impl FlushDenormals {
    pub fn new() -> Self {
        let previous = control::read();
        control::write(previous | control::FLUSH);
        Self { previous }
    }
}

impl Drop for FlushDenormals {
    fn drop(&mut self) {
        control::write(self.previous);
    }
}

// The compiler assumes the default mode only when it folds constants, and no memory access depends on whether a
// denormal is flushed.

#[cfg(target_arch = "x86_64")]
mod control {
    /// Flush-to-zero and denormals-are-zero.
    pub const FLUSH: usize = 0x8040;

    pub fn read() -> usize {
        let mut register = 0u32;
        // SAFETY: writes the four bytes of `register`.
        unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut register, options(nostack)) };
        register as usize
    }

    pub fn write(register: usize) {
        // SAFETY: the value is one that was read, with at most the flush bits changed.
        unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &(register as u32), options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod control {
    pub const FLUSH: usize = 1 << 24;

    pub fn read() -> usize {
        let register;
        // SAFETY: only reads a register.
        unsafe { std::arch::asm!("mrs {}, fpcr", out(reg) register, options(nostack)) };
        register
    }

    pub fn write(register: usize) {
        // SAFETY: the value is one that was read, with at most the flush bit changed.
        unsafe { std::arch::asm!("msr fpcr, {}", in(reg) register, options(nostack)) };
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod control {
    pub const FLUSH: usize = 0;

    pub fn read() -> usize {
        0
    }

    pub fn write(_: usize) {}
}
