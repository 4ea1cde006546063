//! Matches the weights that a file holds to those that the layers ask for.
//!
//! Layers only declare their weights while the graph is built. The values come afterwards, because most files list
//! them in an order that depends on the whole tree of layers.

use std::collections::{BTreeMap, HashMap, HashSet};

use half::{bf16, f16};

use super::config::items;
use super::dialect::Version;
use super::spec::{Spec, snake_case};
use crate::error::{Result, bail, ensure, err};
use crate::import::builder::{Dim, LateConstant, ShapeText, agree, fixed};

use crate::tensor::{Block, DType, Tensor, TensorType};

#[derive(Clone, Debug)]
pub(crate) struct NamedWeight {
    pub name: String,
    pub tensor: Tensor,
}

/// Weights, arranged as their source arranges them.
#[derive(Clone, Debug)]
pub(crate) enum Store {
    Empty,
    /// `.keras` and `.weights.h5`: each object's variables by position, under a path of classes and counters.
    ByPath(BTreeMap<String, Vec<NamedWeight>>),
    /// Legacy HDF5: a list for each layer of the outermost model, with the trainable weights first.
    ByLayer(Vec<(String, Vec<NamedWeight>)>),
    /// TF.js: one list, with names such as `dense_1/kernel`.
    ByName(Vec<NamedWeight>),
    /// The list that `get_weights()` gives.
    Listed(Vec<Tensor>),
}

/// A weight that a layer has asked for.
#[derive(Clone, Debug)]
pub(crate) struct Slot {
    /// The path of the inner object that owns it, such as `/cell`; empty for the layer's own.
    pub part: String,
    pub name: String,
    pub shape: Vec<Dim>,
    /// The type that the graph reads it as: float32 or int8.
    pub dtype: DType,
    pub trainable: bool,
    /// What stands for it in the graph.
    pub constant: LateConstant,
    pub value: Option<Tensor>,
}

impl Slot {
    pub fn of_custom(value: Tensor) -> Self {
        Self {
            part: String::new(),
            name: String::new(),
            shape: fixed(&value.ty.shape),
            dtype: value.ty.dtype,
            trainable: true,
            constant: LateConstant::default(),
            value: Some(value),
        }
    }
}

/// The slots of each layer, by its identity.
pub(crate) type Slots = HashMap<usize, Vec<Slot>>;

/// A slot's layer, and its position there.
type SlotRef<'a> = (&'a Spec, usize);

/// Where a layer stands in its model.
pub(crate) struct Location<'a> {
    pub spec: &'a Spec,
    /// As [`Store::ByPath`] has it.
    pub path: String,
    /// The layer's name, then those of the layers around it, less the outermost.
    names: Vec<&'a str>,
}

/// Every layer once, parents first.
pub(super) fn locate(root: &Spec, version: Version) -> Vec<Location<'_>> {
    fn descend<'a>(at: Location<'a>, version: Version, seen: &mut HashSet<usize>, found: &mut Vec<Location<'a>>) {
        let parent = at.spec;
        let path = at.path.clone();
        let names = at.names.clone();
        found.push(at);
        let mut counters: HashMap<String, usize> = HashMap::new();
        for child in &parent.children {
            let is_new = seen.insert(child.identity);
            if !is_new && version == Version::Keras2 {
                continue;
            }
            let class = snake_case(child.python_class());
            let counter = *counters.entry(class.clone()).and_modify(|counter| *counter += 1).or_default();
            let path = match child.role {
                "layer" if parent.is("Bidirectional") => format!("{path}/forward_layer"),
                "dnn_model" => format!("{path}/layers/{class}"),
                role @ ("layers" | "cells") if counter > 0 => format!("{path}/{role}/{class}_{counter}"),
                role @ ("layers" | "cells") => format!("{path}/{role}/{class}"),
                role => format!("{path}/{role}"),
            };
            if is_new {
                let names = [child.name.as_str()].into_iter().chain(names.iter().copied()).collect();
                descend(Location { spec: child, path, names }, version, seen, found);
            }
        }
    }
    let mut found = Vec::new();
    descend(Location { spec: root, path: String::new(), names: Vec::new() }, version, &mut HashSet::new(), &mut found);
    found
}

/// The parts of a weight's name, less TensorFlow's `:0`.
fn parts(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    name.split(':').next().unwrap_or_default().split('/')
}

/// Whether a weight's name has the layer's name, which may itself hold slashes, among its folders.
fn is_under(weight: &str, layer: &str) -> bool {
    format!("/{weight}").contains(&format!("/{layer}/"))
}

