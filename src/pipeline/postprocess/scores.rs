//! From a model's numbers to scores of labelled classes.

use std::sync::Arc;

use serde_json::Value;

use super::Setup;
use crate::error::{Result, ensure, err};
use crate::pipeline::Finding;
use crate::pipeline::description::{Fields, Lines, wrong};

pub(super) const KEYS: &[&str] = &[
    "labels",
    "top_k",
    "threshold",
    "exclude",
    "activation",
    "calibration",
    "calibration_transform",
    "calibration_default",
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Activation {
    None,
    Sigmoid,
    Softmax,
}

impl Activation {
    pub fn read(fields: Fields<'_>) -> Result<Self> {
        fields.choice("activation", &[("none", Self::None), ("sigmoid", Self::Sigmoid), ("softmax", Self::Softmax)])
    }

    pub fn apply(self, scores: &mut [f32]) {
        match self {
            Self::None => {}
            Self::Sigmoid => scores.iter_mut().for_each(|score| *score = sigmoid(*score)),
            Self::Softmax => {
                let highest = scores.iter().copied().fold(f32::MIN, f32::max);
                scores.iter_mut().for_each(|score| *score = libm::expf(*score - highest));
                let total: f32 = scores.iter().sum();
                scores.iter_mut().for_each(|score| *score /= total);
            }
        }
    }
}

fn sigmoid(value: f32) -> f32 {
    1.0 / (1.0 + libm::expf(-value))
}

type Transform = fn(f32) -> f32;

/// A sigmoid for each class, as TensorFlow Lite's metadata defines it.
struct Calibration {
    lines: Lines,
    /// The scale, the slope, the offset, and the score up to which the default holds.
    curves: Vec<Option<[f32; 4]>>,
    transform: Transform,
    default: f32,
}

impl Calibration {
    fn read(setup: &Setup<'_>) -> Result<Option<Self>> {
        fn log(value: f32) -> f32 {
            libm::logf(value.max(f32::MIN_POSITIVE))
        }
        let Some(lines) = setup.files.lines(setup.fields, "calibration")? else { return Ok(None) };
        let curve = |(index, line): (usize, &Arc<str>)| {
            let numbers: Option<Vec<f32>> = line.split(',').map(|number| number.trim().parse().ok()).collect();
            match numbers.as_deref() {
                _ if line.is_empty() => Ok(None),
                Some(&[scale, slope, offset]) if scale >= 0.0 => Ok(Some([scale, slope, offset, f32::NEG_INFINITY])),
                Some(&[scale, slope, offset, lowest]) if scale >= 0.0 => Ok(Some([scale, slope, offset, lowest])),
                _ => Err(err!(
                    InvalidValue,
                    "line {} of {} is not 'scale,slope,offset[,min_score]'",
                    index + 1,
                    lines.source
                )),
            }
        };
        let transforms: [(&str, Transform); 3] =
            [("identity", |score| score), ("log", log), ("inverse_logistic", |score| log(score) - log(1.0 - score))];
        Ok(Some(Self {
            curves: lines.lines.iter().enumerate().map(curve).collect::<Result<_>>()?,
            transform: setup.fields.choice("calibration_transform", &transforms)?,
            default: setup.fields.number("calibration_default")?.unwrap_or(0.0),
            lines,
        }))
    }

    fn apply(&self, class: usize, score: f32) -> f32 {
        match self.curves.get(class) {
            Some(&Some([scale, slope, offset, lowest])) if score > lowest => {
                scale * sigmoid(slope * (self.transform)(score) + offset)
            }
            _ => self.default,
        }
    }
}

pub(super) struct Scoring {
    name: Arc<str>,
    labels: Option<Lines>,
    activation: Activation,
    calibration: Option<Calibration>,
    /// Sorted.
    excluded: Vec<usize>,
    threshold: f32,
    pub top_k: usize,
}

impl Scoring {
    /// Takes the defaults of `top_k` and `threshold`.
    pub fn new(setup: &Setup<'_>, top_k: usize, threshold: f32) -> Result<Self> {
        let (fields, labels) = (setup.fields, setup.files.lines(setup.fields, "labels")?);
        let mut excluded = Vec::new();
        for class in fields.read("exclude", "a list", Value::as_array)?.into_iter().flatten() {
            let lines = labels.iter().flat_map(|labels| labels.lines.iter().enumerate());
            let before = excluded.len();
            excluded.extend(lines.filter(|(_, label)| class == &***label).map(|(index, _)| index));
            excluded.extend(class.as_u64().and_then(|index| usize::try_from(index).ok()));
            if excluded.len() == before {
                return Err(wrong("exclude", "labels of this output, or their numbers", class));
            }
        }
        excluded.sort_unstable();
        Ok(Self {
            name: setup.name.clone(),
            activation: Activation::read(fields)?,
            calibration: Calibration::read(setup)?,
            threshold: fields.number("threshold")?.unwrap_or(threshold),
            top_k: fields.count("top_k", 1..=i32::MAX as usize)?.unwrap_or(top_k),
            labels,
            excluded,
        })
    }

    pub fn check_classes(&self, classes: usize) -> Result<()> {
        ensure!(classes > 0, ShapeMismatch, "there are no scores");
        self.labels.iter().try_for_each(|labels| labels.check_count(classes, false))?;
        self.calibration.iter().try_for_each(|calibration| calibration.lines.check_count(classes, true))
    }

    /// Turns the numbers of the classes from `first` on into scores.
    pub fn score(&self, first: usize, numbers: &mut [f32]) {
        self.activation.apply(numbers);
        if let Some(calibration) = &self.calibration {
            (first..).zip(numbers).for_each(|(class, score)| *score = calibration.apply(class, *score));
        }
    }

    /// A lone number after the activation.
    pub fn activate(&self, number: f32) -> f32 {
        if self.activation == Activation::Sigmoid { sigmoid(number) } else { number }
    }

    /// The best class that is not excluded, and its score.
    pub fn best(&self, numbers: &mut [f32]) -> Option<(usize, f32)> {
        // Where scoring keeps the order and each score stands alone, only the winner needs it.
        let is_lazy = self.calibration.is_none() && self.activation != Activation::Softmax;
        if !is_lazy {
            self.score(0, numbers);
        }
        let (mut best, mut highest) = (None, f32::NEG_INFINITY);
        for (class, &number) in numbers.iter().enumerate() {
            if number > highest && !self.excludes(class) {
                (best, highest) = (Some(class), number);
            }
        }
        Some((best?, if is_lazy { self.activate(highest) } else { highest }))
    }

    fn excludes(&self, class: usize) -> bool {
        self.excluded.binary_search(&class).is_ok()
    }

    pub fn admits(&self, class: usize, score: f32) -> bool {
        score >= self.threshold && !self.excludes(class)
    }

    pub fn finding(&self, index: usize, score: f32) -> Result<Finding> {
        let label = self.labels.as_ref().map(|Lines { lines, source, .. }| {
            lines.get(index).cloned().ok_or_else(|| {
                err!(SizeMismatch, "{source} has {} entries, but the model gave class {index}", lines.len())
            })
        });
        let label = label.transpose()?;
        Ok(Finding {
            output: self.name.clone(),
            index,
            label,
            score,
            bounds: None,
            keypoints: Vec::new(),
            seconds: None,
        })
    }
}

/// Keeps the best `most`, from the best down. Of equal scores, the lower number comes first.
pub(super) fn rank(ranked: &mut Vec<(f32, usize)>, most: usize) {
    let order = |a: &(f32, usize), b: &(f32, usize)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
    if ranked.len() > most {
        ranked.select_nth_unstable_by(most, order);
        ranked.truncate(most);
    }
    ranked.sort_unstable_by(order);
}
