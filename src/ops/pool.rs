//! Pools over one, two or three spatial axes, with the channels last.

use super::quantized::{Affine, stored_range};
use super::real::through_floats;
use super::reduce::{Finish, in_lanes, sums_exactly};
use super::window::Stepping;
use crate::error::{Result, ensure};
use crate::graph::{Io, Operator, Prepare, Prepared};
use crate::kernels::encoding::Encoding;
pub(crate) use crate::kernels::pool::PoolFunction;
use crate::kernels::pool::{PoolKernel, share};
use crate::kernels::reduce::Fold;
use crate::kernels::{Clamp, Isa, Slide};
use crate::tensor::{DType, Shape, cast_mut};

/// As in LiteRT, integers are pooled as they are stored: the output has the quantisation of the input.
#[derive(Clone)]
pub(crate) struct Pooling {
    pub function: PoolFunction,
    /// The size of the window along each spatial axis.
    pub window: Vec<usize>,
    pub stepping: Vec<Stepping>,
    pub clamp: Clamp,
}

impl Operator for Pooling {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        use DType::*;
        cx.expect_arity(1..=1, 1)?;
        let (function, axes, isa) = (self.function, self.window.len(), cx.isa());
        let input = cx.input_of(
            0,
            if function == PoolFunction::L2 { &[F32, F16, BF16] } else { &[F32, F16, BF16, I8, U8, I16] },
        )?;
        let output = cx.expect_output(0, input.dtype)?;
        ensure!((1..=3).contains(&axes) && self.stepping.len() == axes, Unsupported, "cannot pool over {axes} axes");
        ensure!(input.shape.rank() == axes + 2, ShapeMismatch, "wants a tensor of rank {}, got {input}", axes + 2);
        let (mut slides, mut shape) = ([Stepping::UNIT.slide(1, 1)?; 3], input.shape.clone());
        for (axis, slide) in slides[3 - axes..].iter_mut().enumerate() {
            *slide = self.stepping[axis].slide(input.shape[axis + 1], self.window[axis])?;
            shape[axis + 1] = slide.output;
        }
        let (dtype, clamp) = match stored_range(input.dtype) {
            None => (F32, self.clamp),
            Some(range) => {
                let (min, max) =
                    if self.clamp == Clamp::NONE { range } else { Affine::of_output(output)?.bounds(self.clamp) };
                (input.dtype, Clamp { min: min as f32, max: max as f32 })
            }
        };
        let kernel = PoolKernel { function, dtype, slides, channels: shape[axes + 1], clamp };
        if shape.checked_elements()? == 0 {
            return Ok(Prepared::new(shape, |_| Ok(())));
        }
        if dtype == input.dtype && is_global(&kernel) {
            return as_reduction(isa, &kernel, shape);
        }
        let scratch = kernel.most_rows().saturating_mul(size_of::<usize>() * cx.pool().threads());
        let steps = [shape[0], slides[0].visits(), slides[1].visits(), slides[2].visits(), kernel.channels];
        if dtype != input.dtype {
            let prepared = through_floats(
                cx,
                shape,
                scratch,
                Box::new(move |io, from, to, scratch| {
                    run(isa, &kernel, io, bytemuck::cast_slice(from), bytemuck::cast_slice_mut(to), scratch)
                }),
            )?;
            return Ok(prepared.with_steps(&steps));
        }
        let prepared = Prepared::new(shape, move |io| {
            run(isa, &kernel, io, io.input(0), io.output(0), io.scratch());
            Ok(())
        });
        Ok(prepared.with_scratch(scratch).with_steps(&steps))
    }
}

/// The most work between two looks for a cancel, unless one row has more.
const UNSTOPPED_COST: usize = 1 << 20;

fn run(isa: Isa, kernel: &PoolKernel, io: &Io<'_>, from: &[u8], to: &mut [u8], scratch: &mut [u8]) {
    let width = kernel.slides[2];
    let row = width.output * kernel.channels;
    let cost = row.saturating_mul(kernel.most_rows() * width.kernel.min(width.input)) / 2;
    let (host, row_bytes, rows) = (io.host(), row * kernel.dtype.size(), (UNSTOPPED_COST / cost.max(1)).max(1));
    let stop = host.stop();
    io.pool().for_rows_with(to, row_bytes, cost, scratch, &|first, to, scratch| {
        for (piece, to) in to.chunks_mut(rows.saturating_mul(row_bytes)).enumerate().take_while(|_| !stop.is_due()) {
            kernel.run(isa, from, first + piece * rows, to, cast_mut(scratch));
        }
    });
}

fn pixels(kernel: &PoolKernel) -> usize {
    kernel.slides.iter().map(|slide| slide.input).product()
}

/// Whether one window covers each image, and a reduction can compute it.
fn is_global(kernel: &PoolKernel) -> bool {
    let covers = |slide: &Slide| slide.output == 1 && slide.input > 0 && slide.taps(0).len() == slide.input;
    kernel.function != PoolFunction::L2
        && kernel.slides.iter().all(covers)
        && sums_exactly(kernel.dtype, pixels(kernel))
}

fn as_reduction(isa: Isa, kernel: &PoolKernel, shape: Shape) -> Result<Prepared> {
    let &PoolKernel { function, dtype, channels, clamp, .. } = kernel;
    let (to, count) = (Encoding::of_plain(dtype).unwrap_or(Encoding::F32), pixels(kernel));
    let (fold, factor) =
        if function == PoolFunction::Max { (Fold::Max, 1.0) } else { (Fold::Sum, share(dtype, count)) };
    in_lanes(isa, fold, dtype, &[[shape[0], count, channels]], Finish { offset: 0.0, factor, clamp, to }, shape)
}
