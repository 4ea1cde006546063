//! Holds the loops that several number types share to definitions that take one element at a time.

use half::{bf16, f16};

use super::*;
use crate::graph::Setup;
use crate::kernels::Clamp;
use crate::kernels::fixed_point::Multiplier;
use crate::kernels::packed::{pack, unpack};
use crate::kernels::reduce::{Fold, Pass};
use crate::kernels::wide::is_signed;
use crate::ops::arg_extreme::ArgExtreme;
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::bucketize::Bucketize;
use crate::ops::cast::Cast;
use crate::ops::compare::{Compare, Comparison};
use crate::ops::quantize::{Dequantize, Quantize};
use crate::ops::reduce::{Reduce, ReduceFunction};
use crate::ops::select::Select;
use crate::ops::softmax::Softmax;
use crate::ops::unary::{Unary, UnaryFunction};
use crate::tensor::DType::*;
use crate::tensor::{Bytes, Quantization, TensorType};

const INTEGERS: [DType; 8] = [I8, U8, I16, U16, I32, U32, I64, U64];
const FLOATS: [DType; 4] = [F16, BF16, F32, F64];

/// More than a block, and no whole number of vectors.
const LEN: usize = 1111;

/// A tensor of the low bytes of each value.
fn of_bits(dtype: DType, shape: &[usize], values: impl IntoIterator<Item = i128>) -> Tensor {
    let bytes: Vec<u8> =
        values.into_iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(dtype.size())).collect();
    Tensor::new(TensorType::new(dtype, shape), Bytes::copy_of(&bytes).unwrap()).unwrap()
}

fn wrapped(dtype: DType, value: i128) -> i128 {
    let spare = 128 - dtype.bits();
    if is_signed(dtype) { value << spare >> spare } else { ((value as u128) << spare >> spare) as i128 }
}

/// Values of any magnitude up to `bits` bits.
fn integers(rng: &mut Rng, dtype: DType, bits: usize, len: usize) -> Vec<i128> {
    (0..len).map(|_| wrapped(dtype, rng.i128(..) >> (128 - rng.usize(1..=bits)))).collect()
}

fn float_bits(dtype: DType, value: f64) -> i128 {
    match dtype {
        F16 => f16::from_f32(value as f32).to_bits().into(),
        BF16 => bf16::from_f32(value as f32).to_bits().into(),
        F32 => (value as f32).to_bits().into(),
        _ => value.to_bits().into(),
    }
}

fn float_value(dtype: DType, bits: i128) -> f64 {
    match dtype {
        F16 => f16::from_bits(bits as u16).to_f64(),
        BF16 => bf16::from_bits(bits as u16).to_f64(),
        F32 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits as u64),
    }
}

/// Runs `op` in every setup, and holds the low bytes of each result to `expected`.
#[track_caller]
fn check_bits(
    op: &dyn Operator,
    inputs: &[Tensor],
    declared: Value,
    expected: impl IntoIterator<Item = i128>,
    what: &str,
) {
    let expected: Vec<i128> = expected.into_iter().collect();
    let expected = of_bits(declared.dtype, &[expected.len()], expected);
    for setup in setups() {
        let result = run_with(&setup, op, inputs, 1, std::slice::from_ref(&declared)).unwrap().remove(0);
        assert!(
            result.bytes[..] == expected.bytes[..],
            "{what} from {} to {} on {:?}",
            inputs[0].ty,
            declared.dtype,
            setup.isa
        );
    }
}

