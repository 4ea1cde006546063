//! The ways to load a model, and what it then tells.

use std::fs::{self, File};
use std::sync::Arc;

use serin::{DType, ErrorKind, Interpreter, Model};

use crate::support::{fails, load, models, run};

fn computes(model: &Model) {
    assert_eq!(run(&mut Interpreter::new(model).unwrap(), &[1., 2.]), [20., 40.]);
}

struct Part(Arc<[u8]>, usize);

impl AsRef<[u8]> for Part {
    fn as_ref(&self) -> &[u8] {
        &self.0[self.1..]
    }
}

#[test]
fn a_file_loads_whatever_its_name_and_may_then_be_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("Modèle 1.TFLITE");
    fs::write(&path, models::arithmetic()).unwrap();
    let model = Model::from_file(&path).unwrap();
    drop(folder);
    computes(&model);
}

#[test]
fn a_range_of_a_file_loads_from_any_offset() {
    let folder = tempfile::tempdir().unwrap();
    let model = models::arithmetic();
    let path = folder.path().join("assets");
    let len = model.len() as u64;
    fs::write(&path, [&[7; 4099], &model[..], b"more"].concat()).unwrap();
    let file = File::open(path).unwrap();
    fails(Model::from_file_range(&file, 4099, len + 5), ErrorKind::Io, &["past the file's"]);
    fails(Model::from_file_range(&file, u64::MAX, 2), ErrorKind::Io, &[]);
    fails(Model::from_file_range(&file, 0, 0), ErrorKind::UnknownFormat, &[]);
    let model = Model::from_file_range(&file, 4099, len).unwrap();
    drop(file);
    computes(&model);
}

#[test]
fn copied_bytes_may_then_change() {
    let mut bytes = models::arithmetic();
    let model = Model::from_bytes(&bytes).unwrap();
    bytes.fill(0);
    computes(&model);
}

#[test]
fn a_buffer_loads_at_any_alignment_and_lives_as_long_as_it_is_needed() {
    for offset in 0..9 {
        let buffer: Arc<[u8]> = [vec![0; offset], models::arithmetic()].concat().into();
        let model = Model::from_buffer(Part(buffer.clone(), offset)).unwrap();
        let mut interpreter = Interpreter::new(&model).unwrap();
        drop(model);
        assert_eq!(run(&mut interpreter, &[1., 2.]), [20., 40.]);
        assert_eq!(Arc::strong_count(&buffer), 2);
        drop(interpreter);
        assert_eq!(Arc::strong_count(&buffer), 1);
    }
}

#[test]
fn each_kind_of_bad_file_has_its_own_error() {
    let folder = tempfile::tempdir().unwrap();
    let model = models::arithmetic();
    fails(Model::from_file(folder.path().join("absent.tflite")), ErrorKind::Io, &["absent.tflite"]);
    fails(Model::from_file(folder.path()), ErrorKind::Io, &["folder"]);
    fails(Model::from_bytes(b""), ErrorKind::UnknownFormat, &[]);
    fails(Model::from_bytes(b"\x89PNG\r\n\x1a\n and so on"), ErrorKind::UnknownFormat, &[]);
    fs::write(folder.path().join("half.tflite"), &model[..model.len() / 2]).unwrap();
    fails(Model::from_file(folder.path().join("half.tflite")), ErrorKind::InvalidModel, &["half.tflite", "truncated"]);
}

#[test]
fn a_model_describes_its_inputs_outputs_and_signatures() {
    let model = load(models::arithmetic());
    let ([x], [product], [signature]) = (model.inputs(), model.outputs(), model.signatures()) else { panic!() };
    assert_eq!((x.name(), x.dtype(), x.shape()), ("x", DType::F32, Some(&[1, 2][..])));
    assert_eq!([0, 1, 2, 99].map(|axis| x.is_free(axis)), [true, false, false, false]);
    assert_eq!((product.to_string(), product.quantization()), ("float32 [?,2]".to_owned(), None));
    let a = &signature.inputs()[0];
    let result = &signature.outputs()[0];
    assert_eq!([signature.name(), a.name(), a.tensor_name(), result.name()], ["serving_default", "a", "x", "result"]);
    fails(model.signature("other"), ErrorKind::NotFound, &["'other'", "'serving_default'"]);
    assert_eq!(load(models::quantized()).inputs()[0].quantization().unwrap().uniform(), Some((0.5, 1)));
}

#[test]
fn a_model_gives_its_metadata_and_weights() {
    let model = load(models::arithmetic());
    assert!(model.metadata_names().eq(["note"]));
    assert_eq!((model.metadata("note"), model.metadata("other")), (Some(&b"hello"[..]), None));
    let names: Vec<String> = model.tensors().map(|tensor| tensor.name().to_owned()).collect();
    assert_eq!(names, ["x", "bias", "sum", "ten", "product"]);
    assert_eq!(model.tensor("bias").unwrap().constant().unwrap().view().values::<f32>().unwrap(), [1., 2.]);
    assert!(model.tensor("sum").unwrap().constant().is_none());
    fails(model.tensor("other"), ErrorKind::NotFound, &["'other'"]);
}

#[test]
fn a_model_with_unknown_operators_loads_and_lists_them() {
    let model = load(models::missing());
    let nodes: Vec<_> =
        model.nodes().map(|node| (node.name(), node.operator(), node.unsupported().is_some())).collect();
    assert_eq!(
        nodes,
        [("0", "ADD", false), ("1", "Unheard", true), ("2", "Unheard", true), ("3", "FlexUnheard", true)]
    );
    let words = ["Unheard (node 1 and 1 more)", "register", "FlexUnheard (node 3)"];
    fails(Interpreter::new(&model), ErrorKind::Unsupported, &words);
}
