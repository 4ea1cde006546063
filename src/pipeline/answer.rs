//! What a pipeline gives back.

use std::sync::Arc;

use super::tensors::Tensors;
use crate::error::Result;
use crate::model::Key;
use crate::view::TensorView;

/// The result for one item: what was found in it, and any tensors, such as a mask or an embedding.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub(super) findings: Vec<Finding>,
    pub(super) tensors: Tensors,
}

impl Answer {
    /// An empty answer, for [`Pipeline::run_into`](super::Pipeline::run_into) to fill.
    pub fn new() -> Self {
        Self::default()
    }

    /// The classes, objects or segments: by output, then by window of sound, then from the best down.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// The tensors and their names.
    pub fn tensors(&self) -> impl ExactSizeIterator<Item = (&str, TensorView<'_>)> {
        self.tensors.iter()
    }

    /// The tensor with this name or position.
    pub fn tensor<'k>(&self, key: impl Into<Key<'k>>) -> Result<TensorView<'_>> {
        self.tensors.get(key.into())
    }

    /// Empties it, and keeps its memory.
    pub(super) fn clear(&mut self) {
        self.findings.clear();
        self.tensors.clear();
    }
}

/// A class with a score and, where it has one, a place in the picture or the sound.
///
/// Coordinates are pixels of the whole source picture, upright: as a viewer shows a photo, or after a frame's rotation.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub(super) output: Arc<str>,
    pub(super) index: usize,
    pub(super) label: Option<Arc<str>>,
    pub(super) score: f32,
    pub(super) bounds: Option<[f32; 4]>,
    pub(super) keypoints: Vec<[f32; 2]>,
    pub(super) seconds: Option<[f32; 2]>,
}

impl Finding {
    /// One that has no place in the picture or the sound.
    pub(super) fn new(output: Arc<str>, index: usize, label: Option<Arc<str>>, score: f32) -> Self {
        Self { output, index, label, score, bounds: None, keypoints: Vec::new(), seconds: None }
    }

    /// The name of the pipeline's output that found it.
    pub fn output(&self) -> &str {
        &self.output
    }

    /// The number of the class.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The name of the class; empty if it has none.
    pub fn label(&self) -> &str {
        self.label.as_deref().unwrap_or_default()
    }

    /// The confidence or, for a segment, its share of the picture.
    pub fn score(&self) -> f32 {
        self.score
    }

    /// The left, top, right and bottom edges of an object or a segment.
    pub fn bounds(&self) -> Option<[f32; 4]> {
        self.bounds
    }

    /// The x and y of an object's points, such as the eyes of a face.
    pub fn keypoints(&self) -> &[[f32; 2]] {
        &self.keypoints
    }

    /// The start and the end of the window of sound.
    pub fn seconds(&self) -> Option<[f32; 2]> {
        self.seconds
    }
}
