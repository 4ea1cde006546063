use super::*;
use crate::ops::arg_extreme::ArgExtreme;
use crate::ops::cumulative::Cumulative;
use crate::ops::normalize::{L2Normalize, LocalResponseNorm};
use crate::ops::reduce::{Reduce, ReduceFunction};
use crate::ops::segment::SegmentReduce;
use crate::ops::softmax::Softmax;
use crate::ops::testing::quantized_output;
use crate::ops::top_k::TopK;

#[test]
fn reductions_fold_any_axes() {
    use ReduceFunction::*;
    let mut rng = Rng::with_seed(1);
    let shapes: [&[usize]; 6] = [&[3, 5, 7], &[2, 211, 3], &[70, 133], &[2, 1, 3, 4, 5], &[301, 17], &[1, 7, 7, 96]];
    let large: [(&[usize], u8); 4] = [(&[22001, 3], 1), (&[66000], 1), (&[2, 2100, 16], 2), (&[19, 1030], 1)];
    let small = (0..90).map(|case| (shapes[case % shapes.len()], (case * 37 / 5) as u8));
    for (shape, mask) in small.chain(large) {
        let dtype = SAMPLE_TYPES[rng.usize(..4)];
        let function = [Sum, Mean, Max, Min][rng.usize(..4)];
        let axes: Vec<i32> = (0..shape.len() as i32).filter(|axis| mask >> axis & 1 == 1).collect();
        let kept: Vec<usize> =
            (0..shape.len()).map(|axis| if mask >> axis & 1 == 1 { 1 } else { shape[axis] }).collect();
        let input = random(&mut rng, dtype, shape);
        let mut groups = vec![Vec::new(); kept.iter().product()];
        reals(&input).iter().enumerate().for_each(|(index, &x)| groups[flat(&position(index, shape), &kept)].push(x));
        let fold = |group: &Vec<f64>| match function {
            Sum => group.iter().sum(),
            Mean => group.iter().sum::<f64>() / group.len() as f64,
            Max => group.iter().copied().fold(f64::MIN, f64::max),
            _ => group.iter().copied().fold(f64::MAX, f64::min),
        };
        let declared = like(&random(&mut rng, dtype, &[]));
        let expected = groups.iter().map(fold).collect::<Vec<_>>();
        let result = check(&Reduce { function, keep_dims: true }, &[input, ints(&axes)], declared, &expected, 1e-4);
        assert_eq!(result.ty.shape[..], kept);
    }
}

#[test]
fn integers_and_empty_tensors_reduce() {
    use ReduceFunction::*;
    let reduce = |function| Reduce { function, keep_dims: false };
    let inputs = [tensor(&[2, 2, 2], &[1, -2, 3, 4, 5, -9, 7, 8]), ints(&[0, -1, 2])];
    for (function, expected) in [(Sum, [-5, 22]), (Mean, [-1, 5]), (Product, [90, 672]), (Min, [-9, 3])] {
        check(&reduce(function), &inputs, output(DType::I32), &expected.map(f64::from), 0.0);
    }
    let empty = [tensor::<f32>(&[0, 2], &[]), ints(&[0])];
    for (function, expected) in [(Sum, 0.0), (Mean, f64::NAN), (Product, 1.0), (Max, f32::MIN.into())] {
        check(&reduce(function), &empty, output(DType::F32), &[expected; 2], 0.0);
    }
    check(&reduce(Max), &[tensor::<i32>(&[0], &[]), ints(&[0])], output(DType::I32), &[i32::MIN.into()], 0.0);
}

