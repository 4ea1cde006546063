//! Changes the height and width of channels-last images.

use super::real::{FloatKernel, through_floats};
use crate::error::{Result, bail, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::Isa;
use crate::kernels::lanes::sample_type;
use crate::kernels::resize::{Resampling, Tap};
use crate::tensor::{DType, Shape, cast_mut, try_filled};
use crate::threads::Pool;

/// LiteRT places the pixels of an int16 image in this many steps between two, which shows in its results.
const INT16_STEPS: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ResizeMethod {
    Nearest,
    Bilinear,
}

/// The inputs are the images and their new height and width. Integers are resized as they are stored.
#[derive(Clone, Copy)]
pub(crate) struct Resize {
    pub method: ResizeMethod,
    /// Whether the centres of the corner pixels stay in place.
    pub align_corners: bool,
    /// Whether a pixel's position is its centre, and not its first corner.
    pub half_pixel_centers: bool,
}

impl Resize {
    /// Whether pixels move even if the size stays.
    fn is_shifted(&self) -> bool {
        self.align_corners && self.half_pixel_centers
    }

    fn taps(&self, input: usize, output: usize, dtype: DType) -> Result<Vec<Tap>> {
        let corners = usize::from(self.align_corners && output > 1);
        let span = (input - corners) as u64;
        let steps = (output - corners) as u64;
        let last = input as u32 - 1;
        let scale = span as f32 / steps as f32;
        let half = if self.half_pixel_centers { 0.5 } else { 0.0 };
        let fixed_scale = (span * INT16_STEPS + steps / 2) / steps;
        let fixed_half = if self.half_pixel_centers { fixed_scale / 2 } else { 0 };
        let mut taps = try_filled(output, Tap::default())?;
        for (index, tap) in taps.iter_mut().enumerate() {
            let scaled = (index as f32 + half) * scale;
            let position = match self.method {
                ResizeMethod::Nearest if self.align_corners => scaled.round(),
                ResizeMethod::Nearest => scaled.floor(),
                ResizeMethod::Bilinear if dtype == DType::I16 => {
                    (index as u64 * fixed_scale + fixed_half) as f32 / INT16_STEPS as f32 - half
                }
                ResizeMethod::Bilinear => scaled - half,
            };
            let low = (position as u32).min(last);
            let high = (position.ceil() as u32).min(last);
            *tap = Tap { low, high, weight: if low == high { 0.0 } else { position - low as f32 } };
        }
        Ok(taps)
    }
}

impl Operator for Resize {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        use DType::*;
        cx.expect_arity(2..=2, 1)?;
        let input = cx.input(0)?;
        cx.expect_output(0, input.dtype)?;
        let [batch, old_height, old_width, channels] = input.shape.fixed()?;
        let size = cx.ints(1)?;
        let [height @ 1..=i64::MAX, width @ 1..=i64::MAX] = size[..] else {
            bail!(InvalidValue, "wants a positive height and width, got {size:?}");
        };
        ensure!(old_height > 0 && old_width > 0, ShapeMismatch, "cannot resize {input}, which has no pixels");
        if self.method == ResizeMethod::Bilinear {
            cx.input_of(0, &[F32, F16, BF16, I8, U8, I16])?;
            ensure!(!self.is_shifted(), InvalidModel, "cannot both align corners and use half-pixel centres");
        }
        ensure!(input.dtype.size() > 0, Unsupported, "cannot resize {input}");
        Ok(Inferred::one(Shape::from_signed(&[batch as i64, height, width, channels as i64])?))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let input = cx.input(0)?;
        let shape = cx.output_shape(0);
        let method = self.method;
        let isa = cx.isa();
        if shape.elements() == 0 || (*shape == input.shape && !self.is_shifted()) {
            return Ok(Prepared::view(0));
        }
        let [_, height, width, channels] = input.shape.fixed()?;
        let dtype = if method == ResizeMethod::Bilinear { sample_type(input.dtype) } else { input.dtype };
        let rows = self.taps(height, shape[1], dtype)?;
        let columns = self.taps(width, shape[2], dtype)?;
        let resampling = Resampling { dtype, input: [height, width, channels], rows, columns };
        let scratch = match method {
            ResizeMethod::Nearest => 0,
            ResizeMethod::Bilinear => resampling.scratch_bytes().saturating_mul(cx.pool().threads()),
        };
        let kernel = ResizeKernel { isa, method, resampling };
        if dtype != input.dtype {
            let on_floats: FloatKernel = Box::new(move |io, from, to, scratch| {
                kernel.run(io.pool(), bytemuck::cast_slice(from), bytemuck::cast_slice_mut(to), scratch)
            });
            return through_floats(cx, scratch, on_floats);
        }
        let prepared = Prepared::new(move |io| {
            kernel.run(io.pool(), io.input(0), io.output(0), io.scratch());
            Ok(())
        });
        Ok(prepared.with_scratch(scratch))
    }
}

struct ResizeKernel {
    isa: Isa,
    method: ResizeMethod,
    resampling: Resampling,
}

impl ResizeKernel {
    fn run(&self, pool: &Pool, from: &[u8], to: &mut [u8], scratch: &mut [u8]) {
        let row_bytes = self.resampling.row_bytes();
        let row_cost = row_bytes / 2;
        pool.for_rows_with(to, row_bytes, row_cost, scratch, &|first, to, scratch| match self.method {
            ResizeMethod::Nearest => self.resampling.nearest(from, first, to),
            ResizeMethod::Bilinear => self.resampling.bilinear(self.isa, from, first, to, cast_mut(scratch)),
        });
    }
}
