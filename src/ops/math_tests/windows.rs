use super::*;
use crate::kernels::Clamp;
use crate::ops::pool::{PoolFunction, Pooling};
use crate::ops::resize::{Resize, ResizeMethod};
use crate::ops::window::{Padding, Stepping};

fn pooled(op: &Pooling, input: &Tensor) -> Vec<f64> {
    let shape = &input.ty.shape;
    let values = reals(input);
    let axes = op.window.len();
    let slides: Vec<_> =
        (0..axes).map(|axis| op.stepping[axis].slide(shape[axis + 1], op.window[axis]).unwrap()).collect();
    let mut sizes = shape.to_vec();
    (0..axes).for_each(|axis| sizes[axis + 1] = slides[axis].output);
    let result = |index| {
        let tap = |tap| {
            let mut at = position(index, &sizes);
            for (axis, offset) in position(tap, &op.window).into_iter().enumerate() {
                at[axis + 1] = slides[axis].source(at[axis + 1], offset)?;
            }
            Some(values[flat(&at, shape)])
        };
        let taps: Vec<f64> = (0..op.window.iter().product()).filter_map(tap).collect();
        let mean = |power| taps.iter().map(|x| x.powi(power)).sum::<f64>() / taps.len() as f64;
        let result = match op.function {
            PoolFunction::Average => mean(1),
            PoolFunction::L2 => mean(2).sqrt(),
            PoolFunction::Max => taps.iter().copied().fold(f64::MIN, f64::max),
        };
        result.clamp(op.clamp.min.into(), op.clamp.max.into())
    };
    (0..sizes.iter().product()).map(result).collect()
}

#[test]
fn pools_take_any_window() {
    let mut rng = Rng::with_seed(1);
    for case in 0..150 {
        let dtype = SAMPLE_TYPES[rng.usize(..4)];
        let axes = [2, 2, 2, 1, 3][case % 5];
        let sizes: Vec<usize> = (0..axes).map(|_| rng.usize(1..[20, 8, 5][axes - 1])).collect();
        let window = match rng.u8(..4) {
            0 => sizes.clone(),
            1 => (0..axes).map(|_| rng.usize(1..5)).collect(),
            size => vec![size.into(); axes],
        };
        let padding = if rng.bool() && window != sizes { Padding::Same } else { Padding::VALID };
        let stepping = (0..axes).map(|_| Stepping { stride: rng.usize(1..4), dilation: 1, padding }).collect();
        let function = [PoolFunction::Average, PoolFunction::Max, PoolFunction::L2]
            [rng.usize(..2 + usize::from(dtype == DType::F32))];
        let op = Pooling { function, window, stepping, clamp: if rng.bool() { Clamp::NONE } else { Clamp::RELU } };
        let shape = [&[rng.usize(1..3)], &sizes[..], &[[1, 3, 16, 28, 70][rng.usize(..5)]]].concat();
        let input = random(&mut rng, dtype, &shape);
        check(&op, std::slice::from_ref(&input), like(&input), &pooled(&op, &input), 1e-6);
    }
}

#[test]
fn integer_means_round_half_away_from_zero() {
    let input = quantized(tensor::<i8>(&[1, 4, 1], &[2, 3, -2, -3]), 1.0, 0);
    let stepping = vec![Stepping { stride: 2, ..Stepping::UNIT }];
    let op = Pooling { function: PoolFunction::Average, window: vec![2], stepping, clamp: Clamp::NONE };
    check(&op, std::slice::from_ref(&input), like(&input), &[3.0, -3.0], 0.0);
}

#[test]
fn resizes_take_any_channels_and_corner_rule() {
    let mut rng = Rng::with_seed(2);
    for case in 0..60 {
        let shape = [rng.usize(1..3), rng.usize(1..7), rng.usize(1..9), [1, 2, 3, 21, 40, 300][case % 6]];
        let sizes =
            if case == 3 { [shape[0], 33, 129, 21] } else { [shape[0], rng.usize(1..9), rng.usize(1..12), shape[3]] };
        let rule = rng.u8(..3);
        let input = random(&mut Rng::with_seed(case as u64), SAMPLE_TYPES[rng.usize(..3)], &shape);
        let method = if case % 5 == 0 { ResizeMethod::Nearest } else { ResizeMethod::Bilinear };
        let op = Resize { method, align_corners: rule == 1, half_pixel_centers: rule == 2 };
        let taps = |axis: usize, at: usize| {
            let ends = usize::from(rule == 1 && sizes[axis] > 1);
            let half = if rule == 2 { 0.5 } else { 0.0 };
            let scaled = (at as f32 + half) * ((shape[axis] - ends) as f32 / (sizes[axis] - ends) as f32);
            let source = match method {
                ResizeMethod::Nearest if rule == 1 => scaled.round(),
                ResizeMethod::Nearest => scaled.floor(),
                ResizeMethod::Bilinear => scaled - half,
            };
            let source = f64::from(source).clamp(0.0, (shape[axis] - 1) as f64);
            [(source as usize, 1.0 - source.fract()), (source.ceil() as usize, source.fract())]
        };
        let values = reals(&input);
        let result = |index| {
            let at = position(index, &sizes);
            let row = |y| {
                taps(2, at[2])
                    .iter()
                    .map(|&(x, share)| share * values[flat(&[at[0], y, x, at[3]], &shape)])
                    .sum::<f64>()
            };
            taps(1, at[1]).iter().map(|&(y, share)| share * row(y)).sum()
        };
        let declared = like(&input);
        let expected = (0..sizes.iter().product()).map(result).collect::<Vec<f64>>();
        check(&op, &[input, ints(&[sizes[1] as i32, sizes[2] as i32])], declared, &expected, 2e-6);
    }
}

#[test]
fn bad_windows_and_sizes_are_refused_with_their_cause() {
    use ErrorKind::*;
    let image = tensor(&[1, 1, 1, 1], &[1.0f32]);
    let float = [DType::F32];
    let resize = Resize { method: ResizeMethod::Bilinear, align_corners: false, half_pixel_centers: false };
    refused(&resize, &[image.clone(), ints(&[0, 4])], &float, InvalidValue, "positive height");
    refused(&resize, &[image.clone(), ints(&[1 << 20, 1 << 20])], &float, LimitExceeded, "limit");
    let pool =
        |window| Pooling { function: PoolFunction::Max, window, stepping: vec![Stepping::UNIT; 2], clamp: Clamp::NONE };
    refused(&pool(vec![0, 1]), &[image], &float, InvalidModel, "must be positive");
    refused(&pool(vec![1, 1]), &[tensor(&[1], &[1.0f32])], &float, ShapeMismatch, "rank 4");
}
