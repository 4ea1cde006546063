//! Each limit refuses what is past it, and can be changed.

use std::thread;

use serin::ErrorKind::LimitExceeded;
use serin::{DType, Interpreter, Limit, Model, ModelOptions, Result};

use crate::support::builder::{Field, File, Graph};
use crate::support::{fails, load, models, run};

fn limited(limit: Limit, value: usize, file: &[u8]) -> Result<Model> {
    ModelOptions::new().limit(limit, value as u64).load_buffer(file.to_vec())
}

#[test]
fn a_model_is_refused_just_past_a_limit() {
    let file = models::arithmetic();
    for (limit, needed) in [(Limit::FileBytes, file.len()), (Limit::Nodes, 5), (Limit::Rank, 2), (Limit::Elements, 2)] {
        assert_eq!(limited(limit, needed, &file).unwrap().limit(limit), needed as u64);
        fails(limited(limit, needed - 1, &file), LimitExceeded, &[&format!("{limit:?} limit of {}", needed - 1)]);
    }
}

#[test]
fn a_limit_cannot_be_raised_past_its_most() {
    assert_eq!(limited(Limit::Rank, 1000, &models::arithmetic()).unwrap().limit(Limit::Rank), 16);
}

#[test]
fn the_limits_of_one_model_do_not_reach_another() {
    let file = models::arithmetic();
    let mut small = Interpreter::new(&limited(Limit::Elements, 10, &file).unwrap()).unwrap();
    fails(small.resize_input(0, &[6, 2]), LimitExceeded, &["input 'x'", "12"]);
    assert_eq!(run(&mut small, &[0., 0.]), [10., 20.]);
    Interpreter::new(&load(file)).unwrap().resize_input(0, &[6, 2]).unwrap();
}

#[test]
fn interpreters_share_the_memory_limit_and_give_their_part_back() {
    let model = limited(Limit::MemoryBytes, 1 << 20, &models::arithmetic()).unwrap();
    let [mut first, mut second] = [(); 2].map(|()| Interpreter::new(&model).unwrap());
    first.resize_input(0, &[80_000, 2]).unwrap();
    fails(first.invoke(), LimitExceeded, &["MemoryBytes"]);
    fails(second.resize_input(0, &[80_000, 2]), LimitExceeded, &["MemoryBytes"]);
    first.resize_input(0, &[1, 2]).unwrap();
    second.resize_input(0, &[80_000, 2]).unwrap();
    assert_eq!(run(&mut first, &[0., 0.]), [10., 20.]);
}

#[test]
fn endless_recursion_is_refused_within_a_small_stack() {
    let mut graph = Graph::default();
    let x = graph.input("x", DType::Bool, &[]);
    let y = graph.output("y", DType::Bool, &[]);
    graph.op("IF", &[x, x], &[y]).options(vec![(0, Field::I32(1)), (1, Field::I32(1))]);
    let file = File::new([graph.clone(), graph]).build();
    let check = move || {
        fails(Interpreter::new(&load(file.clone())).unwrap().invoke(), LimitExceeded, &["Nesting limit of 32"]);
        let shallow = limited(Limit::Nesting, 3, &file).unwrap();
        fails(Interpreter::new(&shallow).unwrap().invoke(), LimitExceeded, &["Nesting limit of 3"]);
    };
    thread::Builder::new().stack_size(512 << 10).spawn(check).unwrap().join().unwrap();
}

#[test]
fn a_shape_that_fits_the_memory_limit_fits_it_after_any_other() {
    const ROW_BYTES: usize = 8;
    let rows = 60_000;
    // The input and the output, and a little for the kernel.
    let model = limited(Limit::MemoryBytes, 2 * rows * ROW_BYTES + (32 << 10), &models::arithmetic()).unwrap();
    let mut interpreter = Interpreter::new(&model).unwrap();
    for rows in [rows - 100, rows, rows / 2, rows, rows - 1] {
        interpreter.set_input(0, serin::TensorView::new(&[rows, 2], &vec![1f32; 2 * rows])).unwrap();
        interpreter.invoke().unwrap();
        assert_eq!(interpreter.output(0).unwrap().values::<f32>().unwrap(), [20., 30.].repeat(rows));
    }
}
