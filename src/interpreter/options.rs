//! Choices made when an interpreter is created.

use super::{Interpreter, Resolver};
use crate::error::{Result, ensure};
use crate::graph::Setup;
use crate::kernels::Isa;
use crate::model::Model;
use crate::threads::{Pool, fast_cores};

const MAX_THREADS: usize = 256;

/// How to create an [`Interpreter`]. The choices are checked by [`Self::create`].
#[derive(Clone, Debug)]
pub struct InterpreterOptions {
    threads: usize,
    isa: Option<String>,
    half_precision: bool,
    pub(crate) signature: Option<String>,
    pub(crate) feeds: Vec<String>,
    pub(crate) fetches: Vec<String>,
    pub(super) resolver: Resolver,
}

impl Default for InterpreterOptions {
    fn default() -> Self {
        let (feeds, fetches) = Default::default();
        Self {
            threads: 1,
            isa: None,
            half_precision: false,
            signature: None,
            feeds,
            fetches,
            resolver: Resolver::new(),
        }
    }
}

impl InterpreterOptions {
    /// The defaults: one thread, the best instructions that the CPU has, and the whole of the primary graph.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many threads an invoke uses, the caller's among them: at most 256, or zero for one on each fast core.
    pub fn threads(&mut self, threads: usize) -> &mut Self {
        self.threads = threads;
        self
    }

    /// Caps the instruction set, with a name such as `scalar`, `avx2` or `neon`. This overrides `SERIN_ISA`.
    pub fn isa(&mut self, name: &str) -> &mut Self {
        self.isa = Some(name.to_owned());
        self
    }

    /// Lets float layers, and the tensors between them, use half precision on Arm CPUs that have it, which is
    /// faster and less exact. Inputs and outputs keep their types. Other CPUs ignore it.
    pub fn half_precision(&mut self, allow: bool) -> &mut Self {
        self.half_precision = allow;
        self
    }

    /// Starts with this signature selected, and not the primary graph. Feeds and fetches then apply to it.
    pub fn signature(&mut self, name: &str) -> &mut Self {
        self.signature = Some(name.to_owned());
        self
    }

    /// Makes any tensor an input, in place of what computes it.
    ///
    /// The inputs are then the feeds in the order given, followed by the model's own that are still needed.
    pub fn feed(&mut self, name: &str) -> &mut Self {
        self.feeds.push(name.to_owned());
        self
    }

    /// Makes any tensor an output. The outputs are then the fetches alone, in the order given.
    pub fn fetch(&mut self, name: &str) -> &mut Self {
        self.fetches.push(name.to_owned());
        self
    }

    /// Supplies the app's own operators.
    pub fn resolver(&mut self, resolver: &Resolver) -> &mut Self {
        self.resolver = resolver.clone();
        self
    }

    /// Creates an interpreter. If the part of the model that it would run needs operators that are missing, the
    /// error names them all.
    pub fn create(&self, model: &Model) -> Result<Interpreter> {
        let (isa, pool) = self.resources()?;
        log::debug!("creating an interpreter with {} threads and {} kernels", pool.threads(), isa.name());
        Interpreter::create(
            model,
            self,
            Setup { isa, half_precision: self.half_precision, pool, weights: model.weight_cache() },
        )
    }

    /// The instruction set and the threads that these options ask for.
    pub(crate) fn resources(&self) -> Result<(Isa, Pool)> {
        let threads = match self.threads {
            0 => fast_cores().min(MAX_THREADS),
            threads => threads,
        };
        ensure!(threads <= MAX_THREADS, LimitExceeded, "{threads} threads are past the limit of {MAX_THREADS}");
        let isa = self.isa.as_deref().map_or_else(Isa::from_environment, Isa::capped)?;
        Ok((isa, Pool::new(threads)))
    }
}
