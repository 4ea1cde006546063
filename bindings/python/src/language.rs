//! `LanguageModel`, `Conversation` and `Reply`.

use std::path::PathBuf;

use engine::Guarded;
use engine::language::{self, ConversationOptions, StopReason};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3::{PyTraverseError, PyVisit};

use crate::callbacks::Callbacks;
use crate::calls::{interruptible, released};
use crate::errors::Result;
use crate::load::model_options;
use crate::options::{Keywords, engine_options};

/// A language model with its tokeniser and its chat template, which any number of conversations share.
#[pyclass(module = "serin", frozen)]
pub struct LanguageModel(language::LanguageModel);

#[pymethods]
impl LanguageModel {
    /// Maps a `.litertlm` or `.task` file, or a bare `.tflite` file with a `tokenizer.json` or a SentencePiece model.
    #[staticmethod]
    #[pyo3(signature = (path, *, tokenizer = None, **options))]
    fn from_file<'py>(
        py: Python<'py>,
        path: PathBuf,
        tokenizer: Option<PathBuf>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> Result<Self> {
        let options = model_options(py, options)?;
        released(py, || options.load_language_model(path, tokenizer.as_deref())).map(Self)
    }

    /// The most tokens in a conversation.
    #[getter]
    fn context_length(&self) -> usize {
        self.0.context_length()
    }
}

/// A chat with a language model. It serves one call at a time, and each turn computes only what is new.
#[pyclass(module = "serin", frozen, weakref)]
pub struct Conversation {
    chat: Guarded<Chat>,
    callbacks: Callbacks,
}

struct Chat {
    engine: language::Conversation,
    /// Counts the messages, so that the iterator of an earlier reply never reads a later one.
    turn: u64,
}

#[pymethods]
impl Conversation {
    #[new]
    #[pyo3(signature = (model, **options))]
    fn new<'py>(py: Python<'py>, model: &LanguageModel, options: Option<&Bound<'py, PyDict>>) -> Result<Self> {
        let callbacks = Callbacks::default();
        let options = conversation_options(Keywords::new(py, options)?, &callbacks)?;
        let engine = released(py, || options.create(&model.0))?;
        let token = engine.cancel_token();
        Ok(Self { chat: Guarded::new("conversation", Chat { engine, turn: 0 }, token), callbacks })
    }

    /// Sends the user's message, and gives the pieces of the reply, which are computed as they are read.
    ///
    /// An earlier reply stays in the conversation as far as it was read.
    fn send(this: &Bound<'_, Self>, message: &str) -> Result<Reply> {
        let Chat { engine, turn } = &mut *this.get().chat.enter()?;
        *turn += 1;
        released(this.py(), || engine.send(message).map(drop))?;
        Ok(Reply { conversation: this.clone().unbind(), turn: *turn })
    }

    /// Why the latest reply ended, once it has.
    #[getter]
    fn stop_reason(&self) -> Result<Option<&'static str>> {
        Ok(self.chat.enter()?.engine.stop_reason().map(|reason| match reason {
            StopReason::EndOfTurn => "end_of_turn",
            StopReason::StopSequence => "stop_sequence",
            StopReason::MaxTokens => "max_tokens",
            StopReason::ContextFull => "context_full",
            _ => "cancelled",
        }))
    }

    /// The tokens that the latest reply follows: the whole conversation up to it.
    #[getter]
    fn prompt_tokens(&self) -> Result<Vec<u32>> {
        Ok(self.chat.enter()?.engine.prompt_tokens().to_vec())
    }

    /// The tokens of the latest reply so far, without the one that ends a turn.
    #[getter]
    fn reply_tokens(&self) -> Result<Vec<u32>> {
        Ok(self.chat.enter()?.engine.reply_tokens().to_vec())
    }

    /// Ends the latest reply promptly, even while its prompt is read. Any thread may call it.
    fn cancel(&self) {
        self.chat.cancel();
    }

    /// Forgets every turn. The system prompt stays, and a seed starts again.
    fn reset(&self) -> Result<()> {
        self.chat.enter()?.engine.reset();
        Ok(())
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> std::result::Result<(), PyTraverseError> {
        self.callbacks.traverse(&visit)
    }
}

/// An iterator over the pieces of one reply, each of whole characters.
#[pyclass(module = "serin", frozen)]
pub struct Reply {
    conversation: Py<Conversation>,
    turn: u64,
}

#[pymethods]
impl Reply {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> Result<Option<String>> {
        let Chat { engine, turn } = &mut *self.conversation.get().chat.enter()?;
        if *turn != self.turn {
            return Ok(None);
        }
        interruptible(py, &engine.cancel_token(), || Ok(engine.next_text()?.map(str::to_owned)))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> std::result::Result<(), PyTraverseError> {
        visit.call(&self.conversation)
    }
}

/// Reads the keys of `ConversationOptions`.
fn conversation_options(keywords: Keywords<'_>, callbacks: &Callbacks) -> PyResult<ConversationOptions> {
    let mut options = ConversationOptions::new();
    if let Some(text) = keywords.take::<String>("system_prompt")? {
        options.system_prompt(&text);
    }
    for text in keywords.take::<Vec<String>>("stop_sequences")?.unwrap_or_default() {
        options.stop_sequence(&text);
    }
    /// Each of these keys has a setter of the same name.
    macro_rules! pass_on {
        ($($key:ident),*) => {
            $(if let Some(value) = keywords.take(stringify!($key))? {
                options.$key(value);
            })*
        };
    }
    pass_on!(raw, max_tokens, temperature, top_k, top_p, repetition_penalty, seed);
    options.interpreter(&engine_options(&keywords, callbacks)?);
    keywords.finish()?;
    Ok(options)
}
