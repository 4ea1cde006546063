//! Chooses how a layer computes, from the types of its tensors.

use super::spec::{Kind, Spec};
use super::weights::{Weights, byte_zero_point, fingerprint, shared_zero_point, unsigned_offset};
use crate::error::{Result, bail, ensure, err};
use crate::graph::Prepare;
use crate::kernels::conv::planes::{Rounding, channels_for_split_weights};
use crate::kernels::conv::{ByteInput, Compact, Geometry};
use crate::kernels::dot::Family;
use crate::kernels::epilogue::{Activation, ByteOutput, Finish};
use crate::limits::Charge;
use crate::ops::quantized::Affine;
use crate::tensor::{DType, Quantization, TensorType};
use crate::trim::{FLOAT_LAYERS, INTEGER_LAYERS};

/// What the kernels multiply, and what is converted before and after them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Arithmetic {
    Float,
    /// Halves to halves, where the app allows it.
    Half,
    /// Bytes to bytes.
    Bytes(Affines),
    /// Bytes to their plain `i32` sums.
    ByteSums {
        input: Affine,
    },
    /// Floats that are quantised in each run, on the integer kernels.
    Dynamic,
    /// As [`Self::Dynamic`], for a matrix of weights that stay narrow, of which this many share a scale.
    Compact {
        block_len: usize,
    },
    /// As [`Self::Dynamic`], where the integer kernels do not apply: the input is rounded, and the weights made real.
    Rounded,
    /// 16-bit integers, as two planes of bytes on the integer kernels.
    Planes(Affines),
    /// Any other integers, on the float kernels.
    Widened(Affines),
}

/// The quantisation of a layer's input and output.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Affines {
    pub input: Affine,
    pub output: Affine,
}

/// Whether the byte kernels take weights with this zero point, which is counted as for `i8`.
fn byte_kernels_take(zero_point: i32, is_depthwise: bool, groups: usize) -> bool {
    if is_depthwise {
        // Each weight, less the zero point, is split into two `i8`, which cannot make 255.
        zero_point > i8::MIN.into()
    } else {
        // The zero point's own product is over all of a pixel's input.
        zero_point == 0 || groups == 1
    }
}

/// Whether a convolution's kernels take and give its tensors as they are, so that it can be part of a block.
pub(in crate::ops) fn can_fuse(
    input: DType,
    weights: &TensorType,
    output: DType,
    is_depthwise: bool,
    groups: usize,
) -> bool {
    use DType::*;
    match (input, weights.dtype.is_float(), output) {
        (F32, true, F32) => true,
        (I8 | U8, false, I8 | U8) => (weights.quantization.as_deref())
            .and_then(|quantization| byte_zero_point(weights.dtype, quantization, shared_zero_point(quantization)))
            .is_some_and(|zero_point| byte_kernels_take(zero_point, is_depthwise, groups)),
        _ => false,
    }
}

impl Arithmetic {
    fn choose(cx: &Prepare<'_>, spec: &Spec, weights: &Weights) -> Result<Self> {
        use DType::*;
        let Geometry { rows, in_channels, out_channels, groups, .. } = spec.geometry;
        let is_matrix = spec.geometry == Geometry::matrix(rows.input, in_channels, out_channels);
        let is_depthwise = spec.order.is_depthwise();
        let zero_point = weights.byte_zero_point();
        let has_byte_weights = zero_point.is_some_and(|zero_point| byte_kernels_take(zero_point, is_depthwise, groups));
        let affines = || -> Result<Affines> {
            Ok(Affines { input: Affine::of_input(&spec.input)?, output: Affine::of_input(&spec.output)? })
        };
        Ok(match (spec.input.dtype, weights.dtype.is_float(), spec.output.dtype) {
            (F32, true, F32) => Self::Float,
            (F16, true, F16) if cx.setup().half_precision && Family::half(cx.isa()).is_some() => Self::Half,
            (F32, false, F32) => match compact_block_len(cx, spec, weights).filter(|_| is_matrix) {
                Some(block_len) => Self::Compact { block_len },
                None if zero_point == Some(0) && !is_depthwise => Self::Dynamic,
                None => Self::Rounded,
            },
            (I8 | U8, false, I8 | U8) if has_byte_weights => Self::Bytes(affines()?),
            (I8 | U8, false, I32) if has_byte_weights && !is_depthwise => {
                Self::ByteSums { input: Affine::of_input(&spec.input)? }
            }
            (I16, false, I16) => {
                let affines = affines()?;
                let is_symmetric = affines.input.zero_point == 0 && affines.output.zero_point == 0;
                let can_split = weights.is_symmetric_int16() && groups == 1 && !is_depthwise;
                if is_symmetric && (zero_point == Some(0) || can_split) {
                    Self::Planes(affines)
                } else {
                    Self::Widened(affines)
                }
            }
            (I8 | U8 | I16, false, I8 | U8 | I16) => Self::Widened(affines()?),
            (input, _, output) => {
                bail!(Unsupported, "cannot make {output} from {input} with {} weights", weights.dtype)
            }
        })
    }

