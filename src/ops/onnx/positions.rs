//! Operators whose results are positions in a flattened tensor.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::Slide;
use crate::ops::window::Stepping;
use crate::tensor::{DType, Shape};

/// Where each index points, if it replaces its own position along `axis`. Inputs: `int64` indices, which may count
/// from the end, and the shape that they index.
pub(crate) struct ElementOffsets {
    pub axis: i64,
}

impl Operator for ElementOffsets {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        cx.expect_output(0, DType::I64)?;
        let indices = &cx.input_of(0, &[DType::I64])?.shape;
        let data = Shape::from_signed(&cx.ints(1)?)?;
        let axis = data.axis(self.axis)?;
        let fits = indices.rank() == data.rank() && (0..data.rank()).all(|at| at == axis || indices[at] <= data[at]);
        ensure!(fits, ShapeMismatch, "indices of shape {indices} cannot index shape {data}");
        Ok(Inferred::one(indices))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let shape = cx.output_shape(0).clone();
        let data = Shape::from_signed(&cx.ints(1)?)?;
        let axis = data.axis(self.axis)?;
        let size = data[axis] as i64;
        let mut strides = data.strides();
        let step = std::mem::take(&mut strides[axis]) as i64;
        let last = shape.rank() - 1;
        Ok(Prepared::new(move |io| {
            let rows =
                io.input::<i64>(0).chunks(shape[last].max(1)).zip(io.output::<i64>(0).chunks_mut(shape[last].max(1)));
            for (mut row, (indices, offsets)) in rows.enumerate() {
                let mut start = 0;
                for outer in (0..last).rev() {
                    start += row % shape[outer] * strides[outer];
                    row /= shape[outer];
                }
                for (column, (&index, offset)) in indices.iter().zip(offsets).enumerate() {
                    ensure!(
                        (-size..size).contains(&index),
                        InvalidValue,
                        "index {index} is out of range for a size of {size}"
                    );
                    *offset =
                        (start + column * strides[last]) as i64 + if index < 0 { index + size } else { index } * step;
                }
            }
            Ok(())
        }))
    }
}

/// Where the first maximum of each window is, in a `float32` tensor whose channels are first.
pub(crate) struct MaxPositions {
    pub window: Vec<usize>,
    pub stepping: Vec<Stepping>,
    /// Whether a position within an image is counted with its first axis innermost.
    pub by_columns: bool,
}

/// The kernel always has this many spatial axes, of which the first may be idle.
const MOST_AXES: usize = 3;

impl MaxPositions {
    fn slides(&self, input: &Shape) -> Result<[Slide; MOST_AXES]> {
        let count = self.window.len();
        ensure!(count <= MOST_AXES && input.rank() == count + 2, ShapeMismatch, "cannot pool shape {input}");
        let mut slides = [Slide::identity(1); MOST_AXES];
        for (axis, slide) in slides[MOST_AXES - count..].iter_mut().enumerate() {
            *slide = self.stepping[axis].slide(input[axis + 2], self.window[axis])?;
        }
        Ok(slides)
    }
}

impl Operator for MaxPositions {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        cx.expect_output(0, DType::I64)?;
        let input = &cx.input_of(0, &[DType::F32])?.shape;
        let sizes = self.slides(input)?.map(|slide| slide.output);
        Ok(Inferred::one(Shape::joined(&[&input[..2], &sizes[MOST_AXES - self.window.len()..]])))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let input = &cx.input(0)?.shape;
        let [planes, rows, columns] = self.slides(input)?;
        let by_columns = self.by_columns;
        let prepared = Prepared::new(move |io| {
            let values = io.input::<f32>(0);
            for (at, position) in io.output::<i64>(0).iter_mut().enumerate() {
                io.host().check_cancelled()?;
                let line = at / columns.output;
                let plane = line / rows.output;
                let start = plane / planes.output * planes.input * rows.input * columns.input;
                let sources = |slide: Slide, at: usize| slide.taps(at).filter_map(move |tap| slide.source(at, tap));
                let mut best = None;
                for z in sources(planes, plane % planes.output) {
                    for y in sources(rows, line % rows.output) {
                        for x in sources(columns, at % columns.output) {
                            let by_rows = (z * rows.input + y) * columns.input + x;
                            let counted = if by_columns { (x * rows.input + y) * planes.input + z } else { by_rows };
                            if best.is_none_or(|(most, _)| values[start + by_rows] > most) {
                                best = Some((values[start + by_rows], start + counted));
                            }
                        }
                    }
                }
                *position = best.map_or(-1, |(_, position)| position as i64);
            }
            Ok(())
        });
        Ok(prepared.with_steps(&[input[0], input[1], planes.visits(), rows.visits(), columns.visits()]))
    }
}
