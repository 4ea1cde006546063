//! `serin run` through a pipeline: from files and texts to answers.

mod draw;
mod items;
mod listen;
mod print;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::{Args, CommandFactory};
use indicatif::{ProgressBar, ProgressStyle};
use items::{Answered, Item, STANDARD_INPUT, Source, answer_all, batches};
use serde_json::{Value, json};
use serin::pipeline::{Answer, Pipeline, PipelineOptions};
use serin::{Model, TensorBuf};

use crate::npz;
use crate::output::Output;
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
    /// Answer for live sound on standard input as its windows fill: raw 16-bit little-endian samples.
    #[arg(long, value_name = "RATE[,CHANNELS]", value_parser = listen::Format::parse)]
    #[arg(conflicts_with_all = ["files", "text", "with", "inputs", "save", "draw"])]
    listen: Option<listen::Format>,
    /// A pipeline file, which supplies or overrides the model's metadata. Repeat it to apply several in order.
    #[arg(long, value_name = "FILE")]
    pipeline: Vec<PathBuf>,
    /// The first output's labels: a line for each class, numbered or not; JSON; or a .pbtxt label map.
    #[arg(long, value_name = "FILE")]
    labels: Option<String>,
    /// Transcribe sounds with a Whisper model, whose tokenizer.json this is.
    #[arg(long, value_name = "FILE")]
    tokenizer: Option<String>,
    /// The language of the speech, such as 'en'. By default the model tells it.
    #[arg(long, value_name = "CODE")]
    language: Option<String>,
    /// Give at most this many findings.
    #[arg(long, value_name = "N")]
    top_k: Option<usize>,
    /// Give no finding with a lower score.
    #[arg(long, value_name = "SCORE", allow_negative_numbers = true, value_parser = finite)]
    threshold: Option<f64>,
    /// What shows through a transparent picture: white (the default), black, or R,G,B from 0 to 255.
    #[arg(long, value_name = "COLOR", value_parser = color)]
    background: Option<[u8; 3]>,
    /// Let each file go on from the state that the one before it left in the model.
    #[arg(long)]
    keep_state: bool,
    /// Print a JSON list, with an object for each file.
    #[arg(long)]
    json: bool,
    /// Write the photo with its boxes, skeletons and masks drawn on it.
    #[arg(long, value_name = "OUT.png")]
    draw: Option<PathBuf>,
}

fn named_file(argument: &str) -> Result<(String, PathBuf), &'static str> {
    argument.split_once('=').map(|(name, file)| (name.into(), file.into())).ok_or("it has no '='")
}

fn finite(argument: &str) -> Result<f64, &'static str> {
    argument.parse().ok().filter(|number: &f64| number.is_finite()).ok_or("it is not a finite number")
}

fn color(argument: &str) -> Result<[u8; 3], &'static str> {
    match argument {
        "white" => Ok([u8::MAX; 3]),
        "black" => Ok([0; 3]),
        _ => {
            let levels: Option<Vec<u8>> = argument.split(',').map(|level| level.trim().parse::<u8>().ok()).collect();
            levels.and_then(|levels| levels.try_into().ok()).ok_or("it is not white, black or R,G,B")
        }
    }
}

fn usage_error(message: &str) -> ! {
    crate::Command::command().error(clap::error::ErrorKind::ArgumentConflict, message).exit()
}

impl AnswerArgs {
    /// Whether anything asks for a pipeline, and not for the bare model.
    pub fn is_wanted(&self) -> bool {
        let has_items =
            !(self.files.is_empty() && self.text.is_empty() && self.with.is_empty() && self.listen.is_none());
        has_items || !self.pipeline.is_empty() || !self.changes().is_empty() || self.json || self.draw.is_some()
    }

