//! One pass over the file, which puts the vocabulary and the merges straight into flat tables.

use std::borrow::Cow;
use std::fmt;

use serde_core::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::error::{Error, Result, err};
use crate::text::vocabulary::Vocabulary;

#[derive(Default)]
pub(super) struct Document {
    /// All of the file but its model.
    pub settings: Map<String, Value>,
    /// All of the model but its vocabulary and merges.
    pub model: Map<String, Value>,
    pub pieces: Vocabulary,
    /// By id, if the vocabulary is a unigram model's.
    pub scores: Vec<f64>,
    pub merges: Option<MergeList>,
    /// A failure of Serin's own, which would lose its kind on the way through serde.
    failure: Option<Error>,
}

/// The merges as they are spelt, since they may come before the vocabulary.
#[derive(Default)]
pub(super) struct MergeList {
    text: String,
    /// For each merge, where its left and its right piece end.
    ends: Vec<[usize; 2]>,
}

pub(super) struct SpeltMerge<'a> {
    pub left: &'a str,
    pub right: &'a str,
    pub both: &'a str,
}

impl MergeList {
    fn push(&mut self, left: &str, right: &str) {
        self.text.push_str(left);
        let middle = self.text.len();
        self.text.push_str(right);
        self.ends.push([middle, self.text.len()]);
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = SpeltMerge<'_>> {
        let mut next_start = 0;
        self.ends.iter().map(move |&[middle, end]| {
            let start = std::mem::replace(&mut next_start, end);
            SpeltMerge { left: &self.text[start..middle], right: &self.text[middle..end], both: &self.text[start..end] }
        })
    }
}

impl Document {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = str::from_utf8(bytes).map_err(|error| err!(InvalidValue, "{error}"))?;
        let mut document = Self::default();
        let mut json = serde_json::Deserializer::from_str(text);
        match document.at(Place::File).deserialize(&mut json).and_then(|()| json.end()) {
            Ok(()) => Ok(document),
            Err(error) => Err(document.failure.unwrap_or_else(|| err!(InvalidValue, "{error}"))),
        }
    }

    fn at(&mut self, place: Place) -> Reader<'_> {
        Reader { document: self, place }
    }

    fn add_piece<E: de::Error>(&mut self, piece: &str, id: u32) -> Result<(), E> {
        self.pieces.insert(piece, id).map_err(|error| E::custom(self.failure.insert(error)))
    }
}

#[derive(Clone, Copy)]
enum Place {
    File,
    Model,
    Vocabulary,
    ScoredPiece,
    Merges,
    Merge,
}

/// Reads the value at one place of the file into the document.
struct Reader<'a> {
    document: &'a mut Document,
    place: Place,
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.place {
            Place::File => "a tokeniser",
            Place::Model => "a model",
            Place::Vocabulary => "a vocabulary",
            Place::ScoredPiece => "a piece and its score",
            Place::Merges => "a list of merges",
            Place::Merge => "a merge of two pieces",
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key_seed(Text)? {
            match (self.place, &*key) {
                (Place::Vocabulary, piece) => self.document.add_piece(piece, map.next_value()?)?,
                (Place::File, "model") => map.next_value_seed(self.document.at(Place::Model))?,
                (Place::Model, "vocab") => map.next_value_seed(self.document.at(Place::Vocabulary))?,
                (Place::Model, "merges") => map.next_value_seed(self.document.at(Place::Merges))?,
                (
                    Place::File,
                    "normalizer" | "pre_tokenizer" | "post_processor" | "decoder" | "added_tokens" | "padding",
                ) => {
                    self.document.settings.insert(key.into(), map.next_value()?);
                }
                (Place::File, _) => {
                    map.next_value::<IgnoredAny>()?;
                }
                (Place::Model, _) => {
                    self.document.model.insert(key.into(), map.next_value()?);
                }
                _ => return Err(de::Error::invalid_type(de::Unexpected::Map, &self)),
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let too_short = |reader: &Self| de::Error::invalid_value(de::Unexpected::Other("a shorter list"), reader);
        match self.place {
            Place::Vocabulary => while list.next_element_seed(self.document.at(Place::ScoredPiece))?.is_some() {},
            Place::ScoredPiece => {
                let piece = list.next_element_seed(Text)?.ok_or_else(|| too_short(&self))?;
                let score = list.next_element()?.ok_or_else(|| too_short(&self))?;
                self.document.add_piece(&piece, self.document.scores.len() as u32)?;
                self.document.scores.push(score);
            }
            Place::Merges => {
                self.document.merges = Some(MergeList::default());
                while list.next_element_seed(self.document.at(Place::Merge))?.is_some() {}
            }
            Place::Merge => {
                let left = list.next_element_seed(Text)?.ok_or_else(|| too_short(&self))?;
                let right = list.next_element_seed(Text)?.ok_or_else(|| too_short(&self))?;
                self.document.merges.get_or_insert_default().push(&left, &right);
            }
            Place::File | Place::Model => return Err(de::Error::invalid_type(de::Unexpected::Seq, &self)),
        }
        Ok(())
    }

    /// The older form of a merge has a space between its pieces.
    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        match (self.place, text.split_once(' ')) {
            (Place::Merge, _) if text.starts_with("#version") => {}
            (Place::Merge, Some((left, right))) => self.document.merges.get_or_insert_default().push(left, right),
            _ => return Err(E::invalid_value(de::Unexpected::Str(text), &self)),
        }
        Ok(())
    }
}

/// Reads a string, and copies it only if it has escapes.
struct Text;

impl<'de> DeserializeSeed<'de> for Text {
    type Value = Cow<'de, str>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<'de> Visitor<'de> for Text {
    type Value = Cow<'de, str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(text.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(text.to_owned().into())
    }
}
