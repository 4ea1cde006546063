//! Runs the model on each window of a sound as that fills, whether the sound comes whole or in chunks.

use super::decode::{Decoded, Feature, Item, Sound, Supply, Track, Window, Windows, position_of};
use super::plan::Plan;
use super::postprocess::{self, Outputs, Scene};
use super::runner::{self, Runner};
use super::tensors::{self, Tensors};
use super::{Answer, Finding, Input};
use crate::error::{Result, ensure, err};
use crate::tensor::{Shape, Tensor, make_room, try_push, with_room};

/// How far the pipeline has come in one sound, or in several that it takes side by side.
pub(super) struct Listener {
    /// One for each feature that is cut into windows.
    tracks: Vec<Track>,
    next_window: u64,
    scratch: postprocess::Scratch,
    #[cfg(feature = "speech")]
    speech: super::speech::Progress,
}

/// What one call brings.
pub(super) struct Portion<'a> {
    /// One for each feature that is cut into windows.
    pub sounds: Vec<Sound<'a>>,
    /// One for each feature. Those of the sounds are not read.
    pub decoded: &'a [Decoded],
    /// Whether the sounds end here.
    pub is_last: bool,
}

/// The features that are cut into windows, with their positions.
pub(super) fn sound_features(plan: &Plan) -> impl Iterator<Item = (usize, &Feature, &Windows)> {
    let features = plan.features.iter().enumerate();
    features.filter_map(|(position, feature)| Some((position, feature, feature.windows()?)))
}

/// Answers for an item that has sound.
pub(super) fn hear_whole(
    runner: &mut Runner,
    plan: &Plan,
    item: Item<'_>,
    decoded: &[Decoded],
    answer: &mut Answer,
) -> Result<()> {
    let mut sounds = Vec::new();
    for (position, feature, _) in sound_features(plan) {
        let given = || item.iter().find(|(name, _)| position_of(&plan.features, name).ok() == Some(position));
        let held = decoded[position].tensors.first().map(|tensor| Input::from(tensors::view(tensor)));
        let input = held.or_else(|| Some(given()?.1)).ok_or_else(|| err!(Internal, "a sound has no value"))?;
        sounds.push(feature.open_sound(input).map_err(|error| feature.blame(error))?);
    }
    let mut listener = Listener::new(plan);
    if plan.postprocess.is_some() {
        // The app's stage gets all the windows at once, and may run the outputs more than once.
        listener.scratch = postprocess::Scratch::default();
    }
    listener.hear(runner, plan, Portion { sounds, decoded, is_last: true }, answer)
}

impl Listener {
    pub fn new(plan: &Plan) -> Self {
        Self {
            tracks: sound_features(plan).map(|(.., windows)| Track::new(windows.format)).collect(),
            next_window: 0,
            scratch: postprocess::Scratch::for_sound_in_parts(),
            #[cfg(feature = "speech")]
            speech: super::speech::Progress::default(),
        }
    }

    /// Answers for the windows that the portion fills.
    pub fn hear(
        &mut self,
        runner: &mut Runner,
        plan: &Plan,
        mut portion: Portion<'_>,
        answer: &mut Answer,
    ) -> Result<()> {
        #[cfg(feature = "speech")]
        if let Some(transcript) = &plan.transcript {
            let cancel = runner.token.clone();
            let supply = &mut Supply { source: &mut *portion.sounds[0], is_last: portion.is_last, cancel: &cancel };
            let speech = super::speech::Speech { track: &mut self.tracks[0], supply, progress: &mut self.speech };
            return runner.transcribe(plan, transcript, speech, answer);
        }
        let geometry = runner::geometry_of(plan, portion.decoded);
        let mut gathered = Gathered::default();
        let mut results = Vec::new();
        let mut seconds = Vec::new();
        loop {
            let window = self.next(runner, plan, &mut portion)?;
            let is_exhausted = window.is_none();
            if let Some(Inputs { mut tensors, times }) = window {
                runner.compute(plan, &mut tensors)?;
                try_push(&mut results, tensors)?;
                try_push(&mut seconds, times)?;
            }
            // Serin's own outputs take a window at a time, so that only what they make of it is kept.
            let is_due = is_exhausted || plan.postprocess.is_none();
            if is_due && !results.is_empty() {
                let outputs = combine_each(&results, stack_windows)?;
                results.clear();
                let scene = Scene { geometry, windows: &seconds, token_count: None };
                runner::finish(plan, Outputs::Stage(&outputs), &scene, &mut self.scratch, answer)?;
                seconds.clear();
                gathered.take(plan, answer)?;
            }
            if is_exhausted {
                break;
            }
        }
        if portion.is_last {
            postprocess::conclude(&plan.outputs, &mut self.scratch, answer)?;
            gathered.take(plan, answer)?;
        }
        gathered.give(answer)
    }