    /// Whether the kernels take and give the tensors as they are.
    pub fn is_direct(self) -> bool {
        matches!(self, Self::Float | Self::Half | Self::Bytes(_))
    }

    /// Whether the weights' scales are packed with them.
    pub fn packs_scales(self) -> bool {
        matches!(self, Self::Rounded | Self::Compact { .. })
    }

    fn family(self, cx: &Prepare<'_>, spec: &Spec) -> Result<Family> {
        const SHORT_SUM: usize = 32;
        let isa = cx.isa();
        let has_short_sums =
            spec.order.is_depthwise() || spec.geometry.taps().saturating_mul(spec.geometry.in_channels) <= SHORT_SUM;
        if !matches!(self, Self::Bytes(_) | Self::ByteSums { .. }) {
            FLOAT_LAYERS.require()?;
        }
        Ok(match self {
            Self::Bytes(_) | Self::ByteSums { .. } | Self::Planes(_) | Self::Dynamic => {
                INTEGER_LAYERS.require()?;
                Family::integer(isa)
            }
            Self::Half => Family::half(isa).ok_or_else(|| err!(Internal, "this CPU has no half precision"))?,
            // Wider vectors would be half empty. A long sum pairs its words instead.
            Self::Float if has_short_sums => Family::float(isa.narrowed_to(spec.geometry.out_channels)),
            // A compact layer's sums are floats by the time that they reach the epilogue.
            Self::Float | Self::Rounded | Self::Compact { .. } => Family::float(isa),
            Self::Widened(_) => Family::float_in_order(isa),
        })
    }

    fn finish(self, spec: &Spec) -> Finish {
        match self {
            Self::Float | Self::Rounded | Self::Compact { .. } => Finish::Float(spec.activation),
            Self::Half => Finish::Half(spec.activation),
            Self::Dynamic => Finish::Real(spec.activation),
            Self::Widened(_) => Finish::Float(Activation::NONE),
            Self::ByteSums { .. } | Self::Planes(_) => Finish::Sums,
            Self::Bytes(Affines { output, .. }) => {
                let offset = unsigned_offset(spec.output.dtype);
                let (min, max) = output.bounds(spec.activation.clamp());
                Finish::Bytes(ByteOutput {
                    zero_point: (output.zero_point - offset) as i16,
                    min: (min - offset) as i8,
                    max: (max - offset) as i8,
                    flip: offset as u8,
                })
            }
        }
    }

    fn byte_input(self, dtype: DType, family: Family) -> ByteInput {
        if self == Self::Dynamic {
            // The input is quantised straight to what the kernels read.
            return ByteInput { flip: family.word().flip(), zero_point: 0 };
        }
        let (Self::Bytes(Affines { input, .. }) | Self::ByteSums { input }) = self else { return ByteInput::default() };
        let offset = unsigned_offset(dtype);
        ByteInput { flip: offset as u8, zero_point: (input.zero_point - offset) as i8 }
    }
}

