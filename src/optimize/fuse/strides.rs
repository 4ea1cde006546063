//! Sees a tensor as strides over the one that reshapes, transposes and slices make it from, or make from it.

use smallvec::{SmallVec, smallvec};

use crate::graph::{Subgraph, ValueId};
use crate::kernels::Clamp;
use crate::kernels::gemm::Matrices;
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::movement::{Slice, Transpose};
use crate::optimize::editor::Editor;
use crate::optimize::findings::ints_of;
use crate::tensor::{DType, Shape};

/// How many nodes are looked through.
const MOST_STEPS: usize = 12;

/// What one node does to a tensor.
enum Move {
    Reshape,
    Transpose(Vec<usize>),
    Slice { corner: ValueId },
    Scale(f32),
}

/// One node of a [`Path`].
struct Step {
    node: usize,
    action: Move,
    /// The value on the side away from the path's start.
    far_end: ValueId,
}

/// The nodes that only rearrange a tensor, before it or after it. A kernel can do their work by its strides.
pub(super) struct Path {
    start: ValueId,
    /// The nearest first.
    steps: Vec<Step>,
}

impl Path {
    /// What `start` is made from. If `may_scale`, the path leads through multiplications by a constant too.
    pub fn before(editor: &Editor<'_>, start: ValueId, may_scale: bool) -> Self {
        let step_before = |id: ValueId| {
            let node = editor.producer(id)?;
            if let Some((source, factor)) = scalar_product(editor, node).filter(|_| may_scale) {
                return Some(Step { node, action: Move::Scale(factor), far_end: source });
            }
            let slice = || editor.op::<Slice>(node).and(editor.input(node, 1)).map(|corner| Move::Slice { corner });
            Some(Step { node, action: rearrangement(editor, node).or_else(slice)?, far_end: editor.input(node, 0)? })
        };
        Self::following(start, &step_before)
    }

    /// What is made from `start` and from nothing else, and is all that reads it.
    pub fn after(editor: &Editor<'_>, start: ValueId) -> Self {
        let step_after = |id: ValueId| {
            let node = editor.sole_consumer(id)?;
            Some(Step { node, action: rearrangement(editor, node)?, far_end: editor.output(node)? })
        };
        Self::following(start, &step_after)
    }

    fn following(start: ValueId, next: &dyn Fn(ValueId) -> Option<Step>) -> Self {
        let steps = std::iter::successors(next(start), |step| next(step.far_end));
        Self { start, steps: steps.take(MOST_STEPS).collect() }
    }

    /// The nodes and their far ends, the nearest first.
    pub fn nodes(&self) -> Vec<(usize, ValueId)> {
        self.steps.iter().map(|step| (step.node, step.far_end)).collect()
    }

    /// The value after this many steps.
    fn value(&self, steps: usize) -> ValueId {
        steps.checked_sub(1).map_or(self.start, |last| self.steps[last].far_end)
    }

    /// The ways to read the start of a path [before](Self::before) it, from the one that skips the most nodes.
    pub fn sources(&self, graph: &Subgraph) -> impl Iterator<Item = Strided> {
        (0..=self.steps.len()).rev().filter_map(|skipped| {
            let holder = Strided::dense(graph, self.value(skipped))?;
            (0..skipped).rev().try_fold(holder, |view, index| {
                let result = graph[self.value(index)].shape.as_ref()?;
                match &self.steps[index].action {
                    Move::Reshape => view.reshaped(result),
                    Move::Transpose(order) => view.permuted(order),
                    Move::Slice { corner } => view.sliced(&ints_of(&graph[*corner])?, result),
                    Move::Scale(factor) => Strided { scale: view.scale * factor, ..view }.reshaped(result),
                }
            })
        })
    }

    /// The ways to write the start of a path [after](Self::after) it, from the one that saves the most nodes.
    pub fn destinations(&self, graph: &Subgraph) -> impl Iterator<Item = Strided> {
        (0..=self.steps.len()).rev().filter_map(|saved| {
            let holder = Strided::dense(graph, self.value(saved))?;
            (0..saved).rev().try_fold(holder, |view, index| match &self.steps[index].action {
                Move::Transpose(order) => {
                    let place_of = |axis| order.iter().position(|&from| from == axis);
                    view.permuted(&(0..order.len()).map(place_of).collect::<Option<Vec<_>>>()?)
                }
                _ => view.reshaped(graph[self.value(index)].shape.as_ref()?),
            })
        })
    }
}