#[test]
fn integer_arithmetic_wraps_in_every_type() {
    use BinaryFunction::*;
    let mut rng = Rng::with_seed(1);
    // Operands of 50 bits divide as doubles, and wider ones do not.
    for (dtype, bits) in INTEGERS.map(|dtype| (dtype, dtype.bits())).into_iter().chain([(I64, 50)]) {
        let a = integers(&mut rng, dtype, bits, LEN);
        let b: Vec<i128> =
            integers(&mut rng, dtype, bits, LEN).into_iter().map(|b| if b == 0 { 3 } else { b }).collect();
        let inputs = [of_bits(dtype, &[LEN], a.clone()), of_bits(dtype, &[LEN], b.clone())];
        let width = dtype.bits() as i128;
        let for_every_type = [Add, Sub, Mul, Max, Min, And, Or, Xor, ShiftLeft];
        let others =
            [Div, FloorDiv, FloorMod, TruncateMod, ShiftRight, SquaredDifference].into_iter().filter(|_| dtype != U64);
        for function in for_every_type.into_iter().chain(others) {
            let floor = |a: i128, b: i128| (a * b.signum()).div_euclid(b.abs());
            let result = |(&a, &b): (&i128, &i128)| match function {
                Add => a + b,
                Sub => a - b,
                Mul => a.wrapping_mul(b),
                Max => a.max(b),
                Min => a.min(b),
                And => a & b,
                Or => a | b,
                Xor => a ^ b,
                ShiftLeft if (0..width).contains(&b) => a << b,
                ShiftLeft => 0,
                ShiftRight => a >> b.clamp(0, width - 1),
                SquaredDifference => (a - b).wrapping_pow(2),
                Div => a / b,
                FloorDiv => floor(a, b),
                FloorMod => a - b * floor(a, b),
                _ => a % b,
            };
            let results = a.iter().zip(&b).map(result);
            check_bits(&Binary::new(function), &inputs, output(dtype), results.clone(), &format!("{function:?}"));
            if matches!(function, Add | Sub | Mul | Div | Max) && dtype != U64 {
                let clamped = results.map(|result| wrapped(dtype, result).clamp(-1, 6));
                let op = Binary { function, clamp: Clamp { min: -1.0, max: 6.0 } };
                check_bits(&op, &inputs, output(dtype), clamped, "a clamp");
            }
        }
    }
}

#[test]
fn long_runs_and_rows_are_broadcast_in_every_width() {
    let mut rng = Rng::with_seed(17);
    // Stretches that are longer and shorter than a block, of one value and of one row.
    for (shape, other) in [
        ([2, 2, 9001], [2, 1, 9001]),
        ([2, 2, 4500], [1, 2, 1]),
        ([3, 15, 301], [3, 1, 301]),
        ([2, 130, 70], [2, 1, 70]),
        ([5, 3, 700], [5, 3, 1]),
        ([3, 2, 1100], [1, 1, 1100]),
    ] {
        for dtype in [U8, I16, I32] {
            let [a, b] = [shape, other].map(|own| integers(&mut rng, dtype, dtype.bits(), own.iter().product()));
            let inputs = [of_bits(dtype, &shape, a.clone()), of_bits(dtype, &other, b.clone())];
            let differences = a.iter().enumerate().map(|(index, a)| a - b[flat(&position(index, &shape), &other)]);
            check_bits(&Binary::new(BinaryFunction::Sub), &inputs, output(dtype), differences, "a difference");
        }
    }
}

#[test]
fn integers_are_raised_to_one_exponent() {
    let mut rng = Rng::with_seed(20);
    for (dtype, exponent) in [U8, I16, I32, I64].into_iter().flat_map(|dtype| (0..14).map(move |power| (dtype, power)))
    {
        let bases = integers(&mut rng, dtype, dtype.bits(), LEN);
        let inputs = [of_bits(dtype, &[LEN], bases.clone()), of_bits(dtype, &[], [exponent.into()])];
        let powers = bases.iter().map(|base| base.wrapping_pow(exponent));
        check_bits(&Binary::new(BinaryFunction::Pow), &inputs, output(dtype), powers, "a power");
    }
}

