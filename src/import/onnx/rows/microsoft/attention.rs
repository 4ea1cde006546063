//! Attention with its projections, its cache or its rotations.

use crate::error::{Result, ensure, err};
use crate::import::builder::{Term, sizes};
use crate::import::onnx::node::{Lowered, NodeReader};
use crate::import::onnx::rows::attention::{
    Heads, additive, for_each_entry, from_heads, into_heads, rotated, split_into_heads,
};
use crate::import::onnx::rows::quantization::integer_product;
use crate::import::onnx::rows::{Row, one};
use crate::kernels::combine::Combine;
use crate::ops::binary::BinaryFunction::And;
use crate::ops::compare::Comparison::{Greater, Less, LessEqual};
use crate::ops::fully_connected::WeightOrder;
use crate::ops::movement::{Pad, ScatterNd};
use crate::tensor::{DType, MAX_ELEMENTS};

pub(in crate::import::onnx) const ROWS: &[Row] = &[
    ("Attention", |node| {
        let [x, weights] = node.first()?;
        let all = x.dense(weights, WeightOrder::Transposed, node.optional(2));
        projected(node, all, [3, 4, 5].map(|index| node.optional(index)))
    }),
    ("GroupQueryAttention", grouped),
    ("MultiHeadAttention", multi_head),
    ("QAttention", |node| {
        let [x, weights, bias, scale, weight_scales] = node.first()?;
        let sums = integer_product(node, [x, weights], [node.optional(6), node.optional(7)])?;
        let all = sums.cast(DType::F32) * (scale * weight_scales) + bias;
        projected(node, all, [node.optional(5), node.optional(8), None])
    }),
    ("RotaryEmbedding", rotary_embedding),
];

/// What the node adds to its scores. The first query is at `offset` among the keys.
fn mask<'a>(
    node: &NodeReader<'a>,
    heads: &Heads<'a>,
    padding: Option<Term<'a>>,
    bias: Option<Term<'a>>,
    offset: Term<'a>,
) -> Option<Term<'a>> {
    let hidden = node.float("mask_filter_value", -10_000.0);
    let padding = padding.map(|padding| additive(unpadded(padding, heads), hidden));
    let causal =
        node.flag("unidirectional").then(|| additive(heads.distances(offset).is(LessEqual, 0.0), f32::MIN.into()));
    [padding, causal, bias].into_iter().flatten().reduce(|all, mask| all + mask)
}

/// Which keys count, from the length of each entry, or from a flag for each key, or for each query and key.
fn unpadded<'a>(padding: Term<'a>, heads: &Heads<'a>) -> Term<'a> {
    let shaped = padding.sheet.derive([padding.shape(), heads.queries.shape()], |[shape, queries]| match *shape {
        [batch] if queries.first() == Some(&batch) => Ok(vec![batch, 1, 1, 1]),
        [batch, keys] => Ok(vec![batch, 1, 1, keys]),
        [batch, queries, keys] => Ok(vec![batch, 1, queries, keys]),
        _ => Err(err!(Unsupported, "Serin lacks masks of shape {shape:?}")),
    });
    // A length must be past the key's position, and a flag past zero.
    let has_lengths = padding.by_shape(|shape| Ok(vec![i64::from(shape.len() == 1)]));
    padding.cast(DType::I64).reshape(shaped).compare(Greater, heads.keys.size(2).range() * has_lengths)
}

/// Self-attention, from `all` the queries, keys and values side by side.
fn projected<'a>(node: &NodeReader<'a>, all: Term<'a>, [padding, past, bias]: [Option<Term<'a>>; 3]) -> Lowered<'a> {
    node.assume("do_rotary", 0)?;
    node.assume("past_present_share_buffer", 0)?;
    let count = node.count("num_heads", None)?;
    let parts = match node.ints("qkv_hidden_sizes")?[..] {
        [] => all.split(-1, 3),
        ref widths => {
            let [queries, keys, _] = sizes(widths)?.map(|width| width.clamp(0, MAX_ELEMENTS as i64));
            vec![
                all.part(-1, 0, queries),
                all.part(-1, queries, queries + keys),
                all.part(-1, queries + keys, i64::MAX),
            ]
        }
    };
    let with_past = |index: usize| {
        let new = into_heads(parts[1 + index], count);
        past.map_or(new, |past| past.row(index as i64).concat(&[new], 2))
    };
    let heads = Heads { queries: into_heads(parts[0], count), keys: with_past(0), values: with_past(1) };
    let offset = past.map_or_else(|| node.sheet.int(0), |past| past.size(3));
    let mask = mask(node, &heads, padding, bias, offset);
    let result = from_heads(heads.attend(node.float("scale", 0.0), 0.0, mask).result, all);
    Ok(vec![result, heads.keys.expand(0).concat(&[heads.values.expand(0)], 0)])
}

fn multi_head<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    ensure!(node.optional(2).is_some(), Unsupported, "Serin lacks this operator with packed keys and values");
    let [queries, keys, values] = node.first()?;
    let count = node.count("num_heads", None)?;
    let width = queries.size(2);
    let bounds = [node.sheet.int(0), width, width * 2.0, node.sheet.int(i64::MAX)];
    let biased = |index: usize, x: Term<'a>| {
        let bias = node.optional(3).map(|all| {
            // Keys and values that come in heads have had their bias already.
            let is_due = x.by_shape(|shape| Ok(vec![i64::from(shape.len() == 3)])).cast(DType::F32);
            (all.between(0, bounds[index], bounds[index + 1]) * is_due).reshape_to(&[count, 1, -1])
        });
        into_heads(x, count).plus(bias)
    };
    let with_past = |new: Term<'a>, past: usize| node.optional(past).map_or(new, |past| past.concat(&[new], 2));
    let heads = Heads {
        queries: biased(0, queries),
        keys: with_past(biased(1, keys), 6),
        values: with_past(biased(2, values), 7),
    };
    let offset = node.optional(6).map_or_else(|| node.sheet.int(0), |past| past.size(2));
    let mask = mask(node, &heads, node.optional(4), node.optional(5), offset);
    let result = from_heads(heads.attend(node.float("scale", 0.0), 0.0, mask).result, queries);
    Ok(vec![result, heads.keys, heads.values])
}

