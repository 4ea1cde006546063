//! The pipeline that a model's `TFLITE_METADATA` describes, with plain tensors wherever it is silent.

use serde_json::{Value, json};

use super::{Fields, Files, Object};
use crate::error::{Result, ensure};
use crate::import::flatbuffer::{Reader, Table};
use crate::model::Model;
use crate::pipeline::ports::{Port, Ports};
use crate::tensor::DType;

mod subgraph {
    pub const INPUTS: u16 = 2;
    pub const OUTPUTS: u16 = 3;
    pub const INPUT_UNITS: u16 = 5;
    pub const CUSTOM: u16 = 9;
}

/// The members of the union `ContentProperties`.
mod content {
    pub const IMAGE: u8 = 2;
    pub const BOXES: u8 = 3;
    pub const AUDIO: u8 = 4;
}

/// The members of the union `ProcessUnitOptions`.
mod unit {
    pub const NORMALIZATION: u8 = 1;
    pub const CALIBRATION: u8 = 2;
    pub const THRESHOLD: u8 = 3;
    pub const WORDPIECE: u8 = 4;
    pub const SENTENCEPIECE: u8 = 5;
    pub const REGEX: u8 = 6;
}

/// The values of `AssociatedFileType`.
mod file {
    pub const AXIS_LABELS: u8 = 2;
    pub const VALUE_LABELS: u8 = 3;
    pub const CALIBRATION: u8 = 4;
}

/// What the metadata says of one input or output.
struct Described<'a> {
    position: usize,
    port: &'a Port,
    name: String,
    content: u8,
    properties: Table<'a>,
    units: Vec<Table<'a>>,
    files: Vec<Table<'a>>,
}

impl<'a> Described<'a> {
    fn all(ports: &'a [Port], tables: &[Table<'a>]) -> Result<Vec<Self>> {
        let describe = |(position, port): (usize, &'a Port)| {
            let table = port.primary_position.and_then(|at| tables.get(at).copied()).unwrap_or_default();
            let content = table.table(3)?;
            Ok(Self {
                position,
                port,
                name: table.string(0)?.into(),
                content: content.get(0)?,
                properties: content.table(1)?,
                units: table.tables(4)?,
                files: table.tables(6)?,
            })
        };
        ports.iter().enumerate().map(describe).collect()
    }

    /// The name of the first file of this kind; any others are its translations.
    fn file(&self, kind: u8) -> Result<Option<String>> {
        for file in &self.files {
            if file.get::<u8>(2)? == kind {
                return Ok(Some(file.string(0)?.into()));
            }
        }
        Ok(None)
    }

    fn labels(&self) -> Result<Option<String>> {
        Ok(self.file(file::AXIS_LABELS)?.or(self.file(file::VALUE_LABELS)?))
    }

    fn is_called(&self, words: &[&str]) -> bool {
        let name = if self.name.is_empty() { &self.port.name } else { &self.name }.to_ascii_lowercase();
        words.iter().any(|word| name.contains(word))
    }
}

fn find_unit<'a>(units: &[Table<'a>], kind: u8) -> Result<Option<Table<'a>>> {
    for unit in units {
        if unit.get::<u8>(0)? == kind {
            return Ok(Some(unit.table(1)?));
        }
    }
    Ok(None)
}

/// The root of the custom metadata with this name, as MediaPipe's tools write it.
fn find_custom<'a>(subgraph: Table<'a>, name: &str) -> Result<Table<'a>> {
    for custom in subgraph.tables(subgraph::CUSTOM)? {
        if custom.bytes(0)? == name.as_bytes() {
            return custom.nested(1);
        }
    }
    Ok(Table::default())
}

pub(super) fn describe(model: &Model, files: &Files, ports: &Ports) -> Result<Object> {
    let mut reader = None;
    let mut subgraph = Table::default();
    if let Some(bytes) = model.metadata("TFLITE_METADATA") {
        ensure!(bytes.get(4..8) == Some(b"M001"), Unsupported, "its schema is not M001, the one that Serin reads");
        subgraph = reader.insert(Reader::new(bytes)).root()?.tables(3)?.first().copied().unwrap_or_default();
    }
    let inputs = Described::all(&ports.inputs, &subgraph.tables(subgraph::INPUTS)?)?;
    let outputs = Described::all(&ports.outputs, &subgraph.tables(subgraph::OUTPUTS)?)?;
    let lists =
        [("inputs", describe_inputs(subgraph, &inputs)?), ("outputs", describe_outputs(subgraph, &outputs, files)?)];
    let without_nulls = |mut entry: Value| {
        entry.as_object_mut().into_iter().for_each(|entry| entry.retain(|_, value| !value.is_null()));
        entry
    };
    Ok(lists.into_iter().map(|(key, list)| (key.into(), list.into_iter().map(without_nulls).collect())).collect())
}

