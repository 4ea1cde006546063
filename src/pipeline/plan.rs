//! One signature's description, checked against the model and made ready to run.

use std::sync::Arc;

use serde_json::Value;

use super::decode::{self, Feature, Geometry, ImageDecoder, picture_size};
use super::description::{Fields, Files, Object, entries};
use super::ports::Ports;
use super::postprocess::{self, Output};
use super::stage::{Linker, OwnStage, Registry};
use super::state::StatePolicy;
use crate::error::{Error, Result, bail, ensure};

pub(super) struct Plan {
    pub features: Vec<Feature>,
    /// Whether a call takes one `tf.Example` that holds the features.
    pub takes_example: bool,
    pub preprocess: Option<OwnStage>,
    pub runs_model: bool,
    pub inference: Option<OwnStage>,
    pub outputs: Vec<Output>,
    /// In place of the other outputs.
    #[cfg(feature = "speech")]
    pub transcript: Option<super::speech::Transcript>,
    pub postprocess: Option<OwnStage>,
    pub state: StatePolicy,
    pub ports: Ports,
    pub output_names: Vec<Arc<str>>,
    /// For items that bring no picture: the model's own input stands for it.
    pub geometry: Geometry,
    pub description: String,
}

impl Plan {
    pub fn new(pipeline: &Object, files: &Files, ports: Ports, registry: Option<&Registry>) -> Result<Self> {
        let fields = Fields::unchecked(pipeline);
        let parameters = Value::from(fields.object("parameters")?.cloned().unwrap_or_default());
        let linker = Linker { registry, parameters: parameters.to_string().into() };
        let preprocess = linker.link_key(fields, "preprocess", &[], &[])?;
        let inference = linker.link_key(fields, "inference", &["model", "none"], &[])?;
        let postprocess = linker.link_key(fields, "postprocess", &[], &[])?;
        let runs_model = fields.get("inference").is_none_or(|inference| inference != "none");
        let feeds_model = runs_model && preprocess.is_none() && inference.is_none();

        let context = decode::Context { files, ports: &ports.inputs, linker: &linker, feeds_model };
        let features = build_all(pipeline, "input", &|position, entry| Feature::new(position, entry, &context))?;
        check_unique("inputs", features.iter().map(|feature| &*feature.name))?;
        if feeds_model {
            check_feeds(&features, &ports)?;
        }
        // What the app's own stages produce is known only when they have run.
        let reads_model = runs_model && inference.is_none() && postprocess.is_none();
        let input_size = picture_size(&ports.inputs);
        let context = postprocess::Context {
            files,
            ports: reads_model.then_some(&ports.outputs[..]),
            input_size,
            takes_sound: features.iter().any(|feature| feature.description["type"] == "audio"),
        };
        let build_outputs = || build_all(pipeline, "output", &|position, entry| Output::new(position, entry, &context));
        #[cfg(feature = "speech")]
        let transcript = super::speech::Transcript::find(pipeline, files, &ports.outputs)
            .map_err(|error| error.within(&"output 0"))?;
        #[cfg(feature = "speech")]
        let outputs = if transcript.is_some() {
            let has_spectrogram =
                matches!(&features[..], [sound] if sound.windows().is_some_and(|it| it.has_log_mel()));
            let is_plain = has_spectrogram && feeds_model && reads_model;
            ensure!(
                is_plain,
                InvalidArgument,
                "a transcript takes one audio input with 'log_mel', and no stage of the app's"
            );
            Vec::new()
        } else {
            build_outputs()?
        };
        #[cfg(not(feature = "speech"))]
        let outputs = build_outputs()?;
        check_unique("outputs", outputs.iter().filter_map(Output::name))?;

        let mut description = pipeline.clone();
        description.insert("inputs".into(), features.iter().map(|feature| feature.description.clone()).collect());
        description.insert("parameters".into(), parameters);
        Ok(Self {
            takes_example: fields.flag("example")?.unwrap_or(false),
            output_names: ports.outputs.iter().map(|port| port.name.as_str().into()).collect(),
            geometry: Geometry::identity(input_size),
            state: StatePolicy::read(fields)?,
            description: Value::from(description).to_string(),
            features,
            preprocess,
            runs_model,
            inference,
            outputs,
            #[cfg(feature = "speech")]
            transcript,
            postprocess,
            ports,
        })
    }

    /// Whether the decoders' results go to the model as they are.
    pub fn feeds_model(&self) -> bool {
        self.runs_model && self.preprocess.is_none() && self.inference.is_none()
    }

    /// The decoder of its one input, if that is a picture which goes to the model as it is.
    pub fn picture_decoder(&self) -> Option<&ImageDecoder> {
        let [feature] = &self.features[..] else { return None };
        feature.direct().filter(|_| self.feeds_model() && !self.takes_example)
    }
}

/// Builds each entry of the list of this `side`: "input" or "output".
fn build_all<T>(pipeline: &Object, side: &str, build: &dyn Fn(usize, &Object) -> Result<T>) -> Result<Vec<T>> {
    let place = |position: usize, entry: &Object, error: Error| match entry.get("name").and_then(Value::as_str) {
        Some(name) => error.within(&format_args!("{side} '{}'", name.escape_debug())),
        None => error.within(&format_args!("{side} {position}")),
    };
    let entries = entries(pipeline, &format!("{side}s"))?.into_iter().enumerate();
    entries.map(|(position, entry)| build(position, entry).map_err(|error| place(position, entry, error))).collect()
}

fn check_unique<'a>(list: &str, names: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut seen = std::collections::BTreeSet::new();
    for name in names {
        ensure!(
            seen.insert(name),
            InvalidArgument,
            "two {list} are called '{}'; give each a 'name'",
            name.escape_debug()
        );
    }
    Ok(())
}

/// An input that nothing fills would silently stay zero.
fn check_feeds(features: &[Feature], ports: &Ports) -> Result<()> {
    for (index, port) in ports.inputs.iter().enumerate() {
        let name = port.name.escape_debug();
        match features.iter().flat_map(|feature| &feature.slots).filter(|slot| slot.input == Some(index)).count() {
            0 => bail!(
                InvalidArgument,
                "nothing feeds the model's input '{name}'; list it in 'inputs', with a 'default' if it is constant"
            ),
            1 => {}
            _ => bail!(InvalidArgument, "several inputs feed the model's input '{name}'; give each its 'tensor'"),
        }
    }
    Ok(())
}
