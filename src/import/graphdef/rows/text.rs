//! Operators on strings.

use std::sync::Arc;

use regex_lite::Regex;

use super::Row;
use crate::error::{Result, err};
use crate::import::graphdef::builder::{Builder, Outputs};
use crate::ops::tensorflow::{HashBucket, NGrams, Rewrite, SplitStrings};
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("StaticRegexReplace", replace),
    ("StringLower", |n| change_case(n, <[u8]>::to_ascii_lowercase, str::to_lowercase)),
    ("StringNGrams", n_grams),
    ("StringSplit", |n| split(n, SplitStrings::AtAnyByte { skip_empty: n.def.flag_or("skip_empty", true) })),
    ("StringSplitV2", |n| {
        let most = n.def.size("maxsplit").ok().filter(|&most| most > 0).unwrap_or(usize::MAX);
        split(n, SplitStrings::AtSeparator { most })
    }),
    ("StringStrip", |n| n.same(Rewrite(Arc::new(|text| Ok(text.trim_ascii().to_vec()))))),
    ("StringToHashBucketFast", |n| n.typed(HashBucket { buckets: n.def.int("num_buckets")? }, DType::I64)),
    ("StringUpper", |n| change_case(n, <[u8]>::to_ascii_uppercase, str::to_uppercase)),
];

fn split(n: &mut Builder<'_>, op: SplitStrings) -> Outputs {
    Ok(n.emit_many(op, n.inputs, &[DType::I64, DType::String, DType::I64]))
}

fn utf8(text: &[u8]) -> Result<&str> {
    str::from_utf8(text).map_err(|error| err!(InvalidValue, "a string is not UTF-8: {error}"))
}

fn change_case(n: &mut Builder<'_>, ascii: fn(&[u8]) -> Vec<u8>, unicode: fn(&str) -> String) -> Outputs {
    let is_ascii = n.def.text("encoding").is_empty();
    n.same(Rewrite(Arc::new(move |text| Ok(if is_ascii { ascii(text) } else { unicode(utf8(text)?).into() }))))
}

fn n_grams(n: &mut Builder<'_>) -> Outputs {
    let op = NGrams {
        widths: n.def.list("ngram_widths").ints.iter().map(|&width| width.try_into().unwrap_or(0)).collect(),
        separator: n.def.text("separator").to_vec(),
        left_pad: n.def.text("left_pad").to_vec(),
        right_pad: n.def.text("right_pad").to_vec(),
        padding: n.def.int_or("pad_width", 0).try_into().ok(),
        keeps_short_rows: n.def.flag("preserve_short_sequences"),
    };
    let outputs = n.emit_many(op, n.inputs, &[DType::String, DType::I64]);
    Ok(vec![outputs[0], n.cast(outputs[1], n.dtype(n.input(1)?))])
}

fn replace(n: &mut Builder<'_>) -> Outputs {
    let pattern = pattern(utf8(n.def.text("pattern"))?);
    let regex = Regex::new(&pattern).map_err(|error| err!(Unsupported, "its pattern cannot be used: {error}"))?;
    let (rewrite, most) = (template(utf8(n.def.text("rewrite"))?), usize::from(!n.def.flag_or("replace_global", true)));
    n.same(Rewrite(Arc::new(move |text| Ok(regex.replacen(utf8(text)?, most, &rewrite).as_bytes().to_vec()))))
}

/// RE2's syntax in the `regex` crates', which differs in that classes nest and `\<` and `\>` are word boundaries.
fn pattern(re2: &str) -> String {
    let (mut pattern, mut in_class, mut rest) = (String::new(), false, re2);
    while let Some(first) = rest.chars().next() {
        let len = match first {
            '\\' => 1 + rest[1..].chars().next().map_or(0, char::len_utf8),
            '[' if in_class && rest.starts_with("[:") => rest.find(":]").map_or(1, |end| end + 2),
            '[' if !in_class => {
                ["[^]", "[]"].iter().find(|start| rest.starts_with(**start)).map_or(1, |start| start.len())
            }
            _ => first.len_utf8(),
        };
        let (token, after) = rest.split_at(len);
        match token {
            "\\<" | "\\>" => pattern.push_str(&token[1..]),
            "[" | "&" | "~" if in_class => pattern.extend(['\\', first]),
            _ => pattern.push_str(token),
        }
        (in_class, rest) = (if in_class { token != "]" } else { first == '[' }, after);
    }
    pattern
}

/// RE2 writes a group as `\1`, and the `regex` crates as `${1}`.
fn template(re2: &str) -> String {
    let (mut template, mut chars) = (String::new(), re2.chars());
    while let Some(next) = chars.next() {
        match (next, if next == '\\' { chars.next() } else { None }) {
            (_, Some(group @ '0'..='9')) => template.extend(['$', '{', group, '}']),
            ('$', _) => template.push_str("$$"),
            (plain, escaped) => template.push(escaped.unwrap_or(plain)),
        }
    }
    template
}
