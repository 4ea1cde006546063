//! A picture to draw on. Coordinates are in pixels, and may lie outside it.

use std::ops::Range;

pub type Color = [u8; 3];
pub type Point = [f32; 2];
/// Left, top, right and bottom.
pub type Edges = [f32; 4];

pub struct Canvas {
    pub pixels: Vec<Color>,
    pub width: usize,
    pub height: usize,
}

/// The pixels of `len` that a stretch touches.
fn touched(near: f32, far: f32, len: usize) -> Range<usize> {
    near as usize..(far.ceil() as usize).min(len)
}

impl Canvas {
    /// Lays a colour on one pixel, with an opacity from 0 to 1.
    pub fn blend(&mut self, [x, y]: [usize; 2], color: Color, opacity: f32) {
        if x < self.width && y < self.height && opacity > 0.0 {
            let opacity = opacity.min(1.0);
            for (level, new) in self.pixels[y * self.width + x].iter_mut().zip(color) {
                *level = (f32::from(*level) * (1.0 - opacity) + f32::from(new) * opacity).round() as u8;
            }
        }
    }

    /// Gives each pixel within the edges the colour and the opacity that `paint` has for its centre.
    pub fn paint(&mut self, [left, top, right, bottom]: Edges, paint: impl Fn(Point) -> (Color, f32)) {
        for y in touched(top, bottom, self.height) {
            for x in touched(left, right, self.width) {
                let (color, opacity) = paint([x as f32 + 0.5, y as f32 + 0.5]);
                self.blend([x, y], color, opacity);
            }
        }
    }

    /// A smooth line with round ends.
    pub fn line(&mut self, from: Point, to: Point, thickness: f32, color: Color) {
        let reach = thickness / 2.0 + 0.5;
        let [dx, dy] = [to[0] - from[0], to[1] - from[1]];
        let length_squared = (dx * dx + dy * dy).max(f32::MIN_POSITIVE);
        let [left, top] = [0, 1].map(|axis| from[axis].min(to[axis]) - reach);
        let [right, bottom] = [0, 1].map(|axis| from[axis].max(to[axis]) + reach);
        self.paint([left, top, right, bottom], |[x, y]| {
            let [x, y] = [x - from[0], y - from[1]];
            let along = ((x * dx + y * dy) / length_squared).clamp(0.0, 1.0);
            let distance = ((x - along * dx).powi(2) + (y - along * dy).powi(2)).sqrt();
            (color, reach - distance)
        });
    }

    pub fn dot(&mut self, center: Point, diameter: f32, color: Color) {
        self.line(center, center, diameter, color);
    }

    /// Tints the pixels under each cell of a grid that has a colour. `size` is its columns and rows.
    pub fn tint(&mut self, region: Edges, size: [usize; 2], color_of_cell: impl Fn(usize) -> Option<Color>) {
        const OPACITY: f32 = 0.5;
        let cell = |point: Point, axis: usize| {
            let fraction = (point[axis] - region[axis]) / (region[axis + 2] - region[axis]);
            (0.0..1.0).contains(&fraction).then(|| ((fraction * size[axis] as f32) as usize).min(size[axis] - 1))
        };
        self.paint(region, |point| {
            let position = cell(point, 0).zip(cell(point, 1)).map(|(column, row)| row * size[0] + column);
            position.and_then(&color_of_cell).map_or((Color::default(), 0.0), |color| (color, OPACITY))
        });
    }
}
