//! Trades blocks of the spatial dimensions for depth or for batch.

use std::ops::Range;

use super::indices;
use super::moves::{CopySource, Moves, Region, infer_moved};
use super::pad::{Margins, margins};
use super::reorder::permuted;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::copy::Axis;
use crate::tensor::{MAX_RANK, Shape};

/// The order of `[rows, a, b, run]` that trades a block's rows for the image's columns.
const SWAP_MIDDLE: [usize; 4] = [0, 2, 1, 3];

/// Spreads each pixel's channels over a square of pixels.
pub(crate) struct DepthToSpace {
    pub block: usize,
}

impl Operator for DepthToSpace {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        let input = &cx.input(0)?.shape;
        let block = self.block;
        let [batch, height, width, depth] = input.fixed()?;
        let area = block.saturating_mul(block);
        let divides = block > 0 && depth.is_multiple_of(area);
        ensure!(divides, ShapeMismatch, "the depth of shape {input} does not divide into blocks of {block} by {block}");
        let shape = [batch, height.saturating_mul(block), width.saturating_mul(block), depth / area].into();
        infer_moved(cx, shape)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let [batch, height, width, depth] = cx.input(0)?.shape.fixed()?;
        let block = self.block;
        Moves::single(cx, &|| permuted(&[batch * height, width, block, depth / block].into(), &SWAP_MIDDLE))
    }
}

/// The inverse of [`DepthToSpace`].
pub(crate) struct SpaceToDepth {
    pub block: usize,
}

impl Operator for SpaceToDepth {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        let input = &cx.input(0)?.shape;
        let block = self.block;
        let [batch, height, width, depth] = input.fixed()?;
        let divides = block > 0 && height.is_multiple_of(block) && width.is_multiple_of(block);
        ensure!(divides, ShapeMismatch, "shape {input} does not divide into blocks of {block} by {block}");
        let rows = height / block;
        let columns = width / block;
        let shape = [batch, rows, columns, depth.saturating_mul(block).saturating_mul(block)].into();
        infer_moved(cx, shape)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let [batch, rows, columns, _] = cx.output_shape(0).fixed()?;
        let depth = cx.input(0)?.shape[3];
        let block = self.block;
        Moves::single(cx, &|| permuted(&[batch * rows, block, columns, block * depth].into(), &SWAP_MIDDLE))
    }
}

/// Pads with zeros, then makes an entry of the batch from each position within a block.
/// Inputs: the data, the block's sizes along the dimensions after the first, and their `[n, 2]` paddings.
pub(crate) struct SpaceToBatch;

impl Operator for SpaceToBatch {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let blocks = Blocks::read(cx)?;
        let space = &cx.input(0)?.shape;
        let mut batched = space.clone();
        batched[0] = space[0].saturating_mul(blocks.sizes.elements());
        for (index, (&block, [before, after])) in blocks.sizes.iter().zip(&blocks.margins).enumerate() {
            let padded = space[index + 1].saturating_add(before + after);
            ensure!(padded.is_multiple_of(block), ShapeMismatch, "{padded} does not divide into blocks of {block}");
            batched[index + 1] = padded / block;
        }
        infer_moved(cx, batched)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let space = &cx.input(0)?.shape;
        let batched = cx.output_shape(0);
        let mut moves = Moves::new(cx, 0)?;
        let blocks = Blocks::read(cx)?;
        if batched.elements() > space.elements() {
            let zero = CopySource::zero(cx)?;
            blocks.padding(space, batched)?.iter().for_each(|region| moves.add(zero, region));
        }
        blocks.regions(space, batched)?.iter().for_each(|region| moves.add(CopySource::Input(0), region));
        moves.finish()
    }
}

/// The inverse of [`SpaceToBatch`], with crops in place of paddings.
pub(crate) struct BatchToSpace;

impl Operator for BatchToSpace {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let blocks = Blocks::read(cx)?;
        let batched = &cx.input(0)?.shape;
        let mut space = batched.clone();
        let area = blocks.sizes.elements();
        let divides = batched[0].is_multiple_of(area);
        ensure!(divides, ShapeMismatch, "the batch of shape {batched} does not divide into blocks of {area}");
        space[0] /= area;
        for (index, (&block, &[before, after])) in blocks.sizes.iter().zip(&blocks.margins).enumerate() {
            let whole = batched[index + 1].saturating_mul(block);
            ensure!(before + after <= whole, InvalidValue, "cannot crop {before} and {after} elements from {whole}");
            space[index + 1] = whole - before - after;
        }
        infer_moved(cx, space)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let regions = Blocks::read(cx)?.regions(cx.output_shape(0), &cx.input(0)?.shape)?;
        let mut moves = Moves::new(cx, 0)?;
        regions.iter().for_each(|region| moves.add(CopySource::Input(0), &region.reversed()));
        moves.finish()
    }
}

