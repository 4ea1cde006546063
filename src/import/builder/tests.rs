//! What is said of free shapes holds for every size that they can take.

use super::{Builder, Dim, Index, Symbol, Window, agree, fixed};
use crate::error::Result;
use crate::ops::movement::MirrorPad;
use crate::ops::pool::PoolFunction;
use crate::ops::reduce::ReduceFunction;
use crate::ops::window::{Padding, Stepping};
use crate::tensor::DType;

type Operation = fn(&Symbol, &Symbol) -> Result<Symbol>;

fn window(taps: usize, stride: usize, padding: Padding) -> Window {
    Window { sizes: vec![taps], stepping: vec![Stepping { stride, dilation: 1, padding }] }
}

fn kernel(input: &Symbol, shape: &[usize]) -> Symbol {
    input.builder().input("", DType::F32, fixed(shape))
}

fn range(x: &Symbol, start: i64, stop: i64, step: i64) -> Result<Symbol> {
    let [start, stop] = [start, stop].map(|bound| x.builder().int(bound).ok());
    x.index(&[Index::Ellipsis, Index::Range { start, stop, step }, Index::NewAxis])
}

/// Each takes two tensors of rank 3.
const OPERATIONS: &[(&str, Operation)] = &[
    ("add", |x, y| x.add(y)),
    ("select", |x, y| x.where_else(y, 0)),
    ("concat", |x, y| Symbol::concat(&[x.clone(), y.clone()], 1)),
    ("stack", |x, y| Symbol::stack(&[x.clone(), y.clone()], 2)),
    ("matmul", |x, y| x.matmul(y, false, true)),
    ("einsum", |x, y| Symbol::einsum("...ij,...jk->...ki", &[x.clone(), y.clone()])),
    ("dense", |x, _| x.dense(&kernel(x, &[4, 5]))),
    ("conv", |x, _| x.conv(&kernel(x, &[3, 2, 5]), &window(3, 4, Padding::VALID))),
    ("depthwise", |x, _| x.depthwise_conv(&kernel(x, &[2, 3, 2]), &window(2, 5, Padding::Same))),
    ("transposed", |x, _| x.transposed_conv(&kernel(x, &[3, 5, 2]), &window(3, 2, Padding::VALID), &[3])),
    ("pool", |x, _| {
        let stepping = vec![Stepping { stride: 3, ..Stepping::UNIT }; 2];
        x.expand(3)?.pool(PoolFunction::Max, &Window { sizes: vec![2, 4], stepping })
    }),
    ("split", |x, _| Ok(x.split_along(1, 3)?.remove(0))),
    ("squeeze", |x, _| x.squeeze(1)),
    ("reduce", |x, _| x.reduce(ReduceFunction::Sum, &[1], true)),
    ("gather", |x, y| x.gather(&y.cast(DType::I32)?, 1)),
    ("mirror", |x, _| x.mirror_pad(&[[0, 0], [3, 1], [0, 1]], MirrorPad { symmetric: false })),
    ("tile", |x, y| x.tile(&y.measure()?)),
    ("top_k", |x, _| Ok(x.top_k(&x.builder().int(3)?, DType::I32)?.remove(0))),
    ("merge", |x, _| x.merge(1..3)),
    ("reshape", |x, _| x.reshape(&[2, -1])),
    ("head", |x, _| x.slice(1, 0, Some(1))),
    ("crossing bounds", |x, _| range(x, -5, 3, 1)),
    ("backwards", |x, _| range(x, 4, -7, -2)),
];

fn shape_of(operation: Operation, shapes: [Vec<Dim>; 2]) -> Result<Vec<Dim>> {
    let builder = Builder::new();
    let [x, y] = shapes.map(|shape| builder.input("", DType::F32, shape));
    Ok(operation(&x, &y)?.shape.clone())
}

#[test]
fn a_size_is_fixed_only_if_it_is_the_true_one() {
    let mut random = fastrand::Rng::with_seed(1);
    for &(name, operation) in OPERATIONS {
        let mut checked = 0;
        for _ in 0..300 {
            let x: Vec<Dim> = (0..3).map(|_| Some(random.usize(1..=7))).collect();
            // Most sizes are shared, or few pairs would suit.
            let y = x.iter().map(|&size| if random.bool() { size } else { Some(random.usize(1..=4)) }).collect();
            let known = [x, y];
            let Ok(true_shape) = shape_of(operation, known.clone()) else { continue };
            assert!(!true_shape.contains(&None), "{name} of {known:?} is {true_shape:?}");
            let freed =
                known.clone().map(|shape| shape.into_iter().map(|size| size.filter(|_| random.bool())).collect());
            let said =
                shape_of(operation, freed.clone()).unwrap_or_else(|error| panic!("{name} of {freed:?}: {error}"));
            assert!(agree(&said, &true_shape), "{name} of {freed:?} is {said:?}, but of {known:?} {true_shape:?}");
            checked += 1;
        }
        assert!(checked >= 10, "{name} was checked {checked} times");
    }
}

#[test]
fn sizes_that_no_free_one_decides_stay_fixed() {
    let said = |name: &str, x: [Dim; 3], y: [Dim; 3]| {
        let &(_, operation) = OPERATIONS.iter().find(|(listed, _)| *listed == name).unwrap();
        shape_of(operation, [x.into(), y.into()]).unwrap()
    };
    assert_eq!(said("add", [None, None, Some(1)], [None, Some(5), Some(3)]), [None, Some(5), Some(3)]);
    assert_eq!(said("concat", [None, Some(2), None], [None, Some(5), Some(3)]), [None, Some(7), Some(3)]);
    assert_eq!(said("matmul", [None, Some(2), None], [Some(4), Some(5), Some(3)]), [Some(4), Some(2), Some(5)]);
    assert_eq!(said("einsum", [None, Some(2), None], [None, Some(1), Some(3)]), [None, Some(3), Some(2)]);
    assert_eq!(said("conv", [None; 3], [None; 3]), [None, None, Some(5)]);
    assert_eq!(said("split", [Some(2), None, Some(3)], [None; 3]), [Some(2), None, Some(3)]);
}

#[test]
fn a_refusal_shows_the_shapes_as_the_model_has_them() {
    let error = shape_of(|x, y| x.add(y), [vec![None, Some(3)], vec![None, Some(4)]]).unwrap_err();
    assert!(error.message().contains("float32 [?,3] and float32 [?,4]"), "{error}");
}
