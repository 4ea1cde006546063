//! `serin run --listen`: findings for live sound, as its windows fill.

use std::io::{self, BufRead, Write};

use anyhow::{Context, Result, ensure};
use serin::pipeline::{Answer, Audio, Pipeline};

use super::items::STANDARD_INPUT;
use super::print;

/// That of the raw samples on standard input.
#[derive(Clone, Copy)]
pub struct Format {
    rate: u32,
    channels: usize,
}

impl Format {
    pub fn parse(argument: &str) -> Result<Self, &'static str> {
        let (rate, channels) = argument.split_once(',').unwrap_or((argument, "1"));
        let format = || Some(Self { rate: rate.trim().parse().ok()?, channels: channels.trim().parse().ok()? });
        format().ok_or("it is not a rate in Hz, such as 16000, or a rate and channels, such as 44100,2")
    }
}

/// Answers until standard input ends.
pub fn listen(pipeline: &mut Pipeline, format: Format, as_json: bool, out: &mut dyn Write) -> Result<()> {
    /// What starts the files that recorders write unless they are asked for raw samples.
    const FILE_MARKS: [&[u8]; 5] = [b"RIFF", b"RF64", b"fLaC", b"OggS", b"ID3"];

    let mut push = |samples: &[i16]| pipeline.push_sound(Audio::from_i16(samples, format.rate, format.channels));
    // A bad format or model is refused before anybody speaks.
    push(&[])?;
    let mut input = io::stdin().lock();
    let start = input.fill_buf().context("cannot read standard input")?;
    ensure!(
        !FILE_MARKS.iter().any(|mark| start.starts_with(mark)),
        "--listen takes raw samples, and this is a file with a header: record raw samples, or give '-' in place of --listen"
    );
    // Between reads, half a sample at most.
    let mut bytes = Vec::new();
    loop {
        let arrived = input.fill_buf().context("cannot read standard input")?;
        let len = arrived.len();
        if len == 0 {
            break;
        }
        bytes.extend_from_slice(arrived);
        input.consume(len);
        let (whole, rest) = bytes.as_chunks();
        let samples: Vec<i16> = whole.iter().copied().map(i16::from_le_bytes).collect();
        bytes = rest.to_vec();
        report(&push(&samples)?, as_json, out)?;
    }
    ensure!(bytes.is_empty(), "standard input ends within a 16-bit sample");
    report(&pipeline.finish_sound()?, as_json, out)
}

fn report(answer: &Answer, as_json: bool, out: &mut dyn Write) -> Result<()> {
    // A transcript has an empty text for each push that completes no part.
    let is_blank = |(_, tensor): (&str, serin::TensorView<'_>)| {
        tensor.strings().is_ok_and(|mut texts| texts.all(<[u8]>::is_empty))
    };
    if answer.findings().is_empty() && answer.tensors().all(is_blank) {
        return Ok(());
    }
    if as_json {
        writeln!(out, "{}", print::object(STANDARD_INPUT, answer)?)?;
    } else {
        print::text(out, None, answer)?;
    }
    Ok(out.flush()?)
}
