//! Attention layers.

use super::activation::{MASKED_SCORE, zero_masked};
use super::int8::Kernel;
use crate::error::{Result, ensure, err};
use crate::import::builder::{Dim, Symbol, fixed};
use crate::import::keras::call::{Call, Outputs};
use crate::import::keras::tree::Tree;
use crate::ops::compare::Comparison;
use crate::ops::reduce::ReduceFunction;
use crate::ops::unary::UnaryFunction;
use crate::tensor::DType;

/// The positions of the arguments of `Attention.call`.
mod single_head_argument {
    pub const RETURN_SCORES: usize = 3;
    pub const USE_CAUSAL_MASK: usize = 4;
}

/// The positions of the arguments of `MultiHeadAttention.call`.
mod multi_head_argument {
    pub const QUERY: usize = 0;
    pub const VALUE: usize = 1;
    pub const KEY: usize = 2;
    /// The masks of those three follow from here, in the same order.
    pub const FIRST_MASK: usize = 3;
    pub const ATTENTION_MASK: usize = 6;
    pub const RETURN_SCORES: usize = 7;
    pub const USE_CAUSAL_MASK: usize = 9;
}

/// `[queries, keys]`: how far each key lies before each query, along `axis` of both.
fn distances(query: &Symbol, value: &Symbol, axis: usize) -> Result<Symbol> {
    query.size(axis)?.range()?.expand(1)?.sub(&value.size(axis)?.range()?)
}

fn all_of(masks: Vec<Symbol>) -> Result<Option<Symbol>> {
    let mut masks = masks.iter().map(|mask| mask.cast(DType::Bool));
    masks.next().map(|first| masks.try_fold(first?, |all, mask| all.and(&mask?))).transpose()
}

/// A mask of keys as one of `[queries, keys]`.
fn for_each_query(mask: &Symbol) -> Result<Symbol> {
    mask.expand(mask.axis(-1)?)
}

fn with_scores(output: Symbol, scores: Symbol, returns_scores: bool) -> Outputs {
    if returns_scores { Tree::list_of(vec![output, scores]) } else { output.into() }
}

pub(crate) fn single_head(call: &Call<'_>) -> Result<Outputs> {
    let inputs = call.masked_inputs()?.iter().map(|input| input.cast(DType::F32)).collect::<Result<Vec<_>>>()?;
    ensure!(matches!(inputs.len(), 2 | 3), InvalidModel, "wants [query, value] or [query, value, key]");
    let query = &inputs[0];
    let value = &inputs[1];
    let key = &inputs[inputs.len() - 1];
    ensure!(inputs.iter().all(|input| input.rank() == query.rank()), ShapeMismatch, "its inputs differ in rank");
    let config = &call.config;
    let steps = query.axis(-2)?;
    let is_additive = call.class() == "AdditiveAttention";
    let scale_shape = if is_additive { vec![value.depth()?] } else { Vec::new() };
    let scale = config.flag("use_scale", is_additive)?.then(|| call.weight("scale", &scale_shape)).transpose()?;
    let scaled = |x: Symbol| scale.as_ref().map_or(Ok(x.clone()), |scale| x.mul(scale));
    let pairs = || query.expand(steps + 1)?.add(&key.expand(steps)?);
    let total = |x: Symbol| x.reduce(ReduceFunction::Sum, &[steps + 2], false);
    let mut scores = match config.text("score_mode", "dot")? {
        _ if is_additive => total(scaled(pairs()?.unary(UnaryFunction::Tanh)?)?)?,
        "dot" => scaled(query.matmul(key, false, true)?)?,
        "concat" => {
            total(scaled(pairs()?)?.unary(UnaryFunction::Tanh)?)?.mul(&call.weight("concat_score_weight", &[])?)?
        }
        _ => return Err(config.unsupported("score_mode")),
    };
    let mut masks = value.mask.iter().map(for_each_query).collect::<Result<Vec<_>>>()?;
    if config.flag("causal", false)? | call.flag(single_head_argument::USE_CAUSAL_MASK, "use_causal_mask")? {
        masks.push(distances(query, value, steps)?.compare(Comparison::GreaterEqual, 0)?);
    }
    scores = match all_of(masks)? {
        None => scores.softmax(&[steps + 1], false)?,
        Some(mask) => {
            let weights = scores.where_else(&mask, MASKED_SCORE)?.softmax(&[steps + 1], false)?;
            if value.mask.is_some() { zero_masked(call, &weights, &mask)? } else { weights }
        }
    };
    let mut output = scores.matmul(value, false, false)?;
    if let Some(mask) = &query.mask {
        output = output.where_else(&mask.expand(mask.rank())?, 0)?.with_mask(Some(mask.clone()));
    }
    Ok(with_scores(output, scores, call.flag(single_head_argument::RETURN_SCORES, "return_attention_scores")?))
}

