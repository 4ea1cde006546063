//! Holds each operator to its definition: which element of the input lands at an index of the output.

use fastrand::Rng;

use super::indices::advance;
use super::*;
use crate::error::{ErrorKind, Result};
use crate::graph::{Action, Inferred, Operand, Operands, Operator, Prepare, Setup};
use crate::kernels::Isa;
use crate::kernels::combine::Combine;
use crate::ops::testing::{output, quantized, quantized_output, run, run_with, tensor};
use crate::tensor::{Bytes, DType, Shape, Tensor, TensorType};

const DTYPES: [DType; 7] = [DType::U8, DType::F16, DType::F32, DType::I64, DType::Complex128, DType::String, DType::I4];

fn ints(values: &[i64]) -> Tensor {
    tensor(&[values.len()], values)
}

fn counts(values: &[usize]) -> Tensor {
    ints(&values.iter().map(|&value| value as i64).collect::<Vec<_>>())
}

fn scalar(value: i64) -> Tensor {
    tensor(&[], &[value])
}

fn floats(shape: &[usize]) -> Tensor {
    tensor(shape, &(0..shape.iter().product()).map(|index| index as f32).collect::<Vec<_>>())
}

fn random_shape(random: &mut Rng, ranks: std::ops::Range<usize>) -> Vec<usize> {
    (0..random.usize(ranks)).map(|_| [0, 1, 1, 2, 2, 3, 3, 3, 4, 4, 5, 5, 7][random.usize(..13)]).collect()
}

fn random_data(random: &mut Rng, shape: &[usize]) -> Tensor {
    let ty = TensorType::new(DTYPES[random.usize(..DTYPES.len())], shape);
    if ty.dtype == DType::String {
        let strings: Vec<String> = (0..ty.shape.elements()).map(|_| random.u32(..2000).to_string()).collect();
        return Tensor::from_strings(shape, &strings).unwrap();
    }
    let mut bytes = vec![0; ty.byte_size().unwrap()];
    random.fill(&mut bytes);
    Tensor::new(ty, Bytes::copy_of(&bytes).unwrap()).unwrap()
}

/// An element's bytes, less its trailing zeros, so that zero looks alike in every type.
fn element(tensor: &Tensor, index: &[usize]) -> Vec<u8> {
    let at = indices::offset(index, &tensor.ty.shape.strides());
    let size = tensor.ty.dtype.size();
    let mut bytes = match tensor.ty.dtype {
        DType::String => tensor.view().strings().unwrap().get(at).to_vec(),
        DType::I4 => vec![tensor.bytes[at / 2] >> (at % 2 * 4) & 15],
        _ => tensor.bytes[at * size..][..size].to_vec(),
    };
    bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
    bytes
}

/// `source` gives the index in `inputs[0]` of an element of the output, or `None` for zero.
#[track_caller]
fn check(op: &dyn Operator, inputs: &[Tensor], shape: &[usize], source: impl Fn(&[usize]) -> Option<Vec<usize>>) {
    // With constant operands, and with operands that are known only at run time.
    for computed in [1, inputs.len()] {
        let outputs = run_with(&Setup::standalone(Isa::best()), op, inputs, computed, &[output(inputs[0].ty.dtype)]);
        let result = &outputs.unwrap()[0];
        assert_eq!(&result.ty.shape[..], shape);
        let mut index = vec![0; shape.len()];
        let mut has_next = !shape.contains(&0);
        while has_next {
            let expected = source(&index).map_or(Vec::new(), |from| element(&inputs[0], &from));
            assert_eq!(element(result, &index), expected, "at {index:?} of {} from {}", result.ty, inputs[0].ty);
            has_next = advance(&mut index, shape);
        }
    }
}

fn each_axis(rank: usize, value: impl FnMut(usize) -> usize) -> Vec<usize> {
    (0..rank).map(value).collect()
}

fn rounds(seed: u64, ranks: std::ops::Range<usize>, test: impl Fn(&mut Rng, &[usize], Tensor)) {
    let mut random = Rng::with_seed(seed);
    for _ in 0..150 {
        let shape = random_shape(&mut random, ranks.clone());
        let data = random_data(&mut random, &shape);
        test(&mut random, &shape, data);
    }
}

