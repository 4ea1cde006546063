//! Tensors that stand for values of the graph, and whose methods add nodes to it.
//!
//! Each [`Symbol`] knows its rank, and the sizes that do not depend on free dimensions. That is what lets an importer
//! resolve axes and check weights. The graph itself gets no shapes from here but the declared ones of named values.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use super::dims::{Dim, ShapeText, declared, fixed};
use super::nodes::AddNodes;
use crate::error::{Result, ensure, err};
use crate::graph::{Operator, Origin, Subgraph, Value, ValueId};
use crate::limits::Limit;
use crate::tensor::{DType, Element, MAX_RANK, Tensor, try_collect, with_room};

pub(crate) struct Builder {
    pub subgraphs: RefCell<Vec<Subgraph>>,
    /// What the nodes that are being added come from.
    pub origin: RefCell<Arc<Origin>>,
    /// The subgraph that they are added to.
    current: Cell<usize>,
    node_count: Cell<u64>,
}

/// The end of the subgraph that is being built.
struct Cursor<'a> {
    graph: &'a mut Subgraph,
    origin: Arc<Origin>,
}

impl AddNodes for Cursor<'_> {
    fn graph(&mut self) -> &mut Subgraph {
        self.graph
    }

    fn origin(&self) -> Arc<Origin> {
        self.origin.clone()
    }
}

/// One value of one subgraph.
#[derive(Clone, Copy, Debug)]
pub(super) struct Address {
    subgraph: usize,
    id: ValueId,
}

/// A constant whose values are given only after the graph has been built, as weights are.
#[derive(Clone, Debug, Default)]
pub(crate) struct LateConstant {
    /// What stands for it in each subgraph that reads it.
    addresses: Rc<RefCell<Vec<Address>>>,
}

impl LateConstant {
    pub fn is_read(&self) -> bool {
        !self.addresses.borrow().is_empty()
    }

    pub fn fill(&self, subgraphs: &mut [Subgraph], tensor: &Tensor) {
        for &Address { subgraph, id } in self.addresses.borrow().iter() {
            let value = &mut subgraphs[subgraph][id];
            value.shape = Some(tensor.ty.shape.clone());
            value.constant = Some(tensor.bytes.clone());
        }
    }
}

/// What a symbol stands for. A constant of either kind becomes a value of whichever subgraph reads it.
#[derive(Clone)]
pub(super) enum Referent {
    Value(Address),
    Constant(Tensor),
    LateConstant(LateConstant),
}

/// What is known of a tensor while the graph is built.
#[derive(Clone)]
pub(crate) struct Facts {
    pub dtype: DType,
    pub shape: Vec<Dim>,
    /// Which positions hold data and not padding.
    pub mask: Option<Symbol>,
    /// If the tensor is ragged, the length of each row; the symbol itself is then the rows end to end.
    pub row_lengths: Option<Symbol>,
    /// The elements of a short list of integers, such as a shape, as far as they are known.
    pub ints: Option<Vec<Option<i64>>>,
    /// The same tensor with its channels last, if this one only moves them first.
    pub(super) channels_last: Option<Symbol>,
    pub(super) referent: Referent,
    builder: Rc<Builder>,
}

#[derive(Clone)]
pub(crate) struct Symbol(Rc<Facts>);

impl Deref for Symbol {
    type Target = Facts;

    fn deref(&self) -> &Facts {
        &self.0
    }
}

impl Builder {
    pub fn new() -> Rc<Self> {
        Rc::new(Self {
            subgraphs: vec![Subgraph::default()].into(),

            origin: Origin::new("", "").into(),
            current: Cell::new(0),
            node_count: Cell::new(0),
        })
    }

    pub fn input(self: &Rc<Self>, name: &str, dtype: DType, shape: Vec<Dim>) -> Symbol {
        let id = self.with_graph(|graph| {
            let id = graph.add_value(Value { declared: Some(declared(&shape)), ..Value::new(name, dtype) });
            graph.inputs.push(id);
            id
        });
        self.value(dtype, shape, id)
    }

