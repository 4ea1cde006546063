//! Recurrent layers: a cell's step becomes a subgraph, which a `Scan` runs along the sequence.

use std::sync::Arc;

use super::cells::Cell;
use crate::error::{Result, ensure};
use crate::import::keras::builder::{Dim, Symbol};
use crate::import::keras::dialect::Version;
use crate::import::keras::lower::{Call, Outputs};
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
    let (output, states) = run(call, &Sequence::of(call)?, None)?;
    let keeps_mask =
        call.config.flag("return_sequences", false)? && call.mask().is_some() && call.passes_masks_through_time();
    Ok(Tree::list_of([vec![output.with_mask(call.mask().filter(|_| keeps_mask))], states].concat()).unpacked())
}

/// A cell that is called as a layer takes one step.
pub(crate) fn cell(call: &Call<'_>) -> Result<Outputs> {
    let (cell, mut states) = (Cell::new(call, call.spec)?, call.inputs()?);
    ensure!(!states.is_empty(), InvalidModel, "it is called with no input");
    let input = states.remove(0).cast(DType::F32)?;
    states.extend(call.argument(1, "states").map(Tree::leaves).unwrap_or_default().into_iter().cloned());
    let wanted = cell.state_sizes()?.len();
    ensure!(states.len() == wanted, InvalidModel, "wants {wanted} states, got {}", states.len());
    let (output, states) = cell.step(&input, &cell.project(&input)?, &states)?;
    cell.expect_all_read(call)?;
    Ok(Tree::List(vec![output.into(), Tree::list_of(states)]))
}

/// The output, and the last states if the layer returns them.
fn run(call: &Call<'_>, sequence: &Sequence, zeroes_masked: Option<bool>) -> Result<(Symbol, Vec<Symbol>)> {
    let (config, cell) = (&call.config, Cell::new(call, call.spec)?);
    if config.float("dropout", 0.0)? + config.float("recurrent_dropout", 0.0)? > 0.0 {
        call.expect_inference()?;
    }
    let (is_time_major, is_first) = (config.flag("time_major", false)?, config.channels_first()?);
    let rank = if call.class().starts_with("Conv") { call.spatial_rank() + 3 } else { 3 };
    let batch_major = |x: &Symbol| if is_time_major { x.move_axis(0, 1) } else { Ok(x.clone()) };
    let to_last = |x: &Symbol, axis| if is_first { x.move_axis(axis, x.axis(-1)?) } else { Ok(x.clone()) };
    let to_first = |x: &Symbol, axis| if is_first { x.move_axis(x.axis(-1)?, axis) } else { Ok(x.clone()) };

    let input = to_last(&batch_major(sequence.input.expect_rank(rank)?)?, 2)?;
    let projected = match rank {
        3 => cell.project(&input)?,
        _ => cell.project(&input.merge(0..2)?)?.replace_axes(0..1, &input.sizes()?[..2])?,
    };
    let zeros = |size: usize| {
        let mut sizes = projected.sizes()?;
        sizes[rank - 1] = call.builder.int(size as i64)?;
        sizes.remove(1);
        projected.number(0.0)?.broadcast_to(&projected.vector(&sizes)?)
    };
    let sizes = cell.state_sizes()?;
    let given = sequence.states.len();
    ensure!(given == 0 || given == sizes.len(), InvalidModel, "wants {} initial states, got {given}", sizes.len());
    let returns_states = config.flag("return_state", false)?;
    let order = if given > 0 || returns_states { cell.state_order()? } else { Vec::new() };
    let mut states = sizes.iter().map(|&size| zeros(size)).collect::<Result<Vec<_>>>()?;
    for (state, &position) in sequence.states.iter().zip(&order) {
        states[position] = to_last(&state.expect_rank(rank - 1)?.cast(DType::F32)?, 1)?;
    }
    // The output is carried as a first state, so that a masked step can repeat it.
    let repeats_state = given > 0 && sequence.mask.is_some() && call.follows_tfjs("the output of a masked first step");
    let first_output = if repeats_state { states[order[0]].clone() } else { zeros(cell.output_size()?)? };
    states.insert(0, first_output);

    let mask =
        sequence.mask.as_ref().map(|mask| batch_major(mask)?.cast(DType::Bool)?.extended_to(rank)).transpose()?;
    let sequences: Vec<&Symbol> =
        [Some(&projected), mask.as_ref(), cell.reads_input().then_some(&input)].into_iter().flatten().collect();
    let zeroes_masked = zeroes_masked.unwrap_or(config.flag("zero_output_for_mask", false)?);
    config.ignore("zero_output_for_mask");
    let body = call.builder.subgraph(&mut || {
        let at_one_time = |x: &Symbol| call.builder.input("", x.dtype, without_time(&x.shape));
        let slices: Vec<Symbol> = sequences.iter().map(|sequence| at_one_time(sequence)).collect();
        let before: Vec<Symbol> =
            states.iter().map(|state| call.builder.input("", DType::F32, state.shape.clone())).collect();
        let step_input = slices[slices.len() - 1].changed(|facts| facts.shape = without_time(&input.shape));
        let (output, next) = cell.step(&step_input, &slices[0], &before[1..])?;
        for (index, (next, before)) in [output].iter().chain(&next).zip(&before).enumerate() {
            call.builder.output(&match mask {
                Some(_) if index == 0 && zeroes_masked => next.where_else(&slices[1], 0)?,
                Some(_) => next.where_else(&slices[1], before)?,
                None => next.clone(),
            })?;
        }
        Ok(())
    })?;
    cell.expect_all_read(call)?;

    let returns_sequences = config.flag("return_sequences", false)?;
    // Only Keras 2 prefers the states that it remembers to those that it is given.
    let prefers_memory = call.version() == Version::Keras2 && !call.dialect().is_tfjs();
    let is_stateful = config.flag("stateful", false)? && (given == 0 || prefers_memory);
    let op = Scan {
        body,
        sequences: sequences.len(),
        backwards: config.flag("go_backwards", false)?,
        collects: returns_sequences,
        memory: is_stateful.then_some(call.spec.identity as i64),
    };
    let mut types: Vec<_> = states.iter().map(|state| (DType::F32, state.shape.clone())).collect();
    if returns_sequences {
        types[0].1.insert(1, input.shape[1]);
    }
    let inputs: Vec<&Symbol> = sequences.iter().copied().chain(&states).collect();
    let results = call.builder.node(Arc::new(op), &inputs, types)?;
    let output = if returns_sequences { batch_major(&to_first(&results[0], 2)?)? } else { to_first(&results[0], 1)? };
    let returned = if returns_states { &order[..] } else { &[] };
    Ok((output, returned.iter().map(|position| to_first(&results[1 + position], 1)).collect::<Result<_>>()?))
}

