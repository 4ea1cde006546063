//! When a model's variables and recurrent state pass from one item to the next.

use super::Input;
use super::decode::Item;
use super::description::Fields;
use crate::error::Result;
use crate::tensor::DType;

/// The key `state`.
#[derive(Clone, Copy)]
pub(super) enum StatePolicy {
    /// A stream keeps its state, and anything else starts afresh.
    Auto,
    Keep,
    Reset,
}

/// How an item stands to those around it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Arrival {
    /// A file, a text, or an item of a batch.
    Alone,
    /// Live frames, samples or numbers.
    InStream,
}

impl Arrival {
    /// For an item that is not in a batch.
    pub fn of(item: Item<'_>) -> Self {
        let is_file_or_text = |input: Input<'_>| match input {
            Input::Bytes(_) => true,
            Input::Tensor(tensor) => tensor.dtype() == DType::String,
            Input::Frame(_) | Input::Audio(_) => false,
        };
        // An item of no values, such as a generator's, can differ from the last only by the state.
        let is_alone = !item.is_empty() && item.iter().all(|&(_, input)| is_file_or_text(input));
        if is_alone { Self::Alone } else { Self::InStream }
    }
}

impl StatePolicy {
    pub fn read(fields: Fields<'_>) -> Result<Self> {
        fields.choice("state", &[("auto", Self::Auto), ("keep", Self::Keep), ("reset", Self::Reset)])
    }

    /// Whether an item goes on from the state that the one before it left.
    pub fn carries_over(self, previous: Arrival, next: Arrival) -> bool {
        match self {
            Self::Auto => previous == Arrival::InStream && next == Arrival::InStream,
            Self::Keep => true,
            Self::Reset => false,
        }
    }
}
