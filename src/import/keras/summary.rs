//! What a file of layers says of each.

use super::call::Lowering;
use super::spec::Spec;
use super::weights::Binder;
use crate::error::Result;

/// One layer of a Keras model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LayerSummary {
    /// The layer's name, by which its output can be fetched.
    pub name: String,
    /// Its class, such as `Conv2D`.
    pub class_name: String,
    /// The shape of each output, in which `None` is a free dimension.
    pub output_shapes: Vec<Vec<Option<usize>>>,
    /// The number of elements in its weights.
    pub parameters: u64,
}

/// A row for each layer of the outermost model, as Keras's `summary()` has.
pub(super) fn of<'a>(root: &'a Spec, model: &Lowering<'_>, binder: &Binder<'a>) -> Result<Vec<LayerSummary>> {
    let layers = if root.is_container() { &root.children[..] } else { std::slice::from_ref(root) };
    let traces = model.traces.borrow();
    let row = |spec: &'a Spec| {
        Ok(LayerSummary {
            name: spec.name.clone(),
            class_name: spec.python_class().to_owned(),
            output_shapes: traces.get(&spec.identity).into_iter().flatten().map(|(_, shape)| shape.clone()).collect(),
            parameters: binder.values(spec)?.iter().map(|weight| weight.ty.shape.elements() as u64).sum(),
        })
    };
    layers.iter().map(row).collect()
}
