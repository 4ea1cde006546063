//! Looks up rows of a table, and turns them into floats or sums them.

use std::sync::Arc;

use half::f16;

use super::movement::IndexInput;
use crate::error::{Result, ensure, err};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared};
use crate::tensor::{DType, Quantization, Shape, TensorType, cast, cast_mut};

/// Dequantises the rows that it picks. Inputs: a table with a scale for all of it, for each row or for each block
/// of a row, and the numbers of the rows.
pub(crate) struct QuantizedEmbedding;

/// How the scales of a table lie along its rows.
struct Scales {
    quantization: Arc<Quantization>,
    /// How many elements share a scale.
    block: usize,
    /// How many scales a row moves on by.
    per_row: usize,
}

impl Scales {
    fn of(table: &TensorType) -> Result<Self> {
        let (_, rows, width) = table.shape.split_at_axis(table.shape.axis(0)?);
        let quantization = table.quantization.clone().ok_or_else(|| err!(InvalidModel, "the table has no scales"))?;
        let (block, per_row) = match (quantization.scales.len(), quantization.block_size) {
            (1, _) => (width, 0),
            (_, 0) => (width, 1),
            (_, block) => (block, width / block),
        };
        let fits = quantization.axis == 0 && quantization.scales.len() == rows * per_row && block * per_row == width;
        ensure!(per_row == 0 || fits, Unsupported, "the scales of {table} do not run along its rows");
        Ok(Self { quantization, block, per_row })
    }
}

impl Operator for QuantizedEmbedding {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        use DType::*;
        cx.expect_arity(2..=2, 1)?;
        let table = cx.input_of(0, &[I8, U8, I4, I2])?;
        IndexInput::new(cx, 1)?;
        let output = cx.output(0)?.dtype;
        ensure!(matches!(output, F32 | F16), Unsupported, "cannot dequantise rows to {output}");
        Scales::of(table)?;
        Ok(Inferred::one(Shape::joined(&[&cx.input(1)?.shape, &table.shape[1..]])))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        use DType::*;
        let table = cx.input(0)?;
        let ids = IndexInput::new(cx, 1)?;
        let output = cx.output(0)?.dtype;
        let (_, rows, width) = table.shape.split_at_axis(0);
        let Scales { quantization, block, per_row } = Scales::of(table)?;
        // Old converters stored symmetric int8 weights under the name uint8.
        let is_symmetric = quantization.zero_points.iter().all(|&zero| zero == 0);
        let dtype = if table.dtype == U8 && is_symmetric { I8 } else { table.dtype };
        let count = cx.input(1)?.shape.elements();
        Ok(Prepared::new(move |io| {
            let table = io.input::<u8>(0);
            let ids = ids.read(io);
            (0..count).try_for_each(|index| ids.below(index, rows).map(drop))?;
            io.pool().for_rows(io.output::<u8>(0), width * output.size(), width, &|first, to| {
                for (to, index) in to.chunks_exact_mut(width * output.size()).zip(first..) {
                    let row = ids.get(index) as usize;
                    for (part, to) in to.chunks_exact_mut(block * output.size()).enumerate() {
                        let start = row * width + part * block;
                        let which = row * per_row + part;
                        let scale = quantization.scales[which];
                        let zero = quantization.zero_points[which] as f32;
                        match output {
                            F32 => dequantize(dtype, table, start, scale, zero, cast_mut(to)),
                            _ => dequantize_to_half(dtype, table, start, scale, zero, cast_mut(to)),
                        }
                    }
                }
            });
            Ok(())
        }))
    }
}

fn dequantize(dtype: DType, table: &[u8], start: usize, scale: f32, zero: f32, to: &mut [f32]) {
    let real = |stored: i8| (f32::from(stored) - zero) * scale;
    match dtype {
        DType::I8 => to.iter_mut().zip(cast(&table[start..])).for_each(|(to, &stored)| *to = real(stored)),
        DType::I4 if (start | to.len()).is_multiple_of(2) => {
            for (to, &pair) in to.as_chunks_mut().0.iter_mut().zip(cast::<i8>(&table[start / 2..])) {
                *to = [real(pair << 4 >> 4), real(pair >> 4)];
            }
        }
        DType::U8 => {
            to.iter_mut().zip(&table[start..]).for_each(|(to, &stored)| *to = (f32::from(stored) - zero) * scale)
        }
        _ => {
            let bits = dtype.bits();
            let shift = (8 / bits).ilog2();
            for (to, at) in to.iter_mut().zip(start..) {
                let below = (at & ((1 << shift) - 1)) * bits;
                *to = real((table[at >> shift] as i8) << (8 - bits - below) >> (8 - bits));
            }
        }
    }
}

