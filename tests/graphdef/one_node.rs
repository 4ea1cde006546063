//! Runs a graph of one operator.

use serde_json::{Value, json};
use serin::{DType, Element, Result, TensorBuf, TensorView};

use super::nodes::{cut, input, load, node, text};

pub fn tensor<T: Element>(shape: &[usize], values: &[T]) -> TensorBuf {
    TensorView::new(shape, values).to_buf().unwrap()
}

pub fn vector<T: Element>(values: &[T]) -> TensorBuf {
    tensor(&[values.len()], values)
}

pub fn scalar<T: Element>(value: T) -> TensorBuf {
    tensor(&[], &[value])
}

pub fn strings(shape: &[usize], strings: &[impl AsRef<[u8]>]) -> TensorBuf {
    TensorBuf::from_strings(shape, strings).unwrap()
}

/// From each number's real and imaginary parts.
pub fn complex(shape: &[usize], parts: &[f32]) -> TensorBuf {
    TensorView::from_bytes(DType::Complex64, shape, bytemuck::cast_slice(parts)).to_buf().unwrap()
}

pub fn values<T: Element>(tensor: &TensorBuf) -> &[T] {
    tensor.view().values().unwrap()
}

pub fn words(tensor: &TensorBuf) -> Vec<&str> {
    tensor.view().strings().unwrap().map(|word| str::from_utf8(word).unwrap()).collect()
}

/// For floats, or the parts of complex numbers.
#[track_caller]
pub fn assert_close(tensor: &TensorBuf, expected: &[f32]) {
    let actual: &[f32] = bytemuck::cast_slice(tensor.view().bytes());
    let are_close = actual.iter().zip(expected).all(|(actual, expected)| (actual - expected).abs() < 1e-4);
    assert!(are_close && actual.len() == expected.len(), "{actual:?}, not {expected:?}");
}

/// The form in a graph of a plain JSON value. A string that starts with `DT_` is a type.
fn attribute(value: &Value) -> Value {
    match value {
        Value::Bool(_) => json!({"b": value}),
        Value::String(name) if name.starts_with("DT_") => json!({"type": name}),
        Value::String(string) => text(string),
        Value::Array(_) => json!({"list": {"i": value}}),
        _ if value.is_f64() => json!({"f": value}),
        _ => json!({"i": value}),
    }
}

fn type_name(dtype: DType) -> String {
    match dtype {
        DType::F16 => "DT_HALF".into(),
        DType::F32 => "DT_FLOAT".into(),
        DType::F64 => "DT_DOUBLE".into(),
        other => format!("DT_{}", other.name().to_uppercase()),
    }
}

/// The first `N` outputs.
pub fn outputs<const N: usize>(op: &str, attributes: Value, inputs: &[TensorBuf]) -> Result<[TensorBuf; N]> {
    let names: Vec<String> = (0..inputs.len()).map(|index| format!("x{index}")).collect();
    let feeds = names.iter().zip(inputs).map(|(name, value)| input(name, &type_name(value.view().dtype())));
    let attributes = attributes.as_object().unwrap().iter().map(|(key, value)| (key.clone(), attribute(value)));
    let spec = format!("y {op} {}", names.join(" "));
    let model = load(&[feeds.collect(), vec![node(&spec, attributes.collect())]])?;

    let fetches: [String; N] = std::array::from_fn(|port| format!("y:{port}"));
    let feeds: Vec<&str> = names.iter().map(String::as_str).collect();
    let mut interpreter = cut(&model, &feeds, &fetches.each_ref().map(String::as_str))?;
    let results = interpreter.predict(&inputs.iter().map(TensorBuf::view).collect::<Vec<_>>())?;
    Ok(std::array::from_fn(|port| results[port].to_buf().unwrap()))
}

pub fn output(op: &str, attributes: Value, inputs: &[TensorBuf]) -> Result<TensorBuf> {
    outputs(op, attributes, inputs).map(|[only]| only)
}
