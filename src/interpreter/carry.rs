//! Outputs that are carried into inputs, as one buffer.
//!
//! Only the selected entry point runs, so the buffer moves to each as it is selected, and is never shared.

use super::Interpreter;
use super::entry::Entry;
use crate::error::{Result, ensure, err};
use crate::model::{Key, TensorInfo};
use crate::runtime::Carry;
use crate::tensor::{DType, Shape, Tensor, TensorType};

/// One buffer, and the inputs and outputs that it is.
pub(super) struct Carried {
    /// At most one for each entry point.
    members: Vec<Member>,
    /// The member whose executor has the buffer now. The slots of the others hold a stand-in.
    holder: usize,
    /// The shape that a reset goes back to.
    first_shape: Shape,
}

/// One entry point's part in a buffer.
#[derive(Clone, Copy)]
struct Member {
    entry: usize,
    /// Of the executor's slots.
    slot: usize,
    is_input: bool,
    /// Of the executor's outputs.
    output: Option<usize>,
}

/// An input or an output: its entry point, and its position in that one's executor.
#[derive(Clone, Copy)]
struct End {
    entry: usize,
    position: usize,
}

impl Interpreter {
    /// Makes an output and an input one buffer, so that each invoke reads what the last one wrote, with no copy.
    ///
    /// The buffer starts with the input's value. Setting the input changes the output too, and [`Self::reset_state`]
    /// zeroes both. If the output comes in another shape, the input takes it. The other outputs have no values until
    /// the next invoke.
    pub fn carry<'k>(&mut self, output: impl Into<Key<'k>>, input: impl Into<Key<'k>>) -> Result<()> {
        self.link(output.into(), self.selected, input.into())
    }

    /// As [`Self::carry`], into an input of any signature, or with `None` of the primary graph.
    ///
    /// All that is carried together is one buffer. If the output is carried already, that buffer keeps its value.
    pub fn carry_to<'k>(
        &mut self,
        output: impl Into<Key<'k>>,
        signature: Option<&str>,
        input: impl Into<Key<'k>>,
    ) -> Result<()> {
        let entry = self.find_or_add_entry(signature)?;
        self.link(output.into(), entry, input.into())
    }

    fn link(&mut self, output: Key<'_>, entry: usize, input: Key<'_>) -> Result<()> {
        let outputs = &self.entries[self.selected].outputs;
        let inputs = &self.entries[entry].inputs;
        let output = outputs.index(output)?;
        let input = inputs.index(input)?;
        let describe = || {
            let [from, to] = [&outputs.infos[output], &inputs.infos[input]].map(|info| info.name().escape_debug());
            format!("cannot carry output '{from}' into input '{to}'")
        };
        check_fit(&outputs.infos[output], &inputs.infos[input]).map_err(|error| error.within(&describe()))?;
        let from = End { entry: self.selected, position: outputs.slots[output] };
        let to = End { entry, position: inputs.slots[input] };

        let of_output = self.carried.iter().position(|carried| carried.has_output(from));
        let of_input = self.carried.iter().position(|carried| carried.has_input(to));
        if of_output.is_some() && of_output == of_input {
            return Ok(());
        }
        let members_of =
            |index: Option<usize>, alone: Member| index.map_or(vec![alone], |at| self.carried[at].members.clone());
        let lone_input = Member { entry, slot: to.position, is_input: true, output: None };
        let lone_output = Member { entry: from.entry, slot: NO_SLOT, is_input: false, output: Some(from.position) };
        let members = merge(members_of(of_input, lone_input), &members_of(of_output, lone_output))
            .ok_or_else(|| err!(InvalidArgument, "one buffer can be only one input and one output of each signature"))
            .map_err(|error| error.within(&describe()))?;

        let source = of_output.or(of_input).map_or(lone_input, |index| self.carried[index].holder());
        let tensor = self.entries[source.entry].executor.slots()[source.slot].clone();
        let stand_in = stand_in_for(&tensor)?;
        self.carried.retain(|carried| !carried.has_output(from) && !carried.has_input(to));
        self.carried.push(Carried::install(members, tensor, &stand_in, &mut self.entries));
        self.bring_carried();
        Ok(())
    }

    /// Adds an entry point, with the carries that its model asks for.
    pub(super) fn add_entry(&mut self, entry: Entry) -> Result<usize> {
        let buffer = |&carry: &Carry| {
            let tensor = entry.executor.slots()[carry.slot].clone();
            Ok((carry, stand_in_for(&tensor)?, tensor))
        };
        let buffers = entry.own_carries.iter().map(buffer).collect::<Result<Vec<_>>>()?;
        let index = self.entries.len();
        self.entries.push(entry);
        for (Carry { output, slot }, stand_in, tensor) in buffers {
            let member = Member { entry: index, slot, is_input: true, output: Some(output) };
            self.carried.push(Carried::install(vec![member], tensor, &stand_in, &mut self.entries));
        }
        Ok(index)
    }

    /// Moves to the selected entry point each buffer that it has a part in.
    pub(super) fn bring_carried(&mut self) {
        for carried in &mut self.carried {
            let Some(index) = carried.members.iter().position(|member| member.entry == self.selected) else { continue };
            let from = carried.holder();
            let to = carried.members[index];
            if let Ok([old, new]) = self.entries.get_disjoint_mut([from.entry, to.entry]) {
                std::mem::swap(&mut old.executor.slots_mut()[from.slot], &mut new.executor.slots_mut()[to.slot]);
                carried.holder = index;
            }
        }
    }

    pub(super) fn reset_carried(&mut self) {
        let _scope = self.budget.enter();
        for carried in &self.carried {
            let holder = carried.holder();
            let tensor = &mut self.entries[holder.entry].executor.slots_mut()[holder.slot];
            if let Err(error) = reset(tensor, &carried.first_shape) {
                log::error!("a carried input was not reset: {error}");
            }
        }
    }
}

