//! Loading by URL, the app's handlers behind `LoadBridge`, and the tokens of `Task`.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use engine::{CancelToken, Error, ErrorKind, LoadHandler, Model, ModelOptions, Request, Result};
use jni::jni_str;
use jni::objects::{JByteArray, JObject};
use jni::sys::{jboolean, jbyteArray, jlong};

use super::handles::{self, Object, lock};
use super::java::Kept;
use super::message::{Reader, Writer};
use super::model::options;
use super::{Java, natives, unsigned};

impl Object for CancelToken {
    fn name() -> &'static str {
        "task"
    }

    fn close(&self) {
        self.cancel();
    }
}

struct JavaHandler(Kept);

impl LoadHandler for JavaHandler {
    fn matches(&self, url: &str) -> bool {
        let answer = Java::attach(|java| java.call_back(&self.0, jni_str!("matches"), url.as_bytes()));
        let answer = answer.and_then(|answer| Reader(&answer).int());
        answer.inspect_err(|error| log::warn!("a load handler cannot tell whether it matches: {error}")).unwrap_or(0)
            != 0
    }

    fn fetch(&self, request: &mut Request<'_>) -> Result<()> {
        self.transfer(request).map_err(|error| match error.kind() {
            ErrorKind::Callback => Error::new(ErrorKind::Io, error.message()),
            _ => error,
        })
    }
}

impl JavaHandler {
    fn transfer(&self, request: &mut Request<'_>) -> Result<()> {
        let mut message = Writer::default();
        message.bytes(request.url().as_bytes()).int(request.timeout().as_millis() as i32);
        for (name, value) in request.headers() {
            message.bytes(name.as_bytes()).bytes(value.as_bytes());
        }
        let file = Java::attach(|java| java.call_for_object(&self.0, jni_str!("fork")))?;
        let call = |method, message: &[u8]| Java::attach(|java| java.call_back(&file, method, message));
        let answer = call(jni_str!("open"), &message.0)?;
        let mut answer = Reader(&answer);
        let is_here = answer.int()? != 0;
        let detail = answer.text()?;
        if !is_here {
            request.redirect(detail);
            return Ok(());
        }
        detail.parse().into_iter().for_each(|size| request.set_size(size));
        let mut copy = || loop {
            let answer = call(jni_str!("read"), &[])?;
            let mut answer = Reader(&answer);
            if answer.int()? == 0 {
                return Ok(());
            }
            request.write(answer.bytes()?)?;
        };
        copy().and(call(jni_str!("close"), &[]).map(drop))
    }
}

fn settings(java: &mut Java<'_, '_>, handle: &JObject<'_>) -> super::Result<Arc<Mutex<ModelOptions>>> {
    handles::get(java, handle)
}

natives! { "ModelOptions":
    fn nativeSetRemote(java, handle: JObject<'_>, client: JObject<'_>, milliseconds: jlong, is_hub: jboolean) {
        let client = JavaHandler(java.keep(&client)?);
        let timeout = Duration::from_millis(unsigned(milliseconds, "a timeout")?);
        lock(&*settings(java, &handle)?).http_client(client).timeout(timeout).tf_hub(is_hub);
        Ok(())
    }

    fn nativeSetWeightPrefix(java, handle: JObject<'_>, folder: JByteArray<'_>) {
        lock(&*settings(java, &handle)?).weight_prefix(&java.text(&folder)?);
        Ok(())
    }

    fn nativeSetHeader(java, handle: JObject<'_>, name: JByteArray<'_>, value: JByteArray<'_>) {
        lock(&*settings(java, &handle)?).header(&java.text(&name)?, &java.text(&value)?);
        Ok(())
    }

    fn nativeSetCredentials(java, handle: JObject<'_>, user: JByteArray<'_>, password: JByteArray<'_>) {
        lock(&*settings(java, &handle)?).credentials(&java.text(&user)?, &java.text(&password)?);
        Ok(())
    }

    fn nativeAddHandler(java, handle: JObject<'_>, name: JByteArray<'_>, bridge: JObject<'_>) {
        lock(&*settings(java, &handle)?).handler(&java.text(&name)?, JavaHandler(java.keep(&bridge)?));
        Ok(())
    }

    fn nativeSetProgress(java, handle: JObject<'_>, bridge: JObject<'_>) {
        let bridge = java.keep(&bridge)?;
        lock(&*settings(java, &handle)?).progress(move |progress| {
            let message = format!("{} {}", progress.fraction as f32, progress.bytes);
            if let Err(error) = Java::attach(|java| java.call_back(&bridge, jni_str!("report"), message.as_bytes())) {
                log::warn!("the progress listener failed: {error}");
            }
        });
        Ok(())
    }
}

natives! { "Model":
    fn nativeFromUrl(java, settings: JObject<'_>, url: JByteArray<'_>, token: JObject<'_>) -> jlong {
        let token = handles::get::<CancelToken>(java, &token)?;
        Ok(handles::insert(Arc::new(options(java, &settings)?.load_url_with(&java.text(&url)?, &token)?)))
    }

    fn nativeVersion(java, model: JObject<'_>) -> jbyteArray {
        let model = handles::get::<Model>(java, &model)?;
        Ok(model.version().map_or(Ok(std::ptr::null_mut()), |version| java.new_bytes(version.as_bytes()))?)
    }
}

natives! { "Task":
    fn nativeCreateToken(_) -> jlong {
        Ok(handles::insert(Arc::new(CancelToken::new())))
    }
}
