//! Elementwise functions and reductions.

use super::operation::{Function, Operation};
use crate::error::Result;
use crate::import::builder::Symbol;
use crate::import::keras::call::{BY_NAME, Outputs};
use crate::import::keras::config::is_among;
use crate::ops::arg_extreme::ArgExtreme;
use crate::ops::binary::BinaryFunction;
use crate::ops::compare::Comparison;
use crate::ops::cumulative::Cumulative;
use crate::ops::reduce::ReduceFunction;
use crate::ops::unary::UnaryFunction;
use crate::tensor::DType;

const UNARY: &[(&str, UnaryFunction)] = &[
    ("abs absolute", UnaryFunction::Abs),
    ("neg negative", UnaryFunction::Neg),
    ("sign", UnaryFunction::Sign),
    ("square", UnaryFunction::Square),
    ("floor", UnaryFunction::Floor),
    ("ceil", UnaryFunction::Ceil),
    ("round rint", UnaryFunction::Round),
    ("logicalnot", UnaryFunction::Not),
    ("sqrt", UnaryFunction::Sqrt),
    ("rsqrt", UnaryFunction::Rsqrt),
    ("reciprocal", UnaryFunction::Reciprocal),
    ("exp", UnaryFunction::Exp),
    ("expm1", UnaryFunction::Expm1),
    ("log", UnaryFunction::Log),
    ("log1p", UnaryFunction::Log1p),
    ("sin", UnaryFunction::Sin),
    ("cos", UnaryFunction::Cos),
    ("tan", UnaryFunction::Tan),
    ("asin arcsin", UnaryFunction::Asin),
    ("acos arccos", UnaryFunction::Acos),
    ("atan arctan", UnaryFunction::Atan),
    ("sinh", UnaryFunction::Sinh),
    ("cosh", UnaryFunction::Cosh),
    ("asinh arcsinh", UnaryFunction::Asinh),
    ("acosh arccosh", UnaryFunction::Acosh),
    ("atanh arctanh", UnaryFunction::Atanh),
    ("erf", UnaryFunction::Erf),
    ("erfc", UnaryFunction::Erfc),
    ("isnan", UnaryFunction::IsNan),
    ("isinf", UnaryFunction::IsInf),
    ("isfinite", UnaryFunction::IsFinite),
];

const BINARY: &[(&str, BinaryFunction)] = &[
    ("add biasadd", BinaryFunction::Add),
    ("sub subtract", BinaryFunction::Sub),
    ("mul multiply scalarmul", BinaryFunction::Mul),
    ("divide truediv truedivide realdiv", BinaryFunction::Div),
    ("dividenonan divnonan", BinaryFunction::DivNoNan),
    ("multiplynonan mulnonan", BinaryFunction::MulNoNan),
    ("floordiv floordivide", BinaryFunction::FloorDiv),
    ("mod floormod", BinaryFunction::FloorMod),
    ("pow power", BinaryFunction::Pow),
    ("maximum", BinaryFunction::Max),
    ("minimum", BinaryFunction::Min),
    ("squareddifference", BinaryFunction::SquaredDifference),
    ("atan2 arctan2", BinaryFunction::Atan2),
    ("logicaland", BinaryFunction::And),
    ("logicalor", BinaryFunction::Or),
    ("logicalxor", BinaryFunction::Xor),
    ("bitwiseand", BinaryFunction::And),
    ("bitwiseor", BinaryFunction::Or),
    ("bitwisexor", BinaryFunction::Xor),
];

const COMPARISONS: &[(&str, Comparison)] = &[
    ("equal eq", Comparison::Equal),
    ("notequal ne", Comparison::NotEqual),
    ("less", Comparison::Less),
    ("lessequal", Comparison::LessEqual),
    ("greater", Comparison::Greater),
    ("greaterequal", Comparison::GreaterEqual),
];

