//! Elementwise operators, reductions and searches.

use super::Row;
use crate::graph::ValueId;
use crate::import::builder::{AddNodes, Unranked};
use crate::import::graphdef::node::{Imported, NodeReader};
use crate::kernels::Clamp;
use crate::ops::arg_extreme::ArgExtreme;
use crate::ops::binary::{AddN, Binary, BinaryFunction};
use crate::ops::bucketize::Bucketize;
use crate::ops::compare::{Compare, Comparison};
use crate::ops::cumulative::Cumulative;
use crate::ops::movement::Range;
use crate::ops::reduce::{Reduce, ReduceFunction};
use crate::ops::select::Select;
use crate::ops::softmax::Softmax;
use crate::ops::tensorflow::{Bincount, SearchSorted};
use crate::ops::top_k::TopK;
use crate::ops::unary::{Unary, UnaryFunction};
use crate::tensor::DType;

/// The operators here whose kernels take no half-precision floats.
pub(super) const WANT_FLOAT32: &[&str] =
    &["AddN", "ArgMax", "ArgMin", "Bucketize", "Cumprod", "Cumsum", "TopK", "TopKV2"];

pub(super) const ROWS: &[Row] = &[
    ("Abs", |node| node.direct(Unary(UnaryFunction::Abs))),
    ("Acos", |node| node.direct(Unary(UnaryFunction::Acos))),
    ("Acosh", |node| node.direct(Unary(UnaryFunction::Acosh))),
    ("Add", |node| node.direct(Binary::new(BinaryFunction::Add))),
    ("AddN", |node| node.direct(AddN)),
    ("AddV2", |node| node.direct(Binary::new(BinaryFunction::Add))),
    ("All", |node| reduce(node, ReduceFunction::All)),
    ("Any", |node| reduce(node, ReduceFunction::Any)),
    ("ArgMax", |node| node.direct_as(ArgExtreme { largest: true }, node.def.dtype_or("output_type", DType::I64))),
    ("ArgMin", |node| node.direct_as(ArgExtreme { largest: false }, node.def.dtype_or("output_type", DType::I64))),
    ("Asin", |node| node.direct(Unary(UnaryFunction::Asin))),
    ("Asinh", |node| node.direct(Unary(UnaryFunction::Asinh))),
    ("Atan", |node| node.direct(Unary(UnaryFunction::Atan))),
    ("Atan2", |node| node.direct(Binary::new(BinaryFunction::Atan2))),
    ("Atanh", |node| node.direct(Unary(UnaryFunction::Atanh))),
    ("Bincount", |node| bincount(node, Counting::Whole)),
    ("BitwiseAnd", |node| node.direct(Binary::new(BinaryFunction::And))),
    ("BitwiseOr", |node| node.direct(Binary::new(BinaryFunction::Or))),
    ("BitwiseXor", |node| node.direct(Binary::new(BinaryFunction::Xor))),
    ("Bucketize", |node| {
        node.direct_as(Bucketize { boundaries: node.def.list("boundaries").floats.clone() }, DType::I32)
    }),
    ("Cast", |node| Ok(vec![node.cast(node.input(0)?, node.def.dtype("DstT")?)])),
    ("Ceil", |node| node.direct(Unary(UnaryFunction::Ceil))),
    ("ClipByValue", clip),
    ("Cos", |node| node.direct(Unary(UnaryFunction::Cos))),
    ("Cosh", |node| node.direct(Unary(UnaryFunction::Cosh))),
    ("Cumprod", |node| cumulate(node, ReduceFunction::Product)),
    ("Cumsum", |node| cumulate(node, ReduceFunction::Sum)),
    ("DenseBincount", |node| bincount(node, Counting::EachRow)),
    ("Div", |node| node.direct(Binary::new(BinaryFunction::Div))),
    ("DivNoNan", |node| node.direct(Binary::new(BinaryFunction::DivNoNan))),
    ("Elu", |node| node.direct(Unary(UnaryFunction::Elu(1.0)))),
    ("Equal", |node| node.direct_as(Compare(Comparison::Equal), DType::Bool)),
    ("Erf", |node| node.direct(Unary(UnaryFunction::Erf))),
    ("Erfc", |node| node.direct(Unary(UnaryFunction::Erfc))),
    ("EuclideanNorm", euclidean_norm),
    ("Exp", |node| node.direct(Unary(UnaryFunction::Exp))),
    ("Expm1", |node| node.direct(Unary(UnaryFunction::Expm1))),
    ("Floor", |node| node.direct(Unary(UnaryFunction::Floor))),
    ("FloorDiv", |node| node.direct(Binary::new(BinaryFunction::FloorDiv))),
    ("FloorMod", |node| node.direct(Binary::new(BinaryFunction::FloorMod))),
    ("Greater", |node| node.direct_as(Compare(Comparison::Greater), DType::Bool)),
    ("GreaterEqual", |node| node.direct_as(Compare(Comparison::GreaterEqual), DType::Bool)),
    ("Inv", |node| node.direct(Unary(UnaryFunction::Reciprocal))),
    ("Invert", |node| {
        let ones = node.int(-1)?;
        let ones = node.cast(ones, node.dtype(node.input(0)?));
        Ok(vec![node.binary(BinaryFunction::Xor, node.input(0)?, ones)])
    }),
    ("IsFinite", |node| node.direct_as(Unary(UnaryFunction::IsFinite), DType::Bool)),
    ("IsInf", |node| node.direct_as(Unary(UnaryFunction::IsInf), DType::Bool)),
    ("IsNan", |node| node.direct_as(Unary(UnaryFunction::IsNan), DType::Bool)),
    ("LeakyRelu", |node| node.direct(Unary(UnaryFunction::LeakyRelu(node.def.float_or("alpha", 0.2))))),
    ("LeftShift", |node| node.direct(Binary::new(BinaryFunction::ShiftLeft))),
    ("Less", |node| node.direct_as(Compare(Comparison::Less), DType::Bool)),
    ("LessEqual", |node| node.direct_as(Compare(Comparison::LessEqual), DType::Bool)),
    ("LinSpace", linear_space),
    ("Log", |node| node.direct(Unary(UnaryFunction::Log))),
    ("Log1p", |node| node.direct(Unary(UnaryFunction::Log1p))),
    ("LogSoftmax", |node| node.direct(Softmax { beta: 1.0, log: true })),
    ("LogicalAnd", |node| node.direct(Binary::new(BinaryFunction::And))),
    ("LogicalNot", |node| node.direct(Unary(UnaryFunction::Not))),
    ("LogicalOr", |node| node.direct(Binary::new(BinaryFunction::Or))),
    ("LowerBound", |node| search(node, SearchSorted { after_equals: false })),
    ("Max", |node| reduce(node, ReduceFunction::Max)),
    ("Maximum", |node| node.direct(Binary::new(BinaryFunction::Max))),
    ("Mean", |node| reduce(node, ReduceFunction::Mean)),
    ("Min", |node| reduce(node, ReduceFunction::Min)),
    ("Minimum", |node| node.direct(Binary::new(BinaryFunction::Min))),
    ("Mod", |node| node.direct(Binary::new(BinaryFunction::TruncateMod))),
    ("Mul", |node| node.direct(Binary::new(BinaryFunction::Mul))),
    ("MulNoNan", |node| node.direct(Binary::new(BinaryFunction::MulNoNan))),
    ("Neg", |node| node.direct(Unary(UnaryFunction::Neg))),
    ("NotEqual", |node| node.direct_as(Compare(Comparison::NotEqual), DType::Bool)),
    ("Pow", |node| node.direct(Binary::new(BinaryFunction::Pow))),
    ("Prelu", |node| node.direct(Binary::new(BinaryFunction::Prelu))),
    ("Prod", |node| reduce(node, ReduceFunction::Product)),
    ("RealDiv", |node| node.direct(Binary::new(BinaryFunction::Div))),
    ("Reciprocal", |node| node.direct(Unary(UnaryFunction::Reciprocal))),
    ("Relu", |node| node.direct(Unary(UnaryFunction::Clamp(Clamp::RELU)))),
    ("Relu6", |node| node.direct(Unary(UnaryFunction::Clamp(Clamp::RELU6)))),
    ("RightShift", |node| node.direct(Binary::new(BinaryFunction::ShiftRight))),
    ("Rint", |node| node.direct(Unary(UnaryFunction::Round))),
    ("Round", |node| node.direct(Unary(UnaryFunction::Round))),
    ("Rsqrt", |node| node.direct(Unary(UnaryFunction::Rsqrt))),
    ("Select", |node| select(node, Select { by_rows: true })),
    ("SelectV2", |node| select(node, Select { by_rows: false })),
    ("Selu", |node| node.direct(Unary(UnaryFunction::Selu))),
    ("Sigmoid", |node| node.direct(Unary(UnaryFunction::Sigmoid))),
    ("Sign", |node| node.direct(Unary(UnaryFunction::Sign))),
    ("Sin", |node| node.direct(Unary(UnaryFunction::Sin))),
    ("Sinh", |node| node.direct(Unary(UnaryFunction::Sinh))),
    ("Softmax", |node| node.direct(Softmax { beta: 1.0, log: false })),
    ("Softplus", |node| node.direct(Unary(UnaryFunction::Softplus))),
    ("Softsign", |node| node.direct(Unary(UnaryFunction::Softsign))),
    ("Sqrt", |node| node.direct(Unary(UnaryFunction::Sqrt))),
    ("Square", |node| node.direct(Unary(UnaryFunction::Square))),
    ("SquaredDifference", |node| node.direct(Binary::new(BinaryFunction::SquaredDifference))),
    ("Sub", |node| node.direct(Binary::new(BinaryFunction::Sub))),
    ("Sum", |node| reduce(node, ReduceFunction::Sum)),
    ("Tan", |node| node.direct(Unary(UnaryFunction::Tan))),
    ("Tanh", |node| node.direct(Unary(UnaryFunction::Tanh))),
    ("TopK", |node| {
        let k = node.int(node.def.int("k")? as i32)?;
        top_k(node, k)
    }),
    ("TopKV2", |node| top_k(node, node.input(1)?)),
    ("TruncateDiv", |node| node.direct(Binary::new(BinaryFunction::TruncateDiv))),
    ("TruncateMod", |node| node.direct(Binary::new(BinaryFunction::TruncateMod))),
    ("UpperBound", |node| search(node, SearchSorted { after_equals: true })),
    ("Xdivy", |node| {
        let [x, y] = node.first()?;
        let quotient = node.binary(BinaryFunction::Div, x, y);
        unless_zero(node, x, quotient)
    }),
    ("Xlogy", |node| {
        let [x, y] = node.first()?;
        let log = node.unary(UnaryFunction::Log, y);
        let product = node.binary(BinaryFunction::Mul, x, log);
        unless_zero(node, x, product)
    }),
];

