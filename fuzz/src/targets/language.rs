//! The input is a language model's file, which answers two messages.

use std::io::Write;

use serin::language::ConversationOptions;
use serin::{Limit, ModelOptions};

use crate::exercise::Trial;
use crate::mutate::{Mutator, zip};
use crate::support::language::{TEMPLATE, chat, container, field, network, tokenizer};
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

/// `.task` files, with the older and the newer form of prompt. MediaPipe puts a few bytes before the archive.
pub fn task_seeds() -> Vec<Vec<u8>> {
    let turn = [field(1, b"\n"), field(2, b"<|start|>"), field(3, b"<|end|>\n")].concat();
    let roles = [1, 2, 3].map(|role| field(role, &turn)).concat();
    let start_id = vec![4 << 3, b'a'];
    let older = [start_id, field(5, b"<|end|>"), field(8, &turn)].concat();
    let newer = [field(5, b"<|end|>"), field(6, b"<|start|>"), field(17, &roles), field(20, b"xy")].concat();
    let task = |prefix: &[u8], metadata: &[u8]| {
        zip::pack(&[
            (zip::PREFIX, prefix),
            ("TF_LITE_PREFILL_DECODE", &network()),
            ("TOKENIZER_MODEL", tokenizer().to_string().as_bytes()),
            ("METADATA", metadata),
        ])
    };
    vec![task(&[], &older), task(&[0; 4], &newer)]
}

/// The network and the tokeniser have other targets, so most changes go to the metadata and the archive's directory.
pub fn mutate_task(mutator: &mut Mutator<'_>, file: &[u8]) -> Vec<u8> {
    const DIRECTORY: usize = 300;
    if mutator.random.u8(..4) == 0 {
        let (start, end) = file.split_at(file.len().saturating_sub(DIRECTORY));
        return [start, &mutator.bytes(end)].concat();
    }
    let weight = |name: &str| if name == "METADATA" { 8 } else { 1 };
    mutator.archive(file, weight).unwrap_or_else(|| mutator.bytes(file))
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
