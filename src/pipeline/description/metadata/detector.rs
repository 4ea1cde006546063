//! Which outputs are a detector's, and how to read its boxes.

use serde_json::{Value, json};

use super::outputs::add_scoring;
use super::schema::{boxes, content, decoding, detector};
use super::{Annotated, find_custom};
use crate::error::Result;
use crate::import::flatbuffer::Table;
use crate::pipeline::roles::{DetectedPart, Role};

/// MediaPipe drops a box that overlaps a better one of any class by more than this.
const MEDIAPIPE_IOU_THRESHOLD: f64 = 0.3;

struct Parts<'a> {
    boxes: &'a Annotated<'a>,
    scores: &'a Annotated<'a>,
    classes: Option<&'a Annotated<'a>>,
    count: Option<&'a Annotated<'a>>,
}

/// The pipeline's outputs, if the model is a detector.
pub(super) fn describe<'a>(main: Table<'_>, outputs: &'a [Annotated<'a>]) -> Result<Option<Vec<Value>>> {
    // The graph comes first: metadata is often written in TensorFlow 1's order for a model of TensorFlow 2.
    if let Some(parts) = Parts::by_role(outputs) {
        let mut entry = parts.entry()?;
        for output in outputs {
            if entry["labels"].is_null() {
                entry["labels"] = output.labels()?.into();
            }
        }
        let others = outputs.iter().filter(|output| !matches!(output.port.role, Role::Detected { .. }));
        let others = others.map(|output| json!({"tensor": output.position}));
        return Ok(Some(std::iter::once(entry).chain(others).collect()));
    }
    let Some(parts) = Parts::by_metadata(outputs) else { return Ok(None) };
    let mut entry = parts.entry()?;
    match find_custom(main, detector::NAME)? {
        options if options.is_present() => add_mediapipe_decoding(&mut entry, options)?,
        _ => add_box_layout(&mut entry, parts.boxes.properties)?,
    }
    Ok(Some(vec![entry]))
}

impl<'a> Parts<'a> {
    fn by_role(outputs: &'a [Annotated<'a>]) -> Option<Self> {
        let find = |wanted| {
            outputs.iter().find(|output| matches!(output.port.role, Role::Detected { part, .. } if part == wanted))
        };
        Some(Self {
            boxes: find(DetectedPart::Boxes)?,
            scores: find(DetectedPart::Scores)?,
            classes: Some(find(DetectedPart::Classes)?),
            count: find(DetectedPart::Count),
        })
    }

    fn by_metadata(outputs: &'a [Annotated<'a>]) -> Option<Self> {
        let boxes = outputs.iter().find(|output| output.content == content::BOXES)?;
        let others: Vec<_> = outputs.iter().filter(|output| output.position != boxes.position).collect();
        let called = |words| others.iter().copied().find(|output| output.is_called(words));
        match (&others[..], called(&["score"]), called(&["categor", "class"])) {
            ([scores], ..) => Some(Self { boxes, scores, classes: None, count: None }),
            (_, Some(scores), Some(classes)) if scores.position != classes.position => {
                Some(Self { boxes, scores, classes: Some(classes), count: called(&["num", "count"]) })
            }
            ([classes, scores, count], ..) => Some(Self { boxes, scores, classes: Some(classes), count: Some(count) }),
            _ => None,
        }
    }

    fn entry(&self) -> Result<Value> {
        let mut entry = json!({
            "type": "detections",
            "boxes": self.boxes.position,
            "scores": self.scores.position,
            "classes": self.classes.map(|output| output.position),
            "count": self.count.map(|output| output.position),
            "labels": self.classes.unwrap_or(self.scores).labels()?.or(self.scores.labels()?),
        });
        add_scoring(&mut entry, self.scores)?;
        Ok(entry)
    }
}

fn add_box_layout(entry: &mut Value, properties: Table<'_>) -> Result<()> {
    let names = match properties.get::<u8>(boxes::KIND)? {
        boxes::KIND_UPPER_LEFT => ["left", "top", "width", "height"],
        boxes::KIND_CENTER => ["center_x", "center_y", "width", "height"],
        _ => ["left", "top", "right", "bottom"],
    };
    // The list gives the column of each name, and a pipeline file wants the name of each column.
    entry["box_order"] = match properties.optional_vector::<u32>(boxes::COLUMNS)? {
        Some(columns) if !columns.is_empty() => {
            let name_of = |column| names.get(columns.iter().position(|&other| other as usize == column)?).copied();
            (0..columns.len()).map(name_of).collect()
        }
        _ => json!(names),
    };
    if properties.get::<u8>(boxes::UNITS)? == boxes::UNITS_PIXELS {
        entry["box_units"] = "pixels".into();
    }
    Ok(())
}

fn add_mediapipe_decoding(entry: &mut Value, options: Table<'_>) -> Result<()> {
    let floats = |table: Table<'_>, fields: [u16; 4]| -> Result<Value> {
        fields.into_iter().map(|field| table.get::<f32>(field)).collect()
    };
    let anchors =
        options.table(detector::ANCHOR_OPTIONS)?.table(detector::FIXED_ANCHORS)?.tables(detector::ANCHOR_LIST)?;
    let coding = options.table(detector::DECODING)?;
    entry["anchors"] =
        anchors.into_iter().map(|anchor| floats(anchor, detector::ANCHOR_FIELDS)).collect::<Result<_>>()?;
    entry["box_order"] = json!(["center_y", "center_x", "height", "width"]);
    entry["box_scale"] = floats(coding, decoding::SCALES)?;
    entry["exponential_size"] = coding.flag(decoding::EXPONENTIAL_SIZE)?.into();
    entry["activation"] = if coding.flag(decoding::SIGMOID)? { "sigmoid" } else { "none" }.into();
    entry["iou_threshold"] = MEDIAPIPE_IOU_THRESHOLD.into();
    entry["suppress_across_classes"] = true.into();
    let keypoints = coding.size_or(decoding::KEYPOINTS, 0)?;
    if keypoints > 0 {
        entry["keypoints"] = keypoints.into();
        entry["keypoint_column"] = coding.size_or(decoding::KEYPOINT_COLUMN, 0)?.into();
        entry["keypoint_step"] = coding.size_or(decoding::KEYPOINT_STEP, 2)?.into();
    }
    Ok(())
}
