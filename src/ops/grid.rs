//! Rounding to evenly spaced levels that a range of real numbers decides, as TensorFlow quantises.

use std::sync::Arc;

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::simd::dispatch;
use crate::tensor::{DType, Shape, with_room};

/// A value's level is `(value - origin) * scale - shift`, rounded and kept within `levels`. It becomes
/// `level * step + offset`.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    pub origin: f32,
    pub scale: f32,
    pub shift: f32,
    pub levels: [f32; 2],
    pub step: f32,
    pub offset: f32,
    /// The range that it really covers, which may differ from the one that it was made for.
    pub range: [f32; 2],
}

impl Grid {
    /// Each value is its own level, and each level its own result.
    pub const PLAIN: Self = Self {
        origin: 0.0,
        scale: 1.0,
        shift: 0.0,
        levels: [f32::NEG_INFINITY, f32::INFINITY],
        step: 1.0,
        offset: 0.0,
        range: [0.0; 2],
    };

    /// About the range, shifted so that zero lies on the grid.
    fn nudged([min, max]: [f32; 2], [first, last]: [f32; 2]) -> Result<Self> {
        if min == 0.0 && max == 0.0 {
            return Ok(Self { step: 0.0, levels: [0.0; 2], ..Self::PLAIN });
        }
        ensure!(min < max, InvalidValue, "the range {min} to {max} is empty");
        let step = (max - min) / (last - first);
        let zero = libm::roundf((first - min / step).clamp(first, last));
        let levels = [first - zero, last - zero];
        let range = levels.map(|level| level * step);
        let scale = (last - first) / (max - min);
        Ok(Self { origin: range[0], scale, shift: zero - first, levels, step, offset: 0.0, range })
    }

    #[inline(always)]
    fn apply(self, from: &[f32], to: &mut [f32], round: impl Fn(f32) -> f32) {
        let [lowest, highest] = self.levels;
        for (to, &value) in to.iter_mut().zip(from) {
            let level = round((value - self.origin) * self.scale - self.shift);
            // Comparisons let a NaN through, where `max` and `min` would hide it.
            let level = if level < lowest { lowest } else { level };
            let level = if level > highest { highest } else { level };
            *to = level * self.step + self.offset;
        }
    }
}

/// Where a value halfway between two levels goes.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "graphdef"), expect(dead_code, reason = "Keras needs only one"))]
pub(crate) enum Ties {
    Up,
    AwayFromZero,
    ToEven,
}

type GridOfRange = dyn Fn([f32; 2]) -> Result<Grid> + Send + Sync;

/// Inputs: floats, then the two ends of a range, for all or for each channel. With no such inputs, the range is that
/// of the values. Outputs: floats, and optionally the two ends of [`Grid::range`].
#[derive(Clone)]
pub(crate) struct Snap {
    /// The axis of the channels, if each has its own range.
    pub axis: Option<i64>,
    pub ties: Ties,
    pub grid: Arc<GridOfRange>,
}

// The positions of the inputs, and of the outputs.
const VALUES: usize = 0;
const ENDS: [usize; 2] = [1, 2];

impl Snap {
    /// Gives the real numbers that integers of so many bits would stand for.
    pub fn fake_quantize(bits: i64, narrow_range: bool, axis: Option<i64>) -> Result<Self> {
        ensure!((2..=16).contains(&bits), InvalidModel, "wants 2 to 16 bits, got {bits}");
        let levels = [f32::from(u8::from(narrow_range)), ((1 << bits) - 1) as f32];
        Ok(Self { axis, ties: Ties::Up, grid: Arc::new(move |range| Grid::nudged(range, levels)) })
    }

    /// The number of channels, and of the values in one run of one channel.
    fn channels_and_run(&self, shape: &Shape) -> Result<(usize, usize)> {
        let Some(axis) = self.axis else { return Ok((1, shape.elements())) };
        let (_, channels, run) = shape.split_at_axis(shape.axis(axis)?);
        Ok(if channels == 1 { (1, shape.elements()) } else { (channels, run) })
    }
}

impl Operator for Snap {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let values = &cx.input_of(VALUES, &[DType::F32])?.shape;
        let (channels, _) = self.channels_and_run(values)?;
        for index in ENDS.into_iter().filter(|_| cx.input_count() > 1) {
            let end = cx.input_of(index, &[DType::F32])?;
            ensure!(end.shape.elements() == channels, ShapeMismatch, "wants {channels} ends of ranges, got {end}");
        }
        cx.expect_outputs(DType::F32)?;
        if cx.output_count() == 1 {
            return Ok(Inferred::one(values));
        }
        let ends = if self.axis.is_some() { [channels].into() } else { Shape::scalar() };
        Ok(Inferred::each(&[values.clone(), ends.clone(), ends]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let (channels, run) = self.channels_and_run(&cx.input(VALUES)?.shape)?;
        let run = run.max(1);
        // A thread's share starts with the first channel.
        let row = if channels == 1 { 1 } else { channels * run };
        let is_range_given = cx.input_count() > 1;
        let reports_range = cx.output_count() > 1;
        let isa = cx.isa();
        let Self { ties, grid: grid_of, .. } = self.clone();
        let mut grids: Vec<Grid> = with_room(channels)?;
        Ok(Prepared::new(move |io| {
            let values = io.input::<f32>(VALUES);
            grids.clear();
            for channel in 0..channels {
                let range = if is_range_given {
                    ENDS.map(|end| io.input::<f32>(end)[channel])
                } else {
                    let own = values.chunks(run).skip(channel).step_by(channels).flatten();
                    own.fold([f32::MAX, f32::MIN], |[min, max], &value| [min.min(value), max.max(value)])
                };
                grids.push(grid_of(range)?);
            }
            for (side, output) in ENDS.into_iter().enumerate().filter(|_| reports_range) {
                io.output::<f32>(output).iter_mut().zip(&grids).for_each(|(end, grid)| *end = grid.range[side]);
            }
            io.pool().for_rows(io.output::<f32>(VALUES), row, row, &|first, share| {
                let run = if channels == 1 { share.len() } else { run };
                let runs = values[first * row..].chunks(run).zip(share.chunks_mut(run));
                for ((from, to), grid) in runs.zip(grids.iter().cycle()) {
                    dispatch!(isa, |_s| match ties {
                        Ties::Up => grid.apply(from, to, |level| (level + 0.5).floor()),
                        Ties::AwayFromZero => grid.apply(from, to, f32::round),
                        Ties::ToEven => grid.apply(from, to, f32::round_ties_even),
                    });
                }
            });
            Ok(())
        }))
    }
}
