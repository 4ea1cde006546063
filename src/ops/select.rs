//! Takes each element from one of two tensors, as a condition says.

use bytemuck::Pod;

use super::elementwise::Elementwise;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::broadcast::Spread;
use crate::kernels::copy::{Axis, StridedCopy};
use crate::kernels::simd::dispatch;
use crate::tensor::{DType, Shape, cast, cast_mut};

// The positions of the inputs.
const CONDITION: usize = 0;
const IF_TRUE: usize = 1;
const IF_FALSE: usize = 2;

/// The inputs are the condition, the values where it holds, and the values where it does not.
pub(crate) struct Select {
    /// Whether a one-dimensional condition runs along the first axis, where broadcasting would take the last.
    pub by_rows: bool,
}

impl Select {
    /// The shape in which the condition is broadcast.
    fn condition_shape(&self, cx: &Operands<'_>) -> Result<Shape> {
        let mut shape = cx.input_of(CONDITION, &[DType::Bool])?.shape.clone();
        if self.by_rows && shape.rank() == 1 {
            shape.resize(cx.input(IF_TRUE)?.shape.rank().max(1), 1);
        }
        Ok(shape)
    }
}

impl Operator for Select {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 1)?;
        let condition = self.condition_shape(cx)?;
        let a = cx.input(IF_TRUE)?;
        let b = cx.input(IF_FALSE)?;
        ensure!(a.dtype == b.dtype, TypeMismatch, "wants values of one type, got {a} and {b}");
        cx.expect_output(0, a.dtype)?;
        Ok(Inferred::one(condition.broadcast(&a.shape)?.broadcast(&b.shape)?))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let shapes = [&self.condition_shape(cx)?, &cx.input(IF_TRUE)?.shape, &cx.input(IF_FALSE)?.shape];
        let dtype = cx.output(0)?.dtype;
        if dtype == DType::String {
            return select_strings(shapes, cx.output_shape(0));
        }
        let size = dtype.size();
        let isa = cx.isa();
        if let Some(prepared) = select_rows(cx, size, shapes) {
            return Ok(prepared);
        }
        Ok(Elementwise::with_shapes(cx, &shapes)?.run(move |from, to, _| match size {
            // A condition for each row, or for the whole tensor, leaves one side unread.
            _ if from[CONDITION][1..] == from[CONDITION][..from[CONDITION].len() - 1] => {
                to.copy_from_slice(from[if from[CONDITION][0] != 0 { IF_TRUE } else { IF_FALSE }])
            }
            1 => dispatch!(isa, |_s| select::<u8>(from, to)),
            2 => dispatch!(isa, |_s| select::<u16>(from, to)),
            4 => dispatch!(isa, |_s| select::<u32>(from, to)),
            // A complex number is aligned only as its parts are.
            8 if dtype == DType::Complex64 => select::<[u32; 2]>(from, to),
            8 => dispatch!(isa, |_s| select::<u64>(from, to)),
            _ => select::<[u32; 4]>(from, to),
        }))
    }
}

/// Copies or fills a row at a time, if each truth stands for a long row, and each side is whole or a single value.
fn select_rows(cx: &Prepare<'_>, size: usize, [condition, sides @ ..]: [&Shape; 3]) -> Option<Prepared> {
    const LEAST_ROW_BYTES: usize = 256;
    let output = cx.output_shape(0);
    let condition = condition.padded_to(output.rank());
    let row_axis = condition.iter().rposition(|&size| size != 1).map_or(0, |axis| axis + 1);
    let row: usize = output[row_axis..].iter().product();
    let row_bytes = row.checked_mul(size)?;
    let is_whole = sides.map(|side| side.elements() == output.elements());
    let is_plain = |side: usize| is_whole[side] || sides[side].elements() == 1;
    let has_rows = condition[..row_axis] == output[..row_axis] && row_bytes >= LEAST_ROW_BYTES;
    // Threads share the copy of one row, but not the rows.
    let idles_threads = row < output.elements() && cx.pool().tasks_for(output.elements()) > 1;
    (has_rows && is_plain(0) && is_plain(1) && !idles_threads).then_some(())?;
    let copies = is_whole.map(|is_whole| StridedCopy::new(cx.isa(), size, 0, 0, &[Axis::new(row, is_whole.into(), 1)]));
    Some(Prepared::new(move |io| {
        let rows = io.output::<u8>(0).chunks_exact_mut(row_bytes);
        for (index, (to, &holds)) in rows.zip(io.input::<u8>(CONDITION)).enumerate() {
            let side = usize::from(holds == 0);
            let start = if is_whole[side] { index * row_bytes } else { 0 };
            copies[side].run(io.pool(), &io.input(IF_TRUE + side)[start..], to);
        }
        Ok(())
    }))
}

#[inline(always)]
fn select<T: Pod>(from: &[&[u8]], to: &mut [u8]) {
    let choices = cast::<T>(from[IF_TRUE]).iter().zip(cast(from[IF_FALSE]));
    for ((to, &holds), (&a, &b)) in cast_mut::<T>(to).iter_mut().zip(from[CONDITION]).zip(choices) {
        *to = std::hint::select_unpredictable(holds != 0, a, b);
    }
}

fn select_strings(shapes: [&Shape; 3], output: &Shape) -> Result<Prepared> {
    let shape = output.clone();
    let spreads = shapes.map(|own| Spread::new(own, &shape, 1));
    Ok(Prepared::dynamic(move |io| {
        let condition = io.input::<u8>(CONDITION);
        let if_true = io.strings(IF_TRUE)?;
        let if_false = io.strings(IF_FALSE)?;
        io.set_strings(0, &shape, &|index| match condition[spreads[CONDITION].index(index)] {
            0 => if_false.get(spreads[IF_FALSE].index(index)),
            _ => if_true.get(spreads[IF_TRUE].index(index)),
        })
    }))
}