/// A language model's attention. Each entry of the batch has its own length, and writes its keys at its own place.
fn grouped<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    const LAST_POSITIONS: usize = 5;
    const TOTAL_LENGTH: usize = 6;
    const POSITIONS: usize = 9;
    const BIAS: usize = 10;
    for (name, value) in [("causal", 1), ("qk_output", 0), ("sliding_window_cache", 0)] {
        node.assume(name, value)?;
    }
    ensure!(node.int("smooth_softmax", 0) <= 0, Unsupported, "Serin lacks a smooth softmax");
    let x = node.input(0)?;
    let [mut queries, mut keys, values] = unpacked(node)?;
    let count = queries.size(2);
    let lengths = node.input(LAST_POSITIONS)?.cast(DType::I64).reshape_to(&[-1, 1]) + 1.0;
    let total = node.input(TOTAL_LENGTH)?.cast(DType::I64).scalar();
    // A first prompt starts at zero, even where it is padded.
    let starts = (lengths - count) * count.compare(Less, total).cast(DType::I64);
    let positions = starts + count.range();
    let interleave = node.flag("rotary_interleaved");
    if node.flag("do_rotary") {
        ensure!(node.optional(POSITIONS).is_none(), Unsupported, "Serin lacks this operator with given positions");
        let turns = [node.input(7)?, node.input(8)?].map(|table| table.gather(positions, 0));
        [queries, keys] = [queries, keys].map(|x| rotated(x, turns, interleave));
    }
    let heads = Heads {
        queries,
        keys: cached(node.optional(3), keys, positions, total),
        values: cached(node.optional(4), values, positions, total),
    };

    let distances = heads.distances(for_each_entry(starts));
    let mut counts = distances.is(LessEqual, 0.0);
    if let reach @ 0.. = node.int("local_window_size", -1) {
        counts = counts.binary(And, distances.is(Greater, -(reach as f64)));
    }
    let mask = additive(counts, f64::NEG_INFINITY).plus(node.optional(BIAS));
    let result = heads.attend(node.float("scale", 0.0), node.float("softcap", 0.0), Some(mask)).result;
    Ok(vec![from_heads(result, x), heads.keys, heads.values])
}

/// The queries, keys and values in heads, from three inputs or from one.
fn unpacked<'a>(node: &NodeReader<'a>) -> Result<[Term<'a>; 3]> {
    let own = node.count("num_heads", None)?;
    let shared = node.count("kv_num_heads", None)?;
    let x = node.input(0)?;
    if let Some((keys, values)) = node.optional(1).zip(node.optional(2)) {
        return Ok([into_heads(x, own), into_heads(keys, shared), into_heads(values, shared)]);
    }
    let all = into_heads(x, own + 2 * shared);
    Ok([all.part(1, 0, own), all.part(1, own, own + shared), all.part(1, own + shared, i64::MAX)])
}

/// The cache, grown to at least `total`, with the `new` heads at each entry's `positions`.
fn cached<'a>(past: Option<Term<'a>>, new: Term<'a>, positions: Term<'a>, total: Term<'a>) -> Term<'a> {
    let Some(past) = past else { return new };
    // A cache that has room for all stays as it is.
    let margins = new.sheet.derive([past.shape(), total], |[past, total]| {
        let [_, _, held, _] = sizes(past)?;
        Ok(vec![0, 0, 0, 0, 0, sizes::<1>(total)?[0].saturating_sub(held).max(0), 0, 0])
    });
    let rows = new.shape().part(0, 0, 3);
    let entries = new.size(0).range().reshape_to(&[-1, 1, 1]);
    let coordinates =
        [entries, new.size(1).range().expand(1), positions.expand(1)].map(|x| x.broadcast_to(rows).expand(3));
    let tuples = coordinates[0].concat(&coordinates[1..], 3);
    past.apply(Pad, &[margins]).apply(ScatterNd { combine: Combine::Replace }, &[tuples, new]).of_rank(Some(4))
}

fn rotary_embedding<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let [x, given, cosines, sines] = node.first()?;
    node.assume("is_packed_batching", 0)?;
    ensure!(node.float("scale", 1.0) == 1.0, Unsupported, "Serin lacks this operator with a scale");
    let count = node.int("num_heads", 0);
    // The tables tell this too.
    node.get("rotary_embedding_dim");
    let split = node.sheet.derive([x.shape(), cosines.shape()], move |[shape, table]| {
        let &[batch, positions, width] = shape else { return Ok(shape.to_vec()) };
        let count = if count > 0 { count } else { width / (2 * sizes::<2>(table)?[1]).max(1) };
        Ok(vec![batch, positions, count, width / count.max(1)])
    });
    let heads = split_into_heads(x, split);
    // One position is that of the first token.
    let counts_on = given.by_shape(|shape| Ok(vec![i64::from(shape.len() < 2)]));
    let positions = given + heads.size(2).range() * counts_on;
    let turns = [cosines, sines].map(|table| table.gather(positions, 0));
    one(from_heads(rotated(heads, turns, node.flag("interleaved")), x))
}
