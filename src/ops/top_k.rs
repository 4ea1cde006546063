//! The largest elements of each row, and their positions.

use bytemuck::Pod;

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::Isa;
use crate::kernels::integer::with_width;
use crate::kernels::simd::dispatch;
use crate::kernels::wide::{Wide, is_integer};
use crate::tensor::{DType, cast, cast_mut};

/// The inputs are the tensor and k. The outputs are the values, largest first, and their positions along the last
/// axis. Of equal elements, the earlier comes first.
pub(crate) struct TopK;

/// The elements that are turned into keys at a time.
const CHUNK: usize = 256;

/// Rows of up to this many elements are ordered by counting, which has no branch to mispredict.
const LONGEST_COUNTED_ROW: usize = 4;

/// Up to this `k`, the best so far are kept in order.
const MOST_INSERTED: usize = 16;

/// A key that is smaller for a larger element, and the element's position.
type Candidate = [i64; 2];

impl Operator for TopK {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 2)?;
        let input = cx.input(0)?;
        let index_type = cx.output(1)?.dtype;
        let dtype = cx.expect_output(0, input.dtype)?.dtype;
        ensure!(dtype.is_float() || (is_integer(dtype) && dtype != DType::U64), Unsupported, "cannot order {input}");
        let is_index = matches!(index_type, DType::I16 | DType::I32 | DType::I64);
        ensure!(is_index, TypeMismatch, "output 1 wants int16, int32 or int64, got {index_type}");
        let axis = input.shape.axis(-1)?;
        let k = cx.int(1)?;
        let len = input.shape[axis];
        ensure!((0..=len as i64).contains(&k), InvalidValue, "cannot take the top {k} of rows of {len}");
        let positions_fit = index_type != DType::I16 || len <= i16::MAX as usize + 1;
        ensure!(positions_fit, InvalidModel, "positions in rows of {len} overflow int16");
        let mut shape = input.shape.clone();
        shape[axis] = k as usize;
        Ok(Inferred::each(&[shape.clone(), shape]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let input = cx.input(0)?;
        let dtype = input.dtype;
        let size = dtype.size();
        let index_type = cx.output(1)?.dtype;
        let index_size = index_type.size();
        let last = input.shape.rank() - 1;
        let len = input.shape[last];
        let k = cx.output_shape(0)[last];
        let room = (2 * k).max(LONGEST_COUNTED_ROW).min(len + 1);
        let isa = cx.isa();
        let prepared = Prepared::new(move |io| {
            let candidates = io.scratch::<Candidate>();
            let values = io.output::<u8>(0);
            let positions = io.output::<u8>(1);
            if values.is_empty() {
                return Ok(());
            }
            let results = values.chunks_exact_mut(k * size).zip(positions.chunks_exact_mut(k * index_size));
            let input = io.input::<u8>(0);
            let mut keys = Keys { isa, dtype, input, chunk: [0; CHUNK], start: 0, end: 0 };
            for (row, (values, positions)) in results.enumerate() {
                let first = row * len;
                if len <= LONGEST_COUNTED_ROW {
                    order_by_counting(keys.get(first, len), candidates);
                } else if k <= MOST_INSERTED {
                    select_by_inserting(&mut keys, first, len, &mut candidates[..k]);
                } else {
                    select(&mut keys, first, len, k, candidates);
                }
                let best = &candidates[..k];
                with_width!(dtype, |T| pick::<T>(best, &input[first * size..], values));
                match index_type {
                    DType::I16 => number(best, positions, |at| at as i16),
                    DType::I32 => number(best, positions, |at| at as i32),
                    _ => number(best, positions, |at| at),
                }
            }
            Ok(())
        });
        Ok(prepared.with_scratch(room.saturating_mul(size_of::<Candidate>())))
    }
}

/// Writes the element of `row` that each candidate stands for.
fn pick<T: Pod>(best: &[Candidate], row: &[u8], to: &mut [u8]) {
    let row = cast::<T>(row);
    cast_mut(to).iter_mut().zip(best).for_each(|(to, &[_, at])| *to = row[at as usize]);
}

