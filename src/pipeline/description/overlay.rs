//! How a pipeline file changes the pipeline beneath it.

use serde_json::Value;

use super::{Object, entries, wrong};
use crate::error::Result;

pub(super) fn apply(pipeline: &mut Object, overlay: &Object) -> Result<()> {
    for (key, value) in overlay {
        let merged = match (key.as_str(), value) {
            ("signatures" | "version", _) => continue,
            ("inputs" | "outputs", _) => merge_list(key, &entries(pipeline, key)?, value)?,
            ("parameters", Value::Object(changes)) => {
                change(pipeline.get(key).and_then(Value::as_object).cloned().unwrap_or_default(), changes)
            }
            _ => value.clone(),
        };
        pipeline.insert(key.clone(), merged);
    }
    pipeline.retain(|_, value| !value.is_null());
    Ok(())
}

/// An object changes one entry and keeps the others. A list is the whole of the new list.
fn merge_list(key: &str, old: &[&Object], new: &Value) -> Result<Value> {
    let merged = |source: Option<usize>, changes: &Object| {
        change(source.map(|source| inherited(old[source], changes)).unwrap_or_default(), changes)
    };
    let bad = || wrong(key, "an object or a list of objects", new);
    match new {
        Value::Object(changes) => {
            let mut list: Vec<Value> = old.iter().map(|&entry| entry.clone().into()).collect();
            let source = find_source(old, 0, changes);
            let entry = merged(source, changes);
            match source {
                Some(source) => list[source] = entry,
                // Naming an output that is in no entry yet picks it alone.
                None => list = vec![entry],
            }
            Ok(list.into())
        }
        Value::Array(list) => {
            let merge = |(position, entry): (usize, &Value)| {
                let changes = entry.as_object().ok_or_else(bad)?;
                Ok(merged(find_source(old, position, changes), changes))
            };
            list.iter().enumerate().map(merge).collect()
        }
        Value::Null => Ok(Value::Array(Vec::new())),
        _ => Err(bad()),
    }
}

/// The old entry that a new one starts from: the one with its name, or else its tensor, or else its position.
fn find_source(old: &[&Object], position: usize, changes: &Object) -> Option<usize> {
    let same = |key: &str| old.iter().position(|old| changes.get(key).is_some_and(|new| old.get(key) == Some(new)));
    // An entry that names another tensor has nothing to do with the one at its position.
    let names_another = changes.contains_key("tensor") && old.len() > 1;
    same("name").or(same("tensor")).or((position < old.len() && !names_another).then_some(position))
}

/// What an entry keeps of the one that it replaces: everything, unless its type changes.
fn inherited(old: &Object, changes: &Object) -> Object {
    let mut kept = old.clone();
    if changes.get("type").is_some_and(|new| old.get("type").is_some_and(|old| old != new)) {
        kept.retain(|key, _| key == "name" || key == "tensor");
    }
    kept
}

fn change(mut object: Object, changes: &Object) -> Value {
    object.extend(changes.clone());
    object.retain(|_, value| !value.is_null());
    object.into()
}
