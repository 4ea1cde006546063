//! A language model with two layers, in the form that the converter exports, and the files that hold it.
//!
//! Its tokens are bytes. After a line break it says `Olé!` and ends its turn. After any other token its random weights
//! decide, and so everything before that token counts.

use std::io::Write;

use serde_json::{Map, Value, json};
use serin::DType::*;

use super::builder::{Field, File, Graph, serialize, text};

pub const CONTEXT: i32 = 320;
pub const PREFILL: i32 = 24;
pub const START: u32 = 256;
pub const END: u32 = 257;
pub const CACHES: [&str; 4] = ["kv_cache_k_0", "kv_cache_v_0", "kv_cache_k_1", "kv_cache_v_1"];
pub const TEMPLATE: &str = "{% for message in messages %}<|start|>{{ message.role }}\n{{ message.content }}<|end|>\
    {% endfor %}<|start|>assistant{{ '\\n' }}";

const VOCABULARY: i32 = 258;
const WIDTH: i32 = 16;

/// Builds the graph for one number of tokens. Every such graph has the same weights.
struct Decoder {
    graph: Graph,
    length: i32,
    random: fastrand::Rng,
    inputs: Vec<(&'static str, i32)>,
    outputs: Vec<(&'static str, i32)>,
}

impl Decoder {
    fn new(length: i32) -> Self {
        let random = fastrand::Rng::with_seed(1);
        let mut this = Self { graph: Graph::default(), length, random, inputs: Vec::new(), outputs: Vec::new() };
        let tokens = this.input("tokens", I32, &[1, length]);
        let positions = this.input("input_pos", I32, &[length]);
        let mask = this.input("mask", F32, &[1, length, CONTEXT]);
        let zero = this.list(&[0]);
        let one = this.list(&[1]);
        let start = this.op("SLICE", &[positions, zero, one], I32, &[1]);

        let table: Vec<f32> = (0..VOCABULARY * WIDTH).map(|_| this.random.f32() - 0.5).collect();
        let table = this.graph.constant("table", &[VOCABULARY, WIDTH], &table);
        let mut hidden = this.op("GATHER", &[table, tokens], F32, &[1, length, WIDTH]);
        for &caches in CACHES.as_chunks().0 {
            hidden = this.layer(hidden, caches, start, mask);
        }
        let learnt = this.dense(hidden, VOCABULARY);
        let scripted = this.script(tokens);
        let logits = this.op("ADD", &[learnt, scripted], F32, &[1, length, VOCABULARY]);
        this.output("logits", logits);
        this
    }

    fn layer(&mut self, hidden: i32, [key_cache, value_cache]: [&'static str; 2], start: i32, mask: i32) -> i32 {
        let length = self.length;
        let rows = [1, length, WIDTH];
        let [queries, keys, values] = [(); 3].map(|()| self.dense(hidden, WIDTH));
        let order = self.list(&[0, 2, 1]);
        let values = self.op("TRANSPOSE", &[values, order], F32, &[1, WIDTH, length]);
        let zero = self.list(&[0]);
        let keys = self.update(key_cache, &[1, CONTEXT, WIDTH], keys, [zero, start, zero]);
        let values = self.update(value_cache, &[1, WIDTH, CONTEXT], values, [zero, zero, start]);

        let square = [1, length, CONTEXT];
        let scores = self.times_transposed(queries, keys, &square);
        let masked = self.op("ADD", &[scores, mask], F32, &square);
        let weights = self.op("SOFTMAX", &[masked], F32, &square);
        self.graph.options(vec![(0, Field::F32(1.0))]);
        let blend = self.times_transposed(weights, values, &rows);
        let flat = self.reshape(blend, &[length * WIDTH]);
        let blend = self.reshape(flat, &rows);
        self.op("ADD", &[hidden, blend], F32, &rows)
    }

    /// A large logit for the token that the script has next, if there is one.
    fn script(&mut self, tokens: i32) -> i32 {
        let script: Vec<i32> = "\nOlé!".bytes().map(i32::from).chain([END as i32]).collect();
        let mut next = vec![-1; VOCABULARY as usize];
        script.windows(2).for_each(|pair| next[pair[0] as usize] = pair[1]);
        let next = self.list(&next);
        let next = self.op("GATHER", &[next, tokens], I32, &[1, self.length]);
        let depth = self.graph.constant("depth", &[], &[VOCABULARY]);
        let [on, off] = [1000f32, 0.0].map(|value| self.graph.constant("", &[], &[value]));
        let logits = self.op("ONE_HOT", &[next, depth, on, off], F32, &[1, self.length, VOCABULARY]);
        self.graph.options(vec![(0, Field::I32(-1))]);
        logits
    }

    fn dense(&mut self, input: i32, channels: i32) -> i32 {
        let values: Vec<i8> = (0..channels * WIDTH).map(|_| self.random.i8(-127..)).collect();
        let scales: Vec<f32> = (0..channels).map(|_| (1.0 + self.random.f32()) / 100.0).collect();
        let weights = self.graph.constant("weights", &[channels, WIDTH], &values);
        self.graph.quantize(weights, &scales, &vec![0; scales.len()], 0);
        let output = self.op("FULLY_CONNECTED", &[input, weights, -1], F32, &[1, self.length, channels]);
        let keep_dims = (2, Field::I8(1));
        let asymmetric_inputs = (3, Field::I8(1));
        self.graph.options(vec![keep_dims, asymmetric_inputs]);
        output
    }

    fn update(&mut self, name: &'static str, shape: &[i32], update: i32, corner: [i32; 3]) -> i32 {
        let cache = self.input(name, F32, shape);
        let corner = self.op("CONCATENATION", &corner, I32, &[3]);
        let updated = self.op("DYNAMIC_UPDATE_SLICE", &[cache, update, corner], F32, shape);
        self.output(name, updated);
        updated
    }

    fn times_transposed(&mut self, left: i32, right: i32, shape: &[i32]) -> i32 {
        let product = self.op("BATCH_MATMUL", &[left, right], F32, shape);
        self.graph.options(vec![(1, Field::I8(1))]);
        product
    }

    fn reshape(&mut self, input: i32, shape: &[i32]) -> i32 {
        let sizes = self.list(shape);
        self.op("RESHAPE", &[input, sizes], F32, shape)
    }

    fn list(&mut self, values: &[i32]) -> i32 {
        self.graph.constant("list", &[values.len() as i32], values)
    }

    fn op(&mut self, name: &str, inputs: &[i32], dtype: serin::DType, shape: &[i32]) -> i32 {
        let output = self.graph.tensor(name, dtype, shape);
        self.graph.op(name, inputs, &[output]);
        output
    }

    fn input(&mut self, name: &'static str, dtype: serin::DType, shape: &[i32]) -> i32 {
        let input = self.graph.input(name, dtype, shape);
        self.inputs.push((name, input));
        input
    }

    fn output(&mut self, name: &'static str, tensor: i32) {
        self.graph.add_output(tensor);
        self.outputs.push((name, tensor));
    }
}

/// A `.tflite` file with the signatures `decode`, `prefill_8` and `prefill_24`.
pub fn network() -> Vec<u8> {
    let decoders = [1, 8, PREFILL].map(Decoder::new);
    let mut file = File::new(decoders.each_ref().map(|decoder| decoder.graph.clone()));
    for (index, decoder) in (0..).zip(&decoders) {
        let name = if decoder.length == 1 { "decode".to_owned() } else { format!("prefill_{}", decoder.length) };
        file = file.signature(&name, index, &decoder.inputs, &decoder.outputs);
    }
    file.build()
}

/// A `tokenizer.json` whose ids are the bytes, and then the two special tokens.
pub fn tokenizer() -> Value {
    let mut stand_ins = '\u{100}'..;
    let spell = |byte: u8| {
        let is_printable = matches!(byte, b'!'..=b'~' | 0xA1..=0xAC | 0xAE..);
        let character = if is_printable { char::from(byte) } else { stand_ins.next().unwrap() };
        (character.to_string(), Value::from(byte))
    };
    let special = |id: u32, content: &str| json!({"id": id, "content": content, "special": true, "normalized": false});
    let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "use_regex": true});
    json!({
        "added_tokens": [special(START, "<|start|>"), special(END, "<|end|>")],
        "pre_tokenizer": bytes,
        "decoder": bytes,
        "model": {"type": "BPE", "vocab": (0..=u8::MAX).map(spell).collect::<Map<_, _>>(), "merges": []},
    })
}

/// A protobuf field of bytes.
pub fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    let mut field = if number < 16 { vec![number << 3 | 2] } else { vec![number << 3 | 0x82, number >> 4] };
    let mut len = bytes.len();
    while len >= 0x80 {
        field.push(len as u8 | 0x80);
        len >>= 7;
    }
    field.push(len as u8);
    [&field, bytes].concat()
}

