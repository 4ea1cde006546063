//! A copy in which each position of each axis names the one that it is taken from.

use crate::error::Result;
use crate::graph::Prepared;
use crate::tensor::{Dims, TensorType};

/// `sources` has a list for each axis of the `input`. The output is not empty, and its elements are whole bytes.
pub(super) fn prepare(input: &TensorType, mut sources: Vec<Vec<u32>>) -> Result<Prepared> {
    let mut run = input.dtype.size();
    // The last axes make one run, as far as they stay as they are.
    while sources.last().is_some_and(|last| last.iter().copied().eq(0..input.shape[sources.len() - 1] as u32)) {
        run *= sources.pop().map_or(1, |last| last.len());
    }
    let Some(columns) = sources.pop() else { return Ok(Prepared::view(0)) };
    let strides: Dims = input.shape.strides().iter().map(|stride| stride * input.dtype.size()).collect();
    let row_bytes = columns.len() * run;
    Ok(Prepared::new(move |io| {
        let input = io.input::<u8>(0);
        io.pool().for_rows(io.output::<u8>(0), row_bytes, row_bytes, &|first, rows| {
            for (mut row, to) in (first..).zip(rows.chunks_exact_mut(row_bytes)) {
                let mut start = 0;
                for (sources, stride) in sources.iter().zip(&strides).rev() {
                    start += sources[row % sources.len()] as usize * stride;
                    row /= sources.len();
                }
                match run {
                    // A copy of a known size needs no call.
                    4 => copy_runs(&input[start..], &columns, 4, to),
                    _ => copy_runs(&input[start..], &columns, run, to),
                }
            }
        });
        Ok(())
    }))
}

#[inline(always)]
fn copy_runs(from: &[u8], columns: &[u32], run: usize, to: &mut [u8]) {
    for (to, &column) in to.chunks_exact_mut(run).zip(columns) {
        to.copy_from_slice(&from[column as usize * run..][..run]);
    }
}
