//! Operands that are empty, misshapen or extreme give a result or an error, and never a panic.

use serde_json::{Value, json};
use serin::{ErrorKind, TensorBuf};

use super::one_node::*;

/// Each operator with inputs that suit it: a letter for the type, and a digit for each size.
const OPERATORS: &str = "CombinedNonMaxSuppression f1214 f122 i i f f; ExtractImagePatches f1332; \
    ResizeArea f1231 i2; ResizeBicubic f1231 i2; ScaleAndTranslate f1231 i2 f2 f2; CTCGreedyDecoder f323 i2; \
    CTCBeamSearchDecoder f323 i2; RaggedBincount l2 i2 i f2; SparseBincount l22 i2 l2 i f2; \
    DenseCountSparseOutput i22 f0; RaggedCountSparseOutput l2 i2 f2; SparseCountSparseOutput l22 i2 l2 f0; \
    RaggedTensorToSparse l2 l2 f22; UnicodeDecode s2; UnicodeEncode i2 l2; Substr s2 i i; StringJoin s2 s; \
    ReduceJoin s22 i1; Roll f23 i2 i2; RFFT3D f222 i3; IRFFT2D c22 i2; FFT2D c23; Pow c2 c2; MatMul c22 c22; \
    QuantizeV2 f2 f f; Dequantize b2 f f; QuantizeAndDequantizeV2 f2 f f; FakeQuantWithMinMaxVarsPerChannel f32 f2 f2; \
    QuantizedConv2D b1221 b1111 f f f f; QuantizedAdd b2 b2 f f f f; QuantizedConcat i b2 b2 f f f f";

fn attributes(random: &mut fastrand::Rng) -> Value {
    let mut window = || json!([1, random.u8(1..4), random.u8(1..4), 1]);
    json!({
        "ksizes": window(), "strides": window(), "rates": window(), "padding": "SAME",
        "align_corners": random.bool(), "pad_per_class": random.bool(), "range_given": random.bool(),
        "beam_width": random.u8(1..4), "top_paths": 1, "T": "DT_QUINT8",
        "input_encoding": random.choice(["UTF-8", "UTF-16-BE", "UTF-32-LE"]), "output_encoding": "UTF-8",
        "unit": random.choice(["BYTE", "UTF8_CHAR"]),
    })
}

fn operand(random: &mut fastrand::Rng, spec: &str) -> TensorBuf {
    const INTS: [i32; 9] = [0, 0, 1, 1, 2, 2, 3, -1, i32::MIN];
    const FLOATS: [f32; 9] = [0.0, 0.5, 0.5, 1.0, -1.0, 1e-40, f32::MAX, f32::NEG_INFINITY, f32::NAN];
    const STRINGS: [&[u8]; 4] = [b"", b"abc", b"\xd8\x00\xf0", b"\x80\xc3\xa9"];
    let mut shape: Vec<usize> = spec[1..].bytes().map(|digit| usize::from(digit - b'0')).collect();
    match random.u8(..12) {
        0 => shape.push(random.usize(..3)),
        1 => drop(shape.pop()),
        2 | 3 => random.choice(&mut shape).into_iter().for_each(|size| *size = random.usize(..3)),
        _ => {}
    }
    fn some<T: Copy>(random: &mut fastrand::Rng, len: usize, of: &[T]) -> Vec<T> {
        (0..len).map(|_| of[random.usize(..of.len())]).collect()
    }
    let len = shape.iter().product();
    match &spec[..1] {
        "b" => tensor(&shape, &some(random, len, &[0_u8, 1, 255])),
        "c" => complex(&shape, &some(random, 2 * len, &FLOATS)),
        "f" => tensor(&shape, &some(random, len, &FLOATS)),
        "i" => tensor(&shape, &some(random, len, &INTS)),
        "l" => tensor(&shape, &some(random, len, &[0, 0, 1, 2, 2, -1, i64::MAX])),
        _ => strings(&shape, &some(random, len, &STRINGS)),
    }
}

#[test]
fn no_operands_cause_a_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    for line in OPERATORS.split("; ") {
        let (op, specs) = line.split_once(' ').unwrap();
        let mut results = 0;
        for _ in 0..150 {
            let inputs: Vec<TensorBuf> = specs.split(' ').map(|spec| operand(&mut random, spec)).collect();
            match output(op, attributes(&mut random), &inputs) {
                Ok(_) => results += 1,
                Err(error) => assert_ne!(error.kind(), ErrorKind::Internal, "{op} of {inputs:?}: {error}"),
            }
        }
        assert!(results > 0, "{op} never reached its kernel");
    }
}
