//! The files, texts and arrays that get answers.

use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serin::TensorBuf;
use serin::pipeline::{Answer, Input, Pipeline};

/// The file that stands for standard input.
pub const STANDARD_INPUT: &str = "-";
/// That of a WAV file.
const LARGEST_FILE: u64 = 4 << 30;
/// A pipe or a device may never end.
const LARGEST_PIPE: u64 = 1 << 30;
/// What the files of a batch may hold together, unless it has only one.
const BATCH_BYTES: u64 = 256 << 20;

pub enum Source<'a> {
    File(&'a Path),
    Text(&'a str),
    Tensor(&'a TensorBuf),
}

/// What gets one answer.
pub struct Item<'a> {
    pub title: String,
    /// Each with the name of its input, which is empty for the only one.
    pub sources: Vec<(&'a str, Source<'a>)>,
}

pub struct Answered {
    pub answer: Answer,
    /// For each of the item's sources, its bytes if it is a file.
    pub contents: Vec<Vec<u8>>,
}

impl Item<'_> {
    fn read(&self) -> Result<Vec<Vec<u8>>> {
        let read = |(_, source): &(&str, Source<'_>)| match source {
            Source::File(path) => read_file(path).with_context(|| format!("cannot read {path:?}")),
            _ => Ok(Vec::new()),
        };
        self.sources.iter().map(read).collect()
    }

    fn file_bytes(&self) -> u64 {
        let size = |(_, source): &(&str, Source<'_>)| match source {
            Source::File(path) => path.metadata().map_or(0, |metadata| metadata.len()),
            _ => 0,
        };
        self.sources.iter().map(size).sum()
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
    if path == Path::new(STANDARD_INPUT) {
        return read_pipe(io::stdin());
    }
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return read_pipe(std::fs::File::open(path)?);
    }
    ensure!(metadata.len() <= LARGEST_FILE, "it is larger than 4 GiB");
    Ok(std::fs::read(path)?)
}

fn read_pipe(pipe: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let size = pipe.take(LARGEST_PIPE + 1).read_to_end(&mut bytes)?;
    ensure!(size as u64 <= LARGEST_PIPE, "it is larger than 1 GiB");
    Ok(bytes)
}

/// Cuts the items into runs of at most `most`, and shorter ones where their files are large.
pub fn batches<'a, 'b>(mut items: &'a [Item<'b>], most: usize) -> impl Iterator<Item = &'a [Item<'b>]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fitting = items.iter().take(most).take_while(|item| {
            bytes += item.file_bytes();
            bytes <= BATCH_BYTES
        });
        items.split_off(..fitting.count().max(1))
    })
}

/// Runs the items that can be read as one batch.
pub fn answer_all(pipeline: &mut Pipeline, items: &[Item<'_>]) -> Vec<Result<Answered>> {
    let contents: Vec<_> = items.iter().map(Item::read).collect();
    let readable =
        items.iter().zip(&contents).filter_map(|(item, contents)| Some(item.inputs(contents.as_ref().ok()?)));
    let inputs: Vec<_> = readable.collect();
    let batch: Vec<_> = inputs.iter().map(Vec::as_slice).collect();
    let mut answers = pipeline.run_batch(&batch).into_iter().enumerate();
    let answer = |contents: Result<_>| {
        let contents = contents?;
        let (index, answer) = answers.next().context("an answer is missing")?;
        // The title names the item better than its place in this batch does.
        let unnumbered =
            |error: serin::Error| anyhow!("{}", error.message().trim_start_matches(&format!("item {index}: ")));
        Ok(Answered { answer: answer.map_err(unnumbered)?, contents })
    };
    contents.into_iter().map(answer).collect()
}
