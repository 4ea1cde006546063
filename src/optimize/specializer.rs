//! Fits a simplified graph to the shapes of its inputs. The passes run for the first shapes, and later ones reuse them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use super::findings::{Findings, Outline, Refitted};
use super::{fold, fuse, prune, recognize};
use crate::error::Result;
use crate::graph::{Node, Operator, Setup, Subgraph};
use crate::ops::movement::Identity;
use crate::tensor::Shape;

/// Few graphs need more than one. A length of one does, and so does one that happens to equal another size.
const KEPT_TEMPLATES: usize = 4;

pub(crate) struct Specializer {
    simplified: Arc<Subgraph>,
    /// The one that was used last is the last.
    templates: Vec<Template>,
}

/// A fused graph, in which every value has its shape unless that depends on data.
pub(crate) struct Specialized {
    pub graph: Subgraph,
    /// For each node that came close to a fusion, what stood in the way.
    pub not_fused: Arc<[Option<&'static str>]>,
    /// Whether the passes ran, or an earlier result served.
    pub is_fresh: bool,
}

/// The result of the passes, and what it rests on.
struct Template {
    skeleton: Skeleton,
    findings: Findings,
    nodes: Vec<Node>,
    /// The node that has each operator, by the operator's address.
    positions: HashMap<usize, usize>,
    not_fused: Arc<[Option<&'static str>]>,
}

/// All that the passes may know of a graph without asking.
#[derive(PartialEq)]
struct Skeleton {
    /// For each value: its outline, and whether it is a constant.
    values: Vec<(Option<Outline>, bool)>,
    /// The operators of the nodes that inference put in place of others.
    expansions: Vec<&'static str>,
}

impl Specializer {
    pub fn new(simplified: Arc<Subgraph>) -> Self {
        Self { simplified, templates: Vec::new() }
    }

    pub fn simplified(&self) -> &Arc<Subgraph> {
        &self.simplified
    }

    pub fn specialize(&mut self, input_shapes: &[Shape], setup: &Setup) -> Result<Specialized> {
        let (mut graph, nodes) = fold::infer_shapes(&self.simplified, input_shapes, setup)?;
        let skeleton = Skeleton::of(&graph, &nodes);
        let reused = self.templates.iter().rposition(|template| template.refit(&skeleton, &mut graph));
        let template = match reused {
            Some(index) => self.templates.remove(index),
            None => {
                graph.nodes = nodes.into_iter().map(Cow::into_owned).collect();
                Template::new(skeleton, Findings::new(&self.simplified), &mut graph, setup)
            }
        };
        prune::drop_unread_constants(&mut graph);
        let not_fused = template.not_fused.clone();
        self.templates.push(template);
        if self.templates.len() > KEPT_TEMPLATES {
            self.templates.remove(0);
        }
        Ok(Specialized { graph, not_fused, is_fresh: reused.is_none() })
    }
}

impl Skeleton {
    fn of(graph: &Subgraph, nodes: &[Cow<'_, Node>]) -> Self {
        let expanded = nodes.iter().filter(|node| matches!(node, Cow::Owned(_)));
        Self {
            values: graph.values.iter().map(|value| (Outline::of(value), value.constant.is_some())).collect(),
            expansions: expanded.map(|node| node.op.name()).collect(),
        }
    }
}

impl Template {
    /// Runs the passes on `graph`.
    fn new(skeleton: Skeleton, findings: Findings, graph: &mut Subgraph, setup: &Setup) -> Self {
        prune::drop_unread_nodes(graph);
        recognize::recognize(graph, &findings, setup);
        fuse::fuse(graph, &findings, setup);
        let positions = graph.nodes.iter().enumerate().map(|(index, node)| (address(&node.op), index)).collect();
        let not_fused = report_misses(graph, &findings);
        Self { skeleton, findings, nodes: graph.nodes.clone(), positions, not_fused }
    }

    /// Gives `graph` the fused nodes, if the passes would have come to them for its shapes too.
    fn refit(&self, skeleton: &Skeleton, graph: &mut Subgraph) -> bool {
        if self.skeleton != *skeleton {
            return false;
        }
        let Some(refitted) = self.findings.replay(graph) else {
            graph.values.truncate(skeleton.values.len());
            return false;
        };
        graph.nodes.clone_from(&self.nodes);
        for Refitted { first, now } in refitted {
            // A later pass may have dropped the node.
            if let Some(&index) = self.positions.get(&address(&first)) {
                graph.nodes[index].op = now;
            }
        }
        true
    }
}

fn address(op: &Arc<dyn Operator>) -> usize {
    Arc::as_ptr(op).addr()
}

/// The reason for each node that is still there, which also goes to the log.
fn report_misses(graph: &Subgraph, findings: &Findings) -> Arc<[Option<&'static str>]> {
    let misses = findings.take_misses();
    let reasons: HashMap<usize, usize> =
        misses.iter().enumerate().map(|(index, (origin, _))| (Arc::as_ptr(origin).addr(), index)).collect();
    let reason_for = |node: &Node| {
        // This is all that is left of a node that was fused by another way.
        node.op_as::<Identity>().is_none().then_some(())?;
        let (_, reason) = misses[*reasons.get(&Arc::as_ptr(&node.origin).addr())?];
        log::debug!("{} is not fused: {reason}", node.origin);
        Some(reason)
    };
    graph.nodes.iter().map(reason_for).collect()
}
