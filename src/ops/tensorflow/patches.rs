//! The windows of an image, each laid out as one pixel.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::Slide;
use crate::ops::window::Stepping;

/// From `[batch, height, width, channels]` of any number type. Padding is zero.
pub(crate) struct Patches {
    pub window: [usize; 2],
    pub stepping: [Stepping; 2],
}

impl Patches {
    fn slides(&self, cx: &Operands<'_>) -> Result<[Slide; 2]> {
        let [_, height, width, _] = cx.input(0)?.shape.fixed()?;
        Ok([self.stepping[0].slide(height, self.window[0])?, self.stepping[1].slide(width, self.window[1])?])
    }
}

impl Operator for Patches {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        let input = cx.input(0)?;
        ensure!(input.dtype.size() > 0, Unsupported, "wants numbers, got {input}");
        cx.expect_output(0, input.dtype)?;
        let [batch, _, _, channels] = input.shape.fixed()?;
        let [rows, columns] = self.slides(cx)?;
        let depth = rows.kernel.saturating_mul(columns.kernel).saturating_mul(channels);
        Ok(Inferred::one([batch, rows.output, columns.output, depth]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        if cx.output_shape(0).elements() == 0 {
            return Ok(Prepared::idle());
        }
        let input = cx.input(0)?;
        let [rows, columns] = self.slides(cx)?;
        let pixel = input.shape[3] * input.dtype.size();
        let image_line = columns.input * pixel;
        let patch_line = columns.kernel * pixel;
        let patch = rows.kernel * patch_line;
        let line = columns.output * patch;
        Ok(Prepared::new(move |io| {
            let images = io.input::<u8>(0);
            io.pool().for_rows(io.output::<u8>(0), line, line / size_of::<f32>(), &|first, lines| {
                for (index, patch) in (first * columns.output..).zip(lines.chunks_exact_mut(patch)) {
                    let column = index % columns.output;
                    let row = index / columns.output % rows.output;
                    let image = index / columns.output / rows.output;
                    for (tap, to) in patch.chunks_exact_mut(patch_line).enumerate() {
                        match rows.source(row, tap) {
                            Some(y) => {
                                copy_taps(&images[(image * rows.input + y) * image_line..], &columns, column, to)
                            }
                            None => to.fill(0),
                        }
                    }
                }
            });
            Ok(())
        }))
    }
}

/// Copies the pixels of `line` that lie under the window at `column`.
fn copy_taps(line: &[u8], columns: &Slide, column: usize, to: &mut [u8]) {
    let pixel = to.len() / columns.kernel;
    let is_one_run = columns.dilation == 1 && columns.taps(column).len() == columns.kernel;
    let run = if is_one_run { to.len() } else { pixel };
    for (tap, to) in to.chunks_exact_mut(run).enumerate() {
        match columns.source(column, tap) {
            Some(x) => to.copy_from_slice(&line[x * pixel..][..run]),
            None => to.fill(0),
        }
    }
}
