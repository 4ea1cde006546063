//! Folds slices into a tensor by index.

use super::carrier::Carrier;
use super::gather::tuples;
use super::indices::IndexInput;
use super::moves::Region;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::combine::Combine;
use crate::tensor::Shape;

// The positions of the inputs.
const INDICES: usize = 1;
const UPDATES: usize = 2;

/// Inputs: the data, indices as [`GatherNd`](super::GatherNd) takes them, and a slice for each.
pub(crate) struct ScatterNd {
    pub combine: Combine,
}

impl Operator for ScatterNd {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 1)?;
        infer_scatter(cx, combining(cx, self.combine)?, &cx.input(0)?.shape)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        // A scatter into nothing starts from zeros, which are quicker to write than to copy.
        let is_zeros = cx.constant(0).is_some_and(|data| data.bytes.iter().fold(0, |bits, byte| bits | byte) == 0);
        Ok(scatter(cx, self.combine, is_zeros)?.overwriting(0))
    }
}

/// Adds slices to zeros. Inputs: as for [`ScatterNd`], but the data's shape in place of the data.
pub(crate) struct ScatterIntoZeros;

impl Operator for ScatterIntoZeros {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 1)?;
        let carrier = Carrier::of(cx, UPDATES)?;
        ensure!(Combine::Add.supports(carrier.dtype), Unsupported, "cannot combine elements of {}", carrier.dtype);
        infer_scatter(cx, carrier, &Shape::from_signed(&cx.ints(0)?)?)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        scatter(cx, Combine::Add, true)
    }
}

fn infer_scatter(cx: &Operands<'_>, carrier: Carrier, shape: &Shape) -> Result<Inferred> {
    IndexInput::new(cx, INDICES)?;
    let updates = &carrier.input(cx, UPDATES)?.shape;
    let (list, depth) = tuples(&cx.input(INDICES)?.shape, shape)?;
    let fits = updates.iter().eq(list.iter().chain(&shape[depth..]));
    ensure!(fits, ShapeMismatch, "updates of shape {updates} are not {list:?} slices of shape {shape}");
    Ok(Inferred::one(shape))
}

/// Starts from zeros, or else from input 0.
fn scatter(cx: &Prepare<'_>, combine: Combine, is_zeros: bool) -> Result<Prepared> {
    let carrier = Carrier::of(cx, UPDATES)?;
    let shape = cx.output_shape(0);
    carrier.check(shape)?;
    let places = IndexInput::new(cx, INDICES)?;
    let (_, depth) = tuples(&cx.input(INDICES)?.shape, shape)?;
    let isa = cx.isa();
    let sizes = Shape::from(&shape[..depth]);
    let run = shape[depth..].iter().product::<usize>() * carrier.size;
    let keep = if is_zeros { Region::filling(shape) } else { Region::whole(shape) }.copy(cx, carrier);
    Ok(Prepared::new(move |io| {
        let places = places.read(io);
        let output = io.output::<u8>(0);
        let updates = io.input::<u8>(UPDATES).chunks_exact(run.max(1));
        if !is_zeros && io.is_overwritten(0) {
            // The data may be state, which a bad index must leave as it was.
            (0..updates.len()).try_for_each(|entry| places.flatten(entry * depth, &sizes).map(drop))?;
        } else {
            keep.run(io.pool(), if is_zeros { &[0; size_of::<u128>()] } else { io.input(0) }, output);
        }
        for (entry, update) in updates.enumerate() {
            let place = places.flatten(entry * depth, &sizes)?;
            combine.apply(isa, carrier.dtype, &mut output[place * run..][..run], update);
        }
        Ok(())
    }))
}

/// The type of input 0, which `combine` must take.
pub(super) fn combining(cx: &Operands<'_>, combine: Combine) -> Result<Carrier> {
    let carrier = Carrier::of(cx, 0)?;
    ensure!(combine.supports(carrier.dtype), Unsupported, "cannot combine elements of {}", carrier.dtype);
    Ok(carrier)
}
