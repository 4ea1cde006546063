//! A `Lambda` layer that names one of Keras's own functions, as Keras 3 saves it. Any other holds Python code.

use serde_json::{Map, Value as Json};

use super::call::{Call, Outputs};
use super::config::{Config, is_among};
use super::layers::activation;
use super::operations;
use super::tree::{Arguments, Tree};
use crate::error::{Result, bail, ensure};
use crate::import::builder::Symbol;
use crate::ops::unary::UnaryFunction::{Elu, GeluTanh, LeakyRelu};

const OPERATION_MODULES: &str = "keras.ops keras.ops.image keras.ops.linalg keras.ops.nn keras.ops.numpy";

/// For each `mode` of `imagenet_utils.preprocess_input`, the applications that prepare their input so.
const PREPROCESSING: [(&str, &str); 4] = [
    ("caffe", "imagenet_utils resnet resnet50 vgg16 vgg19"),
    ("tf", "inception_resnet_v2 inception_v3 mobilenet mobilenet_v2 nasnet resnet_v2 xception"),
    ("torch", "densenet"),
    (UNCHANGED, "convnext efficientnet efficientnet_v2 mobilenet_v3"),
];

/// The mode of the applications that have their preprocessing among their layers.
const UNCHANGED: &str = "";

enum Function<'a> {
    Activation(&'a str),
    Operation(&'a str),
    Preprocessing { mode: &'static str },
}

impl<'a> Function<'a> {
    fn of(options: &'a Map<String, Json>) -> Option<Self> {
        let function = options.get("function").filter(|function| function["class_name"] == "function")?;
        let module = function["module"].as_str()?;
        let name = function["config"].as_str()?;
        if let Some(application) = module.strip_prefix("keras.applications.") {
            let &(mode, _) = PREPROCESSING.iter().find(|(_, applications)| is_among(application, applications))?;
            return (name == "preprocess_input").then_some(Self::Preprocessing { mode });
        }
        let is_operation = is_among(module, OPERATION_MODULES);
        if is_operation && operations::exists(name) {
            return Some(Self::Operation(name));
        }
        let is_activation = (is_operation || module == "keras.activations") && activation::is_builtin(name);
        is_activation.then_some(Self::Activation(name))
    }
}

/// Whether a Lambda with these options needs no stand-in.
pub(super) fn is_builtin(options: &Map<String, Json>) -> bool {
    Function::of(options).is_some()
}

pub(super) fn layer(call: &Call<'_>) -> Result<Outputs> {
    let Some(function) = Function::of(&call.spec.options) else {
        bail!(Unsupported, "it holds Python code, which Serin never runs: register a stand-in under the layer's name")
    };
    call.config.ignore("function output_shape");
    let none = Map::new();
    let given = call.config.get("arguments").and_then(Json::as_object).unwrap_or(&none);
    let arguments = Config::new(given);
    let outputs = match function {
        Function::Activation(name) => activate(call, name, &arguments)?.into(),
        Function::Preprocessing { mode } => {
            preprocess(&call.floats()?, arguments.text("mode", mode)?, &arguments)?.into()
        }
        Function::Operation(name) => {
            arguments.ignore_all();
            operate(call, name, given)?
        }
    };
    arguments.expect_all_read()?;
    outputs.map(&mut |output| Ok(output.with_mask(None)))
}

fn operate(call: &Call<'_>, name: &str, given: &Map<String, Json>) -> Result<Outputs> {
    let mut arguments = Arguments::of(call.first_argument()?.clone());
    arguments.named.extend(given.iter().map(|(key, value)| (key.clone(), Tree::Plain(value.clone()))));
    // An operation's config always states its axis, and there none means all.
    if name == "normalize" && !given.contains_key("axis") {
        arguments.named.push(("axis".to_owned(), Tree::Plain((-1).into())));
    }
    expect_an_axis(name, &Config::new(given))?;
    operations::run(call, name, arguments)
}

fn expect_an_axis(name: &str, arguments: &Config<'_>) -> Result<()> {
    let is_over_all = name.ends_with("softmax") && arguments.has("axis") && arguments.get("axis").is_none();
    ensure!(!is_over_all, Unsupported, "a softmax over the whole batch is not supported");
    Ok(())
}

fn activate(call: &Call<'_>, name: &str, arguments: &Config<'_>) -> Result<Symbol> {
    let x = call.floats()?;
    expect_an_axis(name, arguments)?;
    match name {
        "relu" => {
            let slope = arguments.float("negative_slope", 0.0)?;
            activation::relu(
                &x,
                slope,
                arguments.float("max_value", f32::INFINITY)?,
                arguments.float("threshold", 0.0)?,
            )
        }
        "leaky_relu" => x.unary(LeakyRelu(arguments.float("negative_slope", 0.2)?)),
        "elu" => x.unary(Elu(arguments.float("alpha", 1.0)?)),
        "gelu" if arguments.flag("approximate", false)? => x.unary(GeluTanh),
        "softmax" | "log_softmax" => {
            x.softmax(&x.axes(&arguments.ints("axis")?.unwrap_or(vec![-1]))?, name == "log_softmax")
        }
        _ => call.named_activation(name, &x),
    }
}

/// From RGB of 0 to 255.
fn preprocess(images: &Symbol, mode: &str, arguments: &Config<'_>) -> Result<Symbol> {
    const BGR_MEANS: [f32; 3] = [103.939, 116.779, 123.68];
    const MEANS: [f32; 3] = [0.485, 0.456, 0.406];
    const DEVIATIONS: [f32; 3] = [0.229, 0.224, 0.225];
    let channels = images.axis(if arguments.channels_first()? { -3 } else { -1 })?;
    let by_channel = |values: [f32; 3]| images.builder().array(&[3], &values)?.along(&[channels], images.rank());
    match mode {
        UNCHANGED => Ok(images.clone()),
        "tf" => images.div(127.5)?.sub(1),
        "torch" => images.div(255)?.sub(&by_channel(MEANS)?)?.div(&by_channel(DEVIATIONS)?),
        "caffe" => {
            let images = images.narrowed(channels, Some(3));
            images.gather(&images.builder().ints(&[2, 1, 0])?, channels)?.sub(&by_channel(BGR_MEANS)?)
        }
        _ => Err(arguments.unsupported("mode")),
    }
}