#[test]
fn extremes_of_int16_with_one_scale_are_stored_values() {
    let mut rng = Rng::with_seed(18);
    let [a, b] = [(); 2].map(|()| integers(&mut rng, I16, 16, LEN));
    let inputs = [&a, &b].map(|values| quantized(of_bits(I16, &[LEN], values.clone()), 0.001, 0));
    for (function, pick) in [(BinaryFunction::Max, i128::max as fn(_, _) -> _), (BinaryFunction::Min, i128::min)] {
        let picked = a.iter().zip(&b).map(|(&a, &b)| pick(a, b));
        check_bits(&Binary::new(function), &inputs, like(&inputs[0]), picked, "an extreme");
    }
    let rows = [quantized(of_bits(I16, &[11, LEN / 11], a.clone()), 0.001, 0), ints(&[1])];
    let greatest = a.chunks(LEN / 11).map(|row| *row.iter().max().unwrap());
    let op = Reduce { function: ReduceFunction::Max, keep_dims: false };
    check_bits(&op, &rows, like(&rows[0]), greatest, "a maximum");
}

#[test]
fn integer_functions_wrap_in_every_type() {
    use UnaryFunction::{Abs, Neg, Not, Sign, Square};
    let mut rng = Rng::with_seed(2);
    for dtype in INTEGERS.into_iter().filter(|&dtype| dtype != U64) {
        let values = integers(&mut rng, dtype, dtype.bits(), LEN);
        for function in [Abs, Neg, Not, Sign, Square, UnaryFunction::Clamp(Clamp::RELU)] {
            let result = |&x: &i128| match function {
                Abs => x.abs(),
                Neg => -x,
                Not => !x,
                Sign => x.signum(),
                Square => x * x,
                _ => x.max(0),
            };
            let input = [of_bits(dtype, &[LEN], values.clone())];
            check_bits(&Unary(function), &input, output(dtype), values.iter().map(result), &format!("{function:?}"));
        }
    }
}

#[test]
fn doubles_follow_the_definitions() {
    use BinaryFunction::*;
    let mut rng = Rng::with_seed(3);
    let [a, b] =
        [(); 2].map(|()| (0..LEN).map(|at| if at % 97 == 0 { f64::NAN } else { rng.f64() - 0.5 }).collect::<Vec<_>>());
    let b: Vec<f64> = b.into_iter().rev().collect();
    let inputs = [tensor(&[LEN], &a), tensor(&[LEN], &b)];
    for function in [Add, Sub, Mul, Div, Max, Min] {
        let expected: Vec<f64> = a.iter().zip(&b).map(|(&a, &b)| function.evaluate(a, b)).collect();
        check(&Binary::new(function), &inputs, output(F64), &expected, 0.0);
    }
    for function in [UnaryFunction::Abs, UnaryFunction::Neg, UnaryFunction::Sign] {
        let expected: Vec<f64> = a.iter().map(|&a| function.evaluate(a)).collect();
        check(&Unary(function), &inputs[..1], output(F64), &expected, 0.0);
    }
}

#[test]
fn casts_between_every_two_real_types() {
    let mut rng = Rng::with_seed(4);
    let types = || INTEGERS.into_iter().chain(FLOATS).chain([Bool]);
    for from in types() {
        // The second block has floats that no 32-bit integer holds.
        let float = |at: usize, rng: &mut Rng| match at {
            1030 => f64::INFINITY,
            1031 => f64::NAN,
            1024.. => (rng.f64() - 0.5) * 2f64.powi(rng.i32(0..70)),
            _ => (rng.f64() - 0.5) * 2f64.powi(rng.i32(-20..16)) * f64::from(rng.u8(..9).min(1)),
        };
        let stored = match from.is_float() {
            true => (0..LEN).map(|at| float_bits(from, float(at, &mut rng))).collect(),
            false => integers(&mut rng, from, from.bits(), LEN),
        };
        for to in types().filter(|&to| to != from) {
            let of_float = |value: f64| match to {
                Bool => (value != 0.0).into(),
                I32 => (value as i32).into(),
                U64 => (value as u64).into(),
                _ if to.is_float() => float_bits(to, value),
                _ => (value as i64).into(),
            };
            let of_integer = |value: i128| match to {
                Bool => (value != 0).into(),
                F16 | BF16 | F32 if from != U64 => float_bits(to, (value as f32).into()),
                _ if to.is_float() => float_bits(to, value as f64),
                _ => value,
            };
            let cast = |&bits: &i128| match from {
                Bool => of_integer((bits != 0).into()),
                _ if from.is_float() => of_float(float_value(from, bits)),
                _ => of_integer(bits),
            };
            check_bits(&Cast, &[of_bits(from, &[LEN], stored.clone())], output(to), stored.iter().map(cast), "a cast");
        }
    }
}

