//! ONNX models.
//!
//! Each node is lowered by itself, by its row of the table, and every tensor keeps its name and its layout. So a
//! convolution stands between two transpositions, and a quantised one between conversions to and from floats. They
//! cancel in `optimize::simplify`, after the graph has been cut to an app's feeds and fetches.

mod attributes;
mod lower;
mod node;
mod order;
mod proto;
mod rows;
mod tensors;
#[cfg(test)]
mod tests;
mod types;

use prost::Message;

use super::Companions;
use crate::error::{Result, err};
use crate::graph::Graph;
use crate::tensor::Bytes;

/// The format has no magic number, but writers start with its version, and go on to another field of a model.
pub(crate) fn is_onnx(bytes: &[u8]) -> bool {
    const VERSION_KEY: u8 = 0x08;
    /// The keys of the producer's name and version, the domain, the model's version, its text, graph and opsets.
    const NEXT_KEYS: [u8; 7] = [0x12, 0x1a, 0x22, 0x28, 0x32, 0x3a, 0x42];
    // Versions before 3 had no opsets, and a SavedModel starts as version 1 would.
    matches!(bytes, [VERSION_KEY, 3..64, next, ..] if NEXT_KEYS.contains(next))
}

pub(crate) fn import(bytes: &Bytes, files: &dyn Companions) -> Result<Graph> {
    /// Lets the decoder share the file's bytes.
    struct Shared(Bytes);

    impl AsRef<[u8]> for Shared {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }

    let model = proto::Model::decode(prost::bytes::Bytes::from_owner(Shared(bytes.clone())));
    let model = model.map_err(|error| err!(InvalidModel, "the ONNX model is truncated or corrupt: {error}"))?;
    let storage = tensors::Storage::open(&model, bytes, files)?;
    let mut graph = Graph { subgraphs: lower::model(&model, &storage)?, ..Graph::default() };
    for entry in &model.metadata {
        graph.metadata.push((entry.key.clone(), Bytes::copy_of(&entry.value)?));
    }
    graph.validate()?;
    Ok(graph)
}
