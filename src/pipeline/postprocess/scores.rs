//! From a model's numbers to scores of labelled classes.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::Setup;
use super::calibration::Calibration;
use crate::error::{Result, ensure};
use crate::pipeline::Finding;
use crate::pipeline::description::{Fields, wrong};
use crate::pipeline::labels::{ClassCount, Labels, Naming, is_background};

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

pub(super) fn sigmoid(value: f32) -> f32 {
    1.0 / (1.0 + libm::expf(-value))
}

/// How far past 0 or 1 rounding and quantisation can carry a probability.
pub(super) const PROBABILITY_SLACK: f32 = 0.02;

/// Where a ranked list of findings ends.
#[derive(Clone, Copy)]
pub(super) struct Cutoff {
    pub top_k: usize,
    pub threshold: f32,
}

pub(super) fn read_top_k(fields: Fields<'_>) -> Result<Option<usize>> {
    fields.count("top_k", 1..=i32::MAX as usize)
}

/// The keys that classifiers and detectors share.
pub(super) struct Scoring {
    output: Arc<str>,
    pub labels: Option<Labels>,
    activation: Activation,
    /// Whether the pipeline says what the numbers are, by an `activation` (even `none`) or a calibration. If it does
    /// not, numbers that cannot be scores are refused.
    pub is_vouched_for: bool,
    calibration: Option<Calibration>,
    excluded_classes: BTreeSet<usize>,
    excluded_labels: BTreeSet<Arc<str>>,
    pub cutoff: Cutoff,
}

impl Scoring {
    pub fn new(setup: &Setup<'_>, default: Cutoff) -> Result<Self> {
        let fields = setup.fields;
        let calibration = Calibration::read(fields, setup.context.files)?;
        let mut scoring = Self {
            output: setup.name.clone(),
            labels: Labels::read(fields, setup.context.files)?,
            activation: Activation::read(fields)?,
            is_vouched_for: fields.get("activation").is_some() || calibration.is_some(),
            calibration,
            excluded_classes: BTreeSet::new(),
            excluded_labels: BTreeSet::new(),
            cutoff: Cutoff {
                top_k: read_top_k(fields)?.unwrap_or(default.top_k),
                threshold: fields.number("threshold")?.unwrap_or(default.threshold),
            },
        };
        for class in fields.read("exclude", "a list", Value::as_array)?.into_iter().flatten() {
            scoring.exclude(class)?;
        }
        Ok(scoring)
    }

    fn exclude(&mut self, class: &Value) -> Result<()> {
        if let Some(number) = class.as_u64().and_then(|number| usize::try_from(number).ok()) {
            self.excluded_classes.insert(number);
            return Ok(());
        }
        let spellings = self.labels.as_ref().zip(class.as_str()).map(|(labels, text)| labels.spellings(text));
        let spellings = spellings.filter(|spellings| !spellings.is_empty());
        let unknown = || wrong("exclude", "labels of this output, or their numbers", class);
        self.excluded_labels.extend(spellings.ok_or_else(unknown)?);
        Ok(())
    }

    /// Checks a row of this many scores against the calibration.
    pub fn check_row(&self, scores: usize) -> Result<()> {
        ensure!(scores > 0, ShapeMismatch, "there are no scores");
        self.calibration.as_ref().map_or(Ok(()), |calibration| calibration.check_count(scores))
    }

    /// Matches the labels to the classes.
    pub fn judge(&self, count: ClassCount) -> Result<Judge<'_>> {
        let naming = self.labels.as_ref().map(|labels| labels.naming(count)).transpose()?;
        Ok(Judge { scoring: self, naming })
    }

    /// Turns the numbers of the classes from `first` on into scores.
    pub fn score(&self, first: usize, numbers: &mut [f32]) {
        self.activation.apply(numbers);
        if let Some(calibration) = &self.calibration {
            for (class, score) in (first..).zip(numbers) {
                *score = calibration.apply(class, *score);
            }
        }
    }

    /// A lone number after the activation.
    pub fn activate(&self, number: f32) -> f32 {
        if self.activation == Activation::Sigmoid { sigmoid(number) } else { number }
    }
}

/// Decides which scores become findings, once the classes are known.
#[derive(Clone, Copy)]
pub(super) struct Judge<'a> {
    scoring: &'a Scoring,
    naming: Option<Naming<'a>>,
}

impl Judge<'_> {
    /// The best class that is not excluded.
    pub fn best(self, numbers: &mut [f32]) -> Option<Scored> {
        // Where scoring keeps the order and each score stands alone, only the winner needs it.
        let scores_winner_only = self.scoring.calibration.is_none() && self.scoring.activation != Activation::Softmax;
        if !scores_winner_only {
            self.scoring.score(0, numbers);
        }
        let mut best = None;
        let mut highest = f32::NEG_INFINITY;
        for (class, &number) in numbers.iter().enumerate() {
            if number > highest && !self.excludes(class) {
                best = Some(class);
                highest = number;
            }
        }
        let score = if scores_winner_only { self.scoring.activate(highest) } else { highest };
        Some(Scored { index: best?, score })
    }

    fn excludes(self, class: usize) -> bool {
        let Scoring { excluded_classes, excluded_labels, .. } = self.scoring;
        let label = || self.naming?.find(class);
        excluded_classes.contains(&class)
            || !excluded_labels.is_empty() && label().is_some_and(|label| excluded_labels.contains(label))
    }

    /// Whether the first class has a label such as `background`.
    pub fn starts_with_background(self) -> bool {
        self.naming.and_then(|naming| naming.find(0)).is_some_and(|label| is_background(label))
    }

    pub fn admits(self, class: Scored) -> bool {
        class.score >= self.scoring.cutoff.threshold && !self.excludes(class.index)
    }

    pub fn finding(self, class: Scored) -> Result<Finding> {
        let label = self.naming.map_or(Ok(None), |naming| naming.label(class.index))?;
        Ok(Finding::new(self.scoring.output.clone(), class.index, label, class.score))
    }
}

/// A class, or a place in a list, with its score.
#[derive(Clone, Copy)]
pub(super) struct Scored {
    pub index: usize,
    pub score: f32,
}

/// Keeps the best `most`, from the best down. Of equal scores, the lower index comes first.
pub(super) fn rank(ranked: &mut Vec<Scored>, most: usize) {
    let order = |a: &Scored, b: &Scored| b.score.total_cmp(&a.score).then(a.index.cmp(&b.index));
    if ranked.len() > most {
        ranked.select_nth_unstable_by(most, order);
        ranked.truncate(most);
    }
    ranked.sort_unstable_by(order);
}
