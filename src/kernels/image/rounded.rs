//! Resizes bytes to bytes in the integer arithmetic of OpenCV or of Pillow, for a model whose maker's answers depend on it.
//!
//! Both resample each row first and round the result, so the axes here are those of the upright picture, and strides
//! say how it is stored. A pixel is one vector of its first four bytes, and a table normalises each level.

use super::{Output, Placement, Span, word_at};
use crate::error::Result;
use crate::kernels::Isa;
use crate::kernels::simd::dispatch;
use crate::tensor::{make_room, try_resize};

/// Whose bits the result has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Library {
    /// `resize` with `INTER_LINEAR`.
    OpenCv,
    /// `Image.resize` with `BILINEAR`, which averages all the pixels that a reduction covers.
    Pillow,
}

/// What to compute. The caller has checked that the data covers every pixel.
pub(crate) struct RoundedJob<'a> {
    pub data: &'a [u8],
    pub columns: StridedSpan,
    pub rows: StridedSpan,
    pub library: Library,
    /// One for each channel of the result.
    pub tables: &'a [LevelTable],
    pub placement: Placement,
}

/// One axis of the upright picture. A pixel lies at the sum of its column's offset and its row's.
pub(crate) struct StridedSpan {
    pub span: Span,
    /// The offset of pixel 0 in bytes, and the step to each next one.
    pub first: usize,
    pub stride: isize,
}

/// One channel of the result.
pub(crate) struct LevelTable {
    /// Which of a pixel's first three bytes it shows.
    pub byte: usize,
    /// What is stored for each level, from [`Output::prepare`].
    pub values: [f32; 256],
}

/// Working memory. It allocates only to grow.
#[derive(Default)]
pub(crate) struct RoundedScratch {
    column_taps: Vec<Tap>,
    row_taps: Vec<Tap>,
    /// The last few rows that were resampled, and the offset of each.
    ring: Vec<Pixel>,
    ring_offsets: Vec<Option<usize>>,
    /// The bytes of a column, blended from several.
    column: Vec<i32>,
    sums: Vec<Pixel>,
}

const PIXEL_BYTES: usize = 4;
type Pixel = [i32; PIXEL_BYTES];

#[derive(Clone, Copy)]
struct Tap {
    offset: usize,
    weight: i32,
}

/// Takes a sum to fewer bits.
#[derive(Clone, Copy)]
struct Narrowing {
    bias: i32,
    shift: u32,
}

impl Narrowing {
    const fn down(shift: u32) -> Self {
        Self { bias: 0, shift }
    }

    const fn to_nearest(shift: u32) -> Self {
        Self { bias: 1 << (shift - 1), shift }
    }

    #[inline(always)]
    fn apply(self, sum: i32) -> i32 {
        (sum + self.bias) >> self.shift
    }
}

/// Where a library drops bits: of a row's sums, of each one's product with the row's weight, and of their total.
#[derive(Clone, Copy)]
struct Arithmetic {
    row: Narrowing,
    product: Narrowing,
    total: Narrowing,
}

const OPENCV_WEIGHT_BITS: u32 = 11;
const PILLOW_WEIGHT_BITS: u32 = 22;

impl Library {
    fn arithmetic(self) -> Arithmetic {
        let to_byte = Narrowing::to_nearest(PILLOW_WEIGHT_BITS);
        match self {
            // It keeps to 16-bit lanes by cutting bits off, which darkens a picture by an eighth of a level.
            Self::OpenCv => {
                Arithmetic { row: Narrowing::down(4), product: Narrowing::down(16), total: Narrowing::to_nearest(2) }
            }
            Self::Pillow => Arithmetic { row: to_byte, product: Narrowing::down(0), total: to_byte },
        }
    }
}

