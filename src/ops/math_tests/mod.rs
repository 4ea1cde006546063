//! Holds the elementwise operators, reductions, pools and resizes to their definitions, on every instruction set.

mod elementwise;
mod fixed_point;
mod plain_types;
mod reductions;
mod windows;

use fastrand::Rng;

use super::quantized::Affine;
use super::testing::{output, quantized, random_floats, random_ints, run, run_with, setups, tensor};
use crate::error::ErrorKind;
use crate::graph::{Operator, Value};
use crate::kernels::Isa;
use crate::kernels::wide::Wide;
use crate::tensor::{DType, Tensor};

const SAMPLE_TYPES: [DType; 4] = [DType::F32, DType::I8, DType::U8, DType::I16];

/// Floats, or quantised integers, whose values span a few units around zero.
fn random(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Tensor {
    let scale = 0.01 + rng.f32() * 0.02;
    match dtype {
        DType::I8 => quantized(random_ints::<i8>(rng, shape), scale, rng.i32(-30..30)),
        DType::U8 => quantized(random_ints::<u8>(rng, shape), scale, rng.i32(100..160)),
        DType::I16 => quantized(random_ints::<i16>(rng, shape), scale / 256.0, 0),
        _ => tensor(shape, &random_floats(rng, shape).values::<f32>().iter().map(|x| x * 4.0).collect::<Vec<_>>()),
    }
}

fn like(tensor: &Tensor) -> Value {
    Value { quantization: tensor.ty.quantization.clone(), ..output(tensor.ty.dtype) }
}

fn ints(values: &[i32]) -> Tensor {
    tensor(&[values.len()], values)
}

/// The numbers that a tensor stands for.
fn reals(tensor: &Tensor) -> Vec<f64> {
    let dtype = tensor.ty.dtype;
    let count = tensor.ty.shape.elements();
    if dtype.is_float() {
        return f64::view(Isa::BASELINE, dtype, &tensor.bytes, &mut vec![0.0; count]).to_vec();
    }
    let (scale, zero) =
        tensor.ty.quantization.as_ref().map_or((1.0, 0), |quantization| quantization.uniform().unwrap());
    let real = |&stored: &i64| (stored - i64::from(zero)) as f64 * f64::from(scale);
    i64::view(Isa::BASELINE, dtype, &tensor.bytes, &mut vec![0; count]).iter().map(real).collect()
}

/// Runs `op` in every setup. Floats must be within a relative `tolerance`, quantised numbers within rounding, and
/// integers the same everywhere.
#[track_caller]
fn check(op: &dyn Operator, inputs: &[Tensor], declared: Value, expected: &[f64], tolerance: f64) -> Tensor {
    let affine = Affine::of_output(&declared).ok();
    let results: Vec<Tensor> = setups()
        .iter()
        .map(|setup| run_with(setup, op, inputs, 1, std::slice::from_ref(&declared)).unwrap().remove(0))
        .collect();
    let types: Vec<String> = inputs.iter().map(|input| input.ty.to_string()).collect();
    for result in &results {
        let actual = reals(result);
        assert_eq!(actual.len(), expected.len(), "{types:?}");
        for (index, (&actual, &expected)) in actual.iter().zip(expected).enumerate() {
            let (expected, rounding) = affine.map_or((expected, 0.0), |affine| {
                let [min, max] = [affine.range.0, affine.range.1].map(|stored| f64::from(affine.real(stored)));
                (expected.clamp(min, max), 0.52 * f64::from(affine.scale))
            });
            let close = (actual - expected).abs() <= rounding + tolerance * expected.abs().max(1.0);
            let same = actual == expected || (actual.is_nan() && expected.is_nan());
            assert!(close || same, "{} of {types:?}: element {index} is {actual}, not {expected}", op.name());
        }
        assert!(declared.dtype.is_float() || result.bytes[..] == results[0].bytes[..], "{types:?} differs by CPU");
    }
    let [.., alone, threaded] = &results[..] else { unreachable!() };
    assert!(alone.bytes[..] == threaded.bytes[..], "{types:?} differs by thread count");
    threaded.clone()
}

#[track_caller]
fn refused(op: &dyn Operator, inputs: &[Tensor], outputs: &[DType], kind: ErrorKind, words: &str) {
    let error = run(op, inputs, &outputs.iter().copied().map(output).collect::<Vec<_>>()).unwrap_err();
    assert!(error.kind() == kind && error.message().contains(words), "{error:?}");
}

/// The position along each axis of a flat index.
fn position(mut index: usize, shape: &[usize]) -> Vec<usize> {
    let mut position = vec![0; shape.len()];
    for (at, size) in position.iter_mut().zip(shape).rev() {
        *at = index % size;
        index /= size;
    }
    position
}

/// The flat index of a position, in a shape that may be broadcast to it.
fn flat(position: &[usize], shape: &[usize]) -> usize {
    position[position.len() - shape.len()..].iter().zip(shape).fold(0, |index, (at, size)| index * size + at % size)
}
