//! Fuzzes Serin's parsers, operators and C API. `docs/testing.md` is the guide.
//!
//! A `campaign` changes files with a target's `mutate` function and runs them, in a process that `watch` stops at a
//! fault. It then starts another, so one run collects many faults.

mod campaign;
mod coverage;
mod exercise;
mod mutate;
mod scarcity;
#[path = "../../tests/support/mod.rs"]
mod support;
mod targets;
mod watch;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
// The name that the tests' builders use.
extern crate engine as serin;

/// Fuzzes Serin, and fails if it finds a fault.
#[derive(Parser)]
struct Options {
    /// Holds seeds/TARGET, and gets corpus/TARGET and faults/TARGET
    folder: PathBuf,
    /// The targets to run; by default, all
    targets: Vec<String>,
    /// The CPU seconds for each target. `operators` gets six times as many
    #[arg(long, default_value_t = 600, conflicts_with = "runs")]
    seconds: u64,
    /// In place of a time, the number of changed inputs for each target, likewise
    #[arg(long)]
    runs: Option<u64>,
    /// In place of changes, cuts each seed of up to this many bytes at every length
    #[arg(long, conflicts_with_all = ["seconds", "runs"], value_name = "BYTES")]
    cuts: Option<usize>,
    /// Seeds the random changes
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Also fails if no changed input ran some operator
    #[arg(long)]
    every_operator: bool,
    /// Runs this one file as the first target does, with no change, and prints its errors
    #[arg(long, requires = "targets")]
    replay: Option<PathBuf>,
}

fn main() -> std::io::Result<ExitCode> {
    let mut options = Options::parse();
    let names: Vec<&str> = targets::ALL.iter().map(|target| target.name).collect();
    if let Some(unknown) = options.targets.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("there is no target '{unknown}': choose from {}", names.join(", "));
        return Ok(ExitCode::from(2));
    }
    options.folder = std::path::absolute(&options.folder)?;
    let replayed = options.replay.as_ref().map(std::fs::read).transpose()?;
    // A pipeline file names files in the working directory.
    let empty = tempfile::tempdir()?;
    std::env::set_current_dir(&empty)?;
    scarcity::start();
    let mut is_clean = true;
    for target in targets::ALL {
        if options.targets.is_empty() || options.targets.iter().any(|name| name == target.name) {
            match &replayed {
                Some(file) => campaign::replay(target, file),
                None => is_clean &= campaign::run(target, &options)?,
            }
        }
    }
    Ok(if is_clean { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
