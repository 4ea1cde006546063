//! Models and their options.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_void};
use std::sync::{Mutex, OnceLock, PoisonError};

use engine::{Model, ModelOptions, Signature};

use crate::arguments::{self, SerinRelease, UserData, array, at, c_string, create, give, required, text};
use crate::info::{SerinSignatureInfo, SignatureInfos};
use crate::limits::{self, SerinLimit};
use crate::resolver::SerinResolver;
use crate::status::*;
use crate::tensor::{SerinString, SerinTensor, SerinTensorView};

/// How to load a model.
#[derive(Default)]
pub struct SerinModelOptions(pub(crate) ModelOptions);

/// A checked graph and its weights, which any number of interpreters share, on any threads.
pub struct SerinModel {
    pub(crate) model: Model,
    primary: OnceLock<SignatureInfos>,
    signatures: OnceLock<Vec<SignatureInfos>>,
    metadata_names: OnceLock<Vec<CString>>,
    version: OnceLock<CString>,
    constants: Mutex<BTreeMap<String, SerinTensor>>,
}

impl SerinModel {
    pub(crate) fn new(model: Model) -> Self {
        let (primary, signatures, metadata_names, version, constants) = Default::default();
        Self { model, primary, signatures, metadata_names, version, constants }
    }
}

/// The app's buffer.
struct Borrowed {
    bytes: &'static [u8],
    _owner: UserData,
}

impl AsRef<[u8]> for Borrowed {
    fn as_ref(&self) -> &[u8] {
        self.bytes
    }
}

fn load(
    options: Option<&SerinModelOptions>,
    out: Option<&mut *mut SerinModel>,
    load: impl FnOnce(&ModelOptions) -> Result<Model>,
) -> SerinStatus {
    guard(|| create(out, || load(&options.unwrap_or(&SerinModelOptions::default()).0).map(SerinModel::new)))
}

/// Creates the default options.
#[unsafe(no_mangle)]
pub extern "C" fn serin_model_options_create(out: Option<&mut *mut SerinModelOptions>) -> SerinStatus {
    guard(|| create(out, || Ok(SerinModelOptions::default())))
}

/// Gives the path or the URL of the file that holds or lists the weights, for formats that keep them apart from the graph.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_model_options_set_weights(
    options: Option<&mut SerinModelOptions>,
    path: *const c_char,
) -> SerinStatus {
    guard(|| {
        // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
        required(options, "options")?.0.weights(unsafe { arguments::path(path, "path") }?);
        Ok(())
    })
}

/// Supplies a Keras model's custom layers, activations and stand-ins for Lambda layers, each as an operator of that
/// name. They come before built-in ones, and the model keeps them for its interpreters. An operator's options are its
/// layer's config, as JSON. Its inputs are the layer's, then its weights. Models of other formats do not use them.
#[unsafe(no_mangle)]
#[cfg_attr(not(feature = "keras"), allow(unused_variables, reason = "such a library loads no Keras model"))]
pub extern "C" fn serin_model_options_set_custom_objects(
    options: Option<&mut SerinModelOptions>,
    objects: Option<&SerinResolver>,
) -> SerinStatus {
    guard(|| {
        let options = required(options, "options")?;
        let objects = required(objects, "objects")?;
        #[cfg(feature = "keras")]
        options.0.custom_objects(&objects.0);
        Ok(())
    })
}

/// Changes a limit for the model and its interpreters. A value above the most that it can be counts as that most.
#[unsafe(no_mangle)]
pub extern "C" fn serin_model_options_set_limit(
    options: Option<&mut SerinModelOptions>,
    limit: SerinLimit,
    value: u64,
) -> SerinStatus {
    guard(|| {
        required(options, "options")?.0.limit(limits::limit(limit)?, value);
        Ok(())
    })
}

/// Frees the options. Models that were loaded with them are not affected.
#[unsafe(no_mangle)]
pub extern "C" fn serin_model_options_free(options: Option<Box<SerinModelOptions>>) {
    free(options);
}

/// Maps a file into memory and loads the model in it. The contents tell the format, not the name.
/// Deleting or replacing the file is safe. If it is written to between calls, those that need it give `SERIN_IO`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_model_create_from_file(
    path: *const c_char,
    options: Option<&SerinModelOptions>,
    out: Option<&mut *mut SerinModel>,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
    load(options, out, |options| Ok(options.load_file(unsafe { arguments::path(path, "path") }?)?))
}

/// As `serin_model_create_from_file`, for `size` bytes at any `offset` of an open file, such as an Android asset.
/// The descriptor stays the caller's, who may close it at once. Only Unix systems have this call.
#[cfg(unix)]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_model_create_from_fd(
    fd: std::ffi::c_int,
    offset: u64,
    size: u64,
    options: Option<&SerinModelOptions>,
    out: Option<&mut *mut SerinModel>,
) -> SerinStatus {
    load(options, out, |options| {
        if fd < 0 {
            return Err(Failure(SERIN_INVALID_ARGUMENT, format!("{fd} is not a file descriptor")));
        }
        // SAFETY: `serin.h` has the app keep the descriptor open during this call, and `ManuallyDrop` never closes it.
        let file = std::mem::ManuallyDrop::new(unsafe { std::os::fd::FromRawFd::from_raw_fd(fd) });
        Ok(options.load_file_range(&file, offset, size)?)
    })
}

