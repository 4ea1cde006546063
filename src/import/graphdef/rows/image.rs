//! Resizing and warping images, and choosing among boxes.

use super::Row;
use crate::error::{Result, bail};
use crate::graph::ValueId;
use crate::import::graphdef::builder::{Builder, Outputs};
use crate::ops::binary::BinaryFunction as B;
use crate::ops::compare::Comparison;
use crate::ops::detection::NonMaxSuppression;
use crate::ops::movement::Slice;
use crate::ops::resize::{Resize, ResizeMethod};
use crate::ops::tensorflow::{Border, CropAndResize, ProjectiveTransform};
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("CropAndResize", |n| {
        let [images, boxes, owners, size] = n.first()?;
        let (nearest, outside) = (n.def.text("method") == b"nearest", n.def.float_or("extrapolation_value", 0.0));
        let inputs = [n.cast(images, DType::F32), boxes, owners, size];
        Ok(vec![n.apply(CropAndResize { nearest, outside }, &inputs)])
    }),
    ("ImageProjectiveTransformV2", transform),
    ("ImageProjectiveTransformV3", transform),
    ("NonMaxSuppression", suppress),
    ("NonMaxSuppressionV2", suppress),
    ("NonMaxSuppressionV3", suppress),
    ("NonMaxSuppressionV4", suppress),
    ("NonMaxSuppressionV5", suppress),
    ("ResizeBilinear", |n| Ok(vec![resize(n, ResizeMethod::Bilinear)?])),
    ("ResizeNearestNeighbor", |n| {
        let resized = resize(n, ResizeMethod::Nearest)?;
        Ok(vec![n.cast(resized, n.dtype(n.input(0)?))])
    }),
];

fn resize(n: &mut Builder<'_>, method: ResizeMethod) -> Result<ValueId> {
    let (align_corners, half_pixel_centers) = (n.def.flag("align_corners"), n.def.flag("half_pixel_centers"));
    let inputs = [n.cast(n.input(0)?, DType::F32), n.input(1)?];
    Ok(n.apply(Resize { method, align_corners, half_pixel_centers }, &inputs))
}

fn transform(n: &mut Builder<'_>) -> Outputs {
    let [images, maps, size] = n.first()?;
    let border = match n.def.text("fill_mode") {
        b"" | b"CONSTANT" => Border::Constant,
        b"NEAREST" => Border::Nearest,
        b"REFLECT" => Border::Reflect,
        b"WRAP" => Border::Wrap,
        other => bail!(Unsupported, "the fill mode '{}' is unknown", other.escape_ascii()),
    };
    let inputs = [n.cast(images, DType::F32), maps, size, n.input(3).or_else(|_| n.number(0.0, maps))?];
    let result = n.apply(ProjectiveTransform { nearest: n.def.text("interpolation") == b"NEAREST", border }, &inputs);
    Ok(vec![n.cast(result, n.dtype(images))])
}

/// Each version adds an input to those of the one before, but for the fourth, which adds an output.
fn suppress(n: &mut Builder<'_>) -> Outputs {
    let [boxes, scores, mut most] = n.first()?;
    let [boxes, scores] = [boxes, scores].map(|input| n.cast(input, DType::F32));
    let defaults = [n.def.float_or("iou_threshold", 0.5), f32::MIN];
    let [overlap, least_score] = [0, 1].map(|at| n.input(3 + at).or_else(|_| n.number(defaults[at], scores)));
    let [overlap, least_score] = [overlap?, least_score?].map(|input| n.cast(input, DType::F32));
    // The operator suppresses from its threshold on and TensorFlow only above it, so step to the next float.
    let step = n.with_number(B::Mul, overlap, 0.51 * f32::EPSILON)?;
    let step = n.with_number(B::Max, step, f32::MIN_POSITIVE)?;
    let mut overlap = n.binary(B::Add, overlap, step);
    let sigma = n.inputs.get(5).map(|&sigma| n.cast(sigma, DType::F32));
    if let Some(sigma) = sigma {
        // Soft suppression ignores the threshold.
        let (zero, never) = (n.number(0.0, sigma)?, n.number(f32::INFINITY, sigma)?);
        let is_soft = n.compare(Comparison::Greater, sigma, zero);
        overlap = n.select(is_soft, never, overlap);
    }
    let is_padded = n.def.flag("pad_to_max_output_size");
    if !is_padded {
        let count = n.size(scores, 0)?;
        most = n.binary(B::Min, most, count);
    }
    let inputs: Vec<ValueId> = [boxes, scores, most, overlap, least_score].into_iter().chain(sigma).collect();
    let dtypes = if sigma.is_some() { &[DType::I32, DType::F32, DType::I32][..] } else { &[DType::I32; 2] };
    let mut outputs = n.emit_many(NonMaxSuppression { soft: sigma.is_some() }, &inputs, dtypes);
    if let [lists @ .., found] = &mut outputs[..]
        && !is_padded
    {
        let (start, len) = (n.ints(&[0])?, n.expand(*found, 0)?);
        lists.iter_mut().for_each(|list| *list = n.apply(Slice, &[*list, start, len]));
    }
    Ok(outputs)
}
