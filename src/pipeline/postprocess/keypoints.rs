//! The points of one object that fills the model's input: the joints of a body or a hand, or the mesh of a face.

use std::sync::Arc;

use serde_json::Value;

use super::boxes::MOST_POINTS;
use super::grid::GridLayout;
use super::heatmaps::Heatmaps;
use super::instances::Logits;
use super::scores::sigmoid;
use super::{Call, Outputs, Postprocessor, Scratch, Setup};
use crate::error::{Result, bail, ensure, err};
use crate::pipeline::Finding;
use crate::pipeline::decode::Geometry;
use crate::pipeline::description::Fields;
use crate::pipeline::finding::Details;
use crate::pipeline::labels::{ClassCount, Labels};
use crate::pipeline::ports::TensorKey;
use crate::pipeline::skeleton::Skeleton;
use crate::pipeline::turned_box::edges_around;
use crate::tensor::{Shape, try_push};

pub(super) const KEYS: &[&str] = &[
    "keypoints",
    "auxiliary",
    "keypoint_order",
    "keypoint_units",
    "keypoint_activation",
    "depth_scale",
    "heatmaps",
    "offsets",
    "refine",
    "layout",
    "world",
    "mask",
    "presence",
    "activation",
    "threshold",
    "labels",
];

const DEFAULT_PRESENCE_THRESHOLD: f32 = 0.5;
/// For the mean of the points' scores, which is low for a body that is partly out of view.
const DEFAULT_MEAN_THRESHOLD: f32 = 0.2;
/// A point that lies more input widths than this from the origin is no fraction of the input.
const FARTHEST_POINT: f32 = 4.0;
const WHOLE_INPUT: [f32; 4] = [0.0, 0.0, 1.0, 1.0];

enum Source {
    Rows { tensor: TensorKey, columns: Columns },
    Heatmaps { tensor: TensorKey, offsets: Option<TensorKey> },
}

/// Where a point's row has each of its numbers.
#[derive(Clone, Copy)]
struct Columns {
    x: usize,
    y: usize,
    z: Option<usize>,
    score: Option<usize>,
    len: usize,
}

impl Columns {
    const X_THEN_Y: Self = Self { x: 0, y: 1, z: None, score: None, len: 2 };

    fn read(value: &Value) -> Option<Self> {
        let names = value.as_array()?;
        let column = |name: &str| names.iter().position(|other| other == name);
        let is_known = |(position, name): (usize, &Value)| match name.as_str() {
            Some(name @ ("x" | "y" | "z" | "score")) => column(name) == Some(position),
            other => other == Some(""),
        };
        let columns =
            Self { x: column("x")?, y: column("y")?, z: column("z"), score: column("score"), len: names.len() };
        names.iter().enumerate().all(is_known).then_some(columns)
    }
}

struct Keypoints {
    name: Arc<str>,
    label: Option<Arc<str>>,
    source: Source,
    count: usize,
    auxiliary: usize,
    /// Absent if the pipeline does not say, and the points must look like fractions.
    in_pixels: Option<bool>,
    depth_scale: f32,
    scores_are_logits: bool,
    refining_maps: Option<TensorKey>,
    layout: GridLayout,
    world: Option<TensorKey>,
    mask: Option<TensorKey>,
    presence: Option<TensorKey>,
    presence_is_logit: bool,
    threshold: f32,
    skeleton: Option<Arc<Skeleton>>,
}

pub(super) fn build(setup: &Setup<'_>) -> Result<Box<dyn Postprocessor>> {
    let fields = setup.fields;
    let layout = GridLayout::read(fields)?;
    let source = read_source(setup)?;
    let count = count_points(setup, &source, layout)?;
    let auxiliary = fields.count("auxiliary", 0..=count - 1)?.unwrap_or(0);
    let labels = Labels::read(fields, setup.context.files)?;
    let label = labels.map(|labels| labels.naming(ClassCount::Objects(1))?.label(0)).transpose()?.flatten();
    let presence = setup.key("presence")?;
    let usual_threshold = if presence.is_some() { DEFAULT_PRESENCE_THRESHOLD } else { DEFAULT_MEAN_THRESHOLD };
    let units = [("ratio", false), ("pixels", true)];
    Ok(Box::new(Keypoints {
        name: setup.name.clone(),
        in_pixels: fields.get("keypoint_units").map(|_| fields.choice("keypoint_units", &units)).transpose()?,
        depth_scale: fields.number("depth_scale")?.unwrap_or(1.0),
        scores_are_logits: is_sigmoid(fields, "keypoint_activation")?,
        refining_maps: setup.key("refine")?,
        world: setup.key("world")?,
        mask: setup.key("mask")?,
        presence_is_logit: is_sigmoid(fields, "activation")?,
        threshold: fields.number("threshold")?.unwrap_or(usual_threshold),
        skeleton: Skeleton::read(fields, setup.context.files, count - auxiliary)?,
        label,
        source,
        count,
        auxiliary,
        layout,
        presence,
    }))
}

