//! Fuses each depthwise convolution with the dense layer before it and the pointwise layer after it.

use std::sync::Arc;

use super::editor::Editor;
use crate::graph::{Node, Prepare, Setup};
use crate::kernels::conv::Geometry;
use crate::ops::conv::{Conv, ConvBlock, inputs};

pub(super) fn fuse_blocks(editor: &mut Editor<'_>, setup: &Setup) {
    (0..editor.node_count()).for_each(|index| _ = fuse(editor, index, setup));
}

fn fuse(editor: &mut Editor<'_>, index: usize, setup: &Setup) -> Option<()> {
    editor.op::<Conv>(index).filter(|conv| conv.is_depthwise)?;
    // A column is better transposed, which only a layer on its own can be.
    let middle = fusable(editor, index, setup).filter(|geometry| geometry.columns.input > 1)?;
    let (input, output) = (editor.input(index, inputs::DATA)?, editor.output(index)?);
    let expand = editor.producer(input).filter(|&before| {
        let is_free = editor.sole_consumer(input) == Some(index) && editor.input(before, inputs::RESIDUAL).is_none();
        is_free && middle.in_channels == middle.out_channels && dense(editor, before, setup).is_some()
    });
    let project = editor.sole_consumer(output).filter(|&after| {
        editor.input(after, inputs::DATA) == Some(output)
            && dense(editor, after, setup)
                .is_some_and(|geometry| geometry.is_pointwise() && !feeds_depthwise(editor, after, &geometry))
    });
    expand.or(project)?;

    let members = [expand, Some(index), project];
    let (first, last) = (expand.unwrap_or(index), project.unwrap_or(index));
    let layer = |member: usize| Some((*editor.op::<Conv>(member)?, editor[editor.output(member)?].ty()?));
    let block = ConvBlock { layers: members.map(|member| layer(member?)) };
    let wiring = |member: Option<usize>| {
        (0..inputs::COUNT).map(move |position| (member.filter(|_| position != inputs::DATA), position))
    };
    let mut wired: Vec<_> =
        members.into_iter().flat_map(wiring).map(|(member, position)| editor.input(member?, position)).collect();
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

/// Whether a layer widens the image for a depthwise one, whose block then has more to gain from it.
fn feeds_depthwise(editor: &Editor<'_>, index: usize, geometry: &Geometry) -> bool {
    let next = editor.output(index).and_then(|output| editor.op::<Conv>(editor.sole_consumer(output)?));
    let can_expand = editor.input(index, inputs::RESIDUAL).is_none();
    can_expand && geometry.out_channels >= geometry.in_channels && next.is_some_and(|conv| conv.is_depthwise)
}

fn dense(editor: &Editor<'_>, index: usize, setup: &Setup) -> Option<Geometry> {
    editor.op::<Conv>(index).filter(|conv| !conv.is_depthwise)?;
    fusable(editor, index, setup).filter(|geometry| geometry.groups == 1)
}

fn fusable(editor: &Editor<'_>, index: usize, setup: &Setup) -> Option<Geometry> {
    editor.op::<Conv>(index)?.fusable_geometry(&Prepare::of_node(editor.node(index)?, editor.graph(), setup)?)
}
