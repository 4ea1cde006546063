//! Frees an axis that a converter has fixed, so that a graph made for a padded length takes any shorter one.
//!
//! The graph is inferred twice, node by node: at the full length, and at a probe that is one shorter. Constants that
//! state the length are changed to follow it. Every tensor of the result is then the leading part of what it was, and
//! where that cannot be shown the graph stays as it is.

use std::any::Any;
use std::sync::Arc;

use super::findings::ints_of;
use super::fold::{fold_constants, infer_shapes};
use super::{inline_calls, prune};
use crate::graph::{Inferred, Node, Operands, Operator, Origin, Setup, Subgraph, Value, ValueId};
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::compare::Compare;
use crate::ops::matmul::MatMul;
use crate::ops::movement::{BroadcastTo, DynamicUpdateSlice, Gather, Measure, Reshape, Slice};
use crate::ops::select::Select;
use crate::tensor::{DType, Shape, Tensor};

/// A shorter length could not be told from a dimension of one.
const LEAST_LENGTH: usize = 3;

/// In a list of sizes: whatever is left.
const THE_REST: i64 = -1;

/// One dimension of one value.
#[derive(Clone, Copy)]
pub(crate) struct Axis {
    pub value: ValueId,
    pub axis: usize,
}

/// One of a model's subgraphs, with its calls inlined and its constants folded, as [`loosen`] wants it.
pub(crate) fn flattened(subgraphs: &[Subgraph], index: usize, setup: &Setup) -> Subgraph {
    let mut graph = subgraphs[index].clone();
    inline_calls(&mut graph, subgraphs, &[]);
    prune::drop_unread_nodes(&mut graph);
    // Widened here, `float16` weights would be copied whole. Sizes and axes are integers.
    let (of_integers, _): (Vec<Node>, Vec<Node>) =
        graph.nodes.iter().cloned().partition(|node| node.outputs.iter().all(|&id| !graph[id].dtype.is_float()));
    let mut nodes = std::mem::replace(&mut graph.nodes, of_integers);
    fold_constants(&mut graph, setup);
    nodes.retain(|node| node.outputs.is_empty() || node.outputs.iter().any(|&id| graph[id].constant.is_none()));
    Subgraph { nodes, ..graph }
}

/// Lets these axes of the inputs, which are declared equally long, be shorter. Says whether it could.
pub(crate) fn loosen(graph: &mut Subgraph, axes: &[Axis], setup: &Setup) -> bool {
    let Some(loose) = loosened(graph, axes, setup) else { return false };
    *graph = loose;
    true
}

fn loosened(source: &Subgraph, axes: &[Axis], setup: &Setup) -> Option<Subgraph> {
    let declared = |id: &ValueId| Some(source[*id].declared.as_ref()?.sizes.clone());
    let full_shapes: Vec<Shape> = source.inputs.iter().map(declared).collect::<Option<_>>()?;
    let length = *declared(&axes.first()?.value)?.get(axes[0].axis).filter(|&&length| length >= LEAST_LENGTH)?;
    let (full, _) = infer_shapes(source, &full_shapes, setup).ok()?;
    let mut probe = full.clone();
    for &Axis { value, axis } in axes {
        *probe[value].shape.as_mut()?.get_mut(axis).filter(|size| **size == length)? -= 1;
    }
    let probe_shapes: Vec<Shape> = source.inputs.iter().map(|&id| probe[id].shape.clone()).collect::<Option<_>>()?;

    let graph = Subgraph { nodes: Vec::new(), values: source.values.clone(), ..full.clone() };
    let mut loosener = Loosener { graph, full, probe, length };
    for node in &source.nodes {
        if loosener.add(node.clone()).is_none() {
            log::debug!("{} keeps the graph at a length of {length}", node.origin);
            return None;
        }
    }
    // Arithmetic on shapes was folded at the full length, so what it gives at another is checked here.
    let (inferred, _) = infer_shapes(&loosener.graph, &probe_shapes, setup).ok()?;
    let is_as_foreseen = |id: &ValueId| inferred[*id].shape == loosener.probe[*id].shape;
    source.nodes.iter().flat_map(|node| &node.outputs).all(is_as_foreseen).then_some(loosener.graph)
}

struct Loosener {
    /// The result so far.
    graph: Subgraph,
    /// Its values at the full length, and at the probe. These have no nodes.
    full: Subgraph,
    probe: Subgraph,
    length: usize,
}

impl Loosener {
    fn add(&mut self, mut node: Node) -> Option<()> {
        let is_folded = !node.outputs.is_empty() && node.outputs.iter().all(|&id| self.full[id].constant.is_some());
        if !is_folded && node.present_inputs().any(|id| self.varies(id)) {
            self.follow_length(&mut node)?;
            let Inferred::Shapes(shapes) = Operands::of_node(&node, &self.probe)?.infer(&*node.op).ok()? else {
                return None;
            };
            for (&id, shape) in node.outputs.iter().zip(shapes) {
                self.is_in_proportion(self.full[id].shape.as_ref()?, &shape).then_some(())?;
                self.probe[id].shape = Some(shape);
            }
            let passes_length_on = node.outputs.iter().any(|&id| self.varies(id));
            (passes_length_on || self.may_drop_length(&node)).then_some(())?;
        }
        self.graph.nodes.push(node);
        Some(())
    }

