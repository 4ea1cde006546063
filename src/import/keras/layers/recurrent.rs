//! Recurrent layers: a cell's step becomes a subgraph, which a `Scan` runs along the sequence.

use std::sync::Arc;

use super::cells::Cell;
use crate::error::{Result, ensure};
use crate::import::builder::{Dim, Symbol};
use crate::import::keras::call::{Call, Outputs};
use crate::import::keras::dialect::Version;
use crate::import::keras::tree::{Arguments, Tree};
use crate::ops::scan::Scan;
use crate::tensor::DType;

/// A layer's input, its mask, and the states that it is given.
struct Sequence {
    input: Symbol,
    mask: Option<Symbol>,
    states: Vec<Symbol>,
}

impl Sequence {
    fn of(call: &Call<'_>) -> Result<Self> {
        // Keras 2 passes the states after the input, in one list.
        let mut states = call.inputs()?;
        ensure!(!states.is_empty(), InvalidModel, "it is called with no input");
        let input = states.remove(0).cast(DType::F32)?;
        let named = call.argument(1, "initial_state").map(Tree::leaves).unwrap_or_default();
        // Keras 3 hands a layer the mask of its input only if that is its one argument with tensors.
        let is_lost = !named.is_empty() && call.mask().is_some() && call.argument(2, "mask").is_none();
        let mask = call.mask_in_force().filter(|_| !(is_lost && call.follows_keras3("a mask beside an initial state")));
        states.extend(named.into_iter().cloned());
        Ok(Self { input, mask, states })
    }
}

pub(crate) fn layer(call: &Call<'_>) -> Result<Outputs> {
    let zeroes_masked = call.config.flag("zero_output_for_mask", false)?;
    let masked_output = if zeroes_masked { MaskedOutput::Zeros } else { MaskedOutput::Repeated };
    let (output, states) = run(call, &Sequence::of(call)?, masked_output)?;
    let keeps_mask =
        call.config.flag("return_sequences", false)? && call.mask().is_some() && call.passes_masks_through_time();
    Ok(Tree::list_of([vec![output.with_mask(call.mask().filter(|_| keeps_mask))], states].concat()).unpacked())
}

/// A cell that is called as a layer takes one step.
pub(crate) fn cell(call: &Call<'_>) -> Result<Outputs> {
    let cell = Cell::new(call, call.spec)?;
    let mut states = call.inputs()?;
    ensure!(!states.is_empty(), InvalidModel, "it is called with no input");
    let input = states.remove(0).cast(DType::F32)?;
    states.extend(call.argument(1, "states").map(Tree::leaves).unwrap_or_default().into_iter().cloned());
    let wanted = cell.state_sizes()?.len();
    ensure!(states.len() == wanted, InvalidModel, "wants {wanted} states, got {}", states.len());
    let (output, states) = cell.step(&input, &cell.project(&input)?, &states)?;
    cell.expect_all_read(call)?;
    Ok(Tree::List(vec![output.into(), Tree::list_of(states)]))
}

/// The time axis of a sequence in the order that a `Scan` takes: `[batch, time, ..., channels]`.
const TIME: usize = 1;

/// The rank of a sequence with no spatial axes.
const PLAIN_RANK: usize = 3;

/// What a layer outputs at a masked step.
#[derive(Clone, Copy)]
enum MaskedOutput {
    Zeros,
    /// Its output of the step before.
    Repeated,
}

/// How a layer's tensors are arranged, which may not be as a `Scan` takes them.
struct Arrangement {
    is_time_major: bool,
    channels_first: bool,
}

impl Arrangement {
    /// Swaps the batch and the time if the layer has the time first. It is its own inverse.
    fn swap_time(&self, x: &Symbol) -> Result<Symbol> {
        if self.is_time_major { x.move_axis(0, TIME) } else { Ok(x.clone()) }
    }

    fn state_to_scan(&self, state: &Symbol) -> Result<Symbol> {
        if self.channels_first { state.move_axis(1, state.axis(-1)?) } else { Ok(state.clone()) }
    }

    fn state_from_scan(&self, state: &Symbol) -> Result<Symbol> {
        if self.channels_first { state.move_axis(state.axis(-1)?, 1) } else { Ok(state.clone()) }
    }

    fn sequence_to_scan(&self, sequence: &Symbol) -> Result<Symbol> {
        let sequence = self.swap_time(sequence)?;
        if self.channels_first { sequence.move_axis(TIME + 1, sequence.axis(-1)?) } else { Ok(sequence) }
    }

