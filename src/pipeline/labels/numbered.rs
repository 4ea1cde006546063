//! Labels that bring their own numbers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::{ClassCount, is_background};
use crate::error::{Result, ensure, err};
use crate::pipeline::description::Object;

/// What may stand between a number and its name, other than blanks. A stop needs its blank, as `1.5 litres` shows.
const SEPARATORS: &[&str] = &[":", ",", ";", "=", "|", ". ", ") ", "- "];

/// What a file's format says of its numbers.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// Lines that start with numbers, which may be part of the labels.
    Lines,
    Json,
    /// A label map of TensorFlow's Object Detection API, which keeps 0 for the background.
    LabelMap,
}

pub(super) struct Numbered {
    /// Not empty.
    pub names: BTreeMap<usize, Arc<str>>,
    form: Form,
}

pub(super) struct NumberedLine<'a> {
    number: u32,
    pub name: &'a str,
    /// Whether only blanks part the two, as in `5 dollars`.
    reads_as_words: bool,
}

impl Numbered {
    pub fn new(entries: Vec<(u32, Arc<str>)>, form: Form) -> Result<Self> {
        let mut names = BTreeMap::new();
        for (number, name) in entries {
            ensure!(names.insert(number as usize, name).is_none(), InvalidValue, "two labels have the number {number}");
        }
        ensure!(!names.is_empty(), InvalidValue, "it holds no labels");
        Ok(Self { names, form })
    }

    /// Gives nothing unless each line has a number of its own, but for comments and a heading or background in front.
    pub fn from_lines(lines: &[Arc<str>]) -> Option<Self> {
        let is_entry = |line: &&str| !matches!(*line, "" | "{" | "}") && !line.starts_with('#');
        let mut lines = lines.iter().map(|line| &**line).filter(is_entry).peekable();
        let heading = lines.next_if(|line| split_line(line).is_none());
        let columns_before_name = heading.map_or(Some(0), columns_between_number_and_name)?;
        let mut lines: Vec<NumberedLine<'_>> = lines.map(split_line).collect::<Option<_>>()?;
        if are_amounts(&lines) {
            return None;
        }
        for line in &mut lines {
            line.name = unquoted(line.name.splitn(columns_before_name + 1, [',', ';', '\t']).last()?);
        }
        Self::new(lines.iter().map(|line| (line.number, line.name.into())).collect(), Form::Lines).ok()
    }

    /// Reads `{"0": "cat"}`, Keras's `{"cat": 0}`, or ImageNet's `{"0": ["n01440764", "tench"]}`.
    pub fn from_json(object: &Object) -> Result<Self> {
        let read = |key: &str, value: &Value| match value {
            Value::String(name) => Some((key.parse().ok()?, name.as_str().into())),
            Value::Array(names) => Some((key.parse().ok()?, names.last()?.as_str()?.into())),
            number => Some((number.as_u64()?.try_into().ok()?, key.into())),
        };
        let entries = object.iter().map(|(key, value)| {
            read(key, value)
                .ok_or_else(|| err!(InvalidValue, "'{}' does not pair a label with a number", key.escape_debug()))
        });
        Self::new(entries.collect::<Result<_>>()?, Form::Json)
    }

    pub fn lowest(&self) -> usize {
        self.names.keys().next().copied().unwrap_or_default()
    }

    pub fn highest(&self) -> usize {
        self.names.keys().next_back().copied().unwrap_or_default()
    }

    /// Whether class 0 has the number 0 or 1. Gives nothing if the numbers cannot be these classes, or may be either.
    pub fn number_of_first_class(&self, count: ClassCount) -> Option<usize> {
        let (classes, are_objects) = match count {
            ClassCount::Unknown => return (self.form != Form::Lines || self.lowest() <= 1).then_some(0),
            ClassCount::Scored(classes) => (classes, false),
            ClassCount::Objects(classes) => (classes, true),
        };
        let highest = self.highest();
        let has_zero = self.lowest() == 0;
        let zero_is_a_thing = self.names.get(&0).is_some_and(|name| !is_background(name));
        // A file without gaps is a whole list, so it must end where the classes do.
        let has_gaps = highest - self.lowest() >= self.names.len();
        let unused_at_end = classes.checked_sub(highest)?.checked_sub(1);

        let Some(unused_at_end) = unused_at_end else {
            // From 0, the highest number is one past the classes. A detector's scores have that one column more.
            return if zero_is_a_thing { (are_objects && has_gaps).then_some(0) } else { Some(1) };
        };
        if are_objects && self.form == Form::LabelMap && !zero_is_a_thing {
            return has_gaps.then_some(1);
        }
        let starts_at_zero = match unused_at_end {
            0 => has_zero || has_gaps || !are_objects,
            _ if are_objects => has_gaps && zero_is_a_thing,
            // The one class too many may as well be a background in front, which would shift every label.
            1 => has_gaps && has_zero && !zero_is_a_thing,
            _ => has_gaps && has_zero,
        };
        starts_at_zero.then_some(0)
    }
}

/// Reads a line such as `3 cat`, `3: cat`, `3,cat`, or Python's `{3: 'cat',`.
pub(super) fn split_line(line: &str) -> Option<NumberedLine<'_>> {
    let line = line.trim_start_matches(['{', '"']);
    let (digits, rest) = line.split_at(line.find(|c: char| !c.is_ascii_digit())?);
    let rest = rest.strip_prefix('"').unwrap_or(rest);
    let after_separator = SEPARATORS.iter().find_map(|separator| rest.trim_start().strip_prefix(separator));
    let name = after_separator.or(rest.strip_prefix(char::is_whitespace))?.trim();
    let reads_as_words = after_separator.is_none() && rest.starts_with(' ');
    Some(NumberedLine { number: digits.parse().ok()?, name, reads_as_words })
}

/// For a line that may stand before numbered ones: YAML's `names:`, a background, or a table's heading whose last
/// column is the names.
fn columns_between_number_and_name(heading: &str) -> Option<usize> {
    if heading.ends_with(':') || is_background(heading) {
        return Some(0);
    }
    let columns: Vec<&str> = heading.split([',', ';', '\t']).collect();
    let last = columns.last()?.to_ascii_lowercase();
    columns.len().checked_sub(2).filter(|_| ["name", "label", "class"].iter().any(|word| last.contains(word)))
}

/// Whether the numbers count something, as in `1 star`, `2 stars`: without them, most labels would be the same.
fn are_amounts(lines: &[NumberedLine<'_>]) -> bool {
    let things = || lines.iter().filter(|line| !is_background(line.name));
    let units: BTreeSet<&str> = things().map(|line| line.name.trim_end_matches('s')).collect();
    lines.iter().all(|line| line.reads_as_words) && units.len() * 2 <= things().count()
}

fn unquoted(name: &str) -> &str {
    let entry = name.trim_end_matches([',', '}']).trim();
    let inside = |quote: char| entry.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or(inside('\'')).unwrap_or(name.trim())
}