fn dequantize_to_half(dtype: DType, table: &[u8], start: usize, scale: f32, zero: f32, to: &mut [f16]) {
    let mut floats = [0.0; 64];
    for (to, start) in to.chunks_mut(64).zip((start..).step_by(64)) {
        dequantize(dtype, table, start, scale, zero, &mut floats[..to.len()]);
        half::slice::HalfFloatSliceExt::convert_from_f32_slice(to, &floats[..to.len()]);
    }
}

/// What the weighted sum of a bag of rows is divided by.
#[derive(Clone, Copy)]
pub(crate) enum SparseEmbedding {
    /// Nothing.
    Sum,
    /// The sum of the weights.
    Mean,
    /// The root of the sum of their squares.
    RootSumOfSquares,
}

/// Inputs: the numbers of rows, their `[n, rank]` places in a sparse tensor whose last dimension runs along a bag,
/// that tensor's shape, a weight for each row, and the table.
impl Operator for SparseEmbedding {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(5..=5, 1)?;
        cx.expect_output(0, DType::F32)?;
        let table = &cx.input_of(4, &[DType::F32])?.shape;
        let [count, rank] = cx.input(1)?.shape.fixed()?;
        table.axis(0)?;
        IndexInput::with_len(cx, 0, count)?;
        IndexInput::new(cx, 1)?;
        let dense = cx.ints(2)?;
        let fits = cx.input_of(3, &[DType::F32])?.shape.elements() == count && dense.len() == rank && rank > 0;
        ensure!(fits, ShapeMismatch, "the weights or the shape {dense:?} do not fit {count} places of rank {rank}");
        let bags = Shape::from_signed(&dense[..rank - 1])?;
        Ok(Inferred::one(Shape::joined(&[&bags, &table[1..]])))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let [count, rank] = cx.input(1)?.shape.fixed()?;
        let (_, rows, width) = cx.input(4)?.shape.split_at_axis(0);
        let ids = IndexInput::new(cx, 0)?;
        let places = IndexInput::new(cx, 1)?;
        let bags = Shape::from(&cx.output_shape(0)[..rank - 1]);
        let divisor = *self;
        Ok(Prepared::new(move |io: &Io<'_>| {
            let ids = ids.read(io);
            let places = places.read(io);
            let weights = io.input::<f32>(3);
            let table = io.input::<f32>(4);
            let output = io.output::<f32>(0);
            output.fill(0.0);
            let bag_of = |entry: usize| places.flatten(entry * rank, &bags);
            let mut total = 0.0;
            let mut squares = 0.0;
            for (entry, weight) in weights.iter().enumerate() {
                let bag = bag_of(entry)?;
                let row = &table[ids.below(entry, rows)? * width..][..width];
                let sum = &mut output[bag * width..][..width];
                sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += value * weight);
                (total, squares) = (total + weight, squares + weight * weight);
                if entry + 1 == count || bag_of(entry + 1)? != bag {
                    let divisor = match divisor {
                        Self::Sum => 1.0,
                        Self::Mean => total,
                        Self::RootSumOfSquares => f32::sqrt(squares),
                    };
                    sum.iter_mut().for_each(|sum| *sum /= divisor);
                    (total, squares) = (0.0, 0.0);
                }
            }
            Ok(())
        }))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::ops::testing::{output, run, tensor};
    use crate::tensor::{Bytes, Quantization, Tensor, TensorType};

    #[test]
    fn packed_rows_take_the_scale_of_each_block() {
        let mut ty = TensorType::new(DType::I4, [2, 4]);
        let blocks = Quantization { scales: vec![1.0, 2.0, 3.0, 4.0], zero_points: vec![0; 4], axis: 0, block_size: 2 };
        ty.quantization = Some(Arc::new(blocks));
        let table = Tensor::new(ty, Bytes::copy_of(&[0x21, 0x43, 0x8F, 0x07]).unwrap()).unwrap();
        let rows = |ids: &[i32]| run(&QuantizedEmbedding, &[table.clone(), tensor(&[2], ids)], &[output(DType::F32)]);
        assert_eq!(rows(&[1, 0]).unwrap()[0].values::<f32>(), [-3.0, -24.0, 28.0, 0.0, 1.0, 2.0, 6.0, 8.0]);
        assert!(rows(&[0, 2]).unwrap_err().message().contains("index 2 is out of range"));
    }

    #[test]
    fn bags_are_weighted_means_and_may_be_empty() {
        let ids = tensor(&[3], &[0, 1, 1]);
        let places = tensor(&[3, 2], &[0, 0, 0, 1, 2, 0]);
        let inputs =
            [ids, places, tensor(&[2], &[3, 2]), tensor(&[3], &[1f32, 3.0, 2.0]), tensor(&[2, 1], &[4f32, 8.0])];
        let bags = run(&SparseEmbedding::Mean, &inputs, &[output(DType::F32)]).unwrap();
        assert_eq!(bags[0].values::<f32>(), [7.0, 0.0, 8.0]);
    }
}
