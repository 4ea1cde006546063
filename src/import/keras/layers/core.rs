//! Dense layers, embeddings, masking, and the layers that change nothing.

use crate::error::{Result, bail, ensure, err};
use crate::import::keras::builder::{Dim, Symbol, fixed};
use crate::import::keras::config;
use crate::import::keras::lower::{Call, Outputs};
use crate::import::keras::operations::einsum::{self, Equation};
use crate::ops::compare::Comparison;
use crate::ops::reduce::ReduceFunction;
use crate::ops::unary::UnaryFunction;
use crate::tensor::DType;

pub(crate) fn identity(call: &Call<'_>) -> Result<Outputs> {
    call.config.ignore_all();
    call.first_argument().cloned()
}

pub(crate) fn training_only(call: &Call<'_>) -> Result<Outputs> {
    call.expect_inference()?;
    identity(call)
}

/// A Lambda is listed so that it can be looked up. One with a stand-in is a custom layer, and never comes here.
pub(crate) fn lambda(_: &Call<'_>) -> Result<Outputs> {
    bail!(Unsupported, "it holds Python code, which Serin never runs: register a stand-in under the layer's name")
}

pub(crate) fn dense(call: &Call<'_>) -> Result<Outputs> {
    let input = call.floats()?;
    let kernel = call.weight("kernel", &[input.depth()?, Some(call.config.size("units")?)])?;
    Ok(call.finish(&input.dense(&kernel)?)?.into())
}

pub(crate) fn einsum_dense(call: &Call<'_>) -> Result<Outputs> {
    let input = call.floats()?;
    let text = call.config.text("equation", "")?;
    let equation = Equation::parse(text, &[Some(input.rank()), None])?;
    let declared = call.config.shape("output_shape")?.unwrap_or_default();
    // The declared shape leaves out the batch, and whatever an ellipsis stands for.
    let named: Vec<char> = equation.output.iter().copied().filter(char::is_ascii).collect();
    let named = &named[named.len().saturating_sub(declared.len())..];
    let size = |label: &char| -> Dim {
        let of_input = equation.inputs[0].iter().position(|other| other == label).map(|axis| input.shape[axis]);
        let skipped = declared.len() - named.len();
        of_input.unwrap_or_else(|| declared[skipped + named.iter().position(|other| other == label)?])
    };
    let kernel = call.weight("kernel", &equation.inputs[1].iter().map(size).collect::<Vec<_>>())?;
    let mut output = einsum::apply(&equation, &[input.clone(), kernel])?;
    let bias_axes = call.config.text("bias_axes", "")?;
    if let Some(first) = equation.output.iter().position(|&label| bias_axes.contains(label)) {
        let bias_size = |label: &char| if bias_axes.contains(*label) { size(label) } else { Some(1) };
        output =
            output.add(&call.weight("bias", &equation.output[first..].iter().map(bias_size).collect::<Vec<_>>())?)?;
    }
    Ok(call.activate("activation", "linear", &output)?.into())
}

pub(crate) fn embedding(call: &Call<'_>) -> Result<Outputs> {
    let (config, input) = (&call.config, call.input()?);
    let (count, width) = (config.size("input_dim")?, config.size("output_dim")?);
    let table = call.weight("embeddings", &fixed(&[count, width]))?;
    let is_tied = config.flag("tie_weights", true)?;
    let reverse_table =
        if is_tied { table.transpose(&[1, 0])? } else { call.weight("reverse_embeddings", &fixed(&[width, count]))? };
    let (mask_zero, cap) = (config.flag("mask_zero", false)?, config.optional_float("logit_soft_cap")?);
    config.ignore("reverse_dtype");
    if call.flag(1, "reverse")? {
        let logits = input.cast(DType::F32)?.dense(&reverse_table)?;
        return Ok(cap.map_or(Ok(logits.clone()), |cap| logits.div(cap)?.unary(UnaryFunction::Tanh)?.mul(cap))?.into());
    }
    let mask = mask_zero.then(|| input.compare(Comparison::NotEqual, 0)).transpose()?;
    Ok(table.gather(&as_indices(&input)?, 0)?.with_mask(mask).into())
}

pub(crate) fn as_indices(input: &Symbol) -> Result<Symbol> {
    input.cast(if input.dtype == DType::I64 { DType::I64 } else { DType::I32 })
}

pub(crate) fn masking(call: &Call<'_>) -> Result<Outputs> {
    let input = call.floats()?;
    let (last, value) = (input.axis(-1)?, call.config.float("mask_value", 0.0)?);
    let mask = input.compare(Comparison::NotEqual, value)?.reduce(ReduceFunction::Any, &[last], false)?;
    Ok(input.where_else(&mask.expand(last)?, 0)?.with_mask(Some(mask)).into())
}

/// ConvNeXt's, from `keras.applications`.
pub(crate) fn layer_scale(call: &Call<'_>) -> Result<Outputs> {
    call.config.ignore("init_values");
    Ok(call.floats()?.mul(&call.weight("gamma", &[Some(call.config.size("projection_dim")?)])?)?.into())
}

/// InceptionResNetV2's, from `keras.applications`.
pub(crate) fn scaled_residual(call: &Call<'_>) -> Result<Outputs> {
    let inputs = call.inputs()?;
    ensure!(inputs.len() == 2, InvalidModel, "wants 2 inputs, got {}", inputs.len());
    let scale = config::number(call.config.required("scale")?)
        .ok_or_else(|| err!(InvalidModel, "its scale is not a number"))?;
    Ok(inputs[0].add(&inputs[1].mul(scale as f32)?)?.into())
}
