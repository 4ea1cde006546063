//! The main diagonals of a batch of matrices.

use super::moves::{Moves, Region, Source};
use crate::error::{Result, ensure};
use crate::graph::{Operator, Prepare, Prepared};
use crate::kernels::copy::Axis;

fn diagonals(count: usize, rows: usize, columns: usize) -> Region {
    let len = rows.min(columns);
    Region::new(0, 0, &[Axis::new(count, len, rows * columns), Axis::new(len, 1, columns + 1)])
}

/// Makes a diagonal matrix of each vector along the last dimension.
pub(crate) struct MatrixDiag;

impl Operator for MatrixDiag {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(1..=1, 1)?;
        let (mut shape, mut moves) = (cx.input(0)?.shape.clone(), Moves::new(cx, 0)?);
        let (count, len, _) = shape.split_at_axis(shape.axis(-1)?);
        shape.push(len);
        moves.output(&shape)?;
        moves.fill(Source::Value(0));
        moves.add(Source::Input(0), &diagonals(count, len, len));
        moves.finish()
    }
}

/// Inputs: matrices, and their new diagonals.
pub(crate) struct MatrixSetDiag;

impl Operator for MatrixSetDiag {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(2..=2, 1)?;
        let (shape, mut moves) = (&cx.input(0)?.shape, Moves::new(cx, 0)?);
        let ((count, rows, columns), given) = (shape.split_at_axis(shape.axis(-2)?), moves.carrier.input(cx, 1)?);
        let fits = given.shape.elements() == count * rows.min(columns);
        ensure!(fits, ShapeMismatch, "{given} is not the diagonals of shape {shape}");
        moves.output(shape)?;
        moves.add(Source::Input(0), &Region::whole(shape));
        moves.add(Source::Input(1), &diagonals(count, rows, columns));
        moves.finish()
    }
}
