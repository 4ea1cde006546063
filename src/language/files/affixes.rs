//! Older files give a prefix and a suffix for each role in place of a template.

/// What goes around one message.
#[derive(Clone, Default)]
pub(super) struct Affixes {
    pub prefix: String,
    pub suffix: String,
}

#[derive(Default)]
pub(super) struct Roles {
    /// Before the first message.
    pub opening: String,
    pub user: Affixes,
    pub model: Affixes,
    /// A model that has none is given its system prompt as a message of the user's.
    pub system: Option<Affixes>,
}

impl Roles {
    /// The Jinja template that writes a chat so.
    pub fn template(&self) -> String {
        // A string in JSON is one in Jinja too, so the affixes stay text.
        let literal = |text: &str| format!("{{{{ {} }}}}", serde_json::Value::from(text));
        let message =
            |role: &Affixes| format!("{}{{{{ message.content }}}}{}", literal(&role.prefix), literal(&role.suffix));
        [
            &literal(&self.opening),
            "{% for message in messages %}{% if message.role == 'assistant' %}",
            &message(&self.model),
            "{% elif message.role == 'system' %}",
            &message(self.system.as_ref().unwrap_or(&self.user)),
            "{% else %}",
            &message(&self.user),
            "{% endif %}{% endfor %}",
            &literal(&self.model.prefix),
        ]
        .concat()
    }
}
