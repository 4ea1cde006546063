//! The named tensors that pass from stage to stage, and the changes that they need on the way.

use std::fmt;
use std::sync::Arc;

use super::ports::TensorKey;
use crate::error::{ErrorKind, Result, ensure};
use crate::model::Key;
use crate::tensor::{Block, DType, Quantization, Shape, Tensor, TensorType, try_collect};
use crate::view::{Label, Scalar, TensorView, TensorViewMut};

#[derive(Clone, Default)]
pub(super) struct Tensors {
    entries: Vec<(Arc<str>, Tensor)>,
    /// The entries past this one are kept only for their memory.
    len: usize,
}

impl Tensors {
    pub fn entries(&self) -> &[(Arc<str>, Tensor)] {
        &self.entries[..self.len]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, TensorView<'_>)> {
        self.entries().iter().map(|(name, tensor)| (&**name, TensorView::of(tensor.view(), Label("tensor", name))))
    }

    pub fn position(&self, key: Key<'_>) -> Result<usize> {
        let absent = |key: TensorKey| key.absent(&mut self.iter().map(|(name, _)| name));
        match key {
            Key::Index(index) if index < self.len => Ok(index),
            Key::Index(index) => Err(absent(TensorKey::Position(index))),
            Key::Name(name) => {
                let found = self.iter().position(|(other, _)| other == name);
                found.ok_or_else(|| absent(TensorKey::Name(name.into())))
            }
        }
    }

    pub fn at(&self, position: usize) -> Result<&Tensor> {
        let (_, tensor) = &self.entries[self.position(Key::Index(position))?];
        Ok(tensor)
    }

    pub fn get(&self, key: Key<'_>) -> Result<TensorView<'_>> {
        let (name, tensor) = &self.entries[self.position(key)?];
        Ok(TensorView::of(tensor.view(), Label("tensor", name)))
    }

    /// Replaces a tensor, or adds one of a new name.
    pub fn set(&mut self, key: Key<'_>, tensor: Tensor) -> Result<()> {
        match (self.position(key), key) {
            (Err(_), Key::Name(name)) => self.push(name.into(), tensor),
            (position, _) => self.entries[position?].1 = tensor,
        }
        Ok(())
    }

    pub fn push(&mut self, name: Arc<str>, tensor: Tensor) {
        match self.entries.get_mut(self.len) {
            Some(spare) => *spare = (name, tensor),
            None => self.entries.push((name, tensor)),
        }
        self.len += 1;
    }

    /// Adds a tensor for the caller to fill, in the memory of the one that was last in its place if that will do.
    pub fn add(&mut self, name: &Arc<str>, ty: TensorType) -> Result<&mut [u8]> {
        let size = ty.byte_size()?;
        match self.entries.get_mut(self.len).and_then(|spare| spare.1.bytes.reuse(size).then_some(spare)) {
            Some((spare_name, spare)) => {
                *spare_name = name.clone();
                spare.ty = ty;
                self.len += 1;
            }
            None => self.push(name.clone(), Tensor { ty, bytes: Block::zeroed(size)?.into() }),
        }
        self.entries[self.len - 1].1.bytes.make_mut()
    }

    pub fn names_mut(&mut self) -> impl Iterator<Item = &mut Arc<str>> {
        self.entries[..self.len].iter_mut().map(|(name, _)| name)
    }

    /// Drops all but the first `count`, and keeps their memory.
    pub fn keep(&mut self, count: usize) {
        self.len = self.len.min(count);
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }
}

impl fmt::Debug for Tensors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

pub(super) fn view(tensor: &Tensor) -> TensorView<'_> {
    TensorView::of(tensor.view(), Label::NONE)
}

/// A tensor of one string.
pub(super) fn string(bytes: &[u8]) -> Result<Tensor> {
    Tensor::from_strings(Shape::scalar(), &[bytes])
}

/// The same values in a shape of as many elements.
pub(super) fn reshaped(mut tensor: Tensor, shape: Shape) -> Tensor {
    tensor.ty.shape = shape;
    tensor
}

/// The same numbers in another type. Floats are quantised if `quantization` is given; other numbers must fit.
pub(super) fn convert(tensor: Tensor, dtype: DType, quantization: Option<&Arc<Quantization>>) -> Result<Tensor> {
    let from = tensor.ty.dtype;
    let ty = TensorType { dtype, shape: tensor.ty.shape.clone(), quantization: quantization.cloned() };
    if from == dtype {
        return Ok(Tensor { ty, bytes: tensor.bytes });
    }
    ensure!(from.size() > 0 && dtype.size() > 0, TypeMismatch, "wants {dtype}, got {}", tensor.ty);
    let mut bytes = Block::zeroed(ty.byte_size()?)?;
    if dtype.is_float() || from.is_float() && quantization.is_some() {
        TensorViewMut::new(&ty, &mut bytes, Label::NONE).write_floats(&view(&tensor).to_floats()?)?;
    } else {
        let numbers = match tensor.view().to_i64s() {
            Ok(integers) => try_collect(integers.into_iter().map(Scalar::from)),
            Err(error) if error.kind() != ErrorKind::TypeMismatch => Err(error),
            Err(_) => try_collect(view(&tensor).to_floats()?.into_iter().map(Scalar::from)),
        }?;
        let one = TensorType::new(dtype, Shape::scalar());
        for (element, number) in bytes.chunks_exact_mut(dtype.size()).zip(numbers) {
            TensorViewMut::new(&one, element, Label::NONE).write_scalar(number)?;
        }
    }
    Ok(Tensor { ty, bytes: bytes.into() })
}

/// Puts tensors of one type and shape along a new first axis. There must be one at least.
pub(super) fn stack(parts: &[Tensor]) -> Result<Tensor> {
    let first = &parts[0].ty;
    for (index, Tensor { ty, .. }) in parts.iter().enumerate() {
        let is_alike = ty.dtype == first.dtype && ty.shape == first.shape;
        ensure!(is_alike, ShapeMismatch, "element {index} of the sequence is {ty}, but the first is {first}");
    }
    let shape: Shape = std::iter::once(parts.len()).chain(first.shape.iter().copied()).collect();
    if first.dtype == DType::String {
        let strings = parts.iter().map(|part| part.view().strings()).collect::<Result<Vec<_>>>()?;
        return Tensor::from_strings(shape, &try_collect(strings.into_iter().flat_map(|strings| strings.iter()))?);
    }
    ensure!(first.dtype.size() > 0, Unsupported, "tensors of {} cannot form a sequence", first.dtype);
    let ty = TensorType { shape, ..first.clone() };
    let mut bytes = Block::zeroed(ty.byte_size()?)?;
    for (to, part) in bytes.chunks_exact_mut(parts[0].bytes.len().max(1)).zip(parts) {
        to.copy_from_slice(&part.bytes);
    }
    Ok(Tensor { ty, bytes: bytes.into() })
}
