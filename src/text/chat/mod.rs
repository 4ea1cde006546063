//! Chat templates, and the rule that a message cannot forge a special token.
//!
//! A template gives one string, in which its own tokens look the same as any that a message spells. Two characters that
//! occur nowhere else tell them apart, whatever the template does to the messages:
//!
//! - A *seal* goes before each token that the template's source spells. Most chats hold no other token.
//! - A token without a seal was either forged or put together by the template, as in `'<|' + role + '|>'`. So the chat
//!   is rendered again with a *wedge* on both sides of each character of the messages. Any token that is still whole
//!   owes nothing to them.

mod cost;
mod jinja;
mod meter;
mod python;
mod source;

use std::borrow::Cow;

use foldhash::HashSet;
use jinja::{ContentForm, Jinja, with_stack_for};

use super::{MAX_TEXT, Tokenizer};
use crate::error::{Result, ensure, err};

#[derive(Clone, Copy)]
pub(crate) struct Message<'a> {
    pub role: &'a str,
    pub content: &'a str,
}

/// A template may build tokens from these. Any other role is treated as a user's text.
const ROLES: [&str; 6] = ["system", "developer", "user", "assistant", "model", "tool"];

pub(crate) struct ChatTemplate {
    source: String,
    bos_token: String,
    eos_token: String,
    content_form: ContentForm,
}

impl ChatTemplate {
    pub fn new(source: &str, bos_token: &str, eos_token: &str) -> Result<Self> {
        let find_form = || Ok(Jinja::compile(&jinja::prepare(source)?, bos_token, eos_token)?.content_form());
        let content_form = with_stack_for(source, find_form)?;
        Ok(Self { source: source.into(), bos_token: bos_token.into(), eos_token: eos_token.into(), content_form })
    }

    /// The ids of the whole chat, and of the prompt for the next answer.
    pub fn encode(&self, tokenizer: &Tokenizer, messages: &[Message<'_>]) -> Result<Vec<u32>> {
        let size: usize = messages.iter().map(|message| message.role.len() + message.content.len()).sum();
        ensure!(size <= MAX_TEXT, LimitExceeded, "the chat has {size} bytes, past the limit of {MAX_TEXT}");
        let marks = Marks::new(tokenizer, self.own_texts(), messages)?;
        let chat = with_stack_for(&self.source, || self.render(&marks, messages))?;
        let genuine: HashSet<&Occurrence> = chat.sealed.iter().chain(&chat.unsealed).collect();
        let is_genuine = |position, id| genuine.contains(&Occurrence { position, id });
        tokenizer.encode_chat(&chat.text, &|id| marks.is_reserved(id), &is_genuine)
    }

    fn own_texts(&self) -> [&str; 3] {
        [&self.source, &self.bos_token, &self.eos_token]
    }

    /// The chat's text, and the tokens in it that are the template's own.
    fn render(&self, marks: &Marks<'_>, messages: &[Message<'_>]) -> Result<Rendered> {
        let [source, bos_token, eos_token] = self.own_texts().map(|text| marks.seal(text));
        let source = jinja::prepare(&source)?;
        let jinja = Jinja::compile(&source, &bos_token, &eos_token)?;
        let chat = marks.read(&jinja.render(messages, self.content_form)?);
        if chat.unsealed.is_empty() {
            return Ok(chat);
        }
        let wedge_role = |role| if ROLES.contains(&role) { Cow::from(role) } else { marks.wedge(role).into() };
        let texts: Vec<_> =
            messages.iter().map(|message| (wedge_role(message.role), marks.wedge(message.content))).collect();
        let wedged: Vec<_> = texts.iter().map(|(role, content)| Message { role, content }).collect();
        let wedged = marks.read(&jinja.render(&wedged, self.content_form)?);
        let spells_token = messages.iter().any(|message| !marks.reserved_in(message.content).is_empty());
        Ok(chat.without_forgeries(wedged, spells_token))
    }
}

/// A reserved token in a text.
#[derive(PartialEq, Eq, Hash)]
struct Occurrence {
    position: usize,
    id: u32,
}

