//! The names of a model's classes, and which class each entry of a label file stands for.

mod label_map;
mod numbered;

use std::sync::Arc;

use numbered::Numbered;
use serde_json::Value;

use super::description::{Fields, Files, Lines, to_strings};
use crate::error::{Error, Result, err};

/// What label files call the class of everything else, in lower case and without punctuation. `???` is the empty one.
const BACKGROUND_NAMES: &[&str] =
    &["", "background", "bg", "dummy", "na", "none", "nothing", "null", "unknown", "unlabeled", "unlabelled", "void"];

/// What is known of the classes that labels must name.
#[derive(Clone, Copy)]
pub(super) enum ClassCount {
    Unknown,
    /// The model scores this many classes, of which the first may be the background.
    Scored(usize),
    /// A detector tells this many kinds of object apart, and has left the background out.
    Objects(usize),
}

/// A label file or list. What its entries mean is decided by [`Self::naming`], once the classes are known.
pub(super) struct Labels {
    /// Where they are from, for messages.
    source: String,
    /// Empty for a file that has no order but its numbers.
    lines: Vec<Arc<str>>,
    filled_lines: Vec<Arc<str>>,
    numbered: Option<Numbered>,
}

/// Labels, matched to a model's classes.
#[derive(Clone, Copy)]
pub(super) struct Naming<'a> {
    source: &'a str,
    entries: Entries<'a>,
}

#[derive(Clone, Copy)]
enum Entries<'a> {
    InOrder(&'a [Arc<str>]),
    /// Class 0 has the number `first`.
    ByNumber {
        numbered: &'a Numbered,
        first: usize,
    },
}

impl Labels {
    /// Reads the key `labels`. The strings of a list are taken as they are; a file may number its entries.
    pub fn read(fields: Fields<'_>, files: &Files) -> Result<Option<Self>> {
        let Some(Lines { source, mut lines, .. }) = files.lines(fields, "labels")? else { return Ok(None) };
        let mut numbered = None;
        if fields.get("labels").is_some_and(Value::is_string) {
            // Some spreadsheets end a line with a carriage return alone.
            lines = lines.iter().flat_map(|line| line.split('\r')).map(|line| line.trim_ascii().into()).collect();
            let text = lines.join("\n");
            let within_file = |error: Error| error.within(&source);
            if label_map::starts(&text) {
                numbered = Some(label_map::parse(&text).map_err(within_file)?);
                lines.clear();
            } else if let Some(json) = parse_json(&text).map_err(within_file)? {
                lines.clear();
                match json {
                    Value::Object(object) => numbered = Some(Numbered::from_json(&object).map_err(within_file)?),
                    list => lines = to_strings(&list).ok_or_else(|| within_file(not_strings()))?,
                }
            } else {
                numbered = Numbered::from_lines(&lines);
            }
        }
        let filled_lines = lines.iter().filter(|line| !line.is_empty()).cloned().collect();
        Ok(Some(Self { source, lines, filled_lines, numbered }))
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.numbered.as_ref().map_or(self.filled_lines.len(), |numbered| numbered.names.len())
    }

    /// The ways in which [`Self::naming`] may give the entry that a pipeline file calls `text`. Empty if there is none.
    pub fn spellings(&self, text: &str) -> Vec<Arc<str>> {
        let is_line = self.lines.iter().any(|line| **line == *text);
        let without_number = numbered::split_line(text).filter(|_| is_line).map(|line| line.name);
        let numbered_names = self.numbered.iter().flat_map(|numbered| numbered.names.values());
        let matches = |name: &&Arc<str>| ***name == *text || Some(&***name) == without_number;
        self.lines.iter().chain(numbered_names).filter(matches).cloned().collect()
    }

    /// Matches the entries to the classes, or says why they do not fit. This allocates only to fail.
    pub fn naming(&self, count: ClassCount) -> Result<Naming<'_>> {
        let named = |entries| Ok(Naming { source: &self.source, entries });
        if let Some(numbered) = &self.numbered
            && let Some(first) = numbered.number_of_first_class(count)
        {
            return named(Entries::ByNumber { numbered, first });
        }
        let (ClassCount::Scored(classes) | ClassCount::Objects(classes)) = count else {
            return named(Entries::InOrder(&self.lines));
        };
        // A blank line holds a class's place if the count needs it, and else is spacing.
        for lines in [&self.lines, &self.filled_lines] {
            if lines.len() == classes {
                return named(Entries::InOrder(lines));
            }
        }
        for lines in [&self.lines, &self.filled_lines] {
            if let [first, rest @ ..] = &lines[..]
                && rest.len() == classes
                && is_background(first)
            {
                return named(Entries::InOrder(rest));
            }
        }
        Err(self.misfit(classes))
    }

    fn misfit(&self, classes: usize) -> Error {
        let entries = self.len();
        let detail = match &self.numbered {
            Some(numbered) => format!("; its numbers run from {} to {}", numbered.lowest(), numbered.highest()),
            None if entries + 1 == classes => "; if class 0 is the background, add a first line for it".into(),
            None if entries == classes + 1 => "; only a first line such as 'background' or '???' may be extra".into(),
            None => String::new(),
        };
        err!(SizeMismatch, "{} has {entries} entries, but there are {classes} classes{detail}", self.source)
    }
}

impl<'a> Naming<'a> {
    pub fn source(self) -> &'a str {
        self.source
    }

    /// The label of a class, if it has one.
    pub fn find(self, class: usize) -> Option<&'a Arc<str>> {
        match self.entries {
            Entries::InOrder(lines) => lines.get(class),
            Entries::ByNumber { numbered, first } => numbered.names.get(&class.checked_add(first)?),
        }
    }

    /// As [`Self::find`], for a class that the model gave. A numbering may have gaps, but a list may not end early.
    pub fn label(self, class: usize) -> Result<Option<Arc<str>>> {
        match self.entries {
            Entries::InOrder(lines) if class >= lines.len() => {
                Err(err!(SizeMismatch, "{} has {} entries, but the model gave class {class}", self.source, lines.len()))
            }
            _ => Ok(self.find(class).cloned()),
        }
    }

    /// Each class that has a label, from the lowest up.
    pub fn classes(self) -> Vec<(usize, Arc<str>)> {
        match self.entries {
            Entries::InOrder(lines) => lines.iter().cloned().enumerate().collect(),
            Entries::ByNumber { numbered, first } => {
                numbered.names.range(first..).map(|(number, name)| (number - first, name.clone())).collect()
            }
        }
    }
}

/// Gives nothing for a text that does not start as JSON of labels does. A fence of Markdown is an error, not a label.
fn parse_json(text: &str) -> Result<Option<Value>> {
    let after_bracket = text.trim_start().strip_prefix(['[', '{']);
    if !after_bracket.is_some_and(|rest| rest.trim_start().starts_with('"')) && !text.starts_with("```") {
        return Ok(None);
    }
    serde_json::from_str(text).map(Some).map_err(|error| err!(InvalidValue, "it is not valid JSON: {error}"))
}

fn not_strings() -> Error {
    err!(InvalidValue, "its list holds something other than strings")
}

pub(super) fn is_background(label: &str) -> bool {
    let letters = || label.chars().filter(|c| c.is_alphanumeric() || !c.is_ascii()).map(|c| c.to_ascii_lowercase());
    BACKGROUND_NAMES.iter().any(|name| name.chars().eq(letters()))
}
