//! What a layer has learnt, in the form that its kernels read: packed weights, and tables of numbers for each channel.
//!
//! Whatever comes from constants is made once and kept in the model, so a new input shape only looks it up.

use std::sync::Arc;

use half::f16;
use smallvec::SmallVec;

use super::matrix::{SplitMatrix, StoredMatrix};
use super::scheme::{Arithmetic, Scheme};
use crate::error::Result;
use crate::graph::{Io, Prepare};
use crate::kernels::conv::Parameters;
use crate::kernels::conv::planes::{LOW_ZERO_POINT, Scaling};
use crate::kernels::epilogue::{Activation, Epilogue, Table};
use crate::kernels::gemm::{ChannelSums, Packed, Packer};
use crate::tensor::{Block, Bytes, DType, cast, try_collect};
use crate::threads::Pool;

pub(super) enum Learnt {
    /// Everything is constant.
    Constant(Arc<Constant>),
    /// The weights are constant, and the tables are filled in each run.
    ConstantWeights(Arc<Packed>, Box<Tables>),
    /// The weights are packed in each run too.
    Variable(Packed, Box<Tables>),
}

pub(super) struct Constant {
    packed: Arc<Packed>,
    tables: Tables,
}

/// Which matrix of its tensor a layer multiplies by.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Matrices {
    /// The only one.
    One,
    /// One that each run names. It is packed then, even if it is constant.
    Several,
}

impl Learnt {
    pub fn new(cx: &Prepare<'_>, scheme: &Scheme, packer: &dyn Packer, matrices: Matrices) -> Result<Self> {
        let spec = &scheme.spec;
        let bias_dtype = cx.optional_input(spec.bias).map(|bias| bias.dtype);
        let Some(weights) = cx.constant(spec.weights).filter(|_| matrices == Matrices::One) else {
            return Ok(Self::Variable(Packed::new(packer, &Block::zeroed)?, Tables::new(scheme, bias_dtype)?.into()));
        };
        let cache = &cx.setup().weights;
        let mut key = packer.key();
        key.push(scheme.matrix_fingerprint());
        let packed = |key: &[u64]| {
            cache.get(&[&weights.bytes], key, || {
                let mut packed = Packed::new(packer, &|len| cache.allocate(len))?;
                pack(scheme, packer, &weights.bytes, 0, Some(&weights.bytes), &mut packed, cx.pool());
                Ok(packed)
            })
        };

        let has_slopes = spec.activation == Activation::Prelu;
        let bias = cx.constant(spec.bias).map(|bias| bias.bytes);
        let slopes = cx.constant(spec.slopes).filter(|_| has_slopes).map(|slopes| slopes.bytes);
        if bias.is_some() != bias_dtype.is_some() || slopes.is_some() != has_slopes {
            return Ok(Self::ConstantWeights(packed(&key)?, Tables::new(scheme, bias_dtype)?.into()));
        }
        let packed_key_len = key.len();
        key.extend([scheme.tables_fingerprint(), bias_dtype.map_or(u64::MAX, |dtype| dtype as u64)]);
        let constants: SmallVec<[&Bytes; 3]> = [&weights.bytes].into_iter().chain(&bias).chain(&slopes).collect();
        let constant = cache.get_without_release(&constants, &key, || {
            let packed = packed(&key[..packed_key_len])?;
            let mut tables = Tables::new(scheme, bias_dtype)?;
            let [bias, slopes] = [&bias, &slopes].map(|bytes| bytes.as_deref().unwrap_or_default());
            tables.fill(scheme, &packed.sums, bias, cast(slopes));
            Ok(Constant { packed, tables })
        });
        constant.map(Self::Constant)
    }

    /// Takes in whatever is not constant. The weights start at element `start` of their tensor.
    pub fn refresh(&mut self, io: &Io<'_>, scheme: &Scheme, packer: &dyn Packer, start: usize) {
        let spec = &scheme.spec;
        let (packed, tables) = match self {
            Self::Constant(_) => return,
            Self::ConstantWeights(packed, tables) => (&**packed, tables),
            Self::Variable(packed, tables) => {
                pack(scheme, packer, io.input(spec.weights), start, None, packed, io.pool());
                (&*packed, tables)
            }
        };
        let slopes = if spec.activation == Activation::Prelu { io.input(spec.slopes) } else { &[] };
        tables.fill(scheme, &packed.sums, io.input(spec.bias), slopes);
    }

    pub fn parameters(&self) -> Parameters<'_> {
        let weights = match self {
            Self::Constant(constant) => &constant.packed,
            Self::ConstantWeights(packed, _) => packed,
            Self::Variable(packed, _) => packed,
        };
        Parameters { weights, epilogue: &self.tables().epilogue }
    }

    pub fn tables(&self) -> &Tables {
        match self {
            Self::Constant(constant) => &constant.tables,
            Self::ConstantWeights(_, tables) | Self::Variable(_, tables) => tables,
        }
    }
}

/// Packs the matrix that starts at element `start` of `bytes`.
fn pack(
    scheme: &Scheme,
    packer: &dyn Packer,
    bytes: &[u8],
    start: usize,
    owner: Option<&Bytes>,
    packed: &mut Packed,
    pool: &Pool,
) {
    let is_scaled = scheme.arithmetic.packs_scales();
    let matrix = StoredMatrix { weights: &scheme.weights, bytes, start, owner, is_scaled, isa: scheme.family.isa() };
    if scheme.splits_weights() {
        packer.pack(&SplitMatrix { whole: matrix, channels: scheme.spec.geometry.out_channels }, packed, pool);
    } else {
        packer.pack(&matrix, packed, pool);
    }
}

