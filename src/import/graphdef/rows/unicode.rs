//! Strings as code points.

use super::Row;
use crate::error::{Result, bail, err};
use crate::graph::ValueId;
use crate::import::builder::{AddNodes, Unranked};
use crate::import::graphdef::node::{Imported, NodeReader};
use crate::ops::movement::Reshape;
use crate::ops::tensorflow::{ByteOrder, Coding, OnError, TextEncoding, UnicodeDecode, UnicodeEncode};
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("UnicodeDecode", |node| Ok(to_points(node)?[..2].to_vec())),
    ("UnicodeDecodeWithOffsets", to_points),
    ("UnicodeEncode", |node| node.direct_as(UnicodeEncode(coding(node, "output_encoding")?), DType::String)),
    ("UnicodeTranscode", |node| {
        let [splits, points, _] = decode(node)?;
        let strings = node.emit(UnicodeEncode(coding(node, "output_encoding")?), &[points, splits], DType::String);
        let shape = node.shape(node.input(0)?);
        Ok(vec![node.apply(Reshape, &[strings, shape])])
    }),
];

fn to_points(node: &mut NodeReader<'_>) -> Imported {
    let [splits, points, starts] = decode(node)?;
    Ok(vec![node.cast(splits, node.def.dtype_or("Tsplits", DType::I64)), points, starts])
}

fn decode(node: &mut NodeReader<'_>) -> Result<[ValueId; 3]> {
    let replaces_controls = node.def.flag("replace_control_characters");
    let op = UnicodeDecode { coding: coding(node, "input_encoding")?, replaces_controls };
    Ok(node.emit_each(op, node.inputs, [DType::I64, DType::I32, DType::I64]))
}

fn coding(node: &NodeReader<'_>, attribute: &str) -> Result<Coding> {
    let name = node.def.text(attribute);
    let plain: Vec<u8> = name.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase).collect();
    let encoding = match &plain[..] {
        b"utf8" => TextEncoding::Utf8,
        b"utf16be" => TextEncoding::Utf16(ByteOrder::Big),
        b"utf16le" => TextEncoding::Utf16(ByteOrder::Little),
        b"utf32be" => TextEncoding::Utf32(ByteOrder::Big),
        b"utf32le" => TextEncoding::Utf32(ByteOrder::Little),
        b"iso88591" | b"latin1" => TextEncoding::Latin1,
        b"usascii" | b"ascii" => TextEncoding::Ascii,
        _ => bail!(Unsupported, "the encoding '{}' is not supported", name.escape_ascii()),
    };
    let on_error = match node.def.text("errors") {
        b"strict" => OnError::Fail,
        b"ignore" => OnError::Skip,
        _ => OnError::Replace,
    };
    let point = node.def.int_or("replacement_char", char::REPLACEMENT_CHARACTER as i64);
    let replacement = u32::try_from(point).ok().and_then(char::from_u32);
    let replacement = replacement.ok_or_else(|| err!(Unsupported, "its replacement, {point}, is not a character"))?;
    Ok(Coding { encoding, on_error, replacement })
}
