//! Keras models: `.keras`, `.h5`, a JSON config with a weights file, and TF.js layers models.
//!
//! [`files`] reads a config and a store of weights. [`parse`] makes the config a tree of layers, finding each class in
//! the [`registry`]. [`lower`] calls the [`layers`] and [`operations`] on symbols, which adds their nodes to the graph,
//! and [`weights`] then fills in the weights that they asked for. [`serialize`] writes the tree back out.
//!
//! Each module uses only those that come before it in the list that `tests/layers.rs` holds.

mod call;
mod config;
mod custom;
mod dialect;
mod files;
mod interface;
mod lambda;
mod layers;
mod literals;
mod lower;
mod objects;
mod operations;
mod parse;
mod registry;
mod saved;
mod serialize;
mod spec;
mod summary;
mod tree;
mod vocabulary;
mod weights;
mod wiring;

use std::collections::BTreeMap;

use serde_json::Value as Json;

pub use dialect::Version;
pub(crate) use files::{is_keras, parse_json};
pub(crate) use interface::InputType;
pub(crate) use objects::{CustomObjects, ShapeList};
pub(crate) use registry::{class_of, names};
pub(crate) use saved::Saved;
pub use summary::LayerSummary;

use super::tfjs_weights::ReadShards;
use crate::error::Result;
use crate::graph::Graph;
use crate::tensor::{Bytes, Tensor};
use dialect::Dialect;
use files::Contents;
use weights::Store;

impl Saved {
    pub fn read(model: &Bytes, read_shards: ReadShards<'_>, custom: &dyn CustomObjects) -> Result<Self> {
        Self::new(files::read(model, read_shards)?, custom)
    }

    pub fn from_json(config: Json, custom: &dyn CustomObjects) -> Result<Self> {
        Self::new(files::from_json(config), custom)
    }

    fn new(contents: Contents, custom: &dyn CustomObjects) -> Result<Self> {
        let Contents { config, release, weights: store, vocabularies } = contents;
        let dialect = Dialect::of(release, &config);
        let version = dialect.version;
        let mut spec = parse::spec(config, version, &|name| custom.has(name))?;
        parse::expect_all_known(&spec, custom)?;
        vocabulary::inline(&mut spec, version, &vocabularies, &store)?;
        Ok(Self { spec, dialect, store, overrides: BTreeMap::new() })
    }

    /// Takes all the weights from an HDF5 or `.keras` file.
    pub fn read_weights(&mut self, file: &Bytes) -> Result<()> {
        let Contents { weights, vocabularies, .. } = files::read_weights(file)?;
        vocabulary::inline(&mut self.spec, self.dialect.version, &vocabularies, &weights)?;
        self.store = weights;
        self.overrides = BTreeMap::new();
        Ok(())
    }

    /// Holds the weights that have been given to the layers, if the config alone tells their shapes.
    pub fn check_weights(&self, custom: &dyn CustomObjects) -> Result<()> {
        if self.spec.has_custom() || !interface::knows_inputs(&self.spec) {
            return Ok(());
        }
        let (model, _) = lower::model(self, &[], custom)?;
        self.bind(&mut model.slots.borrow_mut()).map(drop)
    }

    /// The weights of the whole, or of the layer with this name, in the order of Keras's `get_weights()`.
    pub fn weights(&self, layer: Option<&str>, custom: &dyn CustomObjects) -> Result<Vec<Tensor>> {
        if let (Store::Listed(list), None, true) = (&self.store, layer, self.overrides.is_empty()) {
            return Ok(list.clone());
        }
        let (model, _) = lower::model(self, &[], custom)?;
        self.bind(&mut model.slots.borrow_mut())?.values(layer.map_or(Ok(&self.spec), |name| self.find(name))?)
    }

    /// The graph for inputs of these types, or with none, for those that the config declares.
    pub fn import(&self, inputs: &[InputType], custom: &dyn CustomObjects) -> Result<(Graph, Vec<LayerSummary>)> {
        let (model, signature) = lower::model(self, inputs, custom)?;
        let mut slots = model.slots.take();
        let mut subgraphs = model.builder.subgraphs.take();
        let binder = self.bind(&mut slots)?;
        binder.values(&self.spec)?;
        let layers = summary::of(&self.spec, &model, &binder)?;
        for slot in slots.values().flatten() {
            if let Some(tensor) = &slot.value {
                slot.constant.fill(&mut subgraphs, tensor);
            }
        }
        let graph = Graph { subgraphs, signatures: vec![signature], ..Graph::default() };
        graph.validate()?;
        Ok((graph, layers))
    }

    /// The config in the form of either Keras.
    pub fn serialize(&self, form: Version, custom: &dyn CustomObjects) -> Result<Json> {
        serialize::config(self, form, custom)
    }
}