#[test]
fn casts_to_packed_integers_truncate_and_saturate() {
    let values = [f64::NAN, f64::INFINITY, -1e20, 6.999_999_999, -7.9, -0.9, 1.5, 100.0, -8.0, 3.0].repeat(11);
    for (from, (to, min, max)) in FLOATS.into_iter().flat_map(|from| [(I4, -8, 7), (U4, 0, 15)].map(|to| (from, to))) {
        let stored: Vec<i128> = values.iter().map(|&value| float_bits(from, value)).collect();
        let expected: Vec<i8> = stored.iter().map(|&bits| (float_value(from, bits) as i8).clamp(min, max)).collect();
        for setup in setups() {
            let input = [of_bits(from, &[values.len()], stored.clone())];
            let result = run_with(&setup, &Cast, &input, 1, &[output(to)]).unwrap().remove(0);
            let mut unpacked = vec![0; values.len()];
            unpack(setup.isa, to, &result.bytes, 0, &mut unpacked);
            assert_eq!(unpacked, expected, "{from} to {to}");
        }
    }
}

#[test]
fn packed_integers_unpack_from_any_element() {
    let mut rng = Rng::with_seed(5);
    for (dtype, range) in [(I4, -8..8), (U4, 0..16), (I2, -2..2)] {
        let values: Vec<i8> = (0..LEN).map(|_| rng.i8(range.clone())).collect();
        let bits = dtype.bits();
        let mut expected = vec![0u8; (LEN * bits).div_ceil(8)];
        for (at, &value) in values.iter().enumerate() {
            expected[at * bits / 8] |= (value as u8 & ((1 << bits) - 1)) << (at * bits % 8);
        }
        for &isa in Isa::supported() {
            let mut packed = vec![0xff; expected.len()];
            pack(isa, dtype, &values, &mut packed);
            assert_eq!(packed, expected);
            for part in [0..LEN, 1..2, 1..3, 3..700, 6..9, LEN - 1..LEN, LEN..LEN] {
                let mut unpacked = vec![0; part.len()];
                unpack(isa, dtype, &packed, part.start, &mut unpacked);
                assert_eq!(unpacked, values[part]);
            }
        }
    }
}

#[test]
fn comparisons_and_selections_take_every_integer() {
    let mut rng = Rng::with_seed(6);
    for dtype in INTEGERS {
        let [a, b] = [(); 2].map(|()| integers(&mut rng, dtype, dtype.bits(), LEN));
        let inputs = [of_bits(dtype, &[LEN], a.clone()), of_bits(dtype, &[LEN], b.clone())];
        let holds: Vec<i128> = a.iter().zip(&b).map(|(a, b)| (a <= b).into()).collect();
        check_bits(&Compare(Comparison::LessEqual), &inputs, output(Bool), holds.clone(), "a comparison");
        let choice = [of_bits(Bool, &[LEN], holds), inputs[0].clone(), inputs[1].clone()];
        let least = a.iter().zip(&b).map(|(&a, &b)| a.min(b));
        check_bits(&Select { by_rows: false }, &choice, output(dtype), least, "a selection");
        let alike = [of_bits(Bool, &[], [0]), inputs[0].clone(), inputs[1].clone()];
        check_bits(&Select { by_rows: false }, &alike, output(dtype), b.clone(), "one choice for all");
        if matches!(dtype, I8 | U8) {
            let inputs = [quantized(inputs[0].clone(), 0.003, 5), quantized(inputs[1].clone(), 0.002, 9)];
            let rounded = |stored: i128, scale, zero: i32| Multiplier::new(scale).apply((stored as i32 - zero) << 8);
            let holds = a.iter().zip(&b).map(|(&a, &b)| (rounded(a, 0.003, 5) > rounded(b, 0.002, 9)).into());
            check_bits(&Compare(Comparison::Greater), &inputs, output(Bool), holds, "a rescaled comparison");
        }
    }
}

