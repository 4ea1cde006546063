//! Layers that move elements.

use super::image::{Corners, resize, resize_as_tfjs};
use crate::error::{Result, ensure};
use crate::import::builder::Symbol;
use crate::import::keras::call::{Call, Outputs};
use crate::import::keras::config::{integer, items};
use crate::ops::resize::ResizeMethod;
use crate::tensor::{DType, MAX_ELEMENTS};

pub(crate) fn flatten(call: &Call<'_>) -> Result<Outputs> {
    let mut input = call.input()?;
    if call.config.channels_first()? && input.rank() > 2 {
        input = input.channels_last()?;
    }
    Ok(input.merge(1..input.axis(-1)? + 1)?.into())
}

pub(crate) fn reshape(call: &Call<'_>) -> Result<Outputs> {
    call.config.required("target_shape")?;
    let input = call.input()?;
    let target = call.config.shape("target_shape")?.unwrap_or_default();
    let flat = input.merge(1..input.axis(-1)? + 1)?;
    let given = target.iter().flatten().fold(1usize, |product, &size| product.saturating_mul(size));
    let free = target.iter().filter(|size| size.is_none()).count();
    let fits =
        flat.shape[1].is_none_or(|total| if free == 0 { total == given } else { given > 0 && total % given == 0 });
    ensure!(fits && free <= 1, ShapeMismatch, "cannot reshape {input} to {}", call.config.required("target_shape")?);
    let size = |size: &Option<usize>| match size {
        Some(size) => call.builder.int(*size as i64),
        None => flat.size(1)?.floor_div(given),
    };
    let sizes = [input.size(0)].into_iter().chain(target.iter().map(size)).collect::<Result<Vec<_>>>()?;
    Ok(input.reshape_to(&input.vector(&sizes)?)?.into())
}

pub(crate) fn permute(call: &Call<'_>) -> Result<Outputs> {
    let input = call.input()?;
    let order = [vec![0], call.config.sizes("dims", input.rank().saturating_sub(1))?].concat();
    Ok(input.transpose(&order)?.into())
}

pub(crate) fn repeat_vector(call: &Call<'_>) -> Result<Outputs> {
    Ok(call.input()?.expect_rank(2)?.copies(1, call.config.size("n")?)?.into())
}

/// `[before, after]` for each spatial axis, from one number, one for each axis, or a pair for each.
fn margins(call: &Call<'_>, key: &str, default: i64) -> Result<Vec<[usize; 2]>> {
    let rank = call.spatial_rank();
    let default = default.into();
    let value = call.config.get(key).unwrap_or(&default);
    let size = |value| integer(value).and_then(|size| usize::try_from(size).ok()).filter(|&size| size <= MAX_ELEMENTS);
    let pair = |value| match items(value) {
        [both] => Some([size(both)?; 2]),
        [before, after] => Some([size(before)?, size(after)?]),
        _ => None,
    };
    let pairs = match items(value) {
        [_, _] if rank == 1 => pair(value).map(|pair| vec![pair]),
        [all] => pair(all).map(|pair| vec![pair; rank]),
        each => each.iter().map(pair).collect(),
    };
    pairs.filter(|pairs: &Vec<_>| pairs.len() == rank).ok_or_else(|| call.config.invalid(key, "sizes for each axis"))
}

pub(crate) fn cropping(call: &Call<'_>) -> Result<Outputs> {
    let margins = margins(call, "cropping", i64::from(call.spatial_rank() != 2))?;
    let crop = |input: Symbol, (axis, &[before, after]): (usize, &[usize; 2])| match (before, after) {
        (0, 0) => Ok(input),
        _ => input.slice(axis + 1, before as i64, (after > 0).then_some(-(after as i64))),
    };
    Ok(call.spatially(&call.input()?, &|input| margins.iter().enumerate().try_fold(input.clone(), crop))?.into())
}

pub(crate) fn zero_padding(call: &Call<'_>) -> Result<Outputs> {
    let margins = [vec![[0, 0]], margins(call, "padding", 1)?, vec![[0, 0]]].concat();
    Ok(call.spatially(&call.input()?, &|input| input.pad(&margins))?.into())
}

pub(crate) fn up_sampling(call: &Call<'_>) -> Result<Outputs> {
    let factors = call.config.sizes_or("size", call.spatial_rank(), 2)?;
    let method = call.config.text("interpolation", "nearest")?;
    let enlarge = |input: &Symbol| match factors[..] {
        [rows, columns] if method == "bilinear" && call.follows_tfjs("bilinear UpSampling2D") => {
            let sizes = [input.size(1)?.mul(rows)?, input.size(2)?.mul(columns)?];
            resize_as_tfjs(input, sizes, ResizeMethod::Bilinear, Corners::Unaligned)
        }
        [rows, columns] if method != "nearest" || input.dtype == DType::F32 => {
            resize(input, [input.size(1)?.mul(rows)?, input.size(2)?.mul(columns)?], method, false)
        }
        _ => {
            factors.iter().enumerate().try_fold(input.clone(), |input, (axis, &factor)| input.repeat(axis + 1, factor))
        }
    };
    Ok(call.spatially(&call.input()?, &enlarge)?.into())
}
