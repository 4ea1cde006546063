//! What a row of the operator tables is given to turn one node into Serin's.

use std::sync::Arc;

use once_cell::sync::Lazy;
use prost::Message;

use super::proto::NodeDef;
use crate::error::{Result, err};
use crate::graph::{Node, Operator, Origin, Subgraph, Value, ValueId};
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::cast::Cast;
use crate::ops::compare::{Compare, Comparison};
use crate::ops::control::While;
use crate::ops::missing::Missing;
use crate::ops::movement::{ExpandDims, Measure, Reshape, StridedSlice, Transpose};
use crate::ops::select::Select;
use crate::ops::unary::{Unary, UnaryFunction};
use crate::tensor::{Bytes, DType, Tensor, TensorType};

/// The values of a node's outputs, in order.
pub(super) type Outputs = Result<Vec<ValueId>>;

pub(super) struct Builder<'a> {
    pub graph: &'a mut Subgraph,
    pub def: &'a NodeDef,
    pub inputs: &'a [ValueId],
    pub origin: Arc<Origin>,
}

impl<'a> Builder<'a> {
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

    pub fn dtype(&self, id: ValueId) -> DType {
        self.graph[id].dtype
    }

    /// `op` on all the inputs, with one output of the first one's type.
    pub fn same(&mut self, op: impl Operator) -> Outputs {
        self.like(op, 0)
    }

    /// `op` on all the inputs, with one output of the type of the input at `index`.
    pub fn like(&mut self, op: impl Operator, index: usize) -> Outputs {
        self.typed(op, self.dtype(self.input(index)?))
    }

    /// `op` on all the inputs, with one output.
    pub fn typed(&mut self, op: impl Operator, dtype: DType) -> Outputs {
        Ok(self.emit_many(op, self.inputs, &[dtype]))
    }

    /// A node whose output has the type of its first input, of which it must have at least one.
    pub fn apply(&mut self, op: impl Operator, inputs: &[ValueId]) -> ValueId {
        self.emit(op, inputs, self.dtype(inputs[0]))
    }

    pub fn emit(&mut self, op: impl Operator, inputs: &[ValueId], dtype: DType) -> ValueId {
        self.emit_many(op, inputs, &[dtype])[0]
    }

    pub fn emit_many(&mut self, op: impl Operator, inputs: &[ValueId], dtypes: &[DType]) -> Vec<ValueId> {
        self.push(Arc::new(op), inputs.iter().copied().map(Some).collect(), dtypes)
    }

    pub fn emit_loop(&mut self, op: While, variables: &[ValueId]) -> Vec<ValueId> {
        let dtypes: Vec<DType> = variables.iter().map(|&id| self.dtype(id)).collect();
        self.emit_many(op, variables, &dtypes)
    }

    pub fn push(&mut self, op: Arc<dyn Operator>, inputs: Vec<Option<ValueId>>, dtypes: &[DType]) -> Vec<ValueId> {
        let outputs: Vec<ValueId> = dtypes.iter().map(|&dtype| self.graph.add_value(Value::new("", dtype))).collect();
        self.graph.nodes.push(Node { op, inputs, outputs: outputs.clone(), origin: self.origin.clone() });
        outputs
    }

    /// A stand-in for the node. An operator that the app registers for it gets the encoded node as its options.
    pub fn missing(&mut self, reason: String, dtypes: &[DType]) -> Outputs {
        let (kind, label, options) =
            (self.def.op.clone(), self.def.name.clone(), Bytes::copy_of(&self.def.encode_to_vec())?);
        self.origin = Arc::new(Origin { kind, label, options: Some(options), ..Origin::default() });
        Ok(self.emit_many(Missing { reason }, self.inputs, dtypes))
    }

    pub fn constant(&mut self, tensor: Tensor) -> ValueId {
        self.graph.add_value(Value::from_tensor("", tensor))
    }

    pub fn int(&mut self, value: i32) -> Result<ValueId> {
        Ok(self.constant(Tensor::from_slice([], &[value])?))
    }

    pub fn ints(&mut self, values: &[i32]) -> Result<ValueId> {
        Ok(self.constant(Tensor::from_slice([values.len()], values)?))
    }

    pub fn flag(&mut self, value: bool) -> Result<ValueId> {
        Ok(self.constant(Tensor::new(TensorType::new(DType::Bool, []), Bytes::copy_of(&[value.into()])?)?))
    }

    /// A scalar of the type of `like`.
    pub fn number(&mut self, value: f32, like: ValueId) -> Result<ValueId> {
        let float = self.constant(Tensor::from_slice([], &[value])?);
        Ok(self.cast(float, self.dtype(like)))
    }

    pub fn cast(&mut self, id: ValueId, dtype: DType) -> ValueId {
        if self.dtype(id) == dtype { id } else { self.emit(Cast, &[id], dtype) }
    }

    pub fn unary(&mut self, function: UnaryFunction, input: ValueId) -> ValueId {
        self.apply(Unary(function), &[input])
    }

    pub fn binary(&mut self, function: BinaryFunction, left: ValueId, right: ValueId) -> ValueId {
        self.apply(Binary::new(function), &[left, right])
    }

    pub fn with_number(&mut self, function: BinaryFunction, left: ValueId, right: f32) -> Result<ValueId> {
        let right = self.number(right, left)?;
        Ok(self.binary(function, left, right))
    }

    pub fn compare(&mut self, comparison: Comparison, left: ValueId, right: ValueId) -> ValueId {
        self.emit(Compare(comparison), &[left, right], DType::Bool)
    }

    pub fn select(&mut self, condition: ValueId, then: ValueId, otherwise: ValueId) -> ValueId {
        self.emit(Select { by_rows: false }, &[condition, then, otherwise], self.dtype(then))
    }

    pub fn shape(&mut self, id: ValueId) -> ValueId {
        self.emit(Measure::Shape, &[id], DType::I32)
    }

    /// The size of one dimension, as a scalar.
    pub fn size(&mut self, id: ValueId, axis: i32) -> Result<ValueId> {
        let inputs = [self.shape(id), self.ints(&[axis])?, self.ints(&[0])?, self.ints(&[1])?];
        let (begin_mask, end_mask, ellipsis_mask, new_axis_mask, offset) = Default::default();
        let pick = StridedSlice { begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask: 1, offset };
        Ok(self.apply(pick, &inputs))
    }

    pub fn reshape(&mut self, id: ValueId, sizes: &[i32]) -> Result<ValueId> {
        let sizes = self.ints(sizes)?;
        Ok(self.apply(Reshape, &[id, sizes]))
    }

    pub fn expand(&mut self, id: ValueId, axis: i32) -> Result<ValueId> {
        let axis = self.int(axis)?;
        Ok(self.apply(ExpandDims, &[id, axis]))
    }

    pub fn transpose(&mut self, id: ValueId, order: &[i32]) -> Result<ValueId> {
        let order = self.ints(order)?;
        Ok(self.apply(Transpose, &[id, order]))
    }
}
