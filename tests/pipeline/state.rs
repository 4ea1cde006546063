//! What a model remembers from one item to the next.

use serde_json::json;
use serin::TensorView;
use serin::pipeline::{Audio, Input, Pipeline};

use super::{floats, pipeline};
use crate::support::{load, models};

/// One sample of 0.25.
const FILE: &[u8] = &[0, 0x20];

/// Adds up the samples that it hears.
fn counter(state: Option<&str>) -> Pipeline {
    let sound = json!({"type": "audio", "sample_rate": 100, "pcm_rate": 100});
    pipeline(&load(models::counter()), json!({"inputs": sound, "state": state}))
}

/// The total after each input, in samples.
fn totals(pipeline: &mut Pipeline, inputs: &[Input<'_>]) -> Vec<f32> {
    inputs.iter().map(|&input| floats(&pipeline.run(input).unwrap(), "total")[0] * 4.0).collect()
}

fn totals_of_batch(pipeline: &mut Pipeline, input: Input<'_>) -> Vec<f32> {
    let item = [("", input)];
    pipeline.run_batch(&[&item[..]; 3]).into_iter().map(|answer| floats(&answer.unwrap(), "total")[0] * 4.0).collect()
}

#[test]
fn a_stream_keeps_its_state_and_anything_else_starts_afresh() {
    let live = Audio::from_f32(&[0.25], 100, 1).into();
    let tensor = TensorView::new(&[1], &[0.25f32]).into();
    let inputs = [FILE.into(), FILE.into(), live, live, tensor, FILE.into()];
    assert_eq!(totals(&mut counter(None), &inputs), [1.0, 1.0, 1.0, 2.0, 3.0, 1.0]);
    assert_eq!(totals(&mut counter(Some("keep")), &inputs), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    assert_eq!(totals(&mut counter(Some("reset")), &inputs), [1.0; 6]);
    assert_eq!(totals_of_batch(&mut counter(None), live), [1.0; 3]);
    assert_eq!(totals_of_batch(&mut counter(Some("keep")), live), [1.0, 2.0, 3.0]);
}

#[test]
fn the_windows_of_one_file_share_their_state() {
    assert_eq!(floats(&counter(None).run(&FILE.repeat(2)).unwrap(), "total"), [0.25, 0.5]);
}
