//! Batches of float matrix products, on operands that may be strided.

use super::{Layout, Product};
use crate::error::Result;
use crate::kernels::Isa;
use crate::tensor::{self, Dims};
use crate::threads::{Disjoint, Pool};

/// The rows that are multiplied by one panel after another, while they stay in cache.
const BAND_ROWS: usize = 4 * Layout::WHOLE_TILES;

/// Where the matrices of a batch lie in a tensor. One of a matrix's two axes is contiguous.
#[derive(Clone, Debug)]
pub(crate) struct Matrices {
    /// For each axis of the batch; zero where the tensor is broadcast.
    pub batch_strides: Dims,
    /// Between the contiguous lines of a matrix.
    pub stride: usize,
    /// Whether those lines are its columns.
    pub transposed: bool,
}

impl Matrices {
    /// The start of matrix number `index` in a batch of these sizes.
    pub fn offset(&self, batch: &[usize], mut index: usize) -> usize {
        batch.iter().zip(&self.batch_strides).rev().fold(0, |offset, (&size, &stride)| {
            let position = index % size;
            index /= size;
            offset + position * stride
        })
    }

    /// Checks that matrices of `lines` by `line_len` lie within `len` elements, with room between their starts.
    pub(in crate::kernels) fn assert_fit(&self, batch: &[usize], lines: usize, line_len: usize, len: usize) {
        let mut axes: smallvec::SmallVec<[(usize, usize); 8]> =
            self.batch_strides.iter().copied().zip(batch.iter().copied()).chain([(self.stride, lines)]).collect();
        axes.sort_unstable();
        let span = axes.iter().filter(|(_, size)| *size > 1).fold(line_len, |span, &(stride, size)| {
            assert!(stride >= span);
            span + stride * (size - 1)
        });
        assert!(span <= len);
    }
}

pub(crate) struct BatchProduct {
    product: Product,
    batch: Dims,
    rows: usize,
    columns: usize,
    /// The left, the right, and the result. Only the right may be transposed.
    operands: [Matrices; 3],
    cost: usize,
}

impl BatchProduct {
    pub fn new(isa: Isa, batch: Dims, [rows, depth, columns]: [usize; 3], operands: [Matrices; 3]) -> Result<Self> {
        let cost = (batch.iter().product::<usize>() * rows * columns).saturating_mul(depth / 4 + 1);
        Ok(Self { product: Product::new(isa, depth, columns)?, batch, rows, columns, operands, cost })
    }

    pub fn scratch_bytes(&self, pool: &Pool) -> usize {
        self.product.packed_len().saturating_mul(size_of::<f32>() * pool.threads())
    }

    pub fn run(&self, left: &[f32], right: &[f32], output: &mut [f32], scratch: &mut [u8], pool: &Pool) {
        if output.is_empty() {
            return;
        }
        if left.is_empty() {
            return output.fill(0.0);
        }
        let [lefts, rights, outputs] = &self.operands;
        outputs.assert_fit(&self.batch, self.rows, self.columns, output.len());
        let output = Disjoint::new(output);
        let bands = self.rows.div_ceil(BAND_ROWS);
        let units = self.batch.iter().product::<usize>() * bands;
        let tasks = pool.tasks_for(self.cost).min(units);
        pool.run_with(tasks, scratch, &|task, scratch| {
            let (packed, mut packed_from) = (tensor::cast_mut(scratch), None);
            for unit in crate::threads::part(units, tasks, task) {
                let (index, first) = (unit / bands, unit % bands * BAND_ROWS);
                let from = rights.offset(&self.batch, index);
                if packed_from.replace(from) != Some(from) {
                    self.product.pack(&right[from..], rights.stride, rights.transposed, packed);
                }
                let input = &left[lefts.offset(&self.batch, index) + first * lefts.stride..];
                let to = output.as_ptr().wrapping_add(outputs.offset(&self.batch, index) + first * outputs.stride);
                // SAFETY: the results' rows are in bounds and apart, and each is in one unit.
                unsafe {
                    self.product.multiply(
                        input,
                        lefts.stride,
                        BAND_ROWS.min(self.rows - first),
                        packed,
                        to,
                        outputs.stride,
                    )
                };
            }
        });
    }
}
