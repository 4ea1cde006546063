//! Features: the inputs of a pipeline, each with a serialised form, a decoded form and a decoder between them.

mod audio;
mod batch;
mod codec;
mod example;
mod image;
mod plain;
#[cfg(feature = "text")]
mod text;

use std::sync::Arc;

pub(super) use audio::Windows;
pub(super) use batch::{Item, decode_items, position_of};
pub(super) use image::{Canvas, Geometry, ImageDecoder, Workspace};
use serde_json::Value;

use super::Input;
use super::description::{Fields, Files, Object, wrong};
use super::ports::{Port, TensorKey};
use super::spec::Spec;
use super::stage::{Linker, OwnStage};
use super::tensors::{self, Tensors};
use crate::error::{Error, Result, ensure, err};
use crate::model::Key;
use crate::tensor::{DType, Quantization, Shape, Tensor, TensorType};

const KEYS: &[&str] = &["name", "type", "tensor", "serialized", "decoder", "sequence", "default", "key"];

/// What features are built against.
pub(super) struct Context<'a> {
    pub files: &'a Files,
    pub ports: &'a [Port],
    pub linker: &'a Linker<'a>,
    /// Whether each feature must have an input of the model to go to.
    pub feeds_model: bool,
}

/// What a default decoder is built from.
struct Setup<'a> {
    fields: Fields<'a>,
    context: &'a Context<'a>,
    /// What the model or the pipeline file wants of one value, with or without an axis for the batch.
    wanted: &'a Spec,
    quantization: Option<&'a Arc<Quantization>>,
}

/// The default decoder of a type of feature.
trait Decoder: Send + Sync {
    /// The usual serialised form, and the decoded form.
    fn forms(&self) -> [Spec; 2];