/// A rendered chat, with the marks taken out.
struct Rendered {
    text: String,
    sealed: Vec<Occurrence>,
    unsealed: Vec<Occurrence>,
}

impl Rendered {
    /// Keeps the unsealed tokens that the template built, as the same chat with wedges shows them.
    fn without_forgeries(mut self, wedged: Self, a_message_spells_a_token: bool) -> Self {
        if wedged.text == self.text {
            return wedged;
        }
        // The template looks into the messages, and the wedges misled it. Its true text is kept if that is safe.
        if wedged.unsealed.is_empty() {
            self.unsealed.clear();
            return self;
        }
        let has_same_tokens = self.unsealed.iter().map(|t| t.id).eq(wedged.unsealed.iter().map(|t| t.id));
        if has_same_tokens && !a_message_spells_a_token { self } else { wedged }
    }
}

struct Marks<'a> {
    tokenizer: &'a Tokenizer,
    /// SentencePiece's user-defined tags that the template spells. They mark turns, so they count as special.
    template_tags: HashSet<u32>,
    seal: char,
    wedge: char,
}

impl<'a> Marks<'a> {
    fn new(tokenizer: &'a Tokenizer, own_texts: [&str; 3], messages: &[Message<'_>]) -> Result<Self> {
        const PRIVATE_USE: std::ops::RangeInclusive<char> = '\u{f0000}'..='\u{10ffff}';
        let texts = messages.iter().flat_map(|message| [message.role, message.content]).chain(own_texts);
        let taken: HashSet<char> = texts.flat_map(str::chars).filter(|c| PRIVATE_USE.contains(c)).collect();
        let mut free = PRIVATE_USE.rev().filter(|character| !taken.contains(character));
        let mut next_free =
            || free.next().ok_or_else(|| err!(InvalidValue, "the chat holds every private-use character"));

        let found = own_texts.into_iter().flat_map(|text| tokenizer.markers.find(text, &|_, _| true));
        let template_tags = found.map(|found| found.token.id).filter(|&id| tokenizer.is_user_defined(id)).collect();
        Ok(Self { tokenizer, template_tags, seal: next_free()?, wedge: next_free()? })
    }

    fn is_reserved(&self, id: u32) -> bool {
        self.tokenizer.is_special(id) || self.template_tags.contains(&id)
    }

    fn reserved_in(&self, text: &str) -> Vec<Occurrence> {
        let found = self.tokenizer.markers.find(text, &|_, id| self.is_reserved(id));
        found.iter().map(|found| Occurrence { position: found.bytes.start, id: found.token.id }).collect()
    }

    /// A wedge follows each token, so that a message cannot extend it to a longer one.
    fn seal(&self, text: &str) -> String {
        let mut sealed = String::new();
        let mut copied = 0;
        for found in self.tokenizer.markers.find(text, &|_, id| self.is_reserved(id)) {
            sealed += &format!("{}{}{}{}", &text[copied..found.bytes.start], self.seal, found.token.text, self.wedge);
            copied = found.bytes.end;
        }
        sealed + &text[copied..]
    }

    /// Spaces at the ends stay outside the wedges, so that a template can still trim them.
    fn wedge(&self, text: &str) -> String {
        let rest = text.trim_start();
        let core = rest.trim_end();
        let mut wedged = text[..text.len() - rest.len()].to_owned();
        wedged.extend(core.chars().flat_map(|character| [self.wedge, character]));
        if !core.is_empty() {
            wedged.push(self.wedge);
        }
        wedged + &rest[core.len()..]
    }

    fn read(&self, marked: &str) -> Rendered {
        let mut chat = Rendered { text: String::new(), sealed: Vec::new(), unsealed: Vec::new() };
        let is_mark = |character| character == self.seal || character == self.wedge;
        let mut copied = 0;
        for Occurrence { position, id } in self.reserved_in(marked) {
            chat.text.extend(marked[copied..position].split(is_mark));
            copied = position;
            let list = if marked[..position].ends_with(self.seal) { &mut chat.sealed } else { &mut chat.unsealed };
            list.push(Occurrence { position: chat.text.len(), id });
        }
        chat.text.extend(marked[copied..].split(is_mark));
        chat
    }
}
