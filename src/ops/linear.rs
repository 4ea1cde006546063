//! A matrix product on the tuned kernels, for use inside other operators.

use std::sync::Arc;

use bytemuck::Pod;

use super::layer::{ABSENT, DynamicRange, Kind, Layers, Order, Spec};
use crate::error::{Result, ensure};
use crate::graph::{Io, Prepare};
use crate::kernels::conv::Geometry;
use crate::kernels::conv::convert::Symmetry;
use crate::kernels::epilogue::Activation;
use crate::tensor::{DType, Quantization, Shape, TensorType};
use crate::threads::{Pool, Stop};

/// What a [`Linear`] takes and gives.
#[derive(Clone, Copy)]
pub(crate) enum Numbers {
    /// `f32` to `f32`. If the weights are integers, each row is first quantised in this way.
    Float(Symmetry),
    /// `i8` with this zero point, to `i32` sums.
    Sums { zero_point: i32 },
}

/// Which of a node's inputs a [`Linear`] learns from.
#[derive(Clone, Copy)]
pub(crate) struct LinearInputs {
    /// `[outputs, ...]`, or `[..., outputs]` if `transposed`. The other dimensions together are the inputs.
    pub weights: usize,
    pub transposed: bool,
    pub bias: Option<usize>,
}

/// `rows * weights^T + bias`, for a fixed number of rows.
pub(crate) struct Linear(Layers);

impl Linear {
    pub fn new(cx: &Prepare<'_>, inputs: LinearInputs, rows: usize, numbers: Numbers) -> Result<Self> {
        let shape = &cx.input(inputs.weights)?.shape;
        ensure!(shape.rank() >= 2, ShapeMismatch, "input {} wants a matrix, got shape {shape}", inputs.weights);
        Self::split(cx, inputs, if inputs.transposed { shape.rank() - 1 } else { 1 }, rows, numbers)
    }

    /// For float weights `[..., inputs]`, whose other dimensions together are the outputs.
    pub fn over_last_axis(cx: &Prepare<'_>, weights: usize, rows: usize) -> Result<Self> {
        let last = cx.input_of(weights, &[DType::F32])?.shape.rank().saturating_sub(1);
        let inputs = LinearInputs { weights, transposed: false, bias: None };
        Self::split(cx, inputs, last, rows, Numbers::Float(Symmetry::Symmetric))
    }

    /// The weights' dimensions before `axis` are one side of the matrix, and the rest the other.
    fn split(cx: &Prepare<'_>, inputs: LinearInputs, axis: usize, rows: usize, numbers: Numbers) -> Result<Self> {
        let (before, after) = cx.input(inputs.weights)?.shape.split_at(axis);
        let before: usize = before.iter().product();
        let after: usize = after.iter().product();
        let (channel_axis, channels, depth) =
            if inputs.transposed { (axis, after, before) } else { (0, before, after) };
        Shape::from([rows, depth.max(channels)]).checked_elements()?;
        let of = |dtype| TensorType::new(dtype, Shape::scalar());
        let (input, output, symmetry) = match numbers {
            Numbers::Float(symmetry) => (of(DType::F32), of(DType::F32), symmetry),
            Numbers::Sums { zero_point } => {
                let quantization = Some(Arc::new(Quantization::per_tensor(1.0, zero_point)));
                (TensorType { quantization, ..of(DType::I8) }, of(DType::I32), Symmetry::Symmetric)
            }
        };
        let spec = Spec {
            geometry: Geometry::matrix(rows, depth, channels),
            input,
            output,
            weights: inputs.weights,
            bias: inputs.bias.unwrap_or(ABSENT),
            slopes: ABSENT,
            order: if inputs.transposed { Order::Transposed { channels } } else { Order::Channels { depth } },
            channel_axis,
            activation: Activation::NONE,
            dynamic: DynamicRange { symmetry, row_len: depth },
            kind: Kind::FullyConnected,
        };
        Layers::single(cx, spec).map(Self)
    }

    /// Whole cache lines.
    pub fn scratch_bytes(&self) -> usize {
        self.0.scratch_bytes()
    }

    /// Takes in weights and biases that are not constants. Call it once in each run, before [`Self::run`].
    pub fn refresh(&mut self, io: &Io<'_>) {
        self.0.refresh(io, 0);
    }

    /// `added` is empty or, for floats, as long as the output. `scratch` starts on a cache line.
    pub fn run<I: Pod, O: Pod>(&self, input: &[I], added: &[f32], output: &mut [O], scratch: &mut [u8], pool: &Pool) {
        self.0.run(
            bytemuck::cast_slice(input),
            bytemuck::cast_slice(added),
            bytemuck::cast_slice_mut(output),
            scratch,
            pool,
            Stop::never(),
        );
    }
}
