//! The files, texts and arrays that get answers.

use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serin::TensorBuf;
use serin::pipeline::{Answer, Input, Pipeline};

/// The file that stands for standard input.
pub const STANDARD_INPUT: &str = "-";
const LARGEST_FILE: u64 = 1 << 30;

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
    let check_size = |size: u64| {
        ensure!(size <= LARGEST_FILE, "it is larger than 1 GiB");
        Ok(())
    };
    let reader: Box<dyn Read> = if path == Path::new(STANDARD_INPUT) {
        Box::new(io::stdin())
    } else {
        check_size(path.metadata()?.len())?;
        Box::new(std::fs::File::open(path)?)
    };
    // A pipe has no size until it has been read.
    let mut bytes = Vec::new();
    check_size(reader.take(LARGEST_FILE + 1).read_to_end(&mut bytes)? as u64)?;
    Ok(bytes)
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
