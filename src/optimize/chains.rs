//! Merges neighbouring elementwise nodes on floats into one pass over the data.

use std::sync::Arc;

use super::editor::Editor;
use crate::graph::ValueId;
use crate::kernels::encoding::Encoding;
use crate::ops::binary::Binary;
use crate::ops::cast::Cast;
use crate::ops::chain::{Chain, REGISTERS, Source, Step};
use crate::ops::elementwise::MAX_OPERANDS;
use crate::ops::quantize::{Dequantize, Quantize};
use crate::ops::real::input_encoding;
use crate::ops::unary::Unary;
use crate::tensor::DType;

const MOST_NODES: usize = 16;

pub(super) fn fuse_chains(editor: &mut Editor<'_>) {
    (0..editor.node_count()).rev().for_each(|index| _ = fuse_ending_at(editor, index));
}

/// Takes in, one at a time, the nodes whose results only the chain reads.
fn fuse_ending_at(editor: &mut Editor<'_>, last: usize) -> Option<()> {
    let output = editor.output(last)?;
    let shape = editor.shape(output)?;
    // A chain can write any encoding, so it ends with the node before a quantiser.
    let is_encoded = editor.op::<Quantize>(last).is_some() && input_encoding(&editor[output].ty()?).is_ok();
    let is_private = |id: ValueId, members: &[usize]| {
        let is_inside = |readers: &[usize]| readers.iter().all(|reader| *reader == last || members.contains(reader));
        editor.shape(id) == Some(shape) && editor.consumers(id).is_some_and(is_inside)
    };
    let end =
        if is_encoded { editor.producer(editor.input(last, 0).filter(|&id| is_private(id, &[]))?)? } else { last };
    let mut members = vec![end];
    let mut compiled = compile(editor, &members)?;
    while members.len() < MOST_NODES {
        let candidates =
            compiled.1.iter().filter(|&&id| is_private(id, &members)).filter_map(|&id| editor.producer(id));
        let grown = candidates.map(|candidate| {
            let mut grown = members.clone();
            grown.insert(grown.partition_point(|&member| member < candidate), candidate);
            grown
        });
        let Some(next) = grown.filter_map(|grown| Some((compile(editor, &grown)?, grown))).next() else { break };
        (compiled, members) = next;
    }
    (members.len() > 1 || is_encoded).then_some(())?;
    let (chain, inputs) = compiled;
    members.iter().filter(|&&member| member != last).for_each(|&member| _ = editor.remove(member));
    editor.edit(last, |node| (node.op, node.inputs) = (Arc::new(chain), inputs.into_iter().map(Some).collect()));
    Some(())
}

/// The chain of these nodes, which are in order, and its inputs.
fn compile(editor: &Editor<'_>, members: &[usize]) -> Option<(Chain, Vec<ValueId>)> {
    let (mut steps, mut inputs, mut registers) = (Vec::new(), Vec::new(), [None; REGISTERS]);
    for &index in members {
        let output = editor.output(index).filter(|&id| editor[id].dtype == DType::F32)?;
        let mut source = |position: usize| {
            let id = editor.input(index, position)?;
            if let Some(register) = registers.iter().position(|&held| held == Some(id)) {
                return Some(Source::Register(register));
            }
            if !inputs.contains(&id) {
                inputs.push(id);
            }
            inputs.iter().position(|&input| input == id).map(Source::Input)
        };
        let first = editor[editor.input(index, 0)?].ty()?;
        let step = match (editor.op(index), editor.op(index), first.dtype) {
            (Some(&Unary(function)), _, DType::F32) => Step::Unary(function, source(0)?),
            (_, Some(&Binary { function, clamp }), DType::F32) => {
                // A constant power has a quicker form, which `Binary` would have taken.
                let exponent = editor.floats(editor.input(index, 1)?).and_then(|values| values.try_into().ok());
                match exponent.and_then(|[exponent]: [f32; 1]| Binary { function, clamp }.with_constant(exponent)) {
                    Some(function) if editor.shape(output) == Some(&first.shape) => Step::Unary(function, source(0)?),
                    _ => Step::Binary(function, clamp, [source(0)?, source(1)?]),
                }
            }
            (_, _, dtype) => {
                let encoding = match dtype {
                    _ if editor.op::<Dequantize>(index).is_some() => input_encoding(&first).ok()?,
                    _ => editor.op::<Cast>(index).and(Encoding::of_plain(dtype))?,
                };
                let Source::Input(input) = source(0)? else { return None };
                Step::Decode(input, encoding)
            }
        };
        // A register is free once the last node that reads it has run.
        let is_free =
            |held: &Option<ValueId>| held.is_none_or(|id| editor.readers(id).iter().all(|&reader| reader < index));
        let target = registers.iter().position(is_free)?;
        registers[target] = Some(output);
        steps.push((step, target));
    }
    (inputs.len() <= MAX_OPERANDS).then_some((Chain { steps }, inputs))
}
