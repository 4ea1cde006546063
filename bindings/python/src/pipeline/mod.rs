//! `Pipeline`.

mod answer;
mod input;
mod stage;

use std::path::PathBuf;

use engine::Guarded;
use engine::pipeline::PipelineOptions;
use input::Item;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyMapping};
use pyo3::{PyTraverseError, PyVisit};
pub use stage::Stage;

use crate::callbacks::Callbacks;
use crate::calls::{CancelToken, interruptible, released};
use crate::errors::{self, Result};
use crate::model::Model;
use crate::options::{Keywords, engine_options};
use crate::python::{Callable, import};

/// Decoders, a model and postprocessors behind one call. It serves one call at a time.
///
/// It does what the bundle or the model's metadata describes, as each of `descriptions` changes that in turn: the path
/// of a pipeline file, or a dictionary with the keys of one.
#[pyclass(module = "serin", frozen, weakref)]
pub struct Pipeline {
    engine: Guarded<engine::pipeline::Pipeline>,
    callbacks: Callbacks,
}

#[pymethods]
impl Pipeline {
    #[new]
    #[pyo3(signature = (model, *descriptions, **options))]
    fn new<'py>(
        py: Python<'py>,
        model: &Model,
        descriptions: Vec<Bound<'py, PyAny>>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> Result<Self> {
        let callbacks = Callbacks::default();
        let options = pipeline_options(&descriptions, Keywords::new(py, options)?, &callbacks)?;
        let pipeline = released(py, || options.create(&model.0))?;
        Ok(Self { engine: Guarded::new("pipeline", pipeline, engine::CancelToken::new()), callbacks })
    }

    /// Checks every signature, and writes them with the model and all their files as one bundle.
    #[staticmethod]
    #[pyo3(signature = (model, *descriptions, to, **options))]
    fn export<'py>(
        py: Python<'py>,
        model: &Model,
        descriptions: Vec<Bound<'py, PyAny>>,
        to: PathBuf,
        options: Option<&Bound<'py, PyDict>>,
    ) -> Result<()> {
        let options = pipeline_options(&descriptions, Keywords::new(py, options)?, &Callbacks::default())?;
        released(py, || options.export(&model.0, to))
    }

    /// The names that `signature` could choose from.
    #[getter]
    fn signatures(&self) -> Result<Vec<String>> {
        Ok(self.engine.enter()?.signatures().to_vec())
    }

    /// The chosen signature in full, with the keys of a pipeline file.
    #[getter]
    fn description<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        Ok(parse_json(py, self.engine.enter()?.description())?)
    }

    /// Answers for one item: a value for the only input, or a dictionary of values by name.
    #[pyo3(signature = (item, *, cancel = None))]
    fn run<'py>(&self, item: &Bound<'py, PyAny>, cancel: Option<&CancelToken>) -> Result<Bound<'py, PyAny>> {
        let py = item.py();
        let item = Item::new(item)?;
        let views = item.views()?;
        let inputs = views.inputs();
        let answer = self.compute(py, cancel, |pipeline| pipeline.run_named(&inputs))?;
        answer::to_python(py, &answer)
    }

    /// Answers for each item, decoding several at once.
    ///
    /// A bad item raises an error that gives its index or, with `return_errors`, has that error in its answer's place.
    #[pyo3(signature = (items, *, return_errors = false, cancel = None))]
    fn run_batch<'py>(
        &self,
        py: Python<'py>,
        items: Vec<Bound<'py, PyAny>>,
        return_errors: bool,
        cancel: Option<&CancelToken>,
    ) -> Result<Vec<Bound<'py, PyAny>>> {
        let items = items.iter().map(Item::new).collect::<Result<Vec<_>>>()?;
        let views = items.iter().map(Item::views).collect::<Result<Vec<_>>>()?;
        let inputs: Vec<_> = views.iter().map(input::Views::inputs).collect();
        let inputs: Vec<_> = inputs.iter().map(Vec::as_slice).collect();
        let answers = self.compute(py, cancel, |pipeline| Ok(pipeline.run_batch(&inputs)))?;
        let convert = |answer| match answer {
            Ok(answer) => answer::to_python(py, &answer),
            Err(error) if return_errors => Ok(errors::exception(py, &error).into_value(py).into_bound(py).into_any()),
            Err(error) => Err(errors::Failure::Engine(error)),
        };
        answers.into_iter().map(convert).collect()
    }

    /// Adds an `Audio` of any length to a stream of sound, and answers for the windows that it fills, which may be none.
    ///
    /// With the answer of `finish_sound`, these have the findings of the whole sound. While a stream is open, runs are
    /// refused.
    #[pyo3(signature = (chunk, *, cancel = None))]
    fn push_sound<'py>(&self, chunk: &Bound<'py, PyAny>, cancel: Option<&CancelToken>) -> Result<Bound<'py, PyAny>> {
        let py = chunk.py();
        let item = Item::new(chunk)?;
        let views = item.views()?;
        let [("", engine::pipeline::Input::Audio(audio))] = views.inputs()[..] else {
            let message = "a chunk of sound is a serin.Audio, which states its rate";
            return Err(engine::Error::new(engine::ErrorKind::TypeMismatch, message).into());
        };
        answer::to_python(py, &self.compute(py, cancel, |pipeline| pipeline.push_sound(audio))?)
    }

    /// Ends the stream of sound, and answers for its last window and for the outputs that average all the windows.
    #[pyo3(signature = (*, cancel = None))]
    fn finish_sound<'py>(&self, py: Python<'py>, cancel: Option<&CancelToken>) -> Result<Bound<'py, PyAny>> {
        answer::to_python(py, &self.compute(py, cancel, engine::pipeline::Pipeline::finish_sound)?)
    }

    /// Puts the model's variables and recurrent state back as they were at the start, and drops a stream of sound.
    fn reset_state(&self) -> Result<()> {
        self.engine.enter()?.reset_state();
        Ok(())
    }

    /// Makes the run in progress, if there is one, raise `CancelledError`. Any thread may call it.
    fn cancel(&self) {
        self.engine.cancel();
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> std::result::Result<(), PyTraverseError> {
        self.callbacks.traverse(&visit)
    }
}

