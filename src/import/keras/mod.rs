//! Keras models: `.keras`, `.h5`, a JSON config with a weights file, and TF.js layers models.
//!
//! `files` reads a config and a store of weights. `spec` parses the config into a tree of layers, finding each class
//! in the `registry`. `lower` calls the layers on symbols of the `builder`, which adds their nodes to the graph, and
//! `weights` then fills in the weights that they asked for. `serialize` writes the tree back out.

mod builder;
mod config;
mod custom;
mod dialect;
mod files;
mod interface;
mod layers;
mod lower;
mod operations;
mod registry;
mod serialize;
mod spec;
mod summary;
mod tree;
mod vocabulary;
mod weights;
mod wiring;

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt::Debug;

use serde_json::Value as Json;

pub use dialect::Version;
pub(crate) use files::{is_keras, parse_json};
pub(crate) use interface::InputType;
pub(crate) use registry::{class_of, names};
pub use summary::LayerSummary;

use super::tfjs_weights::ReadShards;
use crate::error::{Result, err};
use crate::graph::{Graph, Node, Signature, Subgraph};
use crate::tensor::{Bytes, Tensor};
use dialect::Dialect;
use files::Contents;
use lower::Lowering;
use spec::{Class, Spec};
use tree::Arguments;
use weights::{Binder, Location, Store};

/// The shape of each input or each output of a node.
pub(crate) type Shapes = Vec<Vec<usize>>;

/// The layers and functions that the app supplies.
pub(crate) trait CustomObjects: Any + Debug + Send + Sync {
    fn has(&self, _name: &str) -> bool {
        false
    }

    /// What the app's operator for a node says of its outputs, for each of two sets of input shapes.
    fn output_shapes(&self, _: &Subgraph, _: &Node, _inputs: &[Shapes; 2]) -> Result<[Option<Shapes>; 2]> {
        Ok([None, None])
    }
}

/// None at all.
impl CustomObjects for () {}

/// A layer or a model: its config, and whatever weights it has been given.
#[derive(Clone, Debug)]
pub(crate) struct Saved {
    spec: Spec,
    dialect: Dialect,
    store: Store,
    /// Weights that were set for single layers, by their identities, and take the place of the store's.
    overrides: BTreeMap<usize, Vec<Tensor>>,
}

impl Saved {
    pub fn read(model: &Bytes, read_shards: ReadShards<'_>, custom: &dyn CustomObjects) -> Result<Self> {
        Self::new(files::read(model, read_shards)?, custom)
    }

    pub fn from_json(config: Json, custom: &dyn CustomObjects) -> Result<Self> {
        Self::new(files::from_json(config), custom)
    }

    fn new(contents: Contents, custom: &dyn CustomObjects) -> Result<Self> {
        let Contents { config, version: release, weights: store, vocabularies } = contents;
        let dialect = Dialect::of(release, &config);
        let version = dialect.version;
        let mut spec = Spec::parse(config, version, &|name| custom.has(name))?;
        custom::expect_all_known(&spec, custom)?;
        vocabulary::inline(&mut spec, version, &vocabularies, &store)?;
        Ok(Self { spec, dialect, store, overrides: BTreeMap::new() })
    }

    pub fn class_name(&self) -> &str {
        self.spec.python_class()
    }

    pub fn name(&self) -> &str {
        &self.spec.name
    }

    pub fn version(&self) -> Version {
        self.dialect.version
    }

    /// Takes all the weights from an HDF5 or `.keras` file.
    pub fn read_weights(&mut self, file: &Bytes) -> Result<()> {
        let Contents { weights, vocabularies, .. } = files::read_weights(file)?;
        vocabulary::inline(&mut self.spec, self.dialect.version, &vocabularies, &weights)?;
        (self.store, self.overrides) = (weights, BTreeMap::new());
        Ok(())
    }

    /// Sets the weights of the whole, or of the layer with this name, in the order of Keras's `get_weights()`.
    pub fn set_weights(&mut self, layer: Option<&str>, weights: Vec<Tensor>) -> Result<()> {
        match layer {
            Some(name) => _ = self.overrides.insert(self.find(name)?.identity, weights),
            None => {
                let mut custom = Vec::new();
                self.spec
                    .visit(&mut |spec| custom.extend(matches!(spec.class, Class::Custom(_)).then_some(spec.identity)));
                self.overrides.retain(|identity, _| custom.contains(identity));
                self.store = Store::Listed(weights);
            }
        }
        Ok(())
    }

    /// Holds the weights that have been given to the layers, if the config alone tells their shapes.
    pub fn check_weights(&self, custom: &dyn CustomObjects) -> Result<()> {
        let mut has_custom = false;
        self.spec.visit(&mut |spec| has_custom |= matches!(spec.class, Class::Custom(_)));
        if has_custom || !interface::knows_inputs(&self.spec) {
            return Ok(());
        }
        let (model, _) = self.lower(&[], custom)?;
        self.bind(&mut model.builder.slots.borrow_mut()).map(drop)
    }

    /// The weights of the whole, or of the layer with this name, in the order of Keras's `get_weights()`.
    pub fn weights(&self, layer: Option<&str>, custom: &dyn CustomObjects) -> Result<Vec<Tensor>> {
        if let (Store::Listed(list), None, true) = (&self.store, layer, self.overrides.is_empty()) {
            return Ok(list.clone());
        }
        let (model, _) = self.lower(&[], custom)?;
        self.bind(&mut model.builder.slots.borrow_mut())?.values(layer.map_or(Ok(&self.spec), |name| self.find(name))?)
    }

    /// The graph for inputs of these types, or with none, for those that the config declares.
    pub fn import(&self, inputs: &[InputType], custom: &dyn CustomObjects) -> Result<(Graph, Vec<LayerSummary>)> {
        let (model, signature) = self.lower(inputs, custom)?;
        let (mut slots, mut subgraphs) = (model.builder.slots.take(), model.builder.subgraphs.take());
        let binder = self.bind(&mut slots)?;
        binder.values(&self.spec)?;
        let layers = summary::of(&self.spec, &model, &binder)?;
        for (tensor, uses) in slots.values().flatten().filter_map(|slot| Some((slot.value.as_ref()?, &slot.uses))) {
            for &(subgraph, id) in uses {
                let value = &mut subgraphs[subgraph][id];
                (value.shape, value.constant) = (Some(tensor.ty.shape.clone()), Some(tensor.bytes.clone()));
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

    fn lower<'a>(&'a self, inputs: &[InputType], custom: &'a dyn CustomObjects) -> Result<(Lowering<'a>, Signature)> {
        let model = Lowering::new(self, custom);
        let inputs = interface::inputs(&model, inputs)?;
        let outputs = model.call(&self.spec, Arguments::of(inputs.clone()))?;
        let signature = interface::signature(&model, &inputs, &outputs)?;
        Ok((model, signature))
    }

    fn bind<'a>(&'a self, slots: &'a mut weights::Slots) -> Result<Binder<'a>> {
        let mut binder = Binder { root: &self.spec, version: self.dialect.version, slots };
        binder.bind(&self.store)?;
        for Location { spec, .. } in weights::locate(&self.spec, self.dialect.version) {
            self.overrides.get(&spec.identity).map_or(Ok(()), |list| binder.bind_listed(spec, list))?;
        }
        Ok(binder)
    }

    fn weights_of_custom(&self, at: &Location<'_>) -> Vec<Tensor> {
        self.overrides.get(&at.spec.identity).cloned().unwrap_or_else(|| self.store.of_custom(at))
    }

    fn find(&self, name: &str) -> Result<&Spec> {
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
