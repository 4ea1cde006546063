//! An equation such as `...ij,jk->...ik`, and the shape that it gives.

use crate::error::{Error, Result, ensure, err};
use crate::tensor::Shape;

const ELLIPSIS: &str = "...";

/// Longer than any real equation, and short enough that searching its labels again and again is quick.
const MOST_BYTES: usize = 512;

/// What an equation calls one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Label {
    Letter(char),
    /// One of those that the ellipsis stands for, which line up from the last.
    Hidden {
        from_last: usize,
    },
}

impl Label {
    pub fn letter(self) -> Option<char> {
        if let Self::Letter(letter) = self { Some(letter) } else { None }
    }
}

/// The label of each axis of each input, and of the output.
pub(crate) struct Equation {
    /// There is at least one.
    pub inputs: Vec<Vec<Label>>,
    pub output: Vec<Label>,
}

impl Equation {
    /// In an input whose rank is not known, an ellipsis stands for no axis.
    ///
    /// With no `->`, the output has the hidden axes and then, in order, the letters that appear only once.
    pub fn parse(text: &str, ranks: &[Option<usize>]) -> Result<Self> {
        ensure!(text.len() <= MOST_BYTES, LimitExceeded, "the equation is past the limit of {MOST_BYTES} bytes");
        let compact: String = text.split_whitespace().collect();
        let (terms, result) = match compact.split_once("->") {
            Some((terms, result)) => (terms, Some(result)),
            None => (compact.as_str(), None),
        };
        if terms.split(',').count() != ranks.len() {
            return Err(misfit(text));
        }
        let mut inputs = Vec::new();
        let mut most_hidden = 0;
        for (term, &rank) in terms.split(',').zip(ranks) {
            let letters = labels(term, 0).ok_or_else(|| misfit(text))?.len();
            let rank = rank.unwrap_or(letters);
            let hidden = rank.saturating_sub(letters);
            inputs.push(labels(term, hidden).filter(|labels| labels.len() == rank).ok_or_else(|| misfit(text))?);
            most_hidden = most_hidden.max(hidden);
        }
        let all = inputs.concat();
        let count_in = |labels: &[Label], label: &Label| labels.iter().filter(|other| *other == label).count();
        let output = match result {
            Some(result) => labels(result, most_hidden).ok_or_else(|| misfit(text))?,
            None => {
                let is_lone = |label: &Label| label.letter().is_some() && count_in(&all, label) == 1;
                let mut lone: Vec<Label> = all.iter().copied().filter(is_lone).collect();
                lone.sort();
                hidden_labels(most_hidden).chain(lone).collect()
            }
        };
        let is_sound = output.iter().all(|label| all.contains(label) && count_in(&output, label) == 1);
        if is_sound { Ok(Self { inputs, output }) } else { Err(misfit(text)) }
    }

    /// Axes with one label must have one size, but an input may have 1 along an axis that the output keeps.
    pub fn output_shape(&self, shapes: &[&Shape]) -> Result<Shape> {
        let mut output: Shape = self.output.iter().map(|_| 1).collect();
        let mut summed: Vec<(Label, usize)> = Vec::new();
        for (labels, shape) in self.inputs.iter().zip(shapes) {
            for (&label, &size) in labels.iter().zip(shape.iter()) {
                let first = labels.iter().position(|&other| other == label).map_or(size, |axis| shape[axis]);
                expect_equal(first, size)?;
                if let Some(axis) = self.output.iter().position(|&kept| kept == label) {
                    match output[axis] {
                        1 => output[axis] = size,
                        other if size != 1 => expect_equal(other, size)?,
                        _ => {}
                    }
                } else if let Some(&(_, other)) = summed.iter().find(|(other, _)| *other == label) {
                    expect_equal(other, size)?;
                } else {
                    summed.push((label, size));
                }
            }
        }
        Ok(output)
    }
}

fn expect_equal(first: usize, second: usize) -> Result<()> {
    ensure!(first == second, ShapeMismatch, "one letter of the equation has the sizes {first} and {second}");
    Ok(())
}

fn misfit(text: &str) -> Error {
    err!(ShapeMismatch, "the equation {text:?} does not fit the inputs")
}

fn hidden_labels(count: usize) -> impl Iterator<Item = Label> {
    (0..count).rev().map(|from_last| Label::Hidden { from_last })
}

/// The labels of one term, whose ellipsis, if it has one, stands for `hidden` axes. `None` if it has stray signs.
fn labels(term: &str, hidden: usize) -> Option<Vec<Label>> {
    let letters = |text: &str| -> Option<Vec<Label>> {
        (!text.contains(['.', ',', '-', '>'])).then(|| text.chars().map(Label::Letter).collect())
    };
    match term.split_once(ELLIPSIS) {
        Some((before, after)) => Some([letters(before)?, hidden_labels(hidden).collect(), letters(after)?].concat()),
        None => letters(term),
    }
}
