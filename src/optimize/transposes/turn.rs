//! Which operators work in any order of dimensions, and how their axes and margins follow a new one.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::shuffle::{Shuffle, integers, inverse, is_movable, permuted};
use crate::graph::{Node, Subgraph, Value, ValueId};
use crate::ops::binary::{AddN, Binary};
use crate::ops::cast::Cast;
use crate::ops::compare::Compare;
use crate::ops::movement::{Concat, MirrorPad, Pad, Slice, Split, SplitV, StridedSlice};
use crate::ops::quantize::{Dequantize, Quantize};
use crate::ops::reduce::Reduce;
use crate::ops::select::Select;
use crate::ops::unary::Unary;

/// What an input that is not data holds.
#[derive(Clone, Copy)]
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

pub(super) fn role(node: &Node, graph: &Subgraph) -> Option<Role> {
    use Setting::*;
    let op = &*node.op as &dyn Any;
    let is_pointwise = op.is::<Unary>() || op.is::<Binary>() || op.is::<AddN>() || op.is::<Compare>();
    let converts = op.is::<Cast>() || op.is::<Quantize>() || op.is::<Dequantize>();
    let selects = node.op_as::<Select>().is_some_and(|select| !select.by_rows);
    let only_strides = |slice: &StridedSlice| slice.ellipsis_mask | slice.new_axis_mask | slice.shrink_axis_mask == 0;
    let settings: &[Setting] = match () {
        () if is_pointwise || converts || selects || op.is::<Concat>() => &[],
        () if op.is::<Slice>() => &[PerAxis; 2],
        () if node.op_as().is_some_and(only_strides) => &[PerAxis; 3],
        () if op.is::<Pad>() || op.is::<MirrorPad>() => &[PerAxis, Other],
        () if op.is::<Split>() || op.is::<Reduce>() => &[Axes],
        () if op.is::<SplitV>() => &[Other, Axes],
        () => return None,
    };
    let data = if settings.is_empty() { node.inputs.len() } else { 1 };
    let mut values = node.inputs.get(..data)?.iter().copied().chain(node.outputs.iter().copied().map(Some));
    values.all(|id| id.is_some_and(|id| is_movable(&graph[id]))).then_some(())?;
    let shape = graph[if settings.is_empty() { *node.outputs.first()? } else { node.input(0)? }].shape.as_ref()?;
    let mut kept =
        node.op_as::<Reduce>().filter(|reduce| !reduce.keep_dims).map(|_| (0..shape.rank()).collect::<Vec<_>>());
    for (index, setting) in (1..).zip(settings).filter(|(_, setting)| !matches!(setting, Other)) {
        let values = constant(node, index, graph)?;
        match setting {
            PerAxis => (!values.is_empty() && values.len().is_multiple_of(shape.rank())).then_some(())?,
            _ => kept
                .iter_mut()
                .for_each(|kept| kept.retain(|&at| values.iter().all(|&axis| shape.axis(axis).ok() != Some(at)))),
        }
    }
    (shape.rank() > 1).then_some(Role { rank: shape.rank(), data, settings, kept })
}

fn constant(node: &Node, index: usize, graph: &Subgraph) -> Option<Vec<i64>> {
    graph[node.input(index)?].tensor()?.view().to_short_list().ok()
}

/// Gives each node that has one the order of its region, with transpositions at the region's edges.
pub(super) fn turn(graph: &mut Subgraph, orders: &[Option<(usize, Vec<usize>)>]) {
    // What stands for a value within a region.
    let mut turned: BTreeMap<(usize, ValueId), ValueId> = BTreeMap::new();
    for (node, order) in std::mem::take(&mut graph.nodes).into_iter().zip(orders) {
        let found = order.as_ref().and_then(|(region, order)| Some((region, order, role(&node, graph)?)));
        let found = found.and_then(|found| Some((with_settings(&node, &found.2, found.1, graph)?, found)));
        let Some((mut node, (&region, order, role))) = found else {
            graph.nodes.push(node);
            continue;
        };
        let origin = node.origin.clone();
        let twin = |graph: &mut Subgraph, id: ValueId| {
            let shape = graph[id].shape.clone().unwrap_or_default().padded_to(role.rank);
            let value =
                Value { shape: Some(permuted(&shape, order)), declared: None, constant: None, ..graph[id].clone() };
            (graph.add_value(value), shape)
        };
        for id in node.inputs[..role.data].iter_mut().flatten() {
            *id = *turned.entry((region, *id)).or_insert_with(|| {
                let (inner, shape) = twin(graph, *id);
                let shuffle = Shuffle::transposing(&shape, order);
                graph[inner].constant = graph[*id].constant.clone().filter(|_| !shuffle.moves());
                if graph[inner].constant.is_none() {
                    let node = shuffle.into_node(graph, *id, inner, &origin);
                    graph.nodes.push(node);
                }
                inner
            });
        }
        let mut followers = Vec::new();
        for id in node.outputs.iter_mut().filter(|_| role.kept.is_none()) {
            let (inner, shape) = twin(graph, *id);
            let back = Shuffle::transposing(&permuted(&shape, order), &inverse(order));
            followers.push(back.into_node(graph, inner, *id, &origin));
            turned.insert((region, std::mem::replace(id, inner)), inner);
        }
        graph.nodes.push(node);
        graph.nodes.extend(followers);
    }
}

/// The node with its attributes and settings in the new order.
fn with_settings(node: &Node, role: &Role, order: &[usize], graph: &mut Subgraph) -> Option<Node> {
    let (mut node, places) = (node.clone(), inverse(order));
    let moved = |axis: i64| places[axis.rem_euclid(role.rank as i64) as usize] as i64;
    for (index, setting) in (1..).zip(role.settings) {
        let values: Vec<i64> = match (setting, constant(&node, index, graph)) {
            (Setting::Other, _) => continue,
            (Setting::Axes, axes) => axes?.into_iter().map(moved).collect(),
            (Setting::PerAxis, values) => {
                let width = values.as_ref()?.len() / role.rank;
                order
                    .iter()
                    .flat_map(|axis| &values.as_deref().unwrap_or_default()[axis * width..][..width])
                    .copied()
                    .collect()
            }
        };
        node.inputs[index] = Some(integers(graph, &values)?);
    }
    if let Some(&Concat { axis }) = node.op_as() {
        node.op = Arc::new(Concat { axis: moved(axis) });
    } else if let Some(&slice) = node.op_as::<StridedSlice>() {
        let mask = |mask: u32| order.iter().rfold(0, |bits, axis| bits << 1 | mask >> axis & 1);
        node.op =
            Arc::new(StridedSlice { begin_mask: mask(slice.begin_mask), end_mask: mask(slice.end_mask), ..slice });
    }
    Some(node)
}
