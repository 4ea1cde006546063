//! The nodes of a graph or a function, with their references resolved and their constants decoded.

use std::collections::HashMap;

use super::proto::{Attr, FunctionDef, NodeDef};
use super::types;
use crate::error::{ErrorKind, Result, ensure, err};
use crate::tensor::{Bytes, Tensor};

/// The most outputs that one node may have.
pub(super) const MAX_PORTS: usize = 1 << 16;

/// One output of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Edge {
    pub node: usize,
    pub port: usize,
}

impl Edge {
    const CONTROL: usize = usize::MAX;

    pub fn first(node: usize) -> Self {
        Self { node, port: 0 }
    }

    /// The need for a node to have run, with no value.
    pub fn control(node: usize) -> Self {
        Self { node, port: Self::CONTROL }
    }

    pub fn is_control(self) -> bool {
        self.port == Self::CONTROL
    }
}

pub(super) struct Vertex {
    pub def: NodeDef,
    pub inputs: Vec<Edge>,
    /// The nodes that must run first.
    pub controls: Vec<usize>,
    /// One more than the highest output that anything reads.
    pub ports_read: usize,
    /// For each output, a node that takes it as its first input.
    pub first_readers: HashMap<usize, usize>,
    /// The value of a `Const`, or why it cannot be used.
    pub constant: Option<Result<Tensor>>,
}

/// Where the values of constants are.
#[derive(Clone, Copy)]
pub(super) struct Constants<'a> {
    /// The file that the graph was decoded from, if it is binary.
    pub file: Option<&'a Bytes>,
    /// The weights of a TF.js manifest.
    pub weights: Option<&'a HashMap<String, Tensor>>,
}

#[derive(Default)]
pub(super) struct Body {
    pub vertices: Vec<Vertex>,
    by_name: HashMap<String, usize>,
    /// A function's first vertices stand for this many arguments.
    pub argument_count: usize,
    pub results: Vec<Edge>,
    /// The nodes of a function that run although no result needs them.
    pub control_results: Vec<usize>,
}

impl Body {
    pub fn of_graph(nodes: Vec<NodeDef>, constants: Constants<'_>) -> Result<Self> {
        let mut body = Self::default();
        for mut def in nodes {
            let constant = (def.op == "Const").then(|| constants.take(&mut def));
            if let Some(Err(error)) = &constant {
                match error.kind() {
                    ErrorKind::Unsupported => {}
                    ErrorKind::LimitExceeded | ErrorKind::OutOfMemory => {
                        return Err(error.clone().within(&format_args!("node {:?}", def.name)));
                    }
                    _ => return Err(err!(InvalidModel, "node {:?}: {error}", def.name)),
                }
            }
            let is_new = body.by_name.insert(def.name.clone(), body.vertices.len()).is_none();
            ensure!(is_new, InvalidModel, "two nodes are named {:?}", def.name);
            let (inputs, controls, first_readers) = Default::default();
            body.vertices.push(Vertex { def, inputs, controls, ports_read: 0, first_readers, constant });
        }
        for node in 0..body.vertices.len() {
            for name in std::mem::take(&mut body.vertices[node].def.inputs) {
                let edge = body.read(&name).ok_or_else(|| {
                    err!(InvalidModel, "node {:?} reads {name:?}, which does not exist", body.vertices[node].def.name)
                })?;
                if body.vertices[node].inputs.is_empty() {
                    body.vertices[edge.node].first_readers.insert(edge.port, node);
                }
                let vertex = &mut body.vertices[node];
                if edge.is_control() { vertex.controls.push(edge.node) } else { vertex.inputs.push(edge) }
            }
        }
        Ok(body)
    }

    pub fn of_function(function: FunctionDef, constants: Constants<'_>) -> Result<Self> {
        let signature = function.signature.unwrap_or_default();
        let argument = |name| NodeDef { name, op: "_Arg".to_owned(), ..NodeDef::default() };
        let argument_count = signature.arguments.len();
        let arguments = signature.arguments.into_iter().map(|named| argument(named.name));
        let mut body = Self::of_graph(arguments.chain(function.nodes).collect(), constants)?;
        body.argument_count = argument_count;
        for result in &signature.results {
            let edge = function.results.get(&result.name).and_then(|name| body.read(name));
            let edge = edge.filter(|edge| !edge.is_control());
            body.results.push(edge.ok_or_else(|| err!(InvalidModel, "nothing gives the result {:?}", result.name))?);
        }
        body.control_results = function.control_results.values().filter_map(|name| body.node(name)).collect();
        Ok(body)
    }

