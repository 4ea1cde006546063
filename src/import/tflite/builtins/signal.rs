//! Transforms, hashing, suppression, and convolutions over volumes.

use crate::error::{Result, bail};
use crate::import::tflite::node::{NodeReader, Row, op};
use crate::ops::conv3d::{Conv3d, TransposeConv3d};
use crate::ops::detection::NonMaxSuppression;
use crate::ops::lsh_projection::LshProjection;
use crate::ops::signal::Rfft2d;
use crate::ops::skip_gram::SkipGram;
use crate::ops::window::Stepping;
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("CONV_3D", |node| op(Conv3d { stepping: volume_stepping(node)?, clamp: node.clamp(4)? })),
    ("CONV_3D_TRANSPOSE", |node| op(TransposeConv3d { stepping: volume_stepping(node)?, clamp: node.clamp(4)? })),
    ("LSH_PROJECTION", |node| match node.options.get::<i8>(0)? {
        kind @ (1 | 2) => op(LshProjection { sparse: kind == 1 }),
        other => bail!(Unsupported, "projection type {other} is unknown"),
    }),
    ("NON_MAX_SUPPRESSION_V4", |node| {
        node.declare_outputs(&[DType::I32; 2]);
        op(NonMaxSuppression { soft: false })
    }),
    ("NON_MAX_SUPPRESSION_V5", |node| {
        node.declare_outputs(&[DType::I32, DType::F32, DType::I32]);
        op(NonMaxSuppression { soft: true })
    }),
    ("RFFT2D", |node| {
        node.declare_outputs(&[DType::Complex64]);
        op(Rfft2d)
    }),
    ("SKIP_GRAM", |node| {
        let options = node.options;
        op(SkipGram {
            size: options.size_or(0, 0)?,
            max_skip: options.size_or(1, 0)?,
            include_shorter: options.flag(2)?,
        })
    }),
];

/// The options give the depth, then the width, then the height.
fn volume_stepping(node: &NodeReader<'_>) -> Result<[Stepping; 3]> {
    let (options, padding) = (node.options, node.padding(0)?);
    let axis =
        |at: u16| Ok(Stepping { stride: options.size_or(1 + at, 0)?, dilation: options.size_or(5 + at, 1)?, padding });
    Ok([axis(0)?, axis(2)?, axis(1)?])
}