    /// The files that the arguments name for reading.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let files = self.files.iter().chain(self.with.iter().map(|(_, file)| file));
        let files = files.map(|file| if file == Path::new(STANDARD_INPUT) { Path::new("/dev/stdin") } else { file });
        files
            .chain(self.pipeline.iter().map(PathBuf::as_path))
            .chain(self.labels.iter().chain(&self.tokenizer).map(Path::new))
    }

    /// Whether `path` holds a file of the model, or one that a pipeline file names.
    pub fn reads(&self, model: &Model, path: &Path) -> bool {
        let mut options = PipelineOptions::new();
        // A pipe can be read only once.
        for file in self.pipeline.iter().filter(|file| file.is_file()) {
            options.file(file);
        }
        options.reads(model, path)
    }

    pub fn drawing(&self) -> Option<Output<'_>> {
        let path = self.draw.as_deref()?;
        Some(Output { option: "--draw", path, replaces: "a picture that Serin drew", is_replaceable: draw::is_drawing })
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
        if let Some(format) = self.listen {
            return listen::listen(&mut pipeline, format, self.json, out);
        }
        let items = self.items(arrays);
        if items.is_empty() {
            usage_error("give a FILE, --text, --with or --inputs to answer for");
        }
        if items.len() > 1 && (self.draw.is_some() || save.is_some()) {
            usage_error("--draw and --save take one FILE at a time");
        }
        let bar = if items.len() > 1 { ProgressBar::new(items.len() as u64) } else { ProgressBar::hidden() };
        bar.set_style(ProgressStyle::with_template("{wide_bar} {pos}/{len}, {eta} left")?);
        let threads = if args.threads == 0 { std::thread::available_parallelism()?.get() } else { args.threads };
        let batch_size = if threads == 1 { 1 } else { threads * FILES_PER_THREAD };
        let mut done = 0;
        let mut failures = 0;
        for batch in batches(&items, batch_size) {
            for (item, answered) in batch.iter().zip(answer_all(&mut pipeline, batch)) {
                let answer = answered.and_then(|Answered { answer, contents }| {
                    if let Some(path) = save {
                        let arrays: Vec<_> = answer.tensors().collect();
                        ensure!(
                            !arrays.is_empty(),
                            "there is no tensor for --save to write; --json prints the findings"
                        );
                        npz::write(path, &arrays)?;
                    }
                    if let Some(path) = &self.draw {
                        draw::write(model, &pipeline, &contents[0], &answer, path)?;
                    }
                    Ok(answer)
                });
                bar.suspend(|| self.report(out, &item.title, &answer, done, items.len()))?;
                done += 1;
                failures += usize::from(answer.is_err());
                bar.inc(1);
            }
        }
        bar.finish_and_clear();
        ensure!(failures == 0, "{failures} of {done} got no answer");
        Ok(())
    }

    /// Prints the outcome of item `index` of `count`. The failure of an only item is the command's.
    fn report(
        &self,
        out: &mut dyn Write,
        title: &str,
        answer: &Result<Answer>,
        index: usize,
        count: usize,
    ) -> Result<()> {
        if self.json {
            print::json(out, title, answer, index, count)?;
        }
        match answer {
            Err(error) if count == 1 => bail!("{}: {error:#}", printable(title)),
            Err(error) => Ok(writeln!(io::stderr(), "serin: {}: {error:#}", printable(title))?),
            Ok(answer) if !self.json => print::text(out, (count > 1).then_some(title), answer),
            Ok(_) => Ok(()),
        }
    }

    /// What the options change, as pipeline files.
    fn changes(&self) -> Vec<Value> {
        let whisper = |tokenizer: &String| {
            json!({
                "model_signature": "encode",
                "inputs": {"type": "audio", "sample_rate": 16_000, "log_mel": {}},
                "outputs": {"type": "transcript", "vocabulary": tokenizer},
            })
        };
        let changes = [
            self.tokenizer.as_ref().map(whisper),
            self.language.as_ref().map(|language| json!({"outputs": {"language": language}})),
            self.labels.as_ref().map(|labels| json!({"outputs": {"labels": labels}})),
            self.top_k.map(|top_k| json!({"outputs": {"top_k": top_k}})),
            self.threshold.map(|threshold| json!({"outputs": {"threshold": threshold}})),
            self.background.map(|background| json!({"inputs": {"background": background}})),
            self.keep_state.then(|| json!({"state": "keep"})),
        ];
        changes.into_iter().flatten().collect()
    }

    fn create(&self, model: &Model, args: &InterpreterArgs) -> Result<Pipeline> {
        let mut options = PipelineOptions::new();
        options.interpreter(&args.options());
        for file in &self.pipeline {
            options.file(file);
        }
        for change in self.changes() {
            options.json(&change.to_string());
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
        let named_files = self.with.iter().map(|(name, path)| (name.as_str(), Source::File(path)));
        // A lone array may be keyed by its position, as it is for the bare model.
        let input_name = |key: &'a str| if arrays.len() == 1 && key == "0" { "" } else { key };
        let named_arrays = arrays.iter().map(|(key, array)| (input_name(key), Source::Tensor(array)));
        let sources: Vec<_> = named_files.chain(named_arrays).collect();
        let named = (!sources.is_empty()).then(|| Item { title: "inputs".into(), sources });
        files.chain(texts).chain(named).collect()
    }
}
