//! The operation layers that both generations of Keras have: `TFOpLambda` in one, and `ops` in the other.

use serde_json::{Map, Value as Json, json};

use super::options::without_tags;
use crate::error::{Result, ensure};
use crate::import::keras::config::{is_among, is_off, items};
use crate::import::keras::dialect::Version;
use crate::import::keras::operations::{function_of, plain_name};
use crate::import::keras::spec::{Class, Spec};
use crate::import::keras::tree::{Arguments, Tree};
use crate::import::keras::wiring::Port;

/// Each row has the parameters, then the operations that take them as `Class=function`.
///
/// A parameter is `name in Keras 3/name in TensorFlow`. With a star, Keras 3 keeps it in the config, not in the call.
const OPERATIONS: &[(&str, &str)] = &[
    (
        "x1/x x2/y",
        "Add=math.add Subtract=math.subtract Multiply=math.multiply TrueDivide=math.truediv Divide=math.divide \
         Maximum=math.maximum Minimum=math.minimum Power=math.pow Equal=math.equal NotEqual=math.not_equal \
         Less=math.less Greater=math.greater LogicalAnd=math.logical_and LogicalOr=math.logical_or",
    ),
    ("x1/a x2/b", "Matmul=linalg.matmul"),
    (
        "x/x",
        "Sigmoid=math.sigmoid Tanh=math.tanh Exp=math.exp Log=math.log Sqrt=math.sqrt Square=math.square \
         Absolute=math.abs Negative=math.negative",
    ),
    ("x/features", "Relu=nn.relu Relu6=nn.relu6 Silu=nn.silu"),
    (
        "x/input_tensor *axis/axis *keepdims/keepdims",
        "Mean=math.reduce_mean Sum=math.reduce_sum Max=math.reduce_max Min=math.reduce_min Any=math.reduce_any",
    ),
    ("xs/values *axis/axis", "Concatenate=concat"),
    ("x/tensor *newshape/shape", "Reshape=reshape"),
    ("x/a *axes/perm", "Transpose=compat.v1.transpose"),
    ("x/input *axis/axis", "ExpandDims=expand_dims Squeeze=squeeze"),
    ("x/tensor key/slice_spec", "GetItem=__operators__.getitem"),
];

/// The operations that Keras 3 defines in `nn`, and not in `numpy`.
const NETWORK: &str = "Relu Relu6 Silu Sigmoid Softmax LogSoftmax Gelu Elu Selu LeakyRelu HardSigmoid HardSilu Softplus \
    Softsign OneHot Normalize";

/// Keras 2 writes a tensor of a call as `[layer, call, output, other arguments]`.
const OTHER_ARGUMENTS: usize = 3;

pub(super) struct Translation {
    class: &'static str,
    function: &'static str,
    parameters: &'static str,
}

pub(super) fn translation(spec: &Spec) -> Option<Translation> {
    let is_it = |class: &str, function: &str| match spec.class {
        Class::Operation => spec.class_name == class,
        Class::Builtin(_) if !spec.is("TensorFlowOpLayer") => {
            function_of(spec).is_some_and(|name| plain_name(name) == plain_name(function))
        }
        _ => false,
    };
    OPERATIONS.iter().find_map(|&(parameters, pairs)| {
        let mut pairs = pairs.split_ascii_whitespace().filter_map(|pair| pair.split_once('='));
        pairs.find(|(class, function)| is_it(class, function)).map(|(class, function)| Translation {
            class,
            function,
            parameters,
        })
    })
}

/// The module of an operation in Keras 3.
pub(super) fn module(spec: &Spec) -> Option<&'static str> {
    let class =
        if matches!(spec.class, Class::Operation) { spec.class_name.as_str() } else { translation(spec)?.class };
    Some(if is_among(class, NETWORK) { "keras.src.ops.nn" } else { "keras.src.ops.numpy" })
}

impl Translation {
    /// Whether each is an option in Keras 3, its name there, and its name in TensorFlow.
    fn parameters(&self) -> impl Iterator<Item = (bool, &'static str, &'static str)> {
        let pairs = self.parameters.split(' ').filter_map(|pair| pair.split_once('/'));
        pairs.map(|(keras3, keras2)| (keras3.starts_with('*'), keras3.trim_start_matches('*'), keras2))
    }

    pub fn class_and_options(&self, spec: &Spec, form: Version) -> Result<(&'static str, Map<String, Json>)> {
        if form == Version::Keras2 {
            let class = if self.class == "GetItem" { "SlicingOpLambda" } else { "TFOpLambda" };
            return Ok((class, Map::from_iter([("function".to_owned(), self.function.into())])));
        }
        // Each tensor of the first argument is followed by the other arguments.
        let call = &spec.envelope.get("inbound_nodes").unwrap_or(&Json::Null)[0];
        let first_tensor = if call[0].is_array() { &call[0] } else { call };
        let named = &first_tensor[OTHER_ARGUMENTS];
        let options = self.parameters().filter(|(is_option, ..)| *is_option);
        Ok((
            self.class,
            options
                .filter_map(|(_, keras3, keras2)| Some((keras3.to_owned(), without_tags(named.get(keras2)?))))
                .collect(),
        ))
    }

    pub fn arguments(&self, spec: &Spec, call: &Arguments<Port>, form: Version) -> Result<Arguments<Port>> {
        let mut translated = Arguments { positional: Vec::new(), named: Vec::new() };
        let mut named = call.named.clone();
        named.extend(
            spec.options
                .iter()
                .filter(|_| form == Version::Keras2)
                .map(|(key, value)| (key.clone(), Tree::Plain(without_tags(value)))),
        );
        for (position, (is_option, keras3, keras2)) in self.parameters().enumerate() {
            let by_name =
                named.iter().position(|(name, _)| name == keras3 || name == keras2).map(|at| named.remove(at).1);
            let Some(mut tree) = call.positional.get(position).cloned().or(by_name) else { continue };
            let is_constant = matches!(tree, Tree::Plain(_));
            ensure!(
                is_constant || !(is_option || keras3 == "key"),
                Unsupported,
                "{spec}: its '{keras2}' must be a constant to be translated"
            );
            if let Tree::Plain(value) = &mut tree {
                *value = if keras3 == "key" {
                    items(value).iter().map(|entry| index(entry, form)).collect()
                } else {
                    without_tags(value)
                };
            }
            match form {
                Version::Keras3 if is_option => {}
                Version::Keras2 if position > 0 => translated.named.push((keras2.to_owned(), tree)),
                _ => translated.positional.push(tree),
            }
        }
        let is_needless =
            |(name, tree): &(String, Tree<Port>)| name == "name" || matches!(tree, Tree::Plain(value) if is_off(value));
        ensure!(named.iter().all(is_needless), Unsupported, "{spec}: it has arguments that cannot be translated");
        Ok(translated)
    }
}

/// One entry between the brackets of `x[...]`.
fn index(entry: &Json, form: Version) -> Json {
    match (entry["class_name"].as_str(), form) {
        (Some("__ellipsis__"), _) => json!({"class_name": "__ellipsis__", "config": {}}),
        (Some("__slice__"), _) => entry["config"].clone(),
        (None, Version::Keras3) if entry.is_object() => json!({"class_name": "__slice__", "config": entry}),
        _ => entry.clone(),
    }
}
