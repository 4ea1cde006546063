//! Runs one subgraph: holds its inputs, its recent plans and its arena.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;

use super::NodeProfile;
use super::plan::{Home, Plan, Step, Work};
use crate::error::{Result, ensure, err};
use crate::graph::{Host, Io, Operand, Place, Recycler, Setup, Subgraph, Value, ValueId};
use crate::tensor::{Block, Bytes, DType, Pages, Tensor, TensorRef, TensorType};

const KEPT_PLANS: usize = 8;

/// An arena this many times the size that a plan needs is given back.
const MOST_ARENA_SLACK: usize = 8;

pub(crate) struct Executor {
    graph: Arc<Subgraph>,
    /// The current plan is the last.
    plans: Vec<Plan>,
    memory: Memory,
    /// The inputs that the current plan's places point to; `None` if it has no places yet.
    bound: Option<Vec<(usize, usize)>>,
    /// For each output that would otherwise lie in an input, a copy that setting the input leaves alone.
    detached: Vec<Option<Tensor>>,
    recycler: Recycler,
}

/// All the bytes that a plan's homes refer to, but for the constants.
struct Memory {
    inputs: Vec<Tensor>,
    arena: Block,
    late: Vec<Option<Tensor>>,
}

/// The parts of a plan that say where its values are.
#[derive(Clone, Copy)]
struct Layout<'a> {
    graph: &'a Subgraph,
    homes: &'a [(Home, Option<TensorType>)],
    buffers: &'a [(usize, usize)],
}

impl Plan {
    fn layout(&self) -> Layout<'_> {
        Layout { graph: &self.graph, homes: &self.homes, buffers: &self.buffers }
    }

    fn split(&mut self) -> (Layout<'_>, &mut [Step]) {
        (Layout { graph: &self.graph, homes: &self.homes, buffers: &self.buffers }, &mut self.steps)
    }
}

impl Memory {
    /// The type and the place of a value.
    fn locate<'a>(&'a self, layout: Layout<'a>, id: ValueId) -> Result<(&'a TensorType, Place)> {
        let unset =
            || err!(NotReady, "'{}' has no value until an invoke succeeds", layout.graph[id].name.escape_debug());
        let (home, Some(ty)) = &layout.homes[id.0] else {
            let tensor = self.late[id.0].as_ref().ok_or_else(unset)?;
            return Ok((&tensor.ty, Place::of(&tensor.bytes)));
        };
        let len = ty.dtype.byte_size(ty.shape.elements())?;
        let part =
            |bytes: &[u8], offset: usize| Place::of(if ty.dtype.is_sized() { &bytes[offset..][..len] } else { bytes });
        let place = match *home {
            Home::Constant { owner, offset } => part(layout.graph[owner].constant.as_ref().ok_or_else(unset)?, offset),
            Home::Input { index, offset } => part(&self.inputs[index].bytes, offset),
            Home::Arena { buffer, offset } => self.in_arena(layout.buffers[buffer].0 + offset, len),
            Home::Late => return Err(unset()),
        };
        Ok((ty, place))
    }

    fn in_arena(&self, offset: usize, len: usize) -> Place {
        assert!(offset + len <= self.arena.size());
        Place::new(self.arena.start().wrapping_add(offset), len)
    }

    fn read<'a>(&'a self, layout: Layout<'a>, id: ValueId) -> Result<TensorRef<'a>> {
        let (ty, place) = self.locate(layout, id)?;
        // SAFETY: the place is in `self` or the plan, and only a static step writes there, which nothing that holds
        // the result runs.
        Ok(TensorRef { ty, bytes: unsafe { place.bytes() } })
    }

    /// The buffer that a value is in, unless that is the arena.
    fn owner<'a>(&'a self, layout: Layout<'a>, id: ValueId) -> Option<&'a Bytes> {
        match layout.homes[id.0].0 {
            Home::Constant { owner, .. } => layout.graph[owner].constant.as_ref(),
            Home::Input { index, .. } => Some(&self.inputs[index].bytes),
            Home::Arena { .. } => None,
            Home::Late => Some(&self.late[id.0].as_ref()?.bytes),
        }
    }
}

impl Executor {
    /// `graph` must be simplified. There are no inputs until the caller puts them in [`Self::inputs_mut`].
    pub fn new(graph: Arc<Subgraph>) -> Result<Self> {
        let memory = Memory { inputs: Vec::new(), arena: Block::zeroed(0)?, late: Vec::new() };
        Ok(Self { graph, plans: Vec::new(), memory, bound: None, detached: Vec::new(), recycler: Recycler::default() })
    }

    pub fn graph(&self) -> &Arc<Subgraph> {
        &self.graph
    }

    pub fn inputs(&self) -> &[Tensor] {
        &self.memory.inputs
    }

    /// The inputs, to write or to replace. The outputs of the last run stay as they are.
    pub fn inputs_mut(&mut self) -> &mut Vec<Tensor> {
        &mut self.memory.inputs
    }

