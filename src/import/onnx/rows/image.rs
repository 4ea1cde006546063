//! Resizing, sampling, and the suppression of boxes.

use std::sync::Arc;

use super::{Row, one};
use crate::error::{Result, ensure};
use crate::import::builder::Term;
use crate::import::onnx::node::{Lowered, NodeReader};
use crate::ops::fully_connected::WeightOrder;
use crate::ops::onnx::{
    AspectRatio, Beyond, Coordinates, Filter, GridSample, Interpolate, RegionAlign, ResizeTargets, Rounding,
    SuppressBoxes,
};
use crate::tensor::{DType, Shape, with_room};

pub(super) const ROWS: &[Row] = &[
    ("AffineGrid", affine_grid),
    ("GridSample", grid_sample),
    ("NonMaxSuppression", suppress_boxes),
    ("Resize", resize),
    ("RoiAlign", align_regions),
    ("Upsample", resize),
];

/// The parameter of Keys's cubic that is usual here.
const CUBIC: f32 = -0.75;

fn filter(node: &NodeReader<'_>, default: &str, rounding: Rounding) -> Result<Filter> {
    let nearest = Filter::Nearest(rounding);
    let cubic = Filter::Cubic(node.float("cubic_coeff_a", CUBIC) as f32);
    let mut filters = [
        ("nearest", nearest),
        ("linear", Filter::Linear),
        ("bilinear", Filter::Linear),
        ("cubic", cubic),
        ("bicubic", cubic),
    ];
    filters.swap(0, usize::from(default == "linear"));
    node.choice("mode", &filters)
}

fn resize<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    use {AspectRatio::*, Coordinates::*, Rounding::*};
    let x = node.input(0)?;
    // Before opset 11 there were only scales, and no choice of coordinates.
    let is_old = node.opset < 11;
    let coordinates = [
        ("half_pixel", HalfPixel),
        ("half_pixel_symmetric", HalfPixelSymmetric),
        ("pytorch_half_pixel", PytorchHalfPixel),
        ("align_corners", AlignCorners),
        ("asymmetric", Asymmetric),
        ("tf_half_pixel_for_nn", HalfPixelForward),
        ("tf_crop_and_resize", Crop),
    ];
    let roundings = [("round_prefer_floor", TiesDown), ("round_prefer_ceil", TiesUp), ("floor", Down), ("ceil", Up)];
    let op = Interpolate {
        filter: filter(node, "nearest", if is_old { Down } else { node.choice("nearest_mode", &roundings)? })?,
        coordinates: if is_old { Asymmetric } else { node.choice("coordinate_transformation_mode", &coordinates)? },
        antialias: node.flag("antialias"),
        excludes_outside: node.flag("exclude_outside"),
        outside: node.float("extrapolation_value", 0.0) as f32,
    };
    let policies = [("stretch", Stretch), ("not_larger", NotLarger), ("not_smaller", NotSmaller)];
    let rule =
        ResizeTargets { axes: node.ints("axes")?, aspect_ratio: node.choice("keep_aspect_ratio_policy", &policies)? };
    let floats =
        |term: Option<Term<'a>>| term.map_or_else(|| node.sheet.array::<f64>(&[0], &[]), |term| term.cast(DType::F64));
    let listed = node.get("scales").map(|list| node.sheet.array(&[list.floats.len()], &list.floats));
    let scales = floats(node.optional(if is_old { 1 } else { 2 }).or(listed));
    let region = floats(node.optional(1).filter(|_| op.coordinates == Crop));
    let targets = x.shape().apply_as(DType::F64, rule, &[scales, node.list("sizes", 3), region]);

    let only_moves = matches!(op.filter, Filter::Nearest(_)) && op.coordinates != Crop && x.dtype().size() > 0;
    ensure!(only_moves || x.dtype() == DType::F32, Unsupported, "Serin lacks this operator for {}", x.dtype());
    one(x.apply(op, &[targets]).of_rank(x.rank()))
}

fn grid_sample<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let [x, grid] = node.first()?;
    ensure!(x.dtype() == DType::F32, Unsupported, "Serin lacks this operator for {}", x.dtype());
    let paddings = [("zeros", Beyond::Zeros), ("border", Beyond::Border), ("reflection", Beyond::Reflection)];
    let op = GridSample {
        filter: filter(node, "linear", Rounding::TiesToEven)?,
        beyond: node.choice("padding_mode", &paddings)?,
        aligns_corners: node.flag("align_corners"),
    };
    let x = x.channels_last();
    one(x.apply(op, &[grid.cast(DType::F32)]).of_rank(x.rank()).channels_first())
}

/// Each point of a grid between -1 and 1, times each matrix of a batch.
fn affine_grid<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let [matrices, sizes] = node.first()?;
    let spatial = sizes.part(0, 2, i64::MAX);
    let gaps = i64::from(node.flag("align_corners"));
    // A point is its coordinates from the last axis to the first, and then a one. Each is a fraction.
    let numerators = node.sheet.derive([spatial], |[spatial]| {
        let count = Shape::from_signed(spatial)?.elements();
        let mut numerators = with_room(count.saturating_mul(spatial.len() + 1))?;
        for mut point in 0..count as i64 {
            for &size in spatial.iter().rev() {
                numerators.push(2 * (point % size) + 1 - size);
                point /= size;
            }
            numerators.push(1);
        }
        Ok(numerators)
    });
    let denominators = node.sheet.derive([spatial], move |[spatial]| {
        Ok(spatial.iter().rev().map(|&size| size.saturating_sub(gaps).max(1)).chain([1]).collect())
    });
    let points =
        numerators.reshape(spatial.concat(&[denominators.size(0)], 0)).cast(DType::F32) / denominators.cast(DType::F32);
    let moved = points.dense(matrices.cast(DType::F32).merge_axes(0), WeightOrder::Plain, None);
    let by_entry = moved.reshape(spatial.concat(&[matrices.size(0), matrices.size(1)], 0));
    one(by_entry.move_axis(-2, 0).cast(matrices.dtype()))
}

fn suppress_boxes<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let [boxes, scores] = node.first()?;
    let most = node.optional(2).unwrap_or_else(|| node.sheet.int(0));
    let overlap = node.optional(3).unwrap_or_else(|| scores.number(0.0));
    let least_score = node.optional(4).unwrap_or_else(|| scores.number(f64::NEG_INFINITY));
    let op = SuppressBoxes { has_centres: node.flag("center_point_box") };
    one(node.sheet.emit(Arc::new(op), &[boxes, scores, most, overlap, least_score], &[DType::I64])[0].of_rank(Some(2)))
}

fn align_regions<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let [x, regions, images] = node.first()?;
    ensure!(x.dtype() == DType::F32, Unsupported, "Serin lacks this operator for {}", x.dtype());
    node.choice("mode", &[("avg", ())])?;
    let mut shifts = [("half_pixel", 0.5), ("output_half_pixel", 0.0)];
    shifts.swap(0, usize::from(node.opset < 16));
    let op = RegionAlign {
        size: [node.count("output_height", Some(1))? as usize, node.count("output_width", Some(1))? as usize],
        samples: if node.flag("sampling_ratio") { Some(node.count("sampling_ratio", None)? as usize) } else { None },
        scale: node.float("spatial_scale", 1.0) as f32,
        shift: node.choice("coordinate_transformation_mode", &shifts)?,
    };
    one(x.transpose(&[0, 2, 3, 1]).apply(op, &[regions, images]).transpose(&[0, 3, 1, 2]))
}
