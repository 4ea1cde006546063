//! MediaPipe's max pool that records where each maximum lay, and the operator that puts values back there.
//!
//! A place is a float: the number of the tap within its window, row by row, plus a tenth.

use super::window::Stepping;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::lanes::for_vectors;
use crate::kernels::simd::{Simd, dispatch};
use crate::kernels::{Clamp, Slide};
use crate::tensor::{DType, Shape};
use crate::threads::Stop;

/// What a place has beyond its tap's number, so that rounding it down is safe.
const PLACE_FRACTION: f32 = 0.1;

/// Outputs the maxima and their places. Attributes are for the height, then the width.
pub(crate) struct MaxPoolWithArgmax {
    pub window: [usize; 2],
    pub stepping: [Stepping; 2],
    pub clamp: Clamp,
}

impl MaxPoolWithArgmax {
    fn slides(&self, height: usize, width: usize) -> Result<[Slide; 2]> {
        Ok([self.stepping[0].slide(height, self.window[0])?, self.stepping[1].slide(width, self.window[1])?])
    }
}

impl Operator for MaxPoolWithArgmax {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 2)?;
        cx.expect_outputs(DType::F32)?;
        let [batch, height, width, channels] = cx.input_of(0, &[DType::F32])?.shape.fixed()?;
        Shape::from(self.window).checked_elements()?;
        let [rows, columns] = self.slides(height, width)?;
        let shape = Shape::from([batch, rows.output, columns.output, channels]);
        Ok(Inferred::each(&[shape.clone(), shape]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let [batch, height, width, channels] = cx.input(0)?.shape.fixed()?;
        let slides = self.slides(height, width)?;
        let windows = Windows { slides, channels };
        let clamp = self.clamp;
        let isa = cx.isa();
        let prepared = Prepared::new(move |io| {
            let input = io.input(0);
            let maxima = io.output(0);
            let places = io.output(1);
            let host = io.host();
            let stop = host.stop();
            dispatch!(isa, |s| windows.pool(s, input, clamp, maxima, places, stop));
            Ok(())
        });
        Ok(prepared.with_steps(&[batch, slides[0].visits(), slides[1].visits(), channels]))
    }
}

/// Inputs: values and their places. The output is the window's size times as large, and zero elsewhere.
pub(crate) struct MaxUnpool {
    pub window: [usize; 2],
    pub strides: [usize; 2],
}

impl MaxUnpool {
    /// The path of the pool that this operator undoes, which gave `size` values along `axis`.
    fn slide(&self, axis: usize, size: usize) -> Result<Slide> {
        let kernel = self.window[axis];
        let stride = self.strides[axis];
        ensure!(kernel > 0 && stride > 0, InvalidModel, "window {kernel} and stride {stride} must be positive");
        Shape::from([size, kernel.max(stride)]).checked_elements()?;
        let before = size.saturating_sub(1) * stride.saturating_sub(kernel) / 2;
        Ok(Slide { input: size * kernel, output: size, kernel, stride, dilation: 1, before })
    }
}

impl Operator for MaxUnpool {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        cx.expect_output(0, DType::F32)?;
        let input = &cx.input_of(0, &[DType::F32])?.shape;
        let places = &cx.input_of(1, &[DType::F32])?.shape;
        ensure!(input == places, ShapeMismatch, "the values {input} and their places {places} differ in shape");
        let [batch, height, width, channels] = input.fixed()?;
        let shape = [batch, self.slide(0, height)?.input, self.slide(1, width)?.input, channels];
        Shape::from(self.window).checked_elements()?;
        Ok(Inferred::one(shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let [_, height, width, channels] = cx.input(0)?.shape.fixed()?;
        let windows = Windows { slides: [self.slide(0, height)?, self.slide(1, width)?], channels };
        let taps = self.window[0] * self.window[1];
        let isa = cx.isa();
        Ok(Prepared::new(move |io| {
            let input = io.input(0);
            let places = io.input::<f32>(1);
            let output = io.output(0);
            dispatch!(isa, |s| {
                let inside = places.iter().fold(true, |all, &place| all & (place >= 0.0) & (place < taps as f32));
                ensure!(inside, InvalidValue, "an index is outside the window of {taps} places");
                windows.unpool(s, input, places, output);
                Ok(())
            })
        }))
    }
}

#[derive(Clone, Copy)]
struct Windows {
    slides: [Slide; 2],
    channels: usize,
}

impl Windows {
    /// Calls `visit(tap, start)` with where each pixel of a window starts in the larger tensor.
    #[inline(always)]
    fn for_taps(&self, [image, y, x]: [usize; 3], mut visit: impl FnMut(f32, usize)) {
        let [rows, columns] = &self.slides;
        // Column by column, so that of equal maxima the same one wins as in LiteRT.
        for column in columns.taps(x) {
            for row in rows.taps(y) {
                let line = (image * rows.input + y * rows.stride + row - rows.before) * columns.input;
                let pixel = line + x * columns.stride + column - columns.before;
                visit((row * columns.kernel + column) as f32, pixel * self.channels);
            }
        }
    }

