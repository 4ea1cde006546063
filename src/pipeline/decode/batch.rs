//! Matches the values of calls to features, and decodes them all in parallel.

use std::sync::{Mutex, PoisonError};

use once_cell::sync::OnceCell;

use super::example::Example;
use super::{Decoded, Feature, Workspace, bytes_of};
use crate::error::{Error, Result, bail, ensure, err};
use crate::limits::Budget;
use crate::model::list;
use crate::pipeline::plan::Plan;
use crate::pipeline::{Input, tensors};
use crate::tensor::{DType, Tensor};
use crate::threads::Pool;
use crate::view::TensorView;

/// The named values of one call, or of one item in a batch.
pub(in crate::pipeline) type Item<'a> = &'a [(&'a str, Input<'a>)];

/// One value of one feature.
struct Task<'a> {
    feature: usize,
    value: Value<'a>,
    result: OnceCell<Result<Decoded>>,
}

enum Value<'a> {
    Given(Input<'a>),
    /// Picked from a `tf.Example`.
    Picked(Tensor),
}

impl Value<'_> {
    /// Holds a picked value as it is. A given one stays in its item.
    fn undecoded(&self) -> Decoded {
        match self {
            Self::Given(_) => Decoded::default(),
            Self::Picked(tensor) => tensor.clone().into(),
        }
    }
}

/// For each item, one result for each feature. `workspaces` has one entry for each of the pool's threads.
pub(in crate::pipeline) fn decode_items<'a>(
    plan: &Plan,
    items: &[Item<'a>],
    pool: &Pool,
    workspaces: &[Mutex<Workspace>],
) -> Vec<Result<Vec<Decoded>>> {
    let list_tasks = |item: &Item<'a>| if plan.takes_example { pick(plan, item) } else { assign(plan, item) };
    let items: Vec<_> = items.iter().map(list_tasks).collect();
    let tasks: Vec<&Task<'_>> = items.iter().flatten().flatten().collect();
    let budget = Budget::current();
    pool.run(tasks.len(), &|index, worker| {
        let mut budget = budget.clone();
        let _scope = budget.enter();
        let Task { feature, value, result } = tasks[index];
        if plan.features[*feature].reads_sound_itself() {
            result.get_or_init(|| Ok(value.undecoded()));
            return;
        }
        let input = match value {
            Value::Given(input) => *input,
            Value::Picked(tensor) => tensors::view(tensor).into(),
        };
        let mut workspace = workspaces[worker].lock().unwrap_or_else(PoisonError::into_inner);
        result.get_or_init(|| plan.features[*feature].decode(input, &mut workspace));
    });
    items.into_iter().map(|tasks| collect(plan, tasks?)).collect()
}

/// Gathers the results of one item's tasks by feature.
fn collect(plan: &Plan, mut tasks: Vec<Task<'_>>) -> Result<Vec<Decoded>> {
    let features = plan.features.iter().enumerate().map(|(index, feature)| {
        let results = tasks.iter_mut().filter(|task| task.feature == index).filter_map(|task| task.result.take());
        join(feature, results.collect()).map_err(|error| feature.blame(error))
    });
    features.collect()
}

/// The feature that a call means by `name`. The empty name means the only one that has no default.
pub(in crate::pipeline) fn position_of(features: &[Feature], name: &str) -> Result<usize> {
    let names = || list(&mut features.iter().map(|feature| &*feature.name));
    if let Some(position) = features.iter().position(|feature| *feature.name == *name) {
        return Ok(position);
    }
    ensure!(name.is_empty(), NotFound, "there is no input '{}': the pipeline has {}", name.escape_debug(), names());
    let mut required =
        (0..features.len()).filter(|&position| features.len() == 1 || features[position].default.is_none());
    match (required.next(), required.next()) {
        (Some(position), None) => Ok(position),
        _ => bail!(InvalidArgument, "each value needs a name, since the pipeline's inputs are {}", names()),
    }
}

