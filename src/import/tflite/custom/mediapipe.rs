//! MediaPipe's transposed convolution, and its pooling and attention operators.

use crate::error::{Result, bail, ensure};
use crate::import::flexbuffer::Flex;
use crate::import::tflite::node::{NodeReader, Row, clamp_of, op};
use crate::kernels::Clamp;
use crate::ops::argmax_pool::{MaxPoolWithArgmax, MaxUnpool};
use crate::ops::conv::{TransposeConv, TransposedSize};
use crate::ops::landmarks::{LandmarksToMatrix, TransformBilinear, TransformLandmarks};
use crate::ops::window::{Padding, Stepping};

pub(super) const ROWS: &[Row] = &[
    ("Convolution2DTransposeBias", |node| {
        // The start of the C struct `TfLiteTransposeConvParams`.
        let [padding, stride_x, stride_y] = c_ints(node)?;
        op(TransposeConv::new(stepping(padding, [stride_y, stride_x])?, TransposedSize::Trimmed, Clamp::NONE))
    }),
    ("Landmarks2TransformMatrix", |node| {
        let map = attention_options(node)?;
        op(LandmarksToMatrix {
            subset: map.get("subset_idxs")?.list(Flex::count)?,
            axis: [map.size("left_rotation_idx")?, map.size("right_rotation_idx")?],
            angle: map.float_or("target_rotation_radians", 0.0)?,
            scale: [map.float("scale_x")?, map.float("scale_y")?],
            size: [map.size("output_width")? as f32, map.size("output_height")? as f32],
        })
    }),
    ("MaxPoolingWithArgmax2D", |node| op(pool(node)?)),
    ("MaxUnpooling2D", |node| {
        let MaxPoolWithArgmax { window, stepping, .. } = pool(node)?;
        op(MaxUnpool { window, strides: stepping.map(|stepping| stepping.stride) })
    }),
    ("TransformLandmarks", |_| op(TransformLandmarks)),
    ("TransformTensorBilinear", |node| {
        let map = attention_options(node)?;
        op(TransformBilinear { height: map.size("output_height")?, width: map.size("output_width")? })
    }),
];

fn attention_options<'a>(node: &'a NodeReader<'_>) -> Result<Flex<'a>> {
    let map = Flex::root(node.custom_options())?;
    let is_current = !map.get("output_width")?.is_null();
    ensure!(is_current, Unsupported, "only version 2, with an 'output_width', is built in: register your own");
    Ok(map)
}

fn pool(node: &NodeReader<'_>) -> Result<MaxPoolWithArgmax> {
    // The start of the C struct `TfLitePoolParams`, which numbers activations as the schema does.
    let [padding, stride_x, stride_y, width, height, activation] = c_ints(node)?;
    Ok(MaxPoolWithArgmax {
        window: [height, width],
        stepping: stepping(padding, [stride_y, stride_x])?,
        clamp: i8::try_from(activation).ok().and_then(clamp_of).unwrap_or(Clamp::NONE),
    })
}

/// The first `N` fields of options that are a C struct of `int`s.
fn c_ints<const N: usize>(node: &NodeReader<'_>) -> Result<[usize; N]> {
    let options = node.custom_options();
    let Some(fields) = options.as_chunks().0.first_chunk::<N>() else {
        bail!(InvalidModel, "the options take {} bytes, got {}", N * size_of::<u32>(), options.len());
    };
    Ok(fields.map(|bytes| u32::from_le_bytes(bytes) as usize))
}

fn stepping(padding: usize, strides: [usize; 2]) -> Result<[Stepping; 2]> {
    // The C enumeration `TfLitePadding`, whose numbers are not the schema's.
    const SAME: usize = 1;
    const VALID: usize = 2;
    let padding = match padding {
        SAME => Padding::Same,
        VALID => Padding::VALID,
        other => bail!(Unsupported, "padding {other} is unknown"),
    };
    Ok(strides.map(|stride| Stepping { stride, dilation: 1, padding }))
}
