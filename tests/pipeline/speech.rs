//! Spectrograms, and transcripts from a model in Whisper's form with random weights.
#![cfg(feature = "speech")]

use std::f32::consts::TAU;

use serde_json::{Value, json};
use serin::DType::F32;
use serin::ErrorKind::{InvalidArgument, NotFound, ShapeMismatch};
use serin::pipeline::{Answer, Audio, Pipeline};
use serin::{InterpreterOptions, Model};

use super::streams::{findings_of, push_in_chunks};
use super::{assert_near, decode, echo, floats, labels, options, pipeline};
use crate::support::speech::{self, FRAMES, LENGTH, VOCABULARY, WIDTH, special};
use crate::support::{fails, load};

const RATE: usize = 16_000;

fn whisper(last: i32) -> Model {
    load(speech::whisper(last))
}

fn sound_input() -> Value {
    json!({"type": "audio", "sample_rate": RATE, "log_mel": {}})
}

fn transcriber(model: &Model, mut output: Value) -> serin::Result<Pipeline> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, speech::tokenizer().to_string()).unwrap();
    output["type"] = "transcript".into();
    output["vocabulary"] = file.path().to_str().into();
    options(json!({"inputs": sound_input(), "outputs": [output]})).create(model)
}

fn tone(hertz: f32, seconds: f32) -> Vec<f32> {
    (0..(seconds * RATE as f32) as usize).map(|at| 0.5 * (TAU * hertz * at as f32 / RATE as f32).sin()).collect()
}

fn listen(pipeline: &mut Pipeline, samples: &[f32]) -> Answer {
    pipeline.run(Audio::from_f32(samples, RATE as u32, 1)).unwrap()
}

/// The letters that the decoder gives after these tokens, when it takes all its tokens each time.
fn plain_text(model: &Model, samples: &[f32], output: &str, start: [&str; 4]) -> String {
    let states =
        floats(&listen(&mut pipeline(model, json!({"inputs": sound_input(), "outputs": []})), samples), output);
    let mut decoder = InterpreterOptions::new().signature("decode").create(model).unwrap();
    let mask = Vec::from_iter((0..LENGTH * LENGTH).map(|at| if at % LENGTH <= at / LENGTH { 0.0 } else { -1e9 }));
    decoder.set_input_floats("a", &states).unwrap();
    decoder.set_input_floats("c", &mask).unwrap();
    let mut tokens = start.map(special).to_vec();
    while tokens.len() < LENGTH as usize {
        decoder.set_input_values("b", &[&tokens[..], &[0; LENGTH as usize][tokens.len()..]].concat()).unwrap();
        decoder.invoke().unwrap();
        let logits = decoder.output(0).unwrap().to_floats().unwrap();
        let row = logits.chunks(VOCABULARY as usize).nth(tokens.len() - 1).unwrap();
        tokens.push((0..).zip(row).max_by(|a, b| a.1.total_cmp(b.1)).unwrap().0);
    }
    tokens[start.len()..].iter().map(|&token| char::from(token as u8)).collect()
}

#[test]
fn a_transcript_has_the_tokens_of_the_plain_decoder() {
    let model = whisper(LENGTH - 1);
    let mut english = transcriber(&model, json!({"language": "en"})).unwrap();
    let mut from_german = transcriber(&model, json!({"language": "de", "translate": true})).unwrap();
    let mut texts = std::collections::BTreeSet::new();
    for hertz in [200.0, 900.0, 2500.0, 7000.0] {
        let sound = tone(hertz, 4.0);
        for (pipeline, language, task) in [(&mut english, "en", "transcribe"), (&mut from_german, "de", "translate")] {
            let expected = plain_text(&model, &sound, "states", ["startoftranscript", language, task, "notimestamps"]);
            assert_eq!(labels(&listen(pipeline, &sound)), [&expected]);
            texts.insert(expected);
        }
    }
    assert!(texts.len() > 2, "{texts:?}");
}

#[test]
fn a_transcript_reads_the_output_that_it_names() {
    let model = whisper(LENGTH - 1);
    let sound = tone(900.0, 4.0);
    let start = ["startoftranscript", "en", "transcribe", "notimestamps"];
    let expected = plain_text(&model, &sound, "negated", start);
    assert_ne!(expected, plain_text(&model, &sound, "states", start));
    let reading = |tensor: Value| transcriber(&model, json!({"language": "en", "tensor": tensor}));
    for tensor in [json!("negated"), json!(1)] {
        assert_eq!(labels(&listen(&mut reading(tensor).unwrap(), &sound)), [&expected]);
    }
    fails(reading(json!("absent")), NotFound, &["no tensor 'absent'"]);
    let misfit = reading(json!("unturned")).unwrap().run(Audio::from_f32(&sound, RATE as u32, 1));
    fails(misfit, ShapeMismatch, &["[1,8,600]", "[1,600,8]"]);
}

