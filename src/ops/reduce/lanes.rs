//! Sums, maxima and minima on the vector kernel, which global pools use too.

use crate::error::Result;
use crate::graph::Prepared;
use crate::kernels::encoding::Encoding;
use crate::kernels::lanes::sample_type;
use crate::kernels::reduce::{Fold, Pass};
use crate::kernels::simd::dispatch;
use crate::kernels::{Clamp, Isa};
use crate::ops::FLOATS_PER_LINE;
use crate::tensor::DType;

/// Whether float lanes can sum `count` elements of a type with no error that depends on the CPU showing.
pub(in crate::ops) fn sums_exactly(dtype: DType, count: usize) -> bool {
    const EXACT_INTEGERS: usize = 1 << f32::MANTISSA_DIGITS;
    dtype.is_float() || count <= EXACT_INTEGERS >> dtype.bits()
}

/// A result is `clamp((folded - offset) * factor)`.
#[derive(Clone, Copy)]
pub(in crate::ops) struct Rescale {
    pub offset: f32,
    pub factor: f32,
    pub clamp: Clamp,
    pub to: Encoding,
}

/// The vector kernel, for an input that is not empty.
pub(in crate::ops) fn in_lanes(
    isa: Isa,
    fold: Fold,
    dtype: DType,
    groups: &[[usize; 3]],
    rescale: Rescale,
) -> Result<Prepared> {
    let passes: Vec<Pass> = groups.iter().flat_map(|&[outer, count, inner]| Pass::plan(outer, count, inner)).collect();
    let Rescale { offset, factor, clamp, to } = rescale;
    // Results only shrink, so the passes take turns with two buffers.
    let buffered = &passes[..passes.len() - usize::from(to == Encoding::F32)];
    let room = |turn: usize| buffered.get(turn).map_or(0, |pass| pass.outputs().next_multiple_of(FLOATS_PER_LINE));
    let first_room = room(0);
    let decoding = Encoding::of_plain(dtype).filter(|_| sample_type(dtype) != dtype);
    let elements: usize = groups[0].iter().product();
    let decoded_room = decoding.map_or(0, |_| elements.next_multiple_of(FLOATS_PER_LINE));
    let scratch = DType::F32.byte_size((room(0) + room(1)).saturating_add(decoded_room))?;
    let prepared = Prepared::new(move |io| {
        let (decoded, rest) = io.scratch::<f32>().split_at_mut(decoded_room);
        let (mut next, mut previous) = rest.split_at_mut(first_room);
        let input = match decoding {
            Some(encoding) => (DType::F32, bytemuck::cast_slice(encoding.floats(isa, io.input(0), decoded))),
            None => (dtype, io.input(0)),
        };
        let output = io.output::<u8>(0);
        let mut len = 0;
        for (index, pass) in passes.iter().enumerate() {
            let (dtype, from) = if index == 0 { input } else { (DType::F32, bytemuck::cast_slice(&previous[..len])) };
            len = pass.outputs();
            if index + 1 < passes.len() {
                pass.run(isa, io.pool(), fold, dtype, from, &mut next[..len]);
                std::mem::swap(&mut next, &mut previous);
                continue;
            }
            to.write(isa, output, next, &mut |results| {
                pass.run(isa, io.pool(), fold, dtype, from, results);
                dispatch!(isa, |_s| for result in results {
                    *result = clamp.apply((*result - offset) * factor);
                });
            });
        }
        Ok(())
    });
    Ok(prepared.with_scratch(scratch))
}
