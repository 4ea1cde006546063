//! Draws an answer's boxes, points and masks on its photo.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use serin::pipeline::{Answer, Finding, Pipeline, PipelineOptions};
use serin::{Model, TensorView};

use super::print;
use crate::output::replace_file;

type Color = [u8; 3];

const BLACK: Color = [0; 3];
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
/// The height of a caption, in dots: a letter, with a dot above and below.
const CAPTION: usize = GLYPH + 2;
/// About how many dots lie along a photo's longer side.
const DOTS_A_SIDE: usize = 480;

/// The text in a PNG file that tells a drawing from a photo.
const MARK_KEYWORD: &str = "Software";
const MARK_TEXT: &str = "serin run --draw";

struct Canvas {
    pixels: Vec<Color>,
    width: usize,
    height: usize,
    /// The width of a line and of a letter's dot, which grows with the photo.
    dot: usize,
}

/// Whether [`write`] made this file.
pub fn is_drawing(path: &Path) -> bool {
    let Ok(file) = File::open(path) else { return false };
    let Ok(reader) = png::Decoder::new(BufReader::new(file)).read_info() else { return false };
    reader.info().uncompressed_latin1_text.iter().any(|text| text.keyword == MARK_KEYWORD && text.text == MARK_TEXT)
}

pub fn write(model: &Model, pipeline: &Pipeline, photo: &[u8], answer: &Answer, path: &Path) -> Result<()> {
    let mut canvas = Canvas::decode(model, pipeline, photo).context("--draw needs a photo")?;
    for findings in answer.findings().chunk_by(|a, b| a.output() == b.output()) {
        let output = findings[0].output();
        let mask = answer.tensor(output).ok().zip(answer.tensor(&format!("{output}_region")).ok());
        if let Some((mask, region)) = mask {
            canvas.tint(mask, region)?;
        }
        // The best last, so that it lies on top.
        for (rank, finding) in findings.iter().enumerate().rev() {
            match mask {
                None => canvas.mark_object(finding, rank),
                Some(_) if finding.index() > 0 => canvas.name(finding, rank),
                Some(_) => {}
            }
        }
    }
    replace_file(path, |out| {
        let mut encoder = png::Encoder::new(out, canvas.width as u32, canvas.height as u32);
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Fast);
        encoder.add_text_chunk(MARK_KEYWORD.into(), MARK_TEXT.into())?;
        let mut writer = encoder.write_header()?;
        writer.write_image_data(canvas.pixels.as_flattened())?;
        Ok(writer.finish()?)
    })
}

fn color_of(class: usize) -> Color {
    PALETTE[class % PALETTE.len()]
}

fn edges_of(finding: &Finding) -> Option<[usize; 4]> {
    Some(finding.bounds()?.map(|edge| edge.round() as usize))
}

impl Canvas {
    /// Decodes the photo with a pipeline that does nothing else, so that it looks just as it did to `pipeline`.
    fn decode(model: &Model, pipeline: &Pipeline, photo: &[u8]) -> Result<Self> {
        let description: Value = serde_json::from_str(pipeline.description())?;
        let background = &description["inputs"][0]["background"];
        let input = json!({"type": "image", "dtype": "uint8", "shape": [-1, -1, 3], "background": background});
        let mut decoder = PipelineOptions::new()
            .json(r#"{"inputs": [], "outputs": [], "example": false, "preprocess": null, "postprocess": null}"#)
            .json(&json!({"inference": "none", "inputs": input}).to_string())
            .create(model)?;
        let answer = decoder.run(photo)?;
        let tensor = answer.tensor(0)?;
        let &[height, width, _] = tensor.shape() else { bail!("the photo decoded to {tensor}") };
        let pixels = tensor.bytes().as_chunks().0.to_vec();
        Ok(Self { pixels, width, height, dot: width.max(height).div_ceil(DOTS_A_SIDE) })
    }

    fn mark_object(&mut self, finding: &Finding, rank: usize) {
        let color = color_of(finding.index());
        if let Some(edges) = edges_of(finding) {
            self.outline(edges, color);
        }
        let reach = 2 * self.dot;
        for &[x, y] in finding.keypoints() {
            if (0.0..self.width as f32).contains(&x) && (0.0..self.height as f32).contains(&y) {
                let [x, y] = [x, y].map(|at| at as usize);
                self.fill([x.saturating_sub(reach), y.saturating_sub(reach), x + reach, y + reach], color);
            }
        }
        self.name(finding, rank);
    }

    /// Writes a finding's name above its box or, if it has none, in a list at the top left.
    fn name(&mut self, finding: &Finding, rank: usize) {
        let line = CAPTION * self.dot;
        let corner = edges_of(finding).map_or([0, rank * line], |[left, top, ..]| [left, top.saturating_sub(line)]);
        self.caption(corner, &format!("{} {:.2}", print::name(finding), finding.score()), color_of(finding.index()));
    }

    fn fill(&mut self, [left, top, right, bottom]: [usize; 4], color: Color) {
        for y in top..bottom.min(self.height) {
            for x in left..right.min(self.width) {
                self.pixels[y * self.width + x] = color;
            }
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
        let dot = self.dot;
        let width = (text.chars().count() * GLYPH + 2) * dot;
        let left = left.min(self.width.saturating_sub(width));
        self.fill([left, top, left + width, top + CAPTION * dot], color);
        for (place, character) in text.chars().enumerate() {
            self.letter([left + (1 + place * GLYPH) * dot, top + dot], character);
        }
    }

    fn letter(&mut self, [left, top]: [usize; 2], character: char) {
        let glyphs = &font8x8::legacy::BASIC_LEGACY;
        let rows = glyphs.get(character as usize).unwrap_or(&glyphs[usize::from(b'?')]);
        for (row, bits) in rows.iter().enumerate() {
            for column in (0..GLYPH).filter(|column| bits >> column & 1 == 1) {
                let x = left + column * self.dot;
                let y = top + row * self.dot;
                self.fill([x, y, x + self.dot, y + self.dot], BLACK);
            }
        }
    }

    /// Blends each class but the background with its colour.
    fn tint(&mut self, mask: TensorView<'_>, region: TensorView<'_>) -> Result<()> {
        let &[rows, columns] = mask.shape() else { bail!("the mask is {mask}") };
        let &[left, top, right, bottom] = region.values::<f32>()? else { bail!("the mask's region is {region}") };
        let classes = mask.values::<u8>()?;
        let cell = |pixel: usize, [start, end]: [f32; 2], cells: usize| {
            let fraction = (pixel as f32 + 0.5 - start) / (end - start);
            (0.0..1.0).contains(&fraction).then(|| ((fraction * cells as f32) as usize).min(cells - 1))
        };
        for (position, pixel) in self.pixels.iter_mut().enumerate() {
            let column = cell(position % self.width, [left, right], columns);
            let row = cell(position / self.width, [top, bottom], rows);
            let class = row.zip(column).map_or(0, |(row, column)| classes[row * columns + column]);
            if class > 0 {
                let color = color_of(class.into());
                *pixel = std::array::from_fn(|channel| pixel[channel].midpoint(color[channel]));
            }
        }
        Ok(())
    }
}
