//! A layer's packed weights, and its numbers for each channel.

use std::sync::Arc;

use half::f16;

use super::recipe::{Arithmetic, Recipe};
use crate::error::Result;
use crate::graph::{Io, Prepare};
use crate::kernels::conv::Parameters;
use crate::kernels::conv::halves::{LOW_ZERO_POINT, Scaling};
use crate::kernels::epilogue::{Activation, Epilogue, Table};
use crate::kernels::gemm::{Packed, Packer};
use crate::tensor::{Block, DType, cast};

enum Store {
    /// Constant weights, packed once for the model.
    Shared(Arc<Packed>),
    /// Weights that are packed in each run.
    Own(Packed),
}

pub(super) struct Learnt {
    pub recipe: Recipe,
    store: Store,
    epilogue: Epilogue,
    /// For [`Arithmetic::Halves`].
    pub scaling: Scaling,
    bias_dtype: Option<DType>,
    is_constant: bool,
}

impl Learnt {
    /// If the weights are `one_of_many` matrices in their tensor, they are packed in each run even if constant.
    pub fn new(cx: &Prepare<'_>, recipe: Recipe, packer: &dyn Packer, one_of_many: bool) -> Result<Self> {
        let spec = &recipe.spec;
        let store = match cx.constant(spec.weights).filter(|_| !one_of_many) {
            None => Store::Own(Packed::new(packer, &Block::zeroed)?),
            Some(tensor) => {
                let key: Vec<u64> =
                    packer.key().iter().map(|&number| number as u64).chain([recipe.weights.fingerprint()]).collect();
                Store::Shared(cx.setup().weights.get(&[&tensor.bytes], &key, || {
                    let mut packed = Packed::new(packer, &|len| cx.setup().weights.allocate(len))?;
                    packer.pack(&recipe.weights.source(&tensor.bytes, 0, Some(&tensor.bytes)), &mut packed, cx.pool());
                    Ok(packed)
                })?)
            }
        };
        let (bias, slopes) = (cx.constant(spec.bias), cx.constant(spec.slopes));
        let bias_dtype = cx.optional_input(spec.bias).map(|bias| bias.dtype);
        let is_constant = matches!(store, Store::Shared(_))
            && bias.is_some() == bias_dtype.is_some()
            && slopes.is_some() == (spec.activation == Activation::Prelu);
        let epilogue = Epilogue::new(recipe.finish, spec.geometry.out_channels)?;
        let scaling = match recipe.arithmetic {
            Arithmetic::Halves { input, output } => {
                let factors = (0..spec.geometry.out_channels).map(|channel| recipe.factor(channel, input, output));
                Scaling::new(factors, bias_dtype == Some(DType::I32))?
            }
            _ => Scaling::default(),
        };
        let mut learnt = Self { recipe, store, epilogue, scaling, bias_dtype, is_constant };
        if is_constant {
            let [bias, slopes] = [&bias, &slopes].map(|tensor| tensor.as_ref().map_or(&[][..], |tensor| &tensor.bytes));
            learnt.fill_tables(bias, cast(slopes));
        }
        Ok(learnt)
    }

    /// Takes in whatever is not constant. The weights start at element `start` of their tensor.
    pub fn refresh(&mut self, io: &Io<'_>, packer: &dyn Packer, start: usize) {
        if self.is_constant {
            return;
        }
        let spec = &self.recipe.spec;
        if let Store::Own(packed) = &mut self.store {
            packer.pack(&self.recipe.weights.source(io.input(spec.weights), start, None), packed, io.pool());
        }
        let slopes = if spec.activation == Activation::Prelu { io.input(spec.slopes) } else { &[] };
        self.fill_tables(io.input(spec.bias), slopes);
    }

    pub fn parameters(&self) -> Parameters<'_> {
        Parameters { weights: self.store.packed(), epilogue: &self.epilogue }
    }

    /// Every vector repeats over the channels, of which a transposed convolution has several sets.
    fn fill_tables(&mut self, bias: &[u8], slopes: &[f32]) {
        let Self { recipe, store, epilogue, scaling, bias_dtype, .. } = self;
        let sums = &store.packed().sums;
        fn repeat<T: Copy, U>(table: &mut [U], values: &[T], convert: impl Fn(T) -> U) {
            for table in table.chunks_mut(values.len().max(1)) {
                table.iter_mut().zip(values).for_each(|(entry, &value)| *entry = convert(value));
            }
        }
        if let Arithmetic::Halves { .. } = recipe.arithmetic {
            match bias_dtype {
                Some(DType::I32) => repeat(&mut scaling.offsets, cast(bias), |bias: i32| bias.into()),
                Some(_) => repeat(&mut scaling.offsets, cast(bias), |bias: i64| bias),
                None => scaling.offsets.fill(0),
            }
            for (offset, sums) in scaling.offsets.iter_mut().zip(sums) {
                *offset = offset.wrapping_sub(i64::from(sums.all) * i64::from(LOW_ZERO_POINT));
            }
        }
        if recipe.family.word().is_integer() {
            let starts: &mut [i32] = epilogue.table_mut(Table::Start);
            match bias_dtype.filter(|_| scaling.offsets.is_empty()) {
                Some(DType::I32) => repeat(starts, cast(bias), |bias: i32| bias),
                Some(DType::I64) => repeat(starts, cast(bias), |bias: i64| bias as i32),
                _ => starts.fill(0),
            }
            // The kernels multiply activations with their zero point still in them.
            let input_zero = recipe.family.word().operand(recipe.stored.zero_point.into());
            for (start, sums) in starts.iter_mut().zip(sums) {
                *start = start.wrapping_sub(input_zero.wrapping_mul(sums.all)).wrapping_sub(sums.extra);
            }
        }
        if let Arithmetic::Halves { .. } = recipe.arithmetic {
            return;
        }
        if let Arithmetic::Bytes { input, output } = recipe.arithmetic {
            if let Some(output) = output {
                let factors = epilogue.table_mut(Table::Factor).iter_mut().enumerate();
                factors.for_each(|(channel, factor)| *factor = recipe.factor(channel, input, output) as f32);
            }
            return;
        }
        if recipe.arithmetic == Arithmetic::Dynamic {
            repeat(epilogue.table_mut(Table::WeightSum), sums, |sums| sums.all);
            repeat(epilogue.table_mut(Table::Factor), &recipe.weights.quantization().scales, |scale| scale);
        }
        let table =
            epilogue.table_mut(if recipe.arithmetic == Arithmetic::Dynamic { Table::RealBias } else { Table::Start });
        match bias_dtype {
            Some(DType::F16) => repeat(table, cast(bias), f16::to_f32),
            Some(DType::I32) => repeat(table, cast(bias), |bias: i32| bias as f32),
            Some(DType::I64) => repeat(table, cast(bias), |bias: i64| bias as f32),
            _ => repeat(table, cast(bias), |bias: f32| bias),
        }
        if recipe.spec.activation == Activation::Prelu {
            repeat(epilogue.table_mut(Table::Slope), slopes, |slope| slope);
        }
    }
}

impl Store {
    fn packed(&self) -> &Packed {
        match self {
            Self::Shared(packed) => packed,
            Self::Own(packed) => packed,
        }
    }
}