fn describe_inputs(subgraph: Table<'_>, inputs: &[Described<'_>]) -> Result<Vec<Value>> {
    // A tokeniser of the whole subgraph fills the three inputs of a BERT model.
    if let Some(mut text) = tokenizer(&subgraph.tables(subgraph::INPUT_UNITS)?)?.filter(|_| inputs.len() <= 3) {
        let called = |words| inputs.iter().find(|input| input.is_called(words)).map(|input| input.position);
        let (mask, segments) = (called(&["mask"]), called(&["segment", "type"]));
        let mut others = (0..inputs.len()).filter(|&at| Some(at) != mask && Some(at) != segments);
        text["name"] = "text".into();
        text["tensor"] = others.next().into();
        text["segments_tensor"] = segments.or_else(|| others.next_back().filter(|_| inputs.len() == 3)).into();
        text["mask_tensor"] =
            mask.or((0..inputs.len()).rfind(|&at| text["tensor"] != at && text["segments_tensor"] != at)).into();
        return Ok(vec![text]);
    }
    let describe = |input: &Described<'_>| {
        let mut entry = describe_input(input)?;
        let is_unique = inputs.iter().filter(|other| other.name == input.name).count() == 1;
        entry["name"] = if is_unique && !input.name.is_empty() { &input.name } else { &input.port.name }[..].into();
        entry["tensor"] = input.position.into();
        Ok(entry)
    };
    inputs.iter().map(describe).collect()
}

fn describe_input(input: &Described<'_>) -> Result<Value> {
    let spec = &input.port.spec;
    let normalization = find_unit(&input.units, unit::NORMALIZATION)?;
    let holds_pixels = spec.dtype == DType::U8 && matches!(spec.shape.as_deref(), Some([1 | -1, _, _, 3]));
    if input.content == content::IMAGE || holds_pixels {
        // A uint8 input takes the pixels as they are: its quantisation stands for the normalisation.
        let normalization = normalization.filter(|_| spec.dtype != DType::U8).unwrap_or_default();
        let (mean, std) = (normalization.optional_vector::<f32>(0)?, normalization.optional_vector::<f32>(1)?);
        return Ok(json!({"type": "image", "mean": mean, "std": std}));
    }
    if input.content == content::AUDIO {
        let (rate, channels) = (input.properties.get::<u32>(0)?, input.properties.get::<u32>(1)?);
        return Ok(json!({"type": "audio", "sample_rate": rate, "channels": channels.max(1)}));
    }
    Ok(tokenizer(&input.units)?.unwrap_or_else(|| json!({})))
}

fn tokenizer(units: &[Table<'_>]) -> Result<Option<Value>> {
    let first_file = |options: Table<'_>, field| -> Result<String> {
        Ok(options.tables(field)?.first().copied().unwrap_or_default().string(0)?.into())
    };
    Ok(if let Some(options) = find_unit(units, unit::REGEX)? {
        let (pattern, vocabulary) = (options.string(0)?, first_file(options, 1)?);
        Some(json!({"type": "text", "tokenizer": "regex", "pattern": pattern, "vocabulary": vocabulary}))
    } else if let Some(options) = find_unit(units, unit::WORDPIECE)? {
        Some(json!({"type": "text", "tokenizer": "wordpiece", "vocabulary": first_file(options, 0)?}))
    } else if let Some(options) = find_unit(units, unit::SENTENCEPIECE)? {
        Some(
            json!({"type": "text", "tokenizer": "sentencepiece", "vocabulary": first_file(options, 0)?, "lowercase": true}),
        )
    } else {
        None
    })
}

fn describe_outputs(subgraph: Table<'_>, outputs: &[Described<'_>], files: &Files) -> Result<Vec<Value>> {
    if let Some(detections) = detections(subgraph, outputs)? {
        return Ok(vec![detections]);
    }
    let describe = |output: &Described<'_>| {
        let shape = output.port.spec.shape.as_deref().unwrap_or_default();
        let mut entry = json!({"tensor": output.position});
        if output.content == content::IMAGE && (output.labels()?.is_some() || output.is_called(&["mask", "segment"])) {
            let activation = find_custom(subgraph, "SEGMENTER_METADATA")?.get::<u8>(0)?;
            entry["activation"] =
                [None, Some("sigmoid"), Some("softmax")].get(activation as usize).copied().flatten().into();
            entry["labels"] = output.labels()?.into();
            entry["type"] = "mask".into();
        } else if output.file(file::AXIS_LABELS)?.is_some()
            || output.is_called(&["probabilit"]) && subgraph.is_present()
        {
            add_scoring(&mut entry, output)?;
            entry["labels"] = output.labels()?.into();
            // The tools that write metadata can list several outputs in another order than the model's.
            if outputs.len() > 1
                && let Some(labels) =
                    entry.as_object().and_then(|entry| files.lines(Fields::unchecked(entry), "labels").ok()?)
                && shape.last().is_some_and(|&classes| classes > 0 && classes != labels.lines.len() as i64)
            {
                log::warn!("{} does not fit output '{}', which stays a tensor", labels.source, output.port.name);
                return Ok(json!({"tensor": output.position}));
            }
            entry["type"] = "classes".into();
        } else if subgraph.is_present()
            && (output.is_called(&["embedding"]) || outputs.len() == 1 && is_bare_vector(output))
        {
            entry["type"] = "embedding".into();
        }
        // With several outputs, names tell their findings apart.
        if outputs.len() > 1 && entry.get("type").is_some() {
            entry["name"] = output.port.name.as_str().into();
        }
        Ok(entry)
    };
    outputs.iter().map(describe).collect()
}

