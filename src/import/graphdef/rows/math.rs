//! Elementwise operators, reductions and searches.

use super::Row;
use crate::error::{Result, err};
use crate::graph::ValueId;
use crate::import::graphdef::builder::{Builder, Outputs};
use crate::kernels::Clamp;
use crate::ops::arg_extreme::ArgExtreme;
use crate::ops::binary::{AddN, Binary, BinaryFunction as B};
use crate::ops::bucketize::Bucketize;
use crate::ops::compare::{Compare, Comparison};
use crate::ops::cumulative::Cumulative;
use crate::ops::movement::{Range, ZerosLike};
use crate::ops::reduce::{Reduce, ReduceFunction as R};
use crate::ops::select::Select;
use crate::ops::softmax::Softmax;
use crate::ops::tensorflow::{Bincount, SearchSorted};
use crate::ops::top_k::TopK;
use crate::ops::unary::{Unary, UnaryFunction as U};
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("Abs", |n| n.same(Unary(U::Abs))),
    ("Acos", |n| n.same(Unary(U::Acos))),
    ("Acosh", |n| n.same(Unary(U::Acosh))),
    ("Add", |n| n.same(Binary::new(B::Add))),
    ("AddN", |n| n.same(AddN)),
    ("AddV2", |n| n.same(Binary::new(B::Add))),
    ("All", |n| reduce(n, R::All)),
    ("Any", |n| reduce(n, R::Any)),
    ("ArgMax", |n| n.typed(ArgExtreme { largest: true }, n.def.dtype_or("output_type", DType::I64))),
    ("ArgMin", |n| n.typed(ArgExtreme { largest: false }, n.def.dtype_or("output_type", DType::I64))),
    ("Asin", |n| n.same(Unary(U::Asin))),
    ("Asinh", |n| n.same(Unary(U::Asinh))),
    ("Atan", |n| n.same(Unary(U::Atan))),
    ("Atan2", |n| n.same(Binary::new(B::Atan2))),
    ("Atanh", |n| n.same(Unary(U::Atanh))),
    ("Bincount", |n| bincount(n, false)),
    ("BitwiseAnd", |n| n.same(Binary::new(B::And))),
    ("BitwiseOr", |n| n.same(Binary::new(B::Or))),
    ("BitwiseXor", |n| n.same(Binary::new(B::Xor))),
    ("Bucketize", |n| n.typed(Bucketize { boundaries: n.def.list("boundaries").floats.clone() }, DType::I32)),
    ("Cast", |n| Ok(vec![n.cast(n.input(0)?, n.def.dtype("DstT")?)])),
    ("Ceil", |n| n.same(Unary(U::Ceil))),
    ("ClipByValue", clip),
    ("Cos", |n| n.same(Unary(U::Cos))),
    ("Cosh", |n| n.same(Unary(U::Cosh))),
    ("Cumprod", |n| cumulate(n, R::Product)),
    ("Cumsum", |n| cumulate(n, R::Sum)),
    ("DenseBincount", |n| bincount(n, true)),
    ("Div", |n| n.same(Binary::new(B::Div))),
    ("DivNoNan", |n| n.same(Binary::new(B::DivNoNan))),
    ("Elu", |n| n.same(Unary(U::Elu(1.0)))),
    ("Equal", |n| n.typed(Compare(Comparison::Equal), DType::Bool)),
    ("Erf", |n| n.same(Unary(U::Erf))),
    ("Erfc", |n| n.same(Unary(U::Erfc))),
    ("EuclideanNorm", euclidean_norm),
    ("Exp", |n| n.same(Unary(U::Exp))),
    ("Expm1", |n| n.same(Unary(U::Expm1))),
    ("FakeQuantWithMinMaxArgs", |n| fake_quantize(n, n.def.float_or("min", -6.0), n.def.float_or("max", 6.0))),
    ("FakeQuantWithMinMaxVars", fake_quantize_by_inputs),
    ("Floor", |n| n.same(Unary(U::Floor))),
    ("FloorDiv", |n| n.same(Binary::new(B::FloorDiv))),
    ("FloorMod", |n| n.same(Binary::new(B::FloorMod))),
    ("Greater", |n| n.typed(Compare(Comparison::Greater), DType::Bool)),
    ("GreaterEqual", |n| n.typed(Compare(Comparison::GreaterEqual), DType::Bool)),
    ("Inv", |n| n.same(Unary(U::Reciprocal))),
    ("Invert", |n| {
        let ones = n.int(-1)?;
        let ones = n.cast(ones, n.dtype(n.input(0)?));
        Ok(vec![n.binary(B::Xor, n.input(0)?, ones)])
    }),
    ("IsFinite", |n| n.typed(Unary(U::IsFinite), DType::Bool)),
    ("IsInf", |n| n.typed(Unary(U::IsInf), DType::Bool)),
    ("IsNan", |n| n.typed(Unary(U::IsNan), DType::Bool)),
    ("LeakyRelu", |n| n.same(Unary(U::LeakyRelu(n.def.float_or("alpha", 0.2))))),
    ("LeftShift", |n| n.same(Binary::new(B::ShiftLeft))),
    ("Less", |n| n.typed(Compare(Comparison::Less), DType::Bool)),
    ("LessEqual", |n| n.typed(Compare(Comparison::LessEqual), DType::Bool)),
    ("LinSpace", linear_space),
    ("Log", |n| n.same(Unary(U::Log))),
    ("Log1p", |n| n.same(Unary(U::Log1p))),
    ("LogSoftmax", |n| n.same(Softmax { beta: 1.0, log: true })),
    ("LogicalAnd", |n| n.same(Binary::new(B::And))),
    ("LogicalNot", |n| n.same(Unary(U::Not))),
    ("LogicalOr", |n| n.same(Binary::new(B::Or))),
    ("LowerBound", |n| search(n, false)),
    ("Max", |n| reduce(n, R::Max)),
    ("Maximum", |n| n.same(Binary::new(B::Max))),
    ("Mean", |n| reduce(n, R::Mean)),
    ("Min", |n| reduce(n, R::Min)),
    ("Minimum", |n| n.same(Binary::new(B::Min))),
    ("Mod", |n| n.same(Binary::new(B::TruncateMod))),
    ("Mul", |n| n.same(Binary::new(B::Mul))),
    ("MulNoNan", |n| n.same(Binary::new(B::MulNoNan))),
    ("Neg", |n| n.same(Unary(U::Neg))),
    ("NotEqual", |n| n.typed(Compare(Comparison::NotEqual), DType::Bool)),
    ("Pow", |n| n.same(Binary::new(B::Pow))),
    ("Prelu", |n| n.same(Binary::new(B::Prelu))),
    ("Prod", |n| reduce(n, R::Product)),
    ("RealDiv", |n| n.same(Binary::new(B::Div))),
    ("Reciprocal", |n| n.same(Unary(U::Reciprocal))),
    ("Relu", |n| n.same(Unary(U::Clamp(Clamp::RELU)))),
    ("Relu6", |n| n.same(Unary(U::Clamp(Clamp::RELU6)))),
    ("RightShift", |n| n.same(Binary::new(B::ShiftRight))),
    ("Rint", |n| n.same(Unary(U::Round))),
    ("Round", |n| n.same(Unary(U::Round))),
    ("Rsqrt", |n| n.same(Unary(U::Rsqrt))),
    ("Select", |n| n.like(Select { by_rows: true }, 1)),
    ("SelectV2", |n| n.like(Select { by_rows: false }, 1)),
    ("Selu", |n| n.same(Unary(U::Selu))),
    ("Sigmoid", |n| n.same(Unary(U::Sigmoid))),
    ("Sign", |n| n.same(Unary(U::Sign))),
    ("Sin", |n| n.same(Unary(U::Sin))),
    ("Sinh", |n| n.same(Unary(U::Sinh))),
    ("Softmax", |n| n.same(Softmax { beta: 1.0, log: false })),
    ("Softplus", |n| n.same(Unary(U::Softplus))),
    ("Softsign", |n| n.same(Unary(U::Softsign))),
    ("Sqrt", |n| n.same(Unary(U::Sqrt))),
    ("Square", |n| n.same(Unary(U::Square))),
    ("SquaredDifference", |n| n.same(Binary::new(B::SquaredDifference))),
    ("Sub", |n| n.same(Binary::new(B::Sub))),
    ("Sum", |n| reduce(n, R::Sum)),
    ("Tan", |n| n.same(Unary(U::Tan))),
    ("Tanh", |n| n.same(Unary(U::Tanh))),
    ("TopK", |n| {
        let k = n.int(n.def.int("k")? as i32)?;
        top_k(n, k)
    }),
    ("TopKV2", |n| top_k(n, n.input(1)?)),
    ("TruncateDiv", |n| n.same(Binary::new(B::TruncateDiv))),
    ("TruncateMod", |n| n.same(Binary::new(B::TruncateMod))),
    ("UpperBound", |n| search(n, true)),
    ("Xdivy", |n| {
        let [x, y] = n.first()?;
        let quotient = n.binary(B::Div, x, y);
        unless_zero(n, x, quotient)
    }),
    ("Xlogy", |n| {
        let [x, y] = n.first()?;
        let log = n.unary(U::Log, y);
        let product = n.binary(B::Mul, x, log);
        unless_zero(n, x, product)
    }),
];