/// Writes each candidate's position.
fn number<T: Pod>(best: &[Candidate], to: &mut [u8], narrow: impl Fn(i64) -> T) {
    cast_mut(to).iter_mut().zip(best).for_each(|(to, &[_, at])| *to = narrow(at));
}

/// Puts all of a row at the start of `candidates`, in order.
fn order_by_counting(keys: &[i64], candidates: &mut [Candidate]) {
    let mut padded = [i64::MAX; LONGEST_COUNTED_ROW];
    for (position, padded) in padded.iter_mut().enumerate() {
        *padded = keys.get(position).copied().unwrap_or(i64::MAX);
    }
    let mut ranks = [0; LONGEST_COUNTED_ROW];
    for later in 1..LONGEST_COUNTED_ROW {
        for earlier in 0..later {
            let is_overtaken = padded[later] < padded[earlier];
            ranks[earlier] += usize::from(is_overtaken);
            ranks[later] += usize::from(!is_overtaken);
        }
    }
    for ((position, &key), rank) in (0..).zip(keys).zip(ranks) {
        candidates[rank] = [key, position];
    }
}

/// Fills `best`, in order, from the row of `len` elements that starts at `first`.
fn select_by_inserting(keys: &mut Keys<'_>, first: usize, len: usize, best: &mut [Candidate]) {
    let last = best.len() - 1;
    let mut bar = i64::MAX;
    for start in (0..len).step_by(CHUNK) {
        for (position, &key) in (start..).zip(keys.get(first + start, CHUNK.min(len - start))) {
            if key >= bar && position > last {
                continue;
            }
            let mut slot = position.min(last);
            while slot > 0 && key < best[slot - 1][0] {
                best[slot] = best[slot - 1];
                slot -= 1;
            }
            best[slot] = [key, position as i64];
            bar = best[last][0];
        }
    }
}

/// Leaves the best `k` of such a row at the start of `candidates`, which has room for more, in order. It takes linear
/// time: when the room runs out the worse candidates go, and the rest set the bar for later ones.
fn select(keys: &mut Keys<'_>, first: usize, len: usize, k: usize, candidates: &mut [Candidate]) {
    let mut count = 0;
    let mut bar = None;
    for start in (0..len).step_by(CHUNK) {
        for (position, &key) in (start as i64..).zip(keys.get(first + start, CHUNK.min(len - start))) {
            if bar.is_some_and(|bar| key >= bar) {
                continue;
            }
            candidates[count] = [key, position];
            count += 1;
            if count == candidates.len() {
                let (_, &mut [worst_kept, _], _) = candidates.select_nth_unstable(k - 1);
                bar = Some(worst_kept);
                count = k;
            }
        }
    }
    candidates[..count].sort_unstable();
}

/// Integers that are smaller for larger elements. They are made a chunk at a time, which may serve several rows.
struct Keys<'a> {
    isa: Isa,
    dtype: DType,
    input: &'a [u8],
    chunk: [i64; CHUNK],
    /// The elements whose keys are in `chunk`.
    start: usize,
    end: usize,
}

impl Keys<'_> {
    /// The keys of at most a chunk of elements, none of which comes before those that were asked for last.
    #[inline]
    fn get(&mut self, first: usize, len: usize) -> &[i64] {
        if first + len > self.end {
            self.load(first);
        }
        &self.chunk[first - self.start..][..len]
    }

    fn load(&mut self, first: usize) {
        let Self { isa, dtype, .. } = *self;
        let rest = &self.input[first * dtype.size()..];
        let len = CHUNK.min(rest.len() / dtype.size());
        let elements = &rest[..len * dtype.size()];
        let keys = &mut self.chunk[..len];
        if dtype.is_float() {
            f64::widen(isa, dtype, elements, bytemuck::cast_slice_mut(keys));
            // Sign and magnitude to two's complement, in which both zeros are one.
            dispatch!(isa, |_s| for bits in keys {
                let magnitude = *bits & i64::MAX;
                let all_ones_if_negative = *bits >> (i64::BITS - 1);
                *bits = all_ones_if_negative - (magnitude ^ all_ones_if_negative);
            });
        } else {
            i64::widen(isa, dtype, elements, keys);
            keys.iter_mut().for_each(|key| *key = !*key);
        }
        self.start = first;
        self.end = first + len;
    }
}
