//! Functions of quantised tensors, by table.

use super::elementwise::Elementwise;
use super::quantized::Affine;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::Isa;
use crate::kernels::byte_table::ByteTable;
use crate::kernels::encoding::Encoding;
use crate::kernels::int16_table::{Grid, Int16Table, SigmoidTable};
use crate::kernels::unary::UnaryFunction;
use crate::tensor::{DType, cast, cast_mut};

/// The work of interpolating in a table, in additions.
const INT16_COST: usize = 8;

/// Replaces each byte of an 8-bit tensor with the entry that it numbers.
pub(crate) struct Lookup(pub [u8; 256]);

impl Operator for Lookup {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        let input = cx.input_of(0, &[DType::I8, DType::U8])?;
        ensure!(cx.output(0)?.dtype.size() == 1, TypeMismatch, "a table gives bytes");
        Ok(Inferred::one(&input.shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        of_bytes(cx, self.0)
    }
}

/// The table of `function` between two 8-bit encodings.
pub(super) fn tabulate_bytes(from: Encoding, to: Encoding, function: &dyn Fn(f64) -> f64) -> [u8; 256] {
    let mut entries = std::array::from_fn(|byte| byte as u8);
    let mut reals = [0.0; 256];
    from.decode(Isa::BASELINE, &entries, &mut reals);
    reals.iter_mut().for_each(|real| *real = function((*real).into()) as f32);
    to.encode(Isa::BASELINE, &reals, &mut entries);
    entries
}

pub(super) fn of_bytes(cx: &Prepare<'_>, entries: [u8; 256]) -> Result<Prepared> {
    let table = ByteTable::new(entries);
    let isa = cx.isa();
    if table.is_identity() {
        return Ok(Prepared::view(0));
    }
    #[cfg(target_arch = "x86_64")]
    let table = with_lines(cx, table)?;
    Ok(Elementwise::new(cx, 1)?.run(move |from, to, _| table.apply(isa, from[0], to)))
}

/// Many functions are straight on both sides of zero.
#[cfg(target_arch = "x86_64")]
fn with_lines(cx: &Prepare<'_>, table: ByteTable) -> Result<ByteTable> {
    /// Fewer elements would not repay the search.
    const LEAST_ELEMENTS: usize = 4096;
    let input = cx.input(0)?;
    let flip = if input.dtype == DType::I8 { 0x80 } else { 0 };
    Ok(match Affine::of_input(input) {
        Ok(affine) if input.shape.elements() >= LEAST_ELEMENTS => {
            table.bending_at(cx.isa(), flip, affine.zero_point as u8)
        }
        _ => table,
    })
}

/// A function between int16 tensors.
pub(super) fn of_int16(cx: &Prepare<'_>, function: UnaryFunction) -> Result<Prepared> {
    let from = Affine::of_input(cx.input_of(0, &[DType::I16])?)?;
    let to = Affine::of_output(cx.expect_output(0, DType::I16)?)?;
    let pass = Elementwise::new(cx, 1)?.costing(INT16_COST);
    let isa = cx.isa();
    let is_standard = from.zero_point == 0 && to.zero_point == 0 && to.scale == SigmoidTable::OUTPUT_SCALE;
    if is_standard && matches!(function, UnaryFunction::Sigmoid | UnaryFunction::Tanh) {
        let table = SigmoidTable::new(function == UnaryFunction::Tanh, from.scale);
        return Ok(pass.run(move |from, to, _| table.apply(isa, cast(from[0]), cast_mut(to))));
    }
    let [from, to] = [from, to].map(|affine| Grid { scale: affine.scale.into(), zero_point: affine.zero_point.into() });
    let table = Int16Table::of_function(function, from, to);
    Ok(pass.run(move |from, to, _| table.apply(isa, cast(from[0]), cast_mut(to))))
}
