//! Finds listed phrases in text.

use std::collections::BTreeMap;
use std::sync::Arc;

use unicode_properties::{GeneralCategoryGroup, UnicodeGeneralCategory};

use super::{characters, decode, features_of_strings, infer_features};
use crate::error::Result;
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};

/// For each string, a one in each category that it has a phrase of.
#[derive(Clone)]
pub(crate) struct Blacklist {
    pub phrases: Arc<Phrases>,
    pub categories: usize,
    /// How many of the first categories mean "none of the others".
    pub negative_categories: usize,
    /// The most words that may lie between two words of a phrase.
    pub max_skip: usize,
}

impl Operator for Blacklist {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        infer_features(cx, self.categories)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let Self { phrases, categories, negative_categories, max_skip } = self.clone();
        let features = move |text: &[u8], row: &mut [f32]| {
            row.fill(0.0);
            let mut is_clean = true;
            phrases.find(text, max_skip, &mut |category| {
                is_clean = false;
                if let Some(to) = row.get_mut(category) {
                    *to = 1.0;
                }
            });
            if is_clean {
                row.iter_mut().take(negative_categories).for_each(|to| *to = 1.0);
            }
            Ok(())
        };
        features_of_strings(cx, categories, Box::new(features))
    }
}

/// A trie whose edges are words. Node 0 is the root, and the others are numbered by their edges.
#[derive(Default)]
pub(crate) struct Phrases {
    edges: BTreeMap<Edge, usize>,
    /// The categories of the phrases that end at each node.
    categories: BTreeMap<usize, Vec<usize>>,
    longest_stem: usize,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Edge {
    from: usize,
    /// Whether the edge matches any word that starts with `word`.
    is_stem: bool,
    word: Vec<u8>,
}

impl Phrases {
    /// Words are separated by spaces, and one that ends in `.*` is a stem.
    pub fn add(&mut self, phrase: &[u8], category: usize) {
        let mut node = 0;
        for word in phrase.split(|&byte| byte == b' ') {
            let stem = word.strip_suffix(b".*");
            let edge = Edge { from: node, is_stem: stem.is_some(), word: fold(stem.unwrap_or(word)) };
            self.longest_stem = self.longest_stem.max(if edge.is_stem { edge.word.len() } else { 0 });
            let next = self.edges.len() + 1;
            node = *self.edges.entry(edge).or_insert(next);
        }
        self.categories.entry(node).or_default().push(category);
    }

    fn find(&self, text: &[u8], max_skip: usize, found: &mut dyn FnMut(usize)) {
        // The nodes that are part of the way through a phrase, each with the last word at which it was reached.
        let mut open: BTreeMap<usize, usize> = BTreeMap::new();
        for (position, word) in text.split(|&byte| byte == b' ').map(fold).enumerate() {
            open.retain(|_, &mut reached| position - reached - 1 <= max_skip);
            let mut edge = Edge { from: 0, is_stem: false, word };
            let mut reached = Vec::new();
            loop {
                for from in open.keys().copied().chain([0]) {
                    edge.from = from;
                    reached.extend(self.edges.get(&edge));
                }
                edge.word.truncate(self.longest_stem.min(edge.word.len() - usize::from(edge.is_stem)));
                edge.is_stem = true;
                if edge.word.is_empty() {
                    break;
                }
            }
            for node in reached {
                open.insert(node, position);
                self.categories.get(&node).into_iter().flatten().for_each(|&category| found(category));
            }
        }
    }
}

/// The word in lower case, without punctuation.
fn fold(word: &[u8]) -> Vec<u8> {
    let mut folded = Vec::with_capacity(word.len());
    let mut read = 0;
    for bytes in characters(word) {
        read += bytes.len();
        match decode(bytes) {
            Some(character) if character.general_category_group() == GeneralCategoryGroup::Punctuation => {}
            // Android folds in place, so it keeps a letter whose lower case is longer.
            character => match character.and_then(|upper| upper.to_lowercase().next()) {
                Some(lower) if lower.len_utf8() <= bytes.len() => folded.extend(lower.encode_utf8(&mut [0; 4]).bytes()),
                _ => folded.extend_from_slice(bytes),
            },
        }
    }
    folded.extend_from_slice(&word[read..]);
    folded
}
