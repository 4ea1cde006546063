//! Elementwise operators, reductions, pools and the like.

use std::sync::Arc;

use crate::error::Result;
use crate::graph::Operator;
use crate::import::tflite::node::{NodeReader, Row, op};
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
use crate::ops::window::Stepping;

pub(super) const ROWS: &[Row] = &[
    ("RELU", |_| unary(UnaryFunction::Clamp(Clamp::RELU))),
    ("RELU6", |_| unary(UnaryFunction::Clamp(Clamp::RELU6))),
    ("RELU_N1_TO_1", |_| unary(UnaryFunction::Clamp(Clamp { min: -1.0, max: 1.0 }))),
    ("RELU_0_TO_1", |_| unary(UnaryFunction::Clamp(Clamp { min: 0.0, max: 1.0 }))),
    ("LEAKY_RELU", |node| unary(UnaryFunction::LeakyRelu(node.options.get(0)?))),
    ("ELU", |_| unary(UnaryFunction::Elu(1.0))),
    ("GELU", |node| unary(if node.options.flag(0)? { UnaryFunction::GeluTanh } else { UnaryFunction::Gelu })),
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
        let (min, max, bits) = (options.get(0)?, options.get(1)?, options.get(2)?);
        unary(UnaryFunction::FakeQuant { min, max, bits, narrow_range: options.flag(3)? })
    }),
    ("BUCKETIZE", |node| op(Bucketize { boundaries: node.options.vector(0)? })),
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
        op(Cumulative { function: ReduceFunction::Sum, exclusive: options.flag(0)?, reverse: options.flag(1)? })
    }),
    ("TOPK_V2", |_| op(TopK)),
    ("SEGMENT_SUM", |_| op(SegmentReduce { function: ReduceFunction::Sum })),
    ("UNSORTED_SEGMENT_SUM", |_| op(SegmentReduce { function: ReduceFunction::Sum })),
    ("UNSORTED_SEGMENT_PROD", |_| op(SegmentReduce { function: ReduceFunction::Product })),
    ("UNSORTED_SEGMENT_MAX", |_| op(SegmentReduce { function: ReduceFunction::Max })),
    ("UNSORTED_SEGMENT_MIN", |_| op(SegmentReduce { function: ReduceFunction::Min })),
    ("SOFTMAX", |node| op(Softmax { beta: node.options.get(0)?, log: false })),
    ("LOG_SOFTMAX", |_| op(Softmax { beta: 1.0, log: true })),
    ("L2_NORMALIZATION", |_| op(L2Normalize)),
    ("LOCAL_RESPONSE_NORMALIZATION", |NodeReader { options, .. }| {
        let (bias, alpha, beta) = (options.get(1)?, options.get(2)?, options.get(3)?);
        op(LocalResponseNorm { radius: options.size_or(0, 0)?, bias, alpha, beta })
    }),
    ("AVERAGE_POOL_2D", |node| pool(node, PoolFunction::Average)),
    ("MAX_POOL_2D", |node| pool(node, PoolFunction::Max)),
    ("L2_POOL_2D", |node| pool(node, PoolFunction::L2)),
    ("RESIZE_BILINEAR", |node| resize(node, ResizeMethod::Bilinear, 2)),
    ("RESIZE_NEAREST_NEIGHBOR", |node| resize(node, ResizeMethod::Nearest, 0)),
];

fn unary(function: UnaryFunction) -> Result<Arc<dyn Operator>> {
    op(Unary(function))
}

fn binary(function: BinaryFunction) -> Result<Arc<dyn Operator>> {
    op(Binary::new(function))
}

fn clamped(node: &NodeReader<'_>, function: BinaryFunction) -> Result<Arc<dyn Operator>> {
    op(Binary { function, clamp: node.clamp(0)? })
}

/// `ADD` or `SUB`, whose options say whether int16 scales that are powers of two get an arithmetic of their own.
fn sum(node: &NodeReader<'_>, function: BinaryFunction) -> Result<Arc<dyn Operator>> {
    const POT_SCALE_INT16: u16 = 1;
    if let (&[Some(a), Some(b)], &[result]) = (&node.inputs[..], &node.outputs[..])
        && let Some(sum) =
            ShiftedSum::new(function, node.clamp(0)?, [&node.graph[a], &node.graph[b]], &node.graph[result])
        && node.options.is_present()
        && node.options.get_or(POT_SCALE_INT16, 1u8)? != 0
    {
        return op(sum);
    }
    clamped(node, function)
}

fn reduce(node: &NodeReader<'_>, function: ReduceFunction) -> Result<Arc<dyn Operator>> {
    op(Reduce { function, keep_dims: node.options.flag(0)? })
}

fn pool(node: &NodeReader<'_>, function: PoolFunction) -> Result<Arc<dyn Operator>> {
    let (padding, size) = (node.padding(0)?, |field| node.options.size_or(field, 0));
    let stepping = [size(2)?, size(1)?].map(|stride| Stepping { stride, dilation: 1, padding }).to_vec();
    op(Pooling { function, window: vec![size(4)?, size(3)?], stepping, clamp: node.clamp(5)? })
}

fn resize(node: &NodeReader<'_>, method: ResizeMethod, first_field: u16) -> Result<Arc<dyn Operator>> {
    let (align_corners, half_pixel_centers) = (node.options.flag(first_field)?, node.options.flag(first_field + 1)?);
    op(Resize { method, align_corners, half_pixel_centers })
}
