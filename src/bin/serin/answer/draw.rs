//! Draws an answer's boxes, points and masks on its photo.

use std::path::Path;

use anyhow::{Context, Result, bail};
use serin::Model;
use serin::pipeline::{Answer, PipelineOptions};

use super::print;

type Color = [u8; 3];

const PALETTE: [Color; 8] = [
    [0, 200, 83],
    [255, 82, 82],
    [68, 138, 255],
    [255, 214, 0],
    [224, 64, 251],
    [0, 229, 255],
    [255, 145, 0],
    [178, 255, 89],
];

/// The side of a letter, in dots.
const GLYPH: usize = 8;

struct Canvas {
    pixels: Vec<Color>,
    size: [usize; 2],
    /// The width of a line and of a letter's dot, which grows with the photo.
    dot: usize,
}

pub fn write(model: &Model, photo: &[u8], answer: &Answer, path: &Path) -> Result<()> {
    let mut canvas = Canvas::decode(model, photo).context("--draw needs a photo")?;
    let mask = |output: &str| answer.tensor(output).ok().zip(answer.tensor(&format!("{output}_region")).ok());
    for group in answer.findings().chunk_by(|a, b| a.output() == b.output()) {
        let mask = mask(group[0].output());
        if let Some((mask, region)) = mask {
            canvas.tint(mask.values()?, mask.shape(), region.values()?);
        }
        // The best last, so that it lies on top.
        for (rank, finding) in
            group.iter().enumerate().rev().filter(|(_, finding)| mask.is_none() || finding.index() > 0)
        {
            let color = PALETTE[finding.index() % PALETTE.len()];
            let edges = finding.bounds().map(|edges| edges.map(|edge| edge.round() as usize));
            if let Some(edges) = edges.filter(|_| mask.is_none()) {
                canvas.outline(edges, color);
            }
            for point in finding.keypoints().iter().filter(|point| point.iter().all(|&at| at >= 0.0)) {
                let ([x, y], reach) = (point.map(|at| at as u16 as usize), 2 * canvas.dot);
                canvas.fill([x.saturating_sub(reach), y.saturating_sub(reach), x + reach, y + reach], color);
            }
            let line = (GLYPH + 2) * canvas.dot;
            let corner = edges.map_or([0, rank * line], |[left, top, ..]| [left, top.saturating_sub(line)]);
            canvas.caption(corner, &format!("{} {:.2}", print::name(finding), finding.score()), color);
        }
    }
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, canvas.size[0] as u32, canvas.size[1] as u32);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::Fast);
    encoder.write_header()?.write_image_data(canvas.pixels.as_flattened())?;
    crate::npz::replace_file(path, |out| Ok(out.write_all(&file)?))
}

impl Canvas {
    /// Decodes the photo with a pipeline that does nothing else, so that it is upright just as the model saw it.
    fn decode(model: &Model, photo: &[u8]) -> Result<Self> {
        let mut pipeline = PipelineOptions::new()
            .json(r#"{"inputs": [], "outputs": [], "example": false, "preprocess": null, "postprocess": null}"#)
            .json(r#"{"inference": "none", "inputs": {"type": "image", "dtype": "uint8", "shape": [-1, -1, 3]}}"#)
            .create(model)?;
        let answer = pipeline.run(photo)?;
        let tensor = answer.tensor(0)?;
        let &[height, width, _] = tensor.shape() else { bail!("the photo decoded to {tensor}") };
        Ok(Self {
            pixels: tensor.bytes().as_chunks().0.to_vec(),
            size: [width, height],
            dot: width.max(height).div_ceil(480),
        })
    }

    fn fill(&mut self, [left, top, right, bottom]: [usize; 4], color: Color) {
        let [width, height] = self.size;
        for y in top..bottom.min(height) {
            (left..right.min(width)).for_each(|x| self.pixels[y * width + x] = color);
        }
    }

    fn outline(&mut self, [left, top, right, bottom]: [usize; 4], color: Color) {
        let line = self.dot + 1;
        self.fill([left, top, right, top + line], color);
        self.fill([left, bottom.saturating_sub(line), right, bottom], color);
        self.fill([left, top, left + line, bottom], color);
        self.fill([right.saturating_sub(line), top, right, bottom], color);
    }

    fn caption(&mut self, [left, top]: [usize; 2], text: &str, color: Color) {
        let (dot, width) = (self.dot, (text.chars().count() * GLYPH + 2) * self.dot);
        let left = left.min(self.size[0].saturating_sub(width));
        self.fill([left, top, left + width, top + (GLYPH + 2) * dot], color);
        let glyphs = &font8x8::legacy::BASIC_LEGACY;
        for (place, character) in text.chars().enumerate() {
            let glyph = glyphs.get(character as usize).unwrap_or(&glyphs[usize::from(b'?')]);
            for (row, column) in (0..GLYPH * GLYPH)
                .map(|at| (at / GLYPH, at % GLYPH))
                .filter(|&(row, column)| glyph[row] >> column & 1 == 1)
            {
                let (x, y) = (left + (1 + place * GLYPH + column) * dot, top + (1 + row) * dot);
                self.fill([x, y, x + dot, y + dot], [0; 3]);
            }
        }
    }

    /// Blends each class but the background with its colour.
    fn tint(&mut self, mask: &[u8], shape: &[usize], region: &[f32]) {
        let cell = |axis: usize, at: usize| {
            let fraction = (at as f32 + 0.5 - region[axis]) / (region[axis + 2] - region[axis]);
            (0.0..1.0)
                .contains(&fraction)
                .then(|| ((fraction * shape[1 - axis] as f32) as usize).min(shape[1 - axis] - 1))
        };
        for (at, pixel) in self.pixels.iter_mut().enumerate() {
            let class =
                cell(0, at % self.size[0]).zip(cell(1, at / self.size[0])).map_or(0, |(x, y)| mask[y * shape[1] + x]);
            if class > 0 {
                *pixel = std::array::from_fn(|channel| {
                    pixel[channel].midpoint(PALETTE[usize::from(class) % PALETTE.len()][channel])
                });
            }
        }
    }
}
