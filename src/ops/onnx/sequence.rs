//! Sequences of tensors. A sequence is a value: changing one gives a new one.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{WholeInputs, int, parts};
use crate::error::{Result, ensure, err};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::limits::Limit;
use crate::tensor::{Bytes, DType, Source, Tensor, TensorType, try_collect, try_push};

/// A position may count from the end.
#[derive(Clone, Copy)]
pub(crate) enum SequenceOp {
    /// Inputs: the items.
    Construct,
    /// Inputs: the sequence, an item, and its position unless that is the end.
    Insert,
    /// Inputs: the sequence and a position.
    Erase,
    /// Likewise.
    At,
    Length,
    /// Along an axis that the items have or, if it `stacks`, a new one.
    Join {
        axis: i64,
        stacks: bool,
    },
    /// Inputs: a tensor, and the size of each part.
    Split {
        axis: i64,
        drops_axis: bool,
    },
}

/// The first `len` items of a list that only grows. So a loop that appends in each round copies nothing.
struct Sequence {
    list: Arc<Mutex<Vec<Tensor>>>,
    len: usize,
    /// The bytes of the variant.
    tag: [u8; 1],
}

impl Source for Sequence {
    fn bytes(&self) -> &[u8] {
        &self.tag
    }
}

impl Sequence {
    fn of(tensor: &Tensor) -> Result<&Self> {
        tensor.bytes.source_as().ok_or_else(|| err!(TypeMismatch, "wants a sequence, got {}", tensor.ty))
    }

    fn holding(items: Vec<Tensor>) -> Result<Tensor> {
        ensure!(items.iter().all(|item| item.ty.dtype != DType::Variant), Unsupported, "a sequence holds only tensors");
        Ok(Self { len: items.len(), list: Arc::new(items.into()), tag: [0] }.into_tensor())
    }

    fn into_tensor(self) -> Tensor {
        Tensor { ty: TensorType::new(DType::Variant, []), bytes: Bytes::new(self) }
    }

    fn list(&self) -> MutexGuard<'_, Vec<Tensor>> {
        self.list.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn items(&self) -> Result<Vec<Tensor>> {
        try_collect(self.list()[..self.len].iter().cloned())
    }

    /// Resolves a position, which must be one of the first `count`.
    fn position(&self, given: &Tensor, count: usize) -> Result<usize> {
        let given = int(given)?;
        let position = usize::try_from(if given < 0 { given + self.len as i64 } else { given }).ok();
        let outside = || err!(InvalidValue, "position {given} is out of range for a sequence of {}", self.len);
        position.filter(|&position| position < count).ok_or_else(outside)
    }

    fn with_item(&self, position: usize, item: &Tensor) -> Result<Tensor> {
        Limit::Nodes.check(self.len as u64 + 1)?;
        let mut list = self.list();
        // An empty sequence is usually a constant, which must not hold on to what a run adds.
        if position == list.len() && self.len > 0 && item.ty.dtype != DType::Variant {
            try_push(&mut list, item.clone())?;
            return Ok(Self { list: self.list.clone(), len: self.len + 1, tag: [0] }.into_tensor());
        }
        let (before, after) = list[..self.len].split_at(position);
        Self::holding(try_collect(before.iter().chain([item]).chain(after).cloned())?)
    }
}

impl Operator for SequenceOp {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let inputs = match self {
            Self::Construct => 0..=usize::MAX,
            Self::Insert => 2..=3,
            Self::Erase | Self::At | Self::Split { .. } => 2..=2,
            Self::Length | Self::Join { .. } => 1..=1,
        };
        cx.expect_arity(inputs, 1)?;
        Ok(Inferred::AtRunTime)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let op = *self;
        let inputs = WholeInputs::new(cx)?;
        Ok(Prepared::dynamic(move |io| io.set_output(0, op.run(inputs.take(io)?)?)))
    }
}

impl SequenceOp {
    fn run(self, inputs: Vec<Tensor>) -> Result<Tensor> {
        let sequence = || Sequence::of(&inputs[0]);
        match self {
            Self::Construct => Sequence::holding(inputs),
            Self::Insert => {
                let sequence = sequence()?;
                let position = inputs.get(2).map_or(Ok(sequence.len), |at| sequence.position(at, sequence.len + 1))?;
                sequence.with_item(position, &inputs[1])
            }
            Self::Erase => {
                let mut items = sequence()?.items()?;
                items.remove(sequence()?.position(&inputs[1], items.len())?);
                Sequence::holding(items)
            }
            Self::At => {
                let sequence = sequence()?;
                Ok(sequence.list()[sequence.position(&inputs[1], sequence.len)?].clone())
            }
            Self::Length => Tensor::from_slice([], &[sequence()?.len as i64]),
            Self::Join { axis, stacks } => parts::join(&sequence()?.items()?, axis, stacks),
            Self::Split { axis, drops_axis } => {
                let axis = inputs[0].ty.shape.axis(axis)?;
                Limit::Nodes.check(inputs[1].ty.shape.elements() as u64)?;
                let mut parts = parts::split(&inputs[0], axis, &inputs[1].view().to_i64s()?)?;
                for part in parts.iter_mut().filter(|part| drops_axis && part.ty.shape[axis] == 1) {
                    part.ty.shape.remove(axis);
                }
                Sequence::holding(parts)
            }
        }
    }
}
