//! Setting inputs, rightly and wrongly.

use serin::ErrorKind::*;
use serin::{DType, TensorBuf, TensorView};

use crate::support::builder::Graph;
use crate::support::{fails, models, run, start};

#[test]
fn inputs_start_as_zeros_and_persist() {
    let mut interpreter = start(models::arithmetic());
    interpreter.invoke().unwrap();
    assert_eq!(interpreter.output(0).unwrap().values::<f32>().unwrap(), [10., 20.]);
    interpreter.set_input_values(0, &[1f32, 1.]).unwrap();
    for _ in 0..2 {
        interpreter.invoke().unwrap();
        assert_eq!(interpreter.output(0).unwrap().values::<f32>().unwrap(), [20., 30.]);
    }
    assert_eq!(interpreter.input(0).unwrap().values::<f32>().unwrap(), [1., 1.]);
}

#[test]
fn a_tensor_is_found_by_index_own_name_or_signature_name() {
    let interpreter = start(models::arithmetic());
    assert_eq!(["x", "x:0", "a"].map(|name| interpreter.input_index(name).unwrap()), [0; 3]);
    assert_eq!(["product", "result"].map(|name| interpreter.output_index(name).unwrap()), [0; 2]);
    fails(interpreter.input(1), IndexOutOfRange, &["input 1", "'x'"]);
    fails(interpreter.input("y"), NotFound, &["'y'", "'x'"]);
    fails(interpreter.output(usize::MAX), IndexOutOfRange, &["'product'"]);
    fails(interpreter.output("sum"), NotFound, &["'sum'"]);
}

#[test]
fn a_new_shape_resizes() {
    let mut interpreter = start(models::arithmetic());
    for rows in [3, 0, 1, 3] {
        interpreter.set_input(0, TensorView::new(&[rows, 2], &vec![1f32; 2 * rows])).unwrap();
        interpreter.invoke().unwrap();
        let output = interpreter.output(0).unwrap();
        assert_eq!((output.shape(), output.to_floats().unwrap()), (&[rows, 2][..], [20., 30.].repeat(rows)));
    }
    interpreter.resize_input(0, &[3, 2]).unwrap();
    assert_eq!(interpreter.input(0).unwrap().values::<f32>().unwrap(), [1.; 6]);
    interpreter.resize_input(0, &[1, 1, 2]).unwrap();
    assert_eq!(interpreter.input(0).unwrap().values::<f32>().unwrap(), [0.; 2]);
    assert_eq!(run(&mut interpreter, &[1., 2.]), [20., 40.]);
    assert_eq!(interpreter.output(0).unwrap().shape(), [1, 1, 2]);
}

#[test]
fn a_bad_input_names_both_sides_and_changes_nothing() {
    let mut interpreter = start(models::fixed());
    interpreter.set_input_values(0, &[1f32, 2., 3., 4.]).unwrap();
    let wrong_type = "input 'image' wants float32 [1,4], got uint8 [1,3]";
    fails(interpreter.set_input(0, TensorView::new(&[1, 3], &[0u8; 3])), TypeMismatch, &[wrong_type]);
    fails(interpreter.set_input(0, TensorView::new(&[4], &[0f32; 4])), ShapeMismatch, &["'image'", "[1,4]", "[4]"]);
    fails(interpreter.set_input(0, TensorView::new(&[1, 4], &[0f32; 3])), SizeMismatch, &["'image'", "16", "12"]);
    fails(interpreter.set_input(0, TensorView::new(&[usize::MAX, 4], &[0f32; 4])), LimitExceeded, &["'image'"]);
    fails(interpreter.set_input_values(0, &[0i32; 4]), TypeMismatch, &["'image'", "float32", "int32"]);
    fails(interpreter.set_input_values(0, &[0f32; 5]), SizeMismatch, &["'image'", "4", "5"]);
    fails(interpreter.set_input_bytes(0, &[0; 17]), SizeMismatch, &["'image'", "16", "17"]);
    fails(interpreter.set_input_floats(0, &[]), SizeMismatch, &["'image'"]);
    fails(interpreter.set_input_strings(0, &["a"; 4]), TypeMismatch, &["'image'"]);
    fails(interpreter.set_input_scalar(0, 1), SizeMismatch, &["'image'"]);
    fails(interpreter.resize_input(0, &[1; 17]), LimitExceeded, &["'image'", "rank"]);
    fails(interpreter.input_mut(0).unwrap().into_values::<u8>(), TypeMismatch, &["'image'"]);
    interpreter.invoke().unwrap();
    assert_eq!(interpreter.output(0).unwrap().values::<f32>().unwrap(), [1., 2., 3., 4.]);
}

#[test]
fn a_resize_that_the_model_blocks_names_the_input_and_the_node() {
    let mut interpreter = start(models::fixed());
    interpreter.set_input(0, TensorView::new(&[2, 4], &[0f32; 8])).unwrap();
    let words = ["input 'image' wants float32 [1,4], got float32 [2,4]", "node 0 (RESHAPE)"];
    fails(interpreter.prepare(), ShapeMismatch, &words);
    fails(interpreter.invoke(), ShapeMismatch, &words);
    interpreter.set_input(0, TensorView::new(&[1, 4], &[5f32; 4])).unwrap();
    interpreter.invoke().unwrap();
    assert_eq!(interpreter.output(0).unwrap().values::<f32>().unwrap(), [5.; 4]);
}

