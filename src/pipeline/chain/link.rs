//! One further model of a chain, which runs once for each object.

use std::sync::Arc;

use super::Shot;
use super::feed::Feed;
use super::region::RegionRule;
use super::tracker;
use crate::error::{Result, bail, ensure};
use crate::pipeline::description::{Fields, Object, PIPELINE_KEYS, entries, to_strings};
use crate::pipeline::plan::Plan;
use crate::pipeline::postprocess::Output;
use crate::pipeline::runner::Runner;
use crate::pipeline::{Answer, Finding, TurnedBox};

const KEYS: &[&str] = &["name", "model", "metadata", "skip", "region", "feed", "otherwise"];

enum Source {
    Region(RegionRule),
    /// One for each of the model's inputs.
    Feeds(Vec<Feed>),
}

pub(in crate::pipeline) struct Link {
    pub(super) name: String,
    pub(super) plan: Plan,
    pub(super) runner: Runner,
    source: Source,
    /// The name of its first output, if that gives keypoints. Those take the place of the object that they are of.
    pub(super) keypoints_output: Option<Arc<str>>,
    /// If present, it runs only where the link before it found nothing but these labels, and in its place.
    pub(super) otherwise: Option<Vec<Arc<str>>>,
    numbers: Vec<f32>,
}

impl Link {
    /// `entry` has the whole of its pipeline, as `plan` has it.
    pub fn new(entry: &Object, plan: Plan, runner: Runner, earlier: &[Self]) -> Result<Self> {
        let own_keys = if earlier.is_empty() { tracker::KEYS } else { &[] };
        let fields = Fields::new(entry, &[KEYS, own_keys, &PIPELINE_KEYS.concat()])?;
        let is_plain = plan.feeds_model() && plan.postprocess.is_none() && !plan.takes_example;
        ensure!(is_plain, Unsupported, "the model of a link cannot have stages of the app's");
        let source = match (fields.object("region")?, fields.get("feed")) {
            (Some(_), Some(_)) => bail!(InvalidArgument, "give 'region' or 'feed', not both"),
            (None, Some(_)) => Source::Feeds(read_feeds(entry, &plan, earlier)?),
            (region, None) => Source::Region(read_region(region.unwrap_or(&Object::new()), &plan)?),
        };
        let keypoints = plan.outputs.first().filter(|output| output.gives_keypoints() && fields.get("feed").is_none());
        let otherwise = fields.read("otherwise", "a list of labels", to_strings)?;
        ensure!(otherwise.is_none() || !earlier.is_empty(), InvalidArgument, "'otherwise' needs a link before it");
        Ok(Self {
            name: fields.text("name")?.unwrap_or_default().into(),
            keypoints_output: keypoints.and_then(Output::name).map(Arc::from),
            numbers: Vec::new(),
            plan,
            runner,
            source,
            otherwise,
        })
    }

    /// Gives nothing if the model takes no picture, or the object makes no region.
    pub(super) fn region_of(&self, object: &Finding) -> Result<Option<TurnedBox>> {
        match &self.source {
            Source::Region(rule) => rule.place(object),
            Source::Feeds(_) => Ok(None),
        }
    }

    /// Adds to the answer what the model finds of the object at `position`, in the `followed` region if there is one.
    pub(super) fn run(
        &mut self,
        earlier: &[Self],
        position: usize,
        followed: Option<TurnedBox>,
        shot: &mut Shot<'_, '_>,
        answer: &mut Answer,
    ) -> Result<()> {
        let object = &answer.findings[position];
        let plan = &self.plan;
        let geometry = match &self.source {
            Source::Region(rule) => {
                let region = if followed.is_some() { followed } else { rule.place(object)? };
                if region.is_none() {
                    return Ok(());
                }
                self.runner.draw(plan, shot.picture, region, shot.workspace)?
            }
            Source::Feeds(feeds) => {
                for (input, feed) in feeds.iter().enumerate() {
                    feed.fill(object, shot.picture.size, earlier, &mut self.numbers)?;
                    self.runner.interpreter()?.input_mut(input)?.write_floats(&self.numbers)?;
                }
                plan.geometry
            }
        };
        self.runner.invoke()?;
        if plan.outputs.is_empty() { Ok(()) } else { self.runner.answer(plan, geometry, answer) }
    }
}

fn read_region(region: &Object, plan: &Plan) -> Result<RegionRule> {
    ensure!(
        plan.picture_decoder().is_some(),
        InvalidArgument,
        "its model must take one picture: give its input the 'type' image, or else give the link a 'feed'"
    );
    let rule = RegionRule::read(region).map_err(|error| error.within(&"region"))?;
    let has_mask = plan.outputs.iter().any(Output::gives_mask);
    ensure!(!(has_mask && rule.turns()), Unsupported, "an output of the type 'mask' cannot have a region that turns");
    Ok(rule)
}

fn read_feeds(entry: &Object, plan: &Plan, earlier: &[Link]) -> Result<Vec<Feed>> {
    let feeds = entries(entry, "feed")?;
    let ports = &plan.ports.inputs;
    let given = feeds.len();
    let wanted = ports.len();
    ensure!(given == wanted, InvalidArgument, "'feed' has {given} entries, but the model has {wanted} inputs");
    feeds.into_iter().zip(ports).map(|(feed, port)| Feed::read(feed, port, earlier)).collect()
}
