//! A layer with weights, in any arithmetic: what convolutions, fully connected layers and matrix products share.

mod learnt;
mod recipe;
mod weights;

pub(super) use recipe::Spec;
pub(super) use weights::{Order, PhaseAxis};

use crate::error::{Result, ensure};
use crate::graph::{Io, Prepare};
use crate::kernels::conv::{Block, Buffers, Dense, Depthwise, Geometry, Winograd, convert, halves, lines};
use crate::kernels::dot::Family;
use crate::kernels::epilogue::{Activation, RowScale};
use crate::kernels::gemm::{Compact, Packer};
use crate::kernels::{Clamp, Isa};
use crate::tensor::{DType, cast, cast_mut, try_collect};
use crate::threads::{Pool, Stop};
use learnt::Learnt;
use recipe::{Arithmetic, Recipe};

/// The number of an input that no node has.
pub(super) const ABSENT: usize = usize::MAX;

enum Core {
    Dense(Box<Dense>),
    Winograd(Box<Winograd>),
    Block(Box<Block>),
    Compact(Compact),
}

impl Core {
    fn packer(&self, layer: usize) -> Option<&dyn Packer> {
        match (self, layer) {
            (Self::Dense(dense), _) => Some(dense.layout()),
            (Self::Winograd(winograd), _) => Some(&**winograd),
            (Self::Compact(compact), _) => Some(compact),
            (Self::Block(block), 0) => block.expand().map(|dense| dense.layout() as _),
            (Self::Block(block), 1) => Some(block.depthwise()),
            (Self::Block(block), _) => block.project().map(|dense| dense.layout() as _),
        }
    }
}

/// One layer, or the three of a fused block.
pub(super) struct Layers {
    core: Core,
    /// A single layer is the middle one.
    learnt: [Option<Box<Learnt>>; 3],
    /// The parts of the scratch: the converted input, its scales, the unconverted output, and the kernel's own.
    parts: [usize; 4],
    /// For [`Arithmetic::Widened`].
    factors: Vec<f32>,
    macs: u64,
}

fn dense(recipe: &Recipe) -> Result<Dense> {
    Dense::new(recipe.family, recipe.spec.geometry, recipe.stored, recipe.weight_zero_point)
}

fn depthwise(recipe: &Recipe) -> Depthwise {
    Depthwise::new(recipe.family, recipe.spec.geometry, recipe.stored, recipe.weight_zero_point != 0)
}

impl Layers {
    pub fn single(cx: &Prepare<'_>, spec: Spec) -> Result<Self> {
        Self::new(cx, spec, false)
    }

    /// A layer whose tensor of weights holds several matrices, of which each run names one.
    pub fn one_of_many(cx: &Prepare<'_>, spec: Spec) -> Result<Self> {
        Self::new(cx, spec, true)
    }

    /// A depthwise layer between two dense ones, each of which [`Self::can_fuse`].
    pub fn block(cx: &Prepare<'_>, specs: [Option<Spec>; 3]) -> Result<Self> {
        let [expand, middle, project] = specs.map(|spec| spec.map(|spec| Recipe::new(cx, spec)).transpose());
        let (mut expand, mut project) = (expand?, project?);
        let mut middle = middle?.ok_or_else(|| crate::error::err!(Internal, "a block has no depthwise layer"))?;
        let are_direct = expand.iter().chain(&project).chain([&middle]).all(|recipe| recipe.arithmetic.is_direct());
        ensure!(are_direct, Internal, "a block has a layer that converts");
        expand.iter_mut().for_each(|expand| expand.feed(&mut middle));
        project.iter_mut().for_each(|project| middle.feed(project));
        let (first, last) = (expand.as_ref().map(dense).transpose()?, project.as_ref().map(dense).transpose()?);
        let core = Core::Block(Box::new(Block::new(first, depthwise(&middle), last, cx.pool())?));
        Self::learn(cx, core, [expand, Some(middle), project], false)
    }

    /// Whether the layer's kernels take its tensors as they are.
    pub fn can_fuse(cx: &Prepare<'_>, spec: Spec) -> bool {
        Recipe::new(cx, spec).is_ok_and(|recipe| recipe.arithmetic.is_direct())
    }

