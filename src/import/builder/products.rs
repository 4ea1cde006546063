//! Matrix products, convolutions and pools, on tensors whose channels are last.

use super::dims::Dim;
use super::rules::Trials;
use super::symbol::Symbol;
use crate::error::{Result, ensure};
use crate::graph::Operator;
use crate::kernels::Clamp;
use crate::ops::conv::{Conv, TransposeConv, TransposedSize};
use crate::ops::conv3d::Conv3d;
use crate::ops::einsum::{Einsum, Equation, Label};
use crate::ops::fully_connected::FullyConnected;
use crate::ops::matmul::MatMul;
use crate::ops::movement::{Spacing, Spread};
use crate::ops::pool::{PoolFunction, Pooling};
use crate::ops::window::{Padding, Stepping};

/// A window's size and movement along each spatial axis of a tensor whose channels are last.
#[derive(Clone)]
pub(crate) struct Window {
    pub sizes: Vec<usize>,
    pub stepping: Vec<Stepping>,
}

impl Window {
    /// Applies an operator that slides this window over `input`.
    fn slide(&self, op: impl Operator, input: &Symbol, others: &[&Symbol]) -> Result<Symbol> {
        let output = input.expect_rank(self.sizes.len() + 2)?.apply_trying(&self.trials(), op, others)?;
        let is_empty = output.shape[1..=self.sizes.len()].contains(&Some(0));
        ensure!(!is_empty, ShapeMismatch, "a window of {:?} does not fit in {input}", self.sizes);
        Ok(output)
    }

    /// The least input that the window fits in, and the one that it takes one more step over.
    fn trials(&self) -> Trials {
        let mut trials = Trials::default();
        for (index, (&taps, stepping)) in self.sizes.iter().zip(&self.stepping).enumerate() {
            let extent = taps.saturating_sub(1).saturating_mul(stepping.dilation).saturating_add(1);
            let least = match stepping.padding {
                Padding::Same => 1,
                Padding::Explicit { before, after } => extent.saturating_sub(before.saturating_add(after)).max(1),
            };
            trials = trials.along(1 + index, least, stepping.stride);
        }
        trials
    }

    /// Runs a window of one axis as one of two, over an image of one row.
    fn as_row(
        &self,
        input: &Symbol,
        kernel: &Symbol,
        run: &dyn Fn(&Symbol, &Symbol, &Self) -> Result<Symbol>,
    ) -> Result<Symbol> {
        let window = Self { sizes: vec![1, self.sizes[0]], stepping: vec![Stepping::UNIT, self.stepping[0]] };
        run(&input.expect_rank(3)?.expand(1)?, &kernel.expand(0)?, &window)?.squeeze(1)
    }
}

/// Narrows two symbols, each of which must have the other's size along its own axis.
fn matched(left: &Symbol, left_axis: usize, right: &Symbol, right_axis: usize) -> [Symbol; 2] {
    [left.narrowed(left_axis, right.shape[right_axis]), right.narrowed(right_axis, left.shape[left_axis])]
}

impl Symbol {
    /// Multiplies the last dimension by a `[in, out]` kernel.
    pub fn dense(&self, kernel: &Self) -> Result<Self> {
        let [input, kernel] = matched(self, self.axis(-1)?, kernel.expect_rank(2)?, 0);
        input.apply(FullyConnected::new(Clamp::NONE), &[&kernel.transpose(&[1, 0])?])
    }

    /// Multiplies batches of matrices.
    pub fn matmul(&self, other: &Self, transpose_a: bool, transpose_b: bool) -> Result<Self> {
        let left_depth = self.axis(if transpose_a { -2 } else { -1 })?;
        let right_depth = other.axis(if transpose_b { -1 } else { -2 })?;
        let [left, right] = matched(self, left_depth, other, right_depth);
        let binds_batch = |from_last: usize, size: usize| from_last >= 2 && size != 1;
        let sides = Self::narrowed_together(&[&left, &right], &binds_batch);
        Self::apply_to_all(self.dtype, MatMul::new(transpose_a, transpose_b), &sides)
    }

    /// An Einstein sum, such as `...ij,jk->...ik`.
    pub fn einsum(equation: &str, operands: &[Self]) -> Result<Self> {
        let ranks: Vec<_> = operands.iter().map(|operand| Some(operand.rank())).collect();
        let Equation { inputs, output } = Equation::parse(equation, &ranks)?;
        let axes: Vec<(Label, Dim)> = inputs
            .concat()
            .into_iter()
            .zip(operands.iter().flat_map(|operand| operand.shape.iter().copied()))
            .collect();
        // Only an axis that the output keeps may be broadcast from a size of 1.
        let binding = |label: Label| {
            let mut sizes = axes.iter().filter(|(other, _)| *other == label).filter_map(|&(_, size)| size);
            sizes.find(|&size| size != 1 || !output.contains(&label))
        };
        let narrow = |(operand, labels): (&Self, &Vec<Label>)| {
            labels
                .iter()
                .enumerate()
                .fold(operand.clone(), |operand, (axis, &label)| operand.narrowed(axis, binding(label)))
        };
        let operands: Vec<Self> = operands.iter().zip(&inputs).map(narrow).collect();
        Self::apply_to_all(operands[0].dtype, Einsum { equation: equation.to_owned() }, &operands)
    }