fn reduce(n: &mut Builder<'_>, function: R) -> Outputs {
    n.same(Reduce { function, keep_dims: n.def.flag("keep_dims") })
}

fn cumulate(n: &mut Builder<'_>, function: R) -> Outputs {
    n.same(Cumulative { function, exclusive: n.def.flag("exclusive"), reverse: n.def.flag("reverse") })
}

fn clip(n: &mut Builder<'_>) -> Outputs {
    let [input, least, most] = n.first()?;
    let capped = n.binary(B::Min, input, most);
    Ok(vec![n.binary(B::Max, capped, least)])
}

fn unless_zero(n: &mut Builder<'_>, input: ValueId, result: ValueId) -> Outputs {
    let zero = n.number(0.0, input)?;
    let is_zero = n.compare(Comparison::Equal, input, zero);
    Ok(vec![n.select(is_zero, zero, result)])
}

fn euclidean_norm(n: &mut Builder<'_>) -> Outputs {
    let [input, axes] = n.first()?;
    let squares = n.unary(U::Square, input);
    let sum = n.apply(Reduce { function: R::Sum, keep_dims: n.def.flag("keep_dims") }, &[squares, axes]);
    Ok(vec![n.unary(U::Sqrt, sum)])
}

fn fake_quantize(n: &mut Builder<'_>, min: f32, max: f32) -> Outputs {
    let (bits, narrow_range) = (n.def.int_or("num_bits", 8) as _, n.def.flag("narrow_range"));
    Ok(vec![n.unary(U::FakeQuant { min, max, bits, narrow_range }, n.input(0)?)])
}