#[test]
fn a_scalar_converts_to_the_inputs_type_if_it_fits() {
    let mut interpreter = start(models::scalars());
    for index in 0..7 {
        interpreter.set_input_scalar(index, true).unwrap();
    }
    let refused = [("uint8", 256.), ("uint8", -1.), ("int8", 128.), ("int16", 4e4), ("int32", 0.5), ("bool", 2.)];
    let extreme = [("int64", 2f64.powi(63)), ("int64", f64::NAN), ("int32", f64::INFINITY), ("float32", 1e39)];
    for (name, value) in refused.into_iter().chain(extreme) {
        fails(interpreter.set_input_scalar(name, value), InvalidValue, &[name, &format!("{value:?}")]);
    }
    fails(interpreter.set_input_scalar("int64", u64::MAX), InvalidValue, &[]);
    interpreter.invoke().unwrap();
    for index in 0..7 {
        assert_eq!(interpreter.output(index).unwrap().to_floats().unwrap(), [1.]);
    }
    interpreter.set_input_scalar("int64", i64::MIN + 1).unwrap();
    interpreter.set_input_scalar("int8", -128.).unwrap();
    interpreter.set_input_scalar("float32", f64::NEG_INFINITY).unwrap();
    assert_eq!(interpreter.input("int64").unwrap().values::<i64>().unwrap(), [i64::MIN + 1]);
    assert_eq!(interpreter.input("int8").unwrap().values::<i8>().unwrap(), [-128]);
    assert_eq!(interpreter.input("float32").unwrap().values::<f32>().unwrap(), [f32::NEG_INFINITY]);
}

#[test]
fn floats_are_quantised_and_dequantised_on_request() {
    let mut interpreter = start(models::quantized());
    assert_eq!(run(&mut interpreter, &[0.25, -0.25, 1e9, -3.1]), [0.5, -0.5, 63., -3.]);
    assert_eq!(interpreter.output(0).unwrap().values::<i8>().unwrap(), [2, 0, 127, -5]);
    fails(interpreter.output(0).unwrap().read_floats(&mut [0.; 3]), SizeMismatch, &["output 'levels'"]);
    fails(start(models::scalars()).set_input_floats("int32", &[1.]), TypeMismatch, &["neither float nor quantised"]);
}

#[test]
fn floats_follow_a_scale_for_each_channel_and_fill_narrow_floats() {
    let mut graph = Graph::default();
    let levels = graph.input("levels", DType::U8, &[2, 2, 2]);
    let halves = graph.input("halves", DType::F16, &[-1]);
    graph.quantize(levels, &[1., 0.5], &[0, 10], 1);
    graph.add_output(levels);
    graph.add_output(halves);
    let mut interpreter = start(graph.build());
    interpreter.set_input_floats("halves", &[0.5, -2., 3.]).unwrap();
    assert_eq!(run(&mut interpreter, &[2.; 8]), [2.; 8]);
    assert_eq!(interpreter.output(0).unwrap().bytes(), [2, 2, 14, 14, 2, 2, 14, 14]);
    assert_eq!(interpreter.output(1).unwrap().to_floats().unwrap(), [0.5, -2., 3.]);
}

#[test]
fn strings_hold_any_bytes() {
    let mut interpreter = start(models::strings());
    let words: [&[u8]; 4] = [b"", "héron 🐦".as_bytes(), b"a\0b", b"\xff"];
    interpreter.set_input_strings("words", &words).unwrap();
    interpreter.set_input_values("indices", &[3, 2, 1, 0]).unwrap();
    interpreter.invoke().unwrap();
    assert!(interpreter.output(0).unwrap().strings().unwrap().eq(words.into_iter().rev()));

    let again = interpreter.output(0).unwrap().to_buf().unwrap();
    interpreter.set_input(0, again.view()).unwrap();
    fails(interpreter.input_mut(0), TypeMismatch, &["'words'"]);
    fails(interpreter.set_input_bytes(0, &[9, 0, 0, 0]), InvalidValue, &["'words'"]);
    fails(
        interpreter.set_input(0, TensorView::from_bytes(DType::String, &[5], again.view().bytes())),
        SizeMismatch,
        &[],
    );
    fails(TensorBuf::from_strings(&[2], &["a"]), SizeMismatch, &[]);
    interpreter.invoke().unwrap();
    assert!(interpreter.output(0).unwrap().strings().unwrap().eq(words));
}

#[test]
fn a_size_that_the_model_fixes_changes_only_by_a_resize() {
    let mut graph = Graph::default();
    let sound = graph.input("sound", DType::F32, &[1, 3, 40, -1]);
    graph.add_output(sound);
    let mut interpreter = start(graph.build());
    let set = |interpreter: &mut serin::Interpreter, shape: &[usize]| {
        interpreter.set_input(0, TensorView::new(shape, &vec![0f32; shape.iter().product()]))
    };
    fails(set(&mut interpreter, &[1, 40, 3, 1]), ShapeMismatch, &["[1,3,40,?]", "[1,40,3,1]", "resize"]);
    set(&mut interpreter, &[5, 3, 40, 7]).unwrap();

    interpreter.resize_input(0, &[1, 40, 3, 1]).unwrap();
    set(&mut interpreter, &[2, 40, 3, 2]).unwrap();
    fails(set(&mut interpreter, &[1, 40, 40, 1]), ShapeMismatch, &["resize"]);
    set(&mut interpreter, &[1, 3, 40, 1]).unwrap();
}
