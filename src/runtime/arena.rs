//! Places buffers in one block, so that those which are never alive together share memory.

use std::cmp::Reverse;

use crate::error::{Result, err};

const ALIGNMENT: usize = 64;

/// A buffer that lives for more steps than this shares with none, which keeps the search linear in the steps.
const LONGEST_SHARED_LIFE: usize = 256;

/// A buffer that is needed from step `first` through step `last`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Request {
    pub size: usize,
    pub first: usize,
    pub last: usize,
}

/// The offset of each buffer, and the size of the block. The largest go first, each into the lowest gap that fits.
pub(super) fn lay_out(requests: &[Request]) -> Result<(Vec<usize>, usize)> {
    let sizes: Vec<usize> = requests.iter().map(|request| request.size.next_multiple_of(ALIGNMENT)).collect();
    let sum = sizes.iter().try_fold(0usize, |sum, &size| sum.checked_add(size));
    sum.ok_or_else(|| err!(LimitExceeded, "the model's tensors do not fit in the address space"))?;

    let is_shared = |index: &usize| requests[*index].last - requests[*index].first <= LONGEST_SHARED_LIFE;
    let (mut shared, apart): (Vec<usize>, Vec<usize>) = (0..requests.len()).partition(is_shared);
    shared.sort_unstable_by_key(|&index| (Reverse(sizes[index]), index));

    let steps = requests.iter().map(|request| request.last + 1).max().unwrap_or(0);
    let mut taken_at: Vec<Vec<(usize, usize)>> = vec![Vec::new(); steps];
    let mut offsets = vec![0; requests.len()];
    let mut total = 0;
    let mut taken = Vec::new();
    for index in shared.into_iter().filter(|&index| sizes[index] > 0) {
        let life = &mut taken_at[requests[index].first..=requests[index].last];
        taken.clear();
        life.iter().for_each(|ranges| taken.extend_from_slice(ranges));
        taken.sort_unstable();
        let mut offset = 0;
        for &(start, end) in &taken {
            if start >= offset + sizes[index] {
                break;
            }
            offset = offset.max(end);
        }
        life.iter_mut().for_each(|ranges| occupy(ranges, offset, offset + sizes[index]));
        offsets[index] = offset;
        total = total.max(offset + sizes[index]);
    }
    for index in apart {
        offsets[index] = total;
        total += sizes[index];
    }
    Ok((offsets, total))
}

/// Joins neighbours, so that a step with many buffers keeps a short list.
fn occupy(ranges: &mut Vec<(usize, usize)>, start: usize, end: usize) {
    match ranges.iter_mut().find(|range| range.1 == start) {
        Some(range) => range.1 = end,
        None => ranges.push((start, end)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_that_are_alive_together_never_overlap() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50 {
            let mut request = |first| Request { size: random.usize(..5000), first, last: first + random.usize(..300) };
            let requests: Vec<Request> = (0..40).map(|index| request(index * 20)).collect();
            let (offsets, total) = lay_out(&requests).unwrap();
            for (index, a) in requests.iter().enumerate() {
                assert!(offsets[index] + a.size <= total && offsets[index] % ALIGNMENT == 0);
                for (other, b) in requests[..index].iter().enumerate().filter(|(_, b)| b.last >= a.first) {
                    let apart = offsets[index] + a.size <= offsets[other] || offsets[other] + b.size <= offsets[index];
                    assert!(apart || a.size == 0 || b.size == 0);
                }
            }
        }
    }

    #[test]
    fn a_chain_needs_two_buffers() {
        let requests: Vec<Request> = (0..100).map(|first| Request { size: 640, first, last: first + 1 }).collect();
        assert_eq!(lay_out(&requests).unwrap().1, 1280);
    }
}
