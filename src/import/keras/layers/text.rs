//! Look-up layers and text vectorisation.

use std::sync::Arc;

use super::categories::{OutOfRange, as_keys, encode, hasher, key};
use crate::error::{Result, ensure, err};
use crate::import::builder::Symbol;
use crate::import::keras::call::{Call, Outputs};
use crate::import::keras::config::{self, is_among};
use crate::import::keras::custom;
use crate::import::keras::objects::{function_name, registered_as};
use crate::ops::categories::{Hasher, Lookup, Splitting, Tokenize, Vocabulary};
use crate::ops::compare::Comparison;
use crate::tensor::{DType, Tensor, try_collect, try_extend, try_push, try_resize, within_budget};

const MOST_UNKNOWN_NUMBERS: usize = 1 << 20;

/// The most widths of n-grams in one layer, and the greatest width.
const MOST_NGRAMS: usize = 64;

/// A layer's tokens in the order of their numbers: the mask if it has a number, the unknown ones, then the rest.
struct Tokens {
    all: Vec<Vec<u8>>,
    unknown_token: Vec<u8>,
    vocabulary: Arc<Vocabulary>,
    /// How many special tokens the config's list left out.
    omitted: usize,
}

fn is_numbered(call: &Call<'_>) -> Result<bool> {
    Ok(call.config.text("output_mode", "int")? == "int")
}

fn tokens(call: &Call<'_>) -> Result<Tokens> {
    let config = &call.config;
    let is_integer = call.class() == "IntegerLookup";
    let token =
        |name| config.get(name).map(|value| key(value).ok_or_else(|| config.invalid(name, "a token"))).transpose();
    let mask = if call.class() == "TextVectorization" { Some(Vec::new()) } else { token("mask_token")? };
    let unknown_token =
        token("oov_token")?.unwrap_or_else(|| if is_integer { b"-1".to_vec() } else { b"[UNK]".to_vec() });
    let unknown_count = config.optional_sizes("num_oov_indices", 1, 0)?.map_or(1, |sizes| sizes[0]);
    ensure!(
        unknown_count <= MOST_UNKNOWN_NUMBERS,
        LimitExceeded,
        "{unknown_count} numbers for unknown tokens are past the limit"
    );
    let listed = match config.get("vocabulary") {
        Some(serde_json::Value::Array(listed)) => listed.iter().map(key).collect::<Option<Vec<_>>>(),
        Some(_) => {
            return Err(err!(Unsupported, "its vocabulary names a file: save the model as .keras, which holds it"));
        }
        None => return Err(err!(InvalidModel, "it has no vocabulary: adapt it, and save the model as .keras")),
    };
    let listed = listed.ok_or_else(|| config.invalid("vocabulary", "strings or integers"))?;
    let mut all: Vec<Vec<u8>> = mask.iter().filter(|_| is_numbered(call).unwrap_or(false)).cloned().collect();
    let first_unknown = all.len();
    within_budget(unknown_count, unknown_token.len())?;
    try_resize(&mut all, first_unknown + unknown_count, unknown_token.clone())?;
    let special = all.len();
    let omitted = if listed.starts_with(&all) { 0 } else { all.len() };
    try_extend(&mut all, listed.into_iter().skip(special - omitted))?;

    let mut numbers: std::collections::HashMap<_, _> = all[special..].iter().cloned().zip(special as i64..).collect();
    numbers.extend(mask.map(|mask| (mask, if first_unknown == 1 { 0 } else { -1 })));
    let is_hashed = !is_integer || config.text("oov_method", "floormod")? == "farmhash";
    let spread = Some(hasher(config)?).filter(|_| is_hashed).unwrap_or(Hasher::Value);
    config.ignore("oov_method vocabulary_size vocabulary_dtype");
    if !is_among(&config.text("encoding", "utf-8")?.to_ascii_lowercase(), "utf-8 utf8 ascii") {
        return Err(config.unsupported("encoding"));
    }
    let vocabulary = Arc::new(Vocabulary { numbers, unknown: first_unknown..special, spread });
    Ok(Tokens { all, unknown_token, vocabulary, omitted })
}

/// Puts token numbers in the form that the layer's `output_mode` names.
fn encoded(call: &Call<'_>, numbers: &Symbol, tokens: &Tokens) -> Result<Symbol> {
    let config = &call.config;
    let most = config.optional_size("max_tokens")?;
    let pads = config.flag("pad_to_max_tokens", false)?;
    let depth = most.filter(|_| pads).unwrap_or(tokens.all.len());
    let output = encode(call, numbers, "int", depth, OutOfRange::IsIgnored)?;
    if !config.text("output_mode", "")?.starts_with("tf") {
        let is_integer =
            output.dtype == DType::I64 || call.follows_keras3("the type of the vectors of a look-up layer");
        return if is_integer { output.cast(DType::I64) } else { Ok(output) };
    }
    let given =
        config::items(config.required("idf_weights")?).iter().map(|weight| Some(config::number(weight)? as f32));
    let given = given.collect::<Option<Vec<f32>>>().ok_or_else(|| config.invalid("idf_weights", "numbers"))?;
    let fits = (tokens.all.len()..=depth).contains(&(given.len() + tokens.omitted));
    ensure!(fits, ShapeMismatch, "it has {} tokens and {} idf weights", tokens.all.len() - tokens.omitted, given.len());
    // Unknown tokens get the mean weight, unless the lists include them.
    let mean = given.iter().sum::<f32>() / given.len() as f32;
    let weights = try_collect(std::iter::repeat_n(mean, tokens.omitted).chain(given))?;
    output.mul(&call.builder.array(&[weights.len()], &weights)?.pad(&[[0, depth - weights.len()]])?)
}