impl Pipeline {
    fn compute<R: Send>(
        &self,
        py: Python<'_>,
        cancel: Option<&CancelToken>,
        work: impl FnOnce(&mut engine::pipeline::Pipeline) -> engine::Result<R> + Send,
    ) -> Result<R> {
        self.engine.run(cancel.map(|token| &token.0), |pipeline, token| {
            pipeline.set_cancel_token(Some(token));
            interruptible(py, token, || work(pipeline))
        })?
    }
}

/// Reads the keys of `PipelineOptions`.
fn pipeline_options(
    descriptions: &[Bound<'_, PyAny>],
    keywords: Keywords<'_>,
    callbacks: &Callbacks,
) -> PyResult<PipelineOptions> {
    let mut options = PipelineOptions::new();
    for description in descriptions {
        if description.cast::<PyMapping>().is_ok() {
            let text = import(description.py(), "serin._inputs")?.apply_method("to_json", (description,))?;
            options.json(text.extract()?);
        } else {
            options.file(description.extract::<PathBuf>()?);
        }
    }
    if let Some(name) = keywords.take::<String>("signature")? {
        options.signature(&name);
    }
    for (name, function) in keywords.take_entries("stages")? {
        let function = callbacks.keep(function);
        options.stage(&name, move |stage| stage::call(&function, stage));
    }
    options.interpreter(&engine_options(&keywords, callbacks)?);
    keywords.finish()?;
    Ok(options)
}

fn parse_json<'py>(py: Python<'py>, text: &str) -> PyResult<Bound<'py, PyAny>> {
    import(py, "json")?.apply_method("loads", (text,))
}