#[test]
fn transpose_reverse_and_tile() {
    rounds(1, 0..5, |random, shape, data| {
        let rank = shape.len();
        let mut order = each_axis(rank, |axis| axis);
        random.shuffle(&mut order);
        check(&Transpose, &[data.clone(), counts(&order)], &each_axis(rank, |axis| shape[order[axis]]), |at| {
            Some(each_axis(rank, |axis| at[order.iter().position(|&other| other == axis).unwrap()]))
        });
        let axes = &order[..random.usize(..=rank)];
        check(&Reverse, &[data.clone(), counts(axes)], shape, |at| {
            Some(each_axis(rank, |axis| if axes.contains(&axis) { shape[axis] - 1 - at[axis] } else { at[axis] }))
        });
        let times = each_axis(rank, |_| random.usize(1..3));
        check(&Tile, &[data, counts(&times)], &each_axis(rank, |axis| shape[axis] * times[axis]), |at| {
            Some(each_axis(rank, |axis| at[axis] % shape[axis]))
        });
    });
}

#[test]
fn sequences_reverse_up_to_their_lengths() {
    let test = |random: &mut Rng, shape: &[usize], data: Tensor| {
        let time = random.usize(..shape.len());
        let batch = (time + random.usize(1..shape.len())) % shape.len();
        let lengths: Vec<usize> = (0..shape[batch]).map(|_| random.usize(..=shape[time])).collect();
        let op = ReverseSequence { sequence_axis: time as i64, batch_axis: batch as i64 };
        check(&op, &[data, counts(&lengths)], shape, |index| {
            let mut from = index.to_vec();
            from[time] = lengths[index[batch]].checked_sub(index[time] + 1).unwrap_or(index[time]);
            Some(from)
        });
    };
    rounds(21, 2..5, test);
    test(&mut Rng::with_seed(22), &[37, 41], floats(&[37, 41]));
}

#[test]
fn one_hot_marks_the_indices_that_are_in_range() {
    rounds(23, 0..4, |random, shape, _| {
        let depth = random.usize(..5);
        let axis = random.usize(..=shape.len());
        let hot: Vec<i64> = (0..shape.iter().product()).map(|_| random.i64(-1..6)).collect();
        let inputs = [tensor(shape, &hot), scalar(depth as i64), tensor(&[], &[7i16]), tensor(&[], &[-3i16])];
        let result = run(&OneHot { axis: axis as i64 }, &inputs, &[output(DType::I16)]).unwrap().remove(0);
        let inner: usize = shape[axis..].iter().product();
        for (at, &value) in result.values::<i16>().iter().enumerate() {
            let is_hot = hot[at / inner / depth * inner + at % inner] == (at / inner % depth) as i64;
            assert_eq!(value, if is_hot { 7 } else { -3 });
        }
    });
}

#[test]
fn one_hot_takes_long_rows_of_any_indices_and_values() {
    let mut random = Rng::with_seed(31);
    let index_types = [DType::I32, DType::I64, DType::I8, DType::U32];
    let value_types = [DType::U8, DType::F16, DType::F32, DType::I64, DType::Complex64];
    let of = |dtype: DType, shape: &[usize], values: &[i64]| {
        let bytes: Vec<u8> =
            values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(dtype.size())).collect();
        Tensor::new(TensorType::new(dtype, shape), Bytes::copy_of(&bytes).unwrap()).unwrap()
    };
    for case in 0..20 {
        let (index_type, dtype) = (index_types[case % 4], value_types[case % 5]);
        let [outer, depth, inner] = [[2, 3, 1030], [70, 1, 1], [3, 1, 17]][case % 3];
        let beyond = if index_type == DType::I64 { 1 << 32 } else { 100 };
        let hot: Vec<i64> = (0..outer * inner).map(|_| [-1, 0, 1, 2, 3, beyond][random.usize(..6)]).collect();
        let inputs =
            [of(index_type, &[outer, inner], &hot), scalar(depth as i64), of(dtype, &[], &[7]), of(dtype, &[], &[-2])];
        let is_hot = |at: usize| hot[at / inner / depth * inner + at % inner] == (at / inner % depth) as i64;
        let expected: Vec<i64> = (0..outer * depth * inner).map(|at| if is_hot(at) { 7 } else { -2 }).collect();
        for setup in crate::ops::testing::setups() {
            let result = run_with(&setup, &OneHot { axis: 1 }, &inputs, 1, &[output(dtype)]).unwrap().remove(0);
            assert!(result.bytes[..] == of(dtype, &[expected.len()], &expected).bytes[..], "{index_type} to {dtype}");
        }
    }
}

