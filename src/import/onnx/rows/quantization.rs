//! Quantisation. An integer tensor has no scale of its own here: each operator is given those of its inputs.
//!
//! Where a scale is a constant, it becomes part of a value's type, and `optimize::simplify` can then put integer
//! kernels in place of the float ones between two conversions.

use std::sync::Arc;

use super::convolution::{as_image, convolution};
use super::products::{matmul, with_matrices};
use super::window::Window;
use super::{Row, one};
use crate::error::{Result, bail, ensure};
use crate::import::builder::{Term, position};
use crate::import::onnx::node::{Lowered, NodeReader};
use crate::kernels::Clamp;
use crate::ops::conv::Conv;
use crate::ops::fully_connected::{FullyConnected, WeightOrder};
use crate::ops::matmul::MatMul;
use crate::ops::movement::{Identity, Pad};
use crate::ops::onnx::QuantizeToFit;
use crate::ops::quantize::{Dequantize, Quantize};
use crate::ops::quantized::{check_scale, stored_range};
use crate::ops::reduce::ReduceFunction;
use crate::ops::unary::UnaryFunction::Round;
use crate::tensor::{DType, Quantization, try_collect, try_filled};

pub(super) const ROWS: &[Row] = &[
    ("ConvInteger", integer_convolution),
    ("DequantizeLinear", dequantize),
    ("DynamicQuantizeLinear", |node| Ok(quantize_to_fit(node.input(0)?).to_vec())),
    ("MatMulInteger", |node| one(integer_product(node, node.first()?, [node.optional(2), node.optional(3)])?)),
    ("QLinearConv", quantized_convolution),
    ("QLinearMatMul", |node| {
        let product = matmul(real_input(node, 0, -2)?, real_input(node, 3, -1)?);
        one(Scaling::at(node, 6, 0)?.quantize(node, product, DType::U8)?)
    }),
    ("QuantizeLinear", quantize),
];

/// How the integers of a tensor stand for real numbers.
#[derive(Clone, Copy)]
pub(super) struct Scaling<'a> {
    pub scales: Term<'a>,
    pub zero_points: Option<Term<'a>>,
    /// Along which there are several.
    pub axis: i64,
    /// If not zero, the scales have the tensor's rank, and each serves this many elements of the axis.
    pub block: i64,
}

impl<'a> Scaling<'a> {
    /// From input `index` and the one after it.
    pub fn at(node: &NodeReader<'a>, index: usize, axis: i64) -> Result<Self> {
        Ok(Self { scales: node.input(index)?, zero_points: node.optional(index + 1), axis, block: 0 })
    }

    fn of_conversion(node: &NodeReader<'a>) -> Result<Self> {
        let block = if node.flag("block_size") { node.count("block_size", None)? } else { 0 };
        Ok(Self { block, ..Self::at(node, 1, node.int("axis", 1))? })
    }

    /// As part of a type, if it is constant and the kernels take it.
    fn as_type(&self, node: &NodeReader<'a>, x: Term<'a>, dtype: DType) -> Option<Arc<Quantization>> {
        let is_usable = matches!(dtype, DType::I8 | DType::U8) && self.block == 0 && self.scales.dtype() == DType::F32;
        let scales = self.scales.constant().filter(|scales| is_usable && scales.ty.shape.rank() <= 1)?;
        let scales = try_collect(scales.values::<f32>().iter().copied()).ok()?;
        let zero_points = match self.zero_points {
            Some(given) => try_collect(given.constant()?.view().to_i64s().ok()?.into_iter().map(|zero| zero as i32)),
            None => try_filled(scales.len(), 0),
        };
        let zero_points = zero_points.ok().filter(|zero_points| zero_points.len() == scales.len())?;
        (!scales.is_empty() && scales.iter().all(|&scale| check_scale(scale).is_ok())).then_some(())?;
        let axis = if scales.len() == 1 { 0 } else { position(self.axis, &vec![0; x.stored_shape()?.rank()]).ok()? };
        [self.scales].into_iter().chain(self.zero_points).for_each(|term| _ = node.take_constant(term));
        Some(Arc::new(Quantization { scales, zero_points, axis, block_size: 0 }))
    }

