//! Messages in, and replies out a few characters at a time.

use std::fmt;

use super::network::Network;
use super::sampler::Sampler;
use super::stops::{Scan, scan};
use super::transcript::Transcript;
use super::{ConversationOptions, LanguageModel};
use crate::error::{ErrorKind, Result, ensure};
use crate::text::Decoder;
use crate::threads::CancelToken;

/// Why a reply ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StopReason {
    /// The model had no more to say.
    EndOfTurn,
    /// One of the app's stop sequences came.
    StopSequence,
    /// It had as many tokens as the options allow.
    MaxTokens,
    /// The conversation fills the model's context. Only a reset lets it go on.
    ContextFull,
    /// It was cancelled, or another message was sent, or a call failed.
    Cancelled,
}

/// A chat with a [`LanguageModel`], which it keeps alive. Each turn computes only what is new.
pub struct Conversation {
    model: LanguageModel,
    network: Network,
    sampler: Sampler,
    transcript: Transcript,
    max_tokens: usize,
    /// The app's, and then the model's.
    stop_sequences: Vec<String>,
    cancel: CancelToken,
    logits: Vec<f32>,
    /// The latest.
    exchange: Exchange,
}

/// One message and its reply.
struct Exchange {
    message: String,
    /// The prompt's, and then the reply's.
    tokens: Vec<u32>,
    prompt_len: usize,
    decoder: Decoder,
    reply: String,
    /// How much of the reply the app has been given.
    given: usize,
    is_running: bool,
    stop_reason: Option<StopReason>,
}

impl Exchange {
    fn none() -> Self {
        Self { is_running: false, ..Self::new("", Vec::new(), false) }
    }

    fn new(message: &str, prompt: Vec<u32>, continues_text: bool) -> Self {
        Self {
            message: message.to_owned(),
            prompt_len: prompt.len(),
            tokens: prompt,
            decoder: Decoder::new(continues_text),
            reply: String::new(),
            given: 0,
            is_running: true,
            stop_reason: None,
        }
    }
}

impl Conversation {
    /// A chat with the default [`ConversationOptions`].
    pub fn new(model: &LanguageModel) -> Result<Self> {
        ConversationOptions::new().create(model)
    }

    pub(super) fn create(model: &LanguageModel, options: &ConversationOptions) -> Result<Self> {
        let ConversationOptions { system_prompt, stop_sequences, is_raw, .. } = options;
        ensure!(!stop_sequences.iter().any(String::is_empty), InvalidArgument, "a stop sequence is empty");
        ensure!(!is_raw || system_prompt.is_none(), InvalidArgument, "raw text has no system prompt");
        let sampling = options.sampling(model.0.sampling);
        Ok(Self {
            model: model.clone(),
            sampler: Sampler::new(sampling, options.seed.unwrap_or_else(|| fastrand::u64(..)))?,
            network: Network::new(model, &options.interpreter)?,
            transcript: match is_raw {
                true => Transcript::Raw(Vec::new()),
                false => Transcript::Chat { system_prompt: system_prompt.clone(), turns: Vec::new() },
            },
            max_tokens: options.max_tokens.unwrap_or(usize::MAX),
            stop_sequences: [&stop_sequences[..], &model.0.stops.texts].concat(),
            cancel: CancelToken::new(),
            logits: Vec::new(),
            exchange: Exchange::none(),
        })
    }

