//! Transforms, hashing and suppression.

use crate::error::bail;
use crate::import::tflite::node::{Row, op};
use crate::ops::detection::NonMaxSuppression;
use crate::ops::lsh_projection::LshProjection;
use crate::ops::signal::Rfft2d;
use crate::ops::skip_gram::SkipGram;
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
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
