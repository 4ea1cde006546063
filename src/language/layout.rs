//! What each input and output of a language model's network is for, and the changes that make it fast.

use super::files::{Conventions, EMBEDDINGS, PER_LAYER_EMBEDDINGS};
use crate::error::{Result, bail, ensure, err};
use crate::graph::{Graph, Setup, Signature, Subgraph, ValueId};
use crate::kernels::Isa;
use crate::optimize::{self, Axis};
use crate::tensor::{DType, Shape};

pub(super) const DECODE: &str = "decode";
const PREFILL_PREFIX: &str = "prefill";
pub(super) const LOGITS: &str = "logits";

/// For a network that leaves these open, where its metadata is silent too.
const USUAL_CONTEXT: usize = 4096;
const USUAL_PREFILL: usize = 128;

/// How the converter names the states of convolutions and of linear attention. No axis of theirs runs over positions,
/// even if one is as long as the context.
const RECURRENT_PREFIXES: [&str; 2] = ["kv_cache_c_", "kv_cache_r_"];

/// What the runtime puts in an input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Tokens,
    Positions,
    /// Lets each token see itself and those before it.
    Mask,
    /// The same, within a window.
    LocalMask,
    /// The positions that a call fills: the first, and twice the end.
    Range,
    /// What the embedder with this name gives for each token.
    Embeddings(&'static str),
    /// What the last call gave as the output of the same name.
    State,
}

impl Role {
    fn of(name: &str, signature: &Signature) -> Result<Self> {
        Ok(match name {
            "tokens" | "token_ids" => Self::Tokens,
            "input_pos" | "positions" => Self::Positions,
            "mask" | "attn_mask" => Self::Mask,
            "local_mask" | "attn_mask_local" | "local_attn_mask" => Self::LocalMask,
            "param_tensor" => Self::Range,
            EMBEDDINGS => Self::Embeddings(EMBEDDINGS),
            PER_LAYER_EMBEDDINGS => Self::Embeddings(PER_LAYER_EMBEDDINGS),
            _ if signature.outputs.iter().any(|(output, _)| output == name) => Self::State,
            _ => bail!(Unsupported, "Serin does not know what to give the input '{}'", name.escape_debug()),
        })
    }

    /// The axis that runs over the tokens of a call.
    pub fn token_axis(self, rank: usize) -> Option<usize> {
        match self {
            Self::Tokens | Self::Positions => rank.checked_sub(1),
            Self::Mask | Self::LocalMask => rank.checked_sub(2),
            Self::Embeddings(_) => (rank > 1).then_some(1),
            Self::Range | Self::State => None,
        }
    }

    pub fn is_mask(self) -> bool {
        matches!(self, Self::Mask | Self::LocalMask)
    }
}

/// A signature that takes tokens.
pub(super) struct Step {
    pub signature: String,
    /// For each of its inputs.
    pub roles: Vec<Role>,
    /// How many tokens it takes.
    pub length: usize,
    /// Whether it takes fewer too.
    pub is_loose: bool,
}

/// An input that is carried from one call to the next.
pub(super) struct StateInput {
    pub name: String,
    /// The axis that runs over the positions, if it is a cache of them all.
    pub position_axis: Option<usize>,
}

pub(super) struct Layout {
    pub decode: Step,
    /// The shortest first.
    pub prefills: Vec<Step>,
    pub states: Vec<StateInput>,
    pub context: usize,
    /// Whether the caches and the masks may be shorter than the context.
    pub can_grow: bool,
    pub window: Option<usize>,
    /// How many positions the local caches hold, if they are ring buffers.
    pub ring_slots: Option<usize>,
    pub vocabulary: usize,
}

