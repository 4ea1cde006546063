//! TensorFlow operators within a `.tflite` file.

use std::sync::Arc;

use prost::Message;

use super::node::NodeReader;
use super::proto::NodeDef;
use super::rows;
use crate::error::{ErrorKind, Result, ensure, err};
use crate::graph::{Node, Origin, Subgraph, ValueId};
use crate::import::flexbuffer::Flex;
use crate::ops::missing::Missing;
use crate::ops::movement::Identity;

/// Appends the nodes of a Flex operator, whose options are its name and its encoded node.
pub(crate) fn import(
    graph: &mut Subgraph,
    origin: &Arc<Origin>,
    inputs: Vec<Option<ValueId>>,
    outputs: Vec<ValueId>,
) -> Result<()> {
    let node_count = graph.nodes.len();
    match lower(graph, origin, &inputs.iter().flatten().copied().collect::<Vec<_>>(), &outputs) {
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

fn lower(graph: &mut Subgraph, origin: &Arc<Origin>, inputs: &[ValueId], outputs: &[ValueId]) -> Result<()> {
    let options = Flex::root(origin.options.as_deref().unwrap_or_default()).and_then(|root| root.list(Flex::bytes));
    let options = options.unwrap_or_default();
    let def = options.get(NODE_OPTION).and_then(|&encoded| NodeDef::decode(encoded).ok());
    let mut def = def.ok_or_else(|| err!(Unsupported, "its options hold no TensorFlow node"))?;
    def.op = origin.kind.trim_start_matches("Flex").to_owned();
    // Their flows are lists here, and the file declares them as floats.
    ensure!(!def.op.starts_with("TensorArray"), Unsupported, "convert the model with TensorFlow 2's control flow");
    let results = rows::import(&mut NodeReader { graph, def: &def, inputs, origin: origin.clone() })?;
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
