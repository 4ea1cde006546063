//! Speech to text with Whisper: the pipeline's model is the encoder, and its signature `decode` gives the tokens.

mod decoder;
mod pauses;
mod vocabulary;

use std::sync::Arc;

use decoder::StepDecoder;
use serde_json::Value;
use vocabulary::Vocabulary;

use super::decode::{Supply, Track, Windows};
use super::description::{Fields, Files, Object, entries, missing};
use super::ports::{Port, TensorKey};
use super::{Answer, Finding, tensors};
use crate::error::{Result, ensure, err};
use crate::interpreter::InterpreterOptions;
use crate::model::Model;
use crate::tensor::try_push;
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
pub(super) type Encode<'a> = dyn FnMut(&[f32], &mut dyn FnMut(TensorView<'_>) -> Result<()>) -> Result<()> + 'a;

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

/// How far the transcript of one sound has come.
#[derive(Default)]
pub(super) struct Progress {
    /// The frame at which the next part starts.
    start: u64,
    /// The most frames in a part, once the text of a whole window has overfilled the decoder.
    shortened: Option<usize>,
    /// That of the speech so far.
    language: Option<u32>,
    findings: usize,
}

/// A sound that is being transcribed, and what one call has of it.
pub(super) struct Speech<'a, 'b> {
    pub track: &'a mut Track,
    pub supply: &'a mut Supply<'b>,
    pub progress: &'a mut Progress,
}

impl Speech<'_, '_> {
    /// The frames in the next part, unless more sound must come before it can be cut, or there is no more.
    fn next_part(&mut self, windows: &Windows) -> Result<Option<usize>> {
        let start = self.progress.start;
        let longest = self.progress.shortened.or(windows.len);
        // One frame past the longest part tells that the sound goes on.
        let wanted_end = longest.map_or(u64::MAX, |longest| start + longest as u64 + 1);
        match longest {
            Some(_) => self.track.fill(start..wanted_end, self.supply)?,
            None => self.track.fill_whole(self.supply)?,
        }
        let end = self.track.end().min(wanted_end);
        let is_ready = end == wanted_end || self.track.has_ended() && end > start;
        let samples = self.track.samples(start..end);
        Ok(is_ready.then(|| pauses::first_part(samples, longest.unwrap_or(samples.len()), windows.format.rate)))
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

    /// Adds a finding for each part with speech that the supply completes, and a tensor with all their text.
    pub fn transcribe(
        &mut self,
        transcript: &Transcript,
        mut speech: Speech<'_, '_>,
        windows: &Windows,
        encode: &mut Encode<'_>,
        answer: &mut Answer,
    ) -> Result<()> {
        let cancel = speech.supply.cancel;
        let mut text = String::new();
        while let Some(len) = speech.next_part(windows)? {
            let progress = &mut *speech.progress;
            let part = progress.start..progress.start + len as u64;
            let samples = speech.track.samples(part.clone());
            if pauses::is_silent(samples) {
                progress.start = part.end;
                continue;
            }
            encode(samples, &mut |states| self.decoder.listen(states, cancel))?;
            let heard = self.hear(transcript, progress.language.or(transcript.language), cancel)?;
            // The text may just be too long for the decoder. In a very short part, the model is repeating itself.
            if !heard.is_complete && len > SHORTEST_PART_SECONDS * windows.format.rate {
                progress.shortened = Some(len * 2 / 3);
                continue;
            }
            let seconds = [part.start, part.end].map(|frame| windows.seconds(frame));
            if !heard.is_complete {
                log::warn!("the text from {} s fills the model's decoder, and may be cut short", seconds[0]);
                progress.shortened = None;
            }
            let said = transcript.vocabulary.text(&heard.tokens);
            if heard.is_speech() && !said.trim().is_empty() {
                let label = Some(said.trim().into());
                let finding =
                    Finding::new(transcript.name.clone(), progress.findings, label, heard.log_probability.exp());
                try_push(&mut answer.findings, Finding { seconds: Some(seconds), ..finding })?;
                text += &said;
                progress.findings += 1;
                progress.language = heard.language;
            }
            progress.start = part.end;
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
