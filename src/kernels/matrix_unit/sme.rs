//! The assembly for SME2. It assumes no vector length, and no SVE outside streaming mode.
//!
//! The unit's storage, ZA, has as many rows as a vector has bytes. Row `n` is row `n / 4` of the square `n % 4`.

use std::arch::asm;
use std::mem::offset_of;

use half::f16;

use super::Strip;
use crate::kernels::Clamp;
use crate::kernels::dot::WORD;
use crate::kernels::epilogue::{Activation, Finish, Table};
use crate::kernels::walk::Walk;
use crate::trim::{FLOAT_LAYERS, INTEGER_LAYERS};

/// The words in this thread's streaming vectors.
///
/// # Safety
/// The CPU has SME.
#[inline]
pub(super) unsafe fn lanes() -> usize {
    let bytes: usize;
    // SAFETY: the caller guarantees the instruction, which only reads the length.
    unsafe { asm!(".arch_extension sme", "rdsvl {}, #1", out(reg) bytes, options(nomem, nostack, preserves_flags)) };
    bytes / WORD
}

/// A caller may have left its own data in ZA, with a note in `TPIDR2_EL0` of where to save it. The calling convention
/// has whoever wants ZA do that, and clear the note.
///
/// # Safety
/// The CPU has SME.
#[inline]
unsafe fn save_callers_za() {
    // SAFETY: the caller guarantees the instructions. Whoever set the register promises that ZA is on, and that the
    // buffer has room for the number of rows beside it.
    unsafe {
        asm!(
            ".arch_extension sme",
            "mrs {note}, tpidr2_el0",
            "cbz {note}, 4f",
            "ldr {buffer}, [{note}]",
            "ldrh {rows:w}, [{note}, #8]",
            "cbz {buffer}, 3f",
            "mov w12, #0",
            "2:",
            "cmp w12, {rows:w}",
            "b.hs 3f",
            "str za[w12, 0], [{buffer}]",
            "addsvl {buffer}, {buffer}, #1",
            "add w12, w12, #1",
            "b 2b",
            "3:",
            "msr tpidr2_el0, xzr",
            "4:",
            note = out(reg) _,
            buffer = out(reg) _,
            rows = out(reg) _,
            out("x12") _,
            options(nostack)
        );
    }
}

/// What [`turn`] reads from memory.
struct Turning {
    width: usize,
    skip: usize,
    segments: *const usize,
    segments_end: *const usize,
    segment_bytes: usize,
}

/// Loads a vector of each pixel into a row of ZA, and stores the squares' columns.
///
/// # Safety
/// The CPU has SME2, and the rest is as for [`MatrixUnit::turn`](super::MatrixUnit::turn).
#[inline(never)]
pub(super) unsafe fn turn(from: Walk, pixels: usize, segments: &[usize], segment_bytes: usize, to: *mut u8) {
    let segments = segments.as_ptr_range();
    let job = Turning {
        width: from.width,
        skip: from.skip,
        segments: segments.start,
        segments_end: segments.end,
        segment_bytes,
    };
    // SAFETY: the caller guarantees the instructions and the memory, and the predicate keeps each load within its
    // segment. Changing modes clears the vector and predicate registers, which `clobber_abi` declares.
    unsafe {
        save_callers_za();
        asm!(
            ".arch_extension sme2",
            "smstart",
            "ptrue p0.b",
            "cntw x14",
            "add x15, x14, x14",
            "add x16, x15, x14",
            // For each group of pixels. x11 is how many it has.
            "2:",
            "cntb x11",
            "cmp x4, x11",
            "csel x11, x4, x11, lo",
            "ldr x6, [x0, #{segments}]",
            // For each segment, from x7 to x8.
            "3:",
            "ldr x7, [x6], #8",
            "ldr x8, [x0, #{segment_bytes}]",
            "add x8, x8, x7",
            // For each vector of it. x9 and x10 walk over the group.
            "4:",
            "whilelo p1.b, x7, x8",
            "mov x9, x1",
            "mov x10, x2",
            "mov x12, #0",
            // For each line's share of the group, which ends at row x13.
            "5:",
            "sub x13, x11, x12",
            "cmp x10, x13",
            "csel x13, x10, x13, lo",
            "sub x10, x10, x13",
            "add x13, x13, x12",
            "6:",
            "ld1b {{za0h.b[w12, 0]}}, p1/z, [x9, x7]",
            "add x9, x9, x3",
            "add x12, x12, #1",
            "cmp x12, x13",
            "b.ne 6b",
            "cbnz x10, 7f",
            "ldr x17, [x0, #{skip}]",
            "add x9, x9, x17",
            "ldr x10, [x0, #{width}]",
            "7:",
            "cmp x12, x11",
            "b.ne 5b",
            // For each word that was loaded.
            "cntp x13, p0, p1.s",
            "mov x12, #0",
            "8:",
            "st1w {{za0v.s[w12, 0]}}, p0, [x5]",
            "st1w {{za1v.s[w12, 0]}}, p0, [x5, x14, lsl #2]",
            "st1w {{za2v.s[w12, 0]}}, p0, [x5, x15, lsl #2]",
            "st1w {{za3v.s[w12, 0]}}, p0, [x5, x16, lsl #2]",
            "addvl x5, x5, #4",
            "add x12, x12, #1",
            "cmp x12, x13",
            "b.ne 8b",
            "addvl x7, x7, #1",
            "cmp x7, x8",
            "b.lo 4b",
            "ldr x17, [x0, #{segments_end}]",
            "cmp x6, x17",
            "b.ne 3b",
            "mov x1, x9",
            "mov x2, x10",
            "subs x4, x4, x11",
            "b.ne 2b",
            "smstop",
            width = const offset_of!(Turning, width),
            skip = const offset_of!(Turning, skip),
            segments = const offset_of!(Turning, segments),
            segments_end = const offset_of!(Turning, segments_end),
            segment_bytes = const offset_of!(Turning, segment_bytes),
            in("x0") &raw const job,
            inout("x1") from.at => _,
            inout("x2") from.left => _,
            in("x3") from.step,
            inout("x4") pixels => _,
            inout("x5") to => _,
            clobber_abi("C"),
            options(nostack)
        );
    }
}