#[test]
fn a_long_sound_is_cut_at_its_pauses_and_silence_says_nothing() {
    let mut pipeline = transcriber(&whisper(5), json!({})).unwrap();
    let pause = tone(0.0, 0.2);
    let answer =
        listen(&mut pipeline, &[tone(300.0, 4.0), pause.clone(), tone(900.0, 5.0), pause, tone(500.0, 2.0)].concat());
    let seconds: Vec<f32> = answer.findings().iter().flat_map(|finding| finding.seconds().unwrap()).collect();
    assert_near(&seconds, &[0.0, 4.1, 4.1, 9.3, 9.3, 11.4], 0.06);
    let text = answer.tensor("transcript").unwrap().strings().unwrap().next().unwrap();
    assert_eq!(text, labels(&answer).concat().as_bytes());
    assert!(listen(&mut pipeline, &tone(0.0, 7.0)).findings().is_empty());
}

#[test]
fn a_part_whose_text_fills_the_decoder_is_cut_again() {
    let answer = listen(&mut transcriber(&whisper(LENGTH), json!({})).unwrap(), &tone(300.0, 5.0));
    let parts: Vec<[f32; 2]> = answer.findings().iter().map(|finding| finding.seconds().unwrap()).collect();
    assert!(parts.iter().all(|[start, end]| end - start <= 2.0), "{parts:?}");
    assert!(parts.windows(2).all(|pair| pair[0][1] == pair[1][0]), "{parts:?}");
    assert_eq!([parts[0][0], parts[parts.len() - 1][1]], [0.0, 5.0]);
}

#[test]
fn speech_in_chunks_has_the_transcript_of_the_whole() {
    let sound = [tone(300.0, 4.0), tone(0.0, 0.2), tone(900.0, 3.0)].concat();
    // With the second model, parts fill the decoder and are cut again.
    for (seed, last) in [(1, 5), (2, LENGTH)] {
        let mut pipeline = transcriber(&whisper(last), json!({})).unwrap();
        let whole = listen(&mut pipeline, &sound);
        let parts = push_in_chunks(&mut pipeline, &mut fastrand::Rng::with_seed(seed), &sound, RATE as u32, 1);
        assert!(whole.findings().len() > 1);
        assert_eq!(findings_of(&parts, "transcript"), whole.findings());
        assert!(parts[parts.len() - 1].findings().len() < whole.findings().len(), "all waited for the end");
    }
}

#[test]
fn what_does_not_fit_a_transcript_is_named() {
    fails(transcriber(&whisper(5), json!({"language": "english"})), InvalidArgument, &["'english' is no code"]);
    fails(transcriber(&echo(&[("x", F32, &[1, WIDTH, FRAMES])]), json!({})), NotFound, &["needs Whisper"]);
    let create = |shape: &[i32], log_mel| {
        let input = json!({"type": "audio", "sample_rate": RATE, "log_mel": log_mel});
        options(json!({"inputs": input})).create(&echo(&[("x", F32, shape)]))
    };
    fails(create(&[1, 64, 64], json!({})), ShapeMismatch, &["which axis"]);
    fails(create(&[1, 96, 64], json!({"bands": 40})), ShapeMismatch, &["40 bands"]);
    fails(create(&[1, 96, 64], json!({"high": 9000})), InvalidArgument, &["8000 Hz"]);
}

#[test]
fn a_spectrogram_is_as_its_definition_says() {
    const BANDS: usize = 5;
    const FRAME: usize = 50;
    const FFT: usize = 64;
    const STEP: usize = 20;
    let mut random = fastrand::Rng::with_seed(6);
    let samples = Vec::from_iter((0..FRAME + 6 * STEP).map(|_| random.f32() - 0.5));
    let power = |frame: usize, bin: usize| {
        let windowed = |at: usize| samples[frame * STEP + at] * (0.5 - 0.5 * (TAU * at as f32 / FRAME as f32).cos());
        let part =
            |wave: fn(f32) -> f32| (0..FRAME).map(|at| windowed(at) * wave(TAU * (at * bin) as f32 / FFT as f32)).sum();
        f32::hypot(part(f32::cos), part(f32::sin)).powi(2)
    };
    let edge = |index: usize| 700.0 * (1.0 + 8000f32 / 700.0).powf(index as f32 / (BANDS + 1) as f32) - 700.0;
    let weight = |band: usize, bin: usize| {
        let hertz = (bin * RATE / FFT) as f32;
        let [low, peak, high] = [band, band + 1, band + 2].map(edge);
        ((hertz - low) / (peak - low)).min((high - hertz) / (high - peak)).max(0.0)
    };
    let expected = |index: usize| {
        (0..=FFT / 2).map(|bin| weight(index % BANDS, bin) * power(index / BANDS, bin)).sum::<f32>().ln()
    };

    let log_mel = json!({"frame": FRAME, "fft": FFT, "step": STEP, "center": false, "mel": "htk", "log": "natural"});
    let input = json!({"type": "audio", "sample_rate": RATE, "log_mel": log_mel});
    let got = decode(F32, &[1, 7, BANDS as i32], input, Audio::from_f32(&samples, RATE as u32, 1));
    assert_near(&got, &Vec::from_iter((0..7 * BANDS).map(expected)), 1e-3);
}
