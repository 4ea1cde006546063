//! Operators that are written in Python.
#![allow(unsafe_code)]

use std::ptr;

use engine::{CustomOperator, DType, Element, ErrorKind, Evaluation, NodeInfo, Resolver};
use numpy::PyArrayDescr;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

use crate::arrays::{self, Tensor};
use crate::callbacks::{Callback, Callbacks, call_back};
use crate::errors::{Failure, Result};
use crate::info::TensorInfo;
use crate::loan::Loan;
use crate::python::Callable;

/// Each factory takes a `Node`, and gives the function that computes it.
pub fn resolver(factories: Vec<(String, Bound<'_, PyAny>)>, callbacks: &Callbacks) -> Resolver {
    let mut resolver = Resolver::new();
    for (name, factory) in factories {
        let factory = callbacks.keep(factory);
        let callbacks = callbacks.clone();
        resolver.add(&name, move |node| Operator::create(&factory, *node, &callbacks));
    }
    resolver
}

struct Operator {
    function: Callback,
    output_types: Vec<DType>,
}

impl Operator {
    fn create(factory: &Callback, mut node: NodeInfo<'_>, callbacks: &Callbacks) -> engine::Result<Self> {
        let output_types = node.outputs().iter().map(engine::TensorInfo::dtype).collect();
        let create = |loan| call_back(|py| Ok(callbacks.keep(factory.bind(py).apply((Node(loan),))?)));
        // SAFETY: `node` is this function's own copy, which it does not use again.
        let function = unsafe { Loan::lend("node", ptr::from_mut(&mut node).cast(), create) }?;
        Ok(Self { function, output_types })
    }
}

impl CustomOperator for Operator {
    fn output_shapes(&self, inputs: &[Option<&[usize]>]) -> engine::Result<Option<Vec<Vec<usize>>>> {
        call_back(|py| {
            let Some(method) = self.function.bind(py).getattr_opt("output_shapes")? else { return Ok(None) };
            let shapes = inputs.iter().map(|shape| shape.map(|shape| PyTuple::new(py, shape)).transpose());
            let shapes = PyTuple::new(py, shapes.collect::<PyResult<Vec<_>>>()?)?;
            Ok(method.apply(shapes)?.extract()?)
        })
    }

    fn evaluate(&mut self, evaluation: &mut Evaluation<'_>) -> engine::Result<()> {
        call_back(|py| {
            let present = (0..evaluation.input_count()).map(|index| evaluation.input(index).ok());
            let inputs = present.map(|input| input.map(|input| arrays::to_numpy(py, input)).transpose());
            let inputs = PyTuple::new(py, inputs.collect::<Result<Vec<_>>>()?)?;
            let outputs = returned_values(self.function.bind(py).apply(inputs)?);
            let wanted = self.output_types.len();
            if outputs.len() != wanted {
                let message = format!("has {wanted} outputs, and its operator gave {}", outputs.len());
                return Err(Failure::new(ErrorKind::Callback, message));
            }
            for (index, output) in outputs.iter().enumerate() {
                evaluation.set_output(index, Tensor::new(output, Some(self.output_types[index]))?.view())?;
            }
            Ok(())
        })
    }
}

/// As Python's own functions have it: `None` is no value, and a tuple is several.
fn returned_values(returned: Bound<'_, PyAny>) -> Vec<Bound<'_, PyAny>> {
    match returned.cast::<PyTuple>() {
        Ok(tuple) => tuple.iter().collect(),
        Err(_) if returned.is_none() => Vec::new(),
        Err(_) => vec![returned],
    }
}

/// One use of an operator, as the model's file has it. It works until the factory that was given it returns.
#[pyclass(module = "serin", frozen)]
pub struct Node(Loan<NodeInfo<'static>>);

impl Node {
    fn option<'py, T: Element + IntoPyObject<'py>>(&self, py: Python<'py>, field: u16) -> Result<Bound<'py, PyAny>> {
        Ok(self.0.with(|node| node.builtin_option::<T>(field))?.into_bound_py_any(py)?)
    }
}

#[pymethods]
impl Node {
    /// The node's name, or its number in a format that has no names.
    #[getter]
    fn name(&self) -> Result<String> {
        Ok(self.0.with(|node| node.name().to_owned())?)
    }

    /// The inputs. `None` is an optional one that is absent.
    #[getter]
    fn inputs(&self) -> Result<Vec<Option<TensorInfo>>> {
        Ok(self.0.with(|node| node.inputs().into_iter().map(|input| input.map(TensorInfo)).collect())?)
    }

    #[getter]
    fn outputs(&self) -> Result<Vec<TensorInfo>> {
        Ok(self.0.with(|node| TensorInfo::list(&node.outputs()))?)
    }

    /// The options of a custom operator: in a `.tflite` file usually a FlexBuffers map, and for a Keras layer JSON.
    #[getter]
    fn options<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyBytes>> {
        Ok(self.0.with(|node| PyBytes::new(py, node.options()))?)
    }

    /// A number from the options of a `.tflite` builtin, or `None` where the file leaves it at its default.
    ///
    /// Fields count from zero in the schema's order, and `dtype` is the field's type there.
    fn builtin_option<'py>(&self, field: u16, dtype: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        let py = dtype.py();
        match arrays::engine_dtype(&PyArrayDescr::new(py, dtype)?)? {
            DType::F32 => self.option::<f32>(py, field),
            DType::I8 => self.option::<i8>(py, field),
            DType::U8 | DType::Bool => self.option::<u8>(py, field),
            DType::I32 => self.option::<i32>(py, field),
            DType::U32 => self.option::<u32>(py, field),
            DType::I64 => self.option::<i64>(py, field),
            other => Err(Failure::new(ErrorKind::TypeMismatch, format!("no option of a builtin is {other}"))),
        }
    }
}
