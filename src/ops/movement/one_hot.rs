//! Marks one place along a new dimension for each index.

use bytemuck::Pod;

use super::carrier::Carrier;
use super::indices::{self, IndexInput, Indices};
use super::moves::Region;
use super::reshape::with_new_axis;
use crate::error::Result;
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::Isa;
use crate::kernels::broadcast::BLOCK;
use crate::kernels::integer::with_width;
use crate::kernels::simd::dispatch;
use crate::kernels::wide::is_integer;
use crate::tensor::{DType, cast, cast_mut};

/// Comparing vectors of indices is quicker than marking each one, if the rows are this long and there are so few.
const LEAST_COMPARED_ROW: usize = 16;
const MOST_COMPARED_ROWS: usize = 16;

/// Inputs: indices, the size of the new dimension, the value at an index, and the value elsewhere. An index out of
/// range marks nothing.
pub(crate) struct OneHot {
    pub axis: i64,
}

impl OneHot {
    // The positions of the inputs.
    const INDICES: usize = 0;
    const DEPTH: usize = 1;
    const ON: usize = 2;
    const OFF: usize = 3;
}

impl Operator for OneHot {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(4..=4, 1)?;
        let carrier = Carrier::of(cx, Self::ON)?;
        IndexInput::new(cx, Self::INDICES)?;
        carrier.scalar(cx, Self::ON)?;
        carrier.scalar(cx, Self::OFF)?;
        let depth = indices::sizes(&[cx.int(Self::DEPTH)?])?[0];
        Ok(Inferred::one(with_new_axis(&cx.input(Self::INDICES)?.shape, self.axis, depth)?))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let carrier = Carrier::of(cx, Self::ON)?;
        let hot = IndexInput::new(cx, Self::INDICES)?;
        let shape = cx.output_shape(0);
        carrier.check(shape)?;
        let (outer, depth, inner) = shape.split_at_axis(shape.axis(self.axis)?);
        // A dimension of one can be thought of as the first.
        let (outer, inner) = if depth == 1 { (1, outer * inner) } else { (outer, inner) };
        let is_real = is_integer(carrier.dtype) || carrier.dtype.is_float();
        let compares = is_real && inner >= LEAST_COMPARED_ROW && depth <= MOST_COMPARED_ROWS;
        let isa = cx.isa();
        let fill = Region::filling(shape).copy(cx, carrier);
        carrier.prepare(
            cx,
            Box::new(move |inputs, _, output| {
                if output.is_empty() {
                    return Ok(());
                }
                let hot = hot.read(inputs.io);
                let values = [inputs.get(Self::OFF), inputs.get(Self::ON)];
                if compares {
                    compare_hot(isa, carrier.dtype, hot, [depth, inner], values, output);
                    return Ok(());
                }
                fill.run(inputs.io.pool(), values[0], output);
                let mark = match carrier.size {
                    1 => mark_hot::<1>,
                    2 => mark_hot::<2>,
                    4 => mark_hot::<4>,
                    8 => mark_hot::<8>,
                    _ => mark_hot::<16>,
                };
                mark(hot, [outer, depth, inner], values, output);
                Ok(())
            }),
        )
    }
}

/// Writes the second of the `values` where the indices say, in an `output` that holds the first and is not empty.
fn mark_hot<const SIZE: usize>(
    hot: Indices<'_>,
    [outer, depth, inner]: [usize; 3],
    values: [&[u8]; 2],
    output: &mut [u8],
) {
    let values = values.map(|value| value.as_chunks::<SIZE>().0[0]);
    let output = output.as_chunks_mut::<SIZE>().0;
    let mut slab_start = 0;
    let mut column = 0;
    for at in 0..outer * inner {
        // An index out of range writes the first value where it already is, which needs no branch.
        let index = hot.get(at) as u64;
        let is_inside = index < depth as u64;
        let row = std::hint::select_unpredictable(is_inside, index as usize, 0);
        output[slab_start + row * inner + column] = values[usize::from(is_inside)];
        column += 1;
        if column == inner {
            column = 0;
            slab_start += depth * inner;
        }
    }
}

/// Writes all of an `output` that is not empty, by comparing the indices with each position along the new dimension.
fn compare_hot(
    isa: Isa,
    dtype: DType,
    hot: Indices<'_>,
    [depth, inner]: [usize; 2],
    values: [&[u8]; 2],
    output: &mut [u8],
) {
    let size = dtype.size();
    let mut buffer = [0; BLOCK];
    for (slab, output) in output.chunks_exact_mut(depth * inner * size).enumerate() {
        for column in (0..inner).step_by(BLOCK) {
            let indices = hot.narrowed(isa, slab * inner + column, &mut buffer[..BLOCK.min(inner - column)]);
            for position in 0..depth {
                let row = &mut output[(position * inner + column) * size..][..indices.len() * size];
                with_width!(dtype, |T| dispatch!(isa, |_s| mark_equal::<T>(indices, position as i32, values, row)))
            }
        }
    }
}

#[inline(always)]
fn mark_equal<T: Pod>(indices: &[i32], position: i32, values: [&[u8]; 2], row: &mut [u8]) {
    let [off, on] = values.map(|value| cast::<T>(value)[0]);
    for (to, &index) in cast_mut::<T>(row).iter_mut().zip(indices) {
        *to = std::hint::select_unpredictable(index == position, on, off);
    }
}