fn fake_quantize_by_inputs(n: &mut Builder<'_>) -> Outputs {
    let bound = |index: usize| -> Result<f32> {
        let tensor = n.graph[n.input(index)?].tensor().filter(|tensor| tensor.ty.dtype == DType::F32);
        let bound = tensor.and_then(|tensor| tensor.values().first().copied());
        bound.ok_or_else(|| err!(Unsupported, "its range must be two float32 constants"))
    };
    let (min, max) = (bound(1)?, bound(2)?);
    if min == 0.0 && max == 0.0 { Ok(vec![n.apply(ZerosLike, &n.first::<1>()?)]) } else { fake_quantize(n, min, max) }
}

fn linear_space(n: &mut Builder<'_>) -> Outputs {
    let [start, stop, count] = n.first()?;
    let count = n.cast(count, n.dtype(start));
    let (zero, one) = (n.number(0.0, start)?, n.number(1.0, start)?);
    let (span, gaps) = (n.binary(B::Sub, stop, start), n.binary(B::Sub, count, one));
    let (step, indices) = (n.binary(B::DivNoNan, span, gaps), n.apply(Range, &[zero, count, one]));
    let offsets = n.binary(B::Mul, indices, step);
    Ok(vec![n.binary(B::Add, offsets, start)])
}

fn top_k(n: &mut Builder<'_>, k: ValueId) -> Outputs {
    let inputs = [n.input(0)?, n.cast(k, DType::I32)];
    let found = n.emit_many(TopK, &inputs, &[n.dtype(inputs[0]), DType::I32]);
    Ok(vec![found[0], n.cast(found[1], n.def.dtype_or("index_type", DType::I32))])
}

fn search(n: &mut Builder<'_>, after_equals: bool) -> Outputs {
    let wide = if n.dtype(n.input(0)?).is_float() { DType::F64 } else { DType::I64 };
    let inputs = n.first::<2>()?.map(|input| n.cast(input, wide));
    let places = n.emit(SearchSorted { after_equals }, &inputs, DType::I64);
    Ok(vec![n.cast(places, n.def.dtype_or("out_type", DType::I32))])
}

fn bincount(n: &mut Builder<'_>, by_rows: bool) -> Outputs {
    let [values, bins, weights] = n.first()?;
    let inputs = [n.cast(values, DType::I64), bins, n.cast(weights, DType::F64)];
    let counts = n.emit(Bincount { by_rows, binary: n.def.flag("binary_output") }, &inputs, DType::F64);
    Ok(vec![n.cast(counts, n.dtype(weights))])
}
