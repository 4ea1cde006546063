//! One step of a float LSTM or of a plain recurrent cell.

use super::{Gates, gate};
use crate::kernels::lanes::{for_vectors, update};
use crate::kernels::simd::{Simd, dispatch};
use crate::kernels::{Clamp, Isa, vector_math};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Activation {
    Clamp(Clamp),
    Sigmoid,
    Tanh,
    /// One for a negative number, and zero otherwise.
    SignBit,
}

impl Activation {
    pub fn apply(self, isa: Isa, values: &mut [f32]) {
        dispatch!(isa, |s| match self {
            Self::Clamp(Clamp { min, max }) => update(
                s,
                values,
                #[inline(always)]
                |x| s.clamp(x, s.splat(min), s.splat(max))
            ),
            Self::Sigmoid => update(
                s,
                values,
                #[inline(always)]
                |x| vector_math::sigmoid(s, x)
            ),
            Self::Tanh => update(
                s,
                values,
                #[inline(always)]
                |x| vector_math::tanh(s, x)
            ),
            Self::SignBit => values.iter_mut().for_each(|value| *value = value.is_sign_negative().into()),
        });
    }
}

/// A part that the gate lacks is empty.
pub(crate) struct Gate {
    pub bias: Vec<f32>,
    pub peephole: Vec<f32>,
    /// The weights of a layer normalisation, which comes before the bias.
    pub norm: Vec<f32>,
}

pub(crate) struct Cell {
    pub isa: Isa,
    /// A plain cell has only the candidate.
    pub gates: Vec<Gate>,
    pub activation: Activation,
    pub cell_clamp: Clamp,
}

impl Cell {
    /// Advances one sequence. `gates` come holding the products of the last output, and are overwritten.
    pub fn step(&self, from_input: Gates<&[f32]>, mut gates: Gates<&mut [f32]>, cell: &mut [f32], hidden: &mut [f32]) {
        let open = |index: usize, cell: &[f32], gates: &mut Gates<&mut [f32]>| {
            dispatch!(self.isa, |s| self.gates[index].sum(s, from_input[index], cell, gates[index]));
            if index == gate::CANDIDATE { self.activation } else { Activation::Sigmoid }.apply(self.isa, gates[index]);
        };
        (0..self.gates.len()).filter(|&index| index != gate::OUTPUT).for_each(|index| open(index, cell, &mut gates));
        if self.gates.len() == 1 {
            return hidden.copy_from_slice(gates[gate::CANDIDATE]);
        }
        dispatch!(self.isa, |s| self.remember(s, &gates, cell, hidden));
        open(gate::OUTPUT, cell, &mut gates);
        self.activation.apply(self.isa, hidden);
        dispatch!(self.isa, |s| multiply(s, hidden, gates[gate::OUTPUT]));
    }

    /// Updates the cell state, and puts a copy in `copy`.
    #[inline(always)]
    fn remember<S: Simd>(&self, s: S, gates: &Gates<&mut [f32]>, cell: &mut [f32], copy: &mut [f32]) {
        let min = s.splat(self.cell_clamp.min);
        let max = s.splat(self.cell_clamp.max);
        for_vectors::<S>(
            cell.len(),
            #[inline(always)]
            |at, count| {
                let cell = &mut cell[at..][..count];
                let forget = s.load(&gates[gate::FORGET][at..][..count]);
                let input = match &gates[gate::INPUT] {
                    [] => s.sub(s.splat(1.0), forget),
                    input => s.load(&input[at..][..count]),
                };
                let added = s.mul(input, s.load(&gates[gate::CANDIDATE][at..][..count]));
                let state = s.clamp(s.mul_add(forget, s.load(cell), added), min, max);
                s.store(cell, state);
                s.store(&mut copy[at..][..count], state);
            },
        );
    }
}

impl Gate {
    #[inline(always)]
    fn sum<S: Simd>(&self, s: S, from_input: &[f32], cell: &[f32], values: &mut [f32]) {
        for_vectors::<S>(
            values.len(),
            #[inline(always)]
            |at, count| {
                let values = &mut values[at..][..count];
                let mut sum = s.load(&from_input[at..][..count]);
                if self.norm.is_empty() {
                    sum = s.add(sum, s.load(&self.bias[at..][..count]));
                }
                sum = s.add(sum, s.load(values));
                if !self.peephole.is_empty() {
                    sum = s.mul_add(s.load(&self.peephole[at..][..count]), s.load(&cell[at..][..count]), sum);
                }
                s.store(values, sum);
            },
        );
        if !self.norm.is_empty() {
            const LEAST_VARIANCE: f32 = 1e-8;
            let count = values.len() as f32;
            let mean = values.chunks(S::LANES).fold(
                s.splat(0.0),
                #[inline(always)]
                |sum, chunk| s.add(sum, s.load(chunk)),
            );
            let mean = s.sum_lanes(mean) / count;
            values.iter_mut().for_each(|value| *value -= mean);
            let scale = 1.0 / (dot(s, values, values) / count + LEAST_VARIANCE).sqrt();
            for (value, (weight, bias)) in values.iter_mut().zip(self.norm.iter().zip(&self.bias)) {
                *value = *value * scale * weight + bias;
            }
        }
    }
}

#[inline(always)]
fn multiply<S: Simd>(s: S, values: &mut [f32], factors: &[f32]) {
    for_vectors::<S>(
        values.len(),
        #[inline(always)]
        |at, count| {
            let values = &mut values[at..][..count];
            s.store(values, s.mul(s.load(values), s.load(&factors[at..][..count])));
        },
    );
}

#[inline(always)]
pub(crate) fn dot<S: Simd>(s: S, a: &[f32], b: &[f32]) -> f32 {
    let mut sum = s.splat(0.0);
    for_vectors::<S>(
        a.len(),
        #[inline(always)]
        |at, count| {
            sum = s.mul_add(s.load(&a[at..][..count]), s.load(&b[at..][..count]), sum);
        },
    );
    s.sum_lanes(sum)
}
