//! A low-rank filter over time, as keyword spotters use.

use bytemuck::Pod;

use super::products::{ProductSizes, Products, float_numbers};
use super::{buffer, expect_state, floats, scale, vector};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared};
use crate::kernels::fixed_point::{Multiplier, saturate};
use crate::kernels::recurrent::float::{Activation, dot};
use crate::kernels::recurrent::integer::to_byte;
use crate::kernels::simd::dispatch;
use crate::ops::linear::Numbers;
use crate::ops::quantized::Affine;
use crate::tensor::DType;

// The positions of the inputs.
const DATA: usize = 0;
const FEATURE_WEIGHTS: usize = 1;
const TIME_WEIGHTS: usize = 2;
const BIAS: usize = 3;
const STATE: usize = 4;

// The positions of the outputs.
const OUTPUT: usize = 0;
const NEW_STATE: usize = 1;

/// Each filter turns the input into one number and remembers the last few. A unit sums `rank` filters over time.
///
/// Inputs: `[batch, features]`, weights `[filters, features]` and `[filters, memory]`, an optional bias, and the state.
pub(crate) struct Svdf {
    pub rank: usize,
    /// As in LiteRT, integers are only held to the output's range.
    pub activation: Activation,
    pub asymmetric: bool,
}

#[derive(Clone, Copy)]
struct SvdfSizes {
    batch: usize,
    features: usize,
    filters: usize,
    memory: usize,
    units: usize,
}

impl Operator for Svdf {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(5..=5, 2)?;
        let input = cx.input_of(DATA, &[DType::F32, DType::I8])?;
        let SvdfSizes { batch, filters, memory, units, .. } = self.sizes(cx)?;
        cx.expect_output(OUTPUT, input.dtype)?;
        let state_dtype = if input.dtype == DType::F32 { DType::F32 } else { DType::I16 };
        expect_state(cx, STATE, NEW_STATE, state_dtype, [batch, filters * memory])?;
        Ok(Inferred::each(&[[batch, units].into(), cx.input(STATE)?.shape.clone()]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let sizes @ SvdfSizes { batch, features, filters, memory, .. } = self.sizes(cx)?;
        let prepared = if cx.input(DATA)?.dtype == DType::F32 { self.float(cx, sizes) } else { integer(cx, sizes) };
        Ok(prepared?.with_macs(batch as u64 * filters as u64 * (features + memory) as u64))
    }
}

/// The new state: the old one a step further back, with `newest` at the end of each filter's memory.
#[inline(always)]
fn advance<'a, T: Pod>(io: &Io<'a>, memory: usize, newest: impl Iterator<Item = T>) -> &'a [T] {
    let state = io.output::<T>(NEW_STATE);
    let kept = io.input::<T>(STATE).get(1..).unwrap_or_default();
    state[..kept.len()].copy_from_slice(kept);
    state.chunks_exact_mut(memory).zip(newest).for_each(|(filter, value)| filter[memory - 1] = value);
    state
}

impl Svdf {
    fn sizes(&self, cx: &Operands<'_>) -> Result<SvdfSizes> {
        let [batch, features] = cx.input(DATA)?.shape.fixed()?;
        let [filters, memory] = cx.input(TIME_WEIGHTS)?.shape.fixed()?;
        let rank = self.rank;
        let divides = filters > 0 && memory > 0 && filters.is_multiple_of(rank);
        ensure!(divides, ShapeMismatch, "{filters} filters that remember {memory} do not make units of rank {rank}");
        Ok(SvdfSizes { batch, features, filters, memory, units: filters / rank })
    }

