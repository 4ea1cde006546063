//! What a pipeline gives back. A new field takes a line here, and one in `serin/records.py`.

use engine::TensorView;
use engine::pipeline::{Answer, Finding, InstanceMask, TurnedBox};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::arrays;
use crate::errors::Result;
use crate::records::record;

pub fn to_python<'py>(py: Python<'py>, answer: &Answer) -> Result<Bound<'py, PyAny>> {
    let findings = answer.findings().iter().map(|it| finding(py, it)).collect::<Result<Vec<_>>>()?;
    Ok(record!(py, Answer { findings: findings, tensors: named_tensors(py, answer.tensors())? })?)
}

fn finding<'py>(py: Python<'py>, finding: &Finding) -> Result<Bound<'py, PyAny>> {
    let tuple = |numbers: &[f32]| PyTuple::new(py, numbers);
    Ok(record!(
        py,
        Finding {
            output: finding.output(),
            index: finding.index(),
            label: finding.label(),
            score: finding.score(),
            bounds: finding.bounds().map(|edges| tuple(&edges)).transpose()?,
            keypoints: finding.keypoints().iter().map(|&[x, y]| (x, y)).collect::<Vec<_>>(),
            seconds: finding.seconds().map(|ends| tuple(&ends)).transpose()?,
            keypoint_depths: finding.keypoint_depths(),
            keypoint_scores: finding.keypoint_scores(),
            keypoint_names: finding.keypoint_names(),
            world_keypoints: finding.world_keypoints().iter().map(|&[x, y, z]| (x, y, z)).collect::<Vec<_>>(),
            skeleton: finding.skeleton().iter().map(|&[from, to]| (from, to)).collect::<Vec<_>>(),
            turned_box: finding.turned_box().map(|it| turned_box(py, it)).transpose()?,
            mask: finding.mask().map(|it| mask(py, it)).transpose()?,
            parent: finding.parent(),
        }
    )?)
}

fn turned_box(py: Python<'_>, TurnedBox { center, size, angle }: TurnedBox) -> PyResult<Bound<'_, PyAny>> {
    record!(py, TurnedBox { center: PyTuple::new(py, center)?, size: PyTuple::new(py, size)?, angle: angle })
}

fn mask<'py>(py: Python<'py>, mask: &InstanceMask) -> Result<Bound<'py, PyAny>> {
    let values = arrays::to_numpy(py, TensorView::new(&[mask.height(), mask.width()], mask.values()))?;
    Ok(record!(py, InstanceMask { values: values, region: PyTuple::new(py, mask.region())? })?)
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
