//! Functions of quantised tensors, by table.

use super::elementwise::Elementwise;
use crate::error::{Result, ensure};
use crate::graph::{Operator, Prepare, Prepared};
use crate::kernels::Isa;
use crate::kernels::byte_table::ByteTable;
use crate::kernels::encoding::Encoding;
use crate::kernels::unary::UnaryFunction;
use crate::kernels::wide::convert;
use crate::tensor::DType;

/// Replaces each byte of an 8-bit tensor with the entry that it numbers.
pub(crate) struct Lookup(pub [u8; 256]);

impl Operator for Lookup {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(1..=1, 1)?;
        cx.input_of(0, &[DType::I8, DType::U8])?;
        ensure!(cx.output(0)?.dtype.size() == 1, TypeMismatch, "a table gives bytes");
        of_bytes(cx, self.0)
    }
}

/// The table of `function` between two 8-bit encodings.
pub(super) fn tabulate_bytes(from: Encoding, to: Encoding, function: UnaryFunction) -> [u8; 256] {
    let (mut entries, mut reals) = (std::array::from_fn(|byte| byte as u8), [0.0; 256]);
    from.decode(Isa::BASELINE, &entries, &mut reals);
    reals.iter_mut().for_each(|real| *real = function.evaluate((*real).into()) as f32);
    to.encode(Isa::BASELINE, &reals, &mut entries);
    entries
}

pub(super) fn of_bytes(cx: &Prepare<'_>, entries: [u8; 256]) -> Result<Prepared> {
    let (table, isa) = (ByteTable::new(entries), cx.isa());
    if table.is_identity() {
        return Ok(Prepared::view(&cx.input(0)?.shape, 0));
    }
    Ok(Elementwise::new(cx, 1)?.run(move |from, to, _| table.apply(isa, from[0], to)))
}

/// A function between int16 tensors, as 512 straight pieces.
pub(super) fn of_words(cx: &Prepare<'_>, from: Encoding, to: Encoding, function: UnaryFunction) -> Result<Prepared> {
    let table = WordTable::new(from, to, &|x| function.evaluate(x));
    Ok(Elementwise::new(cx, 1)?.costing(8).run(move |from, to, _| convert(from[0], to, |stored| table.get(stored))))
}

pub(super) struct WordTable(Box<[i16; 513]>);

impl WordTable {
    pub fn new(from: Encoding, to: Encoding, function: &dyn Fn(f64) -> f64) -> Self {
        let affine = |encoding| match encoding {
            Encoding::Affine { scale, zero_point, .. } => (f64::from(scale), f64::from(zero_point)),
            _ => (1.0, 0.0),
        };
        let ((in_scale, in_zero), (out_scale, out_zero)) = (affine(from), affine(to));
        let at = |stored: f64| function((stored - in_zero) * in_scale) / out_scale + out_zero;
        Self(Box::new(std::array::from_fn(|piece| libm::round(at(piece as f64 * 128.0 - 32768.0)) as i16)))
    }

    pub fn get(&self, stored: i16) -> i16 {
        let (piece, along) = (((stored >> 7) + 256) as usize, i32::from(stored & 127));
        let (start, end) = (i32::from(self.0[piece]), i32::from(self.0[piece + 1]));
        (start + (((end - start) * along + 64) >> 7)) as i16
    }
}
