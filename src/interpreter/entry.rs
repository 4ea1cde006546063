//! One entry point in use: its inputs and outputs, and the executor that they lead to.

use std::collections::{HashMap, HashSet};

use super::link::Linker;
use crate::error::{Error, ErrorKind, Result, ensure, err};
use crate::graph::{Subgraph, UpdatedInput, ValueId};
use crate::model::{Alteration, Key, Model, Signature, TensorInfo, find_value};
use crate::runtime::{Carry, Engine, Executor};
use crate::tensor::Tensor;

/// The inputs or the outputs of an entry point.
pub(super) struct Ports {
    role: &'static str,
    pub infos: Vec<TensorInfo>,
    /// Where the executor has each.
    pub slots: Vec<usize>,
    /// The names that signatures give to tensors of the primary graph.
    aliases: Vec<TensorInfo>,
}

impl Ports {
    fn new(role: &'static str, infos: Vec<TensorInfo>, ids: &[ValueId], aliases: Vec<TensorInfo>) -> Self {
        let slots: HashMap<ValueId, usize> = ids.iter().enumerate().map(|(slot, &id)| (id, slot)).collect();
        Self { role, slots: infos.iter().map(|info| slots[&info.id]).collect(), infos, aliases }
    }

    #[inline]
    pub fn index(&self, key: Key<'_>) -> Result<usize> {
        let index = match key {
            Key::Index(index) => (index < self.infos.len()).then_some(index),
            Key::Name(name) => self.position(name),
        };
        index.ok_or_else(|| key.absent(self.role, &self.infos))
    }

    fn position(&self, name: &str) -> Option<usize> {
        let find = |matches: &dyn Fn(&TensorInfo) -> bool| self.infos.iter().position(matches);
        let bare = |name: &'_ str| name.strip_suffix(":0").unwrap_or(name).len();
        find(&|info| info.name() == name)
            .or_else(|| find(&|info| info.tensor_name() == name))
            .or_else(|| self.aliases.iter().filter(|a| a.name() == name).find_map(|a| find(&|info| info.id == a.id)))
            .or_else(|| find(&|info| info.tensor_name()[..bare(info.tensor_name())] == name[..bare(name)]))
    }
}

pub(super) struct Entry {
    /// `None` for the primary graph.
    pub signature: Option<String>,
    pub inputs: Ports,
    pub outputs: Ports,
    /// Whether the outputs depend on each input.
    pub needed: Vec<bool>,
    /// For the inputs that the model updates in place.
    pub own_carries: Vec<Carry>,
    pub executor: Executor,
    /// Whether the last invoke failed, which leaves the outputs half written.
    pub failed: bool,
}

impl Entry {
    pub fn new(
        linker: &mut Linker,
        engine: &mut Engine,
        name: Option<&str>,
        feeds: &[String],
        fetches: &[String],
    ) -> Result<Self> {
        let model = linker.model.clone();
        let signature = name.map_or(Ok(model.primary()), |name| model.signature(name))?;
        let graph = &model.graph().subgraphs[signature.subgraph];
        let aliases = |ends: fn(&Signature) -> &[TensorInfo]| -> Vec<TensorInfo> {
            let on_primary = model.signatures().iter().filter(|other| name.is_none() && other.subgraph == 0);
            on_primary.flat_map(ends).cloned().collect()
        };
        let resolve = |names: &[String]| names.iter().map(|name| find(&model, signature, name)).collect::<Result<_>>();
        let (mut inputs, mut outputs): (Vec<TensorInfo>, Vec<TensorInfo>) = (resolve(feeds)?, resolve(fetches)?);
        let mut fed = HashSet::new();
        for input in &inputs {
            ensure!(fed.insert(input.id), InvalidArgument, "'{}' is fed twice", input.name().escape_debug());
        }
        inputs.extend(signature.inputs.iter().filter(|input| !fed.contains(&input.id)).cloned());
        if fetches.is_empty() {
            outputs.clone_from(&signature.outputs);
        }

        // An app that feeds or fetches manages the state itself.
        let updated = if feeds.is_empty() && fetches.is_empty() { &graph.updated_inputs[..] } else { &[] };
        let unlisted = updated.iter().filter(|updated| outputs.iter().all(|output| output.id != updated.last));
        let results: Vec<ValueId> = outputs.iter().map(|output| output.id).chain(unlisted.map(|it| it.last)).collect();
        let alteration = alteration(signature.subgraph, graph, &inputs, &results, !fetches.is_empty());
        let input_ids = [&graph.inputs[..], &alteration.feeds].concat();
        let output_ids = alteration.fetches.as_ref().unwrap_or(&graph.outputs);
        let carry = |updated: &UpdatedInput| {
            let output = output_ids.iter().position(|&id| id == updated.last)?;
            Some(Carry { output, slot: input_ids.iter().position(|&id| id == updated.input)? })
        };
        let own_carries = updated.iter().filter_map(carry).collect();
        let outputs = Ports::new("output", outputs, output_ids, aliases(Signature::outputs));
        let mut executor = Executor::new(linker.link(alteration, engine)?)?;
        let is_read: HashMap<ValueId, bool> = input_ids.iter().copied().zip(read_inputs(executor.graph())).collect();
        if !feeds.is_empty() {
            inputs.retain(|input| fed.contains(&input.id) || is_read[&input.id]);
        }
        for &id in &input_ids {
            let info = TensorInfo::new(graph, id);
            let initial =
                info.constant().map_or_else(|| Tensor::zeros(info.initial_type()), |c| c.0.view().to_tensor());
            let within = |error: Error| error.within(&format_args!("input '{}'", info.name().escape_debug()));
            executor.slots_mut().push(initial.map_err(within)?);
        }
        let needed = inputs.iter().map(|input| is_read[&input.id] && input.constant().is_none()).collect();
        let inputs = Ports::new("input", inputs, &input_ids, aliases(Signature::inputs));
        Ok(Self { signature: name.map(str::to_owned), inputs, outputs, needed, own_carries, executor, failed: false })
    }

