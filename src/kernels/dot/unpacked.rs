//! The inner loops for 8-bit weights that lie as a file has them. A call computes a vector of channels for every row.

use super::tile::Upcoming;
use super::{Arrangement, Dot, Vector, WORD, Word};
use crate::kernels::cache::prefetch;
use crate::kernels::epilogue::RowScale;
use crate::kernels::lanes::{for_vectors, inlined};
use crate::kernels::simd::{MAX_LANES, Simd};
use crate::kernels::unroll::unroll;
use crate::tensor::cast_mut;
use crate::threads::Disjoint;

/// How far ahead weights are asked for. The CPU's own prefetching stops at the end of each page.
const READ_AHEAD: usize = 4096;

/// What a layer has for each output channel.
#[derive(Clone, Copy)]
pub(crate) struct Channels<'a> {
    pub weights: &'a [i8],
    /// Of each channel's weights.
    pub sums: &'a [i32],
    /// Or one for them all.
    pub scales: &'a [f32],
    /// Or none.
    pub biases: &'a [f32],
}

/// How the input is laid out for the kernel.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::kernels) enum InputOrder {
    /// Row after row, so that a vector runs along the depth. A few rows are bound by reading the weights.
    Rows,
    /// A row in each lane, so that each weight is read once for a whole vector of rows.
    Lanes,
}

/// One run of a product. It is *valid* if it has weights for each channel's depth, and input and output for each row.
pub(in crate::kernels) struct Job<'a> {
    pub rows: usize,
    pub depth: usize,
    pub order: InputOrder,
    /// The input's words, in that order.
    pub input: &'a [f32],
    pub scales: &'a [RowScale],
    pub channels: Channels<'a>,
    pub output: Disjoint<'a, f32>,
}

#[inline(always)]
pub(in crate::kernels) fn widen(bytes: &[i8], widened: &mut [i16]) {
    widened.iter_mut().zip(bytes).for_each(|(to, &from)| *to = from.into());
}

/// Computes the block of channels that starts at the given one, with scratch for a block of words.
///
/// The CPU must have the kernel's instructions, the job must be valid, and nothing else may write
/// those channels of the output meanwhile.
pub(in crate::kernels) type Kernel = unsafe fn(&Job<'_>, usize, &mut [u8]);

pub(in crate::kernels) const fn kernel<D: Dot>() -> Option<Kernel> {
    if D::INTEGER && matches!(D::ARRANGEMENT, Arrangement::Words) { Some(multiply::<D>) } else { None }
}

/// A vector for each of as many channels or rows as a vector has lanes.
type Square<D> = [Vector<D>; MAX_LANES];

/// A vector's worth of channels.
struct Block<'a, D: Dot> {
    s: D::Simd,
    job: &'a Job<'a>,
    first: usize,
    count: usize,
    /// The words in a row.
    words: usize,
    weights: &'a [u8],
    /// Where the file has the weights of the next block.
    next: *const u8,
    sums: <D::Simd as Simd>::I,
    scales: Vector<D>,
    biases: Vector<D>,
}

unsafe fn multiply<D: Dot>(job: &Job<'_>, first: usize, scratch: &mut [u8]) {
    // SAFETY: a `Kernel` is called on a CPU that has its instructions, which is all that a `Block` needs.
    unsafe {
        D::enter(
            #[inline(always)]
            || {
                let block = Block::<D>::new(D::simd(), job, first, scratch);
                match job.order {
                    InputOrder::Rows => block.multiply_rows(),
                    InputOrder::Lanes if const { D::Simd::LANES == 16 } => block.multiply_lanes::<8, 2>(),
                    InputOrder::Lanes if cfg!(target_arch = "aarch64") => block.multiply_lanes::<4, 4>(),
                    InputOrder::Lanes => block.multiply_lanes::<4, 2>(),
                }
            },
        );
    }
}

impl<'a, D: Dot> Block<'a, D> {
    const LANES: usize = D::Simd::LANES;

    /// # Safety
    /// As a [`Kernel`] states, for as long as the block lives.
    #[inline(always)]
    unsafe fn new(s: D::Simd, job: &'a Job<'a>, first: usize, scratch: &'a mut [u8]) -> Self {
        let channels = &job.channels;
        let depth = job.depth;
        let count = Self::LANES.min(job.channels.sums.len() - first);
        let stored = &channels.weights[first * depth..][..count * depth];
        let weights = if D::WORD == Word::Pair {
            let widened = &mut scratch[..2 * stored.len()];
            widen(stored, cast_mut(widened));
            &*widened
        } else {
            bytemuck::cast_slice(stored)
        };
        Self {
            s,
            job,
            first,
            count,
            words: depth / D::WORD.depth(),
            weights,
            next: stored.as_ptr_range().end.cast(),
            sums: s.to_bits(s.load(bytemuck::cast_slice(&channels.sums[first..]))),
            scales: if let &[scale] = channels.scales { s.splat(scale) } else { s.load(&channels.scales[first..]) },
            biases: s.load(channels.biases.get(first..).unwrap_or_default()),
        }
    }

    /// The words of a channel, which may lie at any address. Past the last channel, that one stands in.
    #[inline(always)]
    fn weights_of(&self, channel: usize) -> *const f32 {
        self.weights[channel.min(self.count - 1) * self.words * WORD..].as_ptr().cast()
    }

