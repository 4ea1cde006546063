//! Vectors whose length a model decides. Growth past the budget, or past what the system gives, is an error.

use crate::error::{Error, Result, err};
use crate::limits::Charge;

/// Makes sure that `more` values can be added with no allocation.
#[inline]
pub(crate) fn make_room<T>(values: &mut Vec<T>, more: usize) -> Result<()> {
    if more > values.capacity() - values.len() { grow(values, more) } else { Ok(()) }
}

#[inline(never)]
fn grow<T>(values: &mut Vec<T>, more: usize) -> Result<()> {
    let bytes = within_budget(values.len().saturating_add(more), size_of::<T>())?;
    values.try_reserve(more).map_err(|_| refusal(bytes))
}

/// Holds a size to what the budget has left, since a vector cannot be counted for as long as it lives.
#[inline(never)]
pub(crate) fn within_budget(len: usize, size: usize) -> Result<usize> {
    let bytes = len.saturating_mul(size);
    Charge::new(bytes).map(|_| bytes)
}

#[cold]
#[inline(never)]
pub(crate) fn refusal(bytes: usize) -> Error {
    err!(OutOfMemory, "cannot allocate {bytes} bytes")
}

pub(crate) fn with_room<T>(len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    grow(&mut values, len)?;
    Ok(values)
}

pub(crate) fn try_filled<T: Clone>(len: usize, value: T) -> Result<Vec<T>> {
    let mut values = Vec::new();
    try_resize(&mut values, len, value)?;
    Ok(values)
}

pub(crate) fn try_resize<T: Clone>(values: &mut Vec<T>, len: usize, value: T) -> Result<()> {
    make_room(values, len.saturating_sub(values.len()))?;
    values.resize(len, value);
    Ok(())
}

pub(crate) fn try_push<T>(values: &mut Vec<T>, value: T) -> Result<()> {
    make_room(values, 1)?;
    values.push(value);
    Ok(())
}

pub(crate) fn try_extend<T>(values: &mut Vec<T>, more: impl IntoIterator<Item = T>) -> Result<()> {
    let mut more = more.into_iter();
    make_room(values, more.size_hint().0)?;
    more.try_for_each(|value| try_push(values, value))
}

pub(crate) fn try_collect<T>(items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let mut values = Vec::new();
    try_extend(&mut values, items)?;
    Ok(values)
}
