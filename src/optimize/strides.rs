//! Sees a tensor as strides over the one that reshapes, transposes and slices make it from, or make from it.

use smallvec::{SmallVec, smallvec};

use super::editor::Editor;
use crate::graph::ValueId;
use crate::kernels::gemm::Matrices;
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::movement::{Slice, Transpose};
use crate::tensor::{DType, Shape};

/// How many nodes are looked through.
const MOST_STEPS: usize = 12;

/// The `(size, stride)` of each loop that one dimension stands for, outermost first. None has a size of one.
type Loops = SmallVec<[(usize, usize); 2]>;

/// A tensor with no empty dimension, as the elements of another.
#[derive(Clone)]
pub(super) struct Strided {
    /// The dense tensor that holds the elements.
    pub holder: ValueId,
    /// What they must be multiplied by.
    pub scale: f32,
    start: usize,
    dimensions: Vec<Loops>,
}

fn size(loops: &[(usize, usize)]) -> usize {
    loops.iter().map(|&(size, _)| size).product()
}

impl Strided {
    pub fn dense(editor: &Editor<'_>, holder: ValueId) -> Option<Self> {
        let shape = editor.shape(holder).filter(|shape| shape.elements() > 0 && editor[holder].dtype == DType::F32)?;
        let loops = |(&size, stride): (&usize, usize)| if size == 1 { Loops::new() } else { smallvec![(size, stride)] };
        Some(Self { holder, scale: 1.0, start: 0, dimensions: shape.iter().zip(shape.strides()).map(loops).collect() })
    }

    /// The ways to read `id`, from the one that skips the most nodes to `id` itself.
    pub fn sources(editor: &Editor<'_>, id: ValueId, may_scale: bool) -> Vec<Self> {
        let (mut path, mut holders) = (Vec::new(), vec![id]);
        while let Some(node) = editor.producer(holders[path.len()]).filter(|_| path.len() < MOST_STEPS) {
            let moves = editor.reshaped(node).is_some()
                || editor.op::<Transpose>(node).is_some()
                || editor.op::<Slice>(node).is_some();
            let scaled = scalar_product(editor, node).filter(|_| may_scale).map(|(source, _)| source);
            let Some(source) = editor.input(node, 0).filter(|_| moves).or(scaled) else { break };
            path.push(node);
            holders.push(source);
        }
        let view = |skipped: usize| {
            path[..skipped]
                .iter()
                .rev()
                .try_fold(Self::dense(editor, holders[skipped])?, |view, &node| view.through(editor, node))
        };
        (0..holders.len()).rev().filter_map(view).collect()
    }

    /// The ways to write `id`, from the one that saves the most nodes to `id` itself, each with the nodes that it saves.
    pub fn destinations(editor: &Editor<'_>, id: ValueId) -> Vec<(Self, Vec<usize>)> {
        let (mut path, mut holders) = (Vec::new(), vec![id]);
        while let Some(node) = editor.sole_consumer(holders[path.len()]).filter(|_| path.len() < MOST_STEPS) {
            let moves = editor.reshaped(node).is_some() || editor.op::<Transpose>(node).is_some();
            let Some(result) = editor.output(node).filter(|_| moves) else { break };
            path.push(node);
            holders.push(result);
        }
        let view = |saved: usize| {
            let undo = |view: Self, step: usize| match permutation(editor, path[step]) {
                Some(order) => view.permuted(
                    &(0..order.len())
                        .map(|axis| order.iter().position(|&from| from == axis))
                        .collect::<Option<Vec<_>>>()?,
                ),
                None => view.reshaped(editor.shape(holders[step])?),
            };
            Some(((0..saved).rev().try_fold(Self::dense(editor, holders[saved])?, undo)?, path[..saved].to_vec()))
        };
        (0..holders.len()).rev().filter_map(view).collect()
    }

