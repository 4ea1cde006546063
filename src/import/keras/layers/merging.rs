//! Layers that make one tensor of several.

use crate::error::{Result, ensure};
use crate::import::builder::Symbol;
use crate::import::keras::call::{Call, Outputs};
use crate::import::keras::literals::promote;
use crate::ops::binary::BinaryFunction;
use crate::ops::reduce::ReduceFunction;
use crate::tensor::DType;

const MASKS: &str = "the merging of masks";

pub(super) fn any_along(mask: &Symbol, axes: &[usize]) -> Result<Symbol> {
    if axes.is_empty() { Ok(mask.clone()) } else { mask.reduce(ReduceFunction::Any, axes, false) }
}

fn fold(items: &[Symbol], function: BinaryFunction) -> Result<Symbol> {
    items[1..].iter().try_fold(items[0].clone(), |result, item| result.binary(function, item))
}

fn inputs(call: &Call<'_>) -> Result<Vec<Symbol>> {
    let mut inputs = call.masked_inputs()?;
    ensure!(!inputs.is_empty(), InvalidModel, "it is called with no input");
    promote(&mut inputs)?;
    Ok(inputs)
}

pub(crate) fn elementwise(call: &Call<'_>) -> Result<Outputs> {
    let mut inputs = inputs(call)?;
    let function = match call.class() {
        "Subtract" => BinaryFunction::Sub,
        "Multiply" => BinaryFunction::Mul,
        "Maximum" => BinaryFunction::Max,
        "Minimum" => BinaryFunction::Min,
        _ => BinaryFunction::Add,
    };
    ensure!(function != BinaryFunction::Sub || inputs.len() == 2, InvalidModel, "wants 2 inputs, got {}", inputs.len());
    let masks: Vec<Symbol> = inputs.iter().filter_map(|input| input.mask.clone()).collect();
    // Keras lines up the batch axes, and broadcasts the rest from the end.
    let rank = inputs.iter().map(Symbol::rank).max().unwrap_or(0);
    for input in inputs.iter_mut().filter(|input| (1..rank).contains(&input.rank())) {
        *input = (input.rank()..rank).try_fold(input.clone(), |input, _| input.expand(1))?;
    }
    let is_keras3 = !masks.is_empty() && call.follows_keras3(MASKS);
    let mask = match masks.len() {
        0 => None,
        _ if !is_keras3 => Some(fold(&masks, BinaryFunction::And)?),
        count => (count == inputs.len()).then(|| fold(&masks, BinaryFunction::Or)).transpose()?,
    };
    let output = match function {
        BinaryFunction::Mul if is_keras3 => product_of_unmasked(&inputs, mask.as_ref())?,
        BinaryFunction::Max | BinaryFunction::Min if is_keras3 => extreme_of_unmasked(&inputs, function)?,
        _ if call.class() == "Average" => fold(&inputs, function)?.cast(DType::F32)?.div(inputs.len())?,
        _ => fold(&inputs, function)?,
    };
    Ok(output.with_mask(mask).into())
}

/// `x` where it is not masked, and `other` where it is.
fn unmasked_or(x: &Symbol, mask: Option<&Symbol>, other: &Symbol) -> Result<Symbol> {
    mask.map_or(Ok(x.clone()), |mask| x.where_else(&mask.expand(mask.rank())?, other))
}

fn product_of_unmasked(inputs: &[Symbol], mask: Option<&Symbol>) -> Result<Symbol> {
    let factors = inputs.iter().map(|input| unmasked_or(input, input.mask.as_ref(), &input.number(1.0)?));
    let product = fold(&factors.collect::<Result<Vec<_>>>()?, BinaryFunction::Mul)?;
    unmasked_or(&product, mask, &product.number(0.0)?)
}

fn extreme_of_unmasked(inputs: &[Symbol], function: BinaryFunction) -> Result<Symbol> {
    inputs[1..].iter().try_fold(inputs[0].clone(), |best, input| {
        let next = unmasked_or(input, input.mask.as_ref(), &best)?;
        let mask = best.mask.as_ref().zip(input.mask.as_ref()).map(|(left, right)| left.or(right)).transpose()?;
        Ok(unmasked_or(&best, best.mask.as_ref(), &next)?.binary(function, &next)?.with_mask(mask))
    })
}

pub(crate) fn concatenate(call: &Call<'_>) -> Result<Outputs> {
    let inputs = inputs(call)?;
    let axis = call.config.int("axis", -1)?;
    let output = Symbol::concat(&inputs, axis)?;
    if inputs.iter().all(|input| input.mask.is_none()) {
        return Ok(output.into());
    }
    let last = output.axis(-1)?;
    let whole_mask = |input: &Symbol| {
        let mask = input.mask.clone().map_or_else(|| call.builder.int(1)?.cast(DType::Bool), Ok)?;
        mask.extended_to(input.rank())?.broadcast_to(&input.measure()?)
    };
    let masks = Symbol::concat(&inputs.iter().map(whole_mask).collect::<Result<Vec<_>>>()?, axis)?;
    let is_any = output.axis(axis)? == last && call.follows_keras3(MASKS);
    let mask = masks.reduce(if is_any { ReduceFunction::Any } else { ReduceFunction::All }, &[last], false)?;
    Ok(output.with_mask(Some(mask)).into())
}

pub(crate) fn dot(call: &Call<'_>) -> Result<Outputs> {
    let inputs = inputs(call)?;
    let axes = call.config.ints("axes")?.unwrap_or_default();
    ensure!(inputs.len() == 2, InvalidModel, "wants 2 inputs, got {}", inputs.len());
    ensure!(matches!(axes.len(), 1 | 2), InvalidModel, "wants one axis or two, got {axes:?}");
    // Each side becomes `[batch, the other axes as one, the axis]`.
    let mut sizes = vec![inputs[0].size(inputs[0].axis(0)?)?];
    let mut matrices = Vec::new();
    for (input, &axis) in inputs.iter().zip(axes.iter().cycle()) {
        let axis = input.axis(axis)?;
        let last = input.rank() - 1;
        ensure!(axis > 0, InvalidModel, "cannot multiply along the batch axis");
        let mut input = input.cast(DType::F32)?;
        if call.config.flag("normalize", false)? {
            let least_square = if call.follows_tfjs("the normalising in Dot") { 1e-7 } else { 1e-12 };
            input = input.unit_length(&[axis], least_square)?;
        }
        let moved = input.move_axis(axis, last)?;
        sizes.extend_from_slice(&moved.sizes()?[1..last]);
        matrices.push(moved.merge(1..last)?);
    }
    if sizes.len() == 1 {
        sizes.push(call.builder.int(1)?);
    }
    let product = matrices[0].matmul(&matrices[1], false, true)?;
    Ok(product.reshape_to(&product.vector(&sizes)?)?.into())
}
