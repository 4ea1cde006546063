//! The worker pool, safe ways to share an output between its tasks, and work in the background.

mod cancel;
mod cores;
mod crowding;
mod denormals;
mod disjoint;
mod guarded;
mod pool;
mod priority;
mod task;

pub use cancel::CancelToken;
pub(crate) use cancel::Stop;
pub(crate) use cores::fast_cores;
pub(crate) use denormals::FlushDenormals;
pub(crate) use disjoint::Disjoint;
pub use guarded::Guarded;
pub(crate) use pool::Pool;
#[cfg(target_arch = "aarch64")]
pub(crate) use pool::worker_number;
pub use priority::at_callers_priority;
pub use task::Task;

/// Part `index` of `total` cut into `parts`.
pub(crate) fn part(total: usize, parts: usize, index: usize) -> std::ops::Range<usize> {
    let bound = |index: usize| (total as u64 * index as u64 / parts as u64) as usize;
    bound(index)..bound(index + 1)
}
