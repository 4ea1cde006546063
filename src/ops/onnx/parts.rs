//! Joins and cuts whole tensors, of which only a run tells how many there are. They may be far more than a node can
//! have operands.

use crate::error::{Result, ensure, err};
use crate::tensor::{Block, Shape, Tensor, TensorType, with_room};

/// Along an axis that the parts have or, if it `stacks`, a new one.
pub(super) fn join(parts: &[Tensor], axis: i64, stacks: bool) -> Result<Tensor> {
    let first = &parts.first().ok_or_else(|| err!(InvalidValue, "has no tensors to join"))?.ty;
    ensure!(first.dtype.size() > 0, Unsupported, "cannot join tensors of {}", first.dtype);
    let axis = if stacks { Shape::joined(&[&first.shape, &[1]]) } else { first.shape.clone() }.axis(axis)?;
    let before = &first.shape[..axis];
    let after = &first.shape[axis + usize::from(!stacks)..];
    let mut size = 0usize;
    for Tensor { ty, .. } in parts {
        let is_alike = ty.dtype == first.dtype && ty.shape.rank() == first.shape.rank();
        let fits = is_alike && ty.shape.starts_with(before) && ty.shape.ends_with(after);
        ensure!(fits, ShapeMismatch, "cannot join {first} and {ty} along axis {axis}");
        size = size.saturating_add(if stacks { 1 } else { ty.shape[axis] });
    }
    let ty = TensorType::new(first.dtype, Shape::joined(&[before, &[size], after]));
    let mut block = Block::zeroed(ty.byte_size()?)?;
    let rows = before.iter().product::<usize>().max(1);
    let row_bytes = block.len() / rows;
    let mut start = 0;
    for part in parts.iter().filter(|part| !part.bytes.is_empty()) {
        let run = part.bytes.len() / rows;
        for (row, from) in block.chunks_exact_mut(row_bytes).zip(part.bytes.chunks_exact(run)) {
            row[start..][..run].copy_from_slice(from);
        }
        start += run;
    }
    Tensor::new(ty, block.into())
}

/// Into parts of these `sizes` along an axis.
pub(super) fn split(whole: &Tensor, axis: usize, sizes: &[i64]) -> Result<Vec<Tensor>> {
    let ty = &whole.ty;
    ensure!(ty.dtype.size() > 0, Unsupported, "cannot split a tensor of {}", ty.dtype);
    let total = sizes.iter().try_fold(0usize, |total, &size| total.checked_add(size.try_into().ok()?));
    ensure!(total == Some(ty.shape[axis]), ShapeMismatch, "the parts do not add up to axis {axis} of {ty}");
    let rows = ty.shape[..axis].iter().product::<usize>().max(1);
    let mut parts = with_room(sizes.len())?;
    let mut start = 0;
    for &size in sizes {
        let mut part = ty.clone();
        part.shape[axis] = size as usize;
        let mut block = Block::zeroed(part.byte_size()?)?;
        let run = block.len() / rows;
        for (row, to) in block.chunks_exact_mut(run.max(1)).enumerate() {
            to.copy_from_slice(&whole.bytes[row * (whole.bytes.len() / rows) + start..][..run]);
        }
        start += run;
        parts.push(Tensor::new(part, block.into())?);
    }
    Ok(parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counting(shape: &[usize]) -> Tensor {
        Tensor::from_slice(shape, &Vec::from_iter(0..shape.iter().product::<usize>() as i32)).unwrap()
    }

    #[test]
    fn joining_undoes_splitting() {
        let whole = counting(&[3, 3, 3]);
        for axis in 0..3 {
            let joined = join(&split(&whole, axis, &[1, 0, 2]).unwrap(), axis as i64 - 3, false).unwrap();
            assert_eq!((&joined.ty, joined.values::<i32>()), (&whole.ty, whole.values()));
        }
        assert_eq!(split(&counting(&[2, 3]), 1, &[1, 2]).unwrap()[1].values::<i32>(), [1, 2, 4, 5]);
        assert!(split(&whole, 0, &[4, -1]).is_err());
    }

    #[test]
    fn stacking_adds_an_axis() {
        let parts = [counting(&[2]), counting(&[2]), counting(&[2])];
        let stacked = join(&parts, -1, true).unwrap();
        assert_eq!((&stacked.ty.shape[..], stacked.values::<i32>()), (&[2, 3][..], &[0, 0, 0, 1, 1, 1][..]));
        assert_eq!(join(&[counting(&[]), counting(&[])], 0, true).unwrap().ty.shape[..], [2]);
        assert!(join(&[counting(&[2]), counting(&[3])], 0, true).is_err());
    }
}