/// How many weights share a scale, if a dynamic-range matrix product is quickest with its weights left narrow.
fn compact_block_len(cx: &Prepare<'_>, spec: &Spec, weights: &Weights) -> Option<usize> {
    /// In shorter rows, the compact kernel spends more on scaling its sums than narrow weights save.
    const SHORT_ROW: usize = 32;
    let Geometry { rows, in_channels, out_channels, .. } = spec.geometry;
    let leaves_half_a_panel_empty = out_channels <= cx.isa().lanes();
    if (in_channels <= SHORT_ROW || leaves_half_a_panel_empty) && weights.byte_zero_point() == Some(0) {
        return None;
    }
    let has_scale_for_each_row = in_channels > 0 && spec.dynamic.row_len == in_channels;
    let block_len = weights.symmetric_block_len().filter(|_| has_scale_for_each_row)?;
    INTEGER_LAYERS.is_kept().then_some(())?;
    let suits = Compact::suits(Family::integer(cx.isa()), rows.input, weights.dtype.bits(), block_len);
    (suits && cx.constant(spec.weights).is_some()).then_some(block_len)
}

/// A checked [`Spec`], and how it is computed. Making one takes no time that grows with the weights.
pub(super) struct Scheme {
    pub spec: Spec,
    pub weights: Weights,
    pub arithmetic: Arithmetic,
    pub family: Family,
    pub finish: Finish,
    pub byte_input: ByteInput,
}

impl Scheme {
    pub fn new(cx: &Prepare<'_>, mut spec: Spec) -> Result<Self> {
        let sums_stored_values = spec.output.dtype == DType::I32 && spec.input.quantization.is_none();
        if sums_stored_values {
            spec.input.quantization = Some(Quantization::per_tensor(1.0, 0).into());
        }
        let weights = Weights::new(cx, &spec, sums_stored_values)?;
        // A stride can make the matrix far larger than its tensor, and even its list of panels too large.
        let taps = spec.geometry.rows.kernel.saturating_mul(spec.geometry.columns.kernel);
        Charge::new(spec.geometry.out_channels.saturating_mul(taps.max(size_of::<f32>())))?;

        let arithmetic = Arithmetic::choose(cx, &spec, &weights)?;
        let is_simple = weights.quantization.block_size == 0 && matches!(spec.activation, Activation::Clamp(_));
        ensure!(
            is_simple || spec.input.dtype.is_float(),
            Unsupported,
            "a quantised layer takes neither blockwise weights nor this activation"
        );
        check_bias_and_slopes(cx, &spec, weights.channels)?;
        let mut family = arithmetic.family(cx, &spec)?;
        let Geometry { in_channels, out_channels, groups, .. } = spec.geometry;
        let is_dense = groups == 1 && !spec.order.is_depthwise() && !matches!(arithmetic, Arithmetic::Compact { .. });
        #[cfg(target_arch = "x86_64")]
        if family.word().is_integer() && !spec.order.is_depthwise() {
            family = super::byte_family::for_weights(cx, &spec, &weights, family)?;
        }
        if is_dense {
            family =
                family.with_matrix_unit(spec.geometry.out_pixels(), taps.saturating_mul(in_channels), out_channels);
        }
        Ok(Self {
            family,
            finish: arithmetic.finish(&spec),
            byte_input: arithmetic.byte_input(spec.input.dtype, family),
            spec,
            weights,
            arithmetic,
        })
    }

    /// The weights in one matrix of a matrix product.
    pub fn matrix_len(&self) -> usize {
        self.spec.geometry.in_channels * self.spec.geometry.out_channels
    }

    /// Whether the weights, too, are two planes of bytes.
    pub fn splits_weights(&self) -> bool {
        matches!(self.arithmetic, Arithmetic::Planes(_)) && self.weights.dtype == DType::I16
    }

    /// The convolution that the kernels compute.
    pub fn kernel_geometry(&self) -> Geometry {
        let mut geometry = self.spec.geometry;
        if self.splits_weights() {
            geometry.out_channels = channels_for_split_weights(geometry.out_channels);
        }
        geometry
    }

