//! Tells the layouts apart, and reads each into a [`Program`].

use std::collections::HashMap;

use prost::Message;
use serde_json::Value as Json;

use super::body::Constants;
use super::proto::{GraphDef, NodeDef};
use super::rows::HOW_TO_FREEZE;
use super::{Program, json};
use crate::error::{Result, bail, ensure, err};
use crate::import::Companions;
use crate::import::tfjs_weights;
use crate::tensor::{Bytes, Tensor};

/// The graph in `bytes`, or `None` if they hold something else.
pub(crate) fn read(bytes: &Bytes, files: &dyn Companions) -> Result<Option<Program>> {
    let text = without_mark(bytes).trim_ascii_start();
    if text.starts_with(b"{") && (!starts_as_graph(bytes) || parse(bytes).is_ok()) {
        return read_json(bytes, files);
    }
    refuse_relatives(bytes)?;
    starts_as_graph(bytes).then(|| read_binary(bytes, files)).transpose()
}

fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

fn parse(bytes: &[u8]) -> Result<Json> {
    serde_json::from_slice(without_mark(bytes)).map_err(|error| err!(InvalidModel, "the JSON is broken: {error}"))
}

/// If the first field of a message has this `key`: the bytes from its contents on, and how many are its own.
fn first_field(bytes: &[u8], key: u8) -> Option<(&[u8], usize)> {
    let mut rest = bytes.strip_prefix(&[key])?;
    let len = prost::decode_length_delimiter(&mut rest).ok()?;
    Some((rest, len))
}

/// A GraphDef has no magic number, but it starts with a node, which starts with its name and its operator.
fn starts_as_graph(bytes: &[u8]) -> bool {
    let name = first_field(bytes, 0x0a).and_then(|(node, _)| first_field(node, 0x0a));
    name.is_some_and(|(rest, len)| rest.get(len) == Some(&0x12))
}

fn refuse_relatives(bytes: &[u8]) -> Result<()> {
    ensure!(!bytes.starts_with(b"\x08\x01\x12"), Unsupported, "this is a SavedModel: {HOW_TO_FREEZE}");
    let is_text = without_mark(bytes).trim_ascii_start().starts_with(b"node {");
    ensure!(!is_text, Unsupported, "this is a GraphDef as text: save it with `as_text=False`");
    // A checkpoint's graph has a description first, which is no node, and then the GraphDef.
    let after_first = first_field(bytes, 0x0a).and_then(|(rest, len)| rest.get(len..));
    let graph = after_first.and_then(|rest| first_field(rest, 0x12));
    let has_graph = graph.is_some_and(|(graph, _)| starts_as_graph(graph));
    let first_node = first_field(bytes, 0x0a).and_then(|(rest, len)| NodeDef::decode(rest.get(..len)?).ok());
    let is_meta = has_graph && first_node.is_none_or(|node| node.name.is_empty() || node.op.contains(char::is_control));
    ensure!(!is_meta, Unsupported, "this is a checkpoint's MetaGraphDef: restore it, then {HOW_TO_FREEZE}");
    Ok(())
}

fn read_binary(bytes: &Bytes, files: &dyn Companions) -> Result<Program> {
    /// Lets the decoder share the file's bytes.
    struct Shared(Bytes);

    impl AsRef<[u8]> for Shared {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }

    let graph = GraphDef::decode(prost::bytes::Bytes::from_owner(Shared(bytes.clone())));
    let graph = graph.map_err(|error| err!(InvalidModel, "the GraphDef is truncated or corrupt: {error}"))?;
    let manifest =
        files.weights()?.map(|manifest| parse(&manifest).map_err(|error| error.within(&"the weights manifest")));
    let weights = manifest.map(|manifest| read_weights(&manifest?, files)).transpose()?;
    let constants = || graph.nodes.iter().filter_map(|node| node.tensor("value").ok());
    let is_large = |tensor: &&super::proto::TensorProto| tensor.ty().is_ok_and(|ty| ty.shape.elements() > 1);
    let is_hollow =
        constants().filter(is_large).count() > 1 && constants().filter(is_large).all(|tensor| tensor.is_blank());
    ensure!(weights.is_some() || !is_hollow, InvalidModel, "the graph has no weights: name its weights_manifest.json");
    Program::new(graph, Constants { file: Some(bytes), weights: weights.as_ref() }, &Json::Null, &Default::default())
}

fn read_json(bytes: &Bytes, files: &dyn Companions) -> Result<Option<Program>> {
    let model = parse(bytes)?;
    if model["format"] != "graph-model" && !model["modelTopology"]["node"].is_array() {
        return Ok(None);
    }
    let weights = match (files.weights()?, &model["weightsManifest"]) {
        (Some(manifest), _) => {
            read_weights(&parse(&manifest).map_err(|error| error.within(&"the weights manifest"))?, files)?
        }
        (None, Json::Null) => HashMap::new(),
        (None, manifest) => read_weights(manifest, files)?,
    };
    let graph = json::graph(&model["modelTopology"])?;
    if graph.nodes.is_empty() {
        bail!(InvalidModel, "the model's topology has no nodes");
    }
    let place = if model["signature"].is_null() { &["userDefinedMetadata", "signature"][..] } else { &["signature"] };
    let signature =
        ["inputs", "outputs"].map(|ends| json::entries_in_order(without_mark(bytes), &[place, &[ends]].concat()));
    Program::new(graph, Constants { file: None, weights: Some(&weights) }, &model, &signature).map(Some)
}

fn read_weights(manifest: &Json, files: &dyn Companions) -> Result<HashMap<String, Tensor>> {
    Ok(tfjs_weights::read(manifest, &|paths| files.shards(paths))?.into_iter().collect())
}
