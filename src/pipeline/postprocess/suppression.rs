//! Non-maximum suppression: of the boxes that overlap, the best stands for them all.

use super::boxes::Edges;
use super::scores::Scored;
use crate::error::Result;
use crate::pipeline::TurnedBox;
use crate::pipeline::description::Fields;
use crate::pipeline::turned_box::{gaussian_overlap, overlap};
use crate::tensor::try_push;

pub(super) const KEYS: &[&str] = &["iou_threshold", "suppress_across_classes", "blend"];

const DEFAULT_IOU_THRESHOLD: f32 = 0.5;

/// A box that has passed the threshold.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub row: usize,
    pub class: Scored,
    pub edges: Edges,
    /// In pixels of the model's input, if boxes have an angle.
    pub turned: Option<TurnedBox>,
    /// Whether a better turned box overlaps it.
    pub is_beaten: bool,
}

pub(super) struct Suppression {
    /// Absent if no box suppresses another.
    iou_threshold: Option<f32>,
    across_classes: bool,
    /// Whether an object lies at the mean of its boxes, weighted by their scores, and not at the best.
    blends: bool,
}

impl Suppression {
    /// A model that picks the classes has done its own suppression.
    pub fn read(fields: Fields<'_>, model_picks_classes: bool) -> Result<Self> {
        let default = (!model_picks_classes).then_some(DEFAULT_IOU_THRESHOLD);
        Ok(Self {
            iou_threshold: fields.number("iou_threshold")?.or(default),
            across_classes: fields.flag("suppress_across_classes")?.unwrap_or(false),
            blends: fields.flag("blend")?.unwrap_or(false),
        })
    }

    /// Takes the best box, which is the last, out of `candidates`, and those that it suppresses too.
    ///
    /// `members` gets the boxes that decide where the object is, with the best first. It is empty if none is left.
    pub fn take_object(&self, candidates: &mut Vec<Candidate>, members: &mut Vec<Candidate>) -> Result<()> {
        members.clear();
        let Some(best) = self.take_best(candidates) else { return Ok(()) };
        try_push(members, best)?;
        let Some(most_overlap) = self.iou_threshold.filter(|_| best.turned.is_none()) else { return Ok(()) };
        let is_suppressed =
            |other: &Candidate| self.are_rivals(&best, other) && overlap(best.edges, other.edges) > most_overlap;
        if self.blends {
            for &other in candidates.iter().filter(|other| is_suppressed(other)) {
                try_push(members, other)?;
            }
        }
        candidates.retain(|other| !is_suppressed(other));
        Ok(())
    }

    /// As in Ultralytics, a turned box suppresses worse ones even if it is suppressed itself.
    fn take_best(&self, candidates: &mut Vec<Candidate>) -> Option<Candidate> {
        loop {
            let best = candidates.pop()?;
            if let Some((turned, most_overlap)) = best.turned.zip(self.iou_threshold) {
                for other in candidates.iter_mut().filter(|other| !other.is_beaten && self.are_rivals(&best, other)) {
                    other.is_beaten = other.turned.is_some_and(|other| gaussian_overlap(turned, other) > most_overlap);
                }
            }
            if !best.is_beaten {
                return Some(best);
            }
        }
    }

    fn are_rivals(&self, a: &Candidate, b: &Candidate) -> bool {
        self.across_classes || a.class.index == b.class.index
    }
}

/// The mean of some coordinates of the `members`, weighted by their scores.
pub(super) fn blended<const N: usize>(members: &[Candidate], coordinates: impl Fn(&Candidate) -> [f32; N]) -> [f32; N] {
    let total: f32 = members.iter().map(|member| member.class.score).sum();
    if members.len() == 1 || total <= 0.0 {
        return coordinates(&members[0]);
    }
    let mut mean = [0.0; N];
    for member in members {
        for (mean, coordinate) in mean.iter_mut().zip(coordinates(member)) {
            *mean += coordinate * member.class.score / total;
        }
    }
    mean
}
