//! Moves the vocabularies that look-up layers have learnt into their configs, which then stand alone.

use std::collections::HashMap;

use serde_json::Value as Json;

use super::config::is_among;
use super::dialect::Version;
use super::spec::Spec;
use super::weights::{Store, as_float32, locate};
use crate::error::{Result, err};
use crate::tensor::Bytes;

pub(super) fn inline(root: &mut Spec, version: Version, files: &[(String, Bytes)], store: &Store) -> Result<()> {
    let mut options = HashMap::new();
    for at in locate(root, version) {
        let spec = at.spec;
        if !is_among(spec.python_class(), "StringLookup IntegerLookup TextVectorization")
            || spec.options.get("vocabulary").is_some_and(Json::is_array)
        {
            continue;
        }
        let Some((_, file)) = files.iter().find(|(path, _)| *path == at.path) else { continue };
        let mut learnt =
            vec![("vocabulary", tokens(file, spec.is("IntegerLookup")).map_err(|error| error.within(spec))?)];
        if let Store::ByPath(objects) = store {
            for weights in objects.get(&at.path).into_iter().flatten().filter(|weights| weights.name == "idf_weights") {
                let mut weights = as_float32(&weights.tensor)?.values::<f32>().to_vec();
                // The stored weights may be padded to `max_tokens`, and a config's may not.
                weights.truncate(learnt[0].1.as_array().map_or(0, Vec::len));
                learnt.push(("idf_weights", weights.into()));
            }
        }
        options.insert(spec.identity, learnt);
    }
    apply(root, &options);
    Ok(())
}

fn apply(spec: &mut Spec, options: &HashMap<usize, Vec<(&str, Json)>>) {
    for (key, value) in options.get(&spec.identity).into_iter().flatten() {
        spec.options.insert((*key).to_owned(), value.clone());
    }
    spec.children.iter_mut().for_each(|child| apply(child, options));
}

/// One token a line. The first line is empty if it is the mask.
fn tokens(file: &[u8], are_integers: bool) -> Result<Json> {
    let text = str::from_utf8(file).map_err(|error| err!(InvalidModel, "its vocabulary.txt is not UTF-8: {error}"))?;
    let lines = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).lines();
    let token = |line: &str| match are_integers {
        true => line
            .trim()
            .parse::<i64>()
            .map(Json::from)
            .map_err(|_| err!(InvalidModel, "its vocabulary.txt has {line:?}, not an integer")),
        false => Ok(line.into()),
    };
    lines.map(token).collect()
}
