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
use crate::kernels::HAS_HALVES;
use crate::kernels::conv::Parameters;
use crate::kernels::conv::planes::{LOW_ZERO_POINT, Scaling};
use crate::kernels::epilogue::{Activation, Epilogue, Table};
use crate::kernels::gemm::{ChannelSums, Packed, Packer, PackingKey};
use crate::tensor::{Block, Bytes, DType, Window, cast, try_collect};
use crate::threads::Pool;

const LARGEST_READ_AT_ONCE: usize = 96 << 10;

pub(super) enum Learnt {
    /// Everything is constant.
    Constant(Arc<Constant>),
    /// The same for each matrix of a tensor, and the number of the one that runs next.
    Several(Vec<Arc<Constant>>, usize),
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
    /// One that each run names. The layer has no bias and no slopes.
    Several,
}

/// What a layer's constants are packed with.
struct Source<'a, 'cx> {
    cx: &'a Prepare<'cx>,
    scheme: &'a Scheme,
    packer: &'a dyn Packer,
}

impl Source<'_, '_> {
    fn key(&self) -> PackingKey {
        let mut key = self.packer.key();
        key.push(self.scheme.matrix_fingerprint());
        key
    }

    fn bias_dtype(&self) -> Option<DType> {
        self.cx.optional_input(self.scheme.spec.bias).map(|bias| bias.dtype)
    }

    fn tables(&self) -> Result<Tables> {
        Tables::new(self.scheme, self.bias_dtype())
    }

    fn packed(&self, weights: &Bytes) -> Result<Arc<Packed>> {
        let cache = &self.cx.setup().weights;
        cache.get(&[weights], &self.key(), || {
            let mut packed = Packed::new(self.packer, &|len| cache.allocate(len))?;
            // A small tensor is read in one go, and a large one as the packer sees fit.
            let mut window = Window::on(weights);
            let (bytes, owner) = match weights.len() <= LARGEST_READ_AT_ONCE {
                true => (window.read(weights), None),
                false => (&weights[..], Some(weights)),
            };
            pack(self.scheme, self.packer, bytes, 0, owner, &mut packed, self.cx.pool());
            self.packer.complete(&mut packed, self.cx.pool())?;
            Ok(packed)
        })
    }

    fn constant(&self, weights: &Bytes, bias: Option<&Bytes>, slopes: Option<&Bytes>) -> Result<Arc<Constant>> {
        let mut key = self.key();
        key.extend([self.scheme.tables_fingerprint(), self.bias_dtype().map_or(u64::MAX, |dtype| dtype as u64)]);
        let constants: SmallVec<[&Bytes; 3]> = [weights].into_iter().chain(bias).chain(slopes).collect();
        self.cx.setup().weights.get_without_release(&constants, &key, || {
            let packed = self.packed(weights)?;
            let mut tables = self.tables()?;
            let mut window = bias.map(Window::on).unwrap_or_default();
            let [bias, slopes] = [bias, slopes].map(|bytes| bytes.map_or(&[][..], |bytes| bytes));
            tables.fill(self.scheme, &packed.sums, window.read(bias), cast(slopes));
            Ok(Constant { packed, tables })
        })
    }

    /// The size of each matrix of a tensor, if they are worth keeping packed.
    fn matrix_bytes(&self) -> Option<usize> {
        /// Below this, a matrix's padding and tables would take many times its own room.
        const SMALLEST: usize = 256;
        let bits = self.scheme.matrix_len() as u64 * self.scheme.weights.dtype.bits() as u64;
        Some((bits / 8) as usize).filter(|&bytes| bits.is_multiple_of(8) && bytes >= SMALLEST)
    }
}

impl Learnt {
    pub fn new(cx: &Prepare<'_>, scheme: &Scheme, packer: &dyn Packer, matrices: Matrices) -> Result<Self> {
        let source = Source { cx, scheme, packer };
        let spec = &scheme.spec;
        let constant = |input| cx.constant(input).map(|tensor| tensor.bytes);
        let variable = || Ok(Self::Variable(Packed::new(packer, &Block::zeroed)?, source.tables()?.into()));
        let Some(weights) = constant(spec.weights) else { return variable() };
        if matrices == Matrices::Several {
            let Some(len) = source.matrix_bytes().filter(|_| !weights.is_empty()) else { return variable() };
            let each = (0..weights.len() / len).filter_map(|index| weights.slice(index * len, len));
            return Ok(Self::Several(
                each.map(|matrix| source.constant(&matrix, None, None)).collect::<Result<_>>()?,
                0,
            ));
        }

        let has_slopes = spec.activation == Activation::Prelu;
        let bias = constant(spec.bias);
        let slopes = constant(spec.slopes).filter(|_| has_slopes);
        if bias.is_some() != source.bias_dtype().is_some() || slopes.is_some() != has_slopes {
            return Ok(Self::ConstantWeights(source.packed(&weights)?, source.tables()?.into()));
        }
        source.constant(&weights, bias.as_ref(), slopes.as_ref()).map(Self::Constant)
    }

