//! The one representation of a model: values, nodes, subgraphs and signatures, and the trait that operators implement.

mod evaluate;
mod io;
mod operands;
mod operator;
mod prepare;
mod recycler;
mod state;
mod validate;
mod weight_cache;

use std::any::Any;
use std::fmt;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

pub(crate) use evaluate::{Argument, Eager, evaluate, evaluate_within};
pub(crate) use io::{Host, Io, Place};
pub(crate) use operands::{Ints, Operand, Operands};
pub(crate) use operator::{Action, Inferred, Kernel, Operator, Prepared, Shapes};
pub(crate) use prepare::{Prepare, Setup};
pub(crate) use recycler::Recycler;
pub(crate) use state::State;
pub(crate) use weight_cache::{LARGEST_SHARED_ARENA, WeightCache};

use crate::tensor::{Bytes, DType, Quantization, Shape, Tensor, TensorType};

/// A whole model.
#[derive(Clone, Debug, Default)]
pub(crate) struct Graph {
    /// The first is the primary one. The others are signatures, or bodies of control flow.
    pub subgraphs: Vec<Subgraph>,
    pub signatures: Vec<Signature>,
    /// Named blobs that the file carries beside the graph.
    pub metadata: Vec<(String, Bytes)>,
    /// If the file numbers its tensors, how many each subgraph has there. They are the first of its values.
    pub tensor_counts: Vec<usize>,
}

/// A named entry point.
#[derive(Clone, Debug)]
pub(crate) struct Signature {
    pub name: String,
    pub subgraph: usize,
    pub inputs: Vec<(String, ValueId)>,
    pub outputs: Vec<(String, ValueId)>,
}

/// Nodes in the order in which they run. Each value is an input, a constant, or the output of exactly one node.
#[derive(Clone, Debug, Default)]
pub(crate) struct Subgraph {
    pub values: Vec<Value>,
    pub nodes: Vec<Node>,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
    /// The inputs that the file updates in place. An entry point carries each one's last value into it.
    pub updated_inputs: Vec<UpdatedInput>,
    /// Whether its layers stand between changes of layout and of type, which simplifying should cancel.
    #[cfg(feature = "onnx")]
    pub spells_out_conversions: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct UpdatedInput {
    pub input: ValueId,
    pub last: ValueId,
}

/// A position in [`Subgraph::values`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ValueId(pub usize);

/// A tensor that flows between nodes.
#[derive(Clone, Debug)]
pub(crate) struct Value {
    pub name: Arc<str>,
    pub dtype: DType,
    pub quantization: Option<Arc<Quantization>>,
    /// What the file says, if it gives a rank. It seeds inputs and describes the model, and is otherwise not trusted.
    pub declared: Option<DeclaredShape>,
    /// The true shape: known for constants, and for the rest once inferred from the shapes of the inputs.
    pub shape: Option<Shape>,
    pub constant: Option<Bytes>,
}

/// A shape as a file states it.
#[derive(Clone, Debug, Default)]
pub(crate) struct DeclaredShape {
    /// Free dimensions have the size to use until the app gives another.
    pub sizes: Shape,
    /// Bit `n` is set if dimension `n` is free.
    pub free: u32,
    /// What the file calls each dimension, if it names any. One with no name has an empty one.
    pub names: Option<Arc<Vec<String>>>,
}

impl Value {
    pub fn new(name: impl Into<Arc<str>>, dtype: DType) -> Self {
        Self { name: name.into(), dtype, quantization: None, declared: None, shape: None, constant: None }
    }

    pub fn from_tensor(name: impl Into<Arc<str>>, tensor: Tensor) -> Self {
        let TensorType { dtype, shape, quantization } = tensor.ty;
        Self { quantization, shape: Some(shape), constant: Some(tensor.bytes), ..Self::new(name, dtype) }
    }

    /// This value's type, were it to have `shape`.
    pub fn with_shape(&self, shape: Shape) -> TensorType {
        TensorType { dtype: self.dtype, shape, quantization: self.quantization.clone() }
    }

    /// The type, once the shape is known.
    pub fn ty(&self) -> Option<TensorType> {
        Some(self.with_shape(self.shape.clone()?))
    }

    /// The tensor, if this is a constant.
    pub fn tensor(&self) -> Option<Tensor> {
        Some(Tensor { bytes: self.constant.clone()?, ty: self.ty()? })
    }
}

/// One use of an operator.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub op: Arc<dyn Operator>,
    /// `None` is an optional input that is absent.
    pub inputs: Vec<Option<ValueId>>,
    pub outputs: Vec<ValueId>,
    pub origin: Arc<Origin>,
}

impl Node {
    /// The operator, if it is a `T`.
    pub fn op_as<T: Operator>(&self) -> Option<&T> {
        (&*self.op as &dyn Any).downcast_ref()
    }

    pub fn input(&self, index: usize) -> Option<ValueId> {
        self.inputs.get(index).copied().flatten()
    }

    /// The inputs as the model's file has them.
    pub fn original_inputs(&self) -> &[Option<ValueId>] {
        self.origin.wiring.as_ref().map_or(&self.inputs, |wiring| &wiring.0)
    }

    /// The outputs as the model's file has them.
    pub fn original_outputs(&self) -> &[ValueId] {
        self.origin.wiring.as_ref().map_or(&self.outputs, |wiring| &wiring.1)
    }

    pub fn present_inputs(&self) -> impl Iterator<Item = ValueId> + '_ {
        self.inputs.iter().flatten().copied()
    }
}

/// What a node was in the model's file: for messages, profiles, and operators that the app supplies.
#[derive(Debug, Default)]
pub(crate) struct Origin {
    /// The file format's name for the operator, such as `CONV_2D`.
    pub kind: String,
    /// The node's name, or its number in formats that have no names.
    pub label: String,
    /// The name of the composite that the node is, or whose decomposition it is part of, such as `odml.rms_norm`.
    pub composite: Option<Arc<str>>,
    /// The options of a custom operator.
    pub options: Option<Bytes>,
    /// The file, and where in it the options of a builtin operator are.
    pub builtin_options: Option<(Bytes, usize)>,
    /// The inputs and outputs in the file, for importers that rewire nodes or make several of one.
    pub wiring: Option<(Vec<Option<ValueId>>, Vec<ValueId>)>,
}

impl Origin {
    pub fn new(kind: impl Into<String>, label: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { kind: kind.into(), label: label.into(), ..Self::default() })
    }

    /// The operator as reports show it.
    pub fn operator(&self) -> String {
        match &self.composite {
            Some(composite) => format!("{} of {composite}", self.kind),
            None => self.kind.clone(),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node {} ({})", self.label.escape_debug(), self.operator().escape_debug())
    }
}

impl Subgraph {
    pub fn add_value(&mut self, value: Value) -> ValueId {
        self.values.push(value);
        ValueId(self.values.len() - 1)
    }

    /// Appends a node that has one output and no absent input.
    pub fn add_node(&mut self, op: impl Operator, inputs: &[ValueId], output: Value, origin: &Arc<Origin>) -> ValueId {
        let output = self.add_value(output);
        let inputs = inputs.iter().copied().map(Some).collect();
        self.nodes.push(Node { op: Arc::new(op), inputs, outputs: vec![output], origin: origin.clone() });
        output
    }
}

impl Index<ValueId> for Subgraph {
    type Output = Value;

    fn index(&self, id: ValueId) -> &Value {
        &self.values[id.0]
    }
}

impl IndexMut<ValueId> for Subgraph {
    fn index_mut(&mut self, id: ValueId) -> &mut Value {
        &mut self.values[id.0]
    }
}
