//! `Interpreter`.

use std::time::Duration;

use engine::{ErrorKind, Guarded, Key, NodeProfile, Scalar, TensorView};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

use crate::arrays::{self, Array, Tensor};
use crate::callbacks::Callbacks;
use crate::calls::{CancelToken, interruptible, released};
use crate::errors::{Failure, Result};
use crate::info::TensorInfo;
use crate::model::Model;
use crate::options::{Keywords, engine_options, entries};
use crate::python::{Callable, import};
use crate::records::record;

/// Runs a model. It holds the inputs, the outputs, the model's state and the workers, and serves one call at a time.
///
/// Calls apply to the selected signature, which at first is the primary graph. A `key` is an index or a name.
#[pyclass(module = "serin", frozen, weakref)]
pub struct Interpreter {
    engine: Guarded<engine::Interpreter>,
    callbacks: Callbacks,
}

#[pymethods]
impl Interpreter {
    #[new]
    #[pyo3(signature = (model, *, signature = None, feeds = Vec::new(), fetches = Vec::new(), **options))]
    fn new<'py>(
        py: Python<'py>,
        model: &Model,
        signature: Option<&str>,
        feeds: Vec<String>,
        fetches: Vec<String>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> Result<Self> {
        let callbacks = Callbacks::default();
        let keywords = Keywords::new(py, options)?;
        let mut options = engine_options(&keywords, &callbacks)?;
        keywords.finish()?;
        if let Some(name) = signature {
            options.signature(name);
        }
        for name in feeds {
            options.feed(&name);
        }
        for name in fetches {
            options.fetch(&name);
        }
        let interpreter = released(py, || options.create(&model.0))?;
        let token = interpreter.cancel_token();
        Ok(Self { engine: Guarded::new("interpreter", interpreter, token), callbacks })
    }

    #[getter]
    fn inputs(&self) -> Result<Vec<TensorInfo>> {
        Ok(TensorInfo::list(self.engine.enter()?.inputs()))
    }

    #[getter]
    fn outputs(&self) -> Result<Vec<TensorInfo>> {
        Ok(TensorInfo::list(self.engine.enter()?.outputs()))
    }

    /// The name of the selected signature, or `None` for the primary graph.
    #[getter]
    fn signature(&self) -> Result<Option<String>> {
        Ok(self.engine.enter()?.signature().map(str::to_owned))
    }

    /// How many threads an invoke may use.
    #[getter]
    fn threads(&self) -> Result<usize> {
        Ok(self.engine.enter()?.threads())
    }

