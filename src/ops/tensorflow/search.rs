//! Counting and finding values.

use super::{of_tensors, position, vector};
use crate::error::{Result, ensure};
use crate::graph::{Operator, Prepare, Prepared};
use crate::tensor::{DType, Shape, Tensor, try_collect};

/// Inputs: int64 values, the number of bins, and float64 weights that are empty or one for each value.
pub(crate) struct Bincount {
    /// Whether each row of a matrix has bins of its own.
    pub by_rows: bool,
    /// Whether a bin tells only if anything fell in it.
    pub binary: bool,
}

impl Operator for Bincount {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(3..=3, 1)?;
        cx.expect_output(0, DType::F64)?;
        let (values, weights) = (&cx.input_of(0, &[DType::I64])?.shape, &cx.input_of(2, &[DType::F64])?.shape);
        let suits = [0, values.elements()].contains(&weights.elements());
        ensure!(suits, ShapeMismatch, "weights of shape {weights} do not suit values of shape {values}");
        let (bins, binary) = (super::count(cx.int(1)?)?, self.binary);
        let (shape, width) = match values[..] {
            [rows, width] if self.by_rows => (Shape::from([rows, bins]), width),
            _ => (Shape::from([bins]), values.elements()),
        };
        Ok(Prepared::new(shape, move |io| {
            let (weights, output) = (io.input::<f64>(2), io.output::<f64>(0));
            output.fill(0.0);
            for (at, &value) in io.input::<i64>(0).iter().enumerate().filter(|(_, value)| **value < bins as i64) {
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
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        fn search<T: bytemuck::Pod + PartialOrd>(io: &crate::graph::Io<'_>, len: usize, width: usize, after: bool) {
            for (at, (place, value)) in io.output::<i64>(0).iter_mut().zip(io.input::<T>(1)).enumerate() {
                let row = &io.input::<T>(0)[at / width * len..][..len];
                *place = row.partition_point(|item| if after { item <= value } else { item < value }) as i64;
            }
        }
        cx.expect_arity(2..=2, 1)?;
        cx.expect_output(0, DType::I64)?;
        let sorted = cx.input_of(0, &[DType::F64, DType::I64])?;
        let values = cx.input_of(1, &[sorted.dtype])?;
        let ([rows, len], [value_rows, width]) = (sorted.shape.fixed()?, values.shape.fixed()?);
        ensure!(rows == value_rows, ShapeMismatch, "{sorted} and {values} differ in their rows");
        let (search, after) =
            (if sorted.dtype == DType::F64 { search::<f64> } else { search::<i64> }, self.after_equals);
        Ok(Prepared::new(&values.shape, move |io| {
            search(io, len, width, after);
            Ok(())
        }))
    }
}

/// The places, in the first of two vectors, of the values that the second lacks.
pub(crate) struct ListDiff;

impl Operator for ListDiff {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        fn elements(tensor: &Tensor) -> Result<Vec<&[u8]>> {
            match tensor.ty.dtype.size() {
                0 => try_collect(tensor.view().strings()?.iter()),
                size => try_collect(tensor.bytes.chunks_exact(size)),
            }
        }
        cx.input(0)?.shape.fixed::<1>()?;
        cx.input_of(1, &[cx.input(0)?.dtype])?;
        of_tensors(cx, 2, |inputs| {
            let mut unwanted = elements(&inputs[1])?;
            unwanted.sort_unstable();
            let kept = (0..).zip(elements(&inputs[0])?).filter(|(_, element)| unwanted.binary_search(element).is_err());
            Ok(vec![vector(&try_collect(kept.map(|(place, _)| place))?)?])
        })
    }
}
