//! Sound in chunks, and long sound.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;
use serde_json::json;
use serin::CancelToken;
use serin::DType::F32;
use serin::ErrorKind::{Cancelled, InvalidArgument, InvalidValue, SizeMismatch};
use serin::pipeline::{Answer, Audio, Finding, Pipeline};

use super::{assert_near, echo, floats, labels, options, pipeline};
use crate::support::{fails, load, models};

/// The answers for a sound in chunks of random sizes, empty ones and parts of frames among them.
pub(super) fn push_in_chunks(
    pipeline: &mut Pipeline,
    random: &mut Rng,
    mut samples: &[f32],
    rate: u32,
    channels: usize,
) -> Vec<Answer> {
    let most = samples.len() / [1, 10, 200][random.usize(..3)] + 1;
    let mut answers = Vec::new();
    while !samples.is_empty() {
        let chunk = samples.split_off(..random.usize(..=most).min(samples.len())).unwrap();
        answers.push(pipeline.push_sound(Audio::from_f32(chunk, rate, channels)).unwrap());
    }
    answers.push(pipeline.finish_sound().unwrap());
    answers
}

pub(super) fn findings_of(answers: &[Answer], output: &str) -> Vec<Finding> {
    answers.iter().flat_map(Answer::findings).filter(|finding| finding.output() == output).cloned().collect()
}

#[test]
fn chunks_of_any_size_give_what_the_whole_sound_gives() {
    for seed in 0..120 {
        let random = &mut Rng::with_seed(seed);
        let model_channels = random.usize(1..=2);
        let window = random.usize(2..60);
        let is_free = seed % 10 == 0;
        let shape = [if is_free { -1 } else { window as i32 }, model_channels as i32];
        let input = json!({
            "type": "audio", "sample_rate": 8000, "channels": model_channels,
            "hop": (!is_free && random.bool()).then(|| random.usize(window / 2..3 * window)),
            "last_window": if random.bool() { "pad" } else { "overlap" },
        });
        let outputs = json!([
            {"name": "each", "type": "classes", "tensor": 0, "top_k": 2},
            {"name": "mean", "type": "classes", "tensor": 0, "average": true},
            {"name": "samples", "tensor": 0},
        ]);
        let mut pipeline = pipeline(&echo(&[("x", F32, &shape)]), json!({"inputs": input, "outputs": outputs}));
        let rate = [8000, 8000, 11_025, 3001][random.usize(..4)];
        let channels = random.usize(1..=3);
        let frames = if random.bool() { random.usize(1..80) } else { random.usize(80..1800) };
        let samples = Vec::from_iter((0..frames * channels).map(|_| random.f32() - 0.5));

        let whole = [pipeline.run(Audio::from_f32(&samples, rate, channels)).unwrap()];
        let parts = push_in_chunks(&mut pipeline, random, &samples, rate, channels);
        let each = findings_of(&parts, "each");
        assert!(!each.is_empty());
        assert_eq!([each, findings_of(&parts, "mean")].concat(), whole[0].findings(), "seed {seed}");
        let with_tensors = parts.iter().filter(|answer| answer.tensors().len() > 0);
        let joined: Vec<f32> = with_tensors.flat_map(|answer| floats(answer, "samples")).collect();
        assert_eq!(joined, floats(&whole[0], "samples"), "seed {seed}");
    }
}

#[test]
fn each_window_of_a_long_sound_holds_its_own_samples() {
    let samples = Vec::from_iter((0..20_011).map(|at| at as f32));
    for (window, hop) in [(1000, 300), (100, 9000), (7000, 7000)] {
        let input = json!({"type": "audio", "sample_rate": 8000, "hop": hop});
        let got = super::decode(F32, &[window as i32], input, Audio::from_f32(&samples, 8000, 1));
        let last = samples.len() - window;
        let starts = (0..last).step_by(hop).chain([last]);
        assert_eq!(got, Vec::from_iter(starts.flat_map(|start| samples[start..][..window].to_vec())));
    }
}

fn pairs() -> Pipeline {
    let outputs = json!({"labels": ["first", "second"], "top_k": 1});
    pipeline(
        &echo(&[("x", F32, &[1, 2])]),
        json!({"inputs": {"type": "audio", "sample_rate": 100}, "outputs": outputs}),
    )
}

fn mono(samples: &[f32]) -> Audio<'_> {
    Audio::from_f32(samples, 100, 1)
}

#[test]
fn a_window_is_answered_as_soon_as_it_fills() {
    let mut pipeline = pairs();
    assert!(pipeline.finish_sound().unwrap().findings().is_empty());
    for _ in 0..2 {
        assert!(pipeline.push_sound(mono(&[0.9])).unwrap().findings().is_empty());
        assert_eq!(labels(&pipeline.push_sound(mono(&[0.1])).unwrap()), ["first"]);
        assert_eq!(labels(&pipeline.push_sound(Audio::from_i16(&[1, 2, 3], 100, 1)).unwrap()), ["second"]);
        assert_eq!(pipeline.finish_sound().unwrap().findings()[0].seconds(), Some([0.03, 0.05]));
    }
}

