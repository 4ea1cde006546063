//! Fuses each depthwise convolution with the dense layer before it and the pointwise layer after it.

use std::sync::Arc;

use crate::graph::Node;
use crate::kernels::Clamp;
use crate::ops::conv::{Conv, ConvBlock, inputs};
use crate::ops::window::Stepping;
use crate::optimize::editor::Editor;
use crate::tensor::{Tensor, try_filled};

/// What decides whether a convolution joins a block.
#[derive(Clone, Copy, PartialEq)]
struct Traits {
    is_grouped: bool,
    is_pointwise: bool,
    /// Whether its image is one pixel wide.
    is_column: bool,
    /// Its output channels, compared with its input channels.
    channels: std::cmp::Ordering,
}

/// Starts from the depthwise layer.
pub(super) fn fuse_block(editor: &mut Editor<'_>, index: usize) -> Option<()> {
    editor.op::<Conv>(index).filter(|conv| conv.is_depthwise)?;
    let Some(middle) = traits(editor, index) else {
        return editor.leave(index, "a block takes float32 or 8-bit layers of static shapes, that convert nothing");
    };
    if middle.is_column {
        // It is better transposed, which only a layer on its own can be.
        return editor.leave(index, "an image that is one pixel wide runs faster outside a block");
    }
    let expand = expanding_layer(editor, index).filter(|_| middle.channels.is_eq());
    let project = projecting_layer(editor, index);
    if expand.is_none() && project.is_none() {
        return editor.leave(index, "no dense layer before it, or pointwise one after it, is free to join it");
    }

    let members = [expand, Some(index), project];
    let first = expand.unwrap_or(index);
    let last = project.unwrap_or(index);
    let layer = |member: usize| Some((*editor.op::<Conv>(member)?, editor.element_type(editor.output(member)?)));
    let block = ConvBlock { layers: members.map(|member| layer(member?)) };
    // Only the first layer reads its data from outside.
    let mut wired = Vec::with_capacity(members.len() * inputs::COUNT);
    for member in members {
        let parameter = |position| editor.input(member?, position).filter(|_| position != inputs::DATA);
        wired.extend((0..inputs::COUNT).map(parameter));
    }
    wired[inputs::DATA] = editor.input(first, inputs::DATA);
    let node = Node {
        op: Arc::new(block),
        inputs: wired,
        outputs: vec![editor.output(last)?],
        origin: editor.node(index)?.origin.clone(),
    };
    members.into_iter().flatten().for_each(|member| _ = editor.remove(member));
    editor.put(last, node);
    Some(())
}

/// A float layer with one output channel would use one lane of each vector. Its filter is also a depthwise one, so it
/// becomes a block that applies that and then adds up the channels.
pub(super) fn split_single_filter(editor: &mut Editor<'_>, index: usize) -> Option<()> {
    const FEWEST_CHANNELS: usize = 3;
    let conv = *editor.op::<Conv>(index).filter(|conv| !conv.is_depthwise)?;
    let output = editor.output(index).filter(|&id| editor.is_float(id))?;
    let weights = editor.input(index, inputs::WEIGHTS)?;
    let channels = editor.ask(move |graph| match graph[weights].shape.as_ref()?[..] {
        [1, height, width, channels] if height * width > 1 && channels >= FEWEST_CHANNELS => Some(channels),
        _ => None,
    })?;
    traits(editor, index).filter(|traits| !traits.is_column)?;
    let ones = Tensor::from_slice([1, 1, 1, channels], &try_filled(channels, 1f32).ok()?).ok()?;

    let node = editor.node(index)?.clone();
    let mut wired = vec![None; 3 * inputs::COUNT];
    wired[inputs::DATA] = node.input(inputs::DATA);
    wired[inputs::COUNT + inputs::WEIGHTS] = Some(weights);
    wired[2 * inputs::COUNT + inputs::WEIGHTS] = Some(editor.add_constant(ones)?);
    for position in inputs::BIAS..inputs::COUNT {
        wired[2 * inputs::COUNT + position] = node.input(position);
    }
    let floats = editor.element_type(output);
    let filter = Conv::depthwise(conv.stepping, Clamp::NONE);
    let sum = Conv { stepping: [Stepping::UNIT; 2], ..conv };
    let block = ConvBlock { layers: [None, Some((filter, floats.clone())), Some((sum, floats))] };
    editor.put(index, Node { op: Arc::new(block), inputs: wired, ..node });
    Some(())
}

/// The dense layer whose result only the depthwise one reads.
fn expanding_layer(editor: &Editor<'_>, depthwise: usize) -> Option<usize> {
    let input = editor.input(depthwise, inputs::DATA)?;
    let before = editor.producer(input)?;
    let is_free = editor.sole_consumer(input) == Some(depthwise) && editor.input(before, inputs::RESIDUAL).is_none();
    (is_free && dense(editor, before).is_some()).then_some(before)
}

/// The pointwise layer that is all that reads the depthwise one's result.
fn projecting_layer(editor: &Editor<'_>, depthwise: usize) -> Option<usize> {
    let output = editor.output(depthwise)?;
    let after = editor.sole_consumer(output).filter(|&after| editor.input(after, inputs::DATA) == Some(output))?;
    let traits = dense(editor, after).filter(|traits| traits.is_pointwise)?;
    (!widens_for_depthwise(editor, after, traits)).then_some(after)
}

/// Whether a layer widens the image for a depthwise one, whose block then has more to gain from it.
fn widens_for_depthwise(editor: &Editor<'_>, index: usize, traits: Traits) -> bool {
    let next = editor.output(index).and_then(|output| editor.op::<Conv>(editor.sole_consumer(output)?));
    let can_expand = editor.input(index, inputs::RESIDUAL).is_none();
    can_expand && traits.channels.is_ge() && next.is_some_and(|conv| conv.is_depthwise)
}

fn dense(editor: &Editor<'_>, index: usize) -> Option<Traits> {
    editor.op::<Conv>(index).filter(|conv| !conv.is_depthwise)?;
    traits(editor, index).filter(|traits| !traits.is_grouped)
}

/// `None` if the layer cannot be part of a block.
fn traits(editor: &Editor<'_>, index: usize) -> Option<Traits> {
    let conv = *editor.op::<Conv>(index)?;
    let [data, weights] = [editor.input(index, inputs::DATA)?, editor.input(index, inputs::WEIGHTS)?];
    let output = *editor.node(index)?.outputs.first()?;
    editor.ask(move |graph| {
        let geometry = conv.fusable_geometry(&graph[data].ty()?, &graph[weights].ty()?, graph[output].dtype)?;
        Some(Traits {
            is_grouped: geometry.groups > 1,
            is_pointwise: geometry.is_pointwise(),
            is_column: geometry.columns.input == 1,
            channels: geometry.out_channels.cmp(&geometry.in_channels),
        })
    })
}
