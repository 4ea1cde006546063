//! Image preprocessing layers.

use crate::error::{Result, bail, err};
use crate::import::keras::builder::{Index, Symbol};
use crate::import::keras::lower::{Call, Outputs};
use crate::import::keras::spec::Version;
use crate::ops::compare::Comparison;
use crate::ops::movement::Pad;
use crate::ops::reduce::ReduceFunction;
use crate::ops::resample::{Filter, Resample};
use crate::ops::resize::{Resize, ResizeMethod};
use crate::ops::unary::UnaryFunction;
use crate::tensor::DType;

/// `tf.image.resize` of a batch of images with their channels last.
pub(crate) fn resize(images: &Symbol, sizes: [Symbol; 2], method: &str, antialias: bool) -> Result<Symbol> {
    let (images, sizes) = (images.expect_rank(4)?.cast(DType::F32)?, images.vector(&sizes)?);
    let shape = [vec![images.shape[0]], sizes.as_shape()?, vec![images.shape[3]]].concat();
    let plain = |method| {
        images.apply(
            Resize { method, align_corners: false, half_pixel_centers: true },
            &[&sizes],
            DType::F32,
            shape.clone(),
        )
    };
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
    images.apply(Resample { filter, antialias }, &[&sizes], DType::F32, shape)
}

/// Runs `work` on one image or a batch, with the layer's height and width.
fn on_images(call: &Call<'_>, work: &dyn Fn(&Symbol, [Symbol; 2]) -> Result<Symbol>) -> Result<Symbol> {
    let (input, size) = (call.floats()?, |key| call.builder.int(call.config.size(key)? as i64));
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
    let ([height, width], zero) = (at_ratio(images, target)?, images.builder().int(0)?);
    let margin = |size: Symbol, axis| size.sub(&images.size(axis)?)?.max(0)?.floor_div(2);
    let margins = images.vector(&[zero.clone(), margin(height, 1)?, margin(width, 2)?, zero])?.copies(1, 2)?;
    images.apply(
        Pad,
        &[&margins, &images.number(fill.into())?],
        DType::F32,
        vec![images.shape[0], None, None, images.shape[3]],
    )
}

pub(crate) fn resizing(call: &Call<'_>) -> Result<Outputs> {
    let config = &call.config;
    if config.text("fill_mode", "constant")? != "constant" {
        return Err(config.unsupported("fill_mode"));
    }
    let (crops, pads) = (config.flag("crop_to_aspect_ratio", false)?, config.flag("pad_to_aspect_ratio", false)?);
    let fill = config.float("fill_value", 0.0)?;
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
    let output = on_images(call, &|images, target| {
        let known = |axis: usize| {
            images.shape[axis].zip(target[axis - 1].known()).is_some_and(|(size, least)| size as i64 >= least)
        };
        if known(1) && known(2) {
            return crop_centre(images, &target);
        }
        let reaches = |axis: usize| images.size(axis)?.compare(Comparison::GreaterEqual, &target[axis - 1]);
        let (fits, [height, width]) = (reaches(1)?.and(&reaches(2)?)?, largest_box(images, &target)?);
        let sizes = [target[0].where_else(&fits, &height)?, target[1].where_else(&fits, &width)?];
        resize(&crop_centre(images, &sizes)?, target, "bilinear", false)
    })?;
    Ok(output.into())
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
