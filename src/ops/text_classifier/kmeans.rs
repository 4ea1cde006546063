//! The mean of some rows of a table that k-means has compressed, for MediaPipe's language detector.

use crate::error::{Result, bail, ensure, err};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::DType;

/// The id that ends a list.
const PADDING: i32 = 0;

/// Inputs: the ids, `[1, count]`; a row of codes for each id; and a block of floats for each code. An id's embedding is
/// the blocks of its codes, side by side.
pub(crate) struct KmeansEmbedding;

struct Sizes {
    ids: usize,
    codes_per_id: usize,
    codes: usize,
    block: usize,
}

impl Sizes {
    fn of(cx: &Operands<'_>) -> Result<Self> {
        let list = cx.input_of(0, &[DType::I32])?;
        let table = cx.input_of(1, &[DType::U8])?;
        let codebook = cx.input_of(2, &[DType::F32])?;
        let (&[1, _], &[ids, codes_per_id], &[codes, block]) = (&list.shape[..], &table.shape[..], &codebook.shape[..])
        else {
            bail!(ShapeMismatch, "wants one row of ids and two matrices, got {list}, {table} and {codebook}");
        };
        ensure!(block > 0, ShapeMismatch, "the blocks of {codebook} are empty");
        Ok(Self { ids, codes_per_id, codes, block })
    }
}

impl Operator for KmeansEmbedding {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 1)?;
        cx.expect_output(0, DType::F32)?;
        let sizes = Sizes::of(cx)?;
        Ok(Inferred::one([1, sizes.codes_per_id.saturating_mul(sizes.block)]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let Sizes { ids, codes_per_id, codes, block } = Sizes::of(cx)?;
        Ok(Prepared::new(move |io| {
            let list = io.input::<i32>(0);
            let list = &list[..list.iter().position(|&id| id == PADDING).unwrap_or(list.len())];
            let table = io.input::<u8>(1);
            let codebook = io.input::<f32>(2);
            let means = io.output::<f32>(0);
            means.fill(0.0);
            for &id in list {
                io.host().check_cancelled()?;
                let row = usize::try_from(id).ok().filter(|&row| row < ids);
                let row = row.ok_or_else(|| err!(InvalidValue, "id {id} is out of range for a table of {ids}"))?;
                for (sums, &code) in means.chunks_exact_mut(block).zip(&table[row * codes_per_id..]) {
                    let code = usize::from(code);
                    ensure!(code < codes, InvalidValue, "code {code} is out of range for a codebook of {codes}");
                    sums.iter_mut().zip(&codebook[code * block..]).for_each(|(sum, value)| *sum += value);
                }
            }
            means.iter_mut().for_each(|sum| *sum /= list.len().max(1) as f32);
            Ok(())
        }))
    }
}
