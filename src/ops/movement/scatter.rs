//! Folds slices into a tensor by index.

use super::carrier::Carrier;
use super::gather::tuples;
use super::indices::IndexInput;
use super::moves::Region;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::combine::Combine;
use crate::tensor::Shape;

/// Inputs: the data, indices as [`GatherNd`](super::GatherNd) takes them, and a slice for each.
pub(crate) struct ScatterNd {
    pub combine: Combine,
}

impl Operator for ScatterNd {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 1)?;
        let carrier = combining(cx, self.combine)?;
        let shape = &cx.input(0)?.shape;
        IndexInput::new(cx, 1)?;
        let updates = &carrier.input(cx, 2)?.shape;
        let (list, depth) = tuples(&cx.input(1)?.shape, shape)?;
        let fits = updates.iter().eq(list.iter().chain(&shape[depth..]));
        ensure!(fits, ShapeMismatch, "updates of shape {updates} are not {list:?} slices of shape {shape}");
        Ok(Inferred::one(shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let carrier = Carrier::of(cx, 0)?;
        let shape = cx.output_shape(0);
        let places = IndexInput::new(cx, 1)?;
        let (_, depth) = tuples(&cx.input(1)?.shape, shape)?;
        let combine = self.combine;
        let isa = cx.isa();
        let sizes = Shape::from(&shape[..depth]);
        let run = shape[depth..].iter().product::<usize>() * carrier.size;
        // A scatter into nothing starts from zeros, which are quicker to write than to copy.
        let is_zeros = cx.constant(0).is_some_and(|data| data.bytes.iter().fold(0, |bits, byte| bits | byte) == 0);
        let keep = if is_zeros { Region::filling(shape) } else { Region::whole(shape) }.copy(cx, carrier);
        let prepared = Prepared::new(move |io| {
            let places = places.read(io);
            let output = io.output::<u8>(0);
            let updates = io.input::<u8>(2).chunks_exact(run.max(1));
            if io.is_overwritten(0) {
                // The data may be state, which a bad index must leave as it was.
                (0..updates.len()).try_for_each(|entry| places.flatten(entry * depth, &sizes).map(drop))?;
            } else {
                keep.run(io.pool(), io.input(0), output);
            }
            for (entry, update) in updates.enumerate() {
                let place = places.flatten(entry * depth, &sizes)?;
                combine.apply(isa, carrier.dtype, &mut output[place * run..][..run], update);
            }
            Ok(())
        });
        Ok(prepared.overwriting(0))
    }
}

/// The type of input 0, which `combine` must take.
pub(super) fn combining(cx: &Operands<'_>, combine: Combine) -> Result<Carrier> {
    let carrier = Carrier::of(cx, 0)?;
    ensure!(combine.supports(carrier.dtype), Unsupported, "cannot combine elements of {}", carrier.dtype);
    Ok(carrier)
}
