//! A model whose file changes between calls gives its old answer, or an error.

use std::fs::{self, File};
use std::path::Path;

use serin::{DType, ErrorKind, Interpreter, Model};

use crate::support::builder::{self, Graph};
use crate::support::fails;

const MAPPED_ROWS: usize = 100_000;
const COPIED_ROWS: usize = 1_000;

/// Looks its input up in a table that is full of `value`, which it reads from the file in each invoke.
fn table(rows: usize, value: f32) -> Vec<u8> {
    let mut graph = Graph::default();
    let table = graph.constant("table", &[rows as i32], &vec![value; rows]);
    let row = graph.input("row", DType::I32, &[1]);
    let found = graph.output("found", DType::F32, &[1]);
    graph.op("GATHER", &[table, row], &[found]);
    builder::File::new([graph]).metadata("note", b"hello").build()
}

fn look_up(interpreter: &mut Interpreter) -> serin::Result<Vec<f32>> {
    interpreter.set_input_values(0, &[COPIED_ROWS as i32 - 1])?;
    interpreter.invoke()?;
    interpreter.output(0)?.to_floats()
}

/// An interpreter that has answered once, after which `change` was done to its file.
fn after(rows: usize, change: impl Fn(&Path)) -> Interpreter {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("table.tflite");
    fs::write(&path, table(rows, 1.0)).unwrap();
    let mut interpreter = Interpreter::new(&Model::from_file(&path).unwrap()).unwrap();
    assert_eq!(look_up(&mut interpreter).unwrap(), [1.0]);
    change(&path);
    interpreter
}

fn overwrite(path: &Path) {
    fs::write(path, table(MAPPED_ROWS, 2.0)).unwrap();
}

fn shorten(path: &Path) {
    File::create(path).unwrap();
}

fn overwrite_and_keep_the_time(path: &Path) {
    let time = fs::metadata(path).unwrap().modified().unwrap();
    overwrite(path);
    File::options().write(true).open(path).unwrap().set_modified(time).unwrap();
}

#[test]
fn each_call_that_reads_a_changed_file_fails() {
    for change in [overwrite, shorten, overwrite_and_keep_the_time] {
        let mut interpreter = after(MAPPED_ROWS, change);
        let model = interpreter.model().clone();
        fails(look_up(&mut interpreter), ErrorKind::Io, &["has changed"]);
        fails(interpreter.prepare(), ErrorKind::Io, &["has changed"]);
        fails(Interpreter::new(&model), ErrorKind::Io, &["has changed"]);
        fails(model.constant("table"), ErrorKind::Io, &["has changed"]);
        assert_eq!(model.metadata("note"), None);
    }
}

#[test]
fn a_range_of_a_file_is_watched_too() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("assets");
    let bytes = table(MAPPED_ROWS, 1.0);
    fs::write(&path, &bytes).unwrap();
    let model = Model::from_file_range(&File::open(&path).unwrap(), 0, bytes.len() as u64).unwrap();
    shorten(&path);
    fails(Interpreter::new(&model), ErrorKind::Io, &["has changed"]);
}

#[test]
fn a_small_file_keeps_its_old_answer() {
    for change in [overwrite, shorten] {
        assert_eq!(look_up(&mut after(COPIED_ROWS, change)).unwrap(), [1.0]);
    }
}

#[test]
fn a_file_may_be_deleted_renamed_or_replaced() {
    let delete = |path: &Path| fs::remove_file(path).unwrap();
    let rename = |path: &Path| fs::rename(path, path.with_extension("old")).unwrap();
    let replace = |path: &Path| {
        overwrite(&path.with_extension("new"));
        fs::rename(path.with_extension("new"), path).unwrap();
    };
    for change in [delete, rename, replace] {
        assert_eq!(look_up(&mut after(MAPPED_ROWS, change)).unwrap(), [1.0]);
    }
}

#[test]
fn a_plan_that_has_packed_all_its_weights_keeps_its_old_answer() {
    const SIZE: i32 = 200;
    let mut graph = Graph::default();
    let weights = graph.constant("weights", &[SIZE, SIZE], &vec![0.5f32; (SIZE * SIZE) as usize]);
    let row = graph.input("row", DType::F32, &[1, SIZE]);
    let sums = graph.output("sums", DType::F32, &[1, SIZE]);
    graph.op("FULLY_CONNECTED", &[row, weights], &[sums]);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("layer.tflite");
    fs::write(&path, builder::File::new([graph]).build()).unwrap();
    let mut interpreter = Interpreter::new(&Model::from_file(&path).unwrap()).unwrap();
    interpreter.prepare().unwrap();
    shorten(&path);

    interpreter.set_input_values(0, &[1f32; SIZE as usize]).unwrap();
    interpreter.invoke().unwrap();
    assert_eq!(interpreter.output(0).unwrap().to_floats().unwrap(), [100.0; SIZE as usize]);
    // Another shape needs another plan, which may read the file.
    interpreter.resize_input(0, &[2, SIZE as usize]).unwrap();
    fails(interpreter.invoke(), ErrorKind::Io, &["has changed"]);
}