#[test]
fn where_lists_the_places_that_are_not_zero() {
    rounds(24, 0..7, |random, shape, _| {
        let values: Vec<f32> =
            (0..shape.iter().product()).map(|_| [0.0, -0.0, 1e-42, f32::NAN][random.usize(..4)]).collect();
        let mut expected = Vec::new();
        let mut index = vec![0; shape.len()];
        for &value in &values {
            expected.extend(index.iter().filter(|_| value != 0.0).map(|&at| at as i64));
            advance(&mut index, shape);
        }
        let bytes: Vec<i8> = values.iter().map(|&value| if value == 0.0 { 0 } else { i8::MIN }).collect();
        for input in [tensor(shape, &values), tensor(shape, &bytes)] {
            assert_eq!(run(&Where, &[input], &[output(DType::I64)]).unwrap()[0].values::<i64>(), expected);
        }
    });
}

#[test]
fn slices() {
    rounds(2, 1..5, |random, shape, data| {
        let rank = shape.len();
        let sizes = each_axis(rank, |axis| random.usize(..=shape[axis]).max(random.usize(..=shape[axis])));
        let begin = each_axis(rank, |axis| random.usize(..=shape[axis] - sizes[axis]));
        check(&Slice, &[data.clone(), counts(&begin), counts(&sizes)], &sizes, |at| {
            Some(each_axis(rank, |axis| begin[axis] + at[axis]))
        });
        let steps: Vec<i64> = (0..rank).map(|_| [1, 2, -1, -3][random.usize(..4)]).collect();
        let lens = each_axis(rank, |axis| shape[axis].div_ceil(steps[axis].unsigned_abs() as usize));
        let whole = StridedSlice { begin_mask: !0, end_mask: !0, ..StridedSlice::default() };
        check(&whole, &[data, counts(&begin), counts(&begin), ints(&steps)], &lens, |at| {
            let moved = |axis: usize| at[axis] * steps[axis].unsigned_abs() as usize;
            Some(each_axis(rank, |axis| if steps[axis] > 0 { moved(axis) } else { shape[axis] - 1 - moved(axis) }))
        });
    });
}

#[test]
fn strided_slice_follows_numpy() {
    // x[-1, None, ..., 3:0:-2]
    let op = StridedSlice { shrink_axis_mask: 1, new_axis_mask: 2, ellipsis_mask: 4, ..StridedSlice::default() };
    let bounds = [ints(&[-1, 0, 0, 3]), ints(&[0, 0, 0, 0]), ints(&[1, 1, 1, -2])];
    let inputs = |shape: &[usize]| [&[floats(shape)], &bounds[..]].concat();
    check(&op, &inputs(&[2, 3, 5]), &[1, 3, 2], |at| Some(vec![1, at[1], 3 - 2 * at[2]]));
    check(&op, &inputs(&[2, 5]), &[1, 2], |at| Some(vec![1, 3 - 2 * at[1]]));
    // x[-2], which keeps its shape whatever the index.
    let row = StridedSlice { shrink_axis_mask: 1, ..StridedSlice::default() };
    check(&row, &[floats(&[4, 3]), ints(&[-2]), ints(&[-1]), ints(&[1])], &[3], |at| Some(vec![2, at[0]]));
}

#[test]
fn pads() {
    rounds(3, 0..4, |random, shape, data| {
        let rank = shape.len();
        let margins = each_axis(2 * rank, |at| random.usize(..shape[at / 2].max(1)));
        let grown = each_axis(rank, |axis| margins[2 * axis] + shape[axis] + margins[2 * axis + 1]);
        let inputs = [data, counts(&margins)];
        let inside = |at: &[usize], axis: usize| at[axis].checked_sub(margins[2 * axis]).filter(|&at| at < shape[axis]);
        check(&Pad, &inputs, &grown, |at| (0..rank).map(|axis| inside(at, axis)).collect());
        for edge in [0, 1] {
            check(&MirrorPad { symmetric: edge == 1 }, &inputs, &grown, |at| {
                Some(each_axis(rank, |axis| match inside(at, axis) {
                    Some(at) => at,
                    None if at[axis] < margins[2 * axis] => margins[2 * axis] - at[axis] - edge,
                    None => 2 * shape[axis] + edge + margins[2 * axis] - 2 - at[axis],
                }))
            });
        }
    });
}

