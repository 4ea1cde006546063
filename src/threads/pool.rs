//! Workers that help the calling thread with one job at a time.
//!
//! Each thread starts on its own share of a job's tasks, so that it meets the rows it wrote in the layer before, and
//! then takes tasks from the far end of the others' shares. The caller never waits for a worker that has not begun.
#![allow(unsafe_code)]

use std::cell::{Cell, OnceCell, UnsafeCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::crowding::CallersCore;
use super::priority::{CallersPriority, yield_core};
use super::{Disjoint, FlushDenormals};

/// How long a worker waits for the next job before it sleeps.
const SPIN: Duration = Duration::from_micros(400);

/// The least work worth a task of its own, in units of about one elementwise operation.
const TASK_COST: usize = 16 << 10;

/// Tasks for each thread: enough that a slow core holds the others back for little of a job.
const TASKS_PER_THREAD: usize = 4;

type Job<'a> = dyn Fn(usize, usize) + Sync + 'a;

/// Keeps a value on its own cache lines.
#[repr(align(128))]
#[derive(Default)]
struct Padded<T>(T);

/// The tasks of one thread that no one has taken yet: the start in the low half, the end in the high half.
#[derive(Default)]
struct Share(AtomicU64);

impl Share {
    fn take(&self, from_front: bool) -> Option<usize> {
        let split = |range: u64| (range as u32, (range >> 32) as u32);
        let shrink = |range: u64| {
            let (start, end) = split(range);
            (start < end).then(|| if from_front { range + 1 } else { range - (1 << 32) })
        };
        let (start, end) = split(self.0.fetch_update(Acquire, Relaxed, shrink).ok()?);
        Some(if from_front { start } else { end - 1 } as usize)
    }
}

struct Shared {
    /// Counts the jobs, so that a waiting worker reads one line only.
    epoch: Padded<AtomicUsize>,
    unfinished: Padded<AtomicUsize>,
    shares: Box<[Padded<Share>]>,
    /// Written only while there are no tasks, and read only by a thread that holds one.
    job: UnsafeCell<&'static Job<'static>>,
    priority: CallersPriority,
    sleepers: AtomicUsize,
    waker: CallersCore,
    panicked: AtomicBool,
    closing: AtomicBool,
}

// SAFETY: `job` is ordered by the shares and by `unfinished`; the other fields are atomics.
unsafe impl Sync for Shared {}

impl Shared {
    fn work(&self, worker: usize) {
        let mut finished = 0;
        for owner in (worker..self.shares.len()).chain(0..worker) {
            while let Some(task) = self.shares[owner].0.take(owner == worker) {
                // SAFETY: this thread holds a task, so `Pool::run` has stored the job and has not returned.
                let job = unsafe { *self.job.get() };
                if catch_unwind(AssertUnwindSafe(|| job(task, worker))).is_err() {
                    self.panicked.store(true, Relaxed);
                }
                finished += 1;
            }
        }
        if finished > 0 {
            self.unfinished.0.fetch_sub(finished, Release);
        }
    }

    fn serve(&self, worker: usize) {
        let _flush = FlushDenormals::new();
        #[cfg(target_arch = "aarch64")]
        WORKER_NUMBER.set(worker);
        let mut seen = 0;
        self.waker.avoid(self.shares.len());
        while !self.closing.load(Acquire) {
            self.priority.adopt();
            self.work(worker);
            let has_news = || self.epoch.0.load(SeqCst) != seen;
            let idle_since = Instant::now();
            while !spin_until(has_news) {
                if idle_since.elapsed() < SPIN {
                    // With more threads than cores, the thread that has work may be waiting for this core.
                    yield_core();
                    continue;
                }
                self.sleepers.fetch_add(1, SeqCst);
                while !has_news() {
                    thread::park();
                }
                self.sleepers.fetch_sub(1, SeqCst);
                self.waker.avoid(self.shares.len());
            }
            seen = self.epoch.0.load(SeqCst);
        }
    }
}

/// Spins for some microseconds at most.
fn spin_until(condition: impl Fn() -> bool) -> bool {
    (0..512).any(|_| {
        std::hint::spin_loop();
        condition()
    })
}

struct Workers {
    threads: Vec<JoinHandle<()>>,
    /// The process that started them. A child of `fork` has their handles, and none of the threads.
    process: u32,
}

impl Workers {
    fn are_inherited(&self) -> bool {
        self.process != std::process::id()
    }
}

/// The threads of one interpreter. Workers start with the first job that is worth sharing.
pub(crate) struct Pool {
    shared: Arc<Shared>,
    workers: OnceCell<Workers>,
    running: Cell<bool>,
}

impl Pool {
    /// A pool of `threads` threads, the caller's among them.
    pub fn new(threads: usize) -> Self {
        let shared = Shared {
            epoch: Padded::default(),
            unfinished: Padded::default(),
            shares: (0..threads.max(1)).map(|_| Padded::default()).collect(),
            job: UnsafeCell::new(&|_, _| ()),
            priority: CallersPriority::default(),
            sleepers: AtomicUsize::new(0),
            waker: CallersCore::default(),
            panicked: AtomicBool::new(false),
            closing: AtomicBool::new(false),
        };
        Self { shared: Arc::new(shared), workers: OnceCell::new(), running: Cell::new(false) }
    }

    pub fn threads(&self) -> usize {
        self.shared.shares.len()
    }

    /// After a `fork`, lets the next job start workers of the child's own. Until then the caller does all the work.
    pub fn replace_inherited_workers(&mut self) {
        if self.workers.get().is_some_and(Workers::are_inherited) {
            *self = Self::new(self.threads());
        }
    }

    /// How many tasks to cut a job into, given its cost in elementwise operations.
    pub fn tasks_for(&self, cost: usize) -> usize {
        let threads = self.threads();
        let affordable = cost / TASK_COST;
        match affordable {
            _ if threads == 1 => 1,
            few if few < threads => few.max(1),
            many => (many / threads).min(TASKS_PER_THREAD) * threads,
        }
    }

    /// Calls `job(task, worker)` for each task below `tasks`. No two calls at one time have the same `worker`, which
    /// is below [`Self::threads`].
    pub fn run(&self, tasks: usize, job: &Job<'_>) {
        let threads = self.threads();
        if tasks <= 1 || threads == 1 || tasks > u32::MAX as usize || self.running.replace(true) {
            return (0..tasks).for_each(|task| job(task, 0));
        }
        let shared = &*self.shared;
        shared.priority.record();
        let workers = self.workers.get_or_init(|| self.spawn());
        // SAFETY: no task is out, so no one reads the cell, and this call outlasts every use of the reference.
        unsafe { *shared.job.get() = std::mem::transmute::<&Job<'_>, &'static Job<'static>>(job) };
        shared.unfinished.0.store(tasks, Relaxed);
        let bound = |owner: usize| (tasks as u64 * owner as u64).div_ceil(threads as u64);
        for (owner, share) in shared.shares.iter().enumerate() {
            share.0.0.store(bound(owner) | bound(owner + 1) << 32, Release);
        }
        shared.epoch.0.fetch_add(1, SeqCst);
        if shared.sleepers.load(SeqCst) > 0 {
            shared.waker.record();
            workers.threads.iter().for_each(|worker| worker.thread().unpark());
        }
        shared.work(0);
        while !spin_until(|| shared.unfinished.0.load(Acquire) == 0) {
            yield_core();
        }
        self.running.set(false);
        if shared.panicked.swap(false, Relaxed) {
            resume_unwind(Box::new("a task panicked"));
        }
    }

    /// Cuts `output` into runs of whole rows of `row_len` elements, the last of which may be short, and calls
    /// `job(first_row, run)` on each. `row_cost` is the work in a row, in elementwise operations.
    pub fn for_rows<T: Send>(
        &self,
        output: &mut [T],
        row_len: usize,
        row_cost: usize,
        job: &(dyn Fn(usize, &mut [T]) + Sync),
    ) {
        self.for_rows_with(output, row_len, row_cost, &mut [], &|first_row, run, _| job(first_row, run));
    }

    /// As [`Self::for_rows`], and each call also gets its thread's equal part of `scratch`.
    #[allow(clippy::type_complexity)]
    pub fn for_rows_with<T: Send>(
        &self,
        output: &mut [T],
        row_len: usize,
        row_cost: usize,
        scratch: &mut [u8],
        job: &(dyn Fn(usize, &mut [T], &mut [u8]) + Sync),
    ) {
        let len = output.len();
        if len == 0 {
            return;
        }
        let rows = len.div_ceil(row_len);
        let tasks = self.tasks_for(rows.saturating_mul(row_cost)).min(rows);
        let output = Disjoint::new(output);
        let bound = |task: usize| (rows as u64 * task as u64 / tasks as u64) as usize;
        self.run_with(tasks, scratch, &|task, scratch| {
            let start = bound(task) * row_len;
            let end = (bound(task + 1) * row_len).min(len);
            // SAFETY: the tasks' ranges do not overlap.
            job(bound(task), unsafe { output.slice(start, end - start) }, scratch);
        });
    }

    /// As [`Self::run`], but in place of its number each call gets its thread's equal part of `scratch`.
    pub fn run_with(&self, tasks: usize, scratch: &mut [u8], job: &(dyn Fn(usize, &mut [u8]) + Sync)) {
        let part = scratch.len() / self.threads();
        let scratch = Disjoint::new(scratch);
        // SAFETY: no two calls at one time have the same worker.
        self.run(tasks, &|task, worker| job(task, unsafe { scratch.slice(worker * part, part) }));
    }

    fn spawn(&self) -> Workers {
        self.shared.waker.record();
        let spawn = |worker: usize| {
            let shared = self.shared.clone();
            let spawned = thread::Builder::new().name("serin".into()).spawn(move || shared.serve(worker));
            // The other threads take over the share of a worker that could not start.
            spawned.inspect_err(|error| log::warn!("a worker thread did not start: {error}")).ok()
        };
        Workers { threads: (1..self.threads()).filter_map(spawn).collect(), process: std::process::id() }
    }
}

#[cfg(target_arch = "aarch64")]
thread_local! {
    static WORKER_NUMBER: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// This thread's place in its pool. It is zero for a thread of the app's.
#[cfg(target_arch = "aarch64")]
pub(crate) fn worker_number() -> usize {
    WORKER_NUMBER.get()
}

impl Drop for Pool {
    fn drop(&mut self) {
        let Some(workers) = self.workers.take() else { return };
        if workers.are_inherited() {
            // Joining would wait for ever, and even detaching touches threads that are not there.
            return std::mem::forget(workers);
        }
        self.shared.closing.store(true, Release);
        self.shared.epoch.0.fetch_add(1, SeqCst);
        for worker in workers.threads {
            worker.thread().unpark();
            // A worker catches its tasks' panics, so there is no error to report.
            let _ = worker.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_written_once() {
        for threads in [1, 2, 5] {
            let pool = Pool::new(threads);
            for len in [0, 1, 7, 100, 1001] {
                let mut output = vec![0; len];
                for _ in 0..20 {
                    pool.for_rows(&mut output, 3, TASK_COST, &|first_row, run| {
                        run.iter_mut().zip(first_row * 3..).for_each(|(value, index)| *value += index);
                    });
                }
                assert!(output.iter().enumerate().all(|(index, &value)| value == 20 * index));
            }
        }
    }

    #[test]
    fn a_panic_reaches_the_caller_and_the_pool_still_works() {
        let pool = Pool::new(3);
        assert!(catch_unwind(AssertUnwindSafe(|| pool.run(9, &|task, _| assert_ne!(task, 7)))).is_err());
        let sum = AtomicUsize::new(0);
        pool.run(9, &|task, _| _ = sum.fetch_add(task, Relaxed));
        assert_eq!(sum.into_inner(), 36);
    }
}
