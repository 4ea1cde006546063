//! Each layout of a language model's inputs, on a network whose next letter is a checksum of all that it is given.
#![cfg(feature = "language")]

use serin::DType::{self, Bool, F32, I32};
use serin::ErrorKind::{InvalidModel, Unsupported};
use serin::language::{ConversationOptions, LanguageModel};

use crate::support::builder::{Field, File, Graph};
use crate::support::fails;
use crate::support::language::{self, Section, field};

const VOCABULARY: i32 = 258;
const WINDOW: i32 = 9;
const FREE: i32 = -1;

/// It leaves out the replies, so that each turn takes positions back.
const TEMPLATE: &str = "{% for m in messages if m.role == 'user' %}{{ m.content }}{% endfor %}";

#[derive(Clone, Copy, Default)]
enum Local {
    #[default]
    Absent,
    Linear,
    /// With this many slots.
    Ring(i32),
}

#[derive(Clone, Copy, Default)]
struct Layout {
    context: i32,
    prefill: i32,
    local: Local,
    has_embedders: bool,
    /// With masks of `bool`, as the converter has it.
    has_range: bool,
    /// A state that is no cache, although it is as long as the context.
    has_total: bool,
}

fn plain() -> Layout {
    Layout { context: 96, prefill: 8, ..Layout::default() }
}

impl Layout {
    /// What the network gives after `text`.
    fn next_letter(&self, text: &[u32]) -> u32 {
        let factor = if self.has_embedders { 5 } else { 1 };
        let values: Vec<u32> = text.iter().map(|token| factor * token + 1).collect();
        let total: u32 = values.iter().sum();
        let window_sum = |end: usize| values[..end].iter().rev().take(WINDOW as usize).sum::<u32>();
        let local = match self.local {
            Local::Absent => 0,
            Local::Linear => window_sum(values.len()),
            Local::Ring(_) => (1..=values.len()).map(window_sum).sum(),
        };
        let state = if self.has_total { total } else { 0 };
        let range = if self.has_range { 3 * text.len() as u32 - 1 } else { 0 };
        u32::from(b'a') + (total + local + state + range) % 23
    }

    fn network(self) -> Vec<u8> {
        let steps = [1, self.prefill].map(|length| Step::new(self, length));
        File::new(steps.each_ref().map(|step| step.graph.clone()))
            .signature("decode", 0, &steps[0].inputs, &steps[0].outputs)
            .signature("prefill", 1, &steps[1].inputs, &steps[1].outputs)
            .build()
    }

    fn open(self) -> serin::Result<LanguageModel> {
        let embedders = [embedder(2.0, &[1, 1, 1]), embedder(3.0, &[1, 1, 1, 1])];
        let window = mask_settings(&[3 << 3, WINDOW as u8]);
        let sections = [
            Section { kind: language::MODEL, model_type: "tf_lite_embedder", bytes: &embedders[0] },
            Section { kind: language::MODEL, model_type: "tf_lite_per_layer_embedder", bytes: &embedders[1] },
            Section { kind: language::EXECUTOR_METADATA, model_type: "", bytes: &window },
        ];
        open(&self.network(), &sections)
    }

    #[track_caller]
    fn check(self) {
        let mut chat = ConversationOptions::new().max_tokens(12).create(&self.open().unwrap()).unwrap();
        for message in ["Hi", " there, and then a text that is longer than the window", "!", "and more"] {
            chat.send(message).unwrap().for_each(|text| drop(text.unwrap()));
            let mut expected = chat.prompt_tokens().to_vec();
            (0..12).for_each(|_| expected.push(self.next_letter(&expected)));
            assert_eq!(chat.reply_tokens(), &expected[chat.prompt_tokens().len()..], "after {message:?}");
        }
    }
}

fn mask_settings(settings: &[u8]) -> Vec<u8> {
    field(1, &field(3, settings))
}

fn open(network: &[u8], sections: &[Section<'_>]) -> serin::Result<LanguageModel> {
    let saved = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&saved, language::container_with(network, &language::tokenizer(), TEMPLATE, sections)).unwrap();
    LanguageModel::from_file(&saved)
}

/// Multiplies a token by `factor`.
fn embedder(factor: f32, shape: &[i32]) -> Vec<u8> {
    let mut graph = Graph::default();
    let token = graph.input("token_ids", I32, &[1, 1]);
    let rows: Vec<f32> = (0..VOCABULARY).map(|token| factor * token as f32).collect();
    let table = graph.constant("table", &[&[VOCABULARY], &shape[2..]].concat(), &rows);
    let embedding = graph.output("embeddings", F32, shape);
    graph.op("GATHER", &[table, token], &[embedding]);
    graph.build()
}

