use std::sync::Arc;

use half::f16;

use super::*;
use crate::kernels::Clamp;
use crate::ops::binary::{AddN, Binary, BinaryFunction};
use crate::ops::bucketize::Bucketize;
use crate::ops::cast::Cast;
use crate::ops::compare::{Compare, Comparison};
use crate::ops::lookup::Lookup;
use crate::ops::quantize::{Dequantize, Quantize};
use crate::ops::select::Select;
use crate::ops::testing::quantized_output;
use crate::ops::unary::{Unary, UnaryFunction};
use crate::tensor::{Bytes, Quantization, TensorType};

fn raw(dtype: DType, shape: &[usize], bytes: &[u8]) -> Tensor {
    Tensor::new(TensorType::new(dtype, shape), Bytes::copy_of(bytes).unwrap()).unwrap()
}

#[test]
fn vector_functions_are_within_a_few_units_in_the_last_place() {
    use UnaryFunction::*;
    let mut rng = Rng::with_seed(1);
    let mut xs = vec![0.0, -0.0, 1.0, 88.7, 88.8, -103.0, 1e-42, f32::MAX, f32::MIN, f32::NAN];
    xs.extend((0..1500).map(|_| f32::from_bits(rng.u32(..))).filter(|x| x.is_finite()));
    xs.extend((0..3000).map(|step| (step as f32 - 1500.0) * 0.009));
    xs.extend((0..500).map(|_| (rng.f32() - 0.5) * 200.0));
    if cfg!(arm32_neon) {
        // This NEON takes denormals for zero at all times, as every CPU does during an invoke.
        xs.retain(|x| !x.is_subnormal());
    }
    // The units allowed, and the magnitude below which the bound is absolute.
    let tiny = 1e-30;
    let bounds = [
        (Exp, 3.0, f32::MIN_POSITIVE),
        (Log, 2.0, tiny),
        (Sigmoid, 4.0, tiny),
        (Swish, 4.0, 1e-28),
        (Tanh, 3.0, tiny),
        (Gelu, 3.0, 0.5),
        (GeluTanh, 4.0, 0.25),
        (HardSwish, 2.0, 1.0),
        (Elu(1.0), 2.0, tiny),
        (Selu, 3.0, tiny),
        (Mish, 5.0, 1e-20),
        (Softplus, 4.0, tiny),
        (Softsign, 2.0, tiny),
        (Sin, 2.0, 0.25),
        (Cos, 2.0, 0.5),
        (Rsqrt, 2.0, tiny),
        (Ceil, 0.0, tiny),
        (Round, 0.0, tiny),
        (Sign, 0.0, tiny),
    ];
    for (function, units, floor) in bounds {
        for isa in crate::kernels::Isa::supported() {
            let mut ys = vec![0.0; xs.len()];
            function.apply(*isa, &xs, &mut ys);
            for (&x, &y) in xs.iter().zip(&ys) {
                let exact = function.evaluate(x.into()) as f32;
                let close = (y - exact).abs() <= units * f32::EPSILON * exact.abs().max(floor);
                // A product with a huge x magnifies a flushed factor.
                let flushed = y == 0.0 && exact.abs() < 1e-30;
                assert!(
                    close || flushed || y == exact || (y.is_nan() && exact.is_nan()),
                    "{function:?}({x}) is {y}, not {exact}, on {isa:?}"
                );
            }
        }
    }
}

#[test]
fn saturating_functions_take_infinities() {
    let ends = tensor(&[2], &[f32::NEG_INFINITY, f32::INFINITY]);
    for (function, expected) in [
        (UnaryFunction::Exp, [0.0, f64::INFINITY]),
        (UnaryFunction::Log, [f64::NAN, f64::INFINITY]),
        (UnaryFunction::Sigmoid, [0.0, 1.0]),
        (UnaryFunction::Tanh, [-1.0, 1.0]),
        (UnaryFunction::Gelu, [0.0, f64::INFINITY]),
        (UnaryFunction::Rsqrt, [f64::NAN, 0.0]),
    ] {
        check(&Unary(function), std::slice::from_ref(&ends), like(&ends), &expected, 0.0);
    }
}

