//! Attention, and what goes with it. It is written out in the form that the optimiser makes one kernel of.

use super::control::Body;
use super::normalization::softmax;
use super::{Row, one};
use crate::error::{Result, ensure, err};
use crate::import::builder::{Term, position, sizes};
use crate::import::onnx::node::{Lowered, NodeReader};
use crate::ops::compare::Comparison::{Equal, GreaterEqual, Less, LessEqual};
use crate::ops::matmul::MatMul;
use crate::ops::movement::{Pad, Transpose};
use crate::ops::reduce::ReduceFunction::Max;
use crate::ops::unary::UnaryFunction::{Exp, Rsqrt, Tanh};
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("Attention", attention),
    ("LinearAttention", linear_attention),
    ("RotaryEmbedding", |node| {
        let [x, cosines, sines] = node.first()?;
        let turns =
            [cosines, sines].map(|table| node.optional(3).map_or(table, |positions| table.gather(positions, 0)));
        one(rotary_embedding(node, x, turns))
    }),
];

/// `[batch, heads, positions, depth]`, from that or from `[batch, positions, heads * depth]`.
pub(super) fn into_heads(x: Term<'_>, heads: i64) -> Term<'_> {
    let sizes = x.by_shape(move |shape| match *shape {
        [batch, positions, width] if heads > 0 => Ok(vec![batch, positions, heads, width / heads]),
        [_, _, _, _] => Ok(shape.to_vec()),
        _ => Err(err!(ShapeMismatch, "cannot find the heads in shape {shape:?}")),
    });
    split_into_heads(x, sizes)
}

/// [`into_heads`], by way of these four `sizes`.
pub(super) fn split_into_heads<'a>(x: Term<'a>, sizes: Term<'a>) -> Term<'a> {
    x.reshape(sizes).apply(Transpose, &[head_order(x)]).of_rank(Some(4))
}

/// The inverse of [`into_heads`], to the layout of `like`.
pub(super) fn from_heads<'a>(x: Term<'a>, like: Term<'a>) -> Term<'a> {
    let turned = x.apply(Transpose, &[head_order(like)]);
    let sizes = x.sheet.derive([turned.shape(), like.shape()], |[shape, like]| {
        let [batch, positions, heads, depth] = sizes(shape)?;
        Ok(if like.len() == 3 { vec![batch, positions, heads * depth] } else { shape.to_vec() })
    });
    turned.reshape(sizes).of_rank(like.rank())
}

fn head_order(like: Term<'_>) -> Term<'_> {
    like.by_shape(|shape| Ok(if shape.len() == 3 { vec![0, 2, 1, 3] } else { vec![0, 1, 2, 3] }))
}

/// Queries, keys and values in heads. Several heads of queries may share each of the others.
pub(super) struct Heads<'a> {
    pub queries: Term<'a>,
    pub keys: Term<'a>,
    pub values: Term<'a>,
}

/// The result of attention, and the scores at each stage.
pub(super) struct Attended<'a> {
    pub result: Term<'a>,
    /// Scaled, capped, masked, and as weights.
    pub stages: [Term<'a>; 4],
}

impl<'a> Heads<'a> {
    /// A `scale` or a `cap` of zero is the usual one, or none. The `mask` is added to the scores.
    pub fn attend(&self, scale: f64, cap: f64, mask: Option<Term<'a>>) -> Attended<'a> {
        let Self { queries, keys, values } = *self;
        let grouped = |x: Term<'a>| {
            x.reshape(x.sheet.derive([x.shape(), keys.shape()], |[shape, keys]| {
                let [batch, heads, rows, columns] = sizes(shape)?;
                let groups = keys[position(1, keys)?].max(1);
                Ok(vec![batch, groups, heads / groups, rows, columns])
            }))
        };
        let products = grouped(queries).apply(MatMul::new(false, true), &[keys.expand(2)]).merge_axes(1);
        let scaled = match scale {
            0.0 => products * queries.size(3).cast(queries.dtype()).unary(Rsqrt),
            _ => products * scale,
        };
        let capped = if cap > 0.0 { (scaled / cap).unary(Tanh) * cap } else { scaled };
        let masked = capped.plus(mask);
        let weights = softmax(masked, false);
        Attended {
            result: grouped(weights).matmul(values.expand(2)).merge_axes(1),
            stages: [scaled, capped, masked, weights],
        }
    }

    /// How far each key lies after each query, the first of which is at `offset`.
    pub fn distances(&self, offset: Term<'a>) -> Term<'a> {
        self.keys.size(2).range() - (self.queries.size(2).range().expand(1) + offset)
    }
}

/// A mask to add, from one that says which keys count.
pub(super) fn additive(counts: Term<'_>, hidden: f64) -> Term<'_> {
    counts.select(counts.sheet.number(0.0, DType::F32), counts.sheet.number(hidden, DType::F32))
}

/// One number for each entry of the batch, ready to broadcast against the scores.
pub(super) fn for_each_entry(numbers: Term<'_>) -> Term<'_> {
    numbers.cast(DType::I64).reshape_to(&[-1, 1, 1, 1])
}

/// A row with nothing to attend to gives zeros.
pub(super) fn unless_all_hidden<'a>(x: Term<'a>, mask: Option<Term<'a>>) -> Term<'a> {
    let is_all_hidden = mask.map(|mask| mask.reduce(Max, x.sheet.int(-1)).is(Equal, f64::NEG_INFINITY));
    is_all_hidden.map_or(x, |is_all_hidden| is_all_hidden.select(x.number(0.0), x))
}

fn attention<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    const MASK: usize = 3;
    const PAST_KEYS: usize = 4;
    const PAST_VALUES: usize = 5;
    const LENGTHS: usize = 6;
    let [queries, keys, values] = node.first()?;
    ensure!(queries.dtype() == DType::F32, Unsupported, "Serin lacks this operator for {}", queries.dtype());
    let with_past = |new: Term<'a>, past: usize| {
        let new = into_heads(new, node.int("kv_num_heads", 0));
        node.optional(past).map_or(new, |past| past.concat(&[new], 2))
    };
    let heads = Heads {
        queries: into_heads(queries, node.int("q_num_heads", 0)),
        keys: with_past(keys, PAST_KEYS),
        values: with_past(values, PAST_VALUES),
    };

    let lengths = node.optional(LENGTHS).map(for_each_entry);
    let offset = match (node.optional(PAST_KEYS), lengths) {
        (Some(past), _) => past.size(2),
        (None, Some(lengths)) => lengths - heads.queries.size(2),
        (None, None) => node.sheet.int(0),
    };
    let distances = heads.distances(offset);
    let reach = |name: &str| Some(node.int(name, -1) as f64).filter(|&reach| reach >= 0.0);
    let conditions = [
        node.flag("is_causal").then(|| distances.is(LessEqual, 0.0)),
        reach("left_window_size").map(|reach| distances.is(GreaterEqual, -reach)),
        reach("right_window_size").map(|reach| distances.is(LessEqual, reach)),
        lengths.map(|lengths| heads.keys.size(2).range().compare(Less, lengths)),
    ];
    let given = node.optional(MASK).map(|mask| widened_mask(mask, heads.keys));
    let masks = conditions.into_iter().flatten().map(|counts| additive(counts, f64::NEG_INFINITY));
    let mask = masks.chain(given).reduce(|all, mask| all + mask);

    let Attended { result, mut stages } = heads.attend(node.float("scale", 0.0), node.float("softcap", 0.0), mask);
    stages[3] = unless_all_hidden(stages[3], mask);
    let stage = node.int("qk_matmul_output_mode", 0);
    ensure!((0..stages.len() as i64).contains(&stage), InvalidModel, "'qk_matmul_output_mode' cannot be {stage}");
    Ok(vec![from_heads(unless_all_hidden(result, mask), queries), heads.keys, heads.values, stages[stage as usize]])
}

/// A mask to add, which also hides any keys past its end.
fn widened_mask<'a>(mask: Term<'a>, keys: Term<'a>) -> Term<'a> {
    let mask = if mask.dtype() == DType::Bool { additive(mask, f64::NEG_INFINITY) } else { mask.cast(DType::F32) };
    let margins = mask.sheet.derive([mask.shape(), keys.size(2)], |[shape, keys]| {
        let missing = sizes::<1>(keys)?[0] - shape[position(-1, shape)?];
        Ok([vec![0; 2 * shape.len() - 1], vec![missing.max(0)]].concat())
    });
    mask.apply(Pad, &[margins, mask.number(f64::NEG_INFINITY)])
}

/// The `turns` are the cosines and the sines, each `[batch, positions, pairs]`.
pub(super) fn rotary_embedding<'a>(node: &NodeReader<'a>, x: Term<'a>, turns: [Term<'a>; 2]) -> Term<'a> {
    // The tables tell this too.
    node.get("rotary_embedding_dim");
    from_heads(rotated(into_heads(x, node.int("num_heads", 0)), turns, node.flag("interleaved")), x)
}

