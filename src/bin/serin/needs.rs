//! `serin needs`: what a build for given models only must keep.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serin::Model;

use crate::report::printable;

/// List the operators and arithmetic that .tflite models need, as the variable SERIN_KEEP takes them.
#[derive(Args)]
pub struct Needs {
    /// The models' files.
    #[arg(required = true, value_name = "MODEL")]
    models: Vec<PathBuf>,
}

impl Needs {
    pub fn execute(&self, out: &mut dyn Write) -> Result<()> {
        let mut needs = BTreeSet::new();
        for path in &self.models {
            let model = Model::from_file(path).with_context(|| format!("cannot trim to {}", path.display()))?;
            let missing: BTreeSet<_> =
                model.nodes().filter_map(|node| Some((node.operator(), node.unsupported()?))).collect();
            for (operator, reason) in missing {
                log::warn!("{} needs {}: {reason}", path.display(), printable(operator));
            }
            needs.extend(model.needs().into_iter().filter(|name| is_one_word(name)).map(str::to_owned));
        }
        // An empty list would stand for an ordinary build.
        ensure!(!needs.is_empty(), "the models have no operators");
        Ok(needs.iter().try_for_each(|name| writeln!(out, "{name}"))?)
    }
}

/// A file may give a custom operator any name. Those that Serin has are single words.
fn is_one_word(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic())
}
