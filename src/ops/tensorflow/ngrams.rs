//! Joins runs of neighbouring tokens.

use super::{StringWriter, infer_at_run_time, of_tensors, row_bounds, vector};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::limits::Limit;
use crate::tensor::{MAX_ELEMENTS, try_collect, try_push};

/// Inputs: tokens and their row splits. Outputs: the n-grams of each row, by width, and their row splits.
#[derive(Clone)]
pub(crate) struct NGrams {
    pub widths: Vec<usize>,
    pub separator: Vec<u8>,
    pub left_pad: Vec<u8>,
    pub right_pad: Vec<u8>,
    /// How many pads go on each side; never more than one less than the width, which is also what `None` means.
    pub padding: Option<usize>,
    /// Whether a row that is too short for any n-gram gives one of all its tokens.
    pub keeps_short_rows: bool,
}

impl NGrams {
    fn of_row(&self, tokens: &[&[u8]], width: usize, grams: &mut StringWriter) -> Result<()> {
        let pads = self.padding.unwrap_or(usize::MAX).min(width - 1);
        let count = (tokens.len() + pads).saturating_add(pads + 1).saturating_sub(width);
        // Each token counts as a byte, so that empty ones cannot take time without end.
        let most = Limit::MemoryBytes.current().min(MAX_ELEMENTS as u64);
        let within_limit = (count as u64).saturating_mul(width as u64) <= most;
        ensure!(within_limit, LimitExceeded, "{count} n-grams of {width} tokens are past the limit");
        for start in 0..count {
            for at in start..start + width {
                let token = match at.checked_sub(pads) {
                    None => &self.left_pad[..],
                    Some(at) => tokens.get(at).copied().unwrap_or(&self.right_pad),
                };
                grams.write(if at > start { &self.separator } else { &[] })?;
                grams.write(token)?;
            }
            grams.end_string()?;
        }
        Ok(())
    }
}

impl Operator for NGrams {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let is_usable = |width: &usize| (1..=MAX_ELEMENTS / 2).contains(width);
        ensure!(self.widths.iter().all(is_usable), InvalidModel, "the widths {:?} are out of range", self.widths);
        infer_at_run_time(cx, 2)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let op = self.clone();
        of_tensors(cx, move |inputs| {
            let tokens = try_collect(inputs[0].view().strings()?.iter())?;
            let mut grams = StringWriter::default();
            let mut splits = vec![0];
            for bounds in row_bounds(&inputs[1], tokens.len())?.windows(2) {
                let row = &tokens[bounds[0]..bounds[1]];
                let before = grams.count();
                // With no token at all, TensorFlow gives no n-grams of pads either.
                for &width in op.widths.iter().filter(|_| !tokens.is_empty()) {
                    op.of_row(row, width, &mut grams)?;
                }
                if op.keeps_short_rows && grams.count() == before && !row.is_empty() {
                    let width = op.padding.unwrap_or(0).min(MAX_ELEMENTS / 4) * 2 + row.len();
                    op.of_row(row, width, &mut grams)?;
                }
                try_push(&mut splits, grams.count() as i64)?;
            }
            Ok(vec![grams.to_tensor([grams.count()])?, vector(&splits)?])
        })
    }
}
