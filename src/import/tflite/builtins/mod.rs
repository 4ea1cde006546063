//! One row for each builtin operator, by family.

mod convolution;
mod math;
mod movement;
mod recurrent;
mod signal;
mod stablehlo;
mod state;

use super::node::Row;

pub(super) const TABLES: &[&[Row]] =
    &[convolution::ROWS, math::ROWS, movement::ROWS, recurrent::ROWS, signal::ROWS, stablehlo::ROWS, state::ROWS];
