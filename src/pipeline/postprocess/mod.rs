//! Postprocessors: from the model's outputs to findings and to tensors that an app can use.

mod anchors;
mod boxes;
mod calibration;
mod classes;
mod detections;
mod grid;
mod heatmaps;
mod instances;
mod keypoints;
mod mask;
mod peaks;
mod scores;
mod suppression;
mod totals;
mod vectors;

use std::sync::Arc;

use super::decode::Geometry;
use super::description::{Fields, Files, Object};
use super::ports::{Port, TensorKey};
use super::roles::Role;
use super::tensors::Tensors;
use super::{Answer, skeleton};
use crate::error::Result;
use crate::interpreter::Interpreter;
use crate::model::Key;
use crate::tensor::{DType, TensorType, try_resize};
use crate::view::TensorView;

/// The tensors that postprocessors read.
#[derive(Clone, Copy)]
pub(super) enum Outputs<'a> {
    Model(&'a Interpreter, &'a [Arc<str>]),
    Stage(&'a Tensors),
}

impl<'a> Outputs<'a> {
    fn len(self) -> usize {
        match self {
            Self::Model(_, names) => names.len(),
            Self::Stage(tensors) => tensors.entries().len(),
        }
    }

    fn get(self, key: &TensorKey) -> Result<(&'a Arc<str>, TensorView<'a>)> {
        let key = match key {
            TensorKey::Position(position) => Key::Index(*position),
            TensorKey::Name(name) => Key::Name(name),
        };
        match self {
            Self::Model(interpreter, names) => Ok((&names[interpreter.output_index(key)?], interpreter.output(key)?)),
            Self::Stage(tensors) => Ok((&tensors.entries()[tensors.position(key)?].0, tensors.get(key)?)),
        }
    }

    /// Reads a tensor's real values into `floats`, and gives its shape.
    fn read(self, key: &TensorKey, floats: &mut Vec<f32>) -> Result<&'a [usize]> {
        let (_, tensor) = self.get(key)?;
        try_resize(floats, tensor.element_count(), 0.0)?;
        tensor.read_floats(floats)?;
        Ok(tensor.shape())
    }

    pub fn copy(self) -> Result<Tensors> {
        let mut tensors = Tensors::default();
        for position in 0..self.len() {
            let (name, tensor) = self.get(&TensorKey::Position(position))?;
            tensors.push(name.clone(), tensor.to_buf()?.0);
        }
        Ok(tensors)
    }
}

/// Where the model's input came from.
pub(super) struct Scene<'a> {
    pub geometry: Geometry,
    /// The start and the end of each window, if it was sound. The outputs' first axis then runs over them.
    pub windows: &'a [[f32; 2]],
    /// How many tokens come before the padding, if it was one text.
    pub token_count: Option<usize>,
}

/// Working memory. It allocates only to grow.
#[derive(Default)]
pub(super) struct Scratch {
    scores: Vec<f32>,
    boxes: Vec<f32>,
    classes: Vec<f32>,
    /// What the masks of objects are mixed from.
    prototypes: Vec<f32>,
    /// For a step's passing needs.
    spare: Vec<f32>,
    ranked: Vec<scores::Scored>,
    anchors: Vec<anchors::Anchor>,
    candidates: Vec<suppression::Candidate>,
    /// The boxes of one object.
    members: Vec<suppression::Candidate>,
    /// Present while the windows of a sound come a few at a time.
    totals: Option<Vec<totals::Total>>,
}

impl Scratch {
    /// For one sound. The outputs that average its windows give nothing until [`conclude`].
    pub fn for_sound_in_parts() -> Self {
        Self { totals: Some(Vec::new()), ..Self::default() }
    }
}

/// One run of a postprocessor.
struct Call<'a> {
    outputs: Outputs<'a>,
    scene: &'a Scene<'a>,
    scratch: &'a mut Scratch,
    answer: &'a mut Answer,
}

trait Postprocessor: Send + Sync {
    fn run(&self, call: Call<'_>) -> Result<()>;

    /// Answers for a whole sound, from the total that its runs kept.
    fn conclude(&self, _: &totals::Total, _: &mut Scratch, _: &mut Answer) -> Result<()> {
        Ok(())
    }
}

/// What outputs are built against.
pub(super) struct Context<'a> {
    pub files: &'a Files,
    /// The model's outputs, if they are what postprocessors will read.
    pub ports: Option<&'a [Port]>,
    /// The width and the height of the picture that the model takes.
    pub input_size: [usize; 2],
    pub takes_sound: bool,
}

/// What a postprocessor is built from.
struct Setup<'a> {
    name: Arc<str>,
    position: usize,
    fields: Fields<'a>,
    context: &'a Context<'a>,
}

