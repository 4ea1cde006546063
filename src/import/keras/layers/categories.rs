//! Layers that turn features into category numbers, and numbers into vectors.

use serde_json::Value as Json;

use crate::error::{Result, ensure};
use crate::import::builder::Symbol;
use crate::import::keras::call::{Call, Outputs};
use crate::import::keras::config::{self, Config};
use crate::import::keras::dialect::Version;
use crate::ops::bucketize::Bucketize;
use crate::ops::categories::{Count, Cross, Hash, Hasher};
use crate::tensor::DType;

/// Strings stay as they are, and numbers become 64-bit integers.
pub(super) fn as_keys(input: &Symbol) -> Result<Symbol> {
    if input.dtype == DType::String { Ok(input.clone()) } else { input.cast(DType::I64) }
}

/// A string's bytes, or an integer's digits.
pub(super) fn key(value: &Json) -> Option<Vec<u8>> {
    let text = config::untagged(value).as_str().map(str::to_owned);
    text.or_else(|| Some(config::integer(value)?.to_string())).map(String::into_bytes)
}

pub(super) fn hasher(config: &Config<'_>) -> Result<Hasher> {
    match config.ints("salt")?.as_deref() {
        None => Ok(Hasher::Farm),
        Some(&[both]) => Ok(Hasher::Sip([both as u64; 2])),
        Some(&[first, second]) => Ok(Hasher::Sip([first as u64, second as u64])),
        Some(_) => Err(config.invalid("salt", "one integer or two")),
    }
}

/// How often each of `depth` categories occurs along the last axis.
pub(super) fn count(indices: &Symbol, op: Count, weights: Option<&Symbol>) -> Result<Symbol> {
    let indices = indices.padded_to(1)?.cast(DType::I64)?;
    let inputs: Vec<&Symbol> = [&indices].into_iter().chain(weights).collect();
    Symbol::apply_to_all(DType::F32, op, &Symbol::of_one_shape(&inputs))
}

/// What becomes of a number that is no category's.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum OutOfRange {
    Fails,
    IsIgnored,
}

/// Puts category numbers in the form that the layer's `output_mode` names. The vectors are floats.
pub(super) fn encode(
    call: &Call<'_>,
    indices: &Symbol,
    default_mode: &str,
    depth: usize,
    out_of_range: OutOfRange,
) -> Result<Symbol> {
    let is_strict = out_of_range == OutOfRange::Fails;
    // Apps get dense tensors, which hold the same values.
    call.config.ignore("sparse");
    let op = |is_binary| Count { depth, is_binary, is_strict };
    match call.config.text("output_mode", "")? {
        "" if default_mode == "int" => Ok(indices.clone()),
        "int" => Ok(indices.clone()),
        "one_hot" => {
            let has_axis =
                indices.shape.last() == Some(&Some(1)) && (indices.rank() > 1 || call.version() == Version::Keras2);
            count(
                &if has_axis { indices.clone() } else { indices.padded_to(1)?.expand(indices.rank().max(1))? },
                op(true),
                None,
            )
        }
        "" | "multi_hot" | "binary" => count(indices, op(true), None),
        "count" | "tf_idf" | "tf-idf" => {
            let weights =
                call.optional_tensor(1, "count_weights")?.map(|weights| weights.cast(DType::F32)).transpose()?;
            count(indices, op(false), weights.as_ref())
        }
        _ => Err(call.config.unsupported("output_mode")),
    }
}

/// Vectors have the layer's type, and so do numbers if that is an integer type.
fn typed(call: &Call<'_>, output: &Symbol) -> Result<Outputs> {
    let dtype = call.config.get("dtype").map(config::dtype).transpose()?.filter(|dtype| !dtype.is_float());
    Ok(output.cast(dtype.unwrap_or(output.dtype))?.into())
}

pub(crate) fn category_encoding(call: &Call<'_>) -> Result<Outputs> {
    let depth = call.config.optional_size("max_tokens")?.map_or_else(|| call.config.size("num_tokens"), Ok)?;
    let out_of_range = if call.version() == Version::Keras2 { OutOfRange::Fails } else { OutOfRange::IsIgnored };
    typed(call, &encode(call, &call.input()?, "multi_hot", depth, out_of_range)?)
}

pub(super) fn bucketize(input: &Symbol, config: &Config<'_>, key: &str) -> Result<(Symbol, usize)> {
    let boundaries = config::items(config.required(key)?).iter().map(|bound| Some(config::number(bound)? as f32));
    let boundaries = boundaries.collect::<Option<Vec<f32>>>().filter(|bounds| bounds.is_sorted());
    let boundaries = boundaries.ok_or_else(|| config.invalid(key, "numbers in rising order"))?;
    let count = boundaries.len() + 1;
    let buckets = input.cast(DType::F32)?.apply_as(DType::I32, Bucketize { boundaries }, &[])?;
    Ok((buckets.cast(DType::I64)?, count))
}

pub(crate) fn discretization(call: &Call<'_>) -> Result<Outputs> {
    call.config.ignore("num_bins epsilon");
    let (buckets, count) = bucketize(&call.input()?, &call.config, "bin_boundaries")?;
    let output = encode(call, &buckets, "int", count, OutOfRange::IsIgnored)?;
    let gives_numbers = !output.dtype.is_float();
    if gives_numbers && call.dialect().numbers_buckets_in_int32(call.config.get("dtype").and_then(config::dtype_name)) {
        return Ok(output.cast(DType::I32)?.into());
    }
    typed(call, &output)
}

pub(crate) fn hashing(call: &Call<'_>) -> Result<Outputs> {
    let config = &call.config;
    let input = as_keys(&call.input()?)?;
    let bins = config.size("num_bins")?;
    let mask = config
        .get("mask_value")
        .map(|value| key(value).ok_or_else(|| config.invalid("mask_value", "a string or an integer")));
    let op = Hash { hasher: hasher(config)?, bins, mask: mask.transpose()?.filter(|_| bins > 1) };
    typed(call, &encode(call, &input.apply_as(DType::I64, op, &[])?, "int", bins, OutOfRange::IsIgnored)?)
}

pub(super) fn cross(inputs: &[Symbol], bins: usize, seed: Option<i64>) -> Result<Symbol> {
    ensure!(inputs.len() >= 2, InvalidModel, "wants at least 2 inputs, got {}", inputs.len());
    let inputs = inputs.iter().map(as_keys).collect::<Result<Vec<_>>>()?;
    let op = Cross { bins, seed: seed.map_or(Cross::DEFAULT_SEED, |seed| seed as u64) };
    Symbol::apply_to_all(DType::I64, op, &Symbol::of_one_shape(&Vec::from_iter(&inputs)))
}

pub(crate) fn hashed_crossing(call: &Call<'_>) -> Result<Outputs> {
    let bins = call.config.size("num_bins")?;
    typed(call, &encode(call, &cross(&call.inputs()?, bins, None)?, "int", bins, OutOfRange::IsIgnored)?)
}