    /// Scales or zero points, ready to broadcast against `x`.
    fn spread(&self, numbers: Term<'a>, x: Term<'a>) -> Term<'a> {
        let Self { axis, block, .. } = *self;
        if block > 0 {
            return numbers.gather(x.size(axis).range() / block as f64, axis);
        }
        numbers.reshape(x.sheet.derive([numbers.shape(), x.shape()], move |[own, shape]| match own {
            [1] => Ok(Vec::new()),
            &[count] => Ok([vec![count], vec![1; shape.len() - 1 - position(axis, shape)?]].concat()),
            _ => Ok(own.to_vec()),
        }))
    }

    pub fn dequantize(&self, node: &NodeReader<'a>, x: Term<'a>) -> Term<'a> {
        if let Some(quantization) = self.as_type(node, x, x.dtype()) {
            return with_type(x.apply(Identity, &[]), quantization).apply_as(DType::F32, Dequantize, &[]);
        }
        let zero_points = self.zero_points.map(|zero_points| self.spread(zero_points.cast(DType::F32), x));
        let steps = zero_points.map_or(x.cast(DType::F32), |zero_points| x.cast(DType::F32) - zero_points);
        (steps * self.spread(self.scales.cast(DType::F32), x)).like(x)
    }

    /// To the type of the zero points or, with none, to `dtype`.
    pub fn quantize(&self, node: &NodeReader<'a>, x: Term<'a>, dtype: DType) -> Result<Term<'a>> {
        let x = x.cast(DType::F32);
        let dtype = self.zero_points.map_or(dtype, Term::dtype);
        if let Some(quantization) = self.as_type(node, x, dtype).filter(|scales| scales.uniform().is_some()) {
            return Ok(with_type(x.apply_as(dtype, Quantize, &[]), quantization).apply(Identity, &[]));
        }
        let range = stored_range(dtype).filter(|_| matches!(dtype.size(), 1 | 2));
        let Some((lowest, highest)) = range else { bail!(Unsupported, "Serin lacks quantising to {dtype}") };
        let steps = (x / self.spread(self.scales.cast(DType::F32), x)).unary(Round);
        let shifted = steps.plus(self.zero_points.map(|zero_points| self.spread(zero_points.cast(DType::F32), x)));
        Ok(shifted.clamp(lowest as f32, highest as f32).cast(dtype).like(x))
    }
}

/// Gives a new value its quantisation.
pub(super) fn with_type(x: Term<'_>, quantization: Arc<Quantization>) -> Term<'_> {
    x.sheet.page().graph[x.id].quantization = Some(quantization);
    x
}

/// The real numbers of input `index`, which its scales and zero points follow.
pub(super) fn real_input<'a>(node: &NodeReader<'a>, index: usize, axis: i64) -> Result<Term<'a>> {
    Ok(Scaling::at(node, index + 1, axis)?.dequantize(node, node.input(index)?))
}

pub(super) fn quantize<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    one(Scaling::of_conversion(node)?.quantize(node, node.input(0)?, node.dtype("output_dtype", DType::U8)?)?)
}

pub(super) fn dequantize<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let real = Scaling::of_conversion(node)?.dequantize(node, node.input(0)?);
    one(real.cast(node.dtype("output_dtype", DType::F32)?))
}

/// The bytes, their scale and their zero point.
pub(super) fn quantize_to_fit(x: Term<'_>) -> [Term<'_>; 3] {
    let outputs = x.sheet.emit(Arc::new(QuantizeToFit), &[x], &[DType::U8, DType::F32, DType::U8]);
    [outputs[0].of_rank(x.rank()), outputs[1].of_rank(Some(0)), outputs[2].of_rank(Some(0))]
}

fn quantized_convolution<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let [input_scale, weight_scales] = [node.input(1)?, node.input(4)?];
    let bias = node.optional(8).map(|bias| bias.cast(DType::F32) * (input_scale.flat() * weight_scales.flat()));
    let result = convolution(node, [real_input(node, 0, 1)?, real_input(node, 3, 0)?], bias)?;
    one(Scaling::at(node, 6, 1)?.quantize(node, result, DType::U8)?)
}

/// A zero point as `int32`, unless it is absent or all zeros.
fn offset<'a>(node: &NodeReader<'a>, zero_points: Option<Term<'a>>) -> Option<Term<'a>> {
    let is_zero =
        |term: &Term<'a>| node.take_constant(*term).is_some_and(|zeros| zeros.bytes.iter().all(|&byte| byte == 0));
    zero_points.filter(|term| !is_zero(term)).map(|term| term.cast(DType::I32))
}

