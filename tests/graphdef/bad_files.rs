//! Files that are broken, or that are not what Serin runs.

use serde_json::json;
use serin::ErrorKind::*;
use serin::{Interpreter, Model};

use super::nodes::*;
use crate::support::fails;

#[test]
fn a_broken_graph_names_its_node() {
    fails(load(&[plain("a Neg b; b Neg a")]), InvalidModel, &["cycle"]);
    fails(load(&[plain("a Neg ghost")]), InvalidModel, &["\"a\"", "ghost"]);
    fails(load(&[plain("a NoOp; a NoOp")]), InvalidModel, &["two nodes", "\"a\""]);
    fails(load(&[vec![input("x", "DT_FLOAT")], plain("parts Split x x")]), InvalidModel, &["parts", "num_split"]);
    let hollow = node("w Const", json!({"value": {"tensor": {"dtype": "DT_FLOAT"}}}));
    fails(load(&[vec![hollow]]), InvalidModel, &["\"w\"", "manifest"]);
}

#[test]
fn a_manifest_cannot_leave_its_folder() {
    let manifest = json!([{"paths": ["../secret"], "weights": []}]);
    let model = json!({"modelTopology": {"node": [float("one", 1.0)]}, "weightsManifest": manifest});
    fails(load_json(&model), InvalidModel, &["../secret", "leaves"]);
}

#[test]
fn relatives_are_told_apart() {
    let graph = binary(&[]);
    fails(Model::from_bytes(&[&[0x08, 1][..], &field(2, &graph)].concat()), Unsupported, &["SavedModel", "freeze"]);
    let checkpoint = [field(1, &field(5, b"2.20.0")), field(2, &graph)].concat();
    fails(Model::from_bytes(&checkpoint), Unsupported, &["MetaGraphDef", "freeze"]);
    fails(Model::from_bytes(b"node {\n  name: \"x\"\n}\n"), Unsupported, &["as text"]);
    let unfrozen = load(&[plain("w VariableV2; y Neg w")]).unwrap();
    fails(Interpreter::new(&unfrozen), Unsupported, &["not frozen", "convert_variables_to_constants"]);
    fails(Model::from_bytes(b"\nplain text"), UnknownFormat, &[]);
}

#[test]
fn no_cut_or_changed_byte_panics() {
    let whole = binary(&field(4, &[0; 8]));
    fails(Model::from_bytes(&whole[..whole.len() - 9]), InvalidModel, &["truncated"]);
    let mut random = fastrand::Rng::with_seed(1);
    let cuts = (0..whole.len()).map(|len| whole[..len].to_vec());
    let changes = (0..1000).map(|_| {
        let mut file = whole.clone();
        file[random.usize(..whole.len())] = random.u8(..);
        file
    });
    let outcomes = cuts.chain(changes).map(|file| Interpreter::new(&Model::from_bytes(&file)?)?.invoke());
    assert!(outcomes.filter_map(Result::err).all(|error| error.kind() != Internal));
}

#[test]
fn no_wiring_of_control_flow_panics() {
    const OPS: [&str; 9] =
        ["Switch", "Merge", "Merge", "Enter", "Exit", "NextIteration", "LoopCond", "Identity", "LogicalNot"];
    let mut random = fastrand::Rng::with_seed(2);
    let mut loaded = 0;
    for _ in 0..1500 {
        let mut nodes = vec![input("n0", "DT_BOOL")];
        for index in 1..10 {
            let op = OPS[random.usize(..OPS.len())];
            let mut edge = |limit: usize| format!(" n{}:{}", random.usize(..limit), usize::from(random.u8(..5) == 0));
            let second = match op {
                "Switch" => edge(index),
                "Merge" => edge(10.min(index + 3)),
                _ => String::new(),
            };
            nodes.push(node(&format!("n{index} {op}{}{second}", edge(index)), json!({})));
        }
        match load(&[nodes]).and_then(|model| Interpreter::new(&model)?.prepare()) {
            Ok(()) => loaded += 1,
            Err(error) => assert_ne!(error.kind(), Internal, "{error}"),
        }
    }
    assert!(loaded > 0);
}
