//! Sound that an app pushes in chunks.

use super::answer::SerinAnswer;
use super::input::{SerinAudio, read_audio};
use super::{SerinPipeline, enter};
use crate::arguments::required;
use crate::cancel::SerinCancelToken;
use crate::status::*;

/// Adds a chunk of any size to a stream of sound, and fills `answer` for the windows that it completes, which may be
/// none. The first chunk starts the stream, and seconds count from there. The answers of all the pushes and of
/// `serin_pipeline_finish_sound` together have the findings that the whole sound would give. `token` may be NULL.
/// A chunk that is refused for its type, rate or channels changes nothing. Any other failure drops the stream, and so
/// does `serin_pipeline_reset_state`. While a stream is open, runs are refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_pipeline_push_sound(
    pipeline: *mut SerinPipeline,
    chunk: Option<&SerinAudio>,
    token: Option<&SerinCancelToken>,
    answer: Option<&mut SerinAnswer>,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a live handle or NULL, and a chunk with as many samples as it says.
    unsafe {
        enter(pipeline, token, |pipeline| {
            required(answer, "answer")?.fill(|answer| {
                *answer = pipeline.push_sound(read_audio(required(chunk, "chunk")?)?)?;
                Ok(())
            })
        })
    }
}

/// Ends the stream of sound, and fills `answer` for what is left: its last window, and the outputs that average all the
/// windows. If no stream is open, the answer is empty. `token` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_pipeline_finish_sound(
    pipeline: *mut SerinPipeline,
    token: Option<&SerinCancelToken>,
    answer: Option<&mut SerinAnswer>,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a live handle or NULL.
    unsafe {
        enter(pipeline, token, |pipeline| {
            required(answer, "answer")?.fill(|answer| {
                *answer = pipeline.finish_sound()?;
                Ok(())
            })
        })
    }
}
