//! What the passes have learnt from shapes, kept so that other shapes can be held to it without running them again.
//!
//! A pass may use a value's [`Outline`] freely, since a result is only reused for the same outlines. Anything else
//! that depends on sizes, or on a constant that was folded from sizes, it must get through [`Findings`].

use std::cell::RefCell;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::graph::{Operator, Origin, Subgraph, Value, ValueId};
use crate::tensor::Tensor;

/// A shape with its sizes left out, but for those that change what broadcasting and transposing do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Outline {
    rank: u8,
    pub is_empty: bool,
    /// Bit `n` is set if dimension `n` has size one.
    units: u32,
}

impl Outline {
    pub fn of(value: &Value) -> Option<Self> {
        let shape = value.shape.as_ref()?;
        let units = shape.iter().rfold(0, |units, &size| units << 1 | u32::from(size == 1));
        Some(Self { rank: shape.rank() as u8, is_empty: shape.contains(&0), units })
    }

    pub fn rank(self) -> usize {
        self.rank.into()
    }

    pub fn is_unit(self, axis: usize) -> bool {
        self.units >> axis & 1 != 0
    }

    pub fn has_one_element(self) -> bool {
        self.units.count_ones() == u32::from(self.rank)
    }
}

/// An operator that has sizes in it, and the values that it reads and writes where those depend on sizes too.
pub(super) struct Fitted {
    pub op: Arc<dyn Operator>,
    pub ends: SmallVec<[ValueId; 4]>,
}

impl Fitted {
    /// For a node whose wiring does not depend on sizes.
    pub fn of(op: impl Operator) -> Self {
        Self { op: Arc::new(op), ends: SmallVec::new() }
    }
}

/// An operator that a pass fitted to the first shapes, and the one to use in its place.
pub(super) struct Refitted {
    pub first: Arc<dyn Operator>,
    pub now: Arc<dyn Operator>,
}

type FromShapes<T> = Box<dyn Fn(&Subgraph) -> T + Send>;

enum Finding {
    /// By far the commonest question, so it needs no closure.
    SameShape {
        pair: [ValueId; 2],
        answer: bool,
    },
    /// Whether a question still has its answer.
    Answer(FromShapes<bool>),
    /// How to make the next value that a pass added.
    Value(FromShapes<Option<Value>>),
    Operator {
        fit: FromShapes<Option<Fitted>>,
        first: Option<Fitted>,
    },
}

/// A point to go back to.
#[derive(Clone, Copy)]
pub(super) struct Mark(usize);

/// In the order in which they were made, since later ones speak of the values that earlier ones add.
#[derive(Default)]
pub(super) struct Findings {
    /// For each value of the simplified graph, whether it is a constant there, and so the same for any shapes.
    is_fixed: Vec<bool>,
    log: RefCell<Vec<Finding>>,
    /// Nodes that came close to a fusion, and what stood in the way.
    misses: RefCell<Vec<(Arc<Origin>, &'static str)>>,
}

impl Findings {
    pub fn new(simplified: &Subgraph) -> Self {
        Self { is_fixed: simplified.values.iter().map(|value| value.constant.is_some()).collect(), ..Self::default() }
    }

    /// Whether both values have a shape, and it is the same one.
    pub fn same_shape(&self, graph: &Subgraph, a: ValueId, b: ValueId) -> bool {
        let answer = have_same_shape(graph, [a, b]);
        if a != b && Outline::of(&graph[a]) == Outline::of(&graph[b]) {
            self.record(Finding::SameShape { pair: [a, b], answer });
        }
        answer
    }

    /// Asks anything of the shapes and the constants.
    pub fn ask<T: Clone + PartialEq + Send + 'static>(
        &self,
        graph: &Subgraph,
        question: impl Fn(&Subgraph) -> T + Send + 'static,
    ) -> T {
        let answer = question(graph);
        let expected = answer.clone();
        self.record(Finding::Answer(Box::new(move |graph| question(graph) == expected)));
        answer
    }

