//! The three tokenisers behind one face, with their special tokens.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use regex_lite::Regex;
use serde_json::Value;

use super::sentencepiece::SentencePiece;
use super::wordpiece;
use crate::error::{Error, Result, ensure, err};
use crate::pipeline::description::{Fields, Files, Lines, missing};

pub(super) type Vocabulary = HashMap<Arc<str>, u32>;

enum Splitter {
    /// The pattern matches what lies between words.
    Regex {
        pattern: Regex,
        words: Vocabulary,
        unknown: u32,
    },
    WordPiece {
        pieces: Vocabulary,
        unknown: u32,
    },
    SentencePiece(SentencePiece),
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
];

pub(super) struct Tokenizer {
    splitter: Splitter,
    lowercase: Lowercase,
    start: Option<u32>,
    end: Option<u32>,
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
        let is_uncased = matches!(&splitter, Splitter::WordPiece { pieces, .. } if wordpiece::is_uncased(pieces));
        let usual_case = if is_uncased { Lowercase::All } else { Lowercase::None };
        Ok(Self {
            lowercase: fields.read("lowercase", "true, false or \"ascii\"", Lowercase::read)?.unwrap_or(usual_case),
            start: token("start", kind.start)?,
            end: token("end", kind.end)?,
            pad: token("pad", kind.pad)?.unwrap_or(0),
            splitter,
        })
    }

    /// At most `most` ids. A longer text loses its last words, but not the token that ends it.
    pub fn encode(&self, text: &str, most: usize) -> Vec<u32> {
        let room = most.saturating_sub(usize::from(self.end.is_some()));
        let text = &*self.lowercase.apply(text);
        let mut ids = Vec::from_iter(self.start);
        match &self.splitter {
            Splitter::Regex { pattern, words, unknown } => {
                let found = pattern.split(text).filter(|word| !word.is_empty()).take(room);
                ids.extend(found.map(|word| words.get(word).unwrap_or(unknown)));
            }
            Splitter::WordPiece { pieces, unknown } => {
                let strip_accents = self.lowercase == Lowercase::All;
                wordpiece::encode(text, strip_accents, pieces, *unknown, room, &mut ids)
            }
            Splitter::SentencePiece(model) => model.encode(text, &mut ids),
        }
        ids.truncate(room);
        ids.extend(self.end);
        ids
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
        let words: Vocabulary = (0..).zip(&lines).map(entry).collect::<Result<_>>()?;
        Ok(Self::Regex { pattern, unknown: unknown(fields, &words, "<UNKNOWN>")?, words })
    }

    fn wordpiece(fields: Fields<'_>, files: &Files) -> Result<Self> {
        let pieces: Vocabulary = vocabulary(fields, files)?.lines.into_iter().zip(0..).collect();
        Ok(Self::WordPiece { unknown: unknown(fields, &pieces, "[UNK]")?, pieces })
    }

    fn sentencepiece(fields: Fields<'_>, files: &Files) -> Result<Self> {
        ensure!(fields.get("unknown").is_none(), InvalidArgument, "a SentencePiece model names its own 'unknown'");
        let name = fields.text("vocabulary")?.ok_or_else(|| missing("vocabulary"))?;
        let model = SentencePiece::parse(&files.read(name)?);
        Ok(Self::SentencePiece(
            model.map_err(|error| error.within(&format_args!("the file '{}'", name.escape_debug())))?,
        ))
    }

    fn id(&self, token: &str) -> Option<u32> {
        match self {
            Self::Regex { words: vocabulary, .. } | Self::WordPiece { pieces: vocabulary, .. } => {
                vocabulary.get(token).copied()
            }
            Self::SentencePiece(model) => model.id(token),
        }
    }
}

fn vocabulary(fields: Fields<'_>, files: &Files) -> Result<Lines> {
    files.lines(fields, "vocabulary")?.ok_or_else(|| missing("vocabulary"))
}

fn unknown(fields: Fields<'_>, vocabulary: &Vocabulary, default: &str) -> Result<u32> {
    let token = fields.text("unknown")?.unwrap_or(default);
    vocabulary.get(token).copied().ok_or_else(|| lacks(token))
}

fn lacks(token: &str) -> Error {
    err!(InvalidValue, "the vocabulary lacks the token '{}'", token.escape_debug())
}
