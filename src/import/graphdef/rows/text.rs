//! Operators on strings, and the decoders that read text from scores.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD_INDIFFERENT;
use regex_lite::Regex;

use super::movement::broadcast_together;
use super::{Row, output_count};
use crate::error::{Result, ensure, err};
use crate::import::builder::{AddNodes, Unranked};
use crate::import::graphdef::node::{Imported, NodeReader};
use crate::ops::tensorflow::{
    CtcDecoder, CtcMethod, HashBucket, JoinAlong, JoinEach, NGrams, Rewrite, SplitStrings, StringLength, Substring,
    TextUnit,
};
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("CTCBeamSearchDecoder", |node| {
        let method = CtcMethod::Beam { width: node.def.size("beam_width")?, paths: output_count(node, "top_paths")? };
        decode_ctc(node, CtcDecoder { method, merges_repeats: node.def.flag_or("merge_repeated", true) })
    }),
    ("CTCGreedyDecoder", |node| {
        let method = CtcMethod::Greedy { blank: node.def.int_or("blank_index", -1) };
        decode_ctc(node, CtcDecoder { method, merges_repeats: node.def.flag("merge_repeated") })
    }),
    ("DecodeBase64", |node| {
        node.direct(Rewrite(Arc::new(|text, to| {
            let bytes = URL_SAFE_NO_PAD_INDIFFERENT.decode(text);
            to.write(&bytes.map_err(|error| err!(InvalidValue, "a string is not web-safe base64: {error}"))?)
        })))
    }),
    ("ReduceJoin", |node| {
        node.direct(JoinAlong { separator: node.def.text("separator").to_vec(), keep_dims: node.def.flag("keep_dims") })
    }),
    ("StaticRegexReplace", replace),
    ("StringJoin", |node| node.direct(JoinEach { separator: node.def.text("separator").to_vec() })),
    ("StringLength", |node| node.direct_as(StringLength(unit(node)), DType::I32)),
    ("StringLower", |node| change_case(node, <[u8]>::to_ascii_lowercase, str::to_lowercase)),
    ("StringNGrams", n_grams),
    ("StringSplit", |node| split(node, SplitStrings::AtAnyByte { skip_empty: node.def.flag_or("skip_empty", true) })),
    ("StringSplitV2", |node| {
        let most = node.def.size("maxsplit").ok().filter(|&most| most > 0).unwrap_or(usize::MAX);
        split(node, SplitStrings::AtSeparator { most })
    }),
    ("StringStrip", |node| node.direct(Rewrite(Arc::new(|text, to| to.write(text.trim_ascii()))))),
    ("StringToHashBucketFast", |node| node.direct_as(HashBucket { buckets: node.def.int("num_buckets")? }, DType::I64)),
    ("StringUpper", |node| change_case(node, <[u8]>::to_ascii_uppercase, str::to_uppercase)),
    ("Substr", |node| {
        let inputs = broadcast_together(node, node.first::<3>()?);
        Ok(vec![node.apply(Substring(unit(node)), &inputs)])
    }),
];

fn decode_ctc(node: &mut NodeReader<'_>, op: CtcDecoder) -> Imported {
    let mut dtypes = vec![DType::I64; 3 * op.paths()];
    dtypes.push(DType::F32);
    Ok(node.emit_many(op, node.inputs, &dtypes))
}

fn unit(node: &NodeReader<'_>) -> TextUnit {
    if node.def.text("unit") == b"UTF8_CHAR" { TextUnit::Utf8Character } else { TextUnit::Byte }
}

fn split(node: &mut NodeReader<'_>, op: SplitStrings) -> Imported {
    Ok(node.emit_many(op, node.inputs, &[DType::I64, DType::String, DType::I64]))
}

fn utf8(text: &[u8]) -> Result<&str> {
    str::from_utf8(text).map_err(|error| err!(InvalidValue, "a string is not UTF-8: {error}"))
}

fn change_case(node: &mut NodeReader<'_>, ascii: fn(&[u8]) -> Vec<u8>, unicode: fn(&str) -> String) -> Imported {
    let is_ascii = node.def.text("encoding").is_empty();
    node.direct(Rewrite(Arc::new(move |text, to| {
        to.write(&if is_ascii { ascii(text) } else { unicode(utf8(text)?).into() })
    })))
}

