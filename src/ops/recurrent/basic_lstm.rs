//! The first form of the LSTM, whose gates share one matrix.

use super::products::{ProductSizes, Products, float_numbers};
use super::{EXPONENT_TOLERANCE, buffer, expect_state, floats, scale, vector};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared};
use crate::kernels::Clamp;
use crate::kernels::fixed_point::{Multiplier, saturate};
use crate::kernels::recurrent::float::{Activation, Cell, Gate};
use crate::kernels::recurrent::integer::basic_step;
use crate::ops::linear::Numbers;
use crate::tensor::{DType, cast_mut};

// The positions of the inputs.
const DATA: usize = 0;
const LAST_OUTPUT: usize = 1;
const WEIGHTS: usize = 2;
const BIAS: usize = 3;
const LAST_CELLS: usize = 4;

// The positions of the outputs.
const OUTPUT: usize = 0;
const CELLS: usize = 1;
const JOINED: usize = 2;
const SUMS: usize = 3;

/// The input, candidate, forget and output gates.
const GATES: usize = 4;

/// The rows of the weights, in gates, in the order in which a [`Cell`] takes them.
const CELL_ORDER: [usize; GATES] = [1, 2, 3, 0];

// The bits after the point in a quantised cell state, and in a gate before its activation.
const CELL_FRACTION_BITS: f32 = 11.0;
const GATE_FRACTION_BITS: u32 = 12;

/// Turns a `uint8` whose zero point is 128 into an `int8` whose zero point is 0.
const SIGN_BIT: u8 = 0x80;

/// Inputs: `[batch, features]`, the last output, weights, bias and the cell state. The weights' rows are the input,
/// candidate, forget and output gates.
///
/// Outputs: the output, the cell state, the first two inputs joined, and the gates before their activations.
pub(crate) struct BasicLstm;

impl Operator for BasicLstm {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(5..=5, 4)?;
        let input = cx.input_of(DATA, &[DType::F32, DType::U8])?;
        let [batch, features] = input.shape.fixed()?;
        let [_, units] = cx.input(LAST_OUTPUT)?.shape.fixed()?;
        ensure!(units > 0, ShapeMismatch, "the cell has no units");
        let narrow = input.dtype;
        let wide = if input.dtype == DType::U8 { DType::I16 } else { DType::F32 };
        expect_state(cx, LAST_OUTPUT, OUTPUT, narrow, [batch, units])?;
        expect_state(cx, LAST_CELLS, CELLS, wide, [batch, units])?;
        cx.expect_output(JOINED, narrow)?;
        cx.expect_output(SUMS, wide)?;
        let lengths = [units, units, features + units, units.saturating_mul(GATES)];
        Ok(Inferred::each(&lengths.map(|len| [batch, len].into())))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let [batch, joined] = cx.output_shape(JOINED).fixed()?;
        let [_, gates] = cx.output_shape(SUMS).fixed()?;
        let sizes = ProductSizes { rows: batch, depth: joined, units: gates };
        if cx.input(DATA)?.dtype == DType::U8 { quantized(cx, sizes) } else { float(cx, sizes) }
    }
}

/// Writes the joined inputs and copies the cell state, and gives both outputs.
fn begin<'a>(io: &Io<'a>, batch: usize) -> (&'a [u8], &'a mut [u8]) {
    let joined = io.output::<u8>(JOINED);
    let cells = io.output::<u8>(CELLS);
    let mut rest = &mut *joined;
    for row in 0..batch {
        for input in [io.input::<u8>(DATA), io.input::<u8>(LAST_OUTPUT)] {
            let len = input.len() / batch;
            let (to, after) = std::mem::take(&mut rest).split_at_mut(len);
            to.copy_from_slice(&input[row * len..][..len]);
            rest = after;
        }
    }
    cells.copy_from_slice(io.input(LAST_CELLS));
    (joined, cells)
}

fn float(cx: &Prepare<'_>, sizes: ProductSizes) -> Result<Prepared> {
    let ProductSizes { rows: batch, units: all, .. } = sizes;
    let units = all / GATES;
    let mut products = Products::new(cx, &[WEIGHTS], float_numbers(false), sizes)?;
    let bias = floats(cx, Some(BIAS), all)?;
    let mut work = buffer::<f32>(&[all])?;
    let unbiased = |_| Ok(Gate { bias: buffer(&[units])?, peephole: Vec::new(), norm: Vec::new() });
    let gates = (0..GATES).map(unbiased).collect::<Result<_>>()?;
    let cell = Cell { isa: cx.isa(), gates, activation: Activation::Tanh, cell_clamp: Clamp::NONE };
    Ok(Prepared::new(move |io| {
        let (joined, cells) = begin(io, batch);
        let sums = io.output::<f32>(SUMS);
        products.refresh(io).run(io.pool(), joined, sums);
        let states = cast_mut(cells).chunks_exact_mut(units).zip(io.output(OUTPUT).chunks_exact_mut(units));
        for (sums, (state, hidden)) in sums.chunks_exact_mut(all).zip(states) {
            sums.iter_mut().zip(&bias).for_each(|(sum, bias)| *sum += bias);
            work.fill(0.0);
            let mut gates = work.chunks_exact_mut(units);
            let from_input = CELL_ORDER.map(|gate| &sums[gate * units..][..units]);
            cell.step(from_input, std::array::from_fn(|_| gates.next().unwrap_or_default()), state, hidden);
        }
        Ok(())
    }))
}

fn quantized(cx: &Prepare<'_>, sizes: ProductSizes) -> Result<Prepared> {
    let ProductSizes { rows: batch, units: all, .. } = sizes;
    let units = all / GATES;
    let state_scale = scale(cx.input(LAST_CELLS)?)?;
    let is_expected = (libm::log2f(state_scale) + CELL_FRACTION_BITS).abs() < EXPONENT_TOLERANCE;
    ensure!(is_expected, Unsupported, "the cell's scale is {state_scale}, and must be 2^-11");
    let mut products = Products::new(cx, &[WEIGHTS], Numbers::Sums { zero_point: 0 }, sizes)?;
    let bias = vector::<i32>(cx, BIAS, all)?;
    let multiplier = Multiplier::new((1 << GATE_FRACTION_BITS) as f32 * scale(cx.input(BIAS)?)?);
    let mut signed = buffer::<u8>(&[batch, sizes.depth])?;
    let mut raw = buffer::<i32>(&[batch, all])?;
    let mut work = buffer::<i16>(&[all])?;
    Ok(Prepared::new(move |io| {
        let (joined, cells) = begin(io, batch);
        signed.iter_mut().zip(joined).for_each(|(to, from)| *to = from ^ SIGN_BIT);
        products.refresh(io).run(io.pool(), &signed, &mut raw);
        let states = cast_mut(cells).chunks_exact_mut(units).zip(io.output(OUTPUT).chunks_exact_mut(units));
        let rows = io.output::<i16>(SUMS).chunks_exact_mut(all).zip(raw.chunks_exact(all));
        for ((sums, raw), (state, hidden)) in rows.zip(states) {
            for (to, (raw, &bias)) in sums.iter_mut().zip(raw.iter().zip(&bias)) {
                *to = saturate(multiplier.apply_upwards(raw.wrapping_add(bias)));
            }
            work.copy_from_slice(sums);
            basic_step(&mut work, state, hidden);
        }
        Ok(())
    }))
}
