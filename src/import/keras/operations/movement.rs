//! Functions that make, measure and rearrange tensors.

use serde_json::Value as Json;

use super::operation::{Function, Operation};
use crate::error::{Result, ensure, err};
use crate::import::builder::{Index, Symbol};
use crate::import::keras::call::{BY_NAME, Outputs};
use crate::import::keras::config;
use crate::import::keras::layers::core::as_indices;
use crate::import::keras::literals::tensor;
use crate::import::keras::tree::Tree;
use crate::ops::binary::BinaryFunction;
use crate::ops::compare::Comparison;
use crate::ops::movement::{self, MirrorPad};
use crate::tensor::DType;

pub(super) const FUNCTIONS: &[(&str, Function)] = &[
    ("identity stopgradient copy", |op| Ok(op.tensor(0, "x input variable")?.into())),
    ("converttotensor", |op| {
        let x = op.tensor(0, "x value")?;
        op.get(BY_NAME, "dtype_hint");
        Ok(x.cast(op.dtype(1, "dtype", x.dtype)?)?.into())
    }),
    ("shape", |op| Ok(op.input()?.measure()?.cast(op.dtype(1, "out_type", DType::I32)?)?.into())),
    ("size", |op| Ok(op.input()?.reshape(&[-1])?.size(0)?.cast(op.dtype(1, "out_type", DType::I32)?)?.into())),
    ("reshape", |op| Ok(op.input()?.reshape_to(&op.shape(1, "shape newshape")?)?.into())),
    ("ravel", |op| Ok(op.input()?.reshape(&[-1])?.into())),
    ("broadcastto", |op| Ok(op.input()?.broadcast_to(&op.shape(1, "shape")?)?.into())),
    ("zeroslike oneslike", |op| {
        let x = op.input()?;
        let value = x.builder().int(op.is("oneslike").into())?.cast(op.dtype(1, "dtype", x.dtype)?)?;
        Ok(value.broadcast_to(&x.measure()?)?.into())
    }),
    ("zeros ones", |op| {
        let value = op.call.builder.int(op.is("ones").into())?.cast(op.dtype(1, "dtype", DType::F32)?)?;
        Ok(value.broadcast_to(&op.shape(0, "shape")?)?.into())
    }),
    ("fill", |op| Ok(op.tensor(1, "value")?.broadcast_to(&op.shape(0, "dims")?)?.into())),
    ("range arange", range),
    ("expanddims", |op| {
        let x = op.input()?;
        let axes = op.ints(1, "axis dim")?.unwrap_or_default();
        let rank = (x.rank() + axes.len()) as i64;
        ensure!(
            axes.iter().all(|axis| (-rank..rank).contains(axis)),
            ShapeMismatch,
            "cannot insert axes {axes:?} in {x}"
        );
        let mut new = (0..rank).filter(|axis| axes.contains(axis) || axes.contains(&(axis - rank)));
        Ok(new.try_fold(x, |x, axis| x.expand(axis as usize))?.into())
    }),
    ("squeeze", |op| {
        let x = op.input()?;
        let ones = || Ok((0..x.rank()).filter(|&axis| x.shape[axis] == Some(1)).collect());
        let axes: Vec<usize> = op.ints(1, "axis squeeze_dims")?.map_or_else(ones, |axes| x.axes(&axes))?;
        Ok(axes.into_iter().try_rfold(x.clone(), |x, axis| x.squeeze(axis))?.into())
    }),
    ("transpose", |op| {
        let x = op.input()?;
        let order = op.ints(1, "perm axes")?.unwrap_or_else(|| (0..x.rank() as i64).rev().collect());
        Ok(x.transpose(&order.into_iter().map(|axis| x.axis(axis)).collect::<Result<Vec<_>>>()?)?.into())
    }),
    ("swapaxes matrixtranspose", |op| {
        let x = op.input()?;
        let mut order: Vec<usize> = (0..x.rank()).collect();
        order.swap(x.axis(op.int(1, "axis1", -2)?)?, x.axis(op.int(2, "axis2", -1)?)?);
        Ok(x.transpose(&order)?.into())
    }),
    ("moveaxis", |op| {
        let x = op.input()?;
        Ok(x.move_axis(x.axis(op.int(1, "source", 0)?)?, x.axis(op.int(2, "destination", 0)?)?)?.into())
    }),
    ("reverse flip", |op| op.input().and_then(|x| Ok(x.reverse(&op.axes(1, &x)?)?.into()))),
    ("concat concatenate", |op| Ok(Symbol::concat(&op.list(0, "values xs")?, op.int(1, "axis", 0)?)?.into())),
    ("stack pack", |op| {
        let parts = op.list(0, "values x")?;
        let axis = op.int(1, "axis", 0)?;
        let axis = if axis < 0 { axis + 1 + parts.first().map_or(0, Symbol::rank) as i64 } else { axis };
        Ok(Symbol::stack(&parts, usize::try_from(axis).unwrap_or(usize::MAX))?.into())
    }),
    ("split", split),
    ("unstack unpack", |op| {
        let x = op.tensor(0, "x value")?;
        let axis = x.axis(op.int(2, "axis", 0)?)?;
        let parts = x.split_along(
            axis,
            x.shape[axis].filter(|_| op.get(1, "num").is_none()).map_or_else(|| op.size(1, "num"), Ok)?,
        )?;
        Ok(Tree::list_of(parts.iter().map(|part| part.squeeze(axis)).collect::<Result<_>>()?))
    }),
    ("tile", |op| {
        let x = op.input()?;
        let counts = op.shape(1, "multiples repeats")?;
        let given = counts.as_shape()?.len();
        let ones = x.builder().ints(&vec![1; x.rank().saturating_sub(given)])?;
        Ok(x.padded_to(given)?.tile(&Symbol::concat(&[ones, counts], 0)?)?.into())
    }),
    ("repeat", |op| {
        let x = if op.get(2, "axis").is_some() { op.input()? } else { op.input()?.reshape(&[-1])? };
        Ok(x.repeat(x.axis(op.int(2, "axis", 0)?)?, op.size(1, "repeats")?)?.into())
    }),
    ("roll", |op| {
        let x = op.input()?;
        let shifts = op.ints(1, "shift")?.unwrap_or_default();
        let axes = op.ints(2, "axis")?.ok_or_else(|| op.invalid("axis", "axes"))?;
        let roll = |x: Symbol, (&axis, &shift): (&i64, &i64)| {
            let axis = x.axis(axis)?;
            let size = x.size(axis)?;
            let sources = size.range()?.sub(&x.builder().int(shift)?)?.binary(BinaryFunction::FloorMod, &size)?;
            x.gather(&sources, axis)
        };
        Ok(axes.iter().zip(shifts.iter().cycle()).try_fold(x, roll)?.into())
    }),
    ("gather take", |op| {
        let x = op.tensor(0, "x params")?;
        let x = if op.is("take") && op.get(2, "axis").is_none() { x.reshape(&[-1])? } else { x };
        ensure!(op.int(BY_NAME, "batch_dims", 0)? == 0, Unsupported, "batch dimensions are not supported");
        Ok(take(&x, &op.tensor(1, "indices")?, x.axis(op.int(2, "axis", 0)?)?)?.into())
    }),
    ("slice", |op| {
        let x = op.input()?;
        let begin = op.ints(1, "begin start_indices")?;
        let sizes = op.ints(2, "size shape")?;
        let mut bounds = begin.into_iter().flatten().zip(sizes.into_iter().flatten()).enumerate();
        Ok(bounds
            .try_fold(x, |x, (axis, (start, size))| {
                x.slice(axis, start, (size >= 0).then_some(start.saturating_add(size)))
            })?
            .into())
    }),
    ("getitem", get_item),
    ("stridedslice", strided_slice),
    ("pad mirrorpad", pad),
    ("onehot", |op| {
        let x = as_indices(&op.tensor(0, "x indices")?)?;
        let depth = op.size(1, "depth num_classes")?;
        let classes = x.builder().int(depth as i64)?.range()?.cast(x.dtype)?;
        let marks = x.expand(x.rank())?.compare(Comparison::Equal, &classes)?.cast(op.dtype(
            BY_NAME,
            "dtype",
            DType::F32,
        )?)?;
        Ok(marks.move_axis(x.rank(), marks.axis(op.int(BY_NAME, "axis", -1)?)?)?.into())
    }),
];