/// What a product reads from memory.
struct Product {
    weights: *const u8,
    words: usize,
    /// The lanes of weights to load: the channels, or for halves their whole vectors.
    loaded_channels: usize,
    channels: usize,
    residual_channels: usize,
    /// The target's lines.
    width: usize,
    skip: usize,
    start: *const u8,
    /// The factors, or the slopes, or else the start again.
    second_table: *const u8,
    /// The bits of floats, or for bytes, integers.
    min: u32,
    max: u32,
    /// What bytes add, which is also the zero of float activations.
    offset: u32,
    sixth: f32,
    half_order: *const u16,
}

/// The bits that choose the steps of the epilogue.
mod steps {
    pub const RESIDUAL: u32 = 0;
    pub const CLAMP: u32 = 1;
    pub const PRELU: u32 = 2;
    pub const HARD_SWISH: u32 = 3;
    pub const TERMS: u32 = 4;
}

/// A panel of halves has eight channels' first halves and then their second ones. This puts them in pairs again.
static HALF_ORDER: [u16; 64] = {
    let mut order = [0; 64];
    let mut index = 0;
    while index < order.len() {
        order[index] = (index / 16 * 16 + index % 2 * 8 + index % 16 / 2) as u16;
        index += 1;
    }
    order
};

/// Defines a function that multiplies a strip. The arguments are the pieces of assembly in which the kinds differ.
///
/// | Registers | Hold |
/// |---|---|
/// | z0 to z3 | Four vectors of input, and later the sums of four pixels |
/// | z4 to z7 | The weights, and later whatever a step needs |
/// | z8 to z12 | `min`, `max`, `offset`, the second table and the start |
/// | p0 to p3 | All lanes, the channels, those of the residual, and `loaded_channels` |
/// | x1 to x4 | The target's next pixel, the pixels left in its line, its step, and the pixels after that line |
/// | x9, x10 | The pixels that are yet to be multiplied, and their terms |
/// | x13 to x16 | The steps, and the residual's next pixel, its step and its last pixel |
macro_rules! product {
    (
        $name:ident,
        set_up: [$($set_up:expr),* $(,)?],
        start: [$($start:expr),* $(,)?],
        weights: [$($weights:expr),* $(,)?],
        multiply: $multiply:literal,
        finish: [$($finish:expr),* $(,)?],
        store: [$($store:expr),* $(,)?] $(,)?
    ) => {
        /// # Safety
        /// The CPU has SME2, the strip is valid, and it is of this kind. `job` and `steps` were made from it.
        #[inline(never)]
        unsafe fn $name(strip: &Strip<'_>, job: &Product, steps: u32, residual: *const u8) {
            let to = strip.target.pixels;
            let in_first_line = to.left.min(strip.pixels);
            let residual_step = strip.target.residual.step;
            // SAFETY: the caller guarantees the instructions and the memory, and predicates keep each access to its
            // channels. Changing modes clears the vector and predicate registers, which `clobber_abi` declares.
            unsafe {
                save_callers_za();
                asm!(
                    ".arch_extension sme2",
                    // Not every kind uses every constant.
                    "/* {sixth} {half_order} {RESIDUAL} {CLAMP} {PRELU} {HARD_SWISH} {TERMS} */",
                    "smstart",
                    "ptrue p0.b",
                    "ptrue pn8.b",
                    "ldr x6, [x0, #{channels}]",
                    "whilelo p1.s, xzr, x6",
                    "ldr x6, [x0, #{residual_channels}]",
                    "whilelo p2.s, xzr, x6",
                    "ldr x11, [x0, #{loaded_channels}]",
                    "whilelo p3.s, xzr, x11",
                    "ld1rw z8.s, p0/z, [x0, #{min}]",
                    "ld1rw z9.s, p0/z, [x0, #{max}]",
                    "ld1rw z10.s, p0/z, [x0, #{offset}]",
                    "ldr x6, [x0, #{second_table}]",
                    "ldr x7, [x0, #{start}]",
                    $($set_up,)*
                    "cntb x11",
                    // For each group of pixels.
                    "2:",
                    "zero {{za}}",
                    $($start,)*
                    "ldr x6, [x0, #{weights}]",
                    "ldr x7, [x0, #{words}]",
                    // For each word.
                    "3:",
                    "ld1w {{z0.s - z3.s}}, pn8/z, [x5]",
                    "ld1w z4.s, p3/z, [x6]",
                    $($weights,)*
                    "addvl x5, x5, #4",
                    "add x6, x6, x8",
                    "subs x7, x7, #1",
                    ".irp n, 0, 1, 2, 3",
                    $multiply,
                    ".endr",
                    "b.ne 3b",
                    // For each four pixels.
                    "mov x12, #0",
                    "4:",
                    "mova {{z0.b - z3.b}}, za0h.b[w12, 0:3]",
                    $($finish,)*
                    ".irp n, 0, 1, 2, 3",
                    $($store,)*
                    "add x1, x1, x3",
                    "subs x2, x2, #1",
                    "b.ne 5f",
                    // A line has ended, or the last pixel is written.
                    "cbz x4, 9f",
                    "ldr x17, [x0, #{skip}]",
                    "add x1, x1, x17",
                    "ldr x2, [x0, #{width}]",
                    "cmp x4, x2",
                    "csel x2, x4, x2, lo",
                    "sub x4, x4, x2",
                    "5:",
                    ".endr",
                    "add x12, x12, #4",
                    "cmp x12, x11",
                    "b.ne 4b",
                    "b 2b",
                    "9:",
                    "smstop",
                    weights = const offset_of!(Product, weights),
                    words = const offset_of!(Product, words),
                    loaded_channels = const offset_of!(Product, loaded_channels),
                    channels = const offset_of!(Product, channels),
                    residual_channels = const offset_of!(Product, residual_channels),
                    width = const offset_of!(Product, width),
                    skip = const offset_of!(Product, skip),
                    start = const offset_of!(Product, start),
                    second_table = const offset_of!(Product, second_table),
                    min = const offset_of!(Product, min),
                    max = const offset_of!(Product, max),
                    offset = const offset_of!(Product, offset),
                    sixth = const offset_of!(Product, sixth),
                    half_order = const offset_of!(Product, half_order),
                    RESIDUAL = const steps::RESIDUAL,
                    CLAMP = const steps::CLAMP,
                    PRELU = const steps::PRELU,
                    HARD_SWISH = const steps::HARD_SWISH,
                    TERMS = const steps::TERMS,
                    in("x0") job,
                    inout("x1") to.at => _,
                    inout("x2") in_first_line => _,
                    in("x3") to.step,
                    inout("x4") strip.pixels - in_first_line => _,
                    inout("x5") strip.turned => _,
                    in("x8") strip.weights_step,
                    inout("x9") strip.pixels => _,
                    inout("x10") strip.terms => _,
                    in("x13") steps,
                    inout("x14") residual => _,
                    in("x15") residual_step,
                    in("x16") residual.wrapping_add((strip.pixels - 1) * residual_step),
                    clobber_abi("C"),
                    options(nostack)
                );
            }
        }
    };
}

