//! A fully connected layer on floats, whose weights stay as the file has them.

use super::conv::inputs::{BIAS, DATA, WEIGHTS};
use super::fully_connected::{FullyConnected, WeightOrder};
use super::layer::Copies;
use crate::error::{Result, err};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared, Value};
use crate::kernels::conv::convert::{Symmetry, quantize_rows};
use crate::kernels::dot::unpacked::Channels;
use crate::kernels::epilogue::{Activation, RowScale};
use crate::kernels::gemm::unpacked::UnpackedProduct;
use crate::kernels::whole_cache_lines;
use crate::tensor::{DType, cast, cast_mut};

/// No sum of this many products of bytes overflows.
const DEEPEST: usize = 1 << 15;

pub(crate) struct Unpacked(FullyConnected);

impl Unpacked {
    /// The layer in this form, if its weights are constant: floats, or `int8` rows that each have one scale and no zero
    /// point.
    pub fn of(layer: FullyConnected, data: &Value, weights: &Value, bias: Option<&Value>) -> Option<Self> {
        let [channels, depth] = weights.shape.as_ref()?.fixed().ok()?;
        if matches!(weights.dtype, DType::F32 | DType::F16) {
            return (data.dtype == DType::F32 && weights.constant.is_some()).then_some(Self(layer));
        }
        let quantization = weights.quantization.as_ref()?;
        let has_row_scales = quantization.block_size == 0 && quantization.axis == 0;
        let is_symmetric = quantization.zero_points.iter().all(|&zero_point| zero_point == 0);
        let has_its_types = data.dtype == DType::F32 && weights.dtype == DType::I8 && weights.constant.is_some();
        let is_plain = layer.weights == WeightOrder::Plain && layer.activation == Activation::NONE;
        let has_whole_words = channels > 0 && (1..=DEEPEST).contains(&depth) && depth.is_multiple_of(4);
        let is_row = |bias: &Value| {
            bias.dtype == DType::F32 && bias.constant.as_ref().is_some_and(|bytes| bytes.len() == 4 * channels)
        };
        let fits = has_its_types && is_plain && has_row_scales && is_symmetric && has_whole_words;
        (fits && bias.is_none_or(is_row)).then_some(Self(layer))
    }
}

impl Operator for Unpacked {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_output(0, DType::F32)?;
        self.0.infer(cx)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        // A file may list its weights among its inputs.
        let Some(weights) = cx.constant(WEIGHTS) else { return self.0.prepare(cx) };
        if weights.ty.dtype.is_float() {
            return self.0.prepare_with(cx, Copies::Avoided);
        }
        let [channels, depth] = weights.ty.shape.fixed()?;
        let count = cx.input(DATA)?.shape.elements();
        let rows = count / depth;
        let isa = cx.isa();
        let Some(product) = UnpackedProduct::new(isa, rows, depth, channels) else { return self.0.prepare(cx) };

        let quantization =
            weights.ty.quantization.clone().ok_or_else(|| err!(Internal, "the weights have no scales"))?;
        let sum_rows = || product.row_sums(cast(&weights.bytes), cx.pool());
        let row_sums = cx.setup().weights.get_without_release(&[&weights.bytes], &[depth as u64], sum_rows)?;
        let quantized_bytes = whole_cache_lines(count);
        let scale_bytes = whole_cache_lines(rows * size_of::<RowScale>());
        let scratch_bytes = quantized_bytes + scale_bytes + product.scratch_bytes(cx.pool());
        let prepared = Prepared::new(move |io| {
            let (quantized, scratch) = io.scratch::<u8>().split_at_mut(quantized_bytes);
            let (scales, scratch) = scratch.split_at_mut(scale_bytes);
            let quantized = &mut quantized[..count];
            let scales = &mut cast_mut(scales)[..rows];
            quantize_rows(isa, Symmetry::AsymmetricToEven, io.input(DATA), 0, quantized, scales, io.pool());
            let channels = Channels {
                weights: io.input(WEIGHTS),
                sums: &row_sums.0,
                scales: &quantization.scales,
                biases: io.input(BIAS),
            };
            product.run(cast(quantized), scales, channels, io.output(0), scratch, io.pool(), io.host().stop());
            Ok(())
        });
        Ok(prepared.with_scratch(scratch_bytes).with_macs(count as u64 * channels as u64))
    }
}