    /// Sends the user's message, and gives the reply, which is computed as it is read.
    ///
    /// A reply that has not been read to its end stays in the conversation as far as it was read. A message that fails,
    /// as one past the context does, is not added.
    pub fn send(&mut self, message: &str) -> Result<Reply<'_>> {
        self.abandon();
        self.cancel.reset();
        let prompt = self.transcript.prompt(&self.model.0, message)?;
        let count = prompt.len();
        let context = self.model.context_length();
        ensure!(count > 0, InvalidArgument, "there is no text to continue");
        ensure!(
            count <= context,
            LimitExceeded,
            "the prompt has {count} tokens, and the model's context holds {context}"
        );
        self.exchange = Exchange::new(message, prompt, matches!(self.transcript, Transcript::Raw(_)));
        Ok(Reply(self))
    }

    /// Computes the next whole characters of the latest reply, or gives `None` once it has ended.
    pub fn next_text(&mut self) -> Result<Option<&str>> {
        let start = self.exchange.given;
        while self.exchange.is_running && self.exchange.given == start {
            match self.advance() {
                Err(error) if error.kind() == ErrorKind::Cancelled => self.abandon(),
                result => result.inspect_err(|_| self.abandon())?,
            }
        }
        Ok(Some(&self.exchange.reply[start..self.exchange.given]).filter(|text| !text.is_empty()))
    }

    /// Why the latest reply ended, once it has.
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.exchange.stop_reason
    }

    /// The tokens that the latest reply follows: the whole conversation up to it.
    pub fn prompt_tokens(&self) -> &[u32] {
        &self.exchange.tokens[..self.exchange.prompt_len]
    }

    /// The tokens of the latest reply so far, without the one that ends a turn.
    pub fn reply_tokens(&self) -> &[u32] {
        &self.exchange.tokens[self.exchange.prompt_len..]
    }

    /// The token with which any thread can end the reply in progress, even while its prompt is read. Each message
    /// resets it.
    pub fn cancel_token(&self) -> CancelToken {
        self.cancel.clone()
    }

    /// Forgets every turn. The system prompt stays, and a seed starts again.
    pub fn reset(&mut self) {
        self.exchange = Exchange::none();
        self.transcript.clear();
        self.sampler.reset();
        self.network.reset();
    }

    /// Adds one token to the reply, or ends it.
    fn advance(&mut self) -> Result<()> {
        ensure!(!self.cancel.is_cancelled(), Cancelled, "the reply was cancelled");
        if self.reply_tokens().len() >= self.max_tokens {
            self.finish(StopReason::MaxTokens);
        } else if self.exchange.tokens.len() >= self.model.context_length() {
            self.finish(StopReason::ContextFull);
        } else {
            let token = self.next_token()?;
            if self.model.0.stops.tokens.contains(&token) {
                self.finish(StopReason::EndOfTurn);
            } else {
                self.append(token);
            }
        }
        Ok(())
    }

    fn next_token(&mut self) -> Result<u32> {
        let model = &self.model.0;
        self.network.logits_after(&self.exchange.tokens, &self.cancel, &mut self.logits)?;
        // Spare rows of the vocabulary stand for no text.
        self.logits.truncate(model.tokenizer.vocabulary_size());
        for &id in &model.suppressed {
            self.logits.get_mut(id as usize).into_iter().for_each(|logit| *logit = f32::NEG_INFINITY);
        }
        self.sampler.choose(&mut self.logits, &self.exchange.tokens)
    }

    fn append(&mut self, token: u32) {
        let exchange = &mut self.exchange;
        exchange.tokens.push(token);
        exchange.decoder.push(&self.model.0.tokenizer, token, &mut exchange.reply);
        match scan(&exchange.reply[exchange.given..], &self.stop_sequences) {
            Scan::ClearUntil(len) => exchange.given += len,
            Scan::Found { at, sequence } => {
                exchange.given += at;
                let is_the_apps = sequence < self.stop_sequences.len() - self.model.0.stops.texts.len();
                self.close(if is_the_apps { StopReason::StopSequence } else { StopReason::EndOfTurn });
            }
        }
    }

    /// Ends the reply with all the text that was held back.
    fn finish(&mut self, reason: StopReason) {
        self.exchange.decoder.finish(&mut self.exchange.reply);
        self.exchange.given = self.exchange.reply.len();
        self.close(reason);
    }

    /// Ends a reply that is still running, at what the app has been given.
    fn abandon(&mut self) {
        if self.exchange.is_running {
            self.close(StopReason::Cancelled);
        }
    }

    fn close(&mut self, reason: StopReason) {
        let exchange = &mut self.exchange;
        exchange.reply.truncate(exchange.given);
        exchange.is_running = false;
        exchange.stop_reason = Some(reason);
        let was_never_answered = reason == StopReason::Cancelled && exchange.reply.is_empty();
        if !was_never_answered {
            self.transcript.record(&exchange.message, &exchange.reply, &exchange.tokens);
        }
    }
}

/// The pieces of a reply, each of whole characters. [`Conversation::stop_reason`] then says why it ended.
#[must_use = "a reply is computed as it is read"]
#[derive(Debug)]
pub struct Reply<'a>(&'a mut Conversation);

impl Iterator for Reply<'_> {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next_text().map(|text| text.map(str::to_owned)).transpose()
    }
}

impl fmt::Debug for Conversation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Conversation").field("tokens", &self.exchange.tokens.len()).finish_non_exhaustive()
    }
}
