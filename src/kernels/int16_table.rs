//! Functions of int16 tensors, as straight pieces between tabulated points.
//!
//! The points lie where LiteRT puts them. Its error reaches hundreds of steps on steep curves, so models that were
//! validated with it would not give the same answers with exact functions.

use std::convert::identity;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::Isa;
use super::fixed_point::Multiplier;
use super::simd::dispatch;
use super::unary::UnaryFunction;

const PIECES: usize = 512;

/// How the stored values of a table's input or output stand for real ones.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    pub scale: f64,
    pub zero_point: f64,
}

impl Grid {
    fn real(self, stored: i16) -> f64 {
        (f64::from(stored) - self.zero_point) * self.scale
    }
}

/// Rounds to single precision, in which LiteRT works out the points of every table but those of softmax.
fn single(value: f64) -> f64 {
    f64::from(value as f32)
}

/// The points at the start and at the end of a piece, in the low and the high half, so that one load fetches both.
type Piece = u32;

fn piece(start: u16, end: u16) -> Piece {
    u32::from(start) | u32::from(end) << 16
}

/// Takes each element through three steps: to a position, to the piece there, and to a result. Each step is a loop of its
/// own, so that the first and the last are vectorised.
#[inline(always)]
fn interpolate(
    from: &[i16],
    to: &mut [i16],
    locate: impl Fn(i16) -> i32,
    fetch: impl Fn(i32) -> Piece,
    finish: impl Fn(Piece, i32) -> i16,
) {
    const CHUNK: usize = 256;
    let mut positions = [0; CHUNK];
    let mut pieces = [0; CHUNK];
    for (from, to) in from.chunks(CHUNK).zip(to.chunks_mut(CHUNK)) {
        for (position, &stored) in positions.iter_mut().zip(from) {
            *position = locate(stored);
        }
        for (piece, &position) in pieces.iter_mut().zip(&positions[..from.len()]) {
            *piece = fetch(position);
        }
        for ((to, &piece), &position) in to.iter_mut().zip(&pieces).zip(&positions) {
            *to = finish(piece, position);
        }
    }
}

/// Any function, over the whole range of the input.
pub(crate) struct Int16Table(Box<[Piece; PIECES]>);

impl Int16Table {
    pub fn of_function(function: UnaryFunction, from: Grid, to: Grid) -> Self {
        Self::new(from, to, single, &|x| match function {
            UnaryFunction::Log if x <= 0.0 => to.real(i16::MIN),
            UnaryFunction::Rsqrt if x <= 0.0 => to.real(i16::MAX),
            UnaryFunction::Rsqrt => 1.0 / single(x.sqrt()),
            UnaryFunction::Gelu => 0.5 * x * single(libm::erfc(single(-x * single(FRAC_1_SQRT_2)))),
            UnaryFunction::GeluTanh => {
                let x = x as f32;
                let inner = (FRAC_2_SQRT_PI * FRAC_1_SQRT_2) as f32 * (x + 0.044_715 * x * x * x);
                (0.5 * x * (1.0 + libm::tanhf(inner))).into()
            }
            _ => function.evaluate(x),
        })
    }

    /// `rounded` follows each operation, and so sets the precision.
    fn new(from: Grid, to: Grid, rounded: fn(f64) -> f64, function: &dyn Fn(f64) -> f64) -> Self {
        /// Keeps infinities out of the differences below.
        const FAR: f64 = 1e30;
        let span = |grid: Grid| rounded(rounded(grid.real(i16::MAX)) - rounded(grid.real(i16::MIN)));
        let width = span(from) / PIECES as f64;
        let steps_per_unit = rounded(65536.0 / span(to));
        let steps = |x: f64| rounded(rounded(function(x)) * steps_per_unit).clamp(-FAR, FAR);
        let start_of = |piece: usize| rounded(rounded(from.real(i16::MIN)) + rounded(piece as f64 * width));
        // Each point is moved so as to halve the error in the middle of the piece that it starts.
        let point = |piece: usize| {
            let start = libm::round(steps(start_of(piece)));
            let straight_middle = libm::round(rounded(start + steps(start_of(piece + 1))) / 2.0);
            let true_middle = libm::round(steps(rounded(start_of(piece) + width / 2.0)));
            start - libm::round((straight_middle - true_middle) / 2.0)
        };
        let last = libm::round(steps(rounded(from.real(i16::MAX))));
        let points: [i16; PIECES + 1] =
            std::array::from_fn(|piece| (to.zero_point + if piece == PIECES { last } else { point(piece) }) as i16);
        Self(Box::new(std::array::from_fn(|index| piece(points[index] as u16, points[index + 1] as u16))))
    }

    pub fn apply(&self, isa: Isa, from: &[i16], to: &mut [i16]) {
        dispatch!(isa, |_s| interpolate(from, to, i32::from, |stored| self.piece_at(stored), Self::along))
    }

    #[inline(always)]
    fn get(&self, stored: i16) -> i16 {
        Self::along(self.piece_at(stored.into()), stored.into())
    }

    #[inline(always)]
    fn piece_at(&self, stored: i32) -> Piece {
        self.0[((stored >> 7) + 256) as usize % PIECES]
    }

