//! A graph whose transpositions are being rewritten, in a way that can be repeated for other sizes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::shuffle::{Shuffle, is_plain_transpose, order_of};
use crate::graph::{Node, Origin, Subgraph, ValueId};
use crate::ops::movement::{Permute, Reshape};
use crate::optimize::findings::{Findings, Fitted, list_of};

/// Longer routes are not merged, which bounds the work for each new shape.
const MOST_LEGS: usize = 16;

/// One transposition, of a tensor that has the shape of `like`.
#[derive(Clone)]
struct Leg {
    like: ValueId,
    order: Vec<usize>,
}

/// Transpositions one after another, with any reshapes between them: a [`Shuffle`] with the sizes left open.
#[derive(Clone, Default)]
pub(super) struct Route(Vec<Leg>);

impl Route {
    /// One transposition. Whether it moves anything depends on the outline of `like` alone.
    pub fn transposing(graph: &Subgraph, like: ValueId, order: &[usize]) -> Self {
        let route = Self(vec![Leg { like, order: order.to_vec() }]);
        if route.shuffle(graph).is_some_and(|shuffle| shuffle.moves()) { route } else { Self::default() }
    }

    pub fn moves(&self) -> bool {
        !self.0.is_empty()
    }

    fn shuffle(&self, graph: &Subgraph) -> Option<Shuffle> {
        self.0.iter().try_fold(Shuffle::default(), |so_far, Leg { like, order }| {
            so_far.then(&Shuffle::transposing(&graph[*like].shape.as_ref()?.padded_to(order.len()), order))
        })
    }
}

#[derive(Clone)]
pub(super) struct Draft<'a> {
    pub graph: Subgraph,
    pub findings: &'a Findings,
    /// The route of each [`Permute`] that has been made, by its output.
    routes: BTreeMap<ValueId, Route>,
}

impl<'a> Draft<'a> {
    pub fn new(graph: Subgraph, findings: &'a Findings) -> Self {
        Self { graph, findings, routes: BTreeMap::new() }
    }

    /// What a node does, if it is a transposition of a static shape that keeps the meaning of the bytes.
    pub fn route_of(&self, node: &Node) -> Option<Route> {
        if node.op_as::<Permute>().is_some() {
            return self.routes.get(node.outputs.first()?).cloned();
        }
        is_plain_transpose(node, &self.graph).then_some(())?;
        self.findings.constant(&self.graph, node.input(1)?)?;
        Some(Route::transposing(&self.graph, node.input(0)?, &order_of(node, &self.graph)?))
    }

    /// `first` and then `next`, if one shuffle can do both.
    pub fn join(&self, first: &Route, next: &Route) -> Option<Route> {
        let whole = Route([&first.0[..], &next.0].concat());
        if !first.moves() || !next.moves() {
            return Some(whole);
        }
        (whole.0.len() <= MOST_LEGS).then_some(())?;
        let asked = whole.clone();
        let moves = self.findings.ask(&self.graph, move |graph| Some(asked.shuffle(graph)?.moves()))?;
        Some(if moves { whole } else { Route::default() })
    }

    /// Whether two routes put the elements in the same order.
    pub fn agree(&self, a: &Route, b: &Route) -> bool {
        let routes = [a.clone(), b.clone()];
        self.findings.ask(&self.graph, move |graph| routes[0].shuffle(graph) == routes[1].shuffle(graph))
    }

    /// The node that makes `to`, whose shape is known, from `from`.
    pub fn node(&mut self, route: Route, from: ValueId, to: ValueId, origin: &Arc<Origin>) -> Option<Node> {
        let mut node =
            Node { op: Arc::new(Reshape), inputs: vec![Some(from)], outputs: vec![to], origin: origin.clone() };
        if route.moves() {
            let fitted = route.clone();
            let permute = move |graph: &Subgraph| {
                let loops = fitted.shuffle(graph)?.into_loops();
                Some(Fitted::of(Permute { loops, shape: graph[to].shape.clone()? }))
            };
            node.op = self.findings.fit(&self.graph, Box::new(permute))?.op;
            self.routes.insert(to, route);
        } else {
            // As a reshape, which later passes look through.
            let sizes = move |graph: &Subgraph| {
                list_of(&graph[to].shape.as_ref()?.iter().map(|&size| size as i64).collect::<Vec<_>>())
            };
            node.inputs.push(Some(self.findings.add_value(&mut self.graph, Box::new(sizes))?));
        }
        Some(node)
    }
}
