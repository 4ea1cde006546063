//! A GraphDef in the JSON form that TF.js writes.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::proto::{
    Attr, AttrList, AttrValue, Dimension, FunctionDef, FunctionSignature, GraphDef, Library, Named, NodeDef,
    TensorProto, TensorShape, Versions,
};
use super::types;
use crate::error::{Error, Result, err};

pub(super) fn graph(json: &Json) -> Result<GraphDef> {
    let versions = &json["versions"];
    let version = |key| int(&versions[key]).unwrap_or(0) as i32;
    Ok(GraphDef {
        nodes: list(&json["node"], node)?,
        library: Some(Library { functions: list(&json["library"]["function"], function)? }),
        versions: Some(Versions { producer: version("producer"), min_consumer: version("minConsumer") }),
    })
}

/// The entries of the object at `path` within `text`, in the file's order, which a parsed object forgets.
pub(super) fn entries_in_order(text: &[u8], path: &[&str]) -> Vec<(String, Json)> {
    fn members(text: &[u8]) -> BTreeMap<String, &RawValue> {
        serde_json::from_slice(text).unwrap_or_default()
    }
    let object = path.iter().try_fold(text, |text, &key| Some(members(text).remove(key)?.get().as_bytes()));
    let mut entries: Vec<_> = members(object.unwrap_or_default()).into_iter().collect();
    entries.sort_by_key(|(_, value)| value.get().as_ptr());
    entries.into_iter().map(|(key, value)| (key, serde_json::from_str(value.get()).unwrap_or_default())).collect()
}

fn function(json: &Json) -> Result<FunctionDef> {
    let signature = &json["signature"];
    let names = |json: &Json| -> Result<BTreeMap<String, String>> {
        entries(json).map(|(key, value)| Ok((key.clone(), string(value)?))).collect()
    };
    Ok(FunctionDef {
        signature: Some(FunctionSignature {
            name: string(&signature["name"])?,
            arguments: list(&signature["inputArg"], named)?,
            results: list(&signature["outputArg"], named)?,
        }),
        nodes: list(&json["nodeDef"], node)?,
        results: names(&json["ret"])?,
        control_results: names(&json["controlRet"])?,
    })
}

fn node(json: &Json) -> Result<NodeDef> {
    let name = string(&json["name"]).map_err(|error| error.within(&"a node's name"))?;
    let read = || {
        let attrs = entries(&json["attr"]).map(|(key, value)| Ok((key.clone(), AttrValue { value: attr(value)? })));
        let op = string(&json["op"])?;
        let inputs = list(&json["input"], string)?;
        Ok(NodeDef { name: name.clone(), op, inputs, attrs: attrs.collect::<Result<_>>()? })
    };
    read().map_err(|error: Error| error.within(&format_args!("node {}", name.escape_debug())))
}

fn attr(json: &Json) -> Result<Option<Attr>> {
    let Some((kind, value)) = entries(json).next() else { return Ok(None) };
    Ok(Some(match kind.as_str() {
        "s" => Attr::Text(bytes(value)?),
        "i" => Attr::Int(int(value)?),
        "f" => Attr::Float(float(value)?),
        "b" => Attr::Bool(int(value)? != 0),
        "type" => Attr::Type(dtype(value)?),
        "shape" => Attr::Shape(shape(value)?),
        "tensor" => Attr::Tensor(Box::new(tensor(value)?)),
        "func" => Attr::Function(named(value)?),
        "list" => Attr::List(Box::new(AttrList {
            texts: list(&value["s"], bytes)?,
            ints: list(&value["i"], int)?,
            floats: list(&value["f"], float)?,
            types: list(&value["type"], dtype)?,
            shapes: list(&value["shape"], shape)?,
            functions: list(&value["func"], named)?,
        })),
        _ => return Ok(None),
    }))
}

fn tensor(json: &Json) -> Result<TensorProto> {
    let content = &json["tensorContent"];
    Ok(TensorProto {
        dtype: dtype(&json["dtype"]).unwrap_or(0),
        shape: Some(shape(&json["tensorShape"])?),
        content: if content.is_null() { Vec::new() } else { bytes(content)? }.into(),
        floats: list(&json["floatVal"], float)?,
        doubles: list(&json["doubleVal"], double)?,
        ints: list(&json["intVal"], int)?,
        strings: list(&json["stringVal"], bytes)?,
        complex_floats: list(&json["scomplexVal"], float)?,
        longs: list(&json["int64Val"], int)?,
        bools: list(&json["boolVal"], int)?,
        half_bits: list(&json["halfVal"], int)?,
        ..TensorProto::default()
    })
}

pub(super) fn shape(json: &Json) -> Result<TensorShape> {
    let dim = |dim: &Json| Ok(Dimension { size: if dim["size"].is_null() { 0 } else { int(&dim["size"])? } });
    Ok(TensorShape { dims: list(&json["dim"], dim)?, unknown_rank: json["unknownRank"] == true })
}

fn named(json: &Json) -> Result<Named> {
    Ok(Named { name: string(&json["name"])? })
}

/// The early converters wrote a type's number, and the later ones write its name.
fn dtype(json: &Json) -> Result<i32> {
    json.as_str().map_or_else(|| Ok(int(json)? as i32), |name| Ok(types::code_of(name)))
}

/// Base64, or from the early converters a list of bytes.
fn bytes(json: &Json) -> Result<Vec<u8>> {
    match json {
        Json::String(text) => STANDARD.decode(text).map_err(|_| unexpected("base64", json)),
        _ => list(json, |byte| Ok(int(byte)? as u8)),
    }
}

/// 64-bit integers are written as strings.
fn int(json: &Json) -> Result<i64> {
    let other = || json.as_str().and_then(|text| text.parse().ok()).or(json.as_bool().map(i64::from));
    json.as_i64().or_else(other).ok_or_else(|| unexpected("an integer", json))
}

/// Infinities and NaN are written as strings.
fn double(json: &Json) -> Result<f64> {
    json.as_f64().or_else(|| json.as_str()?.parse().ok()).ok_or_else(|| unexpected("a number", json))
}

fn float(json: &Json) -> Result<f32> {
    Ok(double(json)? as f32)
}

fn string(json: &Json) -> Result<String> {
    json.as_str().map(str::to_owned).ok_or_else(|| unexpected("a string", json))
}

fn list<T>(json: &Json, item: fn(&Json) -> Result<T>) -> Result<Vec<T>> {
    match json {
        Json::Null => Ok(Vec::new()),
        Json::Array(items) => items.iter().map(item).collect(),
        _ => Err(unexpected("a list", json)),
    }
}

pub(super) fn entries(json: &Json) -> impl Iterator<Item = (&String, &Json)> {
    json.as_object().into_iter().flatten()
}

fn unexpected(wanted: &str, json: &Json) -> Error {
    err!(InvalidModel, "wants {wanted}, got {:.60}", json.to_string())
}