    /// The last two dimensions as matrices, broadcast to `batch`, if one of the two is contiguous. Their rows are
    /// their columns if `swapped`.
    pub fn matrices(&self, batch: &[usize], swapped: bool) -> Option<Matrices> {
        let (leading, [rows, columns]) = self.dimensions.split_last_chunk()?;
        let (rows, columns) = if swapped { (columns, rows) } else { (rows, columns) };
        let (stride, transposed) = match (&rows[..], &columns[..]) {
            ([], [] | [(_, 1)]) => (0, false),
            ([(_, stride)], [] | [(_, 1)]) => (*stride, false),
            ([] | [(_, 1)], [(_, stride)]) => (*stride, true),
            _ => return None,
        };
        let missing = batch.len().checked_sub(leading.len())?;
        let loops = batch.iter().enumerate().flat_map(|(axis, &wanted)| {
            match axis.checked_sub(missing).map(|axis| &leading[axis]) {
                Some(loops) if !loops.is_empty() => loops.clone(),
                _ => smallvec![(wanted, 0)],
            }
        });
        Some(Matrices { start: self.start, batch: loops.collect(), stride, transposed })
    }

    /// With dimensions of one in front, up to `rank`.
    pub fn padded_to(mut self, rank: usize) -> Self {
        self.dimensions.splice(..0, vec![Loops::new(); rank.saturating_sub(self.dimensions.len())]);
        self
    }

    /// This view after a node.
    fn through(mut self, editor: &Editor<'_>, node: usize) -> Option<Self> {
        let shape = editor.shape(editor.output(node)?)?;
        if let Some(order) = permutation(editor, node) {
            return self.permuted(&order);
        }
        if editor.op::<Slice>(node).is_none() {
            self.scale *= scalar_product(editor, node).map_or(1.0, |(_, factor)| factor);
            return self.reshaped(shape);
        }
        for ((loops, first), &len) in
            self.dimensions.iter_mut().zip(editor.ints(editor.input(node, 1)?)?).zip(shape.iter())
        {
            if len != size(loops) {
                let [(_, stride)] = loops[..] else { return None };
                self.start += usize::try_from(first).ok()? * stride;
                *loops = if len == 1 { Loops::new() } else { smallvec![(len, stride)] };
            }
        }
        (shape.elements() > 0).then_some(self)
    }

    fn permuted(self, order: &[usize]) -> Option<Self> {
        Some(Self {
            dimensions: order.iter().map(|&axis| self.dimensions.get(axis).cloned()).collect::<Option<_>>()?,
            ..self
        })
    }

    fn reshaped(self, shape: &Shape) -> Option<Self> {
        let mut pending: Vec<(usize, usize)> = Vec::new();
        for &(size, stride) in self.dimensions.iter().flatten() {
            match pending.last_mut() {
                Some(outer) if outer.1 == size * stride => *outer = (outer.0 * size, stride),
                _ => pending.push((size, stride)),
            }
        }
        let mut dimensions = vec![Loops::new(); shape.rank()];
        for (loops, mut wanted) in dimensions.iter_mut().zip(shape.iter().copied()).rev() {
            while wanted > 1 {
                let (size, stride) = pending.pop()?;
                let taken = Some(size.min(wanted)).filter(|&taken| size.max(wanted) % taken == 0)?;
                pending.extend((size > taken).then(|| (size / taken, stride * taken)));
                loops.insert(0, (taken, stride));
                wanted /= taken;
            }
        }
        pending.is_empty().then_some(Self { dimensions, ..self })
    }
}

/// The order of a transpose's dimensions.
pub(super) fn permutation(editor: &Editor<'_>, node: usize) -> Option<Vec<usize>> {
    editor.op::<Transpose>(node)?;
    let shape = editor.shape(editor.input(node, 0)?)?;
    editor.ints(editor.input(node, 1)?)?.into_iter().map(|axis| shape.axis(axis).ok()).collect()
}

/// The input of a node that multiplies or divides it by one constant, and the factor.
pub(super) fn scalar_product(editor: &Editor<'_>, node: usize) -> Option<(ValueId, f32)> {
    let binary = editor.op::<Binary>(node).filter(|binary| binary.clamp == crate::kernels::Clamp::NONE)?;
    let (left, right) = (editor.input(node, 0)?, editor.input(node, 1)?);
    match (binary.function, editor.floats(left), editor.floats(right)) {
        (BinaryFunction::Mul, _, Some(&[factor])) => Some((left, factor)),
        (BinaryFunction::Mul, Some(&[factor]), _) => Some((right, factor)),
        (BinaryFunction::Div, _, Some(&[divisor])) => Some((left, divisor.recip())),
        _ => None,
    }
}
