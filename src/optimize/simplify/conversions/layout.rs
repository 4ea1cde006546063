//! Keeps the channels last from one convolution to the next.
//!
//! The transposition after a convolution moves down past every node that works in any order of axes, until it meets
//! the one before the next. This needs no shapes, so it also serves the part of a graph whose shapes depend on data.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use super::{Rewriter, replace};
use crate::graph::{Node, Subgraph, Value, ValueId};
use crate::ops::binary::Binary;
use crate::ops::cast::Cast;
use crate::ops::compare::Compare;
use crate::ops::movement::{Concat, Gather, Identity, Measure, Pad, Reshape, SplitV, StridedSlice, Transpose};
use crate::ops::onnx::{Interpolate, QuantizeToFit, RepeatEdges};
use crate::ops::quantize::{Dequantize, Quantize};
use crate::ops::reduce::Reduce;
use crate::ops::select::Select;
use crate::ops::unary::Unary;

/// The same elements as another value's, with axis 1 moved last.
#[derive(Clone, Copy)]
struct Twin {
    id: ValueId,
    rank: usize,
    /// Whether it is the twin that is computed, and the other value that is transposed from it.
    is_source: bool,
}

#[derive(Default)]
struct Twins(HashMap<ValueId, Twin>);

/// What an input that is not data holds.
#[derive(Clone, Copy)]
enum Setting {
    /// This many entries for each axis.
    PerAxis(usize),
    Axes,
    /// Something that no order changes.
    Other,
}

pub(super) fn keep_channels_last(graph: &mut Subgraph) {
    let mut twins = Twins::default();
    Rewriter::run(graph, &mut |rewriter, node| {
        match node.op_as::<Measure>() {
            Some(&measure) => twins.measure(rewriter, node, measure),
            None if node.op_as::<Transpose>().is_some() => twins.transpose(rewriter, node),
            None => twins.turn(rewriter, node),
        };
    });
}

/// The order that moves axis 1 last.
fn to_last(rank: usize) -> Vec<i64> {
    [0].into_iter().chain(2..rank as i64).chain([1]).collect()
}

/// The inverse of [`to_last`], which is also where that puts each axis.
fn to_first(rank: usize) -> Vec<i64> {
    [0, rank as i64 - 1].into_iter().chain(1..rank as i64 - 1).collect()
}

fn turned_axis(axis: i64, rank: usize) -> Option<i64> {
    to_first(rank).get(usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok()?).copied()
}

/// The inputs after the first, if the operator can turn and those are not data too.
fn settings_of(node: &Node) -> Option<&'static [Setting]> {
    use Setting::*;
    let op = &*node.op as &dyn Any;
    let is_pointwise = op.is::<Unary>() || op.is::<Binary>() || op.is::<Compare>() || op.is::<Identity>();
    let converts = op.is::<Cast>() || op.is::<Quantize>() || op.is::<Dequantize>() || op.is::<QuantizeToFit>();
    let selects = node.op_as::<Select>().is_some_and(|select| !select.by_rows);
    Some(match () {
        () if is_pointwise || converts || selects || op.is::<Concat>() => &[],
        () if node.op_as() == Some(&StridedSlice::default()) => &[PerAxis(1); 3],
        () if op.is::<Pad>() || op.is::<RepeatEdges>() => &[PerAxis(2), Other],
        () if op.is::<Interpolate>() => &[PerAxis(4)],
        () if node.op_as::<Reduce>().is_some_and(|reduce| reduce.keep_dims) => &[Axes],
        () if op.is::<SplitV>() => &[Other, Axes],
        () => return None,
    })
}

impl Twins {
    /// The twin that a value is transposed from.
    fn source(&self, id: ValueId) -> Option<Twin> {
        self.0.get(&id).copied().filter(|twin| twin.is_source)
    }

    fn measure(&self, rewriter: &mut Rewriter<'_>, node: &mut Node, measure: Measure) -> Option<()> {
        let twin = self.source(node.input(0)?)?;
        if measure != Measure::Shape {
            node.inputs[0] = Some(twin.id);
            return Some(());
        }
        let order = rewriter.add_ints(&to_first(twin.rank))?;
        let sizes = rewriter.add_like(node.outputs[0]);
        rewriter.emit(node.op.clone(), &[twin.id], sizes);
        replace(node, Arc::new(Gather { axis: 0, batch_dims: 0 }), &[sizes, order]);
        Some(())
    }

    fn transpose(&mut self, rewriter: &mut Rewriter<'_>, node: &mut Node) -> Option<()> {
        let input = node.input(0).filter(|&id| has_one_scale(&rewriter.graph[id]))?;
        let output = node.outputs[0];
        let order = rewriter.ints(node.input(1)?).filter(|order| order.len() > 2)?;
        let rank = order.len();
        match self.0.get(&input).copied().filter(|twin| twin.rank == rank) {
            Some(twin) if order == to_last(rank) => rewriter.skip(node, twin.id),
            Some(twin) if twin.is_source => {
                let order = order.iter().map(|&axis| turned_axis(axis, rank)).collect::<Option<Vec<_>>>()?;
                let order = rewriter.add_ints(&order)?;
                replace(node, Arc::new(Transpose), &[twin.id, order]);
            }
            _ => {
                // With three axes, the two orders are the same.
                if order == to_first(rank) {
                    self.0.insert(output, Twin { id: input, rank, is_source: true });
                }
                if order == to_last(rank) {
                    self.0.insert(input, Twin { id: output, rank, is_source: false });
                }
            }
        }
        Some(())
    }

