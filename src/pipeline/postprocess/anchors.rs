//! The boxes that a detector's predictions are relative to.

use serde_json::Value;

use crate::error::{Result, ensure};
use crate::pipeline::description::{Fields, missing, to_numbers, wrong};
use crate::tensor::make_room;

const MOST_IN_A_CELL: usize = 1024;

/// In fractions of the model's input, x first.
#[derive(Clone, Copy)]
pub(super) struct Anchor {
    pub center: [f32; 2],
    pub size: [f32; 2],
}

impl Anchor {
    /// Leaves a box's numbers as they are.
    pub const NEUTRAL: Self = Self { center: [0.0; 2], size: [1.0; 2] };
}

/// One entry of the list `anchors`.
pub(super) enum Anchors {
    One(Anchor),
    /// For each cell of `stride` pixels a side, row by row, an anchor of each size at its centre.
    Grid {
        stride: usize,
        sizes: Vec<[f32; 2]>,
    },
}

impl Anchors {
    pub fn read(value: &Value) -> Result<Self> {
        let Value::Object(grid) = value else {
            let [x, y, width, height] =
                to_numbers(value).ok_or_else(|| wrong("anchors", "[x, y, width, height] or a grid", value))?;
            return Ok(Self::One(Anchor { center: [x, y], size: [width, height] }));
        };
        let fields = Fields::new(grid, &[&["stride", "count", "sizes"]])?;
        let read_sizes = |sizes: &Value| sizes.as_array()?.iter().map(to_numbers).collect();
        let sizes = fields.read("sizes", "a list of [width, height]", read_sizes)?;
        let count = fields.count("count", 1..=MOST_IN_A_CELL)?;
        ensure!(
            sizes.is_none() || count.is_none(),
            InvalidArgument,
            "a grid of anchors has 'sizes' or a 'count', not both"
        );
        let stride = fields.count("stride", 1..=usize::from(u16::MAX))?.ok_or_else(|| missing("stride"))?;
        Ok(Self::Grid { stride, sizes: sizes.unwrap_or_else(|| vec![[1.0; 2]; count.unwrap_or(1)]) })
    }

    /// Lists the anchors for an input of this width and height, which must be as many as the model's `boxes`.
    pub fn lay_out(all: &[Self], input_size: [usize; 2], boxes: usize, anchors: &mut Vec<Anchor>) -> Result<()> {
        let count = all.iter().map(|part| part.count(input_size)).fold(0, usize::saturating_add);
        ensure!(count == boxes, SizeMismatch, "there are {count} anchors, but the model gives {boxes} boxes");
        anchors.clear();
        make_room(anchors, count)?;
        for part in all {
            match part {
                Self::One(anchor) => anchors.push(*anchor),
                Self::Grid { stride, sizes } => {
                    let [columns, rows] = cells(input_size, *stride);
                    for cell in 0..columns * rows {
                        let x = ((cell % columns) as f32 + 0.5) / columns as f32;
                        let y = ((cell / columns) as f32 + 0.5) / rows as f32;
                        anchors.extend(sizes.iter().map(|&size| Anchor { center: [x, y], size }));
                    }
                }
            }
        }
        Ok(())
    }

    fn count(&self, input_size: [usize; 2]) -> usize {
        match self {
            Self::One(_) => 1,
            Self::Grid { stride, sizes } => {
                cells(input_size, *stride).into_iter().fold(sizes.len(), usize::saturating_mul)
            }
        }
    }
}

/// The columns and the rows of a grid.
fn cells(input_size: [usize; 2], stride: usize) -> [usize; 2] {
    input_size.map(|side| side.div_ceil(stride))
}
