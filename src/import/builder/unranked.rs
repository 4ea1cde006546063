//! Common operations on values whose rank may be unknown, as in a TensorFlow graph. No rule can be asked of these.

use super::nodes::AddNodes;
use crate::error::Result;
use crate::graph::{Operator, ValueId};
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::cast::Cast;
use crate::ops::compare::{Compare, Comparison};
use crate::ops::movement::{ExpandDims, Measure, Reshape, StridedSlice, Transpose};
use crate::ops::select::Select;
use crate::ops::unary::{Unary, UnaryFunction};
use crate::tensor::{Bytes, DType, Tensor, TensorType};

pub(crate) trait Unranked: AddNodes {
    fn dtype(&self, id: ValueId) -> DType;

    /// A node with an output of each of these types.
    fn emit_each<const N: usize>(&mut self, op: impl Operator, inputs: &[ValueId], dtypes: [DType; N]) -> [ValueId; N] {
        let outputs = self.emit_many(op, inputs, &dtypes);
        std::array::from_fn(|index| outputs[index])
    }

    /// A node whose output has the type of its first input, of which it must have at least one.
    fn apply(&mut self, op: impl Operator, inputs: &[ValueId]) -> ValueId {
        self.emit(op, inputs, self.dtype(inputs[0]))
    }

    fn int(&mut self, value: i32) -> Result<ValueId> {
        Ok(self.constant(Tensor::from_slice([], &[value])?))
    }

    fn ints(&mut self, values: &[i32]) -> Result<ValueId> {
        Ok(self.constant(Tensor::from_slice([values.len()], values)?))
    }

    fn flag(&mut self, value: bool) -> Result<ValueId> {
        Ok(self.constant(Tensor::new(TensorType::new(DType::Bool, []), Bytes::copy_of(&[value.into()])?)?))
    }

    /// A scalar of the type of `like`.
    fn number(&mut self, value: f32, like: ValueId) -> Result<ValueId> {
        let float = self.constant(Tensor::from_slice([], &[value])?);
        Ok(self.cast(float, self.dtype(like)))
    }

    fn cast(&mut self, id: ValueId, dtype: DType) -> ValueId {
        if self.dtype(id) == dtype { id } else { self.emit(Cast, &[id], dtype) }
    }

    fn unary(&mut self, function: UnaryFunction, input: ValueId) -> ValueId {
        self.apply(Unary(function), &[input])
    }

    fn binary(&mut self, function: BinaryFunction, left: ValueId, right: ValueId) -> ValueId {
        self.apply(Binary::new(function), &[left, right])
    }

    fn with_number(&mut self, function: BinaryFunction, left: ValueId, right: f32) -> Result<ValueId> {
        let right = self.number(right, left)?;
        Ok(self.binary(function, left, right))
    }

    fn compare(&mut self, comparison: Comparison, left: ValueId, right: ValueId) -> ValueId {
        self.emit(Compare(comparison), &[left, right], DType::Bool)
    }

    fn select(&mut self, condition: ValueId, then: ValueId, otherwise: ValueId) -> ValueId {
        self.emit(Select { by_rows: false }, &[condition, then, otherwise], self.dtype(then))
    }

    fn shape(&mut self, id: ValueId) -> ValueId {
        self.emit(Measure::Shape, &[id], DType::I32)
    }

    /// The size of one dimension, as a scalar.
    fn size(&mut self, id: ValueId, axis: i32) -> Result<ValueId> {
        // A slice of one element, whose axis may count from the end. Its stop is not read.
        let start = self.ints(&[axis])?;
        let stop = self.ints(&[0])?;
        let step = self.ints(&[1])?;
        let inputs = [self.shape(id), start, stop, step];
        let pick = StridedSlice { shrink_axis_mask: 1, ..StridedSlice::default() };
        Ok(self.apply(pick, &inputs))
    }

    fn reshape(&mut self, id: ValueId, sizes: &[i32]) -> Result<ValueId> {
        let sizes = self.ints(sizes)?;
        Ok(self.apply(Reshape, &[id, sizes]))
    }

    fn expand(&mut self, id: ValueId, axis: i32) -> Result<ValueId> {
        let axis = self.int(axis)?;
        Ok(self.apply(ExpandDims, &[id, axis]))
    }

    fn transpose(&mut self, id: ValueId, order: &[i32]) -> Result<ValueId> {
        let order = self.ints(order)?;
        Ok(self.apply(Transpose, &[id, order]))
    }
}
