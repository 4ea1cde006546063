//! Ultralytics' exports, which say what they are in a few properties. The defaults are those of its `predict`.

use serde_json::Value;

use super::{Family, python_literal};
use crate::error::{Result, bail, err};
use crate::model::Model;
use crate::pipeline::description::{Fields, Files, Object, to_indices};
use crate::pipeline::ports::{Port, Ports};

const LETTERBOX: &str = r#"{"std": 255, "resize": "letterbox", "pad": 114, "filter": "opencv"}"#;
const STRETCH: &str = r#"{"std": 255, "filter": "opencv"}"#;
const TORCHVISION_CROP: &str = r#"{"std": 255, "resize": "scale_then_crop", "filter": "pillow"}"#;
const TORCHVISION_STRETCH: &str = r#"{"std": 255, "filter": "pillow"}"#;

/// Ultralytics wants more than 0.25, which a quantised score can equal.
const THRESHOLD: f32 = 0.25_f32.next_up();
const MOST_OBJECTS: usize = 300;
const IOU_THRESHOLD: f64 = 0.7;
const YOLOV5_IOU_THRESHOLD: f64 = 0.45;
const BOX_COLUMNS: usize = 4;

/// What an export says of itself.
pub(super) struct Properties {
    values: Object,
    /// Whether it is an export for LiteRT, whose boxes are mostly fractions of the input. All others give pixels.
    is_for_litert: bool,
}

/// What a detector gives for each box.
#[derive(Clone, Copy, PartialEq)]
enum Rows {
    /// A column of its centre, its size and a score for each class.
    Raw,
    /// A row of its centre, its size, its objectness and a score for each class.
    Yolov5,
    /// A row of its edges, its score and its class, with no duplicates to suppress.
    EndToEnd,
    /// As the last, with its centre and size as fractions.
    RtDetr,
}

impl Properties {
    /// Looks in the files that are appended to the model, and then in its own metadata, as ONNX has it.
    pub fn find(model: &Model, files: &Files) -> Result<Option<Self>> {
        let names = files.attached.iter().flat_map(|archive| archive.names());
        for name in names.filter(|name| *name == "metadata.json" || name.ends_with("meta.txt")) {
            let bytes = files.read(name)?;
            let text = String::from_utf8_lossy(&bytes);
            match serde_json::from_str(&text).ok().or_else(|| python_literal::parse(&text)) {
                Some(Value::Object(values)) => return Ok(Self::new(values, true)),
                _ if text.contains("Ultralytics") => bail!(InvalidModel, "Ultralytics' file {name:?} is damaged"),
                _ => {}
            }
        }
        let text_of = |name| Some((name, str::from_utf8(model.metadata(name)?).ok()?));
        Ok(Self::from_texts(model.metadata_names().filter_map(text_of)))
    }

