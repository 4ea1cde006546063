//! NumPy's basic indexing.

use super::{Dim, Symbol};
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

/// The first position and the count of those that a range takes from `size`, where they are known.
fn span(size: Dim, start: &Option<Symbol>, stop: &Option<Symbol>, step: i64) -> Option<(i64, usize)> {
    let size = i64::try_from(size?).ok()?;
    let (first, past) = if step > 0 { (0, size) } else { (size - 1, -1) };
    let resolve = |bound: &Option<Symbol>, default| {
        let Some(bound) = bound else { return Some(default) };
        bound.known().map(|at| (if at < 0 { at + size } else { at }).clamp(first.min(past), first.max(past)))
    };
    let (start, stop) = (resolve(start, first)?, resolve(stop, past)?);
    Some((start, ((stop - start) * step.signum()).max(0).unsigned_abs().div_ceil(step.unsigned_abs()) as usize))
}

impl Symbol {
    pub fn index(&self, indices: &[Index]) -> Result<Self> {
        let named = indices.iter().filter(|index| matches!(index, Index::At(_) | Index::Range { .. })).count();
        let ellipses = indices.iter().filter(|index| matches!(index, Index::Ellipsis)).count();
        ensure!(
            named <= self.rank() && ellipses <= 1 && indices.len() <= MAX_RANK,
            ShapeMismatch,
            "has too many indices for {self}"
        );
        let (mut op, zero) = (StridedSlice::default(), self.builder().int(0)?);
        let (mut starts, mut stops, mut steps) = (Vec::new(), Vec::new(), Vec::new());
        let (mut shape, mut axis, mut ints) = (Vec::new(), 0, None);
        for (position, index) in indices.iter().enumerate() {
            let (bit, mut bounds) = (1 << position, (None, None, 1));
            match index {
                Index::NewAxis => {
                    op.new_axis_mask |= bit;
                    shape.push(Some(1));
                }
                Index::Ellipsis => {
                    op.ellipsis_mask |= bit;
                    shape.extend_from_slice(&self.shape[axis..][..self.rank() - named]);
                    axis += self.rank() - named;
                }
                Index::At(at) => {
                    op.shrink_axis_mask |= bit;
                    bounds.0 = Some(at);
                    let wrapped =
                        self.shape[axis].zip(at.known()).map(|(size, at)| at + if at < 0 { size as i64 } else { 0 });
                    ints = wrapped.map(|at| vec![at]);
                    axis += 1;
                }
                Index::Range { start, stop, step } => {
                    ensure!(*step != 0, InvalidModel, "a slice has a step of zero");
                    op.begin_mask |= if start.is_none() { bit } else { 0 };
                    op.end_mask |= if stop.is_none() { bit } else { 0 };
                    bounds = (start.as_ref(), stop.as_ref(), *step);
                    let span = span(self.shape[axis], start, stop, *step);
                    shape.push(span.map(|(_, count)| count));
                    let short = span.filter(|(_, count)| *count <= MAX_RANK);
                    ints = short.map(|(start, count)| (0..count as i64).map(|at| start + at * step).collect());
                    axis += 1;
                }
            }
            starts.push(bounds.0.unwrap_or(&zero).cast(DType::I32)?);
            stops.push(bounds.1.unwrap_or(&zero).cast(DType::I32)?);
            steps.push(bounds.2);
        }
        shape.extend_from_slice(&self.shape[axis..]);
        let picked =
            |(all, picks): (&Vec<Option<i64>>, Vec<i64>)| picks.iter().map(|&at| *all.get(at as usize)?).collect();
        let ints = self.ints.as_ref().zip(ints).filter(|_| shape.len() <= 1).map(picked);
        let bounds = [&self.vector(&starts)?, &self.vector(&stops)?, &self.builder().ints(&steps)?];
        Ok(self.apply(op, &bounds, self.dtype, shape)?.knowing(ints))
    }

    /// `start..stop` along one axis, where a negative bound counts from the end.
    pub fn slice(&self, axis: usize, start: i64, stop: Option<i64>) -> Result<Self> {
        let (start, stop) = (Some(self.builder().int(start)?), stop.map(|stop| self.builder().int(stop)).transpose()?);
        self.index(&[vec![Index::ALL; axis], vec![Index::Range { start, stop, step: 1 }]].concat())
    }
}