impl StridedSpan {
    /// Lists equally many taps for each pixel of the result, and gives their number.
    fn list_taps(&self, library: Library, taps: &mut Vec<Tap>) -> Result<usize> {
        let span = &self.span;
        let group = span.tap_count(library == Library::Pillow);
        let tap = |pixel: usize, weight: i32| Tap {
            offset: self.first.wrapping_add_signed((pixel as isize).wrapping_mul(self.stride)),
            weight,
        };
        taps.clear();
        make_room(taps, span.count.saturating_mul(group))?;
        for index in 0..span.count {
            match library {
                Library::OpenCv => taps.extend(opencv_pair(span, index).map(|(pixel, weight)| tap(pixel, weight))),
                Library::Pillow => taps.extend(span.weights(index, true).map(|(pixel, weight)| {
                    let steps = weight * f64::from(1 << PILLOW_WEIGHT_BITS);
                    tap(pixel, (steps + 0.5) as i32)
                })),
            }
        }
        Ok(group)
    }
}

/// The two pixels that OpenCV blends, with their weights. Past the edge both are the same, and are still cut apart.
fn opencv_pair(span: &Span, index: usize) -> [(usize, i32); 2] {
    const WHOLE: i32 = 1 << OPENCV_WEIGHT_BITS;
    let start = span.bounds.start;
    let center = (span.center(index) - start as f64) as f32;
    let near = center.floor();
    let far_weight = ((center - near) * WHOLE as f32).round_ties_even() as i32;
    let held = |pixel: f32| (start + pixel as usize).min(span.bounds.end - 1);
    [(held(near), WHOLE - far_weight), (held(near + 1.0), far_weight)]
}

pub(crate) fn resize_rounded(
    isa: Isa,
    job: &RoundedJob<'_>,
    scratch: &mut RoundedScratch,
    output: Output<'_>,
) -> Result<()> {
    let column_group = job.columns.list_taps(job.library, &mut scratch.column_taps)?;
    let row_group = job.rows.list_taps(job.library, &mut scratch.row_taps)?;
    let is_turned = job.rows.stride.unsigned_abs() < job.columns.stride.unsigned_abs();
    // A row of a turned picture has a cache line for each pixel, which is too slow if they all count.
    match is_turned && column_group > 2 {
        true => by_columns(isa, job, [column_group, row_group], scratch, output),
        false => by_rows(isa, job, [column_group, row_group], scratch, output),
    }
}

fn by_rows(
    isa: Isa,
    job: &RoundedJob<'_>,
    [column_group, row_group]: [usize; 2],
    scratch: &mut RoundedScratch,
    mut output: Output<'_>,
) -> Result<()> {
    let RoundedScratch { column_taps, row_taps, ring, ring_offsets, sums, .. } = scratch;
    let width = job.columns.span.count;
    try_resize(ring, row_group.saturating_mul(width), Pixel::default())?;
    ring_offsets.clear();
    try_resize(ring_offsets, row_group, None)?;
    try_resize(sums, width, Pixel::default())?;
    let arithmetic = job.library.arithmetic();

    for (line, taps) in row_taps.chunks_exact(row_group).enumerate() {
        sums.fill(Pixel::default());
        for tap in taps.iter().filter(|tap| tap.weight != 0) {
            // A line's rows are neighbours, so none takes another's slot.
            let slot = tap.offset / job.rows.stride.unsigned_abs() % row_group;
            let resampled = &mut ring[slot * width..][..width];
            if ring_offsets[slot].replace(tap.offset) != Some(tap.offset) {
                let row = &job.data[tap.offset..];
                dispatch!(isa, |_s| match column_group {
                    2 => resample_row(row, column_taps, 2, arithmetic.row, resampled),
                    _ => resample_row(row, column_taps, column_group, arithmetic.row, resampled),
                });
            }
            dispatch!(isa, |_s| add_weighted(
                resampled.as_flattened(),
                tap.weight,
                arithmetic.product,
                sums.as_flattened_mut()
            ));
        }
        write_line(isa, job, sums, line, job.placement, &mut output);
    }
    Ok(())
}

