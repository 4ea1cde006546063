//! Decoders for connectionist temporal classification, which reads labels from a score for each class at each step.

mod beam;

use super::{infer_at_run_time, vector};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared};
use crate::tensor::{DType, Tensor, try_extend, try_filled, try_push};
use beam::Search;

// The positions of the inputs.
const SCORES: usize = 0;
const LENGTHS: usize = 1;

/// Inputs: scores `[steps, batch, classes]`, and the steps that each sequence has.
///
/// Each path is a sparse tensor `[batch, labels]`. The outputs are the positions of every path, then the labels of
/// every path, then their shapes, and last a score `[batch, paths]`.
#[derive(Clone, Copy)]
pub(crate) struct CtcDecoder {
    pub method: CtcMethod,
    pub merges_repeats: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum CtcMethod {
    /// Takes the best class of each step. The score is minus the sum of theirs. `blank` may count from the end.
    Greedy { blank: i64 },
    /// The last class is the blank, and the score is the path's log probability.
    Beam { width: usize, paths: usize },
}

/// The labels of one sequence, and their score.
struct Path {
    labels: Vec<i64>,
    score: f32,
}

/// One path of each sequence so far.
#[derive(Clone, Default)]
struct SparsePaths {
    positions: Vec<i64>,
    labels: Vec<i64>,
    longest: usize,
}

impl CtcDecoder {
    pub fn paths(self) -> usize {
        if let CtcMethod::Beam { paths, .. } = self.method { paths } else { 1 }
    }

    fn decode(self, io: &Io<'_>, steps: &mut dyn Iterator<Item = &[f32]>, classes: usize) -> Result<Vec<Path>> {
        match self.method {
            CtcMethod::Greedy { blank } => Ok(vec![self.best_of_each_step(steps, blank.rem_euclid(classes as i64))?]),
            CtcMethod::Beam { width, paths } => {
                let mut search = Search::new(width);
                for scores in steps {
                    io.host().check_cancelled()?;
                    search.step(scores)?;
                }
                let mut best = search.best(paths)?;
                // TensorFlow merges these even where a blank stood between them.
                best.iter_mut().filter(|_| self.merges_repeats).for_each(|path| path.labels.dedup());
                Ok(best)
            }
        }
    }

    fn best_of_each_step(self, steps: &mut dyn Iterator<Item = &[f32]>, blank: i64) -> Result<Path> {
        let mut path = Path { labels: Vec::new(), score: 0.0 };
        let mut previous = blank;
        for scores in steps {
            let best = (1..scores.len()).fold(0, |best, class| if scores[class] > scores[best] { class } else { best });
            let label = best as i64;
            if label != blank && !(self.merges_repeats && label == previous) {
                try_push(&mut path.labels, label)?;
            }
            path.score -= scores[best];
            previous = label;
        }
        Ok(path)
    }
}

impl Operator for CtcDecoder {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 3 * self.paths() + 1)?;
        let scores = cx.input_of(SCORES, &[DType::F32])?;
        let lengths = cx.input_of(LENGTHS, &[DType::I32])?;
        let [_, batch, classes] = scores.shape.fixed()?;
        ensure!(classes > 0 && lengths.shape[..] == [batch], ShapeMismatch, "cannot decode {scores} by {lengths}");
        match self.method {
            CtcMethod::Greedy { blank } => {
                let exists = (-(classes as i64)..classes as i64).contains(&blank);
                ensure!(exists, InvalidModel, "the blank, {blank}, is not among {classes} classes");
            }
            CtcMethod::Beam { width, paths } => {
                ensure!((1..=width).contains(&paths), InvalidModel, "a beam of {width} cannot give {paths} paths");
            }
        }
        infer_at_run_time(cx, 2)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let op = *self;
        let count = op.paths();
        let [most_steps, batch, classes] = cx.input(SCORES)?.shape.fixed()?;
        let prepared = Prepared::dynamic(move |io| {
            let mut all = try_filled(count, SparsePaths::default())?;
            let mut path_scores = Vec::new();
            for (sequence, &len) in io.input::<i32>(LENGTHS).iter().enumerate() {
                ensure!(len as i64 <= most_steps as i64, InvalidValue, "a length of {len} is past {most_steps} steps");
                let at_step = |step: usize| &io.input::<f32>(SCORES)[(step * batch + sequence) * classes..][..classes];
                let paths = op.decode(io, &mut (0..len.max(0) as usize).map(at_step), classes)?;
                for (sparse, Path { labels, score }) in all.iter_mut().zip(paths) {
                    try_extend(&mut sparse.positions, (0..labels.len() as i64).flat_map(|at| [sequence as i64, at]))?;
                    sparse.longest = sparse.longest.max(labels.len());
                    try_extend(&mut sparse.labels, labels)?;
                    try_push(&mut path_scores, score)?;
                }
            }
            for (path, SparsePaths { positions, labels, longest }) in all.iter().enumerate() {
                io.set_output(path, Tensor::from_slice([labels.len(), 2], positions)?)?;
                io.set_output(count + path, vector(labels)?)?;
                io.set_output(2 * count + path, vector(&[batch as i64, *longest as i64])?)?;
            }
            io.set_output(3 * count, Tensor::from_slice([batch, count], &path_scores)?)
        });
        let width = if let CtcMethod::Beam { width, .. } = op.method { width } else { 1 };
        Ok(prepared.with_steps(&[most_steps, batch, classes, width]))
    }
}
