//! Turns a graph whose shapes are known into steps: it asks each node for a kernel, and has the values placed.

use std::sync::Arc;

use super::forecast::Forecast;
use super::placement::{Buffer, Home, Offer, Placement, Placer, State, Storage, Time};
use crate::error::{Result, ensure, err};
use crate::graph::{Action, Eager, Kernel, Node, Operands, Place, Prepare, Prepared, Setup, Subgraph, ValueId};
use crate::ops::variable::{LoadVariable, StoreVariable};
use crate::optimize::Specialized;
use crate::tensor::{Mapping, Tensor, TensorType};

/// An output that is kept in one of the executor's slots.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Carry {
    pub output: usize,
    pub slot: usize,
}

/// A kernel whose buffers have fixed sizes.
pub(super) struct StaticKernel {
    pub kernel: Kernel,
    /// A buffer.
    pub scratch: usize,
    /// The input that the output lies on.
    pub overwritten: Option<usize>,
    /// Whether any of its values is in a variable, which has no address until it is loaded.
    pub touches_variable: bool,
    /// Filled in once the addresses are known.
    pub places: Vec<Place>,
}

pub(super) enum Work {
    Static(StaticKernel),
    /// A node that is prepared as it runs.
    Late(Box<Eager>),
    /// Takes one of the plan's variables out of the interpreter's state.
    Load(usize),
    /// Puts it back, with its new value.
    Store(usize),
}

pub(super) struct Step {
    /// A position in the plan's graph.
    pub node: usize,
    pub work: Work,
    /// The late values that are not read again.
    pub dying: Vec<ValueId>,
    pub macs: u64,
}

/// What a plan knows of its values.
pub(super) struct Values {
    pub graph: Subgraph,
    pub placement: Placement,
    /// For each value that a step or the caller sees, unless it is late.
    pub types: Vec<Option<TensorType>>,
}

impl Values {
    /// Whether a value is all that is in `storage`.
    pub fn fills(&self, id: ValueId, storage: Storage) -> bool {
        let size = self.types[id.0].as_ref().filter(|ty| ty.dtype.is_sized()).and_then(|ty| ty.byte_size().ok());
        size.is_some_and(|size| self.placement.fills(id, size, storage))
    }
}

/// A variable that a plan loads.
pub(super) struct Held {
    pub variable: i32,
    pub is_assigned: bool,
}

pub(super) struct Plan {
    /// The types of the executor's slots that it was made for.
    pub slots: Vec<TensorType>,
    pub values: Values,
    pub steps: Vec<Step>,
    pub variables: Vec<Held>,
    /// The slots that lend their storage to a step's output.
    pub written_slots: Vec<usize>,
    /// For each node, what kept it from a fusion.
    pub not_fused: Arc<[Option<&'static str>]>,
    /// Whether a run may read a mapped file.
    pub reads_files: bool,
}

impl Plan {
    pub fn new(
        specialized: Specialized,
        slots: &[Tensor],
        carries: &[Carry],
        is_body: bool,
        setup: &Setup,
    ) -> Result<Self> {
        let Specialized { graph, not_fused, is_fresh } = specialized;
        let forecast = is_fresh.then(|| Forecast::new(&graph));
        let mut forecast = forecast.filter(|forecast| setup.weights.reserve(forecast.remaining_bytes()));
        let mut planner = Planner::new(&graph)?;
        if is_body {
            planner.hand_over_large_outputs();
        }
        for (index, node) in graph.nodes.iter().enumerate() {
            let scratch_bytes = planner.add(index, setup).map_err(|error| error.within(&node.origin))?;
            if let Some(forecast) = &mut forecast {
                forecast.pass(index, scratch_bytes);
                setup.weights.expect(forecast.remaining_bytes());
            }
        }
        planner.end_lives();
        planner.add_carries(carries, slots);
        let Planner { placer, mut steps, offers, mut states, variables, reads_files, .. } = planner;
        let (placement, overwritten) = placer.finish(&mut states, &offers)?;
        for (offer, input) in offers.iter().zip(overwritten) {
            if let Work::Static(kernel) = &mut steps[offer.time - 1].work {
                kernel.overwritten = input;
            }
        }
        mark_variable_users(&mut steps, &graph, &placement);
        let types = static_types(&steps, &graph, &placement);
        let slots = slots.iter().map(|slot| slot.ty.clone()).collect();
        let written_slots = written_slots(&placement, graph.inputs.len());
        let values = Values { graph, placement, types };
        Ok(Self { slots, values, steps, variables, written_slots, not_fused, reads_files })
    }
}

/// The first buffers are the inputs' own, and steps write all the others.
fn written_slots(placement: &Placement, inputs: usize) -> Vec<usize> {
    let slot_of = |buffer: &Buffer| if let Storage::Slot(slot) = buffer.storage { Some(slot) } else { None };
    placement.buffers[inputs..].iter().filter_map(slot_of).collect()
}

fn values_of(node: &Node) -> impl Iterator<Item = ValueId> + '_ {
    node.present_inputs().chain(node.outputs.iter().copied())
}

