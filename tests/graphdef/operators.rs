//! What particular operators do, where a quiet difference from TensorFlow would be easy.

use serde_json::json;
use serin::ErrorKind::{InvalidValue, Unsupported};
use serin::{Interpreter, Result, TensorBuf};

use super::nodes::*;
use crate::support::fails;

#[test]
fn check_numerics_fails_on_nan_and_infinity() {
    let check = node("y CheckNumerics x", json!({"message": text("the logits")}));
    let mut interpreter = Interpreter::new(&load(&[vec![input("x", "DT_FLOAT"), check]]).unwrap()).unwrap();
    for value in [f32::NAN, f32::INFINITY] {
        fails(compute(&mut interpreter, &[value]), InvalidValue, &["the logits", "NaN or an infinity"]);
    }
    assert_eq!(compute(&mut interpreter, &[2.0]).unwrap(), [2.0]);
}

/// Whether replacing each match of `pattern` in `before` with a dash gives `after`.
fn replaces(pattern: &str, before: &str, after: &str) -> Result<bool> {
    let replace = node("y StaticRegexReplace x", json!({"pattern": text(pattern), "rewrite": text("-")}));
    let mut interpreter = Interpreter::new(&load(&[vec![input("x", "DT_STRING"), replace]])?)?;
    let outputs = interpreter.predict(&[TensorBuf::from_strings(&[1], &[before])?.view()])?;
    Ok(outputs[0].bytes() == TensorBuf::from_strings(&[1], &[after])?.view().bytes())
}

#[test]
fn a_pattern_means_what_it_does_in_re2_or_is_refused() {
    assert!(replaces("(?i)a", "bAé", "b-é").unwrap());
    assert!(replaces("é", "Éé", "É-").unwrap());
    assert!(replaces(r"\s", "a b\x0b", "a-b\x0b").unwrap());
    assert!(replaces(r"[\s,]", "a ,\x0b", "a--\x0b").unwrap());
    for pattern in ["(?i)é", r"(?si:\xe9)"] {
        fails(replaces(pattern, "É", "-"), Unsupported, &["ASCII"]);
    }
}

#[test]
fn resizing_to_the_nearest_pixel_keeps_large_integers() {
    let resize = node("y ResizeNearestNeighbor x size", json!({}));
    let model = load(&[vec![input("x", "DT_INT32"), input("size", "DT_INT32"), resize]]).unwrap();
    let mut interpreter = Interpreter::new(&model).unwrap();
    interpreter.set_input("x", serin::TensorView::new(&[1, 1, 1, 1], &[i32::MAX - 1])).unwrap();
    interpreter.set_input("size", serin::TensorView::new(&[2], &[1, 2])).unwrap();
    interpreter.invoke().unwrap();
    assert_eq!(interpreter.output(0).unwrap().values::<i32>().unwrap(), [i32::MAX - 1; 2]);
}
