//! Which nodes take halves, and that the result stays close.

use std::sync::Arc;

use crate::graph::{Setup, ValueId};
use crate::kernels::dot::Family;
use crate::kernels::{Clamp, Isa};
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::conv::Conv;
use crate::ops::pool::{PoolFunction, Pooling};
use crate::ops::reduce::{Reduce, ReduceFunction};
use crate::ops::resize::{Resize, ResizeMethod};
use crate::ops::testing::{random_floats, tensor};
use crate::ops::unary::{Unary, UnaryFunction};
use crate::ops::window::Stepping;
use crate::optimize::simplify;
use crate::optimize::tests::{Case, SAME};
use crate::runtime::{Engine, Executor};
use crate::threads::Pool;

/// The kernels that ran, and the result.
fn run(case: &Case, result: ValueId, isa: Isa, threads: usize) -> (Vec<&'static str>, Vec<f32>) {
    let setup = Setup { half_precision: true, pool: Pool::new(threads), ..Setup::standalone(isa) };
    let mut graph = case.graph.clone();
    graph.outputs = vec![result];
    simplify(&mut graph, &[], &setup);
    let mut executor = Executor::new(Arc::new(graph)).unwrap();
    executor.slots_mut().extend(case.graph.inputs.iter().map(|id| case.tensors[id.0].clone()));
    let mut profile = Vec::new();
    Engine::new(setup).invoke(&mut executor, Some(&mut profile)).unwrap();
    (profile.iter().map(|node| node.kernel).collect(), executor.output(0).unwrap().values().to_vec())
}

#[track_caller]
fn assert_runs_as(case: &Case, result: ValueId, kernels: &[&str]) {
    let expected: &[f32] = case.tensors[result.0].values();
    let peak = expected.iter().fold(0f32, |peak, value| peak.max(value.abs()));
    for &isa in Isa::supported() {
        let (ran, actual) = run(case, result, isa, 1);
        let has_halves = Family::half(isa).is_some();
        let wanted: Vec<&str> = kernels.iter().copied().filter(|&kernel| has_halves || kernel != "Cast").collect();
        assert!(ran == wanted || (!has_halves && !ran.contains(&"Cast")), "{ran:?}");
        let tolerance = if wanted.contains(&"Cast") { 1e-2 } else { 1e-4 } * peak;
        assert!(actual.iter().zip(expected).all(|(actual, expected)| (actual - expected).abs() <= tolerance));
        assert_eq!(run(case, result, isa, 3).1, actual);
    }
}

fn pointwise(case: &mut Case, input: ValueId, from: usize, to: usize) -> ValueId {
    case.weighted(Conv::new(SAME, Clamp::NONE), input, &[to, 1, 1, from])
}

#[test]
fn tensors_stay_halves_from_the_first_layer_to_the_last() {
    let mut case = Case::new();
    let x = case.input(&[1, 22, 18, 3]);
    let y = case.weighted(Conv::new(SAME, Clamp::RELU), x, &[43, 3, 3, 3]);
    let y = case.weighted(Conv::depthwise(SAME, Clamp::RELU6), y, &[1, 3, 3, 43]);
    let y = pointwise(&mut case, y, 43, 21);
    let halving = Stepping { stride: 2, ..Stepping::UNIT };
    let pooling = |function| Pooling { function, window: vec![2; 2], stepping: vec![halving; 2], clamp: Clamp::NONE };
    let largest = case.node(pooling(PoolFunction::Max), &[y]);
    let mean = case.node(pooling(PoolFunction::Average), &[y]);
    let small = case.node(Binary { function: BinaryFunction::Add, clamp: Clamp::RELU }, &[largest, mean]);
    let resize = Resize { method: ResizeMethod::Bilinear, align_corners: false, half_pixel_centers: true };
    let y = case.arranged(resize, small, &[22, 18]);
    let squeezed = case.arranged(Reduce { function: ReduceFunction::Mean, keep_dims: true }, small, &[1, 2]);
    let y = case.node(Binary::new(BinaryFunction::Mul), &[y, squeezed]);
    let y = case.weighted(Binary::new(BinaryFunction::Sub), y, &[22, 18, 21]);
    let y = pointwise(&mut case, y, 21, 5);
    let between = ["ConvBlock", "Pooling", "Pooling", "Binary", "Resize", "Reduce", "Binary", "Binary"];
    assert_runs_as(&case, y, &[&["Cast"], &between[..], &["Cast", "Conv"]].concat());
}

#[test]
fn a_layer_before_a_logarithm_stays_in_single_precision() {
    let mut case = Case::new();
    let x = case.input(&[1, 16, 16, 16]);
    let y = pointwise(&mut case, x, 16, 16);
    let y = case.node(Unary(UnaryFunction::Square), &[y]);
    let y = case.node(Unary(UnaryFunction::Log1p), &[y]);
    let y = pointwise(&mut case, y, 16, 16);
    assert_runs_as(&case, y, &["Conv", "Chain", "Conv"]);
}

#[test]
fn weights_that_halves_cannot_hold_stay_in_single_precision() {
    for scale in [1e-7, 1e6] {
        let mut case = Case::new();
        let x = case.input(&[1, 16, 16, 16]);
        let weights = random_floats(&mut case.random, &[16 * 16]);
        let weights: Vec<f32> = weights.values::<f32>().iter().map(|weight| weight * scale).collect();
        let weights = case.constant(tensor(&[16, 1, 1, 16], &weights));
        let y = case.node(Conv::new(SAME, Clamp::RELU), &[x, weights]);
        let y = pointwise(&mut case, y, 16, 16);
        assert_runs_as(&case, y, &["Conv", "Conv"]);
    }
}
