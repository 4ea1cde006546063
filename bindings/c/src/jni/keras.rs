//! `KerasLayer`.

use std::sync::{Arc, Mutex};

use engine::Resolver;
use engine::keras::{self, Layer, Version};
use jni::objects::{JByteArray, JObject};
use jni::sys::{jboolean, jbyteArray, jint, jlong};

use super::handles::{self, Object, lock};
use super::message::{Reader, Writer, dtype};
use super::{Java, Result, natives};

impl Object for Mutex<Layer> {
    fn name() -> &'static str {
        "Keras layer"
    }
}

fn objects(java: &mut Java<'_, '_>, handle: &JObject<'_>) -> Result<Resolver> {
    Ok(lock(&*handles::get::<Mutex<Resolver>>(java, handle)?).clone())
}

/// A copy, so that the app's operators do not run with the layer locked.
fn snapshot(java: &mut Java<'_, '_>, handle: &JObject<'_>) -> Result<Layer> {
    Ok(lock(&*handles::get::<Mutex<Layer>>(java, handle)?).clone())
}

natives! { "KerasLayer":
    fn nativeBuiltin(java, name: JByteArray<'_>) -> jbyteArray {
        Ok(keras::builtin_layer(&java.text(&name)?).map_or(Ok(std::ptr::null_mut()), |class| java.new_bytes(class.as_bytes()))?)
    }

    fn nativeBuiltins(java) -> jbyteArray {
        Ok(java.new_bytes(keras::builtin_layers().join(" ").as_bytes())?)
    }

    fn nativeCreate(java, source: JByteArray<'_>, is_path: jboolean, resolver: JObject<'_>) -> jlong {
        let source = java.text(&source)?;
        let objects = objects(java, &resolver)?;
        let layer = if is_path { Layer::from_file(source, &objects) } else { Layer::from_json(&source, &objects) };
        Ok(handles::insert(Arc::new(Mutex::new(layer?))))
    }

    fn nativeInfo(java, layer: JObject<'_>) -> jbyteArray {
        let layer = snapshot(java, &layer)?;
        let mut info = Writer::default();
        info.bytes(layer.class_name().as_bytes()).bytes(layer.name().as_bytes()).int(layer.version().number());
        Ok(java.new_bytes(&info.0)?)
    }

    fn nativeSetWeights(java, layer: JObject<'_>, name: JByteArray<'_>, message: JByteArray<'_>) {
        let layer = handles::get::<Mutex<Layer>>(java, &layer)?;
        let message = java.bytes(&message)?;
        let mut reader = Reader(&message);
        let mut shapes = vec![Vec::new(); reader.size()?];
        let weights = shapes.iter_mut().map(|shape| reader.tensor(shape)).collect::<engine::Result<Vec<_>>>()?;
        match name.is_null() {
            true => Ok(lock(&layer).set_weights(&weights)?),
            false => Ok(lock(&layer).set_layer_weights(&java.text(&name)?, &weights)?),
        }
    }

    fn nativeLoadWeights(java, layer: JObject<'_>, path: JByteArray<'_>) {
        Ok(lock(&*handles::get::<Mutex<Layer>>(java, &layer)?).load_weights(java.text(&path)?)?)
    }

    fn nativeWeights(java, layer: JObject<'_>, name: JByteArray<'_>) -> jbyteArray {
        let layer = snapshot(java, &layer)?;
        let mut message = Writer::default();
        let weights = if name.is_null() { layer.weights()? } else { layer.layer_weights(&java.text(&name)?)? };
        weights.iter().try_for_each(|weight| message.tensor(weight.view()))?;
        Ok(java.new_bytes(&message.0)?)
    }

    fn nativeToJson(java, layer: JObject<'_>, version: jint) -> jbyteArray {
        let json = snapshot(java, &layer)?.to_json(Version::from_number(version)?)?;
        Ok(java.new_bytes(json.as_bytes())?)
    }

    fn nativeBuild(java, layer: JObject<'_>, message: JByteArray<'_>) -> jlong {
        let message = java.bytes(&message)?;
        let mut types = Vec::new();
        let mut reader = Reader(&message);
        while !reader.0.is_empty() {
            let dtype = dtype(reader.int()?)?;
            let sizes = (0..reader.size()?).map(|_| Ok(usize::try_from(reader.int()?).ok()));
            types.push((dtype, sizes.collect::<engine::Result<Vec<_>>>()?));
        }
        let types: Vec<_> = types.iter().map(|(dtype, shape)| (*dtype, &shape[..])).collect();
        Ok(handles::insert(Arc::new(snapshot(java, &layer)?.build(&types)?)))
    }
}
