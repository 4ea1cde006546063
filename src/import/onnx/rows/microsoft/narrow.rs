//! Weights that are a few bits wide, with a scale for each block of a row.

use std::sync::Arc;

use half::{bf16, f16};

use crate::error::{Result, ensure, err};
use crate::import::builder::{Term, position};
use crate::import::onnx::node::{Lowered, NodeReader};
use crate::import::onnx::rows::indexing::gather;
use crate::import::onnx::rows::quantization::with_type;
use crate::import::onnx::rows::{Row, one};
use crate::ops::binary::BinaryFunction::{And, ShiftRight, Xor};
use crate::ops::fully_connected::WeightOrder;
use crate::ops::quantize::Dequantize;
use crate::ops::reduce::ReduceFunction;
use crate::tensor::{Bytes, DType, Quantization, Tensor, TensorType, try_collect};

pub(in crate::import::onnx) const ROWS: &[Row] = &[("GatherBlockQuantized", look_up), ("MatMulNBits", product)];

/// How many bits a number has. In a byte, the lowest come first.
#[derive(Clone, Copy)]
struct Width(u8);

impl Width {
    fn read(node: &NodeReader<'_>) -> Result<Self> {
        let bits = node.int("bits", 4);
        ensure!(matches!(bits, 2 | 4 | 8), Unsupported, "Serin lacks weights of {bits} bits");
        Ok(Self(bits as u8))
    }

    /// The usual zero point.
    fn middle(self) -> i32 {
        1 << (self.0 - 1)
    }

    fn mask(self) -> u8 {
        u8::MAX >> (8 - self.0)
    }

    /// The top bit of each number in a byte.
    fn sign_bits(self) -> u8 {
        u8::MAX / self.mask() * self.middle() as u8
    }

    /// The numbers along the last axis of some bytes, as floats.
    fn unpacked(self, bytes: Term<'_>) -> Term<'_> {
        let shifts = Vec::from_iter((0..8u8).step_by(self.0.into()));
        let shifted = bytes.expand(-1).binary(ShiftRight, bytes.sheet.array(&[shifts.len()], &shifts));
        shifted.binary(And, bytes.number(self.mask().into())).cast(DType::F32).merge_axes(-2)
    }
}

/// Only the rows that are picked are widened.
fn look_up<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let [table, indices, scales] = node.first()?;
    node.assume("gather_axis", 0)?;
    let is_by_rows = table.rank() == Some(2) && matches!(node.int("quantize_axis", 1), 1 | -1);
    ensure!(is_by_rows, Unsupported, "Serin lacks this operator but for blocks in the rows of a matrix");
    let width = Width::read(node)?;
    let rows = |x: Term<'a>| gather(x, indices, 0);
    let given = node.optional(3);
    let (steps, zero_points) = match table.dtype() {
        DType::U8 => match given {
            Some(given) => (width.unpacked(rows(table)), Some(width.unpacked(rows(given)))),
            None => (width.unpacked(rows(table)) - f64::from(width.middle()), None),
        },
        dtype => {
            let nibble = Width(4);
            let bytes = rows(in_pairs(node, table)?);
            let steps = match dtype {
                DType::U4 => nibble.unpacked(bytes),
                _ => nibble.unpacked(bytes.binary(Xor, bytes.number(nibble.sign_bits().into()))) - 8.0,
            };
            (steps, given.map(|given| rows(given.cast(DType::F32))))
        }
    };
    let blocks = steps.size(-1).range() / node.count("block_size", Some(128))? as f64;
    let centered = zero_points.map_or(steps, |zero_points| steps - zero_points.gather(blocks, -1));
    one(centered * rows(scales).gather(blocks, -1))
}

