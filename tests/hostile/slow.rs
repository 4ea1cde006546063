//! Single nodes that would run for hours if they were computed in the plain way, or to their end.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use serin::{DType, ErrorKind, Interpreter, Model};

use super::run;
use crate::support::builder::{Field, Graph};

#[test]
fn a_cancel_stops_a_layer_that_has_begun() {
    const ROWS: i32 = 1 << 24;
    const TAPS: i32 = 1 << 14;
    for operator in ["CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D", "MaxPoolingWithArgmax2D"] {
        let mut graph = Graph::default();
        let x = graph.input("x", DType::F32, &[1, ROWS, 1, 1]);
        let y = graph.output("y", DType::F32, &[1, ROWS, 1, 1]);
        let mut inputs = vec![x];
        let mut options = vec![(1, Field::I32(1)), (2, Field::I32(1))];
        if operator == "MAX_POOL_2D" {
            options.extend([(3, Field::I32(1)), (4, Field::I32(TAPS))]);
        } else {
            inputs.push(graph.constant("w", &[1, TAPS, 1, 1], &[1f32; TAPS as usize]));
        }
        if operator == "MaxPoolingWithArgmax2D" {
            let places = graph.output("places", DType::F32, &[1, ROWS, 1, 1]);
            graph.op(operator, &[x], &[y, places]).custom_options(bytemuck::cast_slice(&[1, 1, 1, 1, TAPS, 0]));
        } else {
            graph.op(operator, &inputs, &[y]).options(options);
        }
        let mut interpreter = Interpreter::new(&Model::from_bytes(&graph.build()).unwrap()).unwrap();
        interpreter.prepare().unwrap();
        let token = interpreter.cancel_token();
        let (running, ended) = channel::<()>();
        thread::spawn(move || {
            while ended.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                token.cancel();
            }
        });
        assert_eq!(interpreter.invoke().unwrap_err().kind(), ErrorKind::Cancelled, "{operator}");
        drop(running);
    }
}

#[test]
fn a_vast_radius_takes_linear_time() {
    const LEN: i32 = 1 << 18;
    let mut graph = Graph::default();
    let x = graph.constant("x", &[LEN], &vec![1f32; LEN as usize]);
    let y = graph.output("y", DType::F32, &[LEN]);
    let options = vec![(0, Field::I32(LEN)), (2, Field::F32(1.0)), (3, Field::F32(0.5))];
    graph.op("LOCAL_RESPONSE_NORMALIZATION", &[x], &[y]).options(options);
    let interpreter = run(graph.build()).unwrap();
    assert!(interpreter.output(0).unwrap().values::<f32>().unwrap().iter().all(|y| (y * 512.0 - 1.0).abs() < 1e-5));
}

#[test]
fn empty_rows_are_hashed_once() {
    let project = |rows| {
        let mut graph = Graph::default();
        let seeds = graph.constant("seeds", &[2, 2], &[1f32, 2., 3., 4.]);
        let x = graph.input("x", DType::F32, &[rows, 0]);
        let y = graph.output("y", DType::I32, &[4]);
        graph.op("LSH_PROJECTION", &[seeds, x], &[y]).options(vec![(0, Field::I8(2))]);
        let mut interpreter = Interpreter::new(&Model::from_bytes(&graph.build()).unwrap()).unwrap();
        interpreter.invoke().unwrap();
        interpreter.output(0).unwrap().values::<i32>().unwrap().to_vec()
    };
    assert_eq!(project(1 << 30), project(1));
}

#[test]
fn a_vast_layer_on_constants_is_left_to_an_invoke_which_can_be_cancelled() {
    const ROWS: i32 = 1 << 14;
    let mut graph = Graph::default();
    let [x, w] = ["x", "w"].map(|name| graph.constant(name, &[1, ROWS, 1, 1], &vec![1f32; ROWS as usize]));
    let y = graph.output("y", DType::F32, &[1, ROWS, 1, 1]);
    graph.op("CONV_2D", &[x, w], &[y]).options(vec![(1, Field::I32(1)), (2, Field::I32(1))]);
    let mut interpreter = Interpreter::new(&Model::from_bytes(&graph.build()).unwrap()).unwrap();
    assert_eq!(interpreter.profile(1).unwrap().len(), 1);
}
