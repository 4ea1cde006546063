//! The changes that a text goes through before it is split.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};
use unicode_segmentation::UnicodeSegmentation;

use super::byte_level;
use super::pattern::Pattern;
use crate::error::{Result, ensure, err};
use crate::kernels::sentencepiece::{CharMap, DoubleArray};

pub(super) enum Normalizer {
    Nfc,
    Nfd,
    Nfkc,
    Nfkd,
    Lowercase,
    StripAccents,
    Strip { start: bool, end: bool },
    Prepend(String),
    Replace { pattern: Pattern, replacement: String },
    Bert(BertNormalizer),
    Precompiled(Rules),
    ByteLevel,
}

/// The most bytes that a text may grow to, over all the steps that rewrite it.
#[derive(Clone, Copy)]
pub(super) struct Room(usize);

impl Room {
    pub fn for_text(text: &str) -> Self {
        // NFKC makes one Arabic ligature 11 times as long, and the byte-level alphabet doubles that.
        const MOST_GROWTH: usize = 32;
        const SPARE_BYTES: usize = 1024;
        Self(text.len().saturating_mul(MOST_GROWTH).saturating_add(SPARE_BYTES))
    }

    pub fn check(self, len: usize) -> Result<()> {
        ensure!(len <= self.0, LimitExceeded, "the tokeniser's rules make the text grow past {} bytes", self.0);
        Ok(())
    }
}

pub(super) fn normalize(steps: &[Normalizer], text: &str) -> Result<String> {
    let room = Room::for_text(text);
    let mut text = text.to_owned();
    for step in steps {
        text = step.apply(&text, room)?;
        room.check(text.len())?;
    }
    Ok(text)
}

impl Normalizer {
    fn apply(&self, text: &str, room: Room) -> Result<String> {
        Ok(match self {
            Self::Nfc => text.nfc().collect(),
            Self::Nfd => text.nfd().collect(),
            Self::Nfkc => text.nfkc().collect(),
            Self::Nfkd => text.nfkd().collect(),
            Self::Lowercase => lowercase(text),
            Self::StripAccents => text.chars().filter(|&character| !is_combining_mark(character)).collect(),
            Self::Strip { start, end } => {
                let text = if *start { text.trim_start() } else { text };
                if *end { text.trim_end() } else { text }.to_owned()
            }
            Self::Prepend(_) if text.is_empty() => String::new(),
            Self::Prepend(prefix) => [prefix, text].concat(),
            Self::Replace { pattern, replacement } => replace(text, pattern, replacement, room)?,
            Self::Bert(normalizer) => normalizer.apply(text),
            Self::Precompiled(rules) => rules.apply_to_graphemes(text, room)?,
            Self::ByteLevel => byte_level::spell(text),
        })
    }
}

/// Unlike `str::to_lowercase`, this has no rule for a sigma at the end of a word.
fn lowercase(text: &str) -> String {
    text.chars().flat_map(char::to_lowercase).collect()
}

fn replace(text: &str, pattern: &Pattern, replacement: &str, room: Room) -> Result<String> {
    let mut result = String::new();
    let mut copied = 0;
    pattern.each_match(text, &mut |found| {
        result.push_str(&text[copied..found.start]);
        result.push_str(replacement);
        copied = found.end;
        room.check(result.len())
    })?;
    Ok(result + &text[copied..])
}

#[derive(Clone, Copy)]
pub(crate) struct BertNormalizer {
    /// Drops invisible characters, and makes every space a plain one.
    pub cleans: bool,
    /// Makes each Chinese character a word.
    pub separates_ideographs: bool,
    pub strips_accents: bool,
    pub lowercases: bool,
}

impl BertNormalizer {
    pub fn apply(self, text: &str) -> String {
        let mut result = String::with_capacity(text.len());
        for character in text.chars().filter(|&character| !(self.cleans && is_invisible(character))) {
            if self.cleans && character.is_whitespace() {
                result.push(' ');
            } else if self.separates_ideographs && is_ideograph(character) {
                result.extend([' ', character, ' ']);
            } else {
                result.push(character);
            }
        }
        if self.strips_accents && !result.is_ascii() {
            result = result.nfd().filter(|c| c.general_category() != GeneralCategory::NonspacingMark).collect();
        }
        if self.lowercases { lowercase(&result) } else { result }
    }
}

fn is_invisible(character: char) -> bool {
    use GeneralCategory::{Control, Format, PrivateUse};
    match character {
        '\t' | '\n' | '\r' | ' '..='~' => false,
        char::REPLACEMENT_CHARACTER => true,
        _ => matches!(character.general_category(), Control | Format | PrivateUse),
    }
}

fn is_ideograph(character: char) -> bool {
    matches!(
        character as u32,
        0x3400..=0x4dbf | 0x4e00..=0x9fff | 0xf900..=0xfaff | 0x20000..=0x2a6df | 0x2a700..=0x2ceaf | 0x2f800..=0x2fa1f
    )
}

/// SentencePiece's compiled rules.
#[derive(Default)]
pub(super) struct Rules {
    trie: Vec<u32>,
    replacements: Vec<u8>,
}

impl Rules {
    /// `bytes` hold the size of a trie, the trie, and the replacements.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let Some((&size, rest)) = bytes.split_first_chunk() else { return Ok(Self::default()) };
        let parts = rest.split_at_checked(u32::from_le_bytes(size) as usize);
        let (trie, replacements) = parts.ok_or_else(|| err!(InvalidValue, "its rules are cut short"))?;
        let trie = trie.as_chunks().0.iter().map(|&unit| u32::from_le_bytes(unit)).collect();
        Ok(Self { trie, replacements: replacements.to_vec() })
    }

    pub fn char_map(&self) -> CharMap<'_> {
        CharMap { trie: DoubleArray(&self.trie), replacements: &self.replacements }
    }

    /// The `tokenizers` package does not take the longest rule, as SentencePiece does. It replaces the whole of a short
    /// grapheme by the shortest rule that starts it, and otherwise takes each character alone.
    fn apply_to_graphemes(&self, text: &str, room: Room) -> Result<String> {
        const LONGEST_WHOLE_GRAPHEME: usize = 5;
        let mut result = Vec::with_capacity(text.len());
        for grapheme in text.graphemes(true) {
            let whole = if grapheme.len() <= LONGEST_WHOLE_GRAPHEME { self.shortest_rule(grapheme) } else { None };
            match whole {
                Some(replacement) => result.extend(replacement),
                None => {
                    for character in grapheme.split_inclusive(|_| true) {
                        result.extend(self.shortest_rule(character).unwrap_or(character.as_bytes()));
                        room.check(result.len())?;
                    }
                }
            }
            room.check(result.len())?;
        }
        String::from_utf8(result).map_err(|_| err!(InvalidValue, "the tokeniser's rules give text that is not UTF-8"))
    }

    fn shortest_rule(&self, text: &str) -> Option<&[u8]> {
        let rule = (1..=text.len()).find_map(|len| self.char_map().longest_match(&text.as_bytes()[..len]));
        rule.map(|(_, replacement)| replacement)
    }
}
