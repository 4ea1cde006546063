//! The simplified forms of a model's subgraphs, which its interpreters share along with the weights folded for them.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use once_cell::sync::OnceCell;

use crate::error::{Result, err};
use crate::graph::{Graph, Setup, Subgraph, ValueId};
use crate::optimize;

/// What is done to a subgraph before it is simplified.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Alteration {
    pub subgraph: usize,
    /// Values that become inputs, after the subgraph's own.
    pub feeds: Vec<ValueId>,
    /// Values that become the outputs, in place of the subgraph's own.
    pub fetches: Option<Vec<ValueId>>,
    /// Operators that the app supplies, whose nodes are left as stand-ins that no pass touches.
    pub reserved: Vec<String>,
}

pub(super) struct Variants {
    /// Kept for as long as the model.
    whole: Vec<OnceCell<Arc<Subgraph>>>,
    /// Kept only while in use, as there is no end to the ways of cutting a graph.
    altered: Mutex<Vec<(Alteration, Weak<Subgraph>)>>,
}

impl Variants {
    pub fn new(graph: &Graph) -> Self {
        Self { whole: graph.subgraphs.iter().map(|_| OnceCell::new()).collect(), altered: Mutex::default() }
    }

    pub fn get(&self, graph: &Graph, alteration: Alteration, setup: &Setup) -> Result<Arc<Subgraph>> {
        if alteration == (Alteration { subgraph: alteration.subgraph, ..Alteration::default() }) {
            return self.whole[alteration.subgraph].get_or_try_init(|| alteration.follow(graph, setup)).cloned();
        }
        let mut altered = self.altered.lock().unwrap_or_else(PoisonError::into_inner);
        altered.retain(|(_, variant)| variant.strong_count() > 0);
        if let Some(variant) = altered.iter().filter(|known| known.0 == alteration).find_map(|known| known.1.upgrade())
        {
            return Ok(variant);
        }
        let variant = alteration.follow(graph, setup)?;
        altered.push((alteration, Arc::downgrade(&variant)));
        Ok(variant)
    }
}

impl Alteration {
    fn follow(&self, model: &Graph, setup: &Setup) -> Result<Arc<Subgraph>> {
        let mut graph = model.subgraphs[self.subgraph].clone();
        if !self.reserved.is_empty() {
            optimize::reserve(&mut graph, &self.reserved);
            let stateful = |_| {
                err!(Unsupported, "one of {:?} updates a variable tensor, so it cannot be overridden", self.reserved)
            };
            graph.validate(model.subgraphs.len()).map_err(stateful)?;
        }
        if !self.feeds.is_empty() || self.fetches.is_some() {
            optimize::cut(&mut graph, &self.feeds, self.fetches.as_deref());
        }
        if self.fetches.is_some() {
            graph.validate(model.subgraphs.len())?;
        }
        optimize::inline_calls(&mut graph, &model.subgraphs, &self.reserved);
        optimize::simplify(&mut graph, &model.subgraphs, setup);
        Ok(Arc::new(graph))
    }
}