    fn sequence_from_scan(&self, sequence: &Symbol) -> Result<Symbol> {
        let moved = self.channels_first.then(|| sequence.move_axis(sequence.axis(-1)?, TIME + 1)).transpose()?;
        self.swap_time(moved.as_ref().unwrap_or(sequence))
    }
}

/// What a `Scan` runs over, in the order that it takes.
struct Steps<'a> {
    cell: &'a Cell<'a>,
    input: Symbol,
    /// What the input adds to the gates.
    projected: Symbol,
    mask: Option<Symbol>,
}

impl Steps<'_> {
    /// Those of the three that a step reads.
    fn sequences(&self) -> Vec<&Symbol> {
        let input = self.cell.reads_input().then_some(&self.input);
        [Some(&self.projected), self.mask.as_ref(), input].into_iter().flatten().collect()
    }

    /// A state of zeros, with `channels` in its last dimension.
    fn zeros(&self, channels: usize) -> Result<Symbol> {
        let mut sizes = self.projected.sizes()?;
        sizes.remove(TIME);
        sizes.pop();
        sizes.push(self.projected.builder().int(channels as i64)?);
        self.projected.number(0.0)?.broadcast_to(&self.projected.vector(&sizes)?)
    }

    /// Builds the subgraph of one step. `carried` are the output, so that a masked step can repeat it, and the states.
    fn build_step(&self, carried: &[Symbol], masked_output: MaskedOutput) -> Result<()> {
        let builder = self.input.builder();
        let at_one_time = |x: &Symbol| builder.input("", x.dtype, without_time(&x.shape));
        let projected = at_one_time(&self.projected);
        let mask = self.mask.as_ref().map(at_one_time);
        let input = match self.cell.reads_input() {
            true => at_one_time(&self.input),
            // The cell wants only its shape.
            false => projected.changed(|facts| facts.shape = without_time(&self.input.shape)),
        };
        let before: Vec<Symbol> = carried.iter().map(|x| builder.input("", DType::F32, x.shape.clone())).collect();

        let (output, states) = self.cell.step(&input, &projected, &before[1..])?;
        let unless_masked = |next: &Symbol, before: &Symbol| match &mask {
            Some(mask) => next.where_else(mask, before),
            None => Ok(next.clone()),
        };
        builder.output(&match masked_output {
            MaskedOutput::Zeros => unless_masked(&output, &output.number(0.0)?)?,
            MaskedOutput::Repeated => unless_masked(&output, &before[0])?,
        })?;
        for (state, before) in states.iter().zip(&before[1..]) {
            builder.output(&unless_masked(state, before)?)?;
        }
        Ok(())
    }
}

fn without_time(shape: &[Dim]) -> Vec<Dim> {
    [&shape[..TIME], &shape[TIME + 1..]].concat()
}

/// The output, and the last states if the layer returns them.
fn run(call: &Call<'_>, sequence: &Sequence, masked_output: MaskedOutput) -> Result<(Symbol, Vec<Symbol>)> {
    let config = &call.config;
    let cell = Cell::new(call, call.spec)?;
    if config.float("dropout", 0.0)? + config.float("recurrent_dropout", 0.0)? > 0.0 {
        call.expect_inference()?;
    }
    let arrangement =
        Arrangement { is_time_major: config.flag("time_major", false)?, channels_first: config.channels_first()? };
    let rank = PLAIN_RANK + if call.class().starts_with("Conv") { call.spatial_rank() } else { 0 };
    let input = arrangement.sequence_to_scan(sequence.input.expect_rank(rank)?)?;
    let projected = match rank {
        PLAIN_RANK => cell.project(&input)?,
        // A convolution takes the time steps as part of its batch.
        _ => cell.project(&input.merge(0..TIME + 1)?)?.replace_axes(0..1, &input.sizes()?[..=TIME])?,
    };
    let mask = sequence.mask.as_ref().map(|mask| arrangement.swap_time(mask)?.cast(DType::Bool)?.extended_to(rank));
    let steps = Steps { cell: &cell, input, projected, mask: mask.transpose()? };

    let given = sequence.states.iter().map(|state| state.expect_rank(rank - 1)?.cast(DType::F32));
    let given: Vec<Symbol> = given.map(|state| arrangement.state_to_scan(&state?)).collect::<Result<_>>()?;
    let carried = first_carried(call, &steps, &given)?;
    let body = call.builder.subgraph(&mut || steps.build_step(&carried, masked_output))?;
    cell.expect_all_read(call)?;

    let returns_sequences = config.flag("return_sequences", false)?;
    // Only Keras 2 prefers the states that it remembers to those that it is given.
    let prefers_memory = call.version() == Version::Keras2 && !call.dialect().is_tfjs();
    let is_stateful = config.flag("stateful", false)? && (given.is_empty() || prefers_memory);
    let op = Scan {
        body,
        sequences: steps.sequences().len(),
        backwards: config.flag("go_backwards", false)?,
        collects: returns_sequences,
        memory: is_stateful.then_some(call.spec.identity as i64),
    };
    let mut shapes: Vec<Vec<Dim>> = carried.iter().map(|x| x.shape.clone()).collect();
    if returns_sequences {
        shapes[0].insert(TIME, steps.input.shape[TIME]);
    }
    let inputs: Vec<&Symbol> = steps.sequences().into_iter().chain(&carried).collect();
    let types = shapes.into_iter().map(|shape| (DType::F32, shape)).collect();
    let mut states = call.builder.node_of_shapes(Arc::new(op), &inputs, types)?;

    let output = states.remove(0);
    let output = if returns_sequences {
        arrangement.sequence_from_scan(&output)?
    } else {
        arrangement.state_from_scan(&output)?
    };
    let returned = if config.flag("return_state", false)? { cell.state_order()? } else { Vec::new() };
    Ok((
        output,
        returned.iter().map(|&position| arrangement.state_from_scan(&states[position])).collect::<Result<_>>()?,
    ))
}

