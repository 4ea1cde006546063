//! Reads a layer's options, and notices those that nothing read.

use std::cell::RefCell;

use serde_json::{Map, Value as Json};

use crate::error::{Error, Result, bail, ensure, err};
use crate::tensor::{DType, MAX_ELEMENTS, MAX_RANK};

/// Options that matter only to training, to how Keras runs a layer, or to the building of its weights.
const INERT: &str = "name trainable dtype autocast dynamic seed rng_type dropout recurrent_dropout rate noise_shape \
    momentum renorm_clipping renorm_momentum synchronized fused virtual_batch_size adjustment unit_forget_bias \
    implementation unroll use_cudnn flash_attention input_shape batch_input_shape batch_shape batch_size input_dim \
    input_length build_input_shape query_shape key_shape value_shape partitioner has_input_vocabulary lora_rank \
    lora_alpha bounding_box_format power_iterations optional";

/// Whether `word` is one of the space-separated `words`.
pub(super) fn is_among(word: &str, words: &str) -> bool {
    words.split_ascii_whitespace().any(|listed| listed == word)
}

pub(super) fn is_inert(key: &str) -> bool {
    ["initializer", "regularizer", "constraint"].iter().any(|suffix| key.ends_with(suffix)) || is_among(key, INERT)
}

/// Whether a value is one that turns an option off.
pub(super) fn is_off(value: &Json) -> bool {
    matches!(value, Json::Null | Json::Bool(false))
}

/// The value inside the tags that Keras puts around tuples, shapes and arrays.
pub(super) fn untagged(value: &Json) -> &Json {
    let inner = match value["class_name"].as_str() {
        Some("__tuple__" | "TensorShape") => value.get("items").or_else(|| value.get("config")),
        Some("__numpy__" | "__tensor__" | "__bytes__") => value.get("config"),
        _ => None,
    };
    inner.map_or(value, |inner| inner.get("value").unwrap_or(inner))
}

pub(super) fn number(value: &Json) -> Option<f64> {
    match untagged(value) {
        Json::Bool(flag) => Some(f64::from(u8::from(*flag))),
        Json::String(text) if text == "NaN" => Some(f64::NAN),
        other => other.as_f64(),
    }
}

pub(super) fn integer(value: &Json) -> Option<i64> {
    untagged(value).as_i64().or_else(|| number(value).filter(|number| number.fract() == 0.0).map(|whole| whole as i64))
}

/// The items of a list, or a lone value as a list of one.
pub(super) fn items(value: &Json) -> &[Json] {
    let value = untagged(value);
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// The shape and the elements of nested lists, if they are rectangular.
pub(super) fn array(value: &Json) -> Option<(Vec<usize>, Vec<&Json>)> {
    let mut shape = Vec::new();
    let mut level = vec![untagged(value)];
    while let Some(size) = level.first().and_then(|first| first.as_array()).map(Vec::len) {
        let rows = level.iter().map(|row| row.as_array().filter(|row| row.len() == size));
        level = rows.collect::<Option<Vec<_>>>()?.into_iter().flatten().map(untagged).collect();
        shape.push(size);
    }
    Some((shape, level))
}

/// The element type with this name. Keras 3 wraps the name in a policy.
pub(super) fn dtype(value: &Json) -> Result<DType> {
    let name = dtype_name(value).unwrap_or_default();
    let name = name.trim_start_matches("mixed_").trim_start_matches("DT_").to_ascii_lowercase();
    let name = match name.as_str() {
        "float" => "float32",
        "double" => "float64",
        "half" => "float16",
        "int" => "int32",
        other => other,
    };
    let found = (1..=DType::BF16 as i32).filter_map(DType::from_code).find(|dtype| dtype.name() == name);
    found.ok_or_else(|| err!(Unsupported, "the type or policy {value} is not supported"))
}

pub(super) fn dtype_name(value: &Json) -> Option<&str> {
    [value, &value["config"]["name"], &value["type"]].into_iter().find_map(Json::as_str)
}

/// How a policy of Keras 3 quantises a layer, as in `int8`.
pub(super) fn quantization_mode(policy: &Json) -> Option<&str> {
    let is_quantized = policy["class_name"].as_str().is_some_and(|class| class.contains("Quantized"));
    let stated = policy["config"]["mode"].as_str().or(is_quantized.then_some(""));
    dtype_name(policy).and_then(|name| name.split_once("_from_")).map(|(mode, _source)| mode).or(stated)
}

/// A layer's options. A null stands for the default, as TF.js writes it.
pub(crate) struct Config<'a> {
    options: &'a Map<String, Json>,
    read: RefCell<Vec<String>>,
}

impl<'a> Config<'a> {
    pub fn new(options: &'a Map<String, Json>) -> Self {
        Self { options, read: RefCell::default() }
    }

    pub fn has(&self, key: &str) -> bool {
        self.options.contains_key(key)
    }

