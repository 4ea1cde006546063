//! The registry of Keras layers. A library that is built without the `keras` feature lacks these functions.

use std::ffi::{CString, c_char};
use std::sync::OnceLock;

use engine::Resolver;
use engine::keras::{self, Layer, Version};

use crate::arguments::{self, array, at, c_string, create, give, optional_text, required, text};
use crate::dtypes::{SerinDType, dtype};
use crate::model::SerinModel;
use crate::resolver::SerinResolver;
use crate::status::*;
use crate::tensor::{Given, SerinTensor, SerinTensorView};

/// A Keras layer or a whole model: a config, and the weights that it has been given.
pub struct SerinKerasLayer {
    layer: Layer,
    names: [CString; 2],
    json: CString,
    weights: (Vec<SerinTensor>, Vec<SerinTensorView>),
}

/// What a Keras layer is, valid until the layer is freed.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SerinKerasLayerInfo {
    /// The class's own name, and not an alias.
    pub class_name: *const c_char,
    pub name: *const c_char,
    /// The Keras whose form the config had, and whose arithmetic the layer follows: 2 or 3.
    pub version: i32,
}

/// An input that a Keras layer is built for.
#[repr(C)]
pub struct SerinKerasInput {
    /// With -1 for a free dimension.
    pub shape: *const i64,
    pub rank: usize,
    pub dtype: SerinDType,
}

fn builtin_names() -> &'static [CString] {
    static NAMES: OnceLock<Vec<CString>> = OnceLock::new();
    NAMES.get_or_init(|| keras::builtin_layers().iter().map(|name| c_string(name)).collect())
}

fn deserialize(
    objects: Option<&SerinResolver>,
    out: Option<&mut *mut SerinKerasLayer>,
    read: &dyn Fn(&Resolver) -> Result<Layer>,
) -> SerinStatus {
    guard(|| {
        create(out, || {
            let layer = read(objects.map_or(&Resolver::new(), |objects| &objects.0))?;
            let names = [layer.class_name(), layer.name()].map(c_string);
            Ok(SerinKerasLayer { layer, names, json: CString::default(), weights: Default::default() })
        })
    })
}

/// The class of the built-in Keras layer with this name or alias, or NULL if there is none. The text lives for ever.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_keras_builtin_layer(name: *const c_char) -> *const c_char {
    // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
    let class = keras::builtin_layer(&unsafe { arguments::lossy_text(name) }).map(str::as_bytes);
    builtin_names().iter().find(|name| Some(name.as_bytes()) == class).map_or(std::ptr::null(), |name| name.as_ptr())
}

/// The number of names of built-in Keras layers, aliases included.
#[unsafe(no_mangle)]
pub extern "C" fn serin_keras_builtin_layer_count() -> usize {
    builtin_names().len()
}

/// One of those names, which are in order. The text lives for ever.
#[unsafe(no_mangle)]
pub extern "C" fn serin_keras_builtin_layer_name(index: usize, out: Option<&mut *const c_char>) -> SerinStatus {
    guard(|| give(out, || Ok(at(builtin_names(), index, "built-in layer")?.as_ptr())))
}

/// Deserialises a `{class_name, config}` object in the form of either Keras. `custom_objects` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_keras_layer_create_from_json(
    json: *const c_char,
    custom_objects: Option<&SerinResolver>,
    out: Option<&mut *mut SerinKerasLayer>,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
    deserialize(custom_objects, out, &|objects| Ok(Layer::from_json(unsafe { text(json, "json") }?, objects)?))
}

/// Reads the config and any weights of a `.keras`, `.h5`, JSON or TF.js file. `custom_objects` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_keras_layer_create_from_file(
    path: *const c_char,
    custom_objects: Option<&SerinResolver>,
    out: Option<&mut *mut SerinKerasLayer>,
) -> SerinStatus {
    deserialize(custom_objects, out, &|objects| {
        // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
        Ok(Layer::from_file(unsafe { arguments::path(path, "path") }?, objects)?)
    })
}

/// The layer's class, name and version.
#[unsafe(no_mangle)]
pub extern "C" fn serin_keras_layer_info(
    layer: Option<&SerinKerasLayer>,
    out: Option<&mut SerinKerasLayerInfo>,
) -> SerinStatus {
    guard(|| {
        let SerinKerasLayer { layer, names: [class_name, name], .. } = required(layer, "layer")?;
        let version = layer.version().number();
        give(out, || Ok(SerinKerasLayerInfo { class_name: class_name.as_ptr(), name: name.as_ptr(), version }))
    })
}

