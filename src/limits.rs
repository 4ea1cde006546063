//! The limits that a model is held to, and the count of the memory that it uses.
//!
//! Shapes are checked and buffers are allocated in hundreds of places, so the limits are not passed to each. Every call
//! of the API [enters](Budget::enter) its model's budget, and [`Limit::check`] and [`Charge`] find it on the thread.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use once_cell::sync::Lazy;

use crate::error::{Error, Result, err};

/// Something that a model could otherwise make as large as it likes. See [`ModelOptions::limit`].
///
/// [`ModelOptions::limit`]: crate::ModelOptions::limit
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(i32)]
#[non_exhaustive]
pub enum Limit {
    /// The bytes in one of a model's files. By default, 16 GiB.
    FileBytes = 0,
    /// The nodes in a model, and likewise its tensors. By default, 1,000,000.
    Nodes = 1,
    /// The dimensions of a tensor. By default, and at most, 16.
    Rank = 2,
    /// The elements of a tensor. By default, and at most, 2³¹ − 1.
    Elements = 3,
    /// How deep subgraphs call each other. By default, 32; at most 256, for which the stack must have room.
    Nesting = 4,
    /// The bytes of tensors, packed weights and arenas that a model and all its interpreters hold at once. By default,
    /// the device's physical memory.
    MemoryBytes = 5,
    /// The pixels in an image that a pipeline decodes. By default, 2²⁸.
    ImagePixels = 6,
    /// The bytes that one file in an archive unpacks to. By default, 4 GiB.
    ArchiveBytes = 7,
}

/// For each limit: what it counts, its default, and the most that it can be set to.
const LIMITS: [(Limit, &str, u64, u64); 8] = [
    (Limit::FileBytes, "the file's size in bytes", 16 << 30, u64::MAX),
    (Limit::Nodes, "the number of nodes or tensors", 1_000_000, u64::MAX),
    (Limit::Rank, "the rank", 16, 16),
    (Limit::Elements, "the number of elements", i32::MAX as u64, i32::MAX as u64),
    (Limit::Nesting, "the depth of subgraph calls", 32, 256),
    (Limit::MemoryBytes, "the memory in bytes", 4 << 30, u64::MAX),
    (Limit::ImagePixels, "the number of pixels", 1 << 28, u64::MAX),
    (Limit::ArchiveBytes, "the unpacked size in bytes", 4 << 30, u64::MAX),
];

static DEFAULTS: Lazy<Limits> = Lazy::new(|| {
    let mut limits = Limits(LIMITS.map(|row| row.2));
    if let Some(bytes) = physical_memory() {
        limits.set(Limit::MemoryBytes, bytes);
    }
    limits
});

thread_local!(static CURRENT: RefCell<Budget> = const { RefCell::new(Budget(None)) });

#[cfg(unix)]
#[allow(unsafe_code)]
fn physical_memory() -> Option<u64> {
    // SAFETY: `sysconf` takes any name, and touches no memory of ours.
    let read = |name| u64::try_from(unsafe { libc::sysconf(name) }).ok().filter(|&value| value > 0);
    read(libc::_SC_PHYS_PAGES)?.checked_mul(read(libc::_SC_PAGESIZE)?)
}

#[cfg(not(unix))]
fn physical_memory() -> Option<u64> {
    None
}

impl Limit {
    /// The limit with this number, as in the C API.
    pub fn from_code(code: i32) -> Option<Self> {
        LIMITS.get(code as usize).map(|row| row.0)
    }

    /// The most that the limit can be set to.
    pub(crate) const fn ceiling(self) -> u64 {
        LIMITS[self as usize].3
    }

    /// The value for the model that this thread is working for.
    pub(crate) fn current(self) -> u64 {
        CURRENT.try_with(|budget| budget.borrow().limit(self)).unwrap_or_else(|_| DEFAULTS.value(self))
    }

    /// Fails if `amount` is past the [current](Self::current) value.
    pub(crate) fn check(self, amount: u64) -> Result<()> {
        self.check_against(amount, self.current())
    }

    pub(crate) fn check_against(self, amount: u64, most: u64) -> Result<()> {
        if amount <= most { Ok(()) } else { Err(self.exceeded(amount, most)) }
    }

    #[cold]
    fn exceeded(self, amount: u64, most: u64) -> Error {
        err!(LimitExceeded, "{}, {amount}, is past the {self:?} limit of {most}", LIMITS[self as usize].1)
    }
}

/// A value for each limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits([u64; LIMITS.len()]);

impl Default for Limits {
    fn default() -> Self {
        *DEFAULTS
    }
}

impl Limits {
    pub fn set(&mut self, limit: Limit, value: u64) {
        self.0[limit as usize] = value.min(limit.ceiling());
    }

    pub fn check(&self, limit: Limit, amount: u64) -> Result<()> {
        limit.check_against(amount, self.value(limit))
    }

    pub fn value(&self, limit: Limit) -> u64 {
        self.0[limit as usize]
    }
}

/// One model's limits, and its memory in use. The default one has the default limits, and keeps no count.
#[derive(Clone, Default)]
pub(crate) struct Budget(Option<Arc<(Limits, AtomicUsize)>>);

/// Puts the thread's previous budget back when it is dropped.
pub(crate) struct Scope<'a>(&'a mut Budget);

impl Budget {
    pub fn new(limits: Limits) -> Self {
        Self(Some(Arc::new((limits, AtomicUsize::new(0)))))
    }

    /// The budget that this thread has entered.
    pub fn current() -> Self {
        CURRENT.try_with(|budget| budget.borrow().clone()).unwrap_or_default()
    }

    pub fn limit(&self, limit: Limit) -> u64 {
        self.0.as_ref().map_or_else(|| DEFAULTS.value(limit), |shared| shared.0.value(limit))
    }

    /// Holds this thread's work to the budget until the result is dropped.
    pub fn enter(&mut self) -> Scope<'_> {
        self.swap_with_current();
        Scope(self)
    }

    // A swap, since a clone would touch a count that all the model's interpreters share, in each invoke.
    fn swap_with_current(&mut self) {
        let _ = CURRENT.try_with(|current| std::mem::swap(self, &mut current.borrow_mut()));
    }
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        self.0.swap_with_current();
    }
}

/// Bytes that count against a budget until this is dropped.
pub(crate) struct Charge(Budget, usize);

impl Charge {
    pub fn new(bytes: usize) -> Result<Self> {
        let budget = Budget::current();
        let most = budget.limit(Limit::MemoryBytes);
        let add = |used: usize| used.checked_add(bytes).filter(|&total| total as u64 <= most);
        let counted = match &budget.0 {
            Some(shared) => shared.1.fetch_update(Relaxed, Relaxed, add),
            None => add(0).ok_or(0),
        };
        counted.map_err(|used| Limit::MemoryBytes.exceeded((used as u64).saturating_add(bytes as u64), most))?;
        Ok(Self(budget, bytes))
    }

    /// Leaves these bytes out of the count while `work` runs.
    pub fn waived<T>(&self, work: &dyn Fn() -> T) -> T {
        let Some(shared) = &self.0.0 else { return work() };
        shared.1.fetch_sub(self.1, Relaxed);
        let result = work();
        shared.1.fetch_add(self.1, Relaxed);
        result
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if let Some(shared) = &self.0.0 {
            shared.1.fetch_sub(self.1, Relaxed);
        }
    }
}
