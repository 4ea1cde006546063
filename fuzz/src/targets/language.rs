//! The input is a language model's file, which answers two messages.

use std::io::Write;

use serin::language::ConversationOptions;
use serin::{Limit, ModelOptions};

use crate::exercise::Trial;
use crate::mutate::Mutator;
use crate::support::language::{TEMPLATE, chat, container, network, tokenizer};
use crate::watch;

pub fn seeds() -> Vec<Vec<u8>> {
    vec![chat()]
}

/// Nearly all of a file is weights, so each other part gets its own share of the changes.
pub fn mutate(mutator: &mut Mutator<'_>, file: &[u8]) -> Vec<u8> {
    const HEADER_AND_METADATA: usize = 512;
    match mutator.random.u8(..4) {
        0 => {
            let (start, rest) = file.split_at(HEADER_AND_METADATA.min(file.len()));
            let mut start = mutator.bytes(start);
            start.resize(file.len() - rest.len(), 0);
            [&start, rest].concat()
        }
        1 => container(&network(), &tokenizer(), &String::from_utf8_lossy(&mutator.bytes(TEMPLATE.as_bytes()))),
        2 => container(&mutator.operators(&network()).unwrap_or_default(), &tokenizer(), TEMPLATE),
        _ => mutator.bytes(file),
    }
}

pub fn run(file: &[u8], trial: &mut Trial) -> Option<()> {
    let mut saved = tempfile::NamedTempFile::new().expect("there is a folder for temporary files");
    saved.write_all(file).expect("a temporary file can be written");
    let mut options = ModelOptions::new();
    options.limit(Limit::MemoryBytes, watch::MODEL_BYTES);
    let model = trial.accept(options.load_language_model(saved.path(), None))?;
    let mut conversation = trial.accept(ConversationOptions::new().max_tokens(3).create(&model))?;
    watch::cancel_in_time(conversation.cancel_token());
    for message in ["Hi", "A message that is longer than one prefill."] {
        let reply = trial.accept(conversation.send(message))?;
        trial.reached = true;
        trial.succeeded = trial.accept(reply.collect::<serin::Result<String>>()).is_some();
    }
    Some(())
}
