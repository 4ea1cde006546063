//! A pass of an LSTM over 8-bit sequences.

use super::layer::{GateInputs, Pass, PassKernel, PassSizes, Recurrent};
use super::products::{ProductSizes, Products};
use super::{EXPONENT_TOLERANCE, buffer, scale, vector};
use crate::error::{Result, ensure, err};
use crate::graph::{Prepare, Value};
use crate::kernels::fixed_point::Multiplier;
use crate::kernels::recurrent::integer::{Gate, Lstm, Norm, to_byte};
use crate::ops::linear::Numbers;
use crate::ops::quantized::Affine;
use crate::tensor::{Shape, cast_mut};

/// The scale of a gate before its activation.
const GATE_SCALE: f32 = 1.0 / 4096.0;

/// An `int16` has this many bits beside its sign. The cell state may have from 9 to all of them after the point.
const INT16_BITS: f32 = 15.0;
const LEAST_CELL_FRACTION_BITS: f32 = 9.0;

/// The bits after the point in the product of the output gate and the cell's tanh.
const HIDDEN_FRACTION_BITS: i32 = 30;

/// A layer norm's least variance, over the scale of its weights.
const LEAST_VARIANCE_FACTOR: f32 = 10_000.0;

/// The scales of what a gate's weights multiply.
#[derive(Clone, Copy)]
struct SourceScales {
    input: f32,
    output_state: f32,
    cell_state: f32,
}

/// The kernel, and the bytes of scratch that it wants.
pub(super) fn prepare(
    cx: &Prepare<'_>,
    layer: &Recurrent,
    pass: &Pass,
    sizes: PassSizes,
) -> Result<(PassKernel, usize)> {
    let PassSizes { batch, units, width, state_output, .. } = sizes;
    let Pass { input, output_state, cell_state, .. } = *pass;
    let cell_state = cell_state.filter(|_| pass.extra_input.is_none());
    let cell_state = cell_state.ok_or_else(|| err!(Unsupported, "only an LSTM with one input takes int8"))?;
    let affine = |index| Affine::of_input(cx.input(index)?);
    let sequence = affine(input)?;
    let state = affine(output_state)?;
    let inner = intermediate(&pass.hidden)?;
    let cell_scale = affine(cell_state)?.scale;
    let exponent = cell_exponent(cell_scale)?;

    let scales = SourceScales { input: sequence.scale, output_state: state.scale, cell_state: libm::exp2f(exponent) };
    let lstm = Lstm {
        isa: cx.isa(),
        gates: pass.gates.iter().map(|inputs| gate(cx, inputs, scales, sizes)).collect::<Result<_>>()?,
        cell_bits: (INT16_BITS + exponent) as u32,
        cell_range: stored_clip(layer.cell_clip, cell_scale).map_or((i16::MIN, i16::MAX), |limit| (-limit, limit)),
        hidden_scale: Multiplier::new((2f64.powi(-HIDDEN_FRACTION_BITS) / f64::from(inner.scale)) as f32),
        // LiteRT negates the zero point before a projection, which moves where the values saturate.
        hidden_zero_point: if pass.projection.is_some() {
            (-inner.zero_point).min(i8::MAX.into())
        } else {
            inner.zero_point
        },
    };
    let of_gates = |weights: fn(&GateInputs) -> usize, zero_point, rows, depth| {
        let weights: Vec<usize> = pass.gates.iter().map(weights).collect();
        Products::new(cx, &weights, Numbers::Sums { zero_point }, ProductSizes { rows, depth, units })
    };
    let rows = sizes.rows();
    let features = cx.input(input)?.shape.last().copied().unwrap_or(0);
    let mut of_input = of_gates(|gate| gate.weights, sequence.zero_point, rows, features)?;
    let mut of_state = of_gates(|gate| gate.recurrent_weights, state.zero_point, batch, width)?;
    let mut projection = None;
    if let Some(index) = pass.projection {
        let output_scale = Affine::of_output(cx.output(0)?)?.scale;
        let limit = stored_clip(layer.projection_clip, output_scale).map(|limit| limit.min(i8::MAX.into()) as i8);
        let numbers = Numbers::Sums { zero_point: lstm.hidden_zero_point };
        projection = Some(Projection {
            products: Products::new(cx, &[index], numbers, ProductSizes { rows: batch, depth: units, units: width })?,
            sums: buffer(&[batch, width])?,
            bias: pass.projection_bias.map_or_else(|| buffer(&[width]), |bias| vector(cx, bias, width))?,
            scale: Multiplier::new(scale(cx.input(index)?)? * inner.scale / state.scale),
            zero_point: state.zero_point,
            range: limit.map_or((i8::MIN, i8::MAX), |limit| (-limit, limit)),
        });
    }

    let mut recurrent = buffer::<i32>(&[pass.gates.len(), batch, units])?;
    let mut hidden = buffer::<i8>(&[batch, units])?;
    let mut work = buffer(&[4, units])?;
    let scratch_bytes =
        Shape::from([pass.gates.len(), rows, units]).checked_elements()?.saturating_mul(size_of::<i32>());
    let kernel: PassKernel = Box::new(move |io, output, scratch| {
        let from_input = cast_mut::<i32>(&mut scratch[..scratch_bytes]);
        of_input.refresh(io).run(io.pool(), io.input::<i8>(input), from_input);
        let state = io.output::<i8>(state_output);
        let cells = io.output::<i16>(state_output + 1);
        state.copy_from_slice(io.input(output_state));
        cells.copy_from_slice(io.input(cell_state));
        of_state.refresh(io);
        if let Some(projection) = &mut projection {
            projection.products.refresh(io);
        }
        for time in sizes.times() {
            io.host().check_cancelled()?;
            of_state.run(io.pool(), state, &mut recurrent);
            let unprojected = if projection.is_some() { &mut hidden[..] } else { &mut *state };
            let sequences = unprojected.chunks_exact_mut(units).zip(cells.chunks_exact_mut(units));
            for (sequence, (hidden, cell)) in sequences.enumerate() {
                let from_input = sizes.gates(from_input, rows, sizes.row(time, sequence));
                lstm.step(sequence, [from_input, sizes.gates(&recurrent, batch, sequence)], cell, hidden, &mut work);
            }
            if let Some(projection) = &mut projection {
                projection.products.run(io.pool(), &hidden, &mut projection.sums);
                projection.finish(state);
            }
            sizes.emit(time, state, cast_mut(output));
        }
        Ok(())
    });
    Ok((kernel, scratch_bytes))
}

