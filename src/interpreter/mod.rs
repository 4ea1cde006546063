//! Runs a model: inputs in, invoke, outputs out.

mod carry;
mod custom;
mod entry;
mod inputs;
mod link;
mod options;
mod resolver;

use std::fmt;

use carry::Carried;
pub use custom::{CustomOperator, Evaluation};
use entry::Entry;
use link::Linker;
pub use options::InterpreterOptions;
pub use resolver::Resolver;

use crate::error::{Result, ensure};
use crate::graph::Setup;
use crate::limits::Budget;
use crate::model::{Key, Model, TensorInfo, list};
use crate::runtime::{Engine, NodeProfile};
use crate::threads::{CancelToken, Task};
use crate::view::{Label, TensorView};

/// Runs a [`Model`], which it keeps alive. It holds the inputs, the outputs, the model's state and the workers.
///
/// Calls apply to the selected entry point, which at first is the primary graph. Inputs start as zeros.
pub struct Interpreter {
    model: Model,
    /// The entry points that have been selected so far.
    entries: Vec<Entry>,
    selected: usize,
    carried: Vec<Carried>,
    engine: Engine,
    linker: Linker,
    token: CancelToken,
    budget: Budget,
}

impl Interpreter {
    /// An interpreter with the default [`InterpreterOptions`].
    pub fn new(model: &Model) -> Result<Self> {
        InterpreterOptions::new().create(model)
    }

    fn create(model: &Model, options: &InterpreterOptions, setup: Setup) -> Result<Self> {
        model.check_files()?;
        let InterpreterOptions { signature, feeds, fetches, resolver, .. } = options;
        let mut budget = model.budget();
        let _scope = budget.enter();
        #[cfg(feature = "graphdef")]
        let lowered = model.lowered_for(feeds, fetches)?;
        #[cfg(not(feature = "graphdef"))]
        let lowered = None;
        let (linked, feeds, fetches) =
            lowered.as_ref().map_or((model, &feeds[..], &fetches[..]), |cut| (cut, &[], &[]));
        let mut linker = Linker::new(linked, resolver);
        let mut engine = Engine::new(setup);
        let entry = Entry::new(&mut linker, &mut engine, signature.as_deref(), feeds, fetches)?;
        let token = CancelToken(engine.cancelled.clone());
        let mut interpreter = Self {
            model: model.clone(),
            entries: Vec::new(),
            selected: 0,
            carried: Vec::new(),
            token,
            engine,
            linker,
            budget: model.budget(),
        };
        interpreter.add_entry(entry)?;
        Ok(interpreter)
    }

    /// The model that this runs.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// How many threads an invoke may use.
    pub fn threads(&self) -> usize {
        self.engine.setup.pool.threads()
    }