#[test]
fn dilating_leaves_gaps_between_elements() {
    rounds(40, 1..4, |random, shape, data| {
        let steps = each_axis(shape.len(), |_| random.usize(1..4));
        let grown = each_axis(shape.len(), |axis| shape[axis].checked_sub(1).map_or(0, |last| last * steps[axis] + 1));
        let zero = Tensor::zeros(TensorType::new(data.ty.dtype, Shape::scalar())).unwrap();
        check(&Dilate, &[data, counts(&steps), zero], &grown, |at| {
            at.iter().zip(&steps).map(|(at, step)| (at % step == 0).then_some(at / step)).collect()
        });
    });
}

#[test]
fn spreading_crops_where_a_margin_is_negative() {
    rounds(4, 1..4, |random, shape, data| {
        let spacing = |_| Spacing { before: random.i64(-4..4), after: random.i64(-4..4), step: random.i64(1..4) };
        let axes: Vec<Spacing> = shape.iter().map(spacing).collect();
        let grown = each_axis(shape.len(), |axis| axes[axis].size(shape[axis]).unwrap());
        let zero = Tensor::zeros(TensorType::new(data.ty.dtype, Shape::scalar())).unwrap();
        check(&Spread { axes: axes.clone() }, &[data, zero], &grown, |at| {
            let source = |axis: usize| {
                (0..shape[axis]).find(|&from| axes[axis].before + from as i64 * axes[axis].step == at[axis] as i64)
            };
            (0..shape.len()).map(source).collect()
        });
    });
}

#[test]
fn long_gaps_and_margins_get_the_value() {
    let shape = [3, 4, 70];
    let data = floats(&shape);
    let mut random = Rng::with_seed(42);
    for _ in 0..30 {
        let axes =
            [0; 3].map(|_| Spacing { before: random.i64(-2..3), after: random.i64(-2..3), step: random.i64(1..4) });
        let grown = each_axis(3, |axis| axes[axis].size(shape[axis]).unwrap());
        let mut expected = vec![-1.0f32; grown.iter().product()];
        let mut index = [0; 3];
        for &value in data.values::<f32>() {
            let place = (0..3).try_fold(0, |place, axis| {
                let at = usize::try_from(axes[axis].before + index[axis] as i64 * axes[axis].step).ok()?;
                (at < grown[axis]).then(|| place * grown[axis] + at)
            });
            place.into_iter().for_each(|place| expected[place] = value);
            advance(&mut index, &shape);
        }
        let inputs = [data.clone(), tensor(&[], &[-1.0f32])];
        let results = run(&Spread { axes: axes.into() }, &inputs, &[output(DType::F32)]).unwrap();
        assert_eq!(results[0].values::<f32>(), expected);
    }
}

#[test]
fn short_runs_are_tiled_in_two_steps() {
    let shape = [3, 20, 7, 2];
    check(&Tile, &[floats(&shape), ints(&[2, 1, 3, 2])], &[6, 20, 21, 4], |at| {
        Some(each_axis(4, |axis| at[axis] % shape[axis]))
    });
}

#[test]
fn a_large_result_is_joined_in_bands() {
    const ROWS: usize = 1501;
    let widths = [40, 1, 7];
    let parts = widths.map(|width| floats(&[ROWS, width]));
    let row = |row: usize| widths.into_iter().flat_map(move |width| row * width..(row + 1) * width);
    let expected: Vec<f32> = (0..ROWS).flat_map(row).map(|value| value as f32).collect();
    let results = run(&Concat { axis: 1 }, &parts, &[output(DType::F32)]).unwrap();
    assert!(results[0].values::<f32>() == expected);
}

