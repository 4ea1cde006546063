//! The latest additions to the `.tflite` schema either run or are named.

use std::fs;

use serin::ErrorKind::{InvalidModel, Io, NotFound, Unsupported};
use serin::{DType, Interpreter, Model};

use crate::support::builder::Field::{Bytes, I8, I32, I32s, I64, Table, Tables};
use crate::support::builder::{File, Graph, serialize, text};
use crate::support::{fails, load, run};

// Fields of a tensor.
const TYPE: u16 = 1;
const QUANTIZATION: u16 = 4;
const EXTERNAL_BUFFER: u16 = 10;

const E4M3: i8 = 21;
const E5M2: i8 = 22;

/// Adds to its input the constant that `addend` makes.
fn adding(addend: impl FnOnce(&mut Graph) -> i32) -> Graph {
    let mut graph = Graph::default();
    let x = graph.input("x", DType::F32, &[2]);
    let addend = addend(&mut graph);
    let y = graph.output("y", DType::F32, &[2]);
    graph.op("ADD", &[x, addend], &[y]);
    graph
}

/// Its constant is the eight bytes of `path` from the third on.
fn with_external_weights(path: &str, packing: &str) -> Vec<u8> {
    const ID: i32 = i32::MIN + 1;
    let graph = adding(|graph| {
        let addend = graph.tensor("addend", DType::F32, &[2]);
        graph.set_field(addend, EXTERNAL_BUFFER, I32(ID));
        addend
    });
    let mut root = File::new([graph]).root();
    root.push((8, Tables(vec![vec![(0, text("unused"))], vec![(0, text(path))]])));
    root.push((9, Tables(vec![vec![(0, I32(ID)), (1, I32(1)), (2, I64(2)), (3, I64(8)), (4, text(packing))]])));
    serialize(&root)
}

#[test]
#[cfg_attr(not(feature = "weight-files"), ignore = "needs the feature")]
fn external_buffers_come_from_beside_the_model_or_from_its_bundle() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.tflite");
    let weights = folder.path().join("weights.bin");
    let open = |file: Vec<u8>| {
        fs::write(&path, file).unwrap();
        Model::from_file(&path)
    };
    fails(open(with_external_weights("weights.bin", "")), Io, &["external weights", "weights.bin"]);
    fs::write(&weights, [0; 9]).unwrap();
    fails(open(with_external_weights("weights.bin", "")), InvalidModel, &["weights.bin", "truncated"]);
    fs::write(&weights, [&[0; 2][..], bytemuck::cast_slice(&[10_f32, 20.])].concat()).unwrap();
    fails(open(with_external_weights("../weights.bin", "")), InvalidModel, &["leaves the model's folder"]);
    fails(open(with_external_weights("weights.bin", "tiled")), Unsupported, &["tiled"]);
    fails(Model::from_bytes(&with_external_weights("weights.bin", "")), NotFound, &["weights.bin", "by path"]);

    let model = open(with_external_weights("weights.bin", "unpacked")).unwrap();
    assert_eq!(run(&mut Interpreter::new(&model).unwrap(), &[1., 2.]), [11., 22.]);
    #[cfg(feature = "pipeline")]
    {
        let bundle = folder.path().join("bundle.tflite");
        serin::pipeline::PipelineOptions::new().export(&model, &bundle).unwrap();
        let model = Model::from_bytes(&fs::read(bundle).unwrap()).unwrap();
        assert_eq!(run(&mut Interpreter::new(&model).unwrap(), &[1., 2.]), [11., 22.]);
    }
}

#[test]
fn float8_constants_run_and_other_float8_tensors_are_named() {
    for (code, bytes) in [(E4M3, [0x3c_u8, 0xc0]), (E5M2, [0x3e, 0xc0])] {
        for operator in ["CAST", "DEQUANTIZE"] {
            let graph = adding(|graph| {
                let stored = graph.constant("stored", &[2], &bytes);
                graph.set_field(stored, TYPE, I8(code));
                let addend = graph.tensor("addend", DType::F32, &[2]);
                graph.op(operator, &[stored], &[addend]);
                addend
            });
            assert_eq!(run(&mut Interpreter::new(&load(graph.build())).unwrap(), &[1., 1.]), [2.5, -1.]);
        }
    }
    let graph = adding(|graph| {
        let other = graph.input("other", DType::U8, &[2]);
        graph.set_field(other, TYPE, I8(E4M3));
        other
    });
    fails(Model::from_bytes(&graph.build()), Unsupported, &["'other'", "float8"]);
}

#[test]
fn quantisation_along_several_axes_is_named() {
    let multi_axis = (3, vec![(3, I32s(vec![0, 1]))], "multi-axis");
    let square_blocks = (2, vec![(2, I32(2)), (3, I32s(vec![2, 2]))], "several rows");
    for (kind, details, words) in [multi_axis, square_blocks] {
        let graph = adding(|graph| {
            let weights = graph.constant("weights", &[2, 2], &[1_i8; 4]);
            graph.set_field(weights, QUANTIZATION, Table(vec![(4, I8(kind)), (5, Table(details))]));
            weights
        });
        fails(Model::from_bytes(&graph.build()), Unsupported, &["'weights'", words]);
    }
}

#[test]
fn blocks_with_zero_points_are_named() {
    let with = |zero_points: [i8; 2]| {
        let graph = adding(|graph| {
            let scales = graph.constant("scales", &[2, 1], &[1_f32; 2]);
            let zero_points = graph.constant("zero_points", &[2, 1], &zero_points);
            let weights = graph.constant("weights", &[2, 2], &[1_i8; 4]);
            let blocks = vec![(0, I32(scales)), (1, I32(zero_points)), (2, I32(2))];
            graph.set_field(weights, QUANTIZATION, Table(vec![(4, I8(2)), (5, Table(blocks))]));
            weights
        });
        Model::from_bytes(&graph.build())
    };
    with([0, 0]).unwrap();
    fails(with([0, 3]), Unsupported, &["'weights'", "zero points"]);
}

#[test]
fn a_layer_with_its_own_scheme_of_quantisation_is_named() {
    let mut graph = Graph::default();
    let x = graph.input("x", DType::F32, &[1, 2]);
    let weights = graph.constant("weights", &[1, 2], &[1_f32; 2]);
    let y = graph.output("y", DType::F32, &[1, 1]);
    graph.op("FULLY_CONNECTED", &[x, weights], &[y]).options(vec![(5, Bytes(vec![1]))]);
    fails(Interpreter::new(&load(graph.build())), Unsupported, &["FULLY_CONNECTED", "quant_spec"]);
}
