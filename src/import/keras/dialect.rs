//! Which Keras wrote a config. Serin computes as that one does.

use serde_json::Value as Json;

use crate::error::{Result, bail};

/// What `keras.backend.epsilon()` gives: the floor under a root or a divisor.
pub(super) const KERAS_EPSILON: f32 = 1e-7;

/// A generation of Keras. The two write configs differently, and a few of their layers compute differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// Keras 2, `tf_keras` and TF.js: the legacy form.
    Keras2,
    /// Keras 3.
    Keras3,
}

impl Version {
    /// The generation with this number, 2 or 3.
    pub fn from_number(number: i32) -> Result<Self> {
        match number {
            2 => Ok(Self::Keras2),
            3 => Ok(Self::Keras3),
            _ => bail!(InvalidArgument, "the version of Keras is 2 or 3, not {number}"),
        }
    }

    /// 2 or 3.
    pub fn number(self) -> i32 {
        if self == Self::Keras3 { 3 } else { 2 }
    }
}

/// The Keras that wrote a config.
#[derive(Clone, Debug)]
pub(crate) struct Dialect {
    pub version: Version,
    /// The release, such as `3.4.1` or `tfjs-layers 4.22.0`, if the file states it.
    pub release: Option<String>,
}

impl Dialect {
    /// Goes by the release that the file states, or else by the config's spelling.
    pub fn of(release: Option<String>, config: &Json) -> Self {
        let is_keras3 = match release.as_deref().and_then(|release| number_in(release, MAJOR)) {
            Some(major) => major >= 3,
            None => is_spelt_as_keras3(config) || is_handwritten_for_keras3(config),
        };
        Self { version: if is_keras3 { Version::Keras3 } else { Version::Keras2 }, release }
    }

    /// Whether the model was saved from TF.js itself. One that its converter wrote keeps the release of its Keras.
    pub fn is_tfjs(&self) -> bool {
        self.release.as_deref().is_some_and(|release| release.starts_with("tfjs-layers"))
    }

    /// Whether this is Keras 3.`minor` or later. A config of Keras 3 that states no release is taken as the latest.
    pub fn is_since_keras3(&self, minor: u32) -> bool {
        let own = self.release.as_deref().and_then(|release| number_in(release, MINOR));
        self.version == Version::Keras3 && own.is_none_or(|own| own >= minor)
    }

    /// Whether a `Discretization` layer with this `dtype` numbers its buckets in int32, as it does since Keras 3.12.
    pub fn numbers_buckets_in_int32(&self, dtype: Option<&str>) -> bool {
        // Only the earlier releases write int64 of their own accord.
        let seems_earlier = self.release.is_none() && dtype == Some("int64");
        self.is_since_keras3(12) && !seems_earlier
    }
}

/// The positions of the numbers in a release's name.
const MAJOR: usize = 0;
const MINOR: usize = 1;

fn number_in(release: &str, position: usize) -> Option<u32> {
    release.split('.').nth(position)?.parse().ok()
}

fn is_spelt_as_keras3(layer: &Json) -> bool {
    let options = &layer["config"];
    let has_policy = matches!(options["dtype"]["class_name"].as_str(), Some("DTypePolicy" | "FloatDTypePolicy"));
    has_policy
        || layer["module"].as_str().is_some_and(|module| module.starts_with("keras.src.ops"))
        || options.get("batch_shape").is_some()
        || layer["inbound_nodes"][0].get("args").is_some()
        || options["layers"].as_array().is_some_and(|layers| layers.iter().any(is_spelt_as_keras3))
}

/// Keras 2 states a type for every layer, so a config with a module and no type was written for Keras 3.
fn is_handwritten_for_keras3(layer: &Json) -> bool {
    let options = &layer["config"];
    layer.get("module").is_some() && options["dtype"].is_null() && options["layers"].is_null()
}
