//! Gathers the files that a bundle's pipelines name.

use serde_json::Value;

use super::{Files, Object, rename_files};
use crate::error::Result;
use crate::load::bundle;
use crate::tensor::Bytes;

#[derive(Default)]
pub(in crate::pipeline) struct Packer {
    /// By their names in the bundle.
    pub(super) files: Vec<(String, Bytes)>,
}

impl Packer {
    /// Takes the files that a pipeline's inputs and outputs name, and has them name the bundle's copies.
    pub fn pack_pipeline(&mut self, pipeline: &mut Object, files: &Files) -> Result<()> {
        rename_files(pipeline, &mut |name| self.pack(name, files))
    }

    /// As [`Self::pack_pipeline`], for the model of a link.
    pub fn pack_model(&mut self, link: &mut Object, files: &Files) -> Result<()> {
        if let Some(Value::String(name)) = link.get_mut("model") {
            *name = self.pack(name, files)?;
        }
        Ok(())
    }

    fn pack(&mut self, name: &str, files: &Files) -> Result<String> {
        if files.is_attached(name) && !name.starts_with(bundle::FOLDER) {
            return Ok(name.into());
        }
        let bytes = files.read(name)?;
        let index = self.files.iter().position(|(_, other)| **other == *bytes).unwrap_or(self.files.len());
        if index == self.files.len() {
            let plain = name.rsplit(['/', '\\']).next().unwrap_or_default();
            let plain = plain.replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "_");
            self.files.push((format!("{}files/{index}/{plain}", bundle::FOLDER), bytes));
        }
        Ok(self.files[index].0.clone())
    }
}
