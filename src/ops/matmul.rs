//! Batched matrix products.

use super::layer::{ABSENT, Kind, Layers, Order, Spec, dynamic_range};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared};
use crate::kernels::conv::Geometry;
use crate::kernels::conv::convert::Symmetry;
use crate::kernels::copy::{Axis, StridedCopy};
use crate::kernels::epilogue::Activation;
use crate::kernels::gemm::{BatchProduct, Matrices};
use crate::kernels::whole_cache_lines;
use crate::tensor::{DType, Shape, cast};

/// The fewest floats in one of several constant matrices that is worth keeping packed.
const SMALLEST_KEPT_MATRIX: usize = 4096;

/// Multiplies the matrices in the last two dimensions of its two inputs, and broadcasts the other dimensions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct MatMul {
    pub transpose_a: bool,
    pub transpose_b: bool,
    /// How the file asks for a float left input to be quantised. [`dynamic_range`] has the last word.
    pub symmetry: Symmetry,
}

/// The sizes of a product.
struct Sizes {
    batch: Shape,
    rows: usize,
    depth: usize,
    columns: usize,
}

impl Sizes {
    fn output(&self) -> Shape {
        self.batch.iter().copied().chain([self.rows, self.columns]).collect()
    }

    /// Where the matrices of a dense tensor of this shape are.
    fn matrices(&self, shape: &Shape, transposed: bool) -> Matrices {
        let shape = shape.padded_to(self.batch.rank() + 2);
        let axes = self.batch.iter().zip(shape.iter()).zip(shape.strides());
        let batch = axes.map(|((&size, &own), stride)| (size, if own == 1 { 0 } else { stride })).collect();
        Matrices { start: 0, batch, stride: shape[shape.rank() - 1], transposed }
    }
}

impl MatMul {
    pub fn new(transpose_a: bool, transpose_b: bool) -> Self {
        Self { transpose_a, transpose_b, symmetry: Symmetry::Symmetric }
    }

    fn sizes(&self, cx: &Operands<'_>) -> Result<Sizes> {
        cx.expect_arity(2..=2, 1)?;
        let a = &cx.input(0)?.shape;
        let b = &cx.input(1)?.shape;
        ensure!(a.rank() >= 2 && b.rank() >= 2, ShapeMismatch, "wants matrices, got shapes {a} and {b}");
        let split = |shape: &Shape, transposed: bool| {
            let (batch, last) = shape.split_at(shape.rank() - 2);
            (Shape::from(batch), last[usize::from(transposed)], last[usize::from(!transposed)])
        };
        let (a_batch, rows, depth) = split(a, self.transpose_a);
        let (b_batch, b_depth, columns) = split(b, self.transpose_b);
        ensure!(depth == b_depth, ShapeMismatch, "cannot multiply {a} by {b}: their depths are {depth} and {b_depth}");
        let sizes = Sizes { batch: a_batch.broadcast(&b_batch)?, rows, depth, columns };
        sizes.output().checked_elements()?;
        Ok(sizes)
    }

    /// The right input as the weights of a layer that takes `rows` at a time.
    fn spec(&self, cx: &Prepare<'_>, Sizes { depth, columns, .. }: &Sizes, rows: usize) -> Result<Spec> {
        let mut input = cx.input(0)?.clone();
        if cx.output(0)?.dtype == DType::I32 {
            // As in LiteRT, such a product takes no account of zero points.
            input.quantization = None;
        }
        Ok(Spec {
            geometry: Geometry::matrix(rows, *depth, *columns),
            input,
            output: cx.output(0)?.with_shape(Shape::scalar()),
            weights: 1,
            bias: ABSENT,
            slopes: ABSENT,
            order: if self.transpose_b {
                Order::Channels { depth: *depth }
            } else {
                Order::Transposed { channels: *columns }
            },
            channel_axis: cx.input(1)?.shape.rank() - 1 - usize::from(self.transpose_b),
            activation: Activation::NONE,
            dynamic: dynamic_range::of_matrix_product(cx, *depth, self.symmetry),
            kind: Kind::MatrixProduct,
        })
    }