fn is_sigmoid(fields: Fields<'_>, key: &str) -> Result<bool> {
    fields.choice(key, &[("none", false), ("sigmoid", true)])
}

fn read_source(setup: &Setup<'_>) -> Result<Source> {
    let offsets = setup.key("offsets")?;
    if let Some(tensor) = setup.key("heatmaps")? {
        return Ok(Source::Heatmaps { tensor, offsets });
    }
    ensure!(offsets.is_none(), InvalidArgument, "'offsets' are from the cells of 'heatmaps', which is missing");
    let wanted = "a list with x and y, and perhaps z, score, and \"\" for a number to skip";
    let columns = setup.fields.read("keypoint_order", wanted, Columns::read)?;
    let tensor = setup.tensor()?;
    let is_told = columns.is_some() || setup.fields.get("keypoints").is_some();
    let has_pairs = setup.port(&tensor).is_none_or(|port| port.spec.last_size() == Some(2));
    ensure!(is_told || has_pairs, InvalidArgument, "give 'keypoint_order', to say what the numbers of a point are");
    Ok(Source::Rows { tensor, columns: columns.unwrap_or(Columns::X_THEN_Y) })
}

/// The number that the pipeline gives, or else the model.
fn count_points(setup: &Setup<'_>, source: &Source, layout: GridLayout) -> Result<usize> {
    let stated = setup.fields.count("keypoints", 1..=MOST_POINTS)?;
    let (Source::Rows { tensor, .. } | Source::Heatmaps { tensor, .. }) = source;
    let Some(shape) = setup.port(tensor).and_then(|port| port.spec.fixed_shape()) else {
        return stated.ok_or_else(|| err!(InvalidArgument, "the model's shapes do not tell, so give 'keypoints'"));
    };
    let declared = match source {
        Source::Rows { columns, .. } => {
            let len = columns.len;
            let is_whole = shape.elements().is_multiple_of(len);
            ensure!(is_whole, ShapeMismatch, "{shape} does not hold points of {len} numbers: set 'keypoint_order'");
            shape.elements() / len
        }
        Source::Heatmaps { .. } => layout.grid(&shape, setup.context.input_size)?.channels,
    };
    let count = stated.unwrap_or(declared);
    ensure!(count == declared, ShapeMismatch, "{shape} holds {declared} points, not {count}: see 'keypoint_order'");
    ensure!((1..=MOST_POINTS).contains(&count), LimitExceeded, "an object has 1 to {MOST_POINTS} points, not {count}");
    Ok(count)
}

impl Keypoints {
    fn read_presence(&self, outputs: Outputs<'_>, numbers: &mut Vec<f32>) -> Result<Option<f32>> {
        let Some(key) = &self.presence else { return Ok(None) };
        let shape = outputs.read(key, numbers)?;
        let [number] = numbers[..] else { bail!(ShapeMismatch, "wants one 'presence', got {}", Shape::from(shape)) };
        Ok(Some(if self.presence_is_logit { sigmoid(number) } else { number }))
    }

    /// Reads a tensor with `len` numbers for each point.
    fn read_rows(&self, outputs: Outputs<'_>, key: &TensorKey, len: usize, numbers: &mut Vec<f32>) -> Result<()> {
        let shape = outputs.read(key, numbers)?;
        let count = self.count;
        let fits = numbers.len() == count * len;
        ensure!(fits, ShapeMismatch, "wants {len} numbers for each of {count} points, got {}", Shape::from(shape));
        Ok(())
    }

