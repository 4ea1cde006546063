//! Dense layers, embeddings, masking, and the layers that change nothing.

use super::int8::Kernel;
use crate::error::{Result, ensure, err};
use crate::import::builder::{Dim, Symbol, fixed};
use crate::import::keras::call::{Call, Outputs};
use crate::import::keras::config;
use crate::ops::compare::Comparison;
use crate::ops::einsum::{Equation, Label};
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

pub(crate) fn dense(call: &Call<'_>) -> Result<Outputs> {
    let input = call.floats()?;
    let units = Some(call.config.size("units")?);
    let bias = || call.config.flag("use_bias", true)?.then(|| call.weight("bias", &[units])).transpose();
    let (kernel, bias) = Kernel::declare(call, "", "kernel", &[input.depth()?, units], &[units], bias)?;
    finish(call, kernel.dense(&input)?, bias)
}

fn finish(call: &Call<'_>, product: Symbol, bias: Option<Symbol>) -> Result<Outputs> {
    let sum = bias.map_or(Ok(product.clone()), |bias| product.add(&bias))?;
    Ok(call.activate("activation", "linear", &sum)?.into())
}

pub(crate) fn einsum_dense(call: &Call<'_>) -> Result<Outputs> {
    let input = call.floats()?;
    let text = call.config.text("equation", "")?;
    let equation = Equation::parse(text, &[Some(input.rank()), None])?;
    let declared = call.config.shape("output_shape")?.unwrap_or_default();
    // The declared shape leaves out the batch, and whatever an ellipsis stands for.
    let letters: Vec<char> = equation.output.iter().filter_map(|label| label.letter()).collect();
    let size = |label: &Label| -> Dim {
        match equation.inputs[0].iter().position(|other| other == label) {
            Some(axis) => input.shape[axis],
            None => {
                let from_last = letters.iter().rev().position(|&letter| Label::Letter(letter) == *label)?;
                *declared.iter().nth_back(from_last)?
            }
        }
    };
    let shape_of = |labels: &[Label], has: &dyn Fn(&Label) -> bool| -> Vec<Dim> {
        labels.iter().map(|label| if has(label) { size(label) } else { Some(1) }).collect()
    };
    let bias_axes = call.config.text("bias_axes", "")?;
    let has_bias = |label: &Label| label.letter().is_some_and(|letter| bias_axes.contains(letter));
    let bias = || {
        let first = equation.output.iter().position(has_bias);
        first.map(|first| call.weight("bias", &shape_of(&equation.output[first..], &has_bias))).transpose()
    };
    let kernel_shape = shape_of(&equation.inputs[1], &|_| true);
    let divisors_shape = shape_of(&equation.output, &|label| equation.inputs[1].contains(label));
    let (kernel, bias) = Kernel::declare(call, "", "kernel", &kernel_shape, &divisors_shape, bias)?;
    let is_summed = |&axis: &usize| !equation.output.contains(&equation.inputs[0][axis]);
    let product = match DenseEquation::of(&equation) {
        Some(dense) => dense.apply(&input, &kernel)?,
        None => kernel.einsum(text, &input, &(0..input.rank()).filter(is_summed).collect::<Vec<_>>())?,
    };
    finish(call, product, bias)
}

/// An equation that only turns the input's last axes into new ones, as nearly all do. Imported as a dense layer, its
/// kernel is arranged once for all input shapes, and its bias and activation can fuse.
struct DenseEquation {
    /// How many of the input's axes stay, and how many are summed over.
    kept: usize,
    summed: usize,
    /// The kernel's axes: the summed ones, then the new ones.
    kernel_order: Vec<usize>,
}

impl DenseEquation {
    fn of(equation: &Equation) -> Option<Self> {
        let [input, kernel] = &equation.inputs[..] else { return None };
        let kept = input.iter().zip(&equation.output).take_while(|(given, made)| given == made).count();
        let summed = &input[kept..];
        let new = &equation.output[kept..];
        let position = |label: &Label| kernel.iter().position(|other| other == label);
        let kernel_order: Vec<usize> = summed.iter().chain(new).map(position).collect::<Option<_>>()?;
        let takes_each_axis_once =
            kernel_order.len() == kernel.len() && (0..kernel.len()).all(|axis| kernel_order.contains(&axis));
        let takes_diagonal = summed.iter().any(|label| input[..kept].contains(label));
        let is_dense = takes_each_axis_once && !takes_diagonal && !summed.is_empty() && !new.is_empty();
        is_dense.then_some(Self { kept, summed: summed.len(), kernel_order })
    }

    fn apply(&self, input: &Symbol, kernel: &Kernel) -> Result<Symbol> {
        let values = kernel.values.transpose(&self.kernel_order)?;
        let matrix = values.merge(self.summed..values.rank())?.merge(0..self.summed)?;
        let output = kernel.arranged(matrix).dense(&input.merge(self.kept..input.rank())?)?;
        let new_sizes = &values.sizes()?[self.summed..];
        if new_sizes.len() == 1 { Ok(output) } else { output.replace_axes(self.kept..self.kept + 1, new_sizes) }
    }
}

pub(crate) fn embedding(call: &Call<'_>) -> Result<Outputs> {
    let config = &call.config;
    let input = call.input()?;
    let count = config.size("input_dim")?;
    let width = config.size("output_dim")?;
    let declare = |name, shape: [usize; 2]| Kernel::declare(call, "", name, &fixed(&shape), &[Some(count)], || Ok(()));
    let (table, ()) = declare("embeddings", [count, width])?;
    let reverse_table = match config.flag("tie_weights", true)? {
        true => table.arranged(table.values.transpose(&[1, 0])?),
        false => declare("reverse_embeddings", [width, count])?.0,
    };
    let mask_zero = config.flag("mask_zero", false)?;
    let cap = config.optional_float("logit_soft_cap")?;
    config.ignore("reverse_dtype");
    if call.flag(1, "reverse")? {
        let logits = reverse_table.dense(&input.cast(DType::F32)?)?;
        return Ok(cap.map_or(Ok(logits.clone()), |cap| logits.div(cap)?.unary(UnaryFunction::Tanh)?.mul(cap))?.into());
    }
    let mask = mask_zero.then(|| input.compare(Comparison::NotEqual, 0)).transpose()?;
    Ok(table.rows(&as_indices(&input)?)?.with_mask(mask).into())
}

pub(crate) fn as_indices(input: &Symbol) -> Result<Symbol> {
    input.cast(if input.dtype == DType::I64 { DType::I64 } else { DType::I32 })
}

pub(crate) fn masking(call: &Call<'_>) -> Result<Outputs> {
    let input = call.floats()?;
    let last = input.axis(-1)?;
    let value = call.config.float("mask_value", 0.0)?;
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