    fn new(cx: &Prepare<'_>, spec: Spec, one_of_many: bool) -> Result<Self> {
        let mut recipe = Recipe::new(cx, spec)?;
        let Spec { geometry, dynamic: (_, run_len), order, .. } = recipe.spec;
        let may_transform = recipe.arithmetic == Arithmetic::Float && cx.constant(recipe.spec.weights).is_some();
        let winograd = if may_transform { Winograd::new(cx.isa(), geometry, cx.pool())? } else { None };
        if winograd.is_some() {
            // It saves more than half precision would.
            recipe.family = Family::float(cx.isa());
        }
        let Geometry { batch, rows, columns, in_channels, out_channels, .. } = geometry;
        let core = match (order, winograd, recipe.arithmetic) {
            (_, Some(winograd), _) => Core::Winograd(Box::new(winograd)),
            (_, _, Arithmetic::Compact { block_len }) => {
                let (sizes, bits) = ([rows.input, in_channels, out_channels], recipe.weights.ty.dtype.bits());
                Core::Compact(Compact::new(Family::integer(cx.isa()), sizes, bits, block_len))
            }
            (Order::Depthwise { .. }, ..) => {
                Core::Block(Box::new(Block::new(None, depthwise(&recipe), None, cx.pool())?))
            }
            _ => Core::Dense(Box::new(dense(&recipe)?)),
        };
        let (inputs, outputs) =
            (batch * rows.input * columns.input * in_channels, geometry.out_pixels() * out_channels);
        let floats = |count: usize| lines(count.saturating_mul(size_of::<f32>()));
        let (parts, factors) = match recipe.arithmetic {
            Arithmetic::Float | Arithmetic::Bytes { .. } => ([0; 3], Vec::new()),
            Arithmetic::Dynamic | Arithmetic::Compact { .. } => {
                ([lines(inputs), lines((inputs / run_len.max(1)).saturating_mul(size_of::<RowScale>())), 0], Vec::new())
            }
            Arithmetic::Halves { .. } => ([lines(2 * inputs), 0, floats(2 * outputs)], Vec::new()),
            Arithmetic::Rounded => ([floats(inputs), 0, 0], Vec::new()),
            Arithmetic::Widened { input, output } => (
                [floats(inputs), 0, floats(outputs)],
                try_collect((0..out_channels).map(|channel| recipe.factor(channel, input, output) as f32))?,
            ),
        };
        let mut layers = Self::learn(cx, core, [None, Some(recipe), None], one_of_many)?;
        layers.parts[..3].copy_from_slice(&parts);
        layers.factors = factors;
        Ok(layers)
    }

    fn learn(cx: &Prepare<'_>, core: Core, recipes: [Option<Recipe>; 3], one_of_many: bool) -> Result<Self> {
        let macs =
            recipes.iter().flatten().fold(0u64, |sum, recipe| sum.saturating_add(recipe.spec.geometry.macs() as u64));
        let mut learnt = [None, None, None];
        for (layer, recipe) in recipes.into_iter().enumerate() {
            if let Some((recipe, packer)) = recipe.zip(core.packer(layer)) {
                learnt[layer] = Some(Box::new(Learnt::new(cx, recipe, packer, one_of_many)?));
            }
        }
        let own = match &core {
            Core::Dense(dense) => dense.scratch_bytes(cx.pool()),
            Core::Winograd(winograd) => winograd.scratch_bytes(cx.pool()),
            Core::Compact(compact) => compact.scratch_bytes(),
            Core::Block(block) => block.scratch_bytes(cx.pool()),
        };
        Ok(Self { core, learnt, parts: [0, 0, 0, own], factors: Vec::new(), macs })
    }

    /// Whole cache lines.
    pub fn scratch_bytes(&self) -> usize {
        self.parts.iter().fold(0, |sum: usize, &part| sum.saturating_add(part))
    }

    pub fn macs(&self) -> u64 {
        self.macs
    }

    /// Takes in the weights, biases and slopes that are not constants. `start` is the weights' first element.
    pub fn refresh(&mut self, io: &Io<'_>, start: usize) {
        for (layer, learnt) in self.learnt.iter_mut().enumerate() {
            if let Some((learnt, packer)) = learnt.as_mut().zip(self.core.packer(layer)) {
                learnt.refresh(io, packer, start);
            }
        }
    }

