//! Looks up rows of a quantised table, and turns them into floats.

use std::sync::Arc;

use crate::error::{Result, ensure, err};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::Isa;
use crate::kernels::encoding::Encoding;
use crate::kernels::packed::unpack;
use crate::kernels::simd::Lane;
use crate::ops::movement::IndexInput;
use crate::tensor::{DType, Quantization, Shape, TensorType};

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
        let output = if cx.output(0)?.dtype == F32 { Encoding::F32 } else { Encoding::F16 };
        let isa = cx.isa();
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
                let mut decoder = Decoder { isa, dtype, table, output, bytes: [0; CHUNK], floats: [0.0; CHUNK] };
                for (to, index) in to.chunks_exact_mut(width * output.size()).zip(first..) {
                    let row = ids.get(index) as usize;
                    for (part, to) in to.chunks_exact_mut(block * output.size()).enumerate() {
                        let start = row * width + part * block;
                        let which = row * per_row + part;
                        decoder.write(start, quantization.scales[which], quantization.zero_points[which], to);
                    }
                }
            });
            Ok(())
        }))
    }
}

/// The elements that are unpacked at a time.
const CHUNK: usize = 256;

/// Turns runs of a table into floats.
struct Decoder<'a> {
    isa: Isa,
    dtype: DType,
    table: &'a [u8],
    output: Encoding,
    bytes: [i8; CHUNK],
    floats: [f32; CHUNK],
}

impl Decoder<'_> {
    /// Fills `to` from element `start` of the table on.
    fn write(&mut self, start: usize, scale: f32, zero_point: i32, to: &mut [u8]) {
        let Self { isa, dtype, table, output, .. } = *self;
        let is_packed = dtype.size() == 0;
        let stored =
            Encoding::Affine { dtype: if is_packed { DType::I8 } else { dtype }, scale, zero_point, bounds: i8::RANGE };
        for (to, start) in to.chunks_mut(CHUNK * output.size()).zip((start..).step_by(CHUNK)) {
            output.write(isa, to, &mut self.floats, &mut |floats| {
                if is_packed {
                    let bytes = &mut self.bytes[..floats.len()];
                    unpack(isa, dtype, table, start, bytes);
                    stored.decode(isa, bytemuck::cast_slice(bytes), floats);
                } else {
                    stored.decode(isa, &table[start..], floats);
                }
            });
        }
    }
}