#[test]
fn the_first_extreme_is_found_along_any_axis() {
    let mut rng = Rng::with_seed(2);
    for shape in [[37, 21, 1], [5, 1, 9], [3, 1001, 1], [2, 300, 17], [1100, 2, 1], [1, 5, 1], [2, 48, 3], [9, 49, 1]] {
        for dtype in SAMPLE_TYPES {
            let input = random(&mut rng, dtype, &shape);
            let largest = rng.bool();
            let values = reals(&input);
            let sign = if largest { -1.0 } else { 1.0 };
            let best = |index: usize| {
                let key = |&at: &usize| sign * values[flat(&[index / shape[2], at, index % shape[2]], &shape)];
                (0..shape[1]).min_by(|a, b| key(a).total_cmp(&key(b))).unwrap() as f64
            };
            let expected = (0..shape[0] * shape[2]).map(best).collect::<Vec<_>>();
            let index_type = [DType::I32, DType::I64][rng.usize(..2)];
            check(&ArgExtreme { largest }, &[input, ints(&[1])], output(index_type), &expected, 0.0);
            check(&ArgExtreme { largest }, &[tensor(&shape, &values), ints(&[-2])], output(index_type), &expected, 0.0);
        }
    }
}

#[test]
fn top_k_is_a_stable_sort_cut_short() {
    let mut rng = Rng::with_seed(3);
    for (len, k) in
        [(1, 1), (40, 0), (40, 40), (700, 3), (700, 50), (33, 1), (4, 3), (8, 8), (9, 9), (200, 16), (200, 17)]
    {
        let values: Vec<f32> = (0..2 * len).map(|_| rng.i8(-40..40).into()).collect();
        let results =
            run(&TopK, &[tensor(&[2, len], &values), ints(&[k as i32])], &[output(DType::F32), output(DType::I32)])
                .unwrap();
        for (row, values) in values.chunks(len).enumerate() {
            let mut order: Vec<i32> = (0..len as i32).collect();
            order.sort_by(|&a, &b| values[b as usize].total_cmp(&values[a as usize]));
            assert_eq!(results[1].values::<i32>()[row * k..][..k], order[..k]);
            assert!(
                order
                    .iter()
                    .zip(&results[0].values::<f32>()[row * k..][..k])
                    .all(|(&at, &value)| values[at as usize] == value)
            );
        }
    }
}

#[test]
fn running_sums_and_segments() {
    let data = tensor(&[3, 2], &[1, 2, 3, 4, 5, 6]);
    let function = ReduceFunction::Sum;
    for (axis, exclusive, reverse, expected) in [
        (0, false, false, [1, 2, 4, 6, 9, 12]),
        (0, true, true, [8, 10, 5, 6, 0, 0]),
        (1, true, false, [0, 1, 0, 3, 0, 5]),
        (1, false, true, [3, 2, 7, 4, 11, 6]),
    ] {
        let op = Cumulative { function, exclusive, reverse };
        check(&op, &[data.clone(), ints(&[axis])], like(&data), &expected.map(f64::from), 0.0);
    }
    let op = SegmentReduce { function };
    check(&op, &[data.clone(), ints(&[0, 0, 2])], like(&data), &[4.0, 6.0, 0.0, 0.0, 5.0, 6.0], 0.0);
    check(&op, &[data.clone(), ints(&[1, -1, 0]), ints(&[2])], like(&data), &[5.0, 6.0, 1.0, 2.0], 0.0);
}

