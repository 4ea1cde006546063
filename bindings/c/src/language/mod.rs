//! Language models: from a file to streamed text.

pub(crate) mod conversation;
mod options;

use std::ffi::c_char;

use engine::language::LanguageModel;

use crate::arguments::{self, create};
use crate::model::SerinModelOptions;
use crate::status::*;

/// A language model with its tokeniser and its chat template, which any number of conversations share, on any threads.
/// The calls for language models are in builds that have the `language` feature.
pub struct SerinLanguageModel(LanguageModel);

/// Maps a `.litertlm` or MediaPipe `.task` file, for which `tokenizer` is NULL, or a bare `.tflite` file, for which it
/// is the path of a `tokenizer.json` or a SentencePiece model. Of the options, only the limits apply.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_language_model_create_from_file(
    path: *const c_char,
    tokenizer: *const c_char,
    options: Option<&SerinModelOptions>,
    out: Option<&mut *mut SerinLanguageModel>,
) -> SerinStatus {
    guard(|| {
        create(out, || {
            // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
            let read = |path: *const c_char| unsafe { arguments::path(path, "path") };
            let tokenizer = (!tokenizer.is_null()).then(|| read(tokenizer)).transpose()?;
            let model =
                options.unwrap_or(&SerinModelOptions::default()).0.load_language_model(read(path)?, tokenizer)?;
            Ok(SerinLanguageModel(model))
        })
    })
}

/// The most tokens in a conversation.
#[unsafe(no_mangle)]
pub extern "C" fn serin_language_model_context_length(model: Option<&SerinLanguageModel>) -> usize {
    model.map_or(0, |model| model.0.context_length())
}

/// Frees the handle. Its conversations keep what they need.
#[unsafe(no_mangle)]
pub extern "C" fn serin_language_model_free(model: Option<Box<SerinLanguageModel>>) {
    free(model);
}
