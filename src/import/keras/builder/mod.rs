//! Tensors that stand for values of the graph, and whose methods add nodes to it.
//!
//! Each [`Symbol`] knows its rank, and the sizes that do not depend on free dimensions, as a Keras tensor does. That
//! is what lets a layer resolve its axes and check its weights. The graph itself gets no shapes from here.

mod arithmetic;
mod movement;
mod products;
mod slicing;

use std::cell::{Cell, RefCell};
use std::fmt;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

pub(super) use products::Window;
pub(super) use slicing::Index;

use super::weights::{Slot, Slots};
use crate::error::{Result, ensure, err};
use crate::graph::{DeclaredShape, Node, Operator, Origin, Subgraph, Value, ValueId};
use crate::limits::Limit;
use crate::tensor::{DType, Element, MAX_RANK, Tensor, try_collect, with_room};

/// The size of a dimension, or `None` if it is free.
pub(crate) type Dim = Option<usize>;

/// Shows a shape with `?` for its free dimensions.
pub(crate) struct ShapeText<'a>(pub &'a [Dim]);

impl fmt::Display for ShapeText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: Vec<String> =
            self.0.iter().map(|size| size.map_or("?".to_owned(), |size| size.to_string())).collect();
        write!(f, "[{}]", sizes.join(","))
    }
}

pub(super) fn fixed(sizes: &[usize]) -> Vec<Dim> {
    sizes.iter().copied().map(Some).collect()
}

pub(crate) struct Builder {
    pub subgraphs: RefCell<Vec<Subgraph>>,
    pub slots: RefCell<Slots>,
    /// What the nodes that are being added come from.
    pub origin: RefCell<Arc<Origin>>,
    current: Cell<usize>,
    node_count: Cell<u64>,
}