fn is_random_state(weight: &NamedWeight) -> bool {
    !weight.tensor.ty.dtype.is_float() && ["StateVar", "seed_generator"].iter().any(|word| weight.name.contains(word))
}

impl Store {
    /// The type of the first weight of the object at this path.
    pub fn first_type(&self, path: &str) -> Option<DType> {
        let Self::ByPath(objects) = self else { return None };
        Some(objects.get(path)?.first()?.tensor.ty.dtype)
    }

    /// All the weights of a custom layer, which does not say how many it has.
    pub fn of_custom(&self, at: &Location<'_>) -> Vec<Tensor> {
        let under = |weight: &&NamedWeight| is_under(&weight.name, &at.spec.name);
        let found: Vec<&NamedWeight> = match self {
            Self::Empty => Vec::new(),
            Self::Listed(list) => return if at.names.is_empty() { list.clone() } else { Vec::new() },
            Self::ByPath(objects) => {
                let within = |path: &str| {
                    path.strip_prefix(&at.path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
                };
                let objects = objects.iter().filter(|(path, _)| within(path) && !path.ends_with("seed_generator"));
                objects.flat_map(|(_, own)| own).collect()
            }
            Self::ByName(list) => list.iter().filter(under).collect(),
            Self::ByLayer(layers) => {
                let outermost = layers.iter().filter(|(name, _)| at.names.last().is_none_or(|last| name == last));
                // A wrapper's one layer goes by the wrapper's name.
                let takes_all = at.names.len() <= 1 || (at.names.len() == 2 && at.path.ends_with("/layer"));
                outermost.flat_map(|(_, list)| list).filter(|weight| takes_all || under(weight)).collect()
            }
        };
        found.into_iter().filter(|weight| !is_random_state(weight)).map(|weight| weight.tensor.clone()).collect()
    }
}

/// Gives slots their values.
pub(crate) struct Binder<'a> {
    pub root: &'a Spec,
    pub version: Version,
    pub slots: &'a mut Slots,
}

impl<'a> Binder<'a> {
    pub fn bind(&mut self, store: &Store) -> Result<()> {
        match store {
            Store::Empty => Ok(()),
            Store::ByPath(objects) => self.bind_by_path(objects),
            Store::ByLayer(layers) => self.bind_by_layer(layers),
            Store::ByName(list) => self.bind_by_name(list),
            Store::Listed(list) => self.bind_listed(self.root, list),
        }
    }

    /// Takes a layer's weights in the order of `get_weights()`.
    pub fn bind_listed(&mut self, spec: &'a Spec, list: &[Tensor]) -> Result<()> {
        if spec.is_custom() {
            return Ok(());
        }
        let mut places = self.listed(spec);
        places.retain(|(spec, _)| !spec.is_custom());
        let hint = if spec.has_custom() { "; set those of a custom layer by the layer's name" } else { "" };
        let wanted = places.len();
        let count = list.len();
        ensure!(wanted == count, InvalidModel, "{spec} has {wanted} weights, got {count}{hint}");
        places.into_iter().zip(list).try_for_each(|(place, tensor)| self.fill(place, tensor))
    }