    fn varies(&self, id: ValueId) -> bool {
        self.full[id].shape != self.probe[id].shape
    }

    fn varying_axes(&self, id: ValueId) -> Vec<usize> {
        let Some((full, probe)) = self.full[id].shape.as_ref().zip(self.probe[id].shape.as_ref()) else {
            return vec![];
        };
        (0..full.rank()).filter(|&axis| full[axis] != probe[axis]).collect()
    }

    /// Whether each dimension is fixed, or a multiple of the length.
    fn is_in_proportion(&self, full: &Shape, probe: &Shape) -> bool {
        let follows = |(&full, &probe): (&usize, &usize)| {
            full == probe || (full.is_multiple_of(self.length) && probe == full - full / self.length)
        };
        full.rank() == probe.rank() && full.iter().zip(probe.iter()).all(follows)
    }

    /// Whether the rest of a padded axis has no part in a node's result, in a graph that was made to be padded.
    fn may_drop_length(&self, node: &Node) -> bool {
        let op = &*node.op as &dyn Any;
        // The padding is written to a cache, past what is filled. It is hidden from the product of attention.
        if op.is::<DynamicUpdateSlice>() || op.is::<MatMul>() {
            return true;
        }
        // The first position, which says where in a cache to write.
        let corner = node.input(1).and_then(|corner| ints_of(&self.full[corner])).filter(|_| op.is::<Slice>());
        corner
            .zip(node.input(0))
            .is_some_and(|(corner, data)| self.varying_axes(data).iter().all(|&axis| corner[axis] == 0))
    }

    /// Changes what states the length among the node's inputs.
    fn follow_length(&mut self, node: &mut Node) -> Option<()> {
        let op = &*node.op as &dyn Any;
        if op.is::<Reshape>() {
            self.follow_in_reshape(node)
        } else if op.is::<Slice>() {
            self.follow_in_slice(node)
        } else if op.is::<BroadcastTo>() {
            self.follow_in_broadcast(node)
        } else if op.is::<Binary>() || op.is::<Compare>() || op.is::<Select>() {
            self.crop_operands(node)
        } else {
            Some(())
        }
    }

    fn follow_in_reshape(&mut self, node: &mut Node) -> Option<()> {
        const SIZES: usize = 1;
        let data = node.input(0)?;
        let input = self.full[data].shape.clone()?;
        let output = self.full[*node.outputs.first()?].shape.clone()?;
        for axis in self.varying_axes(data) {
            let target = self.reshaped_axis(&input, axis, &output)?;
            let sizes = node.input(SIZES)?;
            let mut listed = ints_of(&self.full[sizes])?;
            if listed[target] == THE_REST {
                continue;
            }
            let is_plain = self.graph[sizes].constant.is_some() && !listed.contains(&THE_REST);
            node.inputs[SIZES] = Some(if is_plain {
                listed[target] = THE_REST;
                self.add_list(&listed, DType::I64)?
            } else {
                let factor =
                    Some(output[target] / input[axis]).filter(|_| output[target].is_multiple_of(input[axis]))?;
                self.following(sizes, target, factor, Axis { value: data, axis }, &node.origin)?
            });
        }
        Some(())
    }

    /// The one dimension of a reshape's output that has the length's share of an axis of its input.
    fn reshaped_axis(&self, input: &Shape, axis: usize, output: &Shape) -> Option<usize> {
        // A dimension covers the strides from its own up to that of the dimension before it.
        let low = input.strides()[axis];
        let high = low * input[axis];
        let strides = output.strides();
        let holds_length = |&candidate: &usize| {
            let from = strides[candidate].max(low);
            let to = (strides[candidate] * output[candidate]).min(high);
            from < to && to.is_multiple_of(from * self.length)
        };
        let candidates: Vec<usize> = (0..output.rank()).filter(holds_length).collect();
        if let [only] = candidates[..] { Some(only) } else { None }
    }

    fn follow_in_slice(&mut self, node: &mut Node) -> Option<()> {
        const SIZES: usize = 2;
        let data = node.input(0)?;
        let sizes = node.input(SIZES)?;
        let input = self.full[data].shape.clone()?;
        let mut listed = ints_of(&self.full[sizes])?;
        let mut whole = self.varying_axes(data);
        whole.retain(|&axis| listed[axis] == input[axis] as i64);
        if self.graph[sizes].constant.is_some() {
            whole.iter().for_each(|&axis| listed[axis] = THE_REST);
            node.inputs[SIZES] = Some(self.add_list(&listed, self.graph[sizes].dtype)?);
            return Some(());
        }
        for axis in whole {
            node.inputs[SIZES] =
                Some(self.following(node.input(SIZES)?, axis, 1, Axis { value: data, axis }, &node.origin)?);
        }
        Some(())
    }