    /// Computes a node on the twins of its inputs, if one of them is there already.
    fn turn(&mut self, rewriter: &mut Rewriter<'_>, node: &mut Node) -> Option<()> {
        let settings = settings_of(node)?;
        let data_count = if settings.is_empty() { node.inputs.len() } else { 1 };
        let rank = node.present_inputs().take(data_count).find_map(|id| self.source(id))?.rank;
        let values = || node.present_inputs().chain(node.outputs.iter().copied());
        values().all(|id| has_one_scale(&rewriter.graph[id])).then_some(())?;

        let mut turned = node.clone();
        if let Some(&Concat { axis }) = node.op_as() {
            turned.op = Arc::new(Concat { axis: turned_axis(axis, rank)? });
        }
        for (position, input) in turned.inputs.iter_mut().enumerate() {
            *input = Some(match position.checked_sub(data_count) {
                None => self.turned_data(rewriter, node, (*input)?, rank)?,
                Some(index) => turned_setting(rewriter, (*input)?, *settings.get(index)?, rank)?,
            });
        }
        let order = rewriter.add_ints(&to_first(rank))?;
        // The others are a scale and a zero point.
        let turned_count = if node.op_as::<QuantizeToFit>().is_some() { 1 } else { node.outputs.len() };
        turned.outputs[..turned_count].iter_mut().for_each(|id| *id = rewriter.add_like(*id));
        let pairs = Vec::from_iter(node.outputs.iter().copied().zip(turned.outputs[..turned_count].iter().copied()));
        rewriter.push(turned);
        for &(output, id) in &pairs {
            self.0.insert(output, Twin { id, rank, is_source: true });
        }
        pairs[1..].iter().for_each(|&(output, id)| _ = rewriter.emit(Arc::new(Transpose), &[id, order], output));
        node.outputs.truncate(1);
        replace(node, Arc::new(Transpose), &[pairs[0].1, order]);
        Some(())
    }

    /// An operand with its channels last, if its rank is known to be no more than `rank`.
    fn turned_data(&self, rewriter: &mut Rewriter<'_>, node: &Node, id: ValueId, rank: usize) -> Option<ValueId> {
        if let Some(twin) = self.0.get(&id).filter(|twin| twin.rank == rank) {
            return Some(twin.id);
        }
        let mut whole = id;
        match rewriter.graph[id].tensor() {
            Some(constant) if constant.ty.shape.rank() > rank => return None,
            Some(constant) if constant.ty.shape.elements() == 1 && node.op_as::<Concat>().is_none() => return Some(id),
            Some(constant) => {
                let sizes = Vec::from_iter(constant.ty.shape.padded_to(rank).iter().map(|&size| size as i64));
                let sizes = rewriter.add_ints(&sizes)?;
                whole = rewriter.apply(Arc::new(Reshape), &[id, sizes]);
            }
            None if is_scalar(rewriter, id, MOST_STEPS) => return Some(id),
            // The parts of a concatenation have one rank.
            None => _ = node.op_as::<Concat>()?,
        }
        let order = rewriter.add_ints(&to_last(rank))?;
        Some(rewriter.apply(Arc::new(Transpose), &[whole, order]))
    }
}

/// How many nodes [`is_scalar`] looks back through.
const MOST_STEPS: usize = 3;

/// Whether a value is a scalar constant, a count of elements, a fitted scale or zero point, or arithmetic on those.
fn is_scalar(rewriter: &Rewriter<'_>, id: ValueId, steps: usize) -> bool {
    let Some(node) = rewriter.producer(id) else {
        return rewriter.graph[id].tensor().is_some_and(|constant| constant.ty.shape.rank() == 0);
    };
    let is_arithmetic = node.op_as::<Binary>().is_some() || node.op_as::<Cast>().is_some();
    let is_fitted = node.op_as::<QuantizeToFit>().is_some() && node.outputs[0] != id;
    let is_count = node.op_as() == Some(&Measure::Size);
    is_count
        || is_fitted
        || (is_arithmetic && steps > 0 && node.present_inputs().all(|id| is_scalar(rewriter, id, steps - 1)))
}

fn has_one_scale(value: &Value) -> bool {
    value.quantization.as_ref().is_none_or(|quantization| quantization.uniform().is_some())
}

fn turned_setting(rewriter: &mut Rewriter<'_>, id: ValueId, setting: Setting, rank: usize) -> Option<ValueId> {
    match setting {
        Setting::Other => Some(id),
        Setting::Axes => {
            let axes =
                rewriter.ints(id)?.into_iter().map(|axis| turned_axis(axis, rank)).collect::<Option<Vec<_>>>()?;
            rewriter.add_ints(&axes)
        }
        Setting::PerAxis(width) => {
            let entries = |axis: i64| axis * width as i64..(axis + 1) * width as i64;
            let order = rewriter.add_ints(&Vec::from_iter(to_last(rank).into_iter().flat_map(entries)))?;
            Some(rewriter.apply(Arc::new(Gather { axis: 0, batch_dims: 0 }), &[id, order]))
        }
    }
}
