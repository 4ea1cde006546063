//! Takes each element from one of two tensors, as a condition says.

use bytemuck::Pod;

use super::elementwise::Elementwise;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::broadcast::Spread;
use crate::kernels::simd::dispatch;
use crate::tensor::{DType, Shape, Strings, Tensor, TensorType, cast, cast_mut};

/// The inputs are the condition, the values where it holds, and the values where it does not.
pub(crate) struct Select {
    /// Whether a one-dimensional condition runs along the first axis, where broadcasting would take the last.
    pub by_rows: bool,
}

impl Select {
    /// The shape in which the condition is broadcast.
    fn condition_shape(&self, cx: &Operands<'_>) -> Result<Shape> {
        let mut shape = cx.input_of(0, &[DType::Bool])?.shape.clone();
        if self.by_rows && shape.rank() == 1 {
            shape.resize(cx.input(1)?.shape.rank().max(1), 1);
        }
        Ok(shape)
    }
}

impl Operator for Select {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 1)?;
        let condition = self.condition_shape(cx)?;
        let a = cx.input(1)?;
        let b = cx.input(2)?;
        ensure!(a.dtype == b.dtype, TypeMismatch, "wants values of one type, got {a} and {b}");
        cx.expect_output(0, a.dtype)?;
        Ok(Inferred::one(condition.broadcast(&a.shape)?.broadcast(&b.shape)?))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let shapes = [&self.condition_shape(cx)?, &cx.input(1)?.shape, &cx.input(2)?.shape];
        let dtype = cx.output(0)?.dtype;
        if dtype == DType::String {
            return select_strings(shapes, cx.output_shape(0));
        }
        let size = dtype.size();
        let isa = cx.isa();
        Ok(Elementwise::with_shapes(cx, &shapes)?.run(move |from, to, _| match size {
            1 => select::<u8>(from, to),
            2 => select::<u16>(from, to),
            4 => dispatch!(isa, |_s| select::<u32>(from, to)),
            8 => select::<[u32; 2]>(from, to),
            _ => select::<[u32; 4]>(from, to),
        }))
    }
}

#[inline(always)]
fn select<T: Pod>(from: &[&[u8]], to: &mut [u8]) {
    for (((to, &holds), &a), &b) in cast_mut::<T>(to).iter_mut().zip(from[0]).zip(cast(from[1])).zip(cast(from[2])) {
        *to = std::hint::select_unpredictable(holds != 0, a, b);
    }
}

fn select_strings(shapes: [&Shape; 3], output: &Shape) -> Result<Prepared> {
    let ty = TensorType::new(DType::String, output);
    let spreads = shapes.map(|own| Spread::new(own, &ty.shape, 1));
    Ok(Prepared::dynamic(move |io| {
        let condition = io.input::<u8>(0);
        let values = [io.strings(1)?, io.strings(2)?];
        let bytes = Strings::encode(ty.shape.elements(), &|index| {
            let side = usize::from(condition[spreads[0].index(index)] == 0);
            values[side].get(spreads[side + 1].index(index))
        })?;
        io.set_output(0, Tensor { ty: ty.clone(), bytes })
    }))
}
