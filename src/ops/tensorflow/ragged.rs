//! Ragged tensors: flat values, and for each ragged dimension a partition of what is below it into rows.
//!
//! These operators work out which values go where, and leave the moving of them to a gather.

use super::{count, infer_at_run_time, int, ints, of_tensors, position, row_bounds, vector};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::{DType, MAX_ELEMENTS, Shape, Tensor, try_filled, with_room};

/// Inputs: starts, limits and steps as float64, each a vector or one value for all. Outputs: row splits and values.
pub(crate) struct RaggedRange;

impl RaggedRange {
    fn rows(cx: &Operands<'_>) -> Result<usize> {
        let widen = |shape: Shape, index| shape.broadcast(&cx.input_of(index, &[DType::F64])?.shape);
        let [rows] = (0..3).try_fold(Shape::from([1]), widen)?.fixed()?;
        Ok(rows)
    }
}

impl Operator for RaggedRange {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        Self::rows(cx)?;
        infer_at_run_time(cx, 3)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let rows = Self::rows(cx)?;
        of_tensors(cx, move |inputs| {
            let bounds = |row: usize| [0, 1, 2].map(|at| inputs[at].values::<f64>()).map(|all| all[row % all.len()]);
            let mut splits = with_room(rows + 1)?;
            splits.push(0i64);
            for [start, limit, step] in (0..rows).map(bounds) {
                ensure!(step != 0.0, InvalidValue, "a step is zero");
                let len = ((limit - start) / step).ceil().max(0.0) as i64;
                splits.push(count(len.saturating_add(splits[splits.len() - 1]))? as i64);
            }
            let mut values = with_room(splits[rows] as usize)?;
            for (row, [start, _, step]) in (0..rows).map(bounds).enumerate() {
                values.extend((0..splits[row + 1] - splits[row]).map(|index| start + index as f64 * step));
            }
            Ok(vec![vector(&splits)?, Tensor::from_slice([values.len()], &values)?])
        })
    }
}

/// Inputs: the rows to pick, the shape of the values, and the splits from the outermost in.
/// Outputs: the new splits, and which values to take.
pub(crate) struct RaggedGather;

impl RaggedGather {
    // The positions of the inputs.
    const PICKS: usize = 0;
    const VALUES_SHAPE: usize = 1;
    const FIRST_SPLITS: usize = 2;
}

impl Operator for RaggedGather {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        infer_at_run_time(cx, cx.input_count().max(Self::FIRST_SPLITS + 1))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        of_tensors(cx, |inputs| {
            let picks = &inputs[Self::PICKS].ty.shape;
            let mut outputs = Vec::new();
            // Each further dimension of the picks becomes a ragged one whose rows are all as long.
            for axis in 1..picks.rank() {
                let rows = picks[..axis].iter().product::<usize>();
                let mut splits = with_room(rows + 1)?;
                splits.extend((0..=rows).map(|row| (row * picks[axis]) as i64));
                outputs.push(vector(&splits)?);
            }
            let mut picked = ints(&inputs[Self::PICKS])?;
            let values = count(ints(&inputs[Self::VALUES_SHAPE])?.first().copied().unwrap_or(0))?;
            for (level, splits) in inputs.iter().enumerate().skip(Self::FIRST_SPLITS) {
                let below = inputs.get(level + 1).map_or(values, |next| next.ty.shape.elements().saturating_sub(1));
                let bounds = row_bounds(splits, below)?;
                let mut splits = with_room(picked.len() + 1)?;
                splits.push(0);
                for &row in &picked {
                    let row = position(row, bounds.len() - 1)?;
                    splits.push(count(splits[splits.len() - 1] + (bounds[row + 1] - bounds[row]) as i64)? as i64);
                }
                let mut items = with_room(splits[picked.len()] as usize)?;
                let items_of = |&row: &i64| bounds[row as usize] as i64..bounds[row as usize + 1] as i64;
                items.extend(picked.iter().flat_map(items_of));
                outputs.push(vector(&splits)?);
                picked = items;
            }
            outputs.push(vector(&picked)?);
            Ok(outputs)
        })
    }
}

/// How one input tells the rows of a dimension.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Partition {
    /// How many rows the first dimension has; before a first `RowIds`.
    RowCount,
    /// For each item, its row.
    RowIds,
    Splits,
}

/// Inputs: the shape to give, whose negative sizes are as large as needed; the values' shape; the partitions.
/// The output has, for each element, its place in the flat values followed by one flat default item.
pub(crate) struct RaggedToDense {
    pub partitions: Vec<Partition>,
}

impl RaggedToDense {
    // The positions of the inputs.
    const SHAPE: usize = 0;
    const VALUES_SHAPE: usize = 1;
    const FIRST_PARTITION: usize = 2;

    /// How many of the partitions only count rows: the first, or none.
    fn counted(&self) -> usize {
        usize::from(self.partitions.first() == Some(&Partition::RowCount))
    }
}

