//! Matrix products, convolutions and pools, from weights in Keras's layouts.

use super::arithmetic::broadcast;
use super::{Dim, Symbol, agree};
use crate::error::{Result, ensure};
use crate::kernels::Clamp;
use crate::ops::conv::{Conv, TransposeConv, TransposedSize};
use crate::ops::conv3d::Conv3d;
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
    fn output_shape(&self, input: &Symbol, channels: Dim) -> Result<Vec<Dim>> {
        let mut shape = input.expect_rank(self.sizes.len() + 2)?.shape.clone();
        for ((size, &taps), stepping) in shape[1..].iter_mut().zip(&self.sizes).zip(&self.stepping) {
            *size = size.map(|size| stepping.slide(size, taps)).transpose()?.map(|slide| slide.output);
            ensure!(*size != Some(0), ShapeMismatch, "a window of {:?} does not fit in {input}", self.sizes);
        }
        shape[self.sizes.len() + 1] = channels;
        Ok(shape)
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

impl Symbol {
    /// Multiplies the last dimension by a `[in, out]` kernel.
    pub fn dense(&self, kernel: &Self) -> Result<Self> {
        let shape = [&self.shape[..self.axis(-1)?], &[kernel.depth()?]].concat();
        self.apply(FullyConnected::new(Clamp::NONE), &[&kernel.transpose(&[1, 0])?], self.dtype, shape)
    }

    /// Multiplies batches of matrices.
    pub fn matmul(&self, other: &Self, transpose_a: bool, transpose_b: bool) -> Result<Self> {
        let parts = |matrices: &Self, transposed: bool| {
            let (batch, sizes) = matrices.shape.split_at(matrices.axis(-2)?);
            Ok((batch.to_vec(), sizes[usize::from(transposed)], sizes[usize::from(!transposed)]))
        };
        let ((left, rows, depth), (right, other_depth, columns)) =
            (parts(self, transpose_a)?, parts(other, transpose_b)?);
        ensure!(agree(&[depth], &[other_depth]), ShapeMismatch, "cannot multiply {self} by {other}");
        let shape = [broadcast(&left, &right)?, vec![rows, columns]].concat();
        self.apply(MatMul::new(transpose_a, transpose_b), &[other], self.dtype, shape)
    }

    /// The kernel is `[taps..., in / groups, out]`.
    pub fn conv(&self, kernel: &Self, window: &Window) -> Result<Self> {
        let shape = window.output_shape(self, kernel.depth()?)?;
        match window.stepping[..] {
            [rows, columns] => {
                self.apply(Conv::new([rows, columns], Clamp::NONE), &[&kernel.move_axis(3, 0)?], self.dtype, shape)
            }
            [depth, rows, columns] => self.apply(
                Conv3d { stepping: [depth, rows, columns], clamp: Clamp::NONE },
                &[kernel],
                self.dtype,
                shape,
            ),
            _ => window.as_row(self, kernel, &Self::conv),
        }
    }

    /// The kernel is `[taps..., in, multiplier]`.
    pub fn depthwise_conv(&self, kernel: &Self, window: &Window) -> Result<Self> {
        let [rows, columns] = window.stepping[..] else { return window.as_row(self, kernel, &Self::depthwise_conv) };
        let channels = self.depth()?.zip(kernel.depth()?).and_then(|(input, multiplier)| input.checked_mul(multiplier));
        let kernel = kernel.reshape(&[1, window.sizes[0] as i64, window.sizes[1] as i64, -1])?;
        let op = Conv::depthwise([rows, columns], Clamp::NONE);
        self.apply(op, &[&kernel], self.dtype, window.output_shape(self, channels)?)
    }

    /// The kernel is `[taps..., out, in]`. Along each axis, the output has `(input - 1) * stride + extra` elements.
    pub fn transposed_conv(&self, kernel: &Self, window: &Window, extras: &[usize]) -> Result<Self> {
        let rank = window.sizes.len();
        if rank == 1 {
            return window
                .as_row(self, kernel, &|input, kernel, window| input.transposed_conv(kernel, window, &[1, extras[0]]));
        }
        let (mut sizes, mut margins) = (self.expect_rank(rank + 2)?.sizes()?, Vec::new());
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
            return self.apply(op, &[&kernel.move_axis(2, 0)?, &bias, &sizes], self.dtype, sizes.as_shape()?);
        }
        // Otherwise it is a plain convolution, with the kernel mirrored, over the input spread out by the strides.
        let whole = Spacing { before: 0, after: 0, step: 1 };
        let axes = [vec![whole], margins, vec![whole]].concat();
        let shape = self.shape.iter().zip(&axes).map(|(size, spacing)| size.map(|size| spacing.size(size)).transpose());
        let shape = shape.collect::<Result<_>>()?;
        let spread = self.apply(Spread { axes }, &[&self.number(0.0)?], self.dtype, shape)?;
        let stepping =
            window.stepping.iter().map(|stepping| Stepping { dilation: stepping.dilation, ..Stepping::UNIT });
        let mirrored = kernel.reverse(&(0..rank).collect::<Vec<_>>())?.move_axis(rank, rank + 1)?;
        spread.conv(&mirrored, &Window { sizes: window.sizes.clone(), stepping: stepping.collect() })
    }

    pub fn pool(&self, function: PoolFunction, window: &Window) -> Result<Self> {
        let op =
            Pooling { function, window: window.sizes.clone(), stepping: window.stepping.clone(), clamp: Clamp::NONE };
        self.apply(op, &[], self.dtype, window.output_shape(self, self.depth()?)?)
    }
}
