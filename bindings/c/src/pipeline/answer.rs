//! What a pipeline gives back.

use std::ffi::c_char;

use engine::pipeline::{Answer, Finding};

use crate::arguments::{at, create, give, out_of_range, required, text};
use crate::status::*;
use crate::tensor::{SerinString, SerinTensorView, ViewParts};

/// The result for one item: what was found in it, and any tensors, such as a mask or an embedding.
/// All that it hands out is valid until it is filled again or freed.
#[derive(Default)]
pub struct SerinAnswer {
    answer: Answer,
    /// The two take turns, since a run's inputs may lie in the last answer.
    spare: Answer,
    parts: Vec<ViewParts>,
    views: Vec<SerinTensorView>,
}

/// A class with a score and, where it has one, a place in the picture or the sound.
/// Coordinates are pixels of the whole source picture, upright: as a viewer shows a photo, or after a frame's rotation.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SerinFinding {
    /// The name of the pipeline's output that found it.
    pub output: SerinString,
    /// The name of the class; empty if there are no labels.
    pub label: SerinString,
    /// The number of the class.
    pub index: usize,
    /// The confidence or, for a segment, its share of the picture.
    pub score: f32,
    pub has_bounds: bool,
    pub has_seconds: bool,
    /// The left, top, right and bottom edges of an object or a segment.
    pub bounds: [f32; 4],
    /// The start and the end of the window of sound.
    pub seconds: [f32; 2],
    /// An x and a y for each of an object's points.
    pub keypoints: *const f32,
    pub keypoint_count: usize,
}

impl SerinAnswer {
    pub(super) fn findings(&self) -> &[Finding] {
        self.answer.findings()
    }

    pub(super) fn fill(&mut self, fill: impl FnOnce(&mut Answer) -> Result<()>) -> Result<()> {
        self.views.clear();
        std::mem::swap(&mut self.answer, &mut self.spare);
        let filled = fill(&mut self.answer).and_then(|()| {
            self.parts.resize_with(self.answer.tensors().len(), ViewParts::default);
            self.answer
                .tensors()
                .zip(&mut self.parts)
                .try_for_each(|((_, tensor), parts)| parts.view(tensor).map(|view| self.views.push(view)))
        });
        filled.inspect_err(|_| *self = Self::default())
    }
}

/// Creates an empty answer, for any pipeline to fill any number of times.
#[unsafe(no_mangle)]
pub extern "C" fn serin_answer_create(out: Option<&mut *mut SerinAnswer>) -> SerinStatus {
    guard(|| create(out, || Ok(SerinAnswer::default())))
}

/// Frees the answer.
#[unsafe(no_mangle)]
pub extern "C" fn serin_answer_free(answer: Option<Box<SerinAnswer>>) {
    free(answer);
}

/// The number of classes, objects or segments.
#[unsafe(no_mangle)]
pub extern "C" fn serin_answer_finding_count(answer: Option<&SerinAnswer>) -> usize {
    answer.map_or(0, |answer| answer.answer.findings().len())
}

/// A finding. They come by output, then by window of sound, then from the best down.
/// A chain gives each object, and then the findings that belong to it.
#[unsafe(no_mangle)]
pub extern "C" fn serin_answer_finding(
    answer: Option<&SerinAnswer>,
    index: usize,
    out: Option<&mut SerinFinding>,
) -> SerinStatus {
    guard(|| {
        give(out, || {
            let finding = at(required(answer, "answer")?.answer.findings(), index, "finding")?;
            Ok(SerinFinding {
                output: SerinString::of(finding.output().as_bytes()),
                label: SerinString::of(finding.label().as_bytes()),
                index: finding.index(),
                score: finding.score(),
                has_bounds: finding.bounds().is_some(),
                has_seconds: finding.seconds().is_some(),
                bounds: finding.bounds().unwrap_or_default(),
                seconds: finding.seconds().unwrap_or_default(),
                keypoints: finding.keypoints().as_ptr().cast(),
                keypoint_count: finding.keypoints().len(),
            })
        })
    })
}

/// The number of tensors.
#[unsafe(no_mangle)]
pub extern "C" fn serin_answer_tensor_count(answer: Option<&SerinAnswer>) -> usize {
    answer.map_or(0, |answer| answer.views.len())
}

/// The name of a tensor.
#[unsafe(no_mangle)]
pub extern "C" fn serin_answer_tensor_name(
    answer: Option<&SerinAnswer>,
    index: usize,
    out: Option<&mut SerinString>,
) -> SerinStatus {
    guard(|| give(out, || tensor_name(&mut required(answer, "answer")?.answer.tensors().map(|entry| entry.0), index)))
}

/// The tensor with this name, with no copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_answer_tensor(
    answer: Option<&SerinAnswer>,
    name: *const c_char,
    out: Option<&mut SerinTensorView>,
) -> SerinStatus {
    guard(|| {
        let SerinAnswer { answer, views, .. } = required(answer, "answer")?;
        // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
        let name = unsafe { text(name, "name") }?;
        answer.tensor(name)?;
        give(out, || Ok(views[answer.tensors().take_while(|entry| entry.0 != name).count()]))
    })
}

pub(super) fn tensor_name(names: &mut dyn ExactSizeIterator<Item = &str>, index: usize) -> Result<SerinString> {
    let count = names.len();
    names.nth(index).map(|name| SerinString::of(name.as_bytes())).ok_or_else(|| out_of_range(index, count, "tensor"))
}