    fn follow_in_broadcast(&mut self, node: &mut Node) -> Option<()> {
        const SIZES: usize = 1;
        let data = node.input(0)?;
        let added = self.rank(*node.outputs.first()?)? - self.rank(data)?;
        for axis in self.varying_axes(data) {
            let sizes =
                self.following(node.input(SIZES)?, added + axis, 1, Axis { value: data, axis }, &node.origin)?;
            node.inputs[SIZES] = Some(sizes);
        }
        Some(())
    }

    /// Cuts each operand that has the full length, such as a table of positions, to the length of one that follows it.
    fn crop_operands(&mut self, node: &mut Node) -> Option<()> {
        let operands: Vec<ValueId> = node.present_inputs().collect();
        for value in operands {
            for axis in self.varying_axes(value) {
                let from_end = self.rank(value)? - axis;
                for other in node.inputs.iter_mut().flatten() {
                    let Some(own) = self.rank(*other)?.checked_sub(from_end) else { continue };
                    let size = |graph: &Subgraph, id: ValueId, axis: usize| Some(graph[id].shape.as_ref()?[axis]);
                    if [size(&self.probe, *other, own), size(&self.full, value, axis)] == [Some(self.length); 2] {
                        *other = self.cropped(Axis { value: *other, axis: own }, Axis { value, axis }, &node.origin)?;
                    }
                }
            }
        }
        Some(())
    }

    fn cropped(&mut self, whole: Axis, like: Axis, origin: &Arc<Origin>) -> Option<ValueId> {
        let rank = self.rank(whole.value)?;
        let mut sizes = vec![THE_REST; rank];
        sizes[whole.axis] = self.length as i64;
        let sizes = self.add_list(&sizes, DType::I32)?;
        let sizes = self.following(sizes, whole.axis, 1, like, origin)?;
        let corner = self.add_list(&vec![0; rank], DType::I32)?;
        let blank = Value { constant: None, shape: None, declared: None, ..self.graph[whole.value].clone() };
        let mut shape = self.probe[whole.value].shape.clone()?;
        shape[whole.axis] -= 1;
        let full = Value { shape: self.full[whole.value].shape.clone(), ..blank.clone() };
        let probe = Value { shape: Some(shape), ..blank.clone() };
        self.full.add_value(full);
        self.probe.add_value(probe);
        Some(self.graph.add_node(Slice, &[whole.value, corner, sizes], blank, origin))
    }

    /// A list like `sizes`, whose entry at `position` changes by `factor` times as much as the size of `like` does.
    fn following(
        &mut self,
        sizes: ValueId,
        position: usize,
        factor: usize,
        like: Axis,
        origin: &Arc<Origin>,
    ) -> Option<ValueId> {
        let dtype = self.graph[sizes].dtype;
        let at_full = ints_of(&self.full[sizes])?;
        let size_in = |graph: &Subgraph| Some(graph[like.value].shape.as_ref()?[like.axis] as i64);
        let full_size = size_in(&self.full)?;
        let mut at_probe = ints_of(&self.probe[sizes])?;
        *at_probe.get_mut(position)? += factor as i64 * (size_in(&self.probe)? - full_size);
        let mut weights = vec![0; at_full.len()];
        weights[position] = factor as i64;

        let axis = self.add_list(&[like.axis as i64], dtype)?;
        let full_size = self.add_list(&[full_size], dtype)?;
        let weights = self.add_list(&weights, dtype)?;
        let shape = self.add_arithmetic(Measure::Shape, &[like.value], dtype, origin);
        let size = self.add_arithmetic(Gather { axis: 0, batch_dims: 0 }, &[shape, axis], dtype, origin);
        let change = self.add_arithmetic(Binary::new(BinaryFunction::Sub), &[size, full_size], dtype, origin);
        let changes = self.add_arithmetic(Binary::new(BinaryFunction::Mul), &[change, weights], dtype, origin);
        let result = self.add_arithmetic(Binary::new(BinaryFunction::Add), &[sizes, changes], dtype, origin);
        self.full[result] = list(&at_full, dtype)?;
        self.probe[result] = list(&at_probe, dtype)?;
        Some(result)
    }

    fn add_arithmetic(&mut self, op: impl Operator, inputs: &[ValueId], dtype: DType, origin: &Arc<Origin>) -> ValueId {
        self.full.add_value(Value::new("", dtype));
        self.probe.add_value(Value::new("", dtype));
        self.graph.add_node(op, inputs, Value::new("", dtype), origin)
    }

    fn add_list(&mut self, values: &[i64], dtype: DType) -> Option<ValueId> {
        let value = list(values, dtype)?;
        self.full.add_value(value.clone());
        self.probe.add_value(value.clone());
        Some(self.graph.add_value(value))
    }

    fn rank(&self, id: ValueId) -> Option<usize> {
        Some(self.full[id].shape.as_ref()?.rank())
    }
}

fn list(values: &[i64], dtype: DType) -> Option<Value> {
    let tensor = match dtype {
        DType::I64 => Tensor::from_slice([values.len()], values),
        _ => Tensor::from_slice([values.len()], &values.iter().map(|&value| value as i32).collect::<Vec<_>>()),
    };
    Some(Value::from_tensor("", tensor.ok()?))
}
