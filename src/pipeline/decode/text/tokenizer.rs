//! The four tokenisers behind one face, with their special tokens.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use regex_lite::Regex;
use serde_json::Value;

use super::wordpiece::{self, Bert};
use crate::error::{Error, Result, ensure, err};
use crate::pipeline::description::{Fields, Files, Lines, missing};
use crate::text::model::WordPiece;
use crate::text::sentencepiece::SentencePiece;
use crate::text::vocabulary::Vocabulary;

type Words = HashMap<Arc<str>, u32>;

enum Splitter {
    /// The pattern matches what lies between words.
    Regex {
        pattern: Regex,
        words: Words,
        unknown: u32,
    },
    WordPiece(Bert),
    SentencePiece(Box<SentencePiece>),
    Json(Box<crate::text::Tokenizer>),
}

/// Which letters go to lower case.
#[derive(Clone, Copy, PartialEq)]
enum Lowercase {
    None,
    /// As in MediaPipe and TensorFlow Lite's Task library.
    Ascii,
    /// As in BERT's own code, where WordPiece then strips the accents too.
    All,
}

impl Lowercase {
    fn read(value: &Value) -> Option<Self> {
        match value {
            Value::Bool(true) => Some(Self::All),
            Value::Bool(false) => Some(Self::None),
            _ => (value == "ascii").then_some(Self::Ascii),
        }
    }

    fn apply(self, text: &str) -> Cow<'_, str> {
        match self {
            Self::None => text.into(),
            Self::Ascii => text.to_ascii_lowercase().into(),
            Self::All => text.to_lowercase().into(),
        }
    }
}

/// A kind of tokeniser, with its usual special tokens. An empty one is none.
#[derive(Clone, Copy)]
struct Kind {
    build: fn(Fields<'_>, &Files) -> Result<Splitter>,
    start: &'static str,
    end: &'static str,
    pad: &'static str,
}

const KINDS: &[(&str, Kind)] = &[
    ("regex", Kind { build: Splitter::regex, start: "<START>", end: "", pad: "<PAD>" }),
    ("wordpiece", Kind { build: Splitter::wordpiece, start: "[CLS]", end: "[SEP]", pad: "[PAD]" }),
    ("sentencepiece", Kind { build: Splitter::sentencepiece, start: "[CLS]", end: "[SEP]", pad: "<pad>" }),
    ("json", Kind { build: Splitter::json, start: "", end: "", pad: "<pad>" }),
];

pub(super) struct Tokenizer {
    splitter: Splitter,
    lowercase: Lowercase,
    start: Vec<u32>,
    end: Vec<u32>,
    pub pad: u32,
}

impl Tokenizer {
    pub fn new(fields: Fields<'_>, files: &Files) -> Result<Self> {
        let kind = fields.choice("tokenizer", KINDS)?;
        let splitter = (kind.build)(fields, files)?;
        let token = |key: &str, default: &str| match fields.text(key)? {
            Some("") => Ok(None),
            Some(token) => splitter.id(token).map(Some).ok_or_else(|| lacks(token)),
            None => Ok(splitter.id(default).filter(|_| !default.is_empty())),
        };
        let is_uncased = matches!(&splitter, Splitter::WordPiece(bert) if bert.is_uncased);
        let usual_case = if is_uncased { Lowercase::All } else { Lowercase::None };
        let mut start = Vec::from_iter(token("start", kind.start)?);
        let mut end = Vec::from_iter(token("end", kind.end)?);
        let mut pad = token("pad", kind.pad)?;
        // A tokenizer.json has defaults of its own.
        if let Splitter::Json(file) = &splitter {
            if fields.get("start").is_none() {
                start = file.start_tokens().to_vec();
            }
            if fields.get("end").is_none() {
                end = file.closing_tokens().to_vec();
            }
            if fields.get("pad").is_none() {
                pad = file.pad_token().or(pad).or_else(|| file.id_of("[PAD]"));
            }
        }
        Ok(Self {
            lowercase: fields.read("lowercase", "true, false or \"ascii\"", Lowercase::read)?.unwrap_or(usual_case),
            start,
            end,
            pad: pad.unwrap_or(0),
            splitter,
        })
    }

