//! Random tensors, with the values that TensorFlow gives for the same seeds.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared};
use crate::kernels::Isa;
use crate::kernels::copy::copy_element;
use crate::kernels::lanes::inlined;
use crate::kernels::random::{Philox, decay, fill_normal, philox, threefry, unit_f32, unit_f64};
use crate::kernels::reduce::{Extreme, fold_mapped};
use crate::kernels::simd::{Simd, dispatch};
use crate::tensor::{DType, Shape};

/// The 32-bit words that one step of the generator gives.
const PHILOX_WORDS: usize = 4;

/// TensorFlow reserves this many blocks for each class that it draws, far more than it uses.
const BLOCKS_PER_DRAW: u64 = 512;

/// A node's own generator, which goes on from one invoke to the next.
#[derive(Clone, Copy)]
pub(crate) struct Stream {
    /// A number that no other stream of the model has.
    pub id: i64,
    /// Two zeros mean no seed.
    pub seeds: [u64; 2],
}

impl Stream {
    /// The generator as it stands. The stream moves on by `blocks`.
    fn take(self, io: &Io<'_>, blocks: u64) -> Philox {
        let mut host = io.host();
        let stream = host.state().entry::<Option<Philox>>(self.id).get_or_insert_with(|| Philox::new(self.seeds));
        let taken = *stream;
        stream.skip(blocks);
        taken
    }
}

/// Fills `to` from the blocks that `next` gives, and drops what is left of the last.
#[inline(always)]
fn fill_with<T: Copy, const N: usize>(to: &mut [T], mut next: impl FnMut() -> [T; N]) {
    for to in to.chunks_mut(N) {
        let block = next();
        match to.first_chunk_mut() {
            Some(whole) => *whole = block,
            None => to.iter_mut().zip(block).for_each(|(to, value)| *to = value),
        }
    }
}

/// Floats in the shape that the input gives.
pub(crate) struct Random {
    pub stream: Stream,
    /// Standard normal, or else uniform in [0, 1).
    pub normal: bool,
}

impl Operator for Random {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        cx.expect_output(0, DType::F32)?;
        Ok(Inferred::one(Shape::from_signed(&cx.ints(0)?)?))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let Self { stream, normal } = *self;
        let isa = cx.isa();
        Ok(Prepared::new(move |io| {
            let output = io.output::<f32>(0);
            let mut generator = stream.take(io, output.len().div_ceil(PHILOX_WORDS) as u64);
            if normal {
                fill_normal(isa, &mut generator, output);
            } else {
                fill_with(output, || generator.next_block().map(unit_f32));
            }
            Ok(())
        }))
    }

    fn has_effects(&self) -> bool {
        true
    }
}

/// Draws classes. Inputs: `[batch, classes]` logits, and how many to draw for each row.
pub(crate) struct Multinomial {
    pub stream: Stream,
}

impl Operator for Multinomial {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        let [batch, classes] = cx.input_of(0, &[DType::F32])?.shape.fixed()?;
        ensure!(classes > 0, ShapeMismatch, "has no class to draw");
        let shape = Shape::from_signed(&[batch as i64, cx.int(1)?])?;
        let dtype = cx.output(0)?.dtype;
        ensure!(matches!(dtype, DType::I32 | DType::I64), TypeMismatch, "output 0 wants int32 or int64, got {dtype}");
        Ok(Inferred::one(shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let [batch, classes] = cx.input(0)?.shape.fixed()?;
        let draws = cx.output_shape(0)[1];
        let dtype = cx.output(0)?.dtype;
        let stream = self.stream;
        let isa = cx.isa();
        let kernel = move |io: &Io<'_>| {
            let reserved_draws = batch as u64 * draws.next_multiple_of(PHILOX_WORDS) as u64;
            let mut generator = stream.take(io, reserved_draws * BLOCKS_PER_DRAW);
            let mut units = std::iter::repeat_with(|| generator.next_block())
                .flat_map(|[a, b, c, d]| [unit_f64(a, b), unit_f64(c, d)]);
            let mut output = io.output::<u8>(0).chunks_exact_mut(dtype.size());
            let totals = io.scratch::<f64>();
            for logits in io.input::<f32>(0).chunks_exact(classes) {
                weigh(isa, logits, totals);
                let mut total = 0.0;
                for weight in &mut totals[..classes] {
                    total += *weight;
                    *weight = total;
                }
                for (to, unit) in output.by_ref().take(draws).zip(&mut units) {
                    let class = totals[..classes].partition_point(|&so_far| so_far <= unit * total);
                    copy_element(&(class as u64).to_le_bytes(), to);
                }
            }
            Ok(())
        };
        Ok(Prepared::new(kernel)
            .with_scratch(classes.next_multiple_of(WEIGHED_AT_ONCE).saturating_mul(size_of::<f64>())))
    }

    fn has_effects(&self) -> bool {
        true
    }
}

