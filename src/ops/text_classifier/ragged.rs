//! Ragged tensors: flat values, and partitions that cut them into rows of different lengths.

use crate::error::{Result, bail, ensure, err};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared};
use crate::tensor::{DType, MAX_ELEMENTS, Shape, Tensor, TensorRef, TensorType, cast_mut, try_collect, try_filled};

const INDICES: &[DType] = &[DType::I32, DType::I64];

/// One range in each row. Inputs: starts, limits and steps, each one or one for each row. Outputs: splits and values.
pub(crate) struct RaggedRange;

impl RaggedRange {
    fn rows(cx: &Operands<'_>) -> Result<usize> {
        let dtype = cx.input_of(0, &[DType::I32, DType::I64, DType::F32, DType::F64])?.dtype;
        let mut rows = Shape::from([1]);
        for index in 0..3 {
            rows = rows.broadcast(&[cx.input_of(index, &[dtype])?.shape.elements()].into())?;
        }
        Ok(rows[0])
    }
}

impl Operator for RaggedRange {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 2)?;
        Self::rows(cx)?;
        Ok(Inferred::AtRunTime)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let rows = Self::rows(cx)?;
        let dtype = cx.input(0)?.dtype;
        let splits_dtype = if cx.output(0)?.dtype == DType::I32 { DType::I32 } else { DType::I64 };
        Ok(Prepared::dynamic(move |io| {
            let mut splits = try_filled(rows + 1, 0)?;
            let values = match dtype {
                DType::I32 => ranges::<i32>(io, dtype, &mut splits, whole_steps, i32::wrapping_add),
                DType::I64 => ranges::<i64>(io, dtype, &mut splits, whole_steps, i64::wrapping_add),
                DType::F32 => {
                    ranges::<f32>(io, dtype, &mut splits, |[at, end, by]| ((end - at) / by).into(), |a, b| a + b)
                }
                _ => ranges::<f64>(io, dtype, &mut splits, |[at, end, by]| (end - at) / by, |a, b| a + b),
            };
            io.set_output(1, values?)?;
            let splits = match splits_dtype {
                DType::I32 => Tensor::from_slice([splits.len()], &try_collect(splits.iter().map(|&at| at as i32))?),
                _ => Tensor::from_slice([splits.len()], &splits),
            };
            io.set_output(0, splits?)
        }))
    }
}

fn whole_steps<T: Into<i128>>(range: [T; 3]) -> f64 {
    let [start, limit, step] = range.map(Into::into);
    (limit - start) as f64 / step as f64
}

fn ranges<T: bytemuck::Pod>(
    io: &Io<'_>,
    dtype: DType,
    splits: &mut [i64],
    steps: fn([T; 3]) -> f64,
    add: fn(T, T) -> T,
) -> Result<Tensor> {
    let range = |row: usize| [0, 1, 2].map(|index| io.input::<T>(index)).map(|values| values[row % values.len()]);
    for row in 0..splits.len() - 1 {
        let steps = steps(range(row));
        ensure!(steps.is_finite(), InvalidValue, "the range of row {row} has a step of zero, or no end");
        splits[row + 1] = splits[row].saturating_add(steps.max(0.0).ceil() as i64);
    }
    let mut tensor = Tensor::zeros(TensorType::new(dtype, Shape::from_signed(&splits[splits.len() - 1..])?))?;
    let values = cast_mut::<T>(tensor.bytes.make_mut()?);
    for (row, ends) in splits.windows(2).enumerate() {
        let [mut value, _, step] = range(row);
        for to in &mut values[ends[0] as usize..ends[1] as usize] {
            *to = value;
            value = add(value, step);
        }
    }
    Ok(tensor)
}

/// How an input describes one level of rows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Partition {
    /// The number of outermost rows, which [`Self::RowIds`] cannot tell.
    RowCount,
    /// The row of each element, in order.
    RowIds,
    /// Where each row begins and ends.
    Splits,
}

/// Pads or cuts rows to a dense shape. Inputs: the shape, with -1 where the longest row decides, or a scalar to leave
/// it all open; the values; the padding; and one tensor for each partition, the outermost first.
pub(crate) struct RaggedToDense(pub Vec<Partition>);

// The positions of its inputs.
const SHAPE: usize = 0;
const VALUES: usize = 1;
const PADDING: usize = 2;
const FIRST_PARTITION: usize = 3;

