//! The mask of one object, from a coarse grid of logits that is enlarged to the pixels of the model's input.

use std::ops::Range;

use super::boxes::Edges;
use super::grid::{Grid, places};
use crate::error::Result;
use crate::pipeline::InstanceMask;
use crate::pipeline::decode::{Geometry, extent};
use crate::tensor::{make_room, try_resize};

/// A number for each cell of the model's input, which is above zero on the object.
#[derive(Clone, Copy)]
pub(super) struct Logits<'a> {
    pub values: &'a [f32],
    /// The columns and the rows.
    pub size: [usize; 2],
}

impl<'a> Logits<'a> {
    /// The sum of the prototypes, each times one of an object's `weights`. Only the cells near its box are filled.
    pub fn mix(
        grid: Grid,
        prototypes: &[f32],
        weights: &[f32],
        edges: Edges,
        memory: &'a mut Vec<f32>,
    ) -> Result<Self> {
        try_resize(memory, grid.width * grid.height, 0.0)?;
        let [columns, rows] = [0, 1].map(|axis| {
            let cells = grid.size()[axis];
            let [near, far] = extent(edges, axis).map(|edge| (edge * cells as f32) as usize);
            // A pixel at the edge of the box is blended from cells beyond it.
            near.saturating_sub(2).min(cells)..far.saturating_add(3).min(cells)
        });
        for place @ [x, y] in places(columns, rows) {
            memory[y * grid.width + x] = grid.cell(prototypes, place).zip(weights).map(|(a, b)| a * b).sum();
        }
        Ok(Self { values: memory, size: grid.size() })
    }

    /// Whether the object covers a point, which is in fractions of the model's input.
    fn covers(self, point: [f32; 2]) -> bool {
        let [(left, right, across), (top, bottom, down)] = [0, 1].map(|axis| {
            let last = self.size[axis] - 1;
            let at = (point[axis] * self.size[axis] as f32 - 0.5).clamp(0.0, last as f32);
            let near = at as usize;
            (near, (near + 1).min(last), at - near as f32)
        });
        let along_row = |y: usize| {
            let row = &self.values[y * self.size[0]..];
            row[left] * (1.0 - across) + row[right] * across
        };
        along_row(top) * (1.0 - down) + along_row(bottom) * down > 0.0
    }

    /// Fills an empty mask with the part of the object that lies in a box. Says whether there is any.
    pub fn cut(self, edges: Edges, geometry: Geometry, mask: &mut InstanceMask) -> Result<bool> {
        let input_size = geometry.input_size.map(|side| side as f32);
        let pixels = [0, 1].map(|axis| {
            let [near, far] = extent(edges, axis).map(|edge| (edge * input_size[axis]).ceil() as usize);
            near..far.min(geometry.input_size[axis])
        });
        let center_of = |pixel: [usize; 2]| [0, 1].map(|axis| (pixel[axis] as f32 + 0.5) / input_size[axis]);
        if !places(pixels[0].clone(), pixels[1].clone()).any(|pixel| self.covers(center_of(pixel))) {
            return Ok(false);
        }

        lay_out(&pixels, geometry, mask);
        let [width, height] = mask.size;
        let [left, top, right, bottom] = mask.region;
        let cell_size = [(right - left) / width as f32, (bottom - top) / height as f32];
        make_room(&mut mask.values, width * height)?;
        for [x, y] in places(0..width, 0..height) {
            let source = [left + (x as f32 + 0.5) * cell_size[0], top + (y as f32 + 0.5) * cell_size[1]];
            let point = geometry.point_to_input(source);
            let is_in_box = |axis: usize| {
                (pixels[axis].start as f32..pixels[axis].end as f32).contains(&(point[axis] * input_size[axis]))
            };
            mask.values.push((is_in_box(0) && is_in_box(1) && self.covers(point)).into());
        }
        Ok(true)
    }
}

/// Gives the mask upright cells over the part of these pixels of the input that lies on the picture.
fn lay_out([columns, rows]: &[Range<usize>; 2], geometry: Geometry, mask: &mut InstanceMask) {
    let [width, height] = geometry.input_size.map(|side| side as f32);
    let edges = [
        columns.start as f32 / width,
        rows.start as f32 / height,
        columns.end as f32 / width,
        rows.end as f32 / height,
    ];
    let pixel_size = geometry.pixel_size();
    let cell_size = if geometry.is_turned() { [pixel_size[0].max(pixel_size[1]); 2] } else { pixel_size };
    mask.region = geometry.box_to_source(edges);
    mask.size = [0, 1].map(|axis| {
        let [near, far] = extent(mask.region, axis);
        // However it is turned, the input spans no more cells than this.
        ((far - near) / cell_size[axis]).round().clamp(0.0, width + height) as usize
    });
}