fn n_grams(node: &mut NodeReader<'_>) -> Imported {
    let op = NGrams {
        widths: node.def.list("ngram_widths").ints.iter().map(|&width| width.try_into().unwrap_or(0)).collect(),
        separator: node.def.text("separator").to_vec(),
        left_pad: node.def.text("left_pad").to_vec(),
        right_pad: node.def.text("right_pad").to_vec(),
        padding: node.def.int_or("pad_width", 0).try_into().ok(),
        keeps_short_rows: node.def.flag("preserve_short_sequences"),
    };
    let [_words, word_splits] = node.first()?;
    let [grams, splits] = node.emit_each(op, node.inputs, [DType::String, DType::I64]);
    Ok(vec![grams, node.cast(splits, node.dtype(word_splits))])
}

fn replace(node: &mut NodeReader<'_>) -> Imported {
    let pattern = pattern(utf8(node.def.text("pattern"))?)?;
    let regex = Regex::new(&pattern).map_err(|error| err!(Unsupported, "its pattern cannot be used: {error}"))?;
    let rewrite = template(utf8(node.def.text("rewrite"))?);
    let most = if node.def.flag_or("replace_global", true) { usize::MAX } else { 1 };
    node.direct(Rewrite(Arc::new(move |text, to| {
        let mut done = 0;
        for groups in regex.captures_iter(utf8(text)?).take(most) {
            let range = |group: usize| groups.get(group).map_or(0..0, |found| found.range());
            to.write(&text[done..range(0).start])?;
            rewrite.iter().try_for_each(|piece| match *piece {
                Piece::Char(char) => to.write(char.encode_utf8(&mut [0; 4]).as_bytes()),
                Piece::Group(group) => to.write(&text[range(group)]),
            })?;
            done = range(0).end;
        }
        to.write(&text[done..])
    })))
}

/// What `\s` matches in RE2, which leaves out the vertical tab.
const RE2_SPACES: &str = r"\t\n\f\r ";

/// RE2's syntax in the `regex` crates', which differs in that classes nest and `\<` and `\>` are word boundaries.
fn pattern(re2: &str) -> Result<String> {
    let mut pattern = String::new();
    let mut in_class = false;
    let mut ignores_case = false;
    let mut goes_past_ascii = !re2.is_ascii();
    let mut rest = re2;
    while let Some(first) = rest.chars().next() {
        let (token, after) = rest.split_at(token_len(rest, first, in_class));
        match token {
            r"\<" | r"\>" => pattern.push_str(&token[1..]),
            r"\s" if in_class => pattern.push_str(RE2_SPACES),
            r"\s" => pattern.extend(["[", RE2_SPACES, "]"]),
            r"\S" if !in_class => pattern.extend(["[^", RE2_SPACES, "]"]),
            "[" | "&" | "~" if in_class => pattern.extend(['\\', first]),
            _ => pattern.push_str(token),
        }
        ignores_case |= token == "(" && !in_class && turns_on_ignoring_case(after);
        goes_past_ascii |= token == r"\x" && !after.starts_with(|digit| ('0'..='7').contains(&digit));
        in_class = if in_class { token != "]" } else { first == '[' };
        rest = after;
    }
    ensure!(!(ignores_case && goes_past_ascii), Unsupported, "its pattern may ignore the case of ASCII letters only");
    Ok(pattern)
}

/// The length of the escape, the named class, the opening of a class or the character that `rest` starts with.
fn token_len(rest: &str, first: char, in_class: bool) -> usize {
    match first {
        '\\' => 1 + rest[1..].chars().next().map_or(0, char::len_utf8),
        '[' if in_class && rest.starts_with("[:") => rest.find(":]").map_or(1, |end| end + ":]".len()),
        '[' if !in_class => ["[^]", "[]"].into_iter().find(|start| rest.starts_with(start)).map_or(1, str::len),
        _ => first.len_utf8(),
    }
}

/// Whether a group starts with flags that include `i`, as `(?i)` and `(?si:` do.
fn turns_on_ignoring_case(group: &str) -> bool {
    group
        .strip_prefix('?')
        .is_some_and(|flags| flags.chars().take_while(char::is_ascii_alphabetic).any(|flag| flag == 'i'))
}

/// A part of a replacement.
enum Piece {
    Char(char),
    Group(usize),
}

/// Reads a replacement in RE2's syntax, where `\1` is a group.
fn template(re2: &str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let mut chars = re2.chars();
    while let Some(next) = chars.next() {
        pieces.push(match if next == '\\' { chars.next() } else { None } {
            Some(digit @ '0'..='9') => Piece::Group(digit as usize - '0' as usize),
            escaped => Piece::Char(escaped.unwrap_or(next)),
        });
    }
    pieces
}
