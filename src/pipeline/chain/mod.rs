//! Models in a chain: the pipeline's own finds objects, and each link's then runs on every one of them.

mod feed;
mod link;
mod region;
mod smoothing;
mod tracker;

use std::sync::Arc;

pub(super) use link::Link;
use tracker::Tracker;

use super::decode::{Item, PictureSource, Workspace, position_of};
use super::description::{Fields, Object, entries};
use super::frame::Picture;
use super::plan::Plan;
use super::runner::Runner;
use super::{Answer, Finding, TurnedBox};
use crate::error::{Error, Result, bail, ensure, err};
use crate::tensor::try_push;

pub(super) const MOST_LINKS: usize = 16;

pub(super) struct Chain {
    links: Vec<Link>,
    tracker: Option<Tracker>,
    /// The first output's `top_k`.
    most_objects: usize,
    /// What the pipeline's own model found.
    detected: Answer,
    /// A transparent picture, laid on its background.
    flattened: Vec<u8>,
    tensor_names: Vec<TensorName>,
}

/// The picture that a chain is at work on.
struct Shot<'a, 'pixels> {
    picture: &'a Picture<'pixels>,
    workspace: &'a mut Workspace,
}

/// What a link's tensor is called in an answer, kept so that the next frame need not spell it again.
struct TensorName {
    plain: Arc<str>,
    object: usize,
    numbered: Arc<str>,
}

/// Says which entry of the list `chain` an error is of.
pub(super) fn blame(position: usize, name: &str, error: Error) -> Error {
    match name {
        "" => error.within(&format_args!("link {position}")),
        _ => error.within(&format_args!("link '{}'", name.escape_debug())),
    }
}

impl Chain {
    /// `first_entry` is that of the first of the `links`, and `plan` that of the `pipeline` which they follow.
    pub fn new(pipeline: &Object, plan: &Plan, first_entry: &Object, links: Vec<Link>) -> Result<Self> {
        ensure!(
            plan.picture_decoder().is_some() && !plan.outputs.is_empty(),
            InvalidArgument,
            "a chain starts with a model that takes one picture as it is, and whose outputs find objects in it"
        );
        let first_output = entries(pipeline, "outputs")?.first().copied().map(Fields::unchecked);
        let top_k = first_output.and_then(|output| output.get("top_k")?.as_u64());
        let finds_one = plan.outputs[0].gives_keypoints();
        let tracker = Tracker::read(Fields::unchecked(first_entry))?;
        let can_track = links[0].keypoints_output.is_some();
        ensure!(tracker.is_none() || can_track, InvalidArgument, "a link with a 'track' must give keypoints first");
        Ok(Self {
            most_objects: top_k.map_or(if finds_one { 1 } else { usize::MAX }, |top_k| top_k as usize),
            detected: Answer::new(),
            flattened: Vec::new(),
            tensor_names: Vec::new(),
            links,
            tracker,
        })
    }

    /// Forgets the objects that it follows, and the state of the links' models.
    pub fn reset(&mut self) {
        self.tracker.iter_mut().for_each(Tracker::reset);
        self.links.iter_mut().for_each(|link| link.runner.reset_state());
    }

    /// Fills an empty answer. `plan` and `runner` are those of the pipeline's own model.
    pub fn run(
        &mut self,
        plan: &Plan,
        runner: &mut Runner,
        item: Item<'_>,
        workspace: &mut Workspace,
        answer: &mut Answer,
    ) -> Result<()> {
        runner.check_cancelled()?;
        let &[(name, input)] = item else { bail!(InvalidArgument, "a chain takes one picture, got {item:?}") };
        let feature = &plan.features[position_of(&plan.features, name)?];
        let decoder = plan.picture_decoder().ok_or_else(|| err!(Internal, "a chain has no picture"))?;
        let source = feature.check(input).and_then(|()| PictureSource::open(input));
        let source = source.map_err(|error| feature.blame(error))?;
        for link in &mut self.links {
            link.runner.token = runner.token.clone();
        }

        let mut flattened = std::mem::take(&mut self.flattened);
        let result = match decoder.flatten(&source, &mut flattened) {
            Ok(picture) => self.run_shot(plan, runner, &mut Shot { picture: &picture, workspace }, answer),
            Err(error) => Err(feature.blame(error)),
        };
        self.flattened = flattened;
        result
    }

