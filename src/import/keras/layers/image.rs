//! Image preprocessing layers.

use crate::error::{Result, bail, ensure, err};
use crate::graph::Operator;
use crate::import::builder::{Index, Symbol, Trials};
use crate::import::keras::call::{Call, Outputs};
use crate::import::keras::dialect::Version;
use crate::ops::compare::Comparison;
use crate::ops::movement::Pad;
use crate::ops::reduce::ReduceFunction;
use crate::ops::resample::{Filter, Resample};
use crate::ops::resize::{Resize, ResizeMethod};
use crate::ops::unary::UnaryFunction;
use crate::tensor::{DType, try_collect};

/// `tf.image.resize` of a batch of images with their channels last.
pub(crate) fn resize(images: &Symbol, sizes: [Symbol; 2], method: &str, antialias: bool) -> Result<Symbol> {
    let plain = |method| resize_by(Resize { method, align_corners: false, half_pixel_centers: true }, images, &sizes);
    let filter = match method {
        "nearest" => return plain(ResizeMethod::Nearest),
        "bilinear" if !antialias => return plain(ResizeMethod::Bilinear),
        "bilinear" => Filter::Triangle,
        "bicubic" if !antialias => Filter::TabulatedCubic,
        "bicubic" => Filter::Cubic,
        "area" => Filter::Area,
        "lanczos3" => Filter::Lanczos(3.0),
        "lanczos5" => Filter::Lanczos(5.0),
        "gaussian" => Filter::Gaussian,
        "mitchellcubic" => Filter::Mitchell,
        _ => bail!(Unsupported, "the interpolation {method:?} is not supported"),
    };
    resize_by(Resample { filter, antialias }, images, &sizes)
}

fn resize_by(op: impl Operator, images: &Symbol, sizes: &[Symbol; 2]) -> Result<Symbol> {
    let images = images.expect_rank(4)?.cast(DType::F32)?;
    images.apply_trying(&Trials::default().with_sizes_at(1), op, &[&images.vector(sizes)?])
}

/// Whether the corner pixels of an image and of its resized copy lie on each other.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Corners {
    Aligned,
    Unaligned,
}

/// TF.js's layers resize with no half-pixel centres.
pub(super) fn resize_as_tfjs(
    images: &Symbol,
    sizes: [Symbol; 2],
    method: ResizeMethod,
    corners: Corners,
) -> Result<Symbol> {
    resize_by(Resize { method, align_corners: corners == Corners::Aligned, half_pixel_centers: false }, images, &sizes)
}

/// Runs `work` on one image or a batch, with the layer's height and width.
fn on_images(call: &Call<'_>, work: &dyn Fn(&Symbol, [Symbol; 2]) -> Result<Symbol>) -> Result<Symbol> {
    let input = call.floats()?;
    let size = |key| call.builder.int(call.config.size(key)? as i64);
    let target = [size("height")?, size("width")?];
    let output = call.spatially(&input.padded_to(4)?, &|images| work(images, target.clone()))?;
    if input.rank() == 3 { output.squeeze(0) } else { Ok(output) }
}

/// The height that gives the images' width the target's aspect ratio, and the width that gives it to their height.
fn at_ratio(images: &Symbol, [height, width]: &[Symbol; 2]) -> Result<[Symbol; 2]> {
    Ok([images.size(2)?.mul(height)?.floor_div(width)?, images.size(1)?.mul(width)?.floor_div(height)?])
}

/// The sizes of the largest box with the target's aspect ratio.
fn largest_box(images: &Symbol, target: &[Symbol; 2]) -> Result<[Symbol; 2]> {
    let [height, width] = at_ratio(images, target)?;
    Ok([height.min(&images.size(1)?)?.max(1)?, width.min(&images.size(2)?)?.max(1)?])
}

fn crop_centre(images: &Symbol, sizes: &[Symbol; 2]) -> Result<Symbol> {
    let range = |axis: usize| {
        let start = images.size(axis)?.sub(&sizes[axis - 1])?.floor_div(2)?;
        Ok(Index::Range { stop: Some(start.add(&sizes[axis - 1])?), start: Some(start), step: 1 })
    };
    images.index(&[Index::ALL, range(1)?, range(2)?])
}

fn pad_to_ratio(images: &Symbol, target: &[Symbol; 2], fill: f32) -> Result<Symbol> {
    let [height, width] = at_ratio(images, target)?;
    let zero = images.builder().int(0)?;
    let margin = |size: Symbol, axis| size.sub(&images.size(axis)?)?.max(0)?.floor_div(2);
    let margins = images.vector(&[zero.clone(), margin(height, 1)?, margin(width, 2)?, zero])?.copies(1, 2)?;
    let shape = vec![images.shape[0], None, None, images.shape[3]];
    images.apply_stating(DType::F32, shape, Pad, &[&margins, &images.number(fill.into())?])
}

