//! What has been said in a conversation, and the tokens that it comes to.

use super::Shared;
use crate::error::Result;
use crate::text::Message;

pub(super) enum Transcript {
    Chat {
        system_prompt: Option<String>,
        turns: Vec<Turn>,
    },
    /// All the text so far.
    Raw(Vec<u32>),
}

pub(super) struct Turn {
    message: String,
    reply: String,
}

impl Transcript {
    /// The tokens that a reply to `message` follows.
    ///
    /// A chat is written out whole each time, since a template may treat earlier turns differently from the last.
    pub fn prompt(&self, model: &Shared, message: &str) -> Result<Vec<u32>> {
        let (tokens, start) = match self {
            Self::Chat { system_prompt, turns } => {
                let mut messages =
                    Vec::from_iter(system_prompt.as_deref().map(|content| Message { role: "system", content }));
                for turn in turns {
                    messages.push(Message { role: "user", content: &turn.message });
                    messages.push(Message { role: "assistant", content: &turn.reply });
                }
                messages.push(Message { role: "user", content: message });
                let template = model.template.as_ref().map_err(Clone::clone)?;
                (template.encode(&model.tokenizer, &messages)?, &model.chat_start)
            }
            Self::Raw(earlier) => ([&earlier[..], &model.tokenizer.encode(message)?].concat(), &model.text_start),
        };
        Ok(if tokens.starts_with(start) { tokens } else { [&start[..], &tokens].concat() })
    }

    /// `tokens` are the prompt's, and then the reply's.
    pub fn record(&mut self, message: &str, reply: &str, tokens: &[u32]) {
        match self {
            Self::Chat { turns, .. } => turns.push(Turn { message: message.to_owned(), reply: reply.to_owned() }),
            Self::Raw(earlier) => tokens.clone_into(earlier),
        }
    }

    /// Keeps only the system prompt.
    pub fn clear(&mut self) {
        match self {
            Self::Chat { turns, .. } => turns.clear(),
            Self::Raw(tokens) => tokens.clear(),
        }
    }
}
