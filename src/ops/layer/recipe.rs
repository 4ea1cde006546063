//! Chooses a layer's arithmetic from the types of its tensors.

use super::weights::{Order, Weights};
use crate::error::{Result, bail, ensure};
use crate::graph::Prepare;
use crate::kernels::conv::convert::Symmetry;
use crate::kernels::conv::{ByteInput, Geometry};
use crate::kernels::dot::Family;
use crate::kernels::epilogue::{Activation, ByteRange, Finish};
use crate::kernels::gemm::Compact;
use crate::limits::Charge;
use crate::ops::conv::inputs::DATA;
use crate::ops::quantized::Affine;
use crate::tensor::{DType, Quantization, TensorType};

/// What an operator knows of one of its layers.
pub(in crate::ops) struct Spec {
    pub geometry: Geometry,
    /// Only the element types and the quantisation count.
    pub input: TensorType,
    pub output: TensorType,
    /// The numbers of the node's inputs. The bias and the slopes may be absent.
    pub weights: usize,
    pub bias: usize,
    pub slopes: usize,
    pub order: Order,
    /// The axis of the weights that has the channels.
    pub channel_axis: usize,
    pub activation: Activation,
    /// For a float input and integer weights: how the input is quantised, and in runs of how many values.
    pub dynamic: (Symmetry, usize),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Arithmetic {
    Float,
    /// Bytes to bytes, or to their plain sums if there is no output quantisation.
    Bytes {
        input: Affine,
        output: Option<Affine>,
    },
    /// Floats that are quantised in each run, on the integer kernels.
    Dynamic,
    /// The same for a matrix of weights that stay narrow, of which this many share a scale.
    Compact {
        block_len: usize,
    },
    /// The same where the integer kernels do not apply: the input is rounded, and the weights made real.
    Rounded,
    /// 16-bit integers with 8-bit weights, as two planes of bytes.
    Halves {
        input: Affine,
        output: Affine,
    },
    /// Any other integers, on the float kernels.
    Widened {
        input: Affine,
        output: Affine,
    },
}

/// A checked [`Spec`].
pub(super) struct Recipe {
    pub spec: Spec,
    pub arithmetic: Arithmetic,
    pub weights: Weights,
    pub family: Family,
    pub finish: Finish,
    pub stored: ByteInput,
    /// Counted as for `i8`.
    pub weight_zero_point: i32,
}

/// What to take from a stored value to count it as for `i8`.
fn unsigned_offset(dtype: DType) -> i32 {
    if dtype == DType::U8 { 128 } else { 0 }
}

fn is_symmetric(ty: &TensorType) -> bool {
    Affine::of_input(ty).is_ok_and(|affine| affine.zero_point == 0)
}

impl Recipe {
    pub fn new(cx: &Prepare<'_>, mut spec: Spec) -> Result<Self> {
        use DType::*;
        let mut ty = cx.input_of(spec.weights, &[F32, F16, BF16, I8, U8, I16, I4, U4, I2])?.clone();
        let (input, output) = (spec.input.dtype, spec.output.dtype);
        if output == I32 && spec.input.quantization.is_none() {
            // Sums of the stored values.
            let plain = Some(Quantization::per_tensor(1.0, 0).into());
            ty.quantization.clone_from(&plain);
            spec.input.quantization = plain;
        }
        // Old dynamic-range models call their signed weights `uint8`.
        let signed = ty.dtype == U8 && (input == F32 || matches!(spec.order, Order::Shuffled { .. }));
        let mut weights = Weights { ty, order: spec.order, real: false, signed, isa: cx.isa() };
        weights.check_quantization(spec.channel_axis)?;

        let is_depthwise = matches!(spec.order, Order::Depthwise { .. });
        let zero_point =
            weights.shared_zero_point().map(|zero| zero - if signed { 0 } else { unsigned_offset(weights.ty.dtype) });
        let suits_bytes = zero_point
            .is_some_and(|zero| zero == 0 || if is_depthwise { zero > -128 } else { spec.geometry.groups == 1 });
        let affine = Affine::of_input;
        let Geometry { rows, in_channels, out_channels, .. } = spec.geometry;
        // A stride can make the matrix far larger than its tensor, and even its layout too large.
        let taps = rows.kernel.saturating_mul(spec.geometry.columns.kernel);
        Charge::new(out_channels.saturating_mul(taps.max(size_of::<f32>())))?;
        let is_matrix =
            spec.geometry == Geometry::matrix(rows.input, in_channels, out_channels) && spec.dynamic.1 == in_channels;
        let is_fixed = is_matrix && in_channels > 0 && cx.constant(spec.weights).is_some();
        let block_len = weights.symmetric_block().filter(|_| is_fixed && input == F32).unwrap_or(0);
        let is_compact = Compact::suits(Family::integer(cx.isa()), rows.input, weights.ty.dtype.bits(), block_len);
        let arithmetic = match (input, weights.ty.dtype.is_float(), output) {
            (F32, true, F32) => Arithmetic::Float,
            (F32, false, F32) if is_compact => Arithmetic::Compact { block_len },
            (F32, false, F32) if zero_point == Some(0) && !is_depthwise => Arithmetic::Dynamic,
            (F32, false, F32) => Arithmetic::Rounded,
            (I8 | U8, false, I8 | U8) if suits_bytes => {
                Arithmetic::Bytes { input: affine(&spec.input)?, output: Some(affine(&spec.output)?) }
            }
            (I8 | U8, false, I32) if suits_bytes && !is_depthwise => {
                Arithmetic::Bytes { input: affine(&spec.input)?, output: None }
            }
            (I16, false, I16) if zero_point == Some(0) && [&spec.input, &spec.output].into_iter().all(is_symmetric) => {
                Arithmetic::Halves { input: affine(&spec.input)?, output: affine(&spec.output)? }
            }
            (I8 | U8 | I16, false, I8 | U8 | I16) => {
                Arithmetic::Widened { input: affine(&spec.input)?, output: affine(&spec.output)? }
            }
            _ => bail!(Unsupported, "cannot make {output} from {input} with {} weights", weights.ty.dtype),
        };
        weights.real = matches!(arithmetic, Arithmetic::Rounded | Arithmetic::Compact { .. });
        let is_plain =
            input == F32 || (weights.quantization().block_size == 0 && matches!(spec.activation, Activation::Clamp(_)));
        ensure!(is_plain, Unsupported, "a quantised layer takes neither blockwise weights nor this activation");

        let finish = match (arithmetic, spec.activation) {
            (Arithmetic::Float | Arithmetic::Rounded | Arithmetic::Compact { .. }, activation) => {
                Finish::Float(activation)
            }
            (Arithmetic::Dynamic, activation) => Finish::Real(activation),
            (Arithmetic::Widened { .. }, _) => Finish::Float(Activation::NONE),
            (Arithmetic::Bytes { output: Some(affine), .. }, Activation::Clamp(clamp)) => {
                let (offset, (min, max)) = (unsigned_offset(output), affine.bounds(clamp));
                let (zero_point, min, max) =
                    ((affine.zero_point - offset) as i16, (min - offset) as i8, (max - offset) as i8);
                Finish::Bytes(ByteRange { zero_point, min, max, flip: offset as u8 })
            }
            (Arithmetic::Bytes { .. } | Arithmetic::Halves { .. }, _) => Finish::Sums,
        };
        let stored = match arithmetic {
            Arithmetic::Bytes { input: affine, .. } => ByteInput {
                flip: unsigned_offset(input) as u8,
                zero_point: (affine.zero_point - unsigned_offset(input)) as i8,
            },
            _ => ByteInput::default(),
        };
        let is_integer = matches!(arithmetic, Arithmetic::Bytes { .. } | Arithmetic::Dynamic);
        let family = match arithmetic {
            Arithmetic::Bytes { .. } | Arithmetic::Halves { .. } | Arithmetic::Dynamic => Family::integer(cx.isa()),
            // What is computed from constants is shared with interpreters that want single precision.
            Arithmetic::Float if cx.setup().half_precision && !is_depthwise && cx.constant(DATA).is_none() => {
                Family::half(cx.isa()).unwrap_or(Family::float(cx.isa()))
            }
            Arithmetic::Float | Arithmetic::Rounded | Arithmetic::Compact { .. } => Family::float(cx.isa()),
            Arithmetic::Widened { .. } => Family::float_in_order(cx.isa()),
        };
        let weight_zero_point = zero_point.filter(|_| is_integer).unwrap_or(0);
        let recipe = Self { spec, arithmetic, weights, family, finish, stored, weight_zero_point };
        recipe.check_vectors(cx)?;
        Ok(recipe)
    }

