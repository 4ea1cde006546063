//! Speech to text with Whisper: the pipeline's model is the encoder, and its signature `decode` gives the tokens.

mod decoder;
mod pauses;
mod vocabulary;

use std::ops::Range;
use std::sync::Arc;

use decoder::StepDecoder;
use serde_json::Value;
use vocabulary::Vocabulary;

use super::decode::Windows;
use super::description::{Fields, Files, Object, entries, missing};
use super::ports::{Port, TensorKey};
use super::{Answer, Finding, tensors};
use crate::error::{Result, ensure, err};
use crate::interpreter::InterpreterOptions;
use crate::model::Model;
use crate::tensor::Tensor;
use crate::threads::CancelToken;
use crate::view::TensorView;

const TYPE: &str = "transcript";
const KEYS: &[&str] = &["name", "type", "tensor", "vocabulary", "language", "translate"];

/// A part of a sound that is no longer than this is not cut again.
const SHORTEST_PART_SECONDS: usize = 2;

/// Whisper's rule for a part without speech: it says that there is none, and is unsure of what it heard.
const NO_SPEECH_PROBABILITY: f32 = 0.6;
const UNSURE_LOG_PROBABILITY: f32 = -1.0;

/// An output of the type `transcript`.
pub(super) struct Transcript {
    name: Arc<str>,
    /// The position of the encoder's output that the decoder takes.
    pub states: usize,
    vocabulary: Vocabulary,
    /// Its token. By default the model tells it from the first part that has speech.
    language: Option<u32>,
    translates: bool,
}

impl Transcript {
    /// The pipeline's output, if it is a transcript.
    pub fn find(pipeline: &Object, files: &Files, encoder_outputs: &[Port]) -> Result<Option<Self>> {
        let outputs = entries(pipeline, "outputs")?;
        let Some(entry) = outputs.iter().find(|entry| entry.get("type").and_then(Value::as_str) == Some(TYPE)) else {
            return Ok(None);
        };
        ensure!(outputs.len() == 1, InvalidArgument, "a transcript is a pipeline's only output");
        let fields = Fields::new(entry, &[KEYS])?;
        let vocabulary =
            Vocabulary::new(&files.read(fields.text("vocabulary")?.ok_or_else(|| missing("vocabulary"))?)?)?;
        Ok(Some(Self {
            name: fields.text("name")?.unwrap_or(TYPE).into(),
            states: TensorKey::read(fields, "tensor")?.unwrap_or(TensorKey::Position(0)).find(encoder_outputs)?,
            language: fields.text("language")?.map(|code| vocabulary.language(code)).transpose()?,
            translates: fields.flag("translate")?.unwrap_or(false),
            vocabulary,
        }))
    }
}

/// Runs the encoder on a window of sound, and gives its states to the function.
pub(super) type Encode<'a> = dyn FnMut(Range<usize>, &mut dyn FnMut(TensorView<'_>) -> Result<()>) -> Result<()> + 'a;

/// What the model made of one part of a sound.
struct Heard {
    tokens: Vec<u32>,
    /// The mean over the tokens and their end.
    log_probability: f32,
    language: Option<u32>,
    no_speech: f32,
    /// Otherwise the decoder was full first.
    is_complete: bool,
}

impl Heard {
    fn is_speech(&self) -> bool {
        self.no_speech <= NO_SPEECH_PROBABILITY || self.log_probability >= UNSURE_LOG_PROBABILITY
    }
}

pub(super) struct Transcriber {
    decoder: StepDecoder,
}

impl Transcriber {
    pub fn new(model: &Model, transcript: &Transcript, options: &InterpreterOptions) -> Result<Self> {
        let decoder = StepDecoder::new(model, options)?;
        transcript.vocabulary.check_fit(decoder.vocabulary)?;
        let is_for_english = transcript.language.is_none_or(|language| language == transcript.vocabulary.english);
        let has_language = is_for_english || Vocabulary::is_multilingual(decoder.vocabulary);
        ensure!(has_language, InvalidArgument, "this model knows only English");
        Ok(Self { decoder })
    }

