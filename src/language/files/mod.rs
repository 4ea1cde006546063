//! The files that a language model comes in, read into one form.

mod affixes;
mod beside;
mod litertlm;
mod task;

use std::path::Path;

use super::sampler::Sampling;
use crate::error::{Result, bail, ensure, err};
use crate::import::{foreign, tflite};
use crate::tensor::Bytes;
use crate::text::{ChatTemplate, Tokenizer};

/// The network's inputs that a separate model computes from a token.
pub(super) const EMBEDDINGS: &str = "embeddings";
pub(super) const PER_LAYER_EMBEDDINGS: &str = "per_layer_embeddings";

/// The parts of a language model.
pub(super) struct Package {
    /// A `.tflite` file with the signatures `decode` and `prefill...`.
    pub network: Bytes,
    /// `.tflite` files, each with the name of the network's input that it computes.
    pub embedders: Vec<(&'static str, Bytes)>,
    pub tokenizer: TokenizerFile,
    pub conventions: Conventions,
}

/// A `tokenizer.json` or a SentencePiece model.
pub(super) enum TokenizerFile {
    Plain(Bytes),
    /// As a `.litertlm` file has it.
    Deflated(Bytes),
}

impl TokenizerFile {
    pub fn read(&self) -> Result<Tokenizer> {
        let tokenizer = match self {
            Self::Plain(file) => Tokenizer::from_bytes(file),
            Self::Deflated(section) => litertlm::inflate(section).and_then(|file| Tokenizer::from_bytes(&file)),
        };
        tokenizer.map_err(|error| error.within(&"the tokeniser"))
    }
}

/// What a model's files say about how it is used.
#[derive(Default)]
pub(super) struct Conventions {
    /// What goes before everything else, if the template does not put it there.
    pub start: Option<Token>,
    pub stops: Vec<Token>,
    pub suppressed: Vec<u32>,
    /// In Jinja.
    pub template: Option<String>,
    /// What the template knows as `bos_token` and `eos_token`, where that is not the start and the first stop.
    pub bos_token: Option<String>,
    pub eos_token: Option<String>,
    pub sampling: Sampling,
    /// For a network that leaves its context open.
    pub context: Option<usize>,
    /// How many positions a layer with local attention sees.
    pub window: Option<usize>,
}

/// One token or several, as a file names them.
pub(super) enum Token {
    Ids(Vec<u32>),
    Text(String),
}

impl Token {
    pub fn ids(&self, tokenizer: &Tokenizer) -> Result<Vec<u32>> {
        match self {
            Self::Ids(ids) => Ok(ids.clone()),
            Self::Text(text) => tokenizer.id_of(text).map_or_else(|| tokenizer.encode(text), |id| Ok(vec![id])),
        }
    }

    fn text(&self, tokenizer: &Tokenizer) -> String {
        match self {
            Self::Ids(ids) => ids.iter().filter_map(|&id| tokenizer.piece(id)).collect(),
            Self::Text(text) => text.clone(),
        }
    }
}

impl Conventions {
    pub fn chat_template(&self, tokenizer: &Tokenizer) -> Result<ChatTemplate> {
        let source = self.template.as_ref();
        let source =
            source.ok_or_else(|| err!(NotFound, "the model has no chat template, so it can only continue text"))?;
        let text = |stated: &Option<String>, token: Option<&Token>| {
            stated.clone().or_else(|| Some(token?.text(tokenizer))).unwrap_or_default()
        };
        ChatTemplate::new(
            source,
            &text(&self.bos_token, self.start.as_ref()),
            &text(&self.eos_token, self.stops.first()),
        )
    }
}

impl Package {
    pub fn open(file: &Bytes, tokenizer: Option<&Path>) -> Result<Self> {
        if tflite::is_tflite(file) {
            let tokenizer = tokenizer.ok_or_else(|| err!(InvalidArgument, "a bare .tflite model needs a tokeniser"))?;
            return beside::open(file, tokenizer);
        }
        foreign::refuse(file)?;
        let package = if litertlm::is_litertlm(file) {
            litertlm::open(file)?
        } else if task::is_zip(file) {
            task::open(file)?
        } else {
            bail!(UnknownFormat, "these {} bytes are no .litertlm, .task or .tflite file", file.len());
        };
        ensure!(tokenizer.is_none(), InvalidArgument, "this file has its own tokeniser, so it takes no other");
        Ok(package)
    }
}

/// The ids that a file lists as signed numbers.
fn unsigned_ids(ids: &[i32]) -> Result<Vec<u32>> {
    ids.iter().map(|&id| u32::try_from(id).map_err(|_| err!(InvalidModel, "the metadata names token {id}"))).collect()
}