    /// The image, row and column of each pixel of the smaller tensor, without end.
    #[inline(always)]
    fn positions(&self) -> impl Iterator<Item = [usize; 3]> {
        let [height, width] = self.slides.map(|slide| slide.output);
        std::iter::successors(Some([0; 3]), move |&[image, y, x]| {
            Some(if x + 1 < width {
                [image, y, x + 1]
            } else if y + 1 < height {
                [image, y + 1, 0]
            } else {
                [image + 1, 0, 0]
            })
        })
    }

    #[inline(always)]
    fn pool<S: Simd>(
        &self,
        s: S,
        input: &[f32],
        clamp: Clamp,
        maxima: &mut [f32],
        places: &mut [f32],
        stop: &Stop<'_>,
    ) {
        let pixels = maxima.chunks_exact_mut(self.channels.max(1)).zip(places.chunks_exact_mut(self.channels.max(1)));
        for ((maxima, places), position) in pixels.zip(self.positions()).take_while(|_| !stop.is_due()) {
            for channel in (0..self.channels).step_by(S::LANES) {
                let mut greatest = s.splat(f32::MIN);
                let mut place = s.splat(0.0);
                self.for_taps(
                    position,
                    #[inline(always)]
                    |tap, start| {
                        let values = s.load(&input[start + channel..]);
                        let greater = s.lt(greatest, values);
                        greatest = s.select(greater, values, greatest);
                        place = s.select(greater, s.splat(tap), place);
                    },
                );
                s.store(&mut maxima[channel..], s.clamp(greatest, s.splat(clamp.min), s.splat(clamp.max)));
                s.store(&mut places[channel..], s.add(place, s.splat(PLACE_FRACTION)));
            }
        }
    }

    #[inline(always)]
    fn unpool<S: Simd>(&self, s: S, input: &[f32], places: &[f32], output: &mut [f32]) {
        // Windows that lie side by side write each pixel once.
        let is_tiled = self.slides.iter().all(|slide| slide.stride == slide.kernel);
        if !is_tiled {
            output.fill(0.0);
        }
        let pixels = input.chunks_exact(self.channels.max(1)).zip(places.chunks_exact(self.channels.max(1)));
        for ((values, places), position) in pixels.zip(self.positions()) {
            self.for_taps(
                position,
                #[inline(always)]
                |tap, start| {
                    for_vectors::<S>(
                        self.channels,
                        #[inline(always)]
                        |at, count| {
                            let to = &mut output[start + at..][..count];
                            let is_here = s.eq(s.floor(s.load(&places[at..][..count])), s.splat(tap));
                            let other = if is_tiled { s.splat(0.0) } else { s.load(to) };
                            s.store(to, s.select(is_here, s.load(&values[at..][..count]), other));
                        },
                    );
                },
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::testing::{assert_close, output, run, run_with, setups, tensor};
    use crate::ops::window::Padding;

    /// Each value in 19 channels, which is more than a vector and not a whole number of them.
    fn spread(pixels: &[f32]) -> Vec<f32> {
        pixels.iter().flat_map(|&pixel| [pixel; 19]).collect()
    }

    #[test]
    fn unpooling_returns_maxima_to_their_places() {
        let stepping = [Stepping { stride: 2, dilation: 1, padding: Padding::Same }; 2];
        let pool = MaxPoolWithArgmax { window: [2, 2], stepping, clamp: Clamp::RELU6 };
        let input = [tensor(&[2, 2, 3, 19], &spread(&[1.0, 2.0, 3.0, 2.0, 0.0, 9.0, 0.0, 1.0, 5.0, 3.0, 4.0, 5.0]))];
        for setup in setups() {
            let pooled = run_with(&setup, &pool, &input, 1, &vec![output(DType::F32); 2]).unwrap();
            assert_eq!(pooled[0].values::<f32>(), spread(&[2.0, 6.0, 4.0, 5.0]));
            assert_close(pooled[1].values(), &spread(&[2.1, 2.1, 3.1, 0.1]), 1e-6);
            let unpool = MaxUnpool { window: [2, 2], strides: [2, 2] };
            let restored = run_with(&setup, &unpool, &pooled, 2, &[output(DType::F32)]).unwrap();
            let expected = [0.0, 0.0, 0.0, 0.0, 2.0, 0.0, 6.0, 0.0, 0.0, 0.0, 5.0, 0.0, 0.0, 4.0, 0.0, 0.0];
            assert_eq!(restored[0].values::<f32>(), spread(&expected));
        }
    }

    #[test]
    fn overlapping_windows_keep_each_others_values() {
        let inputs = [tensor(&[1, 1, 2, 1], &[5f32, 6.0]), tensor(&[1, 1, 2, 1], &[1.1f32, 1.1])];
        let result = run(&MaxUnpool { window: [1, 2], strides: [1, 1] }, &inputs, &[output(DType::F32)]).unwrap();
        assert_eq!(result[0].values::<f32>(), [0.0, 5.0, 6.0, 0.0]);
    }

    #[test]
    fn a_place_outside_the_window_is_refused() {
        for place in [4.1, -1.0, f32::NAN] {
            let inputs = [tensor(&[1; 4], &[1f32]), tensor(&[1; 4], &[place])];
            let error = run(&MaxUnpool { window: [2, 2], strides: [2, 2] }, &inputs, &[output(DType::F32)]);
            assert!(error.unwrap_err().message().contains("outside the window"));
        }
    }
}