    /// Where the model cannot be planned for inputs that it was not made for, blames the inputs before the node.
    #[cold]
    pub fn explain(&self, error: Error) -> Error {
        use ErrorKind::{InvalidModel, InvalidValue, ShapeMismatch, SizeMismatch};
        if self.executor.is_prepared()
            || !matches!(error.kind(), InvalidModel | InvalidValue | ShapeMismatch | SizeMismatch)
        {
            return error;
        }
        let resized = self.inputs.infos.iter().zip(&self.inputs.slots).find_map(|(info, &slot)| {
            let wanted = info.shape()?;
            let got = &self.executor.slots()[slot].ty;
            let differs = |axis: usize| wanted[axis] != got.shape[axis] && !info.is_free(axis);
            (wanted.len() != got.shape.rank() || (0..wanted.len()).any(differs)).then_some((info, got))
        });
        let Some((info, got)) = resized else { return error };
        err!(ShapeMismatch, "input '{}' wants {info}, got {got}, which fails at {error}", info.name().escape_debug())
    }
}

/// The tensor that a feed or a fetch names.
fn find(model: &Model, signature: &Signature, name: &str) -> Result<TensorInfo> {
    let graph = &model.graph().subgraphs[signature.subgraph];
    let named_in = |signature: &Signature| {
        signature.outputs.iter().chain(&signature.inputs).find(|info| info.name() == name).cloned()
    };
    named_in(signature)
        .or_else(|| find_value(graph, name).map(|id| TensorInfo::new(graph, id).named(name)))
        .or_else(|| model.signatures().iter().filter(|other| other.subgraph == signature.subgraph).find_map(named_in))
        .ok_or_else(|| err!(NotFound, "the model has no tensor '{}'", name.escape_debug()))
}

/// The least change that gives `graph` these ends, so that most entry points share its whole form.
fn alteration(subgraph: usize, graph: &Subgraph, inputs: &[TensorInfo], outputs: &[ValueId], cut: bool) -> Alteration {
    let mut fed: HashSet<ValueId> = graph.inputs.iter().copied().collect();
    let given: HashSet<ValueId> = graph.outputs.iter().copied().collect();
    let outputs = outputs.iter().copied();
    Alteration {
        subgraph,
        feeds: inputs.iter().map(|input| input.id).filter(|&id| fed.insert(id)).collect(),
        fetches: (cut || outputs.clone().any(|id| !given.contains(&id))).then(|| outputs.collect()),
        reserved: Vec::new(),
    }
}

/// Whether anything reads each input of a pruned graph.
fn read_inputs(graph: &Subgraph) -> impl Iterator<Item = bool> {
    let mut is_read = vec![false; graph.values.len()];
    let ids = graph.nodes.iter().flat_map(|node| node.present_inputs()).chain(graph.outputs.iter().copied());
    ids.for_each(|id| is_read[id.0] = true);
    graph.inputs.iter().map(move |id| is_read[id.0])
}
