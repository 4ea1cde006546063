//! The operators that take Fourier transforms.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::fft::{Fft, Spectrum};
use crate::tensor::{DType, Shape, cast_mut, try_filled};
use crate::threads::Pool;

/// The longest transform. Its work area grows with the vector width, so a limit on elements alone would not do.
const MAX_LEN: usize = 1 << 24;

/// The transform of real values over the last two axes. Inputs: the values, and the two lengths to cut or pad them to.
pub(crate) struct Rfft2d;

impl Operator for Rfft2d {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        cx.expect_output(0, DType::Complex64)?;
        let mut shape = cx.input_of(0, &[DType::F32])?.shape.clone();
        let lengths = Shape::from_signed(&cx.ints(1)?)?;
        let fits = shape.rank() >= 2 && lengths.rank() == 2;
        ensure!(fits, ShapeMismatch, "wants two axes and two lengths, got {} and {lengths}", cx.input(0)?);
        let [height, width] = lengths.fixed()?;
        let usable = height.is_power_of_two() && width.is_power_of_two();
        ensure!(usable, InvalidValue, "the lengths {lengths} are not powers of two");
        ensure!(height.max(width) <= MAX_LEN, LimitExceeded, "the lengths {lengths} are past the limit of {MAX_LEN}");
        let last = shape.rank() - 1;
        shape[last - 1] = height;
        shape[last] = width / 2 + 1;
        Ok(Inferred::one(shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let [height, width] = Shape::from_signed(&cx.ints(1)?)?.fixed()?;
        let shape = cx.output_shape(0);
        let (_, input_height, input_width) = cx.input(0)?.shape.split_at_axis(shape.rank() - 2);
        let across = Fft::new(cx.isa(), width)?;
        let down = Fft::new(cx.isa(), height)?;
        let work = across.work_bytes().max(down.work_bytes().saturating_mul(2));
        let prepared = Prepared::new(move |io| {
            let input = io.input::<f32>(0);
            let output = io.output::<f32>(0);
            let work = io.scratch();
            let frame = |index: usize| match (index >> height.ilog2(), index & (height - 1)) {
                (matrix, row) if row < input_height => {
                    &input[(matrix * input_height + row) * input_width..][..input_width]
                }
                _ => &[],
            };
            transform_frames(io.pool(), &across, &frame, &[], Spectrum::Complex, output, work);
            if height > 1 {
                let size = height * (width / 2 + 1);
                let output = output.as_chunks_mut().0;
                let cost = down.batch_cost().saturating_mul(width.div_ceil(2 * down.batch()));
                io.pool().for_rows_with(output, size, cost, work, &|_, matrices, work| {
                    down.columns(matrices, width / 2 + 1, cast_mut(work));
                });
            }
            Ok(())
        });
        Ok(prepared.with_scratch(work.saturating_mul(cx.pool().threads())))
    }
}

/// The spectra of overlapping, Hann-windowed frames: from `[samples, channels]` to `[channels, frames, frequencies]`.
pub(crate) struct AudioSpectrogram {
    pub window: usize,
    pub stride: usize,
    /// Whether to give powers in place of magnitudes.
    pub squared: bool,
}

impl Operator for AudioSpectrogram {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        cx.expect_output(0, DType::F32)?;
        let [samples, channels] = cx.input_of(0, &[DType::F32])?.shape.fixed()?;
        let Self { window: size, stride, .. } = *self;
        ensure!(size > 1 && stride > 0, InvalidModel, "the window {size} or the stride {stride} is too small");
        ensure!(size <= MAX_LEN, LimitExceeded, "the window {size} is past the limit of {MAX_LEN}");
        let frames = samples.checked_sub(size).map_or(0, |room| room / stride + 1);
        Ok(Inferred::one([channels, frames, size.next_power_of_two() / 2 + 1]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let Self { window: size, stride, squared } = *self;
        let [samples, _] = cx.input(0)?.shape.fixed()?;
        let shape @ [channels, frames, _] = cx.output_shape(0).fixed()?;
        if shape.contains(&0) {
            return Ok(Prepared::idle());
        }
        let fft = Fft::new(cx.isa(), size.next_power_of_two())?;
        let window = hann_window(size)?;
        let spectrum = if squared { Spectrum::Power } else { Spectrum::Magnitude };
        let work_bytes = fft.work_bytes().saturating_mul(cx.pool().threads());
        let prepared = Prepared::new(move |io| {
            let (work, signal) = io.scratch::<u8>().split_at_mut(work_bytes);
            let signal = cast_mut::<f32>(signal);
            let mut signals = io.input::<f32>(0);
            if channels > 1 {
                for (channel, signal) in signal.chunks_exact_mut(samples).enumerate() {
                    signal.iter_mut().zip(signals.chunks_exact(channels)).for_each(|(to, all)| *to = all[channel]);
                }
                signals = signal;
            }
            // The frames of all channels go together, so that a short sound fills more lanes.
            let frame = |index: usize| &signals[index / frames * samples + index % frames * stride..][..size];
            transform_frames(io.pool(), &fft, &frame, &window, spectrum, io.output(0), work);
            Ok(())
        });
        let signal_bytes = if channels > 1 { cx.input(0)?.byte_size()? } else { 0 };
        Ok(prepared.with_scratch(work_bytes.saturating_add(signal_bytes)))
    }
}

fn hann_window(size: usize) -> Result<Vec<f32>> {
    let mut window = try_filled(size, 0.0)?;
    for (index, weight) in window.iter_mut().enumerate() {
        *weight = (0.5 - 0.5 * libm::cos(std::f64::consts::TAU * index as f64 / size as f64)) as f32;
    }
    Ok(window)
}

/// [`Fft::real`] on the pool's threads, each with its part of `work`.
fn transform_frames<'a>(
    pool: &Pool,
    fft: &Fft,
    frame: &(dyn Fn(usize) -> &'a [f32] + Sync),
    window: &[f32],
    spectrum: Spectrum,
    output: &mut [f32],
    work: &mut [u8],
) {
    pool.for_rows_with(output, fft.row_len(spectrum) * fft.batch(), fft.batch_cost(), work, &|batch, rows, work| {
        fft.real(&|index| frame(batch * fft.batch() + index), window, spectrum, rows, cast_mut(work));
    });
}