/// The power of two that the cell state's scale is.
fn cell_exponent(scale: f32) -> Result<f32> {
    let exponent = libm::log2f(scale);
    let is_whole = (exponent - exponent.round()).abs() < EXPONENT_TOLERANCE;
    let is_in_range = (-INT16_BITS..=-LEAST_CELL_FRACTION_BITS).contains(&exponent.round());
    ensure!(is_whole && is_in_range, Unsupported, "the cell's scale {scale} is not a power of two from 2^-15 to 2^-9");
    Ok(exponent.round())
}

/// A bound on magnitudes in steps of `scale`, if there is one.
fn stored_clip(clip: f32, scale: f32) -> Option<i16> {
    Some((clip / scale) as i16).filter(|&limit| limit > 0)
}

struct Projection {
    products: Products,
    sums: Vec<i32>,
    bias: Vec<i32>,
    scale: Multiplier,
    zero_point: i32,
    range: (i8, i8),
}

impl Projection {
    fn finish(&self, state: &mut [i8]) {
        for (row, sums) in state.chunks_exact_mut(self.bias.len()).zip(self.sums.chunks_exact(self.bias.len())) {
            for (to, (sum, &bias)) in row.iter_mut().zip(sums.iter().zip(&self.bias)) {
                let value = to_byte(self.scale.apply(sum.wrapping_add(bias)), self.zero_point);
                *to = value.max(self.range.0).min(self.range.1);
            }
        }
    }
}

fn intermediate(value: &Option<Value>) -> Result<Affine> {
    Affine::of_output(value.as_ref().ok_or_else(|| err!(InvalidModel, "an integer LSTM wants 5 intermediate tensors"))?)
}

fn gate(cx: &Prepare<'_>, inputs: &GateInputs, scales: SourceScales, sizes: PassSizes) -> Result<Gate> {
    let sum_scale = if inputs.norm.is_some() { intermediate(&inputs.sum)?.scale } else { GATE_SCALE };
    let multiplier = |weights: usize, source: f32| Ok(Multiplier::new(scale(cx.input(weights)?)? * source / sum_scale));
    let mut gate = Gate {
        bias: vector(cx, inputs.bias, sizes.units)?,
        input_scale: multiplier(inputs.weights, scales.input)?,
        recurrent_scale: multiplier(inputs.recurrent_weights, scales.output_state)?,
        ..Gate::default()
    };
    if let Some(index) = inputs.peephole {
        gate.peephole = peephole_rows(&vector(cx, index, sizes.units)?, sizes)?;
        gate.peephole_scale = multiplier(index, scales.cell_state)?;
    }
    if let Some(index) = inputs.norm {
        let scale = scale(cx.input(index)?)?;
        let weights = vector(cx, index, sizes.units)?;
        let least_variance = ((LEAST_VARIANCE_FACTOR * scale) as i32).max(1);
        gate.norm = Some(Norm { weights, scale: Multiplier::new(scale / GATE_SCALE), least_variance });
    }
    Ok(gate)
}

/// The peephole weights of each sequence, as LiteRT applies them.
///
/// It takes the projection's width for the number of units. A narrower projection thus repeats the first weights along
/// the sequences that are stepped together, and leaves the last units without any.
fn peephole_rows(weights: &[i16], sizes: PassSizes) -> Result<Vec<i16>> {
    let PassSizes { batch, units, width, time_major, .. } = sizes;
    let together = if time_major { batch.max(1) } else { 1 };
    let used = width.min(units);
    let mut rows = buffer(&[batch, units])?;
    for group in rows.chunks_exact_mut(together * units) {
        group.chunks_exact_mut(used).take(together).for_each(|to| to.copy_from_slice(&weights[..used]));
    }
    Ok(rows)
}
