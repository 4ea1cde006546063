//! The app's own functions in a pipeline.

use std::ffi::{c_char, c_void};

use engine::Key;
use engine::pipeline::Stage;

use super::answer::tensor_name;
use crate::arguments::{give, optional_text, required};
use crate::status::*;
use crate::tensor::{Given, SerinString, SerinTensor, SerinTensorView};

/// The app's own decoder, preprocessor, inference step or postprocessor.
/// It fails by returning `serin_set_error("why")` or the status of a call that failed.
pub type SerinStageFunction =
    Option<unsafe extern "C" fn(user_data: *mut c_void, stage: *mut SerinStage<'_, '_>) -> SerinStatus>;

/// One call of a `SerinStageFunction`, valid on its thread until it returns. It holds the named tensors that have
/// reached this point of the pipeline. Those that it holds when the function returns go on.
pub struct SerinStage<'a, 'b> {
    stage: &'a mut Stage<'b>,
    /// What the views that it has handed out point into, so that they outlast a change of the tensors.
    viewed: Vec<SerinTensor>,
}

impl<'a, 'b> SerinStage<'a, 'b> {
    pub(super) fn new(stage: &'a mut Stage<'b>) -> Self {
        Self { stage, viewed: Vec::new() }
    }
}

fn give_json(
    stage: Option<&SerinStage<'_, '_>>,
    out: Option<&mut SerinString>,
    json: for<'a> fn(&'a Stage<'_>) -> &'a str,
) -> SerinStatus {
    guard(|| give(out, || Ok(SerinString::of(json(required(stage, "stage")?.stage).as_bytes()))))
}

/// # Safety
/// `name` is a string or NULL.
unsafe fn key<'a>(name: *const c_char) -> Result<Key<'a>> {
    // SAFETY: this function's caller promises zero-terminated text or NULL.
    Ok(unsafe { optional_text(name, "name") }?.map_or(Key::Index(0), Key::Name))
}

/// The `arguments` that the pipeline file gives this stage, as JSON.
#[unsafe(no_mangle)]
pub extern "C" fn serin_stage_arguments(
    stage: Option<&SerinStage<'_, '_>>,
    out: Option<&mut SerinString>,
) -> SerinStatus {
    give_json(stage, out, |stage| stage.arguments())
}

/// The `parameters` of the whole pipeline, as a JSON object.
#[unsafe(no_mangle)]
pub extern "C" fn serin_stage_parameters(
    stage: Option<&SerinStage<'_, '_>>,
    out: Option<&mut SerinString>,
) -> SerinStatus {
    give_json(stage, out, |stage| stage.parameters())
}

/// For a decoder, its feature as a JSON object: the keys of the pipeline file, and the `serialized` and `decoded`
/// forms, each with a `dtype` and a `shape`. For other stages it is empty.
#[unsafe(no_mangle)]
pub extern "C" fn serin_stage_feature(
    stage: Option<&SerinStage<'_, '_>>,
    out: Option<&mut SerinString>,
) -> SerinStatus {
    give_json(stage, out, |stage| stage.feature().unwrap_or_default())
}

/// The number of tensors.
#[unsafe(no_mangle)]
pub extern "C" fn serin_stage_tensor_count(stage: Option<&SerinStage<'_, '_>>) -> usize {
    stage.map_or(0, |stage| stage.stage.tensors().len())
}

/// The name of a tensor, valid until the tensors change.
#[unsafe(no_mangle)]
pub extern "C" fn serin_stage_tensor_name(
    stage: Option<&SerinStage<'_, '_>>,
    index: usize,
    out: Option<&mut SerinString>,
) -> SerinStatus {
    guard(|| give(out, || tensor_name(&mut required(stage, "stage")?.stage.tensors().map(|entry| entry.0), index)))
}

/// The tensor with this name, or with NULL the first. The view is valid until the stage's function returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_stage_tensor(
    stage: Option<&mut SerinStage<'_, '_>>,
    name: *const c_char,
    out: Option<&mut SerinTensorView>,
) -> SerinStatus {
    guard(|| {
        give(out, || {
            let SerinStage { stage, viewed } = required(stage, "stage")?;
            // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
            let tensor = SerinTensor::new(stage.tensor(unsafe { key(name) }?)?.to_buf()?)?;
            let view = tensor.view();
            viewed.push(tensor);
            Ok(view)
        })
    })
}

/// Copies a tensor in place of the one with this name, or with NULL of the first. A new name adds one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_stage_set_tensor(
    stage: Option<&mut SerinStage<'_, '_>>,
    name: *const c_char,
    tensor: Option<&SerinTensorView>,
) -> SerinStatus {
    guard(|| {
        // SAFETY: `serin.h` has the app pass zero-terminated text or NULL, and a view whose pointers lead to as much as
        // it says.
        let (key, tensor) = unsafe { (key(name)?, Given::read(required(tensor, "tensor")?)?) };
        Ok(required(stage, "stage")?.stage.set_tensor(key, tensor.view())?)
    })
}

/// Removes all the tensors.
#[unsafe(no_mangle)]
pub extern "C" fn serin_stage_clear(stage: Option<&mut SerinStage<'_, '_>>) -> SerinStatus {
    guard(|| required(stage, "stage").map(|stage| stage.stage.clear()))
}

/// Does to the tensors what Serin would do here: decodes them, runs the model, or runs the `outputs`.
#[unsafe(no_mangle)]
pub extern "C" fn serin_stage_run_default(stage: Option<&mut SerinStage<'_, '_>>) -> SerinStatus {
    guard(|| Ok(required(stage, "stage")?.stage.run_default()?))
}
