//! Decoding, resizing and warping images, and choosing among boxes.

use super::Row;
use crate::error::{Result, bail};
use crate::graph::{Operator, ValueId};
use crate::import::builder::{AddNodes, Unranked};
use crate::import::graphdef::node::{Imported, NodeReader};
use crate::ops::binary::BinaryFunction;
use crate::ops::compare::Comparison;
use crate::ops::detection::{CombinedSuppression, NonMaxSuppression};
use crate::ops::movement::{Concat, Slice, Split};
use crate::ops::resample::{Filter, Resample};
use crate::ops::resize::{Resize, ResizeMethod};
use crate::ops::tensorflow::{
    Border, CornerMethod, CornerResize, CropAndResize, ProjectiveTransform, ScaleAndTranslate,
};
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("CombinedNonMaxSuppression", |node| {
        let pads_per_class = node.def.flag("pad_per_class");
        let op = CombinedSuppression { pads_per_class, clips: node.def.flag_or("clip_boxes", true) };
        Ok(node.emit_many(op, node.inputs, &[DType::F32, DType::F32, DType::F32, DType::I32]))
    }),
    ("CropAndResize", |node| {
        let [images, boxes, owners, size] = node.first()?;
        let nearest = node.def.text("method") == b"nearest";
        let outside = node.def.float_or("extrapolation_value", 0.0);
        let inputs = [node.cast(images, DType::F32), boxes, owners, size];
        Ok(vec![node.apply(CropAndResize { nearest, outside }, &inputs)])
    }),
    ("DecodeAndCropJpeg", decode_and_crop),
    // TensorFlow 1's `decode_image` has a branch for each format. Only a file that is a BMP or a GIF is refused.
    ("DecodeBmp", |node| Ok(vec![decode(node, 0)?])),
    ("DecodeGif", |node| {
        let frame = decode(node, RGB)?;
        Ok(vec![node.expand(frame, 0)?])
    }),
    ("DecodeImage", |node| Ok(vec![decode(node, 0)?])),
    ("DecodeJpeg", |node| Ok(vec![decode(node, 0)?])),
    ("DecodePng", |node| Ok(vec![decode(node, 0)?])),
    ("ImageProjectiveTransformV2", transform),
    ("ImageProjectiveTransformV3", transform),
    ("NonMaxSuppression", suppress),
    ("NonMaxSuppressionV2", suppress),
    ("NonMaxSuppressionV3", suppress),
    ("NonMaxSuppressionV4", suppress),
    ("NonMaxSuppressionV5", suppress),
    ("ResizeArea", |node| match node.def.flag("align_corners") {
        true => in_floats(node, CornerResize { method: CornerMethod::Area, align_corners: true }),
        false => in_floats(node, Resample { filter: Filter::Area, antialias: false }),
    }),
    ("ResizeBicubic", |node| match (node.def.flag("half_pixel_centers"), node.def.flag("align_corners")) {
        (true, true) => bail!(InvalidModel, "it cannot both align the corners and have half-pixel centres"),
        (true, false) => in_floats(node, Resample { filter: Filter::TabulatedCubic, antialias: false }),
        (false, align_corners) => in_floats(node, CornerResize { method: CornerMethod::Cubic, align_corners }),
    }),
    ("ResizeBilinear", |node| Ok(vec![resize(node, ResizeMethod::Bilinear)?])),
    ("ResizeNearestNeighbor", |node| Ok(vec![resize(node, ResizeMethod::Nearest)?])),
    ("ScaleAndTranslate", scale_and_translate),
];

const RGB: usize = 3;

/// With no channels, the image has those of its file.
#[cfg(feature = "pipeline")]
fn decode(node: &mut NodeReader<'_>, default_channels: usize) -> Result<ValueId> {
    let channels = Some(node.def.size("channels").unwrap_or(default_channels)).filter(|&channels| channels > 0);
    let op = crate::ops::tensorflow::DecodeImage { channels, shrink: node.def.size("ratio").unwrap_or(1) };
    Ok(node.emit(op, &[node.input(0)?], node.def.dtype_or("dtype", DType::U8)))
}

#[cfg(not(feature = "pipeline"))]
fn decode(_: &mut NodeReader<'_>, _default_channels: usize) -> Result<ValueId> {
    bail!(Unsupported, "decoding needs a build with the `jpeg` or `png` feature: feed its result")
}

/// The window is the top, the left, the height and the width.
fn decode_and_crop(node: &mut NodeReader<'_>) -> Imported {
    let image = decode(node, 0)?;
    let inputs = [node.input(1)?, node.int(0)?];
    let [corner, size] = node.emit_each(Split, &inputs, [DType::I32; 2]);
    let [first_channel, all_channels] = [node.ints(&[0])?, node.ints(&[-1])?];
    let start = node.apply(Concat { axis: 0 }, &[corner, first_channel]);
    let size = node.apply(Concat { axis: 0 }, &[size, all_channels]);
    Ok(vec![node.apply(Slice, &[image, start, size])])
}

/// Applies `op` to the images as float32, and to the other inputs.
fn in_floats(node: &mut NodeReader<'_>, op: impl Operator) -> Imported {
    let images = node.cast(node.input(0)?, DType::F32);
    Ok(vec![node.apply(op, &[&[images], &node.inputs[1..]].concat())])
}

fn scale_and_translate(node: &mut NodeReader<'_>) -> Imported {
    let filter = match &node.def.text("kernel_type").to_ascii_lowercase()[..] {
        b"box" => Filter::Box,
        b"gaussian" => Filter::Gaussian,
        b"keyscubic" => Filter::Cubic,
        b"lanczos1" => Filter::Lanczos(1.0),
        b"lanczos3" | b"" => Filter::Lanczos(3.0),
        b"lanczos5" => Filter::Lanczos(5.0),
        b"mitchellcubic" => Filter::Mitchell,
        b"triangle" => Filter::Triangle,
        other => bail!(Unsupported, "the kernel '{}' is unknown", other.escape_ascii()),
    };
    in_floats(node, ScaleAndTranslate { filter, antialias: node.def.flag_or("antialias", true) })
}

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