    pub fn arena_size(&self) -> usize {
        self.memory.arena.size()
    }

    /// Whether the current plan is for the current inputs.
    pub fn is_prepared(&self) -> bool {
        self.plans.last().is_some_and(|plan| self.suits(plan))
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
    pub fn invoke(&mut self, setup: &Setup, host: &mut dyn Host, profile: Option<&mut Vec<NodeProfile>>) -> Result<()> {
        self.prepare(setup)?;
        self.run(setup, host, profile)?;
        self.detach_outputs()
    }

    /// An output of the current plan.
    pub fn output(&self, index: usize) -> Result<TensorRef<'_>> {
        let plan = self.plans.last().ok_or_else(|| err!(NotReady, "there is no output before the first invoke"))?;
        match self.detached.get(index) {
            Some(Some(tensor)) => Ok(tensor.view()),
            _ => self.memory.read(plan.layout(), plan.graph.outputs[index]),
        }
    }

    /// Runs a body of control flow. Inputs are shared and not copied, and so are the outputs that are not in the arena.
    pub fn call(
        &mut self,
        inputs: &[Tensor],
        outputs: &mut Vec<Tensor>,
        setup: &Setup,
        host: &mut dyn Host,
    ) -> Result<()> {
        outputs.drain(..).for_each(|tensor| self.recycler.give(tensor.bytes));
        self.memory.inputs.clear();
        self.memory.inputs.extend_from_slice(inputs);
        let result = self.call_with_inputs(outputs, setup, host);
        // Held on to, these could not be reused by their owners.
        self.memory.inputs.clear();
        self.forget_late_values();
        result
    }

    fn call_with_inputs(&mut self, outputs: &mut Vec<Tensor>, setup: &Setup, host: &mut dyn Host) -> Result<()> {
        if !self.is_prepared() {
            self.switch_plan(setup)?;
        }
        self.run(setup, host, None)?;
        let Some(layout) = self.plans.last().map(Plan::layout) else { return Ok(()) };
        for &id in &layout.graph.outputs {
            let TensorRef { ty, bytes } = self.memory.read(layout, id)?;
            let shared = self.memory.owner(layout, id).and_then(|owner| owner.share(bytes));
            outputs.push(Tensor { ty: ty.clone(), bytes: shared.map_or_else(|| self.recycler.copy_of(bytes), Ok)? });
        }
        Ok(())
    }

    fn suits(&self, plan: &Plan) -> bool {
        let inputs = &self.memory.inputs;
        plan.input_shapes.iter().eq(inputs.iter().map(|input| &input.ty.shape))
            && self.graph.inputs.iter().zip(inputs).all(|(&id, input)| self.graph[id].dtype == input.ty.dtype)
    }

    fn switch_plan(&mut self, setup: &Setup) -> Result<()> {
        let kept = self.plans.iter().position(|plan| self.suits(plan));
        let new = kept.is_none().then(|| self.new_plan(setup)).transpose()?;
        let size = new.as_ref().or(kept.map(|index| &self.plans[index])).map_or(0, |plan| plan.arena_size);
        if size > self.arena_size() || size < self.arena_size() / MOST_ARENA_SLACK {
            self.memory.arena = Pages::block(size)?;
        }
        let plan = new.or_else(|| kept.map(|index| self.plans.remove(index)));
        self.forget_late_values();
        self.memory.late.resize(plan.as_ref().map_or(0, |plan| plan.homes.len()), None);
        self.plans.extend(plan);
        if self.plans.len() > KEPT_PLANS {
            self.plans.remove(0);
        }
        self.bound = None;
        self.detached.clear();
        Ok(())
    }

    fn new_plan(&self, setup: &Setup) -> Result<Plan> {
        let (wanted, inputs) = (&self.graph.inputs, &self.memory.inputs);
        ensure!(wanted.len() == inputs.len(), InvalidModel, "wants {} inputs, got {}", wanted.len(), inputs.len());
        for (&id, input) in wanted.iter().zip(inputs) {
            let Value { name, dtype, .. } = &self.graph[id];
            let (name, got) = (name.escape_debug(), &input.ty);
            ensure!(*dtype == got.dtype, TypeMismatch, "input '{name}' wants {dtype}, got {got}");
        }
        Plan::new(&self.graph, inputs.iter().map(|input| input.ty.shape.clone()).collect(), setup)
    }