    /// The values in the order of `get_weights()`.
    pub fn values(&self, spec: &'a Spec) -> Result<Vec<Tensor>> {
        let value = |(spec, index): SlotRef<'_>| {
            let slot = &self.slots[&spec.identity][index];
            let name = &slot.name;
            slot.value.clone().ok_or_else(|| {
                err!(InvalidModel, "{spec} has no value for its weight '{name}': give the weights with the config")
            })
        };
        self.listed(spec).into_iter().map(value).collect()
    }

    fn bind_by_path(&mut self, objects: &BTreeMap<String, Vec<NamedWeight>>) -> Result<()> {
        for Location { spec, path, .. } in locate(self.root, self.version) {
            let is_wrapper = spec.is("QuantizeWrapper") || spec.is("QuantizeWrapperV2");
            ensure!(!is_wrapper, Unsupported, "{spec}: Keras keeps its weights whole only in `.h5`: save it as that");
            let slots = self.slots.get(&spec.identity).filter(|_| !spec.is_custom());
            let parts: Vec<String> = slots.into_iter().flatten().map(|slot| slot.part.clone()).collect();
            for (index, part) in parts.iter().enumerate() {
                let stored = objects.get(&format!("{path}{part}")).map_or(&[][..], Vec::as_slice);
                // This wrapper stores its layer's kernel again, before its own vector.
                let skipped = usize::from(spec.is("SpectralNormalization") && stored.len() == 2);
                let among = |parts: &[String]| parts.iter().filter(|other| *other == part).count();
                let wanted = among(&parts);
                let count = stored.len() - skipped;
                ensure!(
                    wanted == count,
                    InvalidModel,
                    "{spec} has {wanted} weights, the file {count} at '{path}{part}'"
                );
                self.fill((spec, index), &stored[skipped + among(&parts[..index])].tensor)?;
            }
        }
        Ok(())
    }

    fn bind_by_layer(&mut self, stored: &[(String, Vec<NamedWeight>)]) -> Result<()> {
        let root = self.root;
        let layers = if root.is_container() { &root.children[..] } else { std::slice::from_ref(root) };
        let wanting = layers.iter().map(|layer| (layer, self.trainable_first(layer)));
        let wanting: Vec<_> = wanting.filter(|(_, places)| !places.is_empty()).collect();
        let stored: Vec<(&str, Vec<&NamedWeight>)> = stored
            .iter()
            .map(|(name, list)| {
                (name.as_str(), list.iter().filter(|weight| !is_random_state(weight)).collect::<Vec<_>>())
            })
            .filter(|(_, list)| !list.is_empty())
            .collect();
        let by_name: HashMap<&str, usize> = stored.iter().enumerate().map(|(index, layer)| (layer.0, index)).collect();
        // Keras goes by order, so the weights may come from a twin of the model whose layers have other names.
        let names_match = wanting.iter().all(|(layer, _)| by_name.contains_key(layer.name.as_str()));
        let wanted = wanting.len();
        let count = stored.len();
        if let Some((layer, _)) = wanting.iter().find(|(layer, _)| !by_name.contains_key(layer.name.as_str())) {
            let counts = format_args!("the model has {wanted} layers with weights, and the file {count}");
            ensure!(wanted == count, InvalidModel, "the file has no weights for {layer}: {counts}");
        }
        for (position, (layer, places)) in wanting.into_iter().enumerate() {
            let list = &stored[if names_match { by_name[layer.name.as_str()] } else { position }].1;
            let wanted = places.len();
            let count = list.len();
            ensure!(wanted == count, InvalidModel, "{layer} has {wanted} weights, and the file has {count} for it");
            places.into_iter().zip(list).try_for_each(|(place, weight)| self.fill(place, &weight.tensor))?;
        }
        Ok(())
    }

    fn bind_by_name(&mut self, list: &[NamedWeight]) -> Result<()> {
        let mut by_folder: HashMap<&str, Vec<usize>> = HashMap::new();
        for (index, weight) in list.iter().enumerate() {
            parts(&weight.name)
                .rev()
                .skip(1)
                .chain([""])
                .for_each(|part| by_folder.entry(part).or_default().push(index));
        }
        let mut taken = vec![false; list.len()];
        let locations = locate(self.root, self.version);
        // TensorFlow 1 adds counters to names that are taken. What matches no layer's name goes by order, afterwards.
        for by_order in [false, true] {
            for Location { spec, names, .. } in &locations {
                for index in 0..self.slots.get(&spec.identity).map_or(0, Vec::len) {
                    let slot = &self.slots[&spec.identity][index];
                    if slot.value.is_some() {
                        continue;
                    }
                    let is_named = |at: &usize| {
                        let last = parts(&list[*at].name).next_back().unwrap_or_default();
                        last.trim_end_matches(|letter: char| letter.is_ascii_digit()).trim_end_matches('_') == slot.name
                    };
                    let free_in = |name: &str| {
                        let folder = by_folder.get(name.rsplit('/').next().unwrap_or_default()).into_iter().flatten();
                        folder
                            .copied()
                            .filter(|&at| !taken[at] && (name.is_empty() || is_under(&list[at].name, name)))
                            .collect::<Vec<_>>()
                    };
                    let names = if by_order { &[""][..] } else { names };
                    let found = names.iter().find_map(|name| free_in(name).into_iter().find(is_named));
                    let found = found.or_else(|| free_in(&spec.name).first().copied());
                    match found {
                        Some(at) => {
                            taken[at] = true;
                            self.fill((spec, index), &list[at].tensor)?;
                        }
                        None if by_order => bail!(InvalidModel, "the manifest has no '{}' for {spec}", slot.name),
                        None => {}
                    }
                }
            }
        }
        Ok(())
    }

    fn fill(&mut self, (spec, index): SlotRef<'_>, tensor: &Tensor) -> Result<()> {
        let slot = self.slots.get_mut(&spec.identity).map(|slots| &mut slots[index]);
        let Some(slot) = slot.filter(|_| !spec.is_custom()) else { return Ok(()) };
        let name = slot.name.clone();
        let wanted = &slot.shape;
        let shape = &tensor.ty.shape;
        let fits = agree(wanted, &fixed(shape));
        ensure!(fits, ShapeMismatch, "{spec}: its weight '{name}' wants shape {}, got {shape}", ShapeText(wanted));
        // What no node reads, such as a count, keeps its type.
        let value = match (slot.dtype, tensor.ty.dtype) {
            (wanted, given) if wanted == given || !slot.constant.is_read() => Ok(tensor.clone()),
            (DType::F32, _) => as_float32(tensor),
            (wanted, given) => Err(err!(TypeMismatch, "wants {wanted}, got {given}")),
        };
        slot.value = Some(value.map_err(|error| error.within(&format_args!("{spec}: its weight '{name}'")))?);
        Ok(())
    }

    fn own(&self, spec: &'a Spec) -> Vec<SlotRef<'a>> {
        (0..self.slots.get(&spec.identity).map_or(0, Vec::len)).map(|index| (spec, index)).collect()
    }

    /// The order of `get_weights()`.
    fn listed(&self, spec: &'a Spec) -> Vec<SlotRef<'a>> {
        let is_model = spec.is_container() || spec.is("WideDeepModel");
        if self.version == Version::Keras2 && !is_model {
            return self.trainable_first(spec);
        }
        let mut places: Vec<_> = spec.children.iter().flat_map(|child| self.listed(child)).collect();
        // The one class with both children and a weight of its own lists that after its layer's kernel.
        let at = places.len().min(1);
        places.splice(at..at, self.own_as_listed(spec));
        once_each(places)
    }

    /// A layer's own weights. Each of its inner objects has the trainable ones first.
    fn own_as_listed(&self, spec: &'a Spec) -> Vec<SlotRef<'a>> {
        let slot = |&(_, index): &SlotRef<'_>| &self.slots[&spec.identity][index];
        let mut places = Vec::new();
        for object in self.own(spec).chunk_by(|a, b| slot(a).part == slot(b).part) {
            for trainable in [true, false] {
                places.extend(object.iter().filter(|place| slot(place).trainable == trainable));
            }
        }
        places
    }

    /// The order of `trainable_weights + non_trainable_weights`.
    fn trainable_first(&self, spec: &'a Spec) -> Vec<SlotRef<'a>> {
        once_each(self.by_training(spec).concat())
    }

    fn by_training(&self, spec: &'a Spec) -> [Vec<SlotRef<'a>>; 2] {
        let mut trainable = Vec::new();
        let mut frozen = Vec::new();
        for child in &spec.children {
            let [child_trainable, child_frozen] = self.by_training(child);
            trainable.extend(child_trainable);
            frozen.extend(child_frozen);
        }
        if spec.is("QuantizeWrapper") && spec.is_trainable() {
            // The first version of this wrapper takes over the weights that it rounds, and lists them after the others.
            let names = spec.options.get("quantize_config").map(|settings| items(&settings["config"]["weight_attrs"]));
            let is_rounded = |&(layer, index): &SlotRef<'_>| {
                names.unwrap_or_default().iter().any(|name| *name == self.slots[&layer.identity][index].name)
            };
            let (rounded, others): (Vec<_>, Vec<_>) = trainable.into_iter().partition(is_rounded);
            trainable = [others, rounded].concat();
        }
        for place in self.own(spec) {
            let (_, index) = place;
            let list = if self.slots[&spec.identity][index].trainable { &mut trainable } else { &mut frozen };
            list.push(place);
        }
        if spec.is_trainable() { [trainable, frozen] } else { [Vec::new(), [trainable, frozen].concat()] }
    }
}

fn once_each(mut places: Vec<SlotRef<'_>>) -> Vec<SlotRef<'_>> {
    let mut seen = HashSet::new();
    places.retain(|(spec, index)| seen.insert((spec.identity, *index)));
    places
}

pub(super) fn as_float32(tensor: &Tensor) -> Result<Tensor> {
    let read: &dyn Fn(usize) -> f32 = match tensor.ty.dtype {
        DType::F32 => return Ok(tensor.clone()),
        DType::F16 => &|at| tensor.values::<f16>()[at].to_f32(),
        DType::BF16 => &|at| tensor.values::<bf16>()[at].to_f32(),
        DType::F64 => &|at| tensor.values::<f64>()[at] as f32,
        other => bail!(TypeMismatch, "wants floats, got {other}"),
    };
    let mut block = Block::zeroed_for::<f32>(tensor.ty.shape.elements())?;
    block.values_mut().iter_mut().enumerate().for_each(|(at, value)| *value = read(at));
    Tensor::new(TensorType::new(DType::F32, &tensor.ty.shape), block.into())
}
