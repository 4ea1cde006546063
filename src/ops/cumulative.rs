//! Running sums and products along an axis.

use super::reduce::ReduceFunction;
use crate::error::Result;
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::Isa;
use crate::kernels::number::{NUMBERS, Number, with_number};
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
    fn scan<T: Number>(self, isa: Isa, inner: usize, from: &[T], to: &mut [T]) {
        if inner == 1 {
            // With a constant function, the usual loop has no choice to make.
            return match self.function {
                ReduceFunction::Sum => self.scan_row(ReduceFunction::Sum, from, to),
                function => self.scan_row(function, from, to),
            };
        }
        let count = to.len() / inner;
        let start = |step: usize| inner * if self.reverse { count - 1 - step } else { step };
        to[start(0)..][..inner].fill(T::identity(self.function));
        for step in 0..count {
            if step > 0 {
                to.copy_within(start(step - 1)..start(step - 1) + inner, start(step));
            }
            if let Some(taken) = step.checked_sub(self.exclusive.into()) {
                let results = bytemuck::cast_slice_mut(&mut to[start(step)..][..inner]);
                self.function.step().apply(
                    isa,
                    T::DTYPE,
                    results,
                    bytemuck::cast_slice(&from[start(taken)..][..inner]),
                );
            }
        }
    }

    #[inline(always)]
    fn scan_row<T: Number>(self, function: ReduceFunction, from: &[T], to: &mut [T]) {
        let mut running = T::identity(function);
        let take = |(to, &value): (&mut T, &T)| {
            let next = running.combine(value, function);
            *to = if self.exclusive { running } else { next };
            running = next;
        };
        let pairs = to.iter_mut().zip(from);
        if self.reverse { pairs.rev().for_each(take) } else { pairs.for_each(take) }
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
        let isa = cx.isa();
        let (_, count, inner) = input.shape.split_at_axis(input.shape.axis(cx.int(1)?)?);
        let slab = dtype.byte_size(count * inner)?;
        Ok(Prepared::new(move |io| {
            let input = io.input::<u8>(0);
            io.pool().for_rows(io.output::<u8>(0), slab, (count * inner).saturating_mul(COST), &|first, output| {
                for (from, to) in input[first * slab..].chunks(slab).zip(output.chunks_mut(slab)) {
                    with_number!(dtype, |T| this.scan::<T>(isa, inner, cast(from), cast_mut(to)));
                }
            });
            Ok(())
        }))
    }
}
