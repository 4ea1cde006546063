//! Score calibration: a sigmoid for each class, as TensorFlow Lite's metadata defines it.

use super::scores::sigmoid;
use crate::error::{Result, err};
use crate::pipeline::description::{Fields, Files, Lines};

/// The least score whose logarithm MediaPipe and the Task library take.
const LEAST_FOR_LOG: f32 = 1e-16;

type Transform = fn(f32) -> f32;

const TRANSFORMS: &[(&str, Transform)] =
    &[("identity", |score| score), ("log", log), ("inverse_logistic", |score| log(score) - log(1.0 - score))];

/// Below its least score, the curve goes on as its own reflection, so that it keeps the order of any numbers.
fn log(score: f32) -> f32 {
    if score < LEAST_FOR_LOG {
        return 2.0 * libm::logf(LEAST_FOR_LOG) - libm::logf(2.0 * LEAST_FOR_LOG - score);
    }
    libm::logf(score)
}

#[derive(Clone, Copy)]
struct Curve {
    scale: f32,
    slope: f32,
    offset: f32,
    /// A lower score gets the default.
    min_score: f32,
}

impl Curve {
    fn parse(line: &str) -> Option<Self> {
        let numbers: Vec<f32> = line.split(',').map(|number| number.trim().parse().ok()).collect::<Option<_>>()?;
        let curve = match numbers[..] {
            [scale, slope, offset] => Self { scale, slope, offset, min_score: f32::NEG_INFINITY },
            [scale, slope, offset, min_score] => Self { scale, slope, offset, min_score },
            _ => return None,
        };
        (curve.scale >= 0.0).then_some(curve)
    }
}

pub(super) struct Calibration {
    lines: Lines,
    /// Absent for a class whose line is blank.
    curves: Vec<Option<Curve>>,
    transform: Transform,
    default: f32,
}

impl Calibration {
    pub fn read(fields: Fields<'_>, files: &Files) -> Result<Option<Self>> {
        let Some(lines) = files.lines(fields, "calibration")? else { return Ok(None) };
        let mut curves = Vec::new();
        for (number, line) in (1..).zip(&lines.lines) {
            let bad =
                || err!(InvalidValue, "line {number} of {} is not 'scale,slope,offset[,min_score]'", lines.source);
            curves.push(if line.is_empty() { None } else { Some(Curve::parse(line).ok_or_else(bad)?) });
        }
        Ok(Some(Self {
            transform: fields.choice("calibration_transform", TRANSFORMS)?,
            default: fields.number("calibration_default")?.unwrap_or(0.0),
            curves,
            lines,
        }))
    }

    /// Checks that there is a line for each class. Blank lines at the end may count or not.
    pub fn check_count(&self, classes: usize) -> Result<()> {
        let count = self.curves.len();
        if (count..=count + self.lines.blank_at_end).contains(&classes) {
            return Ok(());
        }
        Err(err!(SizeMismatch, "{} has {count} entries, but there are {classes} classes", self.lines.source))
    }

    pub fn apply(&self, class: usize, score: f32) -> f32 {
        match self.curves.get(class) {
            Some(Some(curve)) if score >= curve.min_score => {
                curve.scale * sigmoid(curve.slope * (self.transform)(score) + curve.offset)
            }
            _ => self.default,
        }
    }
}