/// A task for each value of a call.
fn assign<'a>(plan: &Plan, item: Item<'a>) -> Result<Vec<Task<'a>>> {
    let mut tasks = Vec::new();
    for &(name, input) in item {
        let position = position_of(&plan.features, name)?;
        let feature = &plan.features[position];
        let mut add = |input| {
            feature.check(input).map_err(|error| feature.blame(error))?;
            tasks.push(Task { feature: position, value: Value::Given(input), result: OnceCell::new() });
            Ok::<_, Error>(())
        };
        match input {
            Input::Tensor(tensor) if feature.is_sequence && tensor.dtype() == DType::String => {
                tensor.strings()?.try_for_each(|bytes| add(bytes.into()))?
            }
            _ => add(input)?,
        }
    }
    Ok(tasks)
}

/// A task for each value in a call's `tf.Example`.
fn pick<'a>(plan: &Plan, item: Item<'_>) -> Result<Vec<Task<'a>>> {
    let record = if let [(_, input)] = item { bytes_of(*input) } else { None };
    let record =
        record.ok_or_else(|| err!(TypeMismatch, "the pipeline wants one serialised tf.Example, got {item:?}"))?;
    let example = Example::parse(record)?;
    let mut tasks = Vec::new();
    for (position, feature) in plan.features.iter().enumerate() {
        let values = example.pick(&feature.key)?.map(|list| split(feature, list)).transpose();
        for tensor in values.map_err(|error| feature.blame(error))?.unwrap_or_default() {
            tasks.push(Task { feature: position, value: Value::Picked(tensor), result: OnceCell::new() });
        }
    }
    Ok(tasks)
}

/// Cuts a `tf.Example`'s flat list into a feature's values, each in its serialised form.
fn split(feature: &Feature, list: Tensor) -> Result<Vec<Tensor>> {
    let mut values = vec![list.clone()];
    if feature.is_sequence && list.ty.dtype == DType::String {
        values = list.view().strings()?.iter().map(tensors::string).collect::<Result<_>>()?;
    } else if feature.is_sequence {
        let len = feature.serialized.as_ref().and_then(|spec| spec.item_size()).unwrap_or(1).max(1);
        let size = list.ty.dtype.size();
        let part = |bytes: &[u8]| TensorView::from_bytes(list.ty.dtype, &[bytes.len() / size], bytes).to_buf();
        values = list.bytes.chunks(len.saturating_mul(size)).map(|bytes| Ok(part(bytes)?.0)).collect::<Result<_>>()?;
    }
    let Some(spec) = &feature.serialized else { return Ok(values) };
    let shaped = |tensor: Tensor| {
        // A record has only one type of integer and one of float; the decoder narrows or quantises floats.
        let dtype =
            if tensor.ty.dtype.is_float() && spec.dtype != DType::String { tensor.ty.dtype } else { spec.dtype };
        let shape = spec.fit(&tensor.ty.shape)?;
        tensors::convert(tensors::reshaped(tensor, shape), dtype, None)
    };
    values.into_iter().map(shaped).collect()
}

/// A feature's one value, its sequence stacked, or its default.
fn join(feature: &Feature, mut values: Vec<Result<Decoded>>) -> Result<Decoded> {
    if values.is_empty() {
        return feature.default.clone().ok_or_else(|| err!(InvalidArgument, "it has no value and no 'default'"));
    }
    if !feature.is_sequence {
        ensure!(values.len() == 1, InvalidArgument, "it is given {} times, but is no 'sequence'", values.len());
        return values.swap_remove(0);
    }
    let numbered = values
        .into_iter()
        .enumerate()
        .map(|(index, value)| value.map_err(|error| error.within(&format_args!("element {index}"))));
    let values = numbered.collect::<Result<Vec<_>>>()?;
    let stack =
        |slot: usize| tensors::stack(&values.iter().map(|value| value.tensors[slot].clone()).collect::<Vec<_>>());
    let tensors = (0..feature.slots.len()).map(stack).collect::<Result<_>>()?;
    Ok(Decoded { tensors, geometry: values[0].geometry, token_count: None })
}