    /// The copy that transposes each matrix of the left input, if they need it.
    fn transposer(&self, cx: &Prepare<'_>, &Sizes { rows, depth, .. }: &Sizes) -> Result<Option<StridedCopy>> {
        let input = cx.input(0)?;
        let count = input.shape[..input.shape.rank() - 2].iter().product();
        let axes = [Axis::new(count, rows * depth, rows * depth), Axis::new(rows, 1, depth), Axis::new(depth, rows, 1)];
        Ok(self.transpose_a.then(|| StridedCopy::new(cx.isa(), input.dtype.size(), 0, 0, &axes)))
    }
}

impl Operator for MatMul {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        Ok(Inferred::one(self.sizes(cx)?.output()))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let sizes = self.sizes(cx)?;
        let a = cx.input_of(0, &[DType::F32, DType::I8, DType::U8, DType::I16])?;
        let b = cx.input(1)?;
        let shape = cx.output_shape(0);
        let count = sizes.batch.elements();
        let &Sizes { rows, depth, columns, .. } = &sizes;
        let lefts = Matrices { stride: depth, ..sizes.matrices(&a.shape, false) };
        let rights = sizes.matrices(&b.shape, self.transpose_b);
        let is_one_matrix = b.shape.elements() == depth * columns;
        // Many small products are quicker in one job, which threads can share.
        let is_packed_ahead = cx.is_constant(1) && (is_one_matrix || depth * columns >= SMALLEST_KEPT_MATRIX);

        type Multiply = Box<dyn FnMut(&Io<'_>, &[u8], &mut [u8]) + Send>;
        let mut packed = 0;
        let (mut multiply, scratch): (Multiply, usize) = if b.dtype == DType::F32 && !is_packed_ahead {
            cx.input_of(0, &[DType::F32])?;
            cx.expect_output(0, DType::F32)?;
            let operands = [lefts, rights, sizes.matrices(shape, false)];
            let product = BatchProduct::new(cx.isa(), [rows, depth, columns], operands)?;
            let scratch = product.scratch_bytes(cx.pool());
            let multiply = move |io: &Io<'_>, a: &[u8], scratch: &mut [u8]| {
                product.run(cast(a), io.input(1), io.output(0), scratch, io.pool(), io.host().stop());
            };
            (Box::new(multiply), scratch)
        } else if is_one_matrix {
            let mut layers = Layers::single(cx, self.spec(cx, &sizes, count * rows)?)?;
            packed = layers.packed_inputs();
            let scratch = layers.scratch_bytes();
            let multiply = move |io: &Io<'_>, a: &[u8], scratch: &mut [u8]| {
                layers.refresh(io, 0);
                layers.run(a, &[], io.output(0), scratch, io.pool(), io.host().stop());
            };
            (Box::new(multiply), scratch)
        } else {
            let mut layers = Layers::one_of_many(cx, self.spec(cx, &sizes, rows)?)?;
            packed = layers.packed_inputs();
            let scratch = layers.scratch_bytes();
            let element = a.dtype.size();
            let result_bytes = (rows * columns * cx.output(0)?.dtype.size()).max(1);
            let multiply = move |io: &Io<'_>, a: &[u8], scratch: &mut [u8]| {
                let mut refreshed = None;
                for (index, result) in io.output::<u8>(0).chunks_exact_mut(result_bytes).enumerate() {
                    let start = rights.offset(index);
                    if refreshed.replace(start) != Some(start) {
                        layers.refresh(io, start);
                    }
                    let left = &a[lefts.offset(index) * element..][..rows * depth * element];
                    layers.run(left, &[], result, scratch, io.pool(), io.host().stop());
                }
            };
            (Box::new(multiply), scratch)
        };

        let transposer = self.transposer(cx, &sizes)?;
        let copy_bytes = if transposer.is_some() { a.byte_size()? } else { 0 };
        let macs = shape.elements() as u64 * depth as u64;
        let prepared = Prepared::new(move |io| {
            let (copy, scratch) = io.scratch::<u8>().split_at_mut(whole_cache_lines(copy_bytes));
            let mut a = io.input(0);
            if let Some(transposer) = &transposer {
                transposer.run(io.pool(), a, copy);
                a = &copy[..copy_bytes];
            }
            multiply(io, a, scratch);
            Ok(())
        });
        Ok(prepared
            .with_scratch(scratch.saturating_add(whole_cache_lines(copy_bytes)))
            .with_macs(macs)
            .ignoring(packed))
    }
}
