//! Lists and dicts of tensors and plain values: the arguments and results of layers.

use serde_json::Value as Json;

use crate::error::Result;

#[derive(Clone, Debug)]
pub(crate) enum Tree<T> {
    Leaf(T),
    List(Vec<Tree<T>>),
    /// In the order of the keys, which is how Keras flattens it.
    Dict(Vec<(String, Tree<T>)>),
    /// Anything that holds no tensor.
    Plain(Json),
}

impl<T> Tree<T> {
    pub fn list_of(leaves: Vec<T>) -> Self {
        Self::List(leaves.into_iter().map(Self::Leaf).collect())
    }

    pub fn dict(mut entries: Vec<(String, Self)>) -> Self {
        entries.sort_by(|left, right| left.0.cmp(&right.0));
        Self::Dict(entries)
    }

    /// The only item of a list of one, or else the tree itself.
    pub fn unpacked(self) -> Self {
        match self {
            Self::List(mut items) if items.len() == 1 => items.swap_remove(0),
            other => other,
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        let Self::Dict(entries) = self else { return None };
        entries.iter().find(|(name, _)| name == key).map(|(_, tree)| tree)
    }

    pub fn leaves(&self) -> Vec<&T> {
        self.keyed_leaves().into_iter().map(|(_, leaf)| leaf).collect()
    }

    /// The leaves, each with its key if a dict holds it directly.
    pub fn keyed_leaves(&self) -> Vec<(Option<&str>, &T)> {
        let mut leaves = Vec::new();
        self.collect(None, &mut leaves);
        leaves
    }

    fn collect<'a>(&'a self, key: Option<&'a str>, leaves: &mut Vec<(Option<&'a str>, &'a T)>) {
        match self {
            Self::Leaf(leaf) => leaves.push((key, leaf)),
            Self::List(items) => items.iter().for_each(|item| item.collect(None, leaves)),
            Self::Dict(entries) => entries.iter().for_each(|(key, item)| item.collect(Some(key), leaves)),
            Self::Plain(_) => {}
        }
    }

    pub fn map<U>(&self, change: &mut dyn FnMut(&T) -> Result<U>) -> Result<Tree<U>> {
        Ok(match self {
            Self::Leaf(leaf) => Tree::Leaf(change(leaf)?),
            Self::List(items) => Tree::List(items.iter().map(|item| item.map(change)).collect::<Result<_>>()?),
            Self::Dict(entries) => {
                let entries = entries.iter().map(|(key, item)| Ok((key.clone(), item.map(change)?)));
                Tree::Dict(entries.collect::<Result<_>>()?)
            }
            Self::Plain(value) => Tree::Plain(value.clone()),
        })
    }

    pub fn to_json(&self, leaf: &dyn Fn(&T) -> Json) -> Json {
        match self {
            Self::Leaf(value) => leaf(value),
            Self::List(items) => items.iter().map(|item| item.to_json(leaf)).collect(),
            Self::Dict(entries) => {
                Json::Object(entries.iter().map(|(key, item)| (key.clone(), item.to_json(leaf))).collect())
            }
            Self::Plain(value) => value.clone(),
        }
    }
}

impl<T> From<T> for Tree<T> {
    fn from(leaf: T) -> Self {
        Self::Leaf(leaf)
    }
}

/// What a layer is called with.
#[derive(Clone, Debug)]
pub(crate) struct Arguments<T> {
    pub positional: Vec<Tree<T>>,
    pub named: Vec<(String, Tree<T>)>,
}

impl<T> Arguments<T> {
    pub fn of(input: impl Into<Tree<T>>) -> Self {
        Self { positional: vec![input.into()], named: Vec::new() }
    }

    pub fn leaves(&self) -> Vec<&T> {
        self.positional.iter().chain(self.named.iter().map(|(_, tree)| tree)).flat_map(Tree::leaves).collect()
    }

    pub fn map<U>(&self, change: &mut dyn FnMut(&T) -> Result<U>) -> Result<Arguments<U>> {
        let positional = self.positional.iter().map(|tree| tree.map(change)).collect::<Result<_>>()?;
        let named = self.named.iter().map(|(name, tree)| Ok((name.clone(), tree.map(change)?)));
        Ok(Arguments { positional, named: named.collect::<Result<_>>()? })
    }
}
