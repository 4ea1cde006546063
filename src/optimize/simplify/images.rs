//! What the graph tells of an image before any shape is known.

use crate::graph::ValueId;
use crate::ops::binary::Binary;
use crate::ops::resize::Resize;
use crate::ops::unary::Unary;
use crate::ops::window::{Padding, Stepping};
use crate::optimize::editor::Editor;
use crate::optimize::weighted::Weighted;

/// How far back the layer that decides a value's channels is looked for.
const MOST_STEPS: usize = 16;

/// The channels of a value, if it is an image and a convolution's weights decide them.
pub(super) fn channels_of(editor: &Editor<'_>, mut id: ValueId) -> Option<usize> {
    for _ in 0..MOST_STEPS {
        let node = editor.producer(id)?;
        if let Some(layer @ Weighted::Conv(_)) = Weighted::of(editor, node) {
            // Broadcasting could have widened a single channel.
            return layer.channels(editor, node).filter(|&channels| channels > 1);
        }
        let is_elementwise = editor.op::<Unary>(node).is_some() || editor.op::<Binary>(node).is_some();
        let keeps_channels = is_elementwise || editor.op::<Resize>(node).is_some();
        // Of a sum's two sides, the later one is nearer to its layer.
        let sources = editor.node(node)?.present_inputs().take(if is_elementwise { 2 } else { 1 });
        id = sources.max_by_key(|&source| editor.producer(source)).filter(|_| keeps_channels)?;
    }
    None
}

/// Whether a window of one tap is given no padding.
pub(super) fn leaves_a_tap_unpadded(stepping: &Stepping) -> bool {
    [Padding::Same, Padding::VALID].contains(&stepping.padding)
}