/// The classes that are weighed at once: four vectors' worth.
const WEIGHED_AT_ONCE: usize = if cfg!(target_arch = "x86_64") { 16 } else { 8 };

/// Gives each class a weight of at most one, or zero if its logit is not finite. `weights` has room for whole groups.
fn weigh(isa: Isa, logits: &[f32], weights: &mut [f64]) {
    dispatch!(isa, |s| {
        let infinity = s.splat(f32::INFINITY);
        let finite = inlined!(|logits| s.select(s.lt(logits, infinity), logits, s.neg(infinity)));
        let most = fold_mapped::<_, f32, Extreme>(s, logits, finite).max(f32::MIN);
        for (weight, &logit) in weights.iter_mut().zip(logits) {
            *weight = if logit.is_finite() { f64::from(logit) - f64::from(most) } else { f64::NEG_INFINITY };
        }
        for group in weights.as_chunks_mut::<WEIGHED_AT_ONCE>().0 {
            *group = decay(*group);
        }
    })
}

/// Input: a generator's key and counter, as `uint64`s. Outputs: the next state, and random integers in `shape`.
pub(crate) struct RandomBits {
    pub shape: Shape,
    /// Threefry, or else Philox.
    pub threefry: bool,
}

impl Operator for RandomBits {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        use DType::*;
        cx.expect_arity(1..=1, 2)?;
        let [words] = cx.input_of(0, &[U64])?.shape.fixed()?;
        let is_threefry = self.threefry;
        ensure!(words == 2 || (words == 3 && !is_threefry), ShapeMismatch, "a state cannot have {words} words");
        cx.expect_output(0, U64)?;
        let dtype = cx.output(1)?.dtype;
        ensure!(matches!(dtype, I32 | U32 | I64 | U64), Unsupported, "cannot generate {dtype}");
        Ok(Inferred::each(&[[words].into(), self.shape.clone()]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let words = cx.input(0)?.shape.elements();
        let is_threefry = self.threefry;
        let isa = cx.isa();
        Ok(Prepared::new(move |io| {
            let state = io.output::<u64>(0);
            state.copy_from_slice(io.input(0));
            // Without a third word, the key is also the upper half of the counter.
            let key = state[0];
            let upper = u128::from(state[2 % words]) << 64;
            let counter = state[1];
            let blocks = if is_threefry {
                fill_by_counter(isa, counter, io.output(1), inlined!(move |counter| threefry(key, counter)))
            } else {
                let block = inlined!(move |counter| philox(key, upper | u128::from(counter)));
                fill_by_counter(isa, counter, io.output(1), block)
            };
            state[1] = counter.wrapping_add(blocks as u64);
            Ok(())
        }))
    }
}

/// Fills `to` with the blocks of the counters from `first` on, and returns how many it began. They are made a batch at
/// a time, in a loop that the compiler vectorises.
fn fill_by_counter<const N: usize>(isa: Isa, first: u64, to: &mut [u32], block: impl Fn(u64) -> [u32; N]) -> usize {
    const BATCH: usize = 32;
    let mut blocks = [[0; N]; BATCH];
    let mut counter = first;
    for part in to.chunks_mut(BATCH * N) {
        let start = counter;
        dispatch!(isa, |_s| make_blocks(start, &mut blocks, &block));
        part.copy_from_slice(&blocks.as_flattened()[..part.len()]);
        counter = counter.wrapping_add(BATCH as u64);
    }
    to.len().div_ceil(N)
}

#[inline(always)]
fn make_blocks<const N: usize>(first: u64, blocks: &mut [[u32; N]], block: &impl Fn(u64) -> [u32; N]) {
    for (index, to) in blocks.iter_mut().enumerate() {
        *to = block(first.wrapping_add(index as u64));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::testing::{output, run_with, setups, tensor};

    #[test]
    fn random_bits_are_the_blocks_of_each_counter_in_turn() {
        const KEY: u64 = 0x1234_5678_9abc_def0;
        const FIRST: u64 = u64::MAX - 70;
        for (is_threefry, len) in [true, false].into_iter().flat_map(|kind| [1, 7, 256, 601].map(|len| (kind, len))) {
            let block = |counter: u64| match is_threefry {
                true => threefry(KEY, counter).to_vec(),
                false => philox(KEY, u128::from(KEY) << 64 | u128::from(counter)).to_vec(),
            };
            let expected: Vec<u32> = (0..).flat_map(|index| block(FIRST.wrapping_add(index))).take(len).collect();
            let next = FIRST.wrapping_add(len.div_ceil(block(0).len()) as u64);
            let op = RandomBits { shape: [len].into(), threefry: is_threefry };
            for setup in setups() {
                let outputs = [output(DType::U64), output(DType::U32)];
                let results = run_with(&setup, &op, &[tensor(&[2], &[KEY, FIRST])], 1, &outputs).unwrap();
                assert_eq!((results[0].values(), results[1].values()), (&[KEY, next][..], &expected[..]));
            }
        }
    }
}