    fn run_shot(
        &mut self,
        plan: &Plan,
        runner: &mut Runner,
        shot: &mut Shot<'_, '_>,
        answer: &mut Answer,
    ) -> Result<()> {
        let mut found = 0;
        for track in 0..self.tracker.as_mut().map_or(0, |tracker| tracker.begin(shot.picture.size)) {
            if let Some((object, region)) = self.tracker.as_ref().and_then(|tracker| tracker.followed(track)) {
                found += usize::from(self.examine(object, Some((track, region)), shot, answer)?);
            }
        }
        if self.tracker.as_mut().is_some_and(|tracker| !tracker.wants_search(found, self.most_objects)) {
            return Ok(());
        }

        self.detected.clear();
        let geometry = runner.draw(plan, shot.picture, None, shot.workspace)?;
        runner.invoke()?;
        runner.answer(plan, geometry, &mut self.detected)?;
        for (name, tensor) in self.detected.tensors.entries() {
            answer.tensors.push(name.clone(), tensor.clone());
        }
        for position in 0..self.detected.findings.len() {
            let finding = &self.detected.findings[position];
            let is_object = finding.bounds.is_some() && plan.outputs[0].name() == Some(finding.output());
            if !is_object {
                let copy = answer.copy_of(finding)?;
                try_push(&mut answer.findings, copy)?;
            } else if found < self.most_objects && !self.is_followed(finding)? {
                let copy = answer.copy_of(finding)?;
                found += usize::from(self.examine(copy, None, shot, answer)?);
            }
        }
        Ok(())
    }

    fn is_followed(&self, object: &Finding) -> Result<bool> {
        let Some(tracker) = &self.tracker else { return Ok(false) };
        let region = self.links[0].region_of(object).map_err(|error| blame(0, &self.links[0].name, error))?;
        Ok(region.is_some_and(|region| tracker.covers(region)))
    }

    /// Adds an object to the answer with all that the links find of it, unless one finds that it is not there.
    /// An object from the last frame has its track and its region in `followed`.
    fn examine(
        &mut self,
        object: Finding,
        followed: Option<(usize, TurnedBox)>,
        shot: &mut Shot<'_, '_>,
        answer: &mut Answer,
    ) -> Result<bool> {
        let (track, mut region) = followed.unzip();
        let position = answer.findings.len();
        let first_tensor = answer.tensors.entries().len();
        try_push(&mut answer.findings, object)?;

        // Where the findings of the link that ran last begin.
        let mut last_start = position + 1;
        for index in 0..self.links.len() {
            if let Some(labels) = &self.links[index].otherwise {
                let is_void = |finding: &Finding| labels.iter().any(|label| **label == *finding.label());
                if !answer.findings[last_start..].iter().all(is_void) {
                    continue;
                }
                answer.keep_findings(last_start);
            }
            last_start = answer.findings.len();
            let stands = self.run_link(index, position, region.take(), shot, answer).and_then(|is_there| {
                let Some(tracker) = self.tracker.as_mut().filter(|_| is_there && index == 0) else {
                    return Ok(is_there);
                };
                let (earlier, later) = answer.findings.split_at_mut(position);
                tracker.update(track, &mut later[0], earlier)
            });
            if !stands.map_err(|error| blame(index, &self.links[index].name, error))? {
                self.tracker.iter_mut().zip(track).for_each(|(tracker, track)| tracker.lose(track));
                answer.keep_findings(position);
                answer.tensors.keep(first_tensor);
                return Ok(false);
            }
        }
        answer.findings[position + 1..].iter_mut().for_each(|finding| finding.parent = Some(position));
        for name in answer.tensors.names_mut().skip(first_tensor) {
            *name = self.numbered(name, position);
        }
        Ok(true)
    }

    /// Says whether the object at `position` is still held to be there.
    fn run_link(
        &mut self,
        index: usize,
        position: usize,
        followed: Option<TurnedBox>,
        shot: &mut Shot<'_, '_>,
        answer: &mut Answer,
    ) -> Result<bool> {
        let (earlier, later) = self.links.split_at_mut(index);
        let link = &mut later[0];
        let start = answer.findings.len();
        link.run(earlier, position, followed, shot, answer)?;
        let Some(output) = &link.keypoints_output else { return Ok(true) };
        let (before, new) = answer.findings.split_at_mut(start);
        let Some(keypoints) = new.first_mut().filter(|finding| finding.output == *output) else { return Ok(false) };
        let object = &mut before[position];
        if keypoints.label.is_none() {
            keypoints.index = object.index;
            keypoints.label = object.label.take();
        }
        std::mem::swap(object, keypoints);
        answer.remove_finding(start);
        Ok(true)
    }

    fn numbered(&mut self, plain: &Arc<str>, object: usize) -> Arc<str> {
        if let Some(name) = self.tensor_names.iter().find(|name| name.object == object && name.plain == *plain) {
            return name.numbered.clone();
        }
        let numbered: Arc<str> = format!("{plain}/{object}").into();
        self.tensor_names.push(TensorName { plain: plain.clone(), object, numbered: numbered.clone() });
        numbered
    }
}
