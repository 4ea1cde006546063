//! What the type of a layer's weights says, and the checks on it.

use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Weak};

use once_cell::sync::Lazy;

use super::spec::{Order, Spec};
use crate::error::{Result, ensure};
use crate::graph::Prepare;
use crate::ops::quantized::stored_range;
use crate::tensor::{DType, Quantization, TensorType};

/// What to take from a stored value to count it as for `i8`.
pub(super) fn unsigned_offset(dtype: DType) -> i32 {
    if dtype == DType::U8 { 128 } else { 0 }
}

pub(super) fn fingerprint(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

/// The zero point of integer weights as the byte kernels count it, if they are narrow enough and share `zero_point`.
pub(super) fn byte_zero_point(dtype: DType, quantization: &Quantization, zero_point: Option<i32>) -> Option<i32> {
    let is_narrow = dtype.bits() <= 8 && quantization.block_size == 0;
    Some(zero_point.filter(|_| is_narrow)? - unsigned_offset(dtype))
}

pub(super) fn shared_zero_point(quantization: &Quantization) -> Option<i32> {
    let (&first, others) = quantization.zero_points.split_first()?;
    others.iter().all(|&other| other == first).then_some(first)
}

/// What a pass over all the scales and zero points finds. They may be millions, so a model keeps the result.
#[derive(Clone, Copy)]
struct Survey {
    are_scales_finite: bool,
    lowest_zero_point: i32,
    highest_zero_point: i32,
    scales_fingerprint: u64,
    zero_points_fingerprint: u64,
}

impl Survey {
    fn new(Quantization { scales, zero_points, .. }: &Quantization) -> Self {
        // These folds never leave early, so they run on vectors.
        let first = zero_points.first().copied().unwrap_or(0);
        let is_shared = zero_points.iter().fold(0, |bits, zero_point| bits | (zero_point ^ first)) == 0;
        let distinct = if is_shared { &[first][..] } else { zero_points };
        Self {
            are_scales_finite: scales.iter().fold(true, |all, scale| all & scale.is_finite()),
            lowest_zero_point: distinct.iter().copied().min().unwrap_or(0),
            highest_zero_point: distinct.iter().copied().max().unwrap_or(0),
            scales_fingerprint: fingerprint(bytemuck::cast_slice::<f32, u32>(scales)),
            zero_points_fingerprint: fingerprint(distinct),
        }
    }

    fn of_input(cx: &Prepare<'_>, index: usize, quantization: &Arc<Quantization>) -> Result<Self> {
        /// Up to this many scales are surveyed as quickly as they are looked up.
        const FEW: usize = 256;
        let Some(tensor) = (quantization.scales.len() > FEW).then(|| cx.constant(index)).flatten() else {
            return Ok(Self::new(quantization));
        };
        // The weak reference keeps any other quantisation from getting this address.
        let address = [Arc::as_ptr(quantization) as usize as u64];
        let survey = || Ok((Self::new(quantization), Arc::downgrade(quantization)));
        let kept: Arc<(Self, Weak<Quantization>)> =
            cx.setup().weights.get_without_release(&[&tensor.bytes], &address, survey)?;
        Ok(kept.0)
    }
}

/// The checked type of a layer's weights.
pub(super) struct Weights {
    /// How the elements are read, which for [`Self::is_forced_signed`] weights is not what the model says.
    pub dtype: DType,
    pub order: Order,
    /// The size of the tensor's axis of channels.
    pub channels: usize,
    /// One scale of one, for floats.
    pub quantization: Arc<Quantization>,
    /// Whether the bytes are `i8` with no zero point, though the model calls them `uint8`.
    is_forced_signed: bool,
    survey: Survey,
}

impl Weights {
    /// If `are_plain`, the stored values count as they are, whatever their quantisation.
    pub fn new(cx: &Prepare<'_>, spec: &Spec, are_plain: bool) -> Result<Self> {
        use DType::*;
        static PLAIN: Lazy<Arc<Quantization>> = Lazy::new(|| Quantization::per_tensor(1.0, 0).into());
        let ty = cx.input_of(spec.weights, &[F32, F16, BF16, I8, U8, I16, I4, U4, I2])?;
        let are_plain = are_plain || ty.dtype.is_float();
        ensure!(are_plain || ty.quantization.is_some(), InvalidModel, "its weights have no scale");
        let quantization = ty.quantization.as_ref().filter(|_| !are_plain).unwrap_or(&PLAIN).clone();
        let survey = Survey::of_input(cx, spec.weights, &quantization)?;
        check_quantization(ty, &quantization, survey, spec)?;
        // Old dynamic-range models, and shuffled layers, call their signed weights `uint8`.
        let is_forced_signed =
            ty.dtype == U8 && (spec.input.dtype == F32 || matches!(spec.order, Order::Shuffled { .. }));
        Ok(Self {
            dtype: if is_forced_signed { I8 } else { ty.dtype },
            order: spec.order,
            channels: ty.shape.get(spec.channel_axis).copied().unwrap_or(1),
            quantization,
            is_forced_signed,
            survey,
        })
    }

    /// Of a channel or, for blockwise weights, of a block. Channels past the last start again from the first.
    pub fn scale(&self, index: usize) -> f32 {
        let scales = &self.quantization.scales;
        scales[if scales.len() == 1 { 0 } else { index % scales.len() }]
    }

    /// As [`Self::scale`].
    pub fn zero_point(&self, index: usize) -> i32 {
        let zero_points = &self.quantization.zero_points;
        if self.is_forced_signed { 0 } else { zero_points[index % zero_points.len()] }
    }

    pub fn shared_zero_point(&self) -> Option<i32> {
        let is_shared = self.is_forced_signed || self.survey.lowest_zero_point == self.survey.highest_zero_point;
        is_shared.then(|| self.zero_point(0))
    }

    /// See [`byte_zero_point`].
    pub fn byte_zero_point(&self) -> Option<i32> {
        byte_zero_point(self.dtype, &self.quantization, self.shared_zero_point())
    }

    pub fn is_symmetric_int16(&self) -> bool {
        self.dtype == DType::I16 && self.shared_zero_point() == Some(0)
    }

    /// How many weights of a channel share a scale, if they are narrow signed integers with no zero point.
    pub fn symmetric_block_len(&self) -> Option<usize> {
        let Order::Channels { depth } = self.order else { return None };
        let is_narrow = matches!(self.dtype, DType::I8 | DType::I4 | DType::I2) && !self.is_forced_signed;
        let block_len = if self.quantization.block_size == 0 { depth } else { self.quantization.block_size };
        (is_narrow && self.shared_zero_point() == Some(0)).then_some(block_len)
    }

    /// Stands for all that the matrix of integers depends on, but for the tensor's bytes.
    pub fn fingerprint(&self) -> u64 {
        let zero_points = (self.is_forced_signed, self.survey.zero_points_fingerprint);
        fingerprint((self.dtype, self.order, zero_points, self.quantization.block_size))
    }

    pub fn scales_fingerprint(&self) -> u64 {
        self.survey.scales_fingerprint
    }
}

fn check_quantization(ty: &TensorType, quantization: &Quantization, survey: Survey, spec: &Spec) -> Result<()> {
    let count = quantization.scales.len();
    let runs_along_channels = match (quantization.block_size, spec.order) {
        (0, _) => {
            count == 1 || (quantization.axis == spec.channel_axis && ty.shape.get(spec.channel_axis) == Some(&count))
        }
        (size, Order::Channels { depth }) => depth % size == 0 && count == ty.shape.elements() / size,
        _ => false,
    };
    ensure!(runs_along_channels, Unsupported, "the {count} scales of its weights do not run along their channels");
    ensure!(survey.are_scales_finite, InvalidModel, "a scale of its weights is not a number");
    let (lowest, highest) = stored_range(ty.dtype).unwrap_or((0, 0));
    let zero_points_fit = lowest <= survey.lowest_zero_point && survey.highest_zero_point <= highest;
    ensure!(zero_points_fit, InvalidModel, "a zero point of its weights does not fit in {}", ty.dtype);
    Ok(())
}
