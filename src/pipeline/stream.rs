//! Sound that an app pushes in chunks, as a microphone gives it.

use super::decode::{Decoded, sound_of_chunk};
use super::listener::{Listener, Portion, sound_features};
use super::plan::Plan;
use super::state::Arrival;
use super::{Answer, Audio, Pipeline};
use crate::error::{Result, ensure, err};

/// A sound that has begun, and has not been finished.
pub(super) struct Stream {
    listener: Listener,
    /// One for each feature: the defaults of the inputs beside the sound.
    decoded: Vec<Decoded>,
}

impl Stream {
    fn new(plan: &Plan) -> Result<Self> {
        let sounds = sound_features(plan).count();
        ensure!(sounds == 1, InvalidArgument, "a stream needs one input of the type 'audio', and there are {sounds}");
        let decoded = plan.features.iter().map(|feature| {
            let value = if feature.reads_sound_itself() { Some(Decoded::default()) } else { feature.default.clone() };
            let is_decoded_by_app = feature.windows().is_some() && !feature.reads_sound_itself();
            value.filter(|_| !is_decoded_by_app).ok_or_else(|| {
                feature.blame(err!(
                    InvalidArgument,
                    "in a stream, the sound must have the default 'decoder', and each other input a 'default'"
                ))
            })
        });
        Ok(Self { listener: Listener::new(plan), decoded: decoded.collect::<Result<_>>()? })
    }
}

impl Pipeline {
    /// Adds a chunk of any size to a stream of sound, and answers for the windows that it fills, which may be none.
    ///
    /// The first chunk starts the stream, from the model's first state, and seconds count from there. The answers of
    /// all the pushes and of [`Self::finish_sound`] together have the findings that the whole sound would give.
    ///
    /// A chunk with a bad rate or number of channels is refused, and changes nothing. Any other failure, such as a
    /// cancel, drops the stream, and so does [`Self::reset_state`]. While a stream is open, runs are refused.
    pub fn push_sound(&mut self, chunk: Audio<'_>) -> Result<Answer> {
        self.feed_stream(chunk, false)
    }

    /// Ends the stream, and answers for what is left: its last window, and the outputs that average all the windows.
    ///
    /// If no stream is open, the answer is empty.
    pub fn finish_sound(&mut self) -> Result<Answer> {
        /// No sample has this rate, so any valid one will do.
        const ANY_RATE: u32 = 16_000;
        self.feed_stream(Audio::from_f32(&[], ANY_RATE, 1), true)
    }

    fn feed_stream(&mut self, chunk: Audio<'_>, is_last: bool) -> Result<Answer> {
        let _scope = self.budget.enter();
        let sound = sound_of_chunk(chunk)?;
        let mut answer = Answer::new();
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None if chunk.samples.is_empty() => return Stream::new(&self.plan).map(|_| answer),
            None => {
                let stream = Box::new(Stream::new(&self.plan)?);
                self.runner.begin(self.plan.state, Arrival::Alone);
                stream
            }
        };
        let portion = Portion { sounds: vec![sound], decoded: &stream.decoded, is_last };
        stream.listener.hear(&mut self.runner, &self.plan, portion, &mut answer)?;
        self.stream = (!is_last).then_some(stream);
        Ok(answer)
    }
}

/// A run would change the model's state under an open stream.
pub(super) fn check_closed(stream: Option<&Stream>) -> Result<()> {
    ensure!(
        stream.is_none(),
        InvalidArgument,
        "a stream of sound is open: finish it, or reset the state, before a run"
    );
    Ok(())
}
