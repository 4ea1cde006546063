//! Pools over one, two or three spatial axes, with the channels last.

use super::quantized::{Affine, stored_range};
use super::real::through_floats;
use super::reduce::{Rescale, in_lanes, sums_exactly};
use super::window::Stepping;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared, Value};
use crate::kernels::encoding::Encoding;
use crate::kernels::lanes::sample_type;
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

/// The kernel always pools over this many axes, of which the first may be idle.
const MOST_AXES: usize = 3;

impl Pooling {
    fn slides(&self, input: &Shape) -> Result<[Slide; MOST_AXES]> {
        let mut slides = [Stepping::UNIT.slide(1, 1)?; MOST_AXES];
        for (axis, slide) in slides[MOST_AXES - self.window.len()..].iter_mut().enumerate() {
            *slide = self.stepping[axis].slide(input[axis + 1], self.window[axis])?;
        }
        Ok(slides)
    }

    /// The bounds on the output's values as they are stored.
    fn stored_clamp(&self, output: &Value) -> Result<Clamp> {
        let Some(range) = stored_range(output.dtype) else { return Ok(self.clamp) };
        let (min, max) = if self.clamp == Clamp::NONE { range } else { Affine::of_output(output)?.bounds(self.clamp) };
        Ok(Clamp { min: min as f32, max: max as f32 })
    }
}

impl Operator for Pooling {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        use DType::*;
        cx.expect_arity(1..=1, 1)?;
        let dtypes: &[DType] =
            if self.function == PoolFunction::L2 { &[F32, F16, BF16] } else { &[F32, F16, BF16, I8, U8, I16] };
        let input = cx.input_of(0, dtypes)?;
        cx.expect_output(0, input.dtype)?;
        let axes = self.window.len();
        ensure!(
            (1..=MOST_AXES).contains(&axes) && self.stepping.len() == axes,
            Unsupported,
            "cannot pool over {axes} axes"
        );
        ensure!(input.shape.rank() == axes + 2, ShapeMismatch, "wants a tensor of rank {}, got {input}", axes + 2);
        let sizes = self.slides(&input.shape)?.map(|slide| slide.output);
        let mut shape = input.shape.clone();
        shape[1..=axes].copy_from_slice(&sizes[MOST_AXES - axes..]);
        Ok(Inferred::one(shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let input = cx.input(0)?;
        let shape = cx.output_shape(0);
        let isa = cx.isa();
        let slides = self.slides(&input.shape)?;
        let dtype = if self.function == PoolFunction::L2 { DType::F32 } else { sample_type(input.dtype) };
        let clamp = self.stored_clamp(cx.output(0)?)?;
        let kernel = PoolKernel { function: self.function, dtype, slides, channels: shape[shape.rank() - 1], clamp };
        if shape.elements() == 0 {
            return Ok(Prepared::idle());
        }
        if dtype == input.dtype && is_global(&kernel) {
            return as_reduction(isa, &kernel, shape[0]);
        }
        let scratch = kernel.most_rows().saturating_mul(size_of::<usize>() * cx.pool().threads());
        let steps = [shape[0], slides[0].visits(), slides[1].visits(), slides[2].visits(), kernel.channels];
        if dtype != input.dtype {
            let prepared = through_floats(
                cx,
                scratch,
                Box::new(move |io, from, to, scratch| {
                    run(isa, &kernel, io, bytemuck::cast_slice(from), bytemuck::cast_slice_mut(to), scratch)
                }),
            )?;
            return Ok(prepared.with_steps(&steps));
        }
        let prepared = Prepared::new(move |io| {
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
    let host = io.host();
    let row_bytes = row * kernel.dtype.size();
    let rows = (UNSTOPPED_COST / cost.max(1)).max(1);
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
        && !kernel.needs_integer_sums()
        && kernel.slides.iter().all(covers)
        && sums_exactly(kernel.dtype, pixels(kernel))
}

fn as_reduction(isa: Isa, kernel: &PoolKernel, batch: usize) -> Result<Prepared> {
    let &PoolKernel { function, dtype, channels, clamp, .. } = kernel;
    let to = Encoding::of_plain(dtype).unwrap_or(Encoding::F32);
    let count = pixels(kernel);
    let (fold, factor) =
        if function == PoolFunction::Max { (Fold::Max, 1.0) } else { (Fold::Sum, share(dtype, count)) };
    in_lanes(isa, fold, dtype, &[[batch, count, channels]], Rescale { offset: 0.0, factor, clamp, to })
}
