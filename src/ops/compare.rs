//! Compares the elements of two tensors, which are broadcast together.

use super::elementwise::{Elementwise, broadcast_shape, buffers};
use super::quantized::Affine;
use super::real::{input_encoding, is_quantized, is_real};
use crate::error::{Result, bail, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::Isa;
use crate::kernels::broadcast::Spread;
use crate::kernels::cast::cast_integers;
use crate::kernels::encoding::Encoding;
use crate::kernels::fixed_point::Multiplier;
use crate::kernels::rescale::Integers;
use crate::kernels::simd::dispatch;
use crate::kernels::wide::{Wide, is_integer};
use crate::tensor::{DType, TensorType, cast};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
}

// The work for one element, in additions.
const RESCALED_COST: usize = 8;
const WIDENED_COST: usize = 4;

/// LiteRT compares quantised numbers with this many bits after the point.
const FRACTION_BITS: u32 = 8;

impl Comparison {
    fn is_ordering(self) -> bool {
        !matches!(self, Self::Equal | Self::NotEqual)
    }

    #[inline(never)]
    fn run<T: PartialOrd + Copy>(self, isa: Isa, a: &[T], b: &[T], to: &mut [u8]) {
        dispatch!(isa, |_s| self.apply(a, b, to))
    }

    fn holds_of_strings(self, a: &[u8], b: &[u8]) -> bool {
        match self {
            Self::Equal => a == b,
            Self::NotEqual => a != b,
            Self::Less => a < b,
            Self::LessEqual => a <= b,
            Self::Greater => a > b,
            Self::GreaterEqual => a >= b,
        }
    }

    #[inline(always)]
    fn apply<T: PartialOrd + Copy>(self, a: &[T], b: &[T], to: &mut [u8]) {
        let (a, b) = if matches!(self, Self::Greater | Self::GreaterEqual) { (b, a) } else { (a, b) };
        let if_less = self.is_ordering();
        let if_equal = !matches!(self, Self::Less | Self::Greater);
        let negated = self == Self::NotEqual;
        for ((to, a), b) in to.iter_mut().zip(a).zip(b) {
            *to = u8::from((((a < b) & if_less) | ((a == b) & if_equal)) != negated);
        }
    }
}

/// Quantised tensors compare as the numbers that they stand for, with LiteRT's two exceptions: the numbers are
/// first rounded to 1/256, and int16 tensors are ordered by their stored values.
pub(crate) struct Compare(pub Comparison);

impl Operator for Compare {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        let a = cx.input(0)?;
        let b = cx.input(1)?;
        ensure!(a.dtype == b.dtype, TypeMismatch, "wants inputs of one type, got {a} and {b}");
        cx.expect_output(0, DType::Bool)?;
        Ok(Inferred::one(broadcast_shape(cx, 2)?))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let a = cx.input(0)?;
        let b = cx.input(1)?;
        let dtype = a.dtype;
        let comparison = self.0;
        let isa = cx.isa();
        if dtype == DType::String {
            return compare_strings(cx, comparison);
        }
        let pass = Elementwise::new(cx, 2)?;
        let is_stored = dtype == DType::I16 && comparison.is_ordering();
        if !is_stored && let (Some(a), Some(b)) = (FixedPoint::of(a)?, FixedPoint::of(b)?) {
            return Ok(pass.costing(RESCALED_COST).with_work(2 * size_of::<i32>()).run(move |from, to, work| {
                let [left, right] = buffers::<i32, 2>(work).map(|buffer| &mut buffer[..to.len()]);
                a.read(isa, from[0], left);
                b.read(isa, from[1], right);
                comparison.run(isa, left, right, to)
            }));
        }
        Ok(match dtype {
            _ if !is_stored && is_real(a) && is_real(b) => {
                let a = input_encoding(a)?;
                let b = input_encoding(b)?;
                pass.with_work(if a == Encoding::F32 { 0 } else { 2 * size_of::<f32>() }).run(move |from, to, work| {
                    let [left, right] = buffers(work);
                    let left = a.floats(isa, from[0], left);
                    let right = b.floats(isa, from[1], right);
                    comparison.run(isa, left, right, to)
                })
            }
            DType::I32 => pass.run(move |from, to, _| comparison.run::<i32>(isa, cast(from[0]), cast(from[1]), to)),
            DType::I64 => pass.run(move |from, to, _| comparison.run::<i64>(isa, cast(from[0]), cast(from[1]), to)),
            DType::F64 => pass.run(move |from, to, _| comparison.run::<f64>(isa, cast(from[0]), cast(from[1]), to)),
            DType::U64 => pass.run(move |from, to, _| comparison.run::<u64>(isa, cast(from[0]), cast(from[1]), to)),
            DType::U32 => pass.costing(WIDENED_COST).with_work(2 * size_of::<i64>()).run(move |from, to, work| {
                let [left, right] = buffers(work);
                comparison.run(isa, i64::view(isa, dtype, from[0], left), i64::view(isa, dtype, from[1], right), to)
            }),
            _ if is_integer(dtype) => pass.with_work(2 * size_of::<i32>()).run(move |from, to, work| {
                let [left, right] = buffers(work);
                cast_integers(isa, dtype, DType::I32, from[0], left);
                cast_integers(isa, dtype, DType::I32, from[1], right);
                comparison.run::<i32>(isa, cast(left), cast(right), to)
            }),
            _ => bail!(Unsupported, "cannot compare {a}"),
        })
    }
}

/// Turns quantised values into the numbers that they stand for, with [`FRACTION_BITS`].
struct FixedPoint {
    stored: Integers,
    scale: Multiplier,
}

impl FixedPoint {
    /// For a quantised tensor whose steps are finer than whole numbers.
    fn of(ty: &TensorType) -> Result<Option<Self>> {
        if !is_quantized(ty) {
            return Ok(None);
        }
        let Affine { scale, zero_point, range } = Affine::of_input(ty)?;
        let stored = Integers { dtype: ty.dtype, zero_point, bounds: range };
        Ok((scale < 1.0).then(|| Self { stored, scale: Multiplier::new(scale) }))
    }

    fn read(&self, isa: Isa, stored: &[u8], numbers: &mut [i32]) {
        self.stored.read(isa, stored, numbers);
        let scale = self.scale;
        dispatch!(isa, |_s| for number in numbers {
            *number = scale.apply(*number << FRACTION_BITS);
        })
    }
}

fn compare_strings(cx: &Prepare<'_>, comparison: Comparison) -> Result<Prepared> {
    let spreads = [cx.input(0)?, cx.input(1)?].map(|input| Spread::new(&input.shape, cx.output_shape(0), 1));
    Ok(Prepared::new(move |io| {
        let a = io.strings(0)?;
        let b = io.strings(1)?;
        for (index, to) in io.output::<u8>(0).iter_mut().enumerate() {
            *to = comparison.holds_of_strings(a.get(spreads[0].index(index)), b.get(spreads[1].index(index))).into();
        }
        Ok(())
    }))
}