pub(crate) fn lookup(call: &Call<'_>) -> Result<Outputs> {
    let tokens = tokens(call)?;
    let input = as_keys(&call.input()?)?;
    let is_integer = call.class() == "IntegerLookup";
    let inverts = call.config.flag("invert", false)?;
    let wanted = if is_integer || inverts { DType::I64 } else { DType::String };
    ensure!(input.dtype == wanted, TypeMismatch, "wants {wanted}, got {input}");
    if !inverts {
        let numbers = input.apply_as(DType::I64, Lookup(tokens.vocabulary.clone()), &[])?;
        return Ok(encoded(call, &numbers, &tokens)?.into());
    }
    call.config.ignore("max_tokens output_mode sparse pad_to_max_tokens");
    // One more entry stands for every number that is out of range.
    let count = tokens.all.len();
    let mut entries = tokens.all;
    try_push(&mut entries, tokens.unknown_token)?;
    let table = match is_integer {
        true => {
            let integers: Vec<i64> =
                try_collect(entries.iter().map_while(|digits| str::from_utf8(digits).ok()?.parse().ok()))?;
            if integers.len() < entries.len() {
                return Err(call.config.invalid("vocabulary", "integers"));
            }
            Tensor::from_slice([count + 1], &integers)?
        }
        false => Tensor::from_strings([count + 1], &entries)?,
    };
    let positions = input.min(count)?.where_else(&input.compare(Comparison::GreaterEqual, 0)?, count)?;
    Ok(call.builder.constant(table).gather(&positions, 0)?.into())
}

pub(crate) fn vectorization(call: &Call<'_>) -> Result<Outputs> {
    let config = &call.config;
    let tokens = tokens(call)?;
    let mut input = call.input()?;
    ensure!(input.dtype == DType::String, TypeMismatch, "wants strings, got {input}");
    // For these two options, a null is not the default.
    let choice = |key, default| {
        if config.has(key) { config.get(key).map_or(Some(""), function_name) } else { Some(default) }
    };
    let (lowers, strips) = match choice("standardize", "lower_and_strip_punctuation").unwrap_or("?") {
        "" => (false, false),
        "lower" => (true, false),
        "strip_punctuation" => (false, true),
        "lower_and_strip_punctuation" => (true, true),
        other => {
            let unknown = || err!(Unsupported, "its standardize function {other:?} is not among the custom objects");
            let name = registered_as(other, call.model.custom).ok_or_else(unknown)?;
            input = custom::function(call, name, config.required("standardize")?, &input)?
                .changed(|facts| facts.shape = input.shape.clone());
            (false, false)
        }
    };
    let splitting = match choice("split", "whitespace") {
        Some("") => Splitting::None,
        Some("whitespace") => Splitting::Words,
        Some("character") => Splitting::Characters,
        _ => return Err(config.unsupported("split")),
    };
    // Each text is a row, whose last axis holds it alone, or else the tokens that it is already split into.
    let rows = match (splitting, input.rank()) {
        (Splitting::None, _) => input.padded_to(1)?,
        (_, 0 | 1) => input.expand(input.rank())?,
        (_, rank) => input.squeeze(rank - 1)?.expand(rank - 1)?,
    };
    let ngrams = match (config.get("ngrams"), config.ints("ngrams")?.unwrap_or(vec![1])) {
        (_, widths)
            if widths.len() > MOST_NGRAMS || widths.iter().any(|width| !(1..=MOST_NGRAMS as i64).contains(width)) =>
        {
            return Err(config.unsupported("ngrams"));
        }
        (Some(serde_json::Value::Number(_)), most) => (1..=most[0] as usize).collect(),
        (_, widths) => widths.into_iter().map(|width| width as usize).collect(),
    };
    let length = config.optional_size("output_sequence_length")?;
    let is_numbered = is_numbered(call)?;
    let padding = if is_numbered { 0 } else { -1 };
    let op = Tokenize { lowers, strips, splitting, ngrams, vocabulary: tokens.vocabulary.clone(), length, padding };
    // With no set length, the longest text decides it.
    let shape = [&rows.shape[..rows.rank() - 1], &[length]].concat();
    Ok(encoded(call, &rows.apply_stating(DType::I64, shape, op, &[])?, &tokens)?.into())
}
