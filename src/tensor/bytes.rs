//! Aligned, fallible allocation, and shared runs of bytes.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::any::Any;
use std::fmt;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;
use std::sync::{Arc, Weak};

use bytemuck::Pod;
use memmap2::MmapRaw;

use super::pages;
use crate::error::{Result, err};
use crate::limits::Charge;

/// A cache line, and the widest vector.
pub(super) const ALIGNMENT: usize = 64;

/// Owned bytes that start on a cache line.
pub(crate) struct Block {
    start: *mut u8,
    len: usize,
    charge: Charge,
    owner: Owner,
}

enum Owner {
    Allocator {
        allocation: NonNull<u8>,
        /// Whether the pages may not have been faulted in yet.
        is_fresh: bool,
    },
    Mapping {
        _alive: Arc<MmapRaw>,
        is_given_back: bool,
    },
}

// SAFETY: a block owns its allocation, as a `Vec<u8>` does.
unsafe impl Send for Block {}
// SAFETY: a shared block hands out only shared references, and `start` leaves writing to `unsafe` callers.
unsafe impl Sync for Block {}

impl Block {
    pub fn zeroed(len: usize) -> Result<Self> {
        Self::allocate(len, None)
    }

    /// `len` zeros, or a copy of `contents`, which has that length.
    fn allocate(len: usize, contents: Option<&[u8]>) -> Result<Self> {
        let charge = Charge::new(len)?;
        let allocate = if contents.is_some() { alloc::alloc } else { alloc::alloc_zeroed };
        // Aligned by hand: the allocator hands out untouched zero pages only at its natural alignment.
        let allocation = Self::layout(len)
            // SAFETY: the layout is never empty.
            .and_then(|layout| NonNull::new(unsafe { allocate(layout) }))
            .ok_or_else(|| super::refusal(len))?;
        let start = allocation.as_ptr().wrapping_add(allocation.addr().get().wrapping_neg() % ALIGNMENT);
        if let Some(contents) = contents {
            // SAFETY: the allocation is new, and has `len` bytes from the aligned start.
            unsafe { start.copy_from_nonoverlapping(contents[..len].as_ptr(), len) };
        }
        Ok(Self { start, len, owner: Owner::Allocator { allocation, is_fresh: contents.is_none() }, charge })
    }

    /// # Safety
    /// The range is aligned, inside the writable mapping, and part of no other block.
    pub(super) unsafe fn within(mapping: Arc<MmapRaw>, offset: usize, len: usize) -> Result<Self> {
        let start = mapping.as_mut_ptr().wrapping_add(offset);
        Ok(Self {
            start,
            len,
            owner: Owner::Mapping { _alive: mapping, is_given_back: false },
            charge: Charge::new(len)?,
        })
    }

    /// For a block within a mapping that may outlive it by far.
    pub(super) fn given_back_when_dropped(mut self) -> Self {
        if let Owner::Mapping { is_given_back, .. } = &mut self.owner {
            *is_given_back = true;
        }
        self
    }

    /// Room for `count` values of `T`.
    pub fn zeroed_for<T: Pod>(count: usize) -> Result<Self> {
        Self::zeroed(count.saturating_mul(size_of::<T>()))
    }

    pub fn values_mut<T: Pod>(&mut self) -> &mut [T] {
        super::cast_mut(self)
    }

    /// The first byte. Writing through the pointer is sound while no reference to those bytes lives.
    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.start
    }

    /// The length, read without borrowing the bytes.
    pub fn size(&self) -> usize {
        self.len
    }

    fn layout(len: usize) -> Option<Layout> {
        Layout::array::<u8>(len.checked_add(ALIGNMENT)?).ok()
    }
}

impl Deref for Block {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: `len` initialised bytes follow the aligned start.
        unsafe { std::slice::from_raw_parts(self.start(), self.len) }
    }
}

impl DerefMut for Block {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: `len` initialised bytes follow the aligned start, and `&mut self` excludes any other reference.
        unsafe { std::slice::from_raw_parts_mut(self.start(), self.len) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        match (&self.owner, Self::layout(self.len)) {
            // SAFETY: `allocate` got this pointer with this layout.
            (Owner::Allocator { allocation, .. }, Some(layout)) => unsafe {
                alloc::dealloc(allocation.as_ptr(), layout)
            },
            (Owner::Mapping { is_given_back: true, .. }, _) => pages::give_back(self.as_mut_ptr_range()),
            _ => {}
        }
    }
}

/// Something that keeps bytes alive at one address: a block, a mapped file, a caller's buffer.
pub(crate) trait Source: Any + Send + Sync {
    fn bytes(&self) -> &[u8];

    /// Fails if another program may have changed the bytes, or taken them away.
    fn check_unchanged(&self) -> Result<()> {
        Ok(())
    }

    /// A hint that `range` will not be read for a long time. Its contents do not change.
    fn release(&self, _range: Range<usize>) {}
}

impl Source for Block {
    fn bytes(&self) -> &[u8] {
        self
    }
}