/// Embedding models are published with metadata that says nothing of their one output.
fn is_bare_vector(output: &Described<'_>) -> bool {
    const SHORTEST: i64 = 8;
    let is_vector = matches!(
        output.port.spec.shape.as_deref(),
        Some([1 | -1, SHORTEST..=i64::MAX] | [1 | -1, 1, 1, SHORTEST..=i64::MAX])
    );
    is_vector && (output.content == 0 || output.is_called(&["feature"]))
}

fn add_scoring(entry: &mut Value, scores: &Described<'_>) -> Result<()> {
    if let Some(options) = find_unit(&scores.units, unit::THRESHOLD)? {
        entry["threshold"] = options.get::<f32>(0)?.into();
    }
    if let Some(options) = find_unit(&scores.units, unit::CALIBRATION)? {
        let transform = ["identity", "log", "inverse_logistic"].get(options.get::<u8>(0)? as usize);
        entry["calibration"] = scores.file(file::CALIBRATION)?.into();
        entry["calibration_transform"] = (*transform.unwrap_or(&"unknown")).into();
        entry["calibration_default"] = options.get::<f32>(1)?.into();
    }
    Ok(())
}

fn detections(subgraph: Table<'_>, outputs: &[Described<'_>]) -> Result<Option<Value>> {
    let Some(boxes) = outputs.iter().find(|output| output.content == content::BOXES) else {
        let is_ssd = outputs.len() == 4
            && outputs.iter().all(|output| output.port.name.starts_with("TFLite_Detection_PostProcess"));
        return Ok(is_ssd.then(|| json!({"type": "detections", "boxes": 0, "classes": 1, "scores": 2, "count": 3})));
    };
    let others: Vec<&Described<'_>> = outputs.iter().filter(|output| output.position != boxes.position).collect();
    let called = |words| others.iter().copied().find(|output| output.is_called(words));
    let (scores, classes, count) =
        match (&others[..], called(&["score"]), called(&["categor", "class"]), called(&["num", "count"])) {
            ([scores], ..) => (*scores, None, None),
            (_, Some(scores), Some(classes), count) if scores.position != classes.position => {
                (scores, Some(classes), count)
            }
            ([classes, scores, count], ..) => (*scores, Some(*classes), Some(*count)),
            _ => return Ok(None),
        };
    let position = |output: Option<&Described<'_>>| output.map(|output| output.position);
    let mut entry = json!({
        "type": "detections",
        "boxes": boxes.position,
        "scores": scores.position,
        "classes": position(classes),
        "count": position(count),
        "labels": classes.unwrap_or(scores).labels()?.or(scores.labels()?),
    });
    add_scoring(&mut entry, scores)?;

    let detector = find_custom(subgraph, "DETECTOR_METADATA")?;
    if detector.is_present() {
        add_anchors(&mut entry, detector)?;
        return Ok(Some(entry));
    }
    let edges = match boxes.properties.get::<u8>(1)? {
        2 => ["left", "top", "width", "height"],
        3 => ["center_x", "center_y", "width", "height"],
        _ => ["left", "top", "right", "bottom"],
    };
    let order = boxes.properties.optional_vector::<u32>(0)?.filter(|order| !order.is_empty());
    let order = order.unwrap_or_else(|| vec![0, 1, 2, 3]);
    entry["box_order"] = order.iter().map(|&edge| edges.get(edge as usize).copied()).collect();
    entry["box_units"] = if boxes.properties.get::<u8>(2)? == 1 { "pixels" } else { "ratio" }.into();
    Ok(Some(entry))
}

/// Reads MediaPipe's `ObjectDetectorOptions`.
fn add_anchors(entry: &mut Value, detector: Table<'_>) -> Result<()> {
    let four = |table: Table<'_>, first: u16| {
        (first..first + 4).map(|field| table.get::<f32>(field)).collect::<Result<Value>>()
    };
    let decoding = detector.table(2)?;
    entry["anchors"] =
        detector.table(1)?.table(0)?.tables(0)?.into_iter().map(|anchor| four(anchor, 0)).collect::<Result<_>>()?;
    entry["box_order"] = json!(["center_y", "center_x", "height", "width"]);
    entry["box_scale"] = four(decoding, 6)?;
    entry["exponential_size"] = decoding.flag(10)?.into();
    entry["activation"] = decoding.flag(11)?.then_some("sigmoid").into();
    if decoding.size_or(4, 0)? > 0 {
        entry["keypoint_column"] = decoding.size_or(3, 0)?.into();
        entry["keypoints"] = decoding.size_or(4, 0)?.into();
        entry["keypoint_step"] = decoding.size_or(5, 2)?.into();
    }
    Ok(())
}
