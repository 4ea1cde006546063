//! Fourier transforms of any length, along the last axis.

use crate::error::{Result, ensure, err};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::fft::Fft;
use crate::tensor::{DType, Shape, try_filled, with_room};

const MAX_LEN: usize = 1 << 22;

type Complex = [f32; 2];

/// Inputs: the signals, and the length in time to cut or pad them to, which is optional unless they are `real`.
#[derive(Clone, Copy)]
pub(crate) struct Fourier {
    pub inverse: bool,
    /// Whether the signals in time are real, and so their spectra hold only the lower half.
    pub real: bool,
}

impl Fourier {
    /// The length of the signals in time, for an input whose last axis has `input_len` elements.
    fn signal_len(self, cx: &Operands<'_>, input_len: usize) -> Result<usize> {
        let len = if cx.input_count() > 1 { Shape::from_signed(&[cx.int(1)?])?[0] } else { input_len };
        ensure!(len <= MAX_LEN, LimitExceeded, "the length {len} is past the limit of {MAX_LEN}");
        Ok(len)
    }
}

impl Operator for Fourier {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let Self { inverse, real } = *self;
        let dtype = |is_real| if is_real { DType::F32 } else { DType::Complex64 };
        cx.expect_arity(1 + usize::from(real)..=2, 1)?;
        cx.expect_output(0, dtype(real && inverse))?;
        let mut shape = cx.input_of(0, &[dtype(real && !inverse)])?.shape.clone();
        let last = shape.last_mut().ok_or_else(|| err!(ShapeMismatch, "a scalar has no Fourier transform"))?;
        let len = self.signal_len(cx, *last)?;
        *last = if real && !inverse && len > 0 { len / 2 + 1 } else { len };
        Ok(Inferred::one(shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let Self { inverse, real } = *self;
        let shape = cx.output_shape(0);
        if shape.elements() == 0 {
            return Ok(Prepared::idle());
        }
        let last = shape.rank() - 1;
        let (signals, output_len, _) = shape.split_at_axis(last);
        let input_len = cx.input(0)?.shape[last];
        let len = self.signal_len(cx, input_len)?;
        let mut transform = Transform::new(cx, len)?;
        Ok(Prepared::new(move |io| {
            let input = io.input::<f32>(0);
            let output = io.output::<f32>(0);
            // The inverse is the conjugate of the conjugate's transform, over the length.
            let read = |signal: usize, at: usize| {
                // The spectrum of a real signal holds only the lower half, whose conjugate the upper half is.
                let is_mirrored = real && inverse && at > len / 2;
                let at = if is_mirrored { len - at } else { at };
                if at >= input_len {
                    return [0.0; 2];
                }
                let element = signal * input_len + at;
                if real && !inverse {
                    return [input[element], 0.0];
                }
                let value = [input[2 * element], input[2 * element + 1]];
                if inverse && !is_mirrored { conjugate(value) } else { value }
            };
            let mut write = |signal: usize, at: usize, value: Complex| {
                let element = signal * output_len + at;
                let value = if inverse { conjugate(value).map(|part| part / len as f32) } else { value };
                if real && inverse {
                    output[element] = value[0];
                } else {
                    output[2 * element..][..2].copy_from_slice(&value);
                }
            };
            transform.run(signals, output_len, &read, &mut write);
            Ok(())
        }))
    }
}

/// The forward transform. A length that is no power of two becomes a convolution with a chirp, after Bluestein.
struct Transform {
    fft: Fft,
    len: usize,
    /// The chirp, and the spectrum of its conjugate; both empty for a power of two.
    chirp: Vec<Complex>,
    filter: Vec<Complex>,
    /// One signal in each column.
    matrix: Vec<Complex>,
    work: Vec<f32>,
}

impl Transform {
    fn new(cx: &Prepare<'_>, len: usize) -> Result<Self> {
        let size = if len.is_power_of_two() { len } else { (2 * len - 1).next_power_of_two() };
        let fft = Fft::new(cx.isa(), size)?;
        let matrix = try_filled(size * fft.batch(), [0.0; 2])?;
        let mut work = try_filled(fft.work_bytes(), 0.0)?;
        let mut chirp = Vec::new();
        let mut filter = Vec::new();
        if size != len {
            chirp = with_room(len)?;
            filter = try_filled(size, [0.0; 2])?;
            for at in 0..len {
                let angle = std::f64::consts::PI * ((at as u64).pow(2) % (2 * len as u64)) as f64 / len as f64;
                let cos = libm::cos(angle) as f32;
                let sin = libm::sin(angle) as f32;
                chirp.push([cos, -sin]);
                filter[at] = [cos / size as f32, sin / size as f32];
                filter[(size - at) % size] = filter[at];
            }
            fft.columns(&mut filter, 1, &mut work);
        }
        Ok(Self { fft, len, chirp, filter, matrix, work })
    }

    fn run(
        &mut self,
        signals: usize,
        kept: usize,
        read: &dyn Fn(usize, usize) -> Complex,
        write: &mut dyn FnMut(usize, usize, Complex),
    ) {
        let Self { fft, len, chirp, filter, matrix, work } = self;
        let size = filter.len().max(*len);
        let chirped = |value, at: usize| chirp.get(at).map_or(value, |&factor| multiply(value, factor));
        for first in (0..signals).step_by(fft.batch()) {
            let width = fft.batch().min(signals - first);
            let matrix = &mut matrix[..size * width];
            for (index, value) in matrix.iter_mut().enumerate() {
                let at = index / width;
                *value = if at < *len { chirped(read(first + index % width, at), at) } else { [0.0; 2] };
            }
            fft.columns(matrix, width, work);
            if !filter.is_empty() {
                for (row, &factor) in matrix.chunks_exact_mut(width).zip(filter.iter()) {
                    row.iter_mut().for_each(|value| *value = conjugate(multiply(*value, factor)));
                }
                fft.columns(matrix, width, work);
                matrix.iter_mut().for_each(|value| *value = conjugate(*value));
            }
            for (index, &value) in matrix[..kept * width].iter().enumerate() {
                write(first + index % width, index / width, chirped(value, index / width));
            }
        }
    }
}

fn multiply([a, b]: Complex, [c, d]: Complex) -> Complex {
    [a * c - b * d, a * d + b * c]
}

fn conjugate([re, im]: Complex) -> Complex {
    [re, -im]
}
