//! What the metadata says of classes, masks and embeddings.

use serde_json::{Value, json};

use super::schema::{calibration, content, file, segmenter, threshold, unit};
use super::{Annotated, detector, find_custom, find_unit};
use crate::error::Result;
use crate::import::flatbuffer::Table;
use crate::pipeline::description::{Fields, Files};
use crate::pipeline::labels::{ClassCount, Labels};
use crate::pipeline::roles::Role;
use crate::pipeline::spec::Spec;

/// A shorter vector is more likely a few measurements than an embedding.
const SHORTEST_EMBEDDING: i64 = 8;

pub(super) fn describe(main: Table<'_>, outputs: &[Annotated<'_>], files: &Files) -> Result<Vec<Value>> {
    if let Some(entries) = detector::describe(main, outputs)? {
        return Ok(entries);
    }
    let is_alone = outputs.len() == 1;
    let describe = |output: &Annotated<'_>| {
        let mut entry = describe_one(main, output, is_alone)?;
        // The tools that write metadata can list several outputs in another order than the model's.
        if !is_alone && entry["type"] == "classes" && labels_misfit(&entry, output, files) {
            log::warn!("the labels {} do not fit output '{}', which stays a tensor", entry["labels"], output.port.name);
            entry = json!({});
        }
        // With several outputs, names tell their findings apart.
        if !is_alone && entry.get("type").is_some() {
            entry["name"] = output.port.name.as_str().into();
        }
        entry["tensor"] = output.position.into();
        Ok(entry)
    };
    outputs.iter().map(describe).collect()
}

fn describe_one(main: Table<'_>, output: &Annotated<'_>, is_alone: bool) -> Result<Value> {
    if !main.is_present() {
        return Ok(json!({}));
    }
    let labels = output.labels()?;
    let shape = output.port.spec.shape.as_deref().unwrap_or_default();
    let is_grid = matches!(*shape, [_, rows, columns, _] if rows > 1 && columns > 1);
    let is_picture = output.content == content::IMAGE;
    if (is_picture || is_grid) && labels.is_some() || is_picture && output.is_called(&["mask", "segment"]) {
        let activation = find_custom(main, segmenter::NAME)?.get::<u8>(segmenter::ACTIVATION)?;
        let activation = segmenter::ACTIVATIONS.get(usize::from(activation));
        return Ok(json!({"type": "mask", "labels": labels, "activation": activation}));
    }
    // Many models are published with metadata that says nothing of their one output.
    let is_bare_vector = is_alone
        && matches!(*shape, [1 | Spec::FREE, len] | [1 | Spec::FREE, 1, 1, len] if len >= SHORTEST_EMBEDDING)
        && (output.content == content::NONE || output.is_called(&["feature"]));
    let has_scores =
        output.is_called(&["probabilit"]) && !is_grid || is_bare_vector && output.port.role == Role::Softmax;
    if has_scores || output.file(file::KIND_AXIS_LABELS)?.is_some() {
        let mut entry = json!({"type": "classes", "labels": labels});
        add_scoring(&mut entry, output)?;
        return Ok(entry);
    }
    if output.is_called(&["embedding"]) || is_bare_vector && matches!(output.port.role, Role::Unknown | Role::Linear) {
        return Ok(json!({"type": "embedding", "normalize": false}));
    }
    Ok(json!({}))
}

fn labels_misfit(entry: &Value, output: &Annotated<'_>, files: &Files) -> bool {
    let labels = entry.as_object().and_then(|entry| Labels::read(Fields::unchecked(entry), files).ok()?);
    let Some((labels, scores)) = labels.zip(output.port.spec.last_size()) else { return false };
    let is_binary = scores == 1 && labels.len() == 2 && output.port.role == Role::Sigmoid;
    !is_binary && labels.naming(ClassCount::Scored(scores)).is_err()
}

pub(super) fn add_scoring(entry: &mut Value, scores: &Annotated<'_>) -> Result<()> {
    if let Some(options) = find_unit(&scores.units, unit::THRESHOLD)? {
        entry["threshold"] = options.get::<f32>(threshold::SCORE)?.into();
    }
    if let Some(options) = find_unit(&scores.units, unit::CALIBRATION)? {
        let transform = calibration::TRANSFORMS.get(usize::from(options.get::<u8>(calibration::TRANSFORM)?));
        entry["calibration"] = scores.file(file::KIND_CALIBRATION)?.into();
        entry["calibration_transform"] = transform.copied().unwrap_or("unknown").into();
        entry["calibration_default"] = options.get::<f32>(calibration::DEFAULT_SCORE)?.into();
    }
    Ok(())
}
