//! Running sums and products along an axis.

use super::reduce::ReduceFunction;
use crate::error::Result;
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::number::{NUMBERS, Number, combine_into, with_number};
use crate::tensor::{cast, cast_mut};

/// The work for one element, in additions.
const COST: usize = 8;

/// The inputs are the tensor and the axis.
#[derive(Clone, Copy)]
pub(crate) struct Cumulative {
    pub function: ReduceFunction,
    /// Whether each result leaves out its own element.
    pub exclusive: bool,
    pub reverse: bool,
}

impl Cumulative {
    fn scan<T: Number>(self, inner: usize, from: &[T], to: &mut [T]) {
        let count = to.len() / inner;
        let start = |step: usize| inner * if self.reverse { count - 1 - step } else { step };
        if inner == 1 {
            let mut running = T::identity(self.function);
            for at in (0..count).map(start) {
                let next = running.combine(from[at], self.function);
                to[at] = if self.exclusive { running } else { next };
                running = next;
            }
            return;
        }
        to[start(0)..][..inner].fill(T::identity(self.function));
        for step in 0..count {
            if step > 0 {
                to.copy_within(start(step - 1)..start(step - 1) + inner, start(step));
            }
            if let Some(taken) = step.checked_sub(self.exclusive.into()) {
                combine_into(self.function, &from[start(taken)..], &mut to[start(step)..][..inner]);
            }
        }
    }
}

impl Operator for Cumulative {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        let input = cx.input_of(0, NUMBERS)?;
        cx.expect_output(0, input.dtype)?;
        // An axis that is computed at run time has no say in the shape, and is checked when it is known.
        if cx.is_constant(1) {
            input.shape.axis(cx.int(1)?)?;
        }
        Ok(Inferred::one(&input.shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let input = cx.input(0)?;
        let dtype = input.dtype;
        let this = *self;
        let (_, count, inner) = input.shape.split_at_axis(input.shape.axis(cx.int(1)?)?);
        let slab = dtype.byte_size(count * inner)?;
        Ok(Prepared::new(move |io| {
            let input = io.input::<u8>(0);
            io.pool().for_rows(io.output::<u8>(0), slab, (count * inner).saturating_mul(COST), &|first, output| {
                for (from, to) in input[first * slab..].chunks(slab).zip(output.chunks_mut(slab)) {
                    with_number!(dtype, |T| this.scan::<T>(inner, cast(from), cast_mut(to)));
                }
            });
            Ok(())
        }))
    }
}