fn select(node: &mut NodeReader<'_>, op: Select) -> Imported {
    let [_condition, then] = node.first()?;
    node.direct_like(op, then)
}

fn reduce(node: &mut NodeReader<'_>, function: ReduceFunction) -> Imported {
    node.direct(Reduce { function, keep_dims: node.def.flag("keep_dims") })
}

fn cumulate(node: &mut NodeReader<'_>, function: ReduceFunction) -> Imported {
    node.direct(Cumulative { function, exclusive: node.def.flag("exclusive"), reverse: node.def.flag("reverse") })
}

fn clip(node: &mut NodeReader<'_>) -> Imported {
    let [input, least, most] = node.first()?;
    let capped = node.binary(BinaryFunction::Min, input, most);
    Ok(vec![node.binary(BinaryFunction::Max, capped, least)])
}

fn unless_zero(node: &mut NodeReader<'_>, input: ValueId, result: ValueId) -> Imported {
    let zero = node.number(0.0, input)?;
    let is_zero = node.compare(Comparison::Equal, input, zero);
    Ok(vec![node.select(is_zero, zero, result)])
}

fn euclidean_norm(node: &mut NodeReader<'_>) -> Imported {
    let [input, axes] = node.first()?;
    let squares = node.unary(UnaryFunction::Square, input);
    let sum =
        node.apply(Reduce { function: ReduceFunction::Sum, keep_dims: node.def.flag("keep_dims") }, &[squares, axes]);
    Ok(vec![node.unary(UnaryFunction::Sqrt, sum)])
}