/// Gathers by indices that may count from the end.
fn take(x: &Symbol, indices: &Symbol, axis: usize) -> Result<Symbol> {
    let indices = as_indices(indices)?;
    let from_end = indices.add(&x.size(axis)?.cast(indices.dtype)?)?;
    x.gather(&from_end.where_else(&indices.compare(Comparison::Less, 0)?, &indices)?, axis)
}

fn range(op: &Operation<'_>) -> Result<Outputs> {
    let zero = Tree::Plain(0.into());
    let one = Tree::Plain(1.into());
    let first = op.required(0, "start")?;
    let second = op.get(1, "limit stop");
    let parts =
        op.alike(&[second.map_or(&zero, |_| first), second.unwrap_or(first), op.get(2, "delta step").unwrap_or(&one)])?;
    let numbers = parts[0].apply_stating(parts[0].dtype, vec![None], movement::Range, &[&parts[1], &parts[2]])?;
    Ok(numbers.cast(op.dtype(3, "dtype", numbers.dtype)?)?.into())
}

/// TensorFlow takes a list as the sizes of the parts, and Keras 3 as the places to cut.
fn split(op: &Operation<'_>) -> Result<Outputs> {
    const PARTS: &str = "num_or_size_splits indices_or_sections";
    let x = op.tensor(0, "x value")?;
    let axis = x.axis(op.int(2, "axis", 0)?)?;
    op.get(3, "num");
    if !op.plain(1, PARTS)?.is_some_and(Json::is_array) {
        return Ok(Tree::list_of(x.split_along(axis, op.size(1, PARTS)?)?));
    }
    let mut cuts = op.ints(1, PARTS)?.unwrap_or_default();
    if !op.is_keras3() {
        // The cuts after a part of size -1 count from the end.
        let total = |sizes: &[i64]| sizes.iter().fold(0i64, |sum, size| sum.saturating_add(*size));
        cuts = (1..cuts.len())
            .map(|at| if cuts[..at].contains(&-1) { -total(&cuts[at..]) } else { total(&cuts[..at]) })
            .collect();
    }
    let parts = (0..=cuts.len())
        .map(|at| x.slice(axis, at.checked_sub(1).map_or(0, |before| cuts[before]), cuts.get(at).copied()));
    Ok(Tree::list_of(parts.collect::<Result<_>>()?))
}