    /// The features' tensors for the next run of the model, unless more sound must come first or there is no more.
    fn next(&mut self, runner: &Runner, plan: &Plan, portion: &mut Portion<'_>) -> Result<Option<Inputs>> {
        runner.check_cancelled()?;
        let mut cuts = Vec::new();
        let mut decoded = portion.decoded.to_vec();
        for (((position, feature, windows), track), sound) in
            sound_features(plan).zip(&mut self.tracks).zip(&mut portion.sounds)
        {
            let supply = &mut Supply { source: &mut **sound, is_last: portion.is_last, cancel: &runner.token };
            let window = windows.cut(track, self.next_window, supply, runner.isa);
            if let Some(Window { samples, seconds }) = window.map_err(|error| feature.blame(error))? {
                decoded[position].tensors = vec![samples];
                cuts.push(seconds);
            }
        }
        let Some(&times) = cuts.first() else { return Ok(None) };
        ensure!(cuts.len() == self.tracks.len(), ShapeMismatch, "the sounds differ in length");
        self.next_window += 1;
        Ok(Some(Inputs { tensors: runner::gather(plan, &decoded), times }))
    }
}

/// What one window gives the model.
struct Inputs {
    tensors: Tensors,
    /// Its start and its end, in seconds.
    times: [f32; 2],
}

/// The answers for some windows, on their way to being one.
#[derive(Default)]
struct Gathered {
    /// A list for each of the pipeline's outputs.
    findings: Vec<Vec<Finding>>,
    tensors: Vec<Tensors>,
}

impl Gathered {
    /// Leaves the answer empty.
    fn take(&mut self, plan: &Plan, answer: &mut Answer) -> Result<()> {
        self.findings.resize_with(plan.outputs.len().max(1), Vec::new);
        for finding in answer.findings.drain(..) {
            let output = plan.outputs.iter().position(|output| output.name() == Some(finding.output()));
            try_push(&mut self.findings[output.unwrap_or(0)], finding)?;
        }
        if !answer.tensors.entries().is_empty() {
            try_push(&mut self.tensors, std::mem::take(&mut answer.tensors))?;
        }
        Ok(())
    }

    fn give(self, answer: &mut Answer) -> Result<()> {
        for findings in self.findings {
            make_room(&mut answer.findings, findings.len())?;
            answer.findings.extend(findings);
        }
        answer.tensors = match &self.tensors[..] {
            [] => Tensors::default(),
            [only] => only.clone(),
            several => combine_each(several, concatenate)?,
        };
        Ok(())
    }
}

/// Makes one tensor of those that have the same position in each of the lists, of which there must be one at least.
fn combine_each(lists: &[Tensors], combine: fn(Vec<Tensor>) -> Result<Tensor>) -> Result<Tensors> {
    let mut combined = Tensors::default();
    for (position, (name, _)) in lists[0].entries().iter().enumerate() {
        let mut parts = with_room(lists.len())?;
        for list in lists {
            parts.push(list.at(position)?.clone());
        }
        combined.push(name.clone(), combine(parts)?);
    }
    Ok(combined)
}

/// Gives an output a first axis that runs over the windows, in place of a batch of one.
fn stack_windows(mut windows: Vec<Tensor>) -> Result<Tensor> {
    for window in &mut windows {
        if let [1, rest @ ..] = &window.ty.shape[..]
            && !rest.is_empty()
        {
            window.ty.shape = rest.into();
        }
    }
    tensors::stack(&windows)
}

/// Joins tensors of one shape along their first axis.
fn concatenate(parts: Vec<Tensor>) -> Result<Tensor> {
    let stacked = tensors::stack(&parts)?;
    let [count, first, rest @ ..] = &stacked.ty.shape[..] else { return Ok(stacked) };
    let shape: Shape = std::iter::once(count * first).chain(rest.iter().copied()).collect();
    Ok(tensors::reshaped(stacked, shape))
}
