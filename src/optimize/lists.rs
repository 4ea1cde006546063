//! The converter writes a recurrent loop's result into a list as `concat(list[:i], item, list[i + 1:])`. The sizes of
//! those slices depend on the step, so they would be prepared anew in each one.
//!
//! Where it did not know the item's rank, it has the graph work out the slices' constants, which then fold only once
//! there are shapes. So this pass runs both before and after that.

use std::sync::Arc;

use crate::graph::ValueId;
use crate::kernels::Clamp;
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::movement::{Concat, ExpandDims, ReplaceRow, Reshape, Slice};
use crate::optimize::editor::Editor;
use crate::tensor::DType;

/// The inputs of a slice.
const SOURCE: usize = 0;
const BEGIN: usize = 1;
const SIZE: usize = 2;
/// The size of a slice that runs to the end.
const TO_END: i64 = -1;

/// Starts from the concatenation.
pub(super) fn replace_list_item(editor: &mut Editor<'_>, index: usize) -> Option<()> {
    editor.op::<Concat>(index).filter(|concat| concat.axis == 0)?;
    let &[Some(head), Some(item), Some(tail)] = &editor.node(index)?.inputs[..] else { return None };
    let slice_for = |id: ValueId| editor.producer(id).filter(|&node| editor.op::<Slice>(node).is_some());
    let before = slice_for(head)?;
    let after = slice_for(tail)?;
    let list = editor.input(before, SOURCE).filter(|&list| editor.input(after, SOURCE) == Some(list))?;
    let is_all = |id: ValueId, wanted: i64| editor.ints(id).is_some_and(|ints| ints.iter().all(|&int| int == wanted));
    (is_all(editor.input(before, BEGIN)?, 0) && is_all(editor.input(after, SIZE)?, TO_END)).then_some(())?;

    // The number that leads a vector whose other entries are all `rest`.
    let leading = |vector: ValueId, rest: i64| {
        let concat = editor.producer(vector).filter(|&node| editor.op::<Concat>(node).is_some())?;
        let &[Some(first), Some(others)] = &editor.node(concat)?.inputs[..] else { return None };
        let wrap = editor.producer(first)?;
        let is_reshaped_to_one = editor.op::<Reshape>(wrap).is_some() && editor.ints(editor.input(wrap, 1)?)? == [1];
        let is_one_number = is_reshaped_to_one || editor.op::<ExpandDims>(wrap).is_some();
        editor.input(wrap, 0).filter(|_| is_one_number && is_all(others, rest))
    };
    let step = leading(editor.input(before, SIZE)?, TO_END).filter(|&step| editor.dtype(step) == DType::I32)?;
    let sum = editor.producer(leading(editor.input(after, BEGIN)?, 0)?)?;
    editor.op::<Binary>(sum).filter(|sum| sum.function == BinaryFunction::Add && sum.clamp == Clamp::NONE)?;
    (editor.input(sum, 0) == Some(step) && editor.ints(editor.input(sum, 1)?)? == [1]).then_some(())?;

    let output = editor.output(index)?;
    let keeps_bytes = [head, item, tail, output].into_iter().all(|id| editor.stored_alike(list, id));
    let has_whole_bytes = editor.dtype(list).is_sized() && editor.dtype(list).bits() >= 8;
    (keeps_bytes && has_whole_bytes).then(|| editor.replace(index, Arc::new(ReplaceRow), &[list, item, step]))
}
