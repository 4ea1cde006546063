//! The 1€ filter of Casiez, Roussel and Vogel: it steadies a point that rests, and lets one that moves keep up.

use std::f32::consts::TAU;

use serde_json::Value;

use crate::error::{Result, ensure};
use crate::pipeline::TurnedBox;
use crate::pipeline::description::{Fields, Object, wrong};
use crate::pipeline::finding::Details;
use crate::pipeline::turned_box::edges_around;

/// In Hz, for the estimate of a number's speed.
const SPEED_CUTOFF: f32 = 1.0;

#[derive(Clone, Copy)]
pub(super) struct Smoothing {
    /// In Hz, for a point at rest.
    cutoff: f32,
    /// What the cutoff gains for a speed of one object's size a second.
    beta: f32,
    frame_rate: f32,
}

/// What the filter remembers of one number.
#[derive(Clone, Copy)]
pub(super) struct Memory {
    raw: f32,
    smooth: f32,
    speed: f32,
}

impl Smoothing {
    /// Reads the key `smoothing`. The defaults are MediaPipe's.
    pub fn read(link: Fields<'_>) -> Result<Option<Self>> {
        let no_keys = Object::new();
        let object = match link.get("smoothing") {
            None | Some(Value::Bool(false)) => return Ok(None),
            Some(Value::Bool(true)) => &no_keys,
            Some(Value::Object(object)) => object,
            Some(other) => return Err(wrong("smoothing", "true, false or an object", other)),
        };
        let fields = Fields::new(object, &[&["cutoff", "beta", "frame_rate"]])?;
        let smoothing = Self {
            cutoff: fields.number("cutoff")?.unwrap_or(0.05),
            beta: fields.number("beta")?.unwrap_or(80.0),
            frame_rate: fields.number("frame_rate")?.unwrap_or(30.0),
        };
        let is_possible = smoothing.cutoff > 0.0 && smoothing.frame_rate > 0.0 && smoothing.beta >= 0.0;
        ensure!(is_possible, InvalidArgument, "'cutoff' and 'frame_rate' must be above 0, and 'beta' not below it");
        Ok(Some(smoothing))
    }

    /// Smooths an object's points. Its `memories` are empty on its first frame.
    pub fn apply(self, details: &mut Details, memories: &mut Vec<Memory>) {
        let picture_size = mean_side(&mut details.shown(&details.points).iter().copied());
        let world_size = mean_side(&mut details.shown(&details.world).iter().map(|&[x, y, _]| [x, y]));
        let lists = [
            (details.points.as_flattened_mut(), picture_size),
            (&mut details.depths[..], picture_size),
            (details.world.as_flattened_mut(), world_size),
        ];
        let mut position = 0;
        for (numbers, object_size) in lists {
            for number in numbers {
                match memories.get_mut(position) {
                    Some(memory) => *number = self.step(memory, *number, object_size),
                    None => memories.push(Memory { raw: *number, smooth: *number, speed: 0.0 }),
                }
                position += 1;
            }
        }
    }

    fn step(self, memory: &mut Memory, raw: f32, object_size: f32) -> f32 {
        let speed = (raw - memory.raw) / object_size * self.frame_rate;
        // An object with no size has no speed to tell by.
        if !speed.is_finite() {
            *memory = Memory { raw, smooth: raw, speed: 0.0 };
            return raw;
        }
        memory.raw = raw;
        memory.speed += (speed - memory.speed) * self.share_of_new(SPEED_CUTOFF);
        memory.smooth += (raw - memory.smooth) * self.share_of_new(self.cutoff + self.beta * memory.speed.abs());
        memory.smooth
    }

    /// The weight of a new value in a low-pass filter with this cutoff.
    fn share_of_new(self, cutoff: f32) -> f32 {
        1.0 / (1.0 + self.frame_rate / (TAU * cutoff))
    }
}

fn mean_side(points: &mut dyn Iterator<Item = [f32; 2]>) -> f32 {
    let [width, height] = TurnedBox::upright(edges_around(points)).size;
    width.midpoint(height)
}
