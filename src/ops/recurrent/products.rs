//! The products of one input with the weights of several gates.

use std::sync::Arc;

use bytemuck::Pod;

use super::vector;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Io, Operand, Operands, Prepare};
use crate::kernels::conv::convert::Symmetry;
use crate::ops::linear::{Linear, LinearInputs, Numbers};
use crate::tensor::{
    Block, Bytes, DType, Quantization, Tensor, TensorType, cast, cast_mut, try_collect, try_filled, with_room,
};
use crate::threads::Pool;

enum GateWeights {
    Matrix(Box<Linear>),
    Diagonal(Vec<f32>),
}

pub(super) struct Products {
    gates: Vec<GateWeights>,
    scratch: Block,
}

/// The input is `[rows, depth]`, and each gate's weights are `[units, depth]`.
#[derive(Clone, Copy)]
pub(super) struct ProductSizes {
    pub rows: usize,
    pub depth: usize,
    pub units: usize,
}

/// Floats, which are quantised in this way if the weights are bytes.
pub(super) fn float_numbers(asymmetric: bool) -> Numbers {
    Numbers::Float(if asymmetric { Symmetry::Asymmetric } else { Symmetry::Symmetric })
}

impl Products {
    /// `weights` has the position of each gate's weights among the inputs.
    pub fn new(cx: &Prepare<'_>, weights: &[usize], numbers: Numbers, sizes: ProductSizes) -> Result<Self> {
        let ProductSizes { rows, depth, units } = sizes;
        let inputs = |weights| LinearInputs { weights, transposed: false, bias: None };
        // With one row, the gates' planes are the row of one product.
        if rows == 1
            && let Some(Tensor { ty, bytes }) = stack(cx, weights, [units, depth])?
        {
            let stacked = Operand { ty, constant: Some(&bytes), current: None };
            let alone = Prepare::new(Operands::new(&[Some(stacked)], &[]), Inferred::each(&[]), cx.setup());
            let linear = Linear::new(&alone, inputs(0), 1, numbers)?;
            return Ok(Self {
                scratch: Block::zeroed(linear.scratch_bytes())?,
                gates: vec![GateWeights::Matrix(linear.into())],
            });
        }
        let mut gates = Vec::new();
        let mut scratch = 0;
        for &index in weights {
            let ty = cx.input(index)?;
            if ty.shape.rank() == 1 && depth == units && matches!(numbers, Numbers::Float(_)) {
                gates.push(GateWeights::Diagonal(vector(cx, index, units)?));
                continue;
            }
            ensure!(ty.shape[..] == [units, depth], ShapeMismatch, "input {index} wants [{units},{depth}], got {ty}");
            let linear = Linear::new(cx, inputs(index), rows, numbers)?;
            scratch = linear.scratch_bytes().max(scratch);
            gates.push(GateWeights::Matrix(linear.into()));
        }
        Ok(Self { gates, scratch: Block::zeroed(scratch)? })
    }

    /// Takes in the weights that are not constants. Call it once in each run, before [`Self::run`].
    pub fn refresh(&mut self, io: &Io<'_>) -> &mut Self {
        for gate in &mut self.gates {
            if let GateWeights::Matrix(linear) = gate {
                linear.refresh(io);
            }
        }
        self
    }

    /// Writes one `[rows, units]` plane for each gate.
    pub fn run<I: Pod, O: Pod>(&mut self, pool: &Pool, input: &[I], planes: &mut [O]) {
        self.run_bytes(pool, bytemuck::cast_slice(input), bytemuck::cast_slice_mut(planes));
    }

    fn run_bytes(&mut self, pool: &Pool, input: &[u8], planes: &mut [u8]) {
        for (gate, plane) in self.gates.iter().zip(planes.chunks_exact_mut((planes.len() / self.gates.len()).max(1))) {
            match gate {
                GateWeights::Matrix(linear) => linear.run(input, &[], plane, &mut self.scratch, pool),
                GateWeights::Diagonal(weights) => {
                    let rows = cast::<f32>(input).chunks_exact(weights.len());
                    for (results, row) in cast_mut::<f32>(plane).chunks_exact_mut(weights.len()).zip(rows) {
                        for (to, (value, weight)) in results.iter_mut().zip(row.iter().zip(weights)) {
                            *to = value * weight;
                        }
                    }
                }
            }
        }
    }
}

/// The bytes of several matrices, end to end.
struct Stacked(Bytes);

/// The gates' weights as one matrix, if they are constants of one type and so small that a product's fixed cost counts.
fn stack(cx: &Prepare<'_>, weights: &[usize], shape: [usize; 2]) -> Result<Option<Tensor>> {
    const MOST_BYTES: usize = 8 << 10;
    let parts: Vec<Tensor> = weights.iter().filter_map(|&index| cx.constant(index)).collect();
    let [first, _, ..] = &parts[..] else { return Ok(None) };
    let dtype = first.ty.dtype;
    let len = first.bytes.len();
    let scale_of = |part: &Tensor| match (dtype, part.ty.quantization.as_ref().and_then(|own| own.uniform())) {
        _ if part.ty.dtype != dtype || part.ty.shape[..] != shape => None,
        (DType::F32, _) => Some(1.0),
        (DType::I8 | DType::U8, Some((scale, 0))) => Some(scale),
        _ => None,
    };
    let scales: Vec<f32> = parts.iter().filter_map(scale_of).collect();
    if scales.len() != weights.len() || !(1..=MOST_BYTES).contains(&len) {
        return Ok(None);
    }
    let sources: Vec<&Bytes> = parts.iter().map(|part| &part.bytes).collect();
    let join = || {
        let mut all = with_room(sources.iter().map(|bytes| bytes.len()).sum())?;
        sources.iter().for_each(|bytes| all.extend_from_slice(bytes));
        Bytes::copy_of(&all).map(Stacked)
    };
    let bytes = cx.setup().weights.get(&sources, &[], join)?.0.clone();
    let scales = try_collect((0..scales.len() * shape[0]).map(|row| scales[row / shape[0]]))?;
    let ty = TensorType::new(dtype, [scales.len(), shape[1]]);
    let quantization = Quantization { zero_points: try_filled(scales.len(), 0)?, scales, axis: 0, block_size: 0 };
    Ok(Some(Tensor {
        ty: TensorType { quantization: (dtype != DType::F32).then(|| Arc::new(quantization)), ..ty },
        bytes,
    }))
}
