//! Runs a template as the `transformers` package does, within a bound on its time and memory.

use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, Value, context};

use super::{Message, python};
use crate::error::{Error, Result, ensure, err};

const NAME: &str = "template";
const LONGEST_SOURCE: usize = 1 << 18;

/// How a template wants a message's content.
#[derive(Clone, Copy)]
pub(super) enum ContentForm {
    Text,
    /// A list of typed parts, as LiteRT-LM passes it.
    Parts,
}

pub(super) struct Jinja(Environment<'static>);

impl Jinja {
    pub fn compile(source: &str, bos_token: &str, eos_token: &str) -> Result<Self> {
        // A macro's call counts as several levels. This fits the stack of a phone's thread.
        const DEEPEST_RECURSION: usize = 100;
        ensure!(
            source.len() <= LONGEST_SOURCE,
            LimitExceeded,
            "the chat template is longer than {LONGEST_SOURCE} bytes"
        );
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().map_err(failure)?);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_recursion_limit(DEEPEST_RECURSION);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_filter("tojson", python::to_json);
        environment.add_function("raise_exception", python::raise_exception);
        environment.add_function("strftime_now", python::strftime_now);
        environment.add_global("bos_token", bos_token);
        environment.add_global("eos_token", eos_token);
        environment.add_template_owned(NAME, plain_jinja(source)).map_err(failure)?;
        Ok(Self(environment))
    }

    /// Nothing declares the form, so this tries both. A template that wants parts drops plain text, or fails.
    pub fn content_form(&self) -> ContentForm {
        const CHAT: [Message<'_>; 4] = [
            Message { role: "system", content: "first probe" },
            Message { role: "user", content: "second probe" },
            Message { role: "assistant", content: "third probe" },
            Message { role: "user", content: "fourth probe" },
        ];
        let shown = |chat: &[Message<'_>], form| {
            let text = self.render(chat, form).unwrap_or_default();
            // A template that prints a list as it is shows the text too, but in quotes.
            let is_quoted = |content: &str| ['\'', '"'].iter().any(|quote| text.contains(&format!("{quote}{content}")));
            chat.iter().filter(|message| text.contains(message.content) && !is_quoted(message.content)).count()
        };
        // Some templates refuse a system message.
        let score = |form| shown(&CHAT, form).max(shown(&CHAT[1..], form));
        let text_score = score(ContentForm::Text);
        if text_score < CHAT.len() && score(ContentForm::Parts) > text_score {
            ContentForm::Parts
        } else {
            ContentForm::Text
        }
    }

    pub fn render(&self, messages: &[Message<'_>], form: ContentForm) -> Result<String> {
        let value_of = |message: &Message<'_>| {
            let content = match form {
                ContentForm::Text => Value::from(message.content),
                ContentForm::Parts => Value::from(vec![context! { type => "text", text => message.content }]),
            };
            context! { role => message.role, content => content }
        };
        let variables = context! {
            messages => messages.iter().map(value_of).collect::<Value>(),
            add_generation_prompt => true,
            tools => (),
            documents => (),
        };
        let mut environment = self.0.clone();
        environment.set_fuel(Some(fuel_for(messages)));
        environment.get_template(NAME).and_then(|template| template.render(variables)).map_err(failure)
    }
}

/// A unit of fuel pays for one instruction or 64 bytes of data.
fn fuel_for(messages: &[Message<'_>]) -> u64 {
    const BASE: u64 = 200_000;
    const PER_MESSAGE: u64 = 2000;
    const PER_BYTE: u64 = 4;
    const MOST: u64 = 8_000_000;
    let earned: u64 = messages.iter().map(|message| PER_MESSAGE + PER_BYTE * message.content.len() as u64).sum();
    (BASE + earned).min(MOST)
}

/// Python's Jinja reads every line ending as `\n`, and `transformers` adds a block that only marks text for training.
fn plain_jinja(source: &str) -> String {
    let source = source.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let plain_tag = |tag: &str| {
        let inside = tag.split_once("%}").map_or("", |(inside, _)| inside);
        match inside.trim_matches(['-', '+', ' ']) {
            "generation" => tag.replacen("generation", "if true", 1),
            "endgeneration" => tag.replacen("endgeneration", "endif", 1),
            _ => tag.to_owned(),
        }
    };
    source.split_inclusive("{%").map(plain_tag).collect()
}

fn failure(error: minijinja::Error) -> Error {
    let line = error.line().map(|line| format!(" at line {line}")).unwrap_or_default();
    let cause = error.detail().map_or_else(|| error.kind().to_string(), str::to_owned);
    match error.kind() {
        minijinja::ErrorKind::OutOfFuel => {
            err!(LimitExceeded, "the chat template does not end, or grows without bound: it was stopped{line}")
        }
        minijinja::ErrorKind::SyntaxError => err!(InvalidValue, "the chat template has a syntax error{line}: {cause}"),
        _ => err!(InvalidValue, "the chat template failed{line}: {cause}"),
    }
}