    /// The value, if it is a constant. The passes' result then holds only where it is the same.
    pub fn constant<'a>(&self, graph: &'a Subgraph, id: ValueId) -> Option<&'a Value> {
        let value = &graph[id];
        value.constant.as_ref()?;
        if self.is_fixed.get(id.0) != Some(&true) {
            let Tensor { ty, bytes } = value.tensor()?;
            self.record(Finding::Answer(Box::new(move |graph| {
                graph[id].shape.as_ref() == Some(&ty.shape) && graph[id].constant.as_deref() == Some(&bytes[..])
            })));
        }
        Some(value)
    }

    /// The values of a constant that lists sizes or axes.
    pub fn ints(&self, graph: &Subgraph, id: ValueId) -> Option<Vec<i64>> {
        ints_of(self.constant(graph, id)?)
    }

    /// Adds a value that is made anew for other shapes. Every value that a pass adds must come through here.
    pub fn add_value(&self, graph: &mut Subgraph, make: FromShapes<Option<Value>>) -> Option<ValueId> {
        let id = graph.add_value(make(graph)?);
        self.record(Finding::Value(make));
        Some(id)
    }

    /// Makes an operator that is made anew for other shapes, which must lead to the same [`Fitted::ends`].
    pub fn fit(&self, graph: &Subgraph, fit: FromShapes<Option<Fitted>>) -> Option<Fitted> {
        let first = fit(graph);
        let copy = first.as_ref().map(|fitted| Fitted { op: fitted.op.clone(), ends: fitted.ends.clone() });
        self.record(Finding::Operator { fit, first });
        copy
    }

    pub fn mark(&self) -> Mark {
        Mark(self.log.borrow().len())
    }

    /// Drops the findings of an attempt that left no trace in the graph.
    pub fn forget_since(&self, mark: Mark) {
        self.log.borrow_mut().truncate(mark.0);
    }

    pub fn note_miss(&self, origin: &Arc<Origin>, reason: &'static str) {
        self.misses.borrow_mut().push((origin.clone(), reason));
    }

    pub fn take_misses(&self) -> Vec<(Arc<Origin>, &'static str)> {
        self.misses.take()
    }

    /// Holds other shapes to the findings, adds the passes' values to `graph`, and makes the fitted operators anew.
    /// Gives `None` at the first finding that does not hold.
    pub fn replay(&self, graph: &mut Subgraph) -> Option<Vec<Refitted>> {
        let mut refitted = Vec::new();
        for finding in self.log.borrow().iter() {
            match finding {
                Finding::SameShape { pair, answer } => (have_same_shape(graph, *pair) == *answer).then_some(())?,
                Finding::Answer(holds) => holds(graph).then_some(())?,
                Finding::Value(make) => _ = graph.add_value(make(graph)?),
                Finding::Operator { fit, first } => match (first, fit(graph)) {
                    (Some(first), Some(now)) if first.ends == now.ends => {
                        refitted.push(Refitted { first: first.op.clone(), now: now.op });
                    }
                    (None, None) => {}
                    _ => return None,
                },
            }
        }
        Some(refitted)
    }

    fn record(&self, finding: Finding) {
        self.log.borrow_mut().push(finding);
    }
}

fn have_same_shape(graph: &Subgraph, [a, b]: [ValueId; 2]) -> bool {
    graph[a].shape.is_some() && graph[a].shape == graph[b].shape
}

/// The values of a constant that lists sizes or axes.
pub(super) fn ints_of(value: &Value) -> Option<Vec<i64>> {
    value.tensor()?.view().to_short_list().ok()
}

/// A constant that lists sizes or axes.
pub(super) fn list_of(values: &[i64]) -> Option<Value> {
    Some(Value::from_tensor("", Tensor::from_slice([values.len()], values).ok()?))
}