#[test]
fn tanh_keeps_the_sign_of_zero_and_never_passes_one() {
    let xs: Vec<f32> = [0.0, -0.0].into_iter().chain((-3000..3000).map(|step| step as f32 * 0.004)).collect();
    for &isa in Isa::supported() {
        let mut ys = vec![0.0; xs.len()];
        UnaryFunction::Tanh.apply(isa, &xs, &mut ys);
        assert!(xs.iter().zip(ys).all(|(x, y)| y.abs() <= 1.0 && y.is_sign_negative() == x.is_sign_negative()));
    }
}

#[test]
fn quantised_functions_follow_their_definitions() {
    let mut rng = Rng::with_seed(2);
    for dtype in [DType::I8, DType::U8, DType::I16] {
        for function in [UnaryFunction::Gelu, UnaryFunction::Tanh, UnaryFunction::LeakyRelu(0.2), UnaryFunction::Abs] {
            let input = random(&mut rng, dtype, &[700]);
            let declared = like(&random(&mut rng, dtype, &[]));
            // Straight pieces would cut the corner where an int16 result saturates.
            let declared = if dtype == DType::I16 { like(&input) } else { declared };
            let expected: Vec<f64> = reals(&input).iter().map(|&x| function.evaluate(x)).collect();
            check(&Unary(function), &[input], declared, &expected, if dtype == DType::I16 { 4e-4 } else { 0.0 });
        }
    }
    for function in [UnaryFunction::Sigmoid, UnaryFunction::Tanh] {
        let input = quantized(random_ints::<i16>(&mut rng, &[2000]), 4e-4, 0);
        let expected: Vec<f64> = reals(&input).iter().map(|&x| function.evaluate(x)).collect();
        check(&Unary(function), &[input], quantized_output(DType::I16, 1.0 / 32768.0, 0), &expected, 8e-5);
    }
}

#[test]
fn tables_look_up_every_byte() {
    let mut rng = Rng::with_seed(3);
    let input = tensor(&[519], &(0..519).map(|index| (index * 7) as u8).collect::<Vec<_>>());
    for entries in [std::array::from_fn(|_| rng.u8(..)), std::array::from_fn(|byte| byte as u8 ^ 0x80)] {
        let expected: Vec<f64> = input.bytes.iter().map(|&byte| entries[usize::from(byte)].into()).collect();
        check(&Lookup(entries), std::slice::from_ref(&input), like(&input), &expected, 0.0);
    }
}

#[test]
fn binary_functions_broadcast_in_every_way() {
    use BinaryFunction::*;
    let mut rng = Rng::with_seed(4);
    let shapes: [&[usize]; 7] =
        [&[3, 5, 7], &[2, 400, 3], &[3, 1100], &[2, 3, 9, 80], &[4, 0, 2], &[2, 1030, 17], &[1]];
    for case in 0..200 {
        let dtype = if case % 3 == 0 { DType::F32 } else { SAMPLE_TYPES[rng.usize(..4)] };
        let [a, b] = [(); 2].map(|()| {
            let full = shapes[case % shapes.len()];
            let own: Vec<usize> = full.iter().map(|&size| if rng.u8(..3) == 0 { 1 } else { size }).collect();
            let skipped = usize::from(rng.u8(..4) == 0);
            random(&mut rng, dtype, &own[skipped..])
        });
        // Quantised `Prelu` rounds twice, and the tests of fixed point hold it to exact steps.
        let functions = if dtype == DType::F32 { 7 } else { 6 };
        let function = [Add, Sub, Mul, Max, Min, SquaredDifference, Prelu][rng.usize(..functions)];
        let clamp = if rng.bool() { Clamp::NONE } else { Clamp::RELU6 };
        let shape = a.ty.shape.broadcast(&b.ty.shape).unwrap();
        let left = reals(&a);
        let right = reals(&b);
        let result = |index| {
            let at = position(index, &shape);
            let result = function.evaluate(left[flat(&at, &a.ty.shape)], right[flat(&at, &b.ty.shape)]);
            let top = if clamp == Clamp::NONE { f64::INFINITY } else { 6.0 };
            result.clamp(clamp.min.into(), top)
        };
        let expected: Vec<f64> = (0..shape.elements()).map(result).collect();
        let declared = like(&random(&mut rng, dtype, &[]));
        assert_eq!(check(&Binary { function, clamp }, &[a, b], declared, &expected, 1e-6).ty.shape, shape);
    }
}

