//! `serin inspect`: what a model holds, and whether this build can run it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
#[cfg(feature = "pipeline")]
use serin::pipeline::{PipelineOptions, Starter};
use serin::{InterpreterOptions, Model, TensorInfo};

use crate::report::{self, printable, table};
use crate::setup::ModelArgs;

/// List a model's signatures, tensors and operators, and whatever in it is unsupported.
#[derive(Args)]
pub struct Inspect {
    #[command(flatten)]
    model: ModelArgs,
    /// List every tensor too, as names for --fetch.
    #[arg(long)]
    tensors: bool,
    /// Print JSON.
    #[arg(long)]
    json: bool,
}

/// The nodes of one operator.
#[derive(Default)]
struct Uses<'a> {
    count: usize,
    unsupported: BTreeSet<&'a str>,
}

struct Inspection<'a> {
    model: &'a Model,
    operators: BTreeMap<&'a str, Uses<'a>>,
    tensors: Option<Vec<TensorInfo>>,
    /// Why entry points cannot be planned for the shapes that the model declares.
    problems: BTreeSet<String>,
}

impl Inspect {
    pub fn execute(&self, out: &mut dyn Write) -> Result<()> {
        let model = &self.model.load()?;
        let mut operators: BTreeMap<&str, Uses<'_>> = BTreeMap::new();
        for node in model.nodes() {
            let uses = operators.entry(node.composite().unwrap_or(node.operator())).or_default();
            uses.count += 1;
            uses.unsupported.extend(node.unsupported());
        }
        let tensors = self.tensors.then(|| model.tensors().collect());
        let inspection = Inspection { model, operators, tensors, problems: problems(model) };
        Ok(if self.json { report::json(out, &inspection.json()) } else { inspection.print(out) }?)
    }
}

fn problems(model: &Model) -> BTreeSet<String> {
    let names = model.signatures().iter().map(|signature| Some(signature.name()));
    let problem = |name: Option<&str>| {
        let mut options = InterpreterOptions::new();
        if let Some(name) = name {
            options.signature(name);
        }
        Some(options.create(model).and_then(|mut interpreter| interpreter.prepare()).err()?.to_string())
    };
    names.chain([None]).filter_map(problem).collect()
}

impl Inspection<'_> {
    fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        let model = self.model;
        if let Some(version) = model.version() {
            writeln!(out, "GraphDef version {version}")?;
        }
        print_tensors(out, "Inputs", model.inputs())?;
        print_tensors(out, "Outputs", model.outputs())?;
        for signature in model.signatures() {
            let name = printable(signature.name());
            print_tensors(out, &format!("Inputs of signature '{name}'"), signature.inputs())?;
            print_tensors(out, &format!("Outputs of signature '{name}'"), signature.outputs())?;
        }
        if let Some(tensors) = &self.tensors {
            print_tensors(out, "Tensors", tensors)?;
        }
        if model.metadata_names().len() > 0 {
            writeln!(out, "Metadata")?;
            let size = |name| format!("{} bytes", model.metadata(name).unwrap_or_default().len());
            table(out, "<>", model.metadata_names().map(|name| vec![name.to_owned(), size(name)]))?;
        }
        #[cfg(feature = "keras")]
        print_layers(out, model.layers())?;
        writeln!(out, "Operators")?;
        let row = |(name, uses): (&&str, &Uses<'_>)| {
            let note = if uses.unsupported.is_empty() { "" } else { "unsupported" };
            vec![uses.count.to_string(), (*name).to_owned(), note.to_owned()]
        };
        table(out, "><<", self.operators.iter().map(row))?;
        if self.problems.is_empty() {
            writeln!(out, "This build can run the model.")?;
        }
        for problem in &self.problems {
            writeln!(out, "Cannot run with the declared shapes: {problem}")?;
        }
        #[cfg(feature = "pipeline")]
        if let Some(starter) = starter(model) {
            print_starter(out, &starter)?;
        }
        Ok(())
    }

    fn json(&self) -> Value {
        let model = self.model;
        let signatures = model.signatures().iter().map(|signature| {
            let inputs = describe(signature.inputs());
            let outputs = describe(signature.outputs());
            json!({"name": signature.name(), "inputs": inputs, "outputs": outputs})
        });
        let operators = self.operators.iter();
        let operators =
            operators.map(|(name, uses)| json!({"name": name, "count": uses.count, "unsupported": uses.unsupported}));
        let metadata =
            model.metadata_names().map(|name| json!({"name": name, "bytes": model.metadata(name).map(<[u8]>::len)}));
        let mut report = json!({
            "version": model.version(),
            "inputs": describe(model.inputs()),
            "outputs": describe(model.outputs()),
            "signatures": Value::from_iter(signatures),
            "metadata": Value::from_iter(metadata),
            "operators": Value::from_iter(operators),
            "problems": self.problems,
        });
        if let Some(tensors) = &self.tensors {
            report["tensors"] = describe(tensors);
        }
        #[cfg(feature = "keras")]
        if !model.layers().is_empty() {
            report["layers"] = describe_layers(model.layers());
        }
        #[cfg(feature = "pipeline")]
        if let Some(Starter { file, blanks }) = starter(model) {
            report["starter"] = json!({"file": file, "fill_in": Value::from_iter(blanks)});
        }
        report
    }
}

