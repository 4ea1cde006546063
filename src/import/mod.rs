//! Bytes to graph, and nothing else.

#[cfg(feature = "archive")]
pub(crate) mod archive;
mod builder;
pub(crate) mod flatbuffer;
pub(crate) mod flexbuffer;
pub(crate) mod foreign;
#[cfg(feature = "graphdef")]
pub(crate) mod graphdef;
#[cfg(feature = "keras")]
pub(crate) mod keras;
#[cfg(feature = "onnx")]
pub(crate) mod onnx;
#[cfg(feature = "tfjs-weights")]
pub(crate) mod tfjs_weights;
pub(crate) mod tflite;

use crate::error::Result;
use crate::tensor::Bytes;

/// The files that go with a model's own.
pub(crate) trait Companions {
    /// The file that holds or lists the weights, if they are apart from the graph.
    fn weights(&self) -> Result<Option<Bytes>>;

    /// Files by their paths from the folder of the weights file or, with none, of the model. The caller has checked
    /// that the paths stay in that folder.
    fn shards(&self, paths: &[&str]) -> Result<Vec<Bytes>>;
}

/// Whether a path means something below its folder, both to a file system and within a URL.
#[cfg(feature = "weight-files")]
fn stays_inside(path: &str) -> bool {
    let plain = path.to_ascii_lowercase().replace("%2e", ".").replace("%2f", "/").replace("%5c", "/");
    let climbs = plain.split(['/', '\\', '?', '#']).any(|part| part.trim() == "..");
    !(path.is_empty()
        || climbs
        || plain.starts_with(['/', '\\'])
        || path.contains(|c: char| c == ':' || c.is_control()))
}
