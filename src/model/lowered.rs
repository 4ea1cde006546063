//! The forms of a TensorFlow model, which is lowered anew for each choice of feeds and fetches.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::{Model, Shared, TensorInfo};
use crate::error::Result;
use crate::graph::Subgraph;
use crate::import::graphdef::Program;
use crate::tensor::Bytes;

/// The feeds and the fetches.
type Request = [Vec<String>; 2];

pub(super) struct Lowerings {
    program: Program,
    /// Interpreters share each for as long as one of them holds it.
    in_use: Mutex<Vec<(Request, Weak<Shared>)>>,
}

impl Lowerings {
    pub fn tensor(&self, name: &str) -> Result<TensorInfo> {
        let mut graph = Subgraph::default();
        let id = graph.add_value(self.program.describe(name)?);
        Ok(TensorInfo::new(&graph, id))
    }
}

impl Model {
    pub(super) fn of_program(program: Program, file: &Bytes) -> Result<Self> {
        let [producer, min_consumer] = program.versions;
        let shared = Shared::new(program.whole()?, Some(file.clone()));
        let version = format!("{producer}.{min_consumer}");
        let lowerings = Lowerings { program, in_use: Mutex::default() };
        Ok(Self(Arc::new(Shared { version: Some(version), lowerings: Some(lowerings), ..shared })))
    }

    /// A model with these inputs and outputs as its own, if this is one that must be lowered for them.
    pub(crate) fn lowered_for(&self, feeds: &[String], fetches: &[String]) -> Result<Option<Self>> {
        let Some(Lowerings { program, in_use }) = &self.0.lowerings else { return Ok(None) };
        if feeds.is_empty() && fetches.is_empty() {
            return Ok(None);
        }
        let request = [feeds.to_vec(), fetches.to_vec()];
        let mut in_use = in_use.lock().unwrap_or_else(PoisonError::into_inner);
        in_use.retain(|known| known.1.strong_count() > 0);
        if let Some(shared) = in_use.iter().filter(|known| known.0 == request).find_map(|known| known.1.upgrade()) {
            return Ok(Some(Self(shared)));
        }
        let shared =
            Arc::new(Shared { weights: self.weight_cache(), ..Shared::new(program.cut(feeds, fetches)?, None) });
        in_use.push((request, Arc::downgrade(&shared)));
        Ok(Some(Self(shared)))
    }
}