    fn read_maps<'a>(
        &self,
        outputs: Outputs<'_>,
        key: &TensorKey,
        channels: usize,
        geometry: Geometry,
        numbers: &'a mut Vec<f32>,
    ) -> Result<Heatmaps<'a>> {
        let shape = outputs.read(key, numbers)?;
        let grid = self.layout.grid(shape, geometry.input_size)?;
        ensure!(grid.channels == channels, ShapeMismatch, "wants {channels} maps, got {}", Shape::from(shape));
        Ok(Heatmaps { grid, numbers })
    }

    /// Gives the details their points as fractions of the input, with depths and scores as the model has them.
    fn locate(
        &self,
        outputs: Outputs<'_>,
        geometry: Geometry,
        scratch: &mut Scratch,
        details: &mut Details,
    ) -> Result<()> {
        match &self.source {
            Source::Rows { tensor, columns } => {
                self.read_rows(outputs, tensor, columns.len, &mut scratch.boxes)?;
                let [width, height] = self.unit(geometry);
                for row in scratch.boxes.chunks_exact(columns.len) {
                    details.points.push([row[columns.x] / width, row[columns.y] / height]);
                    details.depths.extend(columns.z.map(|column| row[column]));
                    details.scores.extend(columns.score.map(|column| row[column]));
                }
                self.check_units(&details.points)?;
            }
            Source::Heatmaps { tensor, offsets } => {
                let maps = self.read_maps(outputs, tensor, self.count, geometry, &mut scratch.scores)?;
                let offsets = match offsets {
                    Some(key) => Some(self.read_maps(outputs, key, 2 * self.count, geometry, &mut scratch.boxes)?),
                    None => None,
                };
                let are_alike = offsets.is_none_or(|offsets| offsets.grid.size() == maps.grid.size());
                ensure!(are_alike, ShapeMismatch, "the 'offsets' have other cells than the 'heatmaps'");
                for point in 0..self.count {
                    let place = maps.hottest(point);
                    let exact = offsets.map(|offsets| offsets.offset_from(place, point, geometry.input_size));
                    details.points.push(exact.unwrap_or(maps.center_of(place)));
                    details.scores.push(maps.at(place, point));
                }
            }
        }
        if let Some(key) = &self.refining_maps {
            let maps = self.read_maps(outputs, key, self.count, geometry, &mut scratch.scores)?;
            for (point, position) in details.points.iter_mut().enumerate() {
                *position = maps.refine(point, *position);
            }
        }
        Ok(())
    }

    /// The width and the height of the input, in the measure of the model's points.
    fn unit(&self, geometry: Geometry) -> [f32; 2] {
        if self.in_pixels == Some(true) { geometry.input_size.map(|side| side as f32) } else { [1.0; 2] }
    }

    fn check_units(&self, points: &[[f32; 2]]) -> Result<()> {
        let is_far = |point: &&[f32; 2]| point.iter().any(|at| at.abs() > FARTHEST_POINT);
        match points.iter().find(is_far).filter(|_| self.in_pixels.is_none()) {
            Some(point) => {
                bail!(InvalidValue, "the point {point:?} is no fraction of the picture: set 'keypoint_units'")
            }
            None => Ok(()),
        }
    }

    /// Takes what [`Self::locate`] gave to the source picture.
    fn place(&self, geometry: Geometry, details: &mut Details) {
        let source_width = geometry.pixel_size()[0] * geometry.input_size[0] as f32;
        let depth_factor = self.depth_scale * source_width / self.unit(geometry)[0];
        details.points.iter_mut().for_each(|point| *point = geometry.point_to_source(*point));
        details.depths.iter_mut().for_each(|depth| *depth *= depth_factor);
        if self.scores_are_logits {
            details.scores.iter_mut().for_each(|score| *score = sigmoid(*score));
        }
        details.auxiliary = self.auxiliary;
        details.skeleton = self.skeleton.clone();
    }

    fn add_world_and_mask(
        &self,
        outputs: Outputs<'_>,
        geometry: Geometry,
        numbers: &mut Vec<f32>,
        details: &mut Details,
    ) -> Result<()> {
        if let Some(key) = &self.world {
            self.read_rows(outputs, key, 3, numbers)?;
            for &[x, y, z] in numbers.as_chunks().0 {
                let [x, y] = geometry.turn().apply([x, y]);
                details.world.push([x, y, z]);
            }
        }
        if let Some(key) = &self.mask {
            let Heatmaps { grid, numbers } = self.read_maps(outputs, key, 1, geometry, numbers)?;
            Logits { values: numbers, size: grid.size() }.cut(WHOLE_INPUT, geometry, &mut details.mask)?;
        }
        Ok(())
    }
}

impl Postprocessor for Keypoints {
    fn run(&self, Call { outputs, scene, scratch, answer }: Call<'_>) -> Result<()> {
        let geometry = scene.geometry;
        let presence = self.read_presence(outputs, &mut scratch.spare)?;
        if presence.is_some_and(|presence| presence < self.threshold) {
            return Ok(());
        }
        let mut details = answer.new_details();
        self.locate(outputs, geometry, scratch, &mut details)?;
        self.place(geometry, &mut details);
        self.add_world_and_mask(outputs, geometry, &mut scratch.spare, &mut details)?;

        let scores = details.shown(&details.scores);
        let mean_score = if scores.is_empty() { 1.0 } else { scores.iter().sum::<f32>() / scores.len() as f32 };
        let score = presence.unwrap_or(mean_score);
        let is_found = score >= self.threshold && details.points.as_flattened().iter().all(|at| at.is_finite());
        if !is_found {
            answer.give_back(details);
            return Ok(());
        }
        let whole_bounds = edges_around(details.shown(&details.points).iter().copied());
        let finding = Finding {
            bounds: Some(geometry.hold_box(whole_bounds)),
            whole_bounds: Some(whole_bounds),
            details: Some(details),
            ..Finding::new(self.name.clone(), 0, self.label.clone(), score)
        };
        try_push(&mut answer.findings, finding)
    }
}
