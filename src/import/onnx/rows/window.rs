//! The attributes that convolutions and pools share.

use crate::error::{Result, ensure};
use crate::import::builder::Term;
use crate::import::onnx::node::NodeReader;
use crate::ops::movement::Pad;
use crate::ops::window::{Padding, Stepping};
use crate::tensor::MAX_ELEMENTS;

/// The kernels have up to this many spatial axes.
const MOST_AXES: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum AutoPad {
    Off,
    /// As much as makes the output the input's size over the stride, with the odd element at the end.
    Upper,
    /// The same, with the odd element at the start.
    Lower,
}

#[derive(Clone)]
pub(super) struct Window {
    pub axes: Vec<Axis>,
    pub auto_pad: AutoPad,
}

/// No number is negative or past the limit on elements.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    /// Zero if only the weights will tell.
    pub taps: i64,
    pub stride: i64,
    pub dilation: i64,
    pub before: i64,
    pub after: i64,
}

impl Axis {
    /// The elements from the first tap to the last.
    pub fn extent(self) -> i64 {
        (self.taps - 1) * self.dilation + 1
    }

    pub fn stepping(self) -> Stepping {
        let padding = Padding::Explicit { before: self.before as usize, after: self.after as usize };
        Stepping { stride: self.stride as usize, dilation: self.dilation as usize, padding }
    }
}

impl Window {
    /// A pool has no `weights`.
    pub fn read(node: &NodeReader<'_>, weights: Option<Term<'_>>) -> Result<Self> {
        use AutoPad::*;
        let stored = weights.and_then(Term::stored_shape);
        let mut taps = node.ints("kernel_shape")?;
        if let Some(shape) = stored {
            taps = shape.iter().skip(2).map(|&size| size as i64).collect();
        }
        let strides = node.ints("strides")?;
        let dilations = node.ints("dilations")?;
        let pads = node.ints("pads")?;
        let rank = weights.and_then(Term::rank).or(node.input(0)?.rank()).unwrap_or(0);
        let lengths = [taps.len(), strides.len(), dilations.len(), pads.len() / 2];
        let count = lengths.into_iter().find(|&len| len > 0).unwrap_or(rank.saturating_sub(2));
        ensure!(
            (1..=MOST_AXES).contains(&count),
            Unsupported,
            "Serin has windows of one to three axes, which must be known"
        );
        let agree = lengths.iter().all(|&len| len == 0 || len == count) && pads.len().is_multiple_of(2);
        ensure!(agree, InvalidModel, "the kernel, strides, dilations and pads differ in their number of axes");
        let fit = |list: &[i64], least: i64| list.iter().all(|number| (least..=MAX_ELEMENTS as i64).contains(number));
        let are_usable = fit(&taps, 1) && fit(&strides, 1) && fit(&dilations, 1) && fit(&pads, 0);
        ensure!(are_usable, InvalidModel, "a size, stride, dilation or pad of the window is out of range");
        ensure!(weights.is_some() || !taps.is_empty(), InvalidModel, "the attribute 'kernel_shape' is missing");

        let choices = [("NOTSET", Off), ("", Off), ("VALID", Off), ("SAME_UPPER", Upper), ("SAME_LOWER", Lower)];
        let auto_pad = node.choice("auto_pad", &choices)?;
        let pads = if auto_pad == Off { &pads[..] } else { &[] };
        let axis = |index: usize| Axis {
            taps: taps.get(index).copied().unwrap_or(0),
            stride: strides.get(index).copied().unwrap_or(1),
            dilation: dilations.get(index).copied().unwrap_or(1),
            before: pads.get(index).copied().unwrap_or(0),
            after: pads.get(count + index).copied().unwrap_or(0),
        };
        Ok(Self { axes: (0..count).map(axis).collect(), auto_pad })
    }

    /// The rank of the tensors that it slides over.
    pub fn rank(&self) -> usize {
        self.axes.len() + 2
    }

    /// For a window whose padding is not [`AutoPad::Lower`].
    pub fn stepping(&self) -> Vec<Stepping> {
        let padding = |axis: &Axis| if self.auto_pad == AutoPad::Off { axis.stepping().padding } else { Padding::Same };
        self.axes.iter().map(|axis| Stepping { padding: padding(axis), ..axis.stepping() }).collect()
    }

    /// Surrounds a channels-last tensor with the zeros that the window would add, which then adds none.
    pub fn pad_with_zeros<'a>(&mut self, x: Term<'a>, weights: Option<Term<'a>>) -> Term<'a> {
        x.apply(Pad, &[self.take_margins(x, weights)])
    }

    /// The margins that the window would add to a channels-last tensor. It then adds none.
    pub fn take_margins<'a>(&mut self, x: Term<'a>, weights: Option<Term<'a>>) -> Term<'a> {
        let Self { axes, auto_pad } = self.clone();
        self.auto_pad = AutoPad::Off;
        self.axes.iter_mut().for_each(|axis| *axis = Axis { before: 0, after: 0, ..*axis });
        let kernel = weights.map_or_else(|| x.sheet.ints(&[]), Term::shape);
        x.sheet.derive([x.shape(), kernel], move |[shape, kernel]| {
            let mut margins = vec![0; 2];
            for (index, (&axis, &size)) in axes.iter().zip(shape.iter().skip(1)).enumerate() {
                let axis = Axis { taps: kernel.get(2 + index).copied().unwrap_or(axis.taps), ..axis };
                let total = ((size - 1) / axis.stride * axis.stride + axis.extent() - size).max(0);
                margins.extend(match auto_pad {
                    AutoPad::Off => [axis.before, axis.after],
                    AutoPad::Upper => [total / 2, total - total / 2],
                    AutoPad::Lower => [total - total / 2, total / 2],
                });
            }
            margins.extend([0; 2]);
            Ok(margins)
        })
    }

    /// The axes of a channels-last tensor that it slides along.
    pub fn spatial_axes(&self) -> Vec<i64> {
        (1..=self.axes.len() as i64).collect()
    }

    /// Moves the channels of an input last.
    pub fn enter<'a>(&self, x: Term<'a>) -> Term<'a> {
        x.transpose(&[&[0], &Vec::from_iter(2..self.rank() as i64)[..], &[1]].concat())
    }

    /// Moves the channels of a result first.
    pub fn leave<'a>(&self, result: Term<'a>) -> Term<'a> {
        result.of_rank(Some(self.rank())).channels_first()
    }
}
