//! The pipeline that a model's graph and its `TFLITE_METADATA` describe, with plain tensors wherever both are silent.
//!
//! What the metadata leaves open is set as MediaPipe and TensorFlow Lite's Task library set it, since models with
//! metadata are published for those two.

mod detector;
mod inputs;
mod outputs;
mod schema;

use schema::{custom, file, subgraph, tensor, union};
use serde_json::Value;

use super::families::Family;
use super::{Fields, Files, Object, entries};
use crate::error::{Result, ensure};
use crate::import::flatbuffer::{Reader, Table};
use crate::model::Model;
use crate::pipeline::ports::{Port, Ports, TensorKey};

/// A pipeline as the model itself describes it.
#[derive(Default)]
pub(super) struct Described {
    pub pipeline: Object,
    /// The positions of the float inputs that take a picture, but do not say in what range.
    pub unscaled_images: Vec<usize>,
}

impl Described {
    /// If it `seeks_family` and the model has one, that describes the outputs in place of the metadata.
    pub fn new(model: &Model, files: &Files, ports: &Ports, seeks_family: bool) -> Result<Self> {
        let mut reader = None;
        let mut main = Table::default();
        if let Some(bytes) = model.metadata("TFLITE_METADATA") {
            let is_known = bytes.get(schema::IDENTIFIER_BYTES) == Some(schema::IDENTIFIER);
            ensure!(is_known, Unsupported, "its schema is not M001, the one that Serin reads");
            main = first_table(reader.insert(Reader::new(bytes)).root()?, schema::model::SUBGRAPHS)?;
        }
        let inputs = Annotated::all(&ports.inputs, &main.tables(subgraph::INPUTS)?)?;
        let mut pipeline = Object::new();
        pipeline.insert("inputs".into(), without_nulls(inputs::describe(main, &inputs)?));
        let mut described = Self { pipeline, unscaled_images: inputs::unscaled_images(&inputs)? };

        let knows_range = described.pipeline["inputs"][0]["type"] == "image" && described.unscaled_images.is_empty();
        // A detector that lists its own anchors may only look like one of a family.
        let seeks_family = seeks_family && !find_custom(main, schema::detector::NAME)?.is_present();
        if seeks_family && let Some(family) = Family::find(model, files, ports, knows_range)? {
            described.adopt(family);
        } else {
            let outputs = Annotated::all(&ports.outputs, &main.tables(subgraph::OUTPUTS)?)?;
            described.pipeline.insert("outputs".into(), without_nulls(outputs::describe(main, &outputs, files)?));
        }
        Ok(described)
    }

    pub fn adopt(&mut self, family: Family) {
        if let Some(input) = self.pipeline["inputs"][0].as_object_mut() {
            input.insert("type".into(), "image".into());
            // The family knows the range better than metadata that a converter filled with defaults.
            if family.input.contains_key("std") {
                input.remove("mean");
                self.unscaled_images.clear();
            }
            input.extend(family.input);
        }
        self.pipeline.insert("outputs".into(), family.outputs.into());
    }

    /// Refuses to guess a picture's range, once the pipeline files have had their say.
    pub fn check_scaled(&self, ports: &Ports) -> Result<()> {
        for entry in entries(&self.pipeline, "inputs")? {
            let fields = Fields::unchecked(entry);
            let position = TensorKey::read(fields, "tensor")?.and_then(|key| key.find(&ports.inputs).ok());
            let Some(position) = position.filter(|position| self.unscaled_images.contains(position)) else { continue };
            let is_image = fields.get("type").is_some_and(|kind| kind == "image");
            ensure!(
                !is_image || ["mean", "std", "decoder"].iter().any(|key| fields.get(key).is_some()),
                InvalidArgument,
                "the metadata does not say in what range '{}' takes a picture: set 'mean' and 'std' in a pipeline file",
                ports.inputs[position].name.escape_debug()
            );
        }
        Ok(())
    }
}

fn without_nulls(mut entries: Vec<Value>) -> Value {
    for entry in entries.iter_mut().filter_map(Value::as_object_mut) {
        entry.retain(|_, value| !value.is_null());
    }
    entries.into()
}

/// One input or output, with what the metadata says of it.
struct Annotated<'a> {
    position: usize,
    port: &'a Port,
    name: String,
    /// One of [`schema::content`].
    content: u8,
    properties: Table<'a>,
    units: Vec<Table<'a>>,
    files: Vec<Table<'a>>,
}

impl<'a> Annotated<'a> {
    fn all(ports: &'a [Port], tables: &[Table<'a>]) -> Result<Vec<Self>> {
        let annotate = |(position, port): (usize, &'a Port)| {
            let table = port.primary_position.and_then(|at| tables.get(at).copied()).unwrap_or_default();
            let content = table.table(tensor::CONTENT)?;
            Ok(Self {
                position,
                port,
                name: table.string(tensor::NAME)?.into(),
                content: content.get(union::KIND)?,
                properties: content.table(union::VALUE)?,
                units: table.tables(tensor::UNITS)?,
                files: table.tables(tensor::FILES)?,
            })
        };
        ports.iter().enumerate().map(annotate).collect()
    }

    /// The name of the first file of this kind; any others are its translations.
    fn file(&self, kind: u8) -> Result<Option<String>> {
        for table in &self.files {
            if table.get::<u8>(file::KIND)? == kind {
                return Ok(Some(table.string(file::NAME)?.into()));
            }
        }
        Ok(None)
    }

    fn labels(&self) -> Result<Option<String>> {
        Ok(self.file(file::KIND_AXIS_LABELS)?.or(self.file(file::KIND_VALUE_LABELS)?))
    }

    fn is_called(&self, words: &[&str]) -> bool {
        let name = if self.name.is_empty() { &self.port.name } else { &self.name }.to_ascii_lowercase();
        words.iter().any(|word| name.contains(word))
    }
}

/// The first of a list of tables, or an absent one.
fn first_table(table: Table<'_>, field: u16) -> Result<Table<'_>> {
    Ok(table.tables(field)?.first().copied().unwrap_or_default())
}

/// The options of the first processing unit of this kind.
fn find_unit<'a>(units: &[Table<'a>], kind: u8) -> Result<Option<Table<'a>>> {
    for unit in units {
        if unit.get::<u8>(union::KIND)? == kind {
            return Ok(Some(unit.table(union::VALUE)?));
        }
    }
    Ok(None)
}

/// The root of the custom metadata with this name, as MediaPipe's tools write it.
fn find_custom<'a>(main: Table<'a>, name: &str) -> Result<Table<'a>> {
    for table in main.tables(subgraph::CUSTOM)? {
        if table.bytes(custom::NAME)? == name.as_bytes() {
            return table.nested(custom::DATA);
        }
    }
    Ok(Table::default())
}
