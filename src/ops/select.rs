//! Takes each element from one of two tensors, as a condition says.

use bytemuck::Pod;

use super::elementwise::Elementwise;
use crate::error::{Result, ensure};
use crate::graph::{Operator, Prepare, Prepared};
use crate::kernels::broadcast::Spread;
use crate::kernels::simd::dispatch;
use crate::tensor::{DType, Shape, Strings, Tensor, TensorType, cast, cast_mut};

/// The inputs are the condition, the values where it holds, and the values where it does not.
pub(crate) struct Select {
    /// Whether a one-dimensional condition runs along the first axis, where broadcasting would take the last.
    pub by_rows: bool,
}

impl Operator for Select {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(3..=3, 1)?;
        let (mut condition, a, b) = (cx.input_of(0, &[DType::Bool])?.shape.clone(), cx.input(1)?, cx.input(2)?);
        ensure!(a.dtype == b.dtype, TypeMismatch, "wants values of one type, got {a} and {b}");
        let (size, isa) = (cx.expect_output(0, a.dtype)?.dtype.size(), cx.isa());
        if self.by_rows && condition.rank() == 1 {
            condition.resize(a.shape.rank().max(1), 1);
        }
        let shapes = [&condition, &a.shape, &b.shape];
        if a.dtype == DType::String {
            return select_strings(shapes);
        }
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

fn select_strings(shapes: [&Shape; 3]) -> Result<Prepared> {
    let ty = TensorType::new(DType::String, shapes[0].broadcast(shapes[1])?.broadcast(shapes[2])?);
    let spreads = shapes.map(|own| Spread::new(own, &ty.shape, 1));
    Ok(Prepared::dynamic(move |io| {
        let (condition, values) = (io.input::<u8>(0), [io.strings(1)?, io.strings(2)?]);
        let bytes = Strings::encode(ty.shape.elements(), &|index| {
            let side = usize::from(condition[spreads[0].index(index)] == 0);
            values[side].get(spreads[side + 1].index(index))
        })?;
        io.set_output(0, Tensor { ty: ty.clone(), bytes })
    }))
}
