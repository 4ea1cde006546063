//! The plain values of a config as tensors, and the types that they take.

use std::rc::Rc;

use serde_json::Value as Json;

use super::config;
use super::tree::Tree;
use crate::error::{Result, bail, err};
use crate::import::builder::{Builder, Symbol};
use crate::tensor::{DType, Tensor};

/// An argument as a tensor. Plain numbers take the type `hint`, unless that would round them.
pub(super) fn tensor(builder: &Rc<Builder>, tree: &Tree<Symbol>, hint: Option<DType>) -> Result<Symbol> {
    match tree {
        Tree::Leaf(symbol) => Ok(symbol.clone()),
        Tree::Plain(value) => literal(builder, value, hint),
        Tree::List(items) => {
            let hint = tree.leaves().first().map(|leaf| leaf.dtype).or(hint);
            let mut items = items.iter().map(|item| tensor(builder, item, hint)).collect::<Result<Vec<_>>>()?;
            promote(&mut items)?;
            Symbol::stack(&items, 0)
        }
        Tree::Dict(_) => bail!(InvalidModel, "wants a tensor, got a dict"),
    }
}

/// [`tensor`] of a number, a string, or nested lists of them.
pub(super) fn literal(builder: &Rc<Builder>, value: &Json, hint: Option<DType>) -> Result<Symbol> {
    let invalid = || err!(InvalidModel, "wants a tensor, got {:.80}", value.to_string());
    let (shape, elements) = config::array(value).ok_or_else(invalid)?;
    let strings: Option<Vec<&str>> = elements.iter().map(|element| element.as_str()).collect();
    if let (Some(strings), Some(DType::String)) = (strings, hint) {
        return Ok(builder.constant(Tensor::from_strings(&shape[..], &strings)?));
    }
    let stated = value["config"].get("dtype").map(config::dtype).transpose()?.filter(|dtype| !dtype.is_float());
    let dtype = hint.or(stated).unwrap_or_else(|| natural_type(&elements));

    let integers: Option<Vec<i64>> = elements.iter().map(|element| config::integer(element)).collect();
    if let Some(integers) = integers.filter(|_| !dtype.is_float()) {
        let narrowed: Option<Vec<i32>> = integers.iter().map(|&integer| integer.try_into().ok()).collect();
        return match narrowed {
            Some(narrowed) => builder.array(&shape, &narrowed)?.cast(dtype),
            None => builder.array(&shape, &integers),
        };
    }
    let floats: Option<Vec<f32>> = elements.iter().map(|element| Some(config::number(element)? as f32)).collect();
    builder.array(&shape, &floats.ok_or_else(invalid)?)?.cast(if dtype.is_float() { dtype } else { DType::F32 })
}

fn natural_type(elements: &[&Json]) -> DType {
    if elements.iter().any(|element| element.is_f64()) {
        DType::F32
    } else if elements.first().is_some_and(|first| first.is_boolean()) {
        DType::Bool
    } else {
        DType::I32
    }
}

/// Casts tensors of several types to one that holds them all.
pub(super) fn promote(tensors: &mut [Symbol]) -> Result<()> {
    let order = |dtype: &DType| (dtype.is_float(), *dtype != DType::Bool, dtype.bits());
    let Some(widest) = tensors.iter().map(|tensor| tensor.dtype).max_by_key(order) else { return Ok(()) };
    tensors.iter_mut().try_for_each(|tensor| tensor.cast(widest).map(|cast| *tensor = cast))
}
