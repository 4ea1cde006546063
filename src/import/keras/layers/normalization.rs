//! Layers that shift and scale. They are plain arithmetic here; the optimiser folds and fuses it.

use crate::error::{Result, ensure};
use crate::import::builder::{Dim, Symbol};
use crate::import::keras::call::{Call, Outputs};

use crate::import::keras::dialect::{KERAS_EPSILON, Version};
use crate::import::keras::literals::literal;
use crate::ops::binary::BinaryFunction;
use crate::ops::reduce::ReduceFunction::Mean;
use crate::ops::unary::UnaryFunction::{Rsqrt, Sqrt, Square};
use crate::tensor::DType;

/// The input, the axes that the `axis` option names, and their sizes.
fn input_and_axes(call: &Call<'_>) -> Result<(Symbol, Vec<usize>, Vec<Dim>)> {
    let input = call.floats()?;
    let axes = input.axes(&call.config.ints("axis")?.unwrap_or(vec![-1]))?;
    let sizes = axes.iter().map(|&axis| input.shape[axis]).collect();
    Ok((input, axes, sizes))
}

/// The weights `gamma` and `beta`, where the layer has them.
fn scale_and_offset(call: &Call<'_>, shape: &[Dim]) -> Result<[Option<Symbol>; 2]> {
    let weight = |option, name| call.config.flag(option, true)?.then(|| call.weight(name, shape)).transpose();
    Ok([weight("scale", "gamma")?, weight("center", "beta")?])
}

pub(crate) fn affine(x: &Symbol, [scale, offset]: [Option<Symbol>; 2], axes: &[usize]) -> Result<Symbol> {
    let scaled = scale.map_or(Ok(x.clone()), |scale| x.mul(&scale.along(axes, x.rank())?))?;
    offset.map_or(Ok(scaled.clone()), |offset| scaled.add(&offset.along(axes, x.rank())?))
}

/// To zero mean and unit variance along `axes`.
pub(crate) fn standardize(x: &Symbol, axes: &[usize], epsilon: f32) -> Result<Symbol> {
    let mean = x.reduce(Mean, axes, true)?;
    let variance = x.binary(BinaryFunction::SquaredDifference, &mean)?.reduce(Mean, axes, true)?;
    x.sub(&mean)?.mul(&variance.add(epsilon)?.unary(Rsqrt)?)
}

pub(crate) fn batch(call: &Call<'_>) -> Result<Outputs> {
    if call.spec.is_trainable() {
        call.expect_inference()?;
    }
    let (input, axes, sizes) = input_and_axes(call)?;
    // Over several axes, the weights have the input's rank, and so need no spreading.
    let is_spread = axes.len() == 1;
    let full = |axis| if axes.contains(&axis) { input.shape[axis] } else { Some(1) };
    let shape = if is_spread { sizes } else { (0..input.rank()).map(full).collect() };
    let [gamma, beta] = scale_and_offset(call, &shape)?;
    let mean = call.statistic("moving_mean", &shape)?;
    let variance = call.statistic("moving_variance", &shape)?;
    if call.config.flag("renorm", false)? {
        ["moving_stddev", "renorm_mean", "renorm_stddev"]
            .into_iter()
            .try_for_each(|name| call.statistic(name, &shape).map(drop))?;
    }
    let scale = affine(&variance.add(call.config.float("epsilon", 1e-3)?)?.unary(Rsqrt)?, [gamma, None], &[])?;
    let offset = beta.map_or_else(|| scale.number(0.0), Ok)?.sub(&mean.mul(&scale)?)?;
    Ok(affine(&input, [Some(scale), Some(offset)], if is_spread { &axes } else { &[] })?.into())
}

pub(crate) fn layer(call: &Call<'_>) -> Result<Outputs> {
    let (input, axes, sizes) = input_and_axes(call)?;
    let epsilon = call.config.float("epsilon", 1e-3)?;
    if !call.config.flag("rms_scaling", false)? {
        return Ok(affine(&standardize(&input, &axes, epsilon)?, scale_and_offset(call, &sizes)?, &axes)?.into());
    }
    // Despite its name, the option divides by the standard deviation.
    call.config.ignore("scale center");
    let variance = input
        .binary(BinaryFunction::SquaredDifference, &input.reduce(Mean, &axes, true)?)?
        .reduce(Mean, &axes, true)?;
    Ok(affine(&input.mul(&variance.add(epsilon)?.unary(Rsqrt)?)?, [Some(call.weight("gamma", &sizes)?), None], &axes)?
        .into())
}