    /// Adds a finding for each part of the sound that has speech, and a tensor with the whole text.
    pub fn transcribe(
        &mut self,
        transcript: &Transcript,
        (clip, windows): (&Tensor, &Windows),
        encode: &mut Encode<'_>,
        cancel: &CancelToken,
        answer: &mut Answer,
    ) -> Result<()> {
        let samples = clip.values::<f32>();
        let rate = windows.rate;
        let mut longest = windows.len(clip);
        let mut language = transcript.language;
        let mut text = String::new();
        let mut start = 0;
        while start < samples.len() {
            let part = start..start + pauses::first_part(&samples[start..], longest, rate);
            if pauses::is_silent(&samples[part.clone()]) {
                start = part.end;
                continue;
            }
            encode(part.clone(), &mut |states| self.decoder.listen(states, cancel))?;
            let heard = self.hear(transcript, language, cancel)?;
            // The text may just be too long for the decoder. In a very short part, the model is repeating itself.
            if !heard.is_complete && part.len() > SHORTEST_PART_SECONDS * rate {
                longest = part.len() * 2 / 3;
                continue;
            }
            let seconds = [part.start, part.end].map(|sample| (sample as f64 / rate as f64) as f32);
            if !heard.is_complete {
                log::warn!("the text from {} s fills the model's decoder, and may be cut short", seconds[0]);
                longest = windows.len(clip);
            }
            let said = transcript.vocabulary.text(&heard.tokens);
            if heard.is_speech() && !said.trim().is_empty() {
                let label = Some(said.trim().into());
                let finding =
                    Finding::new(transcript.name.clone(), answer.findings.len(), label, heard.log_probability.exp());
                answer.findings.push(Finding { seconds: Some(seconds), ..finding });
                text += &said;
                language = heard.language;
            }
            start = part.end;
        }
        answer.tensors.push(transcript.name.clone(), tensors::string(text.trim().as_bytes())?);
        Ok(())
    }

    /// Takes the likeliest token each time.
    fn hear(&mut self, transcript: &Transcript, language: Option<u32>, cancel: &CancelToken) -> Result<Heard> {
        let vocabulary = &transcript.vocabulary;
        let decoder = &mut self.decoder;
        let is_multilingual = Vocabulary::is_multilingual(decoder.vocabulary);
        let logits = decoder.feed(vocabulary.start, cancel)?;
        let no_speech = (logits[vocabulary.no_speech as usize] - log_sum(logits)).exp();
        let languages = vocabulary.languages();
        let language = language.unwrap_or(languages.start as u32 + best(&logits[languages])?);
        if is_multilingual {
            decoder.feed(language, cancel)?;
            decoder.feed(if transcript.translates { vocabulary.translate } else { vocabulary.transcribe }, cancel)?;
        }

        let mut tokens = Vec::new();
        let mut total = 0.0;
        let mut last = vocabulary.no_timestamps;
        while last != vocabulary.end && !decoder.is_full() {
            let logits = vocabulary.allowed(decoder.feed(last, cancel)?, tokens.is_empty());
            last = best(logits)?;
            total += logits[last as usize] - log_sum(logits);
            tokens.push(last);
        }
        let log_probability = total / tokens.len() as f32;
        Ok(Heard { tokens, log_probability, language: Some(language), no_speech, is_complete: last == vocabulary.end })
    }
}

fn largest(logits: &[f32]) -> f32 {
    logits.iter().copied().fold(f32::NEG_INFINITY, f32::max)
}

fn best(logits: &[f32]) -> Result<u32> {
    let largest = largest(logits);
    let position = logits.iter().position(|&logit| logit == largest).filter(|_| largest.is_finite());
    Ok(position.ok_or_else(|| err!(InvalidValue, "the model gave logits that are not finite"))? as u32)
}

/// The logarithm of the sum of the logits' powers.
fn log_sum(logits: &[f32]) -> f32 {
    /// Nearly all of a vocabulary is further than this below the best token, and adds nothing that a float can hold.
    const NEGLIGIBLE: f32 = -20.0;
    let largest = largest(logits);
    let differences = logits.iter().map(|logit| logit - largest).filter(|&difference| difference > NEGLIGIBLE);
    largest + differences.map(f32::exp).sum::<f32>().ln()
}
