//! A mixture of experts, of which each is a gated feed-forward layer.

use crate::error::{Result, bail, ensure, err};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared};
use crate::kernels::Isa;
use crate::kernels::simd::dispatch;
use crate::tensor::DType;

/// Gives each token the weighted sum of what its chosen experts make of it. The weights are read where they lie.
#[derive(Clone, Copy)]
pub(crate) struct Experts {
    /// The weights are `int8`, and each of the three is followed by an input with a scale for each of its rows.
    pub is_quantized: bool,
    /// Whether the gate's GELU is the approximation by `tanh`.
    pub approximates: bool,
}

mod inputs {
    /// `[..., width]`.
    pub const TOKENS: usize = 0;
    /// These two have a row for each token, and a column for each of its choices.
    pub const SHARES: usize = 1;
    pub const CHOICES: usize = 2;
    /// The layers follow, each `[outputs, experts, 1, inputs]`. The last input has a scale for each expert.
    pub const FIRST_LAYER: usize = 3;
}

const GATE: usize = 0;
const UP: usize = 1;
const DOWN: usize = 2;
const LAYER_COUNT: usize = 3;

#[derive(Clone, Copy)]
struct Sizes {
    experts: usize,
    choices: usize,
    width: usize,
    hidden_width: usize,
}

impl Experts {
    /// The position of a layer's weights among the inputs.
    fn position(self, layer: usize) -> usize {
        inputs::FIRST_LAYER + layer * (1 + usize::from(self.is_quantized))
    }

    fn sizes(self, cx: &Operands<'_>) -> Result<Sizes> {
        let gate = cx.input(self.position(GATE))?;
        let &[hidden_width @ (1..), experts @ (1..), 1, width @ (1..)] = &gate.shape[..] else {
            bail!(ShapeMismatch, "wants weights of the shape [outputs,experts,1,inputs], got {gate}");
        };
        let expect = |position, dtype, elements: Option<usize>| {
            let input = cx.input_of(position, &[dtype])?;
            ensure!(Some(input.shape.elements()) == elements, ShapeMismatch, "input {position} cannot be {input}");
            Ok(())
        };
        for (layer, outputs) in [(GATE, hidden_width), (UP, hidden_width), (DOWN, width)] {
            let dtype = if self.is_quantized { DType::I8 } else { DType::F32 };
            expect(self.position(layer), dtype, Some(gate.shape.elements()))?;
            if self.is_quantized {
                expect(self.position(layer) + 1, DType::F32, Some(outputs * experts))?;
            }
        }
        expect(self.position(LAYER_COUNT), DType::F32, Some(experts))?;

        let tokens = cx.input_of(inputs::TOKENS, &[DType::F32])?;
        ensure!(tokens.shape.last() == Some(&width), ShapeMismatch, "{tokens} does not fit the weights {gate}");
        let choices = cx.input(inputs::CHOICES)?.shape.last().copied().unwrap_or(1);
        let choice_count = (tokens.shape.elements() / width).checked_mul(choices);
        expect(inputs::CHOICES, DType::I32, choice_count)?;
        expect(inputs::SHARES, DType::F32, choice_count)?;
        Ok(Sizes { experts, choices, width, hidden_width })
    }

    fn layer<'a>(self, io: &Io<'a>, layer: usize) -> Weights<'a> {
        let position = self.position(layer);
        if self.is_quantized {
            Weights::Bytes { values: io.input(position), scales: io.input(position + 1) }
        } else {
            Weights::Floats(io.input(position))
        }
    }

    fn gelu(self, x: f32) -> f32 {
        use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
        const CUBIC: f32 = 0.044_715;
        let error_function = if self.approximates {
            libm::tanhf(FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + CUBIC * x * x * x))
        } else {
            libm::erff(FRAC_1_SQRT_2 * x)
        };
        0.5 * x * (1.0 + error_function)
    }

    fn run(self, io: &Io<'_>, sizes: Sizes, isa: Isa) -> Result<()> {
        let Sizes { experts, choices, width, hidden_width } = sizes;
        let [gate, up, down] = [GATE, UP, DOWN].map(|layer| self.layer(io, layer));
        let expert_scales = io.input::<f32>(self.position(LAYER_COUNT));
        let hidden = &mut io.scratch::<f32>()[..hidden_width];
        let mut routes = io.input::<i32>(inputs::CHOICES).iter().zip(io.input::<f32>(inputs::SHARES));
        let tokens = io.input::<f32>(inputs::TOKENS).chunks_exact(width);
        for (token, output) in tokens.zip(io.output::<f32>(0).chunks_exact_mut(width)) {
            output.fill(0.0);
            for (&choice, share) in routes.by_ref().take(choices) {
                io.host().check_cancelled()?;
                let expert = usize::try_from(choice).ok().filter(|&expert| expert < experts);
                let expert = expert.ok_or_else(|| err!(InvalidValue, "there is no expert {choice} among {experts}"))?;
                io.pool().for_rows(hidden, 1, 2 * width, &|first, part| {
                    for (channel, element) in (first..).zip(part) {
                        let row = channel * experts + expert;
                        *element = self.gelu(gate.times(isa, row, token)) * up.times(isa, row, token);
                    }
                });
                let factor = share * expert_scales[expert];
                let hidden = &*hidden;
                io.pool().for_rows(output, 1, hidden_width, &|first, part| {
                    for (channel, element) in (first..).zip(part) {
                        *element += factor * down.times(isa, channel * experts + expert, hidden);
                    }
                });
            }
        }
        Ok(())
    }
}

impl Operator for Experts {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let count = self.position(LAYER_COUNT) + 1;
        cx.expect_arity(count..=count, 1)?;
        cx.expect_output(0, DType::F32)?;
        self.sizes(cx)?;
        Ok(Inferred::one(&cx.input(inputs::TOKENS)?.shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let this = *self;
        let sizes = self.sizes(cx)?;
        let isa = cx.isa();
        let steps = [cx.input(inputs::TOKENS)?.shape.elements(), sizes.choices, sizes.hidden_width, LAYER_COUNT];
        let prepared = Prepared::new(move |io| this.run(io, sizes, isa));
        Ok(prepared.with_scratch(sizes.hidden_width * size_of::<f32>()).with_steps(&steps))
    }
}

enum Weights<'a> {
    Floats(&'a [f32]),
    Bytes { values: &'a [i8], scales: &'a [f32] },
}

impl Weights<'_> {
    fn times(&self, isa: Isa, row: usize, input: &[f32]) -> f32 {
        let start = row * input.len();
        dispatch!(isa, |_s| match self {
            Self::Floats(values) => dot(&values[start..][..input.len()], input),
            Self::Bytes { values, scales } => scales[row] * dot(&values[start..][..input.len()], input),
        })
    }
}

#[inline(always)]
fn dot<W: Copy + Into<f32>>(weights: &[W], input: &[f32]) -> f32 {
    /// Separate sums, which the compiler keeps in vectors.
    const LANES: usize = 32;
    let (weight_blocks, last_weights) = weights.as_chunks::<LANES>();
    let (input_blocks, last_inputs) = input.as_chunks::<LANES>();
    let mut sums = [0f32; LANES];
    for (weights, input) in weight_blocks.iter().zip(input_blocks) {
        for lane in 0..LANES {
            sums[lane] += weights[lane].into() * input[lane];
        }
    }
    let last_products = last_weights.iter().zip(last_inputs).map(|(&weight, input)| weight.into() * input);
    sums.into_iter().chain(last_products).sum()
}