/// Joins lines of assembly.
macro_rules! lines {
    ($($line:expr),* $(,)?) => {
        concat!($($line, "\n"),*)
    };
}

macro_rules! float_constants {
    () => {
        lines!("fmov z13.s, #1.0", "ld1rw z14.s, p0/z, [x0, #{sixth}]", "fmov z15.s, #0.5")
    };
}

/// The start is the product of itself with ones.
macro_rules! float_start {
    () => {
        lines!(".irp n, 0, 1, 2, 3", r"fmopa za\n\().s, p0/m, p0/m, z13.s, z12.s", ".endr")
    };
}

/// The residual and the activation, with the tiles' arithmetic. `$load` puts the residual's next pixel in z4.
macro_rules! float_finish {
    ($load:expr) => {
        lines!(
            "tbz w13, #{RESIDUAL}, 6f",
            ".irp n, 0, 1, 2, 3",
            $load,
            r"fadd z\n\().s, z\n\().s, z4.s",
            // Past the last pixel, that one is read again.
            "add x14, x14, x15",
            "cmp x14, x16",
            "csel x14, x14, x16, lo",
            ".endr",
            "6:",
            "tbz w13, #{CLAMP}, 6f",
            "fmax {{z0.s - z3.s}}, {{z0.s - z3.s}}, z8.s",
            "fmin {{z0.s - z3.s}}, {{z0.s - z3.s}}, z9.s",
            "b 7f",
            "6:",
            "tbz w13, #{PRELU}, 6f",
            "mov z4.d, z0.d",
            "mov z5.d, z1.d",
            "mov z6.d, z2.d",
            "mov z7.d, z3.d",
            "fmax {{z0.s - z3.s}}, {{z0.s - z3.s}}, z10.s",
            "fmin {{z4.s - z7.s}}, {{z4.s - z7.s}}, z10.s",
            "fmla z0.s, p0/m, z4.s, z11.s",
            "fmla z1.s, p0/m, z5.s, z11.s",
            "fmla z2.s, p0/m, z6.s, z11.s",
            "fmla z3.s, p0/m, z7.s, z11.s",
            "6:",
            "tbz w13, #{HARD_SWISH}, 7f",
            ".irp n, 0, 1, 2, 3",
            "movprfx z4, z15",
            r"fmla z4.s, p0/m, z\n\().s, z14.s",
            "fmax z4.s, p0/m, z4.s, #0.0",
            "fmin z4.s, p0/m, z4.s, #1.0",
            r"fmul z\n\().s, z\n\().s, z4.s",
            ".endr",
            "7:",
        )
    };
}

