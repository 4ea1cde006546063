//! `Model` and `ModelOptions`.

use std::fs::File;
use std::os::fd::FromRawFd;
use std::sync::{Arc, Mutex};
use std::{io, ptr};

use engine::{Error, ErrorKind, Limit, Model, ModelOptions};
use jni::objects::{JByteArray, JObject};
use jni::sys::{jboolean, jbyteArray, jint, jlong};

use super::handles::{self, Object, lock};
use super::java::Region;
use super::message::{Writer, mismatched};
use super::{Java, Result, natives, unsigned};

impl Object for Model {
    fn name() -> &'static str {
        "model"
    }
}

impl Object for Mutex<ModelOptions> {
    fn name() -> &'static str {
        "model's options"
    }
}

/// The options in a handle from `ModelOptions.toNative`.
pub fn options(java: &mut Java<'_, '_>, handle: &JObject<'_>) -> Result<ModelOptions> {
    Ok(lock(&*handles::get::<Mutex<ModelOptions>>(java, handle)?).clone())
}

/// A file of our own for a descriptor that may be anything at all.
fn duplicate(descriptor: jint) -> engine::Result<File> {
    // SAFETY: the call takes no pointer, and fails on a descriptor that is not open.
    match unsafe { libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 0) } {
        ..0 => Err(Error::new(ErrorKind::Io, format!("descriptor {descriptor}: {}", io::Error::last_os_error()))),
        // SAFETY: `fcntl` has just made this descriptor, so nothing else owns it.
        copy => Ok(unsafe { File::from_raw_fd(copy) }),
    }
}

#[cfg(feature = "keras")]
natives! { "ModelOptions":
    fn nativeSetCustomObjects(java, options: JObject<'_>, resolver: JObject<'_>) {
        let objects = lock(&*handles::get::<Mutex<engine::Resolver>>(java, &resolver)?).clone();
        lock(&*handles::get::<Mutex<ModelOptions>>(java, &options)?).custom_objects(&objects);
        Ok(())
    }
}

#[cfg(not(feature = "keras"))]
natives! { "ModelOptions":
    fn nativeSetCustomObjects(_, _options: JObject<'_>, _resolver: JObject<'_>) {
        Err(Error::new(ErrorKind::Unsupported, "custom objects are for Keras models, which need serin.aar").into())
    }
}

natives! { "ModelOptions":
    fn nativeCreate(_) -> jlong {
        Ok(handles::insert(Arc::new(Mutex::new(ModelOptions::new()))))
    }

    fn nativeSetWeights(java, options: JObject<'_>, path: JByteArray<'_>) {
        lock(&*handles::get::<Mutex<ModelOptions>>(java, &options)?).weights(java.text(&path)?);
        Ok(())
    }

    fn nativeSetLimit(java, options: JObject<'_>, code: jint, value: jlong) {
        let limit = Limit::from_code(code).ok_or_else(mismatched)?;
        let value = unsigned(value, "a limit")?;
        lock(&*handles::get::<Mutex<ModelOptions>>(java, &options)?).limit(limit, value);
        Ok(())
    }
}

natives! { "Model":
    fn nativeFromFile(java, settings: JObject<'_>, path: JByteArray<'_>) -> jlong {
        Ok(handles::insert(Arc::new(options(java, &settings)?.load_file(java.text(&path)?)?)))
    }

    fn nativeFromMemory(java, settings: JObject<'_>, base: JObject<'_>, is_direct: jboolean, size: jlong) -> jlong {
        let options = options(java, &settings)?;
        let region = Region { base: &base, is_direct, size };
        let model = match is_direct {
            true => options.load_buffer(java.keep_buffer(region)?),
            false => options.load_buffer(java.copy(region)?),
        };
        Ok(handles::insert(Arc::new(model?)))
    }

    fn nativeFromDescriptor(java, settings: JObject<'_>, descriptor: jint, offset: jlong, length: jlong) -> jlong {
        let offset = unsigned(offset, "the offset")?;
        let length = unsigned(length, "the length")?;
        Ok(handles::insert(Arc::new(options(java, &settings)?.load_file_range(&duplicate(descriptor)?, offset, length)?)))
    }

    fn nativeSignatures(java, model: JObject<'_>) -> jbyteArray {
        let mut names = Writer::default();
        for signature in handles::get::<Model>(java, &model)?.signatures() {
            names.bytes(signature.name().as_bytes());
        }
        Ok(java.new_bytes(&names.0)?)
    }

    fn nativeConstant(java, model: JObject<'_>, name: JByteArray<'_>) -> jbyteArray {
        let mut message = Writer::default();
        message.tensor(handles::get::<Model>(java, &model)?.constant(&java.text(&name)?)?.view())?;
        Ok(java.new_bytes(&message.0)?)
    }

    fn nativeMetadata(java, model: JObject<'_>, name: JByteArray<'_>) -> jbyteArray {
        let model = handles::get::<Model>(java, &model)?;
        Ok(model.metadata(&java.text(&name)?).map_or(Ok(ptr::null_mut()), |blob| java.new_bytes(blob))?)
    }
}
