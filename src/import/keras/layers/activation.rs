//! Activations, by name and as layers.

use serde_json::Value as Json;

use crate::error::{Result, err};
use crate::import::builder::Symbol;
use crate::import::keras::call::{Call, FakeQuantizer, Outputs, single};
use crate::import::keras::config::is_among;
use crate::import::keras::custom;
use crate::import::keras::dialect::Version;
use crate::import::keras::objects::{function_name, registered_as, trained_activation};
use crate::import::keras::spec::{Class, snake_case};
use crate::import::keras::tree::Arguments;
use crate::ops::binary::BinaryFunction;
use crate::ops::compare::Comparison::{Greater, Less};
use crate::ops::cumulative::Cumulative;
use crate::ops::reduce::ReduceFunction;

use crate::ops::unary::UnaryFunction;
use crate::tensor::DType;

/// What a masked score becomes before a softmax.
pub(super) const MASKED_SCORE: f32 = -1e9;

const NAMES: &str = "linear relu relu6 leaky_relu elu celu selu gelu gelu_new glu sigmoid hard_sigmoid log_sigmoid \
    sparse_sigmoid silu swish hard_silu hard_swish mish softplus softsign sparse_plus squareplus tanh hard_tanh \
    tanh_shrink hard_shrink soft_shrink exponential softmax softmax_v2 log_softmax log_softmax_v2 sparsemax \
    no_op_activation";

pub(crate) fn is_builtin(name: &str) -> bool {
    is_among(&snake_case(name), NAMES)
}

impl Call<'_> {
    /// Adds the layer's bias, if it has one, and applies its activation.
    pub fn finish(&self, output: &Symbol) -> Result<Symbol> {
        self.activate("activation", "linear", &self.biased("", output)?)
    }
    /// Applies the activation that an option names.
    pub fn activate(&self, key: &str, default: &str, input: &Symbol) -> Result<Symbol> {
        let input = self.fake_quantized(FakeQuantizer::BEFORE_ACTIVATION, input)?;
        self.fake_quantized(FakeQuantizer::AFTER_ACTIVATION, &self.activate_plainly(key, default, &input)?)
    }

    fn activate_plainly(&self, key: &str, default: &str, input: &Symbol) -> Result<Symbol> {
        let value = trained_activation(self.config.get(key).unwrap_or(&Json::Null));
        let name = if value.is_null() { Some(default) } else { function_name(value) };
        let name = name.ok_or_else(|| self.config.invalid(key, "an activation"))?;
        if let Some(registered) = registered_as(name, self.model.custom) {
            return custom::function(self, registered, value, input);
        }
        if !value["config"].is_object() || name == "NoOpActivation" {
            // TF.js spells them in camel case.
            return self.named_activation(&snake_case(name), input);
        }
        // A layer stands in for the function. Weights of its own would have no place in the file's lists.
        let spec = (self.model.dispatch.parse)(value.clone(), self.version())?;
        let call = Call::new(self.model, &spec, Arguments::of(input.with_mask(None)));
        match spec.class {
            Class::Builtin("Activation" | "ReLU" | "LeakyReLU" | "ELU" | "ThresholdedReLU") => single(&layer(&call)?),
            Class::Builtin("Softmax") => single(&softmax(&call)?),
            _ => Err(self.config.unsupported(key)),
        }
    }

    pub fn named_activation(&self, name: &str, x: &Symbol) -> Result<Symbol> {
        match name {
            "linear" | "no_op_activation" => Ok(x.clone()),
            "relu" => x.clamp(0.0, f32::INFINITY),
            "relu6" => x.clamp(0.0, 6.0),
            "leaky_relu" => x.unary(UnaryFunction::LeakyRelu(0.2)),
            "elu" | "celu" => x.unary(UnaryFunction::Elu(1.0)),
            "selu" => x.unary(UnaryFunction::Selu),
            "gelu" => x.unary(UnaryFunction::Gelu),
            "gelu_new" => x.unary(UnaryFunction::GeluTanh),
            "glu" => x.split().and_then(|[value, gate]| value.mul(&gate.unary(UnaryFunction::Sigmoid)?)),
            "sigmoid" => x.unary(UnaryFunction::Sigmoid),
            "hard_sigmoid" if self.follows_keras3("the slope of hard_sigmoid") => {
                x.unary(UnaryFunction::HardSigmoid(1.0 / 6.0))
            }
            "hard_sigmoid" => x.unary(UnaryFunction::HardSigmoid(0.2)),
            "log_sigmoid" => x.unary(UnaryFunction::Neg)?.unary(UnaryFunction::Softplus)?.unary(UnaryFunction::Neg),
            "sparse_sigmoid" => x.unary(UnaryFunction::HardSigmoid(0.5)),
            "silu" | "swish" => x.unary(UnaryFunction::Swish),
            "hard_silu" | "hard_swish" => x.unary(UnaryFunction::HardSwish),
            "mish" => x.unary(UnaryFunction::Mish),
            "softplus" => x.unary(UnaryFunction::Softplus),
            "softsign" => x.unary(UnaryFunction::Softsign),
            "sparse_plus" => {
                x.add(1)?.max(0)?.unary(UnaryFunction::Square)?.mul(0.25)?.where_else(&x.compare(Less, 1)?, x)
            }
            "squareplus" => x.unary(UnaryFunction::Square)?.add(4)?.unary(UnaryFunction::Sqrt)?.add(x)?.mul(0.5),
            "tanh" => x.unary(UnaryFunction::Tanh),
            "hard_tanh" => x.clamp(-1.0, 1.0),
            "tanh_shrink" => x.sub(&x.unary(UnaryFunction::Tanh)?),
            "hard_shrink" => x.where_else(&x.unary(UnaryFunction::Abs)?.compare(Greater, 0.5)?, 0),
            "soft_shrink" => x.sub(&x.clamp(-0.5, 0.5)?),
            "exponential" => x.unary(UnaryFunction::Exp),
            "softmax" | "softmax_v2" => x.softmax(&[x.axis(-1)?], false),
            "log_softmax" | "log_softmax_v2" => x.softmax(&[x.axis(-1)?], true),
            "sparsemax" => sparsemax(x),
            _ => Err(err!(Unsupported, "the activation {name:?} is neither built in nor registered")),
        }
    }
}

