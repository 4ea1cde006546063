//! Layer norm and RMS norm, which the optimiser finds in their decomposed forms.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::normalize::RowNorm;
use crate::tensor::{DType, Shape};

// The positions of the inputs.
const DATA: usize = 0;
const SCALES: usize = 1;
const OFFSETS: usize = 2;

/// The inputs are the data, then a scale and an offset for each element of a row, which sets the rows' length.
pub(crate) struct LayerNorm {
    /// Whether each row's mean is taken away first.
    pub centered: bool,
    pub epsilon: f32,
    /// The result's, with as many elements as the data.
    pub shape: Shape,
}

impl Operator for LayerNorm {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 1)?;
        cx.expect_output(0, DType::F32)?;
        let count = |index| cx.input_of(index, &[DType::F32]).map(|input| input.shape.elements());
        let elements = count(DATA)?;
        let len = count(SCALES)?;
        let fits = elements.is_multiple_of(len) && count(OFFSETS)? == len && self.shape.checked_elements()? == elements;
        ensure!(fits, ShapeMismatch, "cannot normalise {} in rows of {len}", cx.input(DATA)?);
        Ok(Inferred::one(&self.shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let Self { centered, epsilon, .. } = *self;
        let len = cx.input(SCALES)?.shape.elements();
        let isa = cx.isa();
        Ok(Prepared::new(move |io| {
            let input = io.input::<f32>(DATA);
            let norm = RowNorm { centered, epsilon, scales: io.input(SCALES), offsets: io.input(OFFSETS) };
            io.pool().for_rows(io.output(0), len, 2 * len, &|first, to| norm.run(isa, &input[first * len..], to));
            Ok(())
        }))
    }
}
