//! Spectrograms, and transcripts from a model in Whisper's form with random weights.
#![cfg(feature = "speech")]

use std::f32::consts::TAU;

use serde_json::{Value, json};
use serin::DType::{F32, I32};
use serin::ErrorKind::{InvalidArgument, NotFound, ShapeMismatch};
use serin::pipeline::{Answer, Audio, Pipeline};
use serin::{InterpreterOptions, Model};

use super::{assert_near, decode, echo, floats, labels, options, pipeline};
use crate::support::builder::{Field, File, Graph};
use crate::support::{fails, language, load};

const RATE: usize = 16_000;
/// The encoder takes six seconds.
const FRAMES: i32 = 600;
const WIDTH: i32 = 8;
/// As large as the width, so that no size tells which axis runs over the tokens.
const LENGTH: i32 = 8;
const SPECIAL: [&str; 8] =
    ["endoftext", "startoftranscript", "en", "de", "translate", "transcribe", "nocaptions", "notimestamps"];
const VOCABULARY: i32 = 256 + SPECIAL.len() as i32;

fn special(name: &str) -> i32 {
    256 + SPECIAL.iter().position(|&other| other == name).unwrap() as i32
}

struct Builder(Graph, fastrand::Rng);

impl Builder {
    fn op(&mut self, name: &str, inputs: &[i32], options: Vec<(u16, Field)>) -> i32 {
        let output = self.0.tensor(name, F32, &[]);
        self.0.op(name, inputs, &[output]).options(options);
        output
    }

    fn weights(&mut self, shape: &[i32]) -> i32 {
        let values: Vec<f32> = (0..shape.iter().product()).map(|_| 2.0 * self.1.f32() - 1.0).collect();
        self.0.constant("weights", shape, &values)
    }

    fn dense(&mut self, input: i32, channels: i32) -> i32 {
        let weights = self.weights(&[channels, WIDTH]);
        self.op("FULLY_CONNECTED", &[input, weights, -1], vec![(2, Field::I8(1))])
    }

    fn heads(&mut self, input: i32, rows: i32) -> i32 {
        let projected = self.dense(input, WIDTH);
        let sizes = self.0.constant("sizes", &[4], &[1, 1, rows, WIDTH]);
        self.op("RESHAPE", &[projected, sizes], vec![])
    }

    fn attend(&mut self, hidden: i32, source: i32, rows: i32, mask: Option<i32>) -> i32 {
        let queries = self.heads(hidden, LENGTH);
        let [keys, values] = [(); 2].map(|()| self.heads(source, rows));
        let scores = self.op("BATCH_MATMUL", &[queries, keys], vec![(1, Field::I8(1))]);
        let scores = mask.map_or(scores, |mask| self.op("ADD", &[scores, mask], vec![]));
        let weights = self.op("SOFTMAX", &[scores], vec![(0, Field::F32(1.0))]);
        let blend = self.op("BATCH_MATMUL", &[weights, values], vec![]);
        let sizes = self.0.constant("sizes", &[2], &[LENGTH, WIDTH]);
        let blend = self.op("RESHAPE", &[blend, sizes], vec![]);
        self.op("ADD", &[hidden, blend], vec![])
    }
}

/// It says letters, and ends its text after the token at position `last`.
fn whisper(last: i32) -> Model {
    let mut encoder = Graph::default();
    let spectrogram = encoder.input("spectrogram", F32, &[1, WIDTH, FRAMES]);
    let order = encoder.constant("order", &[3], &[0, 2, 1]);
    let encoded = encoder.output("encoded", F32, &[1, FRAMES, WIDTH]);
    encoder.op("TRANSPOSE", &[spectrogram, order], &[encoded]);

    let mut it = Builder(Graph::default(), fastrand::Rng::with_seed(4));
    let states = it.0.input("states", F32, &[1, FRAMES, WIDTH]);
    let tokens = it.0.input("tokens", I32, &[1, LENGTH]);
    let mask = it.0.input("mask", F32, &[1, 1, LENGTH, LENGTH]);
    let table = it.weights(&[VOCABULARY, WIDTH]);
    let embedded = it.op("GATHER", &[table, tokens], vec![]);
    let positions = it.weights(&[1, LENGTH, WIDTH]);
    let hidden = it.op("ADD", &[embedded, positions], vec![]);
    let hidden = it.attend(hidden, hidden, LENGTH, Some(mask));
    let hidden = it.attend(hidden, states, FRAMES, None);
    let learnt = it.dense(hidden, VOCABULARY);
    let bias = |index: i32| match index % VOCABULARY {
        256 if index / VOCABULARY == last => 2000.0,
        token if (97..123).contains(&token) => 1000.0,
        _ => 0f32,
    };
    let bias = it.0.constant("bias", &[1, LENGTH, VOCABULARY], &Vec::from_iter((0..LENGTH * VOCABULARY).map(bias)));
    let logits = it.0.output("logits", F32, &[1, LENGTH, VOCABULARY]);
    it.0.op("ADD", &[learnt, bias], &[logits]);
    let file = File::new([encoder, it.0])
        .signature("encode", 0, &[("sound", spectrogram)], &[("states", encoded)])
        .signature("decode", 1, &[("a", states), ("b", tokens), ("c", mask)], &[("logits", logits)]);
    load(file.build())
}

fn sound_input() -> Value {
    json!({"type": "audio", "sample_rate": RATE, "log_mel": {}})
}

fn transcriber(model: &Model, mut output: Value) -> serin::Result<Pipeline> {
    let mut tokenizer = language::tokenizer();
    let added = |name: &&str| json!({"id": special(name), "content": format!("<|{name}|>"), "special": true});
    tokenizer["added_tokens"] = SPECIAL.iter().map(added).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, tokenizer.to_string()).unwrap();
    output["type"] = "transcript".into();
    output["vocabulary"] = file.path().to_str().into();
    options(json!({"inputs": sound_input(), "outputs": output})).create(model)
}

fn tone(hertz: f32, seconds: f32) -> Vec<f32> {
    (0..(seconds * RATE as f32) as usize).map(|at| 0.5 * (TAU * hertz * at as f32 / RATE as f32).sin()).collect()
}

fn listen(pipeline: &mut Pipeline, samples: &[f32]) -> Answer {
    pipeline.run(Audio::from_f32(samples, RATE as u32, 1)).unwrap()
}

/// The letters that the decoder gives after these tokens, when it takes all its tokens each time.
fn plain_text(model: &Model, samples: &[f32], start: [&str; 4]) -> String {
    let states =
        floats(&listen(&mut pipeline(model, json!({"inputs": sound_input(), "outputs": []})), samples), "states");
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
            let expected = plain_text(&model, &sound, ["startoftranscript", language, task, "notimestamps"]);
            assert_eq!(labels(&listen(pipeline, &sound)), [&expected]);
            texts.insert(expected);
        }
    }
    assert!(texts.len() > 2, "{texts:?}");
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
