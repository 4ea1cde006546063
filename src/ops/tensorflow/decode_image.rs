//! The pixels of a JPEG or PNG file that arrives as a string.

use super::{infer_at_run_time, of_tensors};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::codec::{Bitmap, Samples};
use crate::tensor::{DType, Tensor, TensorType, cast_mut};

/// Gives `[height, width, channels]` as the file stores it: EXIF does not turn it. The output's type is `uint8`,
/// `uint16`, or `float32` from zero to one.
#[derive(Clone, Copy)]
pub(crate) struct DecodeImage {
    /// Grey or RGB, with or without alpha. `None` takes what the file has.
    pub channels: Option<usize>,
    /// A JPEG image's sides are divided by this.
    pub shrink: usize,
}

impl Operator for DecodeImage {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let input = cx.input_of(0, &[DType::String])?;
        ensure!(input.shape.elements() == 1, ShapeMismatch, "wants one file, got {input}");
        let dtype = cx.output(0)?.dtype;
        ensure!(matches!(dtype, DType::U8 | DType::U16 | DType::F32), Unsupported, "cannot decode to {dtype}");
        ensure!(matches!(self.channels, None | Some(1 | 3 | 4)), InvalidModel, "wants 0, 1, 3 or 4 channels");
        ensure!(matches!(self.shrink, 1 | 2 | 4 | 8), InvalidModel, "wants a ratio of 1, 2, 4 or 8");
        infer_at_run_time(cx, 1)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let op = *self;
        let dtype = cx.output(0)?.dtype;
        of_tensors(cx, move |inputs| Ok(vec![op.decode(inputs[0].view().strings()?.get(0), dtype)?]))
    }
}

impl DecodeImage {
    fn decode(self, file: &[u8], dtype: DType) -> Result<Tensor> {
        // TensorFlow gives every frame of an animation, and the codec only the first.
        let is_webp = file.starts_with(b"RIFF") && file.get(8..12) == Some(b"WEBP");
        ensure!(!is_webp, Unsupported, "a graph cannot decode WebP images: decode it first and feed its pixels");
        let is_jpeg = file.starts_with(&[0xff, 0xd8]);
        let is_grey = self.channels == Some(1);
        // Colours turn to grey before they lose their low bytes.
        let samples = Samples { luma_only: is_grey, keeps_16_bits: dtype != DType::U8 || is_grey };
        let bitmap = Bitmap::decode_as(file, samples)?;
        let channels = self.channels.unwrap_or(bitmap.channels - usize::from(has_colour_key(file, &bitmap)));
        let shrink = if is_jpeg { self.shrink } else { 1 };
        let [width, height] = bitmap.size.map(|side| side.div_ceil(shrink));
        let ty = TensorType::new(dtype, [height, width, channels]);
        let picture = Picture::of(&bitmap);
        if dtype == DType::U8 && picture.sample_bytes == 1 && channels == bitmap.channels && shrink == 1 {
            return Tensor::new(ty, bitmap.pixels.into());
        }
        let to_16_bits = match picture.sample_bytes {
            2 => 1,
            // TensorFlow shifts a JPEG's bytes, and stretches a PNG's.
            _ if is_jpeg => 0x100,
            _ => 0x101,
        };
        let mut image = Tensor::zeros(ty)?;
        for (index, to) in image.bytes.make_mut()?.chunks_exact_mut(channels * dtype.size()).enumerate() {
            let colour = picture.mean_of_square(index / width * shrink, index % width * shrink, shrink);
            let pixel = if channels < 3 { [picture.grey(colour), colour[3], 0, 0] } else { colour };
            for (to, sample) in to.chunks_exact_mut(dtype.size()).zip(pixel) {
                match dtype {
                    DType::U8 => to[0] = (sample >> (8 * (picture.sample_bytes - 1))) as u8,
                    DType::U16 => cast_mut(to)[0] = (sample * to_16_bits) as u16,
                    _ => cast_mut(to)[0] = sample as f32 / picture.full() as f32,
                }
            }
        }
        Ok(image)
    }
}

/// Whether the alpha comes only from one transparent colour, which TensorFlow counts as no channel of the file.
fn has_colour_key(file: &[u8], bitmap: &Bitmap) -> bool {
    const PNG_COLOUR_TYPE_AT: usize = 25;
    const GREY: u8 = 0;
    const RGB: u8 = 2;
    bitmap.channels.is_multiple_of(2) && matches!(file.get(PNG_COLOUR_TYPE_AT), Some(&(GREY | RGB)))
}

/// Red, green, blue and alpha.
type Colour = [u32; 4];

struct Picture<'a> {
    bitmap: &'a Bitmap,
    sample_bytes: usize,
}

impl Picture<'_> {
    fn of(bitmap: &Bitmap) -> Picture<'_> {
        let [width, height] = bitmap.size;
        Picture { bitmap, sample_bytes: bitmap.pixels.len() / (width * height * bitmap.channels) }
    }

    fn full(&self) -> u32 {
        (1 << (8 * self.sample_bytes)) - 1
    }

    /// Past an edge, the last pixel repeats, as it does in a JPEG's blocks.
    fn colour(&self, row: usize, column: usize) -> Colour {
        let Bitmap { pixels, size: [width, height], channels, .. } = self.bitmap;
        let first = (row.min(height - 1) * width + column.min(width - 1)) * channels;
        let sample = |channel: usize| {
            let bytes = &pixels[(first + channel) * self.sample_bytes..][..self.sample_bytes];
            bytes.iter().fold(0, |sample, &byte| sample << 8 | u32::from(byte))
        };
        let alpha = if channels.is_multiple_of(2) { sample(channels - 1) } else { self.full() };
        if *channels < 3 { [sample(0), sample(0), sample(0), alpha] } else { [sample(0), sample(1), sample(2), alpha] }
    }

    fn mean_of_square(&self, top: usize, left: usize, side: usize) -> Colour {
        let count = (side * side) as u32;
        let mut sums = [count / 2; 4];
        for at in 0..side * side {
            let colour = self.colour(top + at / side, left + at % side);
            sums.iter_mut().zip(colour).for_each(|(sum, sample)| *sum += sample);
        }
        sums.map(|sum| sum / count)
    }

    /// The weights of ITU-R 601 as libpng has them, which rounds only 16-bit samples.
    fn grey(&self, [red, green, blue, _]: Colour) -> u32 {
        const FRACTION_BITS: u32 = 15;
        let half = if self.sample_bytes == 2 { 1 << (FRACTION_BITS - 1) } else { 0 };
        (9797 * red + 19234 * green + 3737 * blue + half) >> FRACTION_BITS
    }
}
