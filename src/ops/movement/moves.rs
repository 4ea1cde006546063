//! An operator as a list of strided copies, which becomes a view where nothing has to move.

use super::carrier::Carrier;
use crate::error::{Result, bail, ensure};
use crate::graph::{Inferred, Operands, Prepare, Prepared};
use crate::kernels::copy::{Axes, Axis, StridedCopy};
use crate::tensor::{DType, Shape};
use crate::threads::Pool;

/// Where a copy reads.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CopySource {
    Input(usize),
    /// One element, in the low bytes.
    Value(i64),
}

impl CopySource {
    /// The element that stands for zero in output 0: its zero point, if it is quantised.
    pub fn zero(cx: &Prepare<'_>) -> Result<Self> {
        let output = cx.output(0)?;
        let is_integer = crate::ops::quantized::stored_range(output.dtype).is_some() && output.dtype != DType::I32;
        let quantization = output.quantization.as_ref().filter(|_| is_integer);
        Ok(Self::Value(quantization.map_or(0, |quantization| quantization.zero_points[0].into())))
    }
}

/// The elements that one copy moves. Offsets and steps count elements.
#[derive(Clone, Default)]
pub(super) struct Region {
    pub from: usize,
    pub to: usize,
    pub axes: Axes,
}

impl Region {
    pub fn new(from: usize, to: usize, axes: &[Axis]) -> Self {
        Self { from, to, axes: axes.into() }
    }

    /// All of a tensor, in order.
    pub fn whole(shape: &Shape) -> Self {
        Self::new(0, 0, &[Axis::new(shape.elements(), 1, 1)])
    }

    /// One element, into all of a tensor.
    pub fn filling(shape: &Shape) -> Self {
        Self::new(0, 0, &[Axis::new(shape.elements(), 0, 1)])
    }

    /// A box of `sizes` at the start of tensors with these strides.
    pub fn between(sizes: &[usize], from: &[usize], to: &[usize]) -> Self {
        let axes = (0..sizes.len()).map(|axis| Axis::new(sizes[axis], from[axis], to[axis])).collect();
        Self { from: 0, to: 0, axes }
    }

    /// Fills a dense output, stepping through the source by `(len, step)` for each of its loops, outermost first.
    pub fn read(from: usize, loops: &[(usize, isize)]) -> Self {
        let strides = loops.iter().map(|&(len, _)| len).collect::<Shape>().strides();
        let axes = loops.iter().zip(strides).map(|(&(len, from), to)| Axis { len, from, to }).collect();
        Self { from, to: 0, axes }
    }

    /// The same elements, moved the other way. No step may be negative.
    pub fn reversed(&self) -> Self {
        let axes = self.axes.iter().map(|axis| Axis::new(axis.len, axis.to, axis.from as usize)).collect();
        Self { from: self.to, to: self.from, axes }
    }

    /// Every way to take one region from each list and nest them.
    pub fn product(lists: &[Vec<Self>]) -> Result<Vec<Self>> {
        // Each padded or cropped dimension has up to three parts.
        const MOST_DIMENSIONS: u32 = 8;
        const MOST: usize = 3usize.pow(MOST_DIMENSIONS);
        let mut regions = vec![Self::default()];
        for list in lists {
            let mut nested = Vec::new();
            for inner in list.iter().filter(|inner| inner.axes.iter().all(|axis| axis.len > 0)) {
                for outer in &regions {
                    let mut region = Self::new(outer.from + inner.from, outer.to + inner.to, &outer.axes);
                    region.axes.extend_from_slice(&inner.axes);
                    nested.push(region);
                }
            }
            ensure!(nested.len() <= MOST, LimitExceeded, "pads or crops more than {MOST_DIMENSIONS} dimensions");
            regions = nested;
        }
        Ok(regions)
    }

    pub fn copy(&self, cx: &Prepare<'_>, carrier: Carrier) -> StridedCopy {
        StridedCopy::new(cx.isa(), carrier.size, self.from, self.to, &self.axes)
    }
}

/// The rule of an operator whose one output has `shape`, and elements from input 0.
pub(super) fn infer_moved(cx: &Operands<'_>, shape: Shape) -> Result<Inferred> {
    Carrier::of(cx, 0)?;
    Ok(Inferred::one(shape))
}

