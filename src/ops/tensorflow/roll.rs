//! Shifts a tensor along axes, round and round.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::Shape;

/// Inputs: numbers, shifts, and the axis of each shift.
pub(crate) struct Roll;

impl Roll {
    /// For each axis, a shift that is less than its size.
    fn shifts(cx: &Operands<'_>) -> Result<Vec<usize>> {
        let shape = &cx.input(0)?.shape;
        let amounts = cx.ints(1)?;
        let axes = cx.ints(2)?;
        ensure!(amounts.len() == axes.len(), ShapeMismatch, "{} shifts do not suit {} axes", amounts.len(), axes.len());
        let mut shifts = vec![0; shape.rank()];
        for (&amount, &axis) in amounts.iter().zip(&axes) {
            let axis = shape.axis(axis)?;
            let size = shape[axis].max(1);
            shifts[axis] = (shifts[axis] + amount.rem_euclid(size as i64) as usize) % size;
        }
        Ok(shifts)
    }
}

impl Operator for Roll {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 1)?;
        let input = cx.input(0)?;
        ensure!(input.dtype.size() > 0, Unsupported, "wants numbers, got {input}");
        cx.expect_output(0, input.dtype)?;
        Self::shifts(cx)?;
        Ok(Inferred::one(&input.shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let shifts = Self::shifts(cx)?;
        let shape: Shape = cx.input(0)?.shape.clone();
        let Some(last) = shifts.iter().rposition(|&shift| shift > 0).filter(|_| shape.elements() > 0) else {
            return Ok(Prepared::view(0));
        };
        Ok(Prepared::new(move |io| {
            roll(io.input(0), io.output(0), &shape[..=last], &shifts);
            Ok(())
        }))
    }
}

fn roll(from: &[u8], to: &mut [u8], sizes: &[usize], shifts: &[usize]) {
    let item = from.len() / sizes[0];
    let (wrapped, moved) = to.split_at_mut(shifts[0] * item);
    let (head, tail) = from.split_at(moved.len());
    for (from, to) in [(head, moved), (tail, wrapped)] {
        if sizes.len() == 1 {
            to.copy_from_slice(from);
        } else {
            let items = from.chunks_exact(item).zip(to.chunks_exact_mut(item));
            items.for_each(|(from, to)| roll(from, to, &sizes[1..], &shifts[1..]));
        }
    }
}