fn mark_variable_users(steps: &mut [Step], graph: &Subgraph, placement: &Placement) {
    let is_in_variable = |id| matches!(placement.storage_of(id), Some(Storage::Variable(_)));
    for step in steps {
        if let Work::Static(kernel) = &mut step.work {
            kernel.touches_variable = values_of(&graph.nodes[step.node]).any(is_in_variable);
        }
    }
}

fn static_types(steps: &[Step], graph: &Subgraph, placement: &Placement) -> Vec<Option<TensorType>> {
    let mut types = vec![None; graph.values.len()];
    let seen = steps.iter().flat_map(|step| values_of(&graph.nodes[step.node])).chain(graph.outputs.iter().copied());
    for id in seen {
        if types[id.0].is_none() && !matches!(placement.homes[id.0], Home::Late) {
            types[id.0] = graph[id].ty();
        }
    }
    types
}

struct Planner<'a> {
    graph: &'a Subgraph,
    placer: Placer<'a>,
    steps: Vec<Step>,
    offers: Vec<Offer>,
    /// One for each of `variables`, and then one for each carry.
    states: Vec<State>,
    variables: Vec<Held>,
    /// For each late value, the last step that needs it.
    last_steps: Vec<Option<usize>>,
    /// For each value, whether it had better have a buffer of its own than a place in the arena.
    is_handed_over: Vec<bool>,
    reads_files: bool,
}

impl<'a> Planner<'a> {
    /// The first buffers are those of the inputs, in order.
    fn new(graph: &'a Subgraph) -> Result<Self> {
        let mut placer = Placer::new(graph);
        for (slot, &id) in graph.inputs.iter().enumerate() {
            placer.add(id, 0, Some(Storage::Slot(slot)))?;
        }
        let last_steps = vec![None; graph.values.len()];
        Ok(Self {
            graph,
            placer,
            steps: vec![],
            offers: vec![],
            states: vec![],
            variables: vec![],
            last_steps,
            is_handed_over: vec![false; graph.values.len()],
            reads_files: false,
        })
    }

    /// A body's caller can keep a late value, but must copy one out of the arena. So a large output is made late,
    /// unless a node reads it, which would then be late too.
    fn hand_over_large_outputs(&mut self) {
        const LEAST_BYTES: usize = 16 << 10;
        for &id in &self.graph.outputs {
            let size = self.graph[id].ty().and_then(|ty| ty.byte_size().ok());
            self.is_handed_over[id.0] = size.is_some_and(|size| size >= LEAST_BYTES);
        }
        for id in self.graph.nodes.iter().flat_map(Node::present_inputs) {
            self.is_handed_over[id.0] = false;
        }
    }

    /// The time of the step that comes next.
    fn now(&self) -> Time {
        self.steps.len() + 1
    }

    /// Gives the size of the node's scratch.
    fn add(&mut self, index: usize, setup: &Setup) -> Result<usize> {
        let node = &self.graph.nodes[index];
        let mut macs = 0;
        let mut scratch = 0;
        let mut reads_files = true;
        let is_handed_over = matches!(node.outputs[..], [id] if self.is_handed_over[id.0]);
        let work = if let Some(load) = node.op_as::<LoadVariable>() {
            self.load(load.variable, node.outputs[0])?
        } else if let Some(store) = node.op_as::<StoreVariable>() {
            self.store(store.variable, node.input(0))?
        } else {
            match self.prepare(node, setup)? {
                Some(Prepared { action: Action::View(offsets), .. }) => {
                    return self.add_views(node, offsets).map(|()| 0);
                }
                // A kernel that can write over its input may spare a loop all copies.
                Some(Prepared { overwritable: 0, .. }) if is_handed_over => Work::Late(Box::default()),
                Some(Prepared {
                    action: Action::Run(kernel), scratch_bytes, overwritable, ignored, macs: own, ..
                }) => {
                    macs = own;
                    scratch = scratch_bytes;
                    reads_files = self.may_read_files(node, ignored);
                    self.add_kernel(index, kernel, scratch_bytes, overwritable)?
                }
                Some(Prepared { action: Action::Dynamic(_), .. }) | None => Work::Late(Box::default()),
            }
        };
        self.reads_files |= reads_files;
        values_of(node).for_each(|id| self.keep(id));
        self.steps.push(Step { node: index, work, dying: Vec::new(), macs });
        Ok(scratch)
    }

