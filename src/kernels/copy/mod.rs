//! Moves elements without looking at them. One strided copy serves slicing, joining, padding, tiling and transposing.

mod gather;
mod runs;
#[cfg(test)]
mod tests;
mod transpose;

use smallvec::SmallVec;

pub(crate) use gather::gather_runs;

use super::Isa;
use crate::threads::{Disjoint, Pool};

/// Copies one element, with no call for the usual sizes.
#[inline(always)]
pub(crate) fn copy_element(from: &[u8], to: &mut [u8]) {
    #[inline(always)]
    fn copy<const SIZE: usize>(from: &[u8], to: &mut [u8]) {
        // By way of a value, or the compiler would merge the copies into one of any length.
        if let (Some(&element), Some(to)) = (from.first_chunk::<SIZE>(), to.first_chunk_mut()) {
            *to = element;
        }
    }
    match to.len() {
        1 => copy::<1>(from, to),
        2 => copy::<2>(from, to),
        4 => copy::<4>(from, to),
        8 => copy::<8>(from, to),
        len => to.copy_from_slice(&from[..len]),
    }
}

/// One loop of a copy: how often it turns, and how far each turn moves in the source and in the destination.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Axis {
    pub len: usize,
    /// Zero repeats, and a negative step reverses.
    pub from: isize,
    pub to: usize,
}

pub(crate) type Axes = SmallVec<[Axis; 6]>;

impl Axis {
    const UNIT: Self = Self { len: 1, from: 0, to: 0 };

    pub fn new(len: usize, from: usize, to: usize) -> Self {
        Self { len, from: from as isize, to }
    }

    /// The source and the destination of turn `index`.
    #[inline(always)]
    fn at(self, index: usize, from: *const u8, to: *mut u8) -> (*const u8, *mut u8) {
        (from.wrapping_offset(self.from.wrapping_mul(index as isize)), to.wrapping_add(self.to.wrapping_mul(index)))
    }
}

/// The two innermost loops of a copy, around a contiguous run. Steps are in bytes.
#[derive(Clone, Copy, Debug)]
struct Plane {
    rows: Axis,
    columns: Axis,
    run: usize,
    isa: Isa,
}

/// Copies one plane. Every run of it must be readable at the source, and writable by this thread alone at the
/// destination.
type PlaneKernel = unsafe fn(&Plane, *const u8, *mut u8);

/// A nest of loops that copies elements, reduced to as few loops and as long runs as it can be.
#[derive(Clone, Debug)]
pub(crate) struct StridedCopy {
    outer: Axes,
    plane: Plane,
    kernel: PlaneKernel,
    /// Where the first run is, and where the last byte of any run ends, in the source and in the destination.
    starts: [usize; 2],
    ends: [usize; 2],
    bytes: usize,
    cost: usize,
}

impl StridedCopy {
    /// The starts and the steps count elements of `size` bytes. No element may lie before the source, and the loops
    /// must nest in the destination as those over any part of a tensor do.
    pub fn new(isa: Isa, size: usize, from: usize, to: usize, axes: &[Axis]) -> Self {
        let is_empty = axes.iter().any(|axis| axis.len == 0);
        let (mut outer, run) = if is_empty { (Axes::new(), 0) } else { merge(size, axes) };
        let starts = if is_empty { [0, 0] } else { [from * size, to * size] };
        let mut lowest = starts[0] as i64;
        let mut highest = starts[0] as i64;
        let mut extent = run as u64;
        for axis in outer.iter().rev() {
            assert!(axis.to as u64 >= extent, "a copy writes one place twice");
            extent += axis.to as u64 * (axis.len as u64 - 1);
            *(if axis.from < 0 { &mut lowest } else { &mut highest }) += axis.from as i64 * (axis.len as i64 - 1);
        }
        assert!(lowest >= 0, "a copy reads before its source");
        let ends = [highest as u64 + run as u64, starts[1] as u64 + extent];
        let runs: usize = outer.iter().map(|axis| axis.len).product();

        let columns = outer.pop().unwrap_or(Axis::UNIT);
        // Reading and writing are contiguous along different loops: that is a transposition.
        let across = outer.iter().rposition(|axis| axis.from == run as isize);
        let fills_a_tile = |&axis: &usize| outer[axis].len.max(columns.len) * run >= transpose::TILE_BYTES;
        let tiled =
            across.filter(fills_a_tile).zip(transpose::kernel(run)).filter(|_| columns.to == run && columns.from != 0);
        let rows = tiled.map(|(axis, _)| outer.remove(axis)).or_else(|| outer.pop()).unwrap_or(Axis::UNIT);
        let plane = Plane { rows, columns, run, isa };
        Self {
            outer,
            plane,
            kernel: tiled.map_or_else(|| runs::kernel(&plane), |(_, kernel)| kernel),
            starts,
            ends: ends.map(|end| usize::try_from(end).unwrap_or(usize::MAX)),
            bytes: runs * run,
            cost: cost(runs, run),
        }
    }

    /// The source offset, if this copy only takes `len` bytes from there to the start of the destination.
    pub fn as_view(&self, len: usize) -> Option<usize> {
        (self.plane.run == len && self.bytes == len && self.starts[1] == 0).then_some(self.starts[0])
    }

    #[inline]
    pub fn run(&self, pool: &Pool, from: &[u8], to: &mut [u8]) {
        /// One run of up to this many bytes is never worth sharing.
        const SHORT_RUN: usize = 4096;
        if self.bytes == self.plane.run && self.bytes <= SHORT_RUN {
            return to[self.starts[1]..self.ends[1]].copy_from_slice(&from[self.starts[0]..self.ends[0]]);
        }
        self.run_loops(pool, from, to)
    }

