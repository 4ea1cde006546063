//! Constants: in the model's file, or in files beside it.

use std::collections::HashMap;

use super::{proto, types};
use crate::error::{Result, ensure, err};
use crate::import::{Companions, stays_inside};
use crate::tensor::{Block, Bytes, DType, Shape, Tensor, TensorType};

/// The files that hold a model's constants.
pub(super) struct Storage<'a> {
    model: &'a Bytes,
    /// By their paths from the model's folder.
    external: HashMap<&'a str, Bytes>,
}

impl<'a> Storage<'a> {
    pub fn open(model: &'a proto::Model, bytes: &'a Bytes, files: &dyn Companions) -> Result<Self> {
        let mut tensors = Vec::new();
        model.graph.iter().for_each(|graph| gather_from_graph(graph, &mut tensors));
        for function in &model.functions {
            gather_from_attributes(&function.defaults, &mut tensors);
            function.nodes.iter().for_each(|node| gather_from_attributes(&node.attributes, &mut tensors));
        }
        let mut external = HashMap::new();
        let mut paths = Vec::new();
        for tensor in tensors.into_iter().filter(|tensor| tensor.is_external) {
            let path = tensor.setting("location")?.unwrap_or_default();
            let name = tensor.name.escape_debug();
            ensure!(stays_inside(path), InvalidModel, "the data of '{name}' is outside the model's folder: {path:?}");
            if external.insert(path, bytes.clone()).is_none() {
                paths.push(path);
            }
        }
        let opened = files.shards(&paths).map_err(|error| error.within(&"the model's external data"))?;
        external.extend(paths.into_iter().zip(opened));
        Ok(Self { model: bytes, external })
    }

    pub fn tensor(&self, tensor: &proto::Tensor) -> Result<Tensor> {
        let ty = TensorType::new(types::stored(tensor.dtype.into())?, Shape::from_signed(&tensor.sizes)?);
        if ty.dtype == DType::String {
            return Tensor::from_strings(ty.shape, &tensor.strings);
        }
        let bytes = match () {
            () if tensor.is_external => self.external(tensor, ty.byte_size()?)?,
            () if tensor.raw.is_empty() => listed(tensor, ty.dtype)?,
            () => self.model.share(&tensor.raw).map_or_else(|| Bytes::copy_of(&tensor.raw), Ok)?,
        };
        let tensor = Tensor::new(ty, bytes.clone())?;
        if tensor.bytes.as_ptr() != bytes.as_ptr() {
            // The bytes were misaligned, and the copy takes their place.
            bytes.release();
        }
        Ok(tensor)
    }

    fn external(&self, tensor: &proto::Tensor, size: usize) -> Result<Bytes> {
        let number = |key: &str| {
            let parse = |text: &str| text.parse().map_err(|_| err!(InvalidModel, "its {key} is no size: {text:?}"));
            tensor.setting(key)?.map(parse).transpose()
        };
        let path = tensor.setting("location")?.unwrap_or_default();
        let file = self.external.get(path).ok_or_else(|| err!(Internal, "{path:?} was not opened"))?;
        let offset = number("offset")?.unwrap_or(0);
        let len = number("length")?.filter(|&len| len > 0).unwrap_or(size);
        let has = file.len();
        let short = || err!(InvalidModel, "its data is {len} bytes from byte {offset} of {path:?}, which has {has}");
        file.slice(offset, len).ok_or_else(short)
    }
}

impl proto::Tensor {
    /// One of the entries that say where external data is.
    fn setting(&self, key: &str) -> Result<Option<&str>> {
        let text = self.external.iter().find(|entry| entry.key == key).map(|entry| str::from_utf8(&entry.value));
        text.transpose().map_err(|_| err!(InvalidModel, "the {key} of '{}' is no text", self.name.escape_debug()))
    }
}

fn gather_from_graph<'a>(graph: &'a proto::Graph, tensors: &mut Vec<&'a proto::Tensor>) {
    tensors.extend(&graph.initializers);
    graph.nodes.iter().for_each(|node| gather_from_attributes(&node.attributes, tensors));
}

fn gather_from_attributes<'a>(attributes: &'a [proto::Attribute], tensors: &mut Vec<&'a proto::Tensor>) {
    for attribute in attributes {
        tensors.extend(attribute.tensor.as_deref());
        attribute.graph.iter().for_each(|graph| gather_from_graph(graph, tensors));
    }
}

/// The bytes of a tensor that lists its values as numbers, of a type that may be wider than its own.
fn listed(tensor: &proto::Tensor, dtype: DType) -> Result<Bytes> {
    use bytemuck::cast_slice;
    let (numbers, width): (&[u8], usize) = match dtype {
        DType::F32 | DType::Complex64 => return Bytes::copy_of(cast_slice(&tensor.floats)),
        DType::F64 | DType::Complex128 => return Bytes::copy_of(cast_slice(&tensor.doubles)),
        DType::I64 => return Bytes::copy_of(cast_slice(&tensor.int64s)),
        DType::U32 | DType::U64 => (cast_slice(&tensor.uint64s), size_of::<u64>()),
        _ => (cast_slice(&tensor.int32s), size_of::<i32>()),
    };
    // Each number of a packed type holds one byte.
    let size = dtype.size().max(1);
    let mut block = Block::zeroed(numbers.len() / width * size)?;
    for (to, number) in block.chunks_exact_mut(size).zip(numbers.chunks_exact(width)) {
        to.copy_from_slice(&number[..size]);
    }
    Ok(block.into())
}
