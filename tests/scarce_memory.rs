//! A large allocation that the system refuses is an error, and the interpreter stays usable. This is alone in its
//! program, since it replaces the allocator. The fuzzer does the same to every operator.
#![allow(unsafe_code)]

mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use serin::{DType, ErrorKind, Interpreter, Model};
use support::builder::{Field, File, Graph};

const LARGE: usize = 32 << 10;
const MANY: i32 = 20_000;

struct Scarce;

// How many large allocations succeed before one fails.
thread_local!(static LEFT: Cell<isize> = const { Cell::new(-1) });

// SAFETY: every call that is not refused goes on to the system's allocator.
unsafe impl GlobalAlloc for Scarce {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let is_refused = layout.size() >= LARGE && LEFT.replace(LEFT.get() - 1) == 0;
        // SAFETY: the same contract.
        if is_refused { std::ptr::null_mut() } else { unsafe { System.alloc(layout) } }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Scarce = Scarce;

/// Refuses each large allocation in turn. An invoke with none refused must then end in `ending`.
#[track_caller]
fn survives(graph: Graph, ending: Result<(), ErrorKind>) {
    let file = graph.build();
    let mut refusals = 0;
    for served in 0.. {
        let model = Model::from_bytes(&file).unwrap();
        LEFT.set(served);
        let mut interpreter = Interpreter::new(&model);
        let result =
            interpreter.as_mut().map_err(|error| error.kind()).and_then(|it| it.invoke().map_err(|e| e.kind()));
        let was_refused = LEFT.replace(-1) < 0;
        refusals += usize::from(result == Err(ErrorKind::OutOfMemory));
        assert!(result == ending || (was_refused && result == Err(ErrorKind::OutOfMemory)), "{result:?}");
        let mut interpreter = interpreter.or_else(|_| Interpreter::new(&model)).unwrap();
        assert_eq!(interpreter.invoke().map_err(|error| error.kind()), ending);
        if !was_refused {
            break;
        }
    }
    assert!(refusals > 0);
}

#[test]
fn the_tables_of_a_convolution_with_many_groups_or_taps() {
    for (channels, rows) in [(MANY, 1), (1, MANY)] {
        let mut graph = Graph::default();
        let x = graph.input("x", DType::F32, &[1, rows, 1, channels]);
        let weights = graph.input("w", DType::F32, &[channels, rows, 1, 1]);
        let y = graph.output("y", DType::F32, &[1, 1, 1, channels]);
        let options = vec![(0, Field::I8(1)), (1, Field::I32(1)), (2, Field::I32(1))];
        graph.op("CONV_2D", &[x, weights], &[y]).options(options);
        survives(graph, Ok(()));
    }
}

#[test]
fn the_working_copies_of_unique() {
    let mut graph = Graph::default();
    let from = graph.input("from", DType::I32, &[]);
    let to = graph.constant("to", &[], &[MANY]);
    let by = graph.constant("by", &[], &[1]);
    let [all, distinct, places] = ["all", "distinct", "places"].map(|name| graph.output(name, DType::I32, &[MANY]));
    graph.op("RANGE", &[from, to, by], &[all]);
    graph.op("UNIQUE", &[all], &[distinct, places]);
    survives(graph, Ok(()));
}

#[test]
fn segment_numbers() {
    let mut graph = Graph::default();
    let data = graph.input("data", DType::F32, &[MANY]);
    let ids = graph.input("ids", DType::I32, &[MANY]);
    let sums = graph.output("sums", DType::F32, &[1]);
    graph.op("SEGMENT_SUM", &[data, ids], &[sums]);
    survives(graph, Ok(()));
}

#[test]
fn a_long_list_of_sizes_is_neither_copied_nor_quoted() {
    for operator in ["RESHAPE", "RESIZE_BILINEAR", "BROADCAST_TO"] {
        let mut graph = Graph::default();
        let x = graph.input("x", DType::F32, &[1; 4]);
        let sizes = graph.input("sizes", DType::I32, &[MANY]);
        let y = graph.output("y", DType::F32, &[1; 4]);
        graph.op(operator, &[x, sizes], &[y]);
        survives(graph, Err(ErrorKind::ShapeMismatch));
    }
}

#[test]
fn the_vectors_of_a_recurrent_layer() {
    let mut graph = Graph::default();
    let x = graph.input("x", DType::F32, &[1, 1]);
    let weights = graph.input("w", DType::F32, &[MANY, 1]);
    let [diagonal, bias] = ["r", "b"].map(|name| graph.input(name, DType::F32, &[MANY]));
    let state = graph.variable("state", &[1, MANY]);
    let y = graph.output("y", DType::F32, &[1, MANY]);
    graph.op("RNN", &[x, weights, diagonal, bias, state], &[y]);
    survives(graph, Ok(()));
}

#[test]
fn a_branch_and_its_caller_pass_the_same_buffers_around() {
    let [mut main, mut branch]: [Graph; 2] = Default::default();
    let condition = main.input("condition", DType::Bool, &[]);
    let x = main.input("x", DType::F32, &[MANY]);
    let y = main.output("y", DType::F32, &[MANY]);
    main.op("IF", &[condition, x], &[y]).options(vec![(0, Field::I32(1)), (1, Field::I32(1))]);
    let x = branch.input("x", DType::F32, &[MANY]);
    let y = branch.output("y", DType::F32, &[MANY]);
    branch.op("NEG", &[x], &[y]);
    let model = Model::from_bytes(&File::new([main, branch]).build()).unwrap();
    let mut interpreter = Interpreter::new(&model).unwrap();
    interpreter.invoke().unwrap();
    LEFT.set(0);
    for _ in 0..3 {
        interpreter.invoke().unwrap();
    }
    assert_eq!(LEFT.replace(-1), 0, "a warm invoke asked for a large buffer");
}

#[test]
#[cfg(feature = "audio")]
fn a_longer_sound_asks_for_no_more_large_buffers() {
    use serin::pipeline::{Audio, PipelineOptions};

    let mut graph = Graph::default();
    let x = graph.input("x", DType::F32, &[1, 100]);
    graph.add_output(x);
    let model = Model::from_bytes(&graph.build()).unwrap();
    let file = r#"{"inputs": {"type": "audio", "sample_rate": 8000}, "outputs": {"type": "classes", "average": true}}"#;
    for rate in [8000, 6000] {
        let [short, long] = [10_000, 80_000].map(|frames| {
            let mut pipeline = PipelineOptions::new().json(file).create(&model).unwrap();
            let samples = vec![1; 2 * frames];
            LEFT.set(isize::MAX);
            pipeline.run(Audio::from_i16(&samples, rate, 2)).unwrap();
            isize::MAX - LEFT.replace(-1)
        });
        assert_eq!(short, long);
    }
}
