//! Between floats and integers that stand for a range of them.

use std::sync::Arc;

use super::Row;
use crate::error::{Result, bail, ensure, err};
use crate::graph::ValueId;
use crate::import::builder::Unranked;
use crate::import::graphdef::node::{Imported, NodeReader};
use crate::import::graphdef::types;
use crate::ops::grid::{Grid, Snap, Ties};
use crate::ops::unary::UnaryFunction;
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("Dequantize", |node| {
        let reals = dequantize(node, Quantized::at(node, [0, 1, 2])?, Scheme::of(node)?)?;
        Ok(vec![node.cast(reals, node.def.dtype_or("dtype", DType::F32))])
    }),
    ("FakeQuantWithMinMaxArgs", |node| {
        fake_quantize_between(node, node.def.float_or("min", -6.0), node.def.float_or("max", 6.0))
    }),
    ("FakeQuantWithMinMaxVars", |node| match [constant(node, 1), constant(node, 2)] {
        [Some(min), Some(max)] if min < max => fake_quantize_between(node, min, max),
        _ => fake_quantize(node, None),
    }),
    ("FakeQuantWithMinMaxVarsPerChannel", |node| fake_quantize(node, Some(-1))),
    ("QuantizeAndDequantizeV2", |node| round_trip(node, node.def.int_or("num_bits", 8), false)),
    ("QuantizeAndDequantizeV3", |node| {
        let bits = node.graph[node.input(3)?].tensor().as_ref().and_then(types::scalar);
        round_trip(node, bits.ok_or_else(|| err!(Unsupported, "its number of bits must be a constant"))?, true)
    }),
    ("QuantizeAndDequantizeV4", |node| round_trip(node, node.def.int_or("num_bits", 8), false)),
    ("QuantizeV2", quantize),
];

/// Integers, and the ends of the range that they stand for.
#[derive(Clone, Copy)]
pub(super) struct Quantized {
    pub integers: ValueId,
    pub min: ValueId,
    pub max: ValueId,
}

impl Quantized {
    /// From the inputs at these positions.
    pub fn at(node: &NodeReader<'_>, [integers, min, max]: [usize; 3]) -> Result<Self> {
        Ok(Self { integers: node.input(integers)?, min: node.input(min)?, max: node.input(max)? })
    }

    pub fn outputs(self) -> Imported {
        Ok(vec![self.integers, self.min, self.max])
    }
}

/// How integers spread over a range.
#[derive(Clone, Copy)]
pub(super) struct Scheme {
    mode: Mode,
    axis: Option<i64>,
}

#[derive(Clone, Copy)]
enum Mode {
    /// From one end to the other.
    MinCombined,
    /// The same, shifted so that one of them is zero.
    MinFirst,
    /// Zero stands for zero. A narrow range leaves out the lowest integer.
    Scaled { narrow_range: bool },
}

impl Scheme {
    /// What the operators on quantised tensors take and give.
    pub const MIN_FIRST: Self = Self { mode: Mode::MinFirst, axis: None };

    fn of(node: &NodeReader<'_>) -> Result<Self> {
        let mode = match node.def.text("mode") {
            b"" | b"MIN_COMBINED" => Mode::MinCombined,
            b"MIN_FIRST" => Mode::MinFirst,
            b"SCALED" => Mode::Scaled { narrow_range: node.def.flag("narrow_range") },
            other => bail!(Unsupported, "the mode '{}' is unknown", other.escape_ascii()),
        };
        Ok(Self { mode, axis: channel_axis(node) })
    }
}

fn channel_axis(node: &NodeReader<'_>) -> Option<i64> {
    const WHOLE_TENSOR: i64 = -1;
    Some(node.def.int_or("axis", WHOLE_TENSOR)).filter(|&axis| axis != WHOLE_TENSOR)
}

/// The lowest and the highest integer of a type.
pub(super) fn limits(dtype: DType) -> Result<[f32; 2]> {
    match dtype {
        DType::I8 | DType::I16 | DType::I32 => Ok(limits_of_bits(dtype.bits() as i64, true)),
        DType::U8 | DType::U16 => Ok(limits_of_bits(dtype.bits() as i64, false)),
        _ => bail!(Unsupported, "{dtype} is not a quantised type"),
    }
}

fn limits_of_bits(bits: i64, is_signed: bool) -> [f32; 2] {
    let lowest = if is_signed { -1_i64 << (bits - 1) } else { 0 };
    [lowest as f32, (lowest + (1 << bits) - 1) as f32]
}

impl Mode {
    /// From integers to the reals that they stand for.
    fn reading(self, [min, max]: [f32; 2], [lowest, highest]: [f32; 2]) -> Grid {
        let step = (max - min) / (highest - lowest);
        let (step, offset) = match self {
            Self::MinFirst if step != 0.0 => (step, libm::roundf(min / step) * step - lowest * step),
            Self::MinCombined | Self::MinFirst => (step, min - lowest * step),
            Self::Scaled { .. } if lowest == 0.0 => (max / highest, 0.0),
            Self::Scaled { narrow_range } => ((min / (lowest + f32::from(narrow_range))).max(max / highest), 0.0),
        };
        Grid { step, offset, ..Grid::PLAIN }
    }

