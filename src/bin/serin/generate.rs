//! `serin generate`: text from a language model.

use std::io::{self, BufRead, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use serin::language::{Conversation, ConversationOptions, StopReason};
use serin::{ErrorKind, InterpreterOptions, ModelOptions};

/// What a user types to start afresh.
const RESET: &str = "/reset";

/// Generate text with a language model, or chat with it.
#[derive(Args)]
pub struct Generate {
    /// A .litertlm or .task file, or a .tflite file with --tokenizer.
    model: PathBuf,
    /// One turn of a chat. Without it, each line of the standard input is one.
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Continue the text, with no chat template.
    #[arg(long, conflicts_with = "system")]
    raw: bool,
    /// The tokenizer.json or SentencePiece model of a bare .tflite file.
    #[arg(long, value_name = "FILE")]
    tokenizer: Option<PathBuf>,
    /// The system prompt.
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// End a reply after this many tokens.
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,
    /// End a reply before this text. Repeat it for several.
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    stop: Vec<String>,
    /// 0 takes the likeliest token. By default, what the model's files say, or else 0.
    #[arg(long, value_name = "T")]
    temperature: Option<f32>,
    /// Sample from this many of the likeliest tokens.
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Sample from the fewest tokens that have this much of the probability.
    #[arg(long, value_name = "P")]
    top_p: Option<f32>,
    /// Above 1, make tokens less likely to come again.
    #[arg(long, value_name = "R")]
    repetition_penalty: Option<f32>,
    /// Make the random choices repeatable.
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How many threads to use; 0 for one on each fast core.
    #[arg(long, value_name = "N", default_value_t = 1)]
    threads: usize,
    /// Print one line of JSON for each reply.
    #[arg(long)]
    json: bool,
}

impl Generate {
    pub fn execute(&self, out: &mut dyn Write) -> Result<()> {
        let model = ModelOptions::new().load_language_model(&self.model, self.tokenizer.as_deref())?;
        let mut conversation = self.options().create(&model)?;
        match &self.prompt {
            Some(prompt) => self.answer(&mut conversation, prompt, out),
            None => self.chat(&mut conversation, out),
        }
    }

    fn options(&self) -> ConversationOptions {
        let mut options = ConversationOptions::new();
        options.raw(self.raw).interpreter(InterpreterOptions::new().threads(self.threads));
        self.system.iter().for_each(|text| _ = options.system_prompt(text));
        self.stop.iter().for_each(|text| _ = options.stop_sequence(text));
        self.max_tokens.map(|count| options.max_tokens(count));
        self.temperature.map(|temperature| options.temperature(temperature));
        self.top_k.map(|count| options.top_k(count));
        self.top_p.map(|share| options.top_p(share));
        self.repetition_penalty.map(|penalty| options.repetition_penalty(penalty));
        self.seed.map(|seed| options.seed(seed));
        options
    }

    fn chat(&self, conversation: &mut Conversation, out: &mut dyn Write) -> Result<()> {
        let is_typed = io::stdin().is_terminal();
        if is_typed {
            eprintln!("Type a message, {RESET} to start afresh, or Ctrl-D to leave.");
        }
        let mut lines = io::stdin().lock().lines();
        loop {
            if is_typed {
                eprint!("> ");
            }
            let Some(line) = lines.next().transpose()? else { return Ok(()) };
            let result = match line.trim() {
                "" => Ok(()),
                RESET => {
                    conversation.reset();
                    Ok(())
                }
                _ => self.answer(conversation, &line, out),
            };
            match result {
                Err(error) if is_typed && is_past_context(&error) => eprintln!("serin: {error}; {RESET} starts afresh"),
                result => result?,
            }
        }
    }

    fn answer(&self, conversation: &mut Conversation, message: &str, out: &mut dyn Write) -> Result<()> {
        if self.json {
            let text: String = conversation.send(message)?.collect::<serin::Result<_>>()?;
            let reply = json!({
                "text": text,
                "tokens": conversation.reply_tokens(),
                "prompt_tokens": conversation.prompt_tokens(),
                "stop_reason": conversation.stop_reason().map(name),
            });
            return Ok(writeln!(out, "{reply}")?);
        }
        for text in conversation.send(message)? {
            write!(out, "{}", harmless(&text?))?;
            out.flush()?;
        }
        writeln!(out)?;
        if conversation.stop_reason() == Some(StopReason::ContextFull) {
            eprintln!("serin: the reply stops here because the model's context is full");
        }
        Ok(())
    }
}

fn is_past_context(error: &anyhow::Error) -> bool {
    error.downcast_ref::<serin::Error>().is_some_and(|error| error.kind() == ErrorKind::LimitExceeded)
}

fn name(reason: StopReason) -> &'static str {
    match reason {
        StopReason::EndOfTurn => "end_of_turn",
        StopReason::StopSequence => "stop_sequence",
        StopReason::MaxTokens => "max_tokens",
        StopReason::ContextFull => "context_full",
        _ => "cancelled",
    }
}

/// The model's text, with the control characters that a terminal would obey made visible, but for line breaks and tabs.
fn harmless(text: &str) -> String {
    let is_command = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    text.chars().map(|c| if is_command(c) { c.escape_debug().to_string() } else { c.to_string() }).collect()
}
