//! Pads a tensor with its own elements, as far out as is asked.

use super::picks;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::{Shape, try_collect};

/// Which element a position past an edge repeats.
#[derive(Clone, Copy)]
pub(crate) enum Repeat {
    Edge,
    /// As in a mirror that stands on the edge.
    Reflect,
    Wrap,
}

impl Repeat {
    /// `size` is not zero.
    pub(super) fn source(self, position: i64, size: i64) -> i64 {
        match self {
            Self::Edge => position.clamp(0, size - 1),
            Self::Wrap => position.rem_euclid(size),
            Self::Reflect => {
                let period = (2 * size - 2).max(1);
                let phase = position.rem_euclid(period);
                phase.min(period - phase)
            }
        }
    }
}

/// Inputs: the data, and the margins before and after each axis in turn.
pub(crate) struct RepeatEdges(pub Repeat);

impl Operator for RepeatEdges {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        let input = cx.input(0)?;
        cx.expect_output(0, input.dtype)?;
        ensure!(input.dtype.size() > 0, Unsupported, "cannot pad {input} in this mode");
        let margins = cx.ints(1)?;
        let fit = margins.len() == 2 * input.shape.rank() && margins.iter().all(|&margin| margin >= 0);
        ensure!(fit, InvalidValue, "cannot pad {input} by {margins:?}");
        let mut sizes = Vec::new();
        for (&size, &[before, after]) in input.shape.iter().zip(margins.as_chunks().0) {
            ensure!(size > 0 || before.max(after) == 0, ShapeMismatch, "{input} has nothing to repeat");
            sizes.push((size as i64).saturating_add(before).saturating_add(after));
        }
        Ok(Inferred::one(Shape::from_signed(&sizes)?))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let input = cx.input(0)?;
        let output = cx.output_shape(0);
        if output.elements() == 0 {
            return Ok(Prepared::idle());
        }
        let margins = cx.ints(1)?;
        let sources = |axis: usize| {
            let source = |at: usize| self.0.source(at as i64 - margins[2 * axis], input.shape[axis] as i64) as u32;
            try_collect((0..output[axis]).map(source))
        };
        picks::prepare(input, (0..output.rank()).map(sources).collect::<Result<_>>()?)
    }
}