#[test]
fn blocks_go_to_the_batch_and_back() {
    rounds(5, 3..5, |random, shape, data| {
        let blocks = each_axis(2, |_| random.usize(1..4));
        let before = each_axis(2, |_| random.usize(..5));
        let padded = each_axis(2, |axis| (before[axis] + shape[axis + 1]).next_multiple_of(blocks[axis]));
        let after = each_axis(2, |axis| padded[axis] - before[axis] - shape[axis + 1]);
        let first = [shape[0] * blocks[0] * blocks[1], padded[0] / blocks[0], padded[1] / blocks[1]];
        let mut inputs = [data.clone(), counts(&blocks), counts(&[before[0], after[0], before[1], after[1]])];
        check(&SpaceToBatch, &inputs, &[&first, &shape[3..]].concat(), |at| {
            let within = [at[0] / shape[0] / blocks[1], at[0] / shape[0] % blocks[1]];
            let source = |axis: usize| {
                (at[axis + 1] * blocks[axis] + within[axis])
                    .checked_sub(before[axis])
                    .filter(|&at| at < shape[axis + 1])
            };
            Some([&[at[0] % shape[0], source(0)?, source(1)?], &at[3..]].concat())
        });
        let declared = [output(data.ty.dtype)];
        inputs[0] = run(&SpaceToBatch, &inputs, &declared).unwrap().remove(0);
        let back = run(&BatchToSpace, &inputs, &declared).unwrap().remove(0);
        assert_same(&back, &data);
    });
}

#[test]
fn splitting_and_joining_are_inverse() {
    rounds(6, 1..5, |random, shape, data| {
        let axis = random.usize(..shape.len());
        let dtype = data.ty.dtype;
        let cut = random.usize(..=shape[axis]) as i64;
        let inputs = [data.clone(), ints(&[cut, -1]), scalar(axis as i64)];
        let parts = run(&SplitV, &inputs, &[output(dtype), output(dtype)]).unwrap();
        let joined = run(&Concat { axis: axis as i64 }, &parts, &[output(dtype)]).unwrap().remove(0);
        assert_eq!(parts[0].ty.shape[axis], cut as usize);
        assert_same(&joined, &data);
        if shape[axis] > 0 {
            let rows =
                run(&Unpack { axis: axis as i64 }, std::slice::from_ref(&data), &vec![output(dtype); shape[axis]])
                    .unwrap();
            assert_same(&run(&Pack { axis: axis as i64 }, &rows, &[output(dtype)]).unwrap()[0], &data);
        }
    });
}

#[track_caller]
fn assert_same(actual: &Tensor, expected: &Tensor) {
    let shape = &expected.ty.shape;
    assert_eq!(&actual.ty.shape, shape);
    let mut index = vec![0; shape.rank()];
    let mut has_next = shape.elements() > 0;
    while has_next {
        assert_eq!(element(actual, &index), element(expected, &index), "at {index:?} of {}", actual.ty);
        has_next = advance(&mut index, shape);
    }
}

#[test]
fn gathers() {
    rounds(7, 2..5, |random, shape, data| {
        let axis = random.usize(1..shape.len());
        let count = if shape[axis] == 0 { 0 } else { random.usize(..5) };
        let picks: Vec<i32> = (0..shape[0] * count).map(|_| random.i32(0..shape[axis] as i32)).collect();
        let gathered = each_axis(shape.len(), |at| if at == axis { count } else { shape[at] });
        let op = Gather { axis: axis as i64, batch_dims: 1 };
        check(&op, &[data, tensor(&[shape[0], count], &picks)], &gathered, |at| {
            let mut from = at.to_vec();
            from[axis] = picks[at[0] * count + at[axis]] as usize;
            Some(from)
        });
    });
    let places = tensor(&[2, 2], &[2i32, 0, 1, 3]);
    check(&GatherNd, &[floats(&[3, 4, 2]), places], &[2, 2], |at| Some(vec![2 - at[0], 3 * at[0], at[1]]));
}

#[test]
fn quantised_values_keep_their_meaning() {
    let data = quantized(tensor(&[2], &[10u8, 200]), 0.5, 10);
    let padded = run(&Pad, &[data.clone(), ints(&[1, 0])], &[quantized_output(DType::U8, 0.5, 10)]).unwrap();
    assert_eq!(padded[0].values::<u8>(), [10, 10, 200]);
    let same = quantized(tensor(&[1], &[7u8]), 1.0, 200);
    let joined = run(&Concat { axis: 0 }, &[data, same], &[quantized_output(DType::U8, 1.0, 200)]).unwrap();
    assert_eq!(joined[0].values::<u8>(), [200, 255, 7]);
}

