//! What a row of the operator tables is given to turn one node into Serin's.

use std::sync::Arc;

use once_cell::sync::Lazy;
use prost::Message;

use super::proto::NodeDef;
use crate::error::{Result, err};
use crate::graph::{Operator, Origin, Subgraph, ValueId};
use crate::import::builder::{AddNodes, Unranked};
use crate::ops::control::While;
use crate::ops::missing::Missing;
use crate::tensor::{Bytes, DType};

/// The values of a node's outputs, in order.
pub(super) type Imported = Result<Vec<ValueId>>;

pub(super) struct NodeReader<'a> {
    pub graph: &'a mut Subgraph,
    pub def: &'a NodeDef,
    pub inputs: &'a [ValueId],
    pub origin: Arc<Origin>,
}

impl<'a> NodeReader<'a> {
    /// For nodes that stand for no single one in the file.
    pub fn new(graph: &'a mut Subgraph, origin: Arc<Origin>) -> Self {
        static NO_NODE: Lazy<NodeDef> = Lazy::new(NodeDef::default);
        Self { graph, def: &NO_NODE, inputs: &[], origin }
    }

    pub fn input(&self, index: usize) -> Result<ValueId> {
        self.inputs.get(index).copied().ok_or_else(|| err!(InvalidModel, "input {index} is missing"))
    }

    /// The first `N` inputs.
    pub fn first<const N: usize>(&self) -> Result<[ValueId; N]> {
        self.inputs
            .first_chunk()
            .copied()
            .ok_or_else(|| err!(InvalidModel, "wants {N} inputs, got {}", self.inputs.len()))
    }

    /// Imports a node that is `op` itself, on the same inputs. Its one output has the type of the first.
    pub fn direct(&mut self, op: impl Operator) -> Imported {
        self.direct_like(op, self.input(0)?)
    }

    /// [`Self::direct`], with an output of the type of `other`.
    pub fn direct_like(&mut self, op: impl Operator, other: ValueId) -> Imported {
        self.direct_as(op, self.dtype(other))
    }

    /// [`Self::direct`], with an output of this type.
    pub fn direct_as(&mut self, op: impl Operator, dtype: DType) -> Imported {
        Ok(self.emit_many(op, self.inputs, &[dtype]))
    }

    pub fn emit_loop(&mut self, op: While, variables: &[ValueId]) -> Vec<ValueId> {
        let dtypes: Vec<DType> = variables.iter().map(|&id| self.dtype(id)).collect();
        self.emit_many(op, variables, &dtypes)
    }

    /// A stand-in for the node. An operator that the app registers for it gets the encoded node as its options.
    pub fn missing(&mut self, reason: String, dtypes: &[DType]) -> Imported {
        let kind = self.def.op.clone();
        let label = self.def.name.clone();
        let options = Bytes::copy_of(&self.def.encode_to_vec())?;
        self.origin = Arc::new(Origin { kind, label, options: Some(options), ..Origin::default() });
        Ok(self.emit_many(Missing { reason }, self.inputs, dtypes))
    }
}

impl AddNodes for NodeReader<'_> {
    fn graph(&mut self) -> &mut Subgraph {
        self.graph
    }

    fn origin(&self) -> Arc<Origin> {
        self.origin.clone()
    }
}

impl Unranked for NodeReader<'_> {
    fn dtype(&self, id: ValueId) -> DType {
        self.graph[id].dtype
    }
}
