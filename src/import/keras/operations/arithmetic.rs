//! Elementwise functions and reductions.

use super::{Function, NAMED, Operation};
use crate::error::Result;
use crate::import::keras::builder::Symbol;
use crate::import::keras::config::is_among;
use crate::import::keras::lower::Outputs;
use crate::ops::arg_extreme::ArgExtreme;
use crate::ops::binary::BinaryFunction as B;
use crate::ops::compare::Comparison as C;
use crate::ops::cumulative::Cumulative;
use crate::ops::reduce::ReduceFunction as R;
use crate::ops::unary::UnaryFunction as U;
use crate::tensor::DType;

#[rustfmt::skip]
const UNARY: &[(&str, U)] = &[
    ("abs absolute", U::Abs), ("neg negative", U::Neg), ("sign", U::Sign), ("square", U::Square), ("floor", U::Floor),
    ("ceil", U::Ceil), ("round rint", U::Round), ("logicalnot", U::Not), ("sqrt", U::Sqrt), ("rsqrt", U::Rsqrt),
    ("reciprocal", U::Reciprocal), ("exp", U::Exp), ("expm1", U::Expm1), ("log", U::Log), ("log1p", U::Log1p),
    ("sin", U::Sin), ("cos", U::Cos), ("tan", U::Tan), ("asin arcsin", U::Asin), ("acos arccos", U::Acos),
    ("atan arctan", U::Atan), ("sinh", U::Sinh), ("cosh", U::Cosh), ("asinh arcsinh", U::Asinh),
    ("acosh arccosh", U::Acosh), ("atanh arctanh", U::Atanh), ("erf", U::Erf), ("erfc", U::Erfc), ("isnan", U::IsNan),
    ("isinf", U::IsInf), ("isfinite", U::IsFinite),
];

#[rustfmt::skip]
const BINARY: &[(&str, B)] = &[
    ("add biasadd", B::Add), ("sub subtract", B::Sub), ("mul multiply scalarmul", B::Mul),
    ("divide truediv truedivide realdiv", B::Div), ("dividenonan divnonan", B::DivNoNan),
    ("multiplynonan mulnonan", B::MulNoNan), ("floordiv floordivide", B::FloorDiv), ("mod floormod", B::FloorMod),
    ("pow power", B::Pow), ("maximum", B::Max), ("minimum", B::Min), ("squareddifference", B::SquaredDifference),
    ("atan2 arctan2", B::Atan2), ("logicaland", B::And), ("logicalor", B::Or), ("logicalxor", B::Xor),
    ("bitwiseand", B::And), ("bitwiseor", B::Or), ("bitwisexor", B::Xor),
];

#[rustfmt::skip]
const COMPARISONS: &[(&str, C)] = &[
    ("equal eq", C::Equal), ("notequal ne", C::NotEqual), ("less", C::Less), ("lessequal", C::LessEqual),
    ("greater", C::Greater), ("greaterequal", C::GreaterEqual),
];

#[rustfmt::skip]
const REDUCTIONS: &[(&str, R)] = &[
    ("sum reducesum", R::Sum), ("mean average reducemean", R::Mean), ("max amax reducemax", R::Max),
    ("min amin reducemin", R::Min), ("prod reduceprod", R::Product), ("any reduceany", R::Any), ("all reduceall", R::All),
];