    /// `residual` is empty, or floats to add before the activation. `scratch` starts on a cache line.
    pub fn run(
        &self,
        input: &[u8],
        residual: &[f32],
        output: &mut [u8],
        scratch: &mut [u8],
        pool: &Pool,
        stop: &Stop<'_>,
    ) {
        let Some(Learnt { recipe, scaling, .. }) = self.learnt[1].as_deref().filter(|_| !output.is_empty()) else {
            return;
        };
        let (converted, scratch) = scratch.split_at_mut(self.parts[0]);
        let (scales, scratch) = scratch.split_at_mut(self.parts[1]);
        let (sums, scratch) = scratch.split_at_mut(self.parts[2]);
        let scratch = &mut scratch[..self.parts[3]];
        let mut run = |input: &[u8], scales: &[RowScale], output: &mut [u8]| {
            let buffers = Buffers { input, residual, scales, output, scratch, stop };
            let parameters = self.learnt.each_ref().map(|learnt| learnt.as_ref().map(|learnt| learnt.parameters()));
            match (&self.core, parameters) {
                (Core::Dense(dense), [_, Some(parameters), _]) => dense.run(parameters, buffers, pool),
                (Core::Winograd(winograd), [_, Some(parameters), _]) => winograd.run(parameters, buffers, pool),
                (Core::Compact(compact), [_, Some(parameters), _]) => compact.run(parameters, buffers, pool),
                (Core::Block(block), _) => block.run(parameters, buffers, pool),
                _ => {}
            }
        };
        let (isa, (symmetry, run_len)) = (recipe.family.isa(), recipe.spec.dynamic);
        let (count, run_len) = (input.len() / recipe.spec.input.dtype.size(), run_len.max(1));
        match recipe.arithmetic {
            Arithmetic::Float | Arithmetic::Bytes { .. } => run(input, &[], output),
            Arithmetic::Dynamic | Arithmetic::Compact { .. } => {
                let (quantized, scales) = (&mut converted[..count], &mut cast_mut(scales)[..count / run_len]);
                convert::quantize_rows(isa, symmetry, cast(input), cast_mut(quantized), scales, pool);
                // With no input, the results are still the biases.
                run(
                    quantized,
                    if scales.is_empty() { &[RowScale { scale: 0.0, zero_point: 0 }] } else { scales },
                    output,
                );
            }
            Arithmetic::Halves { output: affine, .. } => {
                let (high, low) = converted[..2 * count].split_at_mut(count);
                let (high_sums, low_sums) = sums[..4 * output.len()].split_at_mut(2 * output.len());
                halves::split(isa, cast(input), cast_mut(high), cast_mut(low));
                run(high, &[], high_sums);
                run(low, &[RowScale { scale: 1.0, zero_point: halves::LOW_ZERO_POINT }], low_sums);
                let clamp = if let Activation::Clamp(clamp) = recipe.spec.activation { clamp } else { Clamp::NONE };
                scaling.join(isa, cast(high_sums), cast(low_sums), affine.bounds(clamp), cast_mut(output));
            }
            Arithmetic::Rounded => {
                let rounded = &mut converted[..input.len()];
                for (values, rounded) in cast::<f32>(input).chunks(run_len).zip(cast_mut(rounded).chunks_mut(run_len)) {
                    convert::round_to_fit(isa, symmetry, values, rounded);
                }
                run(rounded, &[], output);
            }
            Arithmetic::Widened { input: affine, .. } => {
                let centered = &mut converted[..count * size_of::<f32>()];
                match recipe.spec.input.dtype {
                    DType::I8 => convert::center::<i8>(isa, cast(input), affine.zero_point, cast_mut(centered)),
                    DType::U8 => convert::center::<u8>(isa, input, affine.zero_point, cast_mut(centered)),
                    _ => convert::center::<i16>(isa, cast(input), affine.zero_point, cast_mut(centered)),
                }
                let sums = &mut sums[..output.len() / recipe.spec.output.dtype.size() * size_of::<f32>()];
                run(centered, &[], sums);
                self.requantize(recipe, isa, cast(sums), output);
            }
        }
    }

    fn requantize(&self, recipe: &Recipe, isa: Isa, sums: &[f32], output: &mut [u8]) {
        let (Arithmetic::Widened { output: affine, .. }, Activation::Clamp(clamp)) =
            (recipe.arithmetic, recipe.spec.activation)
        else {
            return;
        };
        let (factors, zero_point, bounds) = (&self.factors, affine.zero_point, affine.bounds(clamp));
        match recipe.spec.output.dtype {
            // The two have the same low byte.
            DType::I8 | DType::U8 => convert::requantize::<u8>(isa, sums, factors, zero_point, bounds, output),
            _ => convert::requantize::<i16>(isa, sums, factors, zero_point, bounds, cast_mut(output)),
        }
    }
}

impl Arithmetic {
    fn is_direct(self) -> bool {
        matches!(self, Self::Float | Self::Bytes { output: Some(_), .. })
    }
}