    fn decode(&self, input: Input<'_>, workspace: &mut Workspace) -> Result<Decoded>;

    /// The tensors that follow the first: how their names end, and the model's inputs that they go to.
    fn companions(&self) -> &[(&'static str, Option<usize>)] {
        &[]
    }

    fn as_image(&self) -> Option<&ImageDecoder> {
        None
    }

    fn windows(&self) -> Option<&Windows> {
        None
    }
}

type Build = fn(&Setup<'_>) -> Result<Box<dyn Decoder>>;

/// Each type of feature, with its own keys.
const TYPES: &[(&str, (&[&str], Build))] = &[
    ("tensor", (&[], plain::tensor)),
    ("image", (image::KEYS, image::build)),
    ("audio", (audio::KEYS, audio::build)),
    #[cfg(feature = "text")]
    ("text", (text::KEYS, text::build)),
    ("label", (&["labels"], plain::label)),
];

/// One value of a feature, decoded.
#[derive(Clone, Default)]
pub(super) struct Decoded {
    /// One for each of the feature's slots.
    pub tensors: Vec<Tensor>,
    pub geometry: Option<Geometry>,
}

impl From<Tensor> for Decoded {
    fn from(tensor: Tensor) -> Self {
        Self { tensors: vec![tensor], geometry: None }
    }
}

/// A tensor that a feature yields.
pub(super) struct Slot {
    pub name: Arc<str>,
    /// The model's input that it goes to.
    pub input: Option<usize>,
    /// The shape that the pipeline file gives that input in place of the model's own.
    pub resized: Option<Spec>,
}

pub(super) struct Feature {
    pub name: Arc<str>,
    pub slots: Vec<Slot>,
    pub description: Value,
    /// Its name in a `tf.Example`.
    key: String,
    /// The only form that calls may give, if the pipeline file or the type allows just one.
    serialized: Option<Spec>,
    /// Absent if decoding is skipped.
    decoder: Option<Box<dyn Decoder>>,
    own: Option<OwnDecoder>,
    is_sequence: bool,
    /// The value where a call gives none.
    default: Option<Decoded>,
}

struct OwnDecoder {
    stage: OwnStage,
    result: Spec,
    feature: String,
}

impl Feature {
    pub fn new(position: usize, entry: &Object, context: &Context<'_>) -> Result<Self> {
        let (type_keys, build) = Fields::unchecked(entry).choice("type", TYPES)?;
        let fields = Fields::new(entry, &[KEYS, Spec::KEYS, type_keys])?;
        let input = find_input(position, fields, context)?;
        let port = input.map(|input| &context.ports[input]);
        let name: Arc<str> = fields.text("name")?.or(port.map(|port| port.name.as_str())).unwrap_or("input").into();
        let is_sequence = fields.flag("sequence")?.unwrap_or(false);

        let of_model = port.map_or(Spec { dtype: DType::F32, shape: None }, |port| port.spec.clone());
        let wanted = if is_sequence { element_of(&of_model) } else { of_model.clone() }.changed_by(fields)?;
        let quantization = port.and_then(|port| port.quantization.as_ref()).filter(|_| wanted.dtype == of_model.dtype);
        let is_skipped = fields.get("decoder").is_some_and(|decoder| decoder == "skip");
        let decoder =
            (!is_skipped).then(|| build(&Setup { fields, context, wanted: &wanted, quantization })).transpose()?;
        let [usual, decoded] = decoder.as_ref().map_or([wanted.clone(), wanted.clone()], |decoder| decoder.forms());
        let is_windowed = decoder.as_ref().is_some_and(|decoder| decoder.windows().is_some());
        ensure!(
            !(is_sequence && is_windowed),
            InvalidArgument,
            "sound is cut into windows, and cannot be a 'sequence' too"
        );

        let declare = |object| Spec { shape: None, ..usual.clone() }.changed_by(Fields::new(object, &[Spec::KEYS])?);
        let declared =
            fields.object("serialized")?.map(declare).transpose().map_err(|error| error.within(&"serialized"))?;
        let mut description = Value::from(entry.clone());
        description["name"] = (*name).into();
        description["type"] = fields.text("type")?.unwrap_or("tensor").into();
        description["serialized"] = declared.as_ref().unwrap_or(&usual).to_json();
        description["decoded"] = if is_skipped { description["serialized"].clone() } else { decoded.to_json() };

        let stage = context.linker.link_key(fields, "decoder", &["default", "skip"], Spec::KEYS)?;
        let own = stage.zip(entry.get("decoder").and_then(Value::as_object)).map(|(stage, object)| {
            Ok::<_, Error>(OwnDecoder {
                stage,
                result: decoded.changed_by(Fields::unchecked(object))?,
                feature: description.to_string(),
            })
        });
        let is_plain = description["type"] == "tensor" && own.is_none() && !is_skipped;

        let resized = (fields.get("shape").is_some() && !is_sequence).then(|| resized(&of_model, &wanted)).flatten();
        let mut slots = vec![Slot { name: name.clone(), input, resized }];
        for &(ending, input) in decoder.iter().flat_map(|decoder| decoder.companions()) {
            slots.push(Slot { name: format!("{name}{ending}").into(), input, resized: slots[0].resized.clone() });
        }
        let mut feature = Self {
            key: fields.text("key")?.unwrap_or(&name).into(),
            serialized: declared.or(is_plain.then_some(usual)),
            own: own.transpose()?,
            default: None,
            name,
            slots,
            description,
            decoder,
            is_sequence,
        };
        feature.default =
            fields.get("default").map(|value| feature.read_default(value, &decoded, quantization)).transpose()?;
        Ok(feature)
    }

    /// A text is decoded as a call's would be. Numbers are the decoded values, and a single one fills the tensor.
    fn read_default(&self, value: &Value, decoded: &Spec, quantization: Option<&Arc<Quantization>>) -> Result<Decoded> {
        if let (Some(text), Some(decoder)) = (value.as_str(), &self.decoder) {
            return decoder.decode(text.into(), &mut Workspace::new(crate::kernels::Isa::BASELINE));
        }
        let number = |value: &Value| value.as_f64().or(value.as_bool().map(f64::from));
        let numbers = match value {
            Value::Array(values) => values.iter().map(number).collect(),
            _ => {
                let smallest: Shape = decoded.shape.iter().flatten().map(|size| size.unsigned_abs() as usize).collect();
                let count = smallest.checked_elements()?;
                number(value).map(|number| crate::tensor::try_filled(count, number)).transpose()?
            }
        };
        let numbers: Vec<f64> =
            numbers.filter(|_| self.slots.len() == 1).ok_or_else(|| wrong("default", "numbers or a text", value))?;
        let tensor = Tensor::from_slice(decoded.fit(&[numbers.len()].into())?, &numbers)?;
        Ok(tensors::convert(tensor, decoded.dtype, quantization)?.into())
    }

    /// The image decoder, if it may write straight into the model's input.
    pub fn direct(&self) -> Option<&ImageDecoder> {
        self.decoder.as_ref()?.as_image().filter(|_| self.own.is_none() && !self.is_sequence)
    }

    /// How its values are cut, unless they are no longer sound.
    pub fn windows(&self) -> Option<&Windows> {
        let decoder = self.decoder.as_ref()?;
        decoder.windows().filter(|_| self.own.as_ref().is_none_or(|own| own.result == decoder.forms()[1]))
    }

    /// Holds a value to the input signature.
    pub fn check(&self, input: Input<'_>) -> Result<()> {
        if let Input::Tensor(tensor) = input {
            tensor.check()?;
        }
        let Some(spec) = &self.serialized else { return Ok(()) };
        match input {
            Input::Tensor(tensor) => spec.check(tensor.dtype(), tensor.shape()),
            Input::Bytes(_) if spec.dtype == DType::String => spec.fit(&Shape::scalar()).map(drop),
            Input::Frame(frame) if self.description["type"] != "tensor" || spec.dtype == DType::U8 => {
                let [left, top, right, bottom] = frame.check()?.crop;
                spec.check(DType::U8, &[bottom - top, right - left, 3])
            }
            Input::Audio(audio) => spec.check(audio.dtype, &audio.shape()?),
            _ if self.description["type"] == "tensor" => Err(err!(
                TypeMismatch,
                "wants {spec}, got {input:?}; to have it decoded, give the input a 'type' in a pipeline file"
            )),
            _ => Err(err!(TypeMismatch, "wants {spec}, got {input:?}")),
        }
    }

    fn decode(&self, input: Input<'_>, workspace: &mut Workspace) -> Result<Decoded> {
        let Some(decoder) = &self.decoder else { return Ok(serialized(input, workspace)?.into()) };
        let Some(own) = &self.own else { return decoder.decode(input, workspace) };

        let (given, mut tensors, mut geometry) = (serialized(input, workspace)?, Tensors::default(), None);
        tensors.push(self.name.clone(), given.clone());
        own.stage.call(Some(&own.feature), &mut tensors, &mut |tensors| {
            // The value as it came says more than its tensor does: where a frame was cropped, or the rate of a sound.
            let present = tensors.get(Key::Index(0))?;
            let is_unchanged = std::ptr::eq(present.bytes(), &*given.bytes);
            let decoded = decoder.decode(if is_unchanged { input } else { present.into() }, workspace)?;
            tensors.clear();
            self.slots.iter().zip(decoded.tensors).for_each(|(slot, tensor)| tensors.push(slot.name.clone(), tensor));
            geometry = decoded.geometry;
            Ok(())
        })?;
        let results =
            (0..self.slots.len()).map(|index| Ok(tensors.entries()[tensors.position(Key::Index(index))?].1.clone()));
        let checked = results.collect::<Result<Vec<_>>>().and_then(|tensors| {
            let TensorType { dtype, shape, .. } = &tensors[0].ty;
            own.result.check(*dtype, shape).map_err(|error| error.within(&"its result must be as declared"))?;
            Ok(Decoded { tensors, geometry })
        });
        checked.map_err(|error| own.stage.blame(error))
    }

    pub fn blame(&self, error: Error) -> Error {
        error.within(&format_args!("input '{}'", self.name.escape_debug()))
    }
}

/// The model's input that a feature goes to: the one that it names, or that has its name, or its position.
fn find_input(position: usize, fields: Fields<'_>, context: &Context<'_>) -> Result<Option<usize>> {
    if let Some(key) = TensorKey::read(fields, "tensor")? {
        return key.find(context.ports).map(Some);
    }
    let by_name = fields.text("name")?.and_then(|name| TensorKey::Name(name.into()).find(context.ports).ok());
    match by_name {
        None if context.feeds_model => TensorKey::Position(position).find(context.ports).map(Some),
        found => Ok(found),
    }
}

/// One step of a sequence: the model's shape without its batch, if it has one, and without its time.
fn element_of(spec: &Spec) -> Spec {
    let shape = spec.shape.as_deref().map(|shape| match shape {
        [1, _, element @ ..] | [Spec::FREE, _, element @ ..] if shape.len() > 2 || shape[0] == 1 => element.into(),
        _ => shape.get(1..).unwrap_or_default().into(),
    });
    Spec { shape, ..spec.clone() }
}

/// The model's input with the sizes that a pipeline file asks for, if they cannot just be folded into its own.
fn resized(of_model: &Spec, wanted: &Spec) -> Option<Spec> {
    let (own, sizes) = (of_model.shape.as_ref()?, wanted.shape.as_ref()?);
    let batch = std::iter::repeat_n(1, own.len().checked_sub(sizes.len())?);
    let only_folds = wanted.item_size().is_some() && wanted.item_size() == of_model.item_size();
    (!only_folds).then(|| Spec { dtype: of_model.dtype, shape: Some(batch.chain(sizes.iter().copied()).collect()) })
}

/// A value in its own type: bytes as one string, a frame as upright RGB, sound as frames of channels.
fn serialized(input: Input<'_>, workspace: &mut Workspace) -> Result<Tensor> {
    match input {
        Input::Bytes(bytes) => tensors::string(bytes),
        Input::Tensor(tensor) => Ok(tensor.to_buf()?.0),
        Input::Frame(_) => Ok(ImageDecoder::rgb().decode(input, workspace)?.tensors.swap_remove(0)),
        Input::Audio(audio) => {
            Tensor::new(TensorType::new(audio.dtype, audio.shape()?), crate::tensor::Bytes::copy_of(audio.samples)?)
        }
    }
}

/// The bytes of a file or a text, however the call wrapped them.
fn bytes_of(input: Input<'_>) -> Option<&[u8]> {
    match input {
        Input::Bytes(bytes) => Some(bytes),
        Input::Tensor(tensor) if tensor.element_count() == 1 => tensor.strings().ok()?.next(),
        _ => None,
    }
}