/// The numbers that a layer keeps for each output channel.
pub(super) struct Tables {
    epilogue: Epilogue,
    /// For [`Arithmetic::Planes`].
    pub scaling: Scaling,
    /// For [`Arithmetic::Widened`].
    pub factors: Vec<f32>,
    bias_dtype: Option<DType>,
}

impl Tables {
    /// Fills in what follows from the types, and leaves the rest to [`Self::fill`].
    fn new(scheme: &Scheme, bias_dtype: Option<DType>) -> Result<Self> {
        let computed = scheme.kernel_geometry().out_channels;
        let epilogue = Epilogue::new(scheme.finish, computed)?;
        let mut tables = Self { epilogue, scaling: Scaling::default(), factors: Vec::new(), bias_dtype };
        match scheme.arithmetic {
            Arithmetic::Bytes(affines) => {
                let table = tables.epilogue.table_mut(Table::Factor);
                table.iter_mut().zip(scheme.factors(affines)).for_each(|(entry, factor)| *entry = factor as f32);
            }
            Arithmetic::Dynamic => {
                repeat(tables.epilogue.table_mut(Table::Factor), &scheme.weights.quantization.scales, |scale| scale);
            }
            Arithmetic::Planes(affines) => {
                tables.scaling = Scaling::new(scheme.factors(affines), computed, scheme.plane_rounding(bias_dtype))?;
            }
            Arithmetic::Widened(affines) => {
                tables.factors = try_collect(scheme.factors(affines).map(|factor| factor as f32))?;
            }
            Arithmetic::Float | Arithmetic::ByteSums { .. } | Arithmetic::Compact { .. } | Arithmetic::Rounded => {}
        }
        Ok(tables)
    }

    /// Fills in what follows from the values of the weights, the bias and the slopes.
    fn fill(&mut self, scheme: &Scheme, sums: &[ChannelSums], bias: &[u8], slopes: &[f32]) {
        match scheme.arithmetic {
            Arithmetic::Float | Arithmetic::Compact { .. } | Arithmetic::Rounded | Arithmetic::Widened(_) => {
                self.fill_float_bias(Table::Start, bias);
            }
            Arithmetic::Bytes(_) | Arithmetic::ByteSums { .. } => {
                self.start_from_zero_point(scheme, sums);
                self.add_integer_bias(bias);
            }
            Arithmetic::Dynamic => {
                self.start_from_zero_point(scheme, sums);
                repeat(self.epilogue.table_mut(Table::WeightSum), sums, |sums| sums.all);
                self.fill_float_bias(Table::RealBias, bias);
            }
            Arithmetic::Planes(_) => {
                self.start_from_zero_point(scheme, sums);
                self.fill_plane_offsets(scheme.spec.geometry.out_channels, sums, bias);
            }
        }
        if scheme.spec.activation == Activation::Prelu {
            repeat(self.epilogue.table_mut(Table::Slope), slopes, |slope| slope);
        }
    }

    /// The integer kernels multiply activations with their zero point still in them, so each sum starts without that.
    fn start_from_zero_point(&mut self, scheme: &Scheme, sums: &[ChannelSums]) {
        let zero_point = scheme.family.word().operand(scheme.byte_input.zero_point.into());
        repeat(self.epilogue.table_mut(Table::Start), sums, |sums| {
            zero_point.wrapping_mul(sums.all).wrapping_add(sums.extra).wrapping_neg()
        });
    }

    fn add_integer_bias(&mut self, bias: &[u8]) {
        let starts = self.epilogue.table_mut::<i32>(Table::Start).iter_mut();
        for (start, bias) in starts.zip(integer_bias(self.bias_dtype, bias)) {
            *start = start.wrapping_add(bias as i32);
        }
    }

    fn fill_plane_offsets(&mut self, channels: usize, sums: &[ChannelSums], bias: &[u8]) {
        let offsets = &mut self.scaling.offsets;
        repeat(offsets, sums, |sums| -f64::from(sums.all) * f64::from(LOW_ZERO_POINT));
        for (offset, bias) in offsets[..channels].iter_mut().zip(integer_bias(self.bias_dtype, bias)) {
            *offset += bias as f64;
        }
    }

    fn fill_float_bias(&mut self, table: Table, bias: &[u8]) {
        let table = self.epilogue.table_mut(table);
        match self.bias_dtype {
            Some(DType::F16) => repeat(table, cast(bias), f16::to_f32),
            Some(DType::I32) => repeat(table, cast(bias), |bias: i32| bias as f32),
            Some(DType::I64) => repeat(table, cast(bias), |bias: i64| bias as f32),
            _ => repeat(table, cast(bias), |bias: f32| bias),
        }
    }
}

/// The values of an int32 or int64 bias, again and again as [`repeat`] has them; none if there is no bias.
fn integer_bias(dtype: Option<DType>, bytes: &[u8]) -> impl Iterator<Item = i64> {
    let narrow: &[i32] = if dtype == Some(DType::I32) { cast(bytes) } else { &[] };
    let wide: &[i64] = if dtype == Some(DType::I64) { cast(bytes) } else { &[] };
    narrow.iter().map(|&bias| bias.into()).chain(wide.iter().copied()).cycle()
}

/// Fills a table with `values`, again and again: one may serve all the channels, and a transposed convolution has
/// several sets of channels.
fn repeat<T: Copy, U>(table: &mut [U], values: &[T], convert: impl Fn(T) -> U) {
    for table in table.chunks_mut(values.len().max(1)) {
        table.iter_mut().zip(values).for_each(|(entry, &value)| *entry = convert(value));
    }
}
