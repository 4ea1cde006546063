//! A tensor in a few lines: its type, its first values and its range.

use std::io::Write;

use anyhow::Result;
use serin::{DType, TensorView};

use crate::report::printable;

/// How many of its values are shown.
const SHOWN: usize = 10;

pub fn print(out: &mut dyn Write, name: &str, tensor: &TensorView<'_>) -> Result<()> {
    let floats = tensor.to_floats().unwrap_or_default();
    let is_quantized = tensor.quantization().is_some() && !floats.is_empty();
    writeln!(out, "{}: {tensor}{}", printable(name), if is_quantized { ", dequantised" } else { "" })?;
    let shown = match tensor.dtype() {
        DType::String => first(tensor.strings()?.map(|text| format!("{:?}", String::from_utf8_lossy(text)))),
        DType::Bool => first(tensor.bools()?),
        DType::I32 if !is_quantized => first(tensor.values::<i32>()?),
        DType::I64 if !is_quantized => first(tensor.values::<i64>()?),
        DType::U32 if !is_quantized => first(tensor.values::<u32>()?),
        DType::U64 if !is_quantized => first(tensor.values::<u64>()?),
        _ => first(floats.iter().map(|float| format!("{float:?}"))),
    };
    if !shown.is_empty() {
        writeln!(out, "  {}{}", shown.join(" "), if tensor.element_count() > SHOWN { " ..." } else { "" })?;
    }
    if let Some(range) = describe_range(&floats).filter(|_| floats.len() > 1) {
        writeln!(out, "  {range}")?;
    }
    Ok(())
}

fn first<T: ToString>(values: impl IntoIterator<Item = T>) -> Vec<String> {
    values.into_iter().take(SHOWN).map(|value| value.to_string()).collect()
}

/// Gives nothing if no value is a number.
fn describe_range(floats: &[f32]) -> Option<String> {
    let numbers = || floats.iter().copied().filter(|float| !float.is_nan());
    let most = numbers().reduce(f32::max)?;
    let least = numbers().reduce(f32::min)?;
    let index_of_most = floats.iter().position(|&float| float == most)?;
    let count = numbers().count();
    let mean = (numbers().map(f64::from).sum::<f64>() / count as f64) as f32;
    let nans = if count < floats.len() { format!(", {} NaN", floats.len() - count) } else { String::new() };
    Some(format!("min {least:?}, mean {mean:?}, max {most:?} at index {index_of_most}{nans}"))
}
