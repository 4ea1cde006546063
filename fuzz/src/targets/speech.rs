//! The input is a model in Whisper's form, whose decoder is rewritten to take one token at a time.

use std::io::Write;

use serde_json::json;
use serin::pipeline::PipelineOptions;

use crate::exercise::Trial;
use crate::support::speech::{LENGTH, tokenizer, whisper};

pub fn seeds() -> Vec<Vec<u8>> {
    vec![whisper(LENGTH - 2)]
}

pub fn run(file: &[u8], trial: &mut Trial) -> Option<()> {
    let model = trial.load(file)?;
    let mut vocabulary = tempfile::NamedTempFile::new().expect("there is a folder for temporary files");
    vocabulary.write_all(tokenizer().to_string().as_bytes()).expect("a temporary file can be written");
    // Short frames make the spectrogram quick, so that the time goes to the decoder.
    let description = json!({
        "inputs": {"type": "audio", "sample_rate": 16_000, "log_mel": {"frame": 16, "fft": 16, "step": 4}},
        "outputs": [{"type": "transcript", "vocabulary": vocabulary.path()}],
    });
    trial.pipeline(&model, PipelineOptions::new().json(&description.to_string()).clone(), None)
}
