//! Answers as text for people, and as JSON for scripts.

use std::collections::HashSet;
use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};
use serin::pipeline::{Answer, Finding, TurnedBox};
use serin::{DType, TensorView};

use crate::report::{printable, table};
use crate::summary;

pub fn text(out: &mut dyn Write, title: Option<&str>, answer: &Answer) -> Result<()> {
    if let Some(title) = title {
        writeln!(out, "{}", printable(title))?;
    }
    // An object's own findings stay with it, whatever their output.
    let output_of = |finding: &Finding| finding.parent().map(|parent| answer.findings()[parent].output());
    let is_same_group = |a: &Finding, b: &Finding| {
        output_of(a).unwrap_or(a.output()) == output_of(b).unwrap_or(b.output()) && a.seconds() == b.seconds()
    };
    let groups = || answer.findings().chunk_by(is_same_group);
    let has_several_outputs = groups().any(|group| group[0].output() != answer.findings()[0].output());
    for group in groups() {
        let output = has_several_outputs.then(|| printable(group[0].output()));
        let seconds = group[0].seconds().map(|[start, end]| format!("{start:.2} to {end:.2} s"));
        let heading: Vec<String> = output.into_iter().chain(seconds).collect();
        if !heading.is_empty() {
            writeln!(out, "{}:", heading.join(", "))?;
        }
        table(out, "><<", group.iter().map(row))?;
    }
    // The findings of a mask or a transcript say all that its tensor would.
    let is_explained = |name: &str| {
        groups().any(|group| [group[0].output(), &format!("{}_region", group[0].output())].contains(&name))
    };
    for (name, tensor) in answer.tensors().filter(|(name, _)| !is_explained(name)) {
        summary::print(out, name, &tensor)?;
    }
    if answer.findings().is_empty() && answer.tensors().len() == 0 {
        writeln!(out, "  nothing found")?;
    }
    Ok(())
}

fn row(finding: &Finding) -> Vec<String> {
    let describe = |[left, top, right, bottom]: [f32; 4]| format!("({left:.0}, {top:.0}) to ({right:.0}, {bottom:.0})");
    let points = finding.keypoints().len();
    let place = [
        finding.bounds().map(describe),
        finding.turned_box().map(|turned| format!("turned by {:.0}°", turned.angle.to_degrees())),
        (points > 1).then(|| format!("{points} points")),
        finding.mask().map(|_| "a mask".into()),
    ];
    let indent = if finding.parent().is_some() { "  " } else { "" };
    let place: Vec<String> = place.into_iter().flatten().collect();
    vec![format!("{:.3}", finding.score()), format!("{indent}{}", name(finding)), place.join(", ")]
}

/// The label, or else the number of the class.
pub fn name(finding: &Finding) -> String {
    if finding.label().is_empty() { format!("class {}", finding.index()) } else { finding.label().into() }
}

/// Prints element `index` of a list of `count`, on a line of its own.
pub fn json(out: &mut dyn Write, title: &str, answer: &Result<Answer>, index: usize, count: usize) -> Result<()> {
    let object = match answer {
        Ok(answer) => object(title, answer)?,
        Err(error) => json!({"input": title, "error": format!("{error:#}")}),
    };
    let before = if index == 0 { "[" } else { " " };
    let after = if index + 1 == count { "]" } else { "," };
    Ok(writeln!(out, "{before}{object}{after}")?)
}

pub fn object(title: &str, answer: &Answer) -> Result<Value> {
    let mut object = json!({"input": title});
    // The macro would copy these, which for a long sound are many.
    object["findings"] = answer.findings().iter().map(finding).collect();
    object["tensors"] = tensors(answer)?;
    Ok(object)
}

/// By their names or, if an object could not hold them all so, by their positions.
fn tensors(answer: &Answer) -> Result<Value> {
    let names: HashSet<&str> = answer.tensors().map(|(name, _)| name).collect();
    let are_distinct = names.len() == answer.tensors().len();
    let key = |position: usize, name: &str| if are_distinct { name.to_owned() } else { position.to_string() };
    answer.tensors().enumerate().map(|(position, (name, view))| Ok((key(position, name), tensor(view)?))).collect()
}

/// With only the digits that a 32-bit float has.
fn number(value: f32) -> Value {
    value.to_string().parse::<f64>().map_or(Value::Null, Value::from)
}

fn numbers(values: &[f32]) -> Value {
    values.iter().copied().map(number).collect()
}

fn finding(finding: &Finding) -> Value {
    let mut object = json!({
        "output": finding.output(),
        "index": finding.index(),
        "label": finding.label(),
        "score": number(finding.score()),
    });
    if let Some(bounds) = finding.bounds() {
        object["bounds"] = numbers(&bounds);
    }
    if let Some(TurnedBox { center, size, angle }) = finding.turned_box() {
        object["turned_box"] = json!({"center": numbers(&center), "size": numbers(&size), "angle": number(angle)});
    }
    let lists: [(&str, Vec<Value>); 5] = [
        ("keypoints", finding.keypoints().iter().map(|point| numbers(point)).collect()),
        ("keypoint_depths", finding.keypoint_depths().iter().copied().map(number).collect()),
        ("keypoint_scores", finding.keypoint_scores().iter().copied().map(number).collect()),
        ("keypoint_names", finding.keypoint_names().iter().map(|name| name.as_str().into()).collect()),
        ("world_keypoints", finding.world_keypoints().iter().map(|point| numbers(point)).collect()),
    ];
    for (key, list) in lists.into_iter().filter(|(_, list)| !list.is_empty()) {
        object[key] = list.into();
    }
    if let Some(mask) = finding.mask() {
        let shape = [mask.height(), mask.width()];
        object["mask"] = json!({"region": numbers(&mask.region()), "shape": shape, "runs": runs(mask.values())});
    }
    if let Some(parent) = finding.parent() {
        object["parent"] = parent.into();
    }
    if let Some(seconds) = finding.seconds() {
        object["seconds"] = numbers(&seconds);
    }
    object
}

/// The lengths of the runs of 0 and of 1 in turn, starting with 0.
fn runs(values: &[u8]) -> Vec<usize> {
    let empty_run = (values.first() == Some(&1)).then_some(0);
    empty_run.into_iter().chain(values.chunk_by(u8::eq).map(<[u8]>::len)).collect()
}

fn tensor(view: TensorView<'_>) -> Result<Value> {
    let values = match view.dtype() {
        DType::String => view.strings()?.map(String::from_utf8_lossy).collect(),
        DType::Bool => view.bools()?.collect(),
        DType::U8 => view.values::<u8>()?.into(),
        DType::I8 => view.values::<i8>()?.into(),
        DType::I16 => view.values::<i16>()?.into(),
        DType::I32 => view.values::<i32>()?.into(),
        DType::I64 => view.values::<i64>()?.into(),
        DType::U32 => view.values::<u32>()?.into(),
        DType::U64 => view.values::<u64>()?.into(),
        DType::F64 => view.values::<f64>()?.into(),
        _ => numbers(&view.to_floats()?),
    };
    Ok(json!({"dtype": view.dtype().name(), "shape": view.shape(), "values": values}))
}