const COMPARISONS: [Comparison; 6] = {
    use Comparison::*;
    [Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual]
};

#[test]
fn every_comparison_follows_its_definition_in_every_type() {
    let mut rng = Rng::with_seed(11);
    let special = [0.0, -0.0, 1.0, -1.0, 1e-7, -1e-7, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, -f64::NAN];
    for (dtype, len) in INTEGERS.into_iter().chain(FLOATS).chain([Bool]).flat_map(|dtype| [(dtype, 3), (dtype, 333)]) {
        // Few values, so that many pairs are equal.
        let mut values = integers(&mut rng, dtype, dtype.bits(), 9);
        values.push(0);
        if dtype.is_float() {
            values.extend(special.map(|value| float_bits(dtype, value)));
        }
        let [a, b] = [(); 2].map(|()| (0..len).map(|_| values[rng.usize(..values.len())]).collect::<Vec<_>>());
        let inputs = [of_bits(dtype, &[len], a.clone()), of_bits(dtype, &[len], b.clone())];
        for comparison in COMPARISONS {
            let holds = |(&a, &b): (&i128, &i128)| match dtype {
                Bool => comparison.holds(&(a != 0), &(b != 0)),
                _ if dtype.is_float() => comparison.holds(&float_value(dtype, a), &float_value(dtype, b)),
                _ => comparison.holds(&a, &b),
            };
            let expected = a.iter().zip(&b).map(holds).map(i128::from);
            check_bits(&Compare(comparison), &inputs, output(Bool), expected, &format!("{comparison:?}"));
        }
    }
}

#[test]
fn strings_are_compared_under_any_broadcast() {
    let mut rng = Rng::with_seed(12);
    let words = ["", "a", "b", "ab", "a string that is long enough 1", "a string that is long enough 2"];
    for comparison in COMPARISONS.repeat(5) {
        let [(a, left), (b, right)] = [(); 2].map(|()| {
            let shape = [3, 4, 2, 5].map(|size| if rng.bool() { size } else { 1 });
            let strings: Vec<&str> = (0..shape.iter().product()).map(|_| words[rng.usize(..words.len())]).collect();
            (Tensor::from_strings(shape, &strings).unwrap(), strings)
        });
        let shape = a.ty.shape.broadcast(&b.ty.shape).unwrap();
        let holds = |at: Vec<usize>| comparison.holds(left[flat(&at, &a.ty.shape)], right[flat(&at, &b.ty.shape)]);
        let expected = (0..shape.elements()).map(|index| holds(position(index, &shape)).into());
        check_bits(&Compare(comparison), &[a.clone(), b.clone()], output(Bool), expected, "a comparison");
    }
}

#[test]
fn whole_rows_are_selected_from_tensors_and_single_values() {
    let mut rng = Rng::with_seed(13);
    let shape = [2, 3, 601];
    for case in 0..64 {
        let dtype = [U8, I16, I32, I64][case % 4];
        let condition: &[usize] = [&[][..], &[2, 1, 1], &[2, 3, 1], &[3, 1]][case / 4 % 4];
        let sides: [&[usize]; 2] =
            [[&shape[..], &shape], [&shape, &[]], [&[1], &shape], [&[2, 1, 601], &[3, 1]]][case / 16];
        let truths: Vec<i128> = (0..condition.iter().product()).map(|_| rng.i128(0..3)).collect();
        let values = sides.map(|side| integers(&mut rng, dtype, dtype.bits(), side.iter().product()));
        let [a, b] = [0, 1].map(|side| of_bits(dtype, sides[side], values[side].clone()));
        let chosen = |at: Vec<usize>| {
            let side = usize::from(truths[flat(&at, condition)] == 0);
            values[side][flat(&at, sides[side])]
        };
        let expected = (0..shape.iter().product()).map(|index| chosen(position(index, &shape)));
        let inputs = [of_bits(Bool, condition, truths.clone()), a, b];
        check_bits(&Select { by_rows: false }, &inputs, output(dtype), expected, "a selection");
    }
}

