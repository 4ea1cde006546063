//! Decides, for each band of a float layer, whether to [skip its zeros](crate::kernels::dot::skipping), and sweeps it.

use super::{Input, Packed, Packing, Panel};
use crate::kernels::Isa;
use crate::kernels::cache::{CACHE_LINE, whole_cache_lines};
use crate::kernels::dot::WORD;
use crate::kernels::dot::skipping::{MARKED_AT_ONCE, MOST_PANELS, Marks, SkippingKernels, Sweep, SweepJob};
use crate::kernels::epilogue::{Epilogue, Table};
use crate::kernels::simd::dispatch;
use crate::kernels::walk::Walk;
use crate::tensor::cast_mut;

/// Fewer pixels read too little of a stretch's weights to fetch them all ahead.
const FEWEST_PIXELS_TO_FETCH: usize = 4;
/// The pixels of a band from which its share of zeros is judged.
const SAMPLES: usize = 4;
/// Reading and writing a stretch's sums takes as long as multiplying this many words. So does finishing a sweep.
const WORDS_FOR_SUMS: usize = 4;
/// Setting up a sweep and finishing its panels one by one take as long as this many, which counts for a single pixel.
const WORDS_FOR_BAND: usize = 40;
/// A layer is not examined unless skipping would pay with this percentage of its input left.
const LIKELY_PERCENTAGE: usize = 35;

/// How a layer skips zeros.
pub(in crate::kernels) struct Skipping {
    kernels: &'static SkippingKernels,
    /// Of each segment.
    stretches: usize,
    /// The layer's first sweep, which is as wide as any.
    first: &'static Sweep,
}

/// A band whose zeros are worth skipping.
#[derive(Clone, Copy)]
pub(in crate::kernels) struct MarkedBand {
    /// For each stretch, those of each pixel.
    marks: *const Marks,
    pixels: usize,
    /// What skipping leaves of the tiles' work, in percent.
    work: usize,
    /// For each panel of the last sweep, the sums of each pixel.
    sums: *mut u8,
    /// The vectors that the last sweep began and ended at, counted through all the panels.
    swept: [usize; 2],
}

impl MarkedBand {
    fn has_swept(&self, panel: &Panel) -> bool {
        (self.swept[0]..self.swept[1]).contains(&panel.vectors_before)
    }

    /// Null, or a panel's sums from this pixel on.
    pub fn sums(&self, panel: &Panel, pixel: usize, lanes: usize) -> *const u8 {
        if !self.has_swept(panel) {
            return std::ptr::null();
        }
        let vectors = (panel.vectors_before - self.swept[0]) * self.pixels + pixel * panel.vectors;
        self.sums.wrapping_add(vectors * lanes * WORD)
    }
}

