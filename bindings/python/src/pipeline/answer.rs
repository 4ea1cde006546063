//! What a pipeline gives back. A new field takes a line here, and one in `serin/records.py`.

use engine::TensorView;
use engine::pipeline::{Answer, Finding};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::arrays;
use crate::errors::Result;
use crate::records::record;

pub fn to_python<'py>(py: Python<'py>, answer: &Answer) -> Result<Bound<'py, PyAny>> {
    let findings = answer.findings().iter().map(|it| finding(py, it)).collect::<PyResult<Vec<_>>>()?;
    Ok(record!(py, Answer { findings: findings, tensors: named_tensors(py, answer.tensors())? })?)
}

fn finding<'py>(py: Python<'py>, finding: &Finding) -> PyResult<Bound<'py, PyAny>> {
    let tuple = |numbers: &[f32]| PyTuple::new(py, numbers);
    record!(
        py,
        Finding {
            output: finding.output(),
            index: finding.index(),
            label: finding.label(),
            score: finding.score(),
            bounds: finding.bounds().map(|edges| tuple(&edges)).transpose()?,
            keypoints: finding.keypoints().iter().map(|point| tuple(point)).collect::<PyResult<Vec<_>>>()?,
            seconds: finding.seconds().map(|ends| tuple(&ends)).transpose()?,
        }
    )
}

pub fn named_tensors<'py, 'a>(
    py: Python<'py>,
    tensors: impl Iterator<Item = (&'a str, TensorView<'a>)>,
) -> Result<Bound<'py, PyDict>> {
    let named = PyDict::new(py);
    for (name, tensor) in tensors {
        named.set_item(name, arrays::to_numpy(py, tensor)?)?;
    }
    Ok(named)
}
