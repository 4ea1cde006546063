//! Cuts strings at a delimiter.

use super::{infer_at_run_time, of_tensors, vector};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::{Tensor, try_extend, try_push};

/// Inputs: a vector of strings, and the delimiter. Outputs: the pieces as a sparse tensor.
#[derive(Clone, Copy)]
pub(crate) enum SplitStrings {
    /// At any of the delimiter's bytes, or into single bytes if it is empty.
    AtAnyByte { skip_empty: bool },
    /// At the whole delimiter, or at runs of white space if it is empty; at most `most` times.
    AtSeparator { most: usize },
}

impl SplitStrings {
    fn split<'a>(self, text: &'a [u8], delimiter: &[u8], pieces: &mut Vec<&'a [u8]>) -> Result<()> {
        match self {
            Self::AtAnyByte { .. } if delimiter.is_empty() || text.is_empty() => try_extend(pieces, text.chunks(1)),
            Self::AtAnyByte { skip_empty } => {
                let all = text.split(|byte| delimiter.contains(byte));
                try_extend(pieces, all.filter(|piece| !(skip_empty && piece.is_empty())))
            }
            Self::AtSeparator { most } => {
                let is_space = |byte: &u8| matches!(byte, b'\t'..=b'\r' | b' ');
                let mut rest = text;
                let by_space = delimiter.is_empty();
                for cuts in 0.. {
                    let found = if by_space {
                        rest = &rest[rest.iter().take_while(|byte| is_space(byte)).count()..];
                        rest.iter().position(is_space)
                    } else {
                        rest.windows(delimiter.len()).position(|window| window == delimiter)
                    };
                    let Some(at) = found.filter(|_| cuts < most) else { break };
                    try_push(pieces, &rest[..at])?;
                    rest = &rest[at + delimiter.len()..];
                }
                try_extend(pieces, Some(rest).filter(|rest| !(by_space && rest.is_empty())))
            }
        }
    }
}

impl Operator for SplitStrings {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.input(0)?.shape.fixed::<1>()?;
        let delimiter = cx.input(1)?;
        ensure!(delimiter.shape.elements() == 1, ShapeMismatch, "wants one delimiter, got {delimiter}");
        infer_at_run_time(cx, 2)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let op = *self;
        let rows = cx.input(0)?.shape.elements();
        of_tensors(cx, move |inputs| {
            let delimiter = inputs[1].view().strings()?.get(0);
            let mut pieces = Vec::new();
            let mut positions = Vec::new();
            let mut widest = 0;
            for (row, text) in (0..).zip(inputs[0].view().strings()?.iter()) {
                let before = pieces.len();
                op.split(text, delimiter, &mut pieces)?;
                let count = (pieces.len() - before) as i64;
                try_extend(&mut positions, (0..count).flat_map(|column| [row, column]))?;
                widest = count.max(widest);
            }
            let positions = Tensor::from_slice([pieces.len(), 2], &positions)?;
            Ok(vec![positions, Tensor::from_strings([pieces.len()], &pieces)?, vector(&[rows as i64, widest])?])
        })
    }
}
