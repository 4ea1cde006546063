//! Loops that are unrolled whatever the compiler thinks. Accumulators stay in registers only if every index into them
//! is a constant.

/// `unroll!(index in 0..COUNT => statement)` repeats the statement with `index` a constant, for a `COUNT` up to 12.
/// With `, at most 5` after the count there is less to compile. A count past either limit is a compile error.
macro_rules! unroll {
    ($index:ident in 0..$count:expr => $body:expr) => {
        $crate::kernels::unroll::unroll!(@each $index, $count, 12, $body, 0 1 2 3 4 5 6 7 8 9 10 11)
    };
    ($index:ident in 0..$count:expr, at most 5 => $body:expr) => {
        $crate::kernels::unroll::unroll!(@each $index, $count, 5, $body, 0 1 2 3 4)
    };
    (@each $index:ident, $count:expr, $most:literal, $body:expr, $($value:literal)*) => {{
        const { assert!($count <= $most, "`unroll!` cannot repeat a statement this often") };
        $(if const { $count > $value } {
            let $index: usize = $crate::kernels::unroll::opaque_to_lints($value);
            $body;
        })*
    }};
}
pub(super) use unroll;

/// Keeps the compiler from reporting an index out of bounds in a repetition that is never compiled.
#[inline(always)]
pub(super) const fn opaque_to_lints(index: usize) -> usize {
    index
}
