//! The main diagonals of a batch of matrices.

use super::carrier::Carrier;
use super::moves::{CopySource, Moves, Region, infer_moved};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::copy::Axis;

/// From dense vectors to the diagonals of `count` matrices.
fn diagonals(count: usize, rows: usize, columns: usize) -> Region {
    let len = rows.min(columns);
    Region::new(0, 0, &[Axis::new(count, len, rows * columns), Axis::new(len, 1, columns + 1)])
}

/// Makes a diagonal matrix of each vector along the last dimension.
pub(crate) struct MatrixDiag;

impl Operator for MatrixDiag {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        let mut shape = cx.input(0)?.shape.clone();
        let len = shape[shape.axis(-1)?];
        shape.push(len);
        infer_moved(cx, shape)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let input = &cx.input(0)?.shape;
        let (count, len, _) = input.split_at_axis(input.rank() - 1);
        let mut moves = Moves::new(cx, 0)?;
        moves.fill(CopySource::Value(0));
        moves.add(CopySource::Input(0), &diagonals(count, len, len));
        moves.finish()
    }
}

/// Inputs: matrices, and their new diagonals.
pub(crate) struct MatrixSetDiag;

impl Operator for MatrixSetDiag {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        let shape = &cx.input(0)?.shape;
        let (count, rows, columns) = shape.split_at_axis(shape.axis(-2)?);
        let given = Carrier::of(cx, 0)?.input(cx, 1)?;
        let fits = given.shape.elements() == count * rows.min(columns);
        ensure!(fits, ShapeMismatch, "{given} is not the diagonals of shape {shape}");
        Ok(Inferred::one(shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let shape = cx.output_shape(0);
        let (count, rows, columns) = shape.split_at_axis(shape.rank() - 2);
        let mut moves = Moves::new(cx, 0)?;
        moves.add(CopySource::Input(0), &Region::whole(shape));
        moves.add(CopySource::Input(1), &diagonals(count, rows, columns));
        moves.finish()
    }
}
