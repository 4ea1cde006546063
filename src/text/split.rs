//! Splitting text into the words that a model takes one at a time. `tokenizer.json` calls this pre-tokenising.

use std::ops::Range;

use unicode_properties::{GeneralCategoryGroup, UnicodeGeneralCategory};

use super::byte_level;
use super::normalize::Room;
use super::pattern::Pattern;
use crate::error::Result;

/// What marks the places to split at.
pub(crate) enum Delimiter {
    Matches(Pattern),
    /// The text between a pattern's matches.
    Gaps(Pattern),
    Character(char),
    Each(fn(char) -> bool),
}

/// What becomes of a delimiter.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Behavior {
    Removed,
    Isolated,
    MergedWithPrevious,
    MergedWithNext,
    /// Delimiters that touch make one word.
    Contiguous,
}

pub(crate) enum Splitter {
    Split(Delimiter, Behavior),
    /// Puts a character before each word that does not start with it, or only before the text's first word.
    Prefix {
        character: char,
        only_first: bool,
    },
    ReplaceSpaces(char),
    ByteLevel,
}

/// BERT's words: spaces part them, and each punctuation mark is one.
pub(crate) const BERT: [Splitter; 2] = [
    Splitter::Split(Delimiter::Each(char::is_whitespace), Behavior::Removed),
    Splitter::Split(Delimiter::Each(is_punctuation), Behavior::Isolated),
];

pub(super) fn is_punctuation(character: char) -> bool {
    if character.is_ascii() {
        return character.is_ascii_punctuation();
    }
    character.general_category_group() == GeneralCategoryGroup::Punctuation
}

type Emit<'a> = dyn FnMut(&str) -> Result<()> + 'a;

/// Calls `emit` with each word. `is_first` says that nothing came before `text`.
pub(crate) fn split(steps: &[Splitter], text: &str, is_first: bool, emit: &mut Emit<'_>) -> Result<()> {
    let room = Room::for_text(text);
    let mut total = 0;
    let mut counted = |word: &str| {
        total += word.len();
        room.check(total)?;
        emit(word)
    };
    descend(steps, text, is_first, room, &mut counted)
}

fn descend(steps: &[Splitter], text: &str, is_first: bool, room: Room, emit: &mut Emit<'_>) -> Result<()> {
    if text.is_empty() {
        return Ok(());
    }
    room.check(text.len())?;
    let Some((step, later)) = steps.split_first() else { return emit(text) };
    let mut go_on = |text: &str, is_first: bool| descend(later, text, is_first, room, emit);
    match *step {
        Splitter::Split(ref delimiter, behavior) => {
            each_word(text, delimiter, behavior, &mut |word| go_on(&text[word.clone()], is_first && word.start == 0))
        }
        Splitter::Prefix { character, only_first } => {
            let needs_prefix = !text.starts_with(character) && (is_first || !only_first);
            if needs_prefix { go_on(&format!("{character}{text}"), is_first) } else { go_on(text, is_first) }
        }
        Splitter::ReplaceSpaces(character) => go_on(&text.replace(' ', character.encode_utf8(&mut [0; 4])), is_first),
        Splitter::ByteLevel => go_on(&byte_level::spell(text), is_first),
    }
}

/// A delimiter, or the text between two.
struct Run {
    bytes: Range<usize>,
    is_delimiter: bool,
}

type Found<'a> = dyn FnMut(Range<usize>) -> Result<()> + 'a;

impl Delimiter {
    fn each_match(&self, text: &str, found: &mut Found<'_>) -> Result<()> {
        let mut characters = |test: &dyn Fn(char) -> bool| {
            text.match_indices(test).try_for_each(|(start, character)| found(start..start + character.len()))
        };
        match self {
            Self::Character(wanted) => characters(&|character| character == *wanted),
            Self::Each(test) => characters(test),
            Self::Matches(pattern) | Self::Gaps(pattern) => pattern.each_match(text, found),
        }
    }

    /// Calls `found` with runs that cover the text.
    fn each_run(&self, text: &str, found: &mut dyn FnMut(Run) -> Result<()>) -> Result<()> {
        let gaps_delimit = matches!(self, Self::Gaps(_));
        let mut run = |bytes: Range<usize>, is_delimiter| {
            if bytes.is_empty() { Ok(()) } else { found(Run { bytes, is_delimiter }) }
        };
        let mut covered = 0;
        self.each_match(text, &mut |bytes| {
            run(covered..bytes.start, gaps_delimit)?;
            covered = bytes.end;
            run(bytes, !gaps_delimit)
        })?;
        run(covered..text.len(), gaps_delimit)
    }
}

/// Some of the words are empty.
fn each_word(text: &str, delimiter: &Delimiter, behavior: Behavior, found: &mut Found<'_>) -> Result<()> {
    let mut word = 0..0;
    let mut follows_delimiter = false;
    delimiter.each_run(text, &mut |Run { bytes, is_delimiter }| {
        let continues_word = match behavior {
            Behavior::Removed if is_delimiter => return Ok(()),
            Behavior::Removed | Behavior::Isolated => false,
            Behavior::MergedWithPrevious => !follows_delimiter && is_delimiter,
            Behavior::MergedWithNext => follows_delimiter && !is_delimiter,
            Behavior::Contiguous => follows_delimiter == is_delimiter,
        };
        follows_delimiter = is_delimiter;
        if continues_word {
            word.end = bytes.end;
            return Ok(());
        }
        found(std::mem::replace(&mut word, bytes))
    })?;
    found(word)
}
