//! Runs a subgraph for an operator of control flow.
//!
//! A body borrows its caller's tensors as its slots, and its caller's recycler, which is where its results end up.

use std::mem::{replace, swap, take};
use std::sync::Arc;

use super::Executor;
use crate::error::{Result, ensure, err};
use crate::graph::{Host, Recycler, Setup, Subgraph};
use crate::runtime::placement::Storage;
use crate::runtime::plan::{Carry, Plan};
use crate::tensor::{Bytes, DType, Tensor, TensorRef};

/// Up to this size, a loop's value is copied even if it could be shared. Its slot then keeps its address, which saves
/// binding every step again.
const MOST_BYTES_COPIED: usize = 4096;

/// What a body borrows from the run that calls it.
pub(crate) struct Caller<'a> {
    pub setup: &'a Setup,
    pub host: &'a mut dyn Host,
    pub recycler: &'a mut Recycler,
}

impl Executor {
    pub fn of_body(graph: Arc<Subgraph>) -> Result<Self> {
        Ok(Self { is_body: true, ..Self::new(graph)? })
    }

    /// An executor whose plans compute each output where the input of the same number lies, whenever they can.
    pub fn of_loop_body(graph: Arc<Subgraph>) -> Result<Self> {
        let pairs = graph.inputs.iter().zip(&graph.outputs).enumerate();
        let alike = pairs.filter(|&(_, (&input, &output))| graph[input].dtype == graph[output].dtype);
        let carries = alike.map(|(slot, _)| Carry { output: slot, slot }).collect();
        Ok(Self { carries, ..Self::of_body(graph)? })
    }

    /// Inputs are shared and not copied, and so are the outputs that are not in the arena.
    pub fn call(&mut self, inputs: &[Tensor], outputs: &mut Vec<Tensor>, caller: &mut Caller<'_>) -> Result<()> {
        outputs.drain(..).for_each(|tensor| caller.recycler.give(tensor.bytes));
        let mut slots = take(&mut self.memory.slots);
        slots.extend_from_slice(inputs);
        let result = self.run_on(&mut slots, caller, &mut |executor| executor.share_outputs(outputs));
        // Held on to, these could not be reused by their owners.
        slots.clear();
        self.memory.slots = slots;
        result
    }

    /// Runs a loop's condition.
    pub fn holds_of(&mut self, values: &mut Vec<Tensor>, caller: &mut Caller<'_>) -> Result<bool> {
        let mut holds = false;
        self.run_on(values, caller, &mut |executor| executor.verdict().map(|verdict| holds = verdict))?;
        Ok(holds)
    }

    /// Runs a loop's body, and replaces the `values` with its outputs.
    pub fn advance(&mut self, values: &mut Vec<Tensor>, caller: &mut Caller<'_>) -> Result<()> {
        self.run_on(values, caller, &mut Self::put_outputs_in_slots)
    }

    /// Runs the graph on `slots`, and lets `finish` take the outputs.
    fn run_on(
        &mut self,
        slots: &mut Vec<Tensor>,
        caller: &mut Caller<'_>,
        finish: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        swap(&mut self.memory.slots, slots);
        swap(&mut self.recycler, caller.recycler);
        let result = self.run_as_body(caller.setup, caller.host).and_then(|()| finish(self));
        self.detached.clear();
        self.forget_late_values();
        swap(&mut self.recycler, caller.recycler);
        swap(&mut self.memory.slots, slots);
        result
    }

    fn run_as_body(&mut self, setup: &Setup, host: &mut dyn Host) -> Result<()> {
        if !self.is_prepared() {
            self.switch_plan(setup)?;
        }
        for &slot in &current(&self.plans)?.written_slots {
            let bytes = &mut self.memory.slots[slot].bytes;
            if bytes.get_mut().is_none() {
                *bytes = self.recycler.copy_of(bytes)?;
            }
        }
        self.run(setup, host, None)
    }

    fn share_outputs(&mut self, outputs: &mut Vec<Tensor>) -> Result<()> {
        let values = &current(&self.plans)?.values;
        for &id in &values.graph.outputs {
            let TensorRef { ty, bytes } = self.memory.read(values, id)?;
            let bytes = self.recycler.share_or_copy(self.memory.owner(values, id, true), bytes)?;
            outputs.push(Tensor { ty: ty.clone(), bytes });
        }
        Ok(())
    }

    fn verdict(&self) -> Result<bool> {
        let values = &current(&self.plans)?.values;
        if let [id] = values.graph.outputs[..]
            && let TensorRef { ty, bytes: &[truth] } = self.memory.read(values, id)?
            && ty.dtype == DType::Bool
        {
            return Ok(truth != 0);
        }
        Err(err!(InvalidModel, "the condition must give one bool"))
    }

    fn put_outputs_in_slots(&mut self) -> Result<()> {
        let Self { plans, memory, detached, recycler, .. } = self;
        let values = &current(plans)?.values;
        let outputs = &values.graph.outputs;
        let wanted = memory.slots.len();
        ensure!(outputs.len() == wanted, InvalidModel, "the body wants {wanted} outputs, got {}", outputs.len());
        let is_in_a_slot = |id| matches!(values.placement.storage_of(id), Some(Storage::Slot(_)));

        // An output that lies in a slot takes a share of it first, which keeps that slot from being written over.
        detached.resize(wanted, None);
        for (slot, &id) in outputs.iter().enumerate().filter(|&(_, &id)| is_in_a_slot(id)) {
            let TensorRef { ty, bytes } = memory.read(values, id)?;
            let is_in_place = std::ptr::eq(bytes, &memory.slots[slot].bytes[..]) && *ty == memory.slots[slot].ty;
            if !is_in_place {
                let bytes = recycler.share_or_copy(memory.owner(values, id, true), bytes)?;
                detached[slot] = Some(Tensor { ty: ty.clone(), bytes });
            }
        }

        // Set aside, so that they can be written while the rest of the memory is read.
        let mut slots = take(&mut memory.slots);
        let result =
            slots.iter_mut().zip(outputs).zip(detached).try_for_each(|((slot, &id), detached)| match detached.take() {
                Some(output) => put(slot, output.view(), Some(&output.bytes), recycler),
                None if is_in_a_slot(id) => Ok(()),
                None => put(slot, memory.read(values, id)?, memory.owner(values, id, true), recycler),
            });
        memory.slots = slots;
        result
    }
}

fn current(plans: &[Plan]) -> Result<&Plan> {
    plans.last().ok_or_else(|| err!(Internal, "a body has no plan"))
}

/// Gives a slot its next value, which may be shared if it has an `owner`.
fn put(slot: &mut Tensor, value: TensorRef<'_>, owner: Option<&Bytes>, recycler: &mut Recycler) -> Result<()> {
    let TensorRef { ty, bytes } = value;
    let is_better_shared = owner.is_some() && (bytes.len() > MOST_BYTES_COPIED || !ty.dtype.is_sized());
    let is_alike = *ty == slot.ty;
    match slot.bytes.get_mut().filter(|room| is_alike && room.len() == bytes.len() && !is_better_shared) {
        Some(room) => room.copy_from_slice(bytes),
        None => {
            let next = Tensor { ty: ty.clone(), bytes: recycler.share_or_copy(owner, bytes)? };
            recycler.give(replace(slot, next).bytes);
        }
    }
    Ok(())
}