/// The start, less each pixel's term.
macro_rules! integer_start {
    () => {
        lines!(
            ".irp n, 0, 1, 2, 3",
            r"addha za\n\().s, p0/m, p0/m, z12.s",
            ".endr",
            "tbz w13, #{TERMS}, 6f",
            "whilelo pn9.s, xzr, x9, vlx4",
            "ld1w {{z0.s - z3.s}}, pn9/z, [x10]",
            "uzp {{z0.s - z3.s}}, {{z0.s - z3.s}}",
            ".irp n, 0, 1, 2, 3",
            r"neg z\n\().s, p0/m, z\n\().s",
            r"addva za\n\().s, p0/m, p0/m, z\n\().s",
            ".endr",
            "addvl x10, x10, #4",
            "sub x9, x9, x11",
            "6:",
        )
    };
}

macro_rules! word_tables {
    () => {
        lines!("ld1w z11.s, p1/z, [x6]", "ld1w z12.s, p1/z, [x7]")
    };
}

product! {
    floats,
    set_up: [word_tables!(), float_constants!()],
    start: [float_start!()],
    weights: [],
    multiply: r"fmopa za\n\().s, p0/m, p0/m, z\n\().s, z4.s",
    finish: [float_finish!("ld1w z4.s, p2/z, [x14]")],
    store: [r"st1w z\n\().s, p1, [x1]"],
}

product! {
    halves,
    set_up: [
        "ld1h z11.s, p1/z, [x6]",
        "fcvt z11.s, p0/m, z11.h",
        "ld1h z12.s, p1/z, [x7]",
        "fcvt z12.s, p0/m, z12.h",
        "ldr x6, [x0, #{half_order}]",
        "ld1w z16.s, p3/z, [x6]",
        float_constants!(),
    ],
    start: [float_start!()],
    weights: ["tbl z4.h, {{z4.h}}, z16.h"],
    multiply: r"fmopa za\n\().s, p0/m, p0/m, z\n\().h, z4.h",
    finish: [float_finish!(lines!("ld1h z4.s, p2/z, [x14]", "fcvt z4.s, p0/m, z4.h"))],
    store: [r"fcvt z\n\().h, p0/m, z\n\().s", r"st1h z\n\().s, p1, [x1]"],
}