#[test]
fn scatters_and_windows() {
    let result = |op: &dyn Operator, inputs: &[Tensor]| {
        run(op, inputs, &[output(DType::F32)]).unwrap()[0].values::<f32>().to_vec()
    };
    let add = Combine::Add;
    let data = floats(&[5]);
    let places = tensor(&[3, 1], &[4i32, 0, 4]);
    let into_zeros = [ints(&[4, 2]), tensor(&[3, 1], &[2, 0, 2]), floats(&[3, 2])];
    let results = run(&ScatterIntoZeros, &into_zeros, &[output(DType::F32)]).unwrap();
    assert_eq!(results[0].values::<f32>(), [2.0, 3.0, 0.0, 0.0, 4.0, 6.0, 0.0, 0.0]);
    assert_eq!(result(&ScatterNd { combine: add }, &[data.clone(), places, floats(&[3])]), [1.0, 1.0, 2.0, 3.0, 6.0]);
    let window = [data.clone(), tensor(&[], &[10f32]), ints(&[2]), ints(&[2]), ints(&[2])];
    assert_eq!(result(&ReduceWindow { combine: add }, &window), [12.0, 16.0]);
    // Boxes of two at -1 and at 4: a gather moves them inside, and a scatter drops what is outside.
    let indexing =
        || WindowIndexing { window_axes: vec![1], collapsed_axes: vec![], corner_axes: vec![0], vector_axis: 1 };
    let gather = GatherWindows { indexing: indexing(), sizes: vec![2] };
    assert_eq!(result(&gather, &[data.clone(), ints(&[-1, 4])]), [0.0, 1.0, 3.0, 4.0]);
    let scatter = ScatterWindows { indexing: indexing(), combine: add };
    assert_eq!(result(&scatter, &[data, ints(&[-1, 4]), floats(&[2, 2])]), [1.0, 1.0, 2.0, 3.0, 6.0]);
}

/// Prepares `op` as a plan does, with the first `computed` inputs unknown.
fn plan(op: &dyn Operator, inputs: &[Tensor], computed: usize, outputs: usize) -> Result<Action> {
    let operands = inputs.iter().enumerate().map(|(index, Tensor { ty, bytes })| {
        Some(Operand { ty: ty.clone(), constant: (index >= computed).then_some(bytes), current: None })
    });
    let declared = output(inputs[0].ty.dtype);
    let setup = Setup::standalone(Isa::best());
    let operands = Operands::new(&operands.collect::<Vec<_>>(), &vec![&declared; outputs]);
    let inferred = op.infer(&operands)?;
    Ok(Prepare::new(operands, inferred, &setup).prepare(op)?.action)
}

#[test]
fn contiguous_results_are_views() {
    let offsets = |op: &dyn Operator, operands: &[Tensor], outputs: usize| {
        let inputs = [&[floats(&[1, 4, 3])], operands].concat();
        match plan(op, &inputs, 1, outputs).unwrap() {
            Action::View(offsets) => offsets,
            Action::Run(_) | Action::Dynamic(_) => Vec::new(),
        }
    };
    assert_eq!(offsets(&Slice, &[ints(&[0, 1, 0]), ints(&[1, 2, -1])], 1), [12]);
    assert_eq!(offsets(&Split, &[scalar(1)], 2), [0, 24]);
    assert_eq!(offsets(&Transpose, &[ints(&[1, 0, 2])], 1), [0]);
    assert_eq!(offsets(&Concat { axis: 2 }, &[], 1), [0]);
    assert_eq!(offsets(&Pad, &[ints(&[0; 6])], 1), [0]);
    assert_eq!(offsets(&Transpose, &[ints(&[0, 2, 1])], 1), [0; 0]);
}

