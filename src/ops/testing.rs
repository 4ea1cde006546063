//! Runs one operator on tensors, for the operators' tests.

use std::sync::Arc;

use crate::error::Result;
use crate::graph::{Operand, Operator, Setup, Value, evaluate};
use crate::kernels::Isa;
use crate::tensor::{DType, Element, Quantization, Tensor};
use crate::threads::Pool;

pub(crate) fn tensor<T: Element>(shape: &[usize], values: &[T]) -> Tensor {
    Tensor::from_slice(shape, values).unwrap()
}

pub(crate) fn quantized(mut tensor: Tensor, scale: f32, zero_point: i32) -> Tensor {
    tensor.ty.quantization = Some(Arc::new(Quantization::per_tensor(scale, zero_point)));
    tensor
}

/// Declares an output.
pub(crate) fn output(dtype: DType) -> Value {
    Value::new("output", dtype)
}

pub(crate) fn quantized_output(dtype: DType, scale: f32, zero_point: i32) -> Value {
    Value { quantization: Some(Arc::new(Quantization::per_tensor(scale, zero_point))), ..output(dtype) }
}

/// Uniform in [-1, 1).
pub(crate) fn random_floats(random: &mut fastrand::Rng, shape: &[usize]) -> Tensor {
    tensor(shape, &(0..shape.iter().product()).map(|_| random.f32() * 2.0 - 1.0).collect::<Vec<f32>>())
}

/// Uniform over the whole range of an integer type.
pub(crate) fn random_ints<T: Element>(random: &mut fastrand::Rng, shape: &[usize]) -> Tensor {
    let mut values = vec![T::zeroed(); shape.iter().product()];
    random.fill(bytemuck::cast_slice_mut(&mut values));
    tensor(shape, &values)
}

/// Each instruction set that the machine has, on one thread, and the best on three.
pub(crate) fn setups() -> Vec<Setup> {
    let threaded = Setup { pool: Pool::new(3), ..Setup::standalone(Isa::best()) };
    Isa::supported().iter().copied().map(Setup::standalone).chain([threaded]).collect()
}

/// Runs `op` with every input a constant.
pub(crate) fn run(op: &dyn Operator, inputs: &[Tensor], outputs: &[Value]) -> Result<Vec<Tensor>> {
    run_with(&Setup::standalone(Isa::best()), op, inputs, 0, outputs)
}

/// Runs `op` with the first `computed` inputs known only at run time, and the others constants.
pub(crate) fn run_with(
    setup: &Setup,
    op: &dyn Operator,
    inputs: &[Tensor],
    computed: usize,
    outputs: &[Value],
) -> Result<Vec<Tensor>> {
    let operands = inputs.iter().enumerate().map(|(index, Tensor { ty, bytes })| {
        Some(Operand { ty: ty.clone(), constant: (index >= computed).then_some(bytes), current: Some(bytes) })
    });
    evaluate(op, &operands.collect::<Vec<_>>(), &outputs.iter().collect::<Vec<_>>(), setup)
}

#[track_caller]
pub(crate) fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(actual.len(), expected.len());
    for (index, (&actual, &expected)) in actual.iter().zip(expected).enumerate() {
        let close = actual == expected || (actual - expected).abs() <= tolerance * expected.abs().max(1.0);
        assert!(close || (actual.is_nan() && expected.is_nan()), "element {index} is {actual}, not {expected}");
    }
}
