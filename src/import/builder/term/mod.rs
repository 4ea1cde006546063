//! Formulas on values of which only the element type is sure to be known, as in an ONNX graph.
//!
//! A [`Term`] stands for a value on a [`Sheet`], and its methods add nodes. What depends on a shape, such as the order
//! of a transposition, is [derived](Sheet::derive) from it by a node that folds away in each plan. So one graph holds
//! for every rank and size.

mod arithmetic;
mod movement;

use std::any::Any;
use std::cell::{RefCell, RefMut};
use std::sync::Arc;

pub(crate) use movement::{position, sizes};

use super::nodes::AddNodes;
use crate::error::{Error, Result};
use crate::graph::{Operator, Origin, Subgraph, Value, ValueId};
use crate::ops::binary::Binary;
use crate::ops::cast::Cast;
use crate::ops::compare::Compare;
use crate::ops::movement::{Concat, Identity, Pad, Split, SplitV, StridedSlice, Transpose};
use crate::ops::onnx::Derived;
use crate::ops::quantize::{Dequantize, Quantize};
use crate::ops::select::Select;
use crate::ops::unary::Unary;
use crate::tensor::{DType, Element, Shape, Tensor};

/// A subgraph under construction.
pub(crate) struct Sheet(RefCell<Page>);

pub(crate) struct Page {
    pub graph: Subgraph,
    /// What the next nodes come from.
    pub origin: Arc<Origin>,
    /// For each value, as far as any are known.
    hints: Vec<Hints>,
    /// The first allocation that failed. Keeping it here lets a formula be written with no error handling.
    failure: Option<Error>,
}

/// What is expected of a value. An app may feed it something else, so a node that rests on a hint must check it.
#[derive(Clone, Default)]
struct Hints {
    rank: Option<usize>,
    /// The shape of the constant that the value is, or is converted from.
    stored_shape: Option<Shape>,
    /// The element type of the tensors in a sequence.
    item_type: Option<DType>,
}

impl AddNodes for Page {
    fn graph(&mut self) -> &mut Subgraph {
        &mut self.graph
    }

    fn origin(&self) -> Arc<Origin> {
        self.origin.clone()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Term<'a> {
    pub sheet: &'a Sheet,
    pub id: ValueId,
}

impl Sheet {
    pub fn new(origin: Arc<Origin>) -> Self {
        let graph = Subgraph { spells_out_conversions: true, ..Subgraph::default() };
        Self(RefCell::new(Page { graph, origin, hints: Vec::new(), failure: None }))
    }

    pub fn page(&self) -> RefMut<'_, Page> {
        self.0.borrow_mut()
    }

    pub fn finish(&self, outputs: &[Term<'_>]) -> Result<Subgraph> {
        let mut page = self.page();
        page.graph.outputs = outputs.iter().map(|output| output.id).collect();
        page.failure.take().map_or_else(|| Ok(std::mem::take(&mut page.graph)), Err)
    }

    pub fn term(&self, id: ValueId) -> Term<'_> {
        Term { sheet: self, id }
    }

