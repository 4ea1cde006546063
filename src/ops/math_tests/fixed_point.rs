//! Holds the 16-bit operators to the very steps that LiteRT gives. The expected values are its outputs, at
//! inputs where all of its kernels agree and other ways of rounding give another step.

use super::*;
use crate::kernels::Clamp;
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::fully_connected::FullyConnected;
use crate::ops::matmul::MatMul;
use crate::ops::pool::{PoolFunction, Pooling};
use crate::ops::quantize::Quantize;
use crate::ops::reduce::{Reduce, ReduceFunction};
use crate::ops::rescale::ShiftedSum;
use crate::ops::resize::{Resize, ResizeMethod};
use crate::ops::testing::quantized_output;
use crate::ops::unary::{Unary, UnaryFunction};
use crate::ops::window::Stepping;

fn int16(values: &[i16], scale: f32) -> Tensor {
    quantized(tensor(&[values.len()], values), scale, 0)
}

fn int8(values: &[i8], scale: f32, zero_point: i32) -> Tensor {
    quantized(tensor(&[values.len()], values), scale, zero_point)
}

fn shaped(mut tensor: Tensor, shape: &[usize]) -> Tensor {
    tensor.ty.shape = shape.into();
    tensor
}

fn int16_output(scale: f32) -> Value {
    quantized_output(DType::I16, scale, 0)
}

#[track_caller]
fn assert_steps(op: &dyn Operator, inputs: &[Tensor], declared: Value, expected: &[i64]) {
    for setup in setups() {
        let result = run_with(&setup, op, inputs, 1, std::slice::from_ref(&declared)).unwrap().remove(0);
        assert_eq!(result.view().to_i64s().unwrap(), expected, "on {}", setup.isa.name());
    }
}

#[test]
fn requantising_rounds_twice() {
    let input = int16(&[22978, -27838, 9792, 6988], 0.001);
    assert_steps(&Quantize, &[input], int16_output(0.0023), &[9991, -12104, 4258, 3039]);
    let input = int16(&[13635, -5535, -23895], 0.001);
    assert_steps(&Quantize, &[input], quantized_output(DType::I8, 0.27, 3), &[54, -18, -86]);
    assert_steps(&Quantize, &[int8(&[114, 119, 29], 0.01, 3)], int16_output(0.023), &[49, 51, 12]);
    let input = quantized(tensor(&[3], &[21115, -28776, i32::MIN]), 0.001, 0);
    assert_steps(&Quantize, &[input], int16_output(0.0023), &[9181, -12512, -32768]);
}

#[test]
fn results_that_are_far_too_large_saturate() {
    let input = [int16(&[i16::MAX, 1, 0, -1, i16::MIN], 1e10)];
    assert_steps(&Quantize, &input, int16_output(1e-10), &[32767, 32767, 0, -32768, -32768]);
    let inputs = [int16(&[7, 0, -7, i16::MIN], 1.0), int16(&[0, 0, 0, -1], 1.0)];
    assert_steps(&Binary::new(BinaryFunction::Div), &inputs, int16_output(1.0), &[32767, -32768, -32768, 32767]);
}

#[test]
fn functions_of_one_tensor_give_the_steps_of_litert() {
    let assert = |function, from: f32, to: f32, inputs: [i16; 3], expected: [i64; 3]| {
        assert_steps(&Unary(function), &[int16(&inputs, from)], int16_output(to), &expected);
    };
    assert(UnaryFunction::Clamp(Clamp::RELU), 0.001, 0.0023, [9617, 23893, -3950], [4182, 10389, 0]);
    assert(UnaryFunction::Abs, 0.001, 0.0023, [-27631, -18617, 31490], [12014, 8095, 13692]);
    assert(UnaryFunction::LeakyRelu(0.2), 0.001, 0.0007, [-16105, -1800, -21040], [-4602, -515, -6012]);
    assert(UnaryFunction::Sqrt, 0.001, 0.0002, [18660, 29413, 9301], [21598, 27116, 15248]);
    assert(UnaryFunction::Exp, 0.0001, 0.00081, [21278, 21302, 21240], [10365, 10390, 10326]);
    assert(UnaryFunction::Log, 0.0010371, 0.00011193, [17318, 17395, 17486], [25803, 25842, 25889]);
    assert(UnaryFunction::Gelu, 0.00013, 0.00014, [12494, 12619, 27620], [10995, 11126, 25643]);
}

#[test]
fn functions_of_two_tensors_give_the_steps_of_litert() {
    use BinaryFunction::*;
    let assert = |function, scales: [f32; 3], a: [i16; 3], b: [i16; 3], expected: [i64; 3]| {
        let inputs = [int16(&a, scales[0]), int16(&b, scales[1])];
        assert_steps(&Binary::new(function), &inputs, int16_output(scales[2]), &expected);
    };
    let scales = [0.00013137, 0.00021719, 0.00031771];
    assert(Add, scales, [16609, 26197, 833], [2725, 26103, 31932], [8731, 28677, 22173]);
    assert(Sub, scales, [-19313, 3240, 13870], [24537, 24229, 5564], [-24759, -15223, 1932]);
    let scales = [0.00013, 0.00021, 0.00093];
    assert(Mul, scales, [-21679, 30835, -18487], [29703, 30951, 3198], [-18903, 28015, -1735]);
    assert(Div, scales, [19926, -17010, 31398], [689, 32677, 2446], [19251, -347, 8545]);

    let inputs = [int16(&[21156, 3998, -1815, -4770], 0.001), int8(&[59, 125, -54, 119], 0.007, 0)];
    assert_steps(&Binary::new(Prelu), &inputs, int16_output(0.0023), &[9199, 1739, 298, -1728]);
    let inputs = [int8(&[112, 36, -21, -40], 0.01, 3), int8(&[-49, 62, 90, -33], 0.007, 0)];
    assert_steps(&Binary::new(Prelu), &inputs, quantized_output(DType::I8, 0.023, -2), &[46, 13, -9, 2]);
}

