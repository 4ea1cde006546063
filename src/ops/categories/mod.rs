//! Operators on categorical features: strings and integers that stand for themselves.

mod count;
mod hash;
mod lookup;
mod tokenize;

use std::io::Write;

pub(crate) use count::Count;
pub(crate) use hash::{Cross, Hash, Hasher};
pub(crate) use lookup::{Lookup, Vocabulary};
pub(crate) use tokenize::{Splitting, Tokenize};

use crate::error::Result;
use crate::graph::{Inferred, Operands, Prepare, Prepared};
use crate::tensor::DType;

const KEY_TYPES: &[DType] = &[DType::String, DType::I64];

/// The rule of an operator whose kernel is [`number_each`].
fn infer_numbers(cx: &Operands<'_>) -> Result<Inferred> {
    cx.expect_arity(1..=1, 1)?;
    cx.expect_output(0, DType::I64)?;
    Ok(Inferred::one(&cx.input_of(0, KEY_TYPES)?.shape))
}

/// A kernel that gives a number for each key of its one input. The key of an integer is its decimal digits.
fn number_each(cx: &Prepare<'_>, number: impl Fn(&[u8]) -> Result<i64> + Send + 'static) -> Result<Prepared> {
    let is_text = cx.input(0)?.dtype == DType::String;
    Ok(Prepared::new(move |io| {
        let output = io.output::<i64>(0).iter_mut();
        if is_text {
            for (slot, key) in output.zip(io.strings(0)?.iter()) {
                *slot = number(key)?;
            }
            return Ok(());
        }
        for (slot, integer) in output.zip(io.input::<i64>(0)) {
            let mut digits = [0; "-9223372036854775808".len()];
            let mut rest = &mut digits[..];
            write!(rest, "{integer}").ok();
            let unused = rest.len();
            *slot = number(&digits[..digits.len() - unused])?;
        }
        Ok(())
    }))
}
