//! Operation layers: `TFOpLambda`, `TensorFlowOpLayer`, and Keras 3's `ops`.
//!
//! All three name a function and give it arguments by position or by name, so they share one set of functions.
//! These go by a plain name: `math.reduce_mean` and `ReduceMean` are both `reducemean`.

mod arithmetic;
pub(super) mod einsum;
mod movement;
mod network;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use serde_json::Value as Json;

use super::builder::{Builder, Symbol};
use super::config::{self, is_among, is_off};
use super::dialect::Version;
use super::lower::{Call, Outputs};
use super::spec::Spec;
use super::tree::{Arguments, Tree};
use crate::error::{Result, bail, ensure, err};
use crate::tensor::{DType, Tensor};

type Function = fn(&Operation<'_>) -> Result<Outputs>;

/// Arguments and attributes that do not change a result.
const INERT: &str = "name T Tidx Tperm Tshape Tpaddings Tmultiples Tparams Tindices Taxis Tdim Index SrcT N grad_a \
    grad_b grad_x grad_y validate_indices incompatible_shape_error trainable _cloned";

pub(super) fn plain_name(name: &str) -> String {
    let name: String = name.rsplit('.').next().unwrap_or_default().chars().filter(|&letter| letter != '_').collect();
    name.to_ascii_lowercase().trim_end_matches("v2").to_owned()
}

fn find(name: &str) -> Option<Function> {
    let (name, tables) = (plain_name(name), [movement::FUNCTIONS, network::FUNCTIONS]);
    let listed = tables.into_iter().flatten().find(|(names, _)| is_among(&name, names));
    listed.map(|(_, function)| *function).or_else(|| arithmetic::find(&name))
}

pub(super) fn exists(name: &str) -> bool {
    find(name).is_some()
}

pub(super) fn is_binary(name: &str) -> bool {
    arithmetic::is_binary(&plain_name(name))
}

pub(super) fn function_of(spec: &Spec) -> Option<&str> {
    match spec.python_class() {
        "TFOpLambda" | "SlicingOpLambda" => spec.options.get("function")?.as_str(),
        "TensorFlowOpLayer" => spec.options.get("node_def")?["op"].as_str(),
        _ => None,
    }
}

/// The function of an operation layer, if Serin lacks it.
pub(super) fn unknown_function(spec: &Spec) -> Option<&str> {
    function_of(spec).filter(|name| !exists(name))
}

pub(super) fn keras3(call: &Call<'_>) -> Result<Outputs> {
    let mut arguments = call.take_arguments();
    let options = call.spec.options.iter().filter(|(key, value)| *key != "dtype" || value.is_string());
    arguments.named.extend(options.map(|(key, value)| (key.clone(), Tree::Plain(value.clone()))));
    run(call, &call.spec.class_name, arguments)
}

pub(super) fn tf_op_lambda(call: &Call<'_>) -> Result<Outputs> {
    run(call, call.config.text("function", "")?, call.take_arguments())
}

/// A node of a TensorFlow graph, whose constant inputs are in the config.
pub(super) fn tensorflow_op_layer(call: &Call<'_>) -> Result<Outputs> {
    let node = call.config.required("node_def")?;
    let mut positional: Vec<_> = call.inputs()?.into_iter().map(Tree::Leaf).collect();
    let constants = call.config.get("constants").and_then(Json::as_object).into_iter().flatten();
    let constants: std::collections::BTreeMap<usize, &Json> =
        constants.filter_map(|(at, value)| Some((at.parse().ok()?, value))).collect();
    for (at, value) in constants {
        positional.insert(at.min(positional.len()), Tree::Plain(value.clone()));
    }
    let name = node["op"].as_str().unwrap_or_default();
    // These take as one list what the node has as separate inputs.
    if is_among(name, "ConcatV2 Pack AddN") {
        let axis = if name == "ConcatV2" { positional.pop() } else { None };
        positional = [Tree::List(positional)].into_iter().chain(axis).collect();
    }
    // An attribute is an object with one field, and its 64-bit integers are strings.
    let attribute = |value: &Json| match value.as_object().and_then(|fields| fields.iter().next()) {
        Some((kind, Json::String(digits))) if kind == "i" => digits.parse::<i64>().map_or(Json::Null, Json::from),
        Some((_, inner)) => inner.clone(),
        None => Json::Null,
    };
    let named =
        node["attr"].as_object().into_iter().flatten().map(|(key, value)| (key.clone(), Tree::Plain(attribute(value))));
    run(call, name, Arguments { positional, named: named.collect() })
}

fn run(call: &Call<'_>, name: &str, arguments: Arguments<Symbol>) -> Result<Outputs> {
    let function =
        find(name).ok_or_else(|| err!(Unsupported, "the function {name:?} is neither built in nor registered"))?;
    let operation =
        Operation { call, name: plain_name(name), arguments, read: RefCell::default(), positions_read: Cell::new(0) };
    let outputs = function(&operation)?;
    let is_on = |tree: &Tree<Symbol>| !matches!(tree, Tree::Plain(value) if is_off(value));
    let (read, Arguments { positional, named }) = (operation.read.borrow(), &operation.arguments);
    let is_read = |key: &str| is_among(key, INERT) || read.iter().any(|names| is_among(key, names));
    if let Some((key, _)) = named.iter().find(|(key, tree)| is_on(tree) && !is_read(key)) {
        bail!(Unsupported, "the argument {key:?} of {name:?} is not supported");
    }
    ensure!(
        !positional.iter().skip(operation.positions_read.get()).any(is_on),
        Unsupported,
        "{name:?} has too many arguments"
    );
    Ok(outputs)
}

/// One call of one function. An argument is found by its position, or by any of its space-separated names.
struct Operation<'a> {
    call: &'a Call<'a>,
    name: String,
    arguments: Arguments<Symbol>,
    read: RefCell<Vec<&'static str>>,
    positions_read: Cell<usize>,
}

