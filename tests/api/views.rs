//! Views, and their `ndarray` forms.

use serin::ErrorKind::*;
use serin::ndarray::array;
use serin::{DType, TensorView};

use crate::support::{fails, models, start};

#[test]
fn arrays_go_in_and_come_out() {
    let mut interpreter = start(models::arithmetic());
    let input = array![[1f32, 2.], [3., 4.]];
    interpreter.set_input(0, TensorView::from_array(&input).unwrap()).unwrap();
    interpreter.input_mut(0).unwrap().into_array::<f32>().unwrap()[[1, 0]] = 0.;
    interpreter.invoke().unwrap();
    assert_eq!(interpreter.output(0).unwrap().array::<f32>().unwrap(), array![[20., 40.], [10., 60.]].into_dyn());
    fails(TensorView::from_array(&input.t()), InvalidArgument, &["as_standard_layout"]);
}

#[test]
fn a_view_is_read_only_as_what_it_is() {
    let mut interpreter = start(models::arithmetic());
    interpreter.invoke().unwrap();
    let output = interpreter.output(0).unwrap();
    fails(output.values::<i32>(), TypeMismatch, &["output 'product' is float32 [1,2], not int32"]);
    fails(output.strings().map(drop), TypeMismatch, &["'product'"]);
    fails(output.bools().map(drop), TypeMismatch, &["'product'"]);
    assert!(TensorView::from_bools(&[2], &[true, false]).bools().unwrap().eq([true, false]));
}

#[test]
fn a_view_that_disagrees_with_itself_is_an_error() {
    fails(TensorView::new(&[3], &[1f32]).array::<f32>(), SizeMismatch, &[]);
    fails(TensorView::new(&[3], &[1f32]).to_buf(), SizeMismatch, &[]);
    fails(TensorView::new(&[usize::MAX; 2], &[1f32]).to_floats(), LimitExceeded, &[]);
    let odd = &TensorView::new(&[2], &[0f32; 2]).bytes()[1..5];
    let misaligned = TensorView::from_bytes(DType::F32, &[], odd);
    fails(misaligned.values::<f32>(), InvalidArgument, &["aligned"]);
    assert_eq!(misaligned.to_buf().unwrap().view().values::<f32>().unwrap(), [0.]);
}