    /// Makes `symbol` an output of the subgraph that is being built.
    pub fn output(&self, symbol: &Symbol) -> Result<ValueId> {
        let id = self.value_of(symbol)?;
        self.with_graph(|graph| graph.outputs.push(id));
        Ok(id)
    }

    /// Builds a subgraph, and returns its number.
    pub fn subgraph(&self, build: &mut dyn FnMut() -> Result<()>) -> Result<usize> {
        self.subgraphs.borrow_mut().push(Subgraph::default());
        let inner = self.subgraphs.borrow().len() - 1;
        let outer = self.current.replace(inner);
        let built = build();
        self.current.set(outer);
        built.map(|()| inner)
    }

    pub fn constant(self: &Rc<Self>, tensor: Tensor) -> Symbol {
        let dtype = tensor.ty.dtype;
        let shape = fixed(&tensor.ty.shape);
        let is_short = shape.len() <= 1 && tensor.ty.shape.elements() <= MAX_RANK;
        let ints = if is_short { tensor.view().to_i64s().ok() } else { None };
        self.symbol(dtype, shape, Referent::Constant(tensor))
            .knowing(ints.map(|ints| ints.into_iter().map(Some).collect()))
    }

    pub fn array<T: Element>(self: &Rc<Self>, shape: &[usize], values: &[T]) -> Result<Symbol> {
        Ok(self.constant(Tensor::from_slice(shape, values)?))
    }

    pub fn int(self: &Rc<Self>, value: i64) -> Result<Symbol> {
        self.array(&[], &[narrow(value)?])
    }

    pub fn ints(self: &Rc<Self>, values: &[i64]) -> Result<Symbol> {
        let mut narrowed = with_room(values.len())?;
        for &value in values {
            narrowed.push(narrow(value)?);
        }
        self.array(&[values.len()], &narrowed)
    }

    pub fn indices(self: &Rc<Self>, values: &[usize]) -> Result<Symbol> {
        self.ints(&try_collect(values.iter().map(|&value| value as i64))?)
    }

    pub fn late_constant(self: &Rc<Self>, constant: &LateConstant, dtype: DType, shape: Vec<Dim>) -> Symbol {
        self.symbol(dtype, shape, Referent::LateConstant(constant.clone()))
    }

    /// Adds a node whose outputs have these types and shapes. Its rule is not asked, so the caller vouches for them.
    pub fn node_of_shapes(
        self: &Rc<Self>,
        op: Arc<dyn Operator>,
        inputs: &[&Symbol],
        outputs: Vec<(DType, Vec<Dim>)>,
    ) -> Result<Vec<Symbol>> {
        self.count_node()?;
        let rank = outputs.iter().map(|(_, shape)| shape.len()).max().unwrap_or(0);
        ensure!(rank <= MAX_RANK, LimitExceeded, "rank {rank} is past the limit of {MAX_RANK}");
        let inputs = inputs.iter().map(|input| self.value_of(input).map(Some)).collect::<Result<_>>()?;
        let dtypes: Vec<DType> = outputs.iter().map(|&(dtype, _)| dtype).collect();
        let origin = self.origin.borrow().clone();
        let ids = self.with_graph(|graph| Cursor { graph, origin }.push(op, inputs, &dtypes));
        Ok(outputs.into_iter().zip(ids).map(|((dtype, shape), id)| self.value(dtype, shape, id)).collect())
    }

    /// Checked as the graph grows, because nested models that each call the next twice grow exponentially.
    pub fn count_node(&self) -> Result<()> {
        self.node_count.set(self.node_count.get() + 1);
        Limit::Nodes.check(self.node_count.get())
    }

    /// Names a value and declares its shape, unless it has a name. Says whether it now has this one.
    pub fn name(&self, symbol: &Symbol, name: &str) -> bool {
        let Referent::Value(Address { subgraph, id }) = symbol.referent else { return false };
        let value = &mut self.subgraphs.borrow_mut()[subgraph][id];
        if value.name.is_empty() {
            value.name = name.into();
            value.declared = Some(declared(&symbol.shape));
        }
        *value.name == *name
    }

