//! The layers that Keras 3's `model.quantize("int8")` changes.
//!
//! Their kernels are integers, with a divisor for each output. A product rounds its input to integers too, with a
//! factor for each row, so that it runs on the integer kernels and gives Keras's own sums.

use serde_json::Value as Json;

use crate::error::Result;
use crate::import::builder::{Dim, Symbol};
use crate::import::keras::call::Call;
use crate::import::keras::config::{self, items};
use crate::import::keras::dialect::KERAS_EPSILON;
use crate::kernels::Clamp;
use crate::ops::fully_connected::FullyConnected;
use crate::ops::reduce::ReduceFunction;
use crate::ops::unary::UnaryFunction;
use crate::tensor::DType;

/// The weights that an input is multiplied by.
pub(super) struct Kernel {
    /// Floats, or else int8.
    pub values: Symbol,
    int8: Option<Int8>,
}

#[derive(Clone)]
struct Int8 {
    /// What the products are divided by. It broadcasts against the output.
    divisors: Symbol,
    /// `None` if only the weights are quantised.
    input: Option<InputRounding>,
}

/// Keras's `AbsMaxQuantizer`: the largest magnitude of a row becomes the highest level.
#[derive(Clone, Copy)]
struct InputRounding {
    levels: Clamp,
    epsilon: f32,
}

impl InputRounding {
    const DEFAULT: Self = Self { levels: Clamp { min: -127.0, max: 127.0 }, epsilon: KERAS_EPSILON };
    const OPTION: &str = "quantization_config";

    fn of(call: &Call<'_>) -> Result<Option<Self>> {
        let Some(settings) = call.config.get(Self::OPTION) else { return Ok(Some(Self::DEFAULT)) };
        match &settings["config"]["activation_quantizer"] {
            Json::Null if settings["class_name"] == "Int8QuantizationConfig" => Ok(None),
            quantizer => Self::read(quantizer).map(Some).ok_or_else(|| call.config.unsupported(Self::OPTION)),
        }
    }

    fn read(quantizer: &Json) -> Option<Self> {
        let options = Some(&quantizer["config"]).filter(|_| quantizer["class_name"] == "AbsMaxQuantizer")?;
        let number = |value: &Json| config::number(value).map(|number| number as f32);
        let [min, max] = items(&options["value_range"]) else { return None };
        let levels = Clamp { min: number(min)?, max: number(max)? };
        let fits = options["output_dtype"] == "int8" && levels.min >= i8::MIN.into() && levels.max <= i8::MAX.into();
        fits.then_some(Self { levels, epsilon: number(&options["epsilon"])? })
    }

    /// The levels, as floats, and the factors that gave them.
    fn apply(self, input: &Symbol, axes: &[usize]) -> Result<[Symbol; 2]> {
        let largest = input.unary(UnaryFunction::Abs)?.reduce(ReduceFunction::Max, axes, true)?;
        let factors = input.number(self.levels.max.into())?.div(&largest.add(self.epsilon)?)?;
        let levels = input.mul(&factors)?.unary(UnaryFunction::Round)?.unary(UnaryFunction::Clamp(self.levels))?;
        Ok([levels, factors])
    }
}

impl Kernel {
    /// Declares the weight `name`, then whatever `between` declares, then any divisors: the order in a file.
    pub fn declare<T>(
        call: &Call<'_>,
        part: &str,
        name: &str,
        shape: &[Dim],
        divisors_shape: &[Dim],
        between: impl FnOnce() -> Result<T>,
    ) -> Result<(Self, T)> {
        if !call.is_int8(part) {
            return Ok((Self { values: call.weight_of(part, name, shape)?, int8: None }, between()?));
        }
        let values = call.frozen_weight(part, name, shape, DType::I8)?;
        let others = between()?;
        let divisors = call.frozen_weight(part, &format!("{name}_scale"), divisors_shape, DType::F32)?;
        Ok((Self { values, int8: Some(Int8 { divisors, input: InputRounding::of(call)? }) }, others))
    }

    /// The same kernel, with its values rearranged.
    pub fn arranged(&self, values: Symbol) -> Self {
        Self { values, int8: self.int8.clone() }
    }

    /// Multiplies the last dimension of `input` by a kernel of `[in, out]`.
    pub fn dense(&self, input: &Symbol) -> Result<Symbol> {
        let Some(Int8 { divisors, input: rounding }) = &self.int8 else { return input.dense(&self.values) };
        let divisors = divisors.reshape(&[-1])?;
        let Some(rounding) = rounding else { return input.dense(&self.values.cast(DType::F32)?)?.div(&divisors) };
        let last = input.axis(-1)?;
        let [levels, factors] = rounding.apply(&input.narrowed(last, self.values.shape[0]), &[last])?;
        let levels = levels.cast(DType::I8)?.with_unit_scale()?;
        let weights = self.values.narrowed(0, input.depth()?).transpose(&[1, 0])?.with_unit_scale()?;
        let sums = levels.apply_as(DType::I32, FullyConnected::new(Clamp::NONE), &[&weights])?;
        sums.cast(DType::F32)?.div(&factors.mul(&divisors)?)
    }

    /// Any other product, which sums over these axes of `input`.
    pub fn einsum(&self, equation: &str, input: &Symbol, summed: &[usize]) -> Result<Symbol> {
        let product = |input: Symbol| Symbol::einsum(equation, &[input, self.values.cast(DType::F32)?]);
        match &self.int8 {
            None => product(input.clone()),
            Some(Int8 { divisors, input: None }) => product(input.clone())?.div(divisors),
            Some(Int8 { divisors, input: Some(rounding) }) => {
                let [levels, factors] = rounding.apply(input, summed)?;
                product(levels.div(&factors)?)?.div(divisors)
            }
        }
    }

    /// The rows of a table.
    pub fn rows(&self, indices: &Symbol) -> Result<Symbol> {
        let rows = self.values.gather(indices, 0)?;
        let Some(Int8 { divisors, .. }) = &self.int8 else { return Ok(rows) };
        rows.cast(DType::F32)?.div(&divisors.gather(indices, 0)?.expand(indices.rank())?)
    }
}
