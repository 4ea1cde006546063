//! Text to token ids and back, and chat templates.
//!
//! Text passes through these stages, which a `tokenizer.json` spells out and a SentencePiece model has built in:
//!
//! 1. [`added`] tokens are cut out of it.
//! 2. What lies between them is [normalised](normalize).
//! 3. That is [split] into words.
//! 4. A [`model`] cuts each word into the pieces of a [`vocabulary`].
//!
//! [`decode`] goes the other way, a token at a time.

mod added;
mod byte_level;
mod chat;
mod decode;
mod json;
pub(crate) mod model;
pub(crate) mod normalize;
mod pattern;
pub(crate) mod sentencepiece;
pub(crate) mod split;
#[cfg(test)]
mod tests;
mod tokenizer;
pub(crate) mod vocabulary;

pub(crate) use chat::{ChatTemplate, Message};
pub(crate) use decode::Decoder;
pub(crate) use tokenizer::Tokenizer;

/// The longest text, in bytes.
pub(crate) const MAX_TEXT: usize = 1 << 24;

/// Says which tokens a text may become. In a chat, those that mark turns are not among them.
pub(crate) type Allowed<'a> = &'a dyn Fn(u32) -> bool;
