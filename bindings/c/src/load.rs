//! Loading by URL, and the app's own load handlers.

use std::ffi::{CString, c_char, c_void};
use std::time::Duration;

use engine::{CancelToken, Error, ErrorKind, LoadHandler, ModelOptions, Request};

use crate::arguments::{SerinRelease, UserData, array, at, c_string, create, required, text};
use crate::cancel::SerinCancelToken;
use crate::model::{SerinModel, SerinModelOptions};
use crate::status::*;

/// One file that a load handler is asked for. It is valid during the call.
pub struct SerinRequest<'a, 'b> {
    request: &'a mut Request<'b>,
    url: CString,
    headers: Vec<[CString; 2]>,
}

/// The code that fetches files from one kind of place. Its functions run on threads of Serin's, several at once.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SerinLoadHandler {
    /// Passed to each function.
    pub user_data: *mut c_void,
    /// Whether this is the handler for `url`. NULL matches every URL.
    pub matches: Option<unsafe extern "C" fn(user_data: *mut c_void, url: *const c_char) -> bool>,
    /// Writes the whole of one file to `request` or redirects it, or fails with `serin_set_error("why")`.
    /// A load that is cancelled or times out returns without waiting for this, and the next write fails.
    pub fetch: Option<unsafe extern "C" fn(user_data: *mut c_void, request: *mut SerinRequest<'_, '_>) -> SerinStatus>,
    /// Called exactly once, when no options or load has the handler, or if adding it fails.
    pub release: SerinRelease,
}

/// Told how far a load has come, from 0 to 1, and how many bytes have been fetched. It runs on the thread that loads.
pub type SerinProgress = Option<unsafe extern "C" fn(user_data: *mut c_void, fraction: f64, bytes: u64)>;

struct Handler {
    functions: SerinLoadHandler,
    _owner: UserData,
}

// SAFETY: `serin.h` tells the app that its functions and data are used from any thread.
unsafe impl Send for Handler {}
// SAFETY: the handler never changes, and `serin.h` tells the app that any thread may call its functions.
unsafe impl Sync for Handler {}

impl Handler {
    fn new(functions: Option<&SerinLoadHandler>) -> Result<Self> {
        let functions = *required(functions, "handler")?;
        let handler = Self { functions, _owner: UserData(functions.user_data, functions.release) };
        required(functions.fetch, "fetch").map(|_| handler)
    }
}

impl LoadHandler for Handler {
    fn matches(&self, url: &str) -> bool {
        // SAFETY: the app gave this function with this `user_data`, and `serin.h` has it keep both valid until Serin is
        // done with them.
        self.functions
            .matches
            .is_none_or(|matches| unsafe { matches(self.functions.user_data, c_string(url).as_ptr()) })
    }

    fn fetch(&self, request: &mut Request<'_>) -> engine::Result<()> {
        let headers = request.headers().iter().map(|(name, value)| [c_string(name), c_string(value)]).collect();
        let mut request = SerinRequest { url: c_string(request.url()), headers, request };
        let SerinLoadHandler { user_data, fetch, .. } = self.functions;
        // SAFETY: the app gave this function with this `user_data`, and `serin.h` has it keep both valid until Serin is
        // done with them.
        let result = call_back(|| fetch.map_or(SERIN_OK, |fetch| unsafe { fetch(user_data, &mut request) }));
        // To whoever loads, a file that the handler cannot get is like any other that cannot be read.
        result.map_err(|error| match error.kind() {
            ErrorKind::Callback => Error::new(ErrorKind::Io, error.message()),
            _ => error,
        })
    }
}

fn change(
    options: Option<&mut SerinModelOptions>,
    change: impl FnOnce(&mut ModelOptions) -> Result<&mut ModelOptions>,
) -> SerinStatus {
    guard(|| change(&mut required(options, "options")?.0).map(drop))
}

/// Gives the folder, as a path or a URL, that holds a TF.js model's shards, if they are not beside its manifest.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_model_options_set_weight_prefix(
    options: Option<&mut SerinModelOptions>,
    folder: *const c_char,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
    change(options, |options| Ok(options.weight_prefix(unsafe { text(folder, "folder") }?)))
}

/// Registers a handler for the URLs that it matches. If several match one URL, the load fails and gives their names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_model_options_add_handler(
    options: Option<&mut SerinModelOptions>,
    name: *const c_char,
    handler: Option<&SerinLoadHandler>,
) -> SerinStatus {
    let handler = Handler::new(handler);
    // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
    change(options, |options| Ok(options.handler(unsafe { text(name, "name") }?, handler?)))
}

/// Sets the client for the `http` and `https` URLs that no handler matches. Builds for phones have none of their own.
#[unsafe(no_mangle)]
pub extern "C" fn serin_model_options_set_http_client(
    options: Option<&mut SerinModelOptions>,
    client: Option<&SerinLoadHandler>,
) -> SerinStatus {
    let client = Handler::new(client);
    change(options, |options| Ok(options.http_client(client?)))
}

/// Sets a header of every request. It does not follow a redirect to another origin.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_model_options_set_header(
    options: Option<&mut SerinModelOptions>,
    name: *const c_char,
    value: *const c_char,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass zero-terminated text or NULL for both.
    change(options, |options| unsafe { Ok(options.header(text(name, "name")?, text(value, "value")?)) })
}

