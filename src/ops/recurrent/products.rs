//! The products of one input with the weights of several gates.

use bytemuck::Pod;

use super::vector;
use crate::error::{Result, ensure};
use crate::graph::{Io, Prepare};
use crate::kernels::conv::convert::Symmetry;
use crate::ops::linear::{Linear, Numbers, Operands};
use crate::tensor::Block;
use crate::threads::Pool;

enum Weights {
    Matrix(Linear),
    Diagonal(Vec<f32>),
}

pub(super) struct Products {
    gates: Vec<Weights>,
    scratch: Block,
}

/// Floats, which are quantised in this way if the weights are bytes.
pub(super) fn float_numbers(asymmetric: bool) -> Numbers {
    Numbers::Float(if asymmetric { Symmetry::Asymmetric } else { Symmetry::Symmetric })
}

impl Products {
    /// For `rows` rows of `depth` values. Each of the inputs `weights` must be `[units, depth]`.
    pub fn new(
        cx: &Prepare<'_>,
        weights: &[usize],
        numbers: Numbers,
        [rows, depth, units]: [usize; 3],
    ) -> Result<Self> {
        let (mut gates, mut scratch) = (Vec::new(), 0);
        for &index in weights {
            let ty = cx.input(index)?;
            if ty.shape.rank() == 1 && depth == units && matches!(numbers, Numbers::Float(_)) {
                gates.push(Weights::Diagonal(vector(cx, index, units)?));
                continue;
            }
            ensure!(ty.shape[..] == [units, depth], ShapeMismatch, "input {index} wants [{units},{depth}], got {ty}");
            let linear = Linear::new(cx, Operands { weights: index, transposed: false, bias: None }, rows, numbers)?;
            scratch = linear.scratch_bytes().max(scratch);
            gates.push(Weights::Matrix(linear));
        }
        Ok(Self { gates, scratch: Block::zeroed(scratch)? })
    }

    /// Takes in the weights that are not constants. Call it once in each run, before [`Self::run`].
    pub fn refresh(&mut self, io: &Io<'_>) -> &mut Self {
        for gate in &mut self.gates {
            if let Weights::Matrix(linear) = gate {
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
                Weights::Matrix(linear) => linear.run(input, &[], plane, &mut self.scratch, pool),
                Weights::Diagonal(weights) => {
                    let rows = bytemuck::cast_slice::<_, f32>(input).chunks_exact(weights.len());
                    for (to, from) in
                        bytemuck::cast_slice_mut::<_, f32>(plane).chunks_exact_mut(weights.len()).zip(rows)
                    {
                        to.iter_mut()
                            .zip(from.iter().zip(weights))
                            .for_each(|(to, (from, weight))| *to = from * weight);
                    }
                }
            }
        }
    }
}