    /// The kernel is `[taps..., in / groups, out]`.
    pub fn conv(&self, kernel: &Self, window: &Window) -> Result<Self> {
        let [input, kernel] = matched(self, self.axis(-1)?, kernel, kernel.axis(-2)?);
        match window.stepping[..] {
            [rows, columns] => {
                let out_first = kernel.move_axis(kernel.axis(-1)?, 0)?;
                window.slide(Conv::new([rows, columns], Clamp::NONE), &input, &[&out_first])
            }
            [depth, rows, columns] => {
                window.slide(Conv3d { stepping: [depth, rows, columns], clamp: Clamp::NONE }, &input, &[&kernel])
            }
            _ => window.as_row(&input, &kernel, &Self::conv),
        }
    }

    /// The kernel is `[taps..., in, multiplier]`.
    pub fn depthwise_conv(&self, kernel: &Self, window: &Window) -> Result<Self> {
        let [rows, columns] = window.stepping[..] else { return window.as_row(self, kernel, &Self::depthwise_conv) };
        let [input, kernel] = matched(self, self.axis(-1)?, kernel, kernel.axis(-2)?);
        let kernel = kernel.reshape(&[1, window.sizes[0] as i64, window.sizes[1] as i64, -1])?;
        window.slide(Conv::depthwise([rows, columns], Clamp::NONE), &input, &[&kernel])
    }

    /// The kernel is `[taps..., out, in]`. Along each axis, the output has `(input - 1) * stride + extra` elements.
    pub fn transposed_conv(&self, kernel: &Self, window: &Window, extras: &[usize]) -> Result<Self> {
        let rank = window.sizes.len();
        if rank == 1 {
            return window
                .as_row(self, kernel, &|input, kernel, window| input.transposed_conv(kernel, window, &[1, extras[0]]));
        }
        let mut sizes = self.expect_rank(rank + 2)?.sizes()?;
        let mut margins = Vec::new();
        for (axis, (stepping, &extra)) in window.stepping.iter().zip(extras).enumerate() {
            sizes[axis + 1] = sizes[axis + 1].sub(1)?.mul(stepping.stride)?.add(extra)?;
            let reach = (window.sizes[axis] as i64 - 1) * stepping.dilation as i64;
            let cropped = if stepping.padding == Padding::Same { (reach + 1 - extra as i64).max(0) / 2 } else { 0 };
            margins.push(Spacing {
                before: reach - cropped,
                after: extra as i64 - 1 + cropped,
                step: stepping.stride as i64,
            });
        }
        sizes[rank + 1] = kernel.size(rank)?;
        let sizes = self.vector(&sizes)?;
        if let [rows @ Stepping { dilation: 1, .. }, columns @ Stepping { dilation: 1, .. }] = window.stepping[..] {
            let op = TransposeConv::new([rows, columns], TransposedSize::Given, Clamp::NONE);
            let bias = self.number(0.0)?.broadcast_to(&kernel.size(2)?.expand(0)?)?;
            return self.apply_stating(self.dtype, sizes.as_shape()?, op, &[&kernel.move_axis(2, 0)?, &bias, &sizes]);
        }
        // Otherwise it is a plain convolution, with the kernel mirrored, over the input spread out by the strides.
        let whole = Spacing { before: 0, after: 0, step: 1 };
        let axes = [vec![whole], margins, vec![whole]].concat();
        let spread = self.apply(Spread { axes }, &[&self.number(0.0)?])?;
        let stepping =
            window.stepping.iter().map(|stepping| Stepping { dilation: stepping.dilation, ..Stepping::UNIT });
        let mirrored = kernel.reverse(&(0..rank).collect::<Vec<_>>())?.move_axis(rank, rank + 1)?;
        spread.conv(&mirrored, &Window { sizes: window.sizes.clone(), stepping: stepping.collect() })
    }

    pub fn pool(&self, function: PoolFunction, window: &Window) -> Result<Self> {
        let op =
            Pooling { function, window: window.sizes.clone(), stepping: window.stepping.clone(), clamp: Clamp::NONE };
        window.slide(op, self, &[])
    }
}
