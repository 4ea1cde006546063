//! Follows objects from frame to frame by their keypoints, so that the detector need not run.

use super::region::RegionRule;
use super::smoothing::{Memory, Smoothing};
use crate::error::{Result, ensure};
use crate::pipeline::description::Fields;
use crate::pipeline::turned_box::{edges_around, overlap};
use crate::pipeline::{Finding, TurnedBox};

/// The keys of a chain's first link that are the tracker's.
pub(super) const KEYS: &[&str] = &["track", "search_every", "smoothing"];

const DEFAULT_SEARCH_EVERY: usize = 10;
/// Two regions that overlap by more than this show one object.
const SAME_REGION_OVERLAP: f32 = 0.5;
/// An object whose new region overlaps its last one by less was seen too badly for its points to be trusted.
const LEAST_OVERLAP_BETWEEN_FRAMES: f32 = 0.3;
/// Two objects are one if half of their points lie closer together than this share of their size.
const SAME_POINT_DISTANCE: f32 = 0.1;

#[derive(Default)]
struct Track {
    /// The object and where to look for it next. Absent if the track is kept only for its memory.
    followed: Option<(Finding, TurnedBox)>,
    memories: Vec<Memory>,
}

pub(super) struct Tracker {
    rule: RegionRule,
    smoothing: Option<Smoothing>,
    /// While there is room for more objects, the frames from one search to the next.
    search_every: usize,
    frames_to_search: usize,
    picture_size: [usize; 2],
    tracks: Vec<Track>,
}

impl Tracker {
    pub fn read(link: Fields<'_>) -> Result<Option<Self>> {
        let smoothing = Smoothing::read(link)?;
        let Some(rule) = link.object("track")? else {
            ensure!(smoothing.is_none(), InvalidArgument, "'smoothing' needs a 'track'");
            return Ok(None);
        };
        Ok(Some(Self {
            rule: RegionRule::read(rule).map_err(|error| error.within(&"track"))?,
            search_every: link.count("search_every", 1..=i32::MAX as usize)?.unwrap_or(DEFAULT_SEARCH_EVERY),
            frames_to_search: 0,
            picture_size: [0; 2],
            tracks: Vec::new(),
            smoothing,
        }))
    }

    pub fn reset(&mut self) {
        self.tracks.iter_mut().for_each(|track| track.followed = None);
    }

    /// Starts on a frame of this size, and gives the number of tracks to ask [`Self::followed`] for.
    pub fn begin(&mut self, picture_size: [usize; 2]) -> usize {
        if std::mem::replace(&mut self.picture_size, picture_size) != picture_size {
            self.reset();
        }
        self.frames_to_search = self.frames_to_search.saturating_sub(1);
        self.tracks.len()
    }

    pub fn followed(&self, track: usize) -> Option<(Finding, TurnedBox)> {
        self.tracks[track].followed.as_ref().map(|(object, region)| (object.without_details(), *region))
    }

    /// Whether the detector should run on this frame, in which `found` of `most` objects were followed.
    pub fn wants_search(&mut self, found: usize, most: usize) -> bool {
        let is_due = found == 0 || found < most && self.frames_to_search == 0;
        if is_due {
            self.frames_to_search = self.search_every;
        }
        is_due
    }

    /// Whether an object that is being followed has much the same region.
    pub fn covers(&self, region: TurnedBox) -> bool {
        let mut regions = self.tracks.iter().filter_map(|track| Some(track.followed.as_ref()?.1));
        regions.any(|other| share(other, region) > SAME_REGION_OVERLAP)
    }

    pub fn lose(&mut self, track: usize) {
        self.tracks[track].followed = None;
        self.frames_to_search = 0;
    }

    /// Takes in the keypoints of an object, new or of a `track`, and smooths them. Says whether the object stands.
    pub fn update(&mut self, track: Option<usize>, object: &mut Finding, earlier: &[Finding]) -> Result<bool> {
        let Some(region) = self.rule.place(object)? else { return Ok(false) };
        let last_region = track.and_then(|track| Some(self.tracks[track].followed.as_ref()?.1));
        let has_jumped = last_region.is_some_and(|last| share(last, region) < LEAST_OVERLAP_BETWEEN_FRAMES);
        if has_jumped || earlier.iter().any(|other| are_one(other, object)) {
            return Ok(false);
        }
        let track = track.unwrap_or_else(|| self.start_track());
        let track = &mut self.tracks[track];
        track.followed = Some((object.without_details(), region));
        if let Some((smoothing, details)) = self.smoothing.zip(object.details.as_mut()) {
            smoothing.apply(details, &mut track.memories);
            let edges = edges_around(details.shown(&details.points).iter().copied());
            object.whole_bounds = Some(edges);
            object.bounds =
                Some(std::array::from_fn(|edge| edges[edge].clamp(0.0, self.picture_size[edge % 2] as f32)));
        }
        Ok(true)
    }

    fn start_track(&mut self) -> usize {
        let free = self.tracks.iter().position(|track| track.followed.is_none()).unwrap_or(self.tracks.len());
        if free == self.tracks.len() {
            self.tracks.push(Track::default());
        }
        self.tracks[free].memories.clear();
        free
    }
}

/// How much two regions overlap, whatever their angles.
fn share(a: TurnedBox, b: TurnedBox) -> f32 {
    overlap(a.unturned_edges(), b.unturned_edges())
}

fn are_one(a: &Finding, b: &Finding) -> bool {
    let Some(edges) = b.whole_bounds.filter(|_| a.output == b.output && a.parent.is_none()) else { return false };
    let [width, height] = TurnedBox::upright(edges).size;
    let reach = SAME_POINT_DISTANCE * width.max(height);
    let are_near = |(a, b): &(&[f32; 2], &[f32; 2])| (a[0] - b[0]).powi(2) + (a[1] - b[1]).powi(2) < reach * reach;
    2 * a.keypoints().iter().zip(b.keypoints()).filter(are_near).count() >= b.keypoints().len()
}
