//! Repeats a pixel's channels, for a depthwise layer that has several outputs for each input.

use bytemuck::Pod;

/// Fills `to` with the channels from `first` on, where channel `n` is `convert(from[n / copies])`.
#[inline(always)]
pub(super) fn repeat_channels<T: Pod>(from: &[T], copies: usize, first: usize, to: &mut [T], convert: impl Fn(T) -> T) {
    let whole_from = first.div_ceil(copies);
    let (head, to) = to.split_at_mut((whole_from * copies - first).min(to.len()));
    head.fill(convert(from[first / copies]));
    let from = &from[whole_from..];
    // The compiler makes vectors of a constant number of copies.
    let done = match copies {
        1 => repeat_whole::<T, 1>(from, to, &convert),
        2 => repeat_whole::<T, 2>(from, to, &convert),
        3 => repeat_whole::<T, 3>(from, to, &convert),
        4 => repeat_whole::<T, 4>(from, to, &convert),
        _ => 0,
    };
    for (group, &value) in to[done * copies..].chunks_mut(copies).zip(&from[done..]) {
        group.fill(convert(value));
    }
}

/// Fills all the whole groups, and gives their number.
#[inline(always)]
fn repeat_whole<T: Pod, const COPIES: usize>(from: &[T], to: &mut [T], convert: impl Fn(T) -> T) -> usize {
    let groups = to.as_chunks_mut::<COPIES>().0;
    groups.iter_mut().zip(from).for_each(|(group, &value)| *group = [convert(value); COPIES]);
    groups.len()
}
