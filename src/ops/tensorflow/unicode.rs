//! Strings to code points, and back.

use super::{StringWriter, infer_at_run_time, of_tensors, row_bounds, vector};
use crate::error::{Result, bail};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::{DType, Tensor, try_push};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TextEncoding {
    Utf8,
    Utf16(ByteOrder),
    Utf32(ByteOrder),
    Latin1,
    Ascii,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ByteOrder {
    Big,
    Little,
}

/// What becomes of bytes or a number that stand for no character.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OnError {
    Fail,
    Skip,
    Replace,
}

#[derive(Clone, Copy)]
pub(crate) struct Coding {
    pub encoding: TextEncoding,
    pub on_error: OnError,
    pub replacement: char,
}

impl ByteOrder {
    /// The number in the first `size` bytes, if there are so many.
    fn read(self, bytes: &[u8], size: usize) -> Option<u32> {
        let bytes = bytes.get(..size)?.iter();
        let append = |number: u32, &byte: &u8| number << u8::BITS | u32::from(byte);
        Some(if self == Self::Big { bytes.fold(0, append) } else { bytes.rfold(0, append) })
    }
}

impl TextEncoding {
    /// The character that `text` starts with, unless that is malformed, and how many bytes either takes.
    fn first(self, text: &[u8]) -> (Option<char>, usize) {
        const LONGEST_UTF8: usize = 4;
        const LEADING: std::ops::Range<u32> = 0xd800..0xdc00;
        const TRAILING: std::ops::Range<u32> = 0xdc00..0xe000;
        let cut_short = (None, text.len());
        match self {
            Self::Latin1 => (Some(text[0].into()), 1),
            Self::Ascii => (text[0].is_ascii().then_some(text[0].into()), 1),
            Self::Utf8 => text[..text.len().min(LONGEST_UTF8)].utf8_chunks().next().map_or(cut_short, |chunk| {
                let first = chunk.valid().chars().next();
                (first, first.map_or(chunk.invalid().len(), char::len_utf8))
            }),
            Self::Utf32(order) => order.read(text, 4).map_or(cut_short, |unit| (char::from_u32(unit), 4)),
            Self::Utf16(order) => match order.read(text, 2) {
                None => cut_short,
                Some(lead) if LEADING.contains(&lead) => match order.read(&text[2..], 2) {
                    None => cut_short,
                    Some(trail) if TRAILING.contains(&trail) => {
                        (char::from_u32(0x10000 + ((lead - LEADING.start) << 10) + trail - TRAILING.start), 4)
                    }
                    Some(_) => (None, 2),
                },
                Some(unit) => (char::from_u32(unit), 2),
            },
        }
    }

    fn write(self, character: char, to: &mut StringWriter) -> Result<()> {
        match self {
            Self::Utf8 => to.write(character.encode_utf8(&mut [0; 4]).as_bytes()),
            Self::Utf16(ByteOrder::Big) => {
                character.encode_utf16(&mut [0; 2]).iter().try_for_each(|unit| to.write(&unit.to_be_bytes()))
            }
            Self::Utf32(ByteOrder::Big) => to.write(&u32::from(character).to_be_bytes()),
            _ => bail!(InvalidModel, "text is written only as UTF-8, UTF-16-BE or UTF-32-BE"),
        }
    }
}

impl Coding {
    fn substitute(self) -> Option<char> {
        (self.on_error != OnError::Skip).then_some(self.replacement)
    }
}

/// Input: strings. Outputs: the row splits, the int32 code points, and the byte of its string at which each starts.
#[derive(Clone, Copy)]
pub(crate) struct UnicodeDecode {
    pub coding: Coding,
    /// Whether the characters below the space are replaced or skipped, as malformed ones are.
    pub replaces_controls: bool,
}

impl Operator for UnicodeDecode {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.input_of(0, &[DType::String])?;
        infer_at_run_time(cx, 1)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let Self { coding, replaces_controls } = *self;
        of_tensors(cx, move |inputs| {
            let mut splits = vec![0];
            let mut points = Vec::new();
            let mut starts = Vec::new();
            for (index, text) in inputs[0].view().strings()?.iter().enumerate() {
                let mut at = 0;
                while at < text.len() {
                    let (found, len) = coding.encoding.first(&text[at..]);
                    if found.is_none() && coding.on_error == OnError::Fail {
                        bail!(InvalidValue, "string {index} is malformed at byte {at}");
                    }
                    let found = found.filter(|&character| !(replaces_controls && character < ' '));
                    if let Some(character) = found.or(coding.substitute()) {
                        try_push(&mut points, character as i32)?;
                        try_push(&mut starts, at as i64)?;
                    }
                    at += len;
                }
                try_push(&mut splits, points.len() as i64)?;
            }
            Ok(vec![vector(&splits)?, Tensor::from_slice([points.len()], &points)?, vector(&starts)?])
        })
    }
}

/// Inputs: int32 code points, and their row splits. Output: a string for each row.
pub(crate) struct UnicodeEncode(pub Coding);

impl Operator for UnicodeEncode {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.input_of(0, &[DType::I32])?.shape.fixed::<1>()?;
        infer_at_run_time(cx, 2)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let coding = self.0;
        of_tensors(cx, move |inputs| {
            let points = inputs[0].values::<i32>();
            let mut strings = StringWriter::default();
            for row in row_bounds(&inputs[1], points.len())?.windows(2) {
                for &point in &points[row[0]..row[1]] {
                    let found = char::from_u32(point as u32);
                    if found.is_none() && coding.on_error == OnError::Fail {
                        bail!(InvalidValue, "{point} is not the code point of a character");
                    }
                    if let Some(character) = found.or(coding.substitute()) {
                        coding.encoding.write(character, &mut strings)?;
                    }
                }
                strings.end_string()?;
            }
            Ok(vec![strings.to_tensor([strings.count()])?])
        })
    }
}