fn stand_in_for(tensor: &Tensor) -> Result<Tensor> {
    Tensor::zeros(TensorType { shape: [0].into(), ..tensor.ty.clone() })
}

/// For an output that is no input, until its executor has a slot for it.
const NO_SLOT: usize = usize::MAX;

impl Carried {
    /// Puts `tensor` in the first member's slot, and has each member's output kept in its slot.
    fn install(mut members: Vec<Member>, tensor: Tensor, stand_in: &Tensor, entries: &mut [Entry]) -> Self {
        for member in &mut members {
            let executor = &mut entries[member.entry].executor;
            if member.slot == NO_SLOT {
                member.slot = executor.add_slot(stand_in.clone());
            }
            executor.slots_mut()[member.slot] = stand_in.clone();
            if let Some(output) = member.output {
                executor.carry(Carry { output, slot: member.slot });
            }
        }
        let first_shape = tensor.ty.shape.clone();
        entries[members[0].entry].executor.slots_mut()[members[0].slot] = tensor;
        Self { members, holder: 0, first_shape }
    }

    fn holder(&self) -> Member {
        self.members[self.holder]
    }

    fn has_output(&self, end: End) -> bool {
        self.members.iter().any(|member| member.entry == end.entry && member.output == Some(end.position))
    }

    fn has_input(&self, end: End) -> bool {
        self.members.iter().any(|member| member.entry == end.entry && member.is_input && member.slot == end.position)
    }
}

/// The members of two buffers as those of one, unless an entry point would have two inputs or two outputs in it.
fn merge(mut members: Vec<Member>, others: &[Member]) -> Option<Vec<Member>> {
    for other in others {
        let Some(member) = members.iter_mut().find(|member| member.entry == other.entry) else {
            members.push(*other);
            continue;
        };
        let clashes = (member.is_input && other.is_input) || (member.output.is_some() && other.output.is_some());
        (!clashes).then_some(())?;
        // One of the two is then an input alone, and the other an output alone.
        let input = if member.is_input { *member } else { *other };
        *member = Member { output: member.output.or(other.output), ..input };
    }
    Some(members)
}

/// Checks that the output's bytes would mean the same as the input.
fn check_fit(output: &TensorInfo, input: &TensorInfo) -> Result<()> {
    ensure!(output.dtype() == input.dtype(), TypeMismatch, "the one is {output}, and the other {input}");
    let is_scaled_alike = input.dtype().is_float() || output.quantization() == input.quantization();
    ensure!(is_scaled_alike, TypeMismatch, "they are quantised differently");
    // Converters write `[]` or `[1]` for a shape that they do not know.
    let known = |info| TensorInfo::shape(info).filter(|shape| !matches!(shape, [] | [1]));
    if let Some((from, to)) = known(output).zip(known(input)) {
        let agrees = |axis: usize| from[axis] == to[axis] || output.is_free(axis) || input.is_free(axis);
        let fits = from.len() == to.len() && (0..to.len()).all(agrees);
        ensure!(fits, ShapeMismatch, "the one is {output}, and the other {input}");
    }
    Ok(())
}

/// Gives a tensor this shape and real zeros, at the same address if the shape is its own.
fn reset(tensor: &mut Tensor, shape: &Shape) -> Result<()> {
    /// No larger than a page.
    const RUN_BYTES: usize = 4096;
    if tensor.ty.shape != *shape || !tensor.ty.dtype.is_sized() {
        let ty = TensorType { shape: shape.clone(), ..tensor.ty.clone() };
        tensor.bytes.replace_with(&|| Ok(Tensor::zeros(ty.clone())?.bytes))?;
        tensor.ty = ty;
    }
    if !tensor.ty.dtype.is_sized() {
        return Ok(());
    }
    let is_bytes = matches!(tensor.ty.dtype, DType::I8 | DType::U8);
    let quantization = tensor.ty.quantization.as_ref().filter(|_| is_bytes);
    let zero = quantization.map_or(0, |quantization| quantization.zero_points[0] as u8);
    // The pages of a cache that were never written take no memory, and should stay so.
    for run in tensor.bytes.make_mut()?.chunks_mut(RUN_BYTES) {
        if run.iter().fold(0, |differences, byte| differences | (byte ^ zero)) != 0 {
            run.fill(zero);
        }
    }
    Ok(())
}
