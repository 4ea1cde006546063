//! A grid of scores for each class, whose peaks are objects.

use super::grid::{Grid, GridLayout, places};
use super::scores::{Cutoff, Judge, Scored, Scoring, rank};
use super::{Call, Postprocessor, Setup};
use crate::error::Result;
use crate::pipeline::Finding;
use crate::pipeline::labels::ClassCount;
use crate::pipeline::ports::TensorKey;
use crate::tensor::{try_push, try_resize};

const DEFAULT_CUTOFF: Cutoff = Cutoff { top_k: 100, threshold: 0.5 };

struct Peaks {
    tensor: TensorKey,
    layout: GridLayout,
    scoring: Scoring,
}

pub(super) fn build(setup: &Setup<'_>) -> Result<Box<dyn Postprocessor>> {
    let layout = GridLayout::read(setup.fields)?;
    let peaks = Peaks { tensor: setup.tensor()?, layout, scoring: Scoring::new(setup, DEFAULT_CUTOFF)? };
    if let Some(shape) = setup.port(&peaks.tensor).and_then(|port| port.spec.fixed_shape()) {
        peaks.judge(layout.grid(&shape, setup.context.input_size)?)?;
    }
    Ok(Box::new(peaks))
}

impl Peaks {
    fn judge(&self, grid: Grid) -> Result<Judge<'_>> {
        self.scoring.check_row(grid.channels)?;
        self.scoring.judge(ClassCount::Scored(grid.channels))
    }
}

/// Whether no cell that touches this one scores higher for the class. Of equal ones, the first counts.
fn is_peak(grid: Grid, scores: &[f32], place: [usize; 2], class: usize) -> bool {
    let own = grid.position(place, class);
    let mut others = grid.near(place, 1).map(|other| grid.position(other, class));
    !others.any(|other| scores[other] > scores[own] || scores[other] == scores[own] && other < own)
}

impl Postprocessor for Peaks {
    fn run(&self, Call { outputs, scene, scratch, answer }: Call<'_>) -> Result<()> {
        let geometry = scene.geometry;
        let scores = &mut scratch.scores;
        let grid = self.layout.grid(outputs.read(&self.tensor, scores)?, geometry.input_size)?;
        let judge = self.judge(grid)?;
        let cells = || places(0..grid.width, 0..grid.height);

        let cell = &mut scratch.spare;
        try_resize(cell, grid.channels, 0.0)?;
        for place in cells() {
            grid.read_cell(scores, place, cell);
            self.scoring.score(0, cell);
            for (class, &score) in cell.iter().enumerate() {
                scores[grid.position(place, class)] = score;
            }
        }

        let first_class = usize::from(grid.channels > 1 && judge.starts_with_background());
        scratch.ranked.clear();
        for (cell, place) in cells().enumerate() {
            for class in first_class..grid.channels {
                let score = scores[grid.position(place, class)];
                if judge.admits(Scored { index: class, score }) && is_peak(grid, scores, place, class) {
                    try_push(&mut scratch.ranked, Scored { index: cell * grid.channels + class, score })?;
                }
            }
        }
        rank(&mut scratch.ranked, self.scoring.cutoff.top_k);

        for &Scored { index, score } in &scratch.ranked {
            let cell = index / grid.channels;
            let [x, y] = [cell % grid.width, cell / grid.width];
            let edges @ [left, top, right, bottom] = grid.fractions([x, y, x + 1, y + 1]);
            let mut details = answer.new_details();
            details.points.push(geometry.point_to_source([left.midpoint(right), top.midpoint(bottom)]));
            let finding = Finding {
                bounds: Some(geometry.box_to_source(edges)),
                details: Some(details),
                ..judge.finding(Scored { index: index % grid.channels, score })?
            };
            try_push(&mut answer.findings, finding)?;
        }
        Ok(())
    }
}