fn get_item(op: &Operation<'_>) -> Result<Outputs> {
    let x = op.input()?;
    let entries: Vec<Tree<Symbol>> = match op.get(1, "key slice_spec") {
        Some(Tree::List(entries)) => entries.clone(),
        Some(Tree::Plain(value)) => config::items(value).iter().cloned().map(Tree::Plain).collect(),
        Some(entry) => vec![entry.clone()],
        None => vec![Tree::Plain(Json::Null)],
    };
    let scalar = |tree: &Tree<Symbol>| tensor(x.builder(), tree, None);
    let mut indices = Vec::new();
    let mut lists = Vec::new();
    for entry in &entries {
        let bound = |key: &str| match entry {
            Tree::Plain(slice) => slice.get("config").unwrap_or(slice).get(key).cloned().map(Tree::Plain),
            _ => entry.get(key).cloned(),
        };
        indices.push(match (entry, ["start", "stop", "step"].map(bound)) {
            (Tree::Plain(Json::Null), _) => Index::NewAxis,
            (Tree::Plain(value), _) if value["class_name"] == "__ellipsis__" || value == "..." => Index::Ellipsis,
            (_, [Some(start), Some(stop), Some(step)]) => {
                let [start, stop, step] = [start, stop, step]
                    .map(|bound| (!matches!(bound, Tree::Plain(Json::Null))).then(|| scalar(&bound)).transpose());
                let step =
                    step?.map_or(Some(1), |step| step.known()).ok_or_else(|| op.invalid("step", "a constant"))?;
                Index::Range { start: start?, stop: stop?, step }
            }
            _ => match scalar(entry)? {
                at if at.rank() == 0 => Index::At(at),
                list => {
                    lists.push((indices.len(), list));
                    Index::ALL
                }
            },
        });
    }
    // One list of positions, among plain ranges, gathers.
    let only_ranges = indices.iter().all(|index| matches!(index, Index::Range { .. } | Index::Ellipsis));
    match &lists[..] {
        [] => Ok(x.index(&indices)?.into()),
        [(at, list)] if only_ranges && list.dtype != DType::Bool => {
            let from_end = indices[..*at].iter().any(|index| matches!(index, Index::Ellipsis));
            let axis = x.axis(*at as i64 - if from_end { indices.len() as i64 } else { 0 })?;
            Ok(take(&x.index(&indices)?, list, axis)?.into())
        }
        _ => Err(err!(Unsupported, "only basic indexing, or one list of positions among ranges, is supported")),
    }
}