/// The graph of one signature.
#[derive(Default)]
struct Step {
    graph: Graph,
    inputs: Vec<(&'static str, i32)>,
    outputs: Vec<(&'static str, i32)>,
    layout: Layout,
    length: i32,
}

impl Step {
    fn new(layout: Layout, length: i32) -> Self {
        let mut this = Self { layout, length, ..Self::default() };
        let values = this.values();
        let positions = this.input("input_pos", I32, &[length]);
        let range = layout.has_range.then(|| this.input("param_tensor", I32, &[1, 1, 1, 7]));
        let start = this.element(range.unwrap_or(positions), I32, 0);

        let cache = this.linear_cache("kv_cache_k_0", values, start);
        let mut parts = vec![this.attend("mask", cache, layout.context)];
        match layout.local {
            Local::Absent => {}
            Local::Linear => {
                let cache = this.linear_cache("kv_cache_k_1", values, start);
                parts.push(this.attend("local_mask", cache, layout.context));
            }
            Local::Ring(slots) => parts.push(this.ring(slots, values, positions)),
        }
        if layout.has_total {
            let before = this.input("kv_cache_c_2", F32, &[layout.context]);
            let added = this.sum(values, F32);
            let after = this.op("ADD", &[before, added], F32);
            this.output("kv_cache_c_2", after);
            parts.push(this.element(after, F32, 0));
        }
        if let Some(range) = range {
            let sum = this.sum(range, I32);
            parts.push(this.op("CAST", &[sum], F32));
        }
        if length == 1 {
            this.logits(parts);
        }
        this
    }

    /// One for each token, and not zero, so that padding shows.
    fn values(&mut self) -> i32 {
        let length = self.length;
        let values = if self.layout.has_embedders {
            let inputs = [("embeddings", &[1, length, 1][..]), ("per_layer_embeddings", &[1, length, 1, 1])];
            let inputs = inputs.map(|(name, shape)| {
                let input = self.input(name, F32, shape);
                self.flat(input, F32)
            });
            self.op("ADD", &inputs, F32)
        } else {
            let tokens = self.input("tokens", I32, &[1, length]);
            let tokens = self.flat(tokens, I32);
            self.op("CAST", &[tokens], F32)
        };
        let one = self.graph.constant("one", &[], &[1f32]);
        self.op("ADD", &[values, one], F32)
    }

    fn linear_cache(&mut self, name: &'static str, values: i32, start: i32) -> i32 {
        let before = self.input(name, F32, &[self.layout.context]);
        let after = self.op("DYNAMIC_UPDATE_SLICE", &[before, values, start], F32);
        self.output(name, after);
        after
    }

    /// A prefill attends before it writes, and `decode` after. What a prefill sees goes into a state, so that it counts.
    fn ring(&mut self, slots: i32, values: i32, positions: i32) -> i32 {
        let before = self.input("kv_cache_k_1", F32, &[slots]);
        let slot_count = self.ints(&[slots]);
        let mut after = before;
        for row in 0..self.length {
            let position = self.element(positions, I32, row);
            let slot = self.op("FLOOR_MOD", &[position, slot_count], I32);
            let value = self.element(values, F32, row);
            after = self.op("DYNAMIC_UPDATE_SLICE", &[after, value, slot], F32);
        }
        self.output("kv_cache_k_1", after);
        let seen = if self.length == 1 {
            self.attend("local_mask", after, slots)
        } else {
            let joined = self.op("CONCATENATION", &[before, values], F32);
            self.attend("local_mask", joined, slots + self.length)
        };
        let seen_before = self.input("seen", F32, &[1]);
        let added = self.sum(seen, F32);
        let seen_so_far = self.op("ADD", &[seen_before, added], F32);
        self.output("seen", seen_so_far);
        seen_so_far
    }

    /// For each token, the sum of the values that a mask shows it.
    fn attend(&mut self, name: &'static str, values: i32, columns: i32) -> i32 {
        let mut mask = self.input(name, if self.layout.has_range { Bool } else { F32 }, &[1, 1, self.length, columns]);
        if !self.layout.has_range {
            let zero = self.graph.constant("zero", &[], &[0f32]);
            mask = self.op("EQUAL", &[mask, zero], Bool);
        }
        let shown = self.op("CAST", &[mask], F32);
        let products = self.op("MUL", &[shown, values], F32);
        let axes = self.ints(&[0, 1, 3]);
        self.op("SUM", &[products, axes], F32)
    }

    fn logits(&mut self, parts: Vec<i32>) {
        let sum = parts.into_iter().reduce(|sum, part| self.op("ADD", &[sum, part], F32)).unwrap();
        let sum = self.op("CAST", &[sum], I32);
        let [letters, first, depth] = [23, b'a'.into(), VOCABULARY].map(|n| self.graph.constant("", &[], &[n]));
        let remainder = self.op("FLOOR_MOD", &[sum, letters], I32);
        let letter = self.op("ADD", &[remainder, first], I32);
        let [on, off] = [1f32, 0.0].map(|value| self.graph.constant("", &[], &[value]));
        let logits = self.graph.tensor("logits", F32, &[1, VOCABULARY]);
        self.graph.op("ONE_HOT", &[letter, depth, on, off], &[logits]).options(vec![(0, Field::I32(-1))]);
        self.output("logits", logits);
    }

    fn sum(&mut self, tensor: i32, dtype: DType) -> i32 {
        let inputs = [self.flat(tensor, dtype), self.ints(&[0])];
        self.op("SUM", &inputs, dtype)
    }

    fn element(&mut self, tensor: i32, dtype: DType, index: i32) -> i32 {
        let inputs = [self.flat(tensor, dtype), self.ints(&[index]), self.ints(&[1])];
        self.op("SLICE", &inputs, dtype)
    }

    fn flat(&mut self, tensor: i32, dtype: DType) -> i32 {
        let sizes = self.ints(&[-1]);
        self.op("RESHAPE", &[tensor, sizes], dtype)
    }

    fn ints(&mut self, values: &[i32]) -> i32 {
        self.graph.constant("ints", &[values.len() as i32], values)
    }

    fn op(&mut self, name: &str, inputs: &[i32], dtype: DType) -> i32 {
        let output = self.graph.tensor(name, dtype, &[FREE]);
        self.graph.op(name, inputs, &[output]);
        output
    }

    fn input(&mut self, name: &'static str, dtype: DType, shape: &[i32]) -> i32 {
        let input = self.graph.input(name, dtype, shape);
        self.inputs.push((name, input));
        input
    }

    fn output(&mut self, name: &'static str, tensor: i32) {
        self.graph.add_output(tensor);
        self.outputs.push((name, tensor));
    }
}

#[test]
fn embedders_give_both_kinds_of_embedding() {
    let layout = Layout { has_embedders: true, ..plain() };
    layout.check();
    let without = ConversationOptions::new().create(&open(&layout.network(), &[]).unwrap());
    fails(without.unwrap().send("Hi").unwrap().next().unwrap(), InvalidModel, &["no model", "'embeddings'"]);
}

#[test]
fn a_local_mask_shows_the_window() {
    let layout = Layout { local: Local::Linear, ..plain() };
    layout.check();
    fails(open(&layout.network(), &[]), Unsupported, &["how wide"]);
}

#[test]
fn a_ring_buffer_shows_the_window() {
    for (slots, prefill) in [(WINDOW, 8), (12, 8), (96, 8), (12, 16)] {
        Layout { local: Local::Ring(slots), prefill, ..plain() }.check();
    }
    fails(Layout { local: Local::Ring(WINDOW - 1), ..plain() }.open(), Unsupported, &["8 slots", "window of 9"]);
}

#[test]
fn param_tensor_has_the_range_that_a_call_fills() {
    Layout { has_range: true, ..plain() }.check();
    Layout { has_range: true, local: Local::Ring(12), has_embedders: true, ..plain() }.check();
}

#[test]
fn sizes_may_be_placeholders_or_open() {
    for (context, prefill, length) in [(101, 11, 101), (FREE, 8, 4096), (FREE, FREE, 4096)] {
        let layout = Layout { context, prefill, local: Local::Linear, ..plain() };
        layout.check();
        assert_eq!(layout.open().unwrap().context_length(), length);
    }
}

#[test]
fn a_recurrent_state_as_long_as_the_context_is_not_taken_for_a_cache() {
    Layout { has_total: true, ..plain() }.check();
}

#[test]
fn attention_in_both_directions_is_refused() {
    let settings = mask_settings(&[1 << 3, 2]);
    let section = Section { kind: language::EXECUTOR_METADATA, model_type: "", bytes: &settings };
    fails(open(&plain().network(), &[section]), Unsupported, &["bidirectional"]);
}
