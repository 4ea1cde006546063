//! One thing that a pipeline found.

use std::sync::Arc;

use super::TurnedBox;
use super::skeleton::Skeleton;
use crate::error::Result;
use crate::tensor::try_extend;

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
    /// The bounds with the part that lies past the picture's edge, which a region of the object must allow for.
    pub(super) whole_bounds: Option<[f32; 4]>,
    pub(super) turned_box: Option<TurnedBox>,
    pub(super) seconds: Option<[f32; 2]>,
    pub(super) parent: Option<usize>,
    pub(super) details: Option<Box<Details>>,
}

/// The parts of a finding that take memory, which an answer uses again.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Details {
    pub points: Vec<[f32; 2]>,
    /// This list and the next two are empty, or as long as the points.
    pub depths: Vec<f32>,
    pub scores: Vec<f32>,
    pub world: Vec<[f32; 3]>,
    /// How many of the last points only serve to place regions, and are not shown to the app.
    pub auxiliary: usize,
    pub skeleton: Option<Arc<Skeleton>>,
    pub mask: InstanceMask,
}

/// Which pixels belong to one object: a grid of cells over a rectangle of the source picture.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct InstanceMask {
    pub(super) values: Vec<u8>,
    pub(super) size: [usize; 2],
    pub(super) region: [f32; 4],
}

impl InstanceMask {
    /// Row by row: 1 for a cell of the object, and 0 for any other.
    pub fn values(&self) -> &[u8] {
        &self.values
    }

    /// The cells in a row.
    pub fn width(&self) -> usize {
        self.size[0]
    }

    /// The number of rows.
    pub fn height(&self) -> usize {
        self.size[1]
    }

    /// The left, top, right and bottom edges of the rectangle that the cells cover.
    pub fn region(&self) -> [f32; 4] {
        self.region
    }
}

impl Details {
    /// Empties them, and keeps their memory.
    pub fn clear(&mut self) {
        self.points.clear();
        self.depths.clear();
        self.scores.clear();
        self.world.clear();
        self.auxiliary = 0;
        self.skeleton = None;
        self.mask.values.clear();
        self.mask.size = [0; 2];
        self.mask.region = [0.0; 4];
    }

    /// Makes empty ones the same as `other`, in the memory that they have.
    pub fn fill_from(&mut self, other: &Self) -> Result<()> {
        self.auxiliary = other.auxiliary;
        self.skeleton = other.skeleton.clone();
        self.mask.size = other.mask.size;
        self.mask.region = other.mask.region;
        try_extend(&mut self.points, other.points.iter().copied())?;
        try_extend(&mut self.depths, other.depths.iter().copied())?;
        try_extend(&mut self.scores, other.scores.iter().copied())?;
        try_extend(&mut self.world, other.world.iter().copied())?;
        try_extend(&mut self.mask.values, other.mask.values.iter().copied())
    }

    /// One of the lists, without the auxiliary points.
    pub fn shown<'a, T>(&self, list: &'a [T]) -> &'a [T] {
        &list[..list.len().saturating_sub(self.auxiliary)]
    }
}

impl Finding {
    /// One that has no place in the picture or the sound.
    pub(super) fn new(output: Arc<str>, index: usize, label: Option<Arc<str>>, score: f32) -> Self {
        Self {
            output,
            index,
            label,
            score,
            bounds: None,
            whole_bounds: None,
            turned_box: None,
            seconds: None,
            parent: None,
            details: None,
        }
    }

    /// A copy that takes no memory.
    pub(super) fn without_details(&self) -> Self {
        Self { output: self.output.clone(), label: self.label.clone(), details: None, ..*self }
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

    /// The box of an object that a detector gives with an angle. [`Self::bounds`] is then the upright box around it.
    pub fn turned_box(&self) -> Option<TurnedBox> {
        self.turned_box
    }

    /// The x and y of an object's points, such as the eyes of a face.
    pub fn keypoints(&self) -> &[[f32; 2]] {
        self.shown(|details| &details.points)
    }

    /// How far each point lies behind the object's middle, on the scale of x. Empty if the model does not say.
    pub fn keypoint_depths(&self) -> &[f32] {
        self.shown(|details| &details.depths)
    }

    /// The confidence that each point is in view. Empty if the model does not say.
    pub fn keypoint_scores(&self) -> &[f32] {
        self.shown(|details| &details.scores)
    }

    /// The x, y and z of each point in the model's own measure, such as metres from the hips. Empty for most models.
    pub fn world_keypoints(&self) -> &[[f32; 3]] {
        self.shown(|details| &details.world)
    }

    /// The name of each point. Empty if they have none.
    pub fn keypoint_names(&self) -> &[String] {
        self.details.as_ref().and_then(|details| details.skeleton.as_ref()).map_or(&[], |skeleton| &skeleton.names)
    }

    /// The pairs of points that a drawing joins, as positions in [`Self::keypoints`].
    pub fn skeleton(&self) -> &[[usize; 2]] {
        self.details.as_ref().and_then(|details| details.skeleton.as_ref()).map_or(&[], |skeleton| &skeleton.lines)
    }

    /// The object's own pixels, if the model gives them.
    pub fn mask(&self) -> Option<&InstanceMask> {
        self.details.as_ref().map(|details| &details.mask).filter(|mask| !mask.values.is_empty())
    }

    /// In a chain, the position among the answer's findings of the object that this one says something of.
    pub fn parent(&self) -> Option<usize> {
        self.parent
    }

    /// The start and the end of the window of sound.
    pub fn seconds(&self) -> Option<[f32; 2]> {
        self.seconds
    }

    fn shown<T>(&self, list: fn(&Details) -> &Vec<T>) -> &[T] {
        self.details.as_ref().map_or(&[], |details| details.shown(list(details)))
    }
}
