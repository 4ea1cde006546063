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
            8 => dispatch!(isa, |_s| select_pairs(from, to)),
            _ => select::<[u32; 4]>(from, to),
        }))
    }
}

/// Copies or fills a row at a time, if each truth stands for a long row, along which each side is whole or one value.
fn select_rows(cx: &Prepare<'_>, size: usize, shapes: [&Shape; 3]) -> Option<Prepared> {
    const LEAST_ROW_BYTES: usize = 512;
    let output = cx.output_shape(0);
    let shapes = shapes.map(|shape| shape.padded_to(output.rank()));
    let is_single = |input: usize, axis: usize| shapes[input][axis..].iter().all(|&size| size == 1);
    let is_plain = |input: usize, axis: usize| is_single(input, axis) || shapes[input][axis..] == output[axis..];
    let starts_row = |&axis: &usize| is_single(CONDITION, axis) && is_plain(IF_TRUE, axis) && is_plain(IF_FALSE, axis);
    let row_axis = (0..output.rank()).find(starts_row)?;
    let row: usize = output[row_axis..].iter().product();
    let row_bytes = row.checked_mul(size)?;
    // Threads share the copy of one row, but not the rows.
    let idles_threads = row < output.elements() && cx.pool().tasks_for(output.elements()) > 1;
    (row_bytes >= LEAST_ROW_BYTES && !idles_threads).then_some(())?;
    let outer = Shape::from(&output[..row_axis]);
    let rows = shapes.each_ref().map(|shape| Spread::new(&shape[..row_axis].into(), &outer, 1));
    let sides = [IF_TRUE, IF_FALSE].map(|input| {
        let is_whole = !is_single(input, row_axis);
        let copy = StridedCopy::new(cx.isa(), size, 0, 0, &[Axis::new(row, is_whole.into(), 1)]);
        (copy, if is_whole { row_bytes } else { size })
    });
    Some(Prepared::new(move |io| {
        let truths = io.input::<u8>(CONDITION);
        for (index, to) in io.output::<u8>(0).chunks_exact_mut(row_bytes).enumerate() {
            let input = if truths[rows[CONDITION].index(index)] != 0 { IF_TRUE } else { IF_FALSE };
            let (copy, own_row_bytes) = &sides[input - IF_TRUE];
            copy.run(io.pool(), &io.input(input)[rows[input].index(index) * own_row_bytes..], to);
        }
        Ok(())
    }))
}

/// For elements of eight bytes. A complex number is aligned only as its parts are.
#[inline(always)]
fn select_pairs(from: &[&[u8]], to: &mut [u8]) {
    let choices = from[IF_TRUE].as_chunks().0.iter().zip(from[IF_FALSE].as_chunks().0);
    for ((to, &holds), (&a, &b)) in to.as_chunks_mut().0.iter_mut().zip(from[CONDITION]).zip(choices) {
        *to = std::hint::select_unpredictable(holds != 0, u64::from_ne_bytes(a), u64::from_ne_bytes(b)).to_ne_bytes();
    }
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
