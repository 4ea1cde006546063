//! Packed weights, shared by the plans and interpreters of a model.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use once_cell::sync::OnceCell;

use crate::error::{Result, err};
use crate::tensor::{Block, Bytes, BytesId, Pages};

type Packed = Arc<dyn Any + Send + Sync>;

struct Entry {
    sources: Vec<BytesId>,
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
    /// One mapping for all the packed weights lets them share huge pages.
    pages: OnceCell<Mutex<Option<Pages>>>,
}

impl WeightCache {
    /// Says that about this many bytes are going to be packed. Only the first call counts.
    pub fn expect(&self, bytes: usize) {
        self.pages.get_or_init(|| Pages::new(bytes, bytes.saturating_mul(2)).into());
    }

    /// Zeroed memory to pack into.
    pub fn allocate(&self, len: usize) -> Result<Block> {
        let pooled = self.pages.get().and_then(|pages| pages.lock().ok()?.as_mut()?.take(len));
        pooled.map_or_else(|| Pages::block(len), Ok)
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
        let ids: Vec<BytesId> = sources.iter().map(|source| source.id()).collect();
        let key = ids.iter().flat_map(BytesId::key).chain(layout.iter().copied()).collect();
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
