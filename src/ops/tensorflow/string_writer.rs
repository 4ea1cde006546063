//! Builds strings whose length a model decides.

use crate::error::{Result, ensure};
use crate::tensor::{DType, MAX_ELEMENTS, Shape, Strings, Tensor, TensorType, make_room};

/// The strings of a tensor, written piece by piece. Growth past the limits, or past what the system gives, is an error.
#[derive(Default)]
pub(crate) struct StringWriter {
    text: Vec<u8>,
    ends: Vec<u32>,
}

impl StringWriter {
    /// Adds to the current string.
    pub fn write(&mut self, piece: &[u8]) -> Result<()> {
        append(&mut self.text, piece)
    }

    pub(super) fn end_string(&mut self) -> Result<()> {
        append(&mut self.ends, &[self.text.len() as u32])
    }

    pub(super) fn count(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn to_tensor(&self, shape: impl Into<Shape>) -> Result<Tensor> {
        let start = |index: usize| index.checked_sub(1).map_or(0, |before| self.ends[before] as usize);
        let bytes = Strings::encode(self.count(), &|index| &self.text[start(index)..start(index + 1)])?;
        Tensor::new(TensorType::new(DType::String, shape), bytes)
    }
}

fn append<T: Copy>(values: &mut Vec<T>, more: &[T]) -> Result<()> {
    if more.len() > values.capacity() - values.len() {
        let bytes = size_of_val(&values[..]) as u64 + size_of_val(more) as u64;
        ensure!(bytes <= MAX_ELEMENTS as u64, LimitExceeded, "the strings are past the limit of {MAX_ELEMENTS} bytes");
        make_room(values, more.len())?;
    }
    values.extend_from_slice(more);
    Ok(())
}
