//! Quantised and half-precision graphs, with values worked out from the definitions.

use half::f16;
use serde_json::json;
use serin::ErrorKind::{InvalidValue, ShapeMismatch};
use serin::TensorBuf;

use super::one_node::*;
use crate::support::fails;

fn with_range(values: TensorBuf, min: f32, max: f32) -> [TensorBuf; 3] {
    [values, scalar(min), scalar(max)]
}

#[test]
fn each_mode_spreads_the_integers_in_its_own_way() {
    let bytes = with_range(vector(&[0_u8, 255]), -10.25, 244.75);
    let dequantize = |mode: &str, inputs| output("Dequantize", json!({"mode": mode}), inputs).unwrap();
    assert_close(&dequantize("MIN_COMBINED", &bytes), &[-10.25, 244.75]);
    assert_close(&dequantize("MIN_FIRST", &bytes), &[-10.0, 245.0]);
    assert_close(&dequantize("SCALED", &bytes), &[0.0, 244.75]);
}

#[test]
fn quantising_rounds_ties_as_asked_and_saturates() {
    let quantize = |ties: &str, min, max| {
        let options = json!({"T": "DT_QINT8", "mode": "SCALED", "round_mode": ties});
        output("QuantizeV2", options, &with_range(vector(&[-2.5, 0.5, 1.5, 900.0_f32]), min, max))
    };
    assert_eq!(values::<i8>(&quantize("HALF_TO_EVEN", -128.0, 127.0).unwrap()), [-2, 0, 2, 127]);
    assert_eq!(values::<i8>(&quantize("HALF_AWAY_FROM_ZERO", -128.0, 127.0).unwrap()), [-3, 1, 2, 127]);
    fails(quantize("HALF_TO_EVEN", 1.0, -1.0), InvalidValue, &["is empty"]);
}

#[test]
fn each_channel_is_rounded_within_its_own_range() {
    // Enough rows for threads to share.
    const ROWS: usize = 30_001;
    let round = |min: &[f32], max: &[f32]| {
        let inputs = [tensor(&[ROWS, 3], &[1.4_f32; 3 * ROWS]), vector(min), vector(max)];
        output("FakeQuantWithMinMaxVarsPerChannel", json!({"num_bits": 2}), &inputs)
    };
    assert_close(&round(&[-1.2, -4.0, 0.0], &[1.8, 2.0, 0.0]).unwrap(), &[1.0, 2.0, 0.0].repeat(ROWS));
    fails(round(&[0.0; 2], &[1.0; 2]), ShapeMismatch, &["wants 3"]);
}

#[test]
fn a_product_of_bytes_is_exact_and_can_be_narrowed() {
    let [a, min_a, max_a] = with_range(tensor(&[1, 2], &[13_u8, 8]), -10.0, 245.0);
    let [b, min_b, max_b] = with_range(tensor(&[2, 1], &[20_u8, 5]), 0.0, 127.5);
    let [sums, min, max] = outputs("QuantizedMatMul", json!({}), &[a, b, min_a, max_a, min_b, max_b]).unwrap();
    assert_eq!(values::<i32>(&sums), [3 * 20 - 2 * 5]);
    let inputs = [sums, min, max, scalar(0.0_f32), scalar(51.0_f32)];
    assert_eq!(values::<u8>(&output("Requantize", json!({"out_type": "DT_QUINT8"}), &inputs).unwrap()), [125]);
}

#[test]
fn layers_take_halves_and_sum_them_in_float32() {
    // A sum in halves would stay at 2048.
    let image = tensor(&[1, 1, 1, 3], &[2048.0, 1.0, 1.0].map(f16::from_f32));
    let kernel = tensor(&[1, 1, 3, 1], &[f16::ONE; 3]);
    let transposed = [vector(&[1, 1, 1, 1]), tensor(&[1, 1, 1, 3], &[f16::ONE; 3]), image.clone()];
    for (op, inputs) in [("Conv2D", &[image, kernel][..]), ("Conv2DBackpropInput", &transposed)] {
        let sum = output(op, json!({"strides": [1, 1, 1, 1], "padding": "SAME"}), inputs).unwrap();
        assert_eq!(values::<f16>(&sum), [f16::from_f32(2050.0)]);
    }
}
