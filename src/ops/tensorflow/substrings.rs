//! Measures strings and takes parts of them.

use super::{StringWriter, ints, of_tensors};
use crate::error::{Result, ensure, err};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::DType;

/// What positions in a string count.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TextUnit {
    Byte,
    Utf8Character,
}

impl TextUnit {
    /// The byte at which each unit of `text` starts.
    fn starts(self, text: &[u8]) -> impl Iterator<Item = usize> {
        let continues_character = |byte: u8| byte & 0xc0 == 0x80;
        (0..text.len()).filter(move |&at| self == Self::Byte || !continues_character(text[at]))
    }

    fn len(self, text: &[u8]) -> usize {
        if self == Self::Byte { text.len() } else { self.starts(text).count() }
    }

    /// Cuts `text` after so many units, or at its end.
    fn split(self, text: &[u8], units: usize) -> (&[u8], &[u8]) {
        let at = if self == Self::Byte { Some(units) } else { self.starts(text).nth(units) };
        at.and_then(|at| text.split_at_checked(at)).unwrap_or((text, &[]))
    }
}

pub(crate) struct StringLength(pub TextUnit);

impl Operator for StringLength {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        cx.expect_output(0, DType::I32)?;
        Ok(Inferred::one(&cx.input_of(0, &[DType::String])?.shape))
    }

    fn prepare(&self, _: &Prepare<'_>) -> Result<Prepared> {
        let unit = self.0;
        Ok(Prepared::new(move |io| {
            let pairs = io.output::<i32>(0).iter_mut().zip(io.strings(0)?.iter());
            pairs.for_each(|(len, text)| *len = unit.len(text) as i32);
            Ok(())
        }))
    }
}

/// Inputs, of one shape: strings, starts that may count from the end, and lengths. A negative length takes all the
/// bytes that are left, but no characters.
pub(crate) struct Substring(pub TextUnit);

impl Operator for Substring {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 1)?;
        let shape = &cx.input_of(0, &[DType::String])?.shape;
        let agree = cx.input(1)?.shape == *shape && cx.input(2)?.shape == *shape;
        ensure!(agree, ShapeMismatch, "the starts and lengths must have the strings' shape, {shape}");
        Ok(Inferred::one(shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let unit = self.0;
        let if_negative = if unit == TextUnit::Byte { usize::MAX } else { 0 };
        of_tensors(cx, move |inputs| {
            let mut parts = StringWriter::default();
            let bounds = ints(&inputs[1])?.into_iter().zip(ints(&inputs[2])?);
            for (text, (start, len)) in inputs[0].view().strings()?.iter().zip(bounds) {
                let whole = unit.len(text);
                let first = usize::try_from(if start < 0 { start + whole as i64 } else { start }).ok();
                let first = first.filter(|&first| first <= whole);
                let first =
                    first.ok_or_else(|| err!(InvalidValue, "a string of length {whole} has no position {start}"))?;
                let (_, rest) = unit.split(text, first);
                let (part, _) = unit.split(rest, usize::try_from(len).unwrap_or(if_negative));
                parts.write(part)?;
                parts.end_string()?;
            }
            Ok(vec![parts.to_tensor(&inputs[0].ty.shape)?])
        })
    }
}