pub(crate) fn resizing(call: &Call<'_>) -> Result<Outputs> {
    let config = &call.config;
    if config.text("fill_mode", "constant")? != "constant" {
        return Err(config.unsupported("fill_mode"));
    }
    let crops = config.flag("crop_to_aspect_ratio", false)?;
    let pads = config.flag("pad_to_aspect_ratio", false)?;
    let fill = config.float("fill_value", 0.0)?;
    if call.follows_tfjs("Resizing") {
        let method = match config.text("interpolation", "bilinear")? {
            "bilinear" => ResizeMethod::Bilinear,
            "nearest" => ResizeMethod::Nearest,
            _ => return Err(config.unsupported("interpolation")),
        };
        // TF.js never crops. The option only stops it from aligning the corners.
        let corners = if crops { Corners::Unaligned } else { Corners::Aligned };
        return Ok(on_images(call, &|images, target| resize_as_tfjs(images, target, method, corners))?.into());
    }
    let output = on_images(call, &|images, target| {
        let framed = match (crops, pads) {
            (true, _) => crop_centre(images, &largest_box(images, &target)?)?,
            (_, true) => pad_to_ratio(images, &target, fill)?,
            _ => images.clone(),
        };
        resize(&framed, target, config.text("interpolation", "bilinear")?, config.flag("antialias", false)?)
    })?;
    Ok(output.into())
}

/// An image that is smaller than the target is cropped to its aspect ratio, and enlarged.
pub(crate) fn center_crop(call: &Call<'_>) -> Result<Outputs> {
    if call.follows_tfjs("CenterCrop") {
        return Ok(on_images(call, &|images, target| center_crop_as_tfjs(call, images, target))?.into());
    }
    let output = on_images(call, &|images, target| {
        let known = |axis: usize| {
            images.shape[axis].zip(target[axis - 1].known()).is_some_and(|(size, least)| size as i64 >= least)
        };
        if known(1) && known(2) {
            return crop_centre(images, &target);
        }
        let reaches = |axis: usize| images.size(axis)?.compare(Comparison::GreaterEqual, &target[axis - 1]);
        let fits = reaches(1)?.and(&reaches(2)?)?;
        let [height, width] = largest_box(images, &target)?;
        let sizes = [target[0].where_else(&fits, &height)?, target[1].where_else(&fits, &width)?];
        resize(&crop_centre(images, &sizes)?, target, "bilinear", false)
    })?;
    Ok(output.into())
}

/// TF.js stretches an image that is too small. From any other, it samples a box that is up to a pixel too large.
fn center_crop_as_tfjs(call: &Call<'_>, images: &Symbol, target: [Symbol; 2]) -> Result<Symbol> {
    let [_, Some(height), Some(width), _] = images.shape[..] else {
        bail!(Unsupported, "as TF.js computes it, it wants a fixed height and width, got {images}");
    };
    let rows = call.config.size("height")?;
    let columns = call.config.size("width")?;
    if height < rows || width < columns {
        return resize_as_tfjs(images, target, ResizeMethod::Bilinear, Corners::Unaligned);
    }
    let top = (height - rows) / 2;
    // One spare column is taken from the left, unlike one spare row.
    let left = if width - columns == 1 { 1 } else { (width - columns) / 2 };
    let cropped = images.gather(&nearest_pixels(call, height, top, rows)?, 1)?;
    cropped.gather(&nearest_pixels(call, width, left, columns)?, 2)
}

/// The pixels nearest to `count` evenly spaced points, which span the fractions of an axis that `start` and
/// `start + count` are of its `size`.
fn nearest_pixels(call: &Call<'_>, size: usize, start: usize, count: usize) -> Result<Symbol> {
    let last_pixel = (size - 1) as f64;
    // TF.js holds the fractions in float32.
    let [first, last] = [start, start + count].map(|edge| f64::from((edge as f64 / size as f64) as f32));
    let point = |index: usize| match count {
        1 => 0.5 * (first + last) * last_pixel,
        _ => first * last_pixel + index as f64 * ((last - first) * last_pixel / (count - 1) as f64),
    };
    call.builder.indices(&try_collect((0..count).map(|index| point(index).round() as usize))?)
}

pub(crate) fn random_crop(call: &Call<'_>) -> Result<Outputs> {
    if call.follows_keras3("RandomCrop outside training") {
        return augmentation(call);
    }
    call.expect_inference()?;
    let fit = |images: &Symbol, target| {
        resize(&crop_centre(images, &largest_box(images, &target)?)?, target, "bilinear", false)
    };
    Ok(on_images(call, &fit)?.into())
}

/// Outside training, these only convert to floats.
pub(crate) fn augmentation(call: &Call<'_>) -> Result<Outputs> {
    ensure!(!call.dialect().is_tfjs(), Unsupported, "TF.js applies it at random outside training too");
    call.config.ignore_all();
    // Keras 3 records these layers' default, which a call for inference overrides.
    if call.version() == Version::Keras2 {
        call.expect_inference()?;
    }
    Ok(call.floats()?.into())
}

pub(crate) fn auto_contrast(call: &Call<'_>) -> Result<Outputs> {
    let bounds = call.config.get("value_range").map_or(Some(vec![0.0, 255.0]), |range| {
        crate::import::keras::config::items(range).iter().map(|bound| Some(bound.as_f64()? as f32)).collect()
    });
    let Some(&[least, most]) = bounds.as_deref() else {
        return Err(err!(InvalidModel, "its value range is not two numbers"));
    };
    call.config.ignore("data_format factor");
    let images = call.floats()?;
    let batch = images.padded_to(4)?;
    let [low, high] = [ReduceFunction::Min, ReduceFunction::Max].map(|function| batch.reduce(function, &[1, 2], true));
    let low = low?;
    let stretched = batch.sub(&low)?.div(&high?.sub(&low)?)?.mul(most - least)?.add(least)?;
    let output = batch.where_else(&stretched.unary(UnaryFunction::IsNan)?, &stretched)?;
    Ok(output.reshape_to(&images.measure()?)?.into())
}
