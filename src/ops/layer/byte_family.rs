//! Chooses among the integer tiles of a CPU that has AVX2 and no dot product of bytes. All give the same sums.

use std::sync::Arc;

use super::matrix::stored;
use super::spec::Spec;
use super::weights::Weights;
use crate::error::Result;
use crate::graph::Prepare;
use crate::kernels::dot::Family;
use crate::kernels::gemm::share_with_excess;
use crate::tensor::Window;

/// Fewer weights than this are not worth a look.
const FEWEST_WEIGHTS: usize = 1024;
/// With a larger share of vectors that have an excess, limited weights gain too little to pay for their packing.
const MOST_EXCESS: f32 = 0.18;

/// One read of this many bytes takes less time than one for each sample.
const LARGEST_READ_WHOLE: usize = 32 << 10;

/// What a model remembers of a layer's weights, whose pages are gone once they are packed.
struct HasLittleExcess(bool);

/// The quickest family for a layer that is not depthwise, in place of the `general` one.
pub(super) fn for_weights(cx: &Prepare<'_>, spec: &Spec, weights: &Weights, general: Family) -> Result<Family> {
    let Some(narrow) = general.with_narrow_weights() else { return Ok(general) };
    Ok(match general.with_limited_weights() {
        Some(limited) if has_little_excess(cx, spec, weights)? => limited,
        // Weights of 16 bits have room to lose a zero point, where bytes need another product.
        _ if weights.byte_zero_point().is_some_and(|zero_point| zero_point != 0) => general,
        _ => narrow,
    })
}

fn has_little_excess(cx: &Prepare<'_>, spec: &Spec, weights: &Weights) -> Result<bool> {
    let channels = spec.geometry.out_channels;
    let depth = spec.geometry.taps().saturating_mul(spec.geometry.in_channels / spec.geometry.groups);
    let is_worth_a_look = channels.saturating_mul(depth) >= FEWEST_WEIGHTS;
    let Some(tensor) = cx.constant(spec.weights).filter(|tensor| is_worth_a_look && !tensor.bytes.is_empty()) else {
        return Ok(false);
    };
    let look = || {
        let window = &mut Window::on(&tensor.bytes);
        if tensor.bytes.len() <= LARGEST_READ_WHOLE {
            window.read(&tensor.bytes);
        }
        let share =
            stored(weights, &tensor.bytes).and_then(|matrix| share_with_excess(matrix, channels, depth, window));
        Ok(HasLittleExcess(share.is_some_and(|share| share <= MOST_EXCESS)))
    };
    let known: Arc<HasLittleExcess> =
        cx.setup().weights.get_without_release(&[&tensor.bytes], &[weights.fingerprint()], look)?;
    Ok(known.0)
}
