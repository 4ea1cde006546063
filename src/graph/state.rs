//! What an interpreter remembers between invokes.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;

/// Variables, hash tables, random generators and the like, each found by its Rust type and a number.
///
/// An entry starts as its type's default, so forgetting everything resets the model.
#[derive(Default)]
pub(crate) struct State {
    entries: BTreeMap<(TypeId, i64), Box<dyn Any + Send>>,
}

impl State {
    pub fn entry<T: Any + Send + Default>(&mut self, id: i64) -> &mut T {
        let entry = self.erased((TypeId::of::<T>(), id), || Box::new(T::default()));
        entry.downcast_mut().expect("the key holds the type")
    }

    pub fn reset(&mut self) {
        self.entries.clear();
    }

    /// Forgets the entries of one type.
    pub fn reset_only<T: Any>(&mut self) {
        self.entries.retain(|(type_id, _), _| *type_id != TypeId::of::<T>());
    }

    fn erased(&mut self, key: (TypeId, i64), default: fn() -> Box<dyn Any + Send>) -> &mut (dyn Any + Send) {
        &mut **self.entries.entry(key).or_insert_with(default)
    }
}
