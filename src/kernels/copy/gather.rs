//! Copies runs of bytes that are picked by number.

use super::runs::{copy_run, for_run};
use crate::threads::Pool;

/// `from` is a number of tables of `table_len` runs, each of `run` bytes. Writes the `picks` of each table in turn.
pub(crate) fn gather_runs(pool: &Pool, from: &[u8], table_len: usize, run: usize, picks: &[u32], to: &mut [u8]) {
    if to.is_empty() {
        return;
    }
    let kernel: fn(&[u8], usize, &[u32], &mut [u8]) = for_run!(run, pick);
    pool.for_rows(to, run, super::cost(1, run), &|first, mut to| {
        let mut table = first / picks.len();
        let mut skipped = first % picks.len();
        while !to.is_empty() {
            let (part, rest) = to.split_at_mut(to.len().min((picks.len() - skipped) * run));
            kernel(&from[table * table_len * run..][..table_len * run], run, &picks[skipped..], part);
            to = rest;
            table += 1;
            skipped = 0;
        }
    });
}

fn pick<const PIECE: usize, const EXACT: bool>(table: &[u8], run: usize, picks: &[u32], to: &mut [u8]) {
    let run = if EXACT { PIECE } else { run };
    for (to, &pick) in to.chunks_exact_mut(run).zip(picks) {
        let from = &table[pick as usize * run..][..run];
        // SAFETY: both slices were just cut to `run` bytes, which `gather_runs` chose the parameters for.
        unsafe { copy_run::<PIECE, EXACT>(from.as_ptr(), to.as_mut_ptr(), run) };
    }
}
