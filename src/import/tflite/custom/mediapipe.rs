//! MediaPipe's pooling and attention operators.

use crate::error::{Result, bail, ensure};
use crate::import::flexbuffer::Flex;
use crate::import::tflite::node::{NodeReader, Row, op};
use crate::kernels::Clamp;
use crate::ops::argmax_pool::{MaxPoolWithArgmax, MaxUnpool};
use crate::ops::landmarks::{LandmarksToMatrix, TransformBilinear, TransformLandmarks};
use crate::ops::window::{Padding, Stepping};

pub(super) const ROWS: &[Row] = &[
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

/// The options are the bytes of the C struct `TfLitePoolParams`.
fn pool(node: &NodeReader<'_>) -> Result<MaxPoolWithArgmax> {
    let Some(bytes) = node.custom_options().first_chunk::<24>() else {
        bail!(InvalidModel, "the options take 24 bytes, got {}", node.custom_options().len());
    };
    let [padding, stride_x, stride_y, width, height, activation] =
        bytemuck::pod_read_unaligned::<[u32; 6]>(bytes).map(|field| field as usize);
    let padding = match padding {
        1 => Padding::Same,
        2 => Padding::VALID,
        other => bail!(Unsupported, "padding {other} is unknown"),
    };
    let clamps = [Clamp::NONE, Clamp::RELU, Clamp { min: -1.0, max: 1.0 }, Clamp::RELU6];
    Ok(MaxPoolWithArgmax {
        window: [height, width],
        stepping: [stride_y, stride_x].map(|stride| Stepping { stride, dilation: 1, padding }),
        clamp: clamps.get(activation).copied().unwrap_or(Clamp::NONE),
    })
}
