//! The options of a conversation.

use std::ffi::c_char;

use engine::language::ConversationOptions;

use crate::arguments::{self, create, required};
use crate::interpreter_options::SerinInterpreterOptions;
use crate::status::*;

/// How to start a conversation. The choices are checked by `serin_conversation_create`.
/// Sampling that is not set here follows the model's files, and where they are silent takes the likeliest token.
#[derive(Default)]
pub struct SerinConversationOptions(pub(super) ConversationOptions);

fn set(
    options: Option<&mut SerinConversationOptions>,
    change: impl FnOnce(&mut ConversationOptions) -> Result<&mut ConversationOptions>,
) -> SerinStatus {
    guard(|| change(&mut required(options, "options")?.0).map(drop))
}

/// Creates the defaults: a chat on one thread, with replies of any length.
#[unsafe(no_mangle)]
pub extern "C" fn serin_conversation_options_create(out: Option<&mut *mut SerinConversationOptions>) -> SerinStatus {
    guard(|| create(out, || Ok(SerinConversationOptions::default())))
}

/// Copies the threads, the instruction set and the resolver.
#[unsafe(no_mangle)]
pub extern "C" fn serin_conversation_options_set_interpreter(
    options: Option<&mut SerinConversationOptions>,
    interpreter: Option<&SerinInterpreterOptions>,
) -> SerinStatus {
    set(options, |options| Ok(options.interpreter(&required(interpreter, "interpreter")?.0)))
}

/// Starts the chat with a message from the system.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_conversation_options_set_system_prompt(
    options: Option<&mut SerinConversationOptions>,
    text: *const c_char,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
    set(options, |options| Ok(options.system_prompt(unsafe { arguments::text(text, "text") }?)))
}

/// Adds a text before which a reply ends. It is never part of the reply.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_conversation_options_add_stop_sequence(
    options: Option<&mut SerinConversationOptions>,
    text: *const c_char,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
    set(options, |options| Ok(options.stop_sequence(unsafe { arguments::text(text, "text") }?)))
}

/// Leaves out the chat template: each message is text to continue, in which special tokens count.
#[unsafe(no_mangle)]
pub extern "C" fn serin_conversation_options_set_raw(
    options: Option<&mut SerinConversationOptions>,
    is_raw: bool,
) -> SerinStatus {
    set(options, |options| Ok(options.raw(is_raw)))
}

/// Ends each reply after this many tokens.
#[unsafe(no_mangle)]
pub extern "C" fn serin_conversation_options_set_max_tokens(
    options: Option<&mut SerinConversationOptions>,
    count: usize,
) -> SerinStatus {
    set(options, |options| Ok(options.max_tokens(count)))
}

/// Divides the logits before sampling. Zero takes the likeliest token.
#[unsafe(no_mangle)]
pub extern "C" fn serin_conversation_options_set_temperature(
    options: Option<&mut SerinConversationOptions>,
    temperature: f32,
) -> SerinStatus {
    set(options, |options| Ok(options.temperature(temperature)))
}

/// Samples from this many of the likeliest tokens, or with zero from all.
#[unsafe(no_mangle)]
pub extern "C" fn serin_conversation_options_set_top_k(
    options: Option<&mut SerinConversationOptions>,
    count: usize,
) -> SerinStatus {
    set(options, |options| Ok(options.top_k(count)))
}

/// Samples from the fewest tokens that have this much of the probability: above 0, and at most 1.
#[unsafe(no_mangle)]
pub extern "C" fn serin_conversation_options_set_top_p(
    options: Option<&mut SerinConversationOptions>,
    share: f32,
) -> SerinStatus {
    set(options, |options| Ok(options.top_p(share)))
}

/// Above 1, makes each token that is in the conversation less likely to come again.
#[unsafe(no_mangle)]
pub extern "C" fn serin_conversation_options_set_repetition_penalty(
    options: Option<&mut SerinConversationOptions>,
    penalty: f32,
) -> SerinStatus {
    set(options, |options| Ok(options.repetition_penalty(penalty)))
}

/// Makes the random choices repeatable.
#[unsafe(no_mangle)]
pub extern "C" fn serin_conversation_options_set_seed(
    options: Option<&mut SerinConversationOptions>,
    seed: u64,
) -> SerinStatus {
    set(options, |options| Ok(options.seed(seed)))
}

/// Frees the options. Conversations that were created with them are not affected.
#[unsafe(no_mangle)]
pub extern "C" fn serin_conversation_options_free(options: Option<Box<SerinConversationOptions>>) {
    free(options);
}
