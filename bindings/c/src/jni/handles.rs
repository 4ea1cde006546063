//! The native objects that Java holds, by number. Numbers are never reused, so a stale one finds nothing.
//!
//! Each call shares its object while it runs, which makes closing safe at any moment.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jni::objects::JObject;
use jni::sys::jlong;

use super::{Failure, Java, Result, natives};

/// What a `Handle` can name.
pub trait Object: Any + Send + Sync {
    /// What messages call it.
    fn name() -> &'static str
    where
        Self: Sized;

    /// Tells calls in progress that the handle has been closed.
    fn close(&self) {}
}

struct Table {
    last_id: jlong,
    objects: BTreeMap<jlong, Arc<dyn Object>>,
}

static TABLE: Mutex<Table> = Mutex::new(Table { last_id: 0, objects: BTreeMap::new() });

/// A panic is reported where it happens, and leaves the object usable.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Stores an object, and returns the number for its `Handle`.
pub fn insert(object: Arc<dyn Object>) -> jlong {
    let mut table = lock(&TABLE);
    table.last_id += 1;
    let id = table.last_id;
    table.objects.insert(id, object);
    id
}

pub fn get<T: Object>(java: &mut Java<'_, '_>, handle: &JObject<'_>) -> Result<Arc<T>> {
    let id = java.handle_id(handle)?;
    let object = lock(&TABLE).objects.get(&id).cloned();
    let typed = object.and_then(|object| (object as Arc<dyn Any + Send + Sync>).downcast().ok());
    typed.ok_or(Failure::Closed(T::name()))
}

natives! { "Handle":
    fn free(_, id: jlong) {
        // Its own statement, so that the object is dropped with the table unlocked.
        let object = lock(&TABLE).objects.remove(&id);
        object.inspect(|object| object.close());
        Ok(())
    }
}