    /// The name of the instruction set that the kernels use.
    #[getter]
    fn isa(&self) -> Result<&'static str> {
        Ok(self.engine.enter()?.isa())
    }

    /// Selects the signature that later calls apply to. Each keeps its own inputs and outputs, and all share the state.
    fn select_signature(&self, py: Python<'_>, name: Option<&str>) -> Result<()> {
        let interpreter = &mut *self.engine.enter()?;
        released(py, || interpreter.select_signature(name))
    }

    fn input_index(&self, name: &str) -> Result<usize> {
        Ok(self.engine.enter()?.input_index(name)?)
    }

    fn output_index(&self, name: &str) -> Result<usize> {
        Ok(self.engine.enter()?.output_index(name)?)
    }

    /// Copies a value into an input, which keeps it until it is set again.
    ///
    /// An array must have the input's type; lists and numbers are converted if they fit. The first dimension and the
    /// free ones may have new sizes, and other changes need `resize_input` first.
    fn set_input(&self, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> Result<()> {
        set_input(&mut *self.engine.enter()?, to_key(key)?, value)
    }

    /// Converts real numbers into an input that is quantised, or a float of any width.
    fn set_input_floats(&self, key: &Bound<'_, PyAny>, values: &Bound<'_, PyAny>) -> Result<()> {
        let floats = import(values.py(), "numpy")?.apply_method("asarray", (values, "float32"))?;
        let floats = Tensor::new(&floats, None)?;
        let floats = floats.view();
        let mut interpreter = self.engine.enter()?;
        let key = to_key(key)?;
        let input = interpreter.input(key)?;
        let dtype = input.dtype();
        let takes_floats = input.quantization().is_some() || dtype.name().contains("float");
        if takes_floats && input.shape() != floats.shape() {
            // `set_input` is what knows which sizes may change.
            let zeros = vec![0; (floats.element_count() * dtype.bits()).div_ceil(8)];
            interpreter.set_input(key, TensorView::from_bytes(dtype, floats.shape(), &zeros))?;
        }
        Ok(interpreter.set_input_floats(key, floats.values()?)?)
    }

    /// Gives an input a shape of any rank. If the shape is new, the input is zeroed.
    fn resize_input(&self, key: &Bound<'_, PyAny>, shape: Vec<i64>) -> Result<()> {
        let negative = |_| Failure::new(ErrorKind::InvalidArgument, format!("the shape {shape:?} has a negative size"));
        let sizes = shape.iter().map(|&size| usize::try_from(size).map_err(negative));
        Ok(self.engine.enter()?.resize_input(to_key(key)?, &sizes.collect::<Result<Vec<_>>>()?)?)
    }

    /// A copy of an input's present value.
    fn input<'py>(&self, key: &Bound<'py, PyAny>) -> Result<Array<'py>> {
        arrays::to_numpy(key.py(), self.engine.enter()?.input(to_key(key)?)?)
    }

    fn input_shape<'py>(&self, key: &Bound<'py, PyAny>) -> Result<Bound<'py, PyTuple>> {
        Ok(PyTuple::new(key.py(), self.engine.enter()?.input(to_key(key)?)?.shape())?)
    }

    /// A copy of an output of the last invoke.
    fn output<'py>(&self, key: &Bound<'py, PyAny>) -> Result<Array<'py>> {
        arrays::to_numpy(key.py(), self.engine.enter()?.output(to_key(key)?)?)
    }

    /// An output as `float32`, dequantised if it is quantised.
    fn output_floats<'py>(&self, key: &Bound<'py, PyAny>) -> Result<Array<'py>> {
        let interpreter = self.engine.enter()?;
        let output = interpreter.output(to_key(key)?)?;
        arrays::to_numpy(key.py(), TensorView::new(output.shape(), &output.to_floats()?))
    }

    /// The shape of an output after an invoke or, if it follows from those of the inputs, after `prepare`.
    fn output_shape<'py>(&self, key: &Bound<'py, PyAny>) -> Result<Bound<'py, PyTuple>> {
        Ok(PyTuple::new(key.py(), self.engine.enter()?.output(to_key(key)?)?.shape())?)
    }

    /// Plans for the present input shapes and packs the weights, which the first invoke otherwise does.
    fn prepare(&self, py: Python<'_>) -> Result<()> {
        let interpreter = &mut *self.engine.enter()?;
        released(py, || interpreter.prepare())
    }

    /// Computes the outputs from the inputs.
    #[pyo3(signature = (*, cancel = None))]
    fn invoke(&self, py: Python<'_>, cancel: Option<&CancelToken>) -> Result<()> {
        self.engine.run(cancel.map(|token| &token.0), |interpreter, token| {
            interruptible(py, token, || interpreter.invoke_with(token))
        })?
    }

    /// Sets all the inputs, in order, invokes, and gives all the outputs.
    #[pyo3(signature = (*inputs, cancel = None))]
    fn predict<'py>(&self, inputs: &Bound<'py, PyTuple>, cancel: Option<&CancelToken>) -> Result<Vec<Array<'py>>> {
        let keys: Vec<Key<'_>> = (0..inputs.len()).map(Key::Index).collect();
        self.engine.run(cancel.map(|token| &token.0), |interpreter, token| {
            predict(inputs.py(), interpreter, &keys, inputs.iter(), token)
        })?
    }

    /// As `predict`, with the inputs and the outputs by name.
    #[pyo3(signature = (inputs, *, cancel = None))]
    fn predict_named<'py>(
        &self,
        inputs: &Bound<'py, PyAny>,
        cancel: Option<&CancelToken>,
    ) -> Result<Bound<'py, PyDict>> {
        let py = inputs.py();
        let inputs = entries(inputs)?;
        let keys: Vec<Key<'_>> = inputs.iter().map(|(name, _)| Key::Name(name)).collect();
        self.engine.run(cancel.map(|token| &token.0), |interpreter, token| {
            let values = inputs.iter().map(|(_, value)| value.clone());
            let outputs = predict(py, interpreter, &keys, values, token)?;
            by_name(py, interpreter.outputs(), outputs)
        })?
    }

    /// Makes an output and an input one buffer, so that each invoke reads what the last one wrote, with no copy.
    fn carry(&self, output: &Bound<'_, PyAny>, input: &Bound<'_, PyAny>) -> Result<()> {
        Ok(self.engine.enter()?.carry(to_key(output)?, to_key(input)?)?)
    }

    /// As `carry`, into an input of any signature, or with `None` of the primary graph.
    fn carry_to(&self, output: &Bound<'_, PyAny>, signature: Option<&str>, input: &Bound<'_, PyAny>) -> Result<()> {
        let py = output.py();
        let output = to_key(output)?;
        let input = to_key(input)?;
        let interpreter = &mut *self.engine.enter()?;
        released(py, || interpreter.carry_to(output, signature, input))
    }

    /// Puts variables, hash tables and recurrent state back as they were at the start, and zeroes carried inputs.
    fn reset_state(&self) -> Result<()> {
        self.engine.enter()?.reset_state();
        Ok(())
    }

    fn _reset_variable_tensors(&self) -> Result<()> {
        self.engine.enter()?.reset_variable_tensors();
        Ok(())
    }

    /// Makes the invoke in progress, if there is one, raise `CancelledError`. Any thread may call it.
    fn cancel(&self) {
        self.engine.cancel();
    }

    /// Invokes `runs` times, and times each node of the optimised graph in each.
    #[pyo3(signature = (runs = 1))]
    fn profile<'py>(&self, py: Python<'py>, runs: usize) -> Result<Vec<Bound<'py, PyAny>>> {
        let nodes = self.engine.run(None, |interpreter, token| interruptible(py, token, || interpreter.profile(runs)));
        Ok(nodes??.iter().map(|node| node_profile(py, node)).collect::<PyResult<_>>()?)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> std::result::Result<(), PyTraverseError> {
        self.callbacks.traverse(&visit)
    }
}

