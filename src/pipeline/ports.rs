//! The inputs and outputs of the part of a model that a pipeline runs.

use std::sync::Arc;

use serde_json::Value;

use super::description::Fields;
use super::roles::{Role, Roles};
use super::spec::Spec;
use crate::error::{Error, Result, err};
use crate::model::{Model, Signature, TensorInfo, list};
use crate::tensor::Quantization;

pub(super) struct Ports {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

#[derive(Clone)]
pub(super) struct Port {
    pub name: String,
    tensor_name: String,
    pub spec: Spec,
    pub quantization: Option<Arc<Quantization>>,
    pub role: Role,
    /// Its place among the primary graph's inputs or outputs, which is how metadata refers to it.
    pub primary_position: Option<usize>,
}

impl Ports {
    /// `inputs` and `outputs` are tensors of the model's subgraph with this number.
    pub fn new(model: &Model, subgraph: usize, inputs: &[TensorInfo], outputs: &[TensorInfo]) -> Self {
        let roles = Roles::new(model.graph(), subgraph);
        let signature = model.signatures().iter().find(|signature| signature.subgraph == 0);
        let ports = |infos: &[TensorInfo], side: fn(&Signature) -> &[TensorInfo]| {
            let primary = side(model.primary());
            let named = signature.map(side).unwrap_or_default();
            infos.iter().map(|info| Port::new(info, roles.of(info), primary, named)).collect()
        };
        Self { inputs: ports(inputs, Signature::inputs), outputs: ports(outputs, Signature::outputs) }
    }
}

impl Port {
    /// `primary` is the primary graph's inputs or outputs, and `named` the same as its signature has them.
    fn new(info: &TensorInfo, role: Role, primary: &[TensorInfo], named: &[TensorInfo]) -> Self {
        let is_same = |other: &TensorInfo| other.id == info.id && other.tensor_name() == info.tensor_name();
        // A signature has better names for the primary graph's tensors than their own.
        let better = named.iter().find(|other| is_same(other) && info.name() == info.tensor_name());
        let size = |(axis, &size): (usize, &usize)| if info.is_free(axis) { Spec::FREE } else { size as i64 };
        // Converters write `[]` for a shape that they do not know.
        let declared = info.shape().filter(|shape| !shape.is_empty());
        let shape = declared.map(|shape| shape.iter().enumerate().map(size).collect());
        Self {
            name: better.unwrap_or(info).name().into(),
            tensor_name: info.tensor_name().into(),
            spec: Spec { dtype: info.dtype(), shape },
            quantization: info.quantization().cloned().map(Arc::new),
            role,
            primary_position: primary.iter().position(is_same),
        }
    }

    /// As in TensorFlow, `name` and `name:0` are the same.
    fn is_called(&self, name: &str) -> bool {
        let bare = |name| str::strip_suffix(name, ":0").unwrap_or(name);
        self.name == name || bare(&self.tensor_name) == bare(name)
    }
}

/// How a pipeline file refers to a tensor.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum TensorKey {
    Position(usize),
    Name(String),
}

impl TensorKey {
    pub fn read(fields: Fields<'_>, key: &str) -> Result<Option<Self>> {
        fields.read(key, "a tensor's name or position", |value| match value {
            Value::String(name) => Some(Self::Name(name.clone())),
            _ => usize::try_from(value.as_u64()?).ok().map(Self::Position),
        })
    }

    pub fn find(&self, ports: &[Port]) -> Result<usize> {
        let found = match self {
            Self::Position(position) => Some(*position).filter(|&position| position < ports.len()),
            Self::Name(name) => ports
                .iter()
                .position(|port| port.name == *name)
                .or_else(|| ports.iter().position(|port| port.is_called(name))),
        };
        found.ok_or_else(|| self.absent(&mut ports.iter().map(|port| port.name.as_str())))
    }

    pub fn absent(&self, names: &mut dyn ExactSizeIterator<Item = &str>) -> Error {
        match self {
            Self::Position(position) => err!(IndexOutOfRange, "there is no tensor {position} among {}", list(names)),
            Self::Name(name) => err!(NotFound, "there is no tensor '{}' among {}", name.escape_debug(), list(names)),
        }
    }
}