/// The threshold is the greatest of `(sum of the k largest - 1) / k`.
fn sparsemax(x: &Symbol) -> Result<Symbol> {
    let last = x.axis(-1)?;
    let count = x.size(last)?;
    let sorted = x.top_k(&count, DType::I32)?.remove(0);
    let op = Cumulative { function: ReduceFunction::Sum, exclusive: false, reverse: false };
    let sums = sorted.apply(op, &[&x.builder().int(last as i64)?])?;
    let thresholds = sums.sub(1)?.div(&count.range()?.add(1)?.cast(x.dtype)?)?;
    x.sub(&thresholds.reduce(ReduceFunction::Max, &[last], true)?)?.max(0)
}

pub(crate) fn layer(call: &Call<'_>) -> Result<Outputs> {
    let config = &call.config;
    let x = call.floats()?;
    Ok(match call.class() {
        "Activation" => call.activate("activation", "linear", &x)?,
        "LeakyReLU" => {
            x.unary(UnaryFunction::LeakyRelu(config.float("negative_slope", config.float("alpha", 0.3)?)?))?
        }
        "ELU" => x.unary(UnaryFunction::Elu(config.float("alpha", 1.0)?))?,
        "ThresholdedReLU" => x.where_else(&x.compare(Greater, config.float("theta", 1.0)?)?, 0)?,
        _ => {
            let slope = config.float("negative_slope", 0.0)?;
            let threshold = config.float("threshold", 0.0)?;
            relu(&x, slope, config.float("max_value", f32::INFINITY)?, threshold)?
        }
    }
    .into())
}

pub(crate) fn relu(x: &Symbol, slope: f32, most: f32, threshold: f32) -> Result<Symbol> {
    if slope != 0.0 && threshold == 0.0 && most == f32::INFINITY {
        return x.unary(UnaryFunction::LeakyRelu(slope));
    }
    let mut above = if threshold == 0.0 { x.clone() } else { x.where_else(&x.compare(Greater, threshold)?, 0)? };
    if threshold == 0.0 || most != f32::INFINITY {
        above = above.clamp(0.0, most)?;
    }
    if slope == 0.0 { Ok(above) } else { above.add(&x.sub(threshold)?.min(0)?.mul(slope)?) }
}

pub(crate) fn prelu(call: &Call<'_>) -> Result<Outputs> {
    let input = call.floats()?;
    let shared = input.axes(&call.config.ints("shared_axes")?.unwrap_or_default())?;
    let shape: Vec<_> =
        (1..input.rank()).map(|axis| if shared.contains(&axis) { Some(1) } else { input.shape[axis] }).collect();
    Ok(input.binary(BinaryFunction::Prelu, &call.weight("alpha", &shape)?)?.into())
}

pub(crate) fn softmax(call: &Call<'_>) -> Result<Outputs> {
    let input = call.floats()?;
    let axes = input.axes(&call.config.ints("axis")?.unwrap_or(vec![-1]))?;
    let is_robust = call.config.flag("robust_masking", call.version() == Version::Keras3)?;
    let Some(mask) = call.optional_tensor(1, "mask")?.or_else(|| call.mask_in_force()) else {
        return Ok(input.softmax(&axes, false)?.into());
    };
    let is_kept = mask.cast(DType::F32)?.compare(Greater, 0.5)?;
    let scores = match is_robust {
        true => input.where_else(&is_kept, MASKED_SCORE)?,
        false => input.sub(&mask.cast(DType::F32)?.sub(1)?.mul(MASKED_SCORE)?)?,
    };
    Ok(zero_masked(call, &scores.softmax(&axes, false)?, &is_kept)?.into())
}

/// Where a whole row is masked, Keras 2 leaves even weights, and Keras 3 zeros.
pub(super) fn zero_masked(call: &Call<'_>, weights: &Symbol, is_kept: &Symbol) -> Result<Symbol> {
    if call.follows_keras3("a softmax over masked positions") {
        weights.where_else(is_kept, 0)
    } else {
        Ok(weights.clone())
    }
}