/// The copies that make an operator's outputs. They run in order.
pub(super) struct Moves<'cx, 'a> {
    cx: &'cx Prepare<'a>,
    carrier: Carrier,
    /// For each output.
    copies: Vec<Vec<(CopySource, StridedCopy)>>,
}

impl<'cx, 'a> Moves<'cx, 'a> {
    /// The elements have the type of input `data`.
    pub fn new(cx: &'cx Prepare<'a>, data: usize) -> Result<Self> {
        let carrier = Carrier::of(cx, data)?;
        let mut copies = Vec::new();
        for shape in cx.output_shapes() {
            carrier.check(shape)?;
            copies.push(Vec::new());
        }
        Ok(Self { cx, carrier, copies })
    }

    /// One output that is one region of input 0. `region` is called only if the output has elements.
    pub fn single(cx: &'cx Prepare<'a>, region: &dyn Fn() -> Region) -> Result<Prepared> {
        let mut moves = Self::new(cx, 0)?;
        if cx.output_shape(0).elements() > 0 {
            moves.add(CopySource::Input(0), &region());
        }
        moves.finish()
    }

    /// Adds a copy to the first output.
    pub fn add(&mut self, source: CopySource, region: &Region) {
        self.add_to(0, source, region);
    }

    pub fn add_to(&mut self, output: usize, source: CopySource, region: &Region) {
        if region.axes.iter().all(|axis| axis.len > 0) {
            self.copies[output].push((source, region.copy(self.cx, self.carrier)));
        }
    }

    /// Sets all of the first output to one element.
    pub fn fill(&mut self, source: CopySource) {
        self.add(source, &Region::filling(self.cx.output_shape(0)));
    }

    /// As [`Self::finish`], for one output that inputs fill side by side. Where their runs alternate, they
    /// take turns on a band at a time, so that no cache line is fetched again for each of them.
    pub fn finish_in_bands(mut self) -> Result<Prepared> {
        const BAND_BYTES: usize = 64 << 10;
        const LEAST_BANDS: usize = 4;
        const MOST_COPIES: usize = 16;
        let bands = self.cx.output_shape(0).elements() * self.carrier.size / BAND_BYTES;
        let alternate = self.copies[0].iter().any(|(_, copy)| copy.is_scattered());
        let is_worth_it = alternate && bands >= LEAST_BANDS && (2..=MOST_COPIES).contains(&self.copies[0].len());
        if !is_worth_it || !self.carrier.is_direct() || self.cx.pool().threads() > 1 {
            return self.finish();
        }
        let copies = std::mem::take(&mut self.copies[0]);
        Ok(Prepared::new(move |io| {
            let output = io.output(0);
            for band in 0..bands {
                for (source, copy) in &copies {
                    let CopySource::Input(index) = *source else { bail!(Internal, "a band has no input") };
                    copy.run_band(band, bands, io.input(index), output);
                }
            }
            Ok(())
        }))
    }

    pub fn finish(self) -> Result<Prepared> {
        let Self { cx, carrier, copies } = self;
        let view = |(shape, copies): (&Shape, &Vec<(CopySource, StridedCopy)>)| match &copies[..] {
            [(CopySource::Input(0), copy)] if carrier.is_direct() => copy.as_view(shape.elements() * carrier.size),
            _ => None,
        };
        if let Some(offsets) = cx.output_shapes().iter().zip(&copies).map(view).collect() {
            return Ok(Prepared::views(offsets));
        }
        if carrier.is_direct() {
            // With no writer in between, since a streaming model has hundreds of tiny slices and joins.
            return Ok(Prepared::new(move |io| {
                for (index, copies) in copies.iter().enumerate() {
                    run_copies(io.pool(), copies, |input| io.input(input), io.output(index));
                }
                Ok(())
            }));
        }
        carrier.prepare(
            cx,
            Box::new(move |inputs, index, output| {
                run_copies(inputs.io.pool(), &copies[index], |input| inputs.get(input), output);
                Ok(())
            }),
        )
    }
}

fn run_copies<'a>(
    pool: &Pool,
    copies: &[(CopySource, StridedCopy)],
    input: impl Fn(usize) -> &'a [u8],
    output: &mut [u8],
) {
    for (source, copy) in copies {
        match *source {
            CopySource::Input(index) => copy.run(pool, input(index), output),
            CopySource::Value(value) => copy.run(pool, &i128::from(value).to_le_bytes(), output),
        }
    }
}
