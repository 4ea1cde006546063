//! Draws an answer's boxes, skeletons and masks on its photo.

mod canvas;
mod captions;

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result, bail};
use canvas::{Canvas, Color};
use captions::Captions;
use serde_json::{Value, json};
use serin::pipeline::{Answer, Finding, Pipeline, PipelineOptions};
use serin::{Model, TensorView};

use super::print;
use crate::output::replace_file;
use crate::report::printable;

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

const JOINT_COLOR: Color = [255; 3];

/// How many lines fit side by side along a photo's longer side.
const LINES_A_SIDE: f32 = 400.0;
const THINNEST_LINE: f32 = 2.0;
/// In widths of a line.
const LETTER_HEIGHT: f32 = 7.5;

/// A point with a lower score is a guess at something out of view.
const LEAST_POINT_SCORE: f32 = 0.3;
/// More points than this are a mesh, which is drawn finely.
const MOST_JOINTS: usize = 64;
/// How many of the findings that belong to an object its caption has.
const MOST_REMARKS: usize = 3;

/// The text in a PNG file that tells a drawing from a photo.
const MARK_KEYWORD: &str = "Software";
const MARK_TEXT: &str = "serin run --draw";

/// Whether [`write`] made this file.
pub fn is_drawing(path: &Path) -> bool {
    let Ok(file) = File::open(path) else { return false };
    let Ok(reader) = png::Decoder::new(BufReader::new(file)).read_info() else { return false };
    reader.info().uncompressed_latin1_text.iter().any(|text| text.keyword == MARK_KEYWORD && text.text == MARK_TEXT)
}

pub fn write(model: &Model, pipeline: &Pipeline, photo: &[u8], answer: &Answer, path: &Path) -> Result<()> {
    let mut canvas = decode(model, pipeline, photo).context("--draw needs a photo")?;
    draw(&mut canvas, answer)?;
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

/// Decodes the photo with a pipeline that does nothing else, so that it looks just as it did to `pipeline`.
fn decode(model: &Model, pipeline: &Pipeline, photo: &[u8]) -> Result<Canvas> {
    let description: Value = serde_json::from_str(pipeline.description())?;
    let background = &description["inputs"][0]["background"];
    let input = json!({"type": "image", "dtype": "uint8", "shape": [-1, -1, 3], "background": background});
    let mut decoder = PipelineOptions::new()
        .json(r#"{"inputs": [], "outputs": [], "example": false, "preprocess": null, "postprocess": null}"#)
        .json(&json!({"inference": "none", "chain": null, "inputs": input}).to_string())
        .create(model)?;
    let answer = decoder.run(photo)?;
    let tensor = answer.tensor(0)?;
    let &[height, width, _] = tensor.shape() else { bail!("the photo decoded to {tensor}") };
    Ok(Canvas { pixels: tensor.bytes().as_chunks().0.to_vec(), width, height })
}

/// Tints lie lowest, then lines, and captions on top.
fn draw(canvas: &mut Canvas, answer: &Answer) -> Result<()> {
    let line = (canvas.width.max(canvas.height) as f32 / LINES_A_SIDE).max(THINNEST_LINE);
    let findings = answer.findings();
    let class_map_of = |finding: &Finding| {
        let of_object = finding.parent().map(|parent| format!("/{parent}")).unwrap_or_default();
        let tensor = |ending: &str| answer.tensor(&format!("{}{ending}{of_object}", finding.output())).ok();
        tensor("").zip(tensor("_region"))
    };
    for of_output in findings.chunk_by(|a, b| a.output() == b.output() && a.parent() == b.parent()) {
        if let Some((classes, region)) = class_map_of(&of_output[0]) {
            tint_classes(canvas, classes, region)?;
        }
    }
    // The best last, so that it lies on top.
    let objects = || findings.iter().rev().filter(|finding| class_map_of(finding).is_none());
    for object in objects() {
        if let Some(mask) = object.mask() {
            let color_of_cell = |cell: usize| (mask.values()[cell] != 0).then(|| color_of(object.index()));
            canvas.tint(mask.region(), [mask.width(), mask.height()], color_of_cell);
        }
    }
    for object in objects() {
        outline(canvas, object, line);
        draw_skeleton(canvas, object, line);
    }

    let mut captions = Captions::new(line * LETTER_HEIGHT)?;
    for (position, finding) in findings.iter().enumerate() {
        let is_background = finding.index() == 0 && class_map_of(finding).is_some();
        if is_background || is_remark(finding) {
            continue;
        }
        let remarks = findings.iter().filter(|other| other.parent() == Some(position) && is_remark(other));
        let parts = std::iter::once(finding).chain(remarks.take(MOST_REMARKS));
        let parts: Vec<String> = parts.map(|part| format!("{} {:.2}", print::name(part), part.score())).collect();
        captions.add(canvas, &printable(&parts.join(", ")), finding.bounds(), color_of(finding.index()));
    }
    Ok(())
}

/// Whether it says something of another finding, and has no place of its own.
fn is_remark(finding: &Finding) -> bool {
    finding.parent().is_some() && finding.bounds().is_none()
}

fn color_of(class: usize) -> Color {
    PALETTE[class % PALETTE.len()]
}

/// Tints each class but the background.
fn tint_classes(canvas: &mut Canvas, mask: TensorView<'_>, region: TensorView<'_>) -> Result<()> {
    let &[rows, columns] = mask.shape() else { bail!("the mask is {mask}") };
    let Ok(edges) = region.values::<f32>()?.try_into() else { bail!("the mask's region is {region}") };
    let classes = mask.values::<u8>()?;
    canvas.tint(edges, [columns, rows], |cell| (classes[cell] > 0).then(|| color_of(classes[cell].into())));
    Ok(())
}

fn outline(canvas: &mut Canvas, object: &Finding, line: f32) {
    let Some([left, top, right, bottom]) = object.bounds() else { return };
    let upright = [[left, top], [right, top], [right, bottom], [left, bottom]];
    let corners = object.turned_box().map_or(upright, |turned| turned.corners());
    // A skeleton says more than its box, which should not hide it.
    let thickness = if object.skeleton().is_empty() { line } else { line / 2.0 };
    for side in 0..corners.len() {
        canvas.line(corners[side], corners[(side + 1) % corners.len()], thickness, color_of(object.index()));
    }
}

fn draw_skeleton(canvas: &mut Canvas, object: &Finding, line: f32) {
    let points = object.keypoints();
    let color = color_of(object.index());
    let is_mesh = points.len() > MOST_JOINTS;
    let is_seen = |point: &usize| object.keypoint_scores().get(*point).is_none_or(|&score| score >= LEAST_POINT_SCORE);
    for &[from, to] in object.skeleton().iter().filter(|ends| ends.iter().all(is_seen)) {
        canvas.line(points[from], points[to], if is_mesh { line / 2.0 } else { line }, color);
    }
    for point in (0..points.len()).filter(is_seen).map(|point| points[point]) {
        if is_mesh {
            canvas.dot(point, line / 2.0, JOINT_COLOR);
        } else {
            canvas.dot(point, line * 2.5, color);
            canvas.dot(point, line * 1.5, JOINT_COLOR);
        }
    }
}
