//! The app's own operators.

use std::sync::Arc;

use serin::ErrorKind::*;
use serin::{
    CustomOperator, DType, Error, Evaluation, Interpreter, InterpreterOptions, NodeInfo, Resolver, Result, TensorBuf,
    TensorView,
};

use crate::support::builder::Graph;
use crate::support::{fails, load, models, run};

/// Multiplies by a factor, and refuses NaN.
struct Scale(f32, #[expect(dead_code, reason = "it counts the instances")] Arc<()>);

impl CustomOperator for Scale {
    fn output_shapes(&self, inputs: &[Option<&[usize]>]) -> Result<Option<Vec<Vec<usize>>>> {
        Ok(inputs[0].map(|shape| vec![shape.to_vec()]))
    }

    fn evaluate(&mut self, evaluation: &mut Evaluation<'_>) -> Result<()> {
        let input: &[f32] = evaluation.input(0)?.values()?;
        if input.iter().any(|value| value.is_nan()) {
            return Err(Error::new(Callback, "cannot scale NaN"));
        }
        evaluation.output_mut(0)?.into_values()?.iter_mut().zip(input).for_each(|(y, x)| *y = x * self.0);
        Ok(())
    }
}

/// An operator whose output shapes depend on the values.
struct Dynamic<F>(F);

impl<F: FnMut(&mut Evaluation<'_>) -> Result<()> + Send + 'static> CustomOperator for Dynamic<F> {
    fn evaluate(&mut self, evaluation: &mut Evaluation<'_>) -> Result<()> {
        self.0(evaluation)
    }
}

fn start_with<O: CustomOperator>(
    file: Vec<u8>,
    name: &str,
    create: impl Fn(&NodeInfo<'_>) -> Result<O> + Send + Sync + 'static,
) -> Result<Interpreter> {
    InterpreterOptions::new().resolver(Resolver::new().add(name, create)).create(&load(file))
}

fn start_dynamic(file: Vec<u8>, evaluate: fn(&mut Evaluation<'_>) -> Result<()>) -> Interpreter {
    start_with(file, "Scale", move |_| Ok(Dynamic(evaluate))).unwrap()
}

#[test]
fn an_operator_is_created_from_its_options_once_and_dropped() {
    let instances = Arc::new(());
    let counter = Arc::downgrade(&instances);
    let create = move |node: &NodeInfo<'_>| {
        assert_eq!((node.operator(), node.outputs()[0].name()), ("Scale", "y"));
        Ok(Scale(f32::from_le_bytes(node.options().try_into().unwrap()), counter.upgrade().unwrap()))
    };
    let mut interpreter = start_with(models::custom(), "Scale", create).unwrap();
    assert_eq!(run(&mut interpreter, &[1., 2.]), [3., 6.]);
    interpreter.set_input_floats(0, &[f32::NAN]).unwrap();
    fails(interpreter.invoke(), Callback, &["node 0 (Scale): cannot scale NaN"]);
    assert_eq!(run(&mut interpreter, &[1., 2., 3.]), [3., 6., 9.]);
    assert_eq!(Arc::strong_count(&instances), 2);
    drop(interpreter);
    assert_eq!(Arc::strong_count(&instances), 1);
}

#[test]
fn a_failure_to_create_names_the_node() {
    let created = start_with(models::custom(), "Scale", |_| Err::<Scale, _>(Error::new(Callback, "no factor")));
    fails(created, Callback, &["node 0 (Scale): no factor"]);
}

#[test]
fn a_builtin_is_overridden_for_one_interpreter_and_its_options_can_be_read() {
    let create = |node: &NodeInfo<'_>| {
        assert_eq!([1, u16::MAX].map(|field| node.builtin_option::<f32>(field)), [None; 2]);
        Ok(Scale(node.builtin_option(0).unwrap(), Arc::default()))
    };
    let mut interpreter = start_with(models::leaky(), "LEAKY_RELU", create).unwrap();
    assert_eq!(run(&mut interpreter, &[4., -4.]), [2., -2.]);
    assert_eq!(run(&mut Interpreter::new(interpreter.model()).unwrap(), &[4., -4.]), [4., -2.]);
}

#[test]
fn an_overridden_builtin_is_neither_fused_nor_rewired() {
    let create = |node: &NodeInfo<'_>| {
        let bias = node.inputs()[1].as_ref().unwrap().constant().unwrap();
        Ok(Scale(bias.view().to_floats()?[1], Arc::default()))
    };
    assert_eq!(run(&mut start_with(models::arithmetic(), "ADD", create).unwrap(), &[1., 2.]), [20., 40.]);
}

#[test]
fn a_builtin_that_updates_a_variable_tensor_cannot_be_overridden() {
    let mut graph = Graph::default();
    let x = graph.input("x", DType::F32, &[1, 1]);
    let y = graph.output("y", DType::F32, &[1, 1]);
    let weights = graph.constant("weights", &[1, 1], &[1f32]);
    let bias = graph.constant("bias", &[1], &[0f32]);
    let state = graph.tensor("state", DType::F32, &[1, 1]);
    graph.op("RNN", &[x, weights, weights, bias, state], &[y]);
    fails(start_with(graph.build(), "RNN", |_| Ok(Scale(1., Arc::default()))), Unsupported, &["RNN", "variable"]);
}

#[test]
fn an_operator_with_state_is_not_folded() {
    let mut graph = Graph::default();
    let constant = graph.constant("c", &[], &[0f32]);
    let y = graph.output("y", DType::F32, &[]);
    graph.input("unused", DType::F32, &[]);
    graph.op("Count", &[constant], &[y]);
    let create = |_: &NodeInfo<'_>| {
        let mut count = 0f32;
        Ok(Dynamic(move |evaluation: &mut Evaluation<'_>| {
            count += 1.;
            evaluation.set_output(0, TensorView::new(&[], &[count]))
        }))
    };
    let mut interpreter = start_with(graph.build(), "Count", create).unwrap();
    assert_eq!([(); 2].map(|()| run(&mut interpreter, &[0.])), [[1.], [2.]]);
}

