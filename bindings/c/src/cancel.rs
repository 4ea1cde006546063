//! Tokens that stop one particular call.

use engine::CancelToken;

use crate::arguments::{create, required};
use crate::status::*;

/// A flag that stops the calls which are given it. Unlike `serin_interpreter_cancel`, it also stops one that has not
/// begun, and cannot hit a later one by mistake.
pub struct SerinCancelToken(pub(crate) CancelToken);

/// Creates a token that is not cancelled.
#[unsafe(no_mangle)]
pub extern "C" fn serin_cancel_token_create(out: Option<&mut *mut SerinCancelToken>) -> SerinStatus {
    guard(|| create(out, || Ok(SerinCancelToken(CancelToken::new()))))
}

/// Cancels the token for good. Any thread may call it.
#[unsafe(no_mangle)]
pub extern "C" fn serin_cancel_token_cancel(token: Option<&SerinCancelToken>) -> SerinStatus {
    guard(|| required(token, "token").map(|token| token.0.cancel()))
}

/// Frees the token.
#[unsafe(no_mangle)]
pub extern "C" fn serin_cancel_token_free(token: Option<Box<SerinCancelToken>>) {
    free(token);
}