impl Layout {
    /// Reads the layout off a network, and frees its sizes where they can be.
    pub fn adapt(graph: &mut Graph, conventions: &Conventions) -> Result<Self> {
        let decode = graph.signatures.iter().find(|signature| signature.name == DECODE).cloned();
        let decode = decode
            .ok_or_else(|| err!(Unsupported, "the model has no signature '{DECODE}', so it is no language model"))?;
        let network = &graph.subgraphs[decode.subgraph];
        let step = Step::of(&decode, network)?;
        ensure!(
            step.length == 1,
            Unsupported,
            "'{DECODE}' takes {} tokens at once, and Serin gives it one",
            step.length
        );
        let logits = decode.outputs.iter().find(|(name, _)| name == LOGITS);
        let &(_, logits) = logits.ok_or_else(|| err!(Unsupported, "'{DECODE}' has no output '{LOGITS}'"))?;
        let context = Context::of(&decode, &step, network, conventions)?;
        let ring_slots = ring_slots(graph, &decode, conventions)?;
        let states = states(&decode, &step, network, &context, ring_slots);
        let has_local_mask = step.roles.contains(&Role::LocalMask);
        ensure!(
            !has_local_mask || conventions.window.is_some(),
            Unsupported,
            "nothing says how wide the local mask's window is"
        );

        let mut layout = Self {
            vocabulary: sizes(network, logits).last().copied().unwrap_or(0),
            decode: step,
            prefills: Vec::new(),
            states,
            context: context.length,
            can_grow: false,
            window: conventions.window,
            ring_slots,
        };
        for signature in graph.signatures.iter_mut().filter(|signature| signature.name.starts_with(PREFILL_PREFIX)) {
            let prefill = layout.prefill(signature, &mut graph.subgraphs[signature.subgraph]);
            layout.prefills.push(prefill.map_err(|error| error.within(&signature.name.escape_debug()))?);
        }
        // Tokens of one call that wrap onto one slot would be added together there.
        layout.prefills.retain(|prefill| ring_slots.is_none_or(|slots| prefill.length <= slots));
        layout.prefills.sort_by_key(|prefill| prefill.length);
        layout.loosen(graph, &context)?;
        Ok(layout)
    }

    /// Whether positions can be taken back, by hiding them again. In a ring buffer they have replaced others.
    pub fn can_rewind(&self) -> bool {
        self.ring_slots.is_none() && self.states.iter().all(|state| state.position_axis.is_some())
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        std::iter::once(&self.decode).chain(&self.prefills)
    }

    /// Also drops the signature's logits, since the last token of a prompt goes through `decode`.
    fn prefill(&self, signature: &mut Signature, graph: &mut Subgraph) -> Result<Step> {
        let step = Step::of(signature, graph)?;
        for StateInput { name, .. } in &self.states {
            let is_there = |ends: &[(String, ValueId)]| ends.iter().any(|(other, _)| other == name);
            let is_carried = is_there(&signature.inputs) && is_there(&signature.outputs);
            ensure!(is_carried, Unsupported, "it does not update '{}' as '{DECODE}' does", name.escape_debug());
        }
        signature.outputs.retain(|(name, _)| self.states.iter().any(|state| state.name == *name));
        graph.outputs = signature.outputs.iter().map(|&(_, id)| id).collect();
        Ok(step)
    }

    /// Makes the longest prefill take any shorter length, and all that is used take shorter caches.
    fn loosen(&mut self, graph: &mut Graph, context: &Context) -> Result<()> {
        let setup = Setup::standalone(Isa::from_environment()?);
        let flattened = |step: &Step| {
            let signature = signature(graph, step);
            (signature, optimize::flattened(&graph.subgraphs, signature.subgraph, &setup))
        };
        let mut networks = vec![flattened(&self.decode)];
        if let Some(longest) = self.prefills.last_mut() {
            let (signature, mut network) = flattened(longest);
            let axes = longest.token_axes(signature, &network);
            // A ring buffer's mask has the length in its columns too, added to the slots, which `loosen` cannot follow.
            let may_loosen = !longest.is_loose && self.ring_slots.is_none();
            longest.is_loose |= may_loosen && optimize::loosen(&mut network, &axes, &setup);
            networks.push((signature, network));
        }
        if self.prefills.last().is_some_and(|longest| longest.is_loose) {
            self.prefills.drain(..self.prefills.len() - 1);
        }
        networks.extend(self.prefills.iter().rev().skip(1).map(flattened));

        let steps = std::iter::once(&self.decode).chain(self.prefills.iter().rev());
        let with_open_context = |(step, (signature, network)): (&Step, &(&Signature, Subgraph))| {
            let mut network = network.clone();
            let axes = self.position_axes(step, signature, &network);
            let has_caches = self.states.iter().any(|state| state.position_axis.is_some());
            (context.is_open || (has_caches && optimize::loosen(&mut network, &axes, &setup))).then_some(())?;
            // An interpreter starts with inputs of the declared sizes.
            let outputs = signature.outputs.iter().filter_map(|(name, value)| self.cache_axis(name, *value));
            for Axis { value, axis } in axes.into_iter().chain(outputs) {
                *network[value].declared.as_mut()?.sizes.get_mut(axis)? = 1;
            }
            Some(network)
        };
        let growing: Option<Vec<Subgraph>> = steps.zip(&networks).map(with_open_context).collect();
        self.can_grow = growing.is_some();
        let (signatures, fixed): (Vec<&Signature>, Vec<Subgraph>) = networks.into_iter().unzip();
        let subgraphs: Vec<usize> = signatures.iter().map(|signature| signature.subgraph).collect();
        for (subgraph, mut network) in subgraphs.into_iter().zip(growing.unwrap_or(fixed)) {
            optimize::leave_weights_in_file(&mut network);
            graph.subgraphs[subgraph] = network;
        }
        let takes_any_length = self.prefills.iter().all(|prefill| prefill.is_loose);
        log::debug!("prefill takes a prompt's true length: {takes_any_length}; the caches grow: {}", self.can_grow);
        Ok(())
    }