/// Metadata that cannot be read is no reason to show nothing else; `serin run` says what is wrong with it.
#[cfg(feature = "pipeline")]
fn starter(model: &Model) -> Option<Starter> {
    PipelineOptions::starter(model).ok()?
}

#[cfg(feature = "pipeline")]
fn print_starter(out: &mut dyn Write, starter: &Starter) -> io::Result<()> {
    writeln!(out, "\nThe model does not say all that it wants. To run it on files, give this to --pipeline:\n")?;
    let entries = |list: &str| {
        let entries = starter.file[list].as_array().into_iter().flatten();
        entries.map(|entry| format!("\n    {entry}")).collect::<Vec<_>>().join(",")
    };
    writeln!(out, "{{\n  \"inputs\": [{}\n  ],\n  \"outputs\": [{}\n  ]\n}}\n", entries("inputs"), entries("outputs"))?;
    writeln!(out, "First fill in")?;
    table(out, "<<", starter.blanks.iter().map(|&(key, advice)| vec![key.to_owned(), advice.to_owned()]))
}

fn print_tensors(out: &mut dyn Write, title: &str, tensors: &[TensorInfo]) -> io::Result<()> {
    let row = |(index, tensor): (usize, &TensorInfo)| {
        let quantization = tensor.quantization().map(|quantization| match quantization.uniform() {
            Some((scale, zero_point)) => format!("scale {scale}, zero point {zero_point}"),
            None => format!("{} scales along axis {}", quantization.scales().len(), quantization.axis()),
        });
        let free = Vec::from_iter(dimension_names(tensor).into_iter().flatten());
        let note = quantization.unwrap_or_else(|| free.join(", "));
        vec![index.to_string(), tensor.name().to_owned(), tensor.to_string(), note]
    };
    writeln!(out, "{title}")?;
    table(out, "><<<", tensors.iter().enumerate().map(row))
}

/// For each axis.
fn dimension_names(tensor: &TensorInfo) -> Vec<Option<&str>> {
    (0..tensor.shape().unwrap_or_default().len()).map(|axis| tensor.dimension_name(axis)).collect()
}

#[cfg(feature = "keras")]
fn print_layers(out: &mut dyn Write, layers: &[serin::keras::LayerSummary]) -> io::Result<()> {
    if layers.is_empty() {
        return Ok(());
    }
    let shape = |shape: &Vec<Option<usize>>| {
        let sizes: Vec<String> =
            shape.iter().map(|size| size.map_or("?".to_owned(), |size| size.to_string())).collect();
        format!("[{}]", sizes.join(","))
    };
    let rows = layers.iter().map(|layer| {
        let shapes: Vec<String> = layer.output_shapes.iter().map(shape).collect();
        vec![layer.name.clone(), layer.class_name.clone(), shapes.join(" "), layer.parameters.to_string()]
    });
    writeln!(out, "Layers, with {} parameters", layers.iter().map(|layer| layer.parameters).sum::<u64>())?;
    table(out, "<<<>", rows)
}

#[cfg(feature = "keras")]
fn describe_layers(layers: &[serin::keras::LayerSummary]) -> Value {
    let describe = |layer: &serin::keras::LayerSummary| {
        let sizes =
            |shape: &Vec<Option<usize>>| Value::from_iter(shape.iter().map(|size| size.map_or(json!(-1), Value::from)));
        let shapes = Value::from_iter(layer.output_shapes.iter().map(sizes));
        json!({"name": layer.name, "class_name": layer.class_name, "output_shapes": shapes, "parameters": layer.parameters})
    };
    layers.iter().map(describe).collect()
}

fn describe(tensors: &[TensorInfo]) -> Value {
    let describe = |tensor: &TensorInfo| {
        let size = |(axis, &size): (usize, &usize)| if tensor.is_free(axis) { json!(-1) } else { json!(size) };
        let quantization = tensor
            .quantization()
            .map(|q| json!({"scales": q.scales(), "zero_points": q.zero_points(), "axis": q.axis()}));
        json!({
            "name": tensor.name(),
            "tensor_name": tensor.tensor_name(),
            "dtype": tensor.dtype().name(),
            "shape": tensor.shape().map(|shape| Value::from_iter(shape.iter().enumerate().map(size))),
            "dimension_names": dimension_names(tensor),
            "quantization": quantization,
        })
    };
    tensors.iter().map(describe).collect()
}