/// Sets the header for HTTP's basic authentication.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_model_options_set_credentials(
    options: Option<&mut SerinModelOptions>,
    user: *const c_char,
    password: *const c_char,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass zero-terminated text or NULL for both.
    change(options, |options| unsafe { Ok(options.credentials(text(user, "user")?, text(password, "password")?)) })
}

/// How long a load waits while nothing arrives: 30 seconds by default, and at most a day.
#[unsafe(no_mangle)]
pub extern "C" fn serin_model_options_set_timeout(
    options: Option<&mut SerinModelOptions>,
    milliseconds: u64,
) -> SerinStatus {
    change(options, |options| Ok(options.timeout(Duration::from_millis(milliseconds))))
}

/// Takes the URL to be that of a TensorFlow Hub module, as one at `https://tfhub.dev` always is.
#[unsafe(no_mangle)]
pub extern "C" fn serin_model_options_set_tf_hub(
    options: Option<&mut SerinModelOptions>,
    is_module: bool,
) -> SerinStatus {
    change(options, |options| Ok(options.tf_hub(is_module)))
}

/// Reports the progress of each load. `release` is called exactly once, when no options or load has the callback.
#[unsafe(no_mangle)]
pub extern "C" fn serin_model_options_set_progress(
    options: Option<&mut SerinModelOptions>,
    callback: SerinProgress,
    release: SerinRelease,
    user_data: *mut c_void,
) -> SerinStatus {
    let owner = UserData(user_data, release);
    change(options, |options| {
        Ok(options.progress(move |progress| {
            let owner = &owner;
            // SAFETY: the app gave this function with this `user_data`, and `serin.h` has it keep both valid until
            // Serin is done with them.
            callback.into_iter().for_each(|callback| unsafe { callback(owner.0, progress.fraction, progress.bytes) });
        }))
    })
}

/// Loads from a URL or a path, through the handlers in `options`. `token`, which may be NULL, cancels the load.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_model_create_from_url(
    url: *const c_char,
    options: Option<&SerinModelOptions>,
    token: Option<&SerinCancelToken>,
    out: Option<&mut *mut SerinModel>,
) -> SerinStatus {
    guard(|| {
        // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
        let url = unsafe { text(url, "url") }?;
        let (options, token) = owned(options, token);
        create(out, || Ok(SerinModel::new(options.load_url_with(url, &token)?)))
    })
}

/// Copies of a load's optional arguments.
pub(crate) fn owned(
    options: Option<&SerinModelOptions>,
    token: Option<&SerinCancelToken>,
) -> (ModelOptions, CancelToken) {
    (
        options.map(|options| options.0.clone()).unwrap_or_default(),
        token.map(|token| token.0.clone()).unwrap_or_default(),
    )
}

/// Where the file is; NULL for a NULL request.
#[unsafe(no_mangle)]
pub extern "C" fn serin_request_url(request: Option<&SerinRequest<'_, '_>>) -> *const c_char {
    request.map_or(std::ptr::null(), |request| request.url.as_ptr())
}

/// The number of headers to send.
#[unsafe(no_mangle)]
pub extern "C" fn serin_request_header_count(request: Option<&SerinRequest<'_, '_>>) -> usize {
    request.map_or(0, |request| request.headers.len())
}

/// The name and the value of a header.
#[unsafe(no_mangle)]
pub extern "C" fn serin_request_header(
    request: Option<&SerinRequest<'_, '_>>,
    index: usize,
    out_name: Option<&mut *const c_char>,
    out_value: Option<&mut *const c_char>,
) -> SerinStatus {
    guard(|| {
        let [name, value] = at(&required(request, "request")?.headers, index, "header")?;
        let out_name = required(out_name, "out_name")?;
        let out_value = required(out_value, "out_value")?;
        *out_name = name.as_ptr();
        *out_value = value.as_ptr();
        Ok(())
    })
}

/// How many milliseconds to wait for a connection or for the next bytes.
#[unsafe(no_mangle)]
pub extern "C" fn serin_request_timeout(request: Option<&SerinRequest<'_, '_>>) -> u64 {
    request.map_or(0, |request| request.request.timeout().as_millis() as u64)
}

/// Whether the load has ended, and the file is no longer wanted.
#[unsafe(no_mangle)]
pub extern "C" fn serin_request_is_cancelled(request: Option<&SerinRequest<'_, '_>>) -> bool {
    request.is_none_or(|request| request.request.is_cancelled())
}

/// Tells the file's size, which gives the progress its scale and lets Serin notice a file that is cut short.
#[unsafe(no_mangle)]
pub extern "C" fn serin_request_set_size(request: Option<&mut SerinRequest<'_, '_>>, size: u64) -> SerinStatus {
    guard(|| required(request, "request").map(|request| request.request.set_size(size)))
}

/// Appends the next bytes of the file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_request_write(
    request: Option<&mut SerinRequest<'_, '_>>,
    data: *const c_void,
    size: usize,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass `size` bytes at `data`.
    guard(|| Ok(required(request, "request")?.request.write(unsafe { array(data.cast(), size, "data") }?)?))
}

/// Says that the file is at `location`, which may be relative. Serin then asks for that, without the headers if it has
/// another origin. An HTTP client must report redirects this way, and not follow them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_request_redirect(
    request: Option<&mut SerinRequest<'_, '_>>,
    location: *const c_char,
) -> SerinStatus {
    guard(|| {
        // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
        required(request, "request")?.request.redirect(unsafe { text(location, "location") }?);
        Ok(())
    })
}