/// A constant matrix of 4-bit numbers, as one of bytes.
fn in_pairs<'a>(node: &NodeReader<'a>, matrix: Term<'a>) -> Result<Term<'a>> {
    let fits = |tensor: &Tensor| tensor.ty.dtype.bits() == 4 && tensor.ty.shape[1].is_multiple_of(2);
    let lacking = || err!(Unsupported, "Serin lacks this operator but for a constant whose rows are whole bytes");
    let Tensor { ty, bytes } = node.take_constant(matrix).filter(fits).ok_or_else(lacking)?;
    Ok(node.sheet.constant(Tensor::new(TensorType::new(DType::U8, [ty.shape[0], ty.shape[1] / 2]), bytes)?))
}

/// The weights of a product, with a row for each channel.
struct Matrix<'a> {
    packed: Term<'a>,
    scales: Term<'a>,
    zero_points: Option<Term<'a>>,
    channels: i64,
    depth: i64,
    block_len: i64,
    width: Width,
}

fn product<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    /// The level at which the model lets its input be rounded to 8 bits.
    const BYTE_ACCURACY: i64 = 4;
    let [x, packed, scales] = node.first()?;
    node.assume("weight_prepacked", 0)?;
    let matrix = Matrix {
        packed,
        scales,
        zero_points: node.optional(3),
        channels: node.count("N", None)?,
        depth: node.count("K", None)?,
        block_len: node.count("block_size", None)?,
        width: Width::read(node)?,
    };
    let bias = node.optional(5);
    let Some(stored) = matrix.signed(node)? else {
        return one(x.dense(matrix.widened_in_steps(), WeightOrder::Plain, bias));
    };
    // The kernels for whole bytes gain too little to pay for a second product.
    let takes_zero_points = matrix.width.0 < 8 || stored.is_symmetric();
    if node.int("accuracy_level", 0) == BYTE_ACCURACY && takes_zero_points {
        return one(matrix.narrow_product(x, stored, bias)?);
    }
    let padded = matrix.constant(stored).apply_as(DType::F32, Dequantize, &[]);
    let weights = if matrix.padding() == 0 { padded } else { padded.part(1, 0, matrix.depth) };
    one(x.dense(weights, WeightOrder::Plain, bias))
}

/// Constant weights as signed numbers, with each row padded to whole blocks.
struct Signed {
    weights: Tensor,
    /// One of each for a block.
    scales: Vec<f32>,
    zero_points: Vec<i32>,
}

impl Signed {
    fn is_symmetric(&self) -> bool {
        self.zero_points.iter().all(|&zero_point| zero_point == 0)
    }
}

impl<'a> Matrix<'a> {
    fn blocks_in_row(&self) -> i64 {
        (self.depth + self.block_len - 1) / self.block_len
    }

    /// The numbers that fill up the last block of a row.
    fn padding(&self) -> i64 {
        self.blocks_in_row() * self.block_len - self.depth
    }

