//! A parsed config together with its weights.

use std::collections::BTreeMap;

use super::dialect::{Dialect, Version};
use super::spec::Spec;
use super::weights::{self, Binder, Location, Store};
use crate::error::{Result, err};
use crate::tensor::Tensor;

/// A layer or a model: its config, and whatever weights it has been given.
#[derive(Clone, Debug)]
pub(crate) struct Saved {
    pub(super) spec: Spec,
    pub(super) dialect: Dialect,
    pub(super) store: Store,
    /// Weights that were set for single layers, by their identities, and take the place of the store's.
    pub(super) overrides: BTreeMap<usize, Vec<Tensor>>,
}

impl Saved {
    pub fn class_name(&self) -> &str {
        self.spec.python_class()
    }

    pub fn name(&self) -> &str {
        &self.spec.name
    }

    pub fn version(&self) -> Version {
        self.dialect.version
    }

    /// Sets the weights of the whole, or of the layer with this name, in the order of Keras's `get_weights()`.
    pub fn set_weights(&mut self, layer: Option<&str>, weights: Vec<Tensor>) -> Result<()> {
        match layer {
            Some(name) => _ = self.overrides.insert(self.find(name)?.identity, weights),
            None => {
                let mut custom = Vec::new();
                self.spec.visit(&mut |spec| custom.extend(spec.is_custom().then_some(spec.identity)));
                self.overrides.retain(|identity, _| custom.contains(identity));
                self.store = Store::Listed(weights);
            }
        }
        Ok(())
    }

    /// Gives the slots their values.
    pub(super) fn bind<'a>(&'a self, slots: &'a mut weights::Slots) -> Result<Binder<'a>> {
        let mut binder = Binder { root: &self.spec, version: self.dialect.version, slots };
        binder.bind(&self.store)?;
        for Location { spec, .. } in weights::locate(&self.spec, self.dialect.version) {
            self.overrides.get(&spec.identity).map_or(Ok(()), |list| binder.bind_listed(spec, list))?;
        }
        Ok(binder)
    }

    pub(super) fn weights_of_custom(&self, at: &Location<'_>) -> Vec<Tensor> {
        self.overrides.get(&at.spec.identity).cloned().unwrap_or_else(|| self.store.of_custom(at))
    }

    pub(super) fn find(&self, name: &str) -> Result<&Spec> {
        let mut named = weights::locate(&self.spec, self.dialect.version).into_iter().filter(|at| at.spec.name == name);
        match (named.next(), named.next()) {
            (Some(at), None) => Ok(at.spec),
            (None, _) => Err(err!(NotFound, "there is no layer named {name:?}")),
            _ => {
                Err(err!(InvalidArgument, "several layers are named {name:?}: set the weights of the model around one"))
            }
        }
    }
}
