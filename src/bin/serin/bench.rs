//! `serin bench`: the time of a warm invoke, start-up, memory, and the time of each node.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::{Value, json};
use serin::{DType, Interpreter, NodeProfile};

use crate::npz;
use crate::report::{self, table};
use crate::setup::{InterpreterArgs, ModelArgs};

const FEWEST_RUNS: usize = 5;
const MOST_RUNS: usize = 100_000;
const MOST_PROFILED_RUNS: usize = 200;

/// Time a model.
#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    interpreter: InterpreterArgs,
    /// The inputs, as for `run`. Otherwise floats and quantised values are noise, and the rest are zero.
    #[arg(long, value_name = "IN.npz")]
    inputs: Option<PathBuf>,
    /// How many invokes to time. By default, as many as fit in a second.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    runs: Option<u32>,
    /// Carry an output into an input. `PREFIX*` does so for each output that is named like an input.
    #[arg(long, value_name = "OUTPUT=INPUT")]
    carry: Vec<String>,
    /// Time each node too, and say what was not fused.
    #[arg(long)]
    profile: bool,
    /// Print JSON.
    #[arg(long)]
    json: bool,
}

struct Measurements {
    isa: &'static str,
    threads: usize,
    load: Duration,
    create: Duration,
    first_invoke: Duration,
    /// Sorted.
    times: Vec<Duration>,
    peak_bytes: Option<u64>,
    nodes: Option<Vec<NodeProfile>>,
}

/// The cost of one node, or of several together.
#[derive(Clone, Copy, Default)]
struct Cost {
    nodes: usize,
    time: Duration,
    macs: u64,
    /// What the multiplications would take at the machine's peak.
    least_seconds: f64,
}

impl Bench {
    pub fn execute(&self, out: &mut dyn Write) -> Result<()> {
        let arrays = self.inputs.as_deref().map(npz::read).transpose()?;
        let (model, load) = timed(|| self.model.load())?;
        let (mut interpreter, create) = timed(|| match &arrays {
            Some(arrays) => self.interpreter.create_with(&model, arrays),
            None => Ok(self.interpreter.options().create(&model)?),
        })?;
        if arrays.is_none() {
            fill_with_noise(&mut interpreter)?;
        }
        self.carry.iter().try_for_each(|pair| carry(&mut interpreter, pair))?;
        let mut invoke = || timed(|| Ok(interpreter.invoke()?)).map(|((), time)| time);
        let first_invoke = invoke()?;
        let started = Instant::now();
        let mut times = Vec::new();
        while match self.runs {
            Some(runs) => times.len() < runs as usize,
            None => times.len() < FEWEST_RUNS || (times.len() < MOST_RUNS && started.elapsed().as_secs() < 1),
        } {
            times.push(invoke()?);
        }
        times.sort_unstable();
        let isa = interpreter.isa();
        let threads = interpreter.threads();
        let peak_bytes = peak_bytes();
        let mut nodes =
            self.profile.then(|| interpreter.profile_with_peaks(times.len().min(MOST_PROFILED_RUNS))).transpose()?;
        nodes.iter_mut().flatten().for_each(|node| node.times.sort_unstable());
        let measured = Measurements { isa, threads, load, create, first_invoke, times, peak_bytes, nodes };
        Ok(if self.json { report::json(out, &measured.json()) } else { measured.print(out) }?)
    }
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
    let started = Instant::now();
    Ok((work()?, started.elapsed()))
}

fn carry(interpreter: &mut Interpreter, pair: &str) -> Result<()> {
    let Some(prefix) = pair.strip_suffix('*') else {
        let (output, input) = pair.split_once('=').context("write --carry as OUTPUT=INPUT, or as PREFIX*")?;
        return Ok(interpreter.carry(output, input)?);
    };
    let names = interpreter.outputs().iter().map(|output| output.name().to_owned());
    let names: Vec<String> = names.filter(|name| name.starts_with(prefix)).collect();
    ensure!(!names.is_empty(), "no output's name starts with {prefix:?}");
    Ok(names.iter().try_for_each(|name| interpreter.carry(name, name))?)
}

