//! Pipelines: from a photo, a sound or a sentence to an answer.

mod answer;
pub(crate) mod codes;
mod details;
mod input;
mod options;
mod stage;
mod stream;

use std::ffi::{CString, c_char};

use answer::SerinAnswer;
use engine::pipeline::{Answer, Pipeline};
use engine::{CancelToken, Guarded};
use input::{Held, SerinInput};
use options::SerinPipelineOptions;

use crate::arguments::{array, array_mut, at, c_string, create, give, required};
use crate::cancel::SerinCancelToken;
use crate::model::SerinModel;
use crate::status::*;

/// Decoders, a model and postprocessors behind one call. It keeps its model alive, and serves one call at a time.
/// The pipeline calls are in builds that have the `pipeline` feature.
pub struct SerinPipeline {
    pipeline: Guarded<Pipeline>,
    description: CString,
    signatures: Vec<CString>,
}

/// # Safety
/// `handle` is a live handle or NULL. It comes as a pointer, since other threads may hold it too.
unsafe fn enter(
    handle: *mut SerinPipeline,
    token: Option<&SerinCancelToken>,
    call: impl FnOnce(&mut Pipeline) -> Result<()>,
) -> SerinStatus {
    guard(|| {
        // SAFETY: this function's caller promises a live handle or NULL.
        let mut pipeline = required(unsafe { handle.as_ref() }, "pipeline")?.pipeline.enter()?;
        pipeline.set_cancel_token(token.map(|token| &token.0));
        call(&mut pipeline)
    })
}

/// Creates the pipeline that the bundle or the model's metadata describes, as the options change it.
#[unsafe(no_mangle)]
pub extern "C" fn serin_pipeline_create(
    model: Option<&SerinModel>,
    options: Option<&SerinPipelineOptions>,
    out: Option<&mut *mut SerinPipeline>,
) -> SerinStatus {
    guard(|| {
        create(out, || {
            let pipeline =
                options.unwrap_or(&SerinPipelineOptions::default()).0.create(&required(model, "model")?.model)?;
            let signatures = pipeline.signatures().iter().map(|name| c_string(name)).collect();
            Ok(SerinPipeline {
                description: c_string(pipeline.description()),
                signatures,
                pipeline: Guarded::new("pipeline", pipeline, CancelToken::new()),
            })
        })
    })
}

/// Frees the pipeline and stops its workers. Its answers stay valid.
#[unsafe(no_mangle)]
pub extern "C" fn serin_pipeline_free(pipeline: Option<Box<SerinPipeline>>) {
    free(pipeline);
}

/// The chosen signature in full, as a JSON object with the keys of a pipeline file. Each of its `inputs` also has its
/// `serialized` and `decoded` forms. The text lives as long as the pipeline.
#[unsafe(no_mangle)]
pub extern "C" fn serin_pipeline_description(
    pipeline: Option<&SerinPipeline>,
    out: Option<&mut *const c_char>,
) -> SerinStatus {
    guard(|| give(out, || Ok(required(pipeline, "pipeline")?.description.as_ptr())))
}

/// How many signatures `serin_pipeline_options_set_signature` could choose from.
#[unsafe(no_mangle)]
pub extern "C" fn serin_pipeline_signature_count(pipeline: Option<&SerinPipeline>) -> usize {
    pipeline.map_or(0, |pipeline| pipeline.signatures.len())
}

/// The name of a signature. It lives as long as the pipeline.
#[unsafe(no_mangle)]
pub extern "C" fn serin_pipeline_signature_name(
    pipeline: Option<&SerinPipeline>,
    index: usize,
    out: Option<&mut *const c_char>,
) -> SerinStatus {
    guard(|| give(out, || Ok(at(&required(pipeline, "pipeline")?.signatures, index, "signature")?.as_ptr())))
}

/// Fills `answer` for one item, which has `count` values; on failure, empties it. A value may lie in `answer` itself.
/// `token` may be NULL. A stream of frames into one answer allocates nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_pipeline_run(
    pipeline: *mut SerinPipeline,
    inputs: *const SerinInput,
    count: usize,
    token: Option<&SerinCancelToken>,
    answer: Option<&mut SerinAnswer>,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a live handle, and `count` inputs whose pointers lead to as much as they say,
    // or NULL.
    unsafe {
        enter(pipeline, token, |pipeline| {
            required(answer, "answer")?.fill(|answer| match array(inputs, count, "inputs")? {
                [input] => Ok(pipeline.run_into(&[Held::read(input)?.get()], answer)?),
                inputs => {
                    let held = inputs.iter().map(|input| Held::read(input)).collect::<Result<Vec<_>>>()?;
                    Ok(pipeline.run_into(&held.iter().map(Held::get).collect::<Vec<_>>(), answer)?)
                }
            })
        })
    }
}

/// Fills `answers[i]` for each of `items` items, decoding several at once. Item `i` takes the next `counts[i]` of
/// `inputs`, or one if `counts` is NULL. A bad item gets an empty answer and spoils no other: the call returns the
/// first such failure, whose message gives its index, and `statuses`, unless it is NULL, gets every item's status.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_pipeline_run_batch(
    pipeline: *mut SerinPipeline,
    inputs: *const SerinInput,
    counts: *const usize,
    items: usize,
    token: Option<&SerinCancelToken>,
    answers: *const *mut SerinAnswer,
    statuses: *mut SerinStatus,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass live handles, and arrays as long as `items` and `counts` say, or NULL.
    unsafe {
        enter(pipeline, token, |pipeline| {
            let answers = array(answers, items, "answers")?;
            answers.iter().try_for_each(|answer| required(answer.as_ref(), "answers[i]").map(drop))?;
            let counts = if counts.is_null() { vec![1; items] } else { array(counts, items, "counts")?.to_vec() };
            let mut inputs =
                array(inputs, counts.iter().fold(0, |total, &count| count.saturating_add(total)), "inputs")?;
            let read = |(item, &count): (usize, &usize)| {
                let held = inputs.split_off(..count).unwrap_or_default().iter().map(|input| Held::read(input));
                held.collect::<Result<Vec<_>>>()
                    .map_err(|failure| Failure(failure.0, format!("item {item}: {}", failure.1)))
            };
            let held: Vec<_> = counts.iter().enumerate().map(read).collect();
            let values: Vec<Vec<_>> = held.iter().map(|held| held.iter().flatten().map(Held::get).collect()).collect();
            let results = pipeline.run_batch(&values.iter().map(Vec::as_slice).collect::<Vec<_>>());

            let mut statuses = array_mut(statuses, if statuses.is_null() { 0 } else { items }, "statuses")?.iter_mut();
            let mut first = Ok(());
            for ((&answer, result), held) in answers.iter().zip(results).zip(held) {
                let filled = (*answer)
                    .fill(|answer: &mut Answer| held.and(result.map_err(Failure::from)).map(|result| *answer = result));
                if let Some(status) = statuses.next() {
                    *status = filled.as_ref().map_or_else(|failure| failure.0, |()| SERIN_OK);
                }
                first = first.and(filled);
            }
            first
        })
    }
}

/// Puts the model's variables and recurrent state back as they were at the start, and drops a stream of sound.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_pipeline_reset_state(pipeline: *mut SerinPipeline) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a live handle or NULL.
    unsafe {
        enter(pipeline, None, |pipeline| {
            pipeline.reset_state();
            Ok(())
        })
    }
}
