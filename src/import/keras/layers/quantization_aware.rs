//! The layers of TensorFlow Model Optimization's quantisation-aware training. They compute in floats, and round the
//! weights and the results to what integers could hold, over ranges that training has learnt.

use serde_json::Value as Json;

use crate::error::{Result, bail};
use crate::import::builder::Symbol;
use crate::import::keras::call::{Call, FakeQuantizer, Outputs, single};
use crate::import::keras::config::{Config, is_among, items};
use crate::import::keras::objects::{function_name, trained_activation};
use crate::ops::grid::Snap;

/// The activations that are rounded before, and those that are rounded after. Others are not rounded.
const ROUNDED_BEFORE: &str = "softmax sigmoid tanh gelu";
const ROUNDED_AFTER: &str = "linear relu swish gelu";
/// Those after which an `Activation` layer's output is rounded.
const ROUNDED_AS_LAYERS: &str = "relu relu6 swish gelu";

const DEFAULT_BITS: i64 = 8;

#[derive(Clone, Copy)]
struct Rounding {
    bits: i64,
    narrow_range: bool,
    per_channel: bool,
}

impl Rounding {
    /// Declares the two ends of the range of `what`.
    fn learnt(self, call: &Call<'_>, what: &str) -> Result<FakeQuantizer> {
        let shape = if self.per_channel { &[None][..] } else { &[] };
        let range = [call.statistic(&format!("{what}_min"), shape)?, call.statistic(&format!("{what}_max"), shape)?];
        let op = Snap::fake_quantize(self.bits, self.narrow_range, self.per_channel.then_some(-1))?;
        Ok(FakeQuantizer { op, range })
    }
}

/// Over the range that `options` state. They also state a number of bits, which Keras never uses.
fn fixed(call: &Call<'_>, options: &Config<'_>) -> Result<FakeQuantizer> {
    let end = |key| call.builder.array(&[], &[options.float(key, 0.0)?]);
    let op = Snap::fake_quantize(DEFAULT_BITS, options.flag("narrow_range", false)?, None)?;
    Ok(FakeQuantizer { op, range: [end("init_min")?, end("init_max")?] })
}

/// The class of an object in an option, and its own options.
fn object<'a>(config: &Config<'a>, key: &str) -> Result<(&'a str, Config<'a>)> {
    let value = config.required(key)?;
    let parts = value["class_name"].as_str().zip(value["config"].as_object());
    parts.map(|(class, options)| (class, Config::new(options))).ok_or_else(|| config.invalid(key, "an object"))
}

/// `QuantizeLayer`, which rounds a model's input.
pub(crate) fn input(call: &Call<'_>) -> Result<Outputs> {
    call.expect_inference()?;
    let input = call.floats()?.with_mask(None);
    let output = match call.config.get("quantizer") {
        Some(_) => rounded_input(call, &input)?,
        None => input,
    };
    call.statistic("optimizer_step", &[])?;
    Ok(output.into())
}

fn rounded_input(call: &Call<'_>, input: &Symbol) -> Result<Symbol> {
    let (class, options) = object(&call.config, "quantizer")?;
    let narrow_range = options.flag("narrow_range", false)?;
    let bits = options.int("num_bits", DEFAULT_BITS)?;
    let per_channel = class == "LastValueQuantizer" && options.flag("per_axis", false)?;
    match class {
        "NoQuantizer" => Ok(input.clone()),
        "AllValuesQuantizer" | "LastValueQuantizer" | "MovingAverageQuantizer" => {
            Rounding { bits, narrow_range, per_channel }.learnt(call, &call.spec.name)?.apply(input)
        }
        "FixedQuantizer" => fixed(call, &options)?.apply(input),
        _ => bail!(Unsupported, "its quantiser, {class:?}, is not one of TensorFlow Model Optimization's own"),
    }
}

/// `QuantizeAnnotate`, which only marks a layer for later.
pub(crate) fn annotation(call: &Call<'_>) -> Result<Outputs> {
    call.config.ignore("quantize_config");
    call.model.call(call.spec.child("layer")?, call.take_arguments())
}