    /// From keys whose values are each as Python prints them.
    fn from_texts<'a>(texts: impl Iterator<Item = (&'a str, &'a str)>) -> Option<Self> {
        let read = |(key, text): (&str, &str)| (key.into(), python_literal::parse(text).unwrap_or_else(|| text.into()));
        Self::new(texts.map(read).collect(), false)
    }

    /// Gives nothing for the properties of some other maker.
    fn new(values: Object, is_for_litert: bool) -> Option<Self> {
        let is_by_ultralytics = values.get("author").is_some_and(|author| author == "Ultralytics");
        let is_export = values.contains_key("names") && (is_by_ultralytics || values.contains_key("stride"));
        is_export.then_some(Self { values, is_for_litert })
    }

    fn fields(&self) -> Fields<'_> {
        Fields::unchecked(&self.values)
    }

    pub fn describe(&self, ports: &Ports) -> Result<Family> {
        let [port] = &ports.inputs[..] else { bail!(Unsupported, "the export has {} inputs", ports.inputs.len()) };
        let channels = self.fields().count("channels", 1..=usize::from(u16::MAX))?.unwrap_or(3);
        let channels_last = port.spec.last_size() == Some(channels);
        let layout = if channels_last { "nhwc" } else { "nchw" };
        let labels = self.fields().read("names", "a name for each class from 0", in_order)?.unwrap_or_default();
        let size = self.fields().read("imgsz", "a height and a width", to_indices)?.unwrap_or_default();

        let mut output = Object::new();
        let input = match self.fields().text("task")?.unwrap_or("detect") {
            "classify" => {
                set(&mut output, "type", "classes");
                if size.first() == size.last() { TORCHVISION_CROP } else { TORCHVISION_STRETCH }
            }
            "semantic" => {
                set(&mut output, "type", "mask");
                set(&mut output, "layout", layout);
                set(&mut output, "threshold", 0);
                LETTERBOX
            }
            task @ ("detect" | "segment" | "pose" | "obb") => {
                let rows = self.describe_objects(task, &ports.outputs, labels.len(), channels_last, &mut output)?;
                if rows == Rows::RtDetr { STRETCH } else { LETTERBOX }
            }
            // Such as depth, whose tensors are the answer.
            _ => LETTERBOX,
        };
        let mut family = Family::parse(input, "[]").ok_or_else(|| err!(Internal, "a family's keys are not JSON"))?;
        set(&mut family.input, "layout", layout);
        if let (None, &[height, width]) = (port.spec.item_size(), &size[..]) {
            let shape = if channels_last { [height, width, channels] } else { [channels, height, width] };
            set(&mut family.input, "shape", &shape[..]);
        }
        if !output.is_empty() {
            set(&mut output, "labels", labels);
            family.outputs.push(output.into());
        }
        Ok(family)
    }

    fn describe_objects(
        &self,
        task: &str,
        ports: &[Port],
        classes: usize,
        channels_last: bool,
        output: &mut Object,
    ) -> Result<Rows> {
        let of_rank = |rank| ports.iter().position(|port| port.spec.shape.as_ref().is_some_and(|it| it.len() == rank));
        // An ONNX file may leave the shapes of its outputs out.
        let boxes = of_rank(3).unwrap_or(0);
        let rows = self.rows(ports.get(boxes).and_then(|port| port.spec.last_size()), classes);
        let is_suppressed = matches!(rows, Rows::EndToEnd | Rows::RtDetr);
        let has_edges = rows == Rows::EndToEnd && task != "obb";
        let order =
            if has_edges { ["left", "top", "right", "bottom"] } else { ["center_x", "center_y", "width", "height"] };
        let is_in_fractions = match rows {
            Rows::Raw | Rows::Yolov5 => self.is_for_litert,
            // Only the older converter, which also put the channels last, divides these by the input's size.
            Rows::EndToEnd => self.is_for_litert && channels_last,
            Rows::RtDetr => true,
        };
        set(output, "type", "detections");
        set(output, "boxes", boxes);
        set(output, "box_order", &order[..]);
        set(output, "box_units", if is_in_fractions { "ratio" } else { "pixels" });
        set(output, "activation", "none");
        set(output, "threshold", THRESHOLD);
        set(output, "top_k", MOST_OBJECTS);
        let after_scores = if is_suppressed {
            set(output, "class_column", BOX_COLUMNS + 1);
            BOX_COLUMNS + 2
        } else if rows == Rows::Yolov5 {
            set(output, "objectness_column", BOX_COLUMNS);
            set(output, "iou_threshold", YOLOV5_IOU_THRESHOLD);
            BOX_COLUMNS + 1 + classes
        } else {
            set(output, "transposed", true);
            set(output, "iou_threshold", IOU_THRESHOLD);
            BOX_COLUMNS + classes
        };

        if let Some(prototypes) = of_rank(4).or((task == "segment").then_some(1)) {
            set(output, "prototypes", prototypes);
            set(output, "mask_column", after_scores);
            set(output, "layout", if channels_last { "nhwc" } else { "nchw" });
        } else if task == "obb" {
            set(output, "angle_column", after_scores);
        } else if task == "pose" {
            set(output, "keypoint_column", after_scores);
            self.describe_keypoints(output)?;
        }
        Ok(rows)
    }

    fn rows(&self, last_size: Option<usize>, classes: usize) -> Rows {
        let is_true = |value: Option<&Value>| value.is_some_and(|value| value == true);
        let embeds_suppression = is_true(self.values.get("args").and_then(|arguments| arguments.get("nms")));
        if self.values.get("head").is_some_and(|head| head == "RTDETRDecoder") {
            Rows::RtDetr
        } else if is_true(self.values.get("end2end")) || embeds_suppression {
            Rows::EndToEnd
        } else if !self.values.contains_key("task") && last_size >= Some(BOX_COLUMNS + 1 + classes) {
            Rows::Yolov5
        } else if last_size == Some(BOX_COLUMNS + 2) {
            // The first exports of YOLOv10 do not say so.
            Rows::EndToEnd
        } else {
            Rows::Raw
        }
    }

    fn describe_keypoints(&self, output: &mut Object) -> Result<()> {
        let shape = self.fields().read("kpt_shape", "two sizes", to_indices)?.unwrap_or_default();
        let [points, numbers @ (2 | 3)] = shape[..] else {
            bail!(InvalidModel, "'kpt_shape' is {shape:?}, and not a number of points with 2 or 3 numbers each");
        };
        set(output, "keypoints", points);
        set(output, "keypoint_scores", numbers == 3);
        set(output, "clip_keypoints", true);
        // Each class has its own list of names, and a pipeline has one for all.
        let lists = self.values.get("kpt_names").and_then(in_order).unwrap_or_default();
        let fits = |names: &&Value| names.as_array().is_some_and(|names| names.len() == points);
        let names = lists.first().filter(fits).filter(|&first| lists.iter().all(|other| other == first));
        if let Some(names) = names {
            set(output, "keypoint_names", names.clone());
        }
        // Ultralytics draws any 17 points as a body.
        if points == 17 && names.is_none_or(|names| names[0] == "nose") {
            set(output, "skeleton", "coco");
        }
        Ok(())
    }
}

fn set(object: &mut Object, key: &str, value: impl Into<Value>) {
    object.insert(key.into(), value.into());
}

/// The values of a list, or of a dictionary whose keys count from 0.
fn in_order(value: &Value) -> Option<Vec<Value>> {
    match value {
        Value::Object(by_number) => (0..by_number.len()).map(|key| by_number.get(&key.to_string()).cloned()).collect(),
        other => other.as_array().cloned(),
    }
}
