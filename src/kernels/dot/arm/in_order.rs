//! The widest tile's inner loop, scheduled for small cores such as the Cortex-A55.
//!
//! They run in order, start one multiply of a whole vector in a cycle, and can pair it with a load of 64 bits but not of
//! 128. So each vector of weights comes in two halves, one by way of a general register, between the multiplies of an
//! earlier one. `benches/arm/loops.py` holds the schedule to `llvm-mca`'s model.

use std::arch::asm;
use std::ops::Range;

use super::{V, VECTOR_BYTES};

const ROWS: usize = 5;
const VECTORS: usize = 4;
/// A step of the loop takes eight vectors of weights. Each of two pointers serves four of them.
const STEP_BYTES: usize = 8 * VECTOR_BYTES;

pub(super) const fn is_its_tile(rows: usize, vectors: usize) -> bool {
    rows == ROWS && vectors == VECTORS
}

/// The five multiplies of one vector of weights, each followed by what runs beside it.
macro_rules! group {
    ($multiply:ident, [$vector:literal, $lane:literal], $weights:literal, $a:expr, $b:expr, $c:expr, $d:expr, $e:expr) => {
        concat!(
            group!(@row $multiply, 0, $vector, $lane, $weights, $a),
            group!(@row $multiply, 1, $vector, $lane, $weights, $b),
            group!(@row $multiply, 2, $vector, $lane, $weights, $c),
            group!(@row $multiply, 3, $vector, $lane, $weights, $d),
            group!(@row $multiply, 4, $vector, $lane, $weights, $e),
        )
    };
    (@row $multiply:ident, $row:literal, $vector:literal, $lane:literal, $weights:literal, $beside:expr) => {
        concat!(
            $multiply!(concat!("{s", $row, $vector, ":v}"), concat!("{w", $weights, ":v}"), concat!("{i", $row, ":v}"), $lane),
            "\n",
            $beside,
            "\n",
        )
    };
}

/// Loads the low half of a register of weights.
macro_rules! low {
    ($register:literal, $address:expr) => {
        concat!("ldr {w", $register, ":d}, ", $address)
    };
}

/// Loads what [`join`] will make the high half.
macro_rules! high {
    ($carrier:literal, $address:expr) => {
        concat!("ldr {c", $carrier, "}, ", $address)
    };
}

macro_rules! join {
    ($mnemonic:literal, $register:literal, $carrier:literal) => {
        concat!($mnemonic, " {w", $register, ":v}.d[1], {c", $carrier, "}")
    };
}

macro_rules! input {
    ($size:literal, $row:literal) => {
        concat!("ldr {i", $row, ":", $size, "}, [{end", $row, "}, {at}]")
    };
}

