//! Branches, loops and functions.

use serde_json::{Value, json};
use serin::ErrorKind::*;
use serin::{Interpreter, Limit, Model, ModelOptions};

use super::nodes::*;
use crate::support::fails;

fn enter(spec: &str) -> Value {
    node(spec, json!({"frame_name": text("loop")}))
}

/// Pushes `n` squares on a list, and gives their sum.
fn squares() -> Vec<Vec<Value>> {
    let typed = |spec| node(spec, json!({"element_dtype": {"type": "DT_FLOAT"}}));
    vec![
        vec![input("n", "DT_FLOAT"), float("zero", 0.0), float("one", 1.0), int("any", -1), int("axis", 0)],
        ["i0 Enter zero", "list0 Enter empty", "limit Enter n", "step Enter one"].map(enter).to_vec(),
        plain(
            "empty EmptyTensorList any any; i Merge i0 i1; list Merge list0 list1; more Less i limit; go LoopCond more",
        ),
        plain("i_ Switch i go; list_ Switch list go; next Add i_:1 step; square Mul next next; i1 NextIteration next"),
        plain("longer TensorListPushBack list_:1 square; list1 NextIteration longer; count Exit i_; all Exit list_"),
        vec![typed("stacked TensorListStack all any")],
        plain("sum Sum stacked axis"),
    ]
}

#[test]
fn a_loop_of_switches_carries_a_list() {
    let model = load(&squares()).unwrap();
    assert_eq!(model.outputs().len(), 1);
    let mut interpreter = cut(&model, &[], &["sum", "count"]).unwrap();
    assert_eq!(compute(&mut interpreter, &[3.0]).unwrap(), [14.0, 3.0]);
    assert_eq!(compute(&mut interpreter, &[100.0]).unwrap(), [338_350.0, 100.0]);
    fails(cut(&model, &[], &["square"]), InvalidArgument, &["square", "within a branch or a loop"]);
    fails(cut(&model, &[], &["all"]), Unsupported, &["is a list"]);
}

#[test]
fn an_endless_loop_is_cancelled_in_the_background() {
    let mut interpreter = cut(&load(&squares()).unwrap(), &[], &["count"]).unwrap();
    interpreter.set_input_scalar(0, f32::INFINITY).unwrap();
    let task = interpreter.invoke_async();
    task.cancel_token().cancel();
    let (mut interpreter, result) = task.wait();
    fails(result, Cancelled, &[]);
    assert_eq!(compute(&mut interpreter, &[2.0]).unwrap(), [2.0]);
}

#[test]
fn a_branch_that_a_constant_rules_out_needs_no_support() {
    let off = node("off Const", json!({"value": {"tensor": {"dtype": "DT_BOOL", "boolVal": [false]}}}));
    let nodes = plain("training PlaceholderWithDefault off; s Switch x training; a Neg s; b Mystery s:1; y Merge b a");
    let model = load(&[vec![input("x", "DT_FLOAT"), off], nodes]).unwrap();
    assert_eq!(compute(&mut cut(&model, &[], &["y", "y:1"]).unwrap(), &[2.0]).unwrap(), [-2.0, 1.0]);
    fails(cut(&model, &["training"], &[]), Unsupported, &["Mystery"]);
}

#[test]
fn only_the_branch_that_is_taken_runs() {
    let nodes = plain(
        "p Less x zero; s Switch x p; q Switch p p; check Assert q:1 s:1 ^never; never Assert f; f LogicalNot q:1",
    );
    let ends = plain("a Neg s; b Identity s:1 ^check; y Merge a b");
    let model = load(&[vec![input("x", "DT_FLOAT"), float("zero", 0.0)], nodes, ends]).unwrap();
    let mut interpreter = Interpreter::new(&model).unwrap();
    fails(compute(&mut interpreter, &[-1.0]), InvalidValue, &["never", "assertion"]);
    assert_eq!(compute(&mut interpreter, &[3.0]).unwrap(), [-3.0]);
}

fn function(name: &str, nodes: Vec<Value>, result: &str) -> Value {
    let signature = json!({"name": name, "inputArg": [{"name": "x"}], "outputArg": [{"name": "y"}]});
    json!({"signature": signature, "nodeDef": nodes, "ret": {"y": result}})
}

fn calling(main: Value, functions: Vec<Value>) -> serin::Result<Model> {
    let model = json!({"modelTopology": {"node": [input("x", "DT_FLOAT"), main], "library": {"function": functions}}});
    ModelOptions::new().limit(Limit::Nodes, 1000).load_bytes(model.to_string().as_bytes())
}

#[test]
fn a_loop_calls_its_functions() {
    let small =
        function("small", [vec![float("limit", 100.0)], plain("less Less x limit:output:0")].concat(), "less:z:0");
    let twice = function("twice", plain("sum Add x x"), "sum:z:0");
    let repeat = node("y While x", json!({"cond": {"func": {"name": "small"}}, "body": {"func": {"name": "twice"}}}));
    let model = calling(repeat, vec![small, twice]).unwrap();
    assert_eq!(compute(&mut Interpreter::new(&model).unwrap(), &[3.0]).unwrap(), [192.0]);
}

#[test]
fn functions_that_never_end_are_refused() {
    let own = function("f0", plain("again f0 x"), "again:y:0");
    fails(calling(node("y f0 x", json!({})), vec![own]), LimitExceeded, &["nest"]);
    let mut doubling: Vec<_> =
        (0..30).map(|n| function(&format!("f{n}"), plain(&format!("a f{0} x; b f{0} a", n + 1)), "b")).collect();
    doubling.push(function("f30", Vec::new(), "x"));
    fails(calling(node("y f0 x", json!({})), doubling), LimitExceeded, &["expand"]);
}
