//! Activations, products, normalisations and image functions.

use super::arithmetic::floats;

use super::operation::{Function, Operation};
use crate::error::{Result, ensure};
use crate::import::builder::Symbol;
use crate::import::keras::call::{BY_NAME, Outputs};
use crate::import::keras::layers::image::resize;
use crate::import::keras::layers::normalization::{affine, by_root_mean_square, standardize};
use crate::import::keras::tree::Tree;

use crate::ops::unary::UnaryFunction;
use crate::tensor::DType;

/// The activations that take no options, under the names that layers know them by.
const ACTIVATIONS: &str = "relu relu6 selu sigmoid hard_sigmoid log_sigmoid sparse_sigmoid silu swish hard_silu \
    hard_swish mish softplus softsign sparse_plus tanh hard_tanh tanh_shrink";

pub(super) const FUNCTIONS: &[(&str, Function)] = &[
    (
        "relu relu6 selu sigmoid hardsigmoid logsigmoid sparsesigmoid silu swish hardsilu hardswish mish softplus \
         softsign sparseplus tanh hardtanh tanhshrink",
        |op| {
            ensure!(op.float(BY_NAME, "beta", 1.0)? == 1.0, Unsupported, "a beta other than 1 is not supported");
            let name = ACTIVATIONS.split_ascii_whitespace().find(|name| name.replace('_', "") == op.name);
            Ok(op.call.named_activation(name.unwrap_or_default(), &floats(&op.input()?)?)?.into())
        },
    ),
    ("leakyrelu", |op| unary(op, UnaryFunction::LeakyRelu(op.float(1, "alpha negative_slope", 0.2)?))),
    ("elu", |op| unary(op, UnaryFunction::Elu(op.float(1, "alpha", 1.0)?))),
    ("gelu", |op| {
        unary(
            op,
            if op.flag(1, "approximate", op.is_keras3())? { UnaryFunction::GeluTanh } else { UnaryFunction::Gelu },
        )
    }),
    ("softmax logsoftmax", |op| {
        let x = floats(&op.input()?)?;
        Ok(x.softmax(&x.axes(&op.ints(1, "axis dim")?.unwrap_or(vec![-1]))?, op.is("logsoftmax"))?.into())
    }),
    ("l2normalize normalize", |op| {
        let x = floats(&op.input()?)?;
        ensure!(op.int(BY_NAME, "order", 2)? == 2, Unsupported, "an order other than 2 is not supported");
        let least =
            if op.is_keras3() { op.float(BY_NAME, "epsilon", 1e-7)?.powi(2) } else { op.float(2, "epsilon", 1e-12)? };
        Ok(x.unit_length(&op.axes(1, &x)?, least)?.into())
    }),
    ("layernorm layernormalization rmsnorm rmsnormalization", |op| {
        let x = floats(&op.input()?)?;
        let axes = x.axes(&op.ints(BY_NAME, "axis")?.unwrap_or(vec![-1]))?;
        let epsilon = op.float(BY_NAME, "epsilon", 1e-7)?;
        let weight =
            |position, names| op.get(position, names).map(|_| floats(&op.tensor(position, names)?)).transpose();
        let normalized = if op.name.starts_with("rms") {
            by_root_mean_square(&x, &axes, epsilon)?
        } else {
            standardize(&x, &axes, epsilon)?
        };
        Ok(affine(&normalized, [weight(1, "gamma scale")?, weight(2, "beta")?], &axes)?.into())
    }),
    ("matmul batchmatmul", matmul),
    ("einsum", |op| {
        // The equation is the first argument in TensorFlow, and an option in Keras 3.
        let skipped = usize::from(!op.is_keras3());
        let text =
            op.plain(if op.is_keras3() { BY_NAME } else { 0 }, "subscripts equation")?.and_then(|text| text.as_str());
        let operands: Vec<_> = (skipped..).map_while(|position| op.get(position, "")).collect();
        let text = text.ok_or_else(|| op.invalid("equation", "a string"))?;
        Ok(Symbol::einsum(text, &op.alike(&operands)?)?.into())
    }),
    ("topk", |op| {
        let x = op.input()?;
        let count = op.size(1, "k")?;
        op.get(2, "sorted");
        op.get(BY_NAME, "is_stable");
        let index_type = op.dtype(BY_NAME, "index_type", DType::I32)?;
        Ok(Tree::list_of(x.top_k(&x.builder().int(count as i64)?, index_type)?))
    }),
    ("resize", |op| {
        let x = op.tensor(0, "images")?;
        let sizes = op.shape(1, "size")?;
        op.get(BY_NAME, "fill_mode fill_value");
        ensure!(
            op.text(BY_NAME, "data_format", "channels_last")? == "channels_last",
            Unsupported,
            "the channels must be last"
        );
        let size = |axis| sizes.gather(&x.builder().int(axis)?, 0);
        let method = op.text(2, "method interpolation", "bilinear")?;
        Ok(resize(&x, [size(0)?, size(1)?], &method, op.flag(BY_NAME, "antialias", false)?)?.into())
    }),
    ("depthtospace", depth_to_space),
];

fn unary(op: &Operation<'_>, function: UnaryFunction) -> Result<Outputs> {
    Ok(floats(&op.input()?)?.unary(function)?.into())
}

fn matmul(op: &Operation<'_>) -> Result<Outputs> {
    let [left, right] = op.pair()?;
    let transpose_a = op.flag(BY_NAME, "transpose_a", false)? | op.flag(BY_NAME, "adjoint_a adj_x", false)?;
    let transpose_b = op.flag(BY_NAME, "transpose_b", false)? | op.flag(BY_NAME, "adjoint_b adj_y", false)?;
    // A vector is a matrix of one row on the left, and of one column on the right.
    let mut product = left.padded_to(2)?.matmul(&right.extended_to(2)?, transpose_a, transpose_b)?;
    if left.rank() == 1 {
        product = product.squeeze(product.rank() - 2)?;
    }
    Ok(if right.rank() == 1 { product.squeeze(product.axis(-1)?)? } else { product }.into())
}

fn depth_to_space(op: &Operation<'_>) -> Result<Outputs> {
    let x = op.input()?;
    let block = op.call.builder.int(op.size(1, "block_size")? as i64)?;
    ensure!(op.text(2, "data_format", "nhwc")? == "nhwc", Unsupported, "the channels must be last");
    let depth: Symbol = x.expect_rank(4)?.size(3)?.floor_div(&block)?.floor_div(&block)?;
    Ok(x.replace_axes(3..4, &[block.clone(), block, depth])?.move_axis(3, 2)?.merge(3..5)?.merge(1..3)?.into())
}
