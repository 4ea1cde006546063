//! Language models: from a file to streamed text. `docs/language-models.md` is the guide.
//!
//! Load a [`LanguageModel`], start a [`Conversation`] with it, and iterate over the reply to each message.

mod conversation;
mod embedder;
mod files;
mod layout;
mod masks;
mod network;
mod options;
mod sampler;
mod stops;
mod transcript;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub use conversation::{Conversation, Reply, StopReason};
use files::Package;
use layout::Layout;
pub use options::ConversationOptions;
use sampler::Sampling;
use stops::Stops;

use crate::error::{Result, ensure};
use crate::import::tflite;
use crate::limits::Budget;
use crate::load::Loader;
use crate::model::{Model, ModelOptions};
use crate::tensor::Bytes;
use crate::text::{ChatTemplate, Tokenizer};
use crate::threads::at_callers_priority;

/// A decoder-only language model, with its tokeniser and its chat template.
///
/// Any number of conversations, on any threads, share one model's weights. Clones are cheap.
#[derive(Clone)]
pub struct LanguageModel(Arc<Shared>);

struct Shared {
    network: Model,
    layout: Layout,
    /// The models that turn a token into the network's inputs, each with the name of its input there.
    embedders: Vec<(&'static str, Model)>,
    tokenizer: Tokenizer,
    /// Or why there is none, which matters only to a chat.
    template: Result<ChatTemplate>,
    /// What every chat starts with, and every plain text.
    chat_start: Vec<u32>,
    text_start: Vec<u32>,
    stops: Stops,
    /// The tokens that are never sampled.
    suppressed: Vec<u32>,
    sampling: Sampling,
}

impl LanguageModel {
    /// Loads a `.litertlm` file, or a MediaPipe `.task` file. The contents tell the format, not the name.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        ModelOptions::new().load_language_model(path, None)
    }

    /// Loads a bare `.tflite` file, with a `tokenizer.json` or a SentencePiece model.
    ///
    /// The chat template and the stop tokens come from the files beside the tokeniser, as Hugging Face lays them out.
    pub fn with_tokenizer(path: impl AsRef<Path>, tokenizer: impl AsRef<Path>) -> Result<Self> {
        ModelOptions::new().load_language_model(path, Some(tokenizer.as_ref()))
    }

    /// The most tokens in a conversation.
    pub fn context_length(&self) -> usize {
        self.0.layout.context
    }

    fn assemble(package: Package) -> Result<Self> {
        let Package { network, embedders, tokenizer, conventions } = package;
        let read_network = || {
            let mut graph = tflite::import(&network, None)?;
            Layout::adapt(&mut graph, &conventions).map(|layout| (graph, layout))
        };
        let (adapted, tokenizer) = side_by_side(read_network, || tokenizer.read());
        let (graph, layout) = adapted?;
        let tokenizer = tokenizer?;
        check_vocabulary(&tokenizer, layout.vocabulary)?;
        let load_embedder =
            |(input, file): (_, Bytes)| Ok((input, Model::of_section(tflite::import(&file, None)?, &file)));
        let start = conventions.start.as_ref().map(|start| start.ids(&tokenizer)).transpose()?;
        Ok(Self(Arc::new(Shared {
            network: Model::of_section(graph, &network),
            layout,
            embedders: embedders.into_iter().map(load_embedder).collect::<Result<_>>()?,
            template: conventions.chat_template(&tokenizer),
            text_start: start.clone().unwrap_or_else(|| tokenizer.start_tokens().to_vec()),
            chat_start: start.unwrap_or_default(),
            stops: Stops::new(&conventions.stops, &tokenizer)?,
            suppressed: conventions.suppressed,
            sampling: conventions.sampling,
            tokenizer,
        })))
    }
}

impl ModelOptions {
    /// See [`LanguageModel::from_file`], and with a `tokenizer` [`LanguageModel::with_tokenizer`].
    pub fn load_language_model(&self, path: impl AsRef<Path>, tokenizer: Option<&Path>) -> Result<LanguageModel> {
        let (loader, bytes) = Loader::of_path(&self.settings, path.as_ref())?;
        let mut budget = Budget::new(self.settings.limits);
        let _scope = budget.enter();
        loader.finish(Package::open(&bytes, tokenizer).and_then(LanguageModel::assemble))
    }
}

/// Gives `second` a thread of its own, if the system has one to spare.
fn side_by_side<A, B: Send>(first: impl FnOnce() -> A, second: impl Fn() -> B + Sync) -> (A, B) {
    let mut budget = Budget::current();
    let second = &second;
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(
            scope,
            at_callers_priority(move || {
                let _scope = budget.enter();
                second()
            }),
        );
        let first = first();
        let joined = thread.map_or_else(|_| Ok(second()), |thread| thread.join());
        (first, joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// A model may have spare rows, and a tokeniser a few tokens for other modalities. More means that they do not belong
/// together.
fn check_vocabulary(tokenizer: &Tokenizer, rows: usize) -> Result<()> {
    const MOST_SPARE_ROWS: usize = 1024;
    const MOST_EXTRA_TOKENS: usize = 16;
    let tokens = tokenizer.vocabulary_size();
    let spare_rows = MOST_SPARE_ROWS.min(rows / 4).max(rows / 100);
    let fits = (rows - spare_rows..=rows + MOST_EXTRA_TOKENS).contains(&tokens);
    ensure!(fits, InvalidArgument, "the tokeniser has {tokens} tokens, and the model's vocabulary {rows}");
    Ok(())
}

impl fmt::Debug for LanguageModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LanguageModel").field("context_length", &self.context_length()).finish_non_exhaustive()
    }
}
