//! Constants that the file stores sparsely.
//!
//! The dimensions, some of them cut into blocks, are walked in a stated order. Each level of the walk is dense, or
//! lists the indices that are present under each position of the level above, as compressed sparse rows do.

use super::schema::{dimension, index_vector, index_vector_kind, sparsity};
use crate::error::{Result, ensure, err};
use crate::import::flatbuffer::Table;
use crate::tensor::{Block, Bytes, Shape, TensorType};

struct Level {
    size: usize,
    /// The distance in the dense tensor between two indices.
    step: usize,
    /// `None` if every index is present.
    compressed: Option<Compressed>,
}

struct Compressed {
    /// For each position of the level above, where its run of `indices` starts; then where the last run ends.
    starts: Vec<u32>,
    indices: Vec<u32>,
}

/// The dense bytes of a tensor whose present elements are `values`.
pub(super) fn densify(table: Table<'_>, ty: &TensorType, values: &[u8]) -> Result<Bytes> {
    ensure!(ty.dtype.size() > 0, Unsupported, "cannot read sparse {ty}");
    let mut dense = Block::zeroed(ty.byte_size()?)?;
    if !dense.is_empty() {
        let walked = walk(&levels(table, &ty.shape)?, 0, 0, ty.dtype.size(), values, &mut dense);
        walked.ok_or_else(|| err!(InvalidModel, "its sparse indices do not fit {ty} or its values"))?;
    }
    Ok(dense.into())
}

fn levels(table: Table<'_>, shape: &Shape) -> Result<Vec<Level>> {
    let order = table.vector::<u32>(sparsity::ORDER)?;
    let blocked = table.vector::<u32>(sparsity::BLOCK_MAP)?;
    let dimensions = table.tables(sparsity::DIMENSIONS)?;
    let rank = shape.rank();
    let misfit = || err!(InvalidModel, "its sparse layout does not fit shape {shape}");
    if blocked.len() > rank || order.len() != rank + blocked.len() || dimensions.len() != order.len() {
        return Err(misfit());
    }
    let level_of = |axis: usize| order.iter().position(|&other| other as usize == axis).ok_or_else(misfit);
    // The dimensions within a block are numbered after the tensor's own.
    let mut sizes = shape.to_vec();
    let mut steps = shape.strides();
    for (index, &axis) in blocked.iter().enumerate() {
        let axis = axis as usize;
        let block = dimensions[level_of(rank + index)?].size(dimension::DENSE_SIZE)?;
        if axis >= rank || !sizes[axis].is_multiple_of(block) {
            return Err(misfit());
        }
        sizes.push(block);
        steps.push(steps[axis]);
        sizes[axis] /= block;
        steps[axis] *= block;
    }
    (0..order.len()).try_for_each(|axis| level_of(axis).map(drop))?;
    let level = |(&axis, table): (&u32, Table<'_>)| {
        let compressed = table.flag(dimension::IS_SPARSE)?.then(|| compressed(table)).transpose()?;
        Ok(Level { size: sizes[axis as usize], step: steps[axis as usize], compressed })
    };
    order.iter().zip(dimensions).map(level).collect()
}

fn compressed(table: Table<'_>) -> Result<Compressed> {
    let starts = numbers(table.get(dimension::SEGMENTS_KIND)?, table.table(dimension::SEGMENTS)?)?;
    let indices = numbers(table.get(dimension::INDICES_KIND)?, table.table(dimension::INDICES)?)?;
    ensure!(starts.is_sorted(), InvalidModel, "its segments are out of order");
    Ok(Compressed { starts, indices })
}

/// A vector of any of three widths.
fn numbers(kind: i8, vector: Table<'_>) -> Result<Vec<u32>> {
    Ok(match kind {
        index_vector_kind::UINT16 => vector.vector::<u16>(index_vector::VALUES)?.into_iter().map(u32::from).collect(),
        index_vector_kind::UINT8 => vector.bytes(index_vector::VALUES)?.iter().copied().map(u32::from).collect(),
        _ => vector.vector(index_vector::VALUES)?,
    })
}

/// Writes what lies under a `position` of the level above, which is at `offset` in the dense tensor.
fn walk(levels: &[Level], position: usize, offset: usize, size: usize, values: &[u8], dense: &mut [u8]) -> Option<()> {
    let Some((level, below)) = levels.split_first() else {
        dense[offset * size..][..size].copy_from_slice(values.get(position.checked_mul(size)?..)?.get(..size)?);
        return Some(());
    };
    let mut visit = |position, index: usize| walk(below, position, offset + index * level.step, size, values, dense);
    let Some(Compressed { starts, indices }) = &level.compressed else {
        let first = position.checked_mul(level.size)?;
        return (0..level.size).try_for_each(|index| visit(first.checked_add(index)?, index));
    };
    let &[start, end] = starts.get(position..)?.first_chunk()?;
    (start as usize..end as usize).try_for_each(|position| {
        visit(position, Some(*indices.get(position)? as usize).filter(|&index| index < level.size)?)
    })
}