/// For a picture whose columns are stored in one piece each.
fn by_columns(
    isa: Isa,
    job: &RoundedJob<'_>,
    [column_group, row_group]: [usize; 2],
    scratch: &mut RoundedScratch,
    mut output: Output<'_>,
) -> Result<()> {
    let RoundedScratch { column_taps, row_taps, column, sums, .. } = scratch;
    let ends = [row_taps[0].offset, row_taps[row_taps.len() - 1].offset];
    let start = ends[0].min(ends[1]);
    try_resize(column, ends[0].abs_diff(ends[1]) + PIXEL_BYTES, 0)?;
    try_resize(sums, job.rows.span.count, Pixel::default())?;
    let arithmetic = job.library.arithmetic();
    let Placement { column_step, row_step, .. } = job.placement;
    let sideways = Placement { column_step: row_step, row_step: column_step, ..job.placement };

    for (x, taps) in column_taps.chunks_exact(column_group).enumerate() {
        dispatch!(isa, |_s| {
            blend_columns(&job.data[start..], taps, arithmetic.row, column);
            for (sums, taps) in sums.iter_mut().zip(row_taps.chunks_exact(row_group)) {
                *sums = Pixel::default();
                for tap in taps {
                    add_weighted(&column[tap.offset - start..][..PIXEL_BYTES], tap.weight, arithmetic.product, sums);
                }
            }
        });
        write_line(isa, job, sums, x, sideways, &mut output);
    }
    Ok(())
}

#[inline(always)]
fn blend_columns(data: &[u8], taps: &[Tap], narrowing: Narrowing, column: &mut [i32]) {
    column.fill(0);
    for tap in taps {
        for (sum, &byte) in column.iter_mut().zip(&data[tap.offset..]) {
            *sum += i32::from(byte) * tap.weight;
        }
    }
    column.iter_mut().for_each(|sum| *sum = narrowing.apply(*sum));
}

#[inline(always)]
fn resample_row(row: &[u8], taps: &[Tap], group: usize, narrowing: Narrowing, resampled: &mut [Pixel]) {
    for (pixel, taps) in resampled.iter_mut().zip(taps.chunks_exact(group)) {
        let mut sums = Pixel::default();
        for tap in taps {
            for (sum, byte) in sums.iter_mut().zip(word_at(row, tap.offset).to_le_bytes()) {
                *sum += i32::from(byte) * tap.weight;
            }
        }
        *pixel = sums.map(|sum| narrowing.apply(sum));
    }
}

#[inline(always)]
fn add_weighted(values: &[i32], weight: i32, narrowing: Narrowing, sums: &mut [i32]) {
    for (sum, &value) in sums.iter_mut().zip(values) {
        *sum += narrowing.apply(value * weight);
    }
}

/// Takes the sums to levels, and stores what the tables have for those.
fn write_line(isa: Isa, job: &RoundedJob<'_>, sums: &mut [Pixel], line: usize, to: Placement, output: &mut Output<'_>) {
    let narrowing = job.library.arithmetic().total;
    let to_level = |sum: &mut i32| *sum = narrowing.apply(*sum).min(u8::MAX.into());
    dispatch!(isa, |_s| sums.as_flattened_mut().iter_mut().for_each(to_level));
    for (channel, table) in job.tables.iter().enumerate() {
        let start = (to.origin + channel * to.channel_step).wrapping_add_signed(line as isize * to.row_step);
        let place = |x: usize| start.wrapping_add_signed(x as isize * to.column_step);
        let values = sums.iter().map(|pixel| table.values[usize::from(pixel[table.byte] as u8)]).enumerate();
        match output {
            Output::Floats(output) => values.for_each(|(x, value)| output[place(x)] = value),
            Output::Bytes(output, _) => values.for_each(|(x, value)| output[place(x)] = value.to_bits() as u8),
        }
    }
}
