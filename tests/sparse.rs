//! Constants that a file stores sparsely.

use serin::{DType, ErrorKind, Model};

use crate::support::builder::Field::*;
use crate::support::builder::Graph;
use crate::support::{fails, start};

/// A `[2, 4]` matrix in blocks of two columns, as compressed rows.
fn matrix(starts: &[i32], columns: &[i32], values: &[f32]) -> Vec<u8> {
    let mut graph = Graph::default();
    let stored = graph.constant("stored", &[2, 4], values);
    let dense = graph.output("dense", DType::F32, &[2, 4]);
    let list = |numbers: &[i32]| Table(vec![(0, I32s(numbers.to_vec()))]);
    let compressed = vec![(0, I8(1)), (2, I8(1)), (3, list(starts)), (4, I8(1)), (5, list(columns))];
    let levels = Tables(vec![vec![(1, I32(2))], compressed, vec![(1, I32(2))]]);
    graph.sparsify(stored, vec![(0, I32s(vec![0, 1, 2])), (1, I32s(vec![1])), (2, levels)]);
    graph.op("DENSIFY", &[stored], &[dense]);
    graph.build()
}

fn dense(file: Vec<u8>) -> Vec<f32> {
    let mut interpreter = start(file);
    interpreter.invoke().unwrap();
    interpreter.output(0).unwrap().to_floats().unwrap()
}

#[test]
fn absent_blocks_are_zero() {
    assert_eq!(dense(matrix(&[0, 1, 2], &[1, 0], &[1.0, 2.0, 3.0, 4.0])), [0.0, 0.0, 1.0, 2.0, 3.0, 4.0, 0.0, 0.0]);
    assert_eq!(dense(matrix(&[0, 0, 0], &[], &[])), [0.0; 8]);
}

#[test]
fn indices_that_do_not_fit_are_refused() {
    for (starts, columns, count) in
        [(&[0, 1, 2][..], [2, 0], 4), (&[0, 1], [1, 0], 4), (&[0, 2, 1], [1, 0], 4), (&[0, 1, 2], [1, 0], 3)]
    {
        fails(Model::from_buffer(matrix(starts, &columns, &vec![1.0; count])), ErrorKind::InvalidModel, &["'stored'"]);
    }
}