#[test]
fn halves_give_the_rounded_results_of_floats() {
    use {BinaryFunction as B, UnaryFunction as U};
    let mut rng = Rng::with_seed(14);
    let mut cases: Vec<(Box<dyn Operator>, Vec<_>)> = Vec::new();
    for function in [U::Clamp(Clamp::RELU6), U::Floor, U::Round, U::Rsqrt, U::Elu(0.5), U::Tanh, U::Exp, U::Log, U::Sin]
    {
        cases.push((Box::new(Unary(function)), vec![vec![LEN]]));
    }
    for function in [B::Add, B::Sub, B::Mul, B::Div, B::Min, B::SquaredDifference, B::Prelu, B::Pow] {
        for shapes in [[[5, 37], [5, 37]], [[5, 1], [5, 48]], [[2, 261], [2, 1]], [[37, 3], [1, 3]]] {
            let clamp = if rng.bool() { Clamp::NONE } else { Clamp::RELU6 };
            cases.push((Box::new(Binary { function, clamp }), shapes.map(Vec::from).into()));
        }
    }
    for (op, shapes) in cases {
        let mut draw = |shape: &Vec<usize>| -> (Tensor, Tensor) {
            let halves: Vec<f16> = (0..shape.iter().product()).map(|_| f16::from_f32(rng.f32() * 16.0 - 8.0)).collect();
            (tensor(shape, &halves), tensor(shape, &halves.iter().map(|half| half.to_f32()).collect::<Vec<_>>()))
        };
        let (halves, floats): (Vec<Tensor>, Vec<Tensor>) = shapes.iter().map(&mut draw).unzip();
        for setup in setups() {
            let exact = run_with(&setup, &*op, &floats, 2, &[output(F32)]).unwrap().remove(0);
            let result = run_with(&setup, &*op, &halves, 2, &[output(F16)]).unwrap().remove(0);
            for (&half, &exact) in result.values::<f16>().iter().zip(exact.values::<f32>()) {
                let is_same = half.to_bits() == f16::from_f32(exact).to_bits() || (half.is_nan() && exact.is_nan());
                assert!(is_same, "{} of {shapes:?} on {:?} is {half}, not {exact}", op.name(), setup.isa);
            }
        }
    }
}

#[test]
fn functions_of_every_half_are_the_rounded_results_of_floats() {
    use UnaryFunction as U;
    // A few more, so that the last are no whole group.
    let halves: Vec<f16> = (0..=u16::MAX).chain(0x3c00..0x3c05).map(f16::from_bits).collect();
    let floats: Vec<f32> = halves.iter().map(|half| half.to_f32()).collect();
    let clamps = [Clamp::RELU, Clamp::RELU6, Clamp { min: -0.3, max: 0.0 }, Clamp { min: 1.0, max: 2.0 }];
    for function in [U::Abs, U::Neg, U::Tanh, U::Elu(0.5), U::Elu(2.0)].into_iter().chain(clamps.map(U::Clamp)) {
        for setup in setups() {
            let mut exact = vec![0.0; floats.len()];
            function.apply(setup.isa, &floats, &mut exact);
            let input = [tensor(&[halves.len()], &halves)];
            let result = run_with(&setup, &Unary(function), &input, 1, &[output(F16)]).unwrap().remove(0);
            for (&half, exact) in result.values::<f16>().iter().zip(exact) {
                let is_same = half == f16::from_f32(exact) || (half.is_nan() && exact.is_nan());
                assert!(is_same, "{function:?} on {:?} is {half}, not {exact}", setup.isa);
            }
        }
    }
}

