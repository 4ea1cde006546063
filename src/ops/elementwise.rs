//! What all elementwise operators share: broadcasting, blocks that stay in cache, and threads.

use std::sync::{Mutex, PoisonError};

use crate::error::{Result, ensure};
use crate::graph::{Io, Operands, Prepare, Prepared};
use crate::kernels::Isa;
use crate::kernels::broadcast::{BLOCK, Spread, Staging};
use crate::tensor::Shape;

/// The most operands of one elementwise kernel.
pub(crate) const MAX_OPERANDS: usize = 8;

/// Threads share work in runs of this many elements, so that they share no cache line.
pub(super) const GRAIN: usize = 64;

/// From this size, a result is better written over an operand than to a buffer that is not in the cache. A kernel
/// reads and writes separate slices, so each block of that operand is then copied aside first.
const LEAST_OVERWRITTEN_BYTES: usize = 512 << 10;

/// The size of a block in its widest type, for a kernel with no working memory. A call for each thousand narrow
/// elements would take as long as their arithmetic.
const PLAIN_BLOCK_BYTES: usize = 8 << 10;

/// `kernel(operands, result, work)`, where the operands have as many elements as the result.
type BlockKernel = dyn Fn(&[&[u8]], &mut [u8], &mut [u8]) -> Result<()> + Send + Sync;

/// The shape that a node's first `count` inputs broadcast to.
pub(crate) fn broadcast_shape(cx: &Operands<'_>, count: usize) -> Result<Shape> {
    (1..count).try_fold(cx.input(0)?.shape.clone(), |shape, index| shape.broadcast(&cx.input(index)?.shape))
}

/// A pass over a node's first inputs, broadcast to the shape of its output.
pub(crate) struct Elementwise {
    isa: Isa,
    threads: usize,
    shape: Shape,
    operands: Vec<Spread>,
    /// The bytes in an element of the result.
    size: usize,
    cost: usize,
    work: usize,
    /// The most elements that the kernel gets at a time, if anything is copied for it.
    block: usize,
    /// Bit `n` is set if the result may lie on operand `n`.
    overwritable: u8,
}

/// The operands of one run.
#[derive(Clone, Copy)]
struct Inputs<'a> {
    bytes: &'a [&'a [u8]],
    /// The one that is in the result's buffer.
    overwritten: Option<usize>,
}

impl Elementwise {
    pub fn new(cx: &Prepare<'_>, operands: usize) -> Result<Self> {
        let shapes = (0..operands).map(|index| Ok(&cx.input(index)?.shape)).collect::<Result<Vec<_>>>()?;
        Self::with_shapes(cx, &shapes)
    }

    /// Sees the inputs as having these shapes, which hold as many elements as their own.
    pub fn with_shapes(cx: &Prepare<'_>, shapes: &[&Shape]) -> Result<Self> {
        ensure!(shapes.len() <= MAX_OPERANDS, Internal, "an elementwise kernel has {} operands", shapes.len());
        let shape = cx.output_shape(0).clone();
        let size = cx.output(0)?.dtype.size();
        let is_large = shape.elements().saturating_mul(size) >= LEAST_OVERWRITTEN_BYTES;
        let mut operands = Vec::new();
        let mut overwritable = 0;
        let mut widest = size;
        for (index, own) in shapes.iter().enumerate() {
            let input = cx.input(index)?;
            ensure!(input.dtype.size() > 0, Unsupported, "input {index} cannot be {input}");
            operands.push(Spread::new(own, &shape, input.dtype.size()));
            widest = widest.max(input.dtype.size());
            let lies_alike = input.dtype.size() == size && own.elements() == shape.elements();
            overwritable |= u8::from(is_large && lies_alike) << index;
        }
        ensure!(size > 0, Unsupported, "cannot produce {}", cx.output(0)?.dtype);
        let threads = cx.pool().threads();
        let block = (PLAIN_BLOCK_BYTES / widest).max(BLOCK);
        Ok(Self { isa: cx.isa(), threads, shape, operands, size, cost: 1, work: 0, block, overwritable })
    }

    /// States the work for one element, in additions.
    pub fn costing(self, cost: usize) -> Self {
        Self { cost, ..self }
    }

    /// Gives the kernel working memory, of this many bytes for each element of a block.
    pub fn with_work(self, bytes_per_element: usize) -> Self {
        let work = self.shape.elements().next_multiple_of(GRAIN).min(BLOCK) * bytes_per_element;
        Self { work, block: if work > 0 { BLOCK } else { self.block }, ..self }
    }

    pub fn run(self, kernel: impl Fn(&[&[u8]], &mut [u8], &mut [u8]) + Send + Sync + 'static) -> Prepared {
        self.try_run(move |operands, result, work| {
            kernel(operands, result, work);
            Ok(())
        })
    }

    pub fn try_run(
        self,
        kernel: impl Fn(&[&[u8]], &mut [u8], &mut [u8]) -> Result<()> + Send + Sync + 'static,
    ) -> Prepared {
        self.prepared(Box::new(kernel))
    }

