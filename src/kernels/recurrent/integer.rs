//! One step of an LSTM with 8-bit inputs and 16-bit gates. A gate has 3 integer bits before its activation, none after.

use super::tables::{sigmoid, tanh};
use super::{Gates, gate};
use crate::kernels::Isa;
use crate::kernels::fixed_point::{Multiplier, ONE, product, saturate, shift_rounding};
use crate::kernels::simd::dispatch;

#[derive(Default)]
pub(crate) struct Gate {
    /// Added to the input's product, or after the normalisation if there is one.
    pub bias: Vec<i32>,
    pub input_scale: Multiplier,
    pub recurrent_scale: Multiplier,
    /// A row of weights for each sequence, or none.
    pub peephole: Vec<i16>,
    pub peephole_scale: Multiplier,
    pub norm: Option<Norm>,
}

pub(crate) struct Norm {
    pub weights: Vec<i16>,
    pub scale: Multiplier,
    /// Stands in for a variance of zero.
    pub least_variance: i32,
}

pub(crate) struct Lstm {
    pub isa: Isa,
    pub gates: Vec<Gate>,
    /// The integer bits of the cell state, at most 6.
    pub cell_bits: u32,
    pub cell_range: (i16, i16),
    pub hidden_scale: Multiplier,
    pub hidden_zero_point: i32,
}

impl Lstm {
    /// Advances sequence number `sequence`, given the products of its input and of its last output with each gate's
    /// weights. `work` holds four times the units.
    pub fn step(
        &self,
        sequence: usize,
        products: [Gates<&[i32]>; 2],
        cell: &mut [i16],
        hidden: &mut [i8],
        work: &mut [i16],
    ) {
        let units = cell.len();
        let isa = self.isa;
        let open = |index: usize, cell: &[i16], values: &mut [i16]| {
            self.gates[index].sum(isa, sequence, products.map(|products| products[index]), cell, values);
            if index == gate::CANDIDATE { tanh(values, 3) } else { sigmoid(values) }
        };
        let ((candidate, forget), (input, output)) = {
            let (low, high) = work[..4 * units].split_at_mut(2 * units);
            (low.split_at_mut(units), high.split_at_mut(units))
        };
        open(gate::CANDIDATE, cell, candidate);
        open(gate::FORGET, cell, forget);
        if self.gates.len() > gate::INPUT {
            open(gate::INPUT, cell, input);
        } else {
            input.iter_mut().zip(&*forget).for_each(|(input, forget)| *input = ONE - forget);
        }
        let shift = 15 + self.cell_bits;
        let (lowest, highest) = self.cell_range;
        dispatch!(isa, |_s| for (cell, (candidate, (&forget, &input))) in
            cell.iter_mut().zip(candidate.iter_mut().zip(forget.iter().zip(&*input)))
        {
            let kept = shift_rounding(i32::from(forget) * i32::from(*cell), 15);
            let added = shift_rounding(i32::from(input) * i32::from(*candidate), shift);
            *cell = saturate(kept + added).max(lowest).min(highest);
            *candidate = *cell;
        });
        open(gate::OUTPUT, cell, output);
        tanh(candidate, self.cell_bits);
        let scale = self.hidden_scale;
        let zero_point = self.hidden_zero_point;
        dispatch!(isa, |_s| for (to, (&squashed, &output)) in hidden.iter_mut().zip(candidate.iter().zip(&*output)) {
            *to = to_byte(scale.apply(i32::from(squashed) * i32::from(output)), zero_point);
        });
    }
}

impl Gate {
    fn sum(&self, isa: Isa, sequence: usize, [input, recurrent]: [&[i32]; 2], cell: &[i16], values: &mut [i16]) {
        let Self { input_scale, recurrent_scale, peephole_scale, .. } = *self;
        let bias_mask = if self.norm.is_some() { 0 } else { -1 };
        let peephole = self.peephole.get(sequence * cell.len()..).unwrap_or_default();
        dispatch!(isa, |_s| {
            for (to, (&bias, (&input, &recurrent))) in
                values.iter_mut().zip(self.bias.iter().zip(input.iter().zip(recurrent)))
            {
                let from_input = saturate(input_scale.apply(input.wrapping_add(bias & bias_mask)));
                *to = saturate(recurrent_scale.apply(recurrent).wrapping_add(from_input.into()));
            }
            for (to, (&weight, &cell)) in values.iter_mut().zip(peephole.iter().zip(cell)) {
                *to = saturate(peephole_scale.apply(i32::from(weight) * i32::from(cell)).wrapping_add((*to).into()));
            }
            if let Some(norm) = &self.norm {
                norm.apply(&self.bias, values);
            }
        });
    }
}

impl Norm {
    /// The mean and the normalised values have 10 bits of fraction.
    #[inline(always)]
    fn apply(&self, bias: &[i32], values: &mut [i16]) {
        let count = values.len().max(1) as i64;
        let sum: i64 = values.iter().map(|&value| i64::from(value)).sum();
        let squares: i64 = values.iter().map(|&value| i64::from(i32::from(value) * i32::from(value))).sum();
        let mean = sum * 1024 / count;
        let variance = ((squares * ((1 << 20) / count) - mean * mean) / (1 << 20)) as i32;
        let inverse_deviation = Multiplier::inverse_root(if variance < 1 { self.least_variance } else { variance });
        for (value, (&weight, &bias)) in values.iter_mut().zip(self.weights.iter().zip(bias)) {
            let normal = inverse_deviation.apply(1024 * i32::from(*value) - mean as i32);
            *value =
                saturate(self.scale.apply(shift_rounding(normal.wrapping_mul(weight.into()).wrapping_add(bias), 10)));
        }
    }
}

/// The step of the older cell, whose state has 4 integer bits and whose output is a byte around 128.
///
/// `gates` holds the sums of the input, candidate, forget and output gates, and is overwritten.
pub(crate) fn basic_step(gates: &mut [i16], cell: &mut [i16], hidden: &mut [u8]) {
    let (input, rest) = gates.split_at_mut(cell.len());
    let (candidate, rest) = rest.split_at_mut(cell.len());
    sigmoid(input);
    tanh(candidate, 3);
    sigmoid(rest);
    let (forget, output) = rest.split_at(cell.len());
    for (index, cell) in cell.iter_mut().enumerate() {
        let added = shift_rounding(product(input[index], candidate[index]).into(), 4);
        *cell = saturate(added + i32::from(product(forget[index], *cell)));
        candidate[index] = cell.saturating_mul(2);
    }
    tanh(candidate, 3);
    for (to, (&squashed, &output)) in hidden.iter_mut().zip(candidate.iter().zip(output)) {
        *to = to_byte(shift_rounding(product(output, squashed).into(), 8), 0) as u8 ^ 0x80;
    }
}

#[inline(always)]
pub(crate) fn to_byte(value: i32, zero_point: i32) -> i8 {
    value.wrapping_add(zero_point).clamp(i8::MIN.into(), i8::MAX.into()) as i8
}
