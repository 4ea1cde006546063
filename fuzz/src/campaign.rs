//! One run of one target: the loop that changes and runs inputs, and the process that outlives its faults.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::exercise::Trial;
use crate::mutate::Mutator;
use crate::targets::Target;
use crate::watch::{self, Fault};
use crate::{Options, coverage, scarcity};

const MOST_INPUT_BYTES: usize = 256 << 10;
const MOST_EDGES: usize = 8 << 20;
/// Enough faults to be going on with.
const MOST_STOPS: usize = 2000;

/// What outlives a worker.
struct Shared {
    /// How many of the first inputs have been run.
    replayed: usize,
    /// The changed inputs that ran; those that reached an invoke, and whose invoke succeeded.
    counts: [u64; 3],
    current_len: usize,
    current: [u8; MOST_INPUT_BYTES],
    seen: [u8; MOST_EDGES],
}

struct Campaign<'a> {
    target: &'a Target,
    options: &'a Options,
    /// The faults and the corpus of earlier runs, and the seeds, which are marked.
    first: Vec<(Vec<u8>, bool)>,
    /// Gets `ran` and `refused`, the inputs that are worth changing; `faults`; and `operators`.
    work: PathBuf,
    shared: &'a mut Shared,
    /// The workers that ended at a refused allocation, in code that need not survive one.
    excused: usize,
}

