//! Merges neighbouring elementwise nodes on floats into one pass over the data.

use std::sync::Arc;

use crate::graph::ValueId;
use crate::kernels::encoding::Encoding;
use crate::ops::binary::Binary;
use crate::ops::cast::Cast;
use crate::ops::chain::{Chain, REGISTERS, Source, Step};
use crate::ops::elementwise::MAX_OPERANDS;
use crate::ops::quantize::{Dequantize, Quantize};
use crate::ops::real::input_encoding;
use crate::ops::unary::Unary;
use crate::optimize::editor::Editor;

const MOST_NODES: usize = 16;

pub(super) fn fuse_chains(editor: &mut Editor<'_>) {
    (0..editor.node_count()).rev().for_each(|index| _ = fuse_ending_at(editor, index));
}

/// Takes in, one at a time, the nodes whose results only the chain reads.
fn fuse_ending_at(editor: &mut Editor<'_>, last: usize) -> Option<()> {
    let output = editor.output(last)?;
    let is_private = |id: ValueId, members: &[usize]| {
        let is_inside = |readers: &[usize]| readers.iter().all(|reader| *reader == last || members.contains(reader));
        editor.consumers(id).is_some_and(is_inside) && editor.same_shape(id, output)
    };
    // A chain can write any encoding, so it ends with the node before a quantiser.
    let is_encoded = editor.op::<Quantize>(last).is_some() && input_encoding(&editor.element_type(output)).is_ok();
    let end =
        if is_encoded { editor.producer(editor.input(last, 0).filter(|&id| is_private(id, &[]))?)? } else { last };
    let mut program = Program::compile(editor, vec![end])?;
    while program.members.len() < MOST_NODES {
        let private_inputs = program.inputs.iter().filter(|&&id| is_private(id, &program.members));
        let grown = private_inputs.filter_map(|&id| editor.producer(id)).find_map(|node| program.with(editor, node));
        let Some(grown) = grown else { break };
        program = grown;
    }
    let Program { members, inputs, steps, .. } = program;
    (members.len() > 1 || is_encoded).then_some(())?;
    members.iter().filter(|&&member| member != last).for_each(|&member| _ = editor.remove(member));
    editor.replace(last, Arc::new(Chain { steps }), &inputs);
    Some(())
}

/// The steps that do the work of some nodes.
#[derive(Default)]
struct Program {
    /// In order.
    members: Vec<usize>,
    inputs: Vec<ValueId>,
    /// Each with the register that it writes.
    steps: Vec<(Step, usize)>,
    /// What each register holds after the steps so far.
    registers: [Option<ValueId>; REGISTERS],
}

impl Program {
    fn compile(editor: &Editor<'_>, members: Vec<usize>) -> Option<Self> {
        let mut program = Self::default();
        for &index in &members {
            let output = editor.output(index).filter(|&id| editor.is_float(id))?;
            let step = program.step_for(editor, index)?;
            // A register is free once the last node that reads it has run.
            let is_read_later = |id: ValueId| editor.readers(id).iter().any(|&reader| reader >= index);
            let target = program.registers.iter().position(|held| !held.is_some_and(is_read_later))?;
            program.registers[target] = Some(output);
            program.steps.push((step, target));
        }
        (program.inputs.len() <= MAX_OPERANDS).then_some(Self { members, ..program })
    }

    /// The program with one more node.
    fn with(&self, editor: &Editor<'_>, node: usize) -> Option<Self> {
        let mut members = self.members.clone();
        members.insert(members.partition_point(|&member| member < node), node);
        Self::compile(editor, members)
    }

    fn step_for(&mut self, editor: &Editor<'_>, index: usize) -> Option<Step> {
        let first = editor.input(index, 0)?;
        if let Some(&Unary(function)) = editor.op(index).filter(|_| editor.is_float(first)) {
            return Some(Step::Unary(function, self.source(first)));
        }
        if let Some(binary) = editor.op::<Binary>(index).filter(|_| editor.is_float(first)) {
            let second = editor.input(index, 1)?;
            // A constant power has a quicker form, which `Binary` would have taken.
            let keeps_rank = editor.outline(first) == editor.outline(editor.output(index)?);
            let quicker = editor.scalar(second).filter(|_| keeps_rank).and_then(|value| binary.with_constant(value));
            return Some(match quicker {
                Some(function) => Step::Unary(function, self.source(first)),
                None => Step::Binary(binary.function, binary.clamp, [self.source(first), self.source(second)]),
            });
        }
        let encoding = encoding_read_by(editor, index, first)?;
        let Source::Input(input) = self.source(first) else { return None };
        Some(Step::Decode(input, encoding))
    }

    /// The register that holds a value, or else the input that it becomes.
    fn source(&mut self, id: ValueId) -> Source {
        if let Some(register) = self.registers.iter().position(|&held| held == Some(id)) {
            return Source::Register(register);
        }
        let known = self.inputs.iter().position(|&input| input == id);
        Source::Input(known.unwrap_or_else(|| {
            self.inputs.push(id);
            self.inputs.len() - 1
        }))
    }
}

/// The encoding of `input`, if the node only turns it into floats.
fn encoding_read_by(editor: &Editor<'_>, index: usize, input: ValueId) -> Option<Encoding> {
    if editor.op::<Dequantize>(index).is_some() {
        return input_encoding(&editor.element_type(input)).ok();
    }
    editor.op::<Cast>(index).and(Encoding::of_plain(editor.dtype(input)))
}
