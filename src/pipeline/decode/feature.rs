//! Features: the inputs of a pipeline, each with a serialised form, a decoded form and a decoder between them.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Context, Decoded, Decoder, Forms, ImageDecoder, InputType, Setup, Sound, Windows, Workspace, image, serialized,
};
use crate::error::{Error, Result, ensure, err};
use crate::kernels::Isa;
use crate::model::Key;
use crate::pipeline::Input;
use crate::pipeline::description::{Fields, Object, wrong};
use crate::pipeline::ports::TensorKey;
use crate::pipeline::spec::Spec;
use crate::pipeline::stage::OwnStage;
use crate::pipeline::tensors::{self, Tensors};
use crate::tensor::{DType, Quantization, Shape, Tensor, TensorType, try_filled};

const KEYS: &[&str] = &["name", "type", "tensor", "serialized", "decoder", "sequence", "default", "key"];

/// A tensor that a feature yields.
pub(in crate::pipeline) struct Slot {
    pub name: Arc<str>,
    /// The model's input that it goes to.
    pub input: Option<usize>,
    /// The shape that the pipeline file gives that input in place of the model's own.
    pub resized: Option<Spec>,
}

pub(in crate::pipeline) struct Feature {
    pub name: Arc<str>,
    pub slots: Vec<Slot>,
    pub description: Value,
    /// Its name in a `tf.Example`.
    pub(super) key: String,
    /// The only form that calls may give, if the pipeline file or the type allows just one.
    pub(super) serialized: Option<Spec>,
    /// Absent if decoding is skipped.
    decoder: Option<Box<dyn Decoder>>,
    own: Option<OwnDecoder>,
    pub(super) is_sequence: bool,
    /// Behind a transparent frame that is passed on undecoded.
    background: [u8; 3],
    /// The value where a call gives none.
    pub default: Option<Decoded>,
}

struct OwnDecoder {
    stage: OwnStage,
    /// The form that it must leave.
    result: Spec,
    /// The feature's description, as JSON.
    feature: String,
}

impl OwnDecoder {
    fn read(fields: Fields<'_>, context: &Context<'_>, decoded: &Spec, description: &Value) -> Result<Option<Self>> {
        let stage = context.linker.link_key(fields, "decoder", &["default", "skip"], Spec::KEYS)?;
        let Some((stage, object)) = stage.zip(fields.get("decoder").and_then(Value::as_object)) else {
            return Ok(None);
        };
        let result = decoded.changed_by(Fields::unchecked(object))?;
        Ok(Some(Self { stage, result, feature: description.to_string() }))
    }

    /// The first `count` of the tensors that the stage left.
    fn results(&self, tensors: &Tensors, count: usize) -> Result<Vec<Tensor>> {
        let results: Vec<Tensor> = (0..count).map(|position| tensors.at(position).cloned()).collect::<Result<_>>()?;
        let TensorType { dtype, shape, .. } = &results[0].ty;
        self.result.check(*dtype, shape).map_err(|error| error.within(&"its result must be as declared"))?;
        Ok(results)
    }
}

impl Feature {
    pub fn new(position: usize, entry: &Object, context: &Context<'_>) -> Result<Self> {
        let kind = InputType::read(Fields::unchecked(entry))?;
        let fields = Fields::new(entry, &[KEYS, Spec::KEYS, kind.keys])?;
        let input = find_input(position, fields, context)?;
        let port = input.map(|input| &context.ports[input]);
        let name: Arc<str> = fields.text("name")?.or(port.map(|port| port.name.as_str())).unwrap_or("input").into();
        let is_sequence = fields.flag("sequence")?.unwrap_or(false);

        let of_model = port.map_or(Spec { dtype: DType::F32, shape: None }, |port| port.spec.clone());
        let wanted = if is_sequence { element_of(&of_model) } else { of_model.clone() }.changed_by(fields)?;
        let quantization = port.and_then(|port| port.quantization.as_ref()).filter(|_| wanted.dtype == of_model.dtype);
        let role = port.map(|port| port.role).unwrap_or_default();
        let is_skipped = fields.get("decoder").is_some_and(|decoder| decoder == "skip");
        let setup = Setup { fields, context, wanted: &wanted, quantization, role };
        let decoder = if is_skipped { None } else { Some((kind.build)(&setup)?) };
        let is_windowed = decoder.as_ref().is_some_and(|decoder| decoder.as_audio().is_some());
        ensure!(
            !(is_sequence && is_windowed),
            InvalidArgument,
            "sound is cut into windows, and cannot be a 'sequence' too"
        );

        let forms = decoder.as_ref().map_or(Forms::unchanged(&wanted), |decoder| decoder.forms());
        let declared = read_serialized(fields, forms.serialized.dtype)?;
        let mut description = Value::from(entry.clone());
        description["name"] = (*name).into();
        description["type"] = kind.name.into();
        description["serialized"] = declared.as_ref().unwrap_or(&forms.serialized).to_json();
        description["decoded"] = if is_skipped { description["serialized"].clone() } else { forms.decoded.to_json() };
        let own = OwnDecoder::read(fields, context, &forms.decoded, &description)?;
        let is_plain = kind.name == "tensor" && own.is_none() && !is_skipped;

        let resized = (fields.get("shape").is_some() && !is_sequence).then(|| resized(&of_model, &wanted)).flatten();
        let mut slots = vec![Slot { name: name.clone(), input, resized: resized.clone() }];
        for companion in decoder.iter().flat_map(|decoder| decoder.companions()) {
            let name = format!("{name}{}", companion.ending).into();
            slots.push(Slot { name, input: Some(companion.input), resized: resized.clone() });
        }
        let mut feature = Self {
            key: fields.text("key")?.unwrap_or(&name).into(),
            serialized: declared.or(is_plain.then_some(forms.serialized)),
            background: image::read_background(fields)?,
            default: None,
            own,
            name,
            slots,
            description,
            decoder,
            is_sequence,
        };
        if let Some(value) = fields.get("default") {
            feature.default = Some(feature.read_default(value, &forms.decoded, quantization)?);
        }
        Ok(feature)
    }