    /// The name of the instruction set that the kernels use.
    pub fn isa(&self) -> &'static str {
        self.engine.setup.isa.name()
    }

    /// Selects the signature that later calls apply to, or with `None` the primary graph.
    ///
    /// Each keeps its own inputs and outputs while another is selected, and they all share the model's state.
    pub fn select_signature(&mut self, name: Option<&str>) -> Result<()> {
        self.selected = self.find_or_add_entry(name)?;
        self.bring_carried();
        Ok(())
    }

    /// The name of the selected signature, or `None` for the primary graph.
    pub fn signature(&self) -> Option<&str> {
        self.entry().signature.as_deref()
    }

    /// The inputs as the model declares them, in the order of their indices.
    pub fn inputs(&self) -> &[TensorInfo] {
        &self.entry().inputs.infos
    }

    /// The outputs as the model declares them, in the order of their indices.
    pub fn outputs(&self) -> &[TensorInfo] {
        &self.entry().outputs.infos
    }

    /// The index of an input.
    pub fn input_index<'k>(&self, key: impl Into<Key<'k>>) -> Result<usize> {
        self.entry().inputs.index(key.into())
    }

    /// The index of an output.
    pub fn output_index<'k>(&self, key: impl Into<Key<'k>>) -> Result<usize> {
        self.entry().outputs.index(key.into())
    }

    /// Plans for the present input shapes and packs the weights, which the first invoke otherwise does.
    ///
    /// Each output whose shape follows from those of the inputs can then be viewed. It keeps its address until an
    /// input is resized, and its values mean nothing until an invoke.
    pub fn prepare(&mut self) -> Result<()> {
        self.model.check_files()?;
        let entry = &mut self.entries[self.selected];
        let _scope = self.budget.enter();
        let result = entry.executor.prepare(&self.engine.setup);
        entry.failed = result.is_err();
        result.map_err(|error| entry.explain(error))
    }

    /// Computes the outputs from the inputs.
    pub fn invoke(&mut self) -> Result<()> {
        self.token.reset();
        self.run(None)
    }

    /// Invokes until `token` is cancelled, which may have happened already. [`Self::cancel_token`] has no effect.
    pub fn invoke_with(&mut self, token: &CancelToken) -> Result<()> {
        /// Gives the engine its own flag back, even if the app's operator panics.
        struct Restore<'a>(&'a mut Interpreter);

        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                self.0.engine.cancelled = self.0.token.0.clone();
            }
        }

        self.engine.cancelled = token.0.clone();
        Restore(self).0.run(None)
    }

    /// Starts an invoke in the background. The task gives the interpreter back, whatever the outcome.
    pub fn invoke_async(mut self) -> Task<(Self, Result<()>)> {
        Task::spawn(move |token| {
            let result = self.invoke_with(token);
            (self, result)
        })
    }

    /// The token that stops this interpreter's invoke in progress. Each invoke resets it as it starts.
    ///
    /// The interpreter works afterwards. The model's state is as the cancelled invoke left it.
    pub fn cancel_token(&self) -> CancelToken {
        self.token.clone()
    }

    /// An output of the last invoke, with no copy.
    pub fn output<'k>(&self, key: impl Into<Key<'k>>) -> Result<TensorView<'_>> {
        self.output_at(self.output_index(key)?)
    }

    /// Sets exactly the inputs, in order, invokes, and returns all the outputs.
    pub fn predict(&mut self, inputs: &[TensorView<'_>]) -> Result<Vec<TensorView<'_>>> {
        let wanted = self.inputs().len();
        let got = inputs.len();
        ensure!(wanted == got, InvalidArgument, "the model wants {wanted} inputs ({}), got {got}", self.input_names());
        let keyed: Vec<_> = inputs.iter().enumerate().map(|(index, &input)| (Key::Index(index), input)).collect();
        self.predict_with(&keyed)
    }

    /// As [`Self::predict`], for inputs in any order. Each one that the outputs depend on must be given once.
    pub fn predict_named(&mut self, inputs: &[(&str, TensorView<'_>)]) -> Result<Vec<TensorView<'_>>> {
        self.predict_with(&inputs.iter().map(|&(name, input)| (Key::Name(name), input)).collect::<Vec<_>>())
    }

    /// Checks that `keys` name each input that the outputs depend on, and none twice.
    pub fn check_inputs(&self, keys: &[Key<'_>]) -> Result<()> {
        let mut given = vec![false; self.inputs().len()];
        let label = |index: usize| Label("input", self.inputs()[index].name());
        for &key in keys {
            let index = self.input_index(key)?;
            ensure!(!std::mem::replace(&mut given[index], true), InvalidArgument, "{} is given twice", label(index));
        }
        for (index, (given, &needed)) in given.into_iter().zip(&self.entry().needed).enumerate() {
            let is_met = given || !needed;
            ensure!(is_met, InvalidArgument, "{} is missing: the model wants {}", label(index), self.input_names());
        }
        Ok(())
    }

    /// Puts variables, hash tables and recurrent state back as they were at the start, and zeroes the inputs that are
    /// [carried](Self::carry) into. The other inputs stay.
    pub fn reset_state(&mut self) {
        self.reset_carried();
        self.engine.state.reset();
    }

    /// For the drop-in: resets the state of a `.tflite` model's recurrent layers, and keeps its variables and tables.
    #[doc(hidden)]
    pub fn reset_variable_tensors(&mut self) {
        crate::ops::recurrent::LoadState::reset_all(&mut self.engine.state);
    }

    /// Invokes `runs` times, and returns the time that each node of the optimised graph took in each.
    pub fn profile(&mut self, runs: usize) -> Result<Vec<NodeProfile>> {
        self.token.reset();
        let mut profile = Vec::new();
        (0..runs).try_for_each(|_| self.run(Some(&mut profile)))?;
        Ok(profile)
    }

    /// For the command: as [`Self::profile`], and measures the peak of each node's arithmetic.
    #[doc(hidden)]
    pub fn profile_with_peaks(&mut self, runs: usize) -> Result<Vec<NodeProfile>> {
        let mut profile = self.profile(runs)?;
        NodeProfile::add_peaks(&mut profile, &self.engine.setup)?;
        Ok(profile)
    }

    fn find_or_add_entry(&mut self, signature: Option<&str>) -> Result<usize> {
        if let Some(index) = self.entries.iter().position(|entry| entry.signature.as_deref() == signature) {
            return Ok(index);
        }
        self.model.check_files()?;
        let mut budget = self.budget.clone();
        let _scope = budget.enter();
        let entry = Entry::new(&mut self.linker, &mut self.engine, signature, &[], &[])?;
        self.add_entry(entry)
    }

    fn entry(&self) -> &Entry {
        &self.entries[self.selected]
    }

    fn run(&mut self, profile: Option<&mut Vec<NodeProfile>>) -> Result<()> {
        let entry = &mut self.entries[self.selected];
        let _scope = self.budget.enter();
        entry.failed = true;
        if entry.executor.may_read_files() {
            self.model.check_files()?;
        }
        self.engine.invoke(&mut entry.executor, profile).map_err(|error| entry.explain(error))?;
        entry.failed = false;
        Ok(())
    }

    fn output_at(&self, index: usize) -> Result<TensorView<'_>> {
        let Entry { outputs, executor, failed, .. } = self.entry();
        let info = &outputs.infos[index];
        let label = Label("output", outputs.infos[index].name());
        ensure!(!failed, NotReady, "{label} has no value, because the last invoke failed");
        Ok(info.view("output", executor.output(outputs.slots[index]).map_err(|error| error.within(&label))?))
    }

    fn predict_with(&mut self, inputs: &[(Key<'_>, TensorView<'_>)]) -> Result<Vec<TensorView<'_>>> {
        self.check_inputs(&inputs.iter().map(|input| input.0).collect::<Vec<_>>())?;
        inputs.iter().try_for_each(|&(key, input)| self.set_input(key, input))?;
        self.invoke()?;
        (0..self.outputs().len()).map(|index| self.output_at(index)).collect()
    }

    fn input_names(&self) -> impl fmt::Display {
        list(&mut self.inputs().iter().map(TensorInfo::name))
    }
}

impl fmt::Debug for Interpreter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Interpreter").field("signature", &self.signature()).finish_non_exhaustive()
    }
}
