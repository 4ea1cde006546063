//! `serin run` through a pipeline: from files and texts to answers.

mod draw;
mod print;

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, CommandFactory};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use serin::pipeline::{Answer, Input, Pipeline, PipelineOptions};
use serin::{Model, TensorBuf};

use crate::npz;
use crate::report::printable;
use crate::setup::InterpreterArgs;

/// How many files each thread has in memory at once.
const FILES_PER_THREAD: usize = 4;

#[derive(Args)]
#[command(next_help_heading = "Pipeline")]
pub struct AnswerArgs {
    /// Photos, sounds or texts, each answered for by itself; '-' is standard input.
    #[arg(value_name = "FILE", conflicts_with = "inputs")]
    files: Vec<PathBuf>,
    /// A text to answer for. Repeat it for several.
    #[arg(long, value_name = "TEXT", conflicts_with = "inputs", allow_hyphen_values = true)]
    text: Vec<String>,
    /// A file for one of several inputs. Repeat a name for a sequence.
    #[arg(long, value_name = "NAME=FILE", value_parser = named_file, conflicts_with_all = ["files", "text"])]
    with: Vec<(String, PathBuf)>,
    /// A pipeline file, which supplies or overrides the model's metadata. Repeat it to apply several in order.
    #[arg(long, value_name = "FILE")]
    pipeline: Vec<PathBuf>,
    /// The first output's labels, one on each line.
    #[arg(long, value_name = "FILE")]
    labels: Option<String>,
    /// Give at most this many findings.
    #[arg(long, value_name = "N")]
    top_k: Option<usize>,
    /// Give no finding with a lower score.
    #[arg(long, value_name = "SCORE", allow_negative_numbers = true)]
    threshold: Option<f64>,
    /// Print a JSON list, with an object for each file.
    #[arg(long)]
    json: bool,
    /// Write the photo with its boxes and masks drawn on it.
    #[arg(long, value_name = "OUT.png")]
    draw: Option<PathBuf>,
}

fn named_file(argument: &str) -> Result<(String, PathBuf), &'static str> {
    argument.split_once('=').map(|(name, file)| (name.into(), file.into())).ok_or("it has no '='")
}

enum Source<'a> {
    File(&'a Path),
    Text(&'a str),
    Tensor(&'a TensorBuf),
}

/// What gets one answer.
struct Item<'a> {
    title: String,
    sources: Vec<(&'a str, Source<'a>)>,
}

impl Item<'_> {
    /// The contents of each source that is a file.
    fn read(&self) -> Result<Vec<Vec<u8>>> {
        let read = |(_, source): &(&str, Source<'_>)| match source {
            Source::File(path) => read_file(path).with_context(|| format!("cannot read {path:?}")),
            _ => Ok(Vec::new()),
        };
        self.sources.iter().map(read).collect()
    }

    fn inputs<'a>(&'a self, contents: &'a [Vec<u8>]) -> Vec<(&'a str, Input<'a>)> {
        let input = |((name, source), bytes): (&'a (&str, Source<'_>), &'a Vec<u8>)| match source {
            Source::File(_) => (*name, bytes.into()),
            Source::Text(text) => (*name, (*text).into()),
            Source::Tensor(tensor) => (*name, tensor.view().into()),
        };
        self.sources.iter().zip(contents).map(input).collect()
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    const LARGEST: u64 = 1 << 30;
    let reader: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut bytes = Vec::new();
    let too_large = path.metadata().is_ok_and(|metadata| metadata.len() > LARGEST);
    ensure!(
        !too_large && reader.take(LARGEST + 1).read_to_end(&mut bytes)? as u64 <= LARGEST,
        "it is larger than 1 GiB"
    );
    Ok(bytes)
}

fn usage_error(message: &str) -> ! {
    crate::Command::command().error(clap::error::ErrorKind::ArgumentConflict, message).exit()
}

impl AnswerArgs {
    /// Whether anything asks for a pipeline, and not for the bare model.
    pub fn is_wanted(&self) -> bool {
        let has_lists = self.files.len() + self.text.len() + self.with.len() + self.pipeline.len() > 0;
        has_lists
            || self.json
            || self.draw.is_some()
            || self.labels.is_some()
            || self.top_k.is_some()
            || self.threshold.is_some()
    }

