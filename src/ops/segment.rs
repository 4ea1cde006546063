//! Folds together the rows that have the same segment number.

use super::reduce::ReduceFunction;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Ints, Io, Operands, Operator, Prepare, Prepared};
use crate::kernels::Isa;
use crate::kernels::number::{NUMBERS, Number, with_number};
use crate::tensor::{DType, Shape};

// The positions of the inputs.
const DATA: usize = 0;
const IDS: usize = 1;
const SEGMENT_COUNT: usize = 2;

/// The inputs are the data, a segment number for each of its rows, and optionally the number of segments.
///
/// Without that number the segments must be sorted. With it, rows whose segment is negative are left out.
pub(crate) struct SegmentReduce {
    pub function: ReduceFunction,
}

impl Operator for SegmentReduce {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=3, 1)?;
        let data = cx.input_of(DATA, NUMBERS)?;
        let ids = cx.input_of(IDS, &[DType::I32, DType::I64])?;
        let function = self.function;
        cx.expect_output(0, data.dtype)?;
        ensure!(function != ReduceFunction::Mean, Unsupported, "cannot take the mean of segments");
        ensure!(data.shape.starts_with(&ids.shape), ShapeMismatch, "segments {ids} do not number the rows of {data}");
        let segments = if cx.optional_input(SEGMENT_COUNT).is_some() {
            cx.int(SEGMENT_COUNT)?
        } else {
            let ids = cx.value(IDS)?.to_i64s()?;
            let is_sorted = ids.is_sorted() && ids.first().is_none_or(|&first| first >= 0);
            ensure!(is_sorted, InvalidValue, "segment numbers must be sorted, and not negative");
            ids.last().map_or(0, |last| last.saturating_add(1))
        };
        let row = &data.shape[ids.shape.rank()..];
        let sizes: Ints = std::iter::once(segments).chain(row.iter().map(|&size| size as i64)).collect();
        Ok(Inferred::one(Shape::from_signed(&sizes)?))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let dtype = cx.input(DATA)?.dtype;
        let id_type = cx.input(IDS)?.dtype;
        let rows = cx.input(IDS)?.shape.elements();
        let (_, segments, len) = cx.output_shape(0).split_at_axis(0);
        let function = self.function;
        let isa = cx.isa();
        Ok(Prepared::new(move |io| {
            let segment = |row: usize| {
                let id =
                    if id_type == DType::I32 { io.input::<i32>(IDS)[row].into() } else { io.input::<i64>(IDS)[row] };
                ensure!(id < segments as i64, InvalidValue, "segment {id} is out of range for {segments} segments");
                Ok(usize::try_from(id).ok())
            };
            with_number!(dtype, |T| fold::<T>(isa, io, function, rows, len, &segment))
        }))
    }
}

fn fold<T: Number>(
    isa: Isa,
    io: &Io<'_>,
    function: ReduceFunction,
    rows: usize,
    len: usize,
    segment: &dyn Fn(usize) -> Result<Option<usize>>,
) -> Result<()> {
    let from = io.input::<T>(DATA);
    let to = io.output::<T>(0);
    to.fill(T::identity(function));
    for row in 0..rows {
        if let Some(segment) = segment(row)? {
            let results = bytemuck::cast_slice_mut(&mut to[segment * len..][..len]);
            function.step().apply(isa, T::DTYPE, results, bytemuck::cast_slice(&from[row * len..][..len]));
        }
    }
    Ok(())
}
