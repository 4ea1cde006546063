//! The best classes of a classifier.

use super::scores::{Scoring, rank};
use super::{Call, Postprocessor, Setup};
use crate::error::{Result, ensure};
use crate::pipeline::Finding;
use crate::pipeline::ports::TensorKey;
use crate::tensor::{Shape, make_room};

struct Classes {
    tensor: TensorKey,
    scoring: Scoring,
    /// Whether all the windows of a sound get one answer.
    average: bool,
}

pub(super) fn build(setup: &Setup<'_>) -> Result<Box<dyn Postprocessor>> {
    let (tensor, scoring) = (setup.tensor()?, Scoring::new(setup, 5, f32::NEG_INFINITY)?);
    if let Some(classes) = setup.port(&tensor).and_then(|port| port.spec.last_size()).filter(|&classes| classes > 1) {
        scoring.check_classes(classes)?;
    }
    Ok(Box::new(Classes { tensor, scoring, average: setup.fields.flag("average")?.unwrap_or(false) }))
}

impl Postprocessor for Classes {
    fn run(&self, Call { outputs, scene, scratch, answer }: Call<'_>) -> Result<()> {
        let scores = &mut scratch.floats[0];
        let shape = outputs.read(&self.tensor, scores)?;
        let within_window = shape.get(scene.windows.len().min(1)..).unwrap_or_default();
        let classes = within_window.iter().rfind(|&&size| size != 1).map_or(1, |&size| size);
        self.scoring.check_classes(classes)?;
        let (rows, groups) = (scores.len() / classes, if self.average { 1 } else { scene.windows.len().max(1) });
        let is_whole = rows > 0 && rows.is_multiple_of(groups);
        ensure!(
            is_whole,
            ShapeMismatch,
            "wants a row of scores for each of {groups} windows, got {}",
            Shape::from(shape)
        );
        scores.chunks_exact_mut(classes).for_each(|row| self.scoring.score(0, row));

        // Several rows for one answer, such as the frames that a model cuts for itself, are averaged.
        let rows = rows / groups;
        for (group, scores) in scores.chunks_exact(rows * classes).enumerate() {
            let mean = |class: usize| scores[class..].iter().step_by(classes).sum::<f32>() / rows as f32;
            scratch.ranked.clear();
            make_room(&mut scratch.ranked, classes)?;
            scratch.ranked.extend(
                (0..classes)
                    .map(|class| (mean(class), class))
                    .filter(|&(score, class)| self.scoring.admits(class, score)),
            );
            rank(&mut scratch.ranked, self.scoring.top_k);
            let windows =
                if self.average { scene.windows } else { scene.windows.get(group..=group).unwrap_or_default() };
            let seconds = windows.first().zip(windows.last()).map(|(first, last)| [first[0], last[1]]);
            make_room(&mut answer.findings, scratch.ranked.len())?;
            for &(score, class) in &scratch.ranked {
                answer.findings.push(Finding { seconds, ..self.scoring.finding(class, score)? });
            }
        }
        Ok(())
    }
}
