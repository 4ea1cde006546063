//! A short run of every target, with fixed random choices and no coverage.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{self, Path};

use fastrand::Rng;

use crate::exercise::Trial;
use crate::mutate::Mutator;
use crate::targets::{self, Target};
use crate::watch;

/// How many changed inputs a target gets, times its weight.
const CHANGES: u64 = 300;
/// Each of these targets' own seeds is also cut short at every length, if it has at most so many bytes.
const CUT_TARGETS: [&str; 7] = ["tflite", "metadata", "graphdef", "onnx", "manifest", "keras", "bundle"];
const MOST_CUT_BYTES: usize = 2000;

/// Holds the input that is running, since a fault ends the process.
struct LastInput(File);

impl LastInput {
    fn run(&self, target: &Target, input: &[u8]) -> io::Result<Trial> {
        self.0.write_all_at(input, 0)?;
        self.0.set_len(input.len() as u64)?;
        Ok(Trial::run(target, input, false))
    }
}

/// The first argument is a folder, which may hold `seeds/TARGET`. A fault leaves its input there, as `fault-TARGET`.
/// Any others name the targets to run, in place of all.
pub fn run() -> io::Result<()> {
    let folder = path::absolute(std::env::args_os().nth(1).expect("usage: serin-fuzz FOLDER [TARGET]..."))?;
    let names: Vec<String> = std::env::args().skip(2).collect();
    assert!(names.iter().all(|name| targets::ALL.iter().any(|target| target.name == name)), "there is no such target");
    let is_chosen = |target: &&Target| names.is_empty() || names.iter().any(|name| name == target.name);
    // A pipeline file names files in the working directory.
    let empty = tempfile::tempdir_in(&folder)?;
    std::env::set_current_dir(&empty)?;
    watch::start();
    for target in targets::ALL.iter().filter(is_chosen) {
        let path = folder.join(format!("fault-{}", target.name));
        let last_input = LastInput(File::create(&path)?);
        let own_seeds = (target.seeds)();
        if CUT_TARGETS.contains(&target.name) {
            cut(target, &own_seeds, &last_input)?;
        }
        let further_seeds = files_in(&folder.join("seeds").join(target.seed_folder))?;
        change(target, [own_seeds, further_seeds].concat(), &last_input)?;
        fs::remove_file(path)?;
    }
    Ok(())
}

fn files_in(folder: &Path) -> io::Result<Vec<Vec<u8>>> {
    if !folder.exists() {
        return Ok(Vec::new());
    }
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    paths.iter().map(fs::read).collect()
}

fn cut(target: &Target, seeds: &[Vec<u8>], last_input: &LastInput) -> io::Result<()> {
    let mut cuts = 0;
    for seed in seeds.iter().filter(|seed| seed.len() <= MOST_CUT_BYTES) {
        for len in 0..seed.len() {
            last_input.run(target, &seed[..len])?;
            cuts += 1;
        }
    }
    println!("{}: {cuts} inputs cut short", target.name);
    assert!(cuts > 0, "no seed is small enough to cut");
    Ok(())
}

fn change(target: &Target, seeds: Vec<Vec<u8>>, last_input: &LastInput) -> io::Result<()> {
    // Most changes to an input that is refused leave it so.
    let mut parents = Vec::new();
    for seed in seeds {
        if last_input.run(target, &seed)?.reached {
            parents.push(seed);
        }
    }
    assert!(!parents.is_empty(), "no seed of {} reaches an invoke", target.name);

    let asked = std::env::var("SERIN_FUZZ_CHANGES").ok().map(|count| count.parse().expect("it is a number"));
    let changes = asked.unwrap_or(CHANGES) * target.weight;
    let mut reached = 0;
    let mut succeeded = 0;
    for round in 0..changes {
        let mut random = Rng::with_seed(round);
        let parent = &parents[random.usize(..parents.len())];
        let donor = &parents[random.usize(..parents.len())];
        let trial = last_input.run(target, &(target.mutate)(&mut Mutator { random, donor }, parent))?;
        reached += u64::from(trial.reached);
        succeeded += u64::from(trial.succeeded);
    }
    println!("{}: of {changes} changed inputs, {reached} reached an invoke and {succeeded} finished one", target.name);
    assert!(succeeded > 0, "the changes break every input, so they test only the first checks");
    Ok(())
}
