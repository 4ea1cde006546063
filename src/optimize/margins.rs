//! Reads the amounts by which a node pads or crops.

use super::editor::Editor;
use crate::graph::ValueId;
use crate::ops::movement::Pad;
use crate::tensor::MAX_ELEMENTS;

/// The inputs of a [`Pad`] after its data.
const MARGINS: usize = 1;
const FILLER: usize = 2;

/// The elements added at each end of one dimension.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Margin {
    pub before: usize,
    pub after: usize,
}

impl Margin {
    pub const NONE: Self = Self { before: 0, after: 0 };
}

/// The margins that a constant lists.
pub(super) fn margins(editor: &Editor<'_>, id: ValueId) -> Option<Vec<Margin>> {
    let size = |size: &i64| usize::try_from(*size).ok().filter(|&size| size <= MAX_ELEMENTS);
    let margin = |pair: &[i64]| Some(Margin { before: size(&pair[0])?, after: size(pair.get(1)?)? });
    editor.ints(id)?.chunks(2).map(margin).collect()
}

/// What `id` pads with zeros, and by how much in each dimension.
pub(super) fn zero_padding(editor: &Editor<'_>, id: ValueId) -> Option<(ValueId, Vec<Margin>)> {
    let pad = editor.producer(id)?;
    editor.op::<Pad>(pad)?;
    let source = editor.input(pad, 0).filter(|&source| editor.stored_alike(source, id))?;
    let fills_with_zero = editor.input(pad, FILLER).is_none_or(|filler| editor.scalar(filler) == Some(0.0));
    fills_with_zero.then_some(())?;
    Some((source, margins(editor, editor.input(pad, MARGINS)?)?))
}