fn ones(sizes: Term<'_>, dtype: DType) -> Term<'_> {
    sizes.sheet.number(1.0, dtype).fill(sizes)
}

/// `(left - its zero points) * (right - its zero points)`. The kernels multiply the stored bytes, and what the zero
/// points add comes from products with ones.
pub(super) fn integer_product<'a>(
    node: &NodeReader<'a>,
    [left, right]: [Term<'a>; 2],
    zero_points: [Option<Term<'a>>; 2],
) -> Result<Term<'a>> {
    check_bytes([left, right])?;
    let [left_offset, right_offset] = zero_points.map(|zero_points| offset(node, zero_points));
    // A vector has one for each row.
    let left_offset = left_offset.map(|offset| match offset.rank() {
        Some(0) => offset,
        _ => offset.reshaped(|shape| Ok(if let &[rows] = shape { vec![rows, 1] } else { shape.to_vec() })),
    });
    // One matrix makes a layer, which takes a left side of any rank, and which the optimiser can fuse.
    let is_layer = right.rank() == Some(2);
    let layer = FullyConnected { weights: WeightOrder::Transposed, ..FullyConnected::new(Clamp::NONE) };
    let sums = |left: Term<'a>, right: Term<'a>| match is_layer {
        true => left.apply_as(DType::I32, layer, &[right]),
        false => left.apply_as(DType::I32, MatMul::new(false, false), &[right]),
    };
    let multiply = |left: Term<'a>, right: Term<'a>| {
        let depth = right.size(-2).flat();
        let one = node.sheet.ints(&[1]);
        let centered = |left: Term<'a>| match right_offset {
            Some(offset) => sums(left, right) - offset * sums(left, ones(depth.concat(&[one], 0), DType::I8)),
            None => sums(left, right),
        };
        let row = if is_layer { depth } else { one.concat(&[depth], 0) };
        match left_offset {
            Some(offset) => centered(left) - offset * centered(ones(row, left.dtype())),
            None => centered(left),
        }
    };
    Ok(if is_layer { multiply(left, right).of_rank(left.rank()) } else { with_matrices(left, right, &multiply) })
}

fn check_bytes(inputs: [Term<'_>; 2]) -> Result<()> {
    let are_bytes = inputs.iter().all(|input| matches!(input.dtype(), DType::I8 | DType::U8));
    ensure!(are_bytes, TypeMismatch, "wants bytes, got {} and {}", inputs[0].dtype(), inputs[1].dtype());
    Ok(())
}

/// As [`integer_product`].
fn integer_convolution<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let [x, weights] = node.first()?;
    check_bytes([x, weights])?;
    let mut window = Window::read(node, Some(weights))?;
    ensure!(window.axes.len() <= 2, Unsupported, "Serin lacks this operator with three axes");
    let is_grouped = node.count("group", Some(1))? > 1;
    let input_zero = node.optional(2).unwrap_or_else(|| x.number(0.0)).scalar();
    let mut weight_offset = offset(node, node.optional(3));
    let mut signed = weights;
    if weights.dtype() == DType::U8 {
        // The kernels take groups only with signed weights.
        signed = (weights.cast(DType::I16) - 128.0).cast(DType::I8);
        weight_offset = Some(weight_offset.unwrap_or_else(|| node.sheet.number(0.0, DType::I32)) - 128.0);
    }
    let x = window.enter(x);
    let margins = window.take_margins(x, Some(weights));
    let padded = x.apply(Pad, &[margins, input_zero]);
    let sums = |x: Term<'a>, weights: Term<'a>| {
        as_image(&window, [x, weights], &|stepping, [x, weights]| {
            x.apply_as(DType::I32, Conv::new(stepping, Clamp::NONE), &[weights.transpose(&[0, 2, 3, 1])])
        })
    };
    let mut result = sums(padded, signed);
    let mut weight_sums = signed.cast(DType::I32).reduce_away(ReduceFunction::Sum, weights.axes_from(1));
    if let Some(offset) = weight_offset {
        let filters = if is_grouped { weights } else { weights.part(0, 0, 1) };
        result = result - offset * sums(padded, ones(filters.shape(), DType::I8));
        let taps = weights.by_shape(|shape| Ok(vec![shape.iter().skip(1).product()]));
        weight_sums = weight_sums - offset * taps.cast(DType::I32);
    }
    one(window.leave(result - input_zero.cast(DType::I32) * weight_sums))
}
