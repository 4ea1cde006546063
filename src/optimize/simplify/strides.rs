//! Computes only the pixels that strided pointwise layers read.
//!
//! A classic residual network halves its image with such layers, and so never reads three quarters of the block before
//! them. The stride moves back into that block.

use std::sync::Arc;

use super::images::{channels_of, leaves_a_tap_unpadded};
use crate::graph::{Node, Subgraph, Value, ValueId};
use crate::kernels::Clamp;
use crate::ops::binary::Binary;
use crate::ops::conv::{Conv, inputs};
use crate::ops::pool::{PoolFunction, Pooling};
use crate::ops::unary::Unary;
use crate::ops::window::{Padding, Stepping};
use crate::optimize::editor::Editor;
use crate::optimize::findings::Findings;
use crate::tensor::DType;

/// How many nodes a stride moves back through.
const MOST_STEPS: usize = 6;

/// Along the rows, then the columns.
type Strides = [usize; 2];

enum Change {
    /// The node becomes this layer.
    Restep(Conv),
    /// The node gets only some pixels of one input.
    Thin { position: usize, strides: Strides },
}

pub(super) fn move_strides_back(graph: &mut Subgraph) {
    let findings = Findings::new(graph);
    let editor = Editor::new(graph, &findings);
    let mut changes: Vec<_> =
        (0..editor.node_count()).filter_map(|node| changes_from(&editor, node)).flatten().collect();
    drop(editor);
    // From the last, so that the others keep their numbers.
    changes.sort_by_key(|&(node, _)| node);
    for (node, change) in changes.into_iter().rev() {
        match change {
            Change::Restep(conv) => graph.nodes[node].op = Arc::new(conv),
            Change::Thin { position, strides } => thin_input(graph, node, position, strides),
        }
    }
}

/// The changes, each with its node, if only strided pointwise layers read this node's result.
fn changes_from(editor: &Editor<'_>, node: usize) -> Option<Vec<(usize, Change)>> {
    let image = editor.output(node)?;
    let readers = editor.consumers(image)?;
    let strides_of = |reader: usize| {
        let (conv, window) = layer_at(editor, reader).filter(|_| editor.input(reader, inputs::DATA) == Some(image))?;
        is_pointwise(conv, window).then(|| conv.stepping.map(|stepping| stepping.stride))
    };
    let strides = strides_of(*readers.first()?).filter(|&strides| strides != [1, 1] && !strides.contains(&0))?;
    readers.iter().all(|&reader| strides_of(reader) == Some(strides)).then_some(())?;
    let mut changes = thin_result(editor, node, strides, MOST_STEPS)?;
    for &reader in readers {
        changes.push((reader, Change::Restep(Conv { stepping: [Stepping::UNIT; 2], ..*editor.op(reader)? })));
    }
    Some(changes)
}

/// The changes that make a node give only every so many pixels, if they save a layer some work.
fn thin_result(editor: &Editor<'_>, node: usize, strides: Strides, steps: usize) -> Option<Vec<(usize, Change)>> {
    let steps = steps.checked_sub(1)?;
    let through = |position: usize| {
        let input = editor.input(node, position).filter(|&id| editor.sole_consumer(id) == Some(node))?;
        editor.output(editor.producer(input)?)?;
        thin_result(editor, editor.producer(input)?, strides, steps)
    };
    if editor.op::<Unary>(node).is_some() {
        return through(0);
    }
    if editor.op::<Binary>(node).is_some() {
        let [mut changes, other] = match [through(0), through(1)] {
            [Some(left), Some(right)] => [left, right],
            [Some(left), None] => [left, thin_operand(editor, node, 1, strides)?],
            [None, Some(right)] => [right, thin_operand(editor, node, 0, strides)?],
            [None, None] => return None,
        };
        changes.extend(other);
        return Some(changes);
    }
    let (conv, window) = layer_at(editor, node).filter(|(conv, _)| conv.stepping.iter().all(|it| it.stride == 1))?;
    let further_back = is_pointwise(conv, window).then(|| through(inputs::DATA)).flatten();
    if further_back.is_some() {
        return further_back;
    }
    let stepping = [0, 1].map(|axis| with_stride(conv.stepping[axis], window[axis], strides[axis]));
    Some(vec![(node, Change::Restep(Conv { stepping, ..conv }))])
}

fn thin_operand(editor: &Editor<'_>, node: usize, position: usize, strides: Strides) -> Option<Vec<(usize, Change)>> {
    let operand = editor.input(node, position)?;
    let can_pool = matches!(editor.dtype(operand), DType::F32 | DType::I8 | DType::U8 | DType::I16);
    channels_of(editor, operand).filter(|_| can_pool)?;
    Some(vec![(node, Change::Thin { position, strides })])
}

/// A convolution and its window, unless it quantises its input as it runs, which depends on its stride.
fn layer_at(editor: &Editor<'_>, node: usize) -> Option<(Conv, [usize; 2])> {
    let conv = *editor.op::<Conv>(node).filter(|_| editor.input(node, inputs::RESIDUAL).is_none())?;
    let weights = editor.constant(editor.input(node, inputs::WEIGHTS)?)?;
    let [_, height @ 1..=usize::MAX, width @ 1..=usize::MAX, _] = weights.shape.as_ref()?[..] else { return None };
    let is_dynamic_range = editor.dtype(editor.input(node, inputs::DATA)?).is_float() && !weights.dtype.is_float();
    (!is_dynamic_range).then_some((conv, [height, width]))
}

fn is_pointwise(conv: Conv, window: [usize; 2]) -> bool {
    window == [1, 1] && conv.stepping.iter().all(leaves_a_tap_unpadded)
}

/// Takes every so many of the windows that a stride of one has.
fn with_stride(stepping: Stepping, taps: usize, stride: usize) -> Stepping {
    let overhang = (taps - 1).saturating_mul(stepping.dilation);
    let padding = match stepping.padding {
        Padding::Same => Padding::Explicit { before: overhang / 2, after: overhang - overhang / 2 },
        explicit => explicit,
    };
    Stepping { stride, padding, ..stepping }
}

/// Puts a pool of one pixel before the node.
fn thin_input(graph: &mut Subgraph, node: usize, position: usize, strides: Strides) {
    let Some(whole) = graph.nodes[node].input(position) else { return };
    let thinned: ValueId = graph.add_value(Value { name: "".into(), declared: None, ..graph[whole].clone() });
    let stepping = strides.map(|stride| Stepping { stride, ..Stepping::UNIT }).to_vec();
    let op = Arc::new(Pooling { function: PoolFunction::Max, window: vec![1, 1], stepping, clamp: Clamp::NONE });
    let origin = graph.nodes[node].origin.clone();
    graph.nodes[node].inputs[position] = Some(thinned);
    graph.nodes.insert(node, Node { op, inputs: vec![Some(whole)], outputs: vec![thinned], origin });
}
