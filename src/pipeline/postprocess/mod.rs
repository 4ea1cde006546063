//! Postprocessors: from the model's outputs to findings and to tensors that an app can use.

mod anchors;
mod classes;
mod detections;
mod mask;
mod scores;
mod vectors;

use std::sync::Arc;

use super::Answer;
use super::decode::Geometry;
use super::description::{Fields, Files, Object};
use super::ports::{Port, TensorKey};
use super::tensors::Tensors;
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
}

/// Working memory. It allocates only to grow.
#[derive(Default)]
pub(super) struct Scratch {
    floats: [Vec<f32>; 3],
    /// Scores, and what each is the score of.
    ranked: Vec<(f32, usize)>,
    anchors: Vec<[f32; 4]>,
    candidates: Vec<detections::Candidate>,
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
}

/// What a postprocessor is built from.
struct Setup<'a> {
    name: Arc<str>,
    position: usize,
    fields: Fields<'a>,
    files: &'a Files,
    /// The model's outputs, if they are what it will read.
    ports: Option<&'a [Port]>,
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
        self.ports.map_or(Ok(key.clone()), |ports| key.find(ports).map(TensorKey::Position))
    }

    fn port(&self, key: &TensorKey) -> Option<&Port> {
        self.ports.and_then(|ports| Some(&ports[key.find(ports).ok()?]))
    }
}

type Build = fn(&Setup<'_>) -> Result<Box<dyn Postprocessor>>;

type KeyLists = &'static [&'static [&'static str]];

/// Each type of output, with its own keys.
const TYPES: &[(&str, (KeyLists, Build))] = &[
    ("tensor", (&[], vectors::tensor)),
    ("classes", (&[scores::KEYS, &["average"]], classes::build)),
    ("detections", (&[scores::KEYS, detections::KEYS], detections::build)),
    ("mask", (&[mask::KEYS], mask::build)),
    ("embedding", (&[&["normalize"]], vectors::embedding)),
];

/// One of a pipeline's outputs.
pub(super) struct Output {
    /// Empty for a plain tensor that keeps the model's name for it.
    name: Arc<str>,
    postprocessor: Box<dyn Postprocessor>,
}

impl Output {
    pub fn new(position: usize, entry: &Object, files: &Files, ports: Option<&[Port]>) -> Result<Self> {
        let unchecked = Fields::unchecked(entry);
        let asks_for_classes = ["labels", "top_k", "threshold"].iter().any(|key| unchecked.get(key).is_some());
        let kind = unchecked.text("type")?.unwrap_or(if asks_for_classes { "classes" } else { "tensor" });
        let (type_keys, build) = if unchecked.get("type").is_none() && asks_for_classes {
            TYPES[1].1
        } else {
            unchecked.choice("type", TYPES)?
        };
        let fields = Fields::new(entry, &[&["name", "type", "tensor"], &type_keys.concat()])?;
        let name: Arc<str> = fields.text("name")?.unwrap_or(if kind == "tensor" { "" } else { kind }).into();
        Ok(Self { postprocessor: build(&Setup { name: name.clone(), position, fields, files, ports })?, name })
    }

    pub fn name(&self) -> Option<&str> {
        Some(&*self.name).filter(|name| !name.is_empty())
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
    for (position, output) in list.iter().enumerate() {
        output.postprocessor.run(Call { outputs, scene, scratch, answer }).map_err(|error| match output.name() {
            Some(name) => error.within(&format_args!("output '{}'", name.escape_debug())),
            None => error.within(&format_args!("output {position}")),
        })?;
    }
    Ok(())
}

/// Adds a tensor of floats to the answer, for the caller to fill.
fn add_floats<'a>(answer: &'a mut Answer, name: &Arc<str>, shape: &[usize]) -> Result<&'a mut [f32]> {
    answer.tensors.add(name, TensorType::new(DType::F32, shape)).map(crate::tensor::cast_mut)
}
