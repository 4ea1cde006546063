//! Elementwise operators, reductions, pools and the like.

use std::sync::Arc;

use crate::error::Result;
use crate::graph::Operator;
use crate::import::tflite::node::{NodeReader, Row, SteppingFields, op};
use crate::import::tflite::schema::{
    arithmetic, bucketize, cumsum, fake_quant, gelu, leaky_relu, local_response_normalization, pool_2d, reducer,
    resize_bilinear, resize_nearest_neighbor, softmax,
};
use crate::kernels::Clamp;
use crate::ops::arg_extreme::ArgExtreme;
use crate::ops::binary::{AddN, Binary, BinaryFunction};
use crate::ops::bucketize::Bucketize;
use crate::ops::cast::Cast;
use crate::ops::compare::{Compare, Comparison};
use crate::ops::cumulative::Cumulative;
use crate::ops::normalize::{L2Normalize, LocalResponseNorm};
use crate::ops::pool::{PoolFunction, Pooling};
use crate::ops::quantize::{Dequantize, Quantize};
use crate::ops::reduce::{Reduce, ReduceFunction};
use crate::ops::rescale::ShiftedSum;
use crate::ops::resize::{Resize, ResizeMethod};
use crate::ops::segment::SegmentReduce;
use crate::ops::select::Select;
use crate::ops::softmax::Softmax;
use crate::ops::top_k::TopK;
use crate::ops::unary::{Unary, UnaryFunction};
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("RELU", |_| unary(UnaryFunction::Clamp(Clamp::RELU))),
    ("RELU6", |_| unary(UnaryFunction::Clamp(Clamp::RELU6))),
    ("RELU_N1_TO_1", |_| unary(UnaryFunction::Clamp(Clamp { min: -1.0, max: 1.0 }))),
    ("RELU_0_TO_1", |_| unary(UnaryFunction::Clamp(Clamp { min: 0.0, max: 1.0 }))),
    ("LEAKY_RELU", |node| unary(UnaryFunction::LeakyRelu(node.options.get(leaky_relu::ALPHA)?))),
    ("ELU", |_| unary(UnaryFunction::Elu(1.0))),
    ("GELU", |node| {
        unary(if node.options.flag(gelu::APPROXIMATE)? { UnaryFunction::GeluTanh } else { UnaryFunction::Gelu })
    }),
    ("HARD_SWISH", |_| unary(UnaryFunction::HardSwish)),
    ("LOGISTIC", |_| unary(UnaryFunction::Sigmoid)),
    ("TANH", |_| unary(UnaryFunction::Tanh)),
    ("EXP", |_| unary(UnaryFunction::Exp)),
    ("LOG", |_| unary(UnaryFunction::Log)),
    ("SQRT", |_| unary(UnaryFunction::Sqrt)),
    ("RSQRT", |_| unary(UnaryFunction::Rsqrt)),
    ("SQUARE", |_| unary(UnaryFunction::Square)),
    ("ABS", |_| unary(UnaryFunction::Abs)),
    ("NEG", |_| unary(UnaryFunction::Neg)),
    ("SIGN", |_| unary(UnaryFunction::Sign)),
    ("SIN", |_| unary(UnaryFunction::Sin)),
    ("COS", |_| unary(UnaryFunction::Cos)),
    ("FLOOR", |_| unary(UnaryFunction::Floor)),
    ("CEIL", |_| unary(UnaryFunction::Ceil)),
    ("ROUND", |_| unary(UnaryFunction::Round)),
    ("LOGICAL_NOT", |_| unary(UnaryFunction::Not)),
    ("REAL", |_| unary(UnaryFunction::Real)),
    ("IMAG", |_| unary(UnaryFunction::Imag)),
    ("COMPLEX_ABS", |_| unary(UnaryFunction::Abs)),
    ("FAKE_QUANT", |NodeReader { options, .. }| {
        unary(UnaryFunction::FakeQuant {
            min: options.get(fake_quant::MIN)?,
            max: options.get(fake_quant::MAX)?,
            bits: options.get(fake_quant::BITS)?,
            narrow_range: options.flag(fake_quant::NARROW_RANGE)?,
        })
    }),
    ("BUCKETIZE", |node| op(Bucketize { boundaries: node.options.vector(bucketize::BOUNDARIES)? })),
    ("ADD", |node| sum(node, BinaryFunction::Add)),
    ("SUB", |node| sum(node, BinaryFunction::Sub)),
    ("MUL", |node| clamped(node, BinaryFunction::Mul)),
    ("DIV", |node| clamped(node, BinaryFunction::Div)),
    ("MAXIMUM", |_| binary(BinaryFunction::Max)),
    ("MINIMUM", |_| binary(BinaryFunction::Min)),
    ("SQUARED_DIFFERENCE", |_| binary(BinaryFunction::SquaredDifference)),
    ("POW", |_| binary(BinaryFunction::Pow)),
    ("FLOOR_DIV", |_| binary(BinaryFunction::FloorDiv)),
    ("FLOOR_MOD", |_| binary(BinaryFunction::FloorMod)),
    ("ATAN2", |_| binary(BinaryFunction::Atan2)),
    ("PRELU", |_| binary(BinaryFunction::Prelu)),
    ("LOGICAL_AND", |_| binary(BinaryFunction::And)),
    ("LOGICAL_OR", |_| binary(BinaryFunction::Or)),
    ("BITWISE_XOR", |_| binary(BinaryFunction::Xor)),
    ("RIGHT_SHIFT", |_| binary(BinaryFunction::ShiftRight)),
    ("ADD_N", |_| op(AddN)),
    ("EQUAL", |_| op(Compare(Comparison::Equal))),
    ("NOT_EQUAL", |_| op(Compare(Comparison::NotEqual))),
    ("LESS", |_| op(Compare(Comparison::Less))),
    ("LESS_EQUAL", |_| op(Compare(Comparison::LessEqual))),
    ("GREATER", |_| op(Compare(Comparison::Greater))),
    ("GREATER_EQUAL", |_| op(Compare(Comparison::GreaterEqual))),
    ("SELECT", |_| op(Select { by_rows: true })),
    ("SELECT_V2", |_| op(Select { by_rows: false })),
    ("CAST", |_| op(Cast)),
    ("QUANTIZE", |_| op(Quantize)),
    ("DEQUANTIZE", |_| op(Dequantize)),
    ("SUM", |node| reduce(node, ReduceFunction::Sum)),
    ("MEAN", |node| reduce(node, ReduceFunction::Mean)),
    ("REDUCE_MAX", |node| reduce(node, ReduceFunction::Max)),
    ("REDUCE_MIN", |node| reduce(node, ReduceFunction::Min)),
    ("REDUCE_PROD", |node| reduce(node, ReduceFunction::Product)),
    ("REDUCE_ANY", |node| reduce(node, ReduceFunction::Any)),
    ("REDUCE_ALL", |node| reduce(node, ReduceFunction::All)),
    ("ARG_MAX", |_| op(ArgExtreme { largest: true })),
    ("ARG_MIN", |_| op(ArgExtreme { largest: false })),
    ("CUMSUM", |NodeReader { options, .. }| {
        op(Cumulative {
            function: ReduceFunction::Sum,
            exclusive: options.flag(cumsum::EXCLUSIVE)?,
            reverse: options.flag(cumsum::REVERSE)?,
        })
    }),
    ("TOPK_V2", |_| op(TopK)),
    ("SEGMENT_SUM", |_| op(SegmentReduce { function: ReduceFunction::Sum })),
    ("UNSORTED_SEGMENT_SUM", |_| op(SegmentReduce { function: ReduceFunction::Sum })),
    ("UNSORTED_SEGMENT_PROD", |_| op(SegmentReduce { function: ReduceFunction::Product })),
    ("UNSORTED_SEGMENT_MAX", |_| op(SegmentReduce { function: ReduceFunction::Max })),
    ("UNSORTED_SEGMENT_MIN", |_| op(SegmentReduce { function: ReduceFunction::Min })),
    ("SOFTMAX", |node| op(Softmax { beta: node.options.get(softmax::BETA)?, log: false })),
    ("LOG_SOFTMAX", |_| op(Softmax { beta: 1.0, log: true })),
    ("L2_NORMALIZATION", |_| op(L2Normalize)),
    ("LOCAL_RESPONSE_NORMALIZATION", |NodeReader { options, .. }| {
        op(LocalResponseNorm {
            radius: options.size(local_response_normalization::RADIUS)?,
            bias: options.get(local_response_normalization::BIAS)?,
            alpha: options.get(local_response_normalization::ALPHA)?,
            beta: options.get(local_response_normalization::BETA)?,
        })
    }),
    ("AVERAGE_POOL_2D", |node| pool(node, PoolFunction::Average)),
    ("MAX_POOL_2D", |node| pool(node, PoolFunction::Max)),
    ("L2_POOL_2D", |node| pool(node, PoolFunction::L2)),
    ("RESIZE_BILINEAR", |NodeReader { options, .. }| {
        op(Resize {
            method: ResizeMethod::Bilinear,
            align_corners: options.flag(resize_bilinear::ALIGN_CORNERS)?,
            half_pixel_centers: options.flag(resize_bilinear::HALF_PIXEL_CENTERS)?,
        })
    }),
    ("RESIZE_NEAREST_NEIGHBOR", |NodeReader { options, .. }| {
        op(Resize {
            method: ResizeMethod::Nearest,
            align_corners: options.flag(resize_nearest_neighbor::ALIGN_CORNERS)?,
            half_pixel_centers: options.flag(resize_nearest_neighbor::HALF_PIXEL_CENTERS)?,
        })
    }),
];