#[test]
fn rows_of_halves_give_the_rounded_softmax_of_floats() {
    let mut rng = Rng::with_seed(19);
    let op = Softmax { beta: 0.5, log: false };
    for shape in [[300, 21], [3, 2100], [0, 4], [4, 0]] {
        let halves: Vec<f16> = (0..shape[0] * shape[1]).map(|_| f16::from_f32(rng.f32() * 8.0)).collect();
        let floats: Vec<f32> = halves.iter().map(|half| half.to_f32()).collect();
        for setup in setups() {
            let exact = run_with(&setup, &op, &[tensor(&shape, &floats)], 1, &[output(F32)]).unwrap().remove(0);
            let result = run_with(&setup, &op, &[tensor(&shape, &halves)], 1, &[output(F16)]).unwrap().remove(0);
            assert!(
                exact.values().iter().map(|&exact| f16::from_f32(exact)).eq(result.values::<f16>().iter().copied())
            );
        }
    }
}

#[test]
fn complex_products_are_rounded_once() {
    let mut rng = Rng::with_seed(15);
    let [a, b] = [(); 2].map(|()| (0..LEN).map(|_| [rng.f32() - 0.5, rng.f32() - 0.5]).collect::<Vec<_>>());
    let bits = |parts: [f32; 2]| i128::from(bytemuck::cast::<_, u64>(parts));
    let inputs = [&a, &b].map(|values| of_bits(Complex64, &[LEN], values.iter().copied().map(bits)));
    let product = |(a, b): (&[f32; 2], &[f32; 2])| {
        let [[a, b], [c, d]] = [a.map(f64::from), b.map(f64::from)];
        bits([(a * c - b * d) as f32, (a * d + b * c) as f32])
    };
    let products = a.iter().zip(&b).map(product);
    check_bits(&Binary::new(BinaryFunction::Mul), &inputs, output(Complex64), products, "a product");
}

#[test]
fn columns_of_bytes_are_summed_exactly() {
    let mut rng = Rng::with_seed(16);
    for (dtype, [rows, width]) in
        [I8, U8].into_iter().flat_map(|dtype| [[3, 32], [200, 33], [65, 100]].map(|s| (dtype, s)))
    {
        let values: Vec<i128> = (0..rows * width).map(|_| wrapped(dtype, rng.i128(..))).collect();
        let input = of_bits(dtype, &[rows, width], values.clone());
        let expected: Vec<f32> =
            (0..width).map(|column| values[column..].iter().step_by(width).sum::<i128>() as f32).collect();
        for Setup { isa, pool, .. } in setups() {
            let mut sums = vec![f32::NAN; width];
            Pass { slabs: 1, length: rows * width, width }.run(isa, &pool, Fold::Sum, dtype, &input.bytes, &mut sums);
            assert_eq!(sums, expected);
        }
    }
}

#[test]
fn plain_integers_reduce_over_any_axes() {
    use ReduceFunction::*;
    let mut rng = Rng::with_seed(7);
    let shape = [3, 4, 1, 5, 67];
    for mask in 0..32 {
        let dtype = [I8, U8, I16, I32, U32, I64, Bool][mask % 7];
        let functions: &[_] = if dtype == Bool { &[Any, All] } else { &[Sum, Mean, Max, Min, Product] };
        let values =
            integers(&mut rng, dtype, if dtype == Bool { 8 } else { dtype.bits().min(40) }, shape.iter().product());
        let axes: Vec<i32> = (0..5).filter(|axis| mask >> axis & 1 == 1).collect();
        let kept: Vec<usize> = (0..5).map(|axis| if mask >> axis & 1 == 1 { 1 } else { shape[axis] }).collect();
        let mut groups = vec![Vec::new(); kept.iter().product()];
        values.iter().enumerate().for_each(|(index, &x)| groups[flat(&position(index, &shape), &kept)].push(x));
        let inputs = [of_bits(dtype, &shape, values), ints(&axes)];
        for &function in functions {
            let fold = |group: &Vec<i128>| match function {
                Sum => group.iter().sum(),
                Mean => group.iter().sum::<i128>() / group.len() as i128,
                Max => *group.iter().max().unwrap(),
                Min => *group.iter().min().unwrap(),
                Product => group.iter().copied().fold(1, i128::wrapping_mul),
                Any => group.iter().any(|&truth| truth != 0).into(),
                All => group.iter().all(|&truth| truth != 0).into(),
            };
            let op = Reduce { function, keep_dims: true };
            check_bits(&op, &inputs, output(dtype), groups.iter().map(fold), &format!("{function:?} over {axes:?}"));
        }
    }
}

