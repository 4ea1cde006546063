//! Looks up rows of a quantised table, and turns them into floats.

use std::sync::Arc;

use half::f16;

use crate::error::{Result, ensure, err};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::ops::movement::IndexInput;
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
            let per_byte_log2 = (8 / bits).ilog2();
            for (to, at) in to.iter_mut().zip(start..) {
                let byte = table[at >> per_byte_log2] as i8;
                let bits_below = (at & ((1 << per_byte_log2) - 1)) * bits;
                // Up to the top of the byte and down again, which extends the sign.
                *to = real(byte << (8 - bits - bits_below) >> (8 - bits));
            }
        }
    }
}

fn dequantize_to_half(dtype: DType, table: &[u8], start: usize, scale: f32, zero: f32, to: &mut [f16]) {
    const CHUNK: usize = 64;
    let mut floats = [0.0; CHUNK];
    for (to, start) in to.chunks_mut(CHUNK).zip((start..).step_by(CHUNK)) {
        dequantize(dtype, table, start, scale, zero, &mut floats[..to.len()]);
        half::slice::HalfFloatSliceExt::convert_from_f32_slice(to, &floats[..to.len()]);
    }
}
