//! One run through the steps of a plan.
#![allow(unsafe_code)]

use std::time::Instant;

use smallvec::SmallVec;

use super::NodeProfile;
use super::memory::{Memory, assign};
use super::placement::Storage;
use super::plan::{Held, StaticKernel, Step, Values, Work};
use crate::error::{Result, err};
use crate::graph::{Argument, Eager, Host, Io, Node, Recycler, Setup, Value, ValueId};
use crate::ops::variable::Variable;

const LATE_REASON: &str = "its shapes or sizes depend on data, so it is prepared as it runs";

/// A late node with no more inputs than this, and no more outputs, runs with no allocation.
const USUAL_COUNT: usize = 8;

pub(super) struct Run<'a> {
    pub values: &'a Values,
    pub variables: &'a [Held],
    pub not_fused: &'a [Option<&'static str>],
    pub memory: &'a mut Memory,
    pub recycler: &'a mut Recycler,
    pub setup: &'a Setup,
    pub host: &'a mut dyn Host,
}

impl Run<'_> {
    /// The steps that touch no variable must have been bound to the memory as it is, and the slots that they write
    /// must be unshared. If there is a `profile`, each step's time is added to it.
    pub fn steps(&mut self, steps: &mut [Step], mut profile: Option<&mut Vec<NodeProfile>>) -> Result<()> {
        // Even a body with no steps must let an endless loop be cancelled.
        self.host.check_cancelled()?;
        for (index, step) in steps.iter_mut().enumerate() {
            let node = &self.values.graph.nodes[step.node];
            let started = profile.is_some().then(Instant::now);
            let result = match &mut step.work {
                Work::Static(kernel) => self.run_static(kernel, node),
                Work::Late(eager) => self.run_late(eager, node),
                Work::Load(number) => self.load(*number, node.outputs[0]),
                Work::Store(number) => self.store(*number, node.input(0)),
            };
            result.map_err(|error| error.within(&node.origin))?;
            step.dying.iter().for_each(|&id| self.recycle(id));
            if let (Some(profile), Some(started)) = (&mut profile, started) {
                NodeProfile::record(profile, index, started.elapsed(), &|| self.describe(step));
            }
            self.host.check_cancelled()?;
        }
        Ok(())
    }

    #[inline]
    fn run_static(&mut self, kernel: &mut StaticKernel, node: &Node) -> Result<()> {
        if kernel.touches_variable {
            self.memory.bind(kernel, node, self.values)?;
        }
        // SAFETY: `Memory::bind` has pointed the places into the live constants, slots, variables and arena. The placer
        // keeps a step's outputs and scratch apart from every value that is alive, but for an overwritten input, whose
        // place is empty. The caller, and `load`, have made the slots and variables that are written unshared.
        let io =
            unsafe { Io::new(&kernel.places, node.inputs.len(), &mut [], &self.setup.pool, self.host, self.recycler) };
        (kernel.kernel)(&io)
    }

    fn run_late(&mut self, eager: &mut Eager, node: &Node) -> Result<()> {
        node.outputs.iter().for_each(|&id| self.recycle(id));
        let graph = &self.values.graph;
        let results = {
            let mut inputs = SmallVec::<[Option<Argument<'_>>; USUAL_COUNT]>::new();
            for id in &node.inputs {
                inputs.push(id.map(|id| self.memory.argument(self.values, id)).transpose()?);
            }
            let mut outputs = SmallVec::<[&Value; USUAL_COUNT]>::new();
            node.outputs.iter().for_each(|&id| outputs.push(&graph[id]));
            eager.run(&*node.op, &inputs, &outputs, self.setup, self.host, self.recycler)?
        };
        for (id, result) in node.outputs.iter().zip(results) {
            std::mem::swap(&mut self.memory.late[id.0], result);
        }
        Ok(())
    }

    fn recycle(&mut self, id: ValueId) {
        if let Some(tensor) = self.memory.late[id.0].take() {
            self.recycler.give(tensor.bytes);
        }
    }

    fn load(&mut self, number: usize, output: ValueId) -> Result<()> {
        let Held { variable, is_assigned } = self.variables[number];
        let wanted = self.values.types[output.0].as_ref().ok_or_else(|| err!(Internal, "a variable has no type"))?;
        let kept: &mut Variable = self.host.state().entry(variable.into());
        let tensor = kept.expect(wanted)?;
        if is_assigned {
            tensor.bytes.make_mut()?;
        }
        if self.values.placement.storage_of(output) != Some(Storage::Variable(number)) {
            self.memory.write(self.values, output, &tensor.bytes)?;
        }
        self.memory.variables[number] = kept.0.take();
        Ok(())
    }

    fn store(&mut self, number: usize, new: Option<ValueId>) -> Result<()> {
        let storage = Storage::Variable(number);
        // A value that is only a part of the variable cannot be read while that is written.
        let is_part = |id: &ValueId| self.values.placement.storage_of(*id) == Some(storage);
        let part = new.filter(|id| is_part(id) && !self.values.fills(*id, storage));
        let part = part.map(|id| self.memory.read(self.values, id)?.to_tensor()).transpose()?;

        let kept: &mut Variable = self.host.state().entry(self.variables[number].variable.into());
        kept.0 = part.or(self.memory.variables[number].take());
        let (Some(new), Some(tensor)) = (new, &mut kept.0) else { return Ok(()) };
        match &self.values.types[new.0] {
            Some(ty) if is_part(&new) => tensor.ty.shape.clone_from(&ty.shape),
            _ => assign(tensor, self.memory.read(self.values, new)?)?,
        }
        Ok(())
    }

    fn describe(&self, step: &Step) -> NodeProfile {
        let graph = &self.values.graph;
        let reason = if matches!(step.work, Work::Late(_)) { Some(LATE_REASON) } else { self.not_fused[step.node] };
        NodeProfile::of_node(&graph.nodes[step.node], graph, step.macs, reason)
    }
}

/// Gives back the variables of a run that failed, or that the app's operator ended with a panic.
impl Drop for Run<'_> {
    fn drop(&mut self) {
        for (held, loaded) in self.variables.iter().zip(&mut self.memory.variables) {
            if loaded.is_some() {
                self.host.state().entry::<Variable>(held.variable.into()).0 = loaded.take();
            }
        }
    }
}
