//! What a pipeline gives back.

use super::finding::{Details, Finding};
use super::tensors::Tensors;
use crate::error::Result;
use crate::model::Key;
use crate::view::TensorView;

/// The result for one item: what was found in it, and any tensors, such as a mask or an embedding.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub(super) findings: Vec<Finding>,
    pub(super) tensors: Tensors,
    /// Those of findings that are gone, kept for their memory.
    #[expect(clippy::vec_box, reason = "the boxes are part of that memory")]
    spare_details: Vec<Box<Details>>,
}

impl Answer {
    /// An empty answer, for [`Pipeline::run_into`](super::Pipeline::run_into) to fill.
    pub fn new() -> Self {
        Self::default()
    }

    /// The classes, objects or segments: by output, then by window of sound, then from the best down.
    ///
    /// A chain gives each object, and then the findings that [belong to it](Finding::parent).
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
        self.keep_findings(0);
        self.tensors.clear();
    }

    /// Drops all but the first `count` findings, and keeps their memory.
    pub(super) fn keep_findings(&mut self, count: usize) {
        // The last first, so that each finding of the next frame gets the memory of the one that was in its place.
        for finding in self.findings.drain(count..).rev() {
            self.spare_details.extend(finding.details);
        }
    }

    /// Drops one finding, and keeps its memory.
    pub(super) fn remove_finding(&mut self, position: usize) {
        self.spare_details.extend(self.findings.remove(position).details);
    }

    /// Empty ones, for a new finding.
    pub(super) fn new_details(&mut self) -> Box<Details> {
        let mut details = self.spare_details.pop().unwrap_or_default();
        details.clear();
        details
    }

    /// A copy of another answer's finding, in this one's memory.
    pub(super) fn copy_of(&mut self, finding: &Finding) -> Result<Finding> {
        let mut copy = finding.without_details();
        if let Some(details) = &finding.details {
            copy.details.insert(self.new_details()).fill_from(details)?;
        }
        Ok(copy)
    }

    /// Keeps the memory of details that no finding got.
    pub(super) fn give_back(&mut self, details: Box<Details>) {
        self.spare_details.push(details);
    }
}
