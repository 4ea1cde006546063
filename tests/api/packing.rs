//! Weights are packed rightly from a file, a part at a time, and outlive the arena that shares their pages.

use std::io::Write;

use serin::{DType, Interpreter, Model};

use crate::support::builder::{File, Graph};
use crate::support::run;

/// So long that the sum of a row's bytes needs more than 16 bits.
const DEPTH: usize = 1301;
const OUTPUT_SCALE: f32 = 128.0;

fn layer(dtype: DType, weights: &[i8], bias: &[i32]) -> Vec<u8> {
    let channels = bias.len() as i32;
    let shape = [channels, DEPTH as i32];
    let mut graph = Graph::default();
    let x = graph.input("x", dtype, &[-1, DEPTH as i32]);
    let y = graph.output("y", dtype, &[-1, channels]);
    let [weights, bias] = if dtype == DType::F32 {
        let weights = Vec::from_iter(weights.iter().map(|&weight| f32::from(weight)));
        let bias = Vec::from_iter(bias.iter().map(|&bias| bias as f32));
        [graph.constant("weights", &shape, &weights), graph.constant("bias", &[channels], &bias)]
    } else {
        let constants = [graph.constant("weights", &shape, weights), graph.constant("bias", &[channels], bias)];
        constants.iter().for_each(|&constant| graph.quantize(constant, &[1.0], &[0], 0));
        graph.quantize(x, &[1.0], &[-100], 0);
        graph.quantize(y, &[OUTPUT_SCALE], &[0], 0);
        constants
    };
    graph.op("FULLY_CONNECTED", &[x, weights, bias], &[y]);
    File::new([graph]).build()
}

#[test]
fn a_layer_in_a_part_of_a_file_gives_its_plain_sums_for_each_batch() {
    const OFFSET: usize = 4112;
    let mut random = fastrand::Rng::with_seed(1);
    for (dtype, channels, largest) in [
        (DType::F32, 17, 127),
        (DType::F32, 103, 127),
        (DType::I8, 67, 127),
        (DType::I8, 323, 127),
        (DType::I8, 323, 68),
    ] {
        let weights = Vec::from_iter((0..channels * DEPTH).map(|_| random.i8(-largest..=largest)));
        let bias = Vec::from_iter((0..channels).map(|_| random.i32(-2000..2000)));
        let bytes = layer(dtype, &weights, &bias);
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&[&[0; OFFSET], &bytes[..]].concat()).unwrap();
        let model = Model::from_file_range(&file, OFFSET as u64, bytes.len() as u64).unwrap();
        let mut interpreter = Interpreter::new(&model).unwrap();
        for rows in [5, 9] {
            let input = Vec::from_iter((0..rows * DEPTH).map(|_| f32::from(random.i8(-1..=1))));
            interpreter.resize_input(0, &[rows, DEPTH]).unwrap();
            for (index, got) in run(&mut interpreter, &input).into_iter().enumerate() {
                let (row, channel) = (index / channels, index % channels);
                let pairs = input[row * DEPTH..].iter().zip(&weights[channel * DEPTH..][..DEPTH]);
                let sum = bias[channel] as f32 + pairs.map(|(x, &weight)| x * f32::from(weight)).sum::<f32>();
                let wanted =
                    if dtype == DType::F32 { sum } else { (sum / OUTPUT_SCALE).round_ties_even() * OUTPUT_SCALE };
                assert_eq!(got, wanted, "{dtype}, channel {channel} of {channels}");
            }
        }
    }
}
