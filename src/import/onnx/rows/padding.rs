//! Operators that add to a tensor's edges, or take from them.

use super::{Row, one};
use crate::error::{Result, ensure};
use crate::import::builder::{Term, position};
use crate::import::onnx::node::{Lowered, NodeReader};
use crate::ops::movement::Pad;
use crate::ops::onnx::{Repeat, RepeatEdges};
use crate::tensor::MAX_ELEMENTS;

pub(super) const ROWS: &[Row] = &[("CenterCropPad", center), ("Pad", pad)];

/// The margins before and after each axis in turn, from those before some `axes` and then those after them.
fn margins(shape: &[i64], pads: &[i64], axes: &[i64]) -> Result<Vec<i64>> {
    let count = if axes.is_empty() { shape.len() } else { axes.len() };
    ensure!(pads.len() == 2 * count, ShapeMismatch, "wants {} pads, got {}", 2 * count, pads.len());
    let fit = pads.iter().all(|pad| pad.unsigned_abs() <= MAX_ELEMENTS as u64);
    ensure!(fit, LimitExceeded, "a pad is past the limit of {MAX_ELEMENTS}");
    let mut margins = vec![0; 2 * shape.len()];
    for index in 0..count {
        let axis = position(axes.get(index).copied().unwrap_or(index as i64), shape)?;
        margins[2 * axis] = pads[index];
        margins[2 * axis + 1] = pads[count + index];
    }
    Ok(margins)
}

/// Takes off the margins that are negative, and gives the others.
pub(super) fn cropped<'a>(x: Term<'a>, margins: Term<'a>) -> [Term<'a>; 2] {
    let sheet = x.sheet;
    let starts = sheet.derive([margins], |[margins]| Ok(margins.iter().step_by(2).map(|&pad| -pad.min(0)).collect()));
    let stops = sheet.derive([x.shape(), margins], |[shape, margins]| {
        let after = margins.iter().skip(1).step_by(2);
        Ok(shape.iter().zip(after).map(|(size, &pad)| (size + pad.min(0)).max(0)).collect())
    });
    let added = sheet.derive([x.shape(), margins], |[shape, margins]| {
        let mut added = Vec::new();
        for (&size, &[before, after]) in shape.iter().zip(margins.as_chunks().0) {
            // What one side takes past the whole axis comes off the other's margin.
            let excess = (size + before.min(0) + after.min(0)).min(0);
            added.extend([before, after].map(|margin| (margin + excess).max(0)));
        }
        Ok(added)
    });
    [x.slice([starts, stops, sheet.ints(&[]), sheet.ints(&[])]), added]
}

fn pad<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let modes = [("constant", None), ("edge", Some(Repeat::Edge)), ("reflect", Some(Repeat::Reflect))];
    let repeat = node.choice("mode", &[&modes[..], &[("wrap", Some(Repeat::Wrap))]].concat())?;
    let input = node.input(0)?;
    let pads = node.list("pads", 1);
    let axes = node.list("axes", 3);
    let value = node.optional(2).or_else(|| Some(input.number(node.get("value")?.float.into())));
    let all = node.sheet.derive([input.shape(), pads, axes], |[shape, pads, axes]| margins(shape, pads, axes));
    let only_adds = pads.constant_ints().is_some_and(|pads| pads.iter().all(|&pad| pad >= 0));
    let [x, added] = if only_adds { [input, all] } else { cropped(input, all) };
    one(match repeat {
        Some(repeat) => x.apply(RepeatEdges(repeat), &[added]).of_rank(x.rank()),
        None => x.apply(Pad, &Vec::from_iter([added].into_iter().chain(value))),
    })
}

fn center<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let [x, sizes] = node.first()?;
    let all = node.sheet.derive([x.shape(), sizes, node.list("axes", 2)], |[shape, sizes, axes]| {
        let mut pads = vec![0; 2 * sizes.len()];
        for (index, &size) in sizes.iter().enumerate() {
            let axis = position(axes.get(index).copied().unwrap_or(index as i64), shape)?;
            let change = size.saturating_sub(shape[axis]);
            pads[index] = change / 2;
            pads[sizes.len() + index] = change - change / 2;
        }
        margins(shape, &pads, axes)
    });
    let [x, added] = cropped(x, all);
    one(x.apply(Pad, &[added]))
}
