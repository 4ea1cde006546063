//! Pooling layers.

use super::convolution::window;
use crate::error::Result;
use crate::import::builder::Symbol;
use crate::import::keras::call::{Call, Outputs};
use crate::ops::pool::PoolFunction;
use crate::ops::reduce::ReduceFunction;
use crate::ops::resample::{Filter, Resample};
use crate::tensor::DType;

fn is_max(call: &Call<'_>) -> bool {
    call.class().contains("Max")
}

pub(crate) fn windowed(call: &Call<'_>) -> Result<Outputs> {
    let sizes = call.config.sizes_or("pool_size", call.spatial_rank(), 2)?;
    let window = window(&call.config, sizes.clone(), &sizes)?;
    let function = if is_max(call) { PoolFunction::Max } else { PoolFunction::Average };
    Ok(call.spatially(&call.floats()?, &|input| input.pool(function, &window))?.into())
}

pub(crate) fn global(call: &Call<'_>) -> Result<Outputs> {
    let rank = call.spatial_rank();
    let keep_dims = call.config.flag("keepdims", false)?;
    let axes: Vec<usize> = (1..=rank).collect();
    let reduce = |input: &Symbol| match call.mask() {
        _ if is_max(call) => input.reduce(ReduceFunction::Max, &axes, keep_dims),
        Some(mask) if rank == 1 && !call.follows_tfjs("the mask in a global average") => {
            let mask = mask.expect_rank(2)?.expand(2)?;
            let sum = |x: Symbol| x.reduce(ReduceFunction::Sum, &axes, keep_dims);
            sum(input.where_else(&mask, 0)?)?.div(&sum(mask.cast(DType::F32)?)?)
        }
        _ => input.reduce(ReduceFunction::Mean, &axes, keep_dims),
    };
    Ok(call.spatially(&call.floats()?, &reduce)?.into())
}

pub(crate) fn adaptive(call: &Call<'_>) -> Result<Outputs> {
    let sizes = call.config.sizes("output_size", call.spatial_rank())?;
    let filter = if is_max(call) { Filter::CoveringMax } else { Filter::CoveringMean };
    let pool = |input: &Symbol| input.apply(Resample { filter, antialias: false }, &[&call.builder.indices(&sizes)?]);
    Ok(call.spatially(&call.floats()?, &pool)?.into())
}