#[test]
fn softmax_takes_short_and_long_rows() {
    let mut rng = Rng::with_seed(4);
    for (rows, len) in
        [(37, 1), (37, 2), (19, 7), (33, 16), (5, 21), (35, 17), (9, 100), (5, 128), (6, 335), (2, 1001), (0, 3)]
    {
        for (dtype, log) in
            [(DType::F32, false), (DType::F32, true), (DType::I8, true), (DType::U8, false), (DType::I16, false)]
        {
            let input = random(&mut rng, dtype, &[rows, len]);
            let row = |row: &[f64]| {
                let sum: f64 = row.iter().map(|x| (x * 1.25).exp()).sum();
                row.iter().map(|x| if log { x * 1.25 - sum.ln() } else { (x * 1.25).exp() / sum }).collect::<Vec<_>>()
            };
            let expected: Vec<f64> = reals(&input).chunks(len).flat_map(row).collect();
            let (declared, tolerance) = match dtype {
                DType::I8 => (quantized_output(dtype, 1.0 / 16.0, 127), 0.0),
                DType::U8 => (quantized_output(dtype, 1.0 / 256.0, 0), 0.0),
                DType::I16 => (quantized_output(dtype, 1.0 / 32768.0, 0), 2e-4),
                _ => (output(dtype), 2e-6),
            };
            check(&Softmax { beta: 1.25, log }, &[input], declared, &expected, tolerance);
        }
    }
    let masked = [tensor(&[3], &[f32::NEG_INFINITY, 1e30, 1e30])];
    check(&Softmax { beta: 1.0, log: false }, &masked, output(DType::F32), &[0.0, 0.5, 0.5], 0.0);
    let rising = [tensor(&[64], &Vec::from_iter((0..64u8).map(f32::from)))];
    check(&Softmax { beta: -0.0, log: false }, &rising, output(DType::F32), &[1.0 / 64.0; 64], 1e-7);
}

#[test]
fn norms_follow_their_definitions() {
    let inputs = [random(&mut Rng::with_seed(5), DType::F32, &[3, 70])];
    let values = reals(&inputs[0]);
    let squares = |index: usize, radius: usize| -> f64 {
        let near = (0..70).filter(|other: &usize| other.abs_diff(index % 70) <= radius);
        near.map(|other| values[index / 70 * 70 + other].powi(2)).sum()
    };
    let expected: Vec<f64> = (0..210).map(|index| values[index] / squares(index, 70).sqrt()).collect();
    check(&L2Normalize, &inputs, output(DType::F32), &expected, 1e-6);
    for (radius, bias, beta) in [(2, 1.0, 0.75), (17, 1.0, 0.5), (30, 1.0, 0.5), (100, 2.0, 0.5), (0, -20.0, 3.0)] {
        let scaled = |index: usize| values[index] / (f64::from(bias) + 0.5 * squares(index, radius)).powf(beta.into());
        let op = LocalResponseNorm { radius, bias, alpha: 0.5, beta };
        check(&op, &inputs, output(DType::F32), &(0..210).map(scaled).collect::<Vec<_>>(), 2e-6);
    }
    for len in [1, 3, 8, 21] {
        let short_rows = [random(&mut Rng::with_seed(6), DType::F32, &[200, len])];
        let row = |row: &[f64]| -> Vec<f64> {
            let squares = |at: usize| row[at.saturating_sub(2)..len.min(at + 3)].iter().map(|x| x * x).sum::<f64>();
            (0..len).map(|at| row[at] / (1.0 + 0.5 * squares(at)).powf(0.75)).collect()
        };
        let expected: Vec<f64> = reals(&short_rows[0]).chunks(len).flat_map(row).collect();
        let op = LocalResponseNorm { radius: 2, bias: 1.0, alpha: 0.5, beta: 0.75 };
        check(&op, &short_rows, output(DType::F32), &expected, 2e-6);
    }
}

#[test]
fn bad_axes_and_counts_are_refused_with_their_cause() {
    use ErrorKind::*;
    let data = ints(&[1, 2]);
    let function = ReduceFunction::Sum;
    let int = [DType::I32];
    refused(&Reduce { function, keep_dims: true }, &[data.clone(), ints(&[1])], &int, InvalidValue, "axis 1");
    refused(&ArgExtreme { largest: true }, &[ints(&[]), ints(&[0])], &int, ShapeMismatch, "is empty");
    refused(&TopK, &[data.clone(), ints(&[3])], &[DType::I32; 2], InvalidValue, "top 3");
    refused(&SegmentReduce { function }, &[data.clone(), ints(&[1, 0])], &int, InvalidValue, "sorted");
    refused(&SegmentReduce { function }, &[data, ints(&[0, 2]), ints(&[2])], &int, InvalidValue, "segment 2");
}