/// The second and third inputs of [`SpaceToBatch`] and [`BatchToSpace`].
struct Blocks {
    sizes: Shape,
    margins: Margins,
}

impl Blocks {
    // The positions of the inputs.
    const SIZES: usize = 1;
    const MARGINS: usize = 2;

    fn read(cx: &Operands<'_>) -> Result<Self> {
        cx.expect_arity(3..=3, 1)?;
        let input = &cx.input(0)?.shape;
        let sizes = Shape::from(&indices::sizes(&cx.ints(Self::SIZES)?)?[..]);
        let fits = sizes.rank() < input.rank() && sizes.checked_elements()? > 0;
        ensure!(fits, ShapeMismatch, "shape {input} has no blocks of {sizes}");
        Ok(Self { margins: margins(cx, Self::MARGINS, sizes.rank())?, sizes })
    }

    /// Where each element of the spatial tensor is in the batched one.
    fn regions(&self, space: &Shape, batched: &Shape) -> Result<Vec<Region>> {
        if space.elements() == 0 {
            return Ok(Vec::new());
        }
        let inside: Vec<Range<usize>> = (0..self.sizes.rank()).map(|index| self.inside(space, index)).collect();
        self.regions_within(&inside, &space.strides(), space[0], batched)
    }

    /// Fills that cover the padding of the batched tensor. They may overlap.
    fn padding(&self, space: &Shape, batched: &Shape) -> Result<Vec<Region>> {
        if space.elements() == 0 {
            return Ok(vec![Region::filling(batched)]);
        }
        let whole: Vec<Range<usize>> =
            self.sizes.iter().zip(&batched[1..]).map(|(block, blocks)| 0..block * blocks).collect();
        let mut regions = Vec::new();
        for index in 0..whole.len() {
            let inside = self.inside(space, index);
            for margin in [0..inside.start, inside.end..whole[index].end] {
                let mut ranges = whole.clone();
                ranges[index] = margin;
                regions.extend(self.regions_within(&ranges, &[0; MAX_RANK], space[0], batched)?);
            }
        }
        Ok(regions)
    }

    /// Where the spatial tensor lies along one of the padded dimensions.
    fn inside(&self, space: &Shape, index: usize) -> Range<usize> {
        let [before, _] = self.margins[index];
        before..before + space[index + 1]
    }

    /// Copies to these `ranges` of the padded dimensions, from a tensor with strides `from` and a batch of `entries`.
    fn regions_within(
        &self,
        ranges: &[Range<usize>],
        from: &[usize],
        entries: usize,
        batched: &Shape,
    ) -> Result<Vec<Region>> {
        let to = batched.strides();
        let last = self.sizes.rank();
        let rest = [Axis::new(entries, from[0], to[0]), Axis::new(to[last], from[batched.rank() - 1], 1)];
        let mut lists = vec![vec![Region::new(0, 0, &rest)]];
        for (index, block_stride) in self.sizes.strides().into_iter().enumerate() {
            let block = self.sizes[index];
            let from = from[index + 1];
            // The steps in the batched tensor from one block to the next, and from one position in a block to the next.
            let across = to[index + 1];
            let within = block_stride * entries * to[0];
            let Range { start, end } = ranges[index];
            // The end of a first block, whole blocks, and the start of a last one.
            let head = start.next_multiple_of(block).min(end);
            let tail = (end / block * block).max(head);
            let part = |first: usize, blocks: usize, len: usize| {
                let axes = [Axis::new(blocks, block.saturating_mul(from), across), Axis::new(len, from, within)];
                Region::new((first - start) * from, first / block * across + first % block * within, &axes)
            };
            let whole = (tail - head) / block;
            lists.push(vec![part(start, 1, head - start), part(head, whole, block), part(tail, 1, end - tail)]);
        }
        Region::product(&lists)
    }
}