fn linear_space(node: &mut NodeReader<'_>) -> Imported {
    let [start, stop, count] = node.first()?;
    let count = node.cast(count, node.dtype(start));
    let zero = node.number(0.0, start)?;
    let one = node.number(1.0, start)?;
    let span = node.binary(BinaryFunction::Sub, stop, start);
    let gaps = node.binary(BinaryFunction::Sub, count, one);
    let step = node.binary(BinaryFunction::DivNoNan, span, gaps);
    let indices = node.apply(Range, &[zero, count, one]);
    let offsets = node.binary(BinaryFunction::Mul, indices, step);
    Ok(vec![node.binary(BinaryFunction::Add, offsets, start)])
}

fn top_k(node: &mut NodeReader<'_>, k: ValueId) -> Imported {
    let inputs = [node.input(0)?, node.cast(k, DType::I32)];
    let [values, indices] = node.emit_each(TopK, &inputs, [node.dtype(inputs[0]), DType::I32]);
    Ok(vec![values, node.cast(indices, node.def.dtype_or("index_type", DType::I32))])
}

fn search(node: &mut NodeReader<'_>, op: SearchSorted) -> Imported {
    let wide = if node.dtype(node.input(0)?).is_float() { DType::F64 } else { DType::I64 };
    let inputs = node.first::<2>()?.map(|input| node.cast(input, wide));
    let places = node.emit(op, &inputs, DType::I64);
    Ok(vec![node.cast(places, node.def.dtype_or("out_type", DType::I32))])
}

enum Counting {
    Whole,
    EachRow,
}

fn bincount(node: &mut NodeReader<'_>, counting: Counting) -> Imported {
    let by_rows = matches!(counting, Counting::EachRow);
    let [values, bins, weights] = node.first()?;
    let inputs = [node.cast(values, DType::I64), bins, node.cast(weights, DType::F64)];
    let counts = node.emit(Bincount { by_rows, binary: node.def.flag("binary_output") }, &inputs, DType::F64);
    Ok(vec![node.cast(counts, node.dtype(weights))])
}