/// Defines a loop.
///
/// - `order` has the vector of sums and the lane of input that each of a step's vectors of weights is for.
/// - `input` has the register class, the register size and the bytes of each pixel's input in a step.
/// - `address!(pointer, n)` is the `n`th 64 bits from a pointer.
/// - `extras` puts each instruction that has no place of its own either `early`, beside a multiply, or `late`, just
///   before a join.
macro_rules! in_order_loop {
    (
        $(#[$attribute:meta])* $name:ident,
        extension: $extension:literal,
        multiply: $multiply:ident,
        order: [$g0:tt, $g1:tt, $g2:tt, $g3:tt, $g4:tt, $g5:tt, $g6:tt, $g7:tt],
        input: [$class:ident, $size:literal, $bytes:literal],
        address: $address:ident,
        join: $join:literal,
        extras: $extra:ident,
        operands: [$($operands:tt)*] $(,)?
    ) => {
        $(#[$attribute])*
        #[inline(always)]
        pub(super) unsafe fn $name<const R: usize, const N: usize>(
            sums: [[V; N]; R],
            inputs: [*mut u8; R],
            weights: &mut *const f32,
            bytes: Range<usize>,
        ) -> [[V; N]; R] {
            assert!(is_its_tile(R, N));
            // SAFETY: the assertion above makes the arrays the same types. The caller guarantees the instructions, and
            // each step's input and weights. The loop loads ahead only after it has found that a step follows.
            unsafe {
                let mut s: [[V; VECTORS]; ROWS] = std::mem::transmute_copy(&sums);
                let inputs: [*mut u8; ROWS] = std::mem::transmute_copy(&inputs);
                asm!(
                    $extension,
                    input!($size, 0),
                    input!($size, 1),
                    input!($size, 2),
                    input!($size, 3),
                    input!($size, 4),
                    "ldr {w0:q}, [{first}]",
                    "ldr {w1:d}, [{first}, #16]",
                    "ldr {c1}, [{first}, #24]",
                    "b 3f",
                    "2:",
                    // A vector of input is an even number of steps.
                    ".rept 2",
                    // The last two groups of the step before, which load for this one.
                    group!($multiply, $g6, 2,
                        low!(0, $address!("first", 0)), high!(0, $address!("first", 1)),
                        low!(1, $address!("first", 2)), high!(1, $address!("first", 3)), join!($join, 0, 0)),
                    group!($multiply, $g7, 3,
                        input!($size, 0), input!($size, 1), input!($size, 2), input!($size, 3), input!($size, 4)),
                    "3:",
                    group!($multiply, $g0, 0,
                        low!(2, $address!("first", 4)), high!(0, $address!("first", 5)),
                        join!($join, 1, 1), "", join!($join, 2, 0)),
                    group!($multiply, $g1, 1,
                        low!(3, $address!("first", 6)), high!(0, $address!("first", 7)), "", "", join!($join, 3, 0)),
                    group!($multiply, $g2, 2,
                        low!(0, $address!("second", 0)), high!(0, $address!("second", 1)), "",
                        $extra!(early "add {first}, {first}, #{step}"),
                        $extra!(late "add {first}, {first}, #{step}", join!($join, 0, 0))),
                    group!($multiply, $g3, 3,
                        low!(1, $address!("second", 2)), high!(0, $address!("second", 3)), "",
                        $extra!(early concat!("adds {at}, {at}, #", $bytes)),
                        $extra!(late concat!("adds {at}, {at}, #", $bytes), join!($join, 1, 0))),
                    group!($multiply, $g4, 0,
                        low!(2, $address!("second", 4)), high!(0, $address!("second", 5)), "", "", join!($join, 2, 0)),
                    group!($multiply, $g5, 1,
                        low!(3, $address!("second", 6)), high!(0, $address!("second", 7)), "",
                        $extra!(early "add {second}, {second}, #{step}"),
                        $extra!(late "add {second}, {second}, #{step}", join!($join, 3, 0))),
                    ".endr",
                    "b.ne 2b",
                    group!($multiply, $g6, 2, "", "", "", "", ""),
                    group!($multiply, $g7, 3, "", "", "", "", ""),
                    step = const STEP_BYTES,
                    first = inout(reg) *weights,
                    second = inout(reg) weights.byte_add(STEP_BYTES / 2) => _,
                    // It counts up to zero, which saves a comparison.
                    at = inout(reg) bytes.start.wrapping_sub(bytes.end) => _,
                    end0 = in(reg) inputs[0].add(bytes.end),
                    end1 = in(reg) inputs[1].add(bytes.end),
                    end2 = in(reg) inputs[2].add(bytes.end),
                    end3 = in(reg) inputs[3].add(bytes.end),
                    end4 = in(reg) inputs[4].add(bytes.end),
                    c0 = out(reg) _, c1 = out(reg) _,
                    i0 = out($class) _, i1 = out($class) _, i2 = out($class) _, i3 = out($class) _, i4 = out($class) _,
                    w0 = out(vreg) _, w1 = out(vreg) _, w2 = out(vreg) _, w3 = out(vreg) _,
                    s00 = inout(vreg) s[0][0], s01 = inout(vreg) s[0][1], s02 = inout(vreg) s[0][2], s03 = inout(vreg) s[0][3],
                    s10 = inout(vreg) s[1][0], s11 = inout(vreg) s[1][1], s12 = inout(vreg) s[1][2], s13 = inout(vreg) s[1][3],
                    s20 = inout(vreg) s[2][0], s21 = inout(vreg) s[2][1], s22 = inout(vreg) s[2][2], s23 = inout(vreg) s[2][3],
                    s30 = inout(vreg) s[3][0], s31 = inout(vreg) s[3][1], s32 = inout(vreg) s[3][2], s33 = inout(vreg) s[3][3],
                    s40 = inout(vreg) s[4][0], s41 = inout(vreg) s[4][1], s42 = inout(vreg) s[4][2], s43 = inout(vreg) s[4][3],
                    $($operands)*
                    options(readonly, nostack)
                );
                std::mem::transmute_copy(&s)
            }
        }
    };
}

macro_rules! by_constant {
    ($pointer:literal, $index:literal) => {
        concat!("[{", $pointer, "}, #8 * ", $index, "]")
    };
}

/// In the model, such a load takes as long as `sdot`, and so never waits to finish in order.
macro_rules! by_register {
    ($pointer:literal, $index:literal) => {
        concat!("[{", $pointer, "}, {offset", $index, "}]")
    };
}

macro_rules! beside_a_multiply {
    (early $extra:expr) => {
        $extra
    };
    (late $extra:expr, $join:expr) => {
        $join
    };
}

/// In the model, a join cannot run beside `sdot`, and so its cycle has a place to spare.
macro_rules! beside_a_join {
    (early $extra:expr) => {
        ""
    };
    (late $extra:expr, $join:expr) => {
        concat!($extra, "\n", $join)
    };
}

macro_rules! fmla_floats {
    ($sums:expr, $weights:expr, $input:expr, $lane:literal) => {
        concat!("fmla ", $sums, ".4s, ", $weights, ".4s, ", $input, ".s[", $lane, "]")
    };
}

macro_rules! fmla_halves {
    ($sums:expr, $weights:expr, $input:expr, $lane:literal) => {
        concat!("fmla ", $sums, ".8h, ", $weights, ".8h, ", $input, ".h[", $lane, "]")
    };
}

macro_rules! sdot {
    ($sums:expr, $weights:expr, $input:expr, $lane:literal) => {
        concat!("sdot ", $sums, ".4s, ", $weights, ".16b, ", $input, ".4b[", $lane, "]")
    };
}

in_order_loop! {
    /// Adds the products of these bytes of each pixel to the sums, and moves past their weights.
    ///
    /// # Safety
    /// The CPU has the instructions. `bytes` are whole vectors and not none, and they and their weights are readable.
    floats,
    extension: "",
    multiply: fmla_floats,
    order: [[0, 0], [1, 0], [2, 0], [3, 0], [0, 1], [1, 1], [2, 1], [3, 1]],
    input: [vreg, "d", 8],
    address: by_constant,
    join: "mov",
    extras: beside_a_multiply,
    operands: [],
}

in_order_loop! {
    /// # Safety
    /// As for [`floats`].
    halves,
    extension: ".arch_extension fp16",
    multiply: fmla_halves,
    order: [[0, 0], [0, 1], [1, 0], [1, 1], [2, 0], [2, 1], [3, 0], [3, 1]],
    input: [vreg_low16, "s", 4],
    address: by_constant,
    join: "mov",
    extras: beside_a_multiply,
    operands: [],
}

in_order_loop! {
    /// # Safety
    /// As for [`floats`].
    bytes,
    extension: ".arch_extension dotprod",
    multiply: sdot,
    order: [[0, 0], [1, 0], [2, 0], [3, 0], [0, 1], [1, 1], [2, 1], [3, 1]],
    input: [vreg, "d", 8],
    address: by_register,
    join: "fmov",
    extras: beside_a_join,
    operands: [
        offset0 = in(reg) 0usize, offset1 = in(reg) 8usize, offset2 = in(reg) 16usize, offset3 = in(reg) 24usize,
        offset4 = in(reg) 32usize, offset5 = in(reg) 40usize, offset6 = in(reg) 48usize, offset7 = in(reg) 56usize,
    ],
}