fn rearrangement(editor: &Editor<'_>, node: usize) -> Option<Move> {
    editor.reshaped(node).map(|_| Move::Reshape).or_else(|| permutation(editor, node).map(Move::Transpose))
}

/// The `(size, stride)` of each loop that one dimension stands for, outermost first. None has a size of one.
type Loops = SmallVec<[(usize, usize); 2]>;

fn one_loop(size: usize, stride: usize) -> Loops {
    if size == 1 { Loops::new() } else { smallvec![(size, stride)] }
}

/// A tensor with no empty dimension, as the elements of another.
pub(super) struct Strided {
    /// The dense tensor that holds the elements.
    pub holder: ValueId,
    /// What they must be multiplied by.
    pub scale: f32,
    start: usize,
    dimensions: Vec<Loops>,
}

impl Strided {
    pub fn dense(graph: &Subgraph, holder: ValueId) -> Option<Self> {
        let shape = graph[holder].shape.as_ref()?;
        (shape.elements() > 0 && graph[holder].dtype == DType::F32).then_some(())?;
        let dimensions = shape.iter().zip(shape.strides()).map(|(&size, stride)| one_loop(size, stride)).collect();
        Some(Self { holder, scale: 1.0, start: 0, dimensions })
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

    fn sliced(mut self, corner: &[i64], sizes: &Shape) -> Option<Self> {
        for ((loops, &first), &len) in self.dimensions.iter_mut().zip(corner).zip(sizes.iter()) {
            let whole: usize = loops.iter().map(|&(size, _)| size).product();
            if len != whole {
                let [(_, stride)] = loops[..] else { return None };
                self.start += usize::try_from(first).ok()? * stride;
                *loops = one_loop(len, stride);
            }
        }
        (sizes.elements() > 0).then_some(self)
    }

    fn permuted(self, order: &[usize]) -> Option<Self> {
        let dimensions = order.iter().map(|&axis| self.dimensions.get(axis).cloned()).collect::<Option<_>>()?;
        Some(Self { dimensions, ..self })
    }

    fn reshaped(self, shape: &Shape) -> Option<Self> {
        // The fewest loops that do the same, which are then dealt out to the new dimensions from the innermost on.
        let mut pending: Vec<(usize, usize)> = Vec::new();
        for &(size, stride) in self.dimensions.iter().flatten() {
            match pending.last_mut() {
                Some((outer_size, outer_stride)) if *outer_stride == size * stride => {
                    *outer_size *= size;
                    *outer_stride = stride;
                }
                _ => pending.push((size, stride)),
            }
        }
        let mut dimensions = vec![Loops::new(); shape.rank()];
        for (loops, mut wanted) in dimensions.iter_mut().zip(shape.iter().copied()).rev() {
            while wanted > 1 {
                let (size, stride) = pending.pop()?;
                let taken = size.min(wanted);
                size.max(wanted).is_multiple_of(taken).then_some(())?;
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
    // The output has a shape only if the rule has accepted the axes.
    let rank = editor.outline(editor.output(node)?)?.rank() as i64;
    Some(editor.ints(editor.input(node, 1)?)?.into_iter().map(|axis| axis.rem_euclid(rank) as usize).collect())
}

/// The input of a node that multiplies or divides it by one constant, and the factor.
pub(super) fn scalar_product(editor: &Editor<'_>, node: usize) -> Option<(ValueId, f32)> {
    let binary = editor.op::<Binary>(node).filter(|binary| binary.clamp == Clamp::NONE)?;
    let left = editor.input(node, 0)?;
    let right = editor.input(node, 1)?;
    match (binary.function, editor.scalar(left), editor.scalar(right)) {
        (BinaryFunction::Mul, _, Some(factor)) => Some((left, factor)),
        (BinaryFunction::Mul, Some(factor), _) => Some((right, factor)),
        (BinaryFunction::Div, _, Some(divisor)) => Some((left, divisor.recip())),
        _ => None,
    }
}