    /// From reals to integers.
    fn writing(self, range @ [min, max]: [f32; 2], levels @ [lowest, highest]: [f32; 2]) -> Grid {
        let scale = if max == min { 0.0 } else { (highest - lowest) / (max - min) };
        match self {
            Self::MinCombined => Grid { origin: min, scale, shift: -lowest, levels, range, ..Grid::PLAIN },
            Self::MinFirst => {
                let first = libm::roundf(min * scale);
                let levels = [first, first + (highest - lowest)];
                Grid { scale, levels, offset: lowest - first, range, ..Grid::PLAIN }
            }
            Self::Scaled { narrow_range } => {
                let levels = [lowest + f32::from(narrow_range), highest];
                let (scale, _) = around_zero(range, levels);
                Grid { scale, levels, range: levels.map(|level| level / scale), ..Grid::PLAIN }
            }
        }
    }
}

/// The greatest scale that keeps both ends of a range within the levels, and its inverse.
fn around_zero(range: [f32; 2], levels: [f32; 2]) -> (f32, f32) {
    let scale = |side: usize| if levels[side] * range[side] > 0.0 { levels[side] / range[side] } else { f32::MAX };
    let side = usize::from(scale(0) >= scale(1));
    (scale(side), range[side] / levels[side])
}

pub(super) fn dequantize(node: &mut NodeReader<'_>, input: Quantized, scheme: Scheme) -> Result<ValueId> {
    let levels = limits(node.dtype(input.integers))?;
    let grid = Arc::new(move |range| Ok(scheme.mode.reading(range, levels)));
    let inputs = [node.cast(input.integers, DType::F32), input.min, input.max];
    Ok(node.apply(Snap { axis: scheme.axis, ties: Ties::ToEven, grid }, &inputs))
}

/// In [`Scheme::MIN_FIRST`], over just this range.
pub(super) fn quantize_to(
    node: &mut NodeReader<'_>,
    reals: ValueId,
    ends: [ValueId; 2],
    dtype: DType,
) -> Result<Quantized> {
    let [min, max] = ends;
    let levels = limits(dtype)?;
    let grid = Arc::new(move |range| Ok(Mode::MinFirst.writing(range, levels)));
    let rounded = node.apply(Snap { axis: None, ties: Ties::AwayFromZero, grid }, &[reals, min, max]);
    Ok(Quantized { integers: node.cast(rounded, dtype), min, max })
}

fn quantize(node: &mut NodeReader<'_>) -> Imported {
    let Scheme { mode, axis } = Scheme::of(node)?;
    let dtype = node.def.dtype("T")?;
    let levels = limits(dtype)?;
    let least_width = node.def.float_or("ensure_minimum_range", 0.01);
    let grid = Arc::new(move |[min, max]: [f32; 2]| {
        ensure!(min <= max, InvalidValue, "the range {min} to {max} is empty");
        // The range grows to hold zero, and to be no narrower than a share of its larger end.
        let width = min.abs().max(max.abs()).max(1.0) * least_width;
        let min = min.min(0.0);
        Ok(mode.writing([min, max.max(min + width).max(0.0)], levels))
    });
    let ties = if node.def.text("round_mode") == b"HALF_TO_EVEN" { Ties::ToEven } else { Ties::AwayFromZero };
    let [rounded, min, max] = node.emit_each(Snap { axis, ties, grid }, &node.first::<3>()?, [DType::F32; 3]);
    Quantized { integers: node.cast(rounded, dtype), min, max }.outputs()
}

fn fake_quantize(node: &mut NodeReader<'_>, axis: Option<i64>) -> Imported {
    let op = Snap::fake_quantize(node.def.int_or("num_bits", 8), node.def.flag("narrow_range"), axis)?;
    Ok(vec![node.apply(op, &node.first::<3>()?)])
}

/// With a fixed range it is an elementwise function, which merges with its neighbours.
fn fake_quantize_between(node: &mut NodeReader<'_>, min: f32, max: f32) -> Imported {
    let bits = node.def.int_or("num_bits", 8) as _;
    let narrow_range = node.def.flag("narrow_range");
    Ok(vec![node.unary(UnaryFunction::FakeQuant { min, max, bits, narrow_range }, node.input(0)?)])
}

/// The input at this position, if it is one constant float.
fn constant(node: &NodeReader<'_>, position: usize) -> Option<f32> {
    let tensor = node.graph[*node.inputs.get(position)?].tensor().filter(|tensor| tensor.ty.dtype == DType::F32)?;
    if let &[value] = tensor.values() { Some(value) } else { None }
}

/// The versions differ in whether the range is given by default.
fn round_trip(node: &mut NodeReader<'_>, bits: i64, range_given: bool) -> Imported {
    ensure!((1..62).contains(&bits), InvalidModel, "wants 1 to 61 bits, got {bits}");
    let is_signed = node.def.flag_or("signed_input", true);
    let [lowest, highest] = limits_of_bits(bits, is_signed);
    let levels = [lowest + f32::from(is_signed && node.def.flag("narrow_range")), highest];
    let range_given = node.def.flag_or("range_given", range_given);
    let grid = Arc::new(move |range| {
        let (scale, step) = around_zero(range, levels);
        Ok(Grid { scale, step, levels: if range_given { levels } else { Grid::PLAIN.levels }, ..Grid::PLAIN })
    });
    let ties = if node.def.text("round_mode") == b"HALF_UP" { Ties::Up } else { Ties::ToEven };
    let inputs = node.first::<3>()?;
    let inputs = if range_given { &inputs[..] } else { &inputs[..1] };
    Ok(vec![node.apply(Snap { axis: channel_axis(node), ties, grid }, inputs)])
}