const OTHERS: &[(&str, Function)] = &[
    ("cast", |op| Ok(op.input()?.cast(op.dtype(1, "dtype DstT", DType::F32)?)?.into())),
    ("log2", |op| Ok(floats(&op.input()?)?.unary(U::Log)?.div(std::f32::consts::LN_2)?.into())),
    ("log10", |op| Ok(floats(&op.input()?)?.unary(U::Log)?.div(std::f32::consts::LN_10)?.into())),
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
        if op.int(NAMED, "decimals", 0)? != 0 {
            return Err(op.invalid("decimals", "zero"));
        }
        let x = match function {
            U::Not => x.cast(DType::Bool)?,
            U::Abs | U::Neg | U::Sign | U::Square => x,
            _ => floats(&x)?,
        };
        return Ok(x.unary(function)?.into());
    }
    if let Some(function) = row(REDUCTIONS, &op.name) {
        let x = op.tensor(0, "x input_tensor")?;
        let x = match function {
            R::Any | R::All => x.cast(DType::Bool)?,
            R::Mean if op.is_keras3() => floats(&x)?,
            R::Sum | R::Product if x.dtype == DType::Bool => x.cast(DType::I32)?,
            _ => x,
        };
        return Ok(x.reduce(function, &op.axes(1, &x)?, op.flag(2, "keepdims keep_dims", false)?)?.into());
    }
    let [left, right] = op.pair()?;
    if op.is("biasadd") && op.text(2, "data_format", "")?.starts_with("nc") {
        return Ok(left.add(&right.along(&[1], left.rank())?)?.into());
    }
    Ok(match (row(BINARY, &op.name), row(COMPARISONS, &op.name)) {
        (Some(B::Div), _) => floats(&left)?.div(&floats(&right)?)?,
        (Some(function), _) if op.name.starts_with("logical") => {
            left.cast(DType::Bool)?.binary(function, &right.cast(DType::Bool)?)?
        }
        (Some(function), _) => left.binary(function, &right)?,
        (None, comparison) => left.compare(comparison.unwrap_or(C::Equal), &right)?,
    }
    .into())
}

/// Reductions that are made of simpler ones.
fn spread(op: &Operation<'_>) -> Result<Outputs> {
    let x = floats(&op.tensor(0, "x input_tensor tensor")?)?;
    let (axes, keep) = (op.axes(if op.is("norm") { 2 } else { 1 }, &x)?, op.flag(NAMED, "keepdims keep_dims", false)?);
    let variance = || x.binary(B::SquaredDifference, &x.reduce(R::Mean, &axes, true)?)?.reduce(R::Mean, &axes, keep);
    Ok(match op.name.as_str() {
        "var" | "reducevariance" => variance()?,
        "std" | "reducestd" => variance()?.unary(U::Sqrt)?,
        "norm" => match op.plain(1, "ord")?.map(|order| (order.as_f64(), order.as_str())) {
            None | Some((_, Some("euclidean" | "fro"))) => {
                x.unary(U::Square)?.reduce(R::Sum, &axes, keep)?.unary(U::Sqrt)?
            }
            Some((Some(2.0), _)) if axes.len() == 1 => {
                x.unary(U::Square)?.reduce(R::Sum, &axes, keep)?.unary(U::Sqrt)?
            }
            Some((Some(1.0), _)) if axes.len() == 1 => x.unary(U::Abs)?.reduce(R::Sum, &axes, keep)?,
            Some(_) => return Err(op.invalid("ord", "1 or 2, along one axis")),
        },
        _ => {
            let shifted = x.sub(&x.reduce(R::Max, &axes, true)?)?;
            shifted.unary(U::Exp)?.reduce(R::Sum, &axes, keep)?.unary(U::Log)?.add(&x.reduce(R::Max, &axes, keep)?)?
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
    let dtype = op.dtype(NAMED, "output_type", if op.is_keras3() { DType::I32 } else { DType::I64 })?;
    let shape = [&x.shape[..axis], &x.shape[axis + 1..]].concat();
    let found = x.apply(ArgExtreme { largest: op.is("argmax") }, &[&x.builder().int(axis as i64)?], dtype, shape)?;
    Ok(if op.flag(NAMED, "keepdims", false)? { found.expand(axis)? } else { found }.into())
}

fn cumulative(op: &Operation<'_>) -> Result<Outputs> {
    let (x, axis) = along_one_axis(op)?;
    let x = x.cast(op.dtype(NAMED, "dtype", x.dtype)?)?;
    let (exclusive, reverse) = (op.flag(2, "exclusive", false)?, op.flag(3, "reverse", false)?);
    let cumulative = Cumulative { function: if op.is("cumsum") { R::Sum } else { R::Product }, exclusive, reverse };
    Ok(x.apply(cumulative, &[&x.builder().int(axis as i64)?], x.dtype, x.shape.clone())?.into())
}
