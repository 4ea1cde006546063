//! Matrix products.

use std::sync::Arc;

use super::{Row, one};
use crate::error::{ensure, err};
use crate::import::builder::Term;
use crate::import::onnx::node::{Lowered, NodeReader};
use crate::ops::einsum::Einsum;
use crate::ops::fully_connected::WeightOrder;
use crate::ops::reduce::ReduceFunction;
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("Einsum", einsum),
    ("Gemm", |node| one(gemm(node, node.first()?, node.optional(2)))),
    ("MatMul", |node| one(matmul(node.input(0)?, node.input(1)?))),
];

/// NumPy's product, in which a vector counts as a row on the left, and as a column on the right.
pub(super) fn matmul<'a>(left: Term<'a>, right: Term<'a>) -> Term<'a> {
    if left.dtype() == DType::F32 && right.rank() == Some(2) {
        return left.dense(right, WeightOrder::Transposed, None);
    }
    with_matrices(left, right, &|left, right| match left.dtype() {
        DType::F32 => left.matmul(right),
        // The kernels have neither doubles nor wide integers.
        _ => (left.expand(-1) * right.expand(-3)).reduce_away(ReduceFunction::Sum, left.sheet.int(-2)),
    })
}

/// Calls `multiply` on the two as matrices, and takes from its result the axes that this has added.
pub(super) fn with_matrices<'a>(
    left: Term<'a>,
    right: Term<'a>,
    multiply: &dyn Fn(Term<'a>, Term<'a>) -> Term<'a>,
) -> Term<'a> {
    if let Some((left_rank @ 2.., right_rank @ 2..)) = left.rank().zip(right.rank()) {
        return multiply(left, right).of_rank(Some(left_rank.max(right_rank)));
    }
    let rows = left.reshaped(|shape| Ok(if let &[depth] = shape { vec![1, depth] } else { shape.to_vec() }));
    let columns = right.reshaped(|shape| Ok(if let &[depth] = shape { vec![depth, 1] } else { shape.to_vec() }));
    let product = multiply(rows, columns);
    product.reshape(left.sheet.derive([product.shape(), left.shape(), right.shape()], |[product, left, right]| {
        let is_added = |from_end: usize| (from_end == 2 && left.len() == 1) || (from_end == 1 && right.len() == 1);
        Ok((0..product.len()).filter(|axis| !is_added(product.len() - axis)).map(|axis| product[axis]).collect())
    }))
}

pub(super) fn gemm<'a>(node: &NodeReader<'a>, [left, right]: [Term<'a>; 2], added: Option<Term<'a>>) -> Term<'a> {
    let left = if node.flag("transA") { left.transpose(&[1, 0]) } else { left };
    let alpha = node.float("alpha", 1.0);
    let beta = node.float("beta", 1.0);
    let added = added.filter(|_| beta != 0.0).map(|added| added.scaled(beta));
    let is_transposed = node.flag("transB");
    if left.dtype() != DType::F32 {
        let product = matmul(left, if is_transposed { right.transpose(&[1, 0]) } else { right });
        return product.scaled(alpha).plus(added);
    }
    let order = if is_transposed { WeightOrder::Plain } else { WeightOrder::Transposed };
    let channels = right.stored_shape().and_then(|shape| shape.get(usize::from(!is_transposed)).copied());
    let is_bias = |added: &Term<'_>| added.stored_shape().is_some_and(|shape| shape[..] == *channels.as_slice());
    match added.filter(|added| alpha == 1.0 && channels.is_some() && is_bias(added)) {
        Some(bias) => left.dense(right, order, Some(bias)),
        None => left.dense(right, order, None).scaled(alpha).plus(added),
    }
    .of_rank(Some(2))
}

fn einsum<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let equation = str::from_utf8(&node.require("equation")?.text);
    let equation = equation.map_err(|_| err!(InvalidModel, "the equation is no text"))?.replace(' ', "");
    let dtype = node.input(0)?.dtype();
    let multiplies = node.def.inputs.len() > 1;
    ensure!(!multiplies || dtype == DType::F32, Unsupported, "Serin lacks this operator for {dtype}");
    Ok(node.sheet.emit(Arc::new(Einsum { equation }), &node.rest(0)?, &[dtype]))
}
