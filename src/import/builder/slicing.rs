//! NumPy's basic indexing.
//!
//! A slice's size stops growing with its input's, so no trial of the rule shows whether it is fixed. It is followed here.

use super::dims::Dim;
use super::symbol::Symbol;
use crate::error::{Result, ensure};
use crate::ops::movement::StridedSlice;
use crate::tensor::{DType, MAX_RANK};

/// One entry between the brackets of `x[...]`. Its numbers are scalars.
#[derive(Clone)]
pub(crate) enum Index {
    At(Symbol),
    Range { start: Option<Symbol>, stop: Option<Symbol>, step: i64 },
    NewAxis,
    Ellipsis,
}

impl Index {
    pub const ALL: Self = Self::Range { start: None, stop: None, step: 1 };
}

/// The positions that a range takes.
#[derive(Clone, Copy)]
struct Span {
    first: i64,
    count: usize,
}

impl Span {
    /// `None` if the size or a bound is not known.
    fn of(size: Dim, start: Option<&Symbol>, stop: Option<&Symbol>, step: i64) -> Option<Self> {
        let size = i64::try_from(size?).ok()?;
        // Where a range with no bounds starts, and the position that it stops short of.
        let [outset, end] = if step > 0 { [0, size] } else { [size - 1, -1] };
        let resolve = |bound: Option<&Symbol>, default| {
            let Some(bound) = bound else { return Some(default) };
            Some(from_start(bound.known()?, size).clamp(outset.min(end), outset.max(end)))
        };
        let first = resolve(start, outset)?;
        let distance = (resolve(stop, end)? - first) * step.signum();
        Some(Self { first, count: distance.max(0).unsigned_abs().div_ceil(step.unsigned_abs()) as usize })
    }
}

/// Resolves a position that may count from the end.
fn from_start(position: i64, size: i64) -> i64 {
    if position < 0 { position + size } else { position }
}

impl Symbol {
    pub fn index(&self, indices: &[Index]) -> Result<Self> {
        let named = indices.iter().filter(|index| matches!(index, Index::At(_) | Index::Range { .. })).count();
        let ellipses = indices.iter().filter(|index| matches!(index, Index::Ellipsis)).count();
        let fits = named <= self.rank() && ellipses <= 1 && indices.len() <= MAX_RANK;
        ensure!(fits, ShapeMismatch, "has too many indices for {self}");
        let has_zero_step = indices.iter().any(|index| matches!(index, Index::Range { step: 0, .. }));
        ensure!(!has_zero_step, InvalidModel, "a slice has a step of zero");

        // The operator reads no bound that one of its masks covers.
        let unread = self.builder().int(0)?;
        let mut op = StridedSlice::default();
        let mut starts = vec![unread.clone(); indices.len()];
        let mut stops = vec![unread; indices.len()];
        let mut steps = vec![1; indices.len()];
        for (position, index) in indices.iter().enumerate() {
            let bit = 1 << position;
            match index {
                Index::NewAxis => op.new_axis_mask |= bit,
                Index::Ellipsis => op.ellipsis_mask |= bit,
                Index::At(at) => {
                    op.shrink_axis_mask |= bit;
                    starts[position] = at.cast(DType::I32)?;
                }
                Index::Range { start, stop, step } => {
                    match start {
                        Some(start) => starts[position] = start.cast(DType::I32)?,
                        None => op.begin_mask |= bit,
                    }
                    match stop {
                        Some(stop) => stops[position] = stop.cast(DType::I32)?,
                        None => op.end_mask |= bit,
                    }
                    steps[position] = *step;
                }
            }
        }
        let bounds = [&self.vector(&starts)?, &self.vector(&stops)?, &self.builder().ints(&steps)?];
        let sliced = self.apply_stating(self.dtype, self.indexed_shape(indices, self.rank() - named), op, &bounds)?;
        Ok(sliced.knowing(self.indexed_ints(indices).filter(|_| sliced.rank() <= 1)))
    }

    /// `hidden` is the number of axes that an ellipsis stands for.
    fn indexed_shape(&self, indices: &[Index], hidden: usize) -> Vec<Dim> {
        let mut sizes = self.shape.iter().copied();
        let mut shape = Vec::new();
        for index in indices {
            match index {
                Index::NewAxis => shape.push(Some(1)),
                Index::Ellipsis => shape.extend(sizes.by_ref().take(hidden)),
                Index::At(_) => _ = sizes.next(),
                Index::Range { start, stop, step } => {
                    let span = Span::of(sizes.next().flatten(), start.as_ref(), stop.as_ref(), *step);
                    shape.push(span.map(|span| span.count));
                }
            }
        }
        shape.extend(sizes);
        shape
    }

    /// What `indices` take from a short list of integers, as far as that is known.
    fn indexed_ints(&self, indices: &[Index]) -> Option<Vec<Option<i64>>> {
        let ints = self.ints.as_ref()?;
        let at = |position: i64| *ints.get(usize::try_from(position).ok()?)?;
        indices.iter().find_map(|index| match index {
            Index::At(position) => Some(vec![at(from_start(position.known()?, ints.len() as i64))]),
            Index::Range { start, stop, step } => {
                let span = Span::of(Some(ints.len()), start.as_ref(), stop.as_ref(), *step)?;
                Some((0..span.count as i64).map(|count| at(span.first + count * step)).collect())
            }
            Index::NewAxis | Index::Ellipsis => None,
        })
    }

    /// `start..stop` along one axis, where a negative bound counts from the end.
    pub fn slice(&self, axis: usize, start: i64, stop: Option<i64>) -> Result<Self> {
        let start = Some(self.builder().int(start)?);
        let stop = stop.map(|stop| self.builder().int(stop)).transpose()?;
        self.index(&[vec![Index::ALL; axis], vec![Index::Range { start, stop, step: 1 }]].concat())
    }
}