/// A wrapper's `quantize_config`, which says what to round in the layer that it holds.
struct Scheme<'a> {
    class: &'a str,
    options: Config<'a>,
    /// False for a layer that is wrapped only because a quantised one reads it.
    rounds_weights: bool,
    /// The options of a range that takes the place of the learnt ones, for the results.
    fixed_range: Option<Config<'a>>,
}

impl<'a> Scheme<'a> {
    fn of(call: &Call<'a>) -> Result<Self> {
        let (class, options) = object(&call.config, "quantize_config")?;
        let mut scheme = Self { class, options, rounds_weights: true, fixed_range: None };
        if scheme.class == "FixedQuantizeConfig" {
            let (class, options) = object(&scheme.options, "config")?;
            scheme = Self { class, options, fixed_range: Some(scheme.options), ..scheme };
        }
        if scheme.class == "OutputOnlyConfig" {
            let (class, options) = object(&scheme.options, "quantize_config")?;
            scheme = Self { class, options, rounds_weights: false, ..scheme };
        }
        Ok(scheme)
    }

    /// The sort of layer that one of the default schemes is for, as in `Conv`.
    fn kind(&self) -> Option<&str> {
        let rest = ["Default8Bit", "DefaultNBit"].iter().find_map(|family| self.class.strip_prefix(family))?;
        rest.strip_suffix("QuantizeConfig")
    }

    fn rounds_output(&self, activation: &str) -> Result<bool> {
        let is_asked = self.options.flag("quantize_output", true)?;
        match (self.kind(), self.class) {
            (Some("" | "Conv" | "ConvTranspose" | "Output"), _) => Ok(is_asked),
            (Some("Activation"), _) => Ok(is_asked && is_among(activation, ROUNDED_AS_LAYERS)),
            (_, "NoOpQuantizeConfig") => Ok(false),
            (_, class) => {
                bail!(Unsupported, "its {class:?} is Python code, which Serin never runs: convert to .tflite")
            }
        }
    }

    fn listed(&self, key: &str) -> &'a [Json] {
        self.options.get(key).map(items).unwrap_or_default()
    }

    fn for_weight(&self, call: &Call<'_>, name: &str) -> Result<FakeQuantizer> {
        let bits = self.options.int("num_bits_weight", DEFAULT_BITS)?;
        Rounding { bits, narrow_range: true, per_channel: self.kind() == Some("Conv") }.learnt(call, name)
    }

    fn for_result(&self, call: &Call<'_>, name: &str) -> Result<FakeQuantizer> {
        let bits = self.options.int("num_bits_activation", DEFAULT_BITS)?;
        match &self.fixed_range {
            Some(options) => fixed(call, options),
            None => Rounding { bits, narrow_range: false, per_channel: false }.learnt(call, name),
        }
    }
}

/// `QuantizeWrapper`. Its own weights are the step, and then the ranges in the order of their use.
pub(crate) fn wrapper(call: &Call<'_>) -> Result<Outputs> {
    call.expect_inference()?;
    let layer = call.spec.child("layer")?;
    let scheme = Scheme::of(call)?;
    let activation = layer.options.get("activation").map(trained_activation);
    let activation = activation.and_then(function_name).unwrap_or_default();
    let rounds_output = scheme.rounds_output(activation)?;

    call.statistic("optimizer_step", &[])?;
    let mut inner = Vec::new();
    for name in scheme.listed("weight_attrs").iter().filter(|_| scheme.rounds_weights) {
        let name = name.as_str().ok_or_else(|| scheme.options.invalid("weight_attrs", "names"))?;
        inner.push((name.to_owned(), scheme.for_weight(call, name)?));
    }
    let sides = [(FakeQuantizer::BEFORE_ACTIVATION, ROUNDED_BEFORE), (FakeQuantizer::AFTER_ACTIVATION, ROUNDED_AFTER)];
    for (name, rounded) in sides {
        if !scheme.listed("activation_attrs").is_empty() && is_among(activation, rounded) {
            inner.push((name.to_owned(), scheme.for_result(call, name)?));
        }
    }
    call.model.fake_quantizers.borrow_mut().insert(layer.identity, inner);

    let arguments = call.take_arguments().map(&mut |input| Ok(input.with_mask(None)))?;
    let outputs = call.model.call(layer, arguments)?;
    if rounds_output { Ok(scheme.for_result(call, "output")?.apply(&single(&outputs)?)?.into()) } else { Ok(outputs) }
}