/// The kernel for the first of the fewest equal sweeps of some panels, if there is one.
fn first_sweep(kernels: &'static SkippingKernels, panels: &[Panel]) -> Option<&'static Sweep> {
    let first = panels.first()?;
    let panels = &panels[..panels.len().div_ceil(panels.len().div_ceil(kernels.most_panels))];
    if panels.iter().any(|panel| panel.is_paired) {
        return None;
    }
    // The wider panels come first, and where a sweep has two widths, so has a packing. So these numbers tell each width.
    let shape = (panels.len(), panels.iter().map(|panel| panel.vectors).sum(), first.vectors);
    kernels.sweeps.iter().find(|sweep| (sweep.panels, sweep.vectors, sweep.widest) == shape)
}

impl Skipping {
    /// `None` if no likely input would make it pay.
    pub fn new(packing: &Packing, groups: usize) -> Option<Self> {
        let kernels = packing.family.skipping_kernels()?;
        if groups > 1 || packing.segment_words < MARKED_AT_ONCE || packing.segments == 0 {
            return None;
        }
        let first = first_sweep(kernels, &packing.panels)?;
        let skipping = Self { kernels, stretches: packing.segment_words.div_ceil(kernels.stretch), first };
        let likely_work = skipping.work(packing, packing.depth() * LIKELY_PERCENTAGE / 100, 1);
        (likely_work <= first.most_work).then_some(skipping)
    }

    /// The percentage of the tiles' work that is left, if `pixels` have `marked` words between them.
    fn work(&self, packing: &Packing, marked: usize, pixels: usize) -> usize {
        let for_sums = (packing.segments * self.stretches + 1) * WORDS_FOR_SUMS;
        (marked + pixels * for_sums).saturating_mul(100) / (pixels * packing.depth())
    }

    /// The working memory for a band.
    pub fn scratch_bytes(&self, packing: &Packing, pixels: usize) -> usize {
        let most_vectors = packing.vectors().min(self.kernels.most_panels * self.first.widest);
        let sums = whole_cache_lines(pixels.saturating_mul(most_vectors * packing.family.lanes() * WORD));
        self.marks_bytes(packing, pixels).saturating_add(sums)
    }

    fn marks_bytes(&self, packing: &Packing, pixels: usize) -> usize {
        whole_cache_lines(pixels.saturating_mul(packing.segments * self.stretches * size_of::<Marks>()))
    }

    /// Marks a band's input, if a few of its pixels show that skipping pays. The result points into `scratch`.
    ///
    /// # Safety
    /// Each pixel of `input` has readable segments.
    pub unsafe fn mark(
        &self,
        packing: &Packing,
        weights: &Packed,
        input: &Input<'_>,
        scratch: &mut [u8],
    ) -> Option<MarkedBand> {
        let pixels = input.count;
        if pixels == 0 || is_on_small_core() {
            return None;
        }
        let scratch = &mut scratch[..self.scratch_bytes(packing, pixels)];
        let (marks, sums) = scratch.split_at_mut(self.marks_bytes(packing, pixels));
        let marks = cast_mut::<Marks>(marks);
        let mark_pixels = |first: Walk, count: usize, marks: &mut [Marks]| {
            let segments = input.segments[..packing.segments].iter();
            for (&segment, marks) in segments.zip(marks.chunks_exact_mut(count * self.stretches)) {
                // SAFETY: the family proves the instructions. The caller guarantees the segment, which `new` found long
                // enough.
                unsafe { (self.kernels.mark)(first.offset(segment), count, packing.segment_words, marks) };
            }
        };
        let samples = SAMPLES.min(pixels);
        let mut sampled = 0;
        for sample in 0..samples {
            // Neither end, where an image has its border.
            mark_pixels(input.pixels.skip(pixels * (sample + 1) / (samples + 1)), 1, marks);
            let of_pixel = &marks[..packing.segments * self.stretches];
            sampled += of_pixel.iter().map(|marks| marks.count_ones() as usize).sum::<usize>();
            let follows_no_relu = sampled == (sample + 1) * packing.depth();
            if follows_no_relu {
                return None;
            }
        }
        let work = self.work(packing, sampled, samples) + WORDS_FOR_BAND * 100 / pixels.saturating_mul(packing.depth());
        if work > self.first.most_work || !weights.are_finite_floats(packing.family) {
            return None;
        }
        if pixels > 1 {
            mark_pixels(input.pixels, pixels, marks);
        }
        Some(MarkedBand { marks: marks.as_ptr(), pixels, work, sums: sums.as_mut_ptr(), swept: [0; 2] })
    }

    /// Computes the sums of the first of `panels` and of some that follow, unless the band has them or tiles are quicker.
    ///
    /// # Safety
    /// [`Self::mark`] made `band` from `input`, and neither the input nor the scratch has changed. `panels` are some of
    /// the packing's, which `weights` hold, and the epilogue has their channels.
    pub unsafe fn sweep(
        &self,
        packing: &Packing,
        (weights, epilogue): (&Packed, &Epilogue),
        panels: &[Panel],
        input: &Input<'_>,
        band: &mut MarkedBand,
    ) {
        let Some(first) = panels.first().filter(|first| !band.has_swept(first)) else { return };
        let Some(sweep) = first_sweep(self.kernels, panels).filter(|sweep| band.work <= sweep.most_work) else {
            return;
        };
        band.swept = [first.vectors_before, first.vectors_before + sweep.vectors];
        let lanes = packing.family.lanes();
        let (own, later) = panels.split_at(sweep.panels);
        let row = |panel: &Panel, word: usize| {
            let start = panel.vectors_before * packing.vector_bytes() + word * panel.vectors * lanes * WORD;
            weights.words.as_ptr().wrapping_add(start)
        };
        let stretch_lines = self.kernels.stretch * sweep.widest * lanes * WORD / CACHE_LINE;
        let mut job = SweepJob {
            input: input.pixels,
            marks: &[],
            weights: [std::ptr::null(); MOST_PANELS],
            upcoming: [std::ptr::null(); MOST_PANELS],
            upcoming_lines: if band.pixels < FEWEST_PIXELS_TO_FETCH { 0 } else { stretch_lines.div_ceil(band.pixels) },
            sums: [std::ptr::null_mut(); MOST_PANELS],
            earlier: [std::ptr::null(); MOST_PANELS],
            is_first: true,
        };
        let mut marks = band.marks;
        let mut word = 0;
        for &segment in &input.segments[..packing.segments] {
            for within in (0..packing.segment_words).step_by(self.kernels.stretch) {
                let len = (packing.segment_words - within).min(self.kernels.stretch);
                let is_last = word + len == packing.depth();
                for (index, panel) in own.iter().enumerate() {
                    job.weights[index] = row(panel, word);
                    job.upcoming[index] = match is_last {
                        true => row(later.get(index).unwrap_or(&packing.panels[index]), 0),
                        false => row(panel, word + len),
                    };
                    job.sums[index] = band.sums(panel, 0, lanes).cast_mut();
                    job.earlier[index] = match job.is_first {
                        true => epilogue.table(Table::Start, panel.first_channel).cast(),
                        false => job.sums[index],
                    };
                }
                job.input = input.pixels.offset(segment + within * WORD);
                // SAFETY: `mark` wrote the marks of each pixel for each stretch in this order, and marked only readable
                // words. The caller guarantees the rows, and `scratch_bytes` counts the sums of the widest sweep.
                unsafe {
                    job.marks = std::slice::from_raw_parts(marks, band.pixels);
                    marks = marks.add(band.pixels);
                    (sweep.kernel)(&job);
                }
                job.is_first = false;
                word += len;
            }
        }
        // SAFETY: the kernel has just written these sums, in the scratch.
        let sums = unsafe { std::slice::from_raw_parts(band.sums.cast::<u32>(), sweep.vectors * lanes * band.pixels) };
        if has_negative_zero(packing.family.isa(), sums) {
            // The products that were skipped might have changed its sign, so the rest of the band is left to the tiles.
            *band = MarkedBand { work: usize::MAX, swept: [0; 2], ..*band };
        }
    }
}

fn has_negative_zero(isa: Isa, floats: &[u32]) -> bool {
    // As an integer, it is the lowest of all.
    dispatch!(isa, |_s| floats.iter().map(|&bits| bits as i32).fold(0, i32::min)) == i32::MIN
}

/// Such a core loads too slowly to gain.
fn is_on_small_core() -> bool {
    #[cfg(target_arch = "aarch64")]
    return crate::kernels::arm_cpu::is_on_small_core();
    #[cfg(not(target_arch = "aarch64"))]
    false
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::dot::Family;
    use crate::kernels::epilogue::{Activation, Finish};
    use crate::tensor::Block;

    #[test]
    fn a_band_is_swept_just_if_it_has_many_zeros() {
        const PIXELS: usize = 9;
        const DEPTH: usize = 64;
        const CHANNELS: usize = 192;
        let families = Isa::supported().iter().map(|&isa| Family::float(isa));
        for family in families.filter(|family| family.skipping_kernels().is_some() && !is_on_small_core()) {
            let packing = Packing::new(family, CHANNELS, 1, 1, DEPTH).unwrap();
            let skipping = Skipping::new(&packing, 1).unwrap();
            let weights = Packed::new(&packing, &Block::zeroed).unwrap();
            let epilogue = Epilogue::new(Finish::Float(Activation::NONE), CHANNELS).unwrap();
            let mut scratch = Block::zeroed(skipping.scratch_bytes(&packing, PIXELS)).unwrap();
            for (kept_of_ten, is_swept) in [(2, true), (9, false)] {
                let values: Vec<f32> = (0..PIXELS * DEPTH).map(|index| f32::from(index % 10 < kept_of_ten)).collect();
                let input = Input::rows(values.as_ptr(), DEPTH, PIXELS);
                // SAFETY: the input has these rows, and the rest was made for this packing.
                let band = unsafe {
                    skipping.mark(&packing, &weights, &input, &mut scratch).map(|mut band| {
                        skipping.sweep(&packing, (&weights, &epilogue), &packing.panels, &input, &mut band);
                        band
                    })
                };
                assert_eq!(band.is_some_and(|band| band.has_swept(&packing.panels[0])), is_swept);
            }
        }
    }
}
