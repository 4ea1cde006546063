//! `serin run`: checks what will be written, then invokes the bare model or hands over to a pipeline.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;

use crate::output::{Output, is_same_file};
use crate::setup::{InterpreterArgs, ModelArgs};
use crate::{npz, summary};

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
    /// Let --save and --draw replace a file of any kind, unless the run reads it.
    #[arg(long)]
    force: bool,
    #[cfg(feature = "pipeline")]
    #[command(flatten)]
    answer: crate::answer::AnswerArgs,
}

impl Run {
    pub fn execute(&self, out: &mut dyn Write) -> Result<()> {
        let model = self.model.load()?;
        self.check_outputs(&model)?;
        let arrays = self.inputs.as_deref().map_or(Ok(Vec::new()), npz::read)?;
        #[cfg(feature = "pipeline")]
        if self.answer.is_wanted() {
            return self.answer.execute(&model, &self.interpreter, &arrays, self.save.as_deref(), out);
        }
        let mut interpreter = self.interpreter.create_with(&model, &arrays)?;
        interpreter.invoke()?;
        let mut outputs = Vec::new();
        for (position, info) in interpreter.outputs().iter().enumerate() {
            outputs.push((info.name(), interpreter.output(position)?));
        }
        if let Some(path) = &self.save {
            return npz::write(path, &outputs);
        }
        for (key, (_, output)) in npz::keys(&outputs).iter().zip(&outputs) {
            summary::print(out, key, output)?;
        }
        Ok(())
    }

    /// Refuses to write where something would be lost, before anything runs.
    #[cfg_attr(not(feature = "pipeline"), expect(unused_variables, reason = "only a pipeline reads more files"))]
    fn check_outputs(&self, model: &serin::Model) -> Result<()> {
        let saved = self.save.as_deref();
        let saved =
            saved.map(|path| Output { option: "--save", path, replaces: "an .npz file", is_replaceable: npz::is_npz });
        let outputs = saved.into_iter();
        let inputs = self.model.paths().chain(self.inputs.as_deref());
        #[cfg(feature = "pipeline")]
        let outputs = outputs.chain(self.answer.drawing());
        #[cfg(feature = "pipeline")]
        let inputs = inputs.chain(self.answer.paths());
        let outputs: Vec<Output<'_>> = outputs.collect();
        let inputs: Vec<&Path> = inputs.collect();

        if let [first, second] = &outputs[..] {
            anyhow::ensure!(!is_same_file(first.path, second.path), "--save and --draw name the same file");
        }
        for output in outputs.iter().filter(|output| output.is_occupied()) {
            output.check_not_input(inputs.iter().any(|input| is_same_file(input, output.path)))?;
            // Shards and labels, which other files name.
            #[cfg(feature = "pipeline")]
            output.check_not_input(self.answer.reads(model, output.path))?;
            if !self.force {
                output.check_kind()?;
            }
        }
        Ok(())
    }
}