const REDUCTIONS: &[(&str, ReduceFunction)] = &[
    ("sum reducesum", ReduceFunction::Sum),
    ("mean average reducemean", ReduceFunction::Mean),
    ("max amax reducemax", ReduceFunction::Max),
    ("min amin reducemin", ReduceFunction::Min),
    ("prod reduceprod", ReduceFunction::Product),
    ("any reduceany", ReduceFunction::Any),
    ("all reduceall", ReduceFunction::All),
];

const OTHERS: &[(&str, Function)] = &[
    ("cast", |op| Ok(op.input()?.cast(op.dtype(1, "dtype DstT", DType::F32)?)?.into())),
    ("log2", |op| Ok(floats(&op.input()?)?.unary(UnaryFunction::Log)?.div(std::f32::consts::LN_2)?.into())),
    ("log10", |op| Ok(floats(&op.input()?)?.unary(UnaryFunction::Log)?.div(std::f32::consts::LN_10)?.into())),
    ("addn", |op| {
        let terms = op.list(0, "inputs")?;
        let (first, others) = terms.split_first().ok_or_else(|| op.invalid("inputs", "tensors"))?;
        Ok(others.iter().try_fold(first.clone(), |sum, term| sum.add(term))?.into())
    }),
    ("clip clipbyvalue", |op| {
        let parts = op.alike(&[
            op.required(0, "x t")?,
            op.required(1, "x_min clip_value_min")?,
            op.required(2, "x_max clip_value_max")?,
        ])?;
        Ok(parts[0].min(&parts[2])?.max(&parts[1])?.into())
    }),
    ("where select", |op| {
        let sides = op.alike(&[op.required(1, "x1 x")?, op.required(2, "x2 y")?])?;
        Ok(sides[0].where_else(&op.tensor(0, "condition")?, &sides[1])?.into())
    }),
    ("var std reducevariance reducestd logsumexp reducelogsumexp norm", spread),
    ("argmax argmin", arg_extreme),
    ("cumsum cumprod", cumulative),
];

fn row<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|(names, _)| is_among(name, names)).map(|(_, entry)| *entry)
}

pub(super) fn is_binary(name: &str) -> bool {
    row(BINARY, name).is_some()
}

pub(super) fn find(name: &str) -> Option<Function> {
    let is_listed = row(UNARY, name).is_some()
        || is_binary(name)
        || row(COMPARISONS, name).is_some()
        || row(REDUCTIONS, name).is_some();
    if is_listed { Some(listed) } else { row(OTHERS, name) }
}

pub(super) fn floats(x: &Symbol) -> Result<Symbol> {
    if x.dtype.is_float() { Ok(x.clone()) } else { x.cast(DType::F32) }
}

fn listed(op: &Operation<'_>) -> Result<Outputs> {
    if let Some(function) = row(UNARY, &op.name) {
        let x = op.input()?;
        if op.int(BY_NAME, "decimals", 0)? != 0 {
            return Err(op.invalid("decimals", "zero"));
        }
        let x = match function {
            UnaryFunction::Not => x.cast(DType::Bool)?,
            UnaryFunction::Abs | UnaryFunction::Neg | UnaryFunction::Sign | UnaryFunction::Square => x,
            _ => floats(&x)?,
        };
        return Ok(x.unary(function)?.into());
    }
    if let Some(function) = row(REDUCTIONS, &op.name) {
        let x = op.tensor(0, "x input_tensor")?;
        let x = match function {
            ReduceFunction::Any | ReduceFunction::All => x.cast(DType::Bool)?,
            ReduceFunction::Mean if op.is_keras3() => floats(&x)?,
            ReduceFunction::Sum | ReduceFunction::Product if x.dtype == DType::Bool => x.cast(DType::I32)?,
            _ => x,
        };
        return Ok(x.reduce(function, &op.axes(1, &x)?, op.flag(2, "keepdims keep_dims", false)?)?.into());
    }
    let [left, right] = op.pair()?;
    if op.is("biasadd") && op.text(2, "data_format", "")?.starts_with("nc") {
        return Ok(left.add(&right.along(&[1], left.rank())?)?.into());
    }
    Ok(match (row(BINARY, &op.name), row(COMPARISONS, &op.name)) {
        (Some(BinaryFunction::Div), _) => floats(&left)?.div(&floats(&right)?)?,
        (Some(function), _) if op.name.starts_with("logical") => {
            left.cast(DType::Bool)?.binary(function, &right.cast(DType::Bool)?)?
        }
        (Some(function), _) => left.binary(function, &right)?,
        (None, comparison) => left.compare(comparison.unwrap_or(Comparison::Equal), &right)?,
    }
    .into())
}

