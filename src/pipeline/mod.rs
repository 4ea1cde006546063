//! From a photo, a sound or a sentence to an answer: decoders, the model and postprocessors behind one call.
//!
//! ```no_run
//! use serin::Model;
//! use serin::pipeline::Pipeline;
//!
//! let mut pipeline = Pipeline::new(&Model::from_file("mobilenet.tflite")?)?;
//! for finding in pipeline.run(&std::fs::read("cat.jpg")?)?.findings() {
//!     println!("{:.2} {}", finding.score(), finding.label());
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod answer;
mod chain;
mod decode;
mod description;
mod finding;
mod frame;
mod input;
mod labels;
mod listener;
mod options;
mod plan;
mod ports;
mod postprocess;
mod roles;
mod runner;
mod skeleton;
mod spec;
#[cfg(feature = "speech")]
mod speech;
mod stage;
mod state;
mod stream;
mod tensors;
mod turned_box;

use std::sync::{Mutex, PoisonError};

pub use answer::Answer;
use chain::Chain;
use decode::{Item, Workspace, decode_items};
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use description::Starter;
pub use finding::{Finding, InstanceMask};
pub use frame::{Frame, PixelFormat, Plane, YuvColor};
pub use input::{Audio, Input};
pub use options::PipelineOptions;
use plan::Plan;
use runner::{DirectPicture, Runner};
pub use stage::Stage;
use state::Arrival;
pub use turned_box::TurnedBox;

use crate::error::Result;
use crate::kernels::Isa;
use crate::limits::Budget;
use crate::model::Model;
use crate::threads::{CancelToken, Pool};

/// How many items of a batch each thread decodes before the model takes them, which bounds the memory.
const ITEMS_PER_THREAD: usize = 4;

/// One signature of a model's pipeline, with its own interpreter.
pub struct Pipeline {
    plan: Plan,
    runner: Runner,
    chain: Option<Chain>,
    pool: Pool,
    /// One for each of the pool's threads.
    workspaces: Vec<Mutex<Workspace>>,
    signatures: Vec<String>,
    budget: Budget,
    never_cancelled: CancelToken,
    stream: Option<Box<stream::Stream>>,
}

impl Pipeline {
    /// The pipeline that the bundle or the model's metadata describes. Where neither does, it passes tensors.
    pub fn new(model: &Model) -> Result<Self> {
        PipelineOptions::new().create(model)
    }

    fn assemble(
        plan: Plan,
        runner: Runner,
        chain: Option<Chain>,
        isa: Isa,
        pool: Pool,
        signatures: Vec<String>,
    ) -> Self {
        let workspaces = (0..pool.threads()).map(|_| Mutex::new(Workspace::new(isa))).collect();
        Self {
            plan,
            runner,
            chain,
            pool,
            workspaces,
            signatures,
            budget: Budget::current(),
            never_cancelled: CancelToken::new(),
            stream: None,
        }
    }

    /// The names of all the signatures that [`PipelineOptions::signature`] could choose, sorted.
    pub fn signatures(&self) -> &[String] {
        &self.signatures
    }

    /// This signature in full, as a JSON object with the keys of a pipeline file.
    ///
    /// Each of its `inputs` also has its `serialized` and `decoded` forms, each with a `dtype` and a `shape`.
    pub fn description(&self) -> &str {
        &self.plan.description
    }

