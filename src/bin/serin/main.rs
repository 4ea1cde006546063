//! The `serin` command. Each subcommand has its own file.

#[cfg(feature = "pipeline")]
mod answer;
mod bench;
#[cfg(feature = "pipeline")]
mod export;
#[cfg(feature = "language")]
mod generate;
mod inspect;
mod needs;
mod npz;
mod output;
mod remote;
mod report;
mod run;
mod setup;
mod summary;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// Runs, inspects and times neural networks.
#[derive(Parser)]
#[command(name = "serin", version)]
enum Command {
    Run(Box<run::Run>),
    Inspect(inspect::Inspect),
    Bench(bench::Bench),
    Needs(needs::Needs),
    #[cfg(feature = "pipeline")]
    Export(export::Export),
    #[cfg(feature = "language")]
    Generate(generate::Generate),
}

fn main() -> ExitCode {
    // The reader of MP3 warns of each stretch of a tag that looks like a frame.
    env_logger::init_from_env(env_logger::Env::new().filter_or("SERIN_LOG", "warn,symphonia_bundle_mp3=error"));
    let out = &mut io::stdout();
    let result = match Command::parse() {
        Command::Run(command) => command.execute(out),
        Command::Inspect(command) => command.execute(out),
        Command::Bench(command) => command.execute(out),
        Command::Needs(command) => command.execute(out),
        #[cfg(feature = "pipeline")]
        Command::Export(command) => command.execute(),
        #[cfg(feature = "language")]
        Command::Generate(command) => command.execute(out),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        // A reader such as `head` has all that it wants.
        Err(error) if error.downcast_ref().is_some_and(|e: &io::Error| e.kind() == io::ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            let _ = writeln!(io::stderr(), "serin: {error:#}");
            ExitCode::FAILURE
        }
    }
}
