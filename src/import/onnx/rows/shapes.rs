//! Operators that measure, reshape, reorder, join or cut whole tensors.

use std::sync::Arc;

use super::{Row, one};
use crate::error::{Result, ensure, err};
use crate::import::builder::{position, sizes};
use crate::import::onnx::node::{Lowered, NodeReader};
use crate::ops::movement::{BroadcastArgs, Measure, SplitV, Squeeze, Tile};
use crate::tensor::{DType, MAX_RANK};

pub(super) const ROWS: &[Row] = &[
    ("Concat", |node| one(node.input(0)?.concat(&node.rest(1)?, node.require("axis")?.int))),
    ("DepthToSpace", depth_to_space),
    ("Dropout", dropout),
    ("Expand", |node| {
        let [x, sizes] = node.first()?;
        one(x.broadcast_to(x.shape().apply(BroadcastArgs, &[sizes])))
    }),
    ("Flatten", flatten),
    ("Identity", |node| one(node.input(0)?)),
    ("Reshape", reshape),
    ("Shape", shape),
    ("Size", |node| one(node.input(0)?.apply_as(DType::I64, Measure::Size, &[]))),
    ("Slice", |node| {
        let lists = [("starts", 1), ("ends", 2), ("axes", 3), ("steps", 4)];
        one(node.input(0)?.slice(lists.map(|(name, index)| node.list(name, index))))
    }),
    ("SpaceToDepth", space_to_depth),
    ("Split", split),
    ("Squeeze", squeeze),
    ("Tile", |node| one(node.input(0)?.apply(Tile, &[node.input(1)?]).of_rank(node.input(0)?.rank()))),
    ("Transpose", |node| {
        let x = node.input(0)?;
        let order = node.ints("perm")?;
        let reverse = |order: &mut Vec<i64>| {
            order.reverse();
            Ok(())
        };
        one(if order.is_empty() { x.reordered(reverse) } else { x.transpose(&order) })
    }),
    ("Unsqueeze", unsqueeze),
];

fn dropout<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let x = node.input(0)?;
    let is_off = |training| node.take_constant(training).is_some_and(|flag| flag.bytes.iter().all(|&byte| byte == 0));
    ensure!(node.optional(2).is_none_or(is_off), Unsupported, "Serin does not train");
    // Only training reads the ratio and the seed.
    node.optional(1);
    node.get("seed");
    let mask_type = if node.opset < 10 { x.dtype() } else { DType::Bool };
    let mask = node.has_output(1).then(|| node.sheet.number(1.0, mask_type).fill(x.shape()));
    Ok([x].into_iter().chain(mask).collect())
}

fn flatten<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let axis = node.int("axis", 1);
    let matrix = node.input(0)?.reshaped(move |shape| {
        let (outer, inner) =
            shape.split_at(if axis == shape.len() as i64 { shape.len() } else { position(axis, shape)? });
        Ok(vec![outer.iter().product(), inner.iter().product()])
    });
    one(matrix.of_rank(Some(2)))
}

fn reshape<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let [x, wanted] = node.first()?;
    if node.flag("allowzero") || node.take_ints(wanted).is_some_and(|sizes| !sizes.contains(&0)) {
        return one(x.reshape(wanted));
    }
    // A zero keeps the size that the axis has.
    let sizes = node.sheet.derive([x.shape(), wanted], |[shape, wanted]| {
        let kept =
            |axis: usize| shape.get(axis).copied().ok_or_else(|| err!(ShapeMismatch, "{shape:?} has no axis {axis}"));
        wanted.iter().enumerate().map(|(axis, &size)| if size == 0 { kept(axis) } else { Ok(size) }).collect()
    });
    one(x.reshape(sizes).of_rank(wanted.stored_shape().map(|list| list.elements())))
}

fn shape<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let whole = node.input(0)?.shape();
    one(match [node.int("start", 0), node.int("end", i64::MAX)] {
        [0, i64::MAX] => whole,
        [start, end] => whole.part(0, start, end),
    })
}