#[test]
fn a_rule_needs_only_types_and_the_values_that_decide_shapes() {
    let unknown =
        |dtype, shape: &[usize]| Some(Operand { ty: TensorType::new(dtype, shape), constant: None, current: None });
    let declared = output(DType::String);
    let infer = |op: &dyn Operator, second| {
        Operands::new(&[unknown(DType::String, &[2, 3]), second], &[&declared]).infer(op).unwrap()
    };
    assert_eq!(infer(&Concat { axis: 1 }, unknown(DType::String, &[2, 4])), Inferred::one([2, 7]));
    assert_eq!(infer(&Reverse, unknown(DType::I32, &[1])), Inferred::one([2, 3]));
    assert_eq!(infer(&Tile, unknown(DType::I32, &[2])), Inferred::AtRunTime);
}

#[test]
fn a_slice_at_a_computed_place_has_a_static_shape() {
    assert!(plan(&Slice, &[floats(&[4, 3]), ints(&[1, 0]), ints(&[1, 3])], 2, 1).is_ok());
    let row = StridedSlice { shrink_axis_mask: 1, ..StridedSlice::default() };
    assert!(plan(&row, &[floats(&[4, 3]), ints(&[1]), ints(&[2]), ints(&[1])], 3, 1).is_ok());
}

#[test]
fn errors_name_their_cause() {
    use ErrorKind::*;
    let fails = |op: &dyn Operator, operands: &[Tensor], kind: ErrorKind, words: &str| {
        let error = run(op, &[&[floats(&[2, 3])], operands].concat(), &[output(DType::F32)]).unwrap_err();
        assert!(error.kind() == kind && error.message().contains(words), "{:?}: {error}", error.kind());
    };
    fails(&Reshape, &[ints(&[4, -1])], ShapeMismatch, "cannot reshape [2,3] to [4, -1]");
    fails(&Transpose, &[ints(&[1, 1])], InvalidValue, "not a permutation");
    fails(&Slice, &[ints(&[1, 2]), ints(&[1, 2])], InvalidValue, "2 elements from 2 are out of range for axis 1");
    fails(&StridedSlice::default(), &[ints(&[0]), ints(&[1]), ints(&[0])], InvalidValue, "stride of index 0 is zero");
    fails(&Gather { axis: 1, batch_dims: 0 }, &[ints(&[3])], InvalidValue, "index 3 is out of range");
    fails(&GatherNd, &[ints(&[0, -1])], InvalidValue, "index -1 is out of range");
    fails(&Concat { axis: 0 }, &[floats(&[2, 4])], ShapeMismatch, "input 1, [2,4]");
    fails(&Concat { axis: 0 }, &[ints(&[1])], TypeMismatch, "input 1 wants float32");
    fails(&Pad, &[ints(&[0, 0, -1, 0])], InvalidValue, "negative");
    fails(&MirrorPad { symmetric: false }, &[ints(&[2, 0, 0, 0])], InvalidValue, "cannot mirror");
    fails(&Tile, &[ints(&[1 << 20, 1 << 20])], LimitExceeded, "Elements limit");
    fails(&BroadcastTo, &[ints(&[3])], ShapeMismatch, "cannot broadcast");
}

