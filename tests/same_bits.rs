//! Fully quantised models give the same bits on every instruction set of every architecture.

use fastrand::Rng;
use serin::{DType, InterpreterOptions, Model, TensorView};

use crate::support::builder::{Field, Graph};

/// The FNV-1a hash of every tensor of [`Network::build`]. It changes only if the integer arithmetic is changed on purpose.
const HASHES: [(DType, u64); 3] =
    [(DType::I8, 2788033683235254084), (DType::U8, 6794565116493132613), (DType::I16, 18049752958825250943)];

const ISAS: [&str; 8] = ["scalar", "avx2", "avxvnni", "avx512bw", "avx512", "neon", "dotprod", "i8mm"];
const SHAPE: [i32; 4] = [1, 21, 19, 3];
const SCALE: f32 = 0.05;

struct Network {
    graph: Graph,
    dtype: DType,
    random: Rng,
}

impl Network {
    /// The scale and zero point of this type that stand for those of `i8`.
    fn quantization(&self, scale: f32, zero_point: i64) -> (f32, i64) {
        match self.dtype {
            DType::I8 => (scale, zero_point),
            DType::U8 => (scale, zero_point + 128),
            _ => (scale / 256.0, 0),
        }
    }

    fn add(&mut self, op: &str, inputs: &[i32], options: &[(u16, Field)], (scale, zero_point): (f32, i64)) -> i32 {
        let output = self.graph.tensor(op, self.dtype, &[]);
        self.graph.quantize(output, &[scale], &[zero_point], 0);
        self.graph.op(op, inputs, &[output]).options(options.to_vec());
        output
    }

    fn plain(&mut self, op: &str, inputs: &[i32], options: &[(u16, Field)]) -> i32 {
        self.add(op, inputs, options, self.quantization(SCALE, -5))
    }

    fn layer(&mut self, op: &str, input: i32, shape: &[i32], stride: i32) -> i32 {
        let axis = if op == "DEPTHWISE_CONV_2D" { 3 } else { 0 };
        let channels = shape[axis];
        let count = shape.iter().product::<i32>();
        let bytes: Vec<u8> = (0..count).map(|_| self.random.u32(..256) as u8).collect();
        let scale = 0.012 / ((count / channels) as f32).sqrt();
        let weights = if self.dtype == DType::U8 {
            let weights = self.graph.constant("weights", shape, &bytes);
            self.graph.quantize(weights, &[scale], &[121], 0);
            weights
        } else {
            let weights = self.graph.constant::<i8>("weights", shape, bytemuck::cast_slice(&bytes));
            let scales: Vec<f32> = (0..channels).map(|channel| scale * (1.0 + channel as f32 / 99.0)).collect();
            self.graph.quantize(weights, &scales, &vec![0; scales.len()], axis as i32);
            weights
        };
        let bias: Vec<i32> = (0..channels).map(|_| self.random.i32(-999..999)).collect();
        let bias = self.graph.constant("bias", &[channels], &bias);
        let strides = [(1, Field::I32(stride)), (2, Field::I32(stride))];
        self.plain(op, &[input, weights, bias], if op == "FULLY_CONNECTED" { &[] } else { &strides })
    }

    fn build(dtype: DType) -> Vec<u8> {
        let mut net = Self { graph: Graph::default(), dtype, random: Rng::with_seed(1) };
        let input = net.graph.input("image", dtype, &SHAPE);
        let (scale, zero_point) = net.quantization(SCALE, 3);
        net.graph.quantize(input, &[scale], &[zero_point], 0);
        let stem = net.layer("CONV_2D", input, &[22, 3, 3, 3], 2);
        let wide = net.layer("CONV_2D", stem, &[52, 1, 1, 22], 1);
        let wide = net.layer("DEPTHWISE_CONV_2D", wide, &[1, 5, 5, 52], 1);
        let narrow = net.layer("CONV_2D", wide, &[22, 1, 1, 52], 1);
        let sum = net.plain("ADD", &[stem, narrow], &[]);
        let probability = if dtype == DType::I16 { (1.0 / 32768.0, 0) } else { net.quantization(1.0 / 256.0, -128) };
        let gate = net.add("LOGISTIC", &[sum], &[], probability);
        let gated = net.plain("MUL", &[sum, gate], &[]);
        let size = net.graph.constant("size", &[2], &[17, 23]);
        let resized = net.plain("RESIZE_BILINEAR", &[gated, size], &[]);
        let pooled = net.plain("AVERAGE_POOL_2D", &[resized], &[1, 2, 3, 4].map(|field| (field, Field::I32(3))));
        let axes = net.graph.constant("axes", &[2], &[1, 2]);
        let mean = net.plain("MEAN", &[pooled, axes], &[]);
        let logits = net.layer("FULLY_CONNECTED", mean, &[37, 22], 1);
        let scores = net.add("SOFTMAX", &[logits], &[(0, Field::F32(1.0))], probability);
        [narrow, gated, resized, pooled, logits, scores].into_iter().for_each(|tensor| net.graph.add_output(tensor));
        net.graph.build()
    }
}

#[test]
fn quantized_models_give_the_same_bits_everywhere() {
    for (dtype, expected) in HASHES {
        let model = Model::from_buffer(Network::build(dtype)).unwrap();
        let mut random = Rng::with_seed(2);
        let shape = SHAPE.map(|size| size as usize);
        let len = shape.iter().product::<usize>() * if dtype == DType::I16 { 2 } else { 1 };
        let image: Vec<u8> = (0..len).map(|_| random.u32(..256) as u8).collect();
        // The names of the other architecture are refused.
        let create = |isa| InterpreterOptions::new().isa(isa).create(&model).ok();
        let interpreters: Vec<_> = ISAS.into_iter().filter_map(create).collect();
        assert!(!interpreters.is_empty());
        for mut interpreter in interpreters {
            interpreter.set_input(0, TensorView::from_bytes(dtype, &shape, &image)).unwrap();
            interpreter.invoke().unwrap();
            let bytes: Vec<u8> = (0..6).flat_map(|index| interpreter.output(index).unwrap().bytes().to_vec()).collect();
            assert!((0..=255).filter(|byte| bytes.contains(byte)).count() > 200, "the results do not fill their range");
            let hash = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
            assert_eq!(bytes.iter().fold(0xcbf2_9ce4_8422_2325, hash), expected, "{dtype} on {}", interpreter.isa());
        }
    }
}