    fn prepared(mut self, kernel: Box<BlockKernel>) -> Prepared {
        self.operands.iter_mut().for_each(|operand| operand.set_block(self.block.min(self.shape.elements())));
        let scratch = self.work + self.aside_bytes() + self.operands.iter().map(Spread::staging_bytes).sum::<usize>();
        let is_small = self.shape.elements().saturating_mul(self.cost) <= BLOCK;
        let threads = if is_small { 1 } else { self.threads };
        let is_one_block = (1..=BLOCK).contains(&self.shape.elements());
        if threads == 1 && is_one_block && self.operands.iter().all(Spread::is_whole) {
            // A streaming model has hundreds of such nodes, whose arithmetic takes less time than any bookkeeping.
            let count = self.operands.len();
            let prepared = Prepared::new(move |io| {
                let mut inputs: [&[u8]; MAX_OPERANDS] = Default::default();
                inputs[..count].iter_mut().enumerate().for_each(|(index, input)| *input = io.input(index));
                kernel(&inputs[..count], io.output(0), io.scratch())
            });
            return prepared.with_scratch(self.work);
        }
        let overwritable = self.overwritable;
        let prepared = Prepared::new(move |io| self.invoke(io, &*kernel, threads));
        Prepared { overwritable, ..prepared.with_scratch(scratch * threads) }
    }

    /// The room for one block of an operand that is overwritten.
    fn aside_bytes(&self) -> usize {
        if self.overwritable == 0 { 0 } else { self.block * self.size }
    }

    fn invoke(&self, io: &Io<'_>, kernel: &BlockKernel, threads: usize) -> Result<()> {
        let mut inputs: [&[u8]; MAX_OPERANDS] = Default::default();
        let inputs = &mut inputs[..self.operands.len()];
        inputs.iter_mut().enumerate().for_each(|(index, input)| *input = io.input(index));
        let may_be_overwritten = |&index: &usize| self.overwritable >> index & 1 != 0;
        let overwritten = (0..inputs.len()).filter(may_be_overwritten).find(|&index| io.is_overwritten(index));
        let inputs = Inputs { bytes: inputs, overwritten };
        if threads == 1 {
            return self.run_part(inputs, 0, io.output(0), io.scratch(), kernel);
        }
        let outcome = Mutex::new(Ok(()));
        let job = |grain: usize, result: &mut [u8], scratch: &mut [u8]| {
            if let Err(error) = self.run_part(inputs, grain * GRAIN, result, scratch, kernel) {
                *outcome.lock().unwrap_or_else(PoisonError::into_inner) = Err(error);
            }
        };
        io.pool().for_rows_with(io.output(0), GRAIN * self.size, GRAIN * self.cost, io.scratch(), &job);
        outcome.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    fn run_part(
        &self,
        inputs: Inputs<'_>,
        first: usize,
        mut result: &mut [u8],
        scratch: &mut [u8],
        kernel: &BlockKernel,
    ) -> Result<()> {
        let needs_blocks = scratch.len() > self.aside_bytes() || inputs.overwritten.is_some();
        let longest = if needs_blocks { self.block } else { usize::MAX };
        let (work, rest) = scratch.split_at_mut(self.work);
        let (aside, mut rest) = rest.split_at_mut(self.aside_bytes());
        let mut stagings: [Staging<'_>; MAX_OPERANDS] = Default::default();
        let stagings = &mut stagings[..self.operands.len()];
        for (staging, operand) in stagings.iter_mut().zip(&self.operands) {
            *staging = Staging::new(rest.split_off_mut(..operand.staging_bytes()).unwrap_or_default());
        }
        let mut start = first;
        while !result.is_empty() {
            let left = result.len() >> self.size.trailing_zeros();
            let len = self.operands.iter().fold(left.min(longest), |len, operand| len.min(operand.reach(start)));
            let block = result.split_off_mut(..len * self.size).unwrap_or_default();
            let mut views: [&[u8]; MAX_OPERANDS] = Default::default();
            for (index, staging) in stagings.iter_mut().enumerate() {
                if inputs.overwritten != Some(index) {
                    views[index] = self.operands[index].view(self.isa, inputs.bytes[index], start, len, staging);
                }
            }
            if let Some(index) = inputs.overwritten {
                aside[..block.len()].copy_from_slice(block);
                views[index] = &aside[..block.len()];
            }
            kernel(&views[..inputs.bytes.len()], block, work)?;
            start += len;
        }
        Ok(())
    }
}

/// Cuts working memory into `N` equal buffers.
pub(crate) fn buffers<T: bytemuck::Pod, const N: usize>(work: &mut [u8]) -> [&mut [T]; N] {
    let mut rest = crate::tensor::cast_mut::<T>(work);
    let len = rest.len() / N;
    std::array::from_fn(|_| rest.split_off_mut(..len).unwrap_or_default())
}