#[test]
fn quantised_sums_take_any_scales() {
    let mut rng = Rng::with_seed(5);
    for (a_scale, b_scale) in [(255.0, 255.0), (1e-6, 1.0), (0.004, 0.004), (1e-4, 1e-4), (1e4, 0.5)] {
        let [a, b] = [a_scale, b_scale].map(|scale| quantized(random_ints::<u8>(&mut rng, &[300]), scale, 255));
        let expected: Vec<f64> = reals(&a).iter().zip(reals(&b)).map(|(a, b)| a - b).collect();
        check(&Binary::new(BinaryFunction::Sub), &[a, b], quantized_output(DType::U8, 1.0, 3), &expected, 0.0);
    }
}

#[test]
fn integers_divide_round_and_wrap_by_their_rules() {
    use BinaryFunction::*;
    let inputs = [ints(&[7, -7, 7, i32::MIN]), ints(&[2, 2, -2, -1])];
    for (function, expected) in [
        (Div, [3, -3, -3, i32::MIN]),
        (FloorDiv, [3, -4, -4, i32::MIN]),
        (FloorMod, [1, 1, -1, 0]),
        (TruncateMod, [1, -1, 1, 0]),
        (Add, [9, -5, 5, i32::MAX]),
        (ShiftRight, [1, -2, 7, i32::MIN]),
        (ShiftLeft, [28, -28, 0, 0]),
    ] {
        check(&Binary::new(function), &inputs, output(DType::I32), &expected.map(f64::from), 0.0);
    }
    check(&Binary::new(Pow), &[ints(&[3, -2, 0]), ints(&[4, 3, 0])], output(DType::I32), &[81.0, -8.0, 1.0], 0.0);
    check(&AddN, &vec![ints(&[1, -2]); 11], output(DType::I32), &[11.0, -22.0], 0.0);
}

#[test]
fn comparisons_selections_and_buckets() {
    use Comparison::*;
    let inputs = [tensor(&[4], &[1.0, 2.0, 3.0, f32::NAN]), tensor(&[], &[2.0f32])];
    for (comparison, expected) in [
        (Equal, [0, 1, 0, 0]),
        (NotEqual, [1, 0, 1, 1]),
        (Less, [1, 0, 0, 0]),
        (LessEqual, [1, 1, 0, 0]),
        (Greater, [0, 0, 1, 0]),
        (GreaterEqual, [0, 1, 1, 0]),
    ] {
        check(&Compare(comparison), &inputs, output(DType::Bool), &expected.map(f64::from), 0.0);
    }
    let bytes = [quantized(tensor::<i8>(&[2], &[10, 10]), 0.1, 0), quantized(tensor::<i8>(&[2], &[3, 2]), 0.4, 0)];
    check(&Compare(Less), &bytes, output(DType::Bool), &[1.0, 0.0], 0.0);
    let wide = [quantized(tensor::<i16>(&[2], &[10, 10]), 0.1, 0), quantized(tensor::<i16>(&[2], &[3, 11]), 0.4, 0)];
    check(&Compare(Less), &wide, output(DType::Bool), &[0.0, 1.0], 0.0);
    let words = [Tensor::from_strings([2], &["a", "b"]).unwrap(), Tensor::from_strings([], &["b"]).unwrap()];
    check(&Compare(Equal), &words, output(DType::Bool), &[0.0, 1.0], 0.0);
    let choice = [raw(DType::Bool, &[2], &[2, 0]), tensor(&[2, 2], &[1, 2, 3, 4]), tensor(&[2, 2], &[5, 6, 7, 8])];
    check(&Select { by_rows: true }, &choice, output(DType::I32), &[1.0, 2.0, 7.0, 8.0], 0.0);
    check(&Select { by_rows: false }, &choice, output(DType::I32), &[1.0, 6.0, 3.0, 8.0], 0.0);
    check(&Bucketize { boundaries: vec![2.0, 2.5] }, &inputs[..1], output(DType::I32), &[0.0, 1.0, 2.0, 2.0], 0.0);
}