    #[inline(always)]
    fn multiply_rows(&self) {
        let s = self.s;
        let depth = self.job.depth;
        let upcoming = self.next.wrapping_sub(self.count * depth).wrapping_add(READ_AHEAD.max(self.widened_len()));
        for (row, input) in self.job.input.chunks_exact(self.words).take(self.job.rows).enumerate() {
            let mut square: Square<D> = [s.splat(0.0); MAX_LANES];
            for (channel, sums) in square[..Self::LANES].iter_mut().enumerate() {
                let weights = self.weights_of(channel);
                let upcoming = upcoming.wrapping_add(channel * depth);
                let mut sum = s.splat(0.0);
                let accumulate = inlined!(|at: usize, count: usize| {
                    prefetch(upcoming.wrapping_add(at * D::WORD.depth()));
                    // SAFETY: the row and the channel both have `words` words.
                    sum = unsafe { D::dot(sum, s.read(input.as_ptr().add(at), count), s.read(weights.add(at), count)) };
                });
                for_vectors::<D::Simd>(self.words, accumulate);
                *sums = sum;
            }
            s.transpose(&mut square);
            let mut total = s.splat_int(0);
            for &part in &square[..Self::LANES] {
                total = s.add_int(total, s.to_bits(part));
            }
            self.write(row, s.with_bits(total));
        }
    }

    /// The bytes of the file that were read before the multiplying began.
    #[inline(always)]
    fn widened_len(&self) -> usize {
        if D::WORD == Word::Pair { self.count * self.job.depth } else { 0 }
    }

    /// Goes through the rows in tiles of `CHANNELS` channels by `PANELS` vectors of rows.
    #[inline(always)]
    fn multiply_lanes<const CHANNELS: usize, const PANELS: usize>(&self) {
        let panels = self.job.rows.div_ceil(Self::LANES);
        let in_whole_tiles = panels - panels % PANELS;
        // The next block is fetched over the time that this one takes, in which each tile goes through the words once.
        let tiles = (panels / PANELS + panels % PANELS) * (Self::LANES / CHANNELS);
        let upcoming = &mut Upcoming { at: self.next, step: (Self::LANES * D::WORD.depth()).div_ceil(tiles) };
        for first in (0..in_whole_tiles).step_by(PANELS) {
            self.multiply_panels::<CHANNELS, PANELS>(first, upcoming);
        }
        for first in in_whole_tiles..panels {
            self.multiply_panels::<CHANNELS, 1>(first, upcoming);
        }
    }

    #[inline(always)]
    fn multiply_panels<const CHANNELS: usize, const PANELS: usize>(&self, first_panel: usize, upcoming: &mut Upcoming) {
        let s = self.s;
        let panel_len = self.words * Self::LANES;
        let panels = &self.job.input[first_panel * panel_len..][..PANELS * panel_len];
        let mut squares: [Square<D>; PANELS] = [[s.splat(0.0); MAX_LANES]; PANELS];
        for first in (0..Self::LANES).step_by(CHANNELS) {
            let sums = self.tile::<CHANNELS, PANELS>(first, panels, upcoming);
            unroll!(channel in 0..CHANNELS => unroll!(panel in 0..PANELS, at most 5 => {
                squares[panel][first + channel] = sums[channel][panel];
            }));
        }
        for (panel, square) in (first_panel..).zip(&mut squares) {
            s.transpose(square);
            for (row, &sums) in (panel * Self::LANES..self.job.rows).zip(&square[..Self::LANES]) {
                self.write(row, sums);
            }
        }
    }

    #[inline(always)]
    fn tile<const CHANNELS: usize, const PANELS: usize>(
        &self,
        first_channel: usize,
        panels: &[f32],
        upcoming: &mut Upcoming,
    ) -> [[Vector<D>; PANELS]; CHANNELS] {
        let s = self.s;
        let panel_len = panels.len() / PANELS;
        let weights: [_; CHANNELS] = std::array::from_fn(|channel| self.weights_of(first_channel + channel));
        let mut sums = [[s.splat(0.0); PANELS]; CHANNELS];
        for word in 0..self.words {
            prefetch(upcoming.at);
            upcoming.at = upcoming.at.wrapping_add(upcoming.step);
            let mut rows = [s.splat(0.0); PANELS];
            // SAFETY: each panel has a vector for each word, and each channel has that many words.
            unsafe {
                let at = panels.as_ptr().add(word * Self::LANES);
                unroll!(panel in 0..PANELS, at most 5 => rows[panel] = s.read(at.add(panel * panel_len), Self::LANES));
                unroll!(channel in 0..CHANNELS => {
                    let weight = s.splat(weights[channel].add(word).read_unaligned());
                    unroll!(panel in 0..PANELS, at most 5 => {
                        sums[channel][panel] = D::dot(sums[channel][panel], rows[panel], weight);
                    });
                });
            }
        }
        sums
    }

    /// Makes real numbers of one row's sums, which have a channel in each lane.
    #[inline(always)]
    fn write(&self, row: usize, sums: Vector<D>) {
        let s = self.s;
        let RowScale { scale, zero_point } = self.job.scales[row];
        let offset = s.mul_int(self.sums, s.splat_int(D::WORD.operand(zero_point)));
        let centered = s.to_float(s.sub_int(s.to_bits(sums), offset));
        let real = s.add(s.mul(s.mul(centered, s.splat(scale)), self.scales), self.biases);
        // SAFETY: the row is one of the product's, and these channels of it are this block's alone.
        s.store(unsafe { self.job.output.slice(row * self.job.channels.sums.len() + self.first, self.count) }, real);
    }
}