/// One of the layer's inner dense layers, from the last `bound` dimensions of `input` to dimensions of `sizes`.
fn project(call: &Call<'_>, part: &str, input: &Symbol, bound: usize, sizes: &[Dim]) -> Result<Symbol> {
    let first = input.axis(-(bound as i64))?;
    let shape = [&input.shape[first..], sizes].concat();
    let divisors_shape = [&fixed(&vec![1; first]), sizes].concat();
    let bias = || call.config.flag("use_bias", true)?.then(|| call.weight_of(part, "bias", sizes)).transpose();
    let (kernel, bias) = Kernel::declare(call, part, "kernel", &shape, &divisors_shape, bias)?;
    let matrix = kernel.values.merge(bound..shape.len())?.merge(0..bound)?;
    let mut output = kernel.arranged(matrix).dense(&input.merge(first..input.rank())?)?;
    if let Some(bias) = bias {
        output = output.add(&bias.reshape(&[-1])?)?;
    }
    if sizes.len() == 1 { Ok(output) } else { output.replace_axes(first..first + 1, &kernel.values.sizes()?[bound..]) }
}

pub(crate) fn multi_head(call: &Call<'_>) -> Result<Outputs> {
    let config = &call.config;
    let tensor = |position, name, mask_name| {
        let Some(input) = call.optional_tensor(position, name)? else { return Ok(None) };
        // A release that removes masks pays no heed to the query's mask in the config.
        let is_heeded = position != multi_head_argument::QUERY || !call.model.removes_masks(call.spec);
        let mask = call
            .optional_tensor(multi_head_argument::FIRST_MASK + position, mask_name)?
            .filter(|_| is_heeded)
            .or(input.mask.clone());
        Ok(Some(input.cast(DType::F32)?.with_mask(mask)))
    };
    let missing = || err!(InvalidModel, "wants a query and a value");
    let query = tensor(multi_head_argument::QUERY, "query", "query_mask")?.ok_or_else(missing)?;
    let value = tensor(multi_head_argument::VALUE, "value", "value_mask")?.ok_or_else(missing)?;
    let key = tensor(multi_head_argument::KEY, "key", "key_mask")?.unwrap_or(value.clone());
    let rank = query.rank();
    ensure!(
        rank >= 3 && value.rank() == rank && key.rank() == rank,
        ShapeMismatch,
        "cannot attend from {query} to {value}"
    );

    let is_grouped = call.class() == "GroupedQueryAttention";
    let heads = config.size(if is_grouped { "num_query_heads" } else { "num_heads" })?;
    let shared_heads = if is_grouped { config.size("num_key_value_heads")? } else { heads };
    let key_size = config.size(if is_grouped { "head_dim" } else { "key_dim" })?;
    let value_size = config.optional_size("value_dim")?.unwrap_or(key_size);
    let queries = project(call, "/query_dense", &query, 1, &fixed(&[heads, key_size]))?;
    let keys = project(call, "/key_dense", &key, 1, &fixed(&[shared_heads, key_size]))?;
    let gate =
        config.flag("use_gate", false)?.then(|| project(call, "/gate_dense", &query, 1, &fixed(&[heads, value_size])));
    let values = project(call, "/value_dense", &value, 1, &fixed(&[shared_heads, value_size]))?;

    // Each operand becomes `[other axes..., head, attended axes as one, size]`.
    let attended = config.ints("attention_axes")?.map_or(Ok((1..rank - 1).collect()), |axes| query.axes(&axes))?;
    ensure!(
        !attended.is_empty() && attended.iter().all(|&axis| axis < rank - 1),
        InvalidModel,
        "cannot attend along {attended:?}"
    );
    let order: Vec<usize> =
        (0..rank).filter(|axis| !attended.contains(axis)).chain(attended.clone()).chain([rank]).collect();
    let first = rank - attended.len();
    let queries = queries.mul(1.0 / (key_size as f32).sqrt())?.transpose(&order)?;
    let [keys, values] = [keys, values].map(|x| x.repeat(rank - 1, heads / shared_heads)?.transpose(&order));
    let keys = keys?;
    let spread = |x: &Symbol, axis: usize, like: &Symbol| match attended.len() {
        1 => Ok(x.clone()),
        _ => x.replace_axes(axis..axis + 1, &like.sizes()?[first..rank]),
    };
    let unmerged = |x: &Symbol| spread(&spread(x, first + 1, &keys)?, first, &queries);
    let mut scores = queries.merge(first..rank)?.matmul(&keys.merge(first..rank)?, false, true)?;

    let returns_scores = call.flag(multi_head_argument::RETURN_SCORES, "return_attention_scores")?;
    config.ignore("softmax_robust_masking");
    let mask = attention_mask(call, &query, &value, &key)?.map(|mask| {
        let head_axis = mask.rank().saturating_sub(2 * attended.len());
        let mask = (mask.rank()..rank + attended.len()).try_fold(mask.clone(), |mask, _| mask.expand(head_axis))?;
        match attended.len() {
            1 => Ok(mask),
            count => mask.broadcast_to(&unmerged(&scores)?.measure()?)?.merge(rank..rank + count)?.merge(first..rank),
        }
    });
    if let Some(mask) = mask.transpose()? {
        scores = scores.where_else(&mask, MASKED_SCORE)?.softmax(&[first + 1], false)?;
        // Otherwise Keras 3 takes a fused path, which weighs a wholly masked row evenly, as Keras 2 does.
        if returns_scores || rank != 3 || config.float("dropout", 0.0)? > 0.0 {
            scores = zero_masked(call, &scores, &mask)?;
        }
    } else {
        scores = scores.softmax(&[first + 1], false)?;
    }

    let back: Vec<usize> = (0..=rank).filter_map(|axis| order.iter().position(|&moved| moved == axis)).collect();
    let mut output =
        spread(&scores.matmul(&values?.merge(first..rank)?, false, false)?, first, &queries)?.transpose(&back)?;
    if let Some(gate) = gate {
        output = output.mul(&gate?.unary(UnaryFunction::Sigmoid)?)?;
    }
    let sizes = config.shape("output_shape")?.unwrap_or(vec![query.depth()?]);
    let output = project(call, "/output_dense", &output, 2, &sizes)?.with_mask(query.mask.clone());
    Ok(with_scores(output, unmerged(&scores)?, returns_scores))
}

fn attention_mask(call: &Call<'_>, query: &Symbol, value: &Symbol, key: &Symbol) -> Result<Option<Symbol>> {
    let mut masks = [&value.mask, &key.mask].into_iter().flatten().map(for_each_query).collect::<Result<Vec<_>>>()?;
    masks.extend(query.mask.as_ref().map(|mask| mask.expand(mask.rank())).transpose()?);
    masks.extend(call.optional_tensor(multi_head_argument::ATTENTION_MASK, "attention_mask")?);
    if call.flag(multi_head_argument::USE_CAUSAL_MASK, "use_causal_mask")? {
        masks.push(distances(query, value, 1)?.compare(Comparison::GreaterEqual, 0)?.expand(0)?);
    }
    if let Some(window) = call.config.optional_size("sliding_window")? {
        masks
            .push(distances(query, value, 1)?.unary(UnaryFunction::Abs)?.compare(Comparison::Less, window)?.expand(0)?);
    }
    all_of(masks)
}