/// A shared run of bytes within a [`Source`].
#[derive(Clone)]
pub(crate) struct Bytes {
    source: Arc<dyn Source>,
    range: Range<usize>,
}

impl Bytes {
    pub fn new(source: impl Source) -> Self {
        Self { range: 0..source.bytes().len(), source: Arc::new(source) }
    }

    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        Block::allocate(bytes.len(), Some(bytes)).map(Self::new)
    }

    /// `len` bytes from `offset`, if they are there.
    pub fn slice(&self, offset: usize, len: usize) -> Option<Self> {
        let start = self.range.start.checked_add(offset)?;
        let end = start.checked_add(len).filter(|&end| end <= self.range.end)?;
        Some(Self { source: self.source.clone(), range: start..end })
    }

    /// The shared form of `part`, if it lies within these bytes.
    pub fn share(&self, part: &[u8]) -> Option<Self> {
        self.slice((part.as_ptr() as usize).checked_sub(self.as_ptr() as usize)?, part.len())
    }

    /// The bytes, writable, if they are in a block that nothing else shares.
    pub fn get_mut(&mut self) -> Option<&mut [u8]> {
        let source: &mut dyn Any = Arc::get_mut(&mut self.source)?;
        Some(&mut source.downcast_mut::<Block>()?[self.range.clone()])
    }

    /// As [`Self::get_mut`], for a caller that writes them all.
    pub fn get_to_overwrite(&mut self) -> Option<&mut [u8]> {
        let source: &mut dyn Any = Arc::get_mut(&mut self.source)?;
        let block = source.downcast_mut::<Block>()?;
        if let Owner::Allocator { is_fresh, .. } = &mut block.owner
            && std::mem::take(is_fresh)
            && self.range.len() >= pages::SMALLEST
        {
            pages::populate(&mut block[self.range.clone()]);
        }
        Some(&mut block[self.range.clone()])
    }

    /// The address of `len` bytes from `offset`. Writing through it is sound while [`Self::get_mut`] would succeed, and
    /// no reference to those bytes lives.
    pub fn pointer_to(&self, offset: usize, len: usize) -> *mut u8 {
        assert!(offset + len <= self.range.len());
        let start = self.source_as::<Block>().map_or_else(|| self.source.bytes().as_ptr().cast_mut(), Block::start);
        start.wrapping_add(self.range.start + offset)
    }

    /// The bytes, writable, after a copy if they are shared.
    pub fn make_mut(&mut self) -> Result<&mut [u8]> {
        if self.get_mut().is_none() {
            *self = Self::copy_of(self)?;
        }
        self.get_mut().ok_or_else(|| err!(Internal, "a fresh block is shared"))
    }

    /// Changes the length in place, if the block is unshared and large enough. The contents are then arbitrary.
    pub fn reuse(&mut self, len: usize) -> bool {
        let fits = len <= self.capacity() && self.get_mut().is_some();
        if fits {
            self.range = 0..len;
        }
        fits
    }

    /// The source, if it is a `T`: how a variant's contents are found.
    pub fn source_as<T: Source>(&self) -> Option<&T> {
        (&*self.source as &dyn Any).downcast_ref()
    }

    /// The size of the whole source.
    pub fn capacity(&self) -> usize {
        self.source.bytes().len()
    }

    /// Fails if the bytes are in a file that has been written to. Reading them could then kill the process.
    pub fn check_unchanged(&self) -> Result<()> {
        self.source.check_unchanged()
    }

    /// The bytes, if they pass [`Self::check_unchanged`].
    pub fn if_unchanged(&self) -> Option<&Self> {
        self.check_unchanged().is_ok().then_some(self)
    }

    /// Puts what `make` allocates in place of these bytes, which do not count against the memory limit meanwhile.
    pub fn replace_with(&mut self, make: &dyn Fn() -> Result<Self>) -> Result<()> {
        let source = Arc::get_mut(&mut self.source).map(|source| source as &mut dyn Any);
        *self = match source.and_then(|source| source.downcast_mut::<Block>()) {
            Some(block) => block.charge.waived(make)?,
            None => make()?,
        };
        Ok(())
    }

    /// Lets the system take back the pages behind these bytes, if they are in a file that Serin mapped.
    pub fn release(&self) {
        self.source.release(self.range.clone());
    }

    pub fn id(&self) -> BytesId {
        BytesId { source: Arc::downgrade(&self.source), range: self.range.clone() }
    }
}

impl From<Block> for Bytes {
    fn from(block: Block) -> Self {
        Self::new(block)
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.source.bytes()[self.range.clone()]
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.len())
    }
}

/// Names a run of bytes without keeping it alive.
pub(crate) struct BytesId {
    source: Weak<dyn Source>,
    range: Range<usize>,
}

impl BytesId {
    /// Numbers that no other run has for as long as this id lives.
    pub fn key(&self) -> [u64; 3] {
        [self.source.as_ptr().cast::<u8>() as usize, self.range.start, self.range.end].map(|word| word as u64)
    }

    pub fn is_alive(&self) -> bool {
        self.source.strong_count() > 0
    }
}
