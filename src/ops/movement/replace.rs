//! Replaces one row of a tensor. Only the optimiser makes this operator.

use crate::error::{Result, ensure, err};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::DType;

const LIST: usize = 0;
const ROWS: usize = 1;
const INDEX: usize = 2;

/// Inputs: a tensor, the rows to put in place of one of its own, and that one's `int32` index.
pub(crate) struct ReplaceRow;

impl Operator for ReplaceRow {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 1)?;
        let list = cx.input(LIST)?;
        let rows = cx.input_of(ROWS, &[list.dtype])?;
        let index = cx.input_of(INDEX, &[DType::I32])?;
        cx.expect_output(0, list.dtype)?;
        ensure!(index.shape.elements() == 1, ShapeMismatch, "wants one index, got {index}");
        let fits = list.shape.rank() > 0 && rows.shape.rank() > 0 && list.shape[1..] == rows.shape[1..];
        ensure!(fits && list.shape[0] > 0, ShapeMismatch, "cannot put {rows} in place of a row of {list}");
        let mut shape = list.shape.clone();
        shape[0] = shape[0] - 1 + rows.shape[0];
        Ok(Inferred::one(shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let list = cx.input(LIST)?;
        let count = list.shape[0];
        let row_bytes = list.byte_size()? / count;
        let prepared = Prepared::new(move |io| {
            let index = io.input::<i32>(INDEX)[0];
            let row = usize::try_from(index).ok().filter(|&row| row < count);
            let row = row.ok_or_else(|| err!(InvalidValue, "there is no row {index} among {count}"))?;
            let rows = io.input::<u8>(ROWS);
            let (head, rest) = io.output::<u8>(0).split_at_mut(row * row_bytes);
            let (replaced, tail) = rest.split_at_mut(rows.len());
            replaced.copy_from_slice(rows);
            if !io.is_overwritten(LIST) {
                let list = io.input::<u8>(LIST);
                head.copy_from_slice(&list[..head.len()]);
                tail.copy_from_slice(&list[head.len() + row_bytes..]);
            }
            Ok(())
        });
        Ok(prepared.overwriting(LIST))
    }
}