    pub fn execute(
        &self,
        model: &Model,
        args: &InterpreterArgs,
        arrays: &[(String, TensorBuf)],
        save: Option<&Path>,
        out: &mut dyn Write,
    ) -> Result<()> {
        let mut pipeline = self.create(model, args)?;
        let items = self.items(arrays);
        if items.is_empty() {
            usage_error("give a FILE, --text, --with or --inputs to answer for");
        }
        if items.len() > 1 && (self.draw.is_some() || save.is_some()) {
            usage_error("--draw and --save take one FILE at a time");
        }
        let bar = if items.len() > 1 { ProgressBar::new(items.len() as u64) } else { ProgressBar::hidden() };
        bar.set_style(ProgressStyle::with_template("{wide_bar} {pos}/{len}, {eta} left")?);
        let (mut done, mut failures) = (0, 0);
        let threads = if args.threads == 0 { std::thread::available_parallelism()?.get() } else { args.threads };
        for group in items.chunks(if threads == 1 { 1 } else { threads * FILES_PER_THREAD }) {
            for (item, answer) in group.iter().zip(answer_all(&mut pipeline, group)) {
                let answer = answer.and_then(|(answer, contents)| {
                    let tensors =
                        || answer.tensors().map(|(name, tensor)| (name.to_owned(), tensor)).collect::<Vec<_>>();
                    save.map(|path| npz::write(path, &tensors())).transpose()?;
                    self.draw.as_ref().map(|path| draw::write(model, &contents[0], &answer, path)).transpose()?;
                    Ok(answer)
                });
                bar.suspend(|| {
                    if self.json {
                        print::json(out, &item.title, &answer, done, items.len())?;
                    }
                    match &answer {
                        Err(error) if items.len() == 1 => bail!("{}: {error:#}", printable(&item.title)),
                        Err(error) => writeln!(io::stderr(), "serin: {}: {error:#}", printable(&item.title))?,
                        Ok(answer) if !self.json => print::text(out, (items.len() > 1).then_some(&item.title), answer)?,
                        Ok(_) => {}
                    }
                    anyhow::Ok(())
                })?;
                (done, failures) = (done + 1, failures + usize::from(answer.is_err()));
                bar.inc(1);
            }
        }
        bar.finish_and_clear();
        ensure!(failures == 0, "{failures} of {done} got no answer");
        Ok(())
    }

    fn create(&self, model: &Model, args: &InterpreterArgs) -> Result<Pipeline> {
        let mut options = PipelineOptions::new();
        options.interpreter(&args.options());
        for file in &self.pipeline {
            options.file(file);
        }
        let changes =
            [("labels", json!(self.labels)), ("top_k", json!(self.top_k)), ("threshold", json!(self.threshold))];
        for (key, value) in changes.into_iter().filter(|(_, value)| !value.is_null()) {
            options.json(&json!({"outputs": {key: value}}).to_string());
        }
        if !args.fetch.is_empty() {
            options.json(&json!({"fetches": args.fetch}).to_string());
        }
        let Some(name) = &args.signature else { return Ok(options.create(model)?) };
        // The name is one of the pipeline's signatures or, failing that, of the model's.
        match options.clone().signature(name).create(model) {
            Err(error) if error.message().starts_with("there is no signature") && model.signature(name).is_ok() => {
                Ok(options.json(&json!({"model_signature": name}).to_string()).create(model)?)
            }
            result => Ok(result?),
        }
    }

    fn items<'a>(&'a self, arrays: &'a [(String, TensorBuf)]) -> Vec<Item<'a>> {
        let alone = |title: String, source| Item { title, sources: vec![("", source)] };
        let files = self.files.iter().map(|path| alone(path.display().to_string(), Source::File(path)));
        let texts = self.text.iter().map(|text| alone(text.clone(), Source::Text(text)));
        let mut sources: Vec<_> = self.with.iter().map(|(name, path)| (name.as_str(), Source::File(path))).collect();
        sources.extend(
            arrays
                .iter()
                .map(|(name, array)| (if arrays.len() == 1 && name == "0" { "" } else { name }, Source::Tensor(array))),
        );
        let named = (!sources.is_empty()).then(|| Item { title: "inputs".into(), sources });
        files.chain(texts).chain(named).collect()
    }
}

/// Each item's answer, and the contents of its files.
fn answer_all(pipeline: &mut Pipeline, items: &[Item<'_>]) -> Vec<Result<(Answer, Vec<Vec<u8>>)>> {
    let contents: Vec<_> = items.iter().map(Item::read).collect();
    let readable =
        items.iter().zip(&contents).filter_map(|(item, contents)| Some(item.inputs(contents.as_ref().ok()?)));
    let inputs: Vec<_> = readable.collect();
    let mut answers = pipeline.run_batch(&inputs.iter().map(Vec::as_slice).collect::<Vec<_>>()).into_iter().enumerate();
    let answer = |contents: Result<_>| {
        let contents = contents?;
        let (index, answer) = answers.next().context("an answer is missing")?;
        // The title names the item better than its place in this group does.
        let unnumbered =
            |error: serin::Error| anyhow!("{}", error.message().trim_start_matches(&format!("item {index}: ")));
        Ok((answer.map_err(unnumbered)?, contents))
    };
    contents.into_iter().map(answer).collect()
}
