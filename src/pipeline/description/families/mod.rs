//! Families of models whose makers do not write `TFLITE_METADATA` in full, and what each needs of a pipeline.

mod mediapipe;
mod poses;
mod python_literal;
pub(super) mod tasks;
mod ultralytics;

use serde_json::Value;

use super::{Files, Object};
use crate::error::Result;
use crate::model::Model;
use crate::pipeline::decode::picture_size;
use crate::pipeline::ports::Ports;

/// What a model's family says of it.
pub(super) struct Family {
    /// Keys for its one input, which is a picture.
    pub input: Object,
    pub outputs: Vec<Value>,
}

impl Family {
    /// `knows_range` is whether the metadata or the input's type says how a picture's levels are scaled.
    pub fn find(model: &Model, files: &Files, ports: &Ports, knows_range: bool) -> Result<Option<Self>> {
        let is_whole = ports.outputs.len() == model.outputs().len()
            && ports.inputs.iter().chain(&ports.outputs).all(|port| port.primary_position.is_some());
        if is_whole && let Some(properties) = ultralytics::Properties::find(model, files)? {
            return properties.describe(ports).map(Some).map_err(|error| error.within(&"Ultralytics"));
        }
        Ok(Self::by_shapes(ports).filter(|family| knows_range || family.input.contains_key("std")))
    }

    /// The family that alone has such outputs.
    pub fn by_shapes(ports: &Ports) -> Option<Self> {
        let [input] = &ports.inputs[..] else { return None };
        let &[_, _, _, 3] = input.spec.shape.as_deref()? else { return None };
        let shapes = ports.outputs.iter().map(|port| port.spec.fixed_shape()).collect::<Option<Vec<_>>>()?;
        let shapes: Vec<&[usize]> = shapes.iter().map(|shape| &shape[..]).collect();
        let input_size = picture_size(&ports.inputs);
        mediapipe::detector(&shapes, input_size)
            .or_else(|| mediapipe::landmarker(&shapes))
            .or_else(|| poses::movenet(&shapes, input_size))
            .or_else(|| poses::posenet(&shapes))
    }

    /// From the JSON of the input's keys, and that of the list of outputs.
    fn parse(input: &str, outputs: &str) -> Option<Self> {
        Some(Self { input: serde_json::from_str(input).ok()?, outputs: serde_json::from_str(outputs).ok()? })
    }
}
