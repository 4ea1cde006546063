//! Runs one subgraph: holds its inputs, its recent plans and its arena.

mod body;

use std::sync::Arc;
use std::time::Instant;

pub(super) use body::Caller;

use super::NodeProfile;
use super::memory::{Memory, assign};
use super::placement::{Home, Storage};
use super::plan::{Carry, Plan, Work};
use super::run::Run;
use crate::error::{ErrorKind, Result, ensure, err};
use crate::graph::{Host, Recycler, Setup, Subgraph, Value};
use crate::optimize::Specializer;
use crate::tensor::{Block, Shape, Tensor, TensorRef};

const KEPT_PLANS: usize = 8;

/// An arena this many times the size that a plan needs is given back, unless it is small anyway.
const MOST_ARENA_SLACK: usize = 8;
const SMALL_ARENA: usize = 1 << 20;

/// Where a slot's bytes start, and how many there are.
type Extent = (usize, usize);

pub(crate) struct Executor {
    specializer: Specializer,
    /// The current plan is the last.
    plans: Vec<Plan>,
    memory: Memory,
    /// The slots that come after the inputs.
    added_slots: usize,
    carries: Vec<Carry>,
    /// Whether an operator calls it, and takes its outputs away.
    is_body: bool,
    /// The slots that the current plan's places point to; `None` if it has no places yet.
    bound: Option<Vec<Extent>>,
    /// A copy of each output that lies where something else may change it: in a slot, or in the model's file.
    detached: Vec<Option<Tensor>>,
    recycler: Recycler,
}

impl Executor {
    /// `graph` must be simplified. There are no inputs until the caller puts them in [`Self::slots_mut`].
    pub fn new(graph: Arc<Subgraph>) -> Result<Self> {
        Ok(Self {
            specializer: Specializer::new(graph),
            plans: Vec::new(),
            memory: Memory::new()?,
            added_slots: 0,
            carries: Vec::new(),
            is_body: false,
            bound: None,
            detached: Vec::new(),
            recycler: Recycler::default(),
        })
    }

    pub fn graph(&self) -> &Arc<Subgraph> {
        self.specializer.simplified()
    }

    /// The inputs, and then what [`Self::add_slot`] has added.
    pub fn slots(&self) -> &[Tensor] {
        &self.memory.slots
    }

    /// The slots, to write or to replace. The outputs of the last run stay as they are, unless they are carried.
    pub fn slots_mut(&mut self) -> &mut Vec<Tensor> {
        &mut self.memory.slots
    }

    /// Adds a slot that the graph does not read, to carry an output to.
    pub fn add_slot(&mut self, tensor: Tensor) -> usize {
        self.added_slots += 1;
        self.memory.slots.push(tensor);
        self.memory.slots.len() - 1
    }

    /// From the next run on, an output is kept in a slot of its element type, which no other output has.
    pub fn carry(&mut self, carry: Carry) {
        self.carries.retain(|earlier| earlier.output != carry.output);
        self.carries.push(carry);
        self.plans.clear();
    }

    /// Whether the current plan is for the current slots.
    pub fn is_prepared(&self) -> bool {
        self.plans.last().is_some_and(|plan| self.suits(plan))
    }

    /// Whether the next invoke may read a mapped file.
    pub fn may_read_files(&self) -> bool {
        self.plans.last().is_none_or(|plan| plan.reads_files || !self.suits(plan))
    }

    /// Makes a plan for the inputs current, which gives each output of static size its shape and address.
    pub fn prepare(&mut self, setup: &Setup) -> Result<()> {
        if !self.is_prepared() {
            self.switch_plan(setup)?;
            self.detach_outputs().inspect_err(|_| self.plans.clear())?;
        }
        Ok(())
    }

