//! A segmenter's class for each pixel.

use std::ops::Range;
use std::sync::Arc;

use super::scores::{Activation, rank};
use super::{Call, Postprocessor, Setup, add_floats};
use crate::error::{Result, bail, ensure};
use crate::pipeline::Finding;
use crate::pipeline::decode::Geometry;
use crate::pipeline::description::Lines;
use crate::pipeline::ports::TensorKey;
use crate::tensor::{DType, Shape, TensorType, try_resize};

pub(super) const KEYS: &[&str] = &["labels", "activation", "threshold", "layout", "confidence"];

/// A mask has one byte a pixel.
const MAX_CLASSES: usize = 256;

struct Mask {
    /// Of the mask, of its region, and of the confidences if they are wanted.
    names: (Arc<str>, Arc<str>, Option<Arc<str>>),
    tensor: TensorKey,
    labels: Option<Lines>,
    /// The label of class 0, where the model scores only class 1.
    background: Arc<str>,
    activation: Activation,
    threshold: f32,
    channels_first: bool,
}

pub(super) fn build(setup: &Setup<'_>) -> Result<Box<dyn Postprocessor>> {
    let (fields, name) = (setup.fields, &setup.name);
    let confidence = fields.flag("confidence")?.unwrap_or(false).then(|| format!("{name}_confidence").into());
    let mask = Mask {
        names: (name.clone(), format!("{name}_region").into(), confidence),
        tensor: setup.tensor()?,
        labels: setup.files.lines(fields, "labels")?,
        background: "background".into(),
        activation: Activation::read(fields)?,
        threshold: fields.number("threshold")?.unwrap_or(0.5),
        channels_first: fields.choice("layout", &[("nhwc", false), ("nchw", true)])?,
    };
    if let Some(&[_, first, _, last]) = setup.port(&mask.tensor).and_then(|port| port.spec.shape.as_deref())
        && let channels @ 2.. = if mask.channels_first { first } else { last }
    {
        mask.check_channels(channels as usize)?;
    }
    Ok(Box::new(mask))
}

impl Mask {
    fn check_channels(&self, channels: usize) -> Result<()> {
        ensure!(
            (1..=MAX_CLASSES).contains(&channels),
            LimitExceeded,
            "a mask has 1 to {MAX_CLASSES} classes, not {channels}"
        );
        let names_both = |labels: &&Lines| channels == 1 && labels.lines.len() == 2;
        self.labels
            .iter()
            .filter(|labels| !names_both(labels))
            .try_for_each(|labels| labels.check_count(channels, false))
    }

    fn label(&self, class: usize, is_binary: bool) -> Result<Option<Arc<str>>> {
        let Some(Lines { lines, source, .. }) = &self.labels else { return Ok(None) };
        match (&lines[..], lines.get(class)) {
            ([foreground], _) if is_binary => Ok(Some(if class == 0 { &self.background } else { foreground }.clone())),
            (_, Some(label)) => Ok(Some(label.clone())),
            _ => bail!(SizeMismatch, "{source} has {} entries, but the model gave class {class}", lines.len()),
        }
    }
}

/// The cells along an axis that lie on the picture and not on a letterbox's bars; one at least.
fn visible_cells(geometry: Geometry, axis: usize, cells: usize) -> Range<usize> {
    let (start, len) = (geometry.region[axis], geometry.region[axis + 2] - geometry.region[axis]);
    let [first, end] =
        [axis, axis + 2].map(|edge| ((geometry.visible[edge] - start) / len * cells as f32).round() as usize);
    let first = first.min(cells - 1);
    first..end.clamp(first + 1, cells)
}