/// Copies weights, in the order of Keras's `get_weights()`: those of the inner layer called `name`, or with NULL, all
/// but those of custom layers within. They are checked at once if the config states its inputs and has no custom
/// layer, and else by `serin_keras_layer_build`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_keras_layer_set_weights(
    layer: Option<&mut SerinKerasLayer>,
    name: *const c_char,
    weights: *const SerinTensorView,
    count: usize,
) -> SerinStatus {
    guard(|| {
        let layer = &mut required(layer, "layer")?.layer;
        // SAFETY: `serin.h` has the app pass zero-terminated text or NULL, and `count` views whose pointers lead to as
        // much as they say.
        let (name, given) = unsafe {
            let given = array(weights, count, "weights")?.iter().map(|view| Given::read(view));
            (optional_text(name, "name")?, given.collect::<Result<Vec<_>>>()?)
        };
        let views: Vec<_> = given.iter().map(Given::view).collect();
        match name {
            Some(name) => Ok(layer.set_layer_weights(name, &views)?),
            None => Ok(layer.set_weights(&views)?),
        }
    })
}

/// Sets all the weights from a `.weights.h5`, `.h5` or `.keras` file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_keras_layer_load_weights(
    layer: Option<&mut SerinKerasLayer>,
    path: *const c_char,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
    guard(|| Ok(required(layer, "layer")?.layer.load_weights(unsafe { arguments::path(path, "path") }?)?))
}

/// The weights of the inner layer called `name`, or with NULL, all of them, in the order of Keras's `get_weights()`.
/// They are valid until this is called again or the layer is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_keras_layer_weights(
    layer: Option<&mut SerinKerasLayer>,
    name: *const c_char,
    out: Option<&mut *const SerinTensorView>,
    count: Option<&mut usize>,
) -> SerinStatus {
    guard(|| {
        let SerinKerasLayer { layer, weights, .. } = required(layer, "layer")?;
        let count = required(count, "count")?;
        give(out, || {
            // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
            let found = unsafe { optional_text(name, "name") }?
                .map_or_else(|| layer.weights(), |name| layer.layer_weights(name))?;
            weights.0 = found.into_iter().map(SerinTensor::new).collect::<Result<_>>()?;
            weights.1 = weights.0.iter().map(SerinTensor::view).collect();
            *count = weights.1.len();
            Ok(weights.1.as_ptr())
        })
    })
}

/// Serialises the config so that Keras `version`, 2 or 3, loads it. Fails if that one lacks a class or an option, or
/// would compute something else. The text is valid until this is called again or the layer is freed.
#[unsafe(no_mangle)]
pub extern "C" fn serin_keras_layer_to_json(
    layer: Option<&mut SerinKerasLayer>,
    version: i32,
    out: Option<&mut *const c_char>,
) -> SerinStatus {
    guard(|| {
        let SerinKerasLayer { layer, json, .. } = required(layer, "layer")?;
        give(out, || {
            *json = c_string(&layer.to_json(Version::from_number(version)?)?);
            Ok(json.as_ptr())
        })
    })
}

/// Makes a model for these inputs or, with none, for those that the config states.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_keras_layer_build(
    layer: Option<&SerinKerasLayer>,
    inputs: *const SerinKerasInput,
    count: usize,
    out: Option<&mut *mut SerinModel>,
) -> SerinStatus {
    guard(|| {
        let layer = &required(layer, "layer")?.layer;
        let mut types = Vec::new();
        // SAFETY: `serin.h` has the app pass `count` inputs.
        for input in unsafe { array(inputs, count, "inputs") }? {
            // SAFETY: `serin.h` has the app pass `rank` sizes in each input's shape.
            let sizes = unsafe { array(input.shape, input.rank, "shape") }?;
            let size = |&size: &i64| (size >= 0).then(|| usize::try_from(size).unwrap_or(usize::MAX));
            types.push((dtype(input.dtype)?, sizes.iter().map(size).collect::<Vec<_>>()));
        }
        let types: Vec<_> = types.iter().map(|(dtype, shape)| (*dtype, &shape[..])).collect();
        create(out, || Ok(SerinModel::new(layer.build(&types)?)))
    })
}

/// Frees the layer. Models that were built from it are not affected.
#[unsafe(no_mangle)]
pub extern "C" fn serin_keras_layer_free(layer: Option<Box<SerinKerasLayer>>) {
    free(layer);
}
