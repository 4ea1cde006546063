//! Estimates the memory that a plan has yet to take, so that its packed weights and its arena can share huge pages.

use std::any::{Any, TypeId};

use crate::graph::{LARGEST_SHARED_ARENA, Node, Subgraph, Value};
use crate::ops::conv::{Conv, ConvBlock, TransposeConv};
use crate::ops::fully_connected::FullyConnected;
use crate::ops::matmul::MatMul;
use crate::ops::recurrent::Recurrent;
use crate::tensor::DType;

pub(super) struct Forecast {
    nodes: Vec<Needs>,
    /// The packed weights of the nodes that are not prepared yet.
    packed_later: usize,
    /// What the busiest node needs, as far as its scratch is known.
    arena: usize,
}

/// About how many bytes one node needs.
#[derive(Clone, Copy, Default)]
struct Needs {
    /// For the weights that it is the first to read.
    packed: usize,
    /// For its inputs and outputs.
    arena: usize,
}

impl Forecast {
    pub fn new(graph: &Subgraph) -> Self {
        // Inputs have bytes of their own, and weights are packed once.
        let mut has_room = vec![false; graph.values.len()];
        graph.inputs.iter().for_each(|id| has_room[id.0] = true);
        // A node may read a value twice, as its data and as its residual.
        let mut last_user = vec![usize::MAX; graph.values.len()];
        let mut forecast = Self { nodes: vec![Needs::default(); graph.nodes.len()], packed_later: 0, arena: 0 };
        for (index, (node, needs)) in graph.nodes.iter().zip(&mut forecast.nodes).enumerate() {
            let packs_weights = packs_weights(node);
            for id in node.inputs.iter().flatten().chain(&node.outputs) {
                let Value { shape: Some(shape), constant, dtype, .. } = &graph[*id] else { continue };
                let is_repeated = std::mem::replace(&mut last_user[id.0], index) == index;
                match constant {
                    _ if has_room[id.0] || is_repeated => {}
                    None => needs.arena = needs.arena.saturating_add(shape.elements().saturating_mul(dtype.size())),
                    Some(weights) if packs_weights && shape.rank() >= 2 => {
                        let widening = if *dtype == DType::F16 { 2 } else { 1 };
                        needs.packed = needs.packed.saturating_add(weights.len().saturating_mul(widening));
                        has_room[id.0] = true;
                    }
                    Some(_) => {}
                }
            }
            forecast.packed_later = forecast.packed_later.saturating_add(needs.packed);
            forecast.arena = forecast.arena.max(needs.arena);
        }
        forecast
    }

    pub fn remaining_bytes(&self) -> usize {
        self.packed_later.saturating_add(if self.arena <= LARGEST_SHARED_ARENA { self.arena } else { 0 })
    }

    /// Says that the node with this number has been prepared.
    pub fn pass(&mut self, index: usize, scratch_bytes: usize) {
        let needs = self.nodes[index];
        self.packed_later = self.packed_later.saturating_sub(needs.packed);
        self.arena = self.arena.max(needs.arena.saturating_add(scratch_bytes));
    }
}

fn packs_weights(node: &Node) -> bool {
    let layers = [
        TypeId::of::<Conv>(),
        TypeId::of::<ConvBlock>(),
        TypeId::of::<FullyConnected>(),
        TypeId::of::<MatMul>(),
        TypeId::of::<Recurrent>(),
        TypeId::of::<TransposeConv>(),
    ];
    layers.contains(&(&*node.op as &dyn Any).type_id())
}