    /// Whether a run reads none of the layer's weights, bias and slopes.
    pub fn is_complete(&self) -> bool {
        matches!(self, Self::Constant(_) | Self::Several(..))
    }

    /// Takes in whatever is not constant. The weights start at element `start` of their tensor.
    pub fn refresh(&mut self, io: &Io<'_>, scheme: &Scheme, packer: &dyn Packer, start: usize) {
        match self {
            Self::Constant(_) => {}
            Self::Several(_, next) => *next = start / scheme.matrix_len(),
            Self::ConstantWeights(packed, tables) => tables.refresh(io, scheme, &packed.sums),
            Self::Variable(packed, tables) => {
                pack(scheme, packer, io.input(scheme.spec.weights), start, None, packed, io.pool());
                tables.refresh(io, scheme, &packed.sums);
            }
        }
    }

    pub fn parameters(&self) -> Parameters<'_> {
        let weights = match self {
            Self::Constant(constant) => &constant.packed,
            Self::Several(all, next) => &all[*next].packed,
            Self::ConstantWeights(packed, _) => packed,
            Self::Variable(packed, _) => packed,
        };
        Parameters { weights, epilogue: &self.tables().epilogue }
    }

    pub fn tables(&self) -> &Tables {
        match self {
            Self::Constant(constant) => &constant.tables,
            Self::Several(all, next) => &all[*next].tables,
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
    pub epilogue: Epilogue,
    /// For [`Arithmetic::Planes`].
    pub scaling: Scaling,
    /// For [`Arithmetic::Widened`].
    pub factors: Vec<f32>,
    bias_dtype: Option<DType>,
}

impl Tables {
    /// Fills in what follows from the types, and leaves the rest to [`Self::fill`].
    pub fn new(scheme: &Scheme, bias_dtype: Option<DType>) -> Result<Self> {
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
            Arithmetic::Float
            | Arithmetic::Half
            | Arithmetic::ByteSums { .. }
            | Arithmetic::Compact { .. }
            | Arithmetic::Rounded => {}
        }
        Ok(tables)
    }

    /// [`Self::fill`], with the bias and the slopes of this run.
    pub fn refresh(&mut self, io: &Io<'_>, scheme: &Scheme, sums: &[ChannelSums]) {
        let spec = &scheme.spec;
        let slopes = if spec.activation == Activation::Prelu { io.input(spec.slopes) } else { &[] };
        self.fill(scheme, sums, io.input(spec.bias), slopes);
    }

    /// Fills in what follows from the values of the weights, the bias and the slopes.
    fn fill(&mut self, scheme: &Scheme, sums: &[ChannelSums], bias: &[u8], slopes: &[f32]) {
        match scheme.arithmetic {
            Arithmetic::Float | Arithmetic::Compact { .. } | Arithmetic::Rounded | Arithmetic::Widened(_) => {
                self.fill_float_bias(Table::Start, bias);
            }
            Arithmetic::Half if HAS_HALVES => return self.fill_halves(scheme, bias, slopes),
            Arithmetic::Half => {}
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

    fn fill_halves(&mut self, scheme: &Scheme, bias: &[u8], slopes: &[f32]) {
        let starts = self.epilogue.table_mut(Table::Start);
        match self.bias_dtype {
            Some(DType::F16) => repeat(starts, cast(bias), |bias: f16| bias),
            _ => repeat(starts, cast(bias), f16::from_f32_const),
        }
        if scheme.spec.activation == Activation::Prelu {
            repeat(self.epilogue.table_mut(Table::Slope), slopes, f16::from_f32_const);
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
        // This leaves no negative zero, whose sums could not skip their zeros.
        table.iter_mut().for_each(|bias| *bias += 0.0);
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
