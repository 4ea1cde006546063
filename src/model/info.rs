//! What a model says about its tensors, entry points and nodes.

use std::fmt;
use std::sync::Arc;

use crate::graph::{Node, Subgraph, Value, ValueId};
use crate::import::flatbuffer::Table;
use crate::ops::missing::Missing;
use crate::tensor::{Bytes, DType, Element, Quantization, TensorRef, TensorType};
use crate::view::{Label, TensorBuf, TensorView};

/// A tensor as the model declares it. For the shape that it has now, take a view from the interpreter.
#[derive(Clone, Debug)]
pub struct TensorInfo {
    name: Arc<str>,
    value: Value,
    pub(crate) id: ValueId,
}

impl TensorInfo {
    pub(crate) fn new(graph: &Subgraph, id: ValueId) -> Self {
        Self { name: graph[id].name.clone(), value: graph[id].clone(), id }
    }

    pub(crate) fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// The name in the signature that it came from, or else the tensor's own.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The tensor's own name in the graph.
    pub fn tensor_name(&self) -> &str {
        &self.value.name
    }

    /// Its position among the tensors of its subgraph in a `.tflite` file. For the faces that have LiteRT's APIs.
    #[doc(hidden)]
    pub fn index(&self) -> usize {
        self.id.0
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.value.dtype
    }

    /// The size of each dimension, unless the rank is unknown. A free dimension has the size that it starts with.
    pub fn shape(&self) -> Option<&[usize]> {
        Some(self.value.declared.as_ref().map(|declared| &declared.sizes).or(self.value.shape.as_ref())?)
    }

    /// Whether the model leaves the size of this dimension open.
    pub fn is_free(&self, axis: usize) -> bool {
        self.value.declared.as_ref().is_some_and(|shape| axis < shape.sizes.rank() && shape.free >> axis & 1 != 0)
    }

    /// What an ONNX model calls a free dimension, such as `batch_size`.
    pub fn dimension_name(&self, axis: usize) -> Option<&str> {
        let name = self.value.declared.as_ref()?.names.as_ref()?.get(axis)?;
        (self.is_free(axis) && !name.is_empty()).then_some(name)
    }

    /// How the integers stand for real numbers, if they do.
    pub fn quantization(&self) -> Option<&Quantization> {
        self.value.quantization.as_deref()
    }

    /// The values, if the file holds them and has not changed: weights and other constants.
    pub fn constant(&self) -> Option<TensorBuf> {
        self.value.constant.as_ref()?.if_unchanged()?;
        self.value.tensor().map(TensorBuf)
    }

    /// Whether [`Interpreter::set_input`](crate::Interpreter::set_input) may change an input's shape `from` one `to`
    /// another. A fixed dimension of another size usually means that the app has its axes in the wrong order.
    pub(crate) fn may_resize(&self, from: &[usize], to: &[usize]) -> bool {
        let Some(declared) = self.shape() else { return true };
        // Converters write `[]` or `[1]` for a shape that they do not know.
        if matches!(declared, [] | [1]) && !self.is_free(0) {
            return true;
        }
        let is_open = |axis: usize| axis == 0 || (to.len() == declared.len() && self.is_free(axis));
        let follows = |shape: &[usize]| {
            shape.len() == to.len() && (0..to.len()).all(|axis| is_open(axis) || to[axis] == shape[axis])
        };
        follows(declared) || follows(from)
    }

    /// The type that an input starts with.
    pub(crate) fn initial_type(&self) -> TensorType {
        self.value.with_shape(self.shape().unwrap_or_default().into())
    }

    pub(crate) fn view<'a>(&'a self, role: &'static str, tensor: TensorRef<'a>) -> TensorView<'a> {
        TensorView::of(tensor, Label(role, &self.name))
    }
}

/// The type and the shape, such as `float32 [?,224,224,3]`, where `?` is a free dimension.
impl fmt::Display for TensorInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(shape) = self.shape() else { return self.dtype().fmt(f) };
        write!(f, "{} [", self.dtype())?;
        for (axis, size) in shape.iter().enumerate() {
            let size: &dyn fmt::Display = if self.is_free(axis) { &"?" } else { size };
            write!(f, "{}{size}", if axis == 0 { "" } else { "," })?;
        }
        f.write_str("]")
    }
}

/// A named entry point of a model, with its own inputs and outputs.
#[derive(Clone, Debug)]
pub struct Signature {
    pub(crate) name: String,
    pub(crate) subgraph: usize,
    pub(crate) inputs: Vec<TensorInfo>,
    pub(crate) outputs: Vec<TensorInfo>,
}

impl Signature {
    /// The name, such as `serving_default`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The inputs, in the order of their indices.
    pub fn inputs(&self) -> &[TensorInfo] {
        &self.inputs
    }

    /// The outputs, in the order of their indices.
    pub fn outputs(&self) -> &[TensorInfo] {
        &self.outputs
    }
}

/// One use of an operator, as the model's file has it.
#[derive(Clone, Copy)]
pub struct NodeInfo<'a> {
    pub(crate) graph: &'a Subgraph,
    pub(crate) node: &'a Node,
}

impl<'a> NodeInfo<'a> {
    /// The operator's name in the model's format, such as `CONV_2D`.
    pub fn operator(&self) -> &'a str {
        &self.node.origin.kind
    }

    /// For `serin inspect`: the name of the composite that the node is, such as `odml.rms_norm`.
    #[cfg(feature = "cli")]
    #[doc(hidden)]
    pub fn composite(&self) -> Option<&'a str> {
        self.node.origin.composite.as_deref().filter(|_| self.node.op_as::<crate::ops::control::Call>().is_some())
    }

    /// The node's name, or its number in a format that has no names.
    pub fn name(&self) -> &'a str {
        &self.node.origin.label
    }

    /// The inputs. `None` is an optional one that is absent.
    pub fn inputs(&self) -> Vec<Option<TensorInfo>> {
        self.node.original_inputs().iter().map(|&id| Some(TensorInfo::new(self.graph, id?))).collect()
    }

    /// The outputs.
    pub fn outputs(&self) -> Vec<TensorInfo> {
        self.node.original_outputs().iter().map(|&id| TensorInfo::new(self.graph, id)).collect()
    }

    /// The options of a custom operator, which in `.tflite` files are usually a FlexBuffers map.
    pub fn options(&self) -> &'a [u8] {
        self.node.origin.options.as_ref().and_then(Bytes::if_unchanged).map_or(&[], |bytes| bytes)
    }

    /// A number from the options of a `.tflite` builtin, or `None` where the file leaves it at its default.
    ///
    /// Fields count from zero in the schema's order, and `T` must be the schema's type; a `bool` is a `u8`.
    pub fn builtin_option<T: Element>(&self, field: u16) -> Option<T> {
        let (file, position) = self.node.origin.builtin_options.as_ref()?;
        Table::field_bytes(file.if_unchanged()?, *position, field, size_of::<T>()).map(bytemuck::pod_read_unaligned)
    }

    /// Why this build cannot run the node, and what to do about it; `None` if it has the operator.
    pub fn unsupported(&self) -> Option<&'a str> {
        Some(&self.node.op_as::<Missing>()?.reason)
    }
}

impl fmt::Debug for NodeInfo<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.node.origin, f)
    }
}
