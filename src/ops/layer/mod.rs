//! A layer with weights, in any arithmetic: what convolutions, fully connected layers and matrix products share.
//!
//! An operator describes its layer in a [`Spec`]. That is checked and becomes a [`Scheme`], which names the arithmetic.
//! The scheme picks a [`Driver`] for the input's shape, and [`Learnt`] packs the weights as that driver wants them.
//! Some float layers are [`streamed`] instead, and pack nothing ahead.

#[cfg(target_arch = "x86_64")]
mod byte_family;
mod driver;
pub(super) mod dynamic_range;
mod learnt;
mod matrix;
mod scheme;
mod spec;
pub(super) mod streamed;
mod weights;

pub(super) use scheme::can_fuse;
pub(super) use spec::{ABSENT, DynamicRange, Kind, Order, PhaseAxis, Spec};
pub(super) use streamed::Copies;

use crate::error::{Result, ensure};
use crate::graph::{Io, Prepare};
use crate::kernels::conv::{Buffers, Trio, convert, planes};
use crate::kernels::epilogue::RowScale;
use crate::kernels::whole_cache_lines;
use crate::tensor::{DType, cast, cast_mut};
use crate::threads::{Pool, Stop};
use crate::trim::FLOAT_LAYERS;
use driver::Driver;
use learnt::{Learnt, Matrices};
use scheme::{Arithmetic, Scheme};

struct Layer {
    scheme: Scheme,
    learnt: Learnt,
}

/// One layer, or the two or three of a fused block.
pub(super) struct Layers {
    driver: Driver,
    layers: Trio<Box<Layer>>,
    scratch: ScratchSizes,
}

/// The parts of the scratch, each of whole cache lines.
#[derive(Default)]
struct ScratchSizes {
    converted_input: usize,
    row_scales: usize,
    unconverted_output: usize,
    driver: usize,
}

impl ScratchSizes {
    /// What the conversions around the kernels need.
    fn for_conversions(scheme: &Scheme) -> Self {
        let geometry = scheme.kernel_geometry();
        let inputs = geometry.batch * geometry.image_len();
        let outputs = geometry.out_pixels().saturating_mul(geometry.out_channels);
        let room = |count: usize, size: usize| whole_cache_lines(count.saturating_mul(size));
        let mut sizes = Self::default();
        match scheme.arithmetic {
            Arithmetic::Float | Arithmetic::Half | Arithmetic::Bytes(_) | Arithmetic::ByteSums { .. } => {}
            Arithmetic::Dynamic | Arithmetic::Compact { .. } => {
                sizes.converted_input = room(inputs, size_of::<i8>());
                sizes.row_scales = room(inputs / scheme.spec.dynamic.row_len.max(1), size_of::<RowScale>());
            }
            Arithmetic::Rounded => sizes.converted_input = room(inputs, size_of::<f32>()),
            Arithmetic::Planes(_) => {
                sizes.converted_input = room(inputs, 2 * size_of::<i8>());
                sizes.unconverted_output = room(outputs, 2 * size_of::<i32>());
            }
            Arithmetic::Widened(_) => {
                sizes.converted_input = room(inputs, size_of::<f32>());
                sizes.unconverted_output = room(outputs, size_of::<f32>());
            }
        }
        sizes
    }
}

impl Layers {
    pub fn single(cx: &Prepare<'_>, spec: Spec) -> Result<Self> {
        Self::alone(cx, spec, Matrices::One)
    }

    /// A layer whose tensor of weights holds several matrices, of which each run names one.
    pub fn one_of_many(cx: &Prepare<'_>, spec: Spec) -> Result<Self> {
        Self::alone(cx, spec, Matrices::Several)
    }

    /// A depthwise layer between two dense ones, each of which [`can_fuse`].
    pub fn block(cx: &Prepare<'_>, specs: Trio<Spec>) -> Result<Self> {
        let mut schemes = specs.try_map(|spec| Scheme::new(cx, spec))?;
        let are_direct = schemes.as_ref().into_iter().all(|scheme| scheme.arithmetic.is_direct());
        ensure!(are_direct, Internal, "a block has a layer that converts");
        if let Some(expand) = &mut schemes.expand {
            expand.feed(&mut schemes.main);
        }
        if let Some(project) = &mut schemes.project {
            schemes.main.feed(project);
        }
        Self::new(cx, Driver::block(cx, schemes.as_ref())?, schemes, Matrices::One)
    }

    fn alone(cx: &Prepare<'_>, spec: Spec, matrices: Matrices) -> Result<Self> {
        let mut scheme = Scheme::new(cx, spec)?;
        let driver = Driver::single(cx, &mut scheme)?;
        Self::new(cx, driver, Trio::alone(scheme), matrices)
    }

    fn new(cx: &Prepare<'_>, driver: Driver, schemes: Trio<Scheme>, matrices: Matrices) -> Result<Self> {
        let scratch =
            ScratchSizes { driver: driver.scratch_bytes(cx.pool()), ..ScratchSizes::for_conversions(&schemes.main) };
        let layers = schemes.zip(driver.packers()).try_map(|(scheme, packer)| -> Result<_> {
            let learnt = Learnt::new(cx, &scheme, packer, matrices)?;
            Ok(Box::new(Layer { scheme, learnt }))
        })?;
        Ok(Self { driver, layers, scratch })
    }

    /// Whole cache lines.
    pub fn scratch_bytes(&self) -> usize {
        let ScratchSizes { converted_input, row_scales, unconverted_output, driver } = self.scratch;
        converted_input.saturating_add(row_scales).saturating_add(unconverted_output).saturating_add(driver)
    }