    /// The axes of a step's inputs that run over the positions of the context.
    fn position_axes(&self, step: &Step, signature: &Signature, graph: &Subgraph) -> Vec<Axis> {
        let axis_of = |(&(ref name, value), role): (&(String, ValueId), &Role)| match role {
            Role::LocalMask if self.ring_slots.is_some() => None,
            Role::Mask | Role::LocalMask => Some(Axis { value, axis: sizes(graph, value).rank().checked_sub(1)? }),
            _ => self.cache_axis(name, value),
        };
        signature.inputs.iter().zip(&step.roles).filter_map(axis_of).collect()
    }

    /// The same for an input or an output that may be a cache.
    fn cache_axis(&self, name: &str, value: ValueId) -> Option<Axis> {
        Some(Axis { value, axis: self.states.iter().find(|state| state.name == name)?.position_axis? })
    }
}

fn signature<'a>(graph: &'a Graph, step: &Step) -> &'a Signature {
    let found = graph.signatures.iter().find(|signature| signature.name == step.signature);
    found.expect("a step is made from one of the graph's signatures")
}

fn sizes(graph: &Subgraph, id: ValueId) -> Shape {
    graph[id].declared.clone().unwrap_or_default().sizes
}

fn is_free(graph: &Subgraph, id: ValueId, axis: usize) -> bool {
    graph[id].declared.as_ref().is_some_and(|declared| declared.free >> axis & 1 != 0)
}

impl Step {
    fn of(signature: &Signature, graph: &Subgraph) -> Result<Self> {
        let roles = signature.inputs.iter().map(|(name, _)| Role::of(name, signature)).collect::<Result<_>>()?;
        let mut step = Self { signature: signature.name.clone(), roles, length: 0, is_loose: false };
        ensure!(step.roles.contains(&Role::Positions), Unsupported, "there is no input for the tokens' positions");
        for ((name, id), role) in signature.inputs.iter().zip(&step.roles) {
            let takes = |dtypes: &[DType]| dtypes.contains(&graph[*id].dtype);
            let has_its_type = match role {
                Role::Tokens | Role::Positions | Role::Range => takes(&[DType::I32, DType::I64]),
                Role::Mask | Role::LocalMask => takes(&[DType::F32, DType::F16, DType::Bool]),
                Role::Embeddings(_) | Role::State => graph[*id].dtype.size() > 0,
            };
            ensure!(has_its_type, Unsupported, "the input '{}' cannot be {}", name.escape_debug(), graph[*id].dtype);
            let shape = sizes(graph, *id);
            let needs_axis = !matches!(role, Role::Range | Role::State);
            let is_one_sequence =
                role.token_axis(shape.rank()).is_some_and(|axis| shape[..axis].iter().all(|&size| size == 1));
            ensure!(
                is_one_sequence || !needs_axis,
                Unsupported,
                "the input '{}' cannot be {shape}",
                name.escape_debug()
            );
        }
        let axes = step.token_axes(signature, graph);
        let length_of = |axis: &Axis| sizes(graph, axis.value)[axis.axis];
        step.length = length_of(&axes[0]);
        let agree = step.length > 0 && axes.iter().all(|axis| length_of(axis) == step.length);
        ensure!(agree, InvalidModel, "the inputs differ in how many tokens they take");
        step.is_loose = signature.name != DECODE && axes.iter().all(|axis| is_free(graph, axis.value, axis.axis));
        if step.is_loose {
            step.length = USUAL_PREFILL;
        }
        Ok(step)
    }

    fn token_axes(&self, signature: &Signature, graph: &Subgraph) -> Vec<Axis> {
        let axis_of = |(&(_, value), role): (&(String, ValueId), &Role)| {
            Some(Axis { value, axis: role.token_axis(sizes(graph, value).rank())? })
        };
        signature.inputs.iter().zip(&self.roles).filter_map(axis_of).collect()
    }
}

struct Context {
    length: usize,
    /// Whether the file leaves the length to the runtime.
    is_open: bool,
}