pub fn to_key<'a>(key: &'a Bound<'_, PyAny>) -> Result<Key<'a>> {
    if let Ok(name) = key.cast::<PyString>() {
        return Ok(Key::Name(name.to_str()?));
    }
    let index: i64 = key.extract()?;
    let negative =
        |_| Failure::new(ErrorKind::IndexOutOfRange, format!("indices count from zero, and this is {index}"));
    usize::try_from(index).map(Key::Index).map_err(negative)
}

fn set_input(interpreter: &mut engine::Interpreter, key: Key<'_>, value: &Bound<'_, PyAny>) -> Result<()> {
    let index = interpreter.input_index(key)?;
    if let Some(number) = to_scalar(value)? {
        return Ok(interpreter.set_input_scalar(index, number)?);
    }
    let wanted = interpreter.inputs()[index].dtype();
    Ok(interpreter.set_input(index, Tensor::new(value, Some(wanted))?.view())?)
}

fn to_scalar(value: &Bound<'_, PyAny>) -> PyResult<Option<Scalar>> {
    if value.is_instance_of::<PyInt>() {
        let signed = value.extract::<i64>().map(Scalar::from);
        return signed.or_else(|_| value.extract::<u64>().map(Scalar::from)).map(Some);
    }
    Ok(value.cast_exact::<PyFloat>().ok().map(|float| float.value().into()))
}

fn predict<'py>(
    py: Python<'py>,
    interpreter: &mut engine::Interpreter,
    keys: &[Key<'_>],
    values: impl Iterator<Item = Bound<'py, PyAny>>,
    token: &engine::CancelToken,
) -> Result<Vec<Array<'py>>> {
    interpreter.check_inputs(keys)?;
    for (&key, value) in keys.iter().zip(values) {
        set_input(interpreter, key, &value)?;
    }
    interruptible(py, token, || interpreter.invoke_with(token))?;
    (0..interpreter.outputs().len()).map(|index| arrays::to_numpy(py, interpreter.output(index)?)).collect()
}

fn by_name<'py>(py: Python<'py>, infos: &[engine::TensorInfo], values: Vec<Array<'py>>) -> Result<Bound<'py, PyDict>> {
    let named = PyDict::new(py);
    for (info, value) in infos.iter().zip(values) {
        if named.contains(info.name())? {
            let message = format!("several outputs are called {:?}: read them by index", info.name());
            return Err(Failure::new(ErrorKind::InvalidArgument, message));
        }
        named.set_item(info.name(), value)?;
    }
    Ok(named)
}

fn node_profile<'py>(py: Python<'py>, node: &NodeProfile) -> PyResult<Bound<'py, PyAny>> {
    record!(
        py,
        NodeProfile {
            node: &node.node,
            operator: &node.operator,
            kernel: node.kernel,
            tensors: &node.tensors,
            macs: node.macs,
            seconds: node.times.iter().map(Duration::as_secs_f64).collect::<Vec<_>>(),
            not_fused: node.not_fused,
        }
    )
}
