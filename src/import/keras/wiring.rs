//! How the layers of a Functional model call each other.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::tree::{Arguments, Tree};

/// One output of one call of one layer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Port {
    pub layer: usize,
    pub call: usize,
    pub output: usize,
}

/// One call of one layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CallId {
    pub layer: usize,
    pub call: usize,
}

impl Port {
    pub fn call_id(&self) -> CallId {
        CallId { layer: self.layer, call: self.call }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Wiring {
    /// The calls of each layer. An input layer has none.
    pub calls: Vec<Vec<Arguments<Port>>>,
    pub inputs: Tree<Port>,
    pub outputs: Tree<Port>,
}

/// What Keras 2 writes in place of a layer's name when a first argument is not a tensor.
pub(super) const CONSTANT: &str = "_CONSTANT_VALUE";

impl Wiring {
    /// For each layer, whether an output depends on it. The others feed only losses and metrics.
    pub fn needed_layers(&self) -> Vec<bool> {
        let mut needed = vec![false; self.calls.len()];
        let mut ports = self.outputs.leaves();
        while let Some(port) = ports.pop() {
            if !std::mem::replace(&mut needed[port.layer], true) {
                ports.extend(self.calls[port.layer].iter().flat_map(Arguments::leaves));
            }
        }
        needed
    }

    /// The calls that the outputs depend on, in the order in which Keras makes them: the farthest from an output first.
    pub fn keras_order(&self) -> Vec<CallId> {
        let mut depths: HashMap<CallId, usize> = HashMap::new();
        let mut layer_depths = vec![0; self.calls.len()];
        // Calls of equal depth keep the order in which this walk first meets them.
        let mut met = Vec::new();
        let mut deepen = |id: CallId, least: usize| {
            let depth = depths.entry(id).or_insert_with(|| {
                met.push(id);
                least
            });
            *depth = least.max(*depth);
            *depth
        };
        for id in self.sources_first().into_iter().rev() {
            // A call is no shallower than any later call of its layer.
            let depth = deepen(id, layer_depths[id.layer]);
            layer_depths[id.layer] = depth;
            for source in self.sources(id) {
                deepen(source, depth + 1);
            }
        }
        met.sort_by_key(|id| Reverse(depths[id]));
        met
    }

    /// The calls that give a call its arguments.
    fn sources(&self, id: CallId) -> Vec<CallId> {
        let ports = self.calls[id.layer].get(id.call).map(Arguments::leaves).unwrap_or_default();
        ports.into_iter().map(Port::call_id).collect()
    }

    /// The calls that the outputs depend on, depth first, each after its sources.
    fn sources_first(&self) -> Vec<CallId> {
        enum Step {
            Enter(CallId),
            Leave(CallId),
        }
        let mut steps: Vec<Step> = self.outputs.leaves().iter().rev().map(|port| Step::Enter(port.call_id())).collect();
        let mut entered = HashSet::new();
        let mut order = Vec::new();
        while let Some(step) = steps.pop() {
            match step {
                Step::Enter(id) if entered.insert(id) => {
                    steps.push(Step::Leave(id));
                    steps.extend(self.sources(id).into_iter().rev().map(Step::Enter));
                }
                Step::Enter(_) => {}
                Step::Leave(id) => order.push(id),
            }
        }
        order
    }
}
