//! Counting the values in each row of a ragged, sparse or dense tensor.

use super::{count, infer_at_run_time, int, ints, of_tensors, position, row_bounds, vector};
use crate::error::{Result, bail, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::{DType, Tensor, TensorType, cast_mut, try_extend, try_push, with_room};

/// Inputs: integer values; float64 weights, which are empty or one for each value; what [`RowsFrom`] names; and for
/// dense bins, their number. The counts are float64.
#[derive(Clone, Copy)]
pub(crate) struct CountRows {
    pub rows: RowsFrom,
    pub bins: Bins,
    /// Whether a bin tells only if anything fell in it.
    pub binary: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum RowsFrom {
    /// The values' own shape: a vector, or a matrix.
    Shape,
    /// An input of row splits.
    Splits,
    /// Inputs of sparse positions and their dense shape.
    Positions,
}

#[derive(Clone, Copy)]
pub(crate) enum Bins {
    Dense,
    /// The outputs are a sparse tensor, with `exactly` so many bins or else as many as it needs, and `at_least` so many.
    Sparse {
        at_least: i64,
        exactly: Option<i64>,
    },
}

// The positions of the inputs.
const VALUES: usize = 0;
const WEIGHTS: usize = 1;
const PARTITION: usize = 2;
const DENSE_SHAPE: usize = 3;

struct Rows {
    /// `None` for a vector, whose counts are a vector too.
    count: Option<usize>,
    of_each_value: Vec<i64>,
}

impl RowsFrom {
    fn input_count(self) -> usize {
        match self {
            Self::Shape => 0,
            Self::Splits => 1,
            Self::Positions => 2,
        }
    }

    fn read(self, inputs: &[Tensor]) -> Result<Rows> {
        let values = &inputs[VALUES].ty;
        let len = values.shape.elements();
        let mut of_each_value = with_room(len)?;
        let count = match (self, &values.shape[..]) {
            (Self::Shape, [_]) => {
                of_each_value.resize(len, 0);
                None
            }
            (Self::Shape, &[rows, width]) => {
                of_each_value.extend((0..len).map(|at| (at / width) as i64));
                Some(rows)
            }
            (Self::Shape, _) => bail!(ShapeMismatch, "wants a vector or a matrix, got {values}"),
            (Self::Splits, _) => {
                let bounds = row_bounds(&inputs[PARTITION], len)?;
                let covers = bounds[0] == 0 && bounds.last() == Some(&len);
                ensure!(covers, InvalidValue, "the row splits do not cover {len} values");
                bounds[1..].iter().zip(0..).for_each(|(&end, row)| of_each_value.resize(end, row));
                Some(bounds.len() - 1)
            }
            (Self::Positions, _) => {
                let dense = ints(&inputs[DENSE_SHAPE])?;
                let positions = &inputs[PARTITION];
                let suits = !dense.is_empty() && positions.ty.shape[..] == [len, dense.len()];
                ensure!(suits, ShapeMismatch, "the positions {} do not suit {values}", positions.ty);
                let rows = (dense.len() > 1).then(|| count(dense[0])).transpose()?;
                for entry in ints(positions)?.chunks_exact(dense.len()) {
                    of_each_value.push(rows.map_or(Ok(0), |rows| position(entry[0], rows))? as i64);
                }
                rows
            }
        };
        Ok(Rows { count, of_each_value })
    }
}

impl CountRows {
    fn run(self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let values = ints(&inputs[VALUES])?;
        let weights = inputs[WEIGHTS].values::<f64>();
        let rows = self.rows.read(inputs)?;
        ensure!(values.iter().all(|&value| value >= 0), InvalidValue, "a value to count is negative");
        let limit = match self.bins {
            Bins::Dense => count(int(&inputs[inputs.len() - 1])?)? as i64,
            Bins::Sparse { exactly, .. } => exactly.unwrap_or(i64::MAX),
        };
        let counted = (0..values.len()).filter(|&at| values[at] < limit);
        let add =
            |bin: &mut f64, at: usize| *bin = if self.binary { 1.0 } else { *bin + weights.get(at).unwrap_or(&1.0) };

        let Bins::Sparse { at_least, exactly } = self.bins else {
            let shape: Vec<usize> = rows.count.into_iter().chain([limit as usize]).collect();
            let mut dense = Tensor::zeros(TensorType::new(DType::F64, &shape[..]))?;
            let bins = cast_mut::<f64>(dense.bytes.make_mut()?);
            counted.for_each(|at| add(&mut bins[(rows.of_each_value[at] * limit + values[at]) as usize], at));
            return Ok(vec![dense]);
        };
        let mut entries = with_room(values.len())?;
        entries.extend(counted.map(|at| [rows.of_each_value[at], values[at], at as i64]));
        entries.sort_unstable();
        let has_rows = rows.count.is_some();
        let mut positions = Vec::new();
        let mut counts = Vec::new();
        let mut highest = 0;
        for alike in entries.chunk_by(|a, b| a[..2] == b[..2]) {
            let [row, value, _] = alike[0];
            let mut bin = 0.0;
            alike.iter().for_each(|&[.., at]| add(&mut bin, at as usize));
            try_extend(&mut positions, has_rows.then_some(row).into_iter().chain([value]))?;
            try_push(&mut counts, bin)?;
            highest = value.max(highest);
        }
        let bins = exactly.unwrap_or(at_least.max(highest + 1));
        let shape: Vec<i64> = rows.count.map(|rows| rows as i64).into_iter().chain([bins]).collect();
        let positions = Tensor::from_slice([counts.len(), shape.len()], &positions)?;
        Ok(vec![positions, Tensor::from_slice([counts.len()], &counts)?, vector(&shape)?])
    }
}

impl Operator for CountRows {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let values = &cx.input(VALUES)?.shape;
        let weights = &cx.input_of(WEIGHTS, &[DType::F64])?.shape;
        let suits = [0, values.elements()].contains(&weights.elements());
        ensure!(suits, ShapeMismatch, "weights of shape {weights} do not suit values of shape {values}");
        infer_at_run_time(cx, PARTITION + self.rows.input_count() + usize::from(matches!(self.bins, Bins::Dense)))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let op = *self;
        of_tensors(cx, move |inputs| op.run(inputs))
    }
}
