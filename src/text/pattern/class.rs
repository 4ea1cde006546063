//! Sets of characters.

use unicode_properties::GeneralCategory::{self, *};
use unicode_properties::{GeneralCategoryGroup, UnicodeGeneralCategory};

#[rustfmt::skip]
const CATEGORIES: [(&str, GeneralCategory); 30] = [
    ("Lu", UppercaseLetter), ("Ll", LowercaseLetter), ("Lt", TitlecaseLetter), ("Lm", ModifierLetter),
    ("Lo", OtherLetter),
    ("Mn", NonspacingMark), ("Mc", SpacingMark), ("Me", EnclosingMark),
    ("Nd", DecimalNumber), ("Nl", LetterNumber), ("No", OtherNumber),
    ("Pc", ConnectorPunctuation), ("Pd", DashPunctuation), ("Ps", OpenPunctuation), ("Pe", ClosePunctuation),
    ("Pi", InitialPunctuation), ("Pf", FinalPunctuation), ("Po", OtherPunctuation),
    ("Sm", MathSymbol), ("Sc", CurrencySymbol), ("Sk", ModifierSymbol), ("So", OtherSymbol),
    ("Zs", SpaceSeparator), ("Zl", LineSeparator), ("Zp", ParagraphSeparator),
    ("Cc", Control), ("Cf", Format), ("Cs", Surrogate), ("Co", PrivateUse), ("Cn", Unassigned),
];

/// What `\w` matches.
pub(crate) fn is_word_character(character: char) -> bool {
    if character.is_ascii() {
        return character.is_ascii_alphanumeric() || character == '_';
    }
    let is_joiner = matches!(character, '\u{200c}' | '\u{200d}');
    is_joiner
        || character.is_alphabetic()
        || character.general_category_group() == GeneralCategoryGroup::Mark
        || matches!(character.general_category(), DecimalNumber | ConnectorPunctuation)
}

pub(super) enum Member {
    Range(char, char),
    /// A bit for each general category.
    Categories(u32),
    Space,
    Word,
    Not(Box<Member>),
}

impl Member {
    /// A general category such as `Lu`, or a group of them such as `L`.
    pub fn category(name: &str) -> Option<Self> {
        let named = CATEGORIES.iter().filter(|(short, _)| !name.is_empty() && short.starts_with(name));
        let bits = named.fold(0, |bits, &(_, category)| bits | 1 << category as u32);
        (bits != 0).then_some(Self::Categories(bits))
    }

    pub fn negated(self) -> Self {
        Self::Not(Box::new(self))
    }

    fn contains(&self, character: char) -> bool {
        match self {
            Self::Range(first, last) => (*first..=*last).contains(&character),
            Self::Categories(bits) => bits >> character.general_category() as u32 & 1 == 1,
            Self::Space => character.is_whitespace(),
            Self::Word => is_word_character(character),
            Self::Not(member) => !member.contains(character),
        }
    }
}

pub(super) struct Class {
    members: Vec<Member>,
    negated: bool,
    ignores_case: bool,
    /// The answer for each ASCII character, as a bit.
    ascii: u128,
}

impl Class {
    pub fn new(members: Vec<Member>, negated: bool, ignores_case: bool) -> Self {
        let mut class = Self { members, negated, ignores_case, ascii: 0 };
        for byte in 0..128u8 {
            class.ascii |= u128::from(class.search(byte.into())) << byte;
        }
        class
    }

    pub fn of(character: char, ignores_case: bool) -> Self {
        Self::new(vec![Member::Range(character, character)], false, ignores_case)
    }

    pub fn contains(&self, character: char) -> bool {
        if character.is_ascii() { self.ascii >> character as u32 & 1 == 1 } else { self.search(character) }
    }

    fn search(&self, character: char) -> bool {
        let has = |character: char| self.members.iter().any(|member| member.contains(character));
        let has_other_case = || {
            // The long s is a small letter, yet folds to another.
            let folded = if character == 'ſ' { 's' } else { character };
            only(folded.to_lowercase()).is_some_and(has) || only(folded.to_uppercase()).is_some_and(has)
        };
        (has(character) || self.ignores_case && has_other_case()) != self.negated
    }
}

fn only(mut characters: impl ExactSizeIterator<Item = char>) -> Option<char> {
    if characters.len() == 1 { characters.next() } else { None }
}
