//! The largest elements of each row, and their positions.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::wide::{Wide, is_integer};
use crate::tensor::DType;

/// The inputs are the tensor and k. The outputs are the values, largest first, and their positions along the last
/// axis. Of equal elements, the earlier comes first.
pub(crate) struct TopK;

/// The elements that are turned into keys at a time.
const CHUNK: usize = 256;

/// Room for fewer candidates than this would run out too often where `k` is small.
const LEAST_ROOM: usize = 32;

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
        let last = input.shape.rank() - 1;
        let len = input.shape[last];
        let k = cx.output_shape(0)[last];
        let room = (2 * k).max(LEAST_ROOM).min(len + 1);
        let prepared = Prepared::new(move |io| {
            let candidates = io.scratch::<Candidate>();
            let values = io.output::<u8>(0);
            let positions = io.output::<u8>(1);
            if values.is_empty() {
                return Ok(());
            }
            let results = values.chunks_exact_mut(k * size).zip(positions.chunks_exact_mut(k * index_type.size()));
            for (row, (values, positions)) in io.input::<u8>(0).chunks_exact(len * size).zip(results) {
                select(dtype, row, k, candidates);
                let results = values.chunks_exact_mut(size).zip(positions.chunks_exact_mut(index_type.size()));
                for (&[_, at], (value, position)) in candidates.iter().zip(results) {
                    value.copy_from_slice(&row[at as usize * size..][..size]);
                    i64::narrow(index_type, &[at], position);
                }
            }
            Ok(())
        });
        Ok(prepared.with_scratch(room.saturating_mul(size_of::<Candidate>())))
    }
}

/// Leaves the best `k` at the start of `candidates`, which has room for more, in order. It takes linear time: when
/// the room runs out the worse candidates go, and the rest set the bar for later ones.
fn select(dtype: DType, row: &[u8], k: usize, candidates: &mut [Candidate]) {
    let mut count = 0;
    let mut bar = None;
    let mut keys = [0i64; CHUNK];
    for (chunk, start) in row.chunks(CHUNK * dtype.size()).zip((0..).step_by(CHUNK)) {
        let keys = &mut keys[..chunk.len() / dtype.size()];
        to_keys(dtype, chunk, keys);
        for (position, &key) in (start..).zip(&*keys) {
            // Inverted, so that the largest element sorts first.
            let key = !key;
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

/// Integers that sort as the elements do.
fn to_keys(dtype: DType, from: &[u8], keys: &mut [i64]) {
    if !dtype.is_float() {
        return i64::widen(dtype, from, keys);
    }
    f64::widen(dtype, from, bytemuck::cast_slice_mut(keys));
    // Sign and magnitude to two's complement, in which both zeros are one.
    for bits in keys {
        let magnitude = *bits & i64::MAX;
        let all_ones_if_negative = *bits >> (i64::BITS - 1);
        *bits = (magnitude ^ all_ones_if_negative) - all_ones_if_negative;
    }
}