/// The `.litertlm` file.
pub fn chat() -> Vec<u8> {
    container(&network(), &tokenizer(), TEMPLATE)
}

/// What a section of a `.litertlm` file holds.
pub const MODEL: i8 = 3;
const METADATA: i8 = 5;
const TOKENIZER_JSON: i8 = 6;
pub const EXECUTOR_METADATA: i8 = 9;

#[derive(Clone, Copy)]
pub struct Section<'a> {
    pub kind: i8,
    /// Or empty.
    pub model_type: &'a str,
    pub bytes: &'a [u8],
}

pub fn container(network: &[u8], tokenizer: &Value, template: &str) -> Vec<u8> {
    container_with(network, tokenizer, template, &[])
}

pub fn container_with(network: &[u8], tokenizer: &Value, template: &str, further: &[Section<'_>]) -> Vec<u8> {
    const STRING_ITEM: i8 = 9;
    let header_room = 256 * (1 + further.len());

    let tokenizer = tokenizer.to_string();
    let size = (tokenizer.len() as u64).to_le_bytes();
    let mut packed = flate2::write::ZlibEncoder::new(size.to_vec(), Default::default());
    packed.write_all(tokenizer.as_bytes()).unwrap();
    let stop = field(2, &field(2, b"<|end|>"));
    let metadata = [stop, field(7, template.as_bytes())].concat();

    let packed = packed.finish().unwrap();
    let usual = [(METADATA, &metadata[..]), (TOKENIZER_JSON, &packed), (MODEL, network)];
    let usual = usual.map(|(kind, bytes)| Section { kind, model_type: "", bytes });

    let mut file = vec![0; header_room];
    let mut sections = Vec::new();
    for Section { kind, model_type, bytes } in [&usual, further].concat() {
        file.resize(file.len().next_multiple_of(16), 0);
        let begin = Field::I64(file.len() as i64);
        file.extend(bytes);
        let mut section = vec![(1, begin), (2, Field::I64(file.len() as i64)), (3, Field::I8(kind))];
        if !model_type.is_empty() {
            let value = Field::Table(vec![(0, text(model_type))]);
            let item = vec![(0, text("model_type")), (1, Field::I8(STRING_ITEM)), (2, value)];
            section.push((0, Field::Tables(vec![item])));
        }
        sections.push(section);
    }
    let header = serialize(&vec![(1, Field::Table(vec![(0, Field::Tables(sections))]))]);
    let version = [1u32, 5, 0, 0].map(u32::to_le_bytes).concat();
    let header_end = (32 + header.len() as u64).to_le_bytes();
    let start = [b"LITERTLM", &version[..], &header_end, &header].concat();
    file[..header_room][..start.len()].copy_from_slice(&start);
    file
}
