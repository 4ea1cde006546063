//! The built-in layers, one family a file. Each is a function from a call to its outputs.

pub(super) mod activation;
pub(super) mod attention;
pub(super) mod audio;
pub(super) mod categories;
mod cells;
pub(super) mod containers;
pub(super) mod convolution;
pub(super) mod core;
pub(super) mod features;
pub(super) mod image;
mod int8;
pub(super) mod local;
pub(super) mod merging;
pub(super) mod normalization;
pub(super) mod pooling;
pub(super) mod quantization_aware;
pub(super) mod ragged;
pub(super) mod recurrent;
pub(super) mod reshaping;
pub(super) mod text;
