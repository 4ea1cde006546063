//! TensorFlow operators within a `.tflite` file.

use std::sync::Arc;

use prost::Message;

use super::node::{Imported, NodeReader};
use super::proto::NodeDef;
use super::rows;
use crate::error::{ErrorKind, Result, ensure, err};
use crate::graph::{Node, Origin, Subgraph, ValueId};
use crate::import::builder::{AddNodes, Unranked};
use crate::import::flexbuffer::Flex;
use crate::ops::missing::Missing;
use crate::ops::movement::Identity;
use crate::ops::tensorflow::StoredList;
use crate::ops::variable::Handle;
use crate::tensor::{DType, Shape};

const BUILTIN_TRANSFORM: &str = "RFFT2D";

/// Whether a builtin node needs TensorFlow's operator of the same name. The converter writes a builtin Fourier
/// transform for any lengths, as for the MFCCs of 40 bands, though that one takes only powers of two.
pub(crate) fn replaces_builtin(graph: &Subgraph, name: &str, inputs: &[Option<ValueId>]) -> bool {
    let &[_, Some(lengths)] = inputs else { return false };
    name == BUILTIN_TRANSFORM && graph[lengths].tensor().is_some() && rows::powers_of_two(graph, lengths).is_none()
}

/// Appends the nodes of a Flex operator, whose options are its name and its encoded node. `resource` gives
/// the number of a named piece of state.
pub(crate) fn import(
    graph: &mut Subgraph,
    origin: &Arc<Origin>,
    inputs: Vec<Option<ValueId>>,
    outputs: Vec<ValueId>,
    resource: &mut dyn FnMut(&[u8]) -> i32,
) -> Result<()> {
    let node_count = graph.nodes.len();
    match lower(graph, origin, &inputs.iter().flatten().copied().collect::<Vec<_>>(), &outputs, resource) {
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            graph.nodes.truncate(node_count);
            graph.nodes.push(Node {
                op: Arc::new(Missing { reason: error.to_string() }),
                inputs,
                outputs,
                origin: origin.clone(),
            });
            Ok(())
        }
        result => result,
    }
}

/// The position of the encoded node among the options.
const NODE_OPTION: usize = 1;

/// The input of a fused batch norm that stands in for the statistics which it outputs in training.
const MEAN_INPUT: usize = 3;

fn lower(
    graph: &mut Subgraph,
    origin: &Arc<Origin>,
    inputs: &[ValueId],
    outputs: &[ValueId],
    resource: &mut dyn FnMut(&[u8]) -> i32,
) -> Result<()> {
    let options = Flex::root(origin.options.as_deref().unwrap_or_default()).and_then(|root| root.list(Flex::bytes));
    let options = options.unwrap_or_default();
    let def = options.get(NODE_OPTION).and_then(|&encoded| NodeDef::decode(encoded).ok());
    let def = def.or_else(|| (origin.kind == BUILTIN_TRANSFORM).then(NodeDef::default));
    let mut def = def.ok_or_else(|| err!(Unsupported, "its options hold no TensorFlow node"))?;
    def.op = origin.kind.trim_start_matches("Flex").to_owned();
    let mut node = NodeReader { graph, def: &def, inputs, origin: origin.clone() };
    let results =
        if def.op.starts_with("TensorArray") { on_array(&mut node, resource)? } else { rows::import(&mut node)? };
    let wanted = outputs.len();
    let count = results.len();
    // Some have outputs that serve only training.
    let is_unneeded = def.op.starts_with("FusedBatchNorm");
    ensure!(wanted <= count || is_unneeded, InvalidModel, "wants {count} outputs, got {wanted}");
    for (index, &output) in outputs.iter().enumerate() {
        let result = results.get(index).or(inputs.get(MEAN_INPUT)).copied();
        let op = Arc::new(Identity);
        graph.nodes.push(Node { op, inputs: vec![result], outputs: vec![output], origin: origin.clone() });
    }
    Ok(())
}

/// The rows of tensor arrays take and give lists as their flows. Here each list is kept under the array's handle.
fn on_array(node: &mut NodeReader<'_>, resource: &mut dyn FnMut(&[u8]) -> i32) -> Imported {
    if node.def.op == "TensorArrayV3" {
        let id = resource(format!("the tensor array of {}", node.origin).as_bytes());
        let handle = node.emit(Handle { id, shape: Shape::scalar() }, &[], DType::Resource);
        let list = rows::import(node)?[1];
        return Ok(vec![handle, node.emit(StoredList::Store, &[handle, list], DType::F32)]);
    }
    let mut inputs = node.inputs.to_vec();
    let handle = node.input(0)?;
    if let [_, .., flow] = &mut inputs[..] {
        *flow = node.emit(StoredList::Load, &[handle, *flow], DType::Variant);
    }
    let mut results = rows::import_as(node, &node.def.op, &inputs)?;
    for result in &mut results {
        if node.dtype(*result) == DType::Variant {
            *result = node.emit(StoredList::Store, &[handle, *result], DType::F32);
        }
    }
    Ok(results)
}
