//! Resizing and warping images, and choosing among boxes.

use super::Row;
use crate::error::{Result, bail};
use crate::graph::ValueId;
use crate::import::builder::{AddNodes, Unranked};
use crate::import::graphdef::node::{Imported, NodeReader};
use crate::ops::binary::BinaryFunction;
use crate::ops::compare::Comparison;
use crate::ops::detection::NonMaxSuppression;
use crate::ops::movement::Slice;
use crate::ops::resize::{Resize, ResizeMethod};
use crate::ops::tensorflow::{Border, CropAndResize, ProjectiveTransform};
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("CropAndResize", |node| {
        let [images, boxes, owners, size] = node.first()?;
        let nearest = node.def.text("method") == b"nearest";
        let outside = node.def.float_or("extrapolation_value", 0.0);
        let inputs = [node.cast(images, DType::F32), boxes, owners, size];
        Ok(vec![node.apply(CropAndResize { nearest, outside }, &inputs)])
    }),
    ("ImageProjectiveTransformV2", transform),
    ("ImageProjectiveTransformV3", transform),
    ("NonMaxSuppression", suppress),
    ("NonMaxSuppressionV2", suppress),
    ("NonMaxSuppressionV3", suppress),
    ("NonMaxSuppressionV4", suppress),
    ("NonMaxSuppressionV5", suppress),
    ("ResizeBilinear", |node| Ok(vec![resize(node, ResizeMethod::Bilinear)?])),
    ("ResizeNearestNeighbor", |node| Ok(vec![resize(node, ResizeMethod::Nearest)?])),
];

fn resize(node: &mut NodeReader<'_>, method: ResizeMethod) -> Result<ValueId> {
    let align_corners = node.def.flag("align_corners");
    let half_pixel_centers = node.def.flag("half_pixel_centers");
    let image = node.input(0)?;
    // Only the nearest pixel keeps its type.
    let image = if method == ResizeMethod::Bilinear { node.cast(image, DType::F32) } else { image };
    let inputs = [image, node.input(1)?];
    Ok(node.apply(Resize { method, align_corners, half_pixel_centers }, &inputs))
}

fn transform(node: &mut NodeReader<'_>) -> Imported {
    let [images, maps, size] = node.first()?;
    let border = match node.def.text("fill_mode") {
        b"" | b"CONSTANT" => Border::Constant,
        b"NEAREST" => Border::Nearest,
        b"REFLECT" => Border::Reflect,
        b"WRAP" => Border::Wrap,
        other => bail!(Unsupported, "the fill mode '{}' is unknown", other.escape_ascii()),
    };
    let fill_value = match *node.inputs {
        [_, _, _, given, ..] => given,
        _ => node.number(0.0, maps)?,
    };
    let inputs = [node.cast(images, DType::F32), maps, size, fill_value];
    let result =
        node.apply(ProjectiveTransform { nearest: node.def.text("interpolation") == b"NEAREST", border }, &inputs);
    Ok(vec![node.cast(result, node.dtype(images))])
}

/// Each version adds an input to those of the one before, but for the fourth, which adds an output.
fn suppress(node: &mut NodeReader<'_>) -> Imported {
    const OVERLAP_INPUT: usize = 3;
    const LEAST_SCORE_INPUT: usize = 4;
    const SIGMA_INPUT: usize = 5;
    /// Adding this fraction of a float to it always rounds to the very next float.
    const NEXT_FLOAT: f32 = 0.51 * f32::EPSILON;
    let [boxes, scores, mut most] = node.first()?;
    let [boxes, scores] = [boxes, scores].map(|input| node.cast(input, DType::F32));
    let overlap =
        node.input(OVERLAP_INPUT).or_else(|_| node.number(node.def.float_or("iou_threshold", 0.5), scores))?;
    let least_score = node.input(LEAST_SCORE_INPUT).or_else(|_| node.number(f32::MIN, scores))?;
    let [overlap, least_score] = [overlap, least_score].map(|input| node.cast(input, DType::F32));
    // The operator suppresses from its threshold on and TensorFlow only above it, so step to the next float.
    let step = node.with_number(BinaryFunction::Mul, overlap, NEXT_FLOAT)?;
    let step = node.with_number(BinaryFunction::Max, step, f32::MIN_POSITIVE)?;
    let mut overlap = node.binary(BinaryFunction::Add, overlap, step);
    let sigma = node.inputs.get(SIGMA_INPUT).map(|&sigma| node.cast(sigma, DType::F32));
    if let Some(sigma) = sigma {
        // Soft suppression ignores the threshold.
        let zero = node.number(0.0, sigma)?;
        let never = node.number(f32::INFINITY, sigma)?;
        let is_soft = node.compare(Comparison::Greater, sigma, zero);
        overlap = node.select(is_soft, never, overlap);
    }
    let is_padded = node.def.flag("pad_to_max_output_size");
    if !is_padded {
        let count = node.size(scores, 0)?;
        most = node.binary(BinaryFunction::Min, most, count);
    }
    let inputs: Vec<ValueId> = [boxes, scores, most, overlap, least_score].into_iter().chain(sigma).collect();
    let dtypes = if sigma.is_some() { &[DType::I32, DType::F32, DType::I32][..] } else { &[DType::I32; 2] };
    let mut outputs = node.emit_many(NonMaxSuppression { soft: sigma.is_some() }, &inputs, dtypes);
    if let [lists @ .., found] = &mut outputs[..]
        && !is_padded
    {
        let start = node.ints(&[0])?;
        let len = node.expand(*found, 0)?;
        lists.iter_mut().for_each(|list| *list = node.apply(Slice, &[*list, start, len]));
    }
    Ok(outputs)
}
