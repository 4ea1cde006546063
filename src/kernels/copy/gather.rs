//! Copies runs of bytes that are picked by number.

use super::runs::{copy_run, for_run};
use crate::threads::Pool;

/// `from` is a number of tables of `table_len` runs, each of `run` bytes. Writes the `picks` of each table in turn.
pub(crate) fn gather_runs(pool: &Pool, from: &[u8], table_len: usize, run: usize, picks: &[u32], to: &mut [u8]) {
    if to.is_empty() {
        return;
    }
    let kernel = for_run!(run, pick);
    let table_bytes = table_len * run;
    pool.for_rows(to, run, super::cost(1, run), &|first, to| {
        kernel(&from[first / picks.len() * table_bytes..], table_bytes, run, picks, first % picks.len(), to)
    });
}

/// Fills `to`. The first of the tables has had `skipped` of its picks already.
fn pick<const PIECE: usize, const EXACT: bool>(
    mut tables: &[u8],
    table_bytes: usize,
    run: usize,
    picks: &[u32],
    mut skipped: usize,
    mut to: &mut [u8],
) {
    let run = if EXACT { PIECE } else { run };
    while let Some(table) = tables.split_off(..table_bytes) {
        for &pick in &picks[std::mem::take(&mut skipped)..] {
            let Some(to) = to.split_off_mut(..run) else { return };
            let from = &table[pick as usize * run..][..run];
            // SAFETY: both slices were just cut to `run` bytes, which `gather_runs` chose the parameters for.
            unsafe { copy_run::<PIECE, EXACT>(from.as_ptr(), to.as_mut_ptr(), run) };
        }
    }
}