/// Reductions that are made of simpler ones.
fn spread(op: &Operation<'_>) -> Result<Outputs> {
    let x = floats(&op.tensor(0, "x input_tensor tensor")?)?;
    let axes = op.axes(if op.is("norm") { 2 } else { 1 }, &x)?;
    let keep = op.flag(BY_NAME, "keepdims keep_dims", false)?;
    let variance = || {
        x.binary(BinaryFunction::SquaredDifference, &x.reduce(ReduceFunction::Mean, &axes, true)?)?.reduce(
            ReduceFunction::Mean,
            &axes,
            keep,
        )
    };
    Ok(match op.name.as_str() {
        "var" | "reducevariance" => variance()?,
        "std" | "reducestd" => variance()?.unary(UnaryFunction::Sqrt)?,
        "norm" => match op.plain(1, "ord")?.map(|order| (order.as_f64(), order.as_str())) {
            None | Some((_, Some("euclidean" | "fro"))) => {
                x.unary(UnaryFunction::Square)?.reduce(ReduceFunction::Sum, &axes, keep)?.unary(UnaryFunction::Sqrt)?
            }
            Some((Some(2.0), _)) if axes.len() == 1 => {
                x.unary(UnaryFunction::Square)?.reduce(ReduceFunction::Sum, &axes, keep)?.unary(UnaryFunction::Sqrt)?
            }
            Some((Some(1.0), _)) if axes.len() == 1 => {
                x.unary(UnaryFunction::Abs)?.reduce(ReduceFunction::Sum, &axes, keep)?
            }
            Some(_) => return Err(op.invalid("ord", "1 or 2, along one axis")),
        },
        _ => {
            let shifted = x.sub(&x.reduce(ReduceFunction::Max, &axes, true)?)?;
            shifted
                .unary(UnaryFunction::Exp)?
                .reduce(ReduceFunction::Sum, &axes, keep)?
                .unary(UnaryFunction::Log)?
                .add(&x.reduce(ReduceFunction::Max, &axes, keep)?)?
        }
    }
    .into())
}

/// The input and its one axis. With none named, TensorFlow takes the first, and Keras 3 flattens.
fn along_one_axis(op: &Operation<'_>) -> Result<(Symbol, usize)> {
    let x = op.input()?;
    let x = if op.is_keras3() && op.get(1, "axis").is_none() { x.reshape(&[-1])? } else { x };
    Ok((x.clone(), x.axis(op.int(1, "axis dimension", 0)?)?))
}

fn arg_extreme(op: &Operation<'_>) -> Result<Outputs> {
    let (x, axis) = along_one_axis(op)?;
    let dtype = op.dtype(BY_NAME, "output_type", if op.is_keras3() { DType::I32 } else { DType::I64 })?;

    let found = x.apply_as(dtype, ArgExtreme { largest: op.is("argmax") }, &[&x.builder().int(axis as i64)?])?;
    Ok(if op.flag(BY_NAME, "keepdims", false)? { found.expand(axis)? } else { found }.into())
}

fn cumulative(op: &Operation<'_>) -> Result<Outputs> {
    let (x, axis) = along_one_axis(op)?;
    let x = x.cast(op.dtype(BY_NAME, "dtype", x.dtype)?)?;
    let exclusive = op.flag(2, "exclusive", false)?;
    let reverse = op.flag(3, "reverse", false)?;
    let cumulative = Cumulative {
        function: if op.is("cumsum") { ReduceFunction::Sum } else { ReduceFunction::Product },
        exclusive,
        reverse,
    };
    Ok(x.apply(cumulative, &[&x.builder().int(axis as i64)?])?.into())
}
