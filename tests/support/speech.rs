//! A model in Whisper's form with random weights, and its tokeniser.

use serde_json::{Value, json};
use serin::DType::{F32, I32};

use super::builder::{Field, File, Graph};
use super::language;

/// The encoder takes six seconds.
pub const FRAMES: i32 = 600;
pub const WIDTH: i32 = 8;
/// As large as the width, so that no size tells which axis runs over the tokens.
pub const LENGTH: i32 = 8;
pub const SPECIAL: [&str; 8] =
    ["endoftext", "startoftranscript", "en", "de", "translate", "transcribe", "nocaptions", "notimestamps"];
pub const VOCABULARY: i32 = 256 + SPECIAL.len() as i32;

pub fn special(name: &str) -> i32 {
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

/// It says letters, and ends its text after the token at position `last`. The encoder's first output is its states.
pub fn whisper(last: i32) -> Vec<u8> {
    let mut encoder = Graph::default();
    let spectrogram = encoder.input("spectrogram", F32, &[1, WIDTH, FRAMES]);
    let order = encoder.constant("order", &[3], &[0, 2, 1]);
    let encoded = encoder.output("encoded", F32, &[1, FRAMES, WIDTH]);
    encoder.op("TRANSPOSE", &[spectrogram, order], &[encoded]);
    let negated = encoder.output("negated", F32, &[1, FRAMES, WIDTH]);
    encoder.op("NEG", &[encoded], &[negated]);
    let unturned = encoder.output("unturned", F32, &[1, WIDTH, FRAMES]);
    encoder.op("NEG", &[spectrogram], &[unturned]);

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
    File::new([encoder, it.0])
        .signature(
            "encode",
            0,
            &[("sound", spectrogram)],
            &[("states", encoded), ("negated", negated), ("unturned", unturned)],
        )
        .signature("decode", 1, &[("a", states), ("b", tokens), ("c", mask)], &[("logits", logits)])
        .build()
}

pub fn tokenizer() -> Value {
    let mut tokenizer = language::tokenizer();
    let added = |name: &&str| json!({"id": special(name), "content": format!("<|{name}|>"), "special": true});
    tokenizer["added_tokens"] = SPECIAL.iter().map(added).collect();
    tokenizer
}
