//! What a model declares about its tensors and signatures.

use std::ffi::{CString, c_char};
use std::ptr;

use engine::TensorInfo;

use crate::arguments::c_string;
use crate::dtypes::SerinDType;

/// How integers stand for real numbers: `real = scale * (stored - zero_point)`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SerinQuantization {
    pub scales: *const f32,
    pub zero_points: *const i32,
    /// How many there are of each: zero if the tensor is not quantised, one for the whole tensor, or one for each
    /// index along `axis`.
    pub count: usize,
    pub axis: usize,
}

/// A tensor as the model declares it. For the shape that it has now, take a view.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SerinTensorInfo {
    /// The name in the signature that it came from, or else the tensor's own.
    pub name: *const c_char,
    /// The tensor's own name in the graph.
    pub tensor_name: *const c_char,
    /// The size of each dimension, with -1 for a free one.
    pub shape: *const i64,
    pub rank: usize,
    pub dtype: SerinDType,
    /// False if the model does not give the rank, which is then zero here.
    pub has_shape: bool,
    pub quantization: SerinQuantization,
}

/// An entry point of a model.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SerinSignatureInfo {
    /// Empty for the primary graph.
    pub name: *const c_char,
    pub inputs: *const SerinTensorInfo,
    pub input_count: usize,
    pub outputs: *const SerinTensorInfo,
    pub output_count: usize,
}

/// Descriptions for C, and what they point into.
pub(crate) struct Infos {
    pub list: Vec<SerinTensorInfo>,
    _owners: Vec<(TensorInfo, [CString; 2], Vec<i64>)>,
}

// SAFETY: `new` points the descriptions only into what this value owns.
unsafe impl Send for Infos {}
// SAFETY: nothing changes the descriptions, or what they point into, after `new`.
unsafe impl Sync for Infos {}

impl Infos {
    pub(crate) fn new(tensors: &[TensorInfo]) -> Self {
        let own = |tensor: &TensorInfo| {
            let size = |(axis, &size): (usize, &usize)| if tensor.is_free(axis) { -1 } else { size as i64 };
            let shape = tensor.shape().unwrap_or_default().iter().enumerate().map(size).collect();
            (tensor.clone(), [tensor.name(), tensor.tensor_name()].map(c_string), shape)
        };
        let owners: Vec<_> = tensors.iter().map(own).collect();
        let describe = |(tensor, [name, tensor_name], shape): &(TensorInfo, [CString; 2], Vec<i64>)| SerinTensorInfo {
            name: name.as_ptr(),
            tensor_name: tensor_name.as_ptr(),
            shape: shape.as_ptr(),
            rank: shape.len(),
            dtype: tensor.dtype() as SerinDType,
            has_shape: tensor.shape().is_some(),
            quantization: match tensor.quantization() {
                Some(q) => SerinQuantization {
                    scales: q.scales().as_ptr(),
                    zero_points: q.zero_points().as_ptr(),
                    count: q.scales().len(),
                    axis: q.axis(),
                },
                None => SerinQuantization { scales: ptr::null(), zero_points: ptr::null(), count: 0, axis: 0 },
            },
        };
        Self { list: owners.iter().map(describe).collect(), _owners: owners }
    }
}

pub(crate) struct SignatureInfos(CString, Infos, Infos);

impl SignatureInfos {
    pub(crate) fn new(name: &str, inputs: &[TensorInfo], outputs: &[TensorInfo]) -> Self {
        Self(c_string(name), Infos::new(inputs), Infos::new(outputs))
    }

    pub(crate) fn get(&self) -> SerinSignatureInfo {
        let Self(name, Infos { list: inputs, .. }, Infos { list: outputs, .. }) = self;
        SerinSignatureInfo {
            name: name.as_ptr(),
            inputs: inputs.as_ptr(),
            input_count: inputs.len(),
            outputs: outputs.as_ptr(),
            output_count: outputs.len(),
        }
    }
}