    /// Works on the subgraph that is being built.
    pub fn with_graph<T>(&self, work: impl FnOnce(&mut Subgraph) -> T) -> T {
        work(&mut self.subgraphs.borrow_mut()[self.current.get()])
    }

    pub fn value_of(&self, symbol: &Symbol) -> Result<ValueId> {
        ensure!(symbol.row_lengths.is_none(), Unsupported, "takes no ragged tensor: call to_tensor() first");
        let current = self.current.get();
        match &symbol.referent {
            Referent::Value(Address { subgraph, id }) => {
                ensure!(*subgraph == current, Internal, "a value is read outside its subgraph");
                Ok(*id)
            }
            Referent::Constant(tensor) => {
                Ok(self.with_graph(|graph| graph.add_value(Value::from_tensor("", tensor.clone()))))
            }
            Referent::LateConstant(constant) => {
                let mut addresses = constant.addresses.borrow_mut();
                if let Some(address) = addresses.iter().rfind(|address| address.subgraph == current) {
                    return Ok(address.id);
                }
                let id = self.with_graph(|graph| graph.add_value(Value::new("", symbol.dtype)));
                addresses.push(Address { subgraph: current, id });
                Ok(id)
            }
        }
    }

    fn value(self: &Rc<Self>, dtype: DType, shape: Vec<Dim>, id: ValueId) -> Symbol {
        self.symbol(dtype, shape, Referent::Value(Address { subgraph: self.current.get(), id }))
    }

    fn symbol(self: &Rc<Self>, dtype: DType, shape: Vec<Dim>, referent: Referent) -> Symbol {
        let builder = self.clone();
        Symbol(Rc::new(Facts {
            dtype,
            shape,
            mask: None,
            row_lengths: None,
            ints: None,
            channels_last: None,
            referent,
            builder,
        }))
    }
}

/// Sizes and indices are int32 in the graph.
pub(super) fn narrow(value: i64) -> Result<i32> {
    i32::try_from(value).map_err(|_| err!(LimitExceeded, "{value} is past the limit of a size or an index"))
}

impl Symbol {
    pub fn builder(&self) -> &Rc<Builder> {
        &self.0.builder
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The size of the last dimension.
    pub fn depth(&self) -> Result<Dim> {
        Ok(self.shape[self.axis(-1)?])
    }

    /// Resolves an axis that may count from the end.
    pub fn axis(&self, axis: i64) -> Result<usize> {
        let resolved = usize::try_from(if axis < 0 { axis + self.rank() as i64 } else { axis }).ok();
        resolved.filter(|&axis| axis < self.rank()).ok_or_else(|| err!(ShapeMismatch, "{self} has no axis {axis}"))
    }

    /// Resolves, sorts and merges axes.
    pub fn axes(&self, axes: &[i64]) -> Result<Vec<usize>> {
        let resolved = axes.iter().map(|&axis| self.axis(axis)).collect::<Result<Vec<_>>>()?;
        Ok((0..self.rank()).filter(|axis| resolved.contains(axis)).collect())
    }

    pub fn expect_rank(&self, rank: usize) -> Result<&Self> {
        ensure!(self.rank() == rank, ShapeMismatch, "wants a tensor of rank {rank}, got {self}");
        Ok(self)
    }

    /// A copy with other facts about the same value.
    pub fn changed(&self, change: impl FnOnce(&mut Facts)) -> Self {
        let mut facts = Facts::clone(self);
        change(&mut facts);
        Self(Rc::new(facts))
    }

    pub fn with_mask(&self, mask: Option<Self>) -> Self {
        self.changed(|facts| facts.mask = mask)
    }

    pub(super) fn knowing(&self, ints: Option<Vec<Option<i64>>>) -> Self {
        self.changed(|facts| facts.ints = ints)
    }

    /// The one integer that the symbol holds, if it is known.
    pub fn known(&self) -> Option<i64> {
        self.ints.as_ref().filter(|ints| ints.len() == 1)?[0]
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.dtype, ShapeText(&self.shape))
    }
}
