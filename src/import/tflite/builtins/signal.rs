//! Transforms, hashing, suppression, and convolutions over volumes.

use crate::error::bail;
use crate::import::tflite::node::{Row, SteppingFields, op};
use crate::import::tflite::schema::{conv_3d, lsh_projection, lsh_projection_type, skip_gram};
use crate::ops::conv3d::{Conv3d, TransposeConv3d};
use crate::ops::detection::NonMaxSuppression;
use crate::ops::lsh_projection::LshProjection;
use crate::ops::signal::Rfft2d;
use crate::ops::skip_gram::SkipGram;

use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("CONV_3D", |node| op(Conv3d { stepping: node.stepping(&VOLUME)?, clamp: node.clamp(conv_3d::ACTIVATION)? })),
    ("CONV_3D_TRANSPOSE", |node| {
        op(TransposeConv3d { stepping: node.stepping(&VOLUME)?, clamp: node.clamp(conv_3d::ACTIVATION)? })
    }),
    ("LSH_PROJECTION", |node| match node.options.get(lsh_projection::TYPE)? {
        lsh_projection_type::SPARSE => op(LshProjection { sparse: true }),
        lsh_projection_type::DENSE => op(LshProjection { sparse: false }),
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
        op(SkipGram {
            size: node.options.size(skip_gram::SIZE)?,
            max_skip: node.options.size(skip_gram::MAX_SKIP)?,
            include_shorter: node.options.flag(skip_gram::INCLUDE_SHORTER)?,
        })
    }),
];

const VOLUME: SteppingFields<3> = SteppingFields {
    padding: conv_3d::PADDING,
    strides: [conv_3d::STRIDE_D, conv_3d::STRIDE_H, conv_3d::STRIDE_W],
    dilations: Some([conv_3d::DILATION_D, conv_3d::DILATION_H, conv_3d::DILATION_W]),
};
