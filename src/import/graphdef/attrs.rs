//! Typed reads of a node's attributes.

use super::proto::{Attr, AttrList, NodeDef, TensorProto, TensorShape};
use super::types;
use crate::error::{Error, Result, err};
use crate::tensor::DType;

impl NodeDef {
    fn attr(&self, name: &str) -> Option<&Attr> {
        self.attrs.get(name)?.value.as_ref()
    }

    pub fn int(&self, name: &str) -> Result<i64> {
        if let Some(&Attr::Int(value)) = self.attr(name) { Ok(value) } else { Err(lacks(name, "an integer")) }
    }

    pub fn int_or(&self, name: &str, default: i64) -> i64 {
        self.int(name).unwrap_or(default)
    }

    /// An integer that cannot be negative.
    pub fn size(&self, name: &str) -> Result<usize> {
        usize::try_from(self.int(name)?).map_err(|_| lacks(name, "a size"))
    }

    pub fn float_or(&self, name: &str, default: f32) -> f32 {
        if let Some(&Attr::Float(value)) = self.attr(name) { value } else { default }
    }

    pub fn flag_or(&self, name: &str, default: bool) -> bool {
        if let Some(&Attr::Bool(value)) = self.attr(name) { value } else { default }
    }

    pub fn flag(&self, name: &str) -> bool {
        self.flag_or(name, false)
    }

    /// Empty if absent.
    pub fn text(&self, name: &str) -> &[u8] {
        if let Some(Attr::Text(text)) = self.attr(name) { text } else { &[] }
    }

    pub fn dtype(&self, name: &str) -> Result<DType> {
        if let Some(&Attr::Type(code)) = self.attr(name) { types::dtype(code) } else { Err(lacks(name, "a type")) }
    }

    pub fn dtype_or(&self, name: &str, default: DType) -> DType {
        self.dtype(name).unwrap_or(default)
    }

    pub fn shape(&self, name: &str) -> Option<&TensorShape> {
        if let Some(Attr::Shape(shape)) = self.attr(name) { Some(shape) } else { None }
    }

    pub fn tensor(&self, name: &str) -> Result<&TensorProto> {
        if let Some(Attr::Tensor(tensor)) = self.attr(name) { Ok(tensor) } else { Err(lacks(name, "a tensor")) }
    }

    pub fn function(&self, name: &str) -> Result<&str> {
        if let Some(Attr::Function(to)) = self.attr(name) { Ok(&to.name) } else { Err(lacks(name, "a function")) }
    }

    /// Empty if absent.
    pub fn list(&self, name: &str) -> &AttrList {
        static EMPTY: AttrList = AttrList {
            texts: Vec::new(),
            ints: Vec::new(),
            floats: Vec::new(),
            types: Vec::new(),
            shapes: Vec::new(),
            functions: Vec::new(),
        };
        if let Some(Attr::List(list)) = self.attr(name) { list } else { &EMPTY }
    }

    /// Every function that an attribute names.
    pub fn functions(&self) -> impl Iterator<Item = &str> {
        let named = self.attrs.values().flat_map(|attr| match &attr.value {
            Some(Attr::Function(function)) => std::slice::from_ref(function),
            Some(Attr::List(list)) => &list.functions,
            _ => &[],
        });
        named.map(|function| function.name.as_str())
    }
}

fn lacks(name: &str, kind: &str) -> Error {
    err!(InvalidModel, "the attribute '{name}' must be {kind}")
}