fn strided_slice(op: &Operation<'_>) -> Result<Outputs> {
    let x = op.tensor(0, "input_")?;
    let begin = op.shape(1, "begin")?;
    let end = op.shape(2, "end")?;
    let count = begin.as_shape()?.len();
    let steps = op.ints(3, "strides")?.unwrap_or_default();
    let index = |at: usize| {
        let has = |mask| Ok(op.int(BY_NAME, mask, 0)? >> at & 1 == 1);
        let entry = |list: &Symbol| list.gather(&x.builder().int(at as i64)?, 0);
        let start = (!has("begin_mask")?).then(|| entry(&begin)).transpose()?;
        let stop = (!has("end_mask")?).then(|| entry(&end)).transpose()?;
        Ok(match [has("ellipsis_mask")?, has("new_axis_mask")?, has("shrink_axis_mask")?] {
            [true, ..] => Index::Ellipsis,
            [_, true, _] => Index::NewAxis,
            [.., true] => Index::At(entry(&begin)?),
            _ => Index::Range { start, stop, step: steps.get(at).copied().unwrap_or(1) },
        })
    };
    Ok(x.index(&(0..count).map(index).collect::<Result<Vec<_>>>()?)?.into())
}

fn pad(op: &Operation<'_>) -> Result<Outputs> {
    let x = op.input()?;
    let given = op.ints(1, "paddings pad_width")?.unwrap_or_default();
    let sizes =
        given.iter().cycle().take(2 * x.rank()).map(|&size| usize::try_from(size).ok()).collect::<Option<Vec<_>>>();
    let sizes = sizes
        .filter(|_| [1, 2, 2 * x.rank()].contains(&given.len()))
        .ok_or_else(|| op.invalid("paddings", "two sizes for each axis"))?;
    let (margins, _) = sizes.as_chunks();
    let value = op
        .get(if op.is_keras3() { 2 } else { BY_NAME }, "constant_values")
        .map(|value| tensor(x.builder(), value, Some(x.dtype)))
        .transpose()?;
    Ok(match op.text(BY_NAME, "mode", "constant")?.as_str() {
        "constant" => value.map_or_else(|| x.pad(margins), |value| x.pad_with(margins, &value))?,
        mode @ ("reflect" | "symmetric") => x.mirror_pad(margins, MirrorPad { symmetric: mode == "symmetric" })?,
        _ => return Err(op.invalid("mode", "constant, reflect or symmetric")),
    }
    .into())
}
