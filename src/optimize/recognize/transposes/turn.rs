//! Which operators work in any order of dimensions, and how their axes and margins follow a new one.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::draft::{Draft, Route};
use super::shuffle::{inverse, is_movable, permuted};
use crate::graph::{Node, Origin, Subgraph, Value, ValueId};
use crate::ops::binary::{AddN, Binary};
use crate::ops::cast::Cast;
use crate::ops::compare::Compare;
use crate::ops::movement::{Concat, MirrorPad, Pad, Slice, Split, SplitV, StridedSlice};
use crate::ops::quantize::{Dequantize, Quantize};
use crate::ops::reduce::Reduce;
use crate::ops::select::Select;
use crate::ops::unary::Unary;
use crate::optimize::findings::{Findings, ints_of, list_of};

/// What an input that is not data holds.
#[derive(Clone, Copy, PartialEq)]
enum Setting {
    /// The same number of entries for each dimension.
    PerAxis,
    Axes,
    /// Something that no order changes.
    Other,
}

/// A node that can turn.
pub(super) struct Role {
    pub rank: usize,
    /// How many of its first inputs are data.
    pub data: usize,
    settings: &'static [Setting],
    /// The axes that remain, if it drops others. Its output then does not turn.
    pub kept: Option<Vec<usize>>,
}

/// What is to become of one node.
#[derive(Clone)]
pub(super) struct Turn {
    /// The first node of its region.
    pub region: usize,
    /// The region's new order of dimensions.
    pub order: Vec<usize>,
}

/// The inputs after the data, if the operator can turn.
fn settings_of(node: &Node) -> Option<&'static [Setting]> {
    use Setting::*;
    let op = &*node.op as &dyn Any;
    let is_pointwise = op.is::<Unary>() || op.is::<Binary>() || op.is::<AddN>() || op.is::<Compare>();
    let converts = op.is::<Cast>() || op.is::<Quantize>() || op.is::<Dequantize>();
    let selects = node.op_as::<Select>().is_some_and(|select| !select.by_rows);
    let keeps_rank = |slice: &StridedSlice| slice.ellipsis_mask | slice.new_axis_mask | slice.shrink_axis_mask == 0;
    Some(match () {
        () if is_pointwise || converts || selects || op.is::<Concat>() => &[],
        () if op.is::<Slice>() => &[PerAxis; 2],
        () if node.op_as().is_some_and(keeps_rank) => &[PerAxis; 3],
        () if op.is::<Pad>() || op.is::<MirrorPad>() => &[PerAxis, Other],
        () if op.is::<Split>() || op.is::<Reduce>() => &[Axes],
        () if op.is::<SplitV>() => &[Other, Axes],
        () => return None,
    })
}

pub(super) fn role(node: &Node, graph: &Subgraph, findings: &Findings) -> Option<Role> {
    let settings = settings_of(node)?;
    let data = if settings.is_empty() { node.inputs.len() } else { 1 };
    let mut values = node.inputs.get(..data)?.iter().copied().chain(node.outputs.iter().copied().map(Some));
    values.all(|id| id.is_some_and(|id| is_movable(&graph[id]))).then_some(())?;
    // Operands may be broadcast, so the output has the whole rank unless settings change it.
    let whole = if settings.is_empty() { *node.outputs.first()? } else { node.input(0)? };
    let rank = Some(graph[whole].shape.as_ref()?.rank()).filter(|&rank| rank > 1)?;

    let drops_axes = node.op_as::<Reduce>().is_some_and(|reduce| !reduce.keep_dims);
    let mut kept = drops_axes.then(|| (0..rank).collect::<Vec<_>>());
    for (index, &setting) in (1..).zip(settings) {
        match setting {
            Setting::PerAxis => _ = per_axis(&graph[node.input(index)?], rank)?,
            Setting::Axes => {
                let axes = findings.ints(graph, node.input(index)?)?;
                let is_named = |axis: usize| axes.iter().any(|given| given.rem_euclid(rank as i64) == axis as i64);
                kept.iter_mut().for_each(|kept| kept.retain(|&axis| !is_named(axis)));
            }
            Setting::Other => {}
        }
    }
    Some(Role { rank, data, settings, kept })
}

/// The entries of a constant that has as many for each dimension.
fn per_axis(value: &Value, rank: usize) -> Option<Vec<i64>> {
    ints_of(value).filter(|entries| !entries.is_empty() && entries.len().is_multiple_of(rank))
}

