//! The app's own operators, by name.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::CustomOperator;
use crate::error::Result;
use crate::model::NodeInfo;

pub(crate) type Factory = dyn Fn(&NodeInfo<'_>) -> Result<Box<dyn CustomOperator>> + Send + Sync;

/// Serin's operators, and those that the app adds or puts in their place.
#[derive(Clone, Default)]
pub struct Resolver(BTreeMap<String, Arc<Factory>>);

impl Resolver {
    /// Serin's own operators alone.
    pub fn new() -> Self {
        Self::default()
    }

    /// Supplies the operator that models call `name`: a custom one, or a builtin such as `TANH`.
    ///
    /// Each interpreter calls `create` once for each such node that it needs.
    pub fn add<O: CustomOperator>(
        &mut self,
        name: &str,
        create: impl Fn(&NodeInfo<'_>) -> Result<O> + Send + Sync + 'static,
    ) -> &mut Self {
        self.0.insert(name.to_owned(), Arc::new(move |node| Ok(Box::new(create(node)?))));
        self
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    #[cfg(feature = "keras")]
    pub(crate) fn overridden_by(&self, other: &Self) -> Self {
        Self(self.0.iter().chain(&other.0).map(|(name, factory)| (name.clone(), factory.clone())).collect())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Factory> {
        self.0.get(name).map(|factory| &**factory)
    }
}

impl fmt::Debug for Resolver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.names()).finish()
    }
}