    pub fn macs(&self) -> u64 {
        self.layers
            .as_ref()
            .into_iter()
            .map(|layer| layer.scheme.spec.geometry.macs() as u64)
            .fold(0, u64::saturating_add)
    }

    /// The node's inputs that no run reads, as a bit for each.
    pub fn packed_inputs(&self) -> u32 {
        let complete = self.layers.as_ref().into_iter().filter(|layer| layer.learnt.is_complete());
        let inputs =
            complete.flat_map(|layer| [layer.scheme.spec.weights, layer.scheme.spec.bias, layer.scheme.spec.slopes]);
        inputs.filter(|&input| input < u32::BITS as usize).fold(0, |bits, input| bits | 1 << input)
    }

    /// Takes in the weights, biases and slopes that are not constants. `start` is the weights' first element.
    pub fn refresh(&mut self, io: &Io<'_>, start: usize) {
        for (layer, packer) in self.layers.as_mut().zip(self.driver.packers()) {
            layer.learnt.refresh(io, &layer.scheme, packer, start);
        }
    }

    /// `residual` is empty, or elements like the output's to add before the activation. `scratch` starts on a cache line.
    pub fn run(
        &self,
        input: &[u8],
        residual: &[u8],
        output: &mut [u8],
        scratch: &mut [u8],
        pool: &Pool,
        stop: &Stop<'_>,
    ) {
        if output.is_empty() {
            return;
        }
        let (converted, scratch) = scratch.split_at_mut(self.scratch.converted_input);
        let (scales, scratch) = scratch.split_at_mut(self.scratch.row_scales);
        let (sums, scratch) = scratch.split_at_mut(self.scratch.unconverted_output);
        let scratch = &mut scratch[..self.scratch.driver];
        let parameters = self.layers.as_ref().map(|layer| layer.learnt.parameters());
        let mut multiply = |input: &[u8], scales: &[RowScale], output: &mut [u8]| {
            self.driver.run(parameters, Buffers { input, residual, scales, output, scratch, stop }, pool);
        };

        let Layer { scheme, learnt } = &*self.layers.main;
        let spec = &scheme.spec;
        let isa = scheme.family.isa();
        let inputs = input.len() / spec.input.dtype.size();
        let row_len = spec.dynamic.row_len.max(1);
        match scheme.arithmetic {
            Arithmetic::Float | Arithmetic::Half | Arithmetic::Bytes(_) | Arithmetic::ByteSums { .. } => {
                multiply(input, &[], output)
            }
            _ if !FLOAT_LAYERS.is_kept() => unreachable!("`Scheme::new` refuses these"),
            Arithmetic::Dynamic | Arithmetic::Compact { .. } => {
                let quantized = &mut converted[..inputs];
                let scales = &mut cast_mut(scales)[..inputs / row_len];
                let flip = scheme.byte_input.flip;
                convert::quantize_rows(isa, spec.dynamic.symmetry, cast(input), flip, quantized, scales, pool);
                // With no input, the results are still the biases.
                let scales = if scales.is_empty() { &[RowScale { scale: 0.0, zero_point: 0 }] } else { &*scales };
                multiply(quantized, scales, output);
            }
            Arithmetic::Rounded => {
                let rounded = &mut converted[..input.len()];
                for (values, rounded) in cast::<f32>(input).chunks(row_len).zip(cast_mut(rounded).chunks_mut(row_len)) {
                    convert::round_to_fit(isa, spec.dynamic.symmetry, values, rounded);
                }
                multiply(rounded, &[], output);
            }
            Arithmetic::Planes(affines) => {
                let plane_bytes = spec.geometry.out_pixels() * scheme.kernel_geometry().out_channels * size_of::<i32>();
                let (high, low) = converted[..2 * inputs].split_at_mut(inputs);
                let (high_sums, low_sums) = sums[..2 * plane_bytes].split_at_mut(plane_bytes);
                planes::split(isa, cast(input), cast_mut(high), cast_mut(low));
                multiply(high, &[], high_sums);
                // The zero point is what padding holds.
                multiply(low, &[RowScale { scale: 1.0, zero_point: planes::LOW_ZERO_POINT }], low_sums);
                let bounds = affines.output.bounds(spec.activation.clamp());
                learnt.tables().scaling.join(isa, cast(high_sums), cast(low_sums), bounds, cast_mut(output));
            }
            Arithmetic::Widened(affines) => {
                let centered = &mut converted[..inputs * size_of::<f32>()];
                let sums = &mut sums[..output.len() / spec.output.dtype.size() * size_of::<f32>()];
                let zero_point = affines.input.zero_point;
                match spec.input.dtype {
                    DType::I8 => convert::center::<i8>(isa, cast(input), zero_point, cast_mut(centered)),
                    DType::U8 => convert::center::<u8>(isa, input, zero_point, cast_mut(centered)),
                    _ => convert::center::<i16>(isa, cast(input), zero_point, cast_mut(centered)),
                }
                multiply(centered, &[], sums);
                let factors = &learnt.tables().factors;
                let zero_point = affines.output.zero_point;
                let bounds = affines.output.bounds(spec.activation.clamp());
                match spec.output.dtype {
                    // The two have the same low byte.
                    DType::I8 | DType::U8 => {
                        convert::requantize::<u8>(isa, cast(sums), factors, zero_point, bounds, output)
                    }
                    _ => convert::requantize::<i16>(isa, cast(sums), factors, zero_point, bounds, cast_mut(output)),
                }
            }
        }
    }
}