/// The position of an argument that can only be named.
const NAMED: usize = usize::MAX;

impl Operation<'_> {
    fn is(&self, names: &str) -> bool {
        is_among(&self.name, names)
    }

    fn is_keras3(&self) -> bool {
        self.call.version() == Version::Keras3
    }

    fn get(&self, position: usize, names: &'static str) -> Option<&Tree<Symbol>> {
        self.read.borrow_mut().push(names);
        if position != NAMED {
            self.positions_read.set(self.positions_read.get().max(position + 1));
        }
        let named = self.arguments.named.iter().filter(|(key, _)| is_among(key, names)).map(|(_, tree)| tree);
        self.arguments
            .positional
            .get(position)
            .into_iter()
            .chain(named)
            .find(|tree| !matches!(tree, Tree::Plain(Json::Null)))
    }

    fn required(&self, position: usize, names: &'static str) -> Result<&Tree<Symbol>> {
        self.get(position, names).ok_or_else(|| self.invalid(names, "a value"))
    }

    fn invalid(&self, names: &str, wanted: &str) -> crate::error::Error {
        err!(
            Unsupported,
            "the argument '{}' of '{}' wants {wanted}",
            names.split(' ').next().unwrap_or_default(),
            self.name.escape_debug()
        )
    }

    fn tensor(&self, position: usize, names: &'static str) -> Result<Symbol> {
        tensor(self.call.builder, self.required(position, names)?, None)
    }

    fn input(&self) -> Result<Symbol> {
        self.tensor(0, "x input inputs tensor features logits a")
    }

    /// Arguments as tensors of one type, which plain numbers take from the others.
    fn alike(&self, trees: &[&Tree<Symbol>]) -> Result<Vec<Symbol>> {
        let dtype = trees.iter().find_map(|tree| Some(tree.leaves().first()?.dtype));
        let mut tensors =
            trees.iter().map(|tree| tensor(self.call.builder, tree, dtype)).collect::<Result<Vec<_>>>()?;
        promote(&mut tensors)?;
        Ok(tensors)
    }

    fn pair(&self) -> Result<[Symbol; 2]> {
        let pair = self.alike(&[self.required(0, "x1 x a")?, self.required(1, "x2 y b bias")?])?;
        Ok([pair[0].clone(), pair[1].clone()])
    }

    fn list(&self, position: usize, names: &'static str) -> Result<Vec<Symbol>> {
        match self.required(position, names)? {
            Tree::List(items) => self.alike(&items.iter().collect::<Vec<_>>()),
            one => self.alike(&[one]),
        }
    }

    fn plain(&self, position: usize, names: &'static str) -> Result<Option<&Json>> {
        match self.get(position, names) {
            None => Ok(None),
            Some(Tree::Plain(value)) => Ok(Some(config::untagged(value))),
            Some(_) => Err(self.invalid(names, "a constant")),
        }
    }

    fn ints(&self, position: usize, names: &'static str) -> Result<Option<Vec<i64>>> {
        let ints = |value| config::array(value)?.1.into_iter().map(config::integer).collect::<Option<_>>();
        self.plain(position, names)?.map(|value| ints(value).ok_or_else(|| self.invalid(names, "integers"))).transpose()
    }

    fn int(&self, position: usize, names: &'static str, default: i64) -> Result<i64> {
        match self.ints(position, names)?.as_deref() {
            None => Ok(default),
            Some(&[value]) => Ok(value),
            Some(_) => Err(self.invalid(names, "one integer")),
        }
    }

    fn size(&self, position: usize, names: &'static str) -> Result<usize> {
        let size = usize::try_from(self.int(position, names, 0)?)
            .ok()
            .filter(|size| (1..=crate::tensor::MAX_ELEMENTS).contains(size));
        size.ok_or_else(|| self.invalid(names, "a positive size"))
    }

    fn float(&self, position: usize, names: &'static str, default: f32) -> Result<f32> {
        let float =
            |value| config::number(value).map(|number| number as f32).ok_or_else(|| self.invalid(names, "a number"));
        self.plain(position, names)?.map_or(Ok(default), float)
    }

    fn flag(&self, position: usize, names: &'static str, default: bool) -> Result<bool> {
        Ok(self.float(position, names, u8::from(default).into())? != 0.0)
    }

    fn text(&self, position: usize, names: &'static str, default: &str) -> Result<String> {
        let text = self.plain(position, names)?.map_or(Some(default), Json::as_str);
        Ok(text.ok_or_else(|| self.invalid(names, "a string"))?.to_ascii_lowercase())
    }

    fn dtype(&self, position: usize, names: &'static str, default: DType) -> Result<DType> {
        self.plain(position, names)?.map_or(Ok(default), config::dtype)
    }

    /// The axes that an argument names, or all of them.
    fn axes(&self, position: usize, of: &Symbol) -> Result<Vec<usize>> {
        self.ints(position, "axis axes reduction_indices")?.map_or(Ok((0..of.rank()).collect()), |axes| of.axes(&axes))
    }

    /// A shape, whose sizes may be tensors.
    fn shape(&self, position: usize, names: &'static str) -> Result<Symbol> {
        tensor(self.call.builder, self.required(position, names)?, Some(DType::I32))?.cast(DType::I32)?.padded_to(1)
    }
}

