//! What a model tells, and the feeds and fetches that it takes.

use std::fs;
use std::sync::Arc;

use serde_json::json;
use serin::ErrorKind::*;
use serin::{DType, Interpreter, Model, ModelOptions, TensorInfo, TensorView};

use super::nodes::*;
use crate::support::{self, fails, graphs};

fn names(tensors: &[TensorInfo]) -> Vec<&str> {
    tensors.iter().map(TensorInfo::name).collect()
}

#[test]
fn a_sharded_model_tells_its_ends_and_weights_and_takes_batches() {
    let folder = tempfile::tempdir().unwrap();
    graphs::sharded().into_iter().for_each(|(name, file)| fs::write(folder.path().join(name), file).unwrap());
    let model = Model::from_file(folder.path()).unwrap();
    assert_eq!((model.version(), names(model.outputs())), (Some("175.12"), vec!["y"]));
    assert_eq!(model.inputs()[0].to_string(), "float32 [?,2]");
    assert_eq!(model.tensor("w").unwrap().constant().unwrap().view().to_floats().unwrap(), [1.0, -2.0, 3.0, 4.0]);
    let mut interpreter = Interpreter::new(&model).unwrap();
    let outputs = interpreter.predict(&[TensorView::new(&[2, 2], &[1f32, 2.0, 1.0, 0.0])]).unwrap();
    assert_eq!(outputs[0].to_floats().unwrap(), [7.0, 6.0, 1.0, 0.0]);
    fails(interpreter.predict(&[]), InvalidArgument, &["1 inputs", "'x'"]);

    let marked = [&b"\xef\xbb\xbf\r\n"[..], &graphs::sharded()[0].1].concat();
    fails(Model::from_bytes(&marked), NotFound, &["shard1.bin", "weight prefix"]);
    ModelOptions::new().weight_prefix(folder.path().to_str().unwrap()).load_bytes(&marked).unwrap();
    fs::write(folder.path().join("shard2.bin"), [0; 9]).unwrap();
    fails(Model::from_file(folder.path()), InvalidModel, &["\"shard2.bin\" (9 bytes)", "short"]);
    fs::remove_file(folder.path().join("shard2.bin")).unwrap();
    fails(Model::from_file(folder.path()), Io, &["shard2.bin"]);
}

#[test]
fn a_binary_graph_has_its_weights_within_or_beside_it() {
    let doubled = |model: Model| support::run(&mut Interpreter::new(&model).unwrap(), &[2.0]);
    let floats = [3f32, 4.0].map(f32::to_le_bytes).concat();
    assert_eq!(doubled(Model::from_bytes(&binary(&field(4, &floats))).unwrap()), [6.0, 8.0]);
    assert_eq!(doubled(Model::from_bytes(&binary(&field(5, &floats[..4]))).unwrap()), [6.0, 6.0]);

    let folder = tempfile::tempdir().unwrap();
    let manifest = json!([{"paths": ["shard"], "weights": [{"name": "w", "shape": [2], "dtype": "float32"}]}]);
    let files = [
        ("tensorflowjs_model.pb", binary(&[])),
        ("weights_manifest.json", manifest.to_string().into()),
        ("shard", floats),
    ];
    files.iter().for_each(|(name, file)| fs::write(folder.path().join(name), file).unwrap());
    let model = Model::from_file(folder.path().join(files[0].0)).unwrap();
    assert_eq!(model.version(), Some("27.12"));
    assert_eq!(doubled(model), [6.0, 8.0]);
}