#[test]
fn casts_truncate_wrap_and_unpack() {
    let floats = [tensor(&[3], &[-1.9f32, 0.0, 300.5])];
    check(&Cast, &floats, output(DType::I32), &[-1.0, 0.0, 300.0], 0.0);
    check(&Cast, &floats, output(DType::Bool), &[1.0, 0.0, 1.0], 0.0);
    check(&Cast, &[ints(&[-1, 300])], output(DType::U8), &[255.0, 44.0], 0.0);
    check(&Cast, &[tensor(&[1], &[f16::from_f32(-2.5)])], output(DType::F64), &[-2.5], 0.0);
    check(&Cast, &[raw(DType::I4, &[3], &[0x8f, 0x07])], output(DType::F32), &[-1.0, -8.0, 7.0], 0.0);
    check(&Cast, &[raw(DType::I2, &[4], &[0b1110_0100])], output(DType::I32), &[0.0, 1.0, -2.0, -1.0], 0.0);
    assert_eq!(run(&Cast, &floats, &[output(DType::I4)]).unwrap()[0].bytes[..], [0x0f, 0x07]);
}

#[test]
fn quantisation_converts_between_all_types_and_layouts() {
    let mut rng = Rng::with_seed(6);
    for (from, to) in SAMPLE_TYPES.into_iter().flat_map(|from| SAMPLE_TYPES.map(|to| (from, to))) {
        let input = random(&mut rng, from, &[1100]);
        let declared = like(&random(&mut rng, to, &[]));
        let op: &dyn Operator = if to == DType::F32 { &Dequantize } else { &Quantize };
        check(op, std::slice::from_ref(&input), declared, &reals(&input), 1e-6);
    }
    // Enough for whole groups of the widest vectors, and for some that are left over.
    let wild = [tensor(&[91], &[f32::NAN, f32::INFINITY, -1e30, 3e9, -40000.0, 255.0, -255.0].repeat(13))];
    for (dtype, zero) in [(DType::I8, 0), (DType::I8, -128), (DType::I8, 127), (DType::U8, 0), (DType::U8, 255)] {
        let saturated = [-1e3, 1e3, -1e3, 1e3, -1e3, 255.0, -255.0].repeat(13);
        check(&Quantize, &wild, quantized_output(dtype, 1.0, zero), &saturated, 0.0);
    }
    for (axis, block_size, expected) in
        [(0, 0, [1.0, 2.0, 20.0, 30.0]), (1, 0, [1.0, 10.0, 3.0, 30.0]), (1, 2, [1.0, 2.0, 20.0, 30.0])]
    {
        let mut packed = raw(DType::I4, &[2, 2], &[0x21, 0x43]);
        packed.ty.quantization =
            Some(Arc::new(Quantization { scales: vec![1.0, 10.0], zero_points: vec![0, 1], axis, block_size }));
        let floats = check(&Dequantize, std::slice::from_ref(&packed), output(DType::F32), &expected, 0.0);
        assert_eq!(run(&Quantize, &[floats], &[like(&packed)]).unwrap()[0].bytes[..], packed.bytes[..]);
    }
}

#[test]
fn bad_operands_are_refused_with_their_cause() {
    use ErrorKind::*;
    let floats = tensor(&[2], &[1.0f32, 2.0]);
    let binary = Binary::new;
    refused(
        &binary(BinaryFunction::Div),
        &[ints(&[1, 2]), ints(&[0])],
        &[DType::I32],
        InvalidValue,
        "division by zero",
    );
    refused(&binary(BinaryFunction::Pow), &[ints(&[2]), ints(&[-1])], &[DType::I32], InvalidValue, "negative power");
    refused(
        &binary(BinaryFunction::Add),
        &[ints(&[1, 2]), ints(&[1, 2, 3])],
        &[DType::I32],
        ShapeMismatch,
        "broadcast",
    );
    refused(&binary(BinaryFunction::Add), &[ints(&[1]), floats.clone()], &[DType::I32], TypeMismatch, "one type");
    refused(&binary(BinaryFunction::Xor), &[floats.clone(), floats.clone()], &[DType::F32], Unsupported, "Xor");
    refused(&Unary(UnaryFunction::Exp), &[ints(&[1])], &[DType::I32], Unsupported, "Exp does not take int32");
    refused(&Quantize, std::slice::from_ref(&floats), &[DType::I8], InvalidModel, "no scale");
    refused(&Cast, std::slice::from_ref(&floats), &[DType::String], Unsupported, "cannot cast");
    refused(&Bucketize { boundaries: vec![2.0, 1.0] }, &[floats], &[DType::I32], InvalidModel, "not sorted");
}