impl Operator for RaggedToDense {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let kinds = &self.partitions;
        let is_valid = kinds.len() > self.counted() && kinds[0] != Partition::RowIds;
        ensure!(is_valid && !kinds[1..].contains(&Partition::RowCount), InvalidModel, "the partitions make no sense");
        infer_at_run_time(cx, Self::FIRST_PARTITION + kinds.len())
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let kinds = self.partitions.clone();
        let counted = self.counted();
        of_tensors(cx, move |inputs| {
            let values = Shape::from_signed(&ints(&inputs[Self::VALUES_SHAPE])?)?;
            ensure!(values.rank() > 0, ShapeMismatch, "the values cannot be a scalar");
            let first = if counted == 1 {
                int(&inputs[Self::FIRST_PARTITION])?
            } else {
                inputs[Self::FIRST_PARTITION].ty.shape.elements() as i64 - 1
            };
            let mut rows = count(first)?;
            let mut levels = Vec::new();
            let mut sizes = vec![first];
            for (&kind, partition) in kinds.iter().zip(&inputs[Self::FIRST_PARTITION..]).skip(counted) {
                let bounds = bounds_of(kind, partition, rows)?;
                sizes.push(bounds.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0) as i64);
                rows = bounds[rows];
                levels.push(bounds);
            }
            ensure!(rows <= values[0], InvalidValue, "the rows take {rows} values, and there are {}", values[0]);
            sizes.extend(values[1..].iter().map(|&size| size as i64));
            if inputs[Self::SHAPE].ty.shape.rank() > 0 {
                let asked = ints(&inputs[Self::SHAPE])?;
                ensure!(asked.len() == sizes.len(), ShapeMismatch, "cannot make shape {asked:?} from {sizes:?}");
                sizes.iter_mut().zip(asked).filter(|(_, asked)| *asked >= 0).for_each(|(size, asked)| *size = asked);
            }
            let shape = Shape::from_signed(&sizes)?;
            let (outer, item) = shape.split_at(levels.len() + 1);
            ensure!(*item == values[1..], Unsupported, "cannot pad or cut items of {values} to {shape}");
            let width = item.iter().product::<usize>();
            let mut places = with_room(shape.elements())?;
            let strides = Shape::from(outer).strides();
            for slot in 0..shape.elements().checked_div(width).unwrap_or(0) {
                let mut at = Some(slot / strides[0]).filter(|&row| row + 1 < levels[0].len());
                for (axis, bounds) in (1..).zip(&levels) {
                    let offset = slot / strides[axis] % outer[axis];
                    at = at.and_then(|row| Some(bounds[row] + offset).filter(|&item| item < bounds[row + 1]));
                }
                places.extend((at.unwrap_or(values[0]) * width..).take(width).map(|place| place as i64));
            }
            Ok(vec![Tensor::from_slice(shape, &places)?])
        })
    }
}

/// The bounds of `rows` rows.
fn bounds_of(kind: Partition, partition: &Tensor, rows: usize) -> Result<Vec<usize>> {
    if kind == Partition::Splits {
        let mut bounds = row_bounds(partition, MAX_ELEMENTS)?;
        ensure!(bounds.len() > rows, InvalidValue, "{} splits are too few for {rows} rows", bounds.len());
        bounds.truncate(rows + 1);
        return Ok(bounds);
    }
    let ids = ints(partition)?;
    let mut bounds = try_filled(rows + 1, 0)?;
    ensure!(ids.is_sorted(), InvalidValue, "the row numbers are not in order");
    bounds.iter_mut().zip(0..).for_each(|(bound, row)| *bound = ids.partition_point(|&id| id < row));
    Ok(bounds)
}

/// Inputs: the shape of the values, and the splits from the outermost in.
/// Outputs: the position of each element in a dense tensor, and the shape of that.
pub(crate) struct RaggedPositions;

impl Operator for RaggedPositions {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        infer_at_run_time(cx, cx.input_count().max(2))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        of_tensors(cx, |inputs| {
            let values = Shape::from_signed(&ints(&inputs[0])?)?;
            ensure!(values.rank() > 0, ShapeMismatch, "the values are a scalar");
            // From the innermost out: the bounds of each ragged dimension's rows.
            let mut levels = Vec::new();
            let mut len = values[0];
            for splits in inputs[1..].iter().rev() {
                let bounds = row_bounds(splits, len)?;
                let covers = bounds[0] == 0 && bounds.last() == Some(&len);
                ensure!(covers, InvalidValue, "the row splits do not cover {len} items");
                len = bounds.len() - 1;
                levels.push(bounds);
            }
            let widest = |bounds: &Vec<usize>| bounds.windows(2).map(|row| row[1] - row[0]).max().unwrap_or(0);
            let sizes = [len].into_iter().chain(levels.iter().rev().map(widest)).chain(values[1..].iter().copied());
            let dense: Vec<i64> = sizes.map(|size| size as i64).collect();
            let shape = Shape::from([values.elements(), dense.len()]);
            let mut positions = try_filled(shape.checked_elements()?, 0)?;
            for (mut index, position) in positions.chunks_exact_mut(dense.len()).enumerate() {
                let (outer, inner) = position.split_at_mut(1 + levels.len());
                for (at, &size) in inner.iter_mut().zip(&values[1..]).rev() {
                    *at = (index % size) as i64;
                    index /= size;
                }
                for (at, bounds) in outer.iter_mut().rev().zip(&levels) {
                    let row = bounds.partition_point(|&bound| bound <= index) - 1;
                    *at = (index - bounds[row]) as i64;
                    index = row;
                }
                outer[0] = index as i64;
            }
            Ok(vec![Tensor::from_slice(shape, &positions)?, vector(&dense)?])
        })
    }
}
