//! Lists of tensors. A list is a value: changing one gives a new list that shares all but a few nodes with it.

mod rows;
mod tree;

use rows::Rows;
use tree::{List, known_sizes};

use super::{infer_at_run_time, int, ints, of_tensors, position};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::{DType, Tensor};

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
                list.sizes = known_sizes(&inputs[0])?;
                list.grows = grows;
                list.resize(int(&inputs[1])?)?;
            }
            Self::FromRows => {
                let rows = Rows::of(&inputs[0])?;
                let count = rows.count;
                list.resize(count as i64)?;
                List::check_budget(count)?;
                list.sizes = Some(inputs[0].ty.shape[1..].iter().map(|&size| size as i64).collect());
                (0..count).try_for_each(|index| list.set(index as i64, rows.one(index)?))?;
            }
            Self::FromSplit => {
                let lengths = ints(&inputs[1])?;
                let rows = Rows::of(&inputs[0])?;
                let count = rows.count;
                let mut start = 0;
                list.resize(lengths.len() as i64)?;
                List::check_budget(lengths.len())?;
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
                let count = rows.count;
                ensure!(indices.len() == count, ShapeMismatch, "{} indices for {count} rows", indices.len());
                List::check_budget(count)?;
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