    /// At most `most` ids. A longer text loses its last words, but not the tokens that end it.
    pub fn encode(&self, text: &str, most: usize) -> Result<Vec<u32>> {
        let room = most.saturating_sub(self.end.len());
        let text = &*self.lowercase.apply(text);
        let mut ids = self.start.clone();
        match &self.splitter {
            Splitter::Regex { pattern, words, unknown } => {
                let found = pattern.split(text).filter(|word| !word.is_empty()).take(room);
                ids.extend(found.map(|word| words.get(word).unwrap_or(unknown)));
            }
            Splitter::WordPiece(bert) => bert.encode(text, self.lowercase == Lowercase::All, room, &mut ids)?,
            Splitter::SentencePiece(model) => model.encode(text, &|_| true, &mut ids)?,
            Splitter::Json(file) => ids.extend(file.encode(text)?),
        }
        ids.truncate(room);
        ids.extend(self.end.iter().take(most));
        Ok(ids)
    }
}

impl Splitter {
    fn regex(fields: Fields<'_>, files: &Files) -> Result<Self> {
        let pattern = Regex::new(fields.text("pattern")?.ok_or_else(|| missing("pattern"))?);
        let pattern = pattern
            .map_err(|error| err!(InvalidArgument, "'pattern' is no regular expression that Serin reads: {error}"))?;
        let Lines { source, lines, .. } = vocabulary(fields, files)?;
        // Each line holds a word and its id; in a list of words alone, the id is the line's number.
        let entry = |(number, line): (u32, &Arc<str>)| match line.rsplit_once([' ', '\t']) {
            Some((word, id)) => {
                let bad = |_| {
                    err!(InvalidValue, "line {} of {source} ends in '{}', not in an id", number + 1, id.escape_debug())
                };
                Ok((word.trim_ascii_end().into(), id.parse().map_err(bad)?))
            }
            None => Ok((line.clone(), number)),
        };
        let words: Words = (0..).zip(&lines).map(entry).collect::<Result<_>>()?;
        let unknown = unknown(fields, "<UNKNOWN>", &|word| words.get(word).copied())?;
        Ok(Self::Regex { pattern, unknown, words })
    }

    fn wordpiece(fields: Fields<'_>, files: &Files) -> Result<Self> {
        let lines = vocabulary(fields, files)?.lines;
        let mut pieces = Vocabulary::default();
        for (id, piece) in (0..).zip(&lines) {
            pieces.insert(piece, id)?;
        }
        let model = WordPiece::new(unknown(fields, "[UNK]", &|piece| pieces.id(piece))?);
        Ok(Self::WordPiece(Bert { pieces, model, is_uncased: wordpiece::is_uncased(&lines) }))
    }

    fn sentencepiece(fields: Fields<'_>, files: &Files) -> Result<Self> {
        ensure!(fields.get("unknown").is_none(), InvalidArgument, "a SentencePiece model names its own 'unknown'");
        parse_vocabulary(fields, files, SentencePiece::parse).map(Self::SentencePiece)
    }

    fn json(fields: Fields<'_>, files: &Files) -> Result<Self> {
        ensure!(fields.get("unknown").is_none(), InvalidArgument, "a tokenizer.json names its own 'unknown'");
        parse_vocabulary(fields, files, crate::text::Tokenizer::from_json).map(Self::Json)
    }

    fn id(&self, token: &str) -> Option<u32> {
        match self {
            Self::Regex { words, .. } => words.get(token).copied(),
            Self::WordPiece(bert) => bert.pieces.id(token),
            Self::SentencePiece(model) => model.pieces.id(token),
            Self::Json(file) => file.id_of(token),
        }
    }
}

fn parse_vocabulary<T>(fields: Fields<'_>, files: &Files, parse: fn(&[u8]) -> Result<T>) -> Result<Box<T>> {
    let name = fields.text("vocabulary")?.ok_or_else(|| missing("vocabulary"))?;
    let parsed = parse(&files.read(name)?).map(Box::new);
    parsed.map_err(|error| error.within(&format_args!("the file '{}'", name.escape_debug())))
}

fn vocabulary(fields: Fields<'_>, files: &Files) -> Result<Lines> {
    files.lines(fields, "vocabulary")?.ok_or_else(|| missing("vocabulary"))
}

fn unknown(fields: Fields<'_>, default: &str, id_of: &dyn Fn(&str) -> Option<u32>) -> Result<u32> {
    let token = fields.text("unknown")?.unwrap_or(default);
    id_of(token).ok_or_else(|| lacks(token))
}

fn lacks(token: &str) -> Error {
    err!(InvalidValue, "the vocabulary lacks the token '{}'", token.escape_debug())
}
