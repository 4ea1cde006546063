//! The boxes that a detector's predictions are relative to.

use serde_json::Value;

use crate::error::{Result, ensure};
use crate::pipeline::description::{Fields, missing, to_numbers, wrong};
use crate::tensor::make_room;

/// Anchors are a centre's x and y, a width and a height, as fractions of the model's input.
pub(super) enum Anchors {
    One([f32; 4]),
    /// For each cell of `stride` pixels a side, row by row, an anchor of each size at its centre.
    Grid {
        stride: usize,
        sizes: Vec<[f32; 2]>,
    },
}

impl Anchors {
    pub fn read(value: &Value) -> Result<Self> {
        const MOST_IN_A_CELL: usize = 1024;
        let Value::Object(grid) = value else {
            return to_numbers(value)
                .map(Self::One)
                .ok_or_else(|| wrong("anchors", "[x, y, width, height] or a grid", value));
        };
        let fields = Fields::new(grid, &[&["stride", "count", "sizes"]])?;
        let sizes = fields
            .read("sizes", "a list of [width, height]", |sizes| sizes.as_array()?.iter().map(to_numbers).collect())?;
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
    pub fn lay_out(all: &[Self], size: [usize; 2], boxes: usize, anchors: &mut Vec<[f32; 4]>) -> Result<()> {
        let cells = |stride: usize| size.map(|side| side.div_ceil(stride));
        let count = all.iter().fold(0_usize, |count, anchors| match anchors {
            Self::One(_) => count.saturating_add(1),
            Self::Grid { stride, sizes } => {
                count.saturating_add(cells(*stride).into_iter().fold(sizes.len(), usize::saturating_mul))
            }
        });
        ensure!(count == boxes, SizeMismatch, "there are {count} anchors, but the model gives {boxes} boxes");
        anchors.clear();
        make_room(anchors, count)?;
        for part in all {
            match part {
                Self::One(anchor) => anchors.push(*anchor),
                Self::Grid { stride, sizes } => {
                    let [columns, rows] = cells(*stride);
                    for cell in 0..columns * rows {
                        let (x, y) = (
                            ((cell % columns) as f32 + 0.5) / columns as f32,
                            ((cell / columns) as f32 + 0.5) / rows as f32,
                        );
                        anchors.extend(sizes.iter().map(|&[width, height]| [x, y, width, height]));
                    }
                }
            }
        }
        Ok(())
    }
}