fn name_of(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

fn paths_in(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn inputs_in(folder: &Path) -> io::Result<Vec<Vec<u8>>> {
    paths_in(folder).iter().filter(|path| path.extension().is_none_or(|end| end != "txt")).map(fs::read).collect()
}

/// The CPU time of this process or of its finished children.
fn cpu_time(who: i32) -> Duration {
    // SAFETY: zeros are a valid `rusage`, which the call fills in.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(who, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime]
        .map(|time| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000))
        .iter()
        .sum()
}

/// Keeps the shortest input for each title.
fn save(folder: &Path, fault: &Fault, input: &[u8]) {
    let path = folder.join(name_of(&fault.title));
    if !fs::metadata(&path).is_ok_and(|old| old.len() <= input.len() as u64) {
        fs::write(path.with_extension("txt"), format!("{}\n{}\n", fault.title, fault.details)).unwrap();
        fs::write(path, input).unwrap();
    }
}

pub fn replay(target: &Target, input: &[u8]) {
    watch::start(Box::new(|fault| eprintln!("{}\n{}", fault.title, fault.details)));
    let run = || (target.run)(input, &mut Trial::new(input, &mut BTreeSet::new()).verbose());
    scarcity::until_served(input, || watch::time(run));
}

/// Prints a report, and says whether all was well.
pub fn run(target: &Target, options: &Options) -> io::Result<bool> {
    let [seeds, corpus, faults] = ["seeds", "corpus", "faults"].map(|part| options.folder.join(part));
    let (corpus, faults) = (corpus.join(target.name), faults.join(target.name));
    [&corpus, &faults].into_iter().try_for_each(fs::create_dir_all)?;
    let work = tempfile::tempdir_in(&options.folder)?;
    ["ran", "refused", "faults"].into_iter().try_for_each(|part| fs::create_dir(work.path().join(part)))?;
    let seeds = [(target.seeds)(), inputs_in(&seeds.join(target.seed_folder))?].concat();
    let earlier = [inputs_in(&faults)?, inputs_in(&corpus)?].concat();
    let mut first: Vec<_> = seeds.into_iter().map(|seed| (seed, true)).collect();
    first.extend(earlier.into_iter().map(|input| (input, false)));
    first.retain(|(input, _)| input.len() <= MOST_INPUT_BYTES);

    // SAFETY: a new mapping holds zeros, which are a valid `Shared`. This process waits while a worker uses it.
    let shared = unsafe { &mut *watch::shared_zeros(size_of::<Shared>()).cast::<Shared>() };
    let mut campaign = Campaign { target, options, first, work: work.path().into(), shared, excused: 0 };
    let (spent, stops) = campaign.supervise();
    let is_clean = campaign.report(spent, stops, &faults)?;

    // Without coverage, nothing tells which of the earlier inputs are worth keeping.
    if coverage::edges() > 0 {
        for path in paths_in(&work.path().join("refused")) {
            fs::rename(&path, work.path().join("ran").join(path.file_name().unwrap_or_default()))?;
        }
        fs::remove_dir_all(&corpus)?;
        fs::rename(work.path().join("ran"), corpus)?;
    }
    fs::remove_dir_all(&faults)?;
    fs::rename(work.path().join("faults"), faults)?;
    Ok(is_clean)
}

impl Campaign<'_> {
    /// Starts workers until one ends with no fault. Gives their CPU time, and how many found one.
    fn supervise(&mut self) -> (Duration, usize) {
        let before = cpu_time(libc::RUSAGE_CHILDREN);
        let spent = || cpu_time(libc::RUSAGE_CHILDREN) - before;
        let mut stops = 0;
        while stops < MOST_STOPS {
            let (used, mut status) = (spent(), 0);
            // SAFETY: this process has one thread, and the worker never returns from here.
            unsafe {
                match libc::fork() {
                    -1 => panic!("cannot start a worker: {}", io::Error::last_os_error()),
                    0 => {
                        self.work(used).unwrap();
                        libc::_exit(0)
                    }
                    worker => assert_eq!(libc::waitpid(worker, &mut status, 0), worker),
                }
            }
            match libc::WIFEXITED(status).then(|| libc::WEXITSTATUS(status)) {
                Some(0) => break,
                Some(watch::EXCUSED) => {
                    self.excused += 1;
                    continue;
                }
                Some(watch::REPORTED) => {}
                _ => {
                    let input = &self.shared.current[..self.shared.current_len];
                    let title = format!("crash with wait status {status} on input {}", name_of(input));
                    save(&self.work.join("faults"), &Fault { title, details: String::new() }, input);
                }
            }
            stops += 1;
        }
        (spent(), stops)
    }

    fn work(&mut self, used: Duration) -> io::Result<()> {
        let (faults, address) = (self.work.join("faults"), (&raw const *self.shared).expose_provenance());
        watch::start(Box::new(move |fault| {
            // SAFETY: the mapping is never unmapped, and the input does not change while it runs.
            let shared = unsafe { &*std::ptr::with_exposed_provenance::<Shared>(address) };
            save(&faults, &fault, &shared.current[..shared.current_len]);
        }));
        let mut pools = [inputs_in(&self.work.join("refused"))?, inputs_in(&self.work.join("ran"))?];
        while let Some((input, is_seed)) = self.first.get(self.shared.replayed).cloned() {
            self.shared.replayed += 1;
            self.try_input(input, is_seed, &mut BTreeSet::new(), &mut pools)?;
        }
        let (options @ Options { seconds, runs, seed, .. }, weight) = (self.options, self.target.weight);
        let seeds = self.first.iter().filter(|(seed, is_seed)| *is_seed && Some(seed.len()) <= self.options.cuts);
        let cut: Vec<Vec<u8>> = seeds.map(|(seed, _)| seed.clone()).collect();
        let mut cuts =
            cut.iter().flat_map(|seed| (0..seed.len()).map(|len| &seed[..len])).skip(self.shared.counts[0] as usize);
        let is_done = |done: u64| match runs {
            _ if options.cuts.is_some() => false,
            Some(runs) => done >= runs * weight,
            None => (used + cpu_time(libc::RUSAGE_SELF)).as_secs() >= seconds * weight,
        };
        let mut operators = self.operators();
        let mut list = fs::File::options().create(true).append(true).open(self.work.join("operators"))?;
        while !is_done(self.shared.counts[0]) {
            let cut = cuts.next();
            if cut.is_none() && self.options.cuts.is_some() {
                break;
            }
            self.shared.counts[0] += 1;
            let mut random = fastrand::Rng::with_seed(fastrand::Rng::with_seed(*seed).u64(..) ^ self.shared.counts[0]);
            // Most changes to an input that is refused leave it so.
            let pool = &pools[usize::from(pools[0].is_empty() || (!pools[1].is_empty() && random.u8(..8) > 0))];
            let [parent, donor] = [(); 2].map(|()| &pool[random.usize(..pool.len())]);
            let mut input = cut.map_or_else(|| (self.target.mutate)(&mut Mutator { random, donor }, parent), Vec::from);
            input.truncate(MOST_INPUT_BYTES);
            let known = operators.len();
            let (reached, succeeded) = self.try_input(input, false, &mut operators, &mut pools)?;
            self.shared.counts[1] += u64::from(reached);
            self.shared.counts[2] += u64::from(succeeded);
            if operators.len() > known {
                list.write_all(operators.iter().flat_map(|name| [name, "\n"]).collect::<String>().as_bytes())?;
            }
        }
        Ok(())
    }

    /// Runs an input, keeps it if it is worth changing, and says whether an invoke was reached and succeeded.
    fn try_input(
        &mut self,
        input: Vec<u8>,
        is_seed: bool,
        operators: &mut BTreeSet<String>,
        pools: &mut [Vec<Vec<u8>>; 2],
    ) -> io::Result<(bool, bool)> {
        self.shared.current[..input.len()].copy_from_slice(&input);
        self.shared.current_len = input.len();
        let (is_quick, reached, succeeded) = scarcity::until_served(&input, || {
            let mut trial = Trial::new(&input, operators);
            coverage::clear();
            (watch::time(|| (self.target.run)(&input, &mut trial)), trial.reached, trial.succeeded)
        });
        // An unoptimised build keeps every seed, so that what it runs does not depend on the clock.
        let is_new = is_quick && coverage::merge_into(&mut self.shared.seen);
        if is_new || (is_seed && (is_quick || coverage::edges() == 0)) {
            let path = self.work.join(if succeeded { "ran" } else { "refused" }).join(name_of(&input));
            fs::write(path, &input)?;
            pools[usize::from(succeeded)].push(input);
        }
        Ok((reached, succeeded))
    }

    fn operators(&self) -> BTreeSet<String> {
        fs::read_to_string(self.work.join("operators")).unwrap_or_default().lines().map(String::from).collect()
    }

    fn report(&self, spent: Duration, stops: usize, fault_folder: &Path) -> io::Result<bool> {
        let [runs, reached, succeeded] = self.shared.counts;
        let [reached, succeeded] = [reached, succeeded].map(|count| 100.0 * count as f64 / runs.max(1) as f64);
        let edges = self.shared.seen[..coverage::edges()].iter().filter(|&&seen| seen != 0).count();
        println!(
            "{}: {runs} changed inputs in {:.0} s of CPU; {reached:.1}% reached an invoke, {succeeded:.1}% finished \
             one; {edges} edges; {stops} stopped by a fault, and {} by an exempt allocation",
            self.target.name,
            spent.as_secs_f64(),
            self.excused,
        );
        let (wanted, ran) = ((self.target.operators)(), self.operators());
        let missed: Vec<&str> = wanted.iter().copied().filter(|&name| !ran.contains(name)).collect();
        if !wanted.is_empty() && runs > 0 && self.options.cuts.is_none() {
            let others = if missed.is_empty() { String::new() } else { format!("; not {}", missed.join(" ")) };
            println!("  ran {} of {} operators{others}", wanted.len() - missed.len(), wanted.len());
        }
        let mut faults = BTreeMap::new();
        for path in paths_in(&self.work.join("faults")).iter().filter(|path| path.extension().is_some()) {
            let title = fs::read_to_string(path)?.lines().next().unwrap_or_default().to_owned();
            faults.insert(title, fault_folder.join(path.file_stem().unwrap_or_default()));
        }
        faults.iter().for_each(|(title, path)| println!("  FAULT {title}: {}", path.display()));
        Ok(stops == 0 && (missed.is_empty() || !self.options.every_operator))
    }
}
