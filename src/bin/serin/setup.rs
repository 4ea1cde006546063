//! The arguments that subcommands share, and the model and interpreter that they describe.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use serin::{ErrorKind, Interpreter, InterpreterOptions, Key, Limit, Model, ModelOptions, TensorBuf};

use crate::remote::RemoteArgs;

#[derive(Args)]
pub struct ModelArgs {
    /// The model's file or URL.
    pub model: PathBuf,
    /// The weights, for a format that keeps them in a file of their own.
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// Change a limit: FileBytes, Nodes, Rank, Elements, Nesting, MemoryBytes, ImagePixels or ArchiveBytes.
    #[arg(long, value_name = "NAME=N", value_parser = parse_limit)]
    limit: Vec<(Limit, u64)>,
    /// The folder or URL of a TF.js model's shards, if they are not beside it.
    #[arg(long, value_name = "FOLDER")]
    weight_prefix: Option<String>,
    #[command(flatten)]
    remote: RemoteArgs,
}

fn parse_limit(text: &str) -> Result<(Limit, u64)> {
    let (name, value) = text.split_once('=').context("write it as NAME=N")?;
    let limit = (0..).map_while(Limit::from_code).find(|limit| format!("{limit:?}").eq_ignore_ascii_case(name));
    Ok((limit.context("no limit has that name")?, value.parse()?))
}

impl ModelArgs {
    /// The files that the arguments name.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(self.model.as_path()).chain(self.weights.as_deref())
    }

    pub fn load(&self) -> Result<Model> {
        let mut options = ModelOptions::new();
        if let Some(weights) = &self.weights {
            options.weights(weights);
        }
        for &(limit, value) in &self.limit {
            options.limit(limit, value);
        }
        if let Some(prefix) = &self.weight_prefix {
            options.weight_prefix(prefix);
        }
        let _bar = self.remote.apply(&mut options);
        Ok(self.model.to_str().map_or_else(|| options.load_file(&self.model), |url| options.load_url(url))?)
    }
}

#[derive(Args)]
pub struct InterpreterArgs {
    /// How many threads to use; 0 for one on each fast core.
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub threads: usize,
    /// Run this signature, and not the primary graph.
    #[arg(long, value_name = "NAME")]
    pub signature: Option<String>,
    /// Output this tensor, and not the model's outputs. Repeat it for several.
    #[arg(long, value_name = "NAME")]
    pub fetch: Vec<String>,
    /// Cap the instruction set: scalar, avx2, avx512, neon, dotprod, ...
    #[arg(long, value_name = "NAME")]
    isa: Option<String>,
    /// Let float layers compute in half precision, on Arm CPUs that have it.
    #[arg(long)]
    half_precision: bool,
    /// Let the arrays of --inputs change sizes that the model fixes.
    #[arg(long)]
    resize: bool,
}

impl InterpreterArgs {
    pub fn options(&self) -> InterpreterOptions {
        let mut options = InterpreterOptions::new();
        options.threads(self.threads).half_precision(self.half_precision);
        if let Some(isa) = &self.isa {
            options.isa(isa);
        }
        if let Some(signature) = &self.signature {
            options.signature(signature);
        }
        for name in &self.fetch {
            options.fetch(name);
        }
        options
    }

    /// An interpreter with `arrays` as its inputs. Each is named for an input, an input's position, or any other
    /// tensor, which is then fed.
    pub fn create_with(&self, model: &Model, arrays: &[(String, TensorBuf)]) -> Result<Interpreter> {
        let inputs = match &self.signature {
            Some(name) => model.signature(name)?.inputs(),
            None => model.inputs(),
        };
        let is_input = |name: &str| inputs.iter().any(|input| input.name() == name);
        let keys = arrays.iter().map(|(name, _)| match name.parse() {
            Ok(index) if !is_input(name) => Key::Index(index),
            _ => Key::Name(name),
        });
        let mut keys: Vec<Key<'_>> = keys.collect();
        let mut options = self.options();
        let is_inner = |key: &Key<'_>| matches!(*key, Key::Name(name) if !is_input(name) && model.tensor(name).is_ok());
        if keys.iter().any(is_inner) {
            // Feeds renumber the inputs, so the positions become names.
            for key in &mut keys {
                if let Key::Index(index) = *key {
                    *key = inputs.get(index).map_or(*key, |input| Key::Name(input.name()));
                }
                if let Key::Name(name) = key {
                    options.feed(name);
                }
            }
        }
        let mut interpreter = options.create(model)?;
        interpreter.check_inputs(&keys)?;
        for (key, (_, array)) in keys.into_iter().zip(arrays) {
            if self.resize {
                interpreter.resize_input(key, array.view().shape())?;
            }
            interpreter.set_input(key, array.view()).map_err(|error| match error.kind() {
                ErrorKind::ShapeMismatch => anyhow!("{error}, with --resize"),
                _ => error.into(),
            })?;
        }
        Ok(interpreter)
    }
}
