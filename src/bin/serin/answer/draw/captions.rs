//! Captions, each as near to its object as the others allow.

use ab_glyph::{Font, FontRef, PxScaleFont, ScaleFont};
use anyhow::Result;

use super::canvas::{Canvas, Color, Edges, Point};

const INK: Color = [0; 3];
/// How many lines a caption may move from its object before it is left out.
const FARTHEST_MOVE: usize = 4;

pub struct Captions {
    font: PxScaleFont<FontRef<'static>>,
    taken: Vec<Edges>,
}

impl Captions {
    pub fn new(letter_height: f32) -> Result<Self> {
        let font = FontRef::try_from_slice(epaint_default_fonts::HACK_REGULAR)?;
        Ok(Self { font: font.into_scaled(letter_height), taken: Vec::new() })
    }

    /// Writes a caption at an object's box or, if it has none, in a list at the top left. Earlier ones keep their place.
    pub fn add(&mut self, canvas: &mut Canvas, text: &str, object: Option<Edges>, color: Color) {
        let height = self.font.height().ceil() + 2.0;
        let advance = self.font.h_advance(self.font.glyph_id(' '));
        let width = ((text.chars().count() + 1) as f32 * advance).ceil();
        let corners = match object {
            Some(edges) => corners_near(edges, [width, height]),
            None => (0..=self.taken.len()).map(|line| [0.0, line as f32 * height]).collect(),
        };
        let within_picture = |[left, top]: Point| {
            let left = left.min(canvas.width as f32 - width).max(0.0).round();
            let top = top.min(canvas.height as f32 - height).max(0.0).round();
            [left, top, left + width, top + height]
        };
        let is_free = |edges: &Edges| !self.taken.iter().any(|other| overlap(*edges, *other));
        let fits = height <= canvas.height as f32;
        let Some(edges) = corners.into_iter().map(within_picture).find(is_free).filter(|_| fits) else { return };
        self.taken.push(edges);

        canvas.paint(edges, |_| (color, 1.0));
        let baseline = (edges[1] + 1.0 + self.font.ascent()).round();
        for (place, character) in text.chars().enumerate() {
            self.letter(canvas, character, [edges[0] + (place as f32 + 0.5) * advance, baseline]);
        }
    }

    fn letter(&self, canvas: &mut Canvas, character: char, [x, y]: Point) {
        let mut glyph = self.font.scaled_glyph(character);
        glyph.position = ab_glyph::point(x, y);
        let Some(outline) = self.font.outline_glyph(glyph) else { return };
        let corner = outline.px_bounds().min;
        outline.draw(|x, y, coverage| {
            // The root makes thin strokes darker, which small letters on a bright ground need.
            canvas.blend([(corner.x + x as f32) as usize, (corner.y + y as f32) as usize], INK, coverage.sqrt());
        });
    }
}

/// Where a caption's top left corner may go, from the best place down: on top of the box, and then ever further off.
fn corners_near([left, top, right, bottom]: Edges, [width, height]: [f32; 2]) -> Vec<Point> {
    let moves = (0..FARTHEST_MOVE).map(|lines| lines as f32 * height);
    let tops = moves.flat_map(|moved| [top - height - moved, top + moved, bottom + moved]);
    tops.flat_map(|top| [[left, top], [right - width, top]]).collect()
}

fn overlap(a: Edges, b: Edges) -> bool {
    a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3]
}