pub(crate) fn by_root_mean_square(x: &Symbol, axes: &[usize], epsilon: f32) -> Result<Symbol> {
    x.mul(&x.unary(Square)?.reduce(Mean, axes, true)?.add(epsilon)?.unary(Rsqrt)?)
}

pub(crate) fn root_mean_square(call: &Call<'_>) -> Result<Outputs> {
    let (input, axes, sizes) = input_and_axes(call)?;
    let normalized = by_root_mean_square(&input, &axes, call.config.float("epsilon", 1e-6)?)?;
    Ok(affine(&normalized, [Some(call.weight("scale", &sizes)?), None], &axes)?.into())
}

pub(crate) fn group(call: &Call<'_>) -> Result<Outputs> {
    let input = call.floats()?;
    ensure!(call.version() == Version::Keras3 || call.mask().is_none(), Unsupported, "a mask is not supported");
    let axis = input.axis(call.config.int("axis", -1)?)?;
    let groups = call.config.int("groups", 32)?;
    let divides = groups == -1 || (groups > 0 && input.shape[axis].is_none_or(|size| size as i64 % groups == 0));
    ensure!(divides && axis > 0, ShapeMismatch, "cannot divide axis {axis} of {input} into {groups} groups");
    let channels = input.size(axis)?;
    let groups = if groups == -1 { channels.clone() } else { call.builder.int(groups)? };
    let grouped = input.replace_axes(axis..axis + 1, &[groups.clone(), channels.floor_div(&groups)?])?;
    let within: Vec<usize> = (1..grouped.rank()).filter(|&other| other != axis).collect();
    let normalized =
        standardize(&grouped, &within, call.config.float("epsilon", 1e-3)?)?.reshape_to(&input.measure()?)?;
    Ok(affine(&normalized, scale_and_offset(call, &[input.shape[axis]])?, &[axis])?.into())
}

pub(crate) fn unit(call: &Call<'_>) -> Result<Outputs> {
    let (input, axes, _) = input_and_axes(call)?;
    // Keras 3 floors the length at 1e-12, and Keras 2 its square.
    let least_square = if call.version() == Version::Keras3 { 1e-24 } else { 1e-12 };
    Ok(input.unit_length(&axes, least_square)?.into())
}

/// The `Normalization` layer, whose mean and variance are either options or weights.
pub(crate) fn features(call: &Call<'_>) -> Result<Outputs> {
    let config = &call.config;
    let (input, mut axes, mut sizes) = input_and_axes(call)?;
    if config.has("axis") && config.get("axis").is_none() {
        axes = Vec::new();
        sizes = Vec::new();
    }
    let statistic = |name| {
        let Some(value) = config.get(name) else { return call.statistic(name, &sizes)?.along(&axes, input.rank()) };
        let given = literal(call.builder, value, Some(DType::F32))?.cast(DType::F32)?;
        match axes.len().checked_sub(given.rank()) {
            Some(skipped) => given.along(&axes[skipped..], input.rank()),
            None => Ok(given),
        }
    };
    let mean = statistic("mean")?;
    let deviation = statistic("variance")?.unary(Sqrt)?.max(KERAS_EPSILON)?;
    if config.get("mean").is_none() {
        call.statistic("count", &[])?;
    }
    Ok(if config.flag("invert", false)? {
        input.mul(&deviation)?.add(&mean)?
    } else {
        input.sub(&mean)?.div(&deviation)?
    }
    .into())
}

pub(crate) fn rescaling(call: &Call<'_>) -> Result<Outputs> {
    let number = |value| literal(call.builder, value, Some(DType::F32))?.cast(DType::F32);
    let offset = call.config.get("offset").filter(|offset| offset.as_f64() != Some(0.0)).map(number).transpose()?;
    Ok(affine(&call.floats()?, [Some(number(call.config.required("scale")?)?), offset], &[])?.into())
}
