//! JSON as Python writes it.

use std::borrow::Cow;

use serde_json::Value as Json;

use crate::error::{Result, err};

pub(super) const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub(crate) fn parse_json(bytes: &[u8]) -> Result<Json> {
    let text = with_finite_numbers(bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes));
    serde_json::from_slice(&text).map_err(|error| err!(InvalidModel, "the config is not valid JSON: {error}"))
}

/// Python writes `Infinity` and `NaN`, which JSON lacks. They become a number past any float32, and a string.
fn with_finite_numbers(text: &[u8]) -> Cow<'_, [u8]> {
    const RESPELLINGS: [(&[u8], &[u8]); 2] = [(b"Infinity", b"1e308"), (b"NaN", b"\"NaN\"")];
    let mut fixed = Vec::new();
    let mut copied = 0;
    let mut at = 0;
    let mut in_string = false;
    while let Some(&byte) = text.get(at) {
        let may_start_one = !in_string && byte.is_ascii_uppercase();
        match RESPELLINGS.iter().find(|(word, _)| may_start_one && text[at..].starts_with(word)) {
            Some((word, replacement)) => {
                fixed.extend_from_slice(&text[copied..at]);
                fixed.extend_from_slice(replacement);
                at += word.len();
                copied = at;
            }
            None => {
                in_string ^= byte == b'"';
                // A backslash takes the next byte with it.
                at += if byte == b'\\' { 2 } else { 1 };
            }
        }
    }
    if copied == 0 { text.into() } else { [&fixed, &text[copied..]].concat().into() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn pythons_numbers_are_read_and_strings_are_left_alone() {
        let parsed =
            parse_json(b"\xef\xbb\xbf{\"a\\\"NaN\": [-Infinity, NaN, \"Infinity\\\\\", Infinity]}\r\n").unwrap();
        assert_eq!(parsed, json!({"a\"NaN": [-1e308, "NaN", "Infinity\\", 1e308]}));
    }
}
