//! What a model's tensors stand for, told from the operators that compute or read them. Names tell nothing: a
//! converter calls a detector's boxes `StatefulPartitionedCall:3`.

use crate::graph::{Graph, Node, Subgraph, ValueId};
use crate::model::TensorInfo;
use crate::ops::arg_extreme::ArgExtreme;
use crate::ops::cast::Cast;
use crate::ops::detection::DetectionPostProcess;
use crate::ops::movement::{ExpandDims, Identity, Reshape, Squeeze};
use crate::ops::quantize::{Dequantize, Quantize};
use crate::ops::softmax::Softmax;
use crate::ops::top_k::TopK;
use crate::ops::unary::{Unary, UnaryFunction};

/// The names that the file formats give to layers whose results may be any real number.
const LINEAR_LAYERS: &[&str] = &["FULLY_CONNECTED", "CONV_2D", "Dense", "Conv2D", "MatMul", "_FusedMatMul", "BiasAdd"];
const CONVOLUTIONS: &[&str] = &["CONV_2D", "DEPTHWISE_CONV_2D", "Conv2D", "DepthwiseConv2D", "DepthwiseConv2dNative"];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Role {
    #[default]
    Unknown,
    /// An input that a convolution reads as rows and columns, however flat its own shape is.
    Grid,
    /// An output of `TFLite_Detection_PostProcess`, which tells `classes` kinds of object apart.
    Detected {
        part: DetectedPart,
        classes: usize,
    },
    /// Computed from the objects that a suppression kept, so that a position stands for an object.
    Objects,
    /// The best few of some numbers, so that a position stands for a rank.
    Ranked,
    /// The number of the best class, of `classes` if the file says how many.
    ClassNumbers {
        classes: Option<usize>,
    },
    Softmax,
    Sigmoid,
    /// The result of a layer that no sigmoid or softmax follows.
    Linear,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum DetectedPart {
    Boxes,
    Classes,
    Scores,
    Count,
}

impl DetectedPart {
    /// In the order of the operator's outputs.
    pub const ALL: [Self; 4] = [Self::Boxes, Self::Classes, Self::Scores, Self::Count];

    /// The key by which a pipeline file names this part.
    pub fn key(self) -> &'static str {
        match self {
            Self::Boxes => "boxes",
            Self::Classes => "classes",
            Self::Scores => "scores",
            Self::Count => "count",
        }
    }
}

/// The role of each value of one subgraph.
pub(super) struct Roles<'a> {
    subgraph: &'a Subgraph,
    roles: Vec<Role>,
}

impl<'a> Roles<'a> {
    pub fn new(graph: &'a Graph, subgraph: usize) -> Self {
        // TensorFlow's detectors suppress inside a loop over the batch.
        let calls_suppress = graph.subgraphs[1..].iter().flat_map(|body| &body.nodes).any(suppresses);
        let subgraph = &graph.subgraphs[subgraph];
        let mut this = Self { subgraph, roles: vec![Role::Unknown; subgraph.values.len()] };
        // For each value, the earliest one that holds the same numbers.
        let mut originals: Vec<ValueId> = (0..subgraph.values.len()).map(ValueId).collect();
        for node in &subgraph.nodes {
            for (position, &output) in node.outputs.iter().enumerate() {
                match node.input(0).filter(|_| keeps_meaning(node)) {
                    Some(input) => {
                        this.roles[output.0] = this.roles[input.0];
                        originals[output.0] = originals[input.0];
                    }
                    None => this.roles[output.0] = this.of_result(node, position, calls_suppress),
                }
            }
            if let Some(grid) = this.grid_read_by(node)
                && subgraph.inputs.contains(&originals[grid.0])
            {
                this.roles[originals[grid.0].0] = Role::Grid;
            }
        }
        this
    }

    /// Feeds and fetches may bring a tensor of another graph, whose role is then unknown.
    pub fn of(&self, tensor: &TensorInfo) -> Role {
        let is_here = self.subgraph.values.get(tensor.id.0).is_some_and(|value| *value.name == *tensor.tensor_name());
        if is_here { self.roles[tensor.id.0] } else { Role::Unknown }
    }

    fn of_result(&self, node: &Node, position: usize, calls_suppress: bool) -> Role {
        if let Some(detector) = node.op_as::<DetectionPostProcess>()
            && let Some(&part) = DetectedPart::ALL.get(position)
        {
            return Role::Detected { part, classes: detector.classes };
        }
        let is_of_objects = |input: ValueId| matches!(self.roles[input.0], Role::Detected { .. } | Role::Objects);
        let may_call_suppression = calls_suppress && !node.op.subgraphs().is_empty();
        if node.op_as::<Softmax>().is_some() {
            Role::Softmax
        } else if suppresses(node) || may_call_suppression || node.present_inputs().any(is_of_objects) {
            Role::Objects
        } else if node.op_as::<TopK>().is_some() {
            Role::Ranked
        } else if node.op_as::<ArgExtreme>().is_some() {
            Role::ClassNumbers { classes: self.size_of_reduced_axis(node) }
        } else if matches!(node.op_as(), Some(Unary(UnaryFunction::Sigmoid))) {
            Role::Sigmoid
        } else if LINEAR_LAYERS.contains(&node.origin.kind.as_str()) {
            Role::Linear
        } else {
            Role::Unknown
        }
    }

    fn size_of_reduced_axis(&self, node: &Node) -> Option<usize> {
        let scores = TensorInfo::new(self.subgraph, node.input(0)?);
        let shape = scores.shape()?;
        let axis = *self.subgraph[node.input(1)?].tensor()?.view().to_i64s().ok()?.first()?;
        let axis = usize::try_from(if axis < 0 { axis + shape.len() as i64 } else { axis }).ok()?;
        shape.get(axis).copied().filter(|&size| size > 1 && !scores.is_free(axis))
    }

    /// The input of a convolution that slides over both rows and columns.
    fn grid_read_by(&self, node: &Node) -> Option<ValueId> {
        let input = node.input(0).filter(|_| CONVOLUTIONS.contains(&node.origin.kind.as_str()))?;
        let info = TensorInfo::new(self.subgraph, input);
        matches!(*info.shape()?, [_, rows, columns, _] if rows > 1 && columns > 1).then_some(input)
    }
}

/// Whether the node changes only the shape or the type of its first input.
fn keeps_meaning(node: &Node) -> bool {
    node.op_as::<Identity>().is_some()
        || node.op_as::<Reshape>().is_some()
        || node.op_as::<Squeeze>().is_some()
        || node.op_as::<ExpandDims>().is_some()
        || node.op_as::<Cast>().is_some()
        || node.op_as::<Quantize>().is_some()
        || node.op_as::<Dequantize>().is_some()
}

fn suppresses(node: &Node) -> bool {
    ["NON_MAX_SUPPRESSION", "NonMaxSuppression"].iter().any(|name| node.origin.kind.contains(name))
}
