//! The complex arithmetic of `tf.signal`, with values worked out from the definitions.

use std::f32::consts::{FRAC_PI_2, LN_2};

use serde_json::json;

use super::one_node::*;

#[test]
fn functions_of_complex_numbers_follow_their_definitions() {
    let cases: [(&str, [f32; 2], &[f32]); 9] = [
        ("Angle", [0.0, -2.0], &[-FRAC_PI_2]),
        ("Conj", [3.0, 4.0], &[3.0, -4.0]),
        ("Exp", [LN_2, FRAC_PI_2], &[0.0, 2.0]),
        ("Log", [0.0, 2.0], &[LN_2, FRAC_PI_2]),
        ("Neg", [3.0, 4.0], &[-3.0, -4.0]),
        ("Reciprocal", [3.0, 4.0], &[0.12, -0.16]),
        ("Sign", [3.0, 4.0], &[0.6, 0.8]),
        ("Sqrt", [3.0, -4.0], &[2.0, -1.0]),
        ("Square", [2.0, -1.0], &[3.0, -4.0]),
    ];
    for (op, parts, expected) in cases {
        assert_close(&output(op, json!({}), &[complex(&[1], &parts)]).unwrap(), expected);
    }
    let inputs = [complex(&[2], &[0.0, 0.0, 2.0, -1.0]), complex(&[], &[2.0, 0.0])];
    assert_close(&output("Pow", json!({}), &inputs).unwrap(), &[0.0, 0.0, 3.0, -4.0]);
}

#[test]
fn an_adjoint_is_conjugated_and_a_transpose_is_not() {
    let column = complex(&[2, 1], &[1.0, 2.0, 0.0, 3.0]);
    let inputs = [column.clone(), column];
    assert_close(&output("BatchMatMulV2", json!({"adj_x": true}), &inputs).unwrap(), &[14.0, 0.0]);
    assert_close(&output("MatMul", json!({"transpose_a": true}), &inputs).unwrap(), &[-12.0, 4.0]);
}

#[test]
fn transforms_along_several_axes_find_a_wave_and_invert() {
    // One period down each of the three columns.
    let wave = [[1.0; 3], [-1.0_f32; 3]];
    let lengths = vector(&[2, 3]);
    let spectrum = output("RFFT2D", json!({}), &[tensor(&[2, 3], wave.as_flattened()), lengths.clone()]).unwrap();
    assert_close(&spectrum, &[0.0, 0.0, 0.0, 0.0, 6.0, 0.0, 0.0, 0.0]);
    assert_close(&output("IRFFT2D", json!({}), &[spectrum, lengths]).unwrap(), wave.as_flattened());

    let parts: Vec<f32> = (0..48_u8).map(|at| f32::from(at * 5 % 7)).collect();
    let spectrum = output("FFT3D", json!({}), &[complex(&[2, 3, 4], &parts)]).unwrap();
    assert_close(&output("IFFT3D", json!({}), &[spectrum]).unwrap(), &parts);
}

#[test]
fn shifts_wrap_round_and_add_up() {
    let inputs = [tensor(&[2, 3], &[1, 2, 3, 4, 5, 6]), vector(&[-1, 5, 2]), vector(&[0, 1, -1])];
    assert_eq!(values::<i32>(&output("Roll", json!({}), &inputs).unwrap()), [6, 4, 5, 3, 1, 2]);
}