fn unary(function: UnaryFunction) -> Result<Arc<dyn Operator>> {
    op(Unary(function))
}

fn binary(function: BinaryFunction) -> Result<Arc<dyn Operator>> {
    op(Binary::new(function))
}

fn clamped(node: &mut NodeReader<'_>, function: BinaryFunction) -> Result<Arc<dyn Operator>> {
    supply_quantized_type(node);
    op(Binary { function, clamp: node.clamp(arithmetic::ACTIVATION)? })
}

/// A file that leaves out a quantised result's type says `float32`. As in LiteRT, the result has its operand's type.
fn supply_quantized_type(node: &mut NodeReader<'_>) {
    let (Some(operand), &[result]) = (node.input(1), &node.outputs[..]) else { return };
    let dtype = node.graph[operand].dtype;
    let result = &mut node.graph[result];
    let lacks_type = result.dtype == DType::F32 && result.quantization.is_some() && result.constant.is_none();
    if lacks_type && matches!(dtype, DType::I8 | DType::U8 | DType::I16) {
        result.dtype = dtype;
    }
}

/// `ADD` or `SUB`, whose options say whether int16 scales that are powers of two get an arithmetic of their own.
fn sum(node: &mut NodeReader<'_>, function: BinaryFunction) -> Result<Arc<dyn Operator>> {
    if let (&[Some(a), Some(b)], &[result]) = (&node.inputs[..], &node.outputs[..])
        && let Some(sum) = ShiftedSum::new(
            function,
            node.clamp(arithmetic::ACTIVATION)?,
            [&node.graph[a], &node.graph[b]],
            &node.graph[result],
        )
        && node.options.is_present()
        && node.options.flag_or_true(arithmetic::POT_SCALE_INT16)?
    {
        return op(sum);
    }
    clamped(node, function)
}

fn reduce(node: &NodeReader<'_>, function: ReduceFunction) -> Result<Arc<dyn Operator>> {
    op(Reduce { function, keep_dims: node.options.flag(reducer::KEEP_DIMS)? })
}

fn pool(node: &NodeReader<'_>, function: PoolFunction) -> Result<Arc<dyn Operator>> {
    let stepping = node.stepping(&SteppingFields {
        padding: pool_2d::PADDING,
        strides: [pool_2d::STRIDE_H, pool_2d::STRIDE_W],
        dilations: None,
    })?;
    let window = vec![node.options.size(pool_2d::WINDOW_H)?, node.options.size(pool_2d::WINDOW_W)?];
    op(Pooling { function, window, stepping: stepping.to_vec(), clamp: node.clamp(pool_2d::ACTIVATION)? })
}
