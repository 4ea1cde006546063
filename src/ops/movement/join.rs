//! Joins tensors along an axis.

use super::carrier::Carrier;
use super::moves::{CopySource, Moves, Region};
use super::reshape::with_new_axis;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::Isa;
use crate::kernels::byte_table::ByteTable;
use crate::kernels::copy::Axis;
use crate::ops::quantized::Affine;
use crate::tensor::DType;

/// Joins its inputs along a dimension that they have. Scalars join as vectors of one.
#[derive(PartialEq)]
pub(crate) struct Concat {
    pub axis: i64,
}

impl Operator for Concat {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=usize::MAX, 1)?;
        let carrier = Carrier::of(cx, 0)?;
        let first = &cx.input(0)?.shape;
        let mut shape = first.padded_to(1);
        let axis = shape.axis(self.axis)?;
        shape[axis] = 0;
        for index in 0..cx.input_count() {
            let other = carrier.input(cx, index)?.shape.padded_to(1);
            let fits = other.rank() == shape.rank() && (0..shape.rank()).all(|at| at == axis || other[at] == shape[at]);
            ensure!(fits, ShapeMismatch, "cannot join {first} and input {index}, {other}, along axis {axis}");
            shape[axis] = shape[axis].saturating_add(other[axis]);
        }
        Ok(Inferred::one(shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let axis = cx.output_shape(0).axis(self.axis)?;
        let size = |index| Ok(cx.input(index)?.shape.get(axis).copied().unwrap_or(1));
        join(cx, axis, &(0..cx.input_count()).map(size).collect::<Result<Vec<_>>>()?)
    }
}

/// Stacks inputs of one shape along a new dimension.
#[derive(PartialEq)]
pub(crate) struct Pack {
    pub axis: i64,
}

impl Operator for Pack {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=usize::MAX, 1)?;
        let carrier = Carrier::of(cx, 0)?;
        let first = &cx.input(0)?.shape;
        for index in 1..cx.input_count() {
            let other = &carrier.input(cx, index)?.shape;
            ensure!(other == first, ShapeMismatch, "cannot stack {first} and input {index}, {other}");
        }
        Ok(Inferred::one(with_new_axis(first, self.axis, cx.input_count())?))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        join(cx, cx.output_shape(0).axis(self.axis)?, &vec![1; cx.input_count()])
    }
}

fn join(cx: &Prepare<'_>, axis: usize, sizes: &[usize]) -> Result<Prepared> {
    let mut moves = Moves::new(cx, 0)?;
    let (outer, total, inner) = cx.output_shape(0).split_at_axis(axis);
    let tables = (0..sizes.len()).map(|index| rescaling(cx, index)).collect::<Result<Vec<_>>>()?;
    if tables.iter().any(Option::is_some) {
        return Ok(join_rescaled(cx.isa(), total * inner, sizes.iter().map(|size| size * inner).collect(), tables));
    }
    let mut start = 0;
    for (index, size) in sizes.iter().enumerate() {
        let run = size * inner;
        let axes = [Axis::new(outer, run, total * inner), Axis::new(run, 1, 1)];
        moves.add(CopySource::Input(index), &Region::new(0, start, &axes));
        start += run;
    }
    moves.finish_in_bands()
}

/// What each byte of an 8-bit input becomes in the output, if the two are quantised differently.
fn rescaling(cx: &Prepare<'_>, index: usize) -> Result<Option<ByteTable>> {
    let input = cx.input(index)?;
    let output = cx.output(0)?;
    let parameters = [&input.quantization, &output.quantization].map(|given| given.as_ref()?.uniform());
    let differ = matches!(parameters, [Some(from), Some(to)] if from != to);
    if !differ || !matches!(input.dtype, DType::U8 | DType::I8) {
        return Ok(None);
    }
    let from = Affine::of_input(input)?;
    let to = Affine::of_output(output)?;
    let scale = from.scale * (1.0 / to.scale);
    let bias = -from.zero_point as f32 * scale;
    Ok(Some(ByteTable::new(std::array::from_fn(|byte| {
        let stored = if input.dtype == DType::I8 { f32::from(byte as i8) } else { byte as f32 };
        let (lowest, highest) = to.range;
        let steps = libm::roundf(stored * scale + bias) as i32;
        steps.saturating_add(to.zero_point).clamp(lowest, highest) as u8
    }))))
}

/// Each row of the output has `row` bytes: a run from each input, through its table if it has one.
fn join_rescaled(isa: Isa, row: usize, runs: Vec<usize>, tables: Vec<Option<ByteTable>>) -> Prepared {
    Prepared::new(move |io| {
        let output = io.output::<u8>(0);
        let mut start = 0;
        for (index, (&run, table)) in runs.iter().zip(&tables).enumerate().filter(|(_, (run, _))| **run > 0) {
            let input = io.input::<u8>(index);
            io.pool().for_rows(output, row, run, &|first, rows| {
                for (to, from) in rows.chunks_exact_mut(row).zip(input[first * run..].chunks_exact(run)) {
                    let to = &mut to[start..][..run];
                    match table {
                        Some(table) => table.apply(isa, from, to),
                        None => to.copy_from_slice(from),
                    }
                }
            });
            start += run;
        }
        Ok(())
    })
}