    pub fn node(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    /// The tensor called `node`, `node:port` or, within a function, `node:output:index`.
    pub fn edge(&self, name: &str) -> Option<Edge> {
        if let Some(node) = self.node(name) {
            return Some(Edge::first(node));
        }
        let (rest, index) = name.rsplit_once(':')?;
        let (node, output) = rest.split_once(':').unwrap_or((rest, ""));
        let node = self.node(node)?;
        let port = first_port(&self.vertices[node].def, output).checked_add(index.parse().ok()?)?;
        (port < MAX_PORTS).then_some(Edge { node, port })
    }

    /// The shortest name of a tensor.
    pub fn name(&self, edge: Edge) -> String {
        let name = &self.vertices[edge.node].def.name;
        if edge.port == 0 || edge.is_control() { name.clone() } else { format!("{name}:{}", edge.port) }
    }

    pub fn op(&self, node: usize) -> &str {
        let op = &self.vertices[node].def.op;
        op.strip_prefix("Ref").unwrap_or(op)
    }

    /// The tensor that `edge` is, past any `Identity` nodes.
    pub fn source(&self, mut edge: Edge) -> Edge {
        // Bounded, because a broken graph may have a cycle.
        for _ in 0..self.vertices.len() {
            match self.vertices[edge.node].inputs.first() {
                Some(&input) if self.op(edge.node) == "Identity" => edge = input,
                _ => break,
            }
        }
        edge
    }

    fn read(&mut self, name: &str) -> Option<Edge> {
        if let Some(name) = name.strip_prefix('^') {
            return Some(Edge::control(self.node(name)?));
        }
        let edge = self.edge(name)?;
        let ports_read = &mut self.vertices[edge.node].ports_read;
        *ports_read = (edge.port + 1).max(*ports_read);
        Some(edge)
    }
}

impl Constants<'_> {
    /// Decodes a `Const`, and frees the encoded form.
    fn take(self, def: &mut NodeDef) -> Result<Tensor> {
        let Some(Attr::Tensor(proto)) = def.attrs.remove("value").and_then(|attr| attr.value) else {
            let weight = self.weights.and_then(|weights| weights.get(&def.name));
            return weight.cloned().ok_or_else(|| err!(InvalidModel, "the constant has no value"));
        };
        let Some(weights) = self.weights else { return proto.tensor(self.file) };
        let Some(weight) = weights.get(&def.name) else {
            let is_whole = !proto.is_blank() || proto.ty()?.shape.elements() == 0;
            ensure!(is_whole, InvalidModel, "the weights manifest does not list this constant");
            return proto.tensor(self.file);
        };
        match def.dtype("dtype").or_else(|_| types::dtype(proto.dtype)) {
            Ok(dtype) if dtype != weight.ty.dtype => types::restore(weight, dtype),
            _ => Ok(weight.clone()),
        }
    }
}

/// Where the output called `output` starts. An operator with one output, or one list of them, needs no entry.
fn first_port(def: &NodeDef, output: &str) -> usize {
    let outputs: &[&str] = match def.op.as_str() {
        "Switch" => &["output_false", "output_true"],
        "Merge" => &["output", "value_index"],
        "TopK" | "TopKV2" => &["values", "indices"],
        "Unique" | "UniqueV2" => &["y", "idx"],
        "UniqueWithCounts" => &["y", "idx", "count"],
        "ListDiff" => &["out", "idx"],
        "MaxPoolWithArgmax" => &["output", "argmax"],
        "NonMaxSuppressionV4" => &["selected_indices", "valid_outputs"],
        "NonMaxSuppressionV5" => &["selected_indices", "selected_scores", "valid_outputs"],
        "FusedBatchNorm" | "FusedBatchNormV2" | "FusedBatchNormV3" => {
            &["y", "batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2", "reserve_space_3"]
        }
        "CombinedNonMaxSuppression" => &["nmsed_boxes", "nmsed_scores", "nmsed_classes", "valid_detections"],
        "CTCGreedyDecoder" | "CTCBeamSearchDecoder" => {
            let lists = ["decoded_indices", "decoded_values", "decoded_shape", "log_probability"];
            let paths = def.size("top_paths").unwrap_or(1);
            return lists.iter().position(|&name| name == output).unwrap_or(0).saturating_mul(paths);
        }
        "UnicodeDecode" | "UnicodeDecodeWithOffsets" => &["row_splits", "char_values", "char_to_byte_starts"],
        "DenseCountSparseOutput" | "RaggedCountSparseOutput" | "SparseCountSparseOutput" => {
            &["output_indices", "output_values", "output_dense_shape"]
        }
        "RaggedTensorToSparse" => &["sparse_indices", "sparse_values", "sparse_dense_shape"],
        "RequantizationRange" => &["output_min", "output_max"],
        // A quantised result and its range, whose names vary: `min_out`, `output_min`, `min_z` and so on.
        op if op.starts_with("Quantize") || op == "Requantize" => {
            return ["min", "max"].iter().position(|end| output.contains(end)).map_or(0, |end| 1 + end);
        }
        "DecodeWav" => &["audio", "sample_rate"],
        "StringSplit" | "StringSplitV2" => &["indices", "values", "shape"],
        "StringNGrams" => &["ngrams", "ngrams_splits"],
        "SparseFillEmptyRows" => &["output_indices", "output_values", "empty_row_indicator", "reverse_index_map"],
        "SparseReshape" => &["output_indices", "output_shape"],
        "RaggedRange" => &["rt_nested_splits", "rt_dense_values"],
        "RaggedGather" if output == "output_dense_values" => return def.size("OUTPUT_RAGGED_RANK").unwrap_or(0),
        "TensorArrayV3" => &["handle", "flow"],
        "TensorArrayConcatV3" => &["value", "lengths"],
        "TensorListConcat" | "TensorListConcatV2" => &["tensor", "lengths"],
        "TensorListPopBack" => &["output_handle", "tensor"],
        _ => &[],
    };
    outputs.iter().position(|&name| name == output).unwrap_or(0)
}
