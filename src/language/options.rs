//! Choices made when a conversation starts.

use super::sampler::Sampling;
use super::{Conversation, LanguageModel};
use crate::error::Result;
use crate::interpreter::InterpreterOptions;

/// How to start a [`Conversation`]. The choices are checked by [`Self::create`].
///
/// Sampling that is not set here follows the model's files, and where they are silent takes the likeliest token.
#[derive(Clone, Debug, Default)]
pub struct ConversationOptions {
    pub(super) interpreter: InterpreterOptions,
    pub(super) system_prompt: Option<String>,
    pub(super) is_raw: bool,
    pub(super) max_tokens: Option<usize>,
    pub(super) stop_sequences: Vec<String>,
    pub(super) seed: Option<u64>,
    temperature: Option<f32>,
    top_k: Option<usize>,
    top_p: Option<f32>,
    repetition_penalty: Option<f32>,
}

impl ConversationOptions {
    /// The defaults: a chat on one thread, with replies of any length.
    pub fn new() -> Self {
        Self::default()
    }

    /// Copies the threads, the instruction set and the resolver.
    pub fn interpreter(&mut self, options: &InterpreterOptions) -> &mut Self {
        self.interpreter = options.clone();
        self
    }

    /// Starts the chat with a message from the system.
    pub fn system_prompt(&mut self, text: &str) -> &mut Self {
        self.system_prompt = Some(text.to_owned());
        self
    }

    /// Leaves out the chat template: each message is text to continue, in which special tokens count.
    pub fn raw(&mut self, is_raw: bool) -> &mut Self {
        self.is_raw = is_raw;
        self
    }

    /// Ends each reply after this many tokens.
    pub fn max_tokens(&mut self, count: usize) -> &mut Self {
        self.max_tokens = Some(count);
        self
    }

    /// Adds a text before which a reply ends. It is never part of the reply.
    pub fn stop_sequence(&mut self, text: &str) -> &mut Self {
        self.stop_sequences.push(text.to_owned());
        self
    }

    /// Divides the logits before sampling. Zero takes the likeliest token.
    pub fn temperature(&mut self, temperature: f32) -> &mut Self {
        self.temperature = Some(temperature);
        self
    }

    /// Samples from this many of the likeliest tokens, or with zero from all.
    pub fn top_k(&mut self, count: usize) -> &mut Self {
        self.top_k = Some(count);
        self
    }

    /// Samples from the fewest tokens that have this much of the probability: above 0, and at most 1.
    pub fn top_p(&mut self, share: f32) -> &mut Self {
        self.top_p = Some(share);
        self
    }

    /// Above 1, makes each token that is in the conversation less likely to come again.
    pub fn repetition_penalty(&mut self, penalty: f32) -> &mut Self {
        self.repetition_penalty = Some(penalty);
        self
    }

    /// Makes the random choices repeatable.
    pub fn seed(&mut self, seed: u64) -> &mut Self {
        self.seed = Some(seed);
        self
    }

    /// Starts a conversation.
    pub fn create(&self, model: &LanguageModel) -> Result<Conversation> {
        Conversation::create(model, self)
    }

    pub(super) fn sampling(&self, of_model: Sampling) -> Sampling {
        // Asking for a limit on sampling is asking for sampling.
        let wants_sampling = self.top_k.is_some() || self.top_p.is_some();
        let usual_temperature = if wants_sampling && of_model.temperature == 0.0 { 1.0 } else { of_model.temperature };
        Sampling {
            temperature: self.temperature.unwrap_or(usual_temperature),
            top_k: self.top_k.unwrap_or(of_model.top_k),
            top_p: self.top_p.unwrap_or(of_model.top_p),
            repetition_penalty: self.repetition_penalty.unwrap_or(of_model.repetition_penalty),
        }
    }
}
