//! Lists of tensors. A list is a value: changing one gives a new list that shares all but a few nodes with it.

use std::ops::Range;
use std::sync::Arc;

use super::{infer_at_run_time, int, ints, of_tensors, position, vector};
use crate::error::{Result, ensure, err};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::{Bytes, DType, Shape, Source, Strings, Tensor, TensorType, try_collect, with_room, within_budget};

/// The most items in a list.
const MAX_LEN: usize = 1 << 24;

/// A "shape" input is what is known of the items' shape: sizes that may be negative, or a scalar for nothing. It
/// matters only for items that were never set, which read as zeros.
#[derive(Clone, Copy)]
pub(crate) enum ListOp {
    /// Inputs: the shape and the length. Setting an item past the end is an error unless the list `grows`.
    Reserve {
        grows: bool,
    },
    /// Inputs: a tensor, whose rows become the items.
    FromRows,
    /// Inputs: a tensor, and how many of its rows each item takes.
    FromSplit,
    /// Inputs: the list, an index and the shape.
    Get,
    /// Inputs: the list, an index and the item.
    Set {
        grows: bool,
    },
    /// Inputs: the list, indices, and a tensor with a row for each.
    Scatter,
    /// Inputs: the list and the item.
    Push,
    /// Inputs: the list and the shape. Outputs: the shorter list and its last item.
    Pop,
    /// Inputs: the list and the new length.
    Resize,
    Length,
    /// Inputs: the list and the shape.
    Stack,
    /// Inputs: the list, indices and the shape.
    Gather,
    /// Inputs: the list and the shape. Outputs: the items joined along their first axis, and its size in each.
    Concat,
}

impl Operator for ListOp {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let count = match self {
            Self::FromRows | Self::Length => 1,
            Self::Get | Self::Set { .. } | Self::Scatter | Self::Gather => 3,
            _ => 2,
        };
        infer_at_run_time(cx, count)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let op = *self;
        let item_output = if let Self::Pop = op { 1 } else { 0 };
        let dtype = cx.output(item_output)?.dtype;
        of_tensors(cx, move |inputs| op.run(inputs, dtype))
    }
}

impl ListOp {
    /// `dtype` is that of the items to give.
    fn run(self, inputs: &[Tensor], dtype: DType) -> Result<Vec<Tensor>> {
        let mut list = match self {
            Self::Reserve { .. } | Self::FromRows | Self::FromSplit => List::default(),
            _ => List::of(&inputs[0])?.clone(),
        };
        match self {
            Self::Reserve { grows } => {
                (list.sizes, list.grows) = (known_sizes(&inputs[0])?, grows);
                list.resize(int(&inputs[1])?)?;
            }
            Self::FromRows => {
                let rows = Rows::of(&inputs[0])?;
                let count = rows.count;
                list.resize(count as i64)?;
                within_budget(count, size_of::<Slot>())?;
                list.sizes = Some(inputs[0].ty.shape[1..].iter().map(|&size| size as i64).collect());
                (0..count).try_for_each(|index| list.set(index as i64, rows.one(index)?))?;
            }
            Self::FromSplit => {
                let lengths = ints(&inputs[1])?;
                let rows = Rows::of(&inputs[0])?;
                let count = rows.count;
                let mut start = 0;
                list.resize(lengths.len() as i64)?;
                within_budget(lengths.len(), size_of::<Slot>())?;
                for (index, &length) in (0..).zip(&lengths) {
                    let end = start + position(length, count - start + 1)?;
                    list.set(index, rows.some(start..end)?)?;
                    start = end;
                }
                ensure!(start == count, InvalidValue, "the lengths add up to {start}, and there are {count} rows");
            }
            Self::Get => return Ok(vec![list.item(int(&inputs[1])?, dtype, &inputs[2])?]),
            Self::Set { grows } => {
                let index = int(&inputs[1])?;
                if grows && index >= list.len as i64 {
                    list.resize(index.saturating_add(1))?;
                }
                list.set(index, inputs[2].clone())?;
            }
            Self::Scatter => {
                let indices = ints(&inputs[1])?;
                let rows = Rows::of(&inputs[2])?;
                ensure!(
                    indices.len() == rows.count,
                    ShapeMismatch,
                    "{} indices for {} rows",
                    indices.len(),
                    rows.count
                );
                within_budget(rows.count, size_of::<Slot>())?;
                indices.iter().enumerate().try_for_each(|(at, &index)| list.set(index, rows.one(at)?))?;
            }
            Self::Push => {
                list.resize(list.len as i64 + 1)?;
                list.set(list.len as i64 - 1, inputs[1].clone())?;
            }
            Self::Pop => {
                let item = list.item(list.len as i64 - 1, dtype, &inputs[1])?;
                list.resize(list.len as i64 - 1)?;
                return Ok(vec![list.into_tensor(), item]);
            }
            Self::Resize => list.resize(int(&inputs[1])?)?,
            Self::Length => return Ok(vec![Tensor::from_slice([], &[list.len as i32])?]),
            Self::Stack => return Ok(vec![list.stack(&list.indices()?, dtype, &inputs[1])?]),
            Self::Gather => return Ok(vec![list.stack(&ints(&inputs[1])?, dtype, &inputs[2])?]),
            Self::Concat => return list.concat(dtype, &inputs[1]),
        }
        Ok(vec![list.into_tensor()])
    }
}