impl Context {
    /// The mask has a column for each position.
    fn of(decode: &Signature, step: &Step, graph: &Subgraph, conventions: &Conventions) -> Result<Self> {
        let Some(mask) = input_for(decode, Role::Mask) else {
            // The network makes its own mask. Its caches have more positions than any other dimension has.
            let states = decode.inputs.iter().zip(&step.roles).filter(|(_, role)| **role == Role::State);
            let longest = states.flat_map(|(&(_, id), _)| sizes(graph, id).to_vec()).max();
            let length = conventions.context.into_iter().chain(longest).min();
            return Ok(Self {
                length: length.ok_or_else(|| err!(Unsupported, "the model has no cache"))?,
                is_open: false,
            });
        };
        let columns = columns(graph, mask);
        let length = columns.or(conventions.context).unwrap_or(USUAL_CONTEXT);
        ensure!(length > 0, InvalidModel, "the mask has no columns");
        Ok(Self { length, is_open: columns.is_none() })
    }
}

fn input_for(signature: &Signature, role: Role) -> Option<ValueId> {
    signature.inputs.iter().find(|(name, _)| Role::of(name, signature).ok() == Some(role)).map(|&(_, id)| id)
}

/// Of a mask, unless their number is free.
fn columns(graph: &Subgraph, mask: ValueId) -> Option<usize> {
    let shape = sizes(graph, mask);
    let axis = shape.rank().checked_sub(1)?;
    (!is_free(graph, mask, axis)).then_some(shape[axis])
}

/// A local mask over a ring buffer has other columns than the global mask, in `decode` or else in a prefill.
fn ring_slots(graph: &Graph, decode: &Signature, conventions: &Conventions) -> Result<Option<usize>> {
    let columns_of = |signature: &Signature, role| {
        input_for(signature, role).map(|mask| columns(&graph.subgraphs[signature.subgraph], mask))
    };
    let has_other_columns = |signature: &Signature| {
        let both = columns_of(signature, Role::LocalMask).zip(columns_of(signature, Role::Mask));
        both.is_some_and(|(local, global)| local != global)
    };
    let prefills = || graph.signatures.iter().filter(|signature| signature.name.starts_with(PREFILL_PREFIX));
    if !has_other_columns(decode) && !prefills().any(has_other_columns) {
        return Ok(None);
    }
    let network = &graph.subgraphs[decode.subgraph];
    let has_cache_of = |slots: &usize| {
        let mut states = decode.inputs.iter().filter(|(name, _)| Role::of(name, decode).ok() == Some(Role::State));
        states.any(|&(_, state)| sizes(network, state).contains(slots))
    };
    let slots = columns_of(decode, Role::LocalMask).flatten().filter(has_cache_of);
    let slots = slots.ok_or_else(|| err!(Unsupported, "the local mask fits neither the context nor a ring buffer"))?;
    let window = conventions.window.unwrap_or(1);
    ensure!(window <= slots, Unsupported, "a ring buffer of {slots} slots cannot hold the window of {window}");
    for prefill in prefills() {
        let Some(mask) = input_for(prefill, Role::LocalMask) else { continue };
        let network = &graph.subgraphs[prefill.subgraph];
        let shape = sizes(network, mask);
        let rows = shape.iter().nth_back(1).copied().unwrap_or(0);
        ensure!(
            columns(network, mask).is_none_or(|columns| columns == slots + rows),
            Unsupported,
            "a prefill's local mask is {shape}, and Serin gives it the {slots} slots of a ring buffer and then the tokens"
        );
    }
    Ok(Some(slots))
}

fn states(
    decode: &Signature,
    step: &Step,
    graph: &Subgraph,
    context: &Context,
    ring_slots: Option<usize>,
) -> Vec<StateInput> {
    let inputs = decode.inputs.iter().zip(&step.roles).filter(|(_, role)| **role == Role::State);
    let state = |((name, id), _): (&(String, ValueId), &Role)| {
        let shape = sizes(graph, *id);
        let has_positions =
            |&axis: &usize| if context.is_open { is_free(graph, *id, axis) } else { shape[axis] == context.length };
        let axes: Vec<usize> = (0..shape.rank()).filter(has_positions).collect();
        let is_recurrent = RECURRENT_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        let may_be_ring = !context.is_open && ring_slots == Some(context.length);
        let position_axis = match axes[..] {
            [axis] if !is_recurrent && !may_be_ring => Some(axis),
            _ => None,
        };
        StateInput { name: name.clone(), position_axis }
    };
    inputs.map(state).collect()
}
