//! Decoders: from what an app gives to the tensors that a model takes.

mod audio;
mod batch;
mod example;
mod feature;
mod geometry;
mod image;
mod plain;
mod region;
#[cfg(feature = "text")]
mod text;
mod transparency;
mod walk;

use std::sync::Arc;

pub(super) use audio::{Sound, Supply, Track, Window, Windows, sound_of_chunk};
pub(super) use batch::{Item, decode_items, position_of};
pub(super) use feature::{Feature, Slot};
pub(super) use geometry::{Geometry, extent};
pub(super) use image::{Canvas, ImageDecoder, PictureSource, Workspace, picture_size};

use super::description::{Fields, Files};
use super::ports::Port;
use super::roles::Role;
use super::spec::Spec;
use super::stage::Linker;
use super::{Input, tensors};
use crate::error::Result;
use crate::tensor::{Bytes, DType, Quantization, Tensor, TensorType};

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
    /// That of the model's input.
    role: Role,
}

/// What a decoder takes and gives.
#[derive(Clone)]
struct Forms {
    /// The usual one.
    serialized: Spec,
    decoded: Spec,
}

impl Forms {
    fn from_bytes(decoded: Spec) -> Self {
        Self { serialized: Spec::new(DType::String, &[]), decoded }
    }

    fn unchanged(spec: &Spec) -> Self {
        Self { serialized: spec.clone(), decoded: spec.clone() }
    }
}

/// A tensor that a decoder gives after its first.
struct Companion {
    /// What follows the feature's name in its own.
    ending: &'static str,
    /// The model's input that it goes to.
    input: usize,
}

/// The default decoder of a type of feature.
trait Decoder: Send + Sync {
    fn forms(&self) -> Forms;

    fn decode(&self, input: Input<'_>, workspace: &mut Workspace) -> Result<Decoded>;

    fn companions(&self) -> &[Companion] {
        &[]
    }

    fn as_image(&self) -> Option<&ImageDecoder> {
        None
    }

    fn as_audio(&self) -> Option<&audio::AudioDecoder> {
        None
    }
}

#[derive(Clone, Copy)]
struct InputType {
    name: &'static str,
    /// Its own keys.
    keys: &'static [&'static str],
    build: fn(&Setup<'_>) -> Result<Box<dyn Decoder>>,
}

impl InputType {
    /// The first is the default.
    const ALL: &[Self] = &[
        Self { name: "tensor", keys: &[], build: plain::tensor },
        Self { name: "image", keys: image::KEYS, build: image::build },
        Self { name: "audio", keys: audio::KEYS, build: audio::build },
        #[cfg(feature = "text")]
        Self { name: "text", keys: text::KEYS, build: text::build },
        Self { name: "label", keys: &["labels"], build: plain::label },
    ];

    fn read(fields: Fields<'_>) -> Result<Self> {
        fields.choice("type", &Self::ALL.iter().map(|&kind| (kind.name, kind)).collect::<Vec<_>>())
    }
}

/// One value of a feature, decoded.
#[derive(Clone, Default)]
pub(super) struct Decoded {
    /// One for each of the feature's slots.
    pub tensors: Vec<Tensor>,
    pub geometry: Option<Geometry>,
    /// For a text, how many tokens come before the padding.
    pub token_count: Option<usize>,
}

impl From<Tensor> for Decoded {
    fn from(tensor: Tensor) -> Self {
        Self { tensors: vec![tensor], ..Self::default() }
    }
}

/// A value in its own type: bytes as one string, a frame as upright RGB, sound as frames of channels.
fn serialized(input: Input<'_>, background: [u8; 3], workspace: &mut Workspace) -> Result<Tensor> {
    match input {
        Input::Bytes(bytes) => tensors::string(bytes),
        Input::Tensor(tensor) => Ok(tensor.to_buf()?.0),
        Input::Frame(_) => Ok(ImageDecoder::rgb(background).decode(input, workspace)?.tensors.swap_remove(0)),
        Input::Audio(audio) => {
            Tensor::new(TensorType::new(audio.dtype, audio.shape()?), Bytes::copy_of(audio.samples)?)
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