impl Postprocessor for Mask {
    fn run(&self, Call { outputs, scene, scratch, answer }: Call<'_>) -> Result<()> {
        let (_, tensor) = outputs.get(&self.tensor)?;
        let (height, width, channels) = match *tensor.shape() {
            [1, channels, height, width] if self.channels_first => (height, width, channels),
            [1, height, width, channels] => (height, width, channels),
            [1, height, width] | [height, width] => (height, width, 1),
            [height, width, channels] if !self.channels_first => (height, width, channels),
            _ => bail!(
                ShapeMismatch,
                "wants [1,height,width,classes] or [1,height,width], got {}",
                Shape::from(tensor.shape())
            ),
        };
        ensure!(width > 0 && height > 0, ShapeMismatch, "the mask is empty");
        let holds_classes = channels == 1 && !tensor.dtype().is_float() && tensor.quantization().is_none();
        if !holds_classes {
            self.check_channels(channels)?;
        }
        let [numbers, pixel, _] = &mut scratch.floats;
        outputs.read(&self.tensor, numbers)?;
        try_resize(pixel, channels, 0.0)?;
        let (geometry, (name, region_name, confidence_name)) = (scene.geometry, &self.names);
        let (columns, rows) = (visible_cells(geometry, 0, width), visible_cells(geometry, 1, height));
        let cells = || rows.clone().flat_map(|y| columns.clone().map(move |x| (x, y)));
        let read_pixel = |x: usize, y: usize, pixel: &mut [f32]| match self.channels_first {
            true => pixel
                .iter_mut()
                .zip(numbers[y * width + x..].iter().step_by(width * height))
                .for_each(|(to, from)| *to = *from),
            false => pixel.copy_from_slice(&numbers[(y * width + x) * channels..][..channels]),
        };

        // For each class, its cells and the edges of the box around them.
        let mut segments = [(0_usize, [usize::MAX, usize::MAX, 0, 0]); MAX_CLASSES];
        let mask = answer.tensors.add(name, TensorType::new(DType::U8, [rows.len(), columns.len()]))?;
        for (cell, (x, y)) in mask.iter_mut().zip(cells()) {
            read_pixel(x, y, pixel);
            let class = if holds_classes {
                ensure!(
                    (0.0..MAX_CLASSES as f32).contains(&pixel[0]),
                    LimitExceeded,
                    "a mask cannot hold class {}",
                    pixel[0]
                );
                pixel[0] as usize
            } else if channels == 1 {
                self.activation.apply(pixel);
                usize::from(pixel[0] > self.threshold)
            } else {
                let better = |best: (usize, f32), (class, &score): (usize, &f32)| {
                    if score > best.1 { (class, score) } else { best }
                };
                pixel.iter().enumerate().fold((0, f32::NEG_INFINITY), better).0
            };
            *cell = class as u8;
            let (count, [left, top, right, _]) = segments[class];
            segments[class] = (count + 1, [left.min(x), top.min(y), right.max(x + 1), y + 1]);
        }

        let fractions =
            |edges: [usize; 4]| std::array::from_fn(|edge| edges[edge] as f32 / [width, height][edge % 2] as f32);
        let region: [f32; 4] = fractions([columns.start, rows.start, columns.end, rows.end]);
        for (edge, to) in add_floats(answer, region_name, &[4])?.iter_mut().enumerate() {
            *to = geometry.to_source(edge % 2, region[edge]);
        }
        if let Some(name) = confidence_name {
            ensure!(!holds_classes, TypeMismatch, "the model gives classes, and no 'confidence'");
            for (pixel, (x, y)) in add_floats(answer, name, &[rows.len(), columns.len(), channels])?
                .chunks_exact_mut(channels)
                .zip(cells())
            {
                read_pixel(x, y, pixel);
                self.activation.apply(pixel);
            }
        }

        let total = (rows.len() * columns.len()) as f32;
        scratch.ranked.clear();
        scratch.ranked.extend(
            (0..MAX_CLASSES)
                .filter(|&class| segments[class].0 > 0)
                .map(|class| (segments[class].0 as f32 / total, class)),
        );
        rank(&mut scratch.ranked, MAX_CLASSES);
        for &(score, index) in &scratch.ranked {
            let (label, bounds) = (
                self.label(index, channels == 1 && !holds_classes)?,
                geometry.box_to_source(fractions(segments[index].1)),
            );
            let (output, keypoints) = (name.clone(), Vec::new());
            answer.findings.push(Finding {
                output,
                index,
                label,
                score,
                bounds: Some(bounds),
                keypoints,
                seconds: None,
            });
        }
        Ok(())
    }
}