    /// The zero point that the kernels must take from the weights, counted as for `i8`.
    pub fn weight_zero_point(&self) -> i32 {
        match self.arithmetic {
            Arithmetic::Bytes(_) | Arithmetic::ByteSums { .. } => self.weights.byte_zero_point().unwrap_or(0),
            _ => 0,
        }
    }

    /// Makes this layer write what the kernels of `next` read, so that nothing converts them in between.
    pub fn feed(&mut self, next: &mut Self) {
        if FLOAT_LAYERS.is_kept() && next.spec.order.is_depthwise() && next.family.lanes() != self.family.lanes() {
            // The two share panels.
            next.family = Family::float(self.family.isa());
        }
        if let Finish::Bytes(range) = &mut self.finish {
            range.flip = next.family.word().flip();
            next.byte_input.flip = range.flip;
        }
    }

    /// How LiteRT scales the sums of [`Arithmetic::Planes`]. Where its reference kernels differ from those that apps
    /// run, which is for `Twice`, this follows the latter.
    pub fn plane_rounding(&self, bias: Option<DType>) -> Rounding {
        match (self.spec.kind, bias) {
            // LiteRT has no convolution with 16-bit weights.
            (Kind::Convolution, _) if self.splits_weights() => Rounding::Exact,
            _ if self.splits_weights() => Rounding::ShortFactor,
            (Kind::FullyConnected, Some(DType::I64)) => Rounding::Exact,
            // Only the reference kernels have groups.
            (Kind::Convolution, Some(DType::I32)) if self.spec.geometry.groups > 1 => Rounding::TwiceOutwards,
            (Kind::FullyConnected, _) | (Kind::Convolution, Some(DType::I32)) => Rounding::Twice,
            (Kind::Convolution | Kind::MatrixProduct, _) => Rounding::ShortFactor,
        }
    }

    /// For each channel, what turns its integer sum into steps of the output.
    pub fn factors(&self, Affines { input, output }: Affines) -> impl ExactSizeIterator<Item = f64> {
        let factor = move |scale: f32| f64::from(input.scale) * f64::from(scale) / f64::from(output.scale);
        (0..self.spec.geometry.out_channels).map(move |channel| factor(self.weights.scale(channel)))
    }

    /// Stands for all that the packed weights depend on, but for the tensor's bytes and the kernel's own packing.
    pub fn matrix_fingerprint(&self) -> u64 {
        let scales = self.arithmetic.packs_scales().then(|| self.weights.scales_fingerprint());
        fingerprint((self.weights.fingerprint(), scales, self.splits_weights()))
    }

    /// Stands for what else the numbers for each channel depend on, but for the bias and the slopes. The input's shape
    /// is no part of it.
    pub fn tables_fingerprint(&self) -> u64 {
        let of_tensor = |ty: &TensorType| {
            let affine = ty.quantization.as_deref().and_then(Quantization::uniform);
            (ty.dtype, affine.map(|(scale, zero_point)| (scale.to_bits(), zero_point)))
        };
        fingerprint((
            [&self.spec.input, &self.spec.output].map(of_tensor),
            self.weights.scales_fingerprint(),
            std::mem::discriminant(&self.arithmetic),
            self.finish,
            self.family.word().flip(),
            self.spec.kind,
            self.spec.geometry.groups,
        ))
    }
}

fn check_bias_and_slopes(cx: &Prepare<'_>, spec: &Spec, channels: usize) -> Result<()> {
    if let Some(bias) = cx.optional_input(spec.bias) {
        let is_float = spec.input.dtype.is_float();
        cx.input_of(spec.bias, if is_float { &[DType::F32, DType::F16] } else { &[DType::I32, DType::I64] })?;
        ensure!(bias.shape.elements() == channels, ShapeMismatch, "wants a bias of {channels} values, got {bias}");
    }
    if spec.activation == Activation::Prelu {
        let slopes = cx.input_of(spec.slopes, &[DType::F32])?;
        let fit = [1, channels].contains(&slopes.shape.elements());
        ensure!(fit, ShapeMismatch, "wants {channels} slopes, got {slopes}");
    }
    Ok(())
}