    /// For a node with a static kernel, which reads none of the `ignored` inputs.
    fn may_read_files(&self, node: &Node, ignored: u32) -> bool {
        let is_ignored = |position: usize| ignored.checked_shr(position as u32).is_some_and(|bits| bits & 1 != 0);
        let mut read = (0..node.inputs.len()).filter(|&position| !is_ignored(position)).filter_map(|at| node.input(at));
        let may_hold_more = node.op.has_effects() || !node.op.subgraphs().is_empty() || node.origin.options.is_some();
        may_hold_more || read.any(|id| self.is_in_file(id))
    }

    fn is_in_file(&self, id: ValueId) -> bool {
        self.placer.constant_of(id).is_some_and(|bytes| bytes.source_as::<Mapping>().is_some())
    }

    /// The node's kernel, if the shapes of all its tensors are known before the run.
    fn prepare(&self, node: &Node, setup: &Setup) -> Result<Option<Prepared>> {
        let planned = || node.outputs.iter().map(|&id| self.graph[id].shape.as_ref());
        let reads_late = node.present_inputs().any(|id| self.placer.is_late(id));
        if reads_late || planned().any(|shape| shape.is_none()) {
            return Ok(None);
        }
        let Some(operands) = Operands::of_node(node, self.graph) else { return Ok(None) };
        // The rule is asked again, because fusion has made nodes that it has not seen.
        let inferred = operands.infer(&*node.op)?;
        let Some(shapes) = inferred.shapes() else { return Ok(None) };
        ensure!(
            shapes.iter().eq(planned().flatten()),
            Internal,
            "the kernel's shapes are not those that were inferred"
        );
        let cx = Prepare::new(operands, inferred, setup);
        match cx.prepare(&*node.op) {
            Ok(prepared) => Ok(Some(prepared)),
            Err(_) if cx.is_waiting() => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn add_views(&mut self, node: &Node, offsets: Vec<usize>) -> Result<()> {
        let source = node.input(0).ok_or_else(|| err!(Internal, "a view has no input"))?;
        node.outputs.iter().zip(offsets).for_each(|(&id, offset)| self.placer.add_view(id, source, offset));
        Ok(())
    }

    fn add_kernel(&mut self, index: usize, kernel: Kernel, scratch_bytes: usize, overwritable: u8) -> Result<Work> {
        let time = self.now();
        let outputs = &self.graph.nodes[index].outputs;
        for &id in outputs {
            self.placer.add(id, time, None)?;
        }
        if overwritable != 0 && outputs.len() == 1 {
            self.offers.push(Offer { node: index, time, inputs: overwritable });
        }
        let scratch = self.placer.add_scratch(scratch_bytes, time)?;
        Ok(Work::Static(StaticKernel { kernel, scratch, overwritten: None, touches_variable: false, places: vec![] }))
    }

    fn load(&mut self, variable: i32, output: ValueId) -> Result<Work> {
        let number = self.variables.len();
        let storage = Storage::Variable(number);
        let opens = self.now();
        let old = self.placer.add(output, opens, Some(storage))?;
        let size = self.graph[output].ty().map_or(Ok(0), |ty| ty.byte_size())?;
        self.variables.push(Held { variable, is_assigned: false });
        self.states.push(State { storage, size, old: Some(old), new: None, opens, closes: opens });
        Ok(Work::Load(number))
    }

    fn store(&mut self, variable: i32, new: Option<ValueId>) -> Result<Work> {
        let number = self.variables.iter().rposition(|held| held.variable == variable);
        let number = number.ok_or_else(|| err!(Internal, "a variable is stored that was not loaded"))?;
        self.variables[number].is_assigned = new.is_some();
        self.states[number].new = new;
        self.states[number].closes = self.now();
        Ok(Work::Store(number))
    }

    /// Says that the next step needs a value.
    fn keep(&mut self, id: ValueId) {
        self.placer.read(id, self.now());
        if self.placer.is_late(id) {
            self.last_steps[id.0] = Some(self.steps.len());
        }
    }

    /// Keeps the outputs past the last step, and tells each step which late values it is the last to need.
    fn end_lives(&mut self) {
        self.graph.outputs.iter().for_each(|&id| self.keep(id));
        self.reads_files |= self.graph.outputs.iter().any(|&id| self.is_in_file(id));
        for (id, last_step) in self.last_steps.iter().enumerate() {
            if let Some(step) = last_step.and_then(|index| self.steps.get_mut(index)) {
                step.dying.push(ValueId(id));
            }
        }
    }

    fn add_carries(&mut self, carries: &[Carry], slots: &[Tensor]) {
        for &Carry { output, slot } in carries {
            self.states.push(State {
                storage: Storage::Slot(slot),
                size: slots[slot].bytes.len(),
                old: (slot < self.graph.inputs.len()).then_some(slot),
                new: Some(self.graph.outputs[output]),
                opens: 0,
                closes: self.now(),
            });
        }
    }
}
