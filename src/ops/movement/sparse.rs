//! From the places of a few elements to a dense tensor, and back.

use super::carrier::Carrier;
use super::indices::IndexInput;
use super::moves::Region;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::Isa;
use crate::kernels::cast::mark_nonzero;
use crate::kernels::simd::dispatch;
use crate::tensor::{DType, MAX_RANK, Shape, Tensor, TensorType, cast_mut};

/// Inputs: `[n, rank]` places, or `n` places in a vector; the shape; a value for each place, or one for all; and the
/// value elsewhere.
pub(crate) struct SparseToDense;

impl SparseToDense {
    // The positions of the inputs.
    const PLACES: usize = 0;
    const SHAPE: usize = 1;
    const VALUES: usize = 2;
    const DEFAULT: usize = 3;
}

impl Operator for SparseToDense {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(4..=4, 1)?;
        let carrier = Carrier::of(cx, Self::VALUES)?;
        let given = &cx.input(Self::PLACES)?.shape;
        let values = cx.input(Self::VALUES)?;
        carrier.scalar(cx, Self::DEFAULT)?;
        let shape = Shape::from_signed(&cx.ints(Self::SHAPE)?)?;
        let count = given.first().copied().unwrap_or(1);
        let fits = given.rank() <= 2 && given.get(1).copied().unwrap_or(1) == shape.rank();
        ensure!(fits, ShapeMismatch, "indices of shape {given} cannot index shape {shape}");
        let has_values = [1, count].contains(&values.shape.elements());
        ensure!(has_values, ShapeMismatch, "has {count} places and values {values}");
        IndexInput::new(cx, Self::PLACES)?;
        Ok(Inferred::one(shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let carrier = Carrier::of(cx, Self::VALUES)?;
        let shape = cx.output_shape(0).clone();
        let count = cx.input(Self::PLACES)?.shape.first().copied().unwrap_or(1);
        let has_one_value = cx.input(Self::VALUES)?.shape.elements() == 1;
        let step = if has_one_value { 0 } else { carrier.size };
        carrier.check(&shape)?;
        // Every place in a scalar is the same, so only the last value stays.
        let first = if shape.rank() == 0 { count.saturating_sub(1) } else { 0 };
        let places = IndexInput::new(cx, Self::PLACES)?;
        let fill = Region::filling(&shape).copy(cx, carrier);
        let size = carrier.size;
        carrier.prepare(
            cx,
            Box::new(move |inputs, _, output| {
                let places = places.read(inputs.io);
                let values = inputs.get(Self::VALUES);
                fill.run(inputs.io.pool(), inputs.get(Self::DEFAULT), output);
                for entry in first..count {
                    let place = places.flatten(entry * shape.rank(), &shape)?;
                    output[place * size..][..size].copy_from_slice(&values[entry * step..][..size]);
                }
                Ok(())
            }),
        )
    }
}

/// The `int64 [n, rank]` places of the elements that are not zero.
pub(crate) struct Where;

impl Operator for Where {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        cx.expect_output(0, DType::I64)?;
        let dtype = cx.input(0)?.dtype;
        let is_real = dtype.size() > 0 && !matches!(dtype, DType::Complex64 | DType::Complex128);
        ensure!(is_real, Unsupported, "input 0 wants real numbers or bool, got {dtype}");
        Ok(Inferred::AtRunTime)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let TensorType { dtype, shape, .. } = cx.input(0)?.clone();
        let isa = cx.isa();
        let elements = shape.elements();
        let prepared = Prepared::dynamic(move |io| {
            let marks = &mut io.scratch::<u8>()[..elements];
            mark_nonzero(isa, dtype, io.input(0), marks);
            let ty = TensorType::new(DType::I64, [count_marks(isa, marks), shape.rank()]);
            ty.shape.checked_elements()?;
            let mut bytes = io.recycler().take(ty.byte_size()?)?;
            write_places(marks, &shape, cast_mut(bytes.make_mut()?));
            io.set_output(0, Tensor { ty, bytes })
        });
        Ok(prepared.with_scratch(elements))
    }
}

/// So many marks have a sum, and each a position, that fits in a byte.
const MARKS_AT_ONCE: usize = 128;

fn count_marks(isa: Isa, marks: &[u8]) -> usize {
    dispatch!(isa, |_s| marks.chunks(MARKS_AT_ONCE).map(|marks| usize::from(marks.iter().sum::<u8>())).sum())
}

/// Writes the coordinates of each mark that is one, in a tensor of `shape`.
fn write_places(marks: &[u8], shape: &[usize], mut places: &mut [i64]) {
    /// A place of up to this rank is written as one piece, which runs over into the places after it.
    const PIECE: usize = 4;
    let Some((&width, outer_sizes)) = shape.split_last() else { return };
    let last = outer_sizes.len();
    let mut place = [0i64; MAX_RANK];
    let mut row_start = 0;
    let mut found = [0u8; MARKS_AT_ONCE];
    for (part, marks) in marks.chunks(MARKS_AT_ONCE).enumerate() {
        // Every position is written, and only those with a mark are kept, so there is no branch to mispredict.
        let mut count = 0;
        for (position, &mark) in marks.iter().enumerate() {
            found[count % MARKS_AT_ONCE] = position as u8;
            count += usize::from(mark);
        }
        for &position in &found[..count] {
            let at = part * MARKS_AT_ONCE + usize::from(position);
            if at >= row_start + width {
                // Element counts fit in 32 bits, whose division is the quicker.
                let mut rows = at as u32 / width as u32;
                row_start = rows as usize * width;
                for (coordinate, &size) in place.iter_mut().zip(outer_sizes).rev() {
                    *coordinate = (rows % size as u32).into();
                    rows /= size as u32;
                }
            }
            match places.first_chunk_mut::<PIECE>() {
                Some(piece) if last < PIECE => *piece = [place[0], place[1], place[2], place[3]],
                _ => places[..last].copy_from_slice(&place[..last]),
            }
            places[last] = (at - row_start) as i64;
            places = &mut places[last + 1..];
        }
    }
}

/// Whether the bytes of a real element are zero, of either sign.
#[inline]
pub(crate) fn is_zero(dtype: DType, element: &[u8]) -> bool {
    const SIGN_BIT: u8 = 0x80;
    let sign = if dtype.is_float() { SIGN_BIT } else { 0 };
    element.split_last().is_none_or(|(top, rest)| top & !sign == 0 && rest.iter().all(|&byte| byte == 0))
}
