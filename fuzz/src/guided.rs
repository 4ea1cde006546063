//! Hands one target to libFuzzer, which keeps the corpus, follows coverage and outlives faults.
//!
//! libFuzzer owns the command line, so `scripts/fuzz.sh` speaks to this code through the environment.

use std::sync::LazyLock;
use std::{env, fs, process};

use fastrand::Rng;
use libfuzzer_sys::{Corpus, fuzz_crossover, fuzz_mutator, fuzz_target};

use crate::exercise::Trial;
use crate::mutate::Mutator;
use crate::targets::{self, Target};
use crate::watch;

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("SERIN_FUZZ_TARGET").unwrap_or_default();
    targets::ALL.iter().find(|target| target.name == name).expect("SERIN_FUZZ_TARGET names no target")
});

static IS_VERBOSE: LazyLock<bool> = LazyLock::new(|| env::var_os("SERIN_FUZZ_VERBOSE").is_some());

/// Writes each target's own seeds to a subfolder, and prints its name, its weight and its folder of further seeds.
fn describe_targets(folder: &std::path::Path) -> std::io::Result<()> {
    for target in targets::ALL {
        let seeds = folder.join(target.name);
        fs::create_dir_all(&seeds)?;
        for (index, seed) in (target.seeds)().iter().enumerate() {
            fs::write(seeds.join(index.to_string()), seed)?;
        }
        println!("{} {} {}", target.name, target.weight, target.seed_folder);
    }
    Ok(())
}

fn start() {
    if let Some(folder) = env::var_os("SERIN_FUZZ_DESCRIBE") {
        describe_targets(folder.as_ref()).expect("cannot write the seeds");
        process::exit(0);
    }
    watch::start();
}

/// Writes a changed `parent` to `out`, as far as it fits, and gives its length.
fn mutate(parent: &[u8], donor: &[u8], out: &mut [u8], seed: u32) -> usize {
    let changed = (TARGET.mutate)(&mut Mutator { random: Rng::with_seed(seed.into()), donor }, parent);
    let len = changed.len().min(out.len());
    out[..len].copy_from_slice(&changed[..len]);
    len
}

fuzz_target!(init: start(), |input: &[u8]| -> Corpus {
    let trial = Trial::run(&TARGET, input, *IS_VERBOSE);
    // The children of a slow input would be slow too.
    if trial.was_cancelled { Corpus::Reject } else { Corpus::Keep }
});

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let parent = data[..size].to_vec();
    mutate(&parent, &parent, &mut data[..max_size], seed)
});

fuzz_crossover!(|parent: &[u8], donor: &[u8], out: &mut [u8], seed: u32| { mutate(parent, donor, out, seed) });