#[test]
fn scales_near_powers_of_two_are_aligned_by_shifts() {
    let inputs = [int16(&[55, -5, 32720], 1.0 / 32767.0), int16(&[28493, -21710, 4723], 1.0 / 16384.0)];
    let new = |scale| {
        ShiftedSum::new(BinaryFunction::Add, Clamp::NONE, [&like(&inputs[0]), &like(&inputs[1])], &int16_output(scale))
    };
    assert_steps(&new(1.0 / 16384.0).unwrap(), &inputs, int16_output(1.0 / 16384.0), &[28521, -21713, 21083]);
    assert!([1.0 / 16000.0, 1.0 / 8192.0, 1.0 / 32768.0].into_iter().all(|scale| new(scale).is_none()));
}

#[test]
fn means_and_blends_give_the_steps_of_litert() {
    let rows = shaped(int16(&[-13256, -634, -11390, 375, 27537, 2743], 0.0010371), &[2, 3]);
    let mean = Reduce { function: ReduceFunction::Mean, keep_dims: false };
    assert_steps(&mean, &[rows, ints(&[1])], int16_output(0.00071193), &[-12275, 14885]);

    let images = shaped(int16(&[14396, -12687, 13644, -26885], 0.001), &[2, 1, 2, 1]);
    let resize = Resize { method: ResizeMethod::Bilinear, align_corners: false, half_pixel_centers: false };
    let expected = [14396, 855, -12687, -12687, 13644, -6621, -26885, -26885];
    assert_steps(&resize, &[images, ints(&[1, 4])], int16_output(0.001), &expected);
}

#[test]
fn the_mean_of_a_large_window_is_exact() {
    const TAPS: usize = 196;
    // The means lie just below a tie, and on one.
    let window = |raised: usize| (0..TAPS).map(move |tap| 30000 + i16::from(tap < raised));
    let values: Vec<i16> = window(TAPS / 2 - 1).chain(window(TAPS / 2).map(|value| -value)).collect();
    let stepping = vec![Stepping::UNIT];
    let pool = Pooling { function: PoolFunction::Average, window: vec![TAPS], stepping, clamp: Clamp::NONE };
    assert_steps(&pool, &[shaped(int16(&values, 1.0), &[2, TAPS, 1])], int16_output(1.0), &[30000, -30001]);
}

#[test]
fn each_kind_of_product_rounds_in_its_own_way() {
    let rows = |values: &[i16]| shaped(int16(values, 0.00013), &[3, 2]);
    let weights = shaped(int8(&[101, -77], 0.007, 0), &[1, 2]);
    let layer = FullyConnected::new(Clamp::NONE);
    let inputs = [rows(&[4952, 28281, -21244, 28557, 5773, -31269]), weights.clone(), tensor(&[1], &[12345i64])];
    assert_steps(&layer, &inputs, int16_output(0.00021), &[-7216, -18773, 13014]);
    let inputs = [rows(&[-16544, -8289, -15981, -14069, 7953, 22270]), weights, tensor(&[1], &[12345i32])];
    assert_steps(&layer, &inputs, int16_output(0.00021), &[-4421, -2246, -3896]);
    let inputs =
        [rows(&[29732, 13107, 31292, -10293, -21909, 29779]), shaped(int16(&[32767, -20111], 0.00003), &[2, 1])];
    assert_steps(&MatMul::new(false, false), &inputs, int16_output(0.00021), &[13198, 22887, -24455]);
}

#[test]
fn products_of_two_int16_matrices_are_summed_exactly() {
    const SHIFT: u32 = 19;
    let mut rng = Rng::with_seed(1);
    for [rows, depth, columns] in [[1, 1, 1], [7, 300, 9], [30, 33, 70]] {
        let inputs = [[2, rows, depth], [2, depth, columns]]
            .map(|shape| quantized(random_ints::<i16>(&mut rng, &shape), 1.0, 0));
        let [left, right] = inputs.each_ref().map(|input| input.view().to_i64s().unwrap());
        let element = |(matrix, row, column): (usize, usize, usize)| {
            let term =
                |k: usize| left[(matrix * rows + row) * depth + k] * right[(matrix * depth + k) * columns + column];
            (((0..depth).map(term).sum::<i64>() + (1 << (SHIFT - 1))) >> SHIFT).clamp(-32768, 32767)
        };
        let expected: Vec<i64> = ndarray::indices((2, rows, columns)).into_iter().map(element).collect();
        assert_steps(&MatMul::new(false, false), &inputs, int16_output((1 << SHIFT) as f32), &expected);
    }
}
