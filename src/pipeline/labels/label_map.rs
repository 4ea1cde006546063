//! The `.pbtxt` label maps of TensorFlow's Object Detection API: `item { id: 1 name: "cat" }`, in protobuf's text form.

use std::sync::Arc;

use super::numbered::{Form, Numbered};
use crate::error::{Error, Result, bail, err};

enum Token<'a> {
    Open,
    Close,
    Word(&'a str),
    /// What lies between quotes, with its escapes.
    Quoted(&'a str),
}

/// The text that is still to be read.
struct Tokens<'a>(&'a str);

impl<'a> Tokens<'a> {
    fn next(&mut self) -> Result<Option<Token<'a>>> {
        let is_spacing = |c: char| c.is_whitespace() || ":,;[]".contains(c);
        let mut text = self.0.trim_start_matches(is_spacing);
        while text.starts_with('#') {
            text = text.split_once('\n').unwrap_or_default().1.trim_start_matches(is_spacing);
        }
        let (token, len) = match text.chars().next() {
            None => return Ok(None),
            Some('{') => (Token::Open, 1),
            Some('}') => (Token::Close, 1),
            Some(quote @ ('"' | '\'')) => {
                let len = quoted_len(&text[1..], quote).ok_or_else(cut_short)?;
                (Token::Quoted(&text[1..][..len]), len + 2)
            }
            Some(_) => {
                let len = text.find(|c| is_spacing(c) || "{}#\"'".contains(c)).unwrap_or(text.len());
                (Token::Word(&text[..len]), len)
            }
        };
        self.0 = &text[len..];
        Ok(Some(token))
    }
}

fn quoted_len(text: &str, quote: char) -> Option<usize> {
    let mut is_escaped = false;
    text.find(|c| {
        let ends = c == quote && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        ends
    })
}

fn cut_short() -> Error {
    err!(InvalidValue, "the label map is cut short")
}

/// Whether the text starts as a label map does.
pub(super) fn starts(text: &str) -> bool {
    let mut tokens = Tokens(text);
    matches!(tokens.next(), Ok(Some(Token::Word("item")))) && matches!(tokens.next(), Ok(Some(Token::Open)))
}

pub(super) fn parse(text: &str) -> Result<Numbered> {
    let mut tokens = Tokens(text);
    let mut entries = Vec::new();
    while let Some(token) = tokens.next()? {
        match token {
            Token::Word("item") => {}
            Token::Open => entries.push(read_item(&mut tokens, entries.len() + 1)?),
            _ => bail!(InvalidValue, "the label map has something other than an item after item {}", entries.len()),
        }
    }
    Numbered::new(entries, Form::LabelMap)
}

/// Reads up to the brace that ends an item. Messages within it, such as keypoints, have ids that are no classes.
fn read_item(tokens: &mut Tokens<'_>, ordinal: usize) -> Result<(u32, Arc<str>)> {
    let mut id = None;
    let mut name = None;
    let mut display_name = None;
    let mut field = "";
    let mut depth = 1_usize;
    while depth > 0 {
        match (tokens.next()?.ok_or_else(cut_short)?, std::mem::take(&mut field)) {
            (Token::Open, _) => depth += 1,
            (Token::Close, _) => depth -= 1,
            _ if depth > 1 => {}
            (Token::Word(number), "id") => id = number.parse().ok(),
            (Token::Quoted(text), "name") => name = Some(text),
            (Token::Quoted(text), "display_name") => display_name = Some(text),
            (Token::Word(word), _) => field = word,
            (Token::Quoted(_), _) => {}
        }
    }
    let entry = id.zip(display_name.or(name).map(unescaped));
    entry.ok_or_else(|| err!(InvalidValue, "item {ordinal} of the label map lacks an 'id' or a 'name'"))
}

/// Protobuf writes each byte that is not ASCII as three octal digits.
fn unescaped(text: &str) -> Arc<str> {
    const OCTAL_DIGITS: usize = 3;
    let mut bytes = Vec::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('\\') {
        bytes.extend(before.bytes());
        let octal = after.get(..OCTAL_DIGITS).and_then(|digits| u8::from_str_radix(digits, 8).ok());
        rest = match octal {
            Some(byte) => {
                bytes.push(byte);
                &after[OCTAL_DIGITS..]
            }
            None => after.strip_prefix('\\').inspect(|_| bytes.push(b'\\')).unwrap_or(after),
        };
    }
    bytes.extend(rest.bytes());
    String::from_utf8_lossy(&bytes).into()
}