fn split<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let x = node.input(0)?;
    let axis = node.int("axis", 0);
    let count = node.output_count() as i64;
    ensure!(count > 0 && node.int("num_outputs", count) == count, InvalidModel, "has {count} outputs");
    let mut sizes = node.list("split", 1);
    if sizes.constant_ints().is_some_and(|sizes| sizes.is_empty()) {
        // The last parts take what is left.
        sizes = x.by_shape(move |shape| {
            let size = shape[position(axis, shape)?];
            let usual = (size + count - 1) / count;
            Ok((0..count).map(|part| (size - part * usual).clamp(0, usual)).collect())
        });
    }
    Ok(node.sheet.emit(Arc::new(SplitV), &[x, sizes, node.sheet.int(axis)], &vec![x.dtype(); node.output_count()]))
}

fn squeeze<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let x = node.input(0)?;
    let axes = node.list("axes", 1);
    if let Some(axes) = node.take_ints(axes) {
        let rank = x.rank().filter(|_| !axes.is_empty()).and_then(|rank| rank.checked_sub(axes.len()));
        return one(x.apply(Squeeze { axes }, &[]).of_rank(rank));
    }
    one(x.reshape(node.sheet.derive([x.shape(), axes], |[shape, axes]| {
        let mut is_dropped: Vec<bool> = shape.iter().map(|&size| axes.is_empty() && size == 1).collect();
        for &axis in axes {
            let at = position(axis, shape)?;
            ensure!(shape[at] == 1, ShapeMismatch, "cannot squeeze axis {axis} of shape {shape:?}");
            is_dropped[at] = true;
        }
        Ok((0..shape.len()).filter(|&axis| !is_dropped[axis]).map(|axis| shape[axis]).collect())
    })))
}

fn unsqueeze<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let x = node.input(0)?;
    let axes = node.list("axes", 1);
    if let Some(&[axis]) = node.take_ints(axes).as_deref() {
        return one(x.expand(axis));
    }
    let rank = x.rank().zip(axes.stored_shape()).map(|(rank, added)| rank + added.elements());
    let sizes = node.sheet.derive([x.shape(), axes], |[shape, axes]| {
        ensure!(axes.len() <= MAX_RANK, LimitExceeded, "cannot insert {} axes", axes.len());
        let mut result = vec![0; shape.len() + axes.len()];
        for &axis in axes {
            let at = position(axis, &result)?;
            ensure!(result[at] == 0, InvalidValue, "axis {axis} is given twice");
            result[at] = 1;
        }
        result.iter_mut().filter(|size| **size == 0).zip(shape).for_each(|(to, &size)| *to = size);
        Ok(result)
    });
    one(x.reshape(sizes).of_rank(rank))
}

/// The side of a block, and whether a channel's block lies together among the deep channels.
fn blocks(node: &NodeReader<'_>) -> Result<(i64, bool)> {
    Ok((node.count("blocksize", None)?, node.choice("mode", &[("DCR", false), ("CRD", true)])?))
}

fn depth_to_space<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let (block, is_together) = blocks(node)?;
    // With the channels last, the transpositions of the convolutions on either side cancel.
    let x = node.input(0)?.of_rank(Some(4)).channels_last();
    let spread = x.reshaped(move |shape| {
        let [batch, height, width, depth] = sizes(shape)?;
        let channels = depth / (block * block);
        let deep = if is_together { [channels, block, block] } else { [block, block, channels] };
        Ok([[batch, height, width], deep].concat())
    });
    let pixels = spread.transpose(if is_together { &[0, 1, 4, 2, 5, 3] } else { &[0, 1, 3, 2, 4, 5] });
    one(pixels.merge_axes(3).merge_axes(1).of_rank(Some(4)).channels_first())
}

fn space_to_depth<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let (block, is_together) = blocks(node)?;
    let x = node.input(0)?.of_rank(Some(4)).channels_last();
    let spread = x.reshaped(move |shape| {
        let [batch, height, width, channels] = sizes(shape)?;
        Ok(vec![batch, height / block, block, width / block, block, channels])
    });
    let deep = spread.transpose(if is_together { &[0, 1, 3, 5, 2, 4] } else { &[0, 1, 3, 2, 4, 5] });
    one(deep.merge_axes(3).merge_axes(3).of_rank(Some(4)).channels_first())
}
