//! Turns texts into rows of token numbers.

use std::ops::Range;
use std::sync::Arc;

use super::Vocabulary;
use crate::error::Result;
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared};
use crate::tensor::{DType, Tensor, TensorType, cast_mut, try_extend, try_push};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Splitting {
    /// Each string is a token.
    None,
    /// At ASCII white space.
    Words,
    /// Into code points.
    Characters,
}

/// The strings along the input's last axis are one text, whose numbers take their place.
#[derive(Clone)]
pub(crate) struct Tokenize {
    /// Whether ASCII capitals are made small.
    pub lowers: bool,
    /// Whether ASCII punctuation is removed.
    pub strips: bool,
    pub splitting: Splitting,
    /// All runs of tokens of the first width are numbered, then those of the second, and so on.
    pub ngrams: Vec<usize>,
    pub vocabulary: Arc<Vocabulary>,
    /// The length to cut or pad each row to, or `None` for that of the longest.
    pub length: Option<usize>,
    pub padding: i64,
}

/// Buffers that one run leaves to the next.
#[derive(Default)]
struct Work {
    standardized: Vec<u8>,
    /// The tokens of one text with a space after each, so that a run of them is a slice.
    spaced: Vec<u8>,
    tokens: Vec<Range<usize>>,
    numbers: Vec<i64>,
    /// Where each text's numbers are.
    rows: Vec<Range<usize>>,
}

impl Tokenize {
    fn split(&self, string: &[u8], work: &mut Work) -> Result<()> {
        let Work { standardized, spaced, tokens, .. } = work;
        let kept = string.iter().filter(|byte| !(self.strips && byte.is_ascii_punctuation()));
        standardized.clear();
        try_extend(standardized, kept.map(|&byte| if self.lowers { byte.to_ascii_lowercase() } else { byte }))?;
        let mut push = |token: &[u8]| {
            try_push(tokens, spaced.len()..spaced.len() + token.len())?;
            try_extend(spaced, token.iter().copied().chain([b' ']))
        };
        match self.splitting {
            Splitting::None => push(standardized),
            Splitting::Words => standardized
                .split(|byte| matches!(byte, b' ' | b'\t'..=b'\r'))
                .filter(|word| !word.is_empty())
                .try_for_each(push),
            Splitting::Characters => String::from_utf8_lossy(standardized)
                .chars()
                .try_for_each(|letter| push(letter.encode_utf8(&mut [0; 4]).as_bytes())),
        }
    }

    fn number_all(&self, io: &Io<'_>, [texts, width]: [usize; 2], work: &mut Work) -> Result<()> {
        let strings = io.strings(0)?;
        work.numbers.clear();
        work.rows.clear();
        for text in 0..texts {
            work.spaced.clear();
            work.tokens.clear();
            (0..width).try_for_each(|at| self.split(strings.get(text * width + at), work))?;
            let start = work.numbers.len();
            let runs = self.ngrams.iter().flat_map(|&size| work.tokens.windows(size.max(1)));
            for run in runs.take(self.length.unwrap_or(usize::MAX)) {
                let gram = &work.spaced[run[0].start..run[run.len() - 1].end];
                try_push(&mut work.numbers, self.vocabulary.number(gram)?)?;
            }
            try_push(&mut work.rows, start..work.numbers.len())?;
        }
        Ok(())
    }

    fn write(&self, work: &Work, length: usize, output: &mut [i64]) {
        output.fill(self.padding);
        for (row, numbers) in output.chunks_exact_mut(length.max(1)).zip(&work.rows) {
            row[..numbers.len()].copy_from_slice(&work.numbers[numbers.clone()]);
        }
    }
}

impl Operator for Tokenize {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        cx.expect_output(0, DType::I64)?;
        let mut shape = cx.input_of(0, &[DType::String])?.shape.clone();
        let last = shape.axis(-1)?;
        let Some(length) = self.length else { return Ok(Inferred::AtRunTime) };
        shape[last] = length;
        Ok(Inferred::one(shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let op = self.clone();
        let mut work = Work::default();
        let mut shape = cx.input(0)?.shape.clone();
        let last = shape.rank() - 1;
        let (texts, width, _) = shape.split_at_axis(last);
        if let Some(length) = self.length {
            return Ok(Prepared::new(move |io| {
                op.number_all(io, [texts, width], &mut work).map(|()| op.write(&work, length, io.output(0)))
            }));
        }
        Ok(Prepared::dynamic(move |io| {
            op.number_all(io, [texts, width], &mut work)?;
            shape[last] = work.rows.iter().map(Range::len).max().unwrap_or(0);
            let mut output = Tensor::zeros(TensorType::new(DType::I64, &shape))?;
            op.write(&work, shape[last], cast_mut(output.bytes.make_mut()?));
            io.set_output(0, output)
        }))
    }
}