    fn float(&self, cx: &Prepare<'_>, sizes: SvdfSizes) -> Result<Prepared> {
        let SvdfSizes { batch, features, filters, memory, units } = sizes;
        let mut products = Products::new(
            cx,
            &[FEATURE_WEIGHTS],
            float_numbers(self.asymmetric),
            ProductSizes { rows: batch, depth: features, units: filters },
        )?;
        let weights = floats(cx, Some(TIME_WEIGHTS), filters * memory)?;
        let mut newest = buffer::<f32>(&[batch, filters])?;
        let bias = if cx.optional_input(BIAS).is_some() { vector(cx, BIAS, units)? } else { buffer::<f32>(&[units])? };
        let activation = self.activation;
        let isa = cx.isa();
        let span = self.rank * memory;
        Ok(Prepared::new(move |io| {
            products.refresh(io).run(io.pool(), io.input::<f32>(DATA), &mut newest);
            let state = advance(io, memory, newest.iter().copied());
            let output = io.output::<f32>(OUTPUT);
            let of_units = weights.chunks_exact(span).zip(&bias).cycle();
            dispatch!(isa, |s| for ((to, state), (weights, bias)) in
                output.iter_mut().zip(state.chunks_exact(span)).zip(of_units)
            {
                *to = dot(s, state, weights) + bias;
            });
            activation.apply(isa, output);
            Ok(())
        }))
    }
}

fn integer(cx: &Prepare<'_>, sizes: SvdfSizes) -> Result<Prepared> {
    let SvdfSizes { batch, features, filters, memory, units } = sizes;
    let input = Affine::of_input(cx.input(DATA)?)?;
    let state = Affine::of_input(cx.input(STATE)?)?;
    let output = Affine::of_output(cx.output(OUTPUT)?)?;
    let mut products = Products::new(
        cx,
        &[FEATURE_WEIGHTS],
        Numbers::Sums { zero_point: input.zero_point },
        ProductSizes { rows: batch, depth: features, units: filters },
    )?;
    let weights = vector::<i16>(cx, TIME_WEIGHTS, filters * memory)?;
    let mut sums = buffer::<i32>(&[batch, filters])?;
    let bias = if cx.optional_input(BIAS).is_some() { vector(cx, BIAS, units)? } else { buffer::<i32>(&[units])? };
    let to_state = Multiplier::new(input.scale * scale(cx.input(FEATURE_WEIGHTS)?)? / state.scale);
    let to_output = Multiplier::new(state.scale * scale(cx.input(TIME_WEIGHTS)?)? / output.scale);
    let isa = cx.isa();
    let span = filters / units * memory;
    Ok(Prepared::new(move |io| {
        products.refresh(io).run(io.pool(), io.input::<i8>(DATA), &mut sums);
        dispatch!(isa, |_s| {
            sums.iter_mut().for_each(|sum| *sum = saturate(to_state.apply(*sum)).into());
            let state = advance(io, memory, sums.iter().map(|&sum| sum as i16));
            for (sums, state) in sums.chunks_exact_mut(units).zip(state.chunks_exact(filters * memory)) {
                for unit in 0..units {
                    sums[unit] = dot_16(&state[unit * span..][..span], &weights[unit * span..][..span], bias[unit]);
                }
            }
            for (to, &sum) in io.output::<i8>(OUTPUT).iter_mut().zip(&sums) {
                *to = to_byte(to_output.apply(sum), output.zero_point);
            }
        });
        Ok(())
    }))
}

/// In small blocks, because a filter's memory is too short for the compiler's own vector loop.
#[inline(always)]
fn dot_16(a: &[i16], b: &[i16], mut sum: i32) -> i32 {
    const LANES: usize = 8;
    let (a, a_rest) = a.as_chunks::<LANES>();
    let (b, b_rest) = b.as_chunks::<LANES>();
    for block in 0..a.len() {
        for lane in 0..LANES {
            sum = sum.wrapping_add(i32::from(a[block][lane]) * i32::from(b[block][lane]));
        }
    }
    for index in 0..a_rest.len() {
        sum = sum.wrapping_add(i32::from(a_rest[index]) * i32::from(b_rest[index]));
    }
    sum
}
