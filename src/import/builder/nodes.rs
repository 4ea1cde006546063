//! Appends nodes to a subgraph, knowing of each value only its element type.

use std::sync::Arc;

use crate::graph::{Node, Operator, Origin, Subgraph, Value, ValueId};
use crate::tensor::{DType, Tensor};

/// Whatever has a subgraph under construction, and knows what part of a file the next nodes come from.
pub(crate) trait AddNodes {
    fn graph(&mut self) -> &mut Subgraph;

    fn origin(&self) -> Arc<Origin>;

    /// A node with an output of each of these types. `None` is an optional input that is left out.
    fn push(&mut self, op: Arc<dyn Operator>, inputs: Vec<Option<ValueId>>, dtypes: &[DType]) -> Vec<ValueId> {
        let origin = self.origin();
        let graph = self.graph();
        let outputs: Vec<ValueId> = dtypes.iter().map(|&dtype| graph.add_value(Value::new("", dtype))).collect();
        graph.nodes.push(Node { op, inputs, outputs: outputs.clone(), origin });
        outputs
    }

    fn emit_many(&mut self, op: impl Operator, inputs: &[ValueId], dtypes: &[DType]) -> Vec<ValueId> {
        self.push(Arc::new(op), inputs.iter().copied().map(Some).collect(), dtypes)
    }

    /// A node with one output.
    fn emit(&mut self, op: impl Operator, inputs: &[ValueId], dtype: DType) -> ValueId {
        self.emit_many(op, inputs, &[dtype])[0]
    }

    fn constant(&mut self, tensor: Tensor) -> ValueId {
        self.graph().add_value(Value::from_tensor("", tensor))
    }
}