/// Other integers stay zero, because they are often indices.
fn fill_with_noise(interpreter: &mut Interpreter) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(0);
    for index in 0..interpreter.inputs().len() {
        let input = interpreter.input(index)?;
        match input.dtype() {
            DType::U8 | DType::I8 => random.fill(interpreter.input_mut(index)?.into_bytes()),
            DType::I16 if input.quantization().is_some() => random.fill(interpreter.input_mut(index)?.into_bytes()),
            DType::F32 | DType::F16 | DType::BF16 | DType::F64 => {
                let count = input.element_count();
                let mut noise = Vec::new();
                noise.try_reserve_exact(count).with_context(|| format!("cannot make noise for input {index}"))?;
                noise.extend((0..count).map(|_| random.f32()));
                interpreter.set_input_floats(index, &noise)?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// The most memory that the process has had resident, where the system tells.
fn peak_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.split_whitespace().next()?;
    Some(kilobytes.parse::<u64>().ok()? * 1024)
}

fn percentile(sorted: &[Duration], percent: usize) -> Duration {
    sorted[((sorted.len() - 1) * percent).div_ceil(100)]
}

fn ms(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e6
}

impl Cost {
    fn of(node: &NodeProfile) -> Self {
        let least_seconds = if node.macs > 0 { node.macs as f64 / node.peak_macs_per_second } else { 0.0 };
        Self { nodes: 1, time: percentile(&node.times, 50), macs: node.macs, least_seconds }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            nodes: self.nodes + other.nodes,
            time: self.time + other.time,
            macs: self.macs + other.macs,
            least_seconds: self.least_seconds + other.least_seconds,
        }
    }

    fn gmacs_per_second(self) -> Option<f64> {
        (self.macs > 0 && !self.time.is_zero()).then(|| self.macs as f64 / self.time.as_nanos() as f64)
    }

    /// Above 1 where a kernel does fewer multiplications than are counted.
    fn share_of_peak(self) -> Option<f64> {
        self.gmacs_per_second().map(|_| self.least_seconds / self.time.as_secs_f64())
    }

    fn row(self, total: Self, rest: &[&str]) -> Vec<String> {
        let share = 100.0 * self.time.div_duration_f64(total.time);
        let rate = self.gmacs_per_second().map(|rate| format!("{rate:.1}")).unwrap_or_default();
        let of_peak = self.share_of_peak().map(|share| format!("{:.0}", 100.0 * share)).unwrap_or_default();
        let cost = [format!("{:.1}", ms(self.time) * 1e3), format!("{share:.1}"), rate, of_peak];
        cost.into_iter().chain(rest.iter().map(|&cell| cell.to_owned())).collect()
    }
}

/// The costliest first.
fn by_kernel(nodes: &[NodeProfile]) -> Vec<(&'static str, Cost)> {
    let mut kernels: BTreeMap<&str, Cost> = BTreeMap::new();
    for node in nodes {
        let cost = kernels.entry(node.kernel).or_default();
        *cost = cost.plus(Cost::of(node));
    }
    let mut kernels = Vec::from_iter(kernels);
    kernels.sort_by_key(|(_, cost)| Reverse(cost.time));
    kernels
}

fn print_profile(out: &mut dyn Write, nodes: &[NodeProfile]) -> io::Result<()> {
    let total = nodes.iter().map(Cost::of).fold(Cost::default(), Cost::plus);
    let heading =
        |rest: &[&str]| ["µs", "%", "GMAC/s", "% of peak"].iter().chain(rest).map(|&cell| cell.to_owned()).collect();
    let rows = nodes.iter().map(|n| Cost::of(n).row(total, &[&n.node, &n.operator, n.kernel, &n.tensors]));
    writeln!(out, "Nodes")?;
    table(out, ">>>><<<<", [heading(&["node", "operator", "kernel", "tensors"])].into_iter().chain(rows))?;
    let kernels = by_kernel(nodes).into_iter().chain([("all", total)]);
    let rows = kernels.map(|(kernel, cost)| cost.row(total, &[&cost.nodes.to_string(), kernel]));
    writeln!(out, "Kernels")?;
    table(out, ">>>>><", [heading(&["nodes", "kernel"])].into_iter().chain(rows))?;
    print_not_fused(out, nodes)
}

/// One row for each operator and reason, with its first node.
fn print_not_fused(out: &mut dyn Write, nodes: &[NodeProfile]) -> io::Result<()> {
    let mut groups: BTreeMap<(&str, &str), Vec<&str>> = BTreeMap::new();
    for node in nodes {
        if let Some(reason) = node.not_fused {
            groups.entry((&node.operator, reason)).or_default().push(&node.node);
        }
    }
    if groups.is_empty() {
        return Ok(());
    }
    let heading = ["nodes", "first", "operator", "reason"].map(str::to_owned).to_vec();
    let rows = groups.into_iter().map(|((operator, reason), names)| {
        vec![names.len().to_string(), names[0].to_owned(), operator.to_owned(), reason.to_owned()]
    });
    writeln!(out, "Not fused")?;
    table(out, "><<<", [heading].into_iter().chain(rows))
}

impl Measurements {
    fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        if let Some(nodes) = &self.nodes {
            print_profile(out, nodes)?;
        }
        let [least, low, median, high] = [0, 10, 50, 90].map(|percent| ms(percentile(&self.times, percent)));
        let [load, create, first] = [self.load, self.create, self.first_invoke].map(ms);
        writeln!(out, "Invoke    median {median:.4} ms (least {least:.4}, p10 {low:.4}, p90 {high:.4})")?;
        let total = load + create + first;
        writeln!(out, "Start-up  {total:.3} ms (load {load:.3}, create {create:.3}, first invoke {first:.3})")?;
        if let Some(bytes) = self.peak_bytes {
            writeln!(out, "Memory    {:.1} MB at the process's peak", bytes as f64 / 1e6)?;
        }
        writeln!(out, "Method    runs {}, threads {}, {} kernels", self.times.len(), self.threads, self.isa)
    }

    fn json(&self) -> Value {
        let time = |percent| ms(percentile(&self.times, percent));
        let mut measured = json!({
            "runs": self.times.len(),
            "threads": self.threads,
            "isa": self.isa,
            "invoke_ms": {"median": time(50), "least": time(0), "p10": time(10), "p90": time(90)},
            "startup_ms": {"load": ms(self.load), "create": ms(self.create), "first_invoke": ms(self.first_invoke)},
            "peak_bytes": self.peak_bytes,
        });
        if let Some(nodes) = &self.nodes {
            let node = |node: &NodeProfile| {
                let cost = Cost::of(node);
                json!({
                    "node": node.node, "operator": node.operator, "kernel": node.kernel, "tensors": node.tensors,
                    "ms": ms(cost.time), "macs": cost.macs, "gmacs_per_second": cost.gmacs_per_second(),
                    "share_of_peak": cost.share_of_peak(), "not_fused": node.not_fused,
                })
            };
            let kernel = |(kernel, cost): (&str, Cost)| {
                json!({
                    "kernel": kernel, "nodes": cost.nodes,
                    "ms": ms(cost.time), "macs": cost.macs, "gmacs_per_second": cost.gmacs_per_second(),
                    "share_of_peak": cost.share_of_peak(),
                })
            };
            measured["nodes"] = nodes.iter().map(node).collect();
            measured["kernels"] = by_kernel(nodes).into_iter().map(kernel).collect();
        }
        measured
    }
}
