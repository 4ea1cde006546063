//! A pipeline file to start from, for a model that does not say all that it wants.

use serde_json::{Value, json};

use super::families::Family;
use super::metadata::Described;
use super::{DEFAULT_SIGNATURE, Description, Object, entries};
use crate::error::Result;
use crate::pipeline::decode::picture_size;
use crate::pipeline::ports::{Port, Ports};
use crate::pipeline::roles::Role;
use crate::tensor::DType;

/// No key takes this value, so a file that still has it is refused by the key's name.
const BLANK: &str = "FILL IN";

/// A shorter list of floats is more likely measurements than a window of sound.
const FEWEST_SAMPLES: i64 = 4000;
/// A detector that leaves its boxes for others to thin has more of them than this.
const FEWEST_BOXES: i64 = 100;

const RANGE: &str = "a level from 0 to 255 becomes (level - mean) / std. For -1 to 1, as in Teachable Machine and \
    MobileNet, both are 127.5; for 0 to 1, they are 0 and 255; for the levels as they are, 0 and 1";
const LABELS: &str = "the file that names the classes, such as \"labels.txt\"; or null, for their numbers alone";
const ACTIVATION: &str = "\"softmax\" or \"sigmoid\" if the numbers are logits, or \"none\" if they are scores";

/// For `serin inspect`.
#[doc(hidden)]
#[derive(Debug, Default)]
pub struct Starter {
    pub file: Value,
    /// Each key that the user must fill in, and how.
    pub blanks: Vec<(&'static str, &'static str)>,
}

impl Description {
    /// Gives nothing if the model needs no file, or takes nothing that a pipeline would decode.
    pub fn starter(&self, ports: &Ports) -> Result<Option<Starter>> {
        if self.stored.contains_key(DEFAULT_SIGNATURE) || self.task_file.is_some() {
            return Ok(None);
        }
        let mut described = Described::new(&self.model, &self.files, ports, true)?;
        let mut has_typed_outputs =
            entries(&described.pipeline, "outputs")?.iter().any(|entry| entry.contains_key("type"));
        let mut unscaled = described.unscaled_images.clone();
        if !has_typed_outputs && let Some(family) = Family::by_shapes(ports) {
            described.adopt(family);
            unscaled = vec![0];
            has_typed_outputs = true;
        }

        let mut starter = Starter::default();
        let mut inputs: Vec<Object> = entries(&described.pipeline, "inputs")?.into_iter().cloned().collect();
        for (position, (entry, port)) in inputs.iter_mut().zip(&ports.inputs).enumerate() {
            if unscaled.contains(&position) || !entry.contains_key("type") {
                starter.guess_input(entry, port);
            }
        }
        let mut outputs: Vec<Object> = entries(&described.pipeline, "outputs")?.into_iter().cloned().collect();
        if let (false, [entry], [port]) = (has_typed_outputs, &mut outputs[..], &ports.outputs[..]) {
            starter.guess_output(entry, port);
        }
        let is_of_use = !starter.blanks.is_empty() && inputs.iter().any(|entry| entry.contains_key("type"));
        starter.file = json!({"inputs": inputs, "outputs": outputs});
        Ok(is_of_use.then_some(starter))
    }
}

impl Starter {
    fn leave_blank(&mut self, entry: &mut Object, key: &'static str, advice: &'static str) {
        entry.insert(key.into(), BLANK.into());
        if !self.blanks.contains(&(key, advice)) {
            self.blanks.push((key, advice));
        }
    }

    fn guess_input(&mut self, entry: &mut Object, port: &Port) {
        let shape = port.spec.shape.as_deref().unwrap_or_default();
        let is_picture = match *shape {
            [_, _, _, 3] => true,
            [_, _, _, _] => !picture_size(std::slice::from_ref(port)).contains(&1),
            _ => false,
        };
        let is_number = port.spec.dtype.is_float() || port.quantization.is_some();
        let kind = match port.spec.long_axes()[..] {
            _ if is_picture || entry.contains_key("type") => {
                self.leave_blank(entry, "mean", RANGE);
                self.leave_blank(entry, "std", "see 'mean'");
                "image"
            }
            [samples] if is_number && samples >= FEWEST_SAMPLES => {
                self.leave_blank(entry, "sample_rate", "that of the sounds which the model learnt from, such as 16000");
                "audio"
            }
            [_] if matches!(port.spec.dtype, DType::I32 | DType::I64) && shape.len() == 2 => {
                self.leave_blank(entry, "tokenizer", "\"json\", \"sentencepiece\", \"wordpiece\" or \"regex\"");
                self.leave_blank(entry, "vocabulary", "the tokeniser's file, such as \"tokenizer.json\"");
                "text"
            }
            _ => return,
        };
        entry.insert("type".into(), kind.into());
    }

    fn guess_output(&mut self, entry: &mut Object, port: &Port) {
        let is_activated = matches!(port.role, Role::Softmax | Role::Sigmoid);
        let kind: Value = match port.spec.long_axes()[..] {
            [] | [_] if is_activated => "classes".into(),
            [_] => {
                self.leave_blank(entry, "activation", ACTIVATION);
                "classes".into()
            }
            [_, _] if matches!(port.role, Role::ClassNumbers { .. }) => "mask".into(),
            [rows, columns]
                if rows.max(columns) >= FEWEST_BOXES && port.spec.shape.as_ref().map(Vec::len) == Some(3) =>
            {
                entry.insert("transposed".into(), (rows < columns).into());
                self.leave_blank(entry, "box_order", "such as [\"center_x\", \"center_y\", \"width\", \"height\"]");
                self.leave_blank(entry, "box_units", "\"ratio\" or \"pixels\" of the model's input");
                "detections".into()
            }
            [_, _, _] => {
                let advice = "\"mask\" for a class at each pixel, \"peaks\" for objects at the highest scores";
                self.leave_blank(entry, "type", advice);
                BLANK.into()
            }
            _ => return,
        };
        entry.insert("type".into(), kind);
        self.leave_blank(entry, "labels", LABELS);
    }
}