#[test]
fn only_what_a_request_needs_matters() {
    let nodes =
        plain("decoded Mystery file; same Identity decoded; sum Add same gain; twice Add sum sum; odd Enigma sum");
    let model = load(&[vec![input("file", "DT_STRING"), float("gain", 10.0)], nodes]).unwrap();
    assert_eq!(names(model.outputs()), ["twice", "odd"]);
    fails(Interpreter::new(&model), Unsupported, &["Mystery (node decoded)", "Enigma (node odd)"]);
    assert!(!cut(&model, &[], &["twice"]).unwrap_err().message().contains("Enigma"));
    fails(cut(&model, &["same"], &["odd:1"]), Unsupported, &["Enigma (node odd)"]);
    fails(cut(&model, &["same"], &["sum:1"]), NotFound, &["sum:1", "fewer outputs"]);

    let mut interpreter = cut(&model, &["same"], &["twice:0", "sum", "same"]).unwrap();
    assert_eq!((names(interpreter.inputs()), interpreter.model().inputs()[0].dtype()), (vec!["same"], DType::String));
    assert_eq!(compute(&mut interpreter, &[1.0]).unwrap(), [22.0, 11.0, 1.0]);
    let mut interpreter = cut(&model, &["decoded", "gain"], &["sum"]).unwrap();
    assert_eq!(compute(&mut interpreter, &[1.0]).unwrap(), [11.0]);
    assert_eq!(compute(&mut interpreter, &[1.0, 2.0]).unwrap(), [3.0]);

    fails(cut(&model, &[], &["nothing"]), NotFound, &["'nothing'"]);
    fails(cut(&model, &["same"], &["sum:1"]), NotFound, &["sum:1"]);
    fails(cut(&model, &["same", "same:0"], &[]), InvalidArgument, &["twice"]);
}

#[test]
fn a_signature_orders_and_names_the_ends() {
    let nodes = [vec![input("a", "DT_FLOAT"), input("b", "DT_FLOAT")], plain("less Sub a b; more Add a b")].concat();
    let inputs = r#""inputs": {"z": {"name": "b:0"}, "y": {"name": "a:0"}}"#;
    let outputs = r#""outputs": {"sum": {"name": "more"}, "gap": {"name": "less"}}"#;
    let file = format!(r#"{{"modelTopology": {}, "signature": {{{inputs}, {outputs}}}}}"#, json!({"node": nodes}));
    let model = Model::from_bytes(file.as_bytes()).unwrap();
    assert_eq!(compute(&mut Interpreter::new(&model).unwrap(), &[1.0, 5.0]).unwrap(), [6.0, 4.0]);
    let mut interpreter = cut(&model, &[], &["gap"]).unwrap();
    interpreter.set_input_scalar("z", 2.0).unwrap();
    assert_eq!(compute(&mut interpreter, &[]).unwrap(), [-2.0]);
}

#[test]
fn an_initializer_fills_the_table_of_a_resource_input() {
    let main = [
        vec![input("key", "DT_INT32"), input("table", "DT_RESOURCE"), float("none", -1.0)],
        plain("found LookupTableFindV2 table key none"),
    ];
    let initializer = [
        vec![int("k", 4), float("v", 2.5)],
        plain("made HashTableV2; out Identity made; fill LookupTableImportV2 made k v"),
    ];
    let model = load_json(&json!({
        "modelTopology": {"node": main.concat()},
        "signature": {"inputs": {"key": {"name": "key:0"}, "t": {"name": "table:0", "resourceId": 7}}},
        "modelInitializer": {"node": initializer.concat()},
        "initializerSignature": {"outputs": {"o": {"name": "out:0", "resourceId": 7}}},
    }));
    let mut interpreter = Interpreter::new(&model.unwrap()).unwrap();
    assert_eq!([4.0, 5.0].map(|key| compute(&mut interpreter, &[key]).unwrap()[0]), [2.5, -1.0]);
}

#[test]
fn the_last_handle_takes_the_weights_with_it() {
    let file: Arc<[u8]> = binary(&field(4, &[0; 8])).into();
    let interpreter = cut(&Model::from_buffer(file.clone()).unwrap(), &[], &["y"]).unwrap();
    assert_eq!(Arc::strong_count(&file), 2);
    drop(interpreter);
    assert_eq!(Arc::strong_count(&file), 1);
}
