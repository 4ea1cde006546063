//! Transforms the filters as they are packed.

use super::{Numbers, TAPS, Winograd, with_numbers};
use crate::kernels::gemm::{Packed, Packer, PackerKind, PackingKey, Stored, WeightMatrix};
use crate::kernels::simd::Simd;
use crate::kernels::unroll::unroll;
use crate::threads::{Disjoint, Pool, part};

/// The weights of one tap.
struct Tap<'a> {
    filters: &'a dyn WeightMatrix,
    start: usize,
}

impl WeightMatrix for Tap<'_> {
    fn floats(&self, row: usize, start: usize, values: &mut [f32]) {
        self.filters.floats(row, self.start + start, values);
    }

    fn integers(&self, row: usize, start: usize, values: &mut [i16]) {
        self.filters.integers(row, self.start + start, values);
    }

    fn stored(&self) -> Option<Stored<'_>> {
        self.filters.stored().map(|filters| filters.skip_inputs(self.start))
    }
}

impl Packer for Winograd {
    fn key(&self) -> PackingKey {
        let mut key = self.packing.key_as(PackerKind::Winograd);
        key.push(self.size as u64);
        key
    }

    fn packed_bytes(&self) -> usize {
        self.point_bytes().saturating_mul(self.size * self.size)
    }

    fn summed_channels(&self) -> usize {
        self.packing.summed_channels()
    }

    /// Packs the nine taps as the first nine points, and transforms them in place.
    fn pack(&self, filters: &dyn WeightMatrix, packed: &mut Packed, pool: &Pool) {
        let mut tap_sums = packed.sums.clone();
        for (tap, words) in packed.words.chunks_exact_mut(self.point_bytes()).take(TAPS * TAPS).enumerate() {
            self.packing.pack_words(
                &Tap { filters, start: tap * self.geometry.in_channels },
                words,
                &mut tap_sums,
                pool,
            );
            for (sums, of_tap) in packed.sums.iter_mut().zip(&tap_sums) {
                sums.all = sums.all.wrapping_add(of_tap.all);
            }
        }
        let size = self.size;
        let len = self.point_bytes() / size_of::<f32>();
        let lanes = self.packing.family.lanes();
        let tasks = pool.tasks_for(len * size * size);
        let words = Disjoint::new(packed.words.values_mut::<f32>());
        pool.run(tasks, &|task, _| {
            with_numbers!(self, |numbers| {
                let s = numbers.simd();
                // A run of each point at a time, because all the points fall in the same few cache sets.
                const RUN: usize = 8;
                let vectors = part(len / lanes, tasks, task);
                for first in vectors.clone().step_by(RUN) {
                    let count = RUN.min(vectors.end - first);
                    // SAFETY: `part` gives the tasks different vectors of each point, and each slice is dropped before
                    // the next is made.
                    let run = |point: usize| unsafe { words.slice(point * len + first * lanes, count * lanes) };
                    let mut rows = [[[s.splat(0.0); 6]; 3]; RUN];
                    for (index, rows) in rows[..count].iter_mut().enumerate() {
                        for (y, row) in rows.iter_mut().enumerate() {
                            let at = index * lanes;
                            let mut taps = [s.splat(0.0); 3];
                            unroll!(x in 0..3 => taps[x] = s.load(&run(y * 3 + x)[at..][..lanes]));
                            *row = numbers.filter_transform(size, taps);
                        }
                    }
                    for x in 0..size {
                        for (index, rows) in rows[..count].iter().enumerate() {
                            let column = numbers.filter_transform(size, [rows[0][x], rows[1][x], rows[2][x]]);
                            unroll!(y in 0..6 => if y < size {
                                s.store(&mut run(y * size + x)[index * lanes..][..lanes], column[y]);
                            });
                        }
                    }
                }
            });
        });
    }
}