    /// Makes this layer write the bytes that the kernels of `next` read, so that nothing converts them in between.
    pub fn feed(&mut self, next: &mut Self) {
        if let Finish::Bytes(range) = &mut self.finish {
            range.flip = next.family.word().flip();
            next.stored.flip = range.flip;
        }
    }

    /// What turns a channel's integer sum into steps of the output.
    pub fn factor(&self, channel: usize, input: Affine, output: Affine) -> f64 {
        f64::from(input.scale) * f64::from(self.weights.scale(channel)) / f64::from(output.scale)
    }

    fn check_vectors(&self, cx: &Prepare<'_>) -> Result<()> {
        let channels = self.weights.ty.shape.get(self.spec.channel_axis).copied().unwrap_or(1);
        if let Some(bias) = cx.optional_input(self.spec.bias) {
            let is_float = self.spec.input.dtype == DType::F32;
            cx.input_of(self.spec.bias, if is_float { &[DType::F32, DType::F16] } else { &[DType::I32, DType::I64] })?;
            ensure!(bias.shape.elements() == channels, ShapeMismatch, "wants a bias of {channels} values, got {bias}");
        }
        if self.spec.activation == Activation::Prelu {
            let slopes = cx.input_of(self.spec.slopes, &[DType::F32])?;
            let fit = [1, channels].contains(&slopes.shape.elements());
            ensure!(fit, ShapeMismatch, "wants {channels} slopes, got {slopes}");
        }
        Ok(())
    }
}
