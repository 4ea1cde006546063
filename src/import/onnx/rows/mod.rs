//! One row for each ONNX operator, by family.

mod attention;
mod control;
mod convolution;
mod elementwise;
mod image;
mod indexing;
mod losses;
mod microsoft;
mod normalization;
mod padding;
mod pooling;
mod products;
mod quantization;
mod recurrent;
mod reductions;
mod sequences;
mod shapes;
mod signal;
mod sources;
mod window;

use super::node::{Lowered, NodeReader};
use crate::error::{ensure, err};
use crate::import::builder::Term;

pub(super) const STANDARD: &str = "ai.onnx";
pub(super) const MICROSOFT: &str = "com.microsoft";
/// Before this, broadcasting was another thing.
pub(super) const OLDEST_OPSET: i64 = 7;

/// An operator's name, and how to lower it. An `Unsupported` error leaves the model loadable, with the node missing.
pub(super) type Row = (&'static str, for<'a> fn(&NodeReader<'a>) -> Lowered<'a>);

/// Each family's domain, title and rows.
pub(super) const FAMILIES: &[(&str, &str, &[Row])] = &[
    (STANDARD, "Elementwise", elementwise::ROWS),
    (STANDARD, "Reductions and sorting", reductions::ROWS),
    (STANDARD, "Shapes", shapes::ROWS),
    (STANDARD, "Indexing", indexing::ROWS),
    (STANDARD, "Padding", padding::ROWS),
    (STANDARD, "Constants and random numbers", sources::ROWS),
    (STANDARD, "Products", products::ROWS),
    (STANDARD, "Convolutions", convolution::ROWS),
    (STANDARD, "Pools", pooling::ROWS),
    (STANDARD, "Norms and softmax", normalization::ROWS),
    (STANDARD, "Attention", attention::ROWS),
    (STANDARD, "Recurrent layers", recurrent::ROWS),
    (STANDARD, "Quantisation", quantization::ROWS),
    (STANDARD, "Images", image::ROWS),
    (STANDARD, "Signals", signal::ROWS),
    (STANDARD, "Losses", losses::ROWS),
    (STANDARD, "Control flow", control::ROWS),
    (STANDARD, "Sequences and optional values", sequences::ROWS),
    (MICROSOFT, "Attention", microsoft::attention::ROWS),
    (MICROSOFT, "Fused layers", microsoft::fused::ROWS),
    (MICROSOFT, "Quantised layers", microsoft::quantized::ROWS),
    (MICROSOFT, "Weights in blocks", microsoft::narrow::ROWS),
];

/// The standard's domain is usually left empty.
pub(super) fn domain_name(domain: &str) -> &str {
    if domain.is_empty() { STANDARD } else { domain }
}

/// What reports call an operator, and what an app registers its own under.
pub(super) fn qualified_name(domain: &str, operator: &str) -> String {
    if domain_name(domain) == STANDARD { operator.to_owned() } else { format!("{domain}.{operator}") }
}

pub(super) fn lower<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let domain = domain_name(&node.def.domain);
    let mut rows = FAMILIES.iter().filter(|family| family.0 == domain).flat_map(|family| family.2);
    let row = rows.find(|(name, _)| *name == node.def.operator);
    let (_, lower) = row.ok_or_else(|| err!(Unsupported, "Serin lacks this operator"))?;
    // `Not` has never had a second version.
    let is_known = domain != STANDARD || node.opset >= OLDEST_OPSET || node.def.operator == "Not";
    ensure!(is_known, Unsupported, "convert the model to a newer opset, with `onnx.version_converter`");
    lower(node)
}

fn one(output: Term<'_>) -> Lowered<'_> {
    Ok(vec![output])
}
