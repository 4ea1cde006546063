//! Counting and finding values.

use super::{infer_at_run_time, of_tensors, position, vector};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared};
use crate::tensor::{DType, Tensor, try_collect};

/// Inputs: int64 values, the number of bins, and float64 weights that are empty or one for each value.
pub(crate) struct Bincount {
    /// Whether each row of a matrix has bins of its own.
    pub by_rows: bool,
    /// Whether a bin tells only if anything fell in it.
    pub binary: bool,
}

impl Bincount {
    // The positions of the inputs.
    const VALUES: usize = 0;
    const BINS: usize = 1;
    const WEIGHTS: usize = 2;
}

impl Operator for Bincount {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 1)?;
        cx.expect_output(0, DType::F64)?;
        let values = &cx.input_of(Self::VALUES, &[DType::I64])?.shape;
        let weights = &cx.input_of(Self::WEIGHTS, &[DType::F64])?.shape;
        let suits = [0, values.elements()].contains(&weights.elements());
        ensure!(suits, ShapeMismatch, "weights of shape {weights} do not suit values of shape {values}");
        let bins = super::count(cx.int(Self::BINS)?)?;
        Ok(match values[..] {
            [rows, _] if self.by_rows => Inferred::one([rows, bins]),
            _ => Inferred::one([bins]),
        })
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let values = &cx.input(Self::VALUES)?.shape;
        let shape = cx.output_shape(0);
        let bins = shape[shape.rank() - 1];
        // How many values share a row of bins.
        let width = if shape.rank() == 2 { values[1] } else { values.elements() };
        let binary = self.binary;
        Ok(Prepared::new(move |io| {
            let weights = io.input::<f64>(Self::WEIGHTS);
            let output = io.output::<f64>(0);
            output.fill(0.0);
            for (at, &value) in
                io.input::<i64>(Self::VALUES).iter().enumerate().filter(|(_, value)| **value < bins as i64)
            {
                let bin = &mut output[position(value, bins)? + at / width * bins];
                *bin = if binary { 1.0 } else { *bin + weights.get(at).unwrap_or(&1.0) };
            }
            Ok(())
        }))
    }
}

/// Inputs: sorted rows, and for each a row of values; both float64 or both int64. The output tells where each
/// value would go.
pub(crate) struct SearchSorted {
    pub after_equals: bool,
}

impl Operator for SearchSorted {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        cx.expect_output(0, DType::I64)?;
        let sorted = cx.input_of(0, &[DType::F64, DType::I64])?;
        let values = cx.input_of(1, &[sorted.dtype])?;
        let [rows, _] = sorted.shape.fixed()?;
        let [value_rows, _] = values.shape.fixed()?;
        ensure!(rows == value_rows, ShapeMismatch, "{sorted} and {values} differ in their rows");
        Ok(Inferred::one(&values.shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        fn search<T: bytemuck::Pod + PartialOrd>(io: &Io<'_>, len: usize, width: usize, after: bool) {
            for (at, (place, value)) in io.output::<i64>(0).iter_mut().zip(io.input::<T>(1)).enumerate() {
                let row = &io.input::<T>(0)[at / width * len..][..len];
                *place = row.partition_point(|item| if after { item <= value } else { item < value }) as i64;
            }
        }
        let sorted = cx.input(0)?;
        let len = sorted.shape[1];
        let width = cx.output_shape(0)[1];
        let search = if sorted.dtype == DType::F64 { search::<f64> } else { search::<i64> };
        let after = self.after_equals;
        Ok(Prepared::new(move |io| {
            search(io, len, width, after);
            Ok(())
        }))
    }
}

/// The places, in the first of two vectors, of the values that the second lacks.
pub(crate) struct ListDiff;

impl Operator for ListDiff {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.input(0)?.shape.fixed::<1>()?;
        cx.input_of(1, &[cx.input(0)?.dtype])?;
        infer_at_run_time(cx, 2)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        fn elements(tensor: &Tensor) -> Result<Vec<&[u8]>> {
            match tensor.ty.dtype.size() {
                0 => try_collect(tensor.view().strings()?.iter()),
                size => try_collect(tensor.bytes.chunks_exact(size)),
            }
        }
        of_tensors(cx, |inputs| {
            let mut unwanted = elements(&inputs[1])?;
            unwanted.sort_unstable();
            let kept = (0..).zip(elements(&inputs[0])?).filter(|(_, element)| unwanted.binary_search(element).is_err());
            Ok(vec![vector(&try_collect(kept.map(|(place, _)| place))?)?])
        })
    }
}
