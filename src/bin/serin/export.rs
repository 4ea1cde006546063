//! `serin export`: a model and its pipelines as one file.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serin::pipeline::PipelineOptions;

use crate::setup::ModelArgs;

/// Write a model, its pipelines, labels and vocabularies as one file.
#[derive(Args)]
pub struct Export {
    #[command(flatten)]
    model: ModelArgs,
    /// A pipeline file, which supplies or overrides the model's metadata. Repeat it to apply several in order.
    #[arg(long, value_name = "FILE")]
    pipeline: Vec<PathBuf>,
    /// The bundle to write. That of a .tflite model is still a .tflite model.
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

impl Export {
    pub fn execute(&self) -> Result<()> {
        let mut options = PipelineOptions::new();
        for file in &self.pipeline {
            options.file(file);
        }
        Ok(options.export(&self.model.load()?, &self.output)?)
    }
}