    /// Runs an entry point. If there is a `profile`, each step's time is added to it.
    pub fn invoke(
        &mut self,
        setup: &Setup,
        host: &mut dyn Host,
        mut profile: Option<&mut Vec<NodeProfile>>,
    ) -> Result<()> {
        self.prepare(setup)?;
        for carry in &self.carries {
            self.memory.slots[carry.slot].bytes.make_mut()?;
        }
        self.run(setup, host, profile.as_deref_mut())?;
        let started = profile.is_some().then(Instant::now);
        self.detach_outputs()?;
        self.finish_carries()?;
        if let Some((profile, started)) = profile.zip(started).filter(|_| !self.carries.is_empty()) {
            let row = self.plans.last().map_or(0, |plan| plan.steps.len());
            NodeProfile::record(profile, row, started.elapsed(), &|| NodeProfile::of_carries(self.carries.len()));
        }
        Ok(())
    }

    /// An output of the current plan.
    pub fn output(&self, index: usize) -> Result<TensorRef<'_>> {
        let plan = self.plans.last().ok_or_else(|| err!(NotReady, "there is no output before the first invoke"))?;
        if let Some(carry) = self.carries.iter().find(|carry| carry.output == index) {
            return Ok(self.memory.slots[carry.slot].view());
        }
        match self.detached.get(index) {
            Some(Some(tensor)) => Ok(tensor.view()),
            _ => self.memory.read(&plan.values, plan.values.graph.outputs[index]),
        }
    }

    fn suits(&self, plan: &Plan) -> bool {
        let slots = &self.memory.slots;
        plan.slots.len() == slots.len()
            && plan.slots.iter().zip(slots).all(|(ty, slot)| ty.shape == slot.ty.shape && ty.dtype == slot.ty.dtype)
    }

    fn switch_plan(&mut self, setup: &Setup) -> Result<()> {
        self.bound = None;
        self.detached.clear();
        self.forget_late_values();
        let holds_other_plans = !self.plans.is_empty();
        let Err(error) = self.make_plan_current(setup) else { return Ok(()) };
        // The last plan has lost its outputs, and perhaps its arena, so it must not pass for current.
        self.plans.clear();
        let lacks_memory = matches!(error.kind(), ErrorKind::LimitExceeded | ErrorKind::OutOfMemory);
        if !(lacks_memory && holds_other_plans) {
            return Err(error);
        }
        // What was kept for other shapes must not be the reason that this one does not fit.
        self.recycler = Recycler::default();
        self.memory.arena = Block::zeroed(0)?;
        self.make_plan_current(setup)
    }

    fn make_plan_current(&mut self, setup: &Setup) -> Result<()> {
        let plan = match self.plans.iter().position(|plan| self.suits(plan)) {
            Some(index) => self.plans.remove(index),
            None => self.new_plan(setup)?,
        };
        let needed = plan.values.placement.arena_size;
        let present = self.memory.arena.size();
        let is_wasteful = present > SMALL_ARENA && needed < present / MOST_ARENA_SLACK;
        if needed > present || is_wasteful {
            // The old one goes first, so that the two are never held at once.
            self.memory.arena = Block::zeroed(0)?;
            self.memory.arena = setup.weights.allocate_arena(needed)?;
        }
        self.memory.late.resize(plan.values.types.len(), None);
        self.memory.variables.resize(plan.variables.len(), None);
        self.plans.push(plan);
        if self.plans.len() > KEPT_PLANS {
            self.plans.remove(0);
        }
        Ok(())
    }

    fn new_plan(&mut self, setup: &Setup) -> Result<Plan> {
        let graph = self.specializer.simplified();
        let inputs = &self.memory.slots[..self.memory.slots.len() - self.added_slots];
        let wanted = graph.inputs.len();
        ensure!(wanted == inputs.len(), InvalidModel, "wants {wanted} inputs, got {}", inputs.len());
        for (&id, input) in graph.inputs.iter().zip(inputs) {
            let Value { name, dtype, .. } = &graph[id];
            let got = &input.ty;
            ensure!(*dtype == got.dtype, TypeMismatch, "input '{}' wants {dtype}, got {got}", name.escape_debug());
        }
        let shapes: Vec<Shape> = inputs.iter().map(|input| input.ty.shape.clone()).collect();
        let specialized = self.specializer.specialize(&shapes, setup)?;
        Plan::new(specialized, &self.memory.slots, &self.carries, self.is_body, setup)
    }

    /// Points the static steps at their buffers, unless they already are.
    fn bind(&mut self) -> Result<()> {
        let extents =
            self.memory.slots.iter().map(|slot| &slot.bytes[..]).map(|bytes| (bytes.as_ptr().addr(), bytes.len()));
        if self.bound.as_ref().is_some_and(|bound| bound.iter().copied().eq(extents.clone())) {
            return Ok(());
        }
        let mut bound = self.bound.take().unwrap_or_default();
        let Some(Plan { values, steps, .. }) = self.plans.last_mut() else { return Ok(()) };
        for step in steps {
            match &mut step.work {
                Work::Static(kernel) if !kernel.touches_variable => {
                    self.memory.bind(kernel, &values.graph.nodes[step.node], values)?;
                }
                _ => {}
            }
        }
        bound.clear();
        bound.extend(extents);
        self.bound = Some(bound);
        Ok(())
    }

    fn run(&mut self, setup: &Setup, host: &mut dyn Host, profile: Option<&mut Vec<NodeProfile>>) -> Result<()> {
        self.bind()?;
        let Self { plans, memory, recycler, .. } = self;
        let Some(Plan { values, steps, variables, not_fused, .. }) = plans.last_mut() else { return Ok(()) };
        Run { values, variables, not_fused, memory, recycler, setup, host }.steps(steps, profile)
    }

    fn detach_outputs(&mut self) -> Result<()> {
        let Some(Plan { values, .. }) = self.plans.last() else { return Ok(()) };
        self.detached.resize(values.graph.outputs.len(), None);
        for (index, (&id, copy)) in values.graph.outputs.iter().zip(&mut self.detached).enumerate() {
            let needs_copy = match values.placement.storage_of(id) {
                Some(Storage::Slot(slot)) => {
                    let is_its_own = self.carries.iter().any(|carry| carry.output == index && carry.slot == slot);
                    !(is_its_own && values.fills(id, Storage::Slot(slot)))
                }
                _ => copy.is_none() && matches!(values.placement.homes[id.0], Home::Constant { .. }),
            };
            if needs_copy {
                let output = self.memory.read(values, id)?;
                match copy {
                    Some(copy) => assign(copy, output)?,
                    None => *copy = Some(output.to_tensor()?),
                }
            }
        }
        Ok(())
    }

    /// Copies the carried outputs that could not be written where they belong. Those in other slots are detached.
    fn finish_carries(&mut self) -> Result<()> {
        let Some(Plan { values, .. }) = self.plans.last() else { return Ok(()) };
        for &Carry { output, slot } in &self.carries {
            let id = values.graph.outputs[output];
            if let Some(ty) = values.types[id.0].as_ref().filter(|_| values.fills(id, Storage::Slot(slot))) {
                self.memory.slots[slot].ty.shape.clone_from(&ty.shape);
                continue;
            }
            // Set aside, so that it can be written while the rest of the memory is read.
            let mut slots = std::mem::take(&mut self.memory.slots);
            let value =
                self.detached[output].as_ref().map_or_else(|| self.memory.read(values, id), |copy| Ok(copy.view()));
            let result = value.and_then(|value| assign(&mut slots[slot], value));
            self.memory.slots = slots;
            result?;
        }
        Ok(())
    }

    fn forget_late_values(&mut self) {
        let alive = self.memory.late.iter_mut().filter(|tensor| tensor.is_some());
        alive.filter_map(Option::take).for_each(|tensor| self.recycler.give(tensor.bytes));
    }
}
