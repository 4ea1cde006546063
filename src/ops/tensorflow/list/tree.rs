//! The list itself: a tree whose nodes are shared between the lists that were made from one another.

use std::sync::Arc;

use super::rows::{Rows, join};
use crate::error::{Result, ensure, err};
use crate::ops::tensorflow::{position, vector};
use crate::tensor::{Bytes, DType, Shape, Source, Tensor, TensorType, try_collect, with_room, within_budget};

/// The most items in a list.
const MAX_LEN: usize = 1 << 24;

#[derive(Clone, Default)]
pub(super) struct List {
    root: Arc<Slot>,
    pub len: usize,
    /// What is known of the items' shape.
    pub sizes: Option<Vec<i64>>,
    /// The shape of the latest item, which unset items take if nothing else tells theirs.
    latest: Option<Shape>,
    pub grows: bool,
    /// The bytes of the variant.
    tag: [u8; 1],
}

/// A node of a tree in which the digits of an index spell the way to its item.
#[derive(Clone, Default)]
struct Slot {
    item: Option<Tensor>,
    children: [Option<Arc<Slot>>; FAN_OUT],
}

const FAN_OUT: usize = 8;

impl Source for List {
    fn bytes(&self) -> &[u8] {
        &self.tag
    }
}

impl List {
    /// Fails if `count` more items would be past the limit on memory.
    pub fn check_budget(count: usize) -> Result<()> {
        within_budget(count, size_of::<Slot>()).map(drop)
    }

    pub fn of(tensor: &Tensor) -> Result<&Self> {
        tensor.bytes.source_as().ok_or_else(|| err!(TypeMismatch, "wants a list of tensors, got {}", tensor.ty))
    }

    pub fn into_tensor(self) -> Tensor {
        Tensor { ty: TensorType::new(DType::Variant, []), bytes: Bytes::new(self) }
    }

    pub fn indices(&self) -> Result<Vec<i64>> {
        try_collect(0..self.len as i64)
    }

    fn get(&self, mut index: usize) -> Option<&Tensor> {
        let mut slot = &self.root;
        while index > 0 {
            slot = slot.children[(index - 1) % FAN_OUT].as_ref()?;
            index = (index - 1) / FAN_OUT;
        }
        slot.item.as_ref()
    }

    fn get_mut(&mut self, mut index: usize) -> &mut Option<Tensor> {
        let mut slot = Arc::make_mut(&mut self.root);
        while index > 0 {
            slot = Arc::make_mut(slot.children[(index - 1) % FAN_OUT].get_or_insert_default());
            index = (index - 1) / FAN_OUT;
        }
        &mut slot.item
    }

    pub fn set(&mut self, index: i64, item: Tensor) -> Result<()> {
        ensure!(item.ty.dtype != DType::Variant, Unsupported, "a list cannot hold lists");
        if self.grows && index >= self.len as i64 {
            self.resize(index.saturating_add(1))?;
        }
        self.latest = Some(item.ty.shape.clone());
        *self.get_mut(position(index, self.len)?) = Some(item);
        Ok(())
    }

    pub fn resize(&mut self, len: i64) -> Result<()> {
        ensure!(len >= 0, InvalidValue, "a list cannot have {len} items");
        ensure!(len <= MAX_LEN as i64, LimitExceeded, "{len} items are past a list's limit of {MAX_LEN}");
        for index in len as usize..self.len {
            if self.get(index).is_some() {
                *self.get_mut(index) = None;
            }
        }
        self.len = len as usize;
        Ok(())
    }

    /// The type of an item that was never set.
    fn blank(&self, dtype: DType, shape: &Tensor) -> Result<TensorType> {
        let sizes = match (known_sizes(shape)?, self.sizes.clone()) {
            (Some(asked), Some(own)) => Some(asked.iter().zip(own).map(|(&asked, own)| asked.max(own)).collect()),
            (asked, own) => asked.or(own),
        };
        let shape = sizes.and_then(|sizes| Shape::from_signed(&sizes).ok()).or_else(|| self.latest.clone());
        let shape = shape.ok_or_else(|| err!(InvalidValue, "the list's items were never set, and have no known shape"));
        Ok(TensorType::new(dtype, shape?))
    }

    pub fn item(&self, index: i64, dtype: DType, shape: &Tensor) -> Result<Tensor> {
        let item = self.get(position(index, self.len)?).cloned();
        item.map_or_else(|| Tensor::zeros(self.blank(dtype, shape)?), Ok)
    }

    fn items(&self, indices: &[i64], dtype: DType, shape: &Tensor) -> Result<Vec<Tensor>> {
        let mut items = with_room(indices.len())?;
        let mut zeros = None;
        for &index in indices {
            items.push(match (self.get(position(index, self.len)?), &zeros) {
                (Some(item), _) | (None, Some(item)) => Tensor::clone(item),
                (None, None) => zeros.insert(Tensor::zeros(self.blank(dtype, shape)?)?).clone(),
            });
        }
        Ok(items)
    }

    pub fn stack(&self, indices: &[i64], dtype: DType, shape: &Tensor) -> Result<Tensor> {
        let items = self.items(indices, dtype, shape)?;
        let each = items.first().map_or_else(|| self.blank(dtype, shape), |first| Ok(first.ty.clone()))?.shape;
        if let Some(odd) = items.iter().find(|item| item.ty.shape != each) {
            return Err(err!(ShapeMismatch, "cannot stack items of shapes {each} and {}", odd.ty.shape));
        }
        join(&items, TensorType::new(dtype, Shape::joined(&[&[items.len()], &each])))
    }

    pub fn concat(&self, dtype: DType, shape: &Tensor) -> Result<Vec<Tensor>> {
        let items = self.items(&self.indices()?, dtype, shape)?;
        let mut lengths = with_room(items.len())?;
        for item in &items {
            lengths.push(Rows::of(item)?.count as i64);
        }
        let mut sizes = match items.first() {
            Some(first) => first.ty.shape.iter().map(|&size| size as i64).collect(),
            None => known_sizes(shape)?.or(self.sizes.clone()).filter(|sizes| !sizes.is_empty()).unwrap_or(vec![0]),
        };
        sizes[0] = lengths.iter().sum();
        let shape = Shape::from_signed(&sizes)?;
        if let Some(odd) = items.iter().find(|item| item.ty.shape[1..] != shape[1..]) {
            return Err(err!(ShapeMismatch, "an item of shape {} does not fit in shape {shape}", odd.ty.shape));
        }
        Ok(vec![join(&items, TensorType::new(dtype, shape))?, vector(&lengths)?])
    }
}

/// What a "shape" input tells, which is nothing if it is a scalar.
pub(super) fn known_sizes(shape: &Tensor) -> Result<Option<Vec<i64>>> {
    (shape.ty.shape.rank() > 0).then(|| shape.view().to_short_list()).transpose()
}
