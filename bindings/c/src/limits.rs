//! The limits that a model is held to.

use engine::Limit;

use crate::status::{Failure, Result, SERIN_INVALID_ARGUMENT};

/// Something that a model could otherwise make as large as it likes. Going past one gives `SERIN_LIMIT_EXCEEDED`.
pub type SerinLimit = i32;

/// The bytes in one of a model's files. By default, 16 GiB.
pub const SERIN_LIMIT_FILE_BYTES: SerinLimit = 0;
/// The nodes in a model, and likewise its tensors. By default, 1,000,000.
pub const SERIN_LIMIT_NODES: SerinLimit = 1;
/// The dimensions of a tensor. By default, and at most, 16.
pub const SERIN_LIMIT_RANK: SerinLimit = 2;
/// The elements of a tensor. By default, and at most, 2^31 - 1.
pub const SERIN_LIMIT_ELEMENTS: SerinLimit = 3;
/// How deep subgraphs call each other. By default, 32; at most 256, for which the stack must have room.
pub const SERIN_LIMIT_NESTING: SerinLimit = 4;
/// The bytes of tensors, packed weights and arenas that a model and all its interpreters hold at once. By default,
/// the device's physical memory.
pub const SERIN_LIMIT_MEMORY_BYTES: SerinLimit = 5;
/// The pixels in an image that a pipeline decodes. By default, 2^28.
pub const SERIN_LIMIT_IMAGE_PIXELS: SerinLimit = 6;
/// The bytes that one file in an archive unpacks to. By default, 4 GiB.
pub const SERIN_LIMIT_ARCHIVE_BYTES: SerinLimit = 7;

pub(crate) fn limit(code: SerinLimit) -> Result<Limit> {
    Limit::from_code(code).ok_or_else(|| Failure(SERIN_INVALID_ARGUMENT, format!("{code} is not a limit")))
}
