//! Loads and invokes that run on a thread of their own, and end in a callback.

use std::ffi::{c_char, c_void};
use std::ptr::{self, NonNull};
use std::sync::mpsc;
use std::thread;

use crate::arguments::{UserData, required, text};
use crate::cancel::SerinCancelToken;
use crate::interpreter::SerinInterpreter;
use crate::load::owned;
use crate::model::{SerinModel, SerinModelOptions};
use crate::status::*;

/// Ends a load, on the thread that did it. On success it owns `model`; otherwise that is NULL, and
/// `serin_last_error` has the message.
pub type SerinLoadCompletion =
    Option<unsafe extern "C" fn(user_data: *mut c_void, status: SerinStatus, model: *mut SerinModel)>;

/// Ends an invoke, on the thread that did it, where `serin_last_error` has any message. It may use the interpreter,
/// or free it.
pub type SerinInvokeCompletion = Option<unsafe extern "C" fn(user_data: *mut c_void, status: SerinStatus)>;

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let thread = thread::Builder::new().name("serin-task".to_owned()).spawn(engine::at_callers_priority(work));
    thread.map(drop).map_err(|error| Failure(SERIN_OUT_OF_MEMORY, format!("cannot start a thread: {error}")))
}

/// Starts `serin_model_create_from_url` in the background. If this call succeeds, `completion` is called exactly once.
/// The options and the token may be freed at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_model_create_async(
    url: *const c_char,
    options: Option<&SerinModelOptions>,
    token: Option<&SerinCancelToken>,
    completion: SerinLoadCompletion,
    user_data: *mut c_void,
) -> SerinStatus {
    guard(|| {
        // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
        let url = unsafe { text(url, "url") }?.to_owned();
        let completion = required(completion, "completion")?;
        let (options, token) = owned(options, token);
        let user_data = UserData(user_data, None);
        spawn(move || {
            // The closure must take the whole, since its pointer alone is not `Send`.
            let user_data = user_data;
            let mut model = ptr::null_mut();
            let status = guard(|| {
                model = Box::into_raw(Box::new(SerinModel::new(options.load_url_with(&url, &token)?)));
                drop(options);
                Ok(())
            });
            // SAFETY: the app gave this function with this `user_data`, and `serin.h` has it keep both valid until
            // Serin is done with them.
            unsafe { completion(user_data.0, status, model) }
        })
    })
}

/// Starts an invoke in the background, until whose end the interpreter is busy. If this call succeeds, `completion` is
/// called exactly once. The invoke is cancelled by `token`, which may be NULL, by `serin_interpreter_cancel`, or by
/// freeing the interpreter.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_invoke_async(
    interpreter: *mut SerinInterpreter,
    token: Option<&SerinCancelToken>,
    completion: SerinInvokeCompletion,
    user_data: *mut c_void,
) -> SerinStatus {
    guard(|| {
        let handle = UserData(required(NonNull::new(interpreter), "interpreter")?.as_ptr().cast(), None);
        let completion = required(completion, "completion")?;
        let user_data = UserData(user_data, None);
        let token = token.map(|token| token.0.clone()).unwrap_or_default();
        let (started, has_started) = mpsc::channel();
        spawn(move || {
            // The closure must take each whole, since a pointer alone is not `Send`.
            let handle = handle;
            let user_data = user_data;
            // SAFETY: `serin.h` has the app keep the handle during its call, which waits below to be told of the start.
            if let Some(status) = unsafe { SerinInterpreter::invoke_once_started(handle.0.cast(), &token, &started) } {
                // SAFETY: the app gave this function with this `user_data`, and `serin.h` has it keep both valid until
                // Serin is done with them.
                unsafe { completion(user_data.0, status) }
            }
        })?;
        has_started.recv().unwrap_or_else(|_| Err(Failure(SERIN_INTERNAL, "the invoke's thread ended".to_owned())))
    })
}