impl Setup<'_> {
    /// The tensor that `key` names, checked if that can be done now.
    fn key(&self, key: &str) -> Result<Option<TensorKey>> {
        TensorKey::read(self.fields, key)?.map(|key| self.checked(key)).transpose()
    }

    /// The tensor that the output names, or else the one at its position.
    fn tensor(&self) -> Result<TensorKey> {
        self.key("tensor")?.map_or_else(|| self.checked(TensorKey::Position(self.position)), Ok)
    }

    fn checked(&self, key: TensorKey) -> Result<TensorKey> {
        self.context.ports.map_or(Ok(key.clone()), |ports| key.find(ports).map(TensorKey::Position))
    }

    fn port(&self, key: &TensorKey) -> Option<&Port> {
        let ports = self.context.ports?;
        Some(&ports[key.find(ports).ok()?])
    }

    fn role(&self, key: &TensorKey) -> Role {
        self.port(key).map_or(Role::Unknown, |port| port.role)
    }

    /// The type of an output that names none.
    fn implied_type(&self) -> OutputType {
        if ["labels", "top_k", "threshold"].iter().all(|key| self.fields.get(key).is_none()) {
            return TENSOR;
        }
        let is_class_map =
            |port: &Port| matches!(port.role, Role::ClassNumbers { .. }) && port.spec.long_axes().len() == 2;
        let tensor = self.tensor().ok();
        if tensor.and_then(|tensor| self.port(&tensor)).is_some_and(is_class_map) { MASK } else { CLASSES }
    }
}

#[derive(Clone, Copy)]
struct OutputType {
    name: &'static str,
    /// The lists of its own keys.
    keys: &'static [&'static [&'static str]],
    build: fn(&Setup<'_>) -> Result<Box<dyn Postprocessor>>,
}

const TENSOR: OutputType = OutputType { name: "tensor", keys: &[], build: vectors::tensor };
const CLASSES: OutputType = OutputType { name: "classes", keys: &[scores::KEYS, &["average"]], build: classes::build };
const DETECTIONS: OutputType = OutputType {
    name: "detections",
    keys: &[scores::KEYS, detections::KEYS, suppression::KEYS, skeleton::KEYS],
    build: detections::build,
};
const MASK: OutputType = OutputType { name: "mask", keys: &[mask::KEYS], build: mask::build };
const EMBEDDING: OutputType = OutputType { name: "embedding", keys: &[vectors::KEYS], build: vectors::embedding };
const KEYPOINTS: OutputType =
    OutputType { name: "keypoints", keys: &[keypoints::KEYS, skeleton::KEYS], build: keypoints::build };
const PEAKS: OutputType = OutputType { name: "peaks", keys: &[scores::KEYS, &["layout"]], build: peaks::build };
const TYPES: [OutputType; 7] = [TENSOR, CLASSES, DETECTIONS, KEYPOINTS, PEAKS, MASK, EMBEDDING];

/// One of a pipeline's outputs.
pub(super) struct Output {
    /// Empty for a plain tensor that keeps the model's name for it.
    name: Arc<str>,
    /// The name of its type.
    kind: &'static str,
    postprocessor: Box<dyn Postprocessor>,
}

impl Output {
    pub fn new(position: usize, entry: &Object, context: &Context<'_>) -> Result<Self> {
        let mut setup = Setup { name: "".into(), position, fields: Fields::unchecked(entry), context };
        let kind = match setup.fields.get("type") {
            Some(_) => setup.fields.choice("type", &TYPES.map(|kind| (kind.name, kind)))?,
            None => setup.implied_type(),
        };
        setup.fields = Fields::new(entry, &[&["name", "type", "tensor"], &kind.keys.concat()])?;
        let usual_name = if kind.name == TENSOR.name { "" } else { kind.name };
        setup.name = setup.fields.text("name")?.unwrap_or(usual_name).into();
        Ok(Self { postprocessor: (kind.build)(&setup)?, name: setup.name, kind: kind.name })
    }

    pub fn name(&self) -> Option<&str> {
        Some(&*self.name).filter(|name| !name.is_empty())
    }

    pub fn gives_keypoints(&self) -> bool {
        self.kind == KEYPOINTS.name
    }

    pub fn gives_mask(&self) -> bool {
        self.kind == MASK.name
    }
}

/// Adds what each of `list` makes of the tensors to the answer. With an empty list, adds the tensors as they are.
pub(super) fn run(
    list: &[Output],
    outputs: Outputs<'_>,
    scene: &Scene<'_>,
    scratch: &mut Scratch,
    answer: &mut Answer,
) -> Result<()> {
    if list.is_empty() {
        answer.tensors = outputs.copy()?;
    }
    let earlier_findings = answer.findings.len();
    for (position, output) in list.iter().enumerate() {
        // Classes that follow keypoints are of their object, such as a hand's side, and mean nothing without it.
        let lacks_object = list[0].gives_keypoints() && answer.findings.len() == earlier_findings;
        if lacks_object && output.kind == CLASSES.name {
            continue;
        }
        output.postprocessor.run(Call { outputs, scene, scratch, answer }).map_err(|error| match output.name() {
            Some(name) => error.within(&format_args!("output '{}'", name.escape_debug())),
            None => error.within(&format_args!("output {position}")),
        })?;
    }
    Ok(())
}

/// Adds the findings that wait for the end of a sound which came in parts.
pub(super) fn conclude(list: &[Output], scratch: &mut Scratch, answer: &mut Answer) -> Result<()> {
    for total in scratch.totals.take().unwrap_or_default() {
        for output in list.iter().filter(|output| output.name == total.output) {
            let concluded = output.postprocessor.conclude(&total, scratch, answer);
            concluded.map_err(|error| error.within(&format_args!("output '{}'", output.name.escape_debug())))?;
        }
    }
    Ok(())
}

/// Adds a tensor of floats to the answer, for the caller to fill.
fn add_floats<'a>(answer: &'a mut Answer, name: &Arc<str>, shape: &[usize]) -> Result<&'a mut [f32]> {
    answer.tensors.add(name, TensorType::new(DType::F32, shape)).map(crate::tensor::cast_mut)
}
