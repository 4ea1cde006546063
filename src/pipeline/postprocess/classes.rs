//! The best classes of a classifier.

use std::sync::Arc;

use super::scores::{Cutoff, Judge, PROBABILITY_SLACK, Scored, Scoring, rank};
use super::totals::Total;
use super::{Call, Postprocessor, Scratch, Setup};
use crate::error::{Result, bail, ensure};
use crate::pipeline::labels::ClassCount;
use crate::pipeline::ports::{Port, TensorKey};
use crate::pipeline::roles::Role;
use crate::pipeline::{Answer, Finding};
use crate::tensor::{DType, Shape, make_room};

const DEFAULT_CUTOFF: Cutoff = Cutoff { top_k: 5, threshold: f32::NEG_INFINITY };

struct Classes {
    name: Arc<str>,
    tensor: TensorKey,
    scoring: Scoring,
    /// Whether all the rows of scores, and all the windows of a sound, get one answer.
    average: bool,
    takes_sound: bool,
}

pub(super) fn build(setup: &Setup<'_>) -> Result<Box<dyn Postprocessor>> {
    let classes = Classes {
        name: setup.name.clone(),
        tensor: setup.tensor()?,
        scoring: Scoring::new(setup, DEFAULT_CUTOFF)?,
        average: setup.fields.flag("average")?.unwrap_or(false),
        takes_sound: setup.context.takes_sound,
    };
    if let Some(port) = setup.port(&classes.tensor) {
        classes.check_role(port)?;
        if let Some(shape) = port.spec.smallest_shape().filter(|_| port.spec.last_size() > Some(1)) {
            classes.judge(classes.row_len(&shape)?)?;
        }
    }
    Ok(Box::new(classes))
}

impl Classes {
    /// Refuses a tensor whose positions are not classes, or whose numbers are not scores.
    fn check_role(&self, port: &Port) -> Result<()> {
        let name = port.name.escape_debug();
        let holds_indices = matches!(port.spec.dtype, DType::I32 | DType::I64) && port.quantization.is_none();
        let contents = match port.role {
            Role::Detected { .. } => "a part of a detector's objects, for the type 'detections'",
            Role::ClassNumbers { .. } => "the numbers of classes, for the type 'tensor' or 'mask'",
            Role::Ranked => "the best few in order, for the type 'tensor'",
            _ if self.scoring.is_vouched_for => return Ok(()),
            Role::Objects => "a part of a detector's objects, for the type 'detections'",
            _ if holds_indices => "whole numbers, for the type 'tensor' or 'mask'",
            Role::Linear if port.spec.item_size() == Some(1) && self.is_binary(1) => bail!(
                InvalidArgument,
                "no sigmoid computes '{name}', so it may be a logit: set 'activation' to \"sigmoid\", or else to \"none\""
            ),
            _ => return Ok(()),
        };
        bail!(TypeMismatch, "'{name}' does not hold a score for each class, but {contents}")
    }

    /// The number of scores in a row: the last size other than 1. Refuses rows that are no one thing's scores.
    fn row_len(&self, shape: &[usize]) -> Result<usize> {
        let mut sizes = shape.iter().rev().filter(|&&size| size != 1);
        let row_len = sizes.next().map_or(1, |&size| size);
        // A model of sound may cut frames for itself, and score each.
        let most_other_axes = usize::from(self.takes_sound);
        ensure!(
            self.average || sizes.count() <= most_other_axes,
            ShapeMismatch,
            "{} is a grid of scores, not one for each class: set 'type' to \"mask\", \"peaks\" or \"detections\", or \
             'average' to true",
            Shape::from(shape)
        );
        Ok(row_len)
    }

    /// Whether one score stands for two labels: it is the second's, and what it lacks of 1 is the first's.
    fn is_binary(&self, row_len: usize) -> bool {
        row_len == 1 && self.scoring.labels.as_ref().is_some_and(|labels| labels.len() == 2)
    }

    fn class_count(&self, row_len: usize) -> usize {
        if self.is_binary(row_len) { 2 } else { row_len }
    }

    fn judge(&self, row_len: usize) -> Result<Judge<'_>> {
        self.scoring.check_row(row_len)?;
        self.scoring.judge(ClassCount::Scored(self.class_count(row_len)))
    }

    /// Lists each class with its mean score over the rows.
    fn list_means(&self, rows: &[f32], row_len: usize, means: &mut Vec<Scored>) -> Result<()> {
        let row_count = rows.len() / row_len;
        let mean = |column: usize| rows[column..].iter().step_by(row_len).sum::<f32>() / row_count as f32;
        means.clear();
        make_room(means, self.class_count(row_len))?;
        if !self.is_binary(row_len) {
            means.extend((0..row_len).map(|index| Scored { index, score: mean(index) }));
            return Ok(());
        }
        let score = mean(0);
        ensure!(
            (-PROBABILITY_SLACK..=1.0 + PROBABILITY_SLACK).contains(&score),
            InvalidValue,
            "two labels share one probability, but the model gave {score}: for a logit, set 'activation' to \"sigmoid\""
        );
        means.extend([Scored { index: 0, score: 1.0 - score }, Scored { index: 1, score }]);
        Ok(())
    }

    /// Adds the best classes by their mean scores over the rows.
    fn add_best(
        &self,
        rows: &[f32],
        row_len: usize,
        seconds: Option<[f32; 2]>,
        ranked: &mut Vec<Scored>,
        answer: &mut Answer,
    ) -> Result<()> {
        let judge = self.judge(row_len)?;
        self.list_means(rows, row_len, ranked)?;
        ranked.retain(|&class| judge.admits(class));
        rank(ranked, self.scoring.cutoff.top_k);
        make_room(&mut answer.findings, ranked.len())?;
        for &class in ranked.iter() {
            answer.findings.push(Finding { seconds, ..judge.finding(class)? });
        }
        Ok(())
    }
}

impl Postprocessor for Classes {
    fn run(&self, Call { outputs, scene, scratch, answer }: Call<'_>) -> Result<()> {
        let shape = outputs.read(&self.tensor, &mut scratch.scores)?;
        let shape_of_window = if scene.windows.is_empty() { shape } else { shape.get(1..).unwrap_or_default() };
        let row_len = self.row_len(shape_of_window)?;
        self.judge(row_len)?;

        // A group is the rows that get one answer.
        let row_count = scratch.scores.len() / row_len;
        let groups = if self.average { 1 } else { scene.windows.len().max(1) };
        ensure!(
            row_count > 0 && row_count.is_multiple_of(groups),
            ShapeMismatch,
            "wants a row of scores for each of {groups} windows, got {}",
            Shape::from(shape)
        );
        for row in scratch.scores.chunks_exact_mut(row_len) {
            self.scoring.score(0, row);
        }
        if let Some(totals) = scratch.totals.as_mut().filter(|_| self.average) {
            return Total::add(totals, &self.name, &scratch.scores, row_len, scene.windows);
        }
        for (group, rows) in scratch.scores.chunks_exact(row_count / groups * row_len).enumerate() {
            let windows =
                if self.average { scene.windows } else { scene.windows.get(group..=group).unwrap_or_default() };
            let seconds = windows.first().zip(windows.last()).map(|(&[start, _], &[_, end])| [start, end]);
            self.add_best(rows, row_len, seconds, &mut scratch.ranked, answer)?;
        }
        Ok(())
    }

    fn conclude(&self, total: &Total, scratch: &mut Scratch, answer: &mut Answer) -> Result<()> {
        let means = total.means()?;
        self.add_best(&means, means.len(), Some(total.seconds), &mut scratch.ranked, answer)
    }
}
