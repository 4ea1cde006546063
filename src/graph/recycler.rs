//! Buffers of dead tensors, kept for the next ones.

use crate::error::Result;
use crate::tensor::{Block, Bytes};

#[derive(Default)]
pub(crate) struct Recycler(Vec<Spare>);

struct Spare {
    /// That of `bytes`, which would take a call to ask for.
    capacity: usize,
    bytes: Bytes,
}

impl Recycler {
    const MOST: usize = 32;

    /// `len` unshared bytes with arbitrary contents.
    pub fn take(&mut self, len: usize) -> Result<Bytes> {
        let fitting = self.0.iter().enumerate().filter(|(_, spare)| spare.capacity >= len);
        if let Some((index, _)) = fitting.min_by_key(|(_, spare)| spare.capacity) {
            let mut bytes = self.0.swap_remove(index).bytes;
            if bytes.reuse(len) {
                return Ok(bytes);
            }
        }
        // Every kept buffer is too small. Dropping one stops a growing tensor from leaving a trail of them.
        self.0.pop();
        let block = Block::zeroed(len).or_else(|_| {
            // The others may be what stands in the way.
            self.0.clear();
            Block::zeroed(len)
        });
        Ok(block?.into())
    }

    pub fn copy_of(&mut self, bytes: &[u8]) -> Result<Bytes> {
        let mut copy = self.take(bytes.len())?;
        copy.make_mut()?.copy_from_slice(bytes);
        Ok(copy)
    }

    /// A share of `bytes` if they lie in `owner`, and else a copy.
    pub fn share_or_copy(&mut self, owner: Option<&Bytes>, bytes: &[u8]) -> Result<Bytes> {
        owner.and_then(|owner| owner.share(bytes)).map_or_else(|| self.copy_of(bytes), Ok)
    }

    pub fn give(&mut self, mut bytes: Bytes) {
        if bytes.get_mut().is_none() {
            return;
        }
        let spare = Spare { capacity: bytes.capacity(), bytes };
        if self.0.len() < Self::MOST {
            return self.0.push(spare);
        }
        // A graph's many lists of sizes would crowd out the buffers that cost most to make again.
        let smallest = self.0.iter_mut().min_by_key(|kept| kept.capacity);
        if let Some(smallest) = smallest.filter(|smallest| smallest.capacity < spare.capacity) {
            *smallest = spare;
        }
    }
}

#[cfg(test)]
#[test]
fn small_buffers_do_not_crowd_out_a_large_one() {
    let mut recycler = Recycler::default();
    for len in [8; Recycler::MOST].into_iter().chain([4096]) {
        recycler.give(Block::zeroed(len).unwrap().into());
    }
    assert!(recycler.take(1024).unwrap().capacity() >= 4096);
}
