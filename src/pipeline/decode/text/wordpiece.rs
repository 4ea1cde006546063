//! BERT's tokeniser: words and punctuation, each cut greedily into the longest known pieces.

use unicode_normalization::UnicodeNormalization;
use unicode_properties::{GeneralCategory, GeneralCategoryGroup, UnicodeGeneralCategory};

use super::tokenizer::Vocabulary;

/// A word of more characters is unknown.
const LONGEST_WORD: usize = 100;

/// Whether the vocabulary was made from text in lower case.
pub(super) fn is_uncased(pieces: &Vocabulary) -> bool {
    pieces.keys().all(|piece| piece.starts_with(['[', '<']) || !piece.bytes().any(|byte| byte.is_ascii_uppercase()))
}

/// Appends ids until the text ends or there are `enough`.
pub(super) fn encode(
    text: &str,
    strip_accents: bool,
    pieces: &Vocabulary,
    unknown: u32,
    enough: usize,
    ids: &mut Vec<u32>,
) {
    let mut plain = text.chars();
    let mut bare = text.nfd().filter(|c| c.general_category() != GeneralCategory::NonspacingMark);
    let characters: &mut dyn Iterator<Item = char> = if strip_accents { &mut bare } else { &mut plain };
    let mut word = String::new();
    for character in characters.filter(|&character| !is_ignored(character)).chain([' ']) {
        if ids.len() >= enough {
            return;
        }
        let alone = stands_alone(character);
        if alone || character.is_whitespace() {
            encode_word(&word, pieces, unknown, ids);
            word.clear();
        } else {
            word.push(character);
        }
        if alone {
            encode_word(character.encode_utf8(&mut [0; 4]), pieces, unknown, ids);
        }
    }
}

fn encode_word(word: &str, pieces: &Vocabulary, unknown: u32, ids: &mut Vec<u32>) {
    if word.chars().count() > LONGEST_WORD {
        return ids.push(unknown);
    }
    let first = ids.len();
    let mut rest = word;
    while !rest.is_empty() {
        let marker = if ids.len() > first { "##" } else { "" };
        let mut piece = [marker, rest].concat();
        while piece.len() > marker.len() && !pieces.contains_key(piece.as_str()) {
            piece.pop();
        }
        if piece.len() == marker.len() {
            ids.truncate(first);
            return ids.push(unknown);
        }
        ids.push(pieces[piece.as_str()]);
        rest = &rest[piece.len() - marker.len()..];
    }
}

fn is_ignored(character: char) -> bool {
    use GeneralCategory::{Control, Format, PrivateUse};
    let is_invisible = matches!(character.general_category(), Control | Format | PrivateUse);
    character == char::REPLACEMENT_CHARACTER || is_invisible && !matches!(character, '\t' | '\n' | '\r')
}

/// Punctuation and Chinese characters are words of their own.
fn stands_alone(character: char) -> bool {
    let is_ideograph = matches!(
        character as u32,
        0x3400..=0x4dbf | 0x4e00..=0x9fff | 0xf900..=0xfaff | 0x20000..=0x2a6df | 0x2a700..=0x2ceaf | 0x2f800..=0x2fa1f
    );
    is_ideograph
        || character.is_ascii_punctuation()
        || character.general_category_group() == GeneralCategoryGroup::Punctuation
}
