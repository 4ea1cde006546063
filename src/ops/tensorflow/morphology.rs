//! Maxima over windows of float images, `[batch, height, width, channels]`, that a plain pool cannot give.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared};
use crate::kernels::Slide;
use crate::ops::window::Stepping;
use crate::tensor::{DType, Shape};

#[derive(Clone, Copy)]
struct Windows {
    batch: usize,
    slides: [Slide; 2],
    channels: usize,
}

impl Windows {
    fn new(cx: &Operands<'_>, window: [usize; 2], stepping: [Stepping; 2]) -> Result<Self> {
        cx.expect_output(0, DType::F32)?;
        let [batch, height, width, channels] = cx.input_of(0, &[DType::F32])?.shape.fixed()?;
        Shape::from(window).checked_elements()?;
        Ok(Self {
            batch,
            slides: [stepping[0].slide(height, window[0])?, stepping[1].slide(width, window[1])?],
            channels,
        })
    }

    fn shape(self) -> Shape {
        Shape::from([self.batch, self.slides[0].output, self.slides[1].output, self.channels])
    }

    fn steps(self) -> [usize; 4] {
        [self.batch, self.slides[0].visits(), self.slides[1].visits(), self.channels]
    }

    /// Calls `visit` with the first element of an output pixel, of a tap, and of the input pixel under that tap.
    fn for_each(self, io: &Io<'_>, visit: &mut dyn FnMut(usize, usize, usize)) -> Result<()> {
        let Self { slides: [down, across], channels, .. } = self;
        for pixel in 0..self.shape().elements().checked_div(channels).unwrap_or(0) {
            io.host().check_cancelled()?;
            let image = pixel / across.output / down.output;
            let y = pixel / across.output % down.output;
            let x = pixel % across.output;
            for (row, column) in down.taps(y).flat_map(|row| across.taps(x).map(move |column| (row, column))) {
                if let Some((from_y, from_x)) = down.source(y, row).zip(across.source(x, column)) {
                    let source = (image * down.input + from_y) * across.input + from_x;
                    visit(pixel * channels, (row * across.kernel + column) * channels, source * channels);
                }
            }
        }
        Ok(())
    }
}

/// The greatest sum of a pixel and a weight. Inputs: images, and weights `[height, width, channels]`.
pub(crate) struct Dilation {
    pub stepping: [Stepping; 2],
}

impl Dilation {
    fn windows(&self, cx: &Operands<'_>) -> Result<Windows> {
        let [rows, columns, channels] = cx.input_of(1, &[DType::F32])?.shape.fixed()?;
        let windows = Windows::new(cx, [rows, columns], self.stepping)?;
        ensure!(channels == windows.channels, ShapeMismatch, "wants {channels} channels, got {}", cx.input(0)?);
        Ok(windows)
    }
}

impl Operator for Dilation {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        Ok(Inferred::one(self.windows(cx)?.shape()))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let windows = self.windows(cx)?;
        let channels = windows.channels;
        let prepared = Prepared::new(move |io| {
            let input = io.input::<f32>(0);
            let weights = io.input::<f32>(1);
            let output = io.output::<f32>(0);
            output.fill(f32::MIN);
            windows.for_each(io, &mut |pixel, tap, source| {
                let sums = input[source..].iter().zip(&weights[tap..]).map(|(value, weight)| value + weight);
                output[pixel..][..channels].iter_mut().zip(sums).for_each(|(best, sum)| *best = best.max(sum));
            })
        });
        Ok(prepared.with_steps(&windows.steps()))
    }
}

/// Outputs the maxima, and as int64 the flat position of each in its image or, if `in_batch`, in the whole input.
pub(crate) struct ArgMaxPool {
    pub window: [usize; 2],
    pub stepping: [Stepping; 2],
    pub in_batch: bool,
}

impl Operator for ArgMaxPool {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 2)?;
        cx.expect_output(1, DType::I64)?;
        let shape = Windows::new(cx, self.window, self.stepping)?.shape();
        Ok(Inferred::each(&[shape.clone(), shape]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let windows = Windows::new(cx, self.window, self.stepping)?;
        let span: usize = cx.input(0)?.shape[usize::from(!self.in_batch)..].iter().product();
        let prepared = Prepared::new(move |io| {
            let input = io.input::<f32>(0);
            let maxima = io.output::<f32>(0);
            let places = io.output::<i64>(1);
            maxima.fill(f32::MIN);
            places.fill(-1);
            windows.for_each(io, &mut |pixel, _, source| {
                for (to, from) in (pixel..pixel + windows.channels).zip(source..) {
                    if input[from] > maxima[to] || places[to] < 0 {
                        maxima[to] = input[from];
                        places[to] = (from % span) as i64;
                    }
                }
            })
        });
        Ok(prepared.with_steps(&windows.steps()))
    }
}