#[derive(Clone, Default)]
struct List {
    root: Arc<Slot>,
    len: usize,
    /// What is known of the items' shape.
    sizes: Option<Vec<i64>>,
    /// The shape of the latest item, which unset items take if nothing else tells theirs.
    latest: Option<Shape>,
    grows: bool,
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
    fn of(tensor: &Tensor) -> Result<&Self> {
        tensor.bytes.source_as().ok_or_else(|| err!(TypeMismatch, "wants a list of tensors, got {}", tensor.ty))
    }

    fn into_tensor(self) -> Tensor {
        Tensor { ty: TensorType::new(DType::Variant, []), bytes: Bytes::new(self) }
    }

    fn indices(&self) -> Result<Vec<i64>> {
        try_collect(0..self.len as i64)
    }

    fn get(&self, mut index: usize) -> Option<&Tensor> {
        let mut slot = &self.root;
        while index > 0 {
            (slot, index) = (slot.children[(index - 1) % FAN_OUT].as_ref()?, (index - 1) / FAN_OUT);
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

    fn set(&mut self, index: i64, item: Tensor) -> Result<()> {
        ensure!(item.ty.dtype != DType::Variant, Unsupported, "a list cannot hold lists");
        if self.grows && index >= self.len as i64 {
            self.resize(index.saturating_add(1))?;
        }
        self.latest = Some(item.ty.shape.clone());
        *self.get_mut(position(index, self.len)?) = Some(item);
        Ok(())
    }

    fn resize(&mut self, len: i64) -> Result<()> {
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

    fn item(&self, index: i64, dtype: DType, shape: &Tensor) -> Result<Tensor> {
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

    fn stack(&self, indices: &[i64], dtype: DType, shape: &Tensor) -> Result<Tensor> {
        let items = self.items(indices, dtype, shape)?;
        let each = items.first().map_or_else(|| self.blank(dtype, shape), |first| Ok(first.ty.clone()))?.shape;
        if let Some(odd) = items.iter().find(|item| item.ty.shape != each) {
            return Err(err!(ShapeMismatch, "cannot stack items of shapes {each} and {}", odd.ty.shape));
        }
        join(&items, TensorType::new(dtype, [items.len()].iter().chain(each.iter()).copied().collect::<Shape>()))
    }

    fn concat(&self, dtype: DType, shape: &Tensor) -> Result<Vec<Tensor>> {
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

fn known_sizes(shape: &Tensor) -> Result<Option<Vec<i64>>> {
    (shape.ty.shape.rank() > 0).then(|| shape.view().to_short_list()).transpose()
}

/// A tensor, to be cut along its first axis.
struct Rows<'a> {
    tensor: &'a Tensor,
    strings: Option<Strings<'a>>,
    count: usize,
}

impl<'a> Rows<'a> {
    fn of(tensor: &'a Tensor) -> Result<Self> {
        let TensorType { dtype, shape, .. } = &tensor.ty;
        let strings = (*dtype == DType::String).then(|| tensor.view().strings()).transpose()?;
        ensure!(dtype.size() > 0 || strings.is_some(), Unsupported, "a list cannot hold {dtype}");
        let count = *shape.first().ok_or_else(|| err!(ShapeMismatch, "wants rows, got {}", tensor.ty))?;
        Ok(Self { tensor, strings, count })
    }

    fn some(&self, range: Range<usize>) -> Result<Tensor> {
        let mut ty = self.tensor.ty.clone();
        let width: usize = ty.shape[1..].iter().product();
        ty.shape[0] = range.len();
        if let Some(strings) = self.strings {
            let part = try_collect((range.start * width..range.end * width).map(|at| strings.get(at)))?;
            return Tensor::from_strings(ty.shape, &part);
        }
        let bytes = self.tensor.bytes.slice(range.start * width * ty.dtype.size(), ty.byte_size()?);
        Ok(Tensor { ty, bytes: bytes.ok_or_else(|| err!(Internal, "a row is outside its tensor"))? })
    }

    fn one(&self, index: usize) -> Result<Tensor> {
        let mut row = self.some(index..index + 1)?;
        row.ty.shape.remove(0);
        Ok(row)
    }
}

/// The elements of `items`, one after another, which must be as many as `ty` has.
fn join(items: &[Tensor], ty: TensorType) -> Result<Tensor> {
    if let Some(odd) = items.iter().find(|item| item.ty.dtype != ty.dtype) {
        return Err(err!(TypeMismatch, "wants items of {}, got {}", ty.dtype, odd.ty));
    }
    if ty.dtype == DType::String {
        let mut strings = with_room(ty.shape.checked_elements()?)?;
        for item in items {
            strings.extend(item.view().strings()?.iter());
        }
        return Tensor::from_strings(ty.shape, &strings);
    }
    ensure!(ty.dtype.size() > 0, Unsupported, "a list cannot hold {}", ty.dtype);
    let mut joined = Tensor::zeros(ty)?;
    let mut rest = joined.bytes.make_mut()?;
    for item in items {
        let (part, after) = rest.split_at_mut(item.bytes.len());
        part.copy_from_slice(&item.bytes);
        rest = after;
    }
    Ok(joined)
}