    /// Adds a constant, or else an input.
    pub fn add(&self, value: Value) -> Term<'_> {
        let stored_shape = value.shape.clone();
        let rank = stored_shape.as_ref().or(value.declared.as_ref().map(|declared| &declared.sizes)).map(Shape::rank);
        let is_input = value.constant.is_none();
        let id = self.page().graph.add_value(value);
        self.page().graph.inputs.extend(is_input.then_some(id));
        self.term(id).hinting(Hints { rank, stored_shape, item_type: None })
    }

    /// Adds an input for values like `outer`, which is on another sheet.
    pub fn input_like(&self, outer: Term<'_>) -> Term<'_> {
        self.add(Value::new("", outer.dtype())).holding(outer.item_type())
    }

    /// Adds what stands for `outer`, which is on another sheet: a copy of a constant, or else an input.
    pub fn capture(&self, outer: Term<'_>) -> Term<'_> {
        outer.constant().map_or_else(|| self.input_like(outer).hinting(outer.hints()), |tensor| self.constant(tensor))
    }

    pub fn constant(&self, tensor: Tensor) -> Term<'_> {
        self.add(Value::from_tensor("", tensor))
    }

    pub fn array<T: Element>(&self, shape: &[usize], values: &[T]) -> Term<'_> {
        self.constant_or_failure(Tensor::from_slice(shape, values), T::DTYPE)
    }

    fn constant_or_failure(&self, tensor: Result<Tensor>, dtype: DType) -> Term<'_> {
        match tensor {
            Ok(tensor) => self.constant(tensor),
            Err(error) => {
                self.page().failure.get_or_insert(error);
                self.add(Value::new("", dtype))
            }
        }
    }

    pub fn int(&self, value: i64) -> Term<'_> {
        self.array(&[], &[value])
    }

    pub fn ints(&self, values: &[i64]) -> Term<'_> {
        self.array(&[values.len()], values)
    }

    /// A scalar.
    pub fn number(&self, value: f64, dtype: DType) -> Term<'_> {
        match dtype {
            DType::F32 => self.array(&[], &[value as f32]),
            _ if dtype.is_float() => self.array(&[], &[value]).cast(dtype),
            _ => self.int(value as i64).cast(dtype),
        }
    }

    /// Adds a node with an output of each of these types.
    pub fn emit(&self, op: Arc<dyn Operator>, inputs: &[Term<'_>], dtypes: &[DType]) -> Vec<Term<'_>> {
        let hints = Hints::after(&*op, inputs);
        let ids = self.page().push(op, inputs.iter().map(|input| Some(input.id)).collect(), dtypes);
        ids.into_iter().map(|id| self.term(id).hinting(hints.clone())).collect()
    }

    /// A list of integers that follows from others, such as shapes and axes.
    pub fn derive<const N: usize>(
        &self,
        inputs: [Term<'_>; N],
        rule: impl Fn([&[i64]; N]) -> Result<Vec<i64>> + Send + Sync + 'static,
    ) -> Term<'_> {
        let op = Derived::lists(Box::new(move |lists| Ok(vec![rule(std::array::from_fn(|index| &*lists[index]))?])));
        self.emit(op, &inputs, &[DType::I64])[0].of_rank(Some(1))
    }
}

impl Hints {
    fn after(op: &dyn Any, inputs: &[Term<'_>]) -> Self {
        let Some(first) = inputs.first() else { return Self::default() };
        if op.is::<Identity>() || op.is::<Cast>() || op.is::<Dequantize>() {
            return first.hints();
        }
        let cuts = op.is::<StridedSlice>() || op.is::<Split>() || op.is::<SplitV>();
        let keeps_rank = cuts || op.is::<Unary>() || op.is::<Quantize>() || op.is::<Pad>() || op.is::<Transpose>();
        let rank = match () {
            () if keeps_rank => first.rank(),
            () if op.is::<Concat>() => inputs.iter().find_map(|input| input.rank()),
            () if op.is::<Binary>() || op.is::<Compare>() || op.is::<Select>() => {
                inputs.iter().try_fold(0, |rank, input| Some(input.rank()?.max(rank)))
            }
            () => None,
        };
        Self { rank, ..Self::default() }
    }
}

impl<'a> Term<'a> {
    pub fn dtype(self) -> DType {
        self.sheet.page().graph[self.id].dtype
    }

    pub fn constant(self) -> Option<Tensor> {
        self.sheet.page().graph[self.id].tensor()
    }

    /// The constant of 16-bit floats that this is widened from.
    pub fn stored_halves(self) -> Option<Tensor> {
        let graph = &self.sheet.page().graph;
        // Nodes are added in the order of their outputs.
        let producer = graph.nodes.binary_search_by_key(&Some(&self.id), |node| node.outputs.first()).ok()?;
        let widening = Some(&graph.nodes[producer]).filter(|node| node.op_as::<Dequantize>().is_some())?;
        graph[widening.input(0)?].tensor().filter(|stored| matches!(stored.ty.dtype, DType::F16 | DType::BF16))
    }

    /// The values of a short constant of integers.
    pub fn constant_ints(self) -> Option<Vec<i64>> {
        self.constant()?.view().to_short_list().ok()
    }

    /// See [`Hints`].
    pub fn rank(self) -> Option<usize> {
        self.hints().rank
    }

    /// See [`Hints`].
    pub fn stored_shape(self) -> Option<Shape> {
        self.hints().stored_shape
    }

    /// See [`Hints`].
    pub fn item_type(self) -> Option<DType> {
        self.hints().item_type
    }

    pub fn of_rank(self, rank: Option<usize>) -> Self {
        self.hinting(Hints { rank, ..self.hints() })
    }

    /// Says that this has the shape of `other`.
    pub fn like(self, other: Self) -> Self {
        self.hinting(other.hints())
    }

    /// Says what this sequence holds.
    pub fn holding(self, item_type: Option<DType>) -> Self {
        self.hinting(Hints { item_type, ..self.hints() })
    }

    fn hints(self) -> Hints {
        self.sheet.page().hints.get(self.id.0).cloned().unwrap_or_default()
    }

    fn hinting(self, hints: Hints) -> Self {
        let all = &mut self.sheet.page().hints;
        all.resize(all.len().max(self.id.0 + 1), Hints::default());
        all[self.id.0] = hints;
        self
    }

    /// Adds a node whose inputs are this term and then `others`, and whose one output has this term's type.
    pub fn apply(self, op: impl Operator, others: &[Self]) -> Self {
        self.apply_shared(None, Arc::new(op), others)
    }

    /// [`Self::apply`], for an output of another type.
    pub fn apply_as(self, dtype: DType, op: impl Operator, others: &[Self]) -> Self {
        self.apply_shared(Some(dtype), Arc::new(op), others)
    }

    // Not generic, so that there is one copy for all the operators.
    #[inline(never)]
    fn apply_shared(self, dtype: Option<DType>, op: Arc<dyn Operator>, others: &[Self]) -> Self {
        self.sheet.emit(op, &[&[self], others].concat(), &[dtype.unwrap_or(self.dtype())])[0]
    }
}
