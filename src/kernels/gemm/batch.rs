//! Batches of float matrix products, on operands that may be strided.

use smallvec::SmallVec;

use super::one_row::{self, FEW_ROWS, ROWS_PER_READ, STRIP_CHANNELS};
use super::{Product, Stored, WHOLE_TILES};
use crate::error::Result;
use crate::kernels::Isa;
use crate::kernels::dot::Family;
use crate::tensor;
use crate::threads::{Disjoint, Pool, Stop, part};

/// The rows that are multiplied by one panel after another, while they stay in cache.
const BAND_ROWS: usize = 4 * WHOLE_TILES;

/// Where the matrices of a batch lie in a tensor. One of a matrix's two axes is contiguous.
#[derive(Clone, Debug)]
pub(crate) struct Matrices {
    pub start: usize,
    /// The size and the stride of each axis of the batch, outermost first. The stride is zero where it is broadcast.
    pub batch: SmallVec<[(usize, usize); 4]>,
    /// Between the contiguous lines of a matrix.
    pub stride: usize,
    /// Whether those lines are its columns.
    pub transposed: bool,
}

impl Matrices {
    pub fn count(&self) -> usize {
        self.batch.iter().map(|&(size, _)| size).product()
    }

    /// The start of matrix number `index`.
    pub fn offset(&self, mut index: usize) -> usize {
        let mut offset = self.start;
        for &(size, stride) in self.batch.iter().rev() {
            if index < size {
                return offset + index * stride;
            }
            offset += index % size * stride;
            index /= size;
        }
        offset
    }

    /// Matrix number `index` of a tensor, as the right side of a product.
    pub(super) fn stored<'a>(&self, tensor: &'a [f32], index: usize) -> Stored<'a> {
        Stored::floats(&tensor[self.offset(index)..], self.stride, self.transposed)
    }

    /// Checks that matrices of `lines` by `line_len` lie within `len` elements, and that no two lines overlap.
    pub(super) fn assert_fit(&self, lines: usize, line_len: usize, len: usize) {
        let mut axes: SmallVec<[(usize, usize); 24]> = self.batch.iter().copied().collect();
        axes.push((lines, self.stride));
        axes.sort_unstable_by_key(|&(_, stride)| stride);
        // Each axis must step past all that the finer ones span.
        let mut span = line_len;
        for (size, stride) in axes.into_iter().filter(|&(size, _)| size > 1) {
            assert!(stride >= span);
            span += stride * (size - 1);
        }
        assert!(self.start + span <= len);
    }
}

pub(crate) struct BatchProduct {
    isa: Isa,
    /// Absent for a few rows, which are multiplied one by one.
    product: Option<Product>,
    rows: usize,
    depth: usize,
    columns: usize,
    /// The left, the right, and the result. Only the right may be transposed.
    operands: [Matrices; 3],
    cost: usize,
}

impl BatchProduct {
    pub fn new(isa: Isa, [rows, depth, columns]: [usize; 3], operands: [Matrices; 3]) -> Result<Self> {
        let results = operands[2].count() * rows * columns;
        let cost = results.saturating_mul(Family::float(isa).cost(depth) + 1);
        let product = (rows > FEW_ROWS).then(|| Product::new(isa, depth, columns)).transpose()?;
        Ok(Self { isa, product, rows, depth, columns, operands, cost })
    }

    pub fn scratch_bytes(&self, pool: &Pool) -> usize {
        self.product.as_ref().map_or(0, Product::packed_len).saturating_mul(size_of::<f32>() * pool.threads())
    }

    pub fn run(
        &self,
        left: &[f32],
        right: &[f32],
        output: &mut [f32],
        scratch: &mut [u8],
        pool: &Pool,
        stop: &Stop<'_>,
    ) {
        if output.is_empty() {
            return;
        }
        if left.is_empty() {
            return output.fill(0.0);
        }
        let [lefts, rights, outputs] = &self.operands;
        outputs.assert_fit(self.rows, self.columns, output.len());
        let output = Disjoint::new(output);
        let Some(product) = &self.product else { return self.run_by_rows(left, right, &output, pool, stop) };
        let bands = self.rows.div_ceil(BAND_ROWS);
        let all_bands = outputs.count() * bands;
        let tasks = pool.tasks_for(self.cost).min(all_bands);
        pool.run_with(tasks, scratch, &|task, scratch| {
            let packed = tensor::cast_mut(scratch);
            let mut packed_from = None;
            for band in part(all_bands, tasks, task).take_while(|_| !stop.is_due()) {
                let index = band / bands;
                let first = band % bands * BAND_ROWS;
                let from = rights.offset(index);
                if packed_from.replace(from) != Some(from) {
                    product.pack(rights.stored(right, index), packed);
                }
                let input = &left[lefts.offset(index) + first * lefts.stride..];
                let to = output.as_ptr().wrapping_add(outputs.offset(index) + first * outputs.stride);
                let count = BAND_ROWS.min(self.rows - first);
                // SAFETY: `assert_fit` found the results' rows in bounds and apart, and `part` gives each band to one
                // task.
                unsafe { product.multiply(input, lefts.stride, count, packed, to, outputs.stride) };
            }
        });
    }

    /// The output must have passed [`Matrices::assert_fit`].
    fn run_by_rows(&self, left: &[f32], right: &[f32], output: &Disjoint<'_, f32>, pool: &Pool, stop: &Stop<'_>) {
        let [lefts, rights, outputs] = &self.operands;
        let strips = self.columns.div_ceil(STRIP_CHANNELS);
        let all_strips = outputs.count() * strips;
        let tasks = pool.tasks_for(self.cost.saturating_mul(ROWS_PER_READ)).min(all_strips);
        pool.run(tasks, &|task, _| {
            for strip in part(all_strips, tasks, task).take_while(|_| !stop.is_due()) {
                let index = strip / strips;
                let first = strip % strips * STRIP_CHANNELS;
                let matrix = rights.stored(right, index).skip_channels(first);
                for row in 0..self.rows {
                    let input = &left[lefts.offset(index) + row * lefts.stride..][..self.depth];
                    let start = outputs.offset(index) + row * outputs.stride + first;
                    // SAFETY: `assert_fit` found the results' rows in bounds and apart, and `part` gives each strip of
                    // them to one task.
                    let result = unsafe { output.slice(start, STRIP_CHANNELS.min(self.columns - first)) };
                    one_row::multiply(self.isa, input, matrix, result);
                }
            }
        });
    }
}
