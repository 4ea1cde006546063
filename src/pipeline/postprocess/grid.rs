//! A tensor with some numbers for each cell of the model's input: scores of classes, heat maps, or a mask's prototypes.

use std::ops::Range;

use crate::error::{Result, bail, ensure};
use crate::pipeline::description::Fields;
use crate::tensor::Shape;

/// By what share the proportions of a model's output may differ from its input's, since strides round.
const PROPORTION_SLACK: f32 = 0.1;

/// The key `layout`.
#[derive(Clone, Copy)]
pub(super) struct GridLayout {
    /// Absent if the shape must tell.
    channels_first: Option<bool>,
}

/// How the tensor holds its numbers.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub width: usize,
    pub height: usize,
    pub channels: usize,
    channels_first: bool,
}

impl GridLayout {
    pub fn read(fields: Fields<'_>) -> Result<Self> {
        let choices = [("auto", None), ("nhwc", Some(false)), ("nchw", Some(true))];
        Ok(Self { channels_first: fields.choice("layout", &choices)? })
    }

    pub fn grid(self, shape: &[usize], input_size: [usize; 2]) -> Result<Grid> {
        let channels_first = self.channels_first.unwrap_or_else(|| has_picture_last(shape, input_size));
        let [height, width, channels] = match *shape {
            [1, channels, height, width] if channels_first => [height, width, channels],
            [1, height, width, channels] => [height, width, channels],
            [1, height, width] | [height, width] => [height, width, 1],
            [channels, height, width] if channels_first => [height, width, channels],
            [height, width, channels] => [height, width, channels],
            _ => bail!(ShapeMismatch, "wants [1,height,width,classes] or [1,height,width], got {}", Shape::from(shape)),
        };
        ensure!(width > 0 && height > 0 && channels > 0, ShapeMismatch, "the grid {} is empty", Shape::from(shape));
        Ok(Grid { width, height, channels, channels_first })
    }
}

/// Whether the last two axes have the proportions of the model's input, and the two before the last have not.
fn has_picture_last(shape: &[usize], [input_width, input_height]: [usize; 2]) -> bool {
    let is_picture = |height: usize, width: usize| {
        let stretch = (width as f32 / height as f32) / (input_width as f32 / input_height as f32);
        (stretch - 1.0).abs() <= PROPORTION_SLACK
    };
    matches!(*shape, [.., first, second, third] if is_picture(second, third) && !is_picture(first, second))
}

impl Grid {
    pub fn size(self) -> [usize; 2] {
        [self.width, self.height]
    }

    /// Where the tensor has one number of a cell.
    pub fn position(self, [x, y]: [usize; 2], channel: usize) -> usize {
        let cell = y * self.width + x;
        if self.channels_first { channel * self.width * self.height + cell } else { cell * self.channels + channel }
    }

    /// The numbers of a cell.
    pub fn cell(self, numbers: &[f32], place: [usize; 2]) -> impl Iterator<Item = f32> {
        let step = if self.channels_first { self.width * self.height } else { 1 };
        numbers[self.position(place, 0)..].iter().step_by(step).take(self.channels).copied()
    }

    pub fn read_cell(self, numbers: &[f32], place: [usize; 2], cell: &mut [f32]) {
        cell.iter_mut().zip(self.cell(numbers, place)).for_each(|(to, from)| *to = from);
    }

    /// The cells that lie at most `reach` columns and rows from one, and that one too.
    pub fn near(self, [x, y]: [usize; 2], reach: usize) -> impl Iterator<Item = [usize; 2]> {
        let span = |at: usize, cells: usize| at.saturating_sub(reach)..(at + reach + 1).min(cells);
        places(span(x, self.width), span(y, self.height))
    }

    /// Edges in cells, as fractions of the model's input.
    pub fn fractions(self, [left, top, right, bottom]: [usize; 4]) -> [f32; 4] {
        let along_x = |edge: usize| edge as f32 / self.width as f32;
        let along_y = |edge: usize| edge as f32 / self.height as f32;
        [along_x(left), along_y(top), along_x(right), along_y(bottom)]
    }
}

/// The x and the y of each cell of a rectangle, row by row.
pub(super) fn places(columns: Range<usize>, rows: Range<usize>) -> impl Iterator<Item = [usize; 2]> {
    rows.flat_map(move |y| columns.clone().map(move |x| [x, y]))
}
