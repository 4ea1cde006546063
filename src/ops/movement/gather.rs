//! Picks slices of a tensor by index.

use super::carrier::Carrier;
use super::indices::IndexInput;
use super::moves::infer_moved;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::copy::gather_runs;
use crate::tensor::{DType, Shape};

/// Inputs: the data, and positions along `axis`. The two share their first `batch_dims` dimensions.
#[derive(PartialEq)]
pub(crate) struct Gather {
    pub axis: i64,
    pub batch_dims: i64,
}

impl Gather {
    /// The axis that is indexed, and how many dimensions the data and the indices share.
    fn axes(&self, data: &Shape, indices: &Shape) -> Result<(usize, usize)> {
        let axis = data.axis(self.axis)?;
        let shared = self.batch_dims + if self.batch_dims < 0 { indices.rank() as i64 } else { 0 };
        let exist = (0..=axis.min(indices.rank()) as i64).contains(&shared);
        let fits = exist && data.starts_with(&indices[..shared as usize]);
        ensure!(fits, ShapeMismatch, "shapes {data} and {indices} do not share {shared} dimensions before axis {axis}");
        Ok((axis, shared as usize))
    }
}

impl Operator for Gather {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        let data = &cx.input(0)?.shape;
        let indices = &cx.input(1)?.shape;
        let (axis, shared) = self.axes(data, indices)?;
        IndexInput::new(cx, 1)?;
        infer_moved(cx, Shape::joined(&[&data[..axis], &indices[shared..], &data[axis + 1..]]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let indices = &cx.input(1)?.shape;
        let (axis, shared) = self.axes(&cx.input(0)?.shape, indices)?;
        let (batch, picks) = indices.split_at(shared);
        gather(cx, batch.iter().product(), picks.iter().product(), axis..axis + 1)
    }
}

/// Inputs: the data, and indices whose last dimension holds positions along the data's first dimensions.
pub(crate) struct GatherNd;

impl Operator for GatherNd {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        let data = &cx.input(0)?.shape;
        let indices = &cx.input(1)?.shape;
        let (picks, depth) = tuples(indices, data)?;
        IndexInput::new(cx, 1)?;
        infer_moved(cx, Shape::joined(&[picks, &data[depth..]]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let (picks, depth) = tuples(&cx.input(1)?.shape, &cx.input(0)?.shape)?;
        gather(cx, 1, picks.iter().product(), 0..depth)
    }
}

/// The shape of a list of index tuples into `data`, and the length of a tuple.
pub(super) fn tuples<'a>(indices: &'a Shape, data: &Shape) -> Result<(&'a [usize], usize)> {
    let fits = indices.last().is_some_and(|&depth| depth <= data.rank());
    ensure!(fits, ShapeMismatch, "indices of shape {indices} cannot index shape {data}");
    Ok((&indices[..indices.rank() - 1], indices[indices.rank() - 1]))
}

/// Each of `batches` has `count` tuples of positions along the `indexed` dimensions.
fn gather(cx: &Prepare<'_>, batches: usize, count: usize, indexed: std::ops::Range<usize>) -> Result<Prepared> {
    let mut carrier = Carrier::of(cx, 0)?;
    let data = &cx.input(0)?.shape;
    let indices = IndexInput::new(cx, 1)?;
    let inner: usize = data[indexed.end..].iter().product();
    let mut run = inner * carrier.size;
    // Packed rows that are whole bytes need no unpacking, which matters for a large table.
    let is_packed = carrier.dtype.is_sized() && !carrier.is_direct();
    if is_packed && inner.is_multiple_of(8 / carrier.dtype.bits()) {
        run = carrier.dtype.byte_size(inner)?;
        carrier = Carrier { dtype: DType::U8, size: 1 };
    }
    let sizes = Shape::from(&data[indexed]);
    let prepared = carrier.prepare(
        cx,
        Box::new(move |inputs, _, output| {
            if output.is_empty() {
                return Ok(());
            }
            let data = inputs.get(0);
            let indices = indices.read(inputs.io);
            let picks = inputs.io.scratch::<u32>();
            let table = data.len() / batches;
            let part = output.len() / batches;
            for (batch, output) in output.chunks_exact_mut(part).enumerate() {
                for (pick, tuple) in picks[..count].iter_mut().zip(batch * count..) {
                    *pick = match sizes[..] {
                        [size] => indices.below(tuple, size)?,
                        _ => indices.flatten(tuple * sizes.rank(), &sizes)?,
                    } as u32;
                }
                gather_runs(inputs.io.pool(), &data[batch * table..], sizes.elements(), run, &picks[..count], output);
            }
            Ok(())
        }),
    )?;
    Ok(prepared.with_scratch(count.saturating_mul(size_of::<u32>())))
}