#[test]
fn no_operand_or_attribute_causes_a_panic() {
    const NUMBERS: [i64; 16] = [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 3, -1, -2, i32::MAX as i64, i64::MAX, i64::MIN];
    let mut random = Rng::with_seed(8);
    let mut accepted = 0;
    for _ in 0..1500 {
        let mut fork = random.fork();
        let mut number = move || NUMBERS[fork.usize(..NUMBERS.len())];
        let shape = random_shape(&mut random, 0..5);
        let data = random_data(&mut random, &shape);
        let rank = shape.len();
        let mut list = |len: usize| (0..len).map(|_| number()).collect::<Vec<i64>>();
        let [a, b, c] = list(3)[..].try_into().unwrap();
        let combine = Combine::Add;
        let one = Tensor::zeros(TensorType::new(data.ty.dtype, Shape::scalar())).unwrap();
        let [x, y, z] = [(); 3].map(|()| ints(&list(rank)));
        let pairs = ints(&list(2 * rank));
        let few = random.usize(..3);
        let blocks = vec![data.clone(), ints(&list(few)), ints(&list(2 * few))];
        let indexing = |lists: Vec<Vec<i64>>| {
            let [window_axes, collapsed_axes, corner_axes] = lists.try_into().unwrap();
            WindowIndexing { window_axes, collapsed_axes, corner_axes, vector_axis: a }
        };
        let mut lists = || vec![list(few), list(rank.saturating_sub(few)), list(1)];
        let gathering = indexing(lists());
        let scattering = indexing(lists());
        let [begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask] =
            [(); 5].map(|()| random.u32(..) & random.u32(..));
        let strided = StridedSlice {
            begin_mask,
            end_mask,
            ellipsis_mask,
            new_axis_mask,
            shrink_axis_mask,
            offset: random.bool(),
        };
        let with = |operands: &[&Tensor]| [&data].iter().chain(operands).map(|&tensor| tensor.clone()).collect();
        let cases: Vec<(Box<dyn Operator>, Vec<Tensor>)> = vec![
            (Box::new(Reshape), with(&[&x])),
            (Box::new(ExpandDims), with(&[&scalar(a)])),
            (Box::new(Squeeze { axes: list(few) }), with(&[])),
            (Box::new(Concat { axis: a }), with(&[&data])),
            (Box::new(Pack { axis: a }), with(&[&data])),
            (Box::new(Unpack { axis: a }), with(&[])),
            (Box::new(SplitV), with(&[&ints(&[b]), &scalar(a)])),
            (Box::new(Slice), with(&[&x, &y])),
            (Box::new(strided), with(&[&x, &y, &z])),
            (Box::new(DynamicUpdateSlice), with(&[&data, &x])),
            (Box::new(Transpose), with(&[&x])),
            (Box::new(Reverse), with(&[&x])),
            (Box::new(ReverseSequence { sequence_axis: a, batch_axis: b }), with(&[&x])),
            (Box::new(Tile), with(&[&x])),
            (Box::new(BroadcastTo), with(&[&x])),
            (Box::new(Pad), with(&[&pairs])),
            (Box::new(MirrorPad { symmetric: a > 0 }), with(&[&pairs])),
            (Box::new(Dilate), with(&[&x, &one])),
            (Box::new(Spread { axes: vec![Spacing { before: a, after: b, step: c }; rank] }), with(&[&one])),
            (Box::new(DepthToSpace { block: a as usize }), with(&[])),
            (Box::new(SpaceToDepth { block: a as usize }), with(&[])),
            (Box::new(SpaceToBatch), blocks.clone()),
            (Box::new(BatchToSpace), blocks),
            (Box::new(Gather { axis: a, batch_dims: b }), with(&[&x])),
            (Box::new(GatherNd), with(&[&x])),
            (Box::new(ScatterNd { combine }), with(&[&x, &one])),
            (Box::new(ScatterIntoZeros), vec![y.clone(), x.clone(), data.clone()]),
            (Box::new(ReduceWindow { combine }), with(&[&one, &x, &y, &z])),
            (Box::new(GatherWindows { indexing: gathering, sizes: list(rank) }), with(&[&x])),
            (Box::new(ScatterWindows { indexing: scattering, combine }), with(&[&x, &data])),
            (Box::new(MatrixDiag), with(&[])),
            (Box::new(MatrixSetDiag), with(&[&one])),
            (Box::new(OneHot { axis: a }), vec![x.clone(), scalar(b), one.clone(), one.clone()]),
            (Box::new(SparseToDense), vec![x.clone(), ints(&[a]), one.clone(), one.clone()]),
            (Box::new(Range), vec![scalar(a), scalar(b), scalar(c)]),
        ];
        for (op, inputs) in cases {
            accepted += usize::from(runs_if_small(&*op, &inputs, data.ty.dtype, random.usize(..=inputs.len())));
        }
    }
    assert!(accepted > 5000, "only {accepted} cases reached a kernel");
}

/// Runs `op`, unless its rule says that the output is huge.
fn runs_if_small(op: &dyn Operator, inputs: &[Tensor], dtype: DType, computed: usize) -> bool {
    let operand = |index: usize| {
        Some(Operand { ty: inputs[index].ty.clone(), constant: Some(&inputs[index].bytes), current: None })
    };
    let operands: Vec<_> = (0..inputs.len()).map(operand).collect();
    let declared = output(dtype);
    let inferred = Operands::new(&operands, &[&declared]).infer(op);
    let is_huge = matches!(inferred, Ok(Inferred::Shapes(shapes)) if shapes[0].elements() > 1 << 16);
    !is_huge && run_with(&Setup::standalone(Isa::best()), op, inputs, computed, &[declared]).is_ok()
}