impl Operator for RaggedToDense {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let partitions = &self.0;
        let inputs = FIRST_PARTITION + self.0.len();
        cx.expect_arity(inputs..=inputs, 1)?;
        let starts_well = matches!(partitions[..], [Partition::Splits, ..] | [Partition::RowCount, _, ..]);
        let ordered = starts_well && !partitions[1..].contains(&Partition::RowCount);
        ensure!(ordered, InvalidModel, "the partitions must start with splits, or with the one count of rows");
        let values = cx.input_of(VALUES, &[DType::I32, DType::I64, DType::F32])?;
        let padding = cx.input_of(PADDING, &[values.dtype])?;
        ensure!(padding.shape.elements() == 1, Unsupported, "wants one value to pad with, got {padding}");
        ensure!(values.shape.rank() > 0, ShapeMismatch, "wants a list of values, got {values}");
        for index in [SHAPE].into_iter().chain(FIRST_PARTITION..inputs) {
            cx.input_of(index, INDICES)?;
        }
        Ok(Inferred::AtRunTime)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let partitions = self.0.clone();
        let types = (0..cx.input_count()).map(|index| cx.input(index).cloned()).collect::<Result<Vec<_>>>()?;
        Ok(Prepared::dynamic(move |io| io.set_output(0, densify(io, &types, &partitions)?)))
    }
}

fn densify(io: &Io<'_>, types: &[TensorType], partitions: &[Partition]) -> Result<Tensor> {
    let ints = |index: usize| TensorRef { ty: &types[index], bytes: io.input(index) }.to_i64s();
    let wanted = if types[SHAPE].shape.rank() == 0 { Vec::new() } else { ints(SHAPE)? };
    let size = |axis: usize, needed: usize| wanted.get(axis).and_then(|&size| size.try_into().ok()).unwrap_or(needed);
    let mut rows = match (partitions[0], &ints(FIRST_PARTITION)?[..]) {
        (Partition::RowCount, &[count]) => Shape::from_signed(&[count])?[0],
        (Partition::Splits, [_, ends @ ..]) => ends.len(),
        _ => bail!(ShapeMismatch, "the first partition does not give the number of rows"),
    };
    let mut shape = Shape::from([size(0, rows)]);
    shape.checked_elements()?;
    // Where each row of the present level goes among the dense ones, unless it is cut off.
    let mut places = try_filled(rows, None)?;
    places.iter_mut().take(shape[0]).enumerate().for_each(|(row, place)| *place = Some(row));
    let levels = partitions.iter().enumerate().filter(|(_, partition)| **partition != Partition::RowCount);
    for (index, &partition) in levels {
        let lengths = row_lengths(partition, &ints(FIRST_PARTITION + index)?, rows)?;
        let least = usize::from(partition == Partition::Splits && rows > 0);
        let width = size(shape.rank(), lengths.iter().copied().fold(least, usize::max));
        shape.push(width);
        shape.checked_elements()?;
        rows = lengths.iter().sum();
        // The next input bounds how many there can be, so that a wild split cannot exhaust memory.
        let next = types.get(FIRST_PARTITION + index + 1);
        let most = match (next, partitions.get(index + 1)) {
            (None, _) => types[VALUES].shape[0],
            (Some(splits), Some(Partition::Splits)) => splits.shape.elements(),
            _ => MAX_ELEMENTS,
        };
        ensure!(rows <= most, InvalidValue, "a partition has {rows} elements, and there are only {most}");
        let mut inner = try_filled(rows, None)?;
        let columns =
            places.iter().zip(lengths).flat_map(|(&row, length)| (0..length).map(move |column| (row, column)));
        for (to, (row, column)) in inner.iter_mut().zip(columns) {
            *to = row.filter(|_| column < width).map(|row| row * width + column);
        }
        places = inner;
    }
    let element = Shape::from(&types[VALUES].shape[1..]);
    shape.extend(element.iter().copied());
    let mut dense = Tensor::zeros(TensorType::new(types[VALUES].dtype, shape))?;
    let padding = io.input::<u8>(PADDING);
    let bytes = dense.bytes.make_mut()?;
    let len = element.elements() * padding.len();
    bytes.chunks_exact_mut(padding.len()).for_each(|to| to.copy_from_slice(padding));
    for (place, value) in places.into_iter().zip(io.input::<u8>(VALUES).chunks_exact(len.max(1))) {
        place.into_iter().for_each(|place| bytes[place * len..][..len].copy_from_slice(value));
    }
    Ok(dense)
}

fn row_lengths(partition: Partition, numbers: &[i64], rows: usize) -> Result<Vec<usize>> {
    let invalid = || err!(InvalidValue, "a partition is out of order, or does not describe {rows} rows");
    let last = if partition == Partition::Splits { MAX_ELEMENTS as i64 } else { rows as i64 - 1 };
    if !numbers.is_sorted() || numbers.iter().any(|number| !(0..=last).contains(number)) {
        return Err(invalid());
    }
    if partition == Partition::Splits {
        if numbers.len() != rows + 1 || numbers[0] != 0 {
            return Err(invalid());
        }
        return try_collect(numbers.windows(2).map(|ends| (ends[1] - ends[0]) as usize));
    }
    let mut lengths = try_filled(rows, 0)?;
    numbers.iter().for_each(|&row| lengths[row as usize] += 1);
    Ok(lengths)
}
