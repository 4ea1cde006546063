//! Sums weighted bags of a table's rows.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared};
use crate::ops::movement::IndexInput;
use crate::tensor::{DType, Shape};

/// What the weighted sum of a bag of rows is divided by.
#[derive(Clone, Copy)]
pub(crate) enum SparseEmbedding {
    /// Nothing.
    Sum,
    /// The sum of the weights.
    Mean,
    /// The root of the sum of their squares.
    RootSumOfSquares,
}

impl SparseEmbedding {
    // The positions of the inputs.
    const IDS: usize = 0;
    const PLACES: usize = 1;
    const DENSE_SHAPE: usize = 2;
    const WEIGHTS: usize = 3;
    const TABLE: usize = 4;
}

/// Inputs: the numbers of rows, their `[n, rank]` places in a sparse tensor whose last dimension runs along a bag,
/// that tensor's shape, a weight for each row, and the table.
impl Operator for SparseEmbedding {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(5..=5, 1)?;
        cx.expect_output(0, DType::F32)?;
        let table = &cx.input_of(Self::TABLE, &[DType::F32])?.shape;
        let [count, rank] = cx.input(Self::PLACES)?.shape.fixed()?;
        table.axis(0)?;
        IndexInput::with_len(cx, Self::IDS, count)?;
        IndexInput::new(cx, Self::PLACES)?;
        let dense = cx.ints(Self::DENSE_SHAPE)?;
        let fits =
            cx.input_of(Self::WEIGHTS, &[DType::F32])?.shape.elements() == count && dense.len() == rank && rank > 0;
        ensure!(fits, ShapeMismatch, "the weights or the shape {dense:?} do not fit {count} places of rank {rank}");
        let bags = Shape::from_signed(&dense[..rank - 1])?;
        Ok(Inferred::one(Shape::joined(&[&bags, &table[1..]])))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let [count, rank] = cx.input(Self::PLACES)?.shape.fixed()?;
        let (_, rows, width) = cx.input(Self::TABLE)?.shape.split_at_axis(0);
        let ids = IndexInput::new(cx, Self::IDS)?;
        let places = IndexInput::new(cx, Self::PLACES)?;
        let bags = Shape::from(&cx.output_shape(0)[..rank - 1]);
        let divisor = *self;
        Ok(Prepared::new(move |io: &Io<'_>| {
            let ids = ids.read(io);
            let places = places.read(io);
            let weights = io.input::<f32>(Self::WEIGHTS);
            let table = io.input::<f32>(Self::TABLE);
            let output = io.output::<f32>(0);
            output.fill(0.0);
            let bag_of = |entry: usize| places.flatten(entry * rank, &bags);
            let mut total = 0.0;
            let mut squares = 0.0;
            for (entry, weight) in weights.iter().enumerate() {
                let bag = bag_of(entry)?;
                let row = &table[ids.below(entry, rows)? * width..][..width];
                let sum = &mut output[bag * width..][..width];
                sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += value * weight);
                total += weight;
                squares += weight * weight;
                if entry + 1 == count || bag_of(entry + 1)? != bag {
                    let divisor = match divisor {
                        Self::Sum => 1.0,
                        Self::Mean => total,
                        Self::RootSumOfSquares => f32::sqrt(squares),
                    };
                    sum.iter_mut().for_each(|sum| *sum /= divisor);
                    total = 0.0;
                    squares = 0.0;
                }
            }
            Ok(())
        }))
    }
}
