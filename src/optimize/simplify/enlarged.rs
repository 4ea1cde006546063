//! Projects a small image before it is enlarged, and not after.
//!
//! Feature pyramids and segmentation heads enlarge a deep image, join it to a finer one, and mix the channels of both in
//! a pointwise layer. Resizing is linear, so that layer's share of the work can be done on the small image, and nothing
//! has to be joined.

use std::ops::Range;
use std::sync::Arc;

use super::images::{channels_of, leaves_a_tap_unpadded};
use crate::graph::{Node, Operator, Subgraph, Value, ValueId};
use crate::kernels::Clamp;
use crate::kernels::epilogue::Activation;
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::conv::{Conv, inputs};
use crate::ops::movement::Concat;
use crate::ops::resize::Resize;
use crate::optimize::editor::Editor;
use crate::optimize::findings::Findings;
use crate::tensor::{DType, Tensor, TensorType};

/// With fewer channels in the small image, resizing the layer's result costs more than is saved.
const FEWEST_CHANNELS: usize = 16;

/// A pointwise layer on an enlarged image and a fine one.
struct Mixing {
    layer: usize,
    conv: Conv,
    resize: Node,
    fine: ValueId,
    small_weights: Tensor,
    fine_weights: Tensor,
}

pub(super) fn project_before_enlarging(graph: &mut Subgraph) {
    if !graph.nodes.iter().any(|node| node.op_as::<Resize>().is_some()) {
        return;
    }
    let findings = Findings::new(graph);
    let editor = Editor::new(graph, &findings);
    let mixings: Vec<Mixing> = (0..editor.node_count()).filter_map(|index| Mixing::at(&editor, index)).collect();
    drop(editor);
    // From the last, so that the others keep their numbers.
    mixings.into_iter().rev().for_each(|mixing| mixing.rewrite(graph));
}

impl Mixing {
    fn at(editor: &Editor<'_>, layer: usize) -> Option<Self> {
        let conv = *editor.op::<Conv>(layer).filter(|conv| !conv.is_depthwise)?;
        let joined = editor.input(layer, inputs::DATA).filter(|&id| editor.sole_consumer(id) == Some(layer))?;
        let concat = editor.producer(joined)?;
        editor.op::<Concat>(concat).filter(|concat| matches!(concat.axis, 3 | -1))?;
        let &[Some(first), Some(second)] = &editor.node(concat)?.inputs[..] else { return None };
        let is_first = enlargement(editor, first).is_some();
        let [enlarged, fine] = if is_first { [first, second] } else { [second, first] };
        let resize = enlargement(editor, enlarged)?;

        let weights = editor.constant(editor.input(layer, inputs::WEIGHTS)?)?.tensor()?;
        let first_channels = channels_of(editor, first)?;
        let second_channels = channels_of(editor, second)?;
        let [outputs @ 1..=usize::MAX, 1, 1, depth] = weights.ty.shape[..] else { return None };
        let keeps_pixels = conv.stepping.iter().all(|it| it.stride == 1 && leaves_a_tap_unpadded(it));
        let images = [first, second, joined, editor.output(layer)?];
        let are_floats = images.iter().all(|&id| editor.dtype(id) == DType::F32) && weights.ty.dtype.is_float();
        let is_plain =
            editor.node(layer)?.inputs.len() <= inputs::BIAS + 1 && matches!(conv.activation, Activation::Clamp(_));
        let has_one_group = first_channels.checked_add(second_channels) == Some(depth);
        let pays = if is_first { first_channels } else { second_channels } >= FEWEST_CHANNELS;
        (keeps_pixels && are_floats && is_plain && has_one_group && pays).then_some(())?;

        let first_weights = columns(&weights, outputs, 0..first_channels)?;
        let second_weights = columns(&weights, outputs, first_channels..depth)?;
        weights.bytes.release();
        let [small_weights, fine_weights] =
            if is_first { [first_weights, second_weights] } else { [second_weights, first_weights] };
        Some(Self { layer, conv, resize: resize.clone(), fine, small_weights, fine_weights })
    }

    fn rewrite(self, graph: &mut Subgraph) {
        let original = graph.nodes[self.layer].clone();
        let small_weights = graph.add_value(Value::from_tensor("", self.small_weights));
        let fine_weights = graph.add_value(Value::from_tensor("", self.fine_weights));
        let [small_part, enlarged_part, fine_part] = [(); 3].map(|()| graph.add_value(Value::new("", DType::F32)));
        let linear: Arc<dyn Operator> = Arc::new(Conv::new(self.conv.stepping, Clamp::NONE));
        let sum = Binary { function: BinaryFunction::Add, clamp: self.conv.activation.clamp() };
        let step = |op: Arc<dyn Operator>, inputs: &[Option<ValueId>], output: ValueId| Node {
            op,
            inputs: inputs.to_vec(),
            outputs: vec![output],
            origin: original.origin.clone(),
        };
        let enlarge = step(self.resize.op.clone(), &[Some(small_part), self.resize.input(1)], enlarged_part);
        let steps = [
            step(linear.clone(), &[self.resize.input(0), Some(small_weights)], small_part),
            Node { origin: self.resize.origin.clone(), ..enlarge },
            step(linear, &[Some(self.fine), Some(fine_weights), original.input(inputs::BIAS)], fine_part),
            step(Arc::new(sum), &[Some(fine_part), Some(enlarged_part)], original.outputs[0]),
        ];
        graph.nodes.splice(self.layer..=self.layer, steps);
    }
}

/// The node that resizes an image for one reader, unless the file says that it does not enlarge it.
fn enlargement<'a>(editor: &'a Editor<'_>, id: ValueId) -> Option<&'a Node> {
    editor.sole_consumer(id)?;
    let index = editor.producer(id).filter(|&node| editor.op::<Resize>(node).is_some())?;
    let node = editor.node(index).filter(|node| node.inputs.len() == 2)?;
    let declared_size = |id: ValueId| Some(editor.peek()[id].declared.as_ref()?.sizes.elements());
    let sizes = declared_size(node.input(0)?).zip(declared_size(id));
    sizes.is_none_or(|(before, after)| before < after).then_some(node)
}

/// The weights of a pointwise layer for some of its input channels.
fn columns(weights: &Tensor, outputs: usize, channels: Range<usize>) -> Option<Tensor> {
    let size = weights.ty.dtype.size();
    let ty = TensorType::new(weights.ty.dtype, [outputs, 1, 1, channels.len()]);
    let mut part = Tensor::zeros(ty).ok()?;
    let rows = weights.bytes.chunks_exact(weights.bytes.len() / outputs);
    for (to, from) in part.bytes.make_mut().ok()?.chunks_exact_mut(channels.len() * size).zip(rows) {
        to.copy_from_slice(&from[channels.start * size..channels.end * size]);
    }
    Some(part)
}
