//! Reduces a sliding window over any number of dimensions.

use super::carrier::Carrier;
use super::indices::{self, advance, offset};
use super::moves::Region;
use super::scatter::combining;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::combine::Combine;
use crate::tensor::{Dims, Shape};

// The positions of the inputs.
const DATA: usize = 0;
const INITIAL: usize = 1;
const SIZES: usize = 2;
const STEPS: usize = 3;
const DILATIONS: usize = 4;

/// Inputs: the data, the value to start from, and for each dimension the window's size, stride and dilation.
pub(crate) struct ReduceWindow {
    pub combine: Combine,
}

/// For each dimension of the data, how the window lies and moves along it.
struct Window {
    sizes: Dims,
    steps: Dims,
    dilations: Dims,
}

impl Window {
    fn read(cx: &Operands<'_>) -> Result<Self> {
        let rank = cx.input(DATA)?.shape.rank();
        let positive = |index: usize| {
            let values = indices::sizes(&indices::exactly(cx, index, rank)?)?;
            ensure!(!values.contains(&0), InvalidValue, "a window's sizes, strides and dilations cannot be {values:?}");
            Ok(values)
        };
        Ok(Self { sizes: positive(SIZES)?, steps: positive(STEPS)?, dilations: positive(DILATIONS)? })
    }
}

impl Operator for ReduceWindow {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(5..=5, 1)?;
        combining(cx, self.combine)?.scalar(cx, INITIAL)?;
        let input = &cx.input(DATA)?.shape;
        let Window { sizes, steps, dilations } = Window::read(cx)?;
        let places = |axis: usize| {
            let reach = (sizes[axis] - 1).saturating_mul(dilations[axis]).saturating_add(1);
            input[axis].checked_sub(reach).map_or(0, |room| room / steps[axis] + 1)
        };
        Ok(Inferred::one((0..input.rank()).map(places).collect::<Shape>()))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let carrier = Carrier::of(cx, DATA)?;
        let input = &cx.input(DATA)?.shape;
        let strides = input.strides();
        let shape = cx.output_shape(0);
        let Window { sizes: window, steps, dilations } = Window::read(cx)?;
        let combine = self.combine;
        let isa = cx.isa();
        // A factor that is larger than its dimension is never used.
        let scaled = |factors: &[usize]| -> Shape {
            (0..input.rank()).map(|axis| strides[axis] * factors[axis].min(input[axis])).collect()
        };
        // One position of the window, for every place of the window at once.
        let sample = Region::between(shape, &scaled(&steps), &shape.strides());
        let taps = scaled(&dilations);
        let sample = sample.copy(cx, carrier);
        let fill = Region::filling(shape).copy(cx, carrier);
        let bytes = carrier.check(shape)?;
        let work = [&window[..], &[bytes]].concat();
        let prepared = Prepared::new(move |io| {
            let input = io.input::<u8>(DATA);
            let output = io.output::<u8>(0);
            let samples = &mut io.scratch::<u8>()[..bytes];
            fill.run(io.pool(), io.input(INITIAL), output);
            let mut tap = Dims::from_elem(0, window.len());
            let mut has_next = bytes > 0;
            while has_next {
                sample.run(io.pool(), &input[offset(&tap, &taps) * carrier.size..], samples);
                combine.apply(isa, carrier.dtype, output, samples);
                io.host().check_cancelled()?;
                has_next = advance(&mut tap, &window);
            }
            Ok(())
        });
        Ok(prepared.with_scratch(bytes).with_steps(&work))
    }
}