/// An argument as a tensor. Plain numbers take the type `hint`, unless that would round them.
pub(super) fn tensor(builder: &Rc<Builder>, tree: &Tree<Symbol>, hint: Option<DType>) -> Result<Symbol> {
    match tree {
        Tree::Leaf(symbol) => Ok(symbol.clone()),
        Tree::Plain(value) => literal(builder, value, hint),
        Tree::List(items) => {
            let hint = tree.leaves().first().map(|leaf| leaf.dtype).or(hint);
            let mut items = items.iter().map(|item| tensor(builder, item, hint)).collect::<Result<Vec<_>>>()?;
            promote(&mut items)?;
            Symbol::stack(&items, 0)
        }
        Tree::Dict(_) => bail!(InvalidModel, "wants a tensor, got a dict"),
    }
}

pub(super) fn literal(builder: &Rc<Builder>, value: &Json, hint: Option<DType>) -> Result<Symbol> {
    let invalid = || err!(InvalidModel, "wants a tensor, got {:.80}", value.to_string());
    let (shape, elements) = config::array(value).ok_or_else(invalid)?;
    if let Some(strings) = elements
        .iter()
        .map(|element| element.as_str())
        .collect::<Option<Vec<_>>>()
        .filter(|_| hint == Some(DType::String))
    {
        return Ok(builder.constant(Tensor::from_strings(&shape[..], &strings)?));
    }
    let stated = value["config"].get("dtype").map(config::dtype).transpose()?.filter(|dtype| !dtype.is_float());
    let is_bool = elements.first().is_some_and(|first| first.is_boolean());
    let dtype = hint.or(stated).unwrap_or(match elements.iter().any(|element| element.is_f64()) {
        true => DType::F32,
        false if is_bool => DType::Bool,
        false => DType::I32,
    });
    let integers = elements.iter().map(|element| config::integer(element)).collect::<Option<Vec<i64>>>();
    match integers.filter(|_| !dtype.is_float()) {
        Some(integers) => match integers.iter().map(|&integer| i32::try_from(integer)).collect::<Result<Vec<i32>, _>>()
        {
            Ok(narrow) => builder.array(&shape, &narrow)?.cast(dtype),
            Err(_) => builder.array(&shape, &integers),
        },
        None => {
            let floats =
                elements.iter().map(|element| Some(config::number(element)? as f32)).collect::<Option<Vec<f32>>>();
            builder.array(&shape, &floats.ok_or_else(invalid)?)?.cast(if dtype.is_float() { dtype } else { DType::F32 })
        }
    }
}

/// Casts tensors of several types to one that holds them all.
pub(super) fn promote(tensors: &mut [Symbol]) -> Result<()> {
    let order = |dtype: &DType| (dtype.is_float(), *dtype != DType::Bool, dtype.bits());
    let Some(widest) = tensors.iter().map(|tensor| tensor.dtype).max_by_key(order) else { return Ok(()) };
    tensors.iter_mut().try_for_each(|tensor| tensor.cast(widest).map(|cast| *tensor = cast))
}
