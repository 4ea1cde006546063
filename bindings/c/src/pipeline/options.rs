//! The options of a pipeline, and export.

use std::ffi::{c_char, c_void};

use engine::pipeline::PipelineOptions;

use super::stage::{SerinStage, SerinStageFunction};
use crate::arguments::{self, SerinRelease, UserData, create, required, text};
use crate::interpreter_options::SerinInterpreterOptions;
use crate::model::SerinModel;
use crate::status::*;

/// How to create a pipeline. Files are read, and the choices checked, when it is created or exported.
#[derive(Default)]
pub struct SerinPipelineOptions(pub(super) PipelineOptions);

fn change(
    options: Option<&mut SerinPipelineOptions>,
    change: impl FnOnce(&mut PipelineOptions) -> Result<&mut PipelineOptions>,
) -> SerinStatus {
    guard(|| change(&mut required(options, "options")?.0).map(drop))
}

/// Creates the defaults: the signature `default`, as the bundle or the model's metadata describes it, on one thread.
#[unsafe(no_mangle)]
pub extern "C" fn serin_pipeline_options_create(out: Option<&mut *mut SerinPipelineOptions>) -> SerinStatus {
    guard(|| create(out, || Ok(SerinPipelineOptions::default())))
}

/// Adds a pipeline file, which changes what is described so far. The files that it names are found beside it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_pipeline_options_add_file(
    options: Option<&mut SerinPipelineOptions>,
    path: *const c_char,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
    change(options, |options| Ok(options.file(unsafe { arguments::path(path, "path") }?)))
}

/// Adds the text of a pipeline file, such as `{"outputs": {"top_k": 3}}`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_pipeline_options_add_json(
    options: Option<&mut SerinPipelineOptions>,
    json: *const c_char,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
    change(options, |options| Ok(options.json(unsafe { text(json, "json") }?)))
}

/// Chooses one of the pipeline's named signatures.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_pipeline_options_set_signature(
    options: Option<&mut SerinPipelineOptions>,
    name: *const c_char,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
    change(options, |options| Ok(options.signature(unsafe { text(name, "name") }?)))
}

/// Copies the threads, the instruction set and the resolver. Which part of the model runs is the pipeline's choice.
#[unsafe(no_mangle)]
pub extern "C" fn serin_pipeline_options_set_interpreter(
    options: Option<&mut SerinPipelineOptions>,
    interpreter: Option<&SerinInterpreterOptions>,
) -> SerinStatus {
    change(options, |options| Ok(options.interpreter(&required(interpreter, "interpreter")?.0)))
}

/// Registers the function that pipeline files call `name`. A decoder may be called on several threads at once.
/// `release` is called exactly once, when no options or pipeline has the function, or if this call fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_pipeline_options_add_stage(
    options: Option<&mut SerinPipelineOptions>,
    name: *const c_char,
    function: SerinStageFunction,
    user_data: *mut c_void,
    release: SerinRelease,
) -> SerinStatus {
    let user_data = UserData(user_data, release);
    change(options, |options| {
        // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
        let name = unsafe { text(name, "name") }?;
        let function = required(function, "function")?;
        Ok(options.stage(name, move |stage| {
            let user_data = &user_data;
            // SAFETY: the app gave this function with this `user_data`, and `serin.h` has it keep both valid until
            // Serin is done with them.
            call_back(|| unsafe { function(user_data.0, &mut SerinStage::new(stage)) })
        }))
    })
}

/// Frees the options. Pipelines keep the stages that they have.
#[unsafe(no_mangle)]
pub extern "C" fn serin_pipeline_options_free(options: Option<Box<SerinPipelineOptions>>) {
    free(options);
}

/// Checks every signature, and writes them with the model and all their files as one bundle, which loads as a model
/// does. The app's own stages are stored by name, and need not be registered. On failure, `path` stays as it was.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_pipeline_export(
    model: Option<&SerinModel>,
    options: Option<&SerinPipelineOptions>,
    path: *const c_char,
) -> SerinStatus {
    guard(|| {
        let model = &required(model, "model")?.model;
        // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
        let path = unsafe { arguments::path(path, "path") }?;
        Ok(options.unwrap_or(&SerinPipelineOptions::default()).0.export(model, path)?)
    })
}