#[test]
fn outputs_may_depend_on_the_values_and_inputs_may_be_absent() {
    let mut graph = Graph::default();
    let x = graph.input("x", DType::F32, &[-1]);
    let y = graph.output("y", DType::String, &[-1]);
    graph.op("Scale", &[x, -1], &[y]);
    let mut interpreter = start_dynamic(graph.build(), |evaluation| {
        assert_eq!((evaluation.input_count(), evaluation.output_count()), (2, 1));
        fails(evaluation.input(1), NotFound, &["absent"]);
        fails(evaluation.input(2), IndexOutOfRange, &[]);
        evaluation.check_cancelled()?;
        let positive = evaluation.input(0)?.values::<f32>()?.iter().filter(|&&x| x > 0.);
        let words: Vec<String> = positive.map(f32::to_string).collect();
        evaluation.set_output(0, TensorBuf::from_strings(&[words.len()], &words)?.view())
    });
    interpreter.set_input_floats(0, &[1., -1., 2.]).unwrap();
    interpreter.invoke().unwrap();
    assert!(interpreter.output(0).unwrap().strings().unwrap().eq([b"1", b"2"]));
}

#[test]
fn an_operators_mistakes_are_errors() {
    let invoke = |evaluate| start_dynamic(models::custom(), evaluate).invoke();
    fails(invoke(|_| Ok(())), InvalidModel, &["node 0 (Scale)", "never written"]);
    fails(invoke(|e| e.output_mut(0).map(drop)), NotReady, &["no size"]);
    fails(invoke(|e| e.set_output(1, e.input(0)?)), IndexOutOfRange, &["output 1"]);
    fails(invoke(|e| e.set_output(0, TensorView::new(&[1], &[1u8]))), TypeMismatch, &["float32", "uint8"]);
    fails(invoke(|e| e.set_output(0, TensorView::new(&[9], &[1f32]))), SizeMismatch, &[]);
}

#[test]
fn an_operator_that_changes_its_mind_is_held_to_its_first_shapes() {
    struct Growing(std::cell::Cell<usize>);
    impl CustomOperator for Growing {
        fn output_shapes(&self, _: &[Option<&[usize]>]) -> Result<Option<Vec<Vec<usize>>>> {
            Ok(Some(vec![vec![self.0.replace(self.0.get() + 1)]]))
        }

        fn evaluate(&mut self, evaluation: &mut Evaluation<'_>) -> Result<()> {
            evaluation.output_mut(0)?.into_values()?.fill(7f32);
            Ok(())
        }
    }
    let mut interpreter = start_with(models::custom(), "Scale", |_| Ok(Growing(1.into()))).unwrap();
    assert_eq!(run(&mut interpreter, &[1., 2.]), [7.]);
}
