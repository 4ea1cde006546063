//! The numbers that a link's model takes in place of a picture.

use super::link::Link;
use super::region::check_points;
use crate::error::{Result, bail, ensure, err};
use crate::pipeline::description::{Fields, Object, to_indices};
use crate::pipeline::finding::Details;
use crate::pipeline::ports::{Port, TensorKey};
use crate::pipeline::turned_box::edges_around;
use crate::pipeline::{Finding, TurnedBox};
use crate::tensor::try_resize;

/// Keeps points that all lie in one place from dividing by zero.
const SMALLEST_EXTENT: f32 = 1e-5;

/// What goes to one input.
pub(super) enum Feed {
    Keypoints(KeypointFeed),
    /// An output of the model of an earlier link.
    Tensor {
        link: usize,
        output: usize,
    },
}

pub(super) struct KeypointFeed {
    is_world: bool,
    /// Absent for all.
    only: Option<Vec<usize>>,
    /// Whether the points are measured from the first, in units of their width or height, whichever is more.
    is_relative: bool,
    /// 2 for x and y, or 3 with z.
    axes: usize,
}

impl Feed {
    pub fn read(object: &Object, port: &Port, earlier: &[Link]) -> Result<Self> {
        let Some(name) = Fields::unchecked(object).text("link")? else {
            return KeypointFeed::read(object, port).map(Self::Keypoints);
        };
        let fields = Fields::new(object, &[&["link", "tensor"]])?;
        let link = earlier.iter().position(|link| link.name == name && link.otherwise.is_none());
        let link = link.ok_or_else(|| err!(NotFound, "no link called {name:?} always runs before this one"))?;
        let key = TensorKey::read(fields, "tensor")?.unwrap_or(TensorKey::Position(0));
        Ok(Self::Tensor { link, output: key.find(&earlier[link].plan.ports.outputs)? })
    }

    /// Replaces the `numbers`, for an object in a picture of this width and height.
    pub fn fill(&self, object: &Finding, size: [usize; 2], earlier: &[Link], numbers: &mut Vec<f32>) -> Result<()> {
        match self {
            Self::Keypoints(feed) => {
                let details =
                    object.details.as_ref().ok_or_else(|| err!(InvalidArgument, "the object has no keypoints"))?;
                feed.fill(details, size, numbers)
            }
            &Self::Tensor { link, output } => {
                let tensor = earlier[link].runner.output(output)?;
                try_resize(numbers, tensor.element_count(), 0.0)?;
                tensor.read_floats(numbers)
            }
        }
    }
}

impl KeypointFeed {
    fn read(object: &Object, port: &Port) -> Result<Self> {
        let fields = Fields::new(object, &[&["keypoints", "only", "relative", "link"]])?;
        let Some(axes @ (2 | 3)) = port.spec.last_size() else {
            bail!(ShapeMismatch, "keypoints go to an input whose last size is 2 or 3, not to {}", port.spec);
        };
        Ok(Self {
            is_world: fields.choice("keypoints", &[("picture", false), ("world", true)])?,
            only: fields.read("only", "a list of keypoints", to_indices)?,
            is_relative: fields.flag("relative")?.unwrap_or(false),
            axes,
        })
    }

    fn fill(&self, details: &Details, [width, height]: [usize; 2], numbers: &mut Vec<f32>) -> Result<()> {
        ensure!(!self.is_world || !details.world.is_empty(), InvalidArgument, "the object has no world keypoints");
        let has_depths = self.is_world || !details.depths.is_empty();
        ensure!(self.axes == 2 || has_depths, InvalidArgument, "the object's keypoints have no depths");
        // MediaPipe's models learnt from depths in widths of the picture, beside x and y in its longer side.
        let depth_factor = if self.is_relative { width.max(height) as f32 / width as f32 } else { 1.0 };
        let point = |index: usize| {
            let [x, y] = details.points[index];
            let z = details.depths.get(index).map_or(0.0, |depth| depth * depth_factor);
            if self.is_world { details.world[index] } else { [x, y, z] }
        };

        numbers.clear();
        let mut add = |index| numbers.extend(&point(index)[..self.axes]);
        match &self.only {
            Some(chosen) => {
                check_points(&details.points, chosen)?;
                chosen.iter().copied().for_each(&mut add);
            }
            None => (0..details.shown(&details.points).len()).for_each(&mut add),
        }
        if self.is_relative && !numbers.is_empty() {
            make_relative(numbers, self.axes);
        }
        Ok(())
    }
}

fn make_relative(numbers: &mut [f32], axes: usize) {
    let [width, height] = TurnedBox::upright(edges_around(numbers.chunks(axes).map(|point| [point[0], point[1]]))).size;
    let unit = width.max(height) + SMALLEST_EXTENT;
    // Backwards, so that the first point is the last to change.
    for position in (0..numbers.len()).rev() {
        numbers[position] = (numbers[position] - numbers[position % axes]) / unit;
    }
}