/// Loads a copy of `size` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_model_create_from_bytes(
    data: *const c_void,
    size: usize,
    options: Option<&SerinModelOptions>,
    out: Option<&mut *mut SerinModel>,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass `size` bytes at `data`.
    load(options, out, |options| Ok(options.load_bytes(unsafe { array(data.cast(), size, "data") }?)?))
}

/// Loads from the caller's buffer, of any alignment, with no copy.
/// The buffer must stay, unchanged, until the model and all its interpreters are freed. `release` is then called with
/// `user_data`: exactly once, and before this call returns if it fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_model_create_from_buffer(
    data: *const c_void,
    size: usize,
    release: SerinRelease,
    user_data: *mut c_void,
    options: Option<&SerinModelOptions>,
    out: Option<&mut *mut SerinModel>,
) -> SerinStatus {
    let owner = UserData(user_data, release);
    load(options, out, |options| {
        // SAFETY: `serin.h` has the app keep `size` bytes at `data` until the release, which `owner` calls as it drops.
        Ok(options.load_buffer(Borrowed { bytes: unsafe { array(data.cast(), size, "data") }?, _owner: owner })?)
    })
}

/// Frees the handle. The model itself lives until its last interpreter is freed.
#[unsafe(no_mangle)]
pub extern "C" fn serin_model_free(model: Option<Box<SerinModel>>) {
    free(model);
}

/// The inputs and outputs of the primary graph. All that a model's calls point to is valid until it is freed.
#[unsafe(no_mangle)]
pub extern "C" fn serin_model_primary_info(
    model: Option<&SerinModel>,
    out: Option<&mut SerinSignatureInfo>,
) -> SerinStatus {
    guard(|| {
        let SerinModel { model, primary, .. } = required(model, "model")?;
        give(out, || Ok(primary.get_or_init(|| SignatureInfos::new("", model.inputs(), model.outputs())).get()))
    })
}

/// The value of a limit for this model and its interpreters.
#[unsafe(no_mangle)]
pub extern "C" fn serin_model_limit(
    model: Option<&SerinModel>,
    limit: SerinLimit,
    out: Option<&mut u64>,
) -> SerinStatus {
    guard(|| give(out, || Ok(required(model, "model")?.model.limit(limits::limit(limit)?))))
}

/// For a TensorFlow graph, the format's versions as `producer.minConsumer`. It is empty for other models.
#[unsafe(no_mangle)]
pub extern "C" fn serin_model_version(model: Option<&SerinModel>) -> *const c_char {
    model
        .map_or(c"", |handle| handle.version.get_or_init(|| c_string(handle.model.version().unwrap_or_default())))
        .as_ptr()
}

/// The number of named entry points. Many models have none.
#[unsafe(no_mangle)]
pub extern "C" fn serin_model_signature_count(model: Option<&SerinModel>) -> usize {
    model.map_or(0, |handle| handle.model.signatures().len())
}

/// The name, inputs and outputs of a signature.
#[unsafe(no_mangle)]
pub extern "C" fn serin_model_signature_info(
    model: Option<&SerinModel>,
    index: usize,
    out: Option<&mut SerinSignatureInfo>,
) -> SerinStatus {
    guard(|| {
        let SerinModel { model, signatures, .. } = required(model, "model")?;
        let describe = |s: &Signature| SignatureInfos::new(s.name(), s.inputs(), s.outputs());
        let signatures = signatures.get_or_init(|| model.signatures().iter().map(describe).collect());
        give(out, || Ok(at(signatures, index, "signature")?.get()))
    })
}

/// The number of blobs that the file carries beside the graph.
#[unsafe(no_mangle)]
pub extern "C" fn serin_model_metadata_count(model: Option<&SerinModel>) -> usize {
    model.map_or(0, |handle| handle.model.metadata_names().len())
}

/// The name of a blob, such as `TFLITE_METADATA`.
#[unsafe(no_mangle)]
pub extern "C" fn serin_model_metadata_name(
    model: Option<&SerinModel>,
    index: usize,
    out: Option<&mut *const c_char>,
) -> SerinStatus {
    guard(|| {
        let SerinModel { model, metadata_names, .. } = required(model, "model")?;
        let names = metadata_names.get_or_init(|| model.metadata_names().map(c_string).collect());
        give(out, || Ok(at(names, index, "metadata entry")?.as_ptr()))
    })
}

/// The bytes of the blob with this name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_model_metadata(
    model: Option<&SerinModel>,
    name: *const c_char,
    out: Option<&mut SerinString>,
) -> SerinStatus {
    guard(|| {
        let model = &required(model, "model")?.model;
        // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
        let name = unsafe { text(name, "name") }?;
        let absent = || Failure(SERIN_NOT_FOUND, format!("the model has no metadata '{}'", name.escape_debug()));
        give(out, || model.metadata(name).map(SerinString::of).ok_or_else(absent))
    })
}

/// The weights, or another constant of the primary graph, with this name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_model_constant_view(
    model: Option<&SerinModel>,
    name: *const c_char,
    out: Option<&mut SerinTensorView>,
) -> SerinStatus {
    guard(|| {
        let SerinModel { model, constants, .. } = required(model, "model")?;
        // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
        let name = unsafe { text(name, "name") }?;
        let mut constants = constants.lock().unwrap_or_else(PoisonError::into_inner);
        if !constants.contains_key(name) {
            constants.insert(name.to_owned(), SerinTensor::new(model.constant(name)?)?);
        }
        give(out, || Ok(constants[name].view()))
    })
}
