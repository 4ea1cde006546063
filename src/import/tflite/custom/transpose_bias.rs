//! MediaPipe's transposed convolution.

use crate::error::{Result, bail, err};
use crate::import::tflite::node::{Row, op};
use crate::kernels::Clamp;
use crate::ops::conv::{TransposeConv, TransposedSize};
use crate::ops::window::{Padding, Stepping};

pub(super) const ROWS: &[Row] = &[("Convolution2DTransposeBias", |node| {
    op(TransposeConv::new(stepping(node.custom_options())?, TransposedSize::Trimmed, Clamp::NONE))
})];

/// The options are a C struct of three integers: the padding, then the strides of the width and the height.
fn stepping(options: &[u8]) -> Result<[Stepping; 2]> {
    let options = options.get(..12).ok_or_else(|| err!(InvalidModel, "its options are cut short"))?;
    let [padding, across, down]: [u32; 3] = bytemuck::pod_read_unaligned(options);
    let padding = match padding {
        1 => Padding::Same,
        2 => Padding::VALID,
        other => bail!(InvalidModel, "padding {other} is unknown"),
    };
    Ok([down, across].map(|stride| Stepping { stride: stride as usize, dilation: 1, padding }))
}