#[test]
fn a_stream_goes_on_when_the_microphone_changes() {
    let file = json!({"inputs": {"type": "audio", "sample_rate": 8000}, "outputs": []});
    let mut pipeline = pipeline(&echo(&[("x", F32, &[-1])]), file);
    pipeline.push_sound(Audio::from_f32(&[0.5; 3200], 16_000, 2)).unwrap();
    pipeline.push_sound(Audio::from_f32(&[0.25; 100], 8000, 1)).unwrap();
    let samples = floats(&pipeline.finish_sound().unwrap(), "x");
    assert_near(&samples[100..700], &[0.5; 600], 1e-3);
    assert_eq!(samples[800..], [0.25; 100]);
}

#[test]
fn a_stream_starts_afresh_and_its_windows_share_their_state() {
    for state in ["auto", "reset"] {
        let file = json!({"inputs": {"type": "audio", "sample_rate": 100}, "state": state});
        let mut counter = pipeline(&load(models::counter()), file);
        counter.run(mono(&[0.5])).unwrap();
        let totals = [0; 3].map(|_| floats(&counter.push_sound(mono(&[0.25])).unwrap(), "total")[0]);
        assert_eq!(totals, [0.25, 0.5, 0.75]);
    }
}

#[test]
fn a_refused_call_leaves_a_stream_as_it_was_and_a_failure_drops_it() {
    let mut pipeline = pairs();
    pipeline.push_sound(mono(&[0.9])).unwrap();
    fails(pipeline.push_sound(Audio::from_f32(&[0.0], 5, 1)), InvalidValue, &["5 Hz"]);
    fails(pipeline.push_sound(Audio::from_f32(&[0.0], 100, 0)), InvalidValue, &["0 channels"]);
    fails(pipeline.run(mono(&[0.0])), InvalidArgument, &["stream of sound is open"]);
    fails(pipeline.run_batch(&[&[("", mono(&[0.0]).into())]]).remove(0), InvalidArgument, &["is open"]);
    assert_eq!(labels(&pipeline.push_sound(mono(&[0.1, 0.2])).unwrap()), ["first"]);

    let token = CancelToken::new();
    token.cancel();
    pipeline.set_cancel_token(Some(&token));
    fails(pipeline.push_sound(mono(&[0.3])), Cancelled, &[]);
    pipeline.set_cancel_token(None);
    assert_eq!(pipeline.push_sound(mono(&[0.1, 0.2, 0.3])).unwrap().findings()[0].seconds(), Some([0.0, 0.02]));
    pipeline.reset_state();
    assert!(pipeline.finish_sound().unwrap().findings().is_empty());

    pipeline.push_sound(Audio::from_f32(&[0.0; 3], 100, 2)).unwrap();
    fails(pipeline.finish_sound(), SizeMismatch, &["within a frame"]);
    let mut plain = super::pipeline(&echo(&[("x", F32, &[2])]), json!({}));
    fails(plain.push_sound(mono(&[0.0])), InvalidArgument, &["'audio'"]);
}

#[test]
fn the_inputs_beside_a_stream_take_their_defaults() {
    let model = echo(&[("x", F32, &[2]), ("gain", F32, &[1])]);
    let file = |gain| json!({"inputs": [{"type": "audio", "sample_rate": 100}, {"default": gain}], "outputs": []});
    assert_eq!(floats(&pipeline(&model, file(Some(3))).push_sound(mono(&[0.0; 4])).unwrap(), "gain"), [3.0; 2]);
    fails(pipeline(&model, file(None)).push_sound(mono(&[0.0])), InvalidArgument, &["input 'gain'", "'default'"]);
}

/// Three hours at the model's rate, which is past what could be held in one piece, and would take minutes to resample.
#[test]
fn the_model_runs_and_a_cancel_is_seen_before_a_long_sound_is_decoded() {
    let token = CancelToken::new();
    let windows = Arc::new(AtomicUsize::new(0));
    let file = json!({"inputs": {"type": "audio", "sample_rate": 48_000}, "preprocess": {"stage": "stop"}});
    let mut options = options(file);
    let canceller = token.clone();
    let counted = windows.clone();
    options.stage("stop", move |_| {
        counted.fetch_add(1, Ordering::Relaxed);
        canceller.cancel();
        Ok(())
    });
    let mut pipeline = options.create(&echo(&[("x", F32, &[100])])).unwrap();
    pipeline.set_cancel_token(Some(&token));
    fails(pipeline.run(Audio::from_i16(&vec![0; 3 * 3600 * 100], 100, 1)), Cancelled, &[]);
    assert_eq!(windows.load(Ordering::Relaxed), 1);
}

#[test]
fn the_default_of_an_own_decoder_sees_a_cancel() {
    let token = CancelToken::new();
    let mut options = options(json!({"inputs": {"type": "audio", "sample_rate": 100, "decoder": {"stage": "own"}}}));
    let canceller = token.clone();
    options.stage("own", move |stage| {
        canceller.cancel();
        stage.run_default()
    });
    let mut pipeline = options.create(&echo(&[("x", F32, &[2])])).unwrap();
    pipeline.set_cancel_token(Some(&token));
    fails(pipeline.run(mono(&[0.0])), Cancelled, &["stage 'own'"]);
}
