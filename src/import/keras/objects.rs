//! The custom objects: layers and functions that the app supplies.

use std::any::Any;
use std::fmt::Debug;

use serde_json::Value as Json;

use crate::error::Result;
use crate::graph::{Node, Subgraph};

/// The shape of each input or each output of a node.
pub(crate) type ShapeList = Vec<Vec<usize>>;

/// What follows a layer's name where the app registers it, to say whether it has `supports_masking`. No file says so.
pub(super) const KEEPS_MASK: &str = ":keeps_mask";
pub(super) const DROPS_MASK: &str = ":drops_mask";

/// The layers and functions that the app supplies.
pub(crate) trait CustomObjects: Any + Debug + Send + Sync {
    fn has(&self, _name: &str) -> bool {
        false
    }

    /// What the app's operator for a node says of its outputs, for each set of input shapes.
    fn output_shapes(&self, _: &Subgraph, _: &Node, _inputs: &[ShapeList]) -> Result<Vec<Result<Option<ShapeList>>>> {
        Ok(Vec::new())
    }
}

/// None at all.
impl CustomObjects for () {}

/// The name of a function, or of the class that stands for one.
pub(super) fn function_name(value: &Json) -> Option<&str> {
    [value, &value["config"], &value["class_name"]].into_iter().find_map(Json::as_str)
}

/// The activation inside the wrapper that quantisation-aware training puts around it, or else the value itself.
pub(super) fn trained_activation(value: &Json) -> &Json {
    if value["class_name"] == "QuantizeAwareActivation" { &value["config"]["activation"] } else { value }
}

/// The name under which the app registered an object: with its package, as in `Demo>cube`, or without.
pub(super) fn registered_as<'a>(name: &'a str, custom: &dyn CustomObjects) -> Option<&'a str> {
    [name, name.rsplit('>').next()?].into_iter().find(|name| custom.has(name))
}
