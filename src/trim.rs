//! What a build for given models only has kept.
//!
//! If the variable `SERIN_KEEP` is set while Serin is compiled, it lists the `.tflite` operators and the [`Part`]s to
//! keep, as `serin needs` prints them. Everything here is then a constant, so the optimiser drops the code that lies
//! behind a false one. Without the variable, everything is kept.
//!
//! Code that has no mark is kept whenever kept code calls it. So a forgotten mark costs room, and nothing else.

use crate::error::{Error, Result, err};

const LIST: &[u8] = match option_env!("SERIN_KEEP") {
    Some(list) => list.as_bytes().trim_ascii(),
    None => &[],
};

pub(crate) const IS_TRIMMED: bool = !LIST.is_empty();

/// Code that is not one operator's own, and that many models do without. `ops/parts.rs` says which nodes need each.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    pub name: &'static str,
    is_kept: bool,
}

/// Every arithmetic of layers but that from bytes to bytes, the inner loops that multiply floats, and the
/// passes for float layers.
pub(crate) const FLOAT_LAYERS: Part = Part::new("float-layers");
/// The inner loops of layers that multiply integers.
pub(crate) const INTEGER_LAYERS: Part = Part::new("integer-layers");
/// The inner loops for depthwise windows that are five taps wide. Without them, those for any width serve.
pub(crate) const FIVE_TAP_WINDOWS: Part = Part::new("five-tap-windows");
/// Elementwise functions and softmax on floats, and the passes that merge such nodes.
pub(crate) const FLOAT_MATH: Part = Part::new("float-math");
/// Binary functions and reductions on what is neither quantised nor a float of up to 32 bits, and reductions of int16.
pub(crate) const OTHER_MATH: Part = Part::new("other-math");
/// The passes that start from a matrix product of floats, and the operators that they make.
pub(crate) const PRODUCT_FUSIONS: Part = Part::new("product-fusions");
/// The pass that moves the strides of pointwise layers back, and the pools that it makes.
pub(crate) const STRIDE_MOVES: Part = Part::new("stride-moves");
/// The pass that turns variables into plain values.
pub(crate) const VARIABLES: Part = Part::new("variables");
/// The passes that start from a transpose.
pub(crate) const TRANSPOSE_FUSIONS: Part = Part::new("transpose-fusions");

impl Part {
    const fn new(name: &'static str) -> Self {
        // These features make nodes that are in no `.tflite` file, and so may need any part.
        let needs_all = cfg!(any(feature = "graphdef", feature = "keras", feature = "language", feature = "onnx"));
        Self { name, is_kept: needs_all || keeps(name) }
    }

    #[inline(always)]
    pub const fn is_kept(self) -> bool {
        self.is_kept
    }

    /// Guards the code that follows.
    #[inline(always)]
    pub fn require(self) -> Result<()> {
        if self.is_kept() { Ok(()) } else { Err(lacks(self.name)) }
    }
}

/// Whether the build has the operator or the part with this name.
pub(crate) const fn keeps(name: &str) -> bool {
    !IS_TRIMMED || has_word(LIST, name.as_bytes())
}

pub(crate) fn lacks(what: &str) -> Error {
    err!(Unsupported, "this build of Serin was trimmed to other models, and lacks {what}")
}

// By hand, since a constant can neither split nor compare strings.
const fn has_word(text: &[u8], word: &[u8]) -> bool {
    let mut start = 0;
    while start < text.len() {
        let mut len = 0;
        let mut is_prefix = true;
        while start + len < text.len() && !text[start + len].is_ascii_whitespace() {
            is_prefix &= len < word.len() && word[len] == text[start + len];
            len += 1;
        }
        if is_prefix && len == word.len() {
            return true;
        }
        start += len + 1;
    }
    false
}

#[cfg(test)]
#[test]
fn only_whole_words_are_found() {
    let has = |word: &str| has_word(b"ADD_N  CONV_2D\r\nPAD", word.as_bytes());
    assert!(["ADD_N", "CONV_2D", "PAD"].into_iter().all(has));
    assert!(!["ADD", "N", "PADV2", "DEPTHWISE_CONV_2D", "CONV_3D"].into_iter().any(has));
}