#[derive(Clone)]
enum Source {
    Value {
        subgraph: usize,
        id: ValueId,
    },
    /// Constants and weights become values of whichever subgraph reads them.
    Constant(Tensor),
    Weight {
        layer: usize,
        slot: usize,
    },
}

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
    channels_last: Option<Symbol>,
    source: Source,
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
            slots: RefCell::default(),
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
        self.symbol(dtype, shape, Source::Value { subgraph: self.current.get(), id })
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
        let (dtype, shape) = (tensor.ty.dtype, fixed(&tensor.ty.shape));
        let is_short = shape.len() <= 1 && tensor.ty.shape.elements() <= MAX_RANK;
        let ints = if is_short { tensor.view().to_i64s().ok() } else { None };
        self.symbol(dtype, shape, Source::Constant(tensor))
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

    /// The weight that `wanted` describes. A layer that is called again gets the same one.
    pub fn weight(self: &Rc<Self>, layer: usize, wanted: Slot) -> Result<Symbol> {
        let mut slots = self.slots.borrow_mut();
        let slots = slots.entry(layer).or_default();
        let slot = slots.iter().position(|slot| slot.name == wanted.name && slot.part == wanted.part);
        let slot = slot.unwrap_or_else(|| {
            slots.push(wanted.clone());
            slots.len() - 1
        });
        let (name, built, shape) = (&wanted.name, ShapeText(&slots[slot].shape), ShapeText(&wanted.shape));
        ensure!(agree(built.0, shape.0), ShapeMismatch, "one call wants '{name}' to be {built}, and another {shape}");
        Ok(self.symbol(DType::F32, wanted.shape, Source::Weight { layer, slot }))
    }

    /// Adds a node with outputs of these types.
    pub fn node(
        self: &Rc<Self>,
        op: Arc<dyn Operator>,
        inputs: &[&Symbol],
        outputs: Vec<(DType, Vec<Dim>)>,
    ) -> Result<Vec<Symbol>> {
        self.count_node()?;
        let inputs = inputs.iter().map(|input| self.value_of(input).map(Some)).collect::<Result<_>>()?;
        let mut node = Node { op, inputs, outputs: Vec::new(), origin: self.origin.borrow().clone() };
        let mut symbols = Vec::new();
        for (dtype, shape) in outputs {
            ensure!(shape.len() <= MAX_RANK, LimitExceeded, "rank {} is past the limit of {MAX_RANK}", shape.len());
            let id = self.with_graph(|graph| graph.add_value(Value::new("", dtype)));
            node.outputs.push(id);
            symbols.push(self.symbol(dtype, shape, Source::Value { subgraph: self.current.get(), id }));
        }
        self.with_graph(|graph| graph.nodes.push(node));
        Ok(symbols)
    }

    /// Checked as the graph grows, because nested models that each call the next twice grow exponentially.
    pub fn count_node(&self) -> Result<()> {
        self.node_count.set(self.node_count.get() + 1);
        Limit::Nodes.check(self.node_count.get())
    }

    /// Names a value and declares its shape, unless it has a name. Says whether it now has this one.
    pub fn name(&self, symbol: &Symbol, name: &str) -> bool {
        let Source::Value { subgraph, id } = symbol.source else { return false };
        let value = &mut self.subgraphs.borrow_mut()[subgraph][id];
        if value.name.is_empty() {
            (value.name, value.declared) = (name.into(), Some(declared(&symbol.shape)));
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
        match &symbol.source {
            Source::Value { subgraph, id } => {
                ensure!(*subgraph == current, Internal, "a value is read outside its subgraph");
                Ok(*id)
            }
            Source::Constant(tensor) => {
                Ok(self.with_graph(|graph| graph.add_value(Value::from_tensor("", tensor.clone()))))
            }
            Source::Weight { layer, slot } => {
                let mut slots = self.slots.borrow_mut();
                let uses = &mut slots.entry(*layer).or_default()[*slot].uses;
                if let Some(&(_, id)) = uses.iter().rfind(|(subgraph, _)| *subgraph == current) {
                    return Ok(id);
                }
                let id = self.with_graph(|graph| graph.add_value(Value::new("", DType::F32)));
                uses.push((current, id));
                Ok(id)
            }
        }
    }

    fn symbol(self: &Rc<Self>, dtype: DType, shape: Vec<Dim>, source: Source) -> Symbol {
        let builder = self.clone();
        Symbol(Rc::new(Facts {
            dtype,
            shape,
            mask: None,
            row_lengths: None,
            ints: None,
            channels_last: None,
            source,
            builder,
        }))
    }
}

fn narrow(value: i64) -> Result<i32> {
    i32::try_from(value).map_err(|_| err!(LimitExceeded, "{value} is past the limit of a size or an index"))
}

fn declared(shape: &[Dim]) -> DeclaredShape {
    let free = shape.iter().enumerate().map(|(axis, size)| u32::from(size.is_none()) << axis).sum();
    DeclaredShape { sizes: shape.iter().map(|size| size.unwrap_or(1)).collect(), free }
}

/// Whether two shapes can be equal.
pub(super) fn agree(left: &[Dim], right: &[Dim]) -> bool {
    left.len() == right.len()
        && left.iter().zip(right).all(|(left, right)| left.zip(*right).is_none_or(|(a, b)| a == b))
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

    fn knowing(&self, ints: Option<Vec<Option<i64>>>) -> Self {
        self.changed(|facts| facts.ints = ints)
    }

    /// The one integer that the symbol holds, if it is known.
    pub fn known(&self) -> Option<i64> {
        self.ints.as_ref().filter(|ints| ints.len() == 1)?[0]
    }

    /// Adds a node with one output, whose inputs are this symbol and then `others`.
    pub fn apply(&self, op: impl Operator, others: &[&Self], dtype: DType, shape: Vec<Dim>) -> Result<Self> {
        self.apply_shared(Arc::new(op), others, dtype, shape)
    }

    fn apply_shared(&self, op: Arc<dyn Operator>, others: &[&Self], dtype: DType, shape: Vec<Dim>) -> Result<Self> {
        Ok(self.builder().node(op, &[&[self], others].concat(), vec![(dtype, shape)])?.remove(0))
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.dtype, ShapeText(&self.shape))
    }
}