    /// Answers for the value of the pipeline's one input.
    ///
    /// A file or a text starts from the model's first state. Frames, samples and tensors go on from the state that the
    /// last of them left. The pipeline file's key `state` overrides either.
    pub fn run<'a>(&mut self, input: impl Into<Input<'a>>) -> Result<Answer> {
        self.run_named(&[("", input.into())])
    }

    /// Answers for named values. The empty name stands for the only input, and a repeated name makes a sequence.
    pub fn run_named(&mut self, inputs: &[(&str, Input<'_>)]) -> Result<Answer> {
        let mut answer = Answer::new();
        self.run_into(inputs, &mut answer)?;
        Ok(answer)
    }

    /// As [`Self::run_named`], in the memory of an earlier answer, so that a stream of frames allocates nothing.
    ///
    /// On failure, the answer is empty.
    pub fn run_into(&mut self, inputs: &[(&str, Input<'_>)], answer: &mut Answer) -> Result<()> {
        answer.clear();
        stream::check_closed(self.stream.as_deref())?;
        if self.chain.is_some() {
            return self.run_chain(inputs, Arrival::of(inputs), answer);
        }
        let _scope = self.budget.enter();
        self.runner.begin(self.plan.state, Arrival::of(inputs));
        let result = if let Some(picture) = DirectPicture::find(&self.plan, inputs) {
            let workspace = self.workspaces[0].get_mut().unwrap_or_else(PoisonError::into_inner);
            self.runner.run_picture(&self.plan, &picture, workspace, answer)
        } else {
            let decoded = decode_items(&self.plan, &[inputs], &self.pool, &self.workspaces).swap_remove(0);
            decoded.and_then(|decoded| self.runner.run_decoded(&self.plan, inputs, &decoded, answer))
        };
        result.inspect_err(|_| answer.clear())
    }

    /// Answers for each item, in order, decoding several at once. An item's error gives its index and spoils no other.
    ///
    /// Each item starts from the model's first state, unless the pipeline's `state` is `"keep"`.
    pub fn run_batch(&mut self, items: &[&[(&str, Input<'_>)]]) -> Vec<Result<Answer>> {
        if let Err(error) = stream::check_closed(self.stream.as_deref()) {
            return vec![Err(error); items.len()];
        }
        let mut answers = Vec::with_capacity(items.len());
        if self.chain.is_some() {
            for (index, item) in items.iter().enumerate() {
                let mut answer = Answer::new();
                let result = self.run_chain(item, Arrival::Alone, &mut answer);
                answers.push(result.map(|()| answer).map_err(|error| error.within(&format_args!("item {index}"))));
            }
            return answers;
        }
        let _scope = self.budget.enter();
        for group in items.chunks(self.pool.threads() * ITEMS_PER_THREAD) {
            let decoded = match self.runner.check_cancelled() {
                Ok(()) => decode_items(&self.plan, group, &self.pool, &self.workspaces),
                Err(error) => vec![Err(error); group.len()],
            };
            for (item, decoded) in group.iter().zip(decoded) {
                let index = answers.len();
                let mut answer = Answer::new();
                self.runner.begin(self.plan.state, Arrival::Alone);
                let result =
                    decoded.and_then(|decoded| self.runner.run_decoded(&self.plan, item, &decoded, &mut answer));
                answers.push(result.map(|()| answer).map_err(|error| error.within(&format_args!("item {index}"))));
            }
        }
        answers
    }

    /// A chain decodes its picture itself, since each of its models samples it anew.
    fn run_chain(&mut self, item: Item<'_>, arrival: Arrival, answer: &mut Answer) -> Result<()> {
        let Some(chain) = &mut self.chain else { return Ok(()) };
        let _scope = self.budget.enter();
        if self.runner.begin(self.plan.state, arrival) {
            chain.reset();
        }
        let workspace = self.workspaces[0].get_mut().unwrap_or_else(PoisonError::into_inner);
        chain.run(&self.plan, &mut self.runner, item, workspace, answer).inspect_err(|_| answer.clear())
    }

    /// Makes runs fail promptly while `token` is cancelled, which any thread may do. `None` takes the token away.
    pub fn set_cancel_token(&mut self, token: Option<&CancelToken>) {
        self.runner.token = token.unwrap_or(&self.never_cancelled).clone();
        for workspace in &mut self.workspaces {
            workspace.get_mut().unwrap_or_else(PoisonError::into_inner).cancel = self.runner.token.clone();
        }
    }

    /// Puts the model's variables and recurrent state back as they were at the start, and drops a stream of sound.
    pub fn reset_state(&mut self) {
        self.stream = None;
        self.runner.reset_state();
        self.chain.iter_mut().for_each(Chain::reset);
    }
}

impl std::fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pipeline").field("signatures", &self.signatures).finish_non_exhaustive()
    }
}
