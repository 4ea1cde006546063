//! How a pipeline file changes the pipeline beneath it.

use serde_json::Value;

use super::{Object, entries, wrong};
use crate::error::{Result, ensure};

pub(super) fn apply(pipeline: &mut Object, overlay: &Object) -> Result<()> {
    for (key, value) in overlay {
        let merged = match (key.as_str(), value) {
            ("signatures" | "version", _) => continue,
            ("inputs" | "outputs" | "chain", _) => merge_list(key, &entries(pipeline, key)?, value)?,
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

/// Whether it says of any input or output what `type` it has.
pub(super) fn gives_types(overlay: &Object) -> bool {
    let lists = ["inputs", "outputs"].into_iter().filter_map(|list| overlay.get(list));
    let mut entries = lists.flat_map(|list| list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice));
    entries.any(|entry| entry.get("type").is_some())
}

/// An object changes one entry and keeps the others. A list is the whole of the new list.
fn merge_list(key: &str, old: &[&Object], new: &Value) -> Result<Value> {
    let merged = |source: Option<usize>, changes: &Object| {
        let kept = source.map(|source| inherited(old[source], changes)).unwrap_or_default();
        if key == "chain" { change_link(kept, changes) } else { Ok(change(kept, changes)) }
    };
    let bad = || wrong(key, "an object or a list of objects", new);
    match new {
        Value::Object(changes) => {
            let mut list: Vec<Value> = old.iter().map(|&entry| entry.clone().into()).collect();
            let source = find_source(old, 0, changes);
            if let Some(name) = changes.get("name").filter(|_| key == "chain" && !changes.contains_key("model")) {
                let is_known = source.is_some_and(|source| old[source].get("name") == Some(name));
                ensure!(is_known, NotFound, "the chain has no link called {name}");
            }
            let entry = merged(source, changes)?;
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
                merged(find_source(old, position, changes), changes)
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

/// What an entry keeps of the one that it replaces: everything, unless its type or its model changes.
fn inherited(old: &Object, changes: &Object) -> Object {
    let mut kept = old.clone();
    if changes.get("type").is_some_and(|new| old.get("type").is_some_and(|old| old != new)) {
        kept.retain(|key, _| key == "name" || key == "tensor");
    }
    if changes.get("model").is_some_and(|new| old.get("model") != Some(new)) {
        kept.retain(|key, _| !["inputs", "outputs", "metadata"].contains(&key.as_str()));
    }
    kept
}

/// The objects within a link merge key by key. Its `inputs` and `outputs` have yet to meet its model's own.
fn change_link(mut link: Object, changes: &Object) -> Result<Value> {
    for (key, new) in changes {
        let is_list = key == "inputs" || key == "outputs";
        let merged = match (link.get(key), new) {
            (Some(Value::Array(_)), _) if is_list => merge_list(key, &entries(&link, key)?, new)?,
            (Some(Value::Object(old)), Value::Object(new)) => old.clone().into_iter().chain(new.clone()).collect(),
            _ => new.clone(),
        };
        link.insert(key.clone(), merged);
    }
    Ok(change(link, &Object::new()))
}

fn change(mut object: Object, changes: &Object) -> Value {
    object.extend(changes.clone());
    object.retain(|_, value| !value.is_null());
    object.into()
}
