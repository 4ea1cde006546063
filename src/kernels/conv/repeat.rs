//! Repeats a pixel's channels, for a depthwise layer that has several outputs for each input.

use std::ops::Range;

/// Up to this many outputs are looked up one by one.
const FEW: usize = 16;

/// Up to this many copies are written as that many, of which the next group replaces the spare ones.
const OVERLAPPING: usize = 8;

/// How some output channels follow from the input's: output `n` is input `n / copies`.
pub(super) struct Repetition {
    copies: usize,
    /// The input of each of the first outputs.
    sources: [usize; FEW],
    /// The outputs before the first whole group of copies, and that group's input.
    head: usize,
    first_whole: usize,
}

impl Repetition {
    pub fn new(copies: usize, outputs: &Range<usize>) -> Self {
        let first_whole = outputs.start.div_ceil(copies);
        let head = (first_whole * copies - outputs.start).min(outputs.len());
        Self { copies, sources: std::array::from_fn(|at| (outputs.start + at) / copies), head, first_whole }
    }

    /// Fills `to` with the outputs of one pixel.
    #[inline(always)]
    pub fn apply<T: Copy>(&self, from: &[T], to: &mut [T], convert: impl Fn(T) -> T) {
        if to.len() <= FEW {
            return to.iter_mut().zip(self.sources).for_each(|(to, source)| *to = convert(from[source]));
        }
        let (head, to) = to.split_at_mut(self.head);
        head.fill(convert(from[self.sources[0]]));
        let from = &from[self.first_whole..];
        // The compiler makes vectors of a constant number of copies.
        let done = match self.copies {
            1 => repeat_whole::<T, 1>(from, to, &convert),
            2 => repeat_whole::<T, 2>(from, to, &convert),
            3 => repeat_whole::<T, 3>(from, to, &convert),
            4 => repeat_whole::<T, 4>(from, to, &convert),
            copies @ ..=OVERLAPPING => repeat_overlapping(from, copies, to, &convert),
            _ => 0,
        };
        for (group, &value) in to[done * self.copies..].chunks_mut(self.copies).zip(&from[done..]) {
            group.fill(convert(value));
        }
    }
}

/// Fills all the whole groups, and gives their number.
#[inline(always)]
fn repeat_whole<T: Copy, const COPIES: usize>(from: &[T], to: &mut [T], convert: impl Fn(T) -> T) -> usize {
    let groups = to.as_chunks_mut::<COPIES>().0;
    groups.iter_mut().zip(from).for_each(|(group, &value)| *group = [convert(value); COPIES]);
    groups.len()
}

/// Fills the groups that have room for spare copies after them, and gives their number.
#[inline(always)]
fn repeat_overlapping<T: Copy>(from: &[T], copies: usize, to: &mut [T], convert: impl Fn(T) -> T) -> usize {
    let mut done = 0;
    while let Some(group) = to[done * copies..].first_chunk_mut::<OVERLAPPING>() {
        *group = [convert(from[done]); OVERLAPPING];
        done += 1;
    }
    done
}