/// The output and the states before the first step: zeros, unless states are `given`.
fn first_carried(call: &Call<'_>, steps: &Steps<'_>, given: &[Symbol]) -> Result<Vec<Symbol>> {
    let sizes = steps.cell.state_sizes()?;
    let mut output = steps.zeros(steps.cell.output_size()?)?;
    let mut states = sizes.iter().map(|&size| steps.zeros(size)).collect::<Result<Vec<_>>>()?;
    if let Some(first) = given.first() {
        ensure!(given.len() == sizes.len(), InvalidModel, "wants {} initial states, got {}", sizes.len(), given.len());
        for (state, position) in given.iter().zip(steps.cell.state_order()?) {
            states[position] = state.clone();
        }
        if steps.mask.is_some() && call.follows_tfjs("the output of a masked first step") {
            output = first.clone();
        }
    }
    Ok([vec![output], states].concat())
}

pub(crate) fn bidirectional(call: &Call<'_>) -> Result<Outputs> {
    let Sequence { input, mask, states } = Sequence::of(call)?;
    let mut outputs = Vec::new();
    let mut last_states = Vec::new();
    let mut returns_sequences = false;
    let (forward_states, backward_states) = states.split_at(states.len() / 2);
    for (role, states) in [("layer", forward_states), ("backward_layer", backward_states)] {
        let spec = call.spec.child(role)?;
        let inner = Call::new(call.model, spec, Arguments::of(input.clone()));
        returns_sequences = inner.config.flag("return_sequences", false)?;
        let sequence = Sequence { input: input.clone(), mask: mask.clone(), states: states.to_vec() };
        let repeats_masked =
            mask.is_some() && returns_sequences && call.follows_tfjs("the masked steps of Bidirectional");
        // The wrapper decides this, whatever its layers say.
        inner.config.ignore("zero_output_for_mask");
        let masked_output =
            if returns_sequences && !repeats_masked { MaskedOutput::Zeros } else { MaskedOutput::Repeated };
        let results =
            run(&inner, &sequence, masked_output).and_then(|results| inner.config.expect_all_read().map(|()| results));
        let (output, states) = results.map_err(|error| error.within(spec))?;
        let time = if inner.config.flag("time_major", false)? { 0 } else { TIME };
        outputs.push(if role == "backward_layer" && returns_sequences { output.reverse(&[time])? } else { output });
        last_states.extend(states);
    }
    let config = &call.config;
    let forward = &outputs[0];
    let backward = &outputs[1];
    // Here a null is not the default: it asks for both outputs.
    let merged = match config.text("merge_mode", if config.has("merge_mode") { "" } else { "concat" })? {
        "concat" => vec![Symbol::concat(&outputs, -1)?],
        "sum" => vec![forward.add(backward)?],
        "ave" => vec![forward.add(backward)?.mul(0.5)?],
        "mul" => vec![forward.mul(backward)?],
        "" => outputs,
        _ => return Err(config.unsupported("merge_mode")),
    };
    let mask = call.mask().filter(|_| returns_sequences && call.passes_masks_through_time());
    Ok(Tree::list_of(merged.iter().map(|output| output.with_mask(mask.clone())).chain(last_states).collect())
        .unpacked())
}
