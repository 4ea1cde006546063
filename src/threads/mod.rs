//! The worker pool, and safe ways to share an output between its tasks.

mod disjoint;
mod pool;

pub(crate) use disjoint::Disjoint;
pub(crate) use pool::Pool;

/// The thread count for an app that states none.
pub(crate) fn default_count() -> usize {
    const MOST: usize = 4;
    std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST))
}
