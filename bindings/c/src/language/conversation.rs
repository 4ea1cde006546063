//! Messages in, and replies out a few characters at a time.

use std::ffi::c_char;

use engine::Guarded;
use engine::language::{Conversation, StopReason};

use super::SerinLanguageModel;
use super::options::SerinConversationOptions;
use crate::arguments::{array, create, give, required};
use crate::status::*;
use crate::tensor::SerinString;

/// Why a reply ended. Later releases may add reasons.
pub type SerinStopReason = i32;

/// There is no reply, or it has not ended.
pub const SERIN_STOP_NONE: SerinStopReason = 0;
/// The model had no more to say.
pub const SERIN_STOP_END_OF_TURN: SerinStopReason = 1;
/// One of the app's stop sequences came.
pub const SERIN_STOP_SEQUENCE: SerinStopReason = 2;
/// It had as many tokens as the options allow.
pub const SERIN_STOP_MAX_TOKENS: SerinStopReason = 3;
/// The conversation fills the model's context. Only a reset lets it go on.
pub const SERIN_STOP_CONTEXT_FULL: SerinStopReason = 4;
/// It was cancelled, or a call failed.
pub const SERIN_STOP_CANCELLED: SerinStopReason = 5;

pub(crate) fn stop_code(reason: Option<StopReason>) -> SerinStopReason {
    match reason {
        None => SERIN_STOP_NONE,
        Some(StopReason::EndOfTurn) => SERIN_STOP_END_OF_TURN,
        Some(StopReason::StopSequence) => SERIN_STOP_SEQUENCE,
        Some(StopReason::MaxTokens) => SERIN_STOP_MAX_TOKENS,
        Some(StopReason::ContextFull) => SERIN_STOP_CONTEXT_FULL,
        Some(_) => SERIN_STOP_CANCELLED,
    }
}

/// A run of token ids.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SerinTokens {
    pub ids: *const u32,
    pub count: usize,
}

impl SerinTokens {
    fn of(ids: &[u32]) -> Self {
        Self { ids: ids.as_ptr(), count: ids.len() }
    }
}

/// A chat with a language model, which it keeps alive. It serves one call at a time, and each turn computes only what
/// is new.
pub struct SerinConversation(Guarded<Conversation>);

/// A conversation whose reply a cancel of the guard ends.
pub(crate) fn guarded(conversation: Conversation) -> Guarded<Conversation> {
    let token = conversation.cancel_token();
    Guarded::new("conversation", conversation, token)
}

/// # Safety
/// `handle` is a live handle or NULL. It comes as a pointer, since other threads may hold it too.
unsafe fn enter(handle: *mut SerinConversation, call: impl FnOnce(&mut Conversation) -> Result<()>) -> SerinStatus {
    // SAFETY: this function's caller promises a live handle or NULL.
    guard(|| call(&mut *required(unsafe { handle.as_ref() }, "conversation")?.0.enter()?))
}

/// Starts a conversation.
#[unsafe(no_mangle)]
pub extern "C" fn serin_conversation_create(
    model: Option<&SerinLanguageModel>,
    options: Option<&SerinConversationOptions>,
    out: Option<&mut *mut SerinConversation>,
) -> SerinStatus {
    guard(|| {
        create(out, || {
            let model = &required(model, "model")?.0;
            Ok(SerinConversation(guarded(options.unwrap_or(&SerinConversationOptions::default()).0.create(model)?)))
        })
    })
}

/// Sends the user's message, of `size` bytes. Its reply is computed as `serin_conversation_next_text` reads it.
/// An earlier reply stays in the conversation as far as it was read. A message that fails, as one past the context
/// does, is not added.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_conversation_send(
    conversation: *mut SerinConversation,
    message: *const c_char,
    size: usize,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a live handle and `size` bytes, or NULL.
    unsafe {
        enter(conversation, |conversation| {
            let message = str::from_utf8(array(message.cast(), size, "message")?);
            let message = message.map_err(|_| Failure(SERIN_INVALID_ARGUMENT, "`message` is not UTF-8".into()))?;
            Ok(conversation.send(message).map(drop)?)
        })
    }
}

/// Computes the next whole characters of the latest reply. Their size is zero once it has ended, as it does when it is
/// cancelled. They are valid until the next call that sends, reads or resets.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_conversation_next_text(
    conversation: *mut SerinConversation,
    out: Option<&mut SerinString>,
) -> SerinStatus {
    let next =
        |conversation: &mut Conversation| Ok(SerinString::of(conversation.next_text()?.unwrap_or("").as_bytes()));
    // SAFETY: `serin.h` has the app pass a live handle or NULL.
    unsafe { enter(conversation, |conversation| give(out, || next(conversation))) }
}

/// Why the latest reply ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_conversation_stop_reason(
    conversation: *mut SerinConversation,
    out: Option<&mut SerinStopReason>,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a live handle or NULL.
    unsafe { enter(conversation, |conversation| give(out, || Ok(stop_code(conversation.stop_reason())))) }
}

/// The tokens that the latest reply follows: the whole conversation up to it. They are valid as long as a text is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_conversation_prompt_tokens(
    conversation: *mut SerinConversation,
    out: Option<&mut SerinTokens>,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a live handle or NULL.
    unsafe { enter(conversation, |conversation| give(out, || Ok(SerinTokens::of(conversation.prompt_tokens())))) }
}

/// The tokens of the latest reply so far, without the one that ends a turn. They are valid as long as a text is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_conversation_reply_tokens(
    conversation: *mut SerinConversation,
    out: Option<&mut SerinTokens>,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a live handle or NULL.
    unsafe { enter(conversation, |conversation| give(out, || Ok(SerinTokens::of(conversation.reply_tokens())))) }
}

/// Ends the latest reply promptly, even while its prompt is read. Any thread may call it.
#[unsafe(no_mangle)]
pub extern "C" fn serin_conversation_cancel(conversation: Option<&SerinConversation>) -> SerinStatus {
    guard(|| required(conversation, "conversation").map(|conversation| conversation.0.cancel()))
}

/// Forgets every turn. The system prompt stays, and a seed starts again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_conversation_reset(conversation: *mut SerinConversation) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a live handle or NULL.
    unsafe {
        enter(conversation, |conversation| {
            conversation.reset();
            Ok(())
        })
    }
}

/// Frees the conversation and stops its workers.
#[unsafe(no_mangle)]
pub extern "C" fn serin_conversation_free(conversation: Option<Box<SerinConversation>>) {
    free(conversation);
}