    /// Whether the runs are many and short, so that those of other copies may share their pages.
    pub fn is_scattered(&self) -> bool {
        const PAGE: usize = 4096;
        self.plane.run < PAGE && self.bytes > PAGE
    }

    /// Runs one of `bands` parts, on this thread.
    pub fn run_band(&self, band: usize, bands: usize, from: &[u8], to: &mut [u8]) {
        assert!(band < bands && self.ends[0] <= from.len() && self.ends[1] <= to.len());
        // SAFETY: `new` found where the last run ends on each side, and the assertion holds the slices to that.
        unsafe { self.run_part(band, bands, from[self.starts[0]..].as_ptr(), to[self.starts[1]..].as_mut_ptr()) }
    }

    fn run_loops(&self, pool: &Pool, from: &[u8], to: &mut [u8]) {
        assert!(self.ends[0] <= from.len() && self.ends[1] <= to.len());
        let from = &from[self.starts[0]..];
        let to = Disjoint::new(&mut to[self.starts[1]..]);
        match pool.tasks_for(self.cost) {
            // SAFETY: `new` found where the last run ends on each side, and the assertion above holds the slices to
            // that.
            1 => unsafe { walk(&self.outer, &self.plane, self.kernel, from.as_ptr(), to.as_ptr()) },
            // SAFETY: the assertion above covers every run, and the parts are disjoint because `new` checked that no
            // place is written twice.
            tasks => pool.run(tasks, &|task, _| unsafe { self.run_part(task, tasks, from.as_ptr(), to.as_ptr()) }),
        }
    }

    /// Runs one of `tasks` parts of the outermost loop that divides well.
    ///
    /// # Safety
    /// The pointers are at the first run of buffers that hold the whole copy.
    unsafe fn run_part(&self, task: usize, tasks: usize, from: *const u8, to: *mut u8) {
        let mut outer = self.outer.clone();
        let mut plane = self.plane;
        const BYTES_PER_PIECE: usize = 256;
        // A very long run is a loop too. Its kernel takes runs of any length.
        let mut bytes = Axis::new(plane.run, 1, 1);
        let long_run = (plane.run > runs::LONGEST_INLINE).then_some((&mut bytes, BYTES_PER_PIECE));
        // The parts of a plane hold whole tiles.
        let grain = if transpose::kernel(plane.run).is_some() { transpose::LARGEST_SIDE } else { 1 };
        let loops = outer.iter_mut().map(|axis| (axis, 1));
        let loops = loops.chain([(&mut plane.rows, grain), (&mut plane.columns, grain)]).chain(long_run);
        let fitness = |(axis, grain): &(&mut Axis, usize)| match axis.len / grain {
            pieces if pieces >= tasks && pieces.is_multiple_of(tasks) => 2 * tasks,
            pieces => pieces.min(2 * tasks),
        };
        let Some((axis, grain)) = loops.min_by_key(|part| usize::MAX - fitness(part)) else { return };
        let pieces = (axis.len / grain) as u64;
        let bound = |task: usize| (pieces * task as u64 / tasks as u64) as usize * grain;
        let (from, to) = axis.at(bound(task), from, to);
        axis.len = if task + 1 == tasks { axis.len } else { bound(task + 1) } - bound(task);
        plane.run = bytes.len;
        // SAFETY: the caller guarantees the whole copy, and one of its loops was just cut to this task's part.
        unsafe { walk(&outer, &plane, self.kernel, from, to) }
    }
}

/// The work of copying `runs` runs of `run` bytes, in the pool's elementwise operations.
fn cost(runs: usize, run: usize) -> usize {
    runs * run.div_ceil(8)
}

/// Turns steps into bytes, orders the loops as the destination is laid out, joins those that continue each other,
/// and takes the contiguous run off the end.
fn merge(size: usize, axes: &[Axis]) -> (Axes, usize) {
    let mut sorted = Axes::new();
    for &Axis { len, from, to } in axes.iter().filter(|axis| axis.len > 1) {
        let axis = Axis { len, from: from * size as isize, to: to * size };
        sorted.insert(sorted.partition_point(|other| other.to > axis.to), axis);
    }
    let mut merged = Axes::new();
    for inner in sorted.into_iter().chain([Axis::new(size, 1, 1)]) {
        let continues = |outer: &Axis| {
            outer.from as i64 == inner.from as i64 * inner.len as i64
                && Some(outer.to) == inner.to.checked_mul(inner.len)
        };
        match merged.last_mut() {
            Some(outer) if continues(outer) => *outer = Axis { len: outer.len * inner.len, ..inner },
            _ => merged.push(inner),
        }
    }
    let run = merged.pop().map_or(size, |axis| axis.len);
    (merged, run)
}

/// # Safety
/// As [`PlaneKernel`], for every turn of `outer`.
unsafe fn walk(outer: &[Axis], plane: &Plane, kernel: PlaneKernel, from: *const u8, to: *mut u8) {
    // SAFETY: the caller guarantees the plane at every turn of `outer`, and each call takes one of those turns.
    unsafe {
        let Some((axis, inner)) = outer.split_first() else { return kernel(plane, from, to) };
        for index in 0..axis.len {
            let (from, to) = axis.at(index, from, to);
            if inner.is_empty() { kernel(plane, from, to) } else { walk(inner, plane, kernel, from, to) }
        }
    }
}
