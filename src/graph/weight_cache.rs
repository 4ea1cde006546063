//! Packed weights, shared by the plans and interpreters of a model.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use once_cell::sync::OnceCell;
use smallvec::SmallVec;

use crate::error::{Result, err};
use crate::tensor::{Block, Bytes, BytesId, Pages};

/// A larger arena has a mapping of its own, whose address space goes when the arena does.
pub(crate) const LARGEST_SHARED_ARENA: usize = 16 << 20;
/// A smaller model fits in the allocator's recycled memory, more often than not.
const SMALLEST_RESERVATION: usize = 384 << 10;

type Packed = Arc<dyn Any + Send + Sync>;

struct Entry {
    sources: SmallVec<[BytesId; 3]>,
    packed: OnceCell<Packed>,
}

#[derive(Default)]
struct Entries {
    by_key: HashMap<(TypeId, Vec<u64>), Arc<Entry>, foldhash::fast::RandomState>,
    sweep_at: usize,
}

/// Things derived from constants, found by which constants they came from and how.
#[derive(Default)]
pub(crate) struct WeightCache {
    entries: Mutex<Entries>,
    /// One mapping for all the packed weights, and for the first arena, lets them share huge pages.
    pages: OnceCell<Option<Mutex<Pages>>>,
    has_lent_arena: AtomicBool,
}

impl WeightCache {
    /// Says that about this many bytes are going to be allocated. Only the first call counts, and its caller is told
    /// whether to follow it with [`Self::expect`].
    pub fn reserve(&self, bytes: usize) -> bool {
        let mut is_first = false;
        let pages = self.pages.get_or_init(|| {
            is_first = true;
            (bytes >= SMALLEST_RESERVATION).then(|| Pages::new(bytes, bytes.saturating_mul(2)))?.map(Mutex::new)
        });
        is_first && pages.is_some()
    }

    /// Says how many of those bytes are still to come.
    pub fn expect(&self, bytes: usize) {
        if let Some(mut pages) = self.pages() {
            pages.expect(bytes);
        }
    }

    /// Zeroed memory to pack into.
    pub fn allocate(&self, len: usize) -> Result<Block> {
        let pooled = self.pages().and_then(|mut pages| pages.take(len));
        pooled.map_or_else(|| Pages::block(len), Ok)
    }

    /// Zeroed memory for a plan's values. The model's first arena goes on where its weights end.
    pub fn allocate_arena(&self, len: usize) -> Result<Block> {
        let may_share = len <= LARGEST_SHARED_ARENA && !self.has_lent_arena.swap(true, Relaxed);
        let lent = self.pages().filter(|_| may_share).and_then(|mut pages| {
            pages.expect(len);
            pages.lend(len)
        });
        lent.map_or_else(|| Pages::block(len), Ok)
    }

    fn pages(&self) -> Option<MutexGuard<'_, Pages>> {
        self.pages.get()?.as_ref()?.lock().ok()
    }

    /// The `T` made from `sources`, calling `pack` if it is new. `layout` must hold whatever else `pack` depends on.
    pub fn get<T: Any + Send + Sync>(
        &self,
        sources: &[&Bytes],
        layout: &[u64],
        pack: impl Fn() -> Result<T>,
    ) -> Result<Arc<T>> {
        self.get_without_release(sources, layout, || {
            let packed = pack();
            sources.iter().for_each(|source| source.release());
            packed
        })
    }

    /// As [`Self::get`], for something that is not the last use of the sources, whose pages therefore stay.
    pub fn get_without_release<T: Any + Send + Sync>(
        &self,
        sources: &[&Bytes],
        layout: &[u64],
        pack: impl Fn() -> Result<T>,
    ) -> Result<Arc<T>> {
        let packed = self.erased(TypeId::of::<T>(), sources, layout, &|| Ok(Arc::new(pack()?)))?;
        packed.downcast().map_err(|_| err!(Internal, "the weight cache holds another type"))
    }

    fn erased(
        &self,
        ty: TypeId,
        sources: &[&Bytes],
        layout: &[u64],
        pack: &dyn Fn() -> Result<Packed>,
    ) -> Result<Packed> {
        let mut ids = SmallVec::new();
        let mut key = Vec::with_capacity(3 * sources.len() + layout.len());
        for id in sources.iter().map(|source| source.id()) {
            key.extend_from_slice(&id.key());
            ids.push(id);
        }
        key.extend_from_slice(layout);
        let entry = {
            let mut entries = self.entries.lock().unwrap_or_else(PoisonError::into_inner);
            // Constants that were folded for one plan die with it, and so should what was packed from them.
            if entries.by_key.len() >= entries.sweep_at {
                entries.by_key.retain(|_, entry| entry.sources.iter().all(BytesId::is_alive));
                entries.sweep_at = 2 * entries.by_key.len() + 8;
            }
            let new = || Arc::new(Entry { sources: ids, packed: OnceCell::new() });
            entries.by_key.entry((ty, key)).or_insert_with(new).clone()
        };
        entry.packed.get_or_try_init(pack).cloned()
    }
}