    /// Points the static steps at their buffers, unless they already are.
    fn bind(&mut self) -> Result<()> {
        let addresses = self.memory.inputs.iter().map(|input| (input.bytes.as_ptr() as usize, input.bytes.len()));
        if self.bound.as_ref().is_some_and(|bound| bound.iter().copied().eq(addresses.clone())) {
            return Ok(());
        }
        let mut bound = self.bound.take().unwrap_or_default();
        let Some((layout, steps)) = self.plans.last_mut().map(Plan::split) else { return Ok(()) };
        for step in steps {
            let Work::Static { scratch, places, .. } = &mut step.work else { continue };
            let node = &layout.graph.nodes[step.node];
            places.clear();
            for id in node.inputs.iter().copied().chain(node.outputs.iter().copied().map(Some)) {
                places.push(id.map_or(Ok(Place::empty()), |id| self.memory.locate(layout, id).map(|found| found.1))?);
            }
            let (offset, len) = layout.buffers[*scratch];
            places.push(self.memory.in_arena(offset, len));
        }
        bound.clear();
        bound.extend(addresses);
        self.bound = Some(bound);
        Ok(())
    }

    fn run(&mut self, setup: &Setup, host: &mut dyn Host, mut profile: Option<&mut Vec<NodeProfile>>) -> Result<()> {
        self.bind()?;
        let Self { plans, memory, recycler, .. } = self;
        let Some((layout, steps)) = plans.last_mut().map(Plan::split) else { return Ok(()) };
        // Even a body with no steps must let an endless loop be cancelled.
        host.check_cancelled()?;
        for (index, step) in steps.iter_mut().enumerate() {
            let node = &layout.graph.nodes[step.node];
            let started = profile.is_some().then(Instant::now);
            let result = match &mut step.work {
                Work::Static { kernel, places, .. } => {
                    // SAFETY: `bind` has pointed the places into the live inputs, constants and arena, where the
                    // planner keeps a step's outputs and scratch apart from every value that is alive.
                    kernel(&unsafe { Io::new(places, node.inputs.len(), &mut [], &setup.pool, host) })
                }
                Work::Late { .. } => Self::run_late(step, layout, memory, setup, host, recycler),
            };
            result.map_err(|error| error.within(&node.origin))?;
            if let (Some(profile), Some(started)) = (&mut profile, started) {
                NodeProfile::record(profile, index, started.elapsed(), step.macs, node, layout.graph);
            }
            host.check_cancelled()?;
        }
        Ok(())
    }

    fn run_late(
        step: &mut Step,
        layout: Layout<'_>,
        memory: &mut Memory,
        setup: &Setup,
        host: &mut dyn Host,
        recycler: &mut Recycler,
    ) -> Result<()> {
        let Work::Late { eager, dying } = &mut step.work else { return Ok(()) };
        let node = &layout.graph.nodes[step.node];
        let mut recycle = |tensor: Option<Tensor>| tensor.into_iter().for_each(|tensor| recycler.give(tensor.bytes));
        node.outputs.iter().for_each(|id| recycle(memory.late[id.0].take()));
        let results = {
            let mut inputs = SmallVec::<[Option<Operand<'_>>; 4]>::new();
            for id in &node.inputs {
                let operand = |id: ValueId| {
                    let TensorRef { ty, bytes } = memory.read(layout, id)?;
                    Ok(Operand { ty: ty.clone(), constant: layout.graph[id].constant.as_ref(), current: Some(bytes) })
                };
                inputs.push(id.map(operand).transpose()?);
            }
            let outputs: SmallVec<[&Value; 4]> = node.outputs.iter().map(|&id| &layout.graph[id]).collect();
            // The app writes to an input in place, so nothing may keep a share of one. It never supplies a variant.
            let may_share = |id: &ValueId| {
                !matches!(layout.homes[id.0].0, Home::Input { .. }) || layout.graph[*id].dtype == DType::Variant
            };
            let owners: SmallVec<[Option<&Bytes>; 4]> =
                node.inputs.iter().map(|id| memory.owner(layout, id.filter(may_share)?)).collect();
            eager.run(&*node.op, &inputs, &owners, &outputs, setup, host, recycler)?
        };
        for (id, tensor) in node.outputs.iter().zip(results) {
            memory.late[id.0] = Some(tensor);
        }
        dying.iter().filter_map(|id| memory.late[id.0].take()).for_each(|tensor| recycler.give(tensor.bytes));
        Ok(())
    }

    fn detach_outputs(&mut self) -> Result<()> {
        let Some(layout) = self.plans.last().map(Plan::layout) else { return Ok(()) };
        self.detached.resize(layout.graph.outputs.len(), None);
        for (&id, copy) in layout.graph.outputs.iter().zip(&mut self.detached) {
            if let Home::Input { .. } = layout.homes[id.0].0 {
                let output = self.memory.read(layout, id)?;
                match copy {
                    Some(copy) if copy.bytes.len() == output.bytes.len() => {
                        copy.bytes.make_mut()?.copy_from_slice(output.bytes);
                    }
                    _ => *copy = Some(output.to_tensor()?),
                }
            }
        }
        Ok(())
    }

    fn forget_late_values(&mut self) {
        self.memory.late.iter_mut().filter_map(Option::take).for_each(|tensor| self.recycler.give(tensor.bytes));
    }
}