/// Turns the first pairs of each head. A pair's two lie side by side if they `interleave`, or else in two halves.
pub(super) fn rotated<'a>(heads: Term<'a>, turns: [Term<'a>; 2], interleave: bool) -> Term<'a> {
    let [cosines, sines] = turns.map(|table| table.expand(-3));
    let sheet = heads.sheet;
    let width = cosines.size(-1) * 2.0;
    let turned = heads.between(3, sheet.int(0), width);
    let (pairs, axis) = match interleave {
        true => (turned.reshaped(in_pairs), 4),
        false => (turned.split_axis(3, 2), 3),
    };
    let [first, second] = [0, 1].map(|index| pairs.gather(sheet.int(index), axis));
    let results = [first * cosines - second * sines, first * sines + second * cosines].map(|half| half.expand(axis));
    results[0].concat(&results[1..], axis).merge_axes(3).concat(&[heads.between(3, width, sheet.int(i64::MAX))], 3)
}

fn in_pairs(shape: &[i64]) -> Result<Vec<i64>> {
    let [batch, heads, positions, depth] = sizes(shape)?;
    Ok(vec![batch, heads, positions, depth / 2, 2])
}

/// A loop over the positions, which carries a matrix of keys by values for each head.
fn linear_attention<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let rules =
        [("gated_delta", [true; 2]), ("linear", [false; 2]), ("gated", [true, false]), ("delta", [false, true])];
    let [is_gated, is_delta] = node.choice("update_rule", &rules)?;
    let key_heads = node.count("kv_num_heads", None)?;
    let state_heads = if node.flag("v_num_heads") { node.count("v_num_heads", None)? } else { key_heads };
    let query_heads = node.count("q_num_heads", None)?;
    let [queries, keys, values] = node.first()?;
    let by_heads = |x: Term<'a>, heads: i64| x.move_axis(1, 0).split_axis(2, heads);
    let shared = node.sheet.int(state_heads).range() / (state_heads / key_heads).max(1) as f64;
    let [queries, keys] = [queries, keys].map(|x| by_heads(x, key_heads).gather(shared, 2));
    // Each is `[positions, batch, heads, rows, depth]`.
    let queries = queries.split_axis(3, query_heads / key_heads);
    let keys = keys.expand(3);
    let values = by_heads(values, state_heads).expand(3);
    let state = node.optional(3).unwrap_or_else(|| {
        let sizes = values.size(1).concat(&[values.size(2), keys.size(4), values.size(4)], 0);
        values.number(0.0).fill(sizes)
    });
    let decays = if is_gated { Some(by_heads(node.input(4)?, state_heads).unary(Exp).expand(4)) } else { None };
    let rates = if is_delta { Some(node.input(5)?.move_axis(1, 0).expand(3).expand(4)) } else { None };

    let body = Body::new(node);
    let round = body.start(keys.size(0), None, &[state]);
    let now = |sequence: Term<'a>| body.capture(sequence).gather(round.index, 0);
    let key = now(keys);
    let decayed = decays.map_or(round.carried[0], |decays| round.carried[0] * now(decays));
    let written = rates.map_or_else(|| now(values), |rates| now(rates) * (now(values) - key.matmul(decayed)));
    let next = decayed + key.transpose(&[0, 1, 3, 2]) * written;
    let results = [next, now(queries).matmul(next), next];
    let results = body.repeat(&round, round.condition, &results[..2 + usize::from(node.has_output(2))])?;

    let read = results[1].merge_axes(2).merge_axes(2).move_axis(0, 1);
    let output = match node.float("scale", 0.0) {
        0.0 => read * keys.size(4).cast(DType::F32).unary(Rsqrt),
        scale => read * scale,
    };
    Ok([output, results[0]].into_iter().chain(results.get(2).map(|states| states.move_axis(0, 1))).collect())
}
