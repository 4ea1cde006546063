//! The three tokenisers behind one face, with their special tokens.

use std::collections::HashMap;
use std::sync::Arc;

use regex_lite::Regex;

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

pub(super) struct Tokenizer {
    splitter: Splitter,
    lowercase: bool,
    start: Option<u32>,
    end: Option<u32>,
    pub pad: u32,
}

impl Tokenizer {
    pub fn new(fields: Fields<'_>, files: &Files) -> Result<Self> {
        type Build = fn(Fields<'_>, &Files) -> Result<Splitter>;
        const BERT: [&str; 3] = ["[CLS]", "[SEP]", "[PAD]"];
        let kinds: [(&str, (Build, [&str; 3])); 3] = [
            ("regex", (Splitter::regex, ["<START>", "", "<PAD>"])),
            ("wordpiece", (Splitter::wordpiece, BERT)),
            ("sentencepiece", (Splitter::sentencepiece, ["[CLS]", "[SEP]", "<pad>"])),
        ];
        let (build, [start, end, pad]) = fields.choice("tokenizer", &kinds)?;
        let splitter = build(fields, files)?;
        let token = |key: &str, default: &str| match fields.text(key)? {
            Some("") => Ok(None),
            Some(token) => splitter.id(token).map(Some).ok_or_else(|| lacks(token)),
            None => Ok(splitter.id(default).filter(|_| !default.is_empty())),
        };
        let (start, end, pad) = (token("start", start)?, token("end", end)?, token("pad", pad)?.unwrap_or(0));
        let is_uncased = matches!(&splitter, Splitter::WordPiece { pieces, .. } if wordpiece::is_uncased(pieces));
        Ok(Self { lowercase: fields.flag("lowercase")?.unwrap_or(is_uncased), splitter, start, end, pad })
    }

    /// At most `most` ids. A longer text loses its last words, but not the token that ends it.
    pub fn encode(&self, text: &str, most: usize) -> Vec<u32> {
        let room = most.saturating_sub(usize::from(self.end.is_some()));
        let lowered = self.lowercase.then(|| text.to_lowercase());
        let text = lowered.as_deref().unwrap_or(text);
        let mut ids = Vec::from_iter(self.start);
        match &self.splitter {
            Splitter::Regex { pattern, words, unknown } => {
                let found = pattern.split(text).filter(|word| !word.is_empty()).take(room);
                ids.extend(found.map(|word| words.get(word).unwrap_or(unknown)));
            }
            Splitter::WordPiece { pieces, unknown } => {
                wordpiece::encode(text, self.lowercase, pieces, *unknown, room, &mut ids)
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