    #[inline(always)]
    fn along(piece: Piece, stored: i32) -> i16 {
        let along = stored & 127;
        let start = i32::from(piece as i16);
        let end = piece as i32 >> 16;
        (start + (((end - start) * along + 64) >> 7)) as i16
    }
}

/// The sigmoid or tanh, with a result whose 15 bits are a fraction. Its pieces do not widen with the input's range.
pub(crate) struct SigmoidTable {
    /// The sigmoid in 16 bits, at multiples of 1/24.
    pieces: [Piece; 256],
    is_tanh: bool,
    /// Takes an input to 1/512 of a piece for the sigmoid, and to 1/256 of one for tanh, which is twice as steep.
    factor: i64,
    shift: u32,
}

impl SigmoidTable {
    pub const OUTPUT_SCALE: f32 = 1.0 / 32768.0;

    pub fn new(is_tanh: bool, input_scale: f32) -> Self {
        let sigmoid = |x: f64| 65536.0 * UnaryFunction::Sigmoid.evaluate(x / 24.0);
        let sag = |x: f64| sigmoid(x + 0.5) - (sigmoid(x) + sigmoid(x + 1.0)) / 2.0;
        let points: [u16; 257] = std::array::from_fn(|point| match point as f64 {
            255.0.. => u16::MAX,
            x => libm::round(sigmoid(x) + sag(x) / 2.0) as u16,
        });
        let factor = f64::from(input_scale) * 24.0 * 512.0;
        let shift = (14 - libm::ilogb(factor).min(14)).min(31) as u32;
        let pieces = std::array::from_fn(|index| piece(points[index], points[index + 1]));
        Self { pieces, is_tanh, factor: i64::from((factor * f64::from(1u32 << shift)) as i32), shift }
    }

    pub fn apply(&self, isa: Isa, from: &[i16], to: &mut [i16]) {
        const FURTHEST: i64 = 255 << 9;
        let Self { is_tanh, factor, shift, .. } = *self;
        let (middle, result_shift) = if is_tanh { (0, 9) } else { (16384, 10) };
        let locate = move |stored: i16| {
            let x = (i64::from(stored) * factor + (1 << shift >> 1)) >> shift;
            (x << u32::from(is_tanh)).clamp(-FURTHEST, FURTHEST) as i32
        };
        let fetch = |position: i32| self.pieces[usize::from((position.unsigned_abs() >> 9) as u8)];
        let finish = move |piece: Piece, position: i32| {
            let start = i32::from(piece as u16);
            let end = (piece >> 16) as i32;
            let above_half = ((start - 32768) << 9) + (end - start) * (position.abs() & 511);
            let magnitude = ((above_half + (1 << (result_shift - 1))) >> result_shift).min(32767 - middle);
            (if position < 0 { middle - magnitude } else { middle + magnitude }) as i16
        };
        dispatch!(isa, |_s| interpolate(from, to, locate, fetch, finish))
    }
}

/// Softmax with a result whose 15 bits are a fraction.
pub(crate) struct Int16Softmax {
    /// eˣ from -10 to 0.
    powers: Int16Table,
    /// 1/x from 1 to 2.
    reciprocals: Int16Table,
    /// Takes a difference of inputs to steps of `powers`.
    factor: Multiplier,
}

impl Int16Softmax {
    /// `step` is the input's scale times beta, and not negative.
    pub fn new(step: f32) -> Self {
        const RANGE: f64 = 65535.0;
        const EXPONENTS: Grid = Grid { scale: 10.0 / RANGE, zero_point: i16::MAX as f64 };
        const FRACTIONS: Grid = Grid { scale: 1.0 / RANGE, zero_point: i16::MIN as f64 };
        const RESULTS: Grid = Grid { scale: 2.0 / RANGE, zero_point: 0.0 };
        Self {
            powers: Int16Table::new(EXPONENTS, RESULTS, identity, &libm::exp),
            reciprocals: Int16Table::new(FRACTIONS, RESULTS, identity, &|x| 1.0 / (1.0 + x)),
            factor: Multiplier::of_double(f64::from(step) / EXPONENTS.scale),
        }
    }

    pub fn row(&self, from: &[i16], to: &mut [i16]) {
        let max = from.iter().fold(i16::MIN, |max, &value| max.max(value));
        let mut sum = 0i64;
        for (to, &value) in to.iter_mut().zip(from) {
            let below = self.factor.apply_saturating(i32::from(value) - i32::from(max));
            *to = self.powers.get((32767 + below.max(-65535)) as i16);
            sum += i64::from(*to);
        }
        // The sum is 2^exponent times a number from 1 to 2, which has 16 bits of fraction.
        let exponent = sum.max(1).ilog2();
        let mantissa = ((sum << 17 >> exponent) + 1) >> 1;
        let reciprocal = i64::from(self.reciprocals.get((mantissa - (3 << 15)).min(32767) as i16));
        for to in to {
            *to = ((i64::from(*to) * reciprocal + (1 << exponent >> 1)) >> exponent).min(32767) as i16;
        }
    }
}
