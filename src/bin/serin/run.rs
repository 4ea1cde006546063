//! `serin run`: one invoke, from arrays to arrays.

use std::collections::HashSet;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serin::{DType, Interpreter, TensorView};

use crate::npz;
use crate::report::printable;
use crate::setup::{InterpreterArgs, ModelArgs};

/// How many of an output's values the summary shows.
const SHOWN: usize = 10;

/// Run a model on photos, sounds, texts or arrays.
#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    interpreter: InterpreterArgs,
    /// The inputs. Each key is a tensor's name or an input's position.
    #[arg(long, value_name = "IN.npz")]
    inputs: Option<PathBuf>,
    /// Write the outputs here, in order, and print no summary.
    #[arg(long, value_name = "OUT.npz")]
    save: Option<PathBuf>,
    #[cfg(feature = "pipeline")]
    #[command(flatten)]
    answer: crate::answer::AnswerArgs,
}

impl Run {
    pub fn execute(&self, out: &mut dyn Write) -> Result<()> {
        let model = self.model.load()?;
        let arrays = self.inputs.as_deref().map_or(Ok(Vec::new()), npz::read)?;
        #[cfg(feature = "pipeline")]
        if self.answer.is_wanted() {
            return self.answer.execute(&model, &self.interpreter, &arrays, self.save.as_deref(), out);
        }
        let mut interpreter = self.interpreter.create_with(&model, &arrays)?;
        interpreter.invoke()?;
        let outputs = keys(&interpreter).into_iter().enumerate();
        let outputs = outputs.map(|(index, key)| Ok((key, interpreter.output(index)?))).collect::<Result<Vec<_>>>()?;
        match &self.save {
            Some(path) => npz::write(path, &outputs),
            None => outputs.iter().try_for_each(|(name, output)| summarize(out, name, output)),
        }
    }
}

/// The outputs' names, or their positions unless every name is distinct and safe as a path in a zip.
fn keys(interpreter: &Interpreter) -> Vec<String> {
    let names = || interpreter.outputs().iter().map(|output| output.name());
    let is_safe = |name: &str| {
        name.len() < 1024
            && (name.is_ascii() || !name.contains(':'))
            && !name.contains(|c: char| c == '\\' || c.is_control())
            && name.split('/').all(|part| !matches!(part, "" | "." | ".."))
    };
    if names().all(is_safe) && names().collect::<HashSet<_>>().len() == names().len() {
        names().map(str::to_owned).collect()
    } else {
        (0..names().len()).map(|index| index.to_string()).collect()
    }
}

pub fn summarize(out: &mut dyn Write, name: &str, output: &TensorView<'_>) -> Result<()> {
    let floats = output.to_floats().unwrap_or_default();
    let is_quantized = output.quantization().is_some() && !floats.is_empty();
    writeln!(out, "{}: {output}{}", printable(name), if is_quantized { ", dequantised" } else { "" })?;
    fn first<T: ToString>(values: impl IntoIterator<Item = T>) -> Vec<String> {
        values.into_iter().take(SHOWN).map(|value| value.to_string()).collect()
    }
    let shown = match output.dtype() {
        DType::String => first(output.strings()?.map(|text| format!("{:?}", String::from_utf8_lossy(text)))),
        DType::Bool => first(output.bools()?),
        DType::I32 if !is_quantized => first(output.values::<i32>()?),
        DType::I64 if !is_quantized => first(output.values::<i64>()?),
        DType::U32 if !is_quantized => first(output.values::<u32>()?),
        DType::U64 if !is_quantized => first(output.values::<u64>()?),
        _ => first(floats.iter().map(|float| format!("{float:?}"))),
    };
    if !shown.is_empty() {
        writeln!(out, "  {}{}", shown.join(" "), if output.element_count() > SHOWN { " ..." } else { "" })?;
    }
    let numbers = || floats.iter().enumerate().filter(|(_, float)| !float.is_nan());
    if let Some((at, most)) = numbers().rev().max_by(|a, b| a.1.total_cmp(b.1)).filter(|_| floats.len() > 1) {
        let (least, count) = (floats.iter().copied().fold(f32::INFINITY, f32::min), numbers().count());
        let mean = (numbers().map(|(_, &float)| f64::from(float)).sum::<f64>() / count as f64) as f32;
        let nans = if count < floats.len() { format!(", {} NaN", floats.len() - count) } else { String::new() };
        writeln!(out, "  min {least:?}, mean {mean:?}, max {most:?} at index {at}{nans}")?;
    }
    Ok(())
}
