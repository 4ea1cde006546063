//! Half-precision products, at twice the rate of single precision. A vector has eight channels.

use ::half::f16;

use super::*;
use crate::kernels::dot::Arrangement;
use crate::kernels::epilogue::{Epilogue, Table, Target};
use crate::kernels::halves::{self, Halves, fp16};

pub(super) struct HalfFloats;

impl Dot for HalfFloats {
    type Simd = Baseline;
    const WORD: Word = Word::Half;
    const ARRANGEMENT: Arrangement = Arrangement::SplitVectors;
    const CHANNELS: usize = halves::LANES;

    enter_with!("fp16");

    #[inline(always)]
    unsafe fn dot(sums: V, activations: V, weights: V) -> V {
        // SAFETY: the caller guarantees the instruction set.
        unsafe { Halves::assumed() }.mul_add(activations, weights, sums)
    }

    #[inline(always)]
    fn start(epilogue: &Epilogue, channel: usize) -> *const f32 {
        epilogue.table_of::<f16>(Table::Start, channel).cast()
    }

    #[inline(always)]
    unsafe fn tile<const ROWS: usize, const VECTORS: usize>(
        job: &mut TileJob<'_>,
        inputs: [*mut u8; ROWS],
        pixels: usize,
    ) -> Sums<Self, ROWS, VECTORS> {
        // SAFETY: the caller guarantees the instruction set and a valid job. Four words are read only where the segment
        // has them, and the panel has a row for each word.
        unsafe {
            let mut sums = starting_sums::<Self, ROWS, VECTORS>(job, pixels);
            let mut earlier = Earlier::<ROWS, VECTORS>::new();
            let mut room = job.partial_sum_bytes;
            let mut weights = job.weights.cast::<f32>();
            let whole = job.segment_bytes / VECTOR_BYTES * VECTOR_BYTES;
            for &segment in job.segments {
                let mut at = segment;
                while at != segment + whole {
                    if room == 0 {
                        earlier.take(&mut sums);
                        room = job.partial_sum_bytes;
                    }
                    let end = (segment + whole).min(at + room);
                    room -= end - at;
                    if in_order::is_its_tile(ROWS, VECTORS) && job.is_on_small_core {
                        sums = in_order::halves(sums, inputs, &mut weights, at..end);
                        at = end;
                        continue;
                    }
                    loop {
                        multiply::<ROWS, VECTORS, 4>(&mut sums, inputs, at, &mut weights);
                        at = opaque(at + VECTOR_BYTES);
                        if at == end {
                            break;
                        }
                    }
                }
                while at != segment + job.segment_bytes {
                    multiply::<ROWS, VECTORS, 1>(&mut sums, inputs, at, &mut weights);
                    at = opaque(at + WORD);
                }
            }
            earlier.add_to(&mut sums);
            sums
        }
    }

    #[inline(always)]
    unsafe fn write<const ROWS: usize, const VECTORS: usize>(
        epilogue: &Epilogue,
        sums: Sums<Self, ROWS, VECTORS>,
        pixels: usize,
        target: &mut Target,
    ) {
        // SAFETY: the caller guarantees the instruction set, and a target that is valid for these pixels.
        unsafe { epilogue.write_halves(Halves::assumed(), sums, pixels, target) }
    }
}

/// Adds the products of `WORDS` words of each pixel, and moves past their weights.
///
/// # Safety
/// The CPU has the instructions, and the words and their weights are readable.
#[inline(always)]
unsafe fn multiply<const ROWS: usize, const VECTORS: usize, const WORDS: usize>(
    sums: &mut [[V; VECTORS]; ROWS],
    inputs: [*mut u8; ROWS],
    at: usize,
    weights: &mut *const f32,
) {
    // SAFETY: the caller guarantees the instructions, the words and the weights.
    unsafe {
        let mut words = [sums[0][0]; ROWS];
        unroll!(row in 0..ROWS => words[row] = load_words::<WORDS>(inputs[row].add(at)));
        unroll!(word in 0..WORDS, at most 5 => unroll!(vector in 0..VECTORS, at most 5 => {
            let [of_first, of_second] = read_vectors::<HalfFloats, 2>(weights);
            macro_rules! by_element {
                ($weights:ident, $element:literal) => {
                    unroll!(row in 0..ROWS => by_lane!(word, |LANE| fp16!(
                        "fmla {0:v}.8h, {1:v}.8h, {2:v}.h[{3}]",
                        inout(vreg) sums[row][vector],
                        in(vreg) $weights,
                        in(vreg_low16) words[row],
                        const 2 * LANE + $element
                    )))
                };
            }
            by_element!(of_first, 0);
            by_element!(of_second, 1);
        }));
    }
}

/// The total of a tile's earlier partial sums. It lies on the stack, since no registers are left for it.
struct Earlier<const ROWS: usize, const VECTORS: usize> {
    total: std::mem::MaybeUninit<[[V; VECTORS]; ROWS]>,
    has_total: bool,
}

impl<const ROWS: usize, const VECTORS: usize> Earlier<ROWS, VECTORS> {
    #[inline(always)]
    fn new() -> Self {
        Self { total: std::mem::MaybeUninit::uninit(), has_total: false }
    }

    /// The compiler would otherwise keep the total in registers, and spill others in the inner loop.
    #[inline(always)]
    fn place(&mut self) -> *mut [[V; VECTORS]; ROWS] {
        opaque_pointer(self.total.as_mut_ptr()).cast_mut()
    }

    /// Adds the sums to the total, and clears them.
    ///
    /// # Safety
    /// The CPU has the instructions.
    #[inline(always)]
    unsafe fn take(&mut self, sums: &mut [[V; VECTORS]; ROWS]) {
        // SAFETY: the caller guarantees the instructions, and the place is this value's own.
        unsafe {
            self.add_to(sums);
            let place = self.place();
            unroll!(row in 0..ROWS => unroll!(vector in 0..VECTORS, at most 5 => {
                (&raw mut (*place)[row][vector]).write(sums[row][vector]);
                sums[row][vector] = vdupq_n_f32(0.0);
            }));
        }
        self.has_total = true;
    }

    /// # Safety
    /// The CPU has the instructions.
    #[inline(always)]
    unsafe fn add_to(&mut self, sums: &mut [[V; VECTORS]; ROWS]) {
        if self.has_total {
            let place = self.place();
            // SAFETY: the caller guarantees the instructions, and `take` has written the total.
            unroll!(row in 0..ROWS => unroll!(vector in 0..VECTORS, at most 5 => unsafe {
                sums[row][vector] = Halves::assumed().add(sums[row][vector], (*place)[row][vector]);
            }));
        }
    }
}