fn without_time(shape: &[Dim]) -> Vec<Dim> {
    [&shape[..1], &shape[2..]].concat()
}

pub(crate) fn bidirectional(call: &Call<'_>) -> Result<Outputs> {
    let Sequence { input, mask, states } = Sequence::of(call)?;
    let (mut outputs, mut last_states, mut returns_sequences) = (Vec::new(), Vec::new(), false);
    for (role, states) in
        ["layer", "backward_layer"].into_iter().zip(<[&[Symbol]; 2]>::from(states.split_at(states.len() / 2)))
    {
        let spec = call.spec.child(role)?;
        let inner = Call::new(call.model, spec, Arguments::of(input.clone()));
        returns_sequences = inner.config.flag("return_sequences", false)?;
        let sequence = Sequence { input: input.clone(), mask: mask.clone(), states: states.to_vec() };
        let repeats_masked =
            mask.is_some() && returns_sequences && call.follows_tfjs("the masked steps of Bidirectional");
        let results = run(&inner, &sequence, Some(returns_sequences && !repeats_masked))
            .and_then(|results| inner.config.expect_all_read().map(|()| results));
        let (output, states) = results.map_err(|error| error.within(spec))?;
        let time = usize::from(!inner.config.flag("time_major", false)?);
        outputs.push(if role == "backward_layer" && returns_sequences { output.reverse(&[time])? } else { output });
        last_states.extend(states);
    }
    // Here a null is not the default: it asks for both outputs.
    let (config, [forward, backward]) = (&call.config, [&outputs[0], &outputs[1]]);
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
