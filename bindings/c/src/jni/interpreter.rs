//! `Interpreter`, `InterpreterOptions` and `Runner`.

use std::sync::{Arc, Mutex};

use engine::{CancelToken, Error, ErrorKind, Guarded, Interpreter, InterpreterOptions, Key, Model, Resolver};
use jni::objects::{JByteArray, JObject};
use jni::sys::{jboolean, jbyteArray, jint, jlong};

use super::handles::{self, Object, lock};
use super::message::{Reader, Writer};
use super::{Java, Result, natives, unsigned};

/// What Java passes in place of a signature's position for the primary graph.
const PRIMARY: jint = -1;

/// The name of the signature at a position, which is how Java names it.
pub fn signature_name(interpreter: &Interpreter, signature: jint) -> Option<&str> {
    let position = usize::try_from(signature).ok()?;
    Some(interpreter.model().signatures()[position].name())
}

fn select(interpreter: &mut Interpreter, signature: jint) -> engine::Result<()> {
    let name = signature_name(interpreter, signature);
    if name == interpreter.signature() {
        return Ok(());
    }
    let name = name.map(str::to_owned);
    interpreter.select_signature(name.as_deref())
}

fn selected(interpreter: &Interpreter) -> jint {
    let signatures = interpreter.model().signatures();
    let position = signatures.iter().position(|signature| Some(signature.name()) == interpreter.signature());
    position.map_or(PRIMARY, |position| position as jint)
}

impl Object for Guarded<Interpreter> {
    fn name() -> &'static str {
        "interpreter"
    }

    fn close(&self) {
        Guarded::close(self);
    }
}

impl Object for InterpreterOptions {
    fn name() -> &'static str {
        "interpreter's options"
    }
}

/// Runs `call` on the interpreter in `handle`, with one of its signatures selected.
pub fn with_interpreter<T>(
    java: &mut Java<'_, '_>,
    handle: &JObject<'_>,
    signature: jint,
    call: impl FnOnce(&mut Java<'_, '_>, &mut Interpreter) -> engine::Result<T>,
) -> Result<T> {
    let guarded = handles::get::<Guarded<Interpreter>>(java, handle)?;
    let mut interpreter = guarded.enter()?;
    select(&mut interpreter, signature)?;
    Ok(call(java, &mut interpreter)?)
}

fn invoke(java: &mut Java<'_, '_>, handle: &JObject<'_>, signature: jint, token: Option<&CancelToken>) -> Result<()> {
    let guarded = handles::get::<Guarded<Interpreter>>(java, handle)?;
    let invoked = guarded.run(token, |interpreter, token| {
        select(interpreter, signature)?;
        interpreter.invoke_with(token)
    })?;
    Ok(invoked?)
}

natives! { "InterpreterOptions":
    fn nativeCreate(java, settings: JByteArray<'_>, resolver: JObject<'_>) -> jlong {
        let settings = java.bytes(&settings)?;
        let mut settings = Reader(&settings);
        let mut options = InterpreterOptions::new();
        options.threads(unsigned(settings.int()?, "the number of threads")?);
        options.half_precision(settings.int()? != 0);
        options.resolver(&lock(&*handles::get::<Mutex<Resolver>>(java, &resolver)?));
        while !settings.0.is_empty() {
            match (settings.text()?, settings.text()?) {
                ("isa", name) => options.isa(name),
                ("signature", name) => options.signature(name),
                ("feed", name) => options.feed(name),
                ("fetch", name) => options.fetch(name),
                (key, _) => return Err(Error::new(ErrorKind::Unsupported, format!("no option '{key}'")).into()),
            };
        }
        Ok(handles::insert(Arc::new(options)))
    }
}

natives! { "Interpreter":
    fn nativeCreate(java, model: JObject<'_>, options: JObject<'_>) -> jlong {
        let model = handles::get::<Model>(java, &model)?;
        let interpreter = handles::get::<InterpreterOptions>(java, &options)?.create(&model)?;
        let token = interpreter.cancel_token();
        Ok(handles::insert(Arc::new(Guarded::new("interpreter", interpreter, token))))
    }

    fn nativeCancel(java, handle: JObject<'_>) {
        // A cancel often races with a close, after which there is nothing left to stop.
        handles::get::<Guarded<Interpreter>>(java, &handle).iter().for_each(|guarded| guarded.cancel());
        Ok(())
    }

    fn nativeResetState(java, handle: JObject<'_>) {
        handles::get::<Guarded<Interpreter>>(java, &handle)?.enter()?.reset_state();
        Ok(())
    }
}

natives! { "Runner":
    fn nativeDescribe(java, handle: JObject<'_>, name: JByteArray<'_>) -> jbyteArray {
        let guarded = handles::get::<Guarded<Interpreter>>(java, &handle)?;
        let mut interpreter = guarded.enter()?;
        if !name.is_null() {
            interpreter.select_signature(Some(&java.text(&name)?))?;
        }
        let mut description = Writer::default();
        description.int(selected(&interpreter));
        for infos in [interpreter.inputs(), interpreter.outputs()] {
            description.int(infos.len() as i32);
            infos.iter().for_each(|info| description.info(info));
        }
        Ok(java.new_bytes(&description.0)?)
    }

    fn nativeFind(
        java, handle: JObject<'_>, signature: jint, is_output: jboolean, index: jint, name: JByteArray<'_>,
    ) -> jint {
        with_interpreter(java, &handle, signature, |java, interpreter| {
            let name = (!name.is_null()).then(|| java.text(&name)).transpose()?;
            let negative = |_| Error::new(ErrorKind::IndexOutOfRange, format!("an index cannot be {index}"));
            let key = name.as_ref().map_or(Key::Index(index.try_into().map_err(negative)?), Key::from);
            Ok(if is_output { interpreter.output_index(key) } else { interpreter.input_index(key) }? as jint)
        })
    }

    fn nativeCheckInputs(java, handle: JObject<'_>, signature: jint, count: jint, names: JByteArray<'_>) {
        with_interpreter(java, &handle, signature, |java, interpreter| {
            let names = (!names.is_null()).then(|| java.bytes(&names)).transpose()?;
            let mut names = names.as_deref().map(Reader);
            let mut keys = Vec::new();
            for index in 0..count as usize {
                keys.push(names.as_mut().map_or(Ok(Key::Index(index)), |names| names.text().map(Key::Name))?);
            }
            interpreter.check_inputs(&keys)
        })
    }

    fn nativePrepare(java, handle: JObject<'_>, signature: jint) {
        with_interpreter(java, &handle, signature, |_, interpreter| interpreter.prepare())
    }

    fn nativeInvokeUntil(java, handle: JObject<'_>, signature: jint, token: JObject<'_>) {
        let token = handles::get::<CancelToken>(java, &token)?;
        invoke(java, &handle, signature, Some(&token))
    }

    fn nativeInvoke(java, handle: JObject<'_>, signature: jint) {
        invoke(java, &handle, signature, None)
    }
}
