//! Splitting, joining, rewriting and hashing strings.

use std::sync::Arc;

use super::{StringWriter, infer_at_run_time, of_tensors, row_bounds, vector};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::farmhash::fingerprint64;
use crate::limits::Limit;
use crate::tensor::{DType, MAX_ELEMENTS, Tensor, try_collect, try_extend, try_push};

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

/// Inputs: tokens and their row splits. Outputs: the n-grams of each row, by width, and their row splits.
#[derive(Clone)]
pub(crate) struct NGrams {
    pub widths: Vec<usize>,
    pub separator: Vec<u8>,
    pub left_pad: Vec<u8>,
    pub right_pad: Vec<u8>,
    /// How many pads go on each side; never more than one less than the width, which is also what `None` means.
    pub padding: Option<usize>,
    /// Whether a row that is too short for any n-gram gives one of all its tokens.
    pub keeps_short_rows: bool,
}

impl NGrams {
    fn of_row(&self, tokens: &[&[u8]], width: usize, grams: &mut StringWriter) -> Result<()> {
        let pads = self.padding.unwrap_or(usize::MAX).min(width - 1);
        let count = (tokens.len() + pads).saturating_add(pads + 1).saturating_sub(width);
        // Each token counts as a byte, so that empty ones cannot take time without end.
        let most = Limit::MemoryBytes.current().min(MAX_ELEMENTS as u64);
        let within_limit = (count as u64).saturating_mul(width as u64) <= most;
        ensure!(within_limit, LimitExceeded, "{count} n-grams of {width} tokens are past the limit");
        for start in 0..count {
            for at in start..start + width {
                let token = at
                    .checked_sub(pads)
                    .map_or(&self.left_pad[..], |at| tokens.get(at).unwrap_or(&&self.right_pad[..]));
                grams.write(if at > start { &self.separator } else { &[] })?;
                grams.write(token)?;
            }
            grams.end_string()?;
        }
        Ok(())
    }
}

impl Operator for NGrams {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let is_usable = |width: &usize| (1..=MAX_ELEMENTS / 2).contains(width);
        ensure!(self.widths.iter().all(is_usable), InvalidModel, "the widths {:?} are out of range", self.widths);
        infer_at_run_time(cx, 2)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let op = self.clone();
        of_tensors(cx, move |inputs| {
            let tokens = try_collect(inputs[0].view().strings()?.iter())?;
            let mut grams = StringWriter::default();
            let mut splits = vec![0];
            for bounds in row_bounds(&inputs[1], tokens.len())?.windows(2) {
                let row = &tokens[bounds[0]..bounds[1]];
                let before = grams.count();
                // With no token at all, TensorFlow gives no n-grams of pads either.
                for &width in op.widths.iter().filter(|_| !tokens.is_empty()) {
                    op.of_row(row, width, &mut grams)?;
                }
                if op.keeps_short_rows && grams.count() == before && !row.is_empty() {
                    let width = op.padding.unwrap_or(0).min(MAX_ELEMENTS / 4) * 2 + row.len();
                    op.of_row(row, width, &mut grams)?;
                }
                try_push(&mut splits, grams.count() as i64)?;
            }
            Ok(vec![grams.to_tensor([grams.count()])?, vector(&splits)?])
        })
    }
}

/// Each string's FarmHash fingerprint, modulo the number of buckets.
pub(crate) struct HashBucket {
    pub buckets: i64,
}

impl Operator for HashBucket {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        cx.expect_output(0, DType::I64)?;
        ensure!(self.buckets > 0, InvalidModel, "there are {} buckets", self.buckets);
        Ok(Inferred::one(&cx.input_of(0, &[DType::String])?.shape))
    }

    fn prepare(&self, _: &Prepare<'_>) -> Result<Prepared> {
        let buckets = self.buckets;
        Ok(Prepared::new(move |io| {
            let pairs = io.output::<u64>(0).iter_mut().zip(io.strings(0)?.iter());
            pairs.for_each(|(bucket, text)| *bucket = fingerprint64(text) % buckets as u64);
            Ok(())
        }))
    }
}

type Rule = dyn Fn(&[u8], &mut StringWriter) -> Result<()> + Send + Sync;

/// Changes each string by a rule.
pub(crate) struct Rewrite(pub Arc<Rule>);

impl Operator for Rewrite {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        Ok(Inferred::one(&cx.input(0)?.shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let rule = self.0.clone();
        of_tensors(cx, move |inputs| {
            let mut strings = StringWriter::default();
            for text in inputs[0].view().strings()?.iter() {
                rule(text, &mut strings)?;
                strings.end_string()?;
            }
            Ok(vec![strings.to_tensor(&inputs[0].ty.shape)?])
        })
    }
}
