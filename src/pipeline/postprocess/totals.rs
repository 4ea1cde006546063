//! The mean of a classifier's scores over a sound whose windows come a few at a time.

use std::sync::Arc;

use crate::error::{Result, ensure};
use crate::tensor::{try_collect, try_filled};

/// What one output has scored so far.
pub(super) struct Total {
    pub output: Arc<str>,
    /// Wide enough that the scores of days still count.
    sums: Vec<f64>,
    rows: u64,
    /// The start of the first window, and the end of the latest.
    pub seconds: [f32; 2],
}

impl Total {
    /// Adds the rows of scores of some windows, of which there must be one at least, to the output's total.
    pub fn add(
        totals: &mut Vec<Self>,
        output: &Arc<str>,
        scores: &[f32],
        row_len: usize,
        windows: &[[f32; 2]],
    ) -> Result<()> {
        let position = totals.iter().position(|total| total.output == *output).unwrap_or(totals.len());
        if position == totals.len() {
            totals.push(Self { output: output.clone(), sums: try_filled(row_len, 0.0)?, rows: 0, seconds: windows[0] });
        }
        let total = &mut totals[position];
        let classes = total.sums.len();
        ensure!(classes == row_len, ShapeMismatch, "one window has {row_len} scores, and an earlier one {classes}");
        for row in scores.chunks_exact(row_len) {
            total.sums.iter_mut().zip(row).for_each(|(sum, &score)| *sum += f64::from(score));
            total.rows += 1;
        }
        total.seconds[1] = windows[windows.len() - 1][1];
        Ok(())
    }

    pub fn means(&self) -> Result<Vec<f32>> {
        try_collect(self.sums.iter().map(|sum| (sum / self.rows as f64) as f32))
    }
}
