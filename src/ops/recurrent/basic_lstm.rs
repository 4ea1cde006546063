//! The first form of the LSTM, whose gates share one matrix.

use super::products::{Products, float_numbers};
use super::{buffer, expect_state, floats, scale, vector};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared};
use crate::kernels::Clamp;
use crate::kernels::recurrent::fixed_point::{Multiplier, saturate};
use crate::kernels::recurrent::float::{Activation, Cell, Gate};
use crate::kernels::recurrent::integer::basic_step;
use crate::ops::linear::Numbers;
use crate::tensor::{DType, cast_mut};

/// Inputs: `[batch, features]`, the last output, weights, bias and the cell state. The weights' rows are the input,
/// candidate, forget and output gates.
///
/// Outputs: the output, the cell state, the first two inputs joined, and the gates before their activations.
pub(crate) struct BasicLstm;

impl Operator for BasicLstm {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(5..=5, 4)?;
        let input = cx.input_of(0, &[DType::F32, DType::U8])?;
        let [batch, features] = input.shape.fixed()?;
        let [_, units] = cx.input(1)?.shape.fixed()?;
        ensure!(units > 0, ShapeMismatch, "the cell has no units");
        let narrow = input.dtype;
        let wide = if input.dtype == DType::U8 { DType::I16 } else { DType::F32 };
        expect_state(cx, 1, 0, narrow, [batch, units])?;
        expect_state(cx, 4, 1, wide, [batch, units])?;
        cx.expect_output(2, narrow)?;
        cx.expect_output(3, wide)?;
        let lengths = [units, units, features + units, units.saturating_mul(4)];
        Ok(Inferred::each(&lengths.map(|len| [batch, len].into())))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let [batch, joined] = cx.output_shape(2).fixed()?;
        let [_, gates] = cx.output_shape(3).fixed()?;
        let sizes = [batch, joined, gates];
        if cx.input(0)?.dtype == DType::U8 { quantized(cx, sizes) } else { float(cx, sizes) }
    }
}

/// Writes the third output, and copies the cell state to the second.
fn begin<'a>(io: &Io<'a>, batch: usize) -> (&'a [u8], &'a mut [u8]) {
    let joined = io.output::<u8>(2);
    let cells = io.output::<u8>(1);
    let mut rest = &mut *joined;
    for (row, input) in (0..batch).flat_map(|row| [0, 1].map(|index| (row, io.input::<u8>(index)))) {
        let len = input.len() / batch;
        let to = std::mem::take(&mut rest);
        to[..len].copy_from_slice(&input[row * len..][..len]);
        rest = &mut to[len..];
    }
    cells.copy_from_slice(io.input(4));
    (joined, cells)
}

fn float(cx: &Prepare<'_>, sizes @ [batch, _, all]: [usize; 3]) -> Result<Prepared> {
    let units = all / 4;
    let mut products = Products::new(cx, &[2], float_numbers(false), sizes)?;
    let bias = floats(cx, Some(3), all)?;
    let mut work = buffer::<f32>(&[all])?;
    let unbiased = |_| Ok(Gate { bias: buffer(&[units])?, peephole: Vec::new(), norm: Vec::new() });
    let gates = (0..4).map(unbiased).collect::<Result<_>>()?;
    let cell = Cell { isa: cx.isa(), gates, activation: Activation::Tanh, cell_clamp: Clamp::NONE };
    Ok(Prepared::new(move |io| {
        let (joined, cells) = begin(io, batch);
        let sums = io.output::<f32>(3);
        products.refresh(io).run(io.pool(), joined, sums);
        let states = cast_mut(cells).chunks_exact_mut(units).zip(io.output(0).chunks_exact_mut(units));
        for (sums, (state, hidden)) in sums.chunks_exact_mut(all).zip(states) {
            sums.iter_mut().zip(&bias).for_each(|(sum, bias)| *sum += bias);
            work.fill(0.0);
            let mut gates = work.chunks_exact_mut(units);
            let from_input = [1, 2, 3, 0].map(|gate| &sums[gate * units..][..units]);
            cell.step(from_input, std::array::from_fn(|_| gates.next().unwrap_or_default()), state, hidden);
        }
        Ok(())
    }))
}

fn quantized(cx: &Prepare<'_>, sizes @ [batch, _, all]: [usize; 3]) -> Result<Prepared> {
    let units = all / 4;
    let state_scale = scale(cx.input(4)?)?;
    let has_four_bits = (libm::log2f(state_scale) + 11.0).abs() < 1e-3;
    ensure!(has_four_bits, Unsupported, "the cell's scale is {state_scale}, and must be 2^-11");
    let mut products = Products::new(cx, &[2], Numbers::Sums { zero_point: 0 }, sizes)?;
    let bias = vector::<i32>(cx, 3, all)?;
    let multiplier = Multiplier::new(4096.0 * scale(cx.input(3)?)?);
    let mut signed = buffer::<u8>(&sizes[..2])?;
    let mut raw = buffer::<i32>(&[batch, all])?;
    let mut work = buffer::<i16>(&[all])?;
    Ok(Prepared::new(move |io| {
        let (joined, cells) = begin(io, batch);
        signed.iter_mut().zip(joined).for_each(|(to, from)| *to = from ^ 0x80);
        products.refresh(io).run(io.pool(), &signed, &mut raw);
        let states = cast_mut(cells).chunks_exact_mut(units).zip(io.output(0).chunks_exact_mut(units));
        for ((sums, raw), (state, hidden)) in
            io.output::<i16>(3).chunks_exact_mut(all).zip(raw.chunks_exact(all)).zip(states)
        {
            for (to, (raw, &bias)) in sums.iter_mut().zip(raw.iter().zip(&bias)) {
                *to = saturate(multiplier.apply_upwards(raw.wrapping_add(bias)));
            }
            work.copy_from_slice(sums);
            basic_step(&mut work, state, hidden);
        }
        Ok(())
    }))
}
