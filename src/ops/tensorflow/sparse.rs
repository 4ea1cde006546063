//! Sparse tensors: a matrix of positions, a value for each, and a dense shape.

use super::{count, infer_at_run_time, ints, of_tensors, position, vector};
use crate::error::{Result, ensure, err};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::{Bytes, DType, Shape, Tensor, TensorType, try_collect, try_filled, with_room};

/// Sorts the entries by row, and gives each empty row one entry in its first column.
///
/// Inputs: the positions and the dense shape. Outputs: the new positions; for each the entry that it was, or one
/// past the last if it is new; which rows were empty; and where each old entry went.
pub(crate) struct FillEmptyRows;

impl Operator for FillEmptyRows {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let [_, rank] = cx.input(0)?.shape.fixed()?;
        let dense = cx.input(1)?;
        ensure!(rank > 0 && dense.shape[..] == [rank], ShapeMismatch, "positions of rank {rank} do not suit {dense}");
        infer_at_run_time(cx, 2)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let [entries, rank] = cx.input(0)?.shape.fixed()?;
        of_tensors(cx, move |inputs| {
            let positions = ints(&inputs[0])?;
            let rows = count(ints(&inputs[1])?[0])?;
            // First each row's number of entries, then where its next entry goes.
            let mut starts = try_filled(rows, 0)?;
            for entry in positions.chunks_exact(rank) {
                starts[position(entry[0], rows)?] += 1;
            }
            let empty = try_collect(starts.iter().map(|&entries| u8::from(entries == 0)))?;
            let mut total = 0;
            for start in &mut starts {
                let entries = usize::max(*start, 1);
                *start = total;
                total += entries;
            }
            let shape = Shape::from([total, rank]);
            let mut filled = try_filled(shape.checked_elements()?, 0)?;
            let mut sources = try_filled(total, entries as i64)?;
            let mut moves = with_room(entries)?;
            starts.iter().zip(0..).for_each(|(start, row)| filled[start * rank] = row);
            for (entry, source) in positions.chunks_exact(rank).zip(0..) {
                let next = &mut starts[entry[0] as usize];
                filled[*next * rank..][..rank].copy_from_slice(entry);
                sources[*next] = source;
                moves.push(*next as i64);
                *next += 1;
            }
            let empty = Tensor::new(TensorType::new(DType::Bool, [rows]), Bytes::copy_of(&empty)?)?;
            Ok(vec![Tensor::from_slice(shape, &filled)?, vector(&sources)?, empty, vector(&moves)?])
        })
    }
}

/// Inputs: the positions, the dense shape, and a new one in which one size may be -1. Outputs: both, reshaped.
pub(crate) struct SparseReshape;

impl SparseReshape {
    // The positions of the inputs.
    const POSITIONS: usize = 0;
    const OLD_SHAPE: usize = 1;
    const NEW_SHAPE: usize = 2;
}

impl Operator for SparseReshape {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let [_, rank] = cx.input(Self::POSITIONS)?.shape.fixed()?;
        let dense = cx.input(Self::OLD_SHAPE)?;
        ensure!(dense.shape[..] == [rank], ShapeMismatch, "positions of rank {rank} do not suit {dense}");
        infer_at_run_time(cx, 3)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let [entries, rank] = cx.input(Self::POSITIONS)?.shape.fixed()?;
        of_tensors(cx, move |inputs| {
            let positions = ints(&inputs[Self::POSITIONS])?;
            let old = ints(&inputs[Self::OLD_SHAPE])?;
            let mut new = ints(&inputs[Self::NEW_SHAPE])?;
            let refusal = err!(ShapeMismatch, "cannot reshape {old:?} to {new:?}");
            let product = |sizes: &[i64]| {
                sizes.iter().try_fold(1i64, |product, &size| product.checked_mul(size).filter(|_| size >= 0))
            };
            let total = product(&old).ok_or_else(|| refusal.clone())?;
            if let Some(free) = new.iter().position(|&size| size == -1) {
                new[free] = 1;
                new[free] = product(&new).and_then(|rest| total.checked_div(rest)).ok_or_else(|| refusal.clone())?;
            }
            product(&new).filter(|&product| product == total).ok_or(refusal)?;
            let shape = Shape::from([entries, new.len()]);
            let mut reshaped = try_filled(shape.checked_elements()?, 0)?;
            for entry in 0..entries {
                let from = &positions[entry * rank..][..rank];
                let mut flat = 0;
                for (&index, &size) in from.iter().zip(&old) {
                    ensure!((0..size).contains(&index), InvalidValue, "position {from:?} is outside shape {old:?}");
                    flat = flat * size + index;
                }
                for (to, &size) in reshaped[entry * new.len()..][..new.len()].iter_mut().zip(&new).rev() {
                    *to = flat % size;
                    flat /= size;
                }
            }
            Ok(vec![Tensor::from_slice(shape, &reshaped)?, vector(&new)?])
        })
    }
}