#[test]
fn halves_are_reduced_searched_and_bucketed_as_floats() {
    let mut rng = Rng::with_seed(8);
    let values: Vec<f64> = (0..7 * 61).map(|_| f64::from(rng.i8(-4..4))).collect();
    for dtype in [F16, BF16] {
        let inputs = [of_bits(dtype, &[7, 61], values.iter().map(|&value| float_bits(dtype, value))), ints(&[1])];
        let sums = values.chunks(61).map(|row| float_bits(dtype, row.iter().sum()));
        check_bits(&Reduce { function: ReduceFunction::Sum, keep_dims: false }, &inputs, output(dtype), sums, "a sum");
        let first_least = values.chunks(61).map(|row| (0..61).min_by_key(|&at| row[at] as i32).unwrap() as i128);
        check_bits(&ArgExtreme { largest: false }, &inputs, output(I32), first_least, "a search");
    }
    for count in [5, 25, 31, 32, 40] {
        let boundaries: Vec<f32> = (0..count).map(|step| (step * 12 / count) as f32 * 0.5 - 3.0).collect();
        let bucket = |&value: &f64| boundaries.iter().filter(|&&boundary| f64::from(boundary) <= value).count() as i128;
        let input = [of_bits(I64, &[values.len()], values.iter().map(|&value| value as i128))];
        check_bits(
            &Bucketize { boundaries: boundaries.clone() },
            &input,
            output(I32),
            values.iter().map(bucket),
            "buckets",
        );
    }
}

#[test]
fn quantisation_along_any_axis_rounds_each_element_by_its_own_scale() {
    let mut rng = Rng::with_seed(9);
    let shape = [3, 37, 11];
    let floats = [random(&mut rng, F32, &shape)];
    for axis in 0..3 {
        let scales: Vec<f32> = (0..shape[axis]).map(|_| 0.01 + rng.f32() * 0.05).collect();
        let zero_points: Vec<i32> = (0..shape[axis]).map(|_| rng.i32(-9..9)).collect();
        let channel = |index: usize| position(index, &shape)[axis];
        let step = |(index, real): (usize, &f32)| {
            ((real / scales[channel(index)]).round() as i128 + i128::from(zero_points[channel(index)])).clamp(-128, 127)
        };
        let steps: Vec<i128> = floats[0].values::<f32>().iter().enumerate().map(step).collect();
        let mut stored = of_bits(I8, &shape, steps.clone());
        let quantization =
            Quantization { scales: scales.clone(), zero_points: zero_points.clone(), axis, block_size: 0 };
        stored.ty.quantization = Some(quantization.into());
        check_bits(&Quantize, &floats, like(&stored), steps.clone(), "quantising");
        let real = |(index, &step): (usize, &i128)| {
            float_bits(F32, f64::from(step as i32 - zero_points[channel(index)]) * f64::from(scales[channel(index)]))
        };
        check_bits(&Dequantize, &[stored], output(F32), steps.iter().enumerate().map(real), "dequantising");
    }
}

#[test]
fn logarithms_do_not_depend_on_their_neighbours() {
    let mut rng = Rng::with_seed(10);
    let mut xs: Vec<f32> = (0..2000).map(|_| f32::from_bits(rng.u32(0x2000_0000..0x7f80_0000))).collect();
    xs.extend([0.0, -0.0].into_iter().cycle().take(32));
    xs.extend((0..600).map(|_| f32::from_bits(rng.u32(..))));
    let is_same = |a: f32, b: f32| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
    for &isa in Isa::supported() {
        let mut ys = vec![0.0; xs.len()];
        UnaryFunction::Log.apply(isa, &xs, &mut ys);
        for (x, y) in xs.chunks(1).zip(ys) {
            let mut alone = [0.0];
            UnaryFunction::Log.apply(isa, x, &mut alone);
            assert!(is_same(alone[0], y), "log({x:?}) on {isa:?}");
        }
    }
}
