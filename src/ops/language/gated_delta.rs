//! The gated delta rule, which is the linear attention of Qwen 3.5.

use crate::error::{Result, bail, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::simd::dispatch;
use crate::tensor::DType;

/// Each head keeps a matrix from keys to values. A token decays it, corrects it towards the token's own value for the
/// token's key, and then reads it with its query.
///
/// The outputs are what was read, in the shape of the values, and the matrices after the last token.
pub(crate) struct GatedDelta;

mod inputs {
    /// These two are `[batch, key heads, tokens, key width]`. Neighbouring heads share a key head.
    pub const QUERIES: usize = 0;
    pub const KEYS: usize = 1;
    /// `[batch, heads, tokens, value width]`.
    pub const VALUES: usize = 2;
    /// These two are `[batch, heads, tokens]`.
    pub const RATES: usize = 3;
    pub const LOG_DECAYS: usize = 4;
    /// `[batch, heads, key width, value width]`.
    pub const MATRICES: usize = 5;
    pub const COUNT: usize = 6;
}

#[derive(Clone, Copy)]
struct Sizes {
    heads_per_key_head: usize,
    tokens: usize,
    key_width: usize,
    value_width: usize,
}

impl Sizes {
    fn of(cx: &Operands<'_>) -> Result<Self> {
        let input = |position| cx.input_of(position, &[DType::F32]);
        let queries = input(inputs::QUERIES)?;
        let values = input(inputs::VALUES)?;
        let (&[batch, key_heads, tokens, key_width], &[_, heads, _, value_width]) =
            (&queries.shape[..], &values.shape[..])
        else {
            bail!(ShapeMismatch, "wants queries and values of rank 4, got {queries} and {values}");
        };
        let is_empty = [key_heads, heads, key_width, value_width].contains(&0);
        ensure!(
            !is_empty && heads.is_multiple_of(key_heads),
            ShapeMismatch,
            "the heads of {queries} do not fit {values}"
        );
        let expect = |position, shape: &[usize]| {
            let input = input(position)?;
            ensure!(input.shape[..] == *shape, ShapeMismatch, "wants input {position} to be {shape:?}, got {input}");
            Ok(())
        };
        expect(inputs::KEYS, &queries.shape)?;
        expect(inputs::VALUES, &[batch, heads, tokens, value_width])?;
        expect(inputs::RATES, &[batch, heads, tokens])?;
        expect(inputs::LOG_DECAYS, &[batch, heads, tokens])?;
        expect(inputs::MATRICES, &[batch, heads, key_width, value_width])?;
        Ok(Self { heads_per_key_head: heads / key_heads, tokens, key_width, value_width })
    }
}

impl Operator for GatedDelta {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(inputs::COUNT..=inputs::COUNT, 2)?;
        cx.expect_outputs(DType::F32)?;
        Sizes::of(cx)?;
        Ok(Inferred::each(&[cx.input(inputs::VALUES)?.shape.clone(), cx.input(inputs::MATRICES)?.shape.clone()]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        /// Recalling, correcting and reading each pass over the matrix.
        const PASSES: usize = 3;
        let Sizes { heads_per_key_head, tokens, key_width, value_width } = Sizes::of(cx)?;
        let steps = [cx.input(inputs::VALUES)?.shape.elements(), key_width, PASSES];
        let isa = cx.isa();
        let prepared = Prepared::new(move |io| {
            let matrices = io.output::<f32>(1);
            matrices.copy_from_slice(io.input(inputs::MATRICES));
            let mut readings = io.output::<f32>(0).chunks_exact_mut(value_width);
            let correction = &mut io.scratch::<f32>()[..value_width];
            for (head, matrix) in matrices.chunks_exact_mut(key_width * value_width).enumerate() {
                io.host().check_cancelled()?;
                for (token, reading) in readings.by_ref().take(tokens).enumerate() {
                    let row = head * tokens + token;
                    let key_row = head / heads_per_key_head * tokens + token;
                    let token = Token {
                        query: &io.input(inputs::QUERIES)[key_row * key_width..][..key_width],
                        key: &io.input(inputs::KEYS)[key_row * key_width..][..key_width],
                        value: &io.input(inputs::VALUES)[row * value_width..][..value_width],
                        rate: io.input(inputs::RATES)[row],
                        decay: libm::expf(io.input(inputs::LOG_DECAYS)[row]),
                    };
                    dispatch!(isa, |_s| token.apply(matrix, correction, reading));
                }
            }
            Ok(())
        });
        Ok(prepared.with_scratch(value_width * size_of::<f32>()).with_steps(&steps))
    }
}

struct Token<'a> {
    query: &'a [f32],
    key: &'a [f32],
    value: &'a [f32],
    rate: f32,
    decay: f32,
}

impl Token<'_> {
    #[inline(always)]
    fn apply(&self, matrix: &mut [f32], correction: &mut [f32], reading: &mut [f32]) {
        let width = self.value.len();
        correction.fill(0.0);
        for (row, key) in matrix.chunks_exact(width).zip(self.key) {
            correction.iter_mut().zip(row).for_each(|(recalled, element)| *recalled += key * element);
        }
        for (recalled, value) in correction.iter_mut().zip(self.value) {
            *recalled = self.rate * (value - self.decay * *recalled);
        }
        reading.fill(0.0);
        for ((row, key), query) in matrix.chunks_exact_mut(width).zip(self.key).zip(self.query) {
            for ((element, correction), reading) in row.iter_mut().zip(&*correction).zip(&mut *reading) {
                *element = self.decay * *element + key * correction;
                *reading += query * *element;
            }
        }
    }
}
