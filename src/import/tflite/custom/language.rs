//! The custom operators of language models.

use crate::error::{Result, bail, err};
use crate::import::flexbuffer::Flex;
use crate::import::tflite::node::{Row, op};
use crate::ops::language::{Experts, GatedDelta};

pub(super) const ROWS: &[Row] = &[
    // Its options choose between ways to compute the same result.
    ("gated_delta_update", |_| op(GatedDelta)),
    ("moe", |node| {
        let map = Flex::root(node.custom_options())?;
        let is_quantized = match text(map, "weight_type")? {
            Some("fp32") => false,
            Some("int8") => true,
            other => bail!(Unsupported, "experts with {:?} weights are not supported", other.unwrap_or_default()),
        };
        let approximates = match text(map, "activation")? {
            None | Some("gelu") => false,
            Some("gelu_tanh") => true,
            Some(other) => bail!(Unsupported, "experts with the activation {other:?} are not supported"),
        };
        op(Experts { is_quantized, approximates })
    }),
];

fn text<'a>(map: Flex<'a>, key: &'static str) -> Result<Option<&'a str>> {
    let value = map.get(key)?;
    let read = || str::from_utf8(value.bytes()?).map_err(|_| err!(InvalidModel, "the option '{key}' is not in UTF-8"));
    (!value.is_null()).then(read).transpose()
}