    /// The kernels take no zero points. Those of a block multiply the sum of its inputs, in a small second product.
    fn narrow_product(&self, x: Term<'a>, mut stored: Signed, bias: Option<Term<'a>>) -> Result<Term<'a>> {
        let x = with_zeros_after(x, self.padding());
        if stored.is_symmetric() {
            return Ok(x.dense(self.constant(stored), WeightOrder::Plain, bias));
        }
        let blocks = stored.zero_points.iter_mut().zip(&stored.scales);
        let offsets = try_collect(blocks.map(|(zero_point, scale)| -std::mem::take(zero_point) as f32 * scale))?;
        let offsets = x.sheet.array(&[self.channels as usize, self.blocks_in_row() as usize], &offsets);
        let sums = x.split_axis(-1, self.blocks_in_row()).reduce_away(ReduceFunction::Sum, x.sheet.ints(&[-1]));
        let correction = sums.dense(offsets, WeightOrder::Plain, None);
        Ok(x.dense(self.constant(stored), WeightOrder::Plain, bias) + correction)
    }

    fn constant(&self, Signed { weights, scales, zero_points }: Signed) -> Term<'a> {
        let quantization = Quantization { zero_points, scales, axis: 0, block_size: self.block_len as usize };
        with_type(self.packed.sheet.constant(weights), Arc::new(quantization))
    }

    /// Gives nothing unless all its parts are constants. The kernels take only signed numbers.
    fn signed(&self, node: &NodeReader<'a>) -> Result<Option<Signed>> {
        let Self { packed, scales, width, .. } = *self;
        let factors = scales.constant().or_else(|| scales.stored_halves()).filter(|_| scales.dtype() == DType::F32);
        let constants = packed.constant().zip(factors);
        let Some(((stored, factors), zero_points)) = constants.zip(self.signed_zero_points()) else { return Ok(None) };
        [packed, scales].into_iter().chain(self.zero_points).for_each(|term| node.unname(term));
        let mut bytes = Bytes::copy_of(&stored.bytes)?;
        let sign_bits = width.sign_bits();
        bytes.make_mut()?.iter_mut().for_each(|byte| *byte ^= sign_bits);
        stored.bytes.release();
        let dtype = [DType::I2, DType::I4, DType::I8][usize::from(width.0 / 4)];
        let shape = [self.channels, self.depth + self.padding()].map(|size| size as usize);
        let weights = Tensor::new(TensorType::new(dtype, shape), bytes)?;
        Ok(Some(Signed { weights, scales: as_floats(&factors)?, zero_points }))
    }

    /// One for each scale, if there are as many of those as of blocks. Each row of the given ones is whole bytes.
    fn signed_zero_points(&self) -> Option<Vec<i32>> {
        let count = self.scales.stored_shape()?.elements();
        (count as i64 == self.channels * self.blocks_in_row()).then_some(())?;
        let Some(given) = self.zero_points else { return try_collect((0..count).map(|_| 0)).ok() };
        let bits = usize::from(self.width.0);
        let blocks = self.blocks_in_row() as usize;
        let row_bytes = blocks.div_ceil(8 / bits);
        let given = given.constant().filter(|given| given.ty.dtype == DType::U8)?.bytes;
        (given.len() == row_bytes * self.channels as usize).then_some(())?;
        let zero_point = |index: usize| {
            let bit = index % blocks * bits;
            i32::from(given[index / blocks * row_bytes + bit / 8] >> (bit % 8) & self.width.mask())
                - self.width.middle()
        };
        try_collect((0..count).map(zero_point)).ok()
    }

    fn widened_in_steps(&self) -> Term<'a> {
        let count = self.blocks_in_row();
        let for_each_block = |numbers: Term<'a>| numbers.reshape_to(&[self.channels, -1, 1]).part(1, 0, count);
        let zero_points = match self.zero_points {
            Some(given) if given.dtype() == DType::U8 => for_each_block(self.width.unpacked(given)),
            Some(given) => for_each_block(given),
            None => self.scales.number(self.width.middle().into()),
        };
        let steps = self.width.unpacked(self.packed).reshape_to(&[self.channels, count, self.block_len]) - zero_points;
        (steps * for_each_block(self.scales)).merge_axes(1).part(1, 0, self.depth)
    }
}

/// Lengthens the last axis.
fn with_zeros_after(x: Term<'_>, count: i64) -> Term<'_> {
    if count == 0 {
        return x;
    }
    let sizes = x.by_shape(move |shape| Ok([&shape[..position(-1, shape)?], &[count]].concat()));
    x.concat(&[x.number(0.0).fill(sizes)], -1)
}

fn as_floats(scales: &Tensor) -> Result<Vec<f32>> {
    match scales.ty.dtype {
        DType::F16 => try_collect(scales.values::<f16>().iter().map(|scale| scale.to_f32())),
        DType::BF16 => try_collect(scales.values::<bf16>().iter().map(|scale| scale.to_f32())),
        _ => try_collect(scales.values::<f32>().iter().copied()),
    }
}