    pub fn get(&self, key: &str) -> Option<&'a Json> {
        let (key, value) = self.options.get_key_value(key)?;
        self.read.borrow_mut().push(key.clone());
        Some(untagged(value)).filter(|value| !value.is_null())
    }

    pub fn required(&self, key: &str) -> Result<&'a Json> {
        self.get(key).ok_or_else(|| err!(InvalidModel, "the option '{key}' is missing"))
    }

    /// Declares that the space-separated options have no effect on inference.
    pub fn ignore(&self, keys: &str) {
        keys.split_ascii_whitespace().for_each(|key| _ = self.get(key));
    }

    /// Counts as read what another reader of the same options has read.
    pub fn also_read(&self, other: &Config<'_>) {
        other.read.borrow().iter().for_each(|key| _ = self.get(key));
    }

    /// Declares that no option has an effect, for layers that act only in training.
    pub fn ignore_all(&self) {
        self.read.borrow_mut().extend(self.options.keys().cloned());
    }

    /// Fails if an option that is turned on was never read.
    pub fn expect_all_read(&self) -> Result<()> {
        let read = self.read.borrow();
        let mut unread = self.options.iter().filter(|(key, _)| !read.contains(key) && !is_inert(key));
        unread.find(|(_, value)| !is_off(value)).map_or(Ok(()), |(key, _)| Err(self.unsupported(key)))
    }

    pub fn unsupported(&self, key: &str) -> Error {
        err!(Unsupported, "the option '{}' is not supported with the value {}", key.escape_debug(), self.shown(key))
    }

    pub fn invalid(&self, key: &str, wanted: &str) -> Error {
        err!(InvalidModel, "the option '{key}' wants {wanted}, got {}", self.shown(key))
    }

    pub fn flag(&self, key: &str, default: bool) -> Result<bool> {
        let flag = |value| number(value).map(|number| number != 0.0).ok_or_else(|| self.invalid(key, "true or false"));
        self.get(key).map_or(Ok(default), flag)
    }

    pub fn optional_float(&self, key: &str) -> Result<Option<f32>> {
        let float = |value| number(value).map(|number| number as f32).ok_or_else(|| self.invalid(key, "a number"));
        self.get(key).map(float).transpose()
    }

    pub fn float(&self, key: &str, default: f32) -> Result<f32> {
        Ok(self.optional_float(key)?.unwrap_or(default))
    }

    pub fn text(&self, key: &str, default: &'a str) -> Result<&'a str> {
        self.get(key).map_or(Ok(default), |value| value.as_str().ok_or_else(|| self.invalid(key, "a string")))
    }

    /// A list of integers, or one.
    pub fn ints(&self, key: &str) -> Result<Option<Vec<i64>>> {
        let ints = |value| items(value).iter().map(integer).collect::<Option<_>>();
        self.get(key).map(|value| ints(value).ok_or_else(|| self.invalid(key, "integers"))).transpose()
    }

    pub fn int(&self, key: &str, default: i64) -> Result<i64> {
        match self.ints(key)?.as_deref() {
            None => Ok(default),
            Some(&[value]) => Ok(value),
            Some(_) => Err(self.invalid(key, "one integer")),
        }
    }

    /// `count` sizes of at least `least`, or one that stands for all.
    pub fn optional_sizes(&self, key: &str, count: usize, least: usize) -> Result<Option<Vec<usize>>> {
        let Some(ints) = self.ints(key)? else { return Ok(None) };
        let size = |&int| usize::try_from(int).ok().filter(|size| (least..=MAX_ELEMENTS).contains(size));
        match ints.iter().map(size).collect::<Option<Vec<_>>>() {
            Some(sizes) if sizes.len() == count => Ok(Some(sizes)),
            Some(sizes) if sizes.len() == 1 => Ok(Some(vec![sizes[0]; count])),
            _ => Err(self.invalid(key, &format!("{count} size(s) from {least} to {MAX_ELEMENTS}"))),
        }
    }

    pub fn sizes_or(&self, key: &str, count: usize, default: usize) -> Result<Vec<usize>> {
        Ok(self.optional_sizes(key, count, 1)?.unwrap_or_else(|| vec![default; count]))
    }

    pub fn sizes(&self, key: &str, count: usize) -> Result<Vec<usize>> {
        self.required(key)?;
        self.sizes_or(key, count, 1)
    }

    pub fn optional_size(&self, key: &str) -> Result<Option<usize>> {
        Ok(self.optional_sizes(key, 1, 1)?.map(|sizes| sizes[0]))
    }

    pub fn size(&self, key: &str) -> Result<usize> {
        Ok(self.sizes(key, 1)?[0])
    }

    /// A shape in which null or -1 is a free dimension.
    pub fn shape(&self, key: &str) -> Result<Option<Vec<Option<usize>>>> {
        let Some(sizes) = self.get(key).map(items) else { return Ok(None) };
        ensure!(sizes.len() <= MAX_RANK, LimitExceeded, "the rank of '{key}' is past the limit of {MAX_RANK}");
        let size = |size: &Json| match integer(size) {
            Some(fixed) if (0..=MAX_ELEMENTS as i64).contains(&fixed) => Ok(Some(fixed as usize)),
            free if free == Some(-1) || size.is_null() => Ok(None),
            _ => Err(self.invalid(key, "a shape")),
        };
        sizes.iter().map(size).collect::<Result<_>>().map(Some)
    }

    pub fn channels_first(&self) -> Result<bool> {
        match self.text("data_format", "channels_last")? {
            "channels_last" => Ok(false),
            "channels_first" => Ok(true),
            _ => bail!(InvalidModel, "the data format {} is unknown", self.shown("data_format")),
        }
    }

    /// An option's value, cut to a length that suits a message.
    fn shown(&self, key: &str) -> String {
        self.options.get(key).unwrap_or(&Json::Null).to_string().chars().take(120).collect()
    }
}
