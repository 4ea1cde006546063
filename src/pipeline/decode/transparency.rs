//! Lays a picture that has alpha on a background, as a viewer does.

use crate::error::Result;
use crate::kernels::image::Plane;
use crate::pipeline::frame::{Alpha, Picture, RGB_AS_STORED};
use crate::tensor::try_resize;

const OPAQUE: u8 = u8::MAX;
const RGB_BYTES: usize = 3;

/// The picture over a `background` of red, green and blue. If anything shows through, its pixels are in `memory`.
pub(super) fn flatten<'a>(picture: Picture<'a>, background: [u8; 3], memory: &'a mut Vec<u8>) -> Result<Picture<'a>> {
    let Some(Alpha { is_premultiplied, color_bytes }) = picture.alpha else { return Ok(picture) };
    let plane = picture.planes[0];
    let [width, height] = picture.stored_size();
    let alpha_byte = plane.channels;
    let row = |y: usize| plane.data[y * plane.row_stride..].chunks(plane.pixel_stride).take(width);
    if (0..height).all(|y| row(y).all(|pixel| pixel[alpha_byte] == OPAQUE)) {
        return Ok(picture);
    }

    let row_stride = width * RGB_BYTES;
    try_resize(memory, row_stride.saturating_mul(height), 0)?;
    for (y, flat_row) in memory.chunks_exact_mut(row_stride).enumerate() {
        for (flat, pixel) in flat_row.as_chunks_mut::<RGB_BYTES>().0.iter_mut().zip(row(y)) {
            let alpha = pixel[alpha_byte];
            let weight = if is_premultiplied { OPAQUE } else { alpha };
            *flat = std::array::from_fn(|channel| {
                weighted_sum([pixel[color_bytes[channel]], background[channel]], [weight, OPAQUE - alpha])
            });
        }
    }
    let plane = Plane { data: memory, row_stride, pixel_stride: RGB_BYTES, halved: false, channels: RGB_BYTES };
    Ok(Picture { planes: [plane].into_iter().collect(), to_rgb: RGB_AS_STORED, alpha: None, ..picture })
}

/// Of two levels, with weights out of [`OPAQUE`], rounded.
fn weighted_sum(levels: [u8; 2], weights: [u8; 2]) -> u8 {
    let full = u32::from(OPAQUE);
    let sum = u32::from(levels[0]) * u32::from(weights[0]) + u32::from(levels[1]) * u32::from(weights[1]);
    ((sum + full / 2) / full).min(full) as u8
}
