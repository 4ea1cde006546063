//! Token ids to text, as they arrive.

use super::{Tokenizer, byte_level};

/// One change to a token's piece.
pub(super) enum Step {
    Replace {
        from: String,
        to: String,
    },
    /// Takes up to so many of a character from the ends of each piece.
    StripPiece {
        character: char,
        start: usize,
        end: usize,
    },
    /// Takes up to so many of a character from the start of the text.
    StripText {
        character: char,
        count: usize,
    },
    /// Drops the space that SentencePiece put before the text, or each piece's first space until there is text.
    DropAddedSpace {
        repeats: bool,
    },
    Metaspace {
        replacement: char,
        was_prefixed: bool,
    },
    /// A piece with the prefix continues a word, and any other starts one.
    WordPiece {
        prefix: String,
        cleans_up: bool,
    },
    /// A piece with this suffix ends a word.
    WordEnd(String),
    /// What happens if the file names no decoder.
    SpaceBetween,
    /// A piece such as `<0x0A>` is a byte.
    ByteFallback,
    ByteLevel,
}

/// The spaces that WordPiece's decoder takes back out.
const CLEAN_UPS: [(&str, &str); 11] = [
    (" .", "."),
    (" ?", "?"),
    (" !", "!"),
    (" ,", ","),
    (" ' ", "'"),
    (" n't", "n't"),
    (" 'm", "'m"),
    (" do not", " don't"),
    (" 's", "'s"),
    (" 've", "'ve"),
    (" 're", "'re"),
];

/// Streams whole characters. Special tokens and unknown ids give no text.
pub(crate) struct Decoder {
    has_token: bool,
    has_text: bool,
    /// How many characters [`Step::StripText`] took.
    stripped: usize,
    /// The last piece ended a word, so a space is due if another follows.
    owes_space: bool,
    /// The start of a character whose other bytes are still to come.
    pending: Vec<u8>,
    /// Each byte of a broken character becomes U+FFFD, not all of them together.
    replaces_each_byte: bool,
}

impl Decoder {
    /// If the tokens continue a text, a space at their start is part of it.
    pub fn new(continues_text: bool) -> Self {
        Self {
            has_token: continues_text,
            has_text: continues_text,
            stripped: 0,
            owes_space: false,
            pending: Vec::new(),
            replaces_each_byte: false,
        }
    }

    pub fn push(&mut self, tokenizer: &Tokenizer, id: u32, out: &mut String) {
        let Some(piece) = tokenizer.piece(id).filter(|_| !tokenizer.is_special(id)) else { return };
        if std::mem::take(&mut self.owes_space) {
            out.push(' ');
        }
        let mut piece = tokenizer.respelt.get(&id).map_or(piece, |respelt| respelt).to_owned();
        for step in &tokenizer.decoder {
            piece = self.apply(step, piece);
        }
        self.has_token = true;
        self.has_text |= !piece.is_empty();
        out.push_str(&piece);
    }

    /// Ends the text. A character that is not complete becomes U+FFFD.
    pub fn finish(&mut self, out: &mut String) {
        self.replace_broken(self.pending.len(), out);
        self.pending.clear();
    }

    fn apply(&mut self, step: &Step, piece: String) -> String {
        match *step {
            Step::Replace { ref from, ref to } => piece.replace(from, to),
            Step::StripPiece { character, start, end } => {
                let rest = strip_start(&piece, character, start);
                let trailing = rest.chars().rev().take(end).take_while(|&c| c == character).count();
                rest[..rest.len() - trailing * character.len_utf8()].to_owned()
            }
            Step::StripText { character, count } if !self.has_text => {
                let rest = strip_start(&piece, character, count.saturating_sub(self.stripped));
                self.stripped += (piece.len() - rest.len()) / character.len_utf8();
                rest.to_owned()
            }
            Step::DropAddedSpace { repeats } if !self.has_token || repeats && !self.has_text => {
                strip_start(&piece, ' ', 1).to_owned()
            }
            Step::Metaspace { replacement, was_prefixed } => {
                piece.replace(replacement, if was_prefixed && !self.has_token { "" } else { " " })
            }
            Step::WordPiece { ref prefix, cleans_up } => {
                let joined = match piece.strip_prefix(prefix) {
                    _ if !self.has_token => piece,
                    Some(rest) => rest.to_owned(),
                    None => format!(" {piece}"),
                };
                let clean_ups = if cleans_up { &CLEAN_UPS[..] } else { &[] };
                clean_ups.iter().fold(joined, |text, (from, to)| text.replace(from, to))
            }
            Step::WordEnd(ref suffix) => {
                let word = piece.strip_suffix(suffix);
                self.owes_space = word.is_some();
                word.unwrap_or(&piece).replace(suffix, " ")
            }
            Step::SpaceBetween if self.has_token => format!(" {piece}"),
            Step::ByteFallback => {
                self.replaces_each_byte = true;
                match fallback_byte(&piece) {
                    Some(byte) => self.whole_characters(&[byte]),
                    None => self.whole_characters(piece.as_bytes()),
                }
            }
            Step::ByteLevel => self.whole_characters(&byte_level::bytes_of(&piece).unwrap_or_else(|| piece.into())),
            Step::StripText { .. } | Step::DropAddedSpace { .. } | Step::SpaceBetween => piece,
        }
    }

    /// Takes more bytes, and gives the characters that they complete.
    fn whole_characters(&mut self, more: &[u8]) -> String {
        let mut bytes = std::mem::take(&mut self.pending);
        bytes.extend(more);
        let mut text = String::new();
        let mut chunks = bytes.utf8_chunks().peekable();
        while let Some(chunk) = chunks.next() {
            text.push_str(chunk.valid());
            let is_unfinished = str::from_utf8(chunk.invalid()).is_err_and(|error| error.error_len().is_none());
            if is_unfinished && chunks.peek().is_none() {
                self.pending.extend(chunk.invalid());
            } else {
                self.replace_broken(chunk.invalid().len(), &mut text);
            }
        }
        text
    }

    fn replace_broken(&self, byte_count: usize, out: &mut String) {
        let count = if self.replaces_each_byte { byte_count } else { byte_count.min(1) };
        out.extend(std::iter::repeat_n(char::REPLACEMENT_CHARACTER, count));
    }
}

fn strip_start(text: &str, character: char, most: usize) -> &str {
    let leading = text.chars().take(most).take_while(|&c| c == character).count();
    &text[leading * character.len_utf8()..]
}

fn fallback_byte(piece: &str) -> Option<u8> {
    let digits = piece.strip_prefix("<0x")?.strip_suffix('>').filter(|digits| digits.len() == 2)?;
    u8::from_str_radix(digits, 16).ok()
}