    /// A text is decoded as a call's would be. Numbers are the decoded values, and a single one fills the tensor.
    fn read_default(&self, value: &Value, decoded: &Spec, quantization: Option<&Arc<Quantization>>) -> Result<Decoded> {
        if let (Some(text), Some(decoder)) = (value.as_str(), &self.decoder) {
            return decoder.decode(text.into(), &mut Workspace::new(Isa::BASELINE));
        }
        let number = |value: &Value| value.as_f64().or(value.as_bool().map(f64::from));
        let numbers = match value {
            Value::Array(values) => values.iter().map(number).collect(),
            _ => {
                let count = decoded.smallest_shape().map_or(Ok(1), |shape| shape.checked_elements())?;
                number(value).map(|number| try_filled(count, number)).transpose()?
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
        let is_sound = self.own.as_ref().is_none_or(|own| own.result == decoder.forms().decoded);
        decoder.as_audio().filter(|_| is_sound).map(|audio| &audio.windows)
    }

    /// Whether its values are sound that is decoded as the model runs, and not beforehand.
    pub fn reads_sound_itself(&self) -> bool {
        self.own.is_none() && self.windows().is_some()
    }

    /// Starts to read a value of a feature that has [windows](Self::windows).
    pub fn open_sound<'a>(&self, input: Input<'a>) -> Result<Sound<'a>> {
        let decoder = self.decoder.as_ref().and_then(|decoder| decoder.as_audio());
        decoder.ok_or_else(|| err!(Internal, "it takes no sound"))?.open(input)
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
                let [width, height] = frame.check()?.crop_size();
                spec.check(DType::U8, &[height, width, 3])
            }
            Input::Audio(audio) => spec.check(audio.dtype, &audio.shape()?),
            _ if self.description["type"] == "tensor" => Err(err!(
                TypeMismatch,
                "wants {spec}, got {input:?}; to have it decoded, give the input a 'type' in a pipeline file, \
                 such as `serin inspect` prints"
            )),
            _ => Err(err!(TypeMismatch, "wants {spec}, got {input:?}")),
        }
    }

    pub(super) fn decode(&self, input: Input<'_>, workspace: &mut Workspace) -> Result<Decoded> {
        let Some(decoder) = &self.decoder else { return Ok(serialized(input, self.background, workspace)?.into()) };
        let Some(own) = &self.own else { return decoder.decode(input, workspace) };

        let given = serialized(input, self.background, workspace)?;
        let mut geometry = None;
        let mut token_count = None;
        let mut tensors = Tensors::default();
        tensors.push(self.name.clone(), given.clone());
        own.stage.call(Some(&own.feature), &mut tensors, &mut |tensors| {
            // The value as it came says more than its tensor does: where a frame was cropped, or the rate of a sound.
            let present = tensors.get(Key::Index(0))?;
            let is_unchanged = std::ptr::eq(present.bytes(), &*given.bytes);
            let decoded = decoder.decode(if is_unchanged { input } else { present.into() }, workspace)?;
            tensors.clear();
            self.slots.iter().zip(decoded.tensors).for_each(|(slot, tensor)| tensors.push(slot.name.clone(), tensor));
            geometry = decoded.geometry;
            token_count = decoded.token_count;
            Ok(())
        })?;
        let results = own.results(&tensors, self.slots.len()).map_err(|error| own.stage.blame(error))?;
        Ok(Decoded { tensors: results, geometry, token_count })
    }

    pub fn blame(&self, error: Error) -> Error {
        error.within(&format_args!("input '{}'", self.name.escape_debug()))
    }
}

/// The key `serialized`, whose type is `usual_dtype` unless it names another.
fn read_serialized(fields: Fields<'_>, usual_dtype: DType) -> Result<Option<Spec>> {
    let read = |object| Spec { dtype: usual_dtype, shape: None }.changed_by(Fields::new(object, &[Spec::KEYS])?);
    fields.object("serialized")?.map(read).transpose().map_err(|error| error.within(&"serialized"))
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
    let own = of_model.shape.as_ref()?;
    let sizes = wanted.shape.as_ref()?;
    let batch = std::iter::repeat_n(1, own.len().checked_sub(sizes.len())?);
    let only_folds = wanted.item_size().is_some() && wanted.item_size() == of_model.item_size();
    (!only_folds).then(|| Spec { dtype: of_model.dtype, shape: Some(batch.chain(sizes.iter().copied()).collect()) })
}
