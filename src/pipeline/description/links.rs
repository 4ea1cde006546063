//! The description of each further model in a chain: what that model says of itself, changed by its link's keys.

use std::path::Path;

use serde_json::Value;

use super::{CUT_KEYS, DEFAULT_SIGNATURE, Description, Fields, Files, Object, entries_mut, missing, rename_files};
use crate::error::Result;
use crate::load::bundle;
use crate::model::Model;

/// The keys of a link that are a pipeline file for its model.
pub(in crate::pipeline) const PIPELINE_KEYS: [&[&str]; 2] = [&["inputs", "outputs"], CUT_KEYS];

fn pipeline_keys_of(object: &Object) -> Object {
    let is_wanted = |key: &str| PIPELINE_KEYS.iter().any(|keys| keys.contains(&key));
    object.iter().filter(|(key, _)| is_wanted(key)).map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// Reads the files that the links of a pipeline file name.
pub(super) fn add_files(pipeline: &mut Object, folder: &Path, files: &mut Files) -> Result<()> {
    for link in entries_mut(pipeline, "chain") {
        if let Some(Value::String(name)) = link.get_mut("model") {
            *name = files.add(folder, name)?;
        }
        // A name that is not on the disk may be that of a file within the link's model.
        rename_files(link, &mut |name| {
            if folder.join(name).is_file() { files.add(folder, name) } else { Ok(name.into()) }
        })?;
    }
    Ok(())
}

impl Description {
    pub fn of_link(&self, link: &Object) -> Result<Self> {
        let fields = Fields::unchecked(link);
        let name = fields.text("model")?.ok_or_else(|| missing("model"))?;
        let model = Model::of_part(&self.files.read(name)?).map_err(|error| error.within(&format_args!("{name:?}")))?;
        let mut description = Self::new(&model, &[])?;
        if fields.flag("metadata")? == Some(false) {
            description.stored = [(DEFAULT_SIGNATURE.into(), Object::new().into())].into_iter().collect();
        }
        let mut overlay = pipeline_keys_of(link);
        rename_files(&mut overlay, &mut |name| {
            if name.starts_with(bundle::FOLDER) || self.files.is_added(name) {
                description.files.insert(name, self.files.read(name)?);
            }
            Ok(name.into())
        })?;
        description.overlays.push(overlay);
        Ok(description)
    }
}

/// Makes a link hold the whole of its model's resolved `pipeline`, so that it no longer depends on the metadata.
pub(in crate::pipeline) fn make_whole(link: &mut Object, pipeline: &Object) {
    link.extend(pipeline_keys_of(pipeline));
    link.insert("metadata".into(), false.into());
}
