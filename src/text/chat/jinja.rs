//! Runs a template as the `transformers` package does, within a bound on its time and memory.

use std::collections::BTreeMap;
use std::thread;

use minijinja::machinery::{self, CodeGenerator, Instructions};
use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, Value, context};

use super::{Message, cost, meter, python, source};
use crate::error::{Error, Result, ensure, err};
use crate::threads::at_callers_priority;

const NAME: &str = "template";
const LONGEST_SOURCE: usize = 1 << 17;

/// How a template wants a message's content.
#[derive(Clone, Copy)]
pub(super) enum ContentForm {
    Text,
    /// A list of typed parts, as LiteRT-LM passes it.
    Parts,
}

pub(super) struct Jinja<'source> {
    environment: Environment<'static>,
    instructions: Instructions<'source>,
}

fn syntax() -> Result<SyntaxConfig> {
    SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().map_err(failure)
}

/// A template's source, as [`Jinja::compile`] takes it.
pub(super) fn prepare(source: &str) -> Result<String> {
    source::prepare(source, syntax()?)
}

impl<'source> Jinja<'source> {
    pub fn compile(prepared: &'source str, bos_token: &str, eos_token: &str) -> Result<Self> {
        // A macro's call counts as several levels.
        const DEEPEST_RECURSION: usize = 100;
        let mut environment = Environment::new();
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_recursion_limit(DEEPEST_RECURSION);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        cost::install(&mut environment);
        environment.add_filter(source::OPAQUE_FILTER, |value: Value| value);
        environment.add_filter("tojson", python::to_json);
        environment.add_function("raise_exception", python::raise_exception);
        environment.add_function("strftime_now", python::strftime_now);
        environment.add_global("bos_token", bos_token);
        environment.add_global("eos_token", eos_token);

        let mut generator = CodeGenerator::new(NAME, prepared);
        generator.compile_stmt(&machinery::parse(prepared, NAME, syntax()?).map_err(failure)?);
        let (plain, _blocks) = generator.finish();
        Ok(Self { environment, instructions: meter::metered(&plain) })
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
        let mut environment = self.environment.clone();
        environment.set_fuel(Some(fuel_for(messages)));
        let mut text = String::new();
        let mut output = machinery::make_string_output(&mut text);
        let blocks = BTreeMap::new();
        machinery::eval(&environment, &self.instructions, variables, &blocks, &mut output, AutoEscape::None)
            .map_err(failure)?;
        Ok(text)
    }
}

/// A unit of fuel pays for one instruction, one item or 64 bytes of data. The meter adds about three instructions to each.
fn fuel_for(messages: &[Message<'_>]) -> u64 {
    const BASE: u64 = 400_000;
    const PER_MESSAGE: u64 = 8000;
    const PER_BYTE: u64 = 4;
    const MOST: u64 = 8_000_000;
    let earned: u64 = messages.iter().map(|message| PER_MESSAGE + PER_BYTE * message.content.len() as u64).sum();
    (BASE + earned).min(MOST)
}

/// Runs `work`, which compiles or renders `source`, on a stack that is deep enough.
///
/// minijinja recurses once for each operator in a chain, and for each level of a value. The caller's stack may be a
/// phone's half megabyte, while the pages of this one cost nothing until they are touched.
pub(super) fn with_stack_for<T: Send>(source: &str, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    const BASE_BYTES: usize = 8 << 20;
    const BYTES_PER_SOURCE_BYTE: usize = 2 << 10;
    ensure!(source.len() <= LONGEST_SOURCE, LimitExceeded, "the chat template is longer than {LONGEST_SOURCE} bytes");
    let builder = thread::Builder::new().stack_size(BASE_BYTES + BYTES_PER_SOURCE_BYTE * source.len());
    thread::scope(|scope| {
        let started = builder.spawn_scoped(scope, at_callers_priority(work));
        let running = started.map_err(|error| err!(OutOfMemory, "no thread can run the chat template: {error}"))?;
        running.join().unwrap_or_else(|_| Err(err!(Internal, "the chat template's engine panicked")))
    })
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