product! {
    bytes,
    set_up: [word_tables!()],
    start: [integer_start!()],
    weights: [],
    multiply: r"smopa za\n\().s, p0/m, p0/m, z\n\().b, z4.b",
    finish: [
        "scvtf {{z0.s - z3.s}}, {{z0.s - z3.s}}",
        ".irp n, 0, 1, 2, 3",
        r"fmul z\n\().s, z\n\().s, z11.s",
        ".endr",
        "frintn {{z0.s - z3.s}}, {{z0.s - z3.s}}",
        "fcvtzs {{z0.s - z3.s}}, {{z0.s - z3.s}}",
        "sclamp {{z0.s - z3.s}}, z8.s, z9.s",
        "add {{z0.s - z3.s}}, {{z0.s - z3.s}}, z10.s",
    ],
    store: [r"st1b z\n\().s, p1, [x1]"],
}

product! {
    integer_sums,
    set_up: [word_tables!()],
    start: [integer_start!()],
    weights: [],
    multiply: r"smopa za\n\().s, p0/m, p0/m, z\n\().b, z4.b",
    finish: [],
    store: [r"st1w z\n\().s, p1, [x1]"],
}

/// # Safety
/// The CPU has SME2, and the strip is valid.
pub(super) unsafe fn multiply(strip: &Strip<'_>) {
    let Strip { word, epilogue, target, .. } = *strip;
    let table = |table: Table| match word.is_half() {
        true => epilogue.table_of::<f16>(table, target.first_channel).cast::<u8>(),
        false => epilogue.table(table, target.first_channel).cast(),
    };
    let residual_channels = target.residual.channels.saturating_sub(target.first_channel);
    let residual = target.residual.start.wrapping_add(target.first_channel * epilogue.element_size());
    let whole_vectors = target.channels.next_multiple_of(crate::kernels::halves::LANES);
    let mut job = Product {
        weights: strip.weights,
        words: strip.words,
        loaded_channels: if word.is_half() { whole_vectors } else { target.channels },
        channels: target.channels,
        residual_channels,
        width: target.pixels.width,
        skip: target.pixels.skip,
        start: table(Table::Start),
        second_table: table(Table::Start),
        min: 0,
        max: 0,
        offset: 0,
        sixth: 1.0 / 6.0,
        half_order: HALF_ORDER.as_ptr(),
    };
    let mut chosen = u32::from(residual_channels > 0) << steps::RESIDUAL;
    chosen |= u32::from(!strip.terms.is_null()) << steps::TERMS;
    match epilogue.finish {
        Finish::Float(activation) | Finish::Half(activation) => match activation {
            Activation::Clamp(Clamp { min, max }) if min > f32::MIN || max < f32::MAX => {
                job.min = min.to_bits();
                job.max = max.to_bits();
                chosen |= 1 << steps::CLAMP;
            }
            Activation::Prelu => {
                job.second_table = table(Table::Slope);
                chosen |= 1 << steps::PRELU;
            }
            Activation::HardSwish => chosen |= 1 << steps::HARD_SWISH,
            _ => {}
        },
        Finish::Bytes(output) => {
            let zero_point = i32::from(output.zero_point);
            job.second_table = table(Table::Factor);
            job.min = (i32::from(output.min) - zero_point) as u32;
            job.max = (i32::from(output.max) - zero_point) as u32;
            // Only the low byte is stored, and adding its top bit flips that.
            job.offset = (zero_point + i32::from(output.flip)) as u32;
        }
        Finish::Sums | Finish::Real(_) => {}
    }
    // SAFETY: the caller guarantees the instructions and the strip, and `Epilogue::suits` that its word and its finish
    // agree. `Epilogue::new` gave the finish the tables that were chosen for it.
    unsafe {
        match epilogue.finish {
            Finish::Bytes(_) if INTEGER_LAYERS.is_kept() => bytes(strip, &job, chosen, residual),
            _ if INTEGER_LAYERS.is_kept() && word.is_integer() => integer_sums(strip, &job, chosen, residual),
            _ if word.is_half() => halves(strip, &job, chosen, residual),
            _ if FLOAT_LAYERS.is_kept() => floats(strip, &job, chosen, residual),
            _ => unreachable!("a trimmed build prepares no layer that it lacks"),
        }
    }
}