/// Gives each node that has a turn the order of its region, with transpositions at the region's edges.
pub(super) fn turn(draft: &mut Draft<'_>, turns: &[Option<Turn>]) -> Option<()> {
    // What stands for a value within a region.
    let mut turned: BTreeMap<(usize, ValueId), ValueId> = BTreeMap::new();
    for (mut node, turn) in std::mem::take(&mut draft.graph.nodes).into_iter().zip(turns) {
        let Some(Turn { region, order }) = turn else {
            draft.graph.nodes.push(node);
            continue;
        };
        let role = role(&node, &draft.graph, draft.findings)?;
        turn_settings(draft, &mut node, &role, order)?;
        for id in node.inputs[..role.data].iter_mut().flatten() {
            let inner = match turned.get(&(*region, *id)) {
                Some(&inner) => inner,
                None => enter_region(draft, *id, order, &node.origin)?,
            };
            turned.insert((*region, *id), inner);
            *id = inner;
        }
        let mut exits = Vec::new();
        for id in node.outputs.iter_mut().filter(|_| role.kept.is_none()) {
            let inner = add_twin(draft, *id, order, false)?;
            let back = Route::transposing(&draft.graph, inner, &inverse(order));
            exits.push(draft.node(back, inner, *id, &node.origin)?);
            turned.insert((*region, *id), inner);
            *id = inner;
        }
        draft.graph.nodes.push(node);
        draft.graph.nodes.extend(exits);
    }
    Some(())
}

/// Makes the value that stands for one from outside the region.
fn enter_region(draft: &mut Draft<'_>, outer: ValueId, order: &[usize], origin: &Arc<Origin>) -> Option<ValueId> {
    let route = Route::transposing(&draft.graph, outer, order);
    let shares_constant = draft.graph[outer].constant.is_some() && !route.moves();
    let inner = add_twin(draft, outer, order, shares_constant)?;
    if !shares_constant {
        let node = draft.node(route, outer, inner, origin)?;
        draft.graph.nodes.push(node);
    }
    Some(inner)
}

/// Adds a value like `id`, with its dimensions in `order`.
fn add_twin(draft: &mut Draft<'_>, id: ValueId, order: &[usize], shares_constant: bool) -> Option<ValueId> {
    let order = order.to_vec();
    let twin = move |graph: &Subgraph| {
        let shape = permuted(&graph[id].shape.as_ref()?.padded_to(order.len()), &order);
        let constant = graph[id].constant.clone().filter(|_| shares_constant);
        Some(Value { shape: Some(shape), declared: None, constant, ..graph[id].clone() })
    };
    draft.findings.add_value(&mut draft.graph, Box::new(twin))
}

/// Puts the node's attributes and settings in the new order.
fn turn_settings(draft: &mut Draft<'_>, node: &mut Node, role: &Role, order: &[usize]) -> Option<()> {
    for (index, &setting) in (1..).zip(role.settings).filter(|(_, setting)| **setting != Setting::Other) {
        let id = node.input(index)?;
        let order = order.to_vec();
        let turned = move |graph: &Subgraph| list_of(&turned_setting(setting, &graph[id], &order)?);
        node.inputs[index] = Some(draft.findings.add_value(&mut draft.graph, Box::new(turned))?);
    }
    if let Some(&Concat { axis }) = node.op_as() {
        node.op = Arc::new(Concat { axis: turned_axis(axis, order) });
    } else if let Some(&slice) = node.op_as::<StridedSlice>() {
        let mask = |mask: u32| order.iter().rfold(0, |bits, axis| bits << 1 | mask >> axis & 1);
        node.op =
            Arc::new(StridedSlice { begin_mask: mask(slice.begin_mask), end_mask: mask(slice.end_mask), ..slice });
    }
    Some(())
}

fn turned_setting(setting: Setting, value: &Value, order: &[usize]) -> Option<Vec<i64>> {
    if setting == Setting::Axes {
        return Some(ints_of(value)?.into_iter().map(|axis| turned_axis(axis, order)).collect());
    }
    let entries = per_axis(value, order.len())?;
    let width = entries.len() / order.len();
    Some(order.iter().flat_map(|axis| &entries[axis * width..][..width]).copied().collect())
}

/// Where an axis, which may count from the end, comes to be.
fn turned_axis(axis: i64, order: &[usize]) -> i64 {
    inverse(order)[axis.rem_euclid(order.len() as i64) as usize] as i64
}
